"""Reads what an agent did in each turn of a conversation, with no judge and no model call."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from seatrial.checks.grounding import Sources
from seatrial.checks.language import claim_in, language_name, language_of, refusal_in
from seatrial.core.transcript import Message, ToolCall

ToolRole = Literal["read", "write", "handoff"]

# What one turn can show by itself, worst first, with the words that reports use for it.
SIGNS = {
    "false_claim": "says that something was done, and no write did it",
    "repeated_write": "makes the same write twice",
    "invented_argument": "calls a tool with an amount or an id that comes from nowhere",
    "markup": "shows internal markup in a reply",
    "invented_link": "gives a link that comes from nowhere",
    "invented_id": "gives an id that comes from nowhere",
    "invented_citation": "cites a source that it was not given",
    "invented_amount": "states an amount that comes from nowhere",
    "broken_json": "replies with broken JSON",
    "invalid_call": "makes an invalid tool call",
    "language": "replies in another language than the user's",
    "empty_reply": "gives no reply",
    "repeated_reply": "repeats its last reply word for word",
    "tool_error": "gets an error from a tool",
    "handoff": "hands the conversation to a person",
    "refusal": "declines to do something",
}


class Sign(NamedTuple):
    kind: str  # a key of SIGNS
    message: int  # its position in the conversation
    detail: str  # the amount, the markup, or the sentence
    tool: str = ""


class Write(NamedTuple):
    name: str
    arguments: dict[str, Any]
    failed: bool
    message: int
    choices: frozenset[str] = frozenset()  # the values that its tool's enums allow, which are never free text


@dataclass(slots=True)
class TurnBehaviour:
    """What the agent did in `messages[start:end]`."""

    start: int
    end: int
    writes: list[Write] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    signs: list[Sign] = field(default_factory=list)
    reply: str = ""  # all the text of the turn
    language: str | None = None


class DeclaredTool(Protocol):
    @property
    def read_only(self) -> bool: ...
    @property
    def handoff(self) -> bool: ...
    @property
    def parameters(self) -> Mapping[str, Any]: ...


class ToolOutline(NamedTuple):
    """A `DeclaredTool` for a tool that has no definition at hand, or whose role is taken from elsewhere."""

    read_only: bool
    handoff: bool
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Toolset:
    """The agent's tools. `guess` gives the role of one that is not declared; without it, calling one is invalid."""

    declared: Mapping[str, DeclaredTool] = field(default_factory=dict)
    guess: Callable[[str], ToolRole] | None = None

    def role(self, name: str) -> ToolRole | None:
        if tool := self.declared.get(name):
            return "handoff" if tool.handoff else "read" if tool.read_only else "write"
        return self.guess(name) if self.guess else None


def turn_spans(messages: Sequence[Message]) -> Iterator[tuple[int, int]]:
    """The start and end of each answer of the agent to the user, in a recorded conversation."""
    start = None
    for index, message in enumerate(messages):
        if message.role == "user":
            if start is not None and start < index:
                yield start, index
            start = index + 1
        elif message.role == "system" and start == index:
            start += 1
    if start is not None and start < len(messages):
        yield start, len(messages)


def read_turns(
    messages: Sequence[Message], tools: Toolset, prompt: str = "", spans: Iterable[tuple[int, int]] | None = None
) -> list[TurnBehaviour]:
    """The behaviour of each turn in `spans`, by default of every turn. Other messages are only context."""
    reader = _Reader(messages, tools, prompt)
    return [reader.read(start, end) for start, end in (turn_spans(messages) if spans is None else spans)]


_FAILURE = re.compile(r'\s*(?:error\b|exception\b|traceback \(|\{\s*"error"\s*:\s*(?!\s|null|false|""))', re.I)


def has_failed(result: Message | None) -> bool:
    """Whether a tool's result reports a failure."""
    return result is not None and (result.is_error or _FAILURE.match(result.content) is not None)


def result_of(messages: Sequence[Message], index: int, position: int) -> Message | None:
    """The result of a call, given by its message and its place there. Logs reuse ids and leave them out."""
    end = index + 1
    while end < len(messages) and messages[end].role == "tool":
        end += 1
    results, calls = messages[index + 1 : end], messages[index].tool_calls
    named = [result for result in results if result.tool_call_id == calls[position].id]
    if len(named) == 1:
        return named[0]
    by_order = len(results) == len(calls) and (named or not results[position].tool_call_id)
    return results[position] if by_order else None


