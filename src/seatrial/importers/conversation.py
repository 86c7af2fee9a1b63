"""A conversation that took place, as a regression test. Imported logs and a server's live traffic both come here."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from seatrial.checks.behaviours import ToolRole
from seatrial.core.transcript import Message, ToolCall
from seatrial.importers.call_index import CallIndex

PROSE_WORDS = 7
NOT_RECORDED = "nothing was found for these arguments"
DEEPEST_VALUE = 40  # a test file may nest 64 levels, and the test around a value takes some


_READING = {"get", "list", "search", "find", "lookup", "look", "read", "fetch", "retrieve", "describe", "show", "view"}
_READING |= {"check", "calculate", "think", "count", "track", "query", "browse"}
_WRITING = {"create", "add", "set", "update", "edit", "delete", "remove", "cancel", "send", "write", "and", "or"}
_WRITING |= {"in", "out", "mark", "clear", "save", "reset", "execute", "run"}
_HANDOFF = re.compile(r"(?i)hand_?(?:off|over)|escalat|to_?(?:a_?)?(?:human|live_?agent|operator)")


@dataclass(frozen=True)
class ToolKinds:
    """Which tools are writes: by the user's patterns, else by the project, else by the look of the name."""

    declared: Mapping[str, bool] = field(default_factory=dict)  # name to whether it is read-only
    read_only: Sequence[str] = ()
    writes: Sequence[str] = ()

    def stated_read_only(self, name: str) -> bool | None:
        for patterns, read_only in ((self.writes, False), (self.read_only, True)):
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                return read_only
        return self.declared.get(name)

    def is_write(self, name: str) -> bool:
        if (read_only := self.stated_read_only(name)) is not None:
            return not read_only
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
        return not words & _READING or bool(words & _WRITING)

    def role(self, name: str) -> ToolRole:
        return "read" if not self.is_write(name) else "handoff" if _HANDOFF.search(name) else "write"


def script_of(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Returns the `given` messages as a test writes them. A call with no result cannot be given, and is left out."""
    results = {id(call): result for call, result in _given_calls(messages) if result}
    script: list[dict[str, Any]] = []
    for message in messages:
        calls = [call for call in message.tool_calls if id(call) in results]
        if message.given and message.role != "tool" and (calls or message.content.strip()):
            written = [{"name": call.name, "arguments": arguments_of(call)} for call in calls]
            script.append(
                {"role": message.role, "content": message.content} | ({"tool_calls": written} if calls else {})
            )
            script += [{"role": "tool", "content": results[id(call)].content} for call in calls]
    return script


def _given_calls(messages: Sequence[Message]) -> Iterator[tuple[ToolCall, Message | None]]:
    return calls_with_results([replace(message, given=False) for message in messages if message.given])


def calls_with_results(messages: Sequence[Message]) -> Iterator[tuple[ToolCall, Message | None]]:
    """Yields the agent's own calls. A result goes to the nearest call that fits, since logs reuse and omit ids."""
    pairs: list[tuple[ToolCall, list[Message]]] = []
    waiting: list[tuple[ToolCall, list[Message]]] = []
    for message in messages:
        if message.tool_calls:
            made: list[tuple[ToolCall, list[Message]]] = [(call, []) for call in message.tool_calls]
            pairs += [] if message.given else made
            waiting = made + waiting
        elif message.role == "tool":
            for index, (call, results) in enumerate(waiting):
                if not message.tool_call_id or call.id in ("", message.tool_call_id):
                    results.append(message)
                    del waiting[index]
                    break
    for call, results in pairs:
        yield call, results[0] if results else None


def without_prose(arguments: Any) -> Any:
    """Returns the arguments without summaries, notes and the like, which no model words the same way twice."""
    if isinstance(arguments, list):
        return [without_prose(item) for item in arguments]
    if not isinstance(arguments, dict):
        return arguments
    return {
        key: without_prose(value)
        for key, value in arguments.items()
        if not (isinstance(value, str) and len(value.split(maxsplit=PROSE_WORDS)) >= PROSE_WORDS)
    }


def arguments_of(call: ToolCall) -> dict[str, Any]:
    arguments = as_value(call.arguments)
    return arguments if isinstance(arguments, dict) else {}


def as_value(content: str) -> Any:
    """Returns a JSON object or array as data, which reads better in a test file. Anything else stays text."""
    try:
        value = msgspec.json.decode(content)
    except (msgspec.DecodeError, RecursionError):
        return content
    return value if isinstance(value, dict | list) and _fits(value, DEEPEST_VALUE) else content


def _fits(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    return depth > 0 and all(_fits(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))


def _answer(result: Message) -> dict[str, Any]:
    value = as_value(result.content)
    problem = value.get("error") if isinstance(value, dict) and len(value) == 1 else value
    if result.is_error and isinstance(problem, str) and problem.strip():
        return {"error": problem}
    return {"result": value}


def mocks_of(messages: Sequence[Message]) -> dict[str, Any]:
    """Returns a test's `mocks` and `mock_rules`, which answer the recorded arguments and no others."""
    own, earlier = _answers(calls_with_results(messages)), _answers(_given_calls(messages))
    mocks, mock_rules = {}, {}
    for name in own | earlier:
        rules = _rules(own.get(name, []))
        rules += [
            rule for when, answer in earlier.get(name, [])[::-1] if (rule := {"when": when, **answer}) not in rules
        ]
        if all(rule["when"] or "times" in rule for rule in rules):
            # A call with other arguments must get neither another record's result nor the real tool.
            rules.append({"error": NOT_RECORDED})
        if len(rules) == 1 and "result" in rules[0]:
            mocks[name] = rules[0]["result"]
        else:
            mock_rules[name] = rules
    return {"mocks": mocks, "mock_rules": mock_rules}


def _answers(
    calls: Iterator[tuple[ToolCall, Message | None]],
) -> dict[str, list[tuple[dict[str, Any], dict[str, Any]]]]:
    recorded = defaultdict(list)
    for call, result in calls:
        # What a policy or a timeout answered is not the tool's result.
        if result and call.handling in (None, "executed", "observed") and not call.fault:
            recorded[call.name].append((without_prose(arguments_of(call)), _answer(result)))
    return recorded


def _rules(calls: list[tuple[dict[str, Any], dict[str, Any]]]) -> list[dict[str, Any]]:
    """Returns rules under which the same calls, made in the same order, get the same answers."""
    rules, standing = [], set()
    index = CallIndex([when for when, _ in calls])
    last_other: dict[bytes, int] = {}  # by `when` and answer, the last call that fits and got another answer
    for place, (when, answer) in enumerate(calls):
        if (content := msgspec.json.encode([when, answer], order="sorted")) not in last_other:
            last_other[content] = next((at for at in reversed(index.matching(when)) if calls[at][1] != answer), -1)
        if place < last_other[content]:
            rules.append({"when": when, "times": 1, **answer})
        elif content not in standing:
            standing.add(content)
            rules.append({"when": when, **answer})
    return rules
