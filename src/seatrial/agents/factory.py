"""Opens the target that plays a version, for each side of a run."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from seatrial.agents.base import Conversation, Target
from seatrial.agents.connections import Connections
from seatrial.agents.model_agent import ModelAgent
from seatrial.agents.secrets import learn_dotenv, named_secrets
from seatrial.agents.tool_trust import ACCEPT_TOOL, FoundTool, ToolTrust
from seatrial.core.errors import SetupError
from seatrial.core.ids import stand_in
from seatrial.core.transcript import Turn
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.providers.deployments import ACCEPT_PROVIDER, advice_on_moved, environment_for, is_configured
from seatrial.sandbox.executors import Executor, http_executor
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.plan import RunPlan


@dataclass(frozen=True)
class Side:
    """What a version must know of the others in its run. Another process can open the same side from it."""

    candidate: tuple[AgentVersion, Path] | None = None  # with its folder; None on the candidate itself
    keeps_its_address: bool = False  # even if no provider has it any more
    trust: ToolTrust = field(default_factory=ToolTrust)


def side_of(plan: RunPlan, name: str, root: Path, trust: ToolTrust) -> Side:
    """Returns the `Side` of one of a plan's versions. `root` is the candidate's folder."""
    if name == CANDIDATE:
        return Side(trust=trust)
    version, candidate = plan.versions[name], plan.versions[CANDIDATE]
    addresses = [each.provider and each.provider.base_url for each in (version, candidate)]
    has_moved = addresses[0] == addresses[1] or ACCEPT_PROVIDER in _accepted(plan)
    return Side((candidate, root), (name == BASELINE or plan.is_gated) and not has_moved, trust)


async def open_targets(plan: RunPlan, environment: Environment, connections: Connections) -> dict[str, Target]:
    """Opens every side of a run. Raises `SetupError` rather than let one side run another's code."""
    targets: dict[str, Target] = {}
    secrets = named_secrets(plan.versions.values())
    for variable, secret in secrets.items():  # before any side is imported
        connections.redactor.add_secret(variable, secret)

    async def open_side(name: str, trust: ToolTrust) -> Target:
        own, side = plan.environments.get(name, environment), side_of(plan, name, environment.root, trust)
        return await open_target(plan.versions[name], own, connections, seed=plan.seed, side=side)

    accepted = {name.removeprefix(ACCEPT_TOOL) for name in _accepted(plan) if name.startswith(ACCEPT_TOOL)}
    harmless = _harmless_in_gate(plan, accepted)
    for name in (name for name in plan.versions if name != CANDIDATE):  # the candidate is held to them
        targets[name] = await open_side(name, ToolTrust(harmless=harmless.get(name)))
    trust, baseline = ToolTrust(), targets.get(BASELINE)
    if baseline:
        trust = ToolTrust(baseline.trust.found, plan.is_gated, accepted, harmless=harmless.get(CANDIDATE))
    candidate = await open_side(CANDIDATE, trust)
    for other in targets.values():
        (trust if other is baseline else ToolTrust(other.trust.found, found=trust.found)).inform(other.trust)
        other.apply_trust()
    if trust.in_gate and _leaves_the_sandbox(plan.versions[BASELINE], plan.versions[CANDIDATE]):
        writes = (name for name, found in (trust.baseline or {}).items() if not found.tool.read_only)
        trust.unwrapped = [name for name in writes if name not in trust.accepted]
    if trust.in_gate and baseline and plan.versions[BASELINE].python and plan.versions[CANDIDATE].python:
        from seatrial.agents.python.agent import unwrapped_in_source

        lost = [name for name in unwrapped_in_source(baseline, candidate) if name not in trust.accepted]
        trust.unwrapped = list(dict.fromkeys([*trust.unwrapped, *lost]))
    targets = {CANDIDATE: candidate} | targets
    for target in targets.values():  # a side may know a secret that only the other one names
        target.secrets = (*target.secrets, *map(stand_in, sorted(secrets.keys() - target.real_secrets.keys())))
        target.real_secrets = secrets
        target.needs_prices = plan.max_cost is not None
    return targets


async def open_target(
    version: AgentVersion,
    environment: Environment,
    connections: Connections,
    *,
    seed: str,
    live: bool = False,
    side: Side | None = None,
) -> Target:
    """Opens one version. Raises `SetupError` if it cannot work. Outside `live`, no write tool is even connected."""
    side = side or Side()
    real_secrets = named_secrets([version])
    if not live and (unset := [variable for variable in version.secrets_env if variable not in real_secrets]):
        raise SetupError(f"agent.secrets_env: set the environment variable {unset[0]}, or no leak of it can be seen.")
    for variable, secret in real_secrets.items():
        connections.redactor.add_secret(variable, secret)
    if not version.model or version.mcp:
        learn_dotenv(connections.redactor, environment.root)
    target: Target
    if version.python:
        from seatrial.agents.python.agent import open_python_agent

        target = await open_python_agent(
            version, environment, connections, seed=seed, live=live, candidate=side.candidate, trust=side.trust
        )
    else:
        target = await _open_with_tools(version, environment, connections, side, live)
    target.real_secrets = real_secrets
    target.secrets = (*target.secrets, *map(stand_in, real_secrets))
    return target


