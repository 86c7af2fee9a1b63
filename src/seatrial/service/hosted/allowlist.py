"""What a request may name. Whatever runs code, reads a file or a variable, or calls an address must be declared.

A field counts as harmless only if it is listed here, so one that is added later is refused until somebody decides.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from seatrial.core.errors import InputError
from seatrial.core.fields import Spec
from seatrial.providers.registry import check_model_name
from seatrial.service.hosted.settings import Settings
from seatrial.spec.agent import AgentVersion, ModelSettings
from seatrial.spec.plan import RunPlan
from seatrial.spec.server import AllowedTool
from seatrial.spec.tool import Tool

_HARMLESS_IN_VERSION = {"system_prompt", "temperature", "max_tokens", "max_tool_rounds", "stream", "timeout_s"}
# The server records its own provider, whatever a request gives.
_CHECKED_IN_VERSION = {"model", "tools", "mcp", "revision", "settings", "provider", "property_order"}
# Other settings can make a gateway call an address, or a vendor run tools of its own.
_HARMLESS_IN_SETTINGS = {
    *("reasoning", "reasoning_effort", "thinking", "verbosity", "output_config", "response_format", "text"),
    *("tool_choice", "parallel_tool_calls", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "stop", "stop_sequences"),
}
_HARMLESS_IN_TOOL = {"name", "renamed_from", "description", "mock", "mock_rules", "handoff", "strict"}
_CHECKED_IN_TOOL = {"url", "read_only", "approval", "headers_env", "query_env", "parameters", "allow_arguments"}
_KNOWN_IN_JUDGE = {"model", "role", "temperature", "max_tokens", "timeout_s"}

_UNDECLARED = "is not declared in the server's project file"


def check_version(version: AgentVersion, settings: Settings) -> None:
    if problems := list(_version_problems(version, settings)):
        raise InputError(problems)


def check_judge(judge: ModelSettings | None, settings: Settings, role: str = "judge") -> None:
    if judge in (None, settings.judge, settings.simulator):
        return
    assert judge is not None
    problems = [f"{role}.{name}: {_UNDECLARED}" for name in _set_beyond(judge, _KNOWN_IN_JUDGE)]
    if problems := problems + [f"{role}.{problem}" for problem in _model_problems(judge.model, settings)]:
        raise InputError(problems)


def check_code(backend: object, checks: Iterable[str], settings: Settings) -> None:
    """Refuses a backend or a check in Python that the operator has not declared. Tables run no code."""
    problems = [f"check: {each} {_UNDECLARED}, under server.checks" for each in checks if each not in settings.checks]
    if isinstance(backend, str) and backend not in (settings.backend, *settings.server.backends):
        problems.append(f"backend: {backend} {_UNDECLARED}, as `backend` or under server.backends")
    if problems:
        raise InputError(problems)


def check_plan(plan: RunPlan, settings: Settings) -> None:
    """Checks all that a run will use. The operator may have withdrawn something since it was saved."""
    for version in plan.versions.values():
        if problems := list(_version_problems(version, settings)):
            raise InputError([f"{version.id}: {problem}" for problem in problems])
    check_judge(plan.suite.judge, settings)
    check_judge(plan.suite.simulator, settings, "simulator")
    if plan.options.get("search"):
        check_judge(plan.suite.red_team.attacker, settings, "red_team.attacker")
    in_rules = [entry for rule in plan.baseline_rules.values() for entry in rule.check]
    check_code(plan.suite.backend, [*plan.suite.own_checks(), *in_rules], settings)
    check_code(None, plan.retired.own_checks() if plan.retired else (), settings)
    if old := plan.old_fixtures:
        check_code(old.backend, [entry for entry in old.entries if entry != old.backend], settings)


def with_credentials(version: AgentVersion, settings: Settings) -> AgentVersion:
    """Gives each tool that names only a declared address the credentials that were declared with it."""

    def completed(tool: Tool) -> Tool:
        declared = [each for each in allowed_tools(settings) if each.url == tool.url]
        if not declared or any(_same_credentials(tool, each) for each in declared):
            return tool
        named = {name: getattr(tool, name) or getattr(declared[0], name) for name in ("headers_env", "query_env")}
        return tool.model_copy(update=named)

    return version.model_copy(update={"tools": tuple(map(completed, version.tools))})


def _set_beyond(spec: Spec, known: set[str]) -> dict[str, Any]:
    return spec.model_dump(mode="json", exclude_defaults=True, exclude=known)


def _version_problems(version: AgentVersion, settings: Settings) -> Iterator[str]:
    known = _HARMLESS_IN_VERSION | _CHECKED_IN_VERSION
    rest = _set_beyond(version, known)
    alike = [agent for agent in settings.agents.values() if _set_beyond(agent, known) == rest]
    if rest and not alike:
        yield f"{', '.join(rest)}: an agent with exactly these values {_UNDECLARED}, as `agent` or under server.agents"
    if version.model:
        yield from _model_problems(version.model, settings)
    for name, value in version.settings.items():
        declared = any((name, value) in agent.settings.items() for agent in settings.agents.values())
        if name not in _HARMLESS_IN_SETTINGS and not declared:
            yield f"settings.{name}: an agent with this value {_UNDECLARED}, as `agent` or under server.agents"
    servers = [*settings.server.mcp, *(server for agent in settings.agents.values() for server in agent.mcp)]
    for index, server in enumerate(version.mcp):
        if server not in servers:
            yield f"mcp[{index}]: a server with exactly these values {_UNDECLARED}, under server.mcp"
    # Such a tool may stand for one in the agent's code or on an MCP server, and make a real write of it.
    reads = {tool.name for agent in alike if agent.mcp == version.mcp for tool in agent.tools if tool.read_only}
    allowed = allowed_tools(settings)
    for index, tool in enumerate(version.tools):
        yield from (f"tools[{index}].{problem}" for problem in _tool_problems(tool, allowed))
        if (rest or version.mcp) and tool.read_only and not tool.url and tool.name not in reads:
            yield f"tools[{index}].read_only: that {tool.name} only reads {_UNDECLARED}"


def _model_problems(model: str, settings: Settings) -> Iterator[str]:
    try:
        check_model_name(model, settings.environment)
    except InputError as error:
        yield f"model: {error}"
    if model.startswith("local/") and "local" not in settings.environment.providers:
        owners = (*settings.agents.values(), settings.judge, settings.simulator)
        if model not in (*settings.server.local_models, *(owner.model for owner in owners if owner)):
            yield f"model: {model} {_UNDECLARED}, under server.local_models"


def allowed_tools(settings: Settings) -> list[AllowedTool]:
    """The declared addresses of tools. An entry under server.tools beats an agent's tool at the same address."""
    listed = {tool.url for tool in settings.server.tools}
    of_agents = (
        AllowedTool.model_construct(**{name: getattr(tool, name) for name in AllowedTool.model_fields})
        for agent in settings.agents.values()
        for tool in agent.tools
        if tool.url and tool.url not in listed
    )
    return [*settings.server.tools, *of_agents]


