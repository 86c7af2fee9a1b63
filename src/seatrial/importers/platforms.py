"""Reads the exports of Langfuse and LangSmith as spans."""

from collections.abc import Iterator
from typing import Any

from seatrial.importers.chat_logs import id_in
from seatrial.importers.messages import as_text, decoded, first_of, listed, mapping
from seatrial.importers.payloads import tool_names
from seatrial.importers.recording import CannotImportError
from seatrial.importers.records import CONVERSATION_KEYS
from seatrial.importers.spans import Kind, Span, seconds, span_of

_KINDS: dict[str, Kind] = {"generation": "model", "llm": "model", "chat_model": "model", "tool": "tool"}
_TRACE_IDS = ("traceId", "trace_id")
_ONLY_LANGFUSE = {"projectId", "project_id", "htmlPath", "bookmarked"}
_TRACE_FIELDS = {
    "user_id": ("userId", "user_id"),
    "timestamp": ("timestamp",),
    **{key: (key,) for key in ("environment", "release", "version", "model", "status")},
}
_UNTELLING_METADATA = (
    "attributes",
    "resourceAttributes",
    "scope",
    "tools",
    "langgraph_",
    "ls_",
    "LANGSMITH_",
    "checkpoint_",
)


def is_langfuse(record: dict[str, Any]) -> bool:
    return _is_observation(record) or _is_score(record) or _is_langfuse_trace(mapping(record.get("trace")) or record)


def _is_observation(record: dict[str, Any]) -> bool:
    return "type" in record and bool(first_of(record, *_TRACE_IDS) and first_of(record, "startTime", "start_time"))


def _is_score(record: dict[str, Any]) -> bool:
    return "value" in record and "name" in record and bool(record.keys() & {"dataType", "data_type"})


def _is_langfuse_trace(record: dict[str, Any]) -> bool:
    if "id" not in record:
        return False
    return "observations" in record or (
        record.keys() >= {"input", "timestamp"}
        and (not _ONLY_LANGFUSE.isdisjoint(record) or record.keys() >= {"sessionId", "userId", "tags"})
    )


def langfuse_spans(record: dict[str, Any]) -> Iterator[Span]:
    """Reads a trace with what it holds, or one row of a table of observations or scores."""
    if _is_score(record):
        if trace_id := id_in(record, *_TRACE_IDS):
            yield Span(trace_id, _whole(trace_id), fields={"scores": _scores([record])})
        return
    if _is_observation(record):
        yield _observation(record, as_text(first_of(record, *_TRACE_IDS)))
        return
    trace = mapping(record.get("trace")) or record
    trace_id = as_text(trace["id"])
    fields = _fields(trace) | {"trace_name": trace.get("name")}
    if scores := _scores(listed(trace.get("scores") or record.get("scores"))):
        fields["scores"] = scores
    whole = Span(trace_id, _whole(trace_id), None, seconds(trace.get("timestamp")), "other", fields=fields)
    whole.input, whole.output = decoded(trace.get("input")), decoded(trace.get("output"))
    whole.conversation_id = id_in(trace, *CONVERSATION_KEYS)
    yield whole
    # A download lists them twice, the first time without their content. The API may list ids alone.
    for each in listed(trace.get("observations")) + (listed(record.get("observations")) if trace is not record else []):
        if isinstance(each, dict):
            yield _observation(each, trace_id)


def _whole(trace_id: str) -> str:
    """Returns the id of the span that stands for the trace itself."""
    return f"trace {trace_id}"


def _observation(data: dict[str, Any], trace_id: str) -> Span:
    if not (span_id := id_in(data, "id")):
        raise CannotImportError("an observation has no `id`")
    metadata = mapping(data.get("metadata"))
    # What came in through OpenTelemetry keeps its attributes, which may say more than Langfuse took from them.
    span = span_of(trace_id, span_id, mapping(metadata.get("attributes")))
    span.kind = _KINDS.get(as_text(data.get("type")).lower()) or (span.kind if span.kind != "other" else None)
    span.parent_id = id_in(data, "parentObservationId", "parent_observation_id") or _whole(trace_id)
    span.start = seconds(first_of(data, "startTime", "start_time"))
    span.name = span.name or id_in(data, "name")
    span.input = decoded(first_of(data, "input")) or span.input
    span.output = span.output if (output := first_of(data, "output")) is None else output
    span.failed = data.get("level") == "ERROR"
    span.conversation_id = (
        id_in(data, *CONVERSATION_KEYS) or span.conversation_id or id_in(metadata, *CONVERSATION_KEYS)
    )
    span.offered_tools += tool_names(metadata.get("tools")) + list(
        mapping(first_of(data, "toolDefinitions", "tool_definitions"))
    )
    span.fields = _fields(data)
    return span


def _scores(scores: list[Any]) -> dict[str, Any]:
    return {
        as_text(score.get("name")): first_of(score, "stringValue", "string_value", "value")
        for score in scores
        if isinstance(score, dict)
    }


def _fields(data: dict[str, Any]) -> dict[str, Any]:
    """Returns what a user may want to filter by."""
    metadata = mapping(mapping(data.get("extra")).get("metadata") or data.get("metadata"))
    fields = {name: first_of(data, *keys) for name, keys in _TRACE_FIELDS.items()}
    fields["tags"] = listed(first_of(data, "tags"))
    fields["metadata"] = {key: value for key, value in metadata.items() if not key.startswith(_UNTELLING_METADATA)}
    return {key: value for key, value in fields.items() if value}


def is_langsmith(record: dict[str, Any]) -> bool:
    return "run_type" in record or "dotted_order" in record


def langsmith_spans(run: dict[str, Any], parent: Span | None = None) -> Iterator[Span]:
    """Reads a run and the runs inside it. A run's start and its end may be two records."""
    if not (run_id := id_in(run, "id", "run_id")):
        raise CannotImportError("a run has no `id`")
    parent_id = id_in(run, "parent_run_id") or (parent.id if parent else None)
    root_id = as_text(run.get("dotted_order")).partition(".")[0].partition("Z")[2]
    trace_id = id_in(run, "trace_id") or root_id or (parent.trace_id if parent else parent_id or run_id)
    span = Span(trace_id, run_id, parent_id, seconds(run.get("start_time")), name=id_in(run, "name"))
    span.kind = _KINDS.get(as_text(run.get("run_type")).lower())
    span.input, span.output = decoded(run.get("inputs")) or None, decoded(run.get("outputs")) or None
    if error := run.get("error"):
        span.failed = True
        span.output = as_text(error).partition("\n")[0] if span.kind == "tool" else span.output
    extra = mapping(run.get("extra"))
    # Not the run's own `session_id`, which names LangSmith's project.
    span.conversation_id = id_in(mapping(extra.get("metadata") or run.get("metadata")), *CONVERSATION_KEYS) or id_in(
        run, "thread_id"
    )
    span.call_id = id_in(extra, "tool_call_id")
    span.offered_tools = tool_names(first_of(mapping(extra.get("invocation_params")), "tools", "functions"))
    span.fields = _fields(run)
    if parent_id is None:
        span.fields |= {"trace_name": span.name} | ({"timestamp": run["start_time"]} if "start_time" in run else {})
    if feedback := mapping(run.get("feedback_stats")):
        span.fields["scores"] = {name: mapping(stats).get("avg") for name, stats in feedback.items()}
    yield span
    for child in listed(run.get("child_runs")):
        yield from langsmith_spans(mapping(child), span)
