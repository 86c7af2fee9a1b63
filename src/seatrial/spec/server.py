"""The `server` key of a project file: what the operator lets requests use, and the server's limits."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from seatrial.core.fields import EnvName, HttpUrl, ModelName, Name, PythonEntry, Spec, StoredUrl, one_or_many
from seatrial.spec.agent import AgentVersion
from seatrial.spec.own_agent import McpServer
from seatrial.spec.plan import MOST_CONCURRENCY

EventType = Literal["promotion", "refusal", "alert"]


class AllowedTool(Spec):
    url: StoredUrl = Field(description="Compared exactly.")
    read_only: bool = Field(False, description="Versions may mark it read_only, so that tests really call it.")
    approval: Literal["required"] | None = Field(None, description="Versions must keep its calls under approval.")
    headers_env: dict[str, EnvName] = Field({}, description="What versions may send to this address.")
    query_env: dict[str, EnvName] = Field({}, description="What versions may send to this address.")


def _as_tool(tool: object) -> object:
    return {"url": tool} if isinstance(tool, str) else tool


class Webhook(Spec):
    url: HttpUrl
    secret_env: EnvName = Field(description="The variable that holds the signing secret, as whsec_BASE64.")
    events: Annotated[
        tuple[EventType, ...], BeforeValidator(one_or_many, json_schema_input_type=EventType | list[EventType])
    ] = ("promotion", "refusal", "alert")


class Limits(Spec):
    body_mb: float = Field(16, gt=0, le=200, description="The largest request body.")
    tests: int = Field(20_000, ge=1, description="The most tests, golden rows and probes that an agent has in all.")
    soak_sessions: int = Field(10_000, ge=1, description="The most sessions in a soak, over all stages.")
    soak_turns: int = Field(200_000, ge=1, description="The most turns in a soak, over all sessions.")
    concurrency: int = Field(
        1000, ge=1, le=MOST_CONCURRENCY, description="The most conversations at once in a run, a stage or a key's chat."
    )
    unfinished_runs: int = Field(100, ge=1, description="The most queued and running runs for each key.")
    searched_conversations: int = Field(2000, ge=0, description="The most conversations in one red-team search.")
    red_team_runs_per_minute: int = Field(10, ge=1, description="For each key.")


class LiveSettings(Spec):
    keep_days: float = Field(30, ge=0, le=36_500, description="How long live conversations are kept. 0 keeps none.")
    approval_timeout_s: float = Field(300, gt=0, le=86_400, description="A call that waits longer is not made.")


class ServerSettings(Spec):
    tools: tuple[Annotated[AllowedTool, BeforeValidator(_as_tool, json_schema_input_type=str | AllowedTool)], ...] = (
        Field((), description="The addresses that tools may have.")
    )
    mcp: tuple[McpServer, ...] = Field((), description="The MCP servers that versions may name.")
    local_models: tuple[ModelName, ...] = Field((), description="The local/... models that requests may name.")
    backends: tuple[PythonEntry, ...] = Field((), description="More backends that agents may name.")
    checks: tuple[PythonEntry, ...] = Field((), description="More functions that tests may name under `check`.")
    agents: dict[Name, AgentVersion] = Field({}, description="More agents whose code, tools and model are allowed.")
    webhooks: tuple[Webhook, ...] = ()
    keep_runs_days: float | None = Field(
        None, gt=0, le=36_500, description="Older runs are removed, except those of releases. Null keeps all."
    )
    limits: Limits = Field(default_factory=Limits)
    live: LiveSettings = Field(default_factory=LiveSettings)
