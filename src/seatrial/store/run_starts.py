"""Which key started which run, and what runs add up to."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from seatrial.core.results.base import RunKind
from seatrial.store.tables.runs import runs
from seatrial.store.tables.server import run_starts


def record(db: Connection, key_id: str, run_id: str) -> None:
    db.execute(run_starts.insert(), {"key_id": key_id, "run_id": run_id})


def unfinished(db: Connection, key_id: str) -> int:
    query = select(func.count()).select_from(run_starts.join(runs)).where(run_starts.c.key_id == key_id)
    return db.execute(query.where(runs.c.status.in_(("queued", "running")))).scalar_one()


def moments(db: Connection, key_id: str, kind: RunKind, since: datetime) -> list[datetime]:
    """When this key started runs of this kind, newest first."""
    query = select(runs.c.created_at).join(run_starts).where(run_starts.c.key_id == key_id)
    query = query.where(runs.c.kind == kind, runs.c.created_at > since)
    return list(db.scalars(query.order_by(runs.c.created_at.desc())))


def totals(db: Connection, agent_id: str, since: datetime) -> tuple[int, int, float | None]:
    """Runs, their conversations, and their cost, which is None if a part of it is unknown."""
    unpriced = func.count().filter(runs.c.cost.is_(None), runs.c.done > 0)
    query = select(func.count(), func.sum(runs.c.done), func.sum(runs.c.cost), unpriced)
    count, done, cost, unknown = db.execute(query.where(runs.c.agent_id == agent_id, runs.c.created_at >= since)).one()
    return count, done or 0, None if unknown else cost or 0.0


def by_kind_and_status(db: Connection) -> list[tuple[str, str, int]]:
    query = select(runs.c.kind, runs.c.status, func.count()).group_by(runs.c.kind, runs.c.status)
    return [(kind, status, count) for kind, status, count in db.execute(query)]
