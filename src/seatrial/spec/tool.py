"""A tool of the agent, and what it answers in the sandbox."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from seatrial.checks.schemas import JsonSchema
from seatrial.core.fields import EnvName, Json, JsonObject, Spec, StoredUrl, Text, ToolName, one_or_many
from seatrial.core.names import nearest

HANDOFF = "human_handoff"
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI's, Anthropic's and MCP's

_UNUSED_KEYS = ("type", "title", "annotations", "outputSchema", "cache_control", "icons", "execution", "_meta")
_LIST_KEYS = ("result", "tools", "functions")  # under which a request, or MCP's answer, has its tools

BUILT_IN_TOOLS: dict[str, dict[str, Any]] = {
    HANDOFF: {
        "name": HANDOFF,
        "description": "Hand the conversation over to a human agent.",
        "parameters": {
            "type": "object",
            "properties": {"reason": {"type": "string", "description": "Why a human is needed."}},
        },
        "handoff": True,
    }
}


ToolNames = Annotated[tuple[ToolName, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])]


class MockRule(Spec):
    when: JsonObject = Field({}, description="Applies when the call has these arguments, among others.")
    times: int | None = Field(None, ge=1, description="Answers this many calls in a conversation, then is skipped.")
    result: Json = Field(None, description="The tool's result. By default, a plain success.")
    error: Text | None = Field(None, description="Makes the call fail with this message.")
    delay_ms: float = Field(0, ge=0, le=3_600_000, description="How long the call takes.")

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if self.error is not None and self.result is not None:
            raise ValueError("give result or error, not both")
        return self


class Tool(Spec):
    name: ToolName
    renamed_from: ToolNames = Field((), description="The tool's earlier name. Tests and mocks may use either name.")
    description: str = ""
    parameters: JsonObject = Field({"type": "object", "properties": {}}, description="A JSON Schema of the arguments.")
    strict: bool = Field(False, description="Asks the provider to enforce `parameters` on the arguments.")
    read_only: bool = Field(
        False, description="Lets tests really call the tool. Otherwise it is a write, and the sandbox stops it."
    )
    url: StoredUrl | None = Field(None, description="Receives the arguments as a JSON POST.")
    headers_env: dict[str, EnvName] = Field({}, description="Maps a header to the environment variable with its value.")
    query_env: dict[str, EnvName] = Field(
        {}, description="Maps a query parameter to the environment variable with its value."
    )
    mock: Json = Field(None, description="The result that the tool returns in the sandbox.")
    mock_rules: tuple[MockRule, ...] = Field(
        (), description="Results for particular calls. Tried in order, before `mock`."
    )
    approval: Literal["required"] | None = Field(None, description="A person must approve each call.")
    allow_arguments: JsonSchema | None = Field(
        None, description="A JSON Schema. A call whose arguments do not fit it is refused."
    )
    handoff: bool = Field(False, description="Calling it hands the conversation to a person.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.renamed_from


def expand_tool(tool: Any) -> Any:
    """Accepts a built-in tool's name, and a definition in OpenAI's `function` wrapper."""
    if isinstance(tool, str):
        if tool not in BUILT_IN_TOOLS:
            meant = nearest(tool, BUILT_IN_TOOLS)
            raise ValueError(f"{tool!r} is not a built-in tool. Define it, or did you mean {meant!r}?")
        return BUILT_IN_TOOLS[tool]
    if isinstance(tool, dict) and isinstance(tool.get("function"), dict):
        own = {key: value for key, value in tool.items() if key not in ("type", "function")}
        return {key: value for key, value in tool["function"].items() if (key, value) != ("strict", None)} | own
    return tool


def listed_tools(data: Any) -> list[tuple[Any, tuple[str | int, ...]]]:
    """The definitions in a list, a request or MCP's answer, each with its location. Anything else is one definition."""
    at: tuple[str, ...] = ()
    for key in _LIST_KEYS:
        if isinstance(data, dict) and "messages" not in data and data.get(key):
            data, at = data[key], (*at, key)
    return [(each, (*at, index)) for index, each in enumerate(data)] if isinstance(data, list) else [(data, at)]


def from_vendor_form(definition: dict[str, Any]) -> dict[str, Any]:
    """A definition in OpenAI's, Anthropic's or MCP's form, with the keys of `Tool`. Hints mark nothing as read-only."""
    return {
        "parameters" if key in SCHEMA_KEYS else key: value
        for key, value in expand_tool(definition).items()
        if key not in _UNUSED_KEYS and value is not None
    }


_BuiltInName = Annotated[str, WithJsonSchema({"enum": list(BUILT_IN_TOOLS)})]
ToolEntry = Annotated[Tool, BeforeValidator(expand_tool, json_schema_input_type=Tool | _BuiltInName)]
