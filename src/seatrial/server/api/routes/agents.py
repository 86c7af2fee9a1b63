"""The routes for agents, their versions and their audit trail."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from seatrial.core.results.gate import AuditEntry, GateReport
from seatrial.server.api.dependencies import LARGEST_NUMBER, Paged, Reader, Writer
from seatrial.server.api.openapi import request_body
from seatrial.service.hosted import agents
from seatrial.service.hosted.agents import Agent, AgentRequest, Version, VersionRequest
from seatrial.service.hosted.paging import Page

router = APIRouter(prefix="/agents", tags=["agents"])


@router.post("", status_code=201, openapi_extra=request_body(AgentRequest))
async def create_agent(write: Writer) -> Agent:
    """Its first version is live."""
    return await write(agents.create_agent)


@router.get("")
def list_agents(
    caller: Reader,
    window: Paged,
    name: Annotated[str | None, Query(description="Only those with this name.")] = None,
    archived: Annotated[bool, Query(description="The archived ones, in place of the others.")] = False,
) -> Page[Agent]:
    """Oldest first."""
    return agents.list_agents(caller, window, name, archived=archived)


@router.get("/{agent_id}")
def get_agent(caller: Reader, agent_id: str) -> Agent:
    """With the fields of its live version."""
    return agents.get_agent(caller, agent_id)


@router.patch("/{agent_id}", openapi_extra=request_body(agents.AgentChange))
async def change_agent(write: Writer, agent_id: str) -> Agent:
    """Renames, archives or restores it. For an owner or admin."""
    return await write(agents.change_agent, agent_id)


@router.post("/{agent_id}/versions", status_code=201, openapi_extra=request_body(VersionRequest))
async def save_version(write: Writer, agent_id: str) -> Version:
    """The same content gives the same id. Saving never changes what is live."""
    return await write(agents.save_version, agent_id)


@router.get("/{agent_id}/versions")
def list_versions(caller: Reader, agent_id: str, window: Paged) -> Page[Version]:
    """Newest first."""
    return agents.list_versions(caller, agent_id, window)


@router.get("/{agent_id}/versions/{version_id}")
def get_version(caller: Reader, agent_id: str, version_id: str) -> Version:
    return agents.get_version(caller, agent_id, version_id)


@router.patch("/{agent_id}/versions/{version_id}", openapi_extra=request_body(agents.VersionChange))
async def change_version(write: Writer, agent_id: str, version_id: str) -> Version:
    """Sets its note."""
    return await write(agents.change_version, agent_id, version_id)


@router.get("/{agent_id}/audit")
def audit_trail(caller: Reader, agent_id: str, window: Paged) -> Page[AuditEntry]:
    """Newest first."""
    return agents.audit_trail(caller, agent_id, window)


@router.get("/{agent_id}/audit/{entry_id}/report")
def audited_report(
    caller: Reader, agent_id: str, entry_id: Annotated[int, Path(ge=0, le=LARGEST_NUMBER)]
) -> GateReport:
    """The gate report that a promotion or a refusal rested on."""
    return agents.audited_report(caller, agent_id, entry_id)
