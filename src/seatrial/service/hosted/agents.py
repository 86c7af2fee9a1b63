"""Agents, their versions and their audit trail."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field
from sqlalchemy import Connection

from seatrial.agents.revision import CODE_REVISION, with_revision
from seatrial.core.errors import InputError
from seatrial.core.fields import Name, Spec
from seatrial.core.ids import new_id
from seatrial.core.names import nearest
from seatrial.core.results.base import Document
from seatrial.core.results.gate import AuditEntry, GateReport
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.allowlist import check_version, with_credentials
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.settings import Settings
from seatrial.service.hosted.validation import validate
from seatrial.spec.agent import AgentVersion
from seatrial.spec.project import Project
from seatrial.spec.suite import Suite
from seatrial.store import agents, audit, suites, versions
from seatrial.store.agents import AgentRecord
from seatrial.store.tables import now
from seatrial.store.versions import SavedVersion


class VersionRequest(AgentVersion):
    declared: Name | None = Field(None, description="Start from this agent of the server's project file.")
    note: Name | None = Field(None, description="What it changes, or why. It is no part of the id.")


class VersionChange(Spec):
    note: Name | None = Field(description="Null removes it.")


class AgentChange(Spec):
    name: Name | None = None
    archived: bool | None = Field(None, description="An archived agent is not listed, and answers no live chat.")


class AgentRequest(VersionRequest):
    name: Name
    live: bool = Field(True, description="With false, nothing is live until a first promotion passes the gate.")


class WithVersion(Document):
    """Has the fields of a version beside its own, flat, as in a request."""

    model_config = ConfigDict(extra="allow")

    @property
    def agent(self) -> AgentVersion | None:
        return AgentVersion.model_validate(self.model_extra) if self.model_extra else None


class Agent(WithVersion):
    """An agent, with the fields of its live version."""

    id: str
    name: str
    live_version_id: str | None
    created_at: datetime
    archived_at: datetime | None = None


class Version(WithVersion):
    id: str
    agent_id: str
    live: bool
    created_at: datetime
    author: str | None = Field(None, description="The name of the key that first saved it.")
    note: str | None = None


def create_agent(caller: Caller, data: Any) -> Agent:
    caller.require(WRITE)
    request = validate(AgentRequest, _merged_with_declared(data, caller.settings))
    version = _checked_version(request, caller.settings)

    def create(db: Connection) -> Agent:
        agent_id = new_id("agent")
        versions.ensure_agent(db, agent_id, request.name)
        suites.save_policy(db, agent_id, Suite())
        version_id = _save(db, caller, agent_id, version, request.note)
        if request.live:
            versions.switch_live(db, agent_id, expected=None, to=version_id)
        audit.record(db, agent_id, caller.actor, "agent_created", {"version_id": version_id, "live": request.live})
        return _agent(db, agents.load(db, agent_id))

    return caller.write(Agent, create)


def list_agents(caller: Caller, window: Window, name: str | None = None, *, archived: bool = False) -> Page[Agent]:
    with caller.read() as db:
        return window.page(
            lambda limit, offset: [
                _agent(db, each) for each in agents.listed(db, name, limit, offset, archived=archived)
            ]
        )


def change_agent(caller: Caller, agent_id: str, data: Any) -> Agent:
    """Renames, archives or restores an agent. That is for an admin, since projects and clients depend on it."""
    caller.require(WRITE)
    request = validate(AgentChange, data)

    def change(db: Connection) -> Agent:
        agent = agents.load(db, agent_id, lock=True)
        caller.require_admin("rename or archive an agent")
        if request.name not in (None, agent.name):
            agents.update(db, agent_id, name=request.name)
            audit.record(db, agent_id, caller.actor, "agent_renamed", {"name": request.name, "old_name": agent.name})
        if request.archived not in (None, bool(agent.archived_at)):
            agents.update(db, agent_id, archived_at=now() if request.archived else None)
            audit.record(db, agent_id, caller.actor, "agent_archived" if request.archived else "agent_restored", {})
        return _agent(db, agents.load(db, agent_id))

    return caller.write(Agent, change)


def get_agent(caller: Caller, agent_id: str) -> Agent:
    with caller.read() as db:
        return _agent(db, agents.load(db, agent_id))


def save_version(caller: Caller, agent_id: str, data: Any) -> Version:
    """Saves a version. The same content gives the same id, and what is live never changes."""
    with caller.read(WRITE) as db:
        agent = agents.load(db, agent_id)
    request = validate(VersionRequest, _merged_with_declared(data, caller.settings))
    version = _checked_version(request, caller.settings)

    def save(db: Connection) -> Version:
        version_id = _save(db, caller, agent_id, version, request.note)
        detail = {"version_id": version_id}
        audit.record(db, agent_id, caller.actor, "version_saved", detail, key=f"{agent_id} {version_id}")
        return _version(agent, versions.load(db, agent_id, version_id))

    return caller.write(Version, save)


def _save(db: Connection, caller: Caller, agent_id: str, version: AgentVersion, note: str | None) -> str:
    """Saves the version. One that is known keeps its author, and its note if it has one."""
    known = versions.listed(db, agent_id, only=version.id)
    version_id = versions.save(db, agent_id, version)
    if not known:
        versions.describe(db, agent_id, version_id, author=caller.key.name, note=note)
    elif note and not known[0].note:
        versions.describe(db, agent_id, version_id, note=note)
    return version_id


def change_version(caller: Caller, agent_id: str, version_id: str, data: Any) -> Version:
    """Sets a version's note, which is the only part of it that can change."""
    caller.require(WRITE)
    note = validate(VersionChange, data).note

    def change(db: Connection) -> Version:
        if note != (old := versions.load(db, agent_id, version_id).note):
            versions.describe(db, agent_id, version_id, note=note)
            detail = {"version_id": version_id, "changes": {"note": {"from": old, "to": note}}}
            audit.record(db, agent_id, caller.actor, "note_changed", detail)
        return _version(agents.load(db, agent_id), versions.load(db, agent_id, version_id))

    return caller.write(Version, change)


