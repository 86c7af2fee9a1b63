"""The server's own chores: it counts its work, and forgets what is past its time."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from seatrial.core.errors import StoreError
from seatrial.service.hosted.chat.history import add_older_conversations
from seatrial.service.pruning import remove_old_runs
from seatrial.spec.server import ServerSettings
from seatrial.store import chats, deliveries, keys, live, playground, runs, workers
from seatrial.store.database import Store
from seatrial.store.tables import now

ANSWERS_KEPT = timedelta(days=1)
DELIVERIES_KEPT = timedelta(days=7)
_EVERY_S = 60
_BETWEEN_BATCHES_S = 0.1  # lets other writers in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    runs: list[tuple[str, str, int]]  # kind, status and count
    workers: int
    webhooks_waiting: int


def workload(store: Store) -> Workload:
    with store.read() as db:
        return Workload(runs.count_by_kind_and_status(db), workers.count(db), deliveries.waiting(db))


def count_workers(store: Store) -> int:
    with store.read() as db:
        return workers.count(db)


def delete_expired(db: Connection, keep_days: float) -> None:
    live.forget(db, now() - timedelta(days=keep_days))
    chats.forget(db, now() - timedelta(days=keep_days))
    live.forget_approvals(db, now() - timedelta(days=keep_days))
    # A session may hold a live customer's words. It stays for a day in any case, or nobody could go on with it.
    playground.forget(db, now() - timedelta(days=max(keep_days, 1)))
    keys.forget_answers(db, now() - ANSWERS_KEPT)
    deliveries.forget(db, now() - DELIVERIES_KEPT)


def remove_expired_runs(store: Store, keep_days: float) -> None:
    """Removes the runs that are older than this, except each agent's newest."""
    with store.read() as db:
        agent_ids = runs.agents_with_runs_before(db, now() - timedelta(days=keep_days))
    for agent_id in agent_ids:
        remove_old_runs(store, agent_id, 1, keep_days)


async def enforce_retention(store: Store, settings: ServerSettings) -> None:
    """Applies the server's retention settings, and sorts older conversations into chats, until it is cancelled."""
    live_days, run_days = settings.live.keep_days, settings.keep_runs_days
    pause_s = min([_EVERY_S, *(max(1.0, days * 86_400) for days in (live_days, run_days) if days)])
    while True:
        try:
            await store.awrite(lambda db: delete_expired(db, live_days))
            while await store.awrite(add_older_conversations):  # noqa: ASYNC110
                await asyncio.sleep(_BETWEEN_BATCHES_S)
            if run_days:
                await asyncio.to_thread(remove_expired_runs, store, run_days)
        except (StoreError, IntegrityError) as error:  # the latter if a new run has just taken up a shared suite
            log.warning("expired records stay for now: %s", error)
        await asyncio.sleep(pause_s)