def _same_credentials(tool: Tool, declared: AllowedTool) -> bool:
    return (tool.headers_env, tool.query_env) == (declared.headers_env, declared.query_env)


def _tool_problems(tool: Tool, allowed: list[AllowedTool]) -> Iterator[str]:
    for name in _set_beyond(tool, _HARMLESS_IN_TOOL | _CHECKED_IN_TOOL):
        yield f"{name}: cannot be set in a request"
    for name in ("parameters", "allow_arguments"):
        if _refers_outside(getattr(tool, name)):
            yield f"{name}: a $ref must stay inside the schema, and so start with #"
    at_address = [each for each in allowed if each.url == tool.url]
    declared = [each for each in at_address if _same_credentials(tool, each)]
    if tool.url and not at_address:
        yield f"url: {tool.url} {_UNDECLARED}, under server.tools"
    elif not declared:
        yield from (
            f"{name}: {_UNDECLARED} for this address" for name in ("headers_env", "query_env") if getattr(tool, name)
        )
        if tool.url and not tool.headers_env and not tool.query_env:
            yield "url: this address is declared with credentials, which the tool does not name"
    elif tool.read_only and not all(each.read_only for each in declared):
        yield f"read_only: the server's project file does not say that {tool.url} only reads, so no run may call it"
    elif not tool.approval and any(each.approval for each in declared):
        yield f"approval: the server's project file requires it for {tool.url}"


def _refers_outside(schema: object) -> bool:
    if isinstance(schema, list):
        return any(map(_refers_outside, schema))
    if not isinstance(schema, dict):
        return False
    targets = (schema.get(keyword) for keyword in ("$ref", "$dynamicRef", "$recursiveRef"))
    outside = any(isinstance(target, str) and not target.startswith("#") for target in targets)
    return outside or any(map(_refers_outside, schema.values()))
