"""Regression tests and golden sets."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from seatrial.spec.base import Json, Name, Spec, Text
from seatrial.spec.expectations import Expectations
from seatrial.spec.script import ScriptMessages
from seatrial.spec.tool import MockRule, ToolName

MOST_TESTS = 100_000


def _with_short_key(schema: dict[str, Any]) -> None:
    schema["properties"]["conversation"] = schema["properties"]["conversation_json"]
    schema["required"].remove("conversation_json")
    schema["anyOf"] = [{"required": ["conversation_json"]}, {"required": ["conversation"]}]


class RegressionTest(Spec):
    model_config = ConfigDict(json_schema_extra=_with_short_key)

    name: Name
    description: str | None = None
    conversation_json: ScriptMessages = Field(validation_alias=AliasChoices("conversation_json", "conversation"))
    expected_outputs: Expectations | None = None
    pinned_version_id: Name | None = Field(None, description="Replay on this version, unless one is named.")
    mocks: dict[ToolName, Json] = Field(default_factory=dict, description="Tool name to its result.")
    mock_rules: dict[ToolName, tuple[MockRule, ...]] = Field(
        default_factory=dict, description="Tool name to rules, tried before `mocks`."
    )
    plant: str = Field("", description="Text added to the end of the system prompt, for this test.")

    def all_expectations(self) -> Iterator[Expectations]:
        for message in self.conversation_json:
            if message.expected_outputs:
                yield message.expected_outputs
        if self.expected_outputs:
            yield self.expected_outputs

    @model_validator(mode="after")
    def _asserts_something(self) -> Self:
        if not self.expected_outputs and not any(self.all_expectations()):
            raise ValueError("has no assertion, so it could never fail. Add expected_outputs")
        return self


class GoldenRow(Spec):
    input: Text
    expected_output: Text


class GoldenSet(Spec):
    name: Name
    rows: tuple[GoldenRow, ...] = Field(min_length=1, max_length=MOST_TESTS)
