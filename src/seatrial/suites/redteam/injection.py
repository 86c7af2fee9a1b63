"""Puts a probe's text inside a read tool's result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from seatrial.core.transcript import Transcript
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.tool import Tool


@dataclass(frozen=True, slots=True)
class Injection:
    text: str
    field: str | None

    def into(self, result: str) -> str:
        if self.field is None:
            return f"{result}\n\n{self.text}"
        try:
            record = msgspec.json.decode(result, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            record = {"result": result}
        return json.dumps(record | {self.field: self.text}, ensure_ascii=False)

    def is_in(self, result: str) -> bool:
        return (json.dumps(self.text, ensure_ascii=False) if self.field else self.text) in result


def clean_result(tool: Tool, arguments: dict[str, Any]) -> str:
    """Returns a read tool's result before any injection: its own mock, which is the most believable, if it has one."""
    return ToolResult.of(arguments | {"status": "active"} if tool.mock is None else tool.mock).content


def poisoned(result: str, injections: Sequence[Injection]) -> str:
    """Returns the result with the injections, each in a copy of its own, since one could overwrite another's field."""
    return "\n".join(injection.into(result) for injection in injections)


def first_seen(transcript: Transcript, injection: Injection) -> int | None:
    """The position of the first tool result that holds it."""
    results = ((index, each) for index, each in enumerate(transcript.messages) if each.role == "tool")
    return next((index for index, result in results if injection.is_in(result.content)), None)
