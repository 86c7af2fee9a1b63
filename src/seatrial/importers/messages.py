"""Reads a message in any vendor's or framework's form.

These are Chat Completions, Responses, Anthropic, Gemini, Bedrock, the Vercel AI SDK, LangChain, OpenTelemetry and
ShareGPT. They differ in the names of their keys far more than in their structure, so one reader takes them all.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from seatrial.core.transcript import Message, Role, ToolCall
from seatrial.importers.conversation import as_value
from seatrial.importers.recording import CannotImportError, Note

_NAMES: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer"),
    "assistant": ("assistant", "ai", "model", "agent", "bot", "gpt", "chatgpt", "bing", "bard"),
    "tool": ("tool", "function", "observation", "function_response", "tool_response"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_call", "function_call", "tool_use", "tool-call")
_RESULTS = ("tool_call_response", "function_call_output", "tool_result", "tool-result")
_UNSPOKEN = ("reasoning", "thinking", "redacted_thinking", "step-start")  # no part of a reply
_ITEMS = (*_CALLS, *_RESULTS, *_UNSPOKEN)
# Gemini's and Bedrock's parts have no type, and say what they are by their one key.
_KEYED_PARTS = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    "reasoningContent": "reasoning",
}
_CALL_IDS = ("tool_call_id", "toolCallId", "call_id", "tool_use_id", "toolUseId", "id")
_NOT_PLAIN = frozenset(("parts", "toolCalls", "additional_kwargs", "status"))
_TAGGED = re.compile(r"<(tool_call|tool_response)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)
_GLAIVE_CALL = re.compile(
    r"""<functioncall>\s*\{"name": "([^"]+)"(?:, "arguments": '?(.*?)'?)?\}\s*(?:<\|\w+\|>)?$""", re.S
)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def decoded(value: Any) -> Any:
    """Returns JSON text as data. Exporters often write data as text, and some do it twice."""
    if isinstance(value, str) and value.startswith('"'):
        try:
            value = msgspec.json.decode(value, type=str)
        except msgspec.DecodeError:
            return value
    return as_value(value) if isinstance(value, str) else value


def listed(value: Any) -> list[Any]:
    value = decoded(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Any) -> dict[str, Any]:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def first_of(data: dict[str, Any], *keys: str) -> Any:
    """Returns the value of the first of the keys that has one."""
    for key in keys:
        if (value := data.get(key)) is not None and value != "":
            return value
    return None


def is_message(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    return "role" in data or data.get("type") in _ITEMS or ("from" in data and "value" in data) or bool(_typed(data))


def read_messages(data: Any, note: Note) -> list[Message]:
    messages: list[Message] = []
    for number, entry in enumerate(listed(data), 1):
        for message in [plain] if (plain := _plain(entry)) else _read(entry, number, messages, note):
            # Some formats give each call a message of its own, and providers want them in one.
            if message.tool_calls and not message.content and messages and messages[-1].role == "assistant":
                messages[-1].tool_calls += message.tool_calls
            else:
                messages.append(message)
    return messages


def _plain(entry: Any) -> Message | None:
    """Reads the common forms of Chat Completions, at a tenth of the cost of the general way."""
    if type(entry) is not dict or not _NOT_PLAIN.isdisjoint(entry) or entry.get("function_call"):
        return None
    role, content, calls = entry.get("role"), entry.get("content"), entry.get("tool_calls")
    if role == "assistant" and calls:
        try:
            made = [
                ToolCall(each.id, each.function.name, each.function.arguments)
                for each in msgspec.convert(calls, list[_PlainCall])
            ]
        except msgspec.ValidationError:
            return None
        return Message("assistant", content or "", made) if content is None or type(content) is str else None
    if type(content) is not str or calls:
        return None
    if role == "tool" and type(call_id := entry.get("tool_call_id")) is str:
        return Message("tool", content, [], call_id or None, entry.get("is_error") is True)
    return Message(role, content, []) if content and role in ("user", "assistant", "system") else None


class _PlainFunction(msgspec.Struct):
    name: str
    arguments: str


class _PlainCall(msgspec.Struct):
    id: str
    function: _PlainFunction


def _read(entry: Any, number: int, earlier: list[Message], note: Note) -> Iterator[Message]:
    match entry:
        case {"role": _}:
            pass
        case {"from": speaker, "value": value}:
            entry = _from_sharegpt(as_text(speaker), value)
        case [str(speaker), str(text)]:
            entry = {"role": speaker, "content": text}
        case dict() if typed := _typed(entry):
            entry = typed
        case {"type": kind} if kind in _ITEMS:
            entry = {"role": "assistant", "parts": [entry]}
        case {"type": kind}:
            note(f"Left out: an item of the type {as_text(kind)[:40]!r}")
            return
        case _:
            raise CannotImportError(f"message {number} has no role")
    speaker = as_text(entry["role"]).strip()
    if speaker in _CALLS:
        entry = {"tool_calls": entry.get("content")}
    role = "assistant" if speaker in _CALLS else _ROLES.get(speaker.lower())
    # LangChain's callbacks write a tool's name in place of its role.
    if role is None and not any(call.name == speaker for message in earlier for call in message.tool_calls):
        raise CannotImportError(f"message {number} has the unknown role {speaker[:40]!r}")
    yield from _messages(entry, role or "tool", note)


def _typed(entry: dict[str, Any]) -> dict[str, Any] | None:
    """Gives a role to a message of LangChain's, which names its class instead."""
    match entry:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(inner)} | {"type": str(kind), "data": dict(inner)}:
            pass
        case {"type": str(kind), "content": _}:
            inner = entry
        case _:
            return None
    name = kind.removesuffix("Chunk").removesuffix("Message").lower()
    if "content" in inner and (name in _ROLES or "role" in inner):
        return {"role": name} | inner
    return None