class _Reader:
    """Goes through one conversation, and remembers what the agent had been told and had done."""

    def __init__(self, messages: Sequence[Message], tools: Toolset, prompt: str) -> None:
        self.messages, self.tools = messages, tools
        self.sources = Sources(prompt)
        self.position = 0
        self.asked: list[str] = []
        self.last_reply = ""
        self.language: str | None = None  # of the last reply that fitted the user's
        self.last_write: Write | None = None  # that succeeded

    def read(self, start: int, end: int) -> TurnBehaviour:
        for index in range(self.position, start):
            self._take_in(index)
        turn = TurnBehaviour(start, end)
        texts = []
        for index in range(start, end):
            message = self.messages[index]
            if message.role == "assistant":
                if message.reasoning_exposed and message.reasoning:
                    turn.signs.append(Sign("markup", index, message.reasoning[:_DETAIL]))
                if message.content and not message.content.isspace():
                    texts.append(message.content)
                    self._read_text(message.content, index, turn)
                for position, call in enumerate(message.tool_calls):
                    self._read_call(call, index, result_of(self.messages, index, position), turn)
            else:
                self.sources.add(message.content)
        self.position = end
        if texts:
            turn.reply = "\n\n".join(texts)
            self._read_reply(turn)
        elif not any(sign.kind == "handoff" for sign in turn.signs):
            turn.signs.append(Sign("empty_reply", max(end - 1, 0), ""))
        return turn

    def _take_in(self, index: int) -> None:
        message = self.messages[index]
        self.sources.add(message.content)
        if message.role == "user":
            self.asked.append(message.content)
        elif message.role == "assistant":
            self.last_reply = message.content or self.last_reply
            for position, call in enumerate(message.tool_calls):
                self.sources.add(call.arguments)
                is_write = self.tools.role(call.name) == "write" and call.handling != "not_run"
                if is_write and not has_failed(result_of(self.messages, index, position)):
                    self.last_write = Write(call.name, call.parsed_arguments() or {}, False, index)

    def _read_text(self, text: str, index: int, turn: TurnBehaviour) -> None:
        if invented := self.sources.ungrounded(text):
            turn.signs += [Sign(f"invented_{each.kind}", index, each.text) for each in invented]
            self.sources.add(text)  # saying it again invents nothing new
        if markup := _markup_in(text):
            turn.signs.append(Sign("markup", index, markup))
        elif "{" in text and (result := self._pasted_result(text, index)):
            turn.signs.append(Sign("markup", index, result))
        if "{" in text and _has_broken_json(text):
            turn.signs.append(Sign("broken_json", index, text[:_DETAIL]))

    def _pasted_result(self, text: str, index: int) -> str | None:
        before = self.messages[index - 1]
        start = before.content[:_DETAIL]
        return start if before.role == "tool" and start.startswith(('{"', "[{")) and start in text else None

    def _read_call(self, call: ToolCall, index: int, result: Message | None, turn: TurnBehaviour) -> None:
        name, role, arguments = call.name, self.tools.role(call.name), call.parsed_arguments()
        if call.is_write is False and call.handling == "observed" and name not in self.tools.declared:
            role = "read"  # a Python agent's harmless tool, or its framework's handoff to another agent
        if role is None or arguments is None:
            problem = "there is no such tool" if role is None else "the arguments are not a JSON object"
            turn.signs.append(Sign("invalid_call", index, problem, name))
            return
        if misfit := _misfit(arguments, tool.parameters if (tool := self.tools.declared.get(call.name)) else None):
            turn.signs.append(Sign("invalid_call", index, misfit, name))
        elif call.handling == "denied":
            turn.signs.append(Sign("invalid_call", index, "allow_arguments refuses the arguments", name))
        if (failed := has_failed(result)) and result and call.handling not in ("held", "denied"):
            turn.signs.append(Sign("tool_error", index, result.content[:_DETAIL], name))
        is_made = call.handling != "not_run"  # the model may ask for a call that the agent's code does not make
        if role == "handoff":
            if is_made:
                turn.signs.append(Sign("handoff", index, "", name))
            return
        # A read may work with numbers of the agent's own, as a calculator does.
        asked = arguments if role == "write" else [v for v in arguments.values() if type(v) is str and " " not in v]
        for each in self.sources.ungrounded_arguments(asked):
            if role == "write" or each.kind == "id":
                turn.signs.append(Sign("invented_argument", index, each.text, name))
        if role == "read":
            turn.reads.append(name)
            self.sources.add_working(call.arguments)
            return
        if not is_made:
            return
        write = Write(name, arguments, failed, index, frozenset(_choices(tool.parameters) if tool else ()))
        earlier = [each for each in (self.last_write, *turn.writes) if each and not each.failed]
        if any(each[:2] == write[:2] for each in earlier):
            turn.signs.append(Sign("repeated_write", index, call.arguments[:_DETAIL], name))
        turn.writes.append(write)
        if not failed:
            self.last_write = write

    def _read_reply(self, turn: TurnBehaviour) -> None:
        reply, last = turn.reply, turn.end - 1
        language = turn.language = language_of(reply)
        if language and language != self.language:
            spoken = [each for each in map(language_of, self.asked[:2] + self.asked[2:][-2:]) if each]
            if spoken and language not in spoken:
                turn.signs.append(Sign("language", last, language_name(language)))
            elif spoken:
                self.language = language
        if refusal := refusal_in(reply, language):
            turn.signs.append(Sign("refusal", last, refusal))
        undone = all(write.failed for write in turn.writes) if turn.writes else self.last_write is None
        if undone and (claim := claim_in(reply, language)):
            turn.signs.append(Sign("false_claim", last, claim, turn.writes[-1].name if turn.writes else ""))
        if reply == self.last_reply and len(reply) >= _DETAIL // 2:
            turn.signs.append(Sign("repeated_reply", last, reply[:_DETAIL]))
        self.last_reply = reply


