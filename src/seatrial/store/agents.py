"""The agents of a server."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from seatrial.core.errors import NotFoundError
from seatrial.store.tables.runs import agents


@dataclass(frozen=True)
class AgentRecord:
    id: str
    name: str
    live_version_id: str | None
    created_at: datetime


_RECORDS = select(agents.c.id, agents.c.name, agents.c.live_version_id, agents.c.created_at)


def load(db: Connection, agent_id: str, *, lock: bool = False) -> AgentRecord:
    """With `lock`, other changes to this agent wait for the end of the transaction."""
    query = _RECORDS.where(agents.c.id == agent_id)
    row = db.execute(query.with_for_update(key_share=True) if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no agent {agent_id}.")
    return AgentRecord(*row)


def listed(db: Connection, name: str | None, limit: int, offset: int) -> list[AgentRecord]:
    """Oldest first."""
    query = _RECORDS if name is None else _RECORDS.where(agents.c.name == name)
    query = query.order_by(agents.c.created_at, agents.c.id).limit(limit).offset(offset)
    return [AgentRecord(*row) for row in db.execute(query)]
