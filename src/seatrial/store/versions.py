"""Agents and their versions."""

from datetime import datetime
from functools import lru_cache

from msgspec import Struct
from sqlalchemy import Connection, select

from seatrial.core.errors import NotFoundError
from seatrial.core.patterns import FROM_STORE
from seatrial.spec.agent import AgentVersion
from seatrial.spec.suite import Suite
from seatrial.store import documents
from seatrial.store.tables import agents, insert_if_new, last_number, versions


class SavedVersion(Struct, frozen=True):
    id: str
    agent: AgentVersion
    suite_digest: str | None
    created_at: datetime
    number: int = 0
    author: str | None = None
    note: str | None = None


@lru_cache(maxsize=16)
def _parsed(body: bytes) -> AgentVersion:
    """Parses a stored version. It is cached, since a server reads the live version for every chat and page."""
    return AgentVersion.model_validate_json(body, context=FROM_STORE)


def ensure_agent(db: Connection, agent_id: str, name: str) -> None:
    db.execute(insert_if_new(db, agents), {"id": agent_id, "name": name})


def agent_name(db: Connection, agent_id: str) -> str:
    return str(db.execute(select(agents.c.name).filter_by(id=agent_id)).scalar_one())


def live_version_id(db: Connection, agent_id: str) -> str | None:
    live: str | None = db.scalar(select(agents.c.live_version_id).filter_by(id=agent_id))
    return live


def switch_live(db: Connection, agent_id: str, *, expected: str | None, to: str) -> bool:
    """Makes `to` live, unless the live version is no longer `expected`."""
    switch = agents.update().filter_by(id=agent_id, live_version_id=expected).values(live_version_id=to)
    return db.execute(switch).rowcount == 1


def save(db: Connection, agent_id: str, agent: AgentVersion, suite: Suite | None = None) -> str:
    """Saves a new version with the suite that it came with. One that is known stays as it is."""
    key = {"agent_id": agent_id, "id": agent.id}
    if db.scalar(select(versions.c.id).filter_by(**key)) is None:
        row = {"body": documents.encode(agent), "suite_digest": suite and documents.save(db, suite)}
        db.execute(insert_if_new(db, versions), key | row | {"number": last_number(db, versions, agent_id) + 1})
    return key["id"]


def describe(db: Connection, agent_id: str, version_id: str, **values: str | None) -> None:
    """Sets the version's `author` or `note`."""
    db.execute(versions.update().filter_by(agent_id=agent_id, id=version_id).values(values))


def bind_suite(db: Connection, agent_id: str, version_id: str, suite: Suite) -> None:
    """Sets the tests and policy that this version brings to a gate as the baseline."""
    digest = documents.save(db, suite)
    db.execute(versions.update().filter_by(agent_id=agent_id, id=version_id).values(suite_digest=digest))


def load(db: Connection, agent_id: str, version_id: str) -> SavedVersion:
    for version in listed(db, agent_id, only=version_id):
        return version
    raise NotFoundError(f"This agent has no version {version_id}.")


def suite_of(db: Connection, version: SavedVersion) -> Suite | None:
    return documents.load(db, version.suite_digest, Suite) if version.suite_digest else None


def listed(
    db: Connection, agent_id: str, *, only: str | None = None, limit: int | None = None, offset: int = 0
) -> list[SavedVersion]:
    """Newest first."""
    query = select(versions).filter_by(agent_id=agent_id).order_by(versions.c.number.desc(), versions.c.id)
    if only is not None:
        query = query.filter_by(id=only)
    return [
        SavedVersion(row.id, _parsed(row.body), row.suite_digest, row.created_at, row.number, row.author, row.note)
        for row in db.execute(query.limit(limit).offset(offset))
    ]