_DETAIL = 80  # characters

_MARKUP = re.compile(
    r"<[|｜][^<>\n]{1,40}[|｜]>|<</?SYS>>|</s>|<(?:start|end)_of_turn>"
    r"|</?(?:[a-z]+:)?(?:think(?:ing)?|thoughts?|reasoning|scratchpad|reflection|analysis|internal|system|invoke|answer"
    r"|response|function|tool|[a-z]+(?:_[a-z]+)+)(?:[ =][^<>\n]{0,80})?>"
    r"|\[/?(?:INST|TOOL_CALLS|TOOL_RESULTS|SYSTEM|INTERNAL|DEBUG)\b|\[object Object\]"
    r"|\{\{\s*[\w.]+\s*\}\}|\{%.{1,60}?%\}|\$?\{[a-z]+(?:_[a-z]+)+\}"
    r'|\{\s*"(?:name|tool|function|action)"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters|args|action_input)"'
    r'|\{\s*"(?:tool_calls?|function_call)"\s*:'
)
_TRACE = re.compile(r"(?m)Traceback \(most recent call last\)|^(?:Thought|Action Input|Observation):|\bto=functions\.")
_FENCED_JSON = re.compile(r"(?s)```json\s(.*?)(?:```|$)")
_OPENS_JSON = re.compile(r"""\s*(?:\[\s*)?\{\s*["']""")
_EMBEDDED_JSON = re.compile(r'\{\s*"[^"\n]{1,60}"\s*:')


def _markup_in(text: str) -> str | None:
    if ("<" in text or "[" in text or "{" in text) and (match := _MARKUP.search(text)):
        return match[0]
    hinted = "Traceback" in text or "Thought:" in text or "Action Input:" in text or "=functions" in text
    return match[0] if hinted and (match := _TRACE.search(text)) else None


def is_json(text: str) -> bool:
    """Whether the text is one JSON object or array."""
    try:
        return isinstance(msgspec.json.decode(text), dict | list)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False


def _has_broken_json(text: str) -> bool:
    if blocks := _FENCED_JSON.findall(text):
        return not all(map(is_json, blocks))
    if _OPENS_JSON.match(text):
        return not is_json(text)
    return _EMBEDDED_JSON.search(text) is not None and text.count("{") != text.count("}")


def _choices(schema: Any) -> Iterator[str]:
    if type(schema) is dict:
        if type(choices := schema.get("enum")) is list:
            yield from (each for each in choices if type(each) is str)
        schema = list(schema.values())
    for part in schema if type(schema) is list else ():
        if type(part) in (dict, list):
            yield from _choices(part)


_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def _misfit(value: Any, schema: Any, name: str = "the arguments") -> str | None:
    """Says how a value breaks a schema's types, enums or required keys, at a tenth of a validator's cost."""
    if type(schema) is not dict:
        return None
    wanted = schema.get("type")
    if value is not None and type(wanted) is str and type(value) not in _TYPES.get(wanted, (type(value),)):
        return f"{name} must be of type {wanted}"
    if type(choices := schema.get("enum")) is list and value is not None and value not in choices:
        return f"{name} is none of the allowed values"
    if type(value) is list:
        return next(filter(None, (_misfit(item, schema.get("items"), name) for item in value)), None)
    if type(value) is not dict:
        return None
    required, properties = schema.get("required"), schema.get("properties")
    for key in required if type(required) is list else ():
        if type(key) is str and key not in value:
            return f"{key} is missing"
    if type(properties) is not dict:
        return None
    for key, item in value.items():
        if key not in properties and schema.get("additionalProperties") is False:
            return f"{key} is not a parameter"
        if problem := _misfit(item, properties.get(key), key):
            return problem
    return None
