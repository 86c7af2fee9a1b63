"""Scripted conversations, regression tests and golden sets."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, AliasChoices, BeforeValidator, ConfigDict, Field, model_validator

from seatrial.checks.assertions import Expectations
from seatrial.core.fields import Json, JsonObject, Name, Spec, Text, ToolName, listed_with_shorthand, one_or_many
from seatrial.core.names import CLOSELY, resembling
from seatrial.core.transcript import Role
from seatrial.spec.scenario import CustomerEntry
from seatrial.spec.tool import MockRule

MOST_SCRIPT_MESSAGES = 2000


class GivenCall(Spec):
    name: ToolName
    arguments: JsonObject = Field({})


class ScriptMessage(Spec):
    role: Role = Field("user", description="Messages of other roles than `user` are history, which is sent as written.")
    content: str = ""
    tool_calls: tuple[GivenCall, ...] = Field((), description="Each is answered by a `tool` message, in order.")
    expected_outputs: Expectations | None = Field(None, description="Checked on this turn's reply alone.")

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant message can have tool_calls")
        if not self.content.strip() and not self.tool_calls and self.role != "tool":
            raise ValueError("content must not be empty")
        if self.expected_outputs and self.expected_outputs.reads_state:
            raise ValueError(
                "end_state and same_state_as check the whole test. Move them to the test's expected_outputs"
            )
        return self


_MESSAGE_KEYS = frozenset(ScriptMessage.model_fields)


def awaits_reply(messages: Sequence[ScriptMessage], index: int) -> bool:
    """Whether the agent speaks after this message, which it does unless its answer is given."""
    if messages[index].role not in ("user", "tool"):
        return False
    return index + 1 == len(messages) or messages[index + 1].role in ("user", "system")


def _as_messages(messages: Any) -> Any:
    messages = listed_with_shorthand("content", messages)
    if not isinstance(messages, list | tuple):
        return messages
    for message in messages:
        # YAML reads `- Note: it is late` as a mapping.
        if isinstance(message, dict) and len(message) == 1 and _MESSAGE_KEYS.isdisjoint(message):
            [(before, after)] = message.items()
            if before in get_args(Role):
                raise ValueError(f"write this turn as {{role: {before}, content: ...}}")
            if isinstance(after, str) and not resembling(str(before), _MESSAGE_KEYS, CLOSELY):
                raise ValueError(f"a turn with ': ' in it needs quotes, as in \"{before}: {after}\"")
    return messages


def _playable(messages: tuple[ScriptMessage, ...]) -> tuple[ScriptMessage, ...]:
    if not messages:
        raise ValueError("needs at least one user turn")
    unanswered = 0
    for index, message in enumerate(messages):
        if (message.role == "tool") != (unanswered > 0):
            raise ValueError(f"message {index + 1}: each given tool call needs one tool message, right after it")
        unanswered += -1 if message.role == "tool" else len(message.tool_calls)
        if message.expected_outputs is not None and not awaits_reply(messages, index):
            raise ValueError(f"message {index + 1}: gets no new reply to check; remove expected_outputs")
    if unanswered or not awaits_reply(messages, len(messages) - 1):
        raise ValueError("must end with a user turn, or with the results of all given tool calls")
    return messages


ScriptMessages = Annotated[
    tuple[ScriptMessage, ...],
    Field(max_length=MOST_SCRIPT_MESSAGES),
    BeforeValidator(_as_messages, json_schema_input_type=str | list[str | ScriptMessage]),
    AfterValidator(_playable),
]


MOST_TESTS = 100_000


def _with_short_key(schema: dict[str, Any]) -> None:
    schema["properties"]["conversation"] = schema["properties"]["conversation_json"]
    schema["anyOf"] = [{"required": [key]} for key in ("conversation_json", "conversation", "simulated_user")]


class RegressionTest(Spec):
    model_config = ConfigDict(json_schema_extra=_with_short_key)

    name: Name
    description: str | None = None
    conversation_json: ScriptMessages = Field((), validation_alias=AliasChoices("conversation_json", "conversation"))
    expected_outputs: Expectations | None = None
    pinned_version_id: Name | None = Field(None, description="Play the test on this version, unless the run names one.")
    known_failure: Annotated[Text, Field(max_length=2000)] | None = Field(
        None, description="Why it fails for now. A gate then lets it fail, unless the baseline passes it."
    )
    mocks: dict[ToolName, Json] = Field(default_factory=dict, description="Maps a tool to its result in this test.")
    mock_rules: dict[ToolName, tuple[MockRule, ...]] = Field(
        default_factory=dict, description="Maps a tool to rules for its results, which are tried before `mocks`."
    )
    plant: str = Field("", description="Text added to the end of the system prompt, for this test.")
    simulated_user: CustomerEntry | None = Field(None, description="A model plays this customer, after any script.")
    state: JsonObject | None = Field(None, description="The backend's data at the start of this test.")
    approve: Annotated[tuple[ToolName, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])] = (
        Field((), description="Calls to these tools count as approved, and get their mocks.")
    )
    tags: Annotated[tuple[Name, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])] = Field(
        (), description="For choosing tests with --tag."
    )

    def all_expectations(self) -> Iterator[Expectations]:
        for message in self.conversation_json:
            if message.expected_outputs:
                yield message.expected_outputs
        if self.expected_outputs:
            yield self.expected_outputs

    def needs_backend(self) -> bool:
        return self.state is not None or (self.expected_outputs is not None and self.expected_outputs.reads_state)

    @model_validator(mode="after")
    def _asserts_something(self) -> Self:
        if not self.conversation_json and not self.simulated_user:
            raise ValueError("needs a conversation, a simulated_user, or both")
        if not self.expected_outputs and not any(self.all_expectations()):
            raise ValueError("has no assertion, so it could never fail. Add expected_outputs")
        return self


class GoldenRow(Spec):
    input: Text
    expected_output: Text


class GoldenSet(Spec):
    name: Name
    rows: tuple[GoldenRow, ...] = Field(min_length=1, max_length=MOST_TESTS)
