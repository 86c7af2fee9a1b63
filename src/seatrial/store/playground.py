"""The playground's turns. A session is the turns that share its id, and has no row of its own."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, func, select

from seatrial.core.records import PlaygroundSummary, PlaygroundTurn
from seatrial.store.live import HOLD
from seatrial.store.tables import now
from seatrial.store.tables import playground_turns as turns

_TURNS = select(turns.c.body, turns.c.held_until).where(turns.c.body.is_not(None))


def _read(db: Connection, query: Select[Any]) -> list[PlaygroundTurn]:
    found = []
    for row in db.execute(query):
        found.append(turn := PlaygroundTurn.model_validate_json(row.body))
        if turn.status == "running" and row.held_until <= now():
            turn.status, turn.problem = "failed", "The server stopped before the answer came."
    return found


def begin(db: Connection, agent_id: str, key_id: str, turn: PlaygroundTurn) -> None:
    row = turn.model_dump(include={"id", "session_id", "version_id", "number", "side", "created_at"})
    row |= {"agent_id": agent_id, "key_id": key_id, "under_way": True, "cost": 0.0, "held_until": now() + HOLD}
    db.execute(turns.insert(), row | {"body": turn.model_dump_json().encode()})


def hold(db: Connection, turn_id: str) -> None:
    db.execute(turns.update().filter_by(id=turn_id).values(held_until=now() + HOLD))


def finish(db: Connection, turn: PlaygroundTurn) -> None:
    values = {"under_way": False, "cost": turn.cost, "body": turn.model_dump_json().encode()}
    db.execute(turns.update().filter_by(id=turn.id).values(values))


def under_way(db: Connection, key_id: str) -> int:
    query = select(func.count(turns.c.id)).filter_by(key_id=key_id, under_way=True)
    return db.execute(query.where(turns.c.held_until > now())).scalar_one()


def is_under_way(db: Connection, session_id: str) -> bool:
    query = select(turns.c.id).filter_by(session_id=session_id, under_way=True).where(turns.c.held_until > now())
    return db.scalar(query.limit(1)) is not None


def of_session(db: Connection, agent_id: str, session_id: str) -> list[PlaygroundTurn]:
    """In order, and side by side."""
    query = _TURNS.filter_by(session_id=session_id, agent_id=agent_id)
    return _read(db, query.order_by(turns.c.number, turns.c.side))


def find(db: Connection, agent_id: str, turn_id: str) -> PlaygroundTurn | None:
    return next(iter(_read(db, _TURNS.filter_by(id=turn_id, agent_id=agent_id))), None)


def sessions(db: Connection, agent_id: str, limit: int, offset: int) -> Sequence[PlaygroundSummary]:
    """The newest first."""
    query = _TURNS.filter_by(agent_id=agent_id, number=1, side=0).order_by(turns.c.created_at.desc())
    summaries = {
        first.session_id: PlaygroundSummary(
            id=first.session_id, first_message=first.message[:200], created_at=first.created_at
        )
        for first in _read(db, query.limit(limit).offset(offset))
    }
    parts = select(turns.c.session_id, turns.c.version_id, turns.c.number, turns.c.cost)
    for row in db.execute(parts.where(turns.c.session_id.in_(summaries)).order_by(turns.c.number, turns.c.side)):
        summaries[row.session_id].count(row.version_id, row.number, row.cost)
    return list(summaries.values())


def totals(db: Connection, agent_id: str, since: datetime) -> tuple[int, float | None]:
    """How many answers were asked for, and their cost, which is None if a part of it is unknown."""
    query = select(func.count(), func.count(turns.c.cost), func.sum(turns.c.cost))
    count, priced, cost = db.execute(query.where(turns.c.agent_id == agent_id, turns.c.created_at >= since)).one()
    return count, (cost or 0.0) if priced == count else None


def forget(db: Connection, before: datetime) -> None:
    """Removes the text of sessions whose last turn is older than this. Their cost stays."""
    kept = select(turns.c.session_id).where(turns.c.body.is_not(None)).group_by(turns.c.session_id)
    idle = kept.having(func.max(turns.c.created_at) < before)
    db.execute(turns.update().where(turns.c.session_id.in_(idle)).values(body=None))
