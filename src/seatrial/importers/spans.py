"""Spans from the JSON that OTLP exporters, Tempo and Jaeger write."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from seatrial.core.errors import InputError


@dataclass
class Span:
    trace_id: str
    id: str
    parent_id: str | None
    start_ns: float
    attributes: dict[str, Any]  # with those of its events, where some exporters put the messages


class _Pair(msgspec.Struct):
    key: str
    value: Any = None


class _Event(msgspec.Struct):
    attributes: list[_Pair] | None = None
    fields: list[_Pair] | None = None


class _OtlpSpan(msgspec.Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    start_time_unix_nano: float = 0
    attributes: list[_Pair] | None = None
    events: list[_Event] | None = None


class _Scope(msgspec.Struct):
    spans: list[_OtlpSpan] = []


class _Resource(msgspec.Struct, rename="camel"):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []


class _Otlp(msgspec.Struct, rename="camel"):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []


class _Reference(msgspec.Struct, rename={"span_id": "spanID"}):
    span_id: str


class _JaegerSpan(msgspec.Struct, rename={"trace_id": "traceID", "span_id": "spanID", "start_us": "startTime"}):
    trace_id: str
    span_id: str
    start_us: float = 0
    references: list[_Reference] | None = None
    tags: list[_Pair] | None = None
    logs: list[_Event] | None = None


class _Jaeger(msgspec.Struct):
    spans: list[_JaegerSpan]


def is_trace(record: Any) -> bool:
    return isinstance(record, dict) and bool(record.keys() & {"resourceSpans", "batches", "spans"})


def read_spans(record: Any, place: str) -> list[Span]:
    try:
        if isinstance(record, dict) and "spans" in record:
            return list(_jaeger_spans(msgspec.convert(record, _Jaeger, strict=False)))
        return list(_otlp_spans(msgspec.convert(record, _Otlp, strict=False)))
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: is not a trace in OTLP's or Jaeger's JSON: {error}") from None


def _jaeger_spans(trace: _Jaeger) -> Iterator[Span]:
    for span in trace.spans:
        pairs = [*(pair for log in span.logs or () for pair in log.fields or ()), *(span.tags or ())]
        parent = span.references[0].span_id if span.references else None
        yield Span(span.trace_id, span.span_id, parent, span.start_us * 1e3, {pair.key: pair.value for pair in pairs})


def _otlp_spans(export: _Otlp) -> Iterator[Span]:
    for resource in export.resource_spans + export.batches:
        for scope in resource.scope_spans + resource.instrumentation_library_spans:
            for span in scope.spans:
                pairs = [pair for event in span.events or () for pair in event.attributes or ()]
                pairs += span.attributes or ()
                attributes = {pair.key: _plain(pair.value) for pair in pairs}
                yield Span(span.trace_id, span.span_id, span.parent_span_id, span.start_time_unix_nano, attributes)


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"arrayValue": dict(array)}:
            return [_plain(item) for item in msgspec.convert(array.get("values", []), list[Any])]
        case {"kvlistValue": dict(pairs)}:
            return {pair.key: _plain(pair.value) for pair in msgspec.convert(pairs.get("values", []), list[_Pair])}
        case {"intValue": number}:
            return msgspec.convert(number, int, strict=False)
        case dict():
            return next(iter(value.values()), None)
    return value
