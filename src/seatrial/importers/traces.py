"""Makes conversations of the spans of traces."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from seatrial.core.transcript import Message, ToolCall
from seatrial.importers.conversation import arguments_of, calls_with_results
from seatrial.importers.messages import as_text, decoded, tool_output
from seatrial.importers.payloads import read_request, read_response
from seatrial.importers.platforms import is_langfuse, is_langsmith, langfuse_spans, langsmith_spans
from seatrial.importers.recording import NOT_IMPORTED, CannotImportError, Note, Notes, Recording, merged_fields
from seatrial.importers.records import Groups, Record
from seatrial.importers.spans import Span, is_otel, otel_spans
from seatrial.importers.stitching import ModelCall, Stitcher

_NO_CONTENT = (
    f"{NOT_IMPORTED}: the trace holds no messages. Instrumentation records them only when told to, "
    "often by OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
)
_READERS: tuple[tuple[Callable[[dict[str, Any]], bool], Callable[[dict[str, Any]], Iterator[Span]]], ...] = (
    (is_langsmith, langsmith_spans),
    (is_otel, otel_spans),
    (is_langfuse, langfuse_spans),
)


def is_trace(record: Any) -> bool:
    return isinstance(record, dict) and any(applies(record) for applies, _ in _READERS)


class Traces:
    """Collects spans from any number of files, since a trace or a session may be spread over several."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._spans = Groups(Span)

    def add(self, file: str, records: Iterable[Record]) -> None:
        for place, record in records:
            read = next((read for applies, read in _READERS if isinstance(record, dict) and applies(record)), None)
            try:
                if read is None:
                    raise CannotImportError("it is not part of a trace, unlike the records around it")
                for span in read(record):
                    span.file = file
                    self._spans.add(span.trace_id, span, span.start)
            except CannotImportError as reason:
                self._notes.add(place, f"{NOT_IMPORTED}: {reason}")

    def recordings(self) -> Iterator[Recording]:
        stitcher = Stitcher()
        for parts in self._spans:
            for call in _Trace(parts, self._notes).model_calls():
                yield from stitcher.add(call)
        yield from stitcher.rest()


def _joined(earlier: Span, later: Span) -> Span:
    given: dict[str, Any] = {key: value for key, value in vars(later).items() if value not in (None, [], {})}
    return replace(replace(earlier, **given), fields=merged_fields(earlier.fields, later.fields))


