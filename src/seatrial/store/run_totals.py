"""What runs add up to."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from seatrial.store.tables.runs import runs


def of_agent(db: Connection, agent_id: str, since: datetime) -> tuple[int, int, float | None]:
    """Runs, their conversations, and their cost, which is None if a part of it is unknown."""
    unpriced = func.count().filter(runs.c.cost.is_(None), runs.c.done > 0)
    query = select(func.count(), func.sum(runs.c.done), func.sum(runs.c.cost), unpriced)
    count, done, cost, unknown = db.execute(query.where(runs.c.agent_id == agent_id, runs.c.created_at >= since)).one()
    return count, done or 0, None if unknown else cost or 0.0


def by_kind_and_status(db: Connection) -> list[tuple[str, str, int]]:
    query = select(runs.c.kind, runs.c.status, func.count()).group_by(runs.c.kind, runs.c.status)
    return [(kind, status, count) for kind, status, count in db.execute(query)]
