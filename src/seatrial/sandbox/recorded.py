"""Answers tool calls with the results that a recorded conversation got for the same calls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seatrial.checks.arguments import includes, is_free_text
from seatrial.core.transcript import ToolCall
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.tool import Tool

NOT_RECORDED = ToolResult.failure("this result is not available right now")

_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"


class RecordedResult(NamedTuple):
    name: str
    arguments: dict[str, Any]
    result: ToolResult
    in_turn: bool  # it is from the turn that is replayed


@dataclass(slots=True)
class RecordedAnswers:
    """The recorded results of one conversation, best first, and which of them this replay has used."""

    results: Sequence[RecordedResult]
    _used: set[int] = field(default_factory=set)

    def answer(self, tool: Tool, call: ToolCall, arguments: dict[str, Any]) -> ToolResult | None:
        """The result of this very call. None leaves the call to the tool's mock, or a write to the sandbox.

        A read never runs, since it would bring today's data, and real people's, into the replay.
        """
        own = [(at, each) for at, each in enumerate(self.results) if each.name in tool.names]
        same = [at for at, each in own if _is_same_call(arguments, each.arguments, tool)]
        if same:
            in_turn = [at for at in same if self.results[at].in_turn]
            chosen = next((at for at in in_turn if at not in self._used), in_turn[-1] if in_turn else same[0])
            self._used.add(chosen)
            call.handling = "mocked"
            return self.results[chosen].result
        ruled = any(rule.times is None and includes(arguments, rule.when) for rule in tool.mock_rules)
        if not tool.read_only or ruled or (tool.mock is not None and not own):
            return None
        call.handling = "short_circuited"
        return NOT_RECORDED


def _is_same_call(asked: dict[str, Any], recorded: dict[str, Any], tool: Tool) -> bool:
    for key in asked.keys() | recorded.keys():
        one, other = asked.get(key), recorded.get(key)
        if isinstance(one, str) and isinstance(other, str) and is_free_text(key, one) and is_free_text(key, other):
            if tool.read_only and not _asks_the_same(one, other):
                return False
        elif not (includes(one, other) and includes(other, one)):
            return False
    return True


def _asks_the_same(one: str, other: str) -> bool:
    """Whether two queries share most of their words, and all their numbers and ids. No model words one alike twice."""
    first, second = (set(re.findall(_WORD, text.lower())) for text in (one, other))
    return all(word.isalpha() for word in first ^ second) and len(first & second) > len(first ^ second)