def list_versions(caller: Caller, agent_id: str, window: Window) -> Page[Version]:
    with caller.read() as db:
        agent = agents.load(db, agent_id)
        return window.page(
            lambda limit, offset: [
                _version(agent, saved) for saved in versions.listed(db, agent_id, limit=limit, offset=offset)
            ]
        )


def get_version(caller: Caller, agent_id: str, version_id: str) -> Version:
    with caller.read() as db:
        return _version(agents.load(db, agent_id), versions.load(db, agent_id, version_id))


def is_rollback(caller: Caller, agent_id: str, version_id: str) -> bool:
    """Whether to make this version live is to go back: it has been live, and is older than the one that is."""
    with caller.read() as db:
        live_id = agents.load(db, agent_id).live_version_id
        if live_id is None or not agents.was_replaced(db, agent_id, version_id):
            return False
        return versions.load(db, agent_id, version_id).number < versions.load(db, agent_id, live_id).number


def audit_trail(caller: Caller, agent_id: str | None, window: Window) -> Page[AuditEntry]:
    """Lists an agent's audit trail. With no agent, it lists what was done with keys."""
    with caller.read() as db:
        if agent_id is None:
            caller.require_admin("read the audit trail of keys")
        else:
            agents.load(db, agent_id)
        return window.page(lambda limit, offset: audit.listed(db, agent_id, limit=limit, offset=offset))


def audited_report(caller: Caller, agent_id: str, entry_id: int) -> GateReport:
    with caller.read() as db:
        return audit.report_of(db, agents.load(db, agent_id).id, entry_id)


def _merged_with_declared(data: Any, settings: Settings) -> Any:
    name = data.get("declared") if isinstance(data, dict) else None
    if not isinstance(name, str):
        return data
    if name not in settings.agents:
        hint = f"; did you mean {nearest(name, settings.agents)!r}?" if settings.agents else ""
        raise InputError(f"declared: the server's project file has no agent {name!r}{hint}")
    return settings.agents[name].as_data() | data


def _checked_version(request: VersionRequest, settings: Settings) -> AgentVersion:
    version = with_credentials(AgentVersion.part_of(request), settings)
    check_version(version, settings)
    revised = with_revision(Project("", version, Suite(), settings.environment, settings.path)).agent
    # Or the server's code would be gated, and the verdict taken for that of the caller's.
    if CODE_REVISION.search(version.revision or "") and revised.revision != version.revision:
        raise InputError(
            f"revision: the server's copy of the code is {revised.revision}, not {version.revision}. "
            "Deploy this code to the server first."
        )
    return revised


def _agent(db: Connection, record: AgentRecord) -> Agent:
    live = versions.load(db, record.id, record.live_version_id).agent.as_data() if record.live_version_id else {}
    return Agent.model_validate(live | vars(record))


def _version(agent: AgentRecord, saved: SavedVersion) -> Version:
    own = {"id": saved.id, "agent_id": agent.id, "live": saved.id == agent.live_version_id}
    about = {"created_at": saved.created_at, "author": saved.author, "note": saved.note}
    return Version.model_validate(saved.agent.as_data() | own | about)
