"""Which key started which run."""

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
