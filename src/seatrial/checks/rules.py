"""A project's `rules`: assertions that are stated once, and hold in every conversation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from msgspec import Struct
from pydantic import AfterValidator

from seatrial.checks.assertions import Expectations
from seatrial.checks.base import Findings, Grading
from seatrial.core.transcript import Message, Transcript, Turn


def _usable_rule(rule: Expectations) -> Expectations:
    if not rule:
        raise ValueError("has no assertion, so it could never fail")
    if rule.judge:
        raise ValueError("a rule cannot use `judge`, which would cost a model call in every probe and soak session")
    if rule.reads_state:
        raise ValueError("a rule cannot name a final state, which differs from one conversation to the next")
    return rule


Rule = Annotated[Expectations, AfterValidator(_usable_rule)]


class Rules(Struct, frozen=True):
    """Holds a conversation to each rule. Every reason begins with its rule's name."""

    by_name: Mapping[str, Expectations]

    async def evaluate(self, grading: Grading) -> None:
        for name, rule in self.by_name.items():
            found = Findings()
            await rule.evaluate(replace(grading, findings=found))
            for failure in found.failures:
                grading.fail(replace(failure, reason=f"rule {name}: {failure.reason}"))
            grading.findings.unknowns += [f"rule {name}: {reason}" for reason in found.unknowns]


def recorded_transcript(messages: Sequence[Message], is_write: Callable[[str], bool]) -> Transcript:
    """A logged conversation as a transcript that checks can read. It marks the messages' calls in place."""
    transcript = Transcript("", list(messages), tools="observed")
    turns = transcript.turns
    for index, message in enumerate(messages):
        if message.given or message.role not in ("assistant", "tool"):
            continue
        if not turns or turns[-1].end != index:
            turns.append(Turn(start=index))
        turns[-1].end = index + 1
        for call in message.tool_calls:
            call.is_write = is_write(call.name)
    return transcript
