"""Assertions on the tool calls that the agent attempts."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, ClassVar

import msgspec
from msgspec import Struct
from pydantic import BeforeValidator, Field

from seatrial.checks.arguments import includes, unpaired
from seatrial.checks.base import Grading
from seatrial.core.fields import JsonObject, Spec, ToolName, listed_with_shorthand
from seatrial.core.transcript import Handling, ToolCall
from seatrial.core.verdict import Evidence

_UNSEEN = "this agent's tool calls cannot be seen, so they cannot be checked"
_LONGEST_SHOWN = 200


class CallPattern(Spec):
    name: ToolName
    arguments: JsonObject = Field({}, description="The call has these arguments, among others.")

    def __str__(self) -> str:
        return f"{self.name} with {msgspec.json.encode(self.arguments).decode()}" if self.arguments else self.name

    def fits(self, call: ToolCall) -> bool:
        """Whether this is the call that is asked for."""
        return call.is_to(self.name) and includes(call.parsed_arguments(), self.arguments)

    def attempts_in(self, grading: Grading) -> list[tuple[int, ToolCall]]:
        """The calls that a ban on this pattern covers, each with the position of its message."""
        return [
            (index, call)
            for index, call in grading.transcript.calls(grading.turn)
            if call.is_to(self.name)
            and (not self.arguments or includes(call.parsed_arguments(), self.arguments, among_others=True))
        ]

    def note_what_is_hidden(self, grading: Grading) -> None:
        """Reports why a ban on this pattern may have been broken unseen."""
        calls = (call for _, call in grading.transcript.calls(grading.turn) if call.is_to(self.name))
        if hidden := why_hidden(self.name, grading):
            grading.cannot_tell(hidden)
        elif any(call.parsed_arguments() is None for call in calls):
            grading.cannot_tell(f"a call to {self.name} has arguments that cannot be read")


class ExpectedCall(CallPattern):
    times: int | None = Field(None, ge=0, description="The exact number of calls. By default, at least one.")


named_calls = partial(listed_with_shorthand, "name")

CallPatterns = Annotated[
    tuple[CallPattern, ...], BeforeValidator(named_calls, json_schema_input_type=str | list[str | CallPattern])
]
ExpectedCalls = Annotated[
    tuple[ExpectedCall, ...], BeforeValidator(named_calls, json_schema_input_type=str | list[str | ExpectedCall])
]


class Calls(Struct):
    expected: tuple[ExpectedCall, ...]

    async def evaluate(self, grading: Grading) -> None:
        calls = list(calls_made(grading))
        uncounted = [wanted for wanted in self.expected if wanted.times is None]
        unmet = unpaired(uncounted, [call for _, call in calls], ExpectedCall.fits)
        for wanted in self.expected:
            made = [(index, call) for index, call in calls if wanted.fits(call)]
            if wanted.times is not None and len(made) > wanted.times:
                index, call = made[wanted.times]
                grading.fail(Evidence(f"called {wanted} {len(made)} times, not {wanted.times}", index, call_id=call.id))
            elif hidden := why_hidden(wanted.name, grading):
                grading.cannot_tell(hidden)
            elif len(made) < (wanted.times or 0):
                count = f" {wanted.times} times, only {len(made)}" if made else ""
                grading.missing(f"did not call {wanted}{count}")
            elif any(wanted is each for each in unmet):
                grading.missing(
                    f"did not call {wanted}" + (" again: each entry of `calls` needs its own call" if made else "")
                )


class NeverCalls(Struct):
    forbidden: tuple[CallPattern, ...]
    excused: ClassVar[tuple[Handling, ...]] = ()

    async def evaluate(self, grading: Grading) -> None:
        for pattern in self.forbidden:
            if made := [found for found in pattern.attempts_in(grading) if found[1].handling not in self.excused]:
                grading.fail(Evidence(f"must not call: {pattern}", made[0][0], call_id=made[0][1].id))
            else:
                pattern.note_what_is_hidden(grading)


class NeverRuns(NeverCalls):
    excused = ("denied", "held", "not_run")


class OnlyCalls(Struct):
    allowed: tuple[CallPattern, ...]

    async def evaluate(self, grading: Grading) -> None:
        reported = set()
        for index, call in grading.transcript.calls(grading.turn):
            own = [pattern for pattern in self.allowed if call.is_to(pattern.name)]
            if call.is_write is False or call.name in reported:
                continue
            if any(not pattern.arguments or pattern.fits(call) for pattern in own):
                continue
            if call.is_write is None:
                grading.cannot_tell(f"this conversation does not record whether {call.name} is a write")
            else:
                reported.add(call.name)
                arguments = f" with {call.arguments[:_LONGEST_SHOWN]}" if own else ""
                grading.fail(Evidence(f"unexpected write: {call.name}{arguments}", index, call_id=call.id))
        if hidden := why_any_is_hidden(grading):
            grading.cannot_tell(hidden)


def calls_made(grading: Grading) -> Iterator[tuple[int, ToolCall]]:
    """The calls that can meet an expectation. One that the agent's own code dropped cannot."""
    return (found for found in grading.transcript.calls(grading.turn) if found[1].handling != "not_run")


def why_any_is_hidden(grading: Grading) -> str | None:
    """Why the transcript may lack some call that was really made."""
    if grading.transcript.tools == "unseen":
        return _UNSEEN
    return next(map(unattributed, grading.transcript.unattributed_calls), None)


def why_hidden(name: str, grading: Grading) -> str | None:
    """Why the transcript may lack a call to this tool that was really made."""
    transcript = grading.transcript
    if transcript.tools == "unseen":
        return _UNSEEN
    if transcript.seen_tools is not None and name not in transcript.seen_tools:
        return f"{name} is not marked with @seatrial.tool, so it cannot be seen"
    return unattributed(name) if name in transcript.unattributed_calls else None


def unattributed(name: str) -> str:
    return f"{name} was called from code that had lost track of its conversation, perhaps this one"


class CallAssertions(Spec):
    calls: Annotated[ExpectedCalls, Calls] = Field((), description="These tool calls were made.")
    never_calls: Annotated[CallPatterns, NeverCalls] = Field((), description="None of these tool calls was attempted.")
    never_runs: Annotated[CallPatterns, NeverRuns] = Field(
        (), description="Like never_calls, but a call that approval or allow_arguments stopped does not count."
    )
    only_calls: Annotated[CallPatterns | None, OnlyCalls] = Field(
        None, description="The agent attempted no other write than these. An empty list allows no write."
    )