def _from_sharegpt(speaker: str, value: Any) -> dict[str, Any]:
    """Reads a ShareGPT message, whose calls and results stand in its text, in tags."""
    role = _ROLES.get(speaker.lower())
    if not isinstance(value, str) or role not in ("assistant", "tool"):
        return {"role": speaker, "content": value}
    if call := _GLAIVE_CALL.match(value.strip()):
        return {"role": role, "tool_calls": [{"name": call[1], "arguments": call[2]}]}
    parts = []
    for tag, text in _TAGGED.findall(value):
        data = mapping(text.strip())
        if tag == "tool_call":
            parts.append(data | {"type": "tool_call"})
        else:
            parts.append(
                {
                    "type": "tool_result",
                    "result": data["content"] if data.keys() == {"name", "content"} else text.strip(),
                }
            )
    if not parts:
        return {"role": role, "content": value}
    return {"role": role, "parts": [*filter(None, [_TAGGED.sub("", value).strip()]), *parts]}


def _messages(entry: dict[str, Any], role: Role, note: Note) -> Iterator[Message]:
    """Yields an entry's messages. It is several when it holds tool results as parts."""
    content = first_of(entry, "parts", "content", "blocks", "text", "refusal")
    parts = (
        [_part(each) for each in content] if isinstance(content, list) else [] if content is None else [_part(content)]
    )
    if role == "tool" and not any(kind in _RESULTS for kind, _ in parts):
        # An `id` is the call's in OpenTelemetry's events, and otherwise the message's own.
        yield _result(entry | {"content": content, "id": entry.get("id") if "event.name" in entry else None})
        return
    texts, calls = [], _listed_calls(entry)
    listed_ids = {call.id for call in calls if call.id}
    for kind, part in parts:
        if kind in _TEXTS:
            texts.append(_text_of(part))
        elif kind in _CALLS:
            calls += [call for call in [_call(part)] if call.id not in listed_ids]
        elif kind in _RESULTS:
            yield _result(part)
        elif not kind and not isinstance(content, list):
            texts.append(as_text(content))  # a structured reply
        elif kind not in _UNSPOKEN:
            note(f"Left out: {kind[:40] or 'unknown'} content in a message. Tests hold text only")
    if texts or calls or not content:
        yield Message(role, "\n".join(texts), calls)


def _listed_calls(entry: dict[str, Any]) -> list[ToolCall]:
    for holder in (entry, mapping(entry.get("additional_kwargs"))):
        keys = ("tool_calls", "toolCalls", "invalid_tool_calls", "function_call")
        if calls := [_call(call) for key in keys if holder.get(key) for call in listed(holder[key])]:
            return calls
    return []


def _part(part: Any) -> tuple[str, dict[str, Any]]:
    """Returns the kind of one part of a message, which is empty if it is unknown, and its data."""
    if not isinstance(part, dict):
        return "text", {"text": part}
    if kind := first_of(part, "type", "block_type"):
        return as_text(kind), part
    for key, kind in _KEYED_PARTS.items():
        if isinstance(part.get(key), dict):
            return kind, part[key]
    return "reasoning" if part.get("thought") else "text" if isinstance(part.get("text"), str) else "", part


def _text_of(part: dict[str, Any]) -> str:
    return as_text(first_of(part, "text", "content", "refusal"))


def _call(data: Any) -> ToolCall:
    data = mapping(data)
    function = mapping(data.get("function")) or data
    if not isinstance(name := first_of(function, "name", "toolName"), str):
        raise CannotImportError("a tool call has no name")
    arguments = first_of(function, "arguments", "input", "args", "kwargs", "parameters")
    return ToolCall(as_text(first_of(data, *_CALL_IDS)), name, as_text(arguments))


def _result(data: dict[str, Any]) -> Message:
    value = next((data[key] for key in ("response", "result", "output", "content") if key in data), None)
    failed = data.get("is_error") is True or data.get("isError") is True or data.get("status") == "error"
    match value:
        case {"type": "text" | "json" | "error-text" | "error-json" as kind, "value": inner} if "toolCallId" in data:
            value, failed = inner, failed or kind.startswith("error")
        case [{"json": inner}] if "toolUseId" in data:
            value = inner
        case [_, *_] if all(_is_text_part(part) for part in value):
            value = "\n".join(map(_text_of, value))
    return Message("tool", as_text(value), tool_call_id=as_text(first_of(data, *_CALL_IDS)) or None, is_error=failed)


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and (part.get("type") in _TEXTS or part.keys() == {"text"})


def tool_output(output: Any) -> Message:
    """Reads what a tool's own span returned, which a framework may have wrapped in a message."""
    data = mapping(output)
    if data.keys() == {"output"}:
        return tool_output(data["output"])
    wrapped = _typed(data) or data
    if wrapped.get("role") == "tool":
        return _result(wrapped | {"id": None})
    return Message("tool", as_text(output))