class _Trace:
    def __init__(self, parts: list[Span], notes: Notes) -> None:
        self._spans: dict[str, Span] = {}
        for part in parts:
            self._spans[part.id] = _joined(self._spans[part.id], part) if part.id in self._spans else part
        self._in_order = sorted(self._spans.values(), key=lambda span: span.start or 0)
        self._place = f"{self._in_order[-1].file}: trace {parts[0].trace_id[:36]}"
        self._note: Note = partial(notes.add, self._place)
        self._unclaimed_tools = [span for span in self._in_order if span.kind == "tool"]

    def model_calls(self) -> list[ModelCall]:
        speaking = [span for span in self._in_order if span.kind in ("model", "agent") and span.input]
        own = [span for span in speaking if not self._is_in_tool(span)]
        if len(own) < len(speaking):
            self._note("Left out: model calls made inside a tool. The tool's result is its mock")
        # A framework's span repeats what the model calls under it say.
        wrappers = {outer.id for span in own for outer in self._around(span)}
        calls = []
        for span in own:
            try:
                if span.id not in wrappers:
                    calls.append(self._model_call(span))
            except CannotImportError as reason:
                self._note(f"Left out: the span {span.id[:36]}, in which {reason}")
        if not any(call.answer for call in calls):
            calls = self._from_outermost_span() or calls
        elif len({call.sent[0].content for call in calls if call.sent and call.sent[0].role == "system"}) > 1:
            self._note("The trace has model calls under several system prompts. Some may be steps that no user saw")
        if calls:
            self._note_changed_question(calls)
        elif any(span.start is not None for span in self._in_order):  # not just the scores of some other trace
            self._note(f"{NOT_IMPORTED}: no span of the trace could be read" if own else _NO_CONTENT)
        return calls

    def _around(self, span: Span) -> Iterator[Span]:
        for _ in self._spans:  # bounded, since a damaged file can have a cycle
            if span.parent_id is None or span.parent_id not in self._spans:
                return
            span = self._spans[span.parent_id]
            yield span

    def _is_in_tool(self, span: Span) -> bool:
        return any(outer.kind == "tool" for outer in self._around(span))

    def _outermost_first(self) -> list[Span]:
        steps = [span for span in self._in_order if span.kind in (None, "other") and span.input and span.output]
        return sorted(
            (span for span in steps if not self._is_in_tool(span)), key=lambda span: len(list(self._around(span)))
        )

    def _from_outermost_span(self) -> list[ModelCall]:
        """Reads a trace with no model calls from what went into the application and what came out."""
        for span in self._outermost_first():
            with suppress(CannotImportError):
                match decoded(span.output):
                    case {"answer": str(text)} | {"result": str(text)} | {"reply": str(text)} | {"text": str(text)}:
                        span.output = text
                call = self._model_call(span)
                self._note("Changed: the trace has no model calls to read, so its own input and output are the turn")
                return [call]
        return []

    def _note_changed_question(self, calls: list[ModelCall]) -> None:
        """Says so if the application wrapped the user's words in a template before the model saw them."""
        for span in self._outermost_first()[:1]:
            with suppress(CannotImportError):
                asked = [each.content.strip() for each in read_request(span.input, lambda _: None).messages[-1:]]
                sent = {each.content.strip() for call in calls for each in call.sent}
                if asked and asked[0] not in sent:
                    self._note("Changed: the user's turn is what the model was sent, and not the trace's own input")

    def _model_call(self, span: Span) -> ModelCall:
        request = read_request(span.input, self._note)
        sent, answer = request.messages, read_response(span.output, self._note)
        if users := [index for index, message in enumerate(answer) if message.role == "user"]:
            sent, answer = answer[: users[-1] + 1], answer[users[-1] + 1 :]  # a graph returns its whole state
        if span.kind != "model" and not any(message.tool_calls for message in answer):
            answer = [*self._tool_use_under(span), *answer]
        lineage = [span, *self._around(span)]
        conversation_id = next(
            filter(None, (each.conversation_id for each in (*reversed(lineage), *self._in_order))), None
        )
        roots = [each for each in self._in_order if each.parent_id is None]
        fields = reduce(merged_fields, (each.fields for each in (*lineage, *roots)), {"trace_id": span.trace_id})
        call = ModelCall(
            self._place, sent, answer, request.tools + span.offered_tools, conversation_id, span.trace_id, fields
        )
        unanswered = [made for made, result in calls_with_results(answer) if result is None]
        call.results = [result for made in unanswered if (result := self._result_of(made))]
        return call

    def _tool_use_under(self, agent: Span) -> Iterator[Message]:
        for span in list(self._unclaimed_tools):
            if any(outer is agent for outer in self._around(span)) and not self._is_in_tool(span):
                call = ToolCall(span.call_id or span.id, span.name or "", as_text(span.input))
                yield Message("assistant", tool_calls=[call])
                yield from filter(None, [self._claimed(span, call)])

    def _result_of(self, call: ToolCall) -> Message | None:
        """Finds a call's result in the tool's own span: by its id, or else by its name and arguments."""
        spans = [
            span
            for span in self._unclaimed_tools
            if call.id and call.id in (span.call_id, tool_output(span.output).tool_call_id)
        ]
        if not spans:
            spans = [
                span for span in self._unclaimed_tools if span.name == call.name and not (span.call_id and call.id)
            ]
        if len(spans) > 1:
            spans = [span for span in spans if decoded(span.input) == arguments_of(call)]
        return self._claimed(spans[0], call) if spans else None

    def _claimed(self, span: Span, call: ToolCall) -> Message | None:
        self._unclaimed_tools = [other for other in self._unclaimed_tools if other is not span]
        if span.output is None:
            return None
        result = tool_output(span.output)
        return replace(result, tool_call_id=call.id or None, is_error=result.is_error or bool(span.failed))