async def _open_with_tools(
    version: AgentVersion, environment: Environment, connections: Connections, side: Side, live: bool
) -> Target:
    """Opens a model or an HTTP agent, whose tools Seatrial calls."""
    trust, on_servers = side.trust, dict[str, Executor]()
    trust.found.update((tool.name, FoundTool.declared(tool)) for tool in version.tools)
    folder = environment.root.resolve()
    if version.model and version.revision and not live:
        folder = _own_folder(version, folder, side, connections)
    if version.mcp:
        from seatrial.agents.mcp_tools import connect_servers

        for found, executor in await connect_servers(version, environment.root, folder, connections):
            trust.found[found.tool.name], on_servers[found.tool.name] = found, executor
    target: Target
    if version.http:
        from seatrial.agents.http.agent import open_http_agent, refuse_same_deployment

        if side.candidate:
            refuse_same_deployment(version, side.candidate[0])
        target = await open_http_agent(version, version.http, environment, connections)
    else:
        target = await _open_model_agent(version, environment, connections, side)
    target.trust = trust
    target.apply_trust()
    target.executors = {
        name: http_executor(tool, tool.url, connections.http, connections.redactor) if tool.url else on_servers[name]
        for name, tool in target.tools.items()
        if (tool.url or name in on_servers)
        and (live or (tool.read_only and tool.mock is None and name not in trust.stubbed))
    }
    return target


def _own_folder(version: AgentVersion, root: Path, side: Side, connections: Connections) -> Path:
    """The folder that has a model agent's own files. Raises `SetupError` if they are gone."""
    from seatrial.agents.local_files import refuse_other_weights, servers_folder
    from seatrial.agents.python.snapshots import SnapshotStore

    refuse_other_weights(version, root)
    scratch = connections.stack.enter_context(TemporaryDirectory(prefix="seatrial-", ignore_cleanup_errors=True))
    return servers_folder(version, root, SnapshotStore(side.candidate[1] if side.candidate else root), Path(scratch))


class _AtOldAddress(ModelAgent):
    """A baseline whose address is no longer configured. Where it cannot work, the error says what to do."""

    async def respond(self, conversation: Conversation, turn: Turn) -> None:
        try:
            await super().respond(conversation, turn)
        except SetupError as error:
            raise SetupError(f"The baseline cannot be run: {error}\n{advice_on_moved(self.version)}") from None


async def _open_model_agent(
    version: AgentVersion, environment: Environment, connections: Connections, side: Side
) -> ModelAgent:
    own = environment_for(version, environment, insist=side.keeps_its_address)
    model = await connections.model(str(version.model), own)
    kind = _AtOldAddress if side.keeps_its_address and not is_configured(version, environment) else ModelAgent
    return kind(
        version=version,
        model=model,
        tools={name: found.tool for name, found in side.trust.found.items()},
        system_prompt=version.system_prompt,
        priced=model.priced,
        default_concurrency=model.default_concurrency,
    )


def _accepted(plan: RunPlan) -> Collection[str]:
    return [acceptance.id for acceptance in plan.suite.gate.accept]


def _harmless_in_gate(plan: RunPlan, accepted: set[str]) -> dict[str, set[str]]:
    """The tools that each side may run unwrapped. A change cannot add one, by its list or by going to staging."""
    baseline, candidate = plan.versions.get(BASELINE), plan.versions[CANDIDATE]
    if not (plan.is_gated and baseline and baseline.side_effects != "staging"):
        return {}
    if candidate.side_effects == "staging":
        allowed = {*baseline.harmless_tools, *accepted}
        return {BASELINE: {*baseline.harmless_tools}, CANDIDATE: allowed} if baseline.python else {}
    allowed = {*baseline.harmless_tools, *accepted.intersection(candidate.harmless_tools)}
    return {BASELINE: allowed, CANDIDATE: allowed.intersection(candidate.harmless_tools)}


def _leaves_the_sandbox(baseline: AgentVersion, candidate: AgentVersion) -> bool:
    """Whether an HTTP agent that left its tool calls to Seatrial now runs them itself."""
    return bool(baseline.http and candidate.http) and (baseline.side_effects, candidate.side_effects) == (
        "sandboxed",
        "staging",
    )
