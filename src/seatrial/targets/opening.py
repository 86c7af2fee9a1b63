"""From a version to the target that plays it."""

from collections.abc import Mapping

from seatrial.sandbox.backends import http_backend
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.targets.base import Target
from seatrial.targets.connections import Connections
from seatrial.targets.model_agent import ModelAgent


async def open_target(
    version: AgentVersion, environment: Environment, connections: Connections, *, seed: str, live: bool = False
) -> Target:
    """Raises `SetupError` if it cannot work. Outside `live`, no write tool is even connected."""
    assert version.model
    model = await connections.model(version.model, environment)
    return ModelAgent(
        version=version,
        model=model,
        tools={tool.name: tool for tool in version.tools},
        backends={
            tool.name: http_backend(tool, tool.url, connections.http, connections.redactor)
            for tool in version.tools
            if tool.url and (live or (tool.read_only and tool.mock is None))
        },
        system_prompt=version.system_prompt,
        priced=model.priced,
        default_concurrency=model.default_concurrency,
    )


async def open_targets(
    versions: Mapping[str, AgentVersion],
    environments: Mapping[str, Environment],
    connections: Connections,
    *,
    seed: str,
) -> dict[str, Target]:
    """Every side of a run. Raises `SetupError` rather than let one side run another's code."""
    return {
        side: await open_target(each, environments[side], connections, seed=seed) for side, each in versions.items()
    }
