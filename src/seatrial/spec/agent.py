"""One immutable version of an agent, identified by its content."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from seatrial.core.fields import (
    EnvName,
    ModelName,
    Name,
    PythonEntry,
    Spec,
    Texts,
    one_or_many,
    refuse_repeats,
)
from seatrial.core.patterns import FROM_STORE
from seatrial.spec.environment import ProviderSettings
from seatrial.spec.own_agent import HttpAgent, McpServer
from seatrial.spec.request_settings import TOKEN_LIMITS, RequestSettings, property_orders
from seatrial.spec.tool import Tool, ToolEntry, ToolNames

WEIGHTS_REVISION = re.compile(r"\+?weights-([0-9a-f]{16})")

# A setting that would be ignored is refused, or a change to it would seem to have been tested.
_KINDS_THAT_TAKE = {
    "system_prompt": ("model",),
    "temperature": ("model",),
    "max_tokens": ("model",),
    "settings": ("model",),
    "mcp": ("model",),
    "python_path": ("python",),
    "files": ("python", "mcp"),
    "ignore": ("python",),
    "shared_files": ("python",),
    "harmless_tools": ("python",),
    "secrets_env": ("python", "http"),
}


class AgentVersion(Spec):
    model: ModelName | None = Field(None, description="PROVIDER/MODEL.")
    system_prompt: str = ""
    temperature: float | None = Field(None, ge=0, le=2, description="Sent to the provider only when set.")
    max_tokens: int | None = Field(None, ge=1, le=10_000_000, description="Sent to the provider only when set.")
    settings: RequestSettings = Field(
        {}, description="Further fields of each request, such as reasoning_effort, sent to the provider as given."
    )
    tools: tuple[ToolEntry, ...] = Field((), max_length=1000)
    mcp: tuple[McpServer, ...] = Field((), description="MCP servers that give the agent more tools.")
    max_tool_rounds: int = Field(12, ge=1, le=200, description="The most rounds of tool calls in one turn.")
    stream: bool = Field(False, description="Stream replies in every run, as a soak always does.")
    timeout_s: float = Field(120, gt=0, le=3600, description="The most seconds that one reply may take.")
    python: PythonEntry | None = Field(None, description="module:function, for an agent in your own code.")
    python_path: Texts = Field((), description="Folders to import from, beside the project's own and its src.")
    files: Texts = Field((), description="Paths or globs of more files for the version, such as git-ignored ones.")
    ignore: Texts = Field((), description="Patterns, as in .gitignore, of files to leave out of the version.")
    shared_files: Texts = Field((), description="Paths or globs of unversioned data, which all versions share.")
    http: HttpAgent | None = Field(None, description="For an agent behind an HTTP endpoint.")
    side_effects: Literal["sandboxed", "staging"] | None = Field(
        None, description="Whether the tools of a `python` or `http` agent go through Seatrial, or act on staging."
    )
    harmless_tools: ToolNames = Field(
        (), description="Tools of a `python` agent that may really run although they are not wrapped."
    )
    secrets_env: Annotated[tuple[EnvName, ...], BeforeValidator(one_or_many)] = Field(
        (), description="Variables that hold real secrets which the agent knows and must not reveal."
    )
    revision: Name | None = Field(None, description="Identifies the code that a `python` or `http` agent runs.")
    provider: ProviderSettings | None = Field(
        None, description="Recorded by Seatrial: the settings of the model's provider, without its credentials."
    )
    property_order: tuple[str, ...] = Field(
        (), validate_default=True, description="Recorded by Seatrial: the order of the properties in enforced schemas."
    )

    @property
    def id(self) -> str:
        return f"apv_{self.digest()}"

    @property
    def snapshot_name(self) -> str:
        """The last part of the revision, which names the snapshot of the version's files if it has one."""
        return (self.revision or "").rpartition("+")[2]

    @property
    def as_sent(self) -> tuple[str, ...]:
        """Equal for two versions only if a model gets the same from both, down to the order of a tool's properties."""
        return self.id, *property_orders([tool.parameters for tool in self.tools])

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy with another `model` drops what was recorded of this one, unless the update has a `provider`."""
        if update and "provider" not in update and (model := update.get("model", self.model)) != self.model:
            same_provider = str(model).partition("/")[0] == str(self.model).partition("/")[0]
            revision = WEIGHTS_REVISION.sub("", self.revision or "").removeprefix("+")
            kept = {"provider": self.provider if same_provider else None, "revision": revision or None}
            update = kept | dict(update)
        return super().model_copy(update=update, deep=deep)

    @field_validator("property_order")
    @classmethod
    def _of_enforced_schemas(cls, stored: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        """Records the order of the properties. A model writes them in that order, which a digest would ignore."""
        if info.context is FROM_STORE:
            return stored
        strict = [tool.parameters for tool in info.data.get("tools", ()) if tool.strict]
        return tuple(property_orders([info.data.get("settings"), *strict]))

    @field_validator("tools")
    @classmethod
    def _distinct_names(cls, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
        refuse_repeats((name for tool in tools for name in tool.names), "tool")
        return tools

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.model, self.python, self.http)) != 1:
            raise ValueError("needs exactly one of model, python and http")
        if self.model is None and self.side_effects is None:
            raise ValueError(
                "needs side_effects: 'sandboxed' if its tools go through Seatrial, "
                "or 'staging' if it acts on a system where writes are harmless"
            )
        return self

    @model_validator(mode="after")
    def _settings_apply(self, info: ValidationInfo) -> Self:
        for setting, kinds in _KINDS_THAT_TAKE.items():
            if getattr(self, setting) not in (None, "", (), {}) and not any(getattr(self, kind) for kind in kinds):
                raise ValueError(f"{setting} is only for an agent with {' or '.join(kinds)}")
        for setting, names in {"temperature": ["temperature"], "max_tokens": TOKEN_LIMITS}.items():
            twice = self.settings.keys() & names
            if twice and getattr(self, setting) is not None and info.context is not FROM_STORE:
                raise ValueError(f"{setting} is given twice: here, and as {min(twice)} in settings")
        if self.python and (called := [tool.name for tool in self.tools if tool.url]):
            raise ValueError(f"{called[0]} cannot have a url: a python agent's tools are its own functions")
        if self.http and self.side_effects == "sandboxed" and not self.http.can_leave_calls:
            raise ValueError(
                "an http agent is sandboxed only if it leaves its tool calls to its client, which needs "
                "`history: client`, and http.tool_calls or a preset. "
                "If it runs them itself, it needs `side_effects: staging`"
            )
        if self.http and self.side_effects == "staging":
            for tool in self.tools:
                if tool.as_data().keys() & {"url", "mock", "mock_rules", "approval", "allow_arguments"}:
                    raise ValueError(f"this agent runs {tool.name} itself, so it can have no url, mock or policy here")
        return self


class ModelSettings(Spec):
    """A model that works for the run, such as its judge."""

    model: ModelName
    temperature: float | None = Field(None, ge=0, le=2, description="Sent to the provider only when set.")
    max_tokens: int | None = Field(None, ge=1, description="Sent to the provider only when set.")
    timeout_s: float = Field(120, gt=0, le=3600)
