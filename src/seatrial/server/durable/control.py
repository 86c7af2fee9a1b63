"""What the API does with a queued run. It reaches the workers through the store alone."""

import asyncio

from sqlalchemy import Connection

from seatrial.store import runs
from seatrial.store.database import Store
from seatrial.store.runs import RunRecord
from seatrial.store.tables.base import now

_STOP = "stop"
_FIRST_POLL_S = 0.02
_SLOWEST_POLL_S = 0.25


async def wait(store: Store, run_id: str) -> RunRecord:
    """Returns when the run has ended."""
    pause = _FIRST_POLL_S
    while not (record := await store.aread(lambda db: runs.load(db, run_id))).has_ended:
        await asyncio.sleep(pause)
        pause = min(pause * 1.1, _SLOWEST_POLL_S)
    return record


def cancel(store: Store, run_id: str) -> None:
    """A run under way ends within a moment, with the result of what it had done."""
    with store.write() as db:
        record = runs.load(db, run_id)
        if not record.has_ended:
            ask_to_stop(db, run_id, "it was cancelled")
        if record.status == "queued":
            runs.update(db, run_id, status="cancelled", finished_at=now())


def ask_to_stop(db: Connection, run_id: str, reason: str) -> None:
    runs.save_checkpoint(db, run_id, _STOP, reason.encode())


def reason_to_stop(db: Connection, run_id: str) -> str | None:
    reason = runs.checkpoint(db, run_id, _STOP)
    return reason.decode() if reason else None
