"""Saved versions, their differences, and the audit trail."""

from seatrial.agents.revision import changes_with_files
from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.results.base import Change
from seatrial.core.results.gate import AuditEntry, GateReport, VersionSummary
from seatrial.service.workspace import Workspace
from seatrial.store import agents, audit, versions
from seatrial.store.versions import SavedVersion

LIVE = "live"


def list_versions(workspace: Workspace, *, limit: int | None = 20, offset: int = 0) -> list[VersionSummary]:
    """The agent's saved versions, newest first. Every run saves the versions that it plays."""
    with workspace.store.read() as db:
        live = versions.live_version_id(db, workspace.agent_id)
        made_live = agents.last_made_live(db, workspace.agent_id)
        saved = versions.listed(db, workspace.agent_id, limit=limit, offset=offset)
    return [
        VersionSummary(
            id=version.id,
            created_at=version.created_at,
            model=version.agent.model or version.agent.python or "http",
            live=version.id == live,
            last_made_live_at=made_live.get(version.id),
        )
        for version in saved
    ]


def find_version(workspace: Workspace, name: str) -> SavedVersion:
    """The version with this id or this start of an id, or the live one for "live"."""
    with workspace.store.read() as db:
        if name == LIVE:
            if (live := versions.live_version_id(db, workspace.agent_id)) is None:
                raise NotFoundError("No version is live yet.")
            name = live
        found = versions.listed(db, workspace.agent_id, only=name) or [
            version for version in versions.listed(db, workspace.agent_id) if name and version.id.startswith(name)
        ]
    if not found:
        raise NotFoundError(f"This agent has no version {name}.")
    if len(found) > 1:
        raise InputError(f"More than one version's id starts with {name}.")
    return found[0]


def diff_versions(workspace: Workspace, before: str = LIVE, after: str | None = None) -> list[Change]:
    """How `after` differs from `before`. By default, how the project's agent differs from the live version."""
    later = workspace.agent if after is None else find_version(workspace, after).agent
    return changes_with_files(find_version(workspace, before).agent, later, workspace.environment.root)


def audit_trail(workspace: Workspace, *, limit: int | None = 20, offset: int = 0) -> list[AuditEntry]:
    """Who promoted, rolled back or was refused, when and why. Newest first."""
    with workspace.store.read() as db:
        return audit.listed(db, workspace.agent_id, limit=limit, offset=offset)


def audited_report(workspace: Workspace, entry_id: int) -> GateReport:
    """The gate report that an entry of the audit trail holds."""
    with workspace.store.read() as db:
        return audit.report_of(db, workspace.agent_id, entry_id)
