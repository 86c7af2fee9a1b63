"""A run's attempts, a page at a time."""

import msgspec
from sqlalchemy import Connection, select

from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.store.tables.runs import attempts


def _page(db: Connection, column: str, run_id: str, limit: int, offset: int) -> list[bytes]:
    query = select(attempts.c[column]).filter_by(run_id=run_id).where(attempts.c[column].is_not(None))
    query = query.order_by(attempts.c.side, attempts.c.case_key, attempts.c.attempt)
    return list(db.scalars(query.limit(limit).offset(offset)))


def outcomes(db: Connection, run_id: str, limit: int, offset: int) -> list[Outcome]:
    return [msgspec.json.decode(body, type=Outcome) for body in _page(db, "outcome", run_id, limit, offset)]


def transcripts(db: Connection, run_id: str, limit: int, offset: int) -> list[Transcript]:
    return [msgspec.json.decode(body, type=Transcript) for body in _page(db, "transcript", run_id, limit, offset)]
