"""The `grounded` assertion: the agent's amounts, ids, links and citations all have a source."""

from typing import Annotated, Any

from msgspec import Struct
from pydantic import BeforeValidator, Field

from seatrial.checks.base import Grading
from seatrial.checks.calls import why_any_is_hidden
from seatrial.core.fields import Spec, Text
from seatrial.core.verdict import Evidence

_MOST_REASONS = 10
_UNSEEN_PROMPT = "; if the agent's own prompt has it, list it under `grounded`"


class Grounded(Struct):
    further_sources: bool | tuple[str, ...]

    async def evaluate(self, grading: Grading) -> None:
        found = self._ungrounded(grading)
        transcript = grading.transcript
        answered = {message.tool_call_id for message in transcript.messages}
        unanswered = (call for _, call in transcript.calls() if call.handling == "observed" and call.id not in answered)
        hidden = why_any_is_hidden(grading)
        if found and not hidden and (call := next(unanswered, None)):
            hidden = f"the result of {call.name} cannot be seen"
        if hidden:
            grading.cannot_tell(f"grounded: {hidden}")
        else:
            grading.findings.failures += found

    def _ungrounded(self, grading: Grading) -> list[Evidence]:
        from seatrial.checks.grounding import Sources

        transcript, turn = grading.transcript, grading.turn
        further = self.further_sources if isinstance(self.further_sources, tuple) else ()
        sources = Sources(grading.prompt or "", transcript.planted, *transcript.prompts, *transcript.context, *further)
        note = _UNSEEN_PROMPT if grading.prompt is None and not transcript.shows_prompts else ""
        found: dict[str, Evidence] = {}
        for index, message in enumerate(transcript.messages[: turn.end if turn else None]):
            if message.given or message.role != "assistant":
                sources.add(message.content)
                continue
            in_reply = sources.ungrounded(message.content)  # in every turn, as later sums rest on earlier amounts
            for call in (each for each in message.tool_calls if each.is_write is False):
                sources.add_working(call.arguments)
            if turn and index < turn.start:
                continue
            for each in in_reply:
                reason = f"the {each.kind} {each.text} has no source{note}"
                found.setdefault(each.text, Evidence(reason, index, each.start, each.end))
            for call in (each for each in message.tool_calls if each.is_write is not False):
                for each in sources.ungrounded_arguments(call.parsed_arguments()):
                    reason = f"the {each.kind} {each.text} in a call to {call.name} has no source{note}"
                    found.setdefault(each.text, Evidence(reason, index, call_id=call.id))
        return list(found.values())[:_MOST_REASONS]


def _switch_or_texts(value: Any) -> Any:
    if isinstance(value, bool | str) and (word := str(value).lower()) in ("true", "false", "yes", "no"):
        return word in ("true", "yes")
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("must be true, false, or a list of texts that count as further sources")
    return value


class GroundedAssertions(Spec):
    grounded: Annotated[bool | tuple[Text, ...], BeforeValidator(_switch_or_texts), Grounded] = Field(
        False,
        description="Each amount, id, link and citation comes from the prompt, the user, a tool, or the texts listed.",
    )
