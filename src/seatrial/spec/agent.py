"""One immutable version of an agent, identified by its content."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from seatrial.spec.base import Name, Spec, refuse_repeats
from seatrial.spec.own_agent import HttpAgent, McpServer
from seatrial.spec.tool import Tool, ToolEntry


def _provider_and_model(name: str) -> str:
    provider, _, model = name.partition("/")
    if not provider or not model:
        raise ValueError("must be PROVIDER/MODEL, such as openai/gpt-5-mini")
    return name


ModelName = Annotated[Name, AfterValidator(_provider_and_model)]


class AgentVersion(Spec):
    model: ModelName | None = Field(None, description="PROVIDER/MODEL.")
    system_prompt: str = ""
    temperature: float | None = Field(None, ge=0, le=2, description="Sent only when set.")
    max_tokens: int | None = Field(None, ge=1, le=10_000_000, description="Sent only when set.")
    tools: tuple[ToolEntry, ...] = Field((), max_length=1000)
    mcp: tuple[McpServer, ...] = Field((), description="MCP servers whose tools the agent has too.")
    max_tool_rounds: int = Field(12, ge=1, le=200, description="Model calls with tool use in one turn.")
    stream: bool = Field(False, description="Stream replies in every run, as a soak always does.")
    timeout_s: float = Field(120, gt=0, le=3600, description="The most that one reply may take.")
    python: Name | None = Field(None, description="module:function, for an agent in your own code.")
    http: HttpAgent | None = Field(None, description="For an agent behind an HTTP endpoint.")
    side_effects: Literal["sandboxed", "staging"] | None = None
    revision: Name | None = Field(None, description="Which code a `python` or `http` agent runs.")

    @property
    def id(self) -> str:
        return f"apv_{self.digest()}"

    @field_validator("tools")
    @classmethod
    def _distinct_names(cls, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
        refuse_repeats((tool.name for tool in tools), "tool")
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
