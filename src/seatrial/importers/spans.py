"""Reads OpenTelemetry spans: OTLP, Tempo, Jaeger and Phoenix exports, with GenAI or OpenInference attributes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from seatrial.importers.chat_logs import id_in
from seatrial.importers.messages import as_text, decoded, first_of, is_message, listed, mapping
from seatrial.importers.payloads import tool_names
from seatrial.importers.recording import CannotImportError

Kind = Literal["model", "agent", "tool", "other"]

_EXPORT_KEYS = ("resourceSpans", "resource_spans", "batches")
_SCOPE_KEYS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_SPAN_IDS = ("spanId", "spanID", "span_id", "context.span_id")
_NUMBERED = re.compile(r"(\d{1,6})\.(.+)")
_NESTED = ("llm", "openinference", "input", "output", "tool", "session", "user")  # Phoenix unflattens these


@dataclass
class Span:
    """One step of a trace, whichever product recorded it. Several records may each give a part of one span."""

    trace_id: str
    id: str
    parent_id: str | None = None
    start: float | None = None  # in seconds
    kind: Kind | None = None
    name: str | None = None
    input: Any = None  # in any form that `read_request` takes; a tool's arguments
    output: Any = None
    failed: bool | None = None
    call_id: str | None = None
    conversation_id: str | None = None
    offered_tools: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    file: str = ""


def is_otel(record: dict[str, Any]) -> bool:
    if any(key in record for key in (*_EXPORT_KEYS, "spans")):
        return True
    has_id = first_of(mapping(record.get("context")) | record, *_SPAN_IDS)
    return bool(has_id) and any(key.startswith("attributes") for key in record)


def otel_spans(record: dict[str, Any]) -> Iterator[Span]:
    if any(key in record for key in _EXPORT_KEYS):
        scopes = [scope for resource in _objects(record, *_EXPORT_KEYS) for scope in _objects(resource, *_SCOPE_KEYS)]
        return (_span(each) for scope in scopes for each in _objects(scope, "spans"))
    return map(_span, _objects(record, "spans") if "spans" in record else [record])


def _objects(data: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    return [mapping(each) for key in keys for each in listed(data.get(key))]


def seconds(time: Any) -> float | None:
    """Reads a date, or a count since 1970 in any unit from seconds to nanoseconds."""
    try:
        count = float(time)
        return next(count / unit for unit in (1, 1e3, 1e6, 1e9) if count / unit < 1e11 or unit == 1e9)
    except (TypeError, ValueError, OverflowError):
        pass
    try:
        moment = datetime.fromisoformat(as_text(time))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _span(data: dict[str, Any]) -> Span:
    data = mapping(data.get("context")) | data
    trace_id, span_id = id_in(data, "traceId", "traceID", "trace_id", "context.trace_id"), id_in(data, *_SPAN_IDS)
    if not trace_id or not span_id:
        raise CannotImportError(f"a span is missing required field `{'spanId' if trace_id else 'traceId'}`")
    attributes: dict[str, Any] = {}
    for event in _objects(data, "events", "logs"):  # some exporters put the messages there
        attributes |= _attributes(first_of(event, "attributes", "fields"))
    attributes |= _attributes(first_of(data, "attributes", "tags"))
    attributes |= _attributes({key[11:]: value for key, value in data.items() if key.startswith("attributes.")})
    if "span_kind" in data:
        attributes.setdefault("openinference.span.kind", data["span_kind"])
    span = span_of(trace_id, span_id, attributes)
    reference = next(iter(_objects(data, "references")), {})
    span.parent_id = id_in(data, "parentSpanId", "parent_span_id", "parent_id", "parentId") or id_in(
        reference, "spanID"
    )
    span.start = seconds(first_of(data, "startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time"))
    span.name = span.name or id_in(data, "name", "operationName")
    status = first_of(mapping(data.get("status")) | data, "status_code", "code")
    span.failed = span.failed or status in (2, "ERROR", "STATUS_CODE_ERROR")
    return span


def _attributes(given: Any) -> dict[str, Any]:
    """Returns attributes under dotted names, from a list of pairs or from an object."""
    if isinstance(given, list):
        given = {as_text(pair.get("key")): _plain(pair.get("value")) for pair in map(mapping, given)}
    flat: dict[str, Any] = {}
    for key, value in mapping(given).items():
        if key.endswith("put_messages") and key.startswith("llm."):
            value = decoded(value)
        flat |= dict(_flattened(key, value)) if key.partition(".")[0] in _NESTED else {key: value}
    return flat


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and not key.endswith((".value", ".content", ".arguments", ".json_schema")):
        for inner, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{key}.{inner}", item)
    elif value is not None:
        yield key, value


def _plain(value: Any) -> Any:
    """Takes a value out of the object in which OTLP wraps it to name its type."""
    match value:
        case {"arrayValue": dict(array)} | {"array_value": dict(array)}:
            return [_plain(item) for item in listed(array.get("values"))]
        case {"kvlistValue": dict(pairs)} | {"kvlist_value": dict(pairs)}:
            return {as_text(pair.get("key")): _plain(pair.get("value")) for pair in _objects(pairs, "values")}
        case {"intValue": str(number)} if re.fullmatch(r"-?[0-9]{1,20}", number):
            return int(number)
        case dict() if all(key.endswith(("Value", "_value")) for key in value):
            return first_of(value, *value)
    return value


def span_of(trace_id: str, span_id: str, attributes: dict[str, Any]) -> Span:
    """Reads what a span's attributes say, by whichever convention they follow."""
    span = Span(trace_id, span_id, kind=_kind(attributes), failed="error.type" in attributes)
    span.conversation_id = id_in(attributes, "gen_ai.conversation.id", "session.id", "langfuse.session.id")
    span.input = first_of(attributes, "input.value", "langfuse.observation.input", "ai.prompt.messages", "ai.prompt")
    span.output = first_of(attributes, "output.value", "langfuse.observation.output")
    own = {"metadata": mapping(attributes.get("metadata")), "user_id": attributes.get("user.id")}
    own |= {"tags": attributes.get("tag.tags"), "model": first_of(attributes, "gen_ai.request.model", "llm.model_name")}
    span.fields = {key: value for key, value in own.items() if value}
    if span.kind == "tool":
        span.name = id_in(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
        span.call_id = id_in(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
        span.input = first_of(attributes, "gen_ai.tool.call.arguments", "ai.toolCall.args") or span.input
        result = first_of(attributes, "gen_ai.tool.call.result", "ai.toolCall.result")
        span.output = span.output if result is None else result
    elif span.kind != "other":
        _read_model_call(span, attributes)
    return span


def _kind(attributes: dict[str, Any]) -> Kind:
    operation = as_text(first_of(attributes, "gen_ai.operation.name", "llm.request.type"))
    named = as_text(first_of(attributes, "openinference.span.kind", "langfuse.observation.type")).lower()
    if operation == "execute_tool" or named == "tool" or "ai.toolCall.name" in attributes:
        return "tool"
    if "embed" in operation:
        return "other"
    starts = ("gen_ai.prompt.0.", "llm.input_messages.")
    whole = ("gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages")
    if named in ("llm", "generation") or any(key in whole or key.startswith(starts) for key in attributes):
        return "agent" if operation == "invoke_agent" else "model"
    return "other"


def _read_model_call(span: Span, attributes: dict[str, Any]) -> None:
    sent = _gen_ai(attributes, "input.messages", "prompt", "user") or _open_inference(attributes, "input")
    if sent and (instructions := attributes.get("gen_ai.system_instructions")) and isinstance(sent, list):
        sent = [{"role": "system", "content": as_text(instructions)}, *sent]
    answer = _gen_ai(attributes, "output.messages", "completion", "assistant")
    if isinstance(answer, list) and span.kind == "model":
        answer = answer[:1]  # the others are further choices
    if attributes.keys() & {"ai.response.text", "ai.response.toolCalls"}:
        answer = {"content": attributes.get("ai.response.text"), "tool_calls": attributes.get("ai.response.toolCalls")}
    span.input = sent or span.input
    span.output = answer or _open_inference(attributes, "output") or span.output
    offered = [each.get("tool.json_schema") for each in _numbered(attributes, "llm.tools.")]
    offered += _numbered(attributes, "llm.request.functions.")
    span.offered_tools = tool_names(first_of(attributes, "gen_ai.tool.definitions", "ai.prompt.tools") or offered)


def _gen_ai(attributes: dict[str, Any], current: str, older: str, role: str) -> Any:
    if whole := attributes.get(f"gen_ai.{current}"):
        return decoded(whole)
    if whole := attributes.get(f"gen_ai.{older}"):
        return listed(whole) if any(map(is_message, listed(whole))) else whole
    return [
        {"role": role, **each, "content": _content(each.get("content")), "tool_calls": _numbered_calls(each)}
        for each in _numbered(attributes, f"gen_ai.{older}.")
    ]


def _open_inference(attributes: dict[str, Any], side: str) -> list[dict[str, Any]]:
    messages = []
    for entry in _numbered(attributes, f"llm.{side}_messages."):
        each = {key.removeprefix("message."): value for key, value in entry.items()}
        parts = [
            {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
            for part in _numbered(each, "contents.")
        ]
        calls = _numbered_calls(each)
        if "function_call_name" in each and not calls:
            calls = [{"name": each["function_call_name"], "arguments": each.get("function_call_arguments_json")}]
        # Anthropic's results come in a user's message, and a call may be repeated among the parts.
        role = "tool" if each.get("tool_call_id") else each.get("role", "user" if side == "input" else "assistant")
        content = _content(each.get("content")) or [part for part in parts if part["type"] != "tool_use"] or None
        if content or calls or role == "tool":
            messages.append(
                {"role": role, "content": content, "tool_calls": calls, "tool_call_id": each.get("tool_call_id")}
            )
    return messages


def _content(content: Any) -> Any:
    """Reads a message's parts from a numbered attribute, which holds them as JSON text."""
    match decoded(content):
        case [{"type": "text" | "image_url" | "image" | "tool_use" | "tool_result"}, *_] as parts:
            return parts
    return content


def _numbered_calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {key.removeprefix("tool_call.").removeprefix("function."): value for key, value in call.items()}
        for call in _numbered(message, "tool_calls.")
    ] or listed(message.get("tool_calls"))


def _numbered(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Returns `PREFIX.0.role` and the like as a list of mappings."""
    entries: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (match := _NUMBERED.fullmatch(key, len(prefix))):
            entries[int(match[1])][match[2]] = value
    return [entries[number] for number in sorted(entries)]
