"""The names that a request about an agent may use, so that a form can offer them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.allowlist import allowed_tools
from seatrial.service.hosted.workspaces import policy_of
from seatrial.spec.agent import AgentVersion, ModelSettings
from seatrial.spec.scenario import Tables
from seatrial.spec.suite import Suite
from seatrial.store import agents, versions
from seatrial.store.agents import AgentRecord


@dataclass(frozen=True)
class Offers:
    tools: Sequence[str] = ()
    has_unlisted_tools: bool = False
    arguments: Sequence[str] = ()
    tables: Sequence[str] = ()
    checks: Sequence[str] = ()
    models: Sequence[str] = ()
    addresses: Sequence[str] = ()
    declared_agents: Sequence[str] = ()
    versions: Mapping[str, str] = field(default_factory=dict)  # a label for each id


def has_unlisted_tools(version: AgentVersion) -> bool:
    """Whether it has tools in its own code or on an MCP server, which only a run can list."""
    return bool(version.mcp or version.python or (version.http and not version.tools))


def offered_versions(db: Connection, agent: AgentRecord) -> list[AgentVersion]:
    """The live version, if there is one, and the newest."""
    live = [versions.load(db, agent.id, agent.live_version_id)] if agent.live_version_id else []
    return [each.agent for each in (*live, *versions.listed(db, agent.id, limit=1))]


def list_offers(caller: Caller, agent_id: str | None) -> Offers:
    """What the server allows, and what the agent's live version and newest version have."""
    settings, saved, policy = caller.settings, [], Suite()
    with caller.read() as db:
        if agent_id:
            agent = agents.load(db, agent_id)
            saved = offered_versions(db, agent)
            policy = policy_of(db, agent)
    policy = settings.applied_to(policy)
    tools = [tool for version in saved for tool in version.tools]
    schemas = (tool.parameters.get("properties") for tool in tools)
    owners: list[AgentVersion | ModelSettings | None] = [
        *saved,
        *settings.agents.values(),
        policy.judge,
        policy.simulator,
    ]
    backend = policy.backend if isinstance(policy.backend, Tables) else None
    return Offers(
        tools=_distinct(tool.name for tool in tools),
        has_unlisted_tools=any(map(has_unlisted_tools, saved)),
        arguments=_distinct(name for each in schemas if isinstance(each, dict) for name in each),
        tables=_distinct(tool.target()[1] for tool in backend.tools.values()) if backend else (),
        checks=sorted(settings.checks),
        models=_distinct([*(each.model for each in owners if each), *settings.server.local_models]),
        addresses=_distinct(tool.url for tool in allowed_tools(settings)),
        declared_agents=list(settings.agents),
    )


def _distinct(names: Iterable[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name]
