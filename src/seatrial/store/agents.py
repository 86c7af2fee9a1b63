"""Agents, and each change of their live version."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from seatrial.core.errors import NotFoundError
from seatrial.store.tables import agents, promotions


@dataclass(frozen=True)
class AgentRecord:
    id: str
    name: str
    live_version_id: str | None
    created_at: datetime
    archived_at: datetime | None


_RECORDS = select(agents.c.id, agents.c.name, agents.c.live_version_id, agents.c.created_at, agents.c.archived_at)


def load(db: Connection, agent_id: str, *, lock: bool = False) -> AgentRecord:
    """Reads an agent. With `lock`, other changes to it wait for the end of the transaction."""
    query = _RECORDS.where(agents.c.id == agent_id)
    row = db.execute(query.with_for_update(key_share=True) if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no agent {agent_id}.")
    return AgentRecord(*row)


def update(db: Connection, agent_id: str, **values: object) -> None:
    db.execute(agents.update().filter_by(id=agent_id).values(values))


def listed(db: Connection, name: str | None, limit: int, offset: int, *, archived: bool = False) -> list[AgentRecord]:
    """Oldest first. A name finds its agents whether they are archived or not."""
    is_archived = agents.c.archived_at.is_not(None)
    query = _RECORDS.where(agents.c.name == name if name is not None else is_archived if archived else ~is_archived)
    query = query.order_by(agents.c.created_at, agents.c.id).limit(limit).offset(offset)
    return [AgentRecord(*row) for row in db.execute(query)]


@dataclass(frozen=True)
class KeptStage:
    """The first stage of a soak of the version that was promoted, as JSON."""

    version_id: str
    stage: bytes


def record_promotion(
    db: Connection, key: str, agent_id: str, previous: str | None, live: str, soak_stage: bytes | None
) -> None:
    row = {"from_version_id": previous, "to_version_id": live, "soak_stage": soak_stage}
    db.execute(promotions.insert(), {"key": key, "agent_id": agent_id, **row})


def has_promotion(db: Connection, key: str) -> bool:
    return db.scalar(select(promotions.c.id).filter_by(key=key)) is not None


def replaced_versions(db: Connection, agent_id: str) -> list[str]:
    """The versions that were live before, starting with the one that the live one replaced."""
    query = select(promotions.c.from_version_id).filter_by(agent_id=agent_id)
    query = query.where(promotions.c.from_version_id != promotions.c.to_version_id)
    return list(db.scalars(query.order_by(promotions.c.id.desc())))


def was_replaced(db: Connection, agent_id: str, version_id: str) -> bool:
    """Whether it was live before a promotion or a rollback."""
    query = select(promotions.c.id).filter_by(agent_id=agent_id, from_version_id=version_id)
    return db.scalar(query.limit(1)) is not None


def last_made_live(db: Connection, agent_id: str) -> dict[str, datetime]:
    """Returns when each version was last made live, by its id."""
    query = select(promotions.c.to_version_id, func.max(promotions.c.created_at)).filter_by(agent_id=agent_id)
    return {row[0]: row[1] for row in db.execute(query.group_by(promotions.c.to_version_id))}


def kept_stage(db: Connection, agent_id: str) -> KeptStage | None:
    """Returns the soak stage of the latest promotion that had a soak."""
    query = select(promotions.c.to_version_id, promotions.c.soak_stage).filter_by(agent_id=agent_id)
    query = query.where(promotions.c.soak_stage.is_not(None))
    row = db.execute(query.order_by(promotions.c.id.desc()).limit(1)).first()
    return KeptStage(*row) if row else None
