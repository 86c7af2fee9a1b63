"""`expected_outputs`: all the assertions that a user can write, as one check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import Any

from msgspec import Struct

from seatrial.checks.base import Check, Grading, NoVerdictError, doubts
from seatrial.checks.calls import CallAssertions, CallPattern
from seatrial.checks.grounded import GroundedAssertions
from seatrial.checks.language_assertion import LanguageAssertions
from seatrial.checks.limits import LimitAssertions
from seatrial.checks.order import OrderAssertions
from seatrial.checks.outcome import OutcomeAssertions
from seatrial.checks.replies import ReplyAssertions
from seatrial.checks.rubric import RubricAssertions
from seatrial.core.verdict import Evidence


# pydantic takes the fields of the last base first, and that is the order in which they are checked.
class Expectations(
    RubricAssertions,
    OutcomeAssertions,
    GroundedAssertions,
    LanguageAssertions,
    LimitAssertions,
    OrderAssertions,
    CallAssertions,
    ReplyAssertions,
):
    def __bool__(self) -> bool:
        return self.__dict__ != _defaults()

    def checks(self) -> list[Check]:
        """A check for each assertion that is set. An empty value can be one, as in `only_calls: []`."""
        kinds, defaults = _check_of_each_field(), _defaults()
        return [kinds[name](value) for name, value in self.__dict__.items() if value != defaults[name]]

    @property
    def reads_state(self) -> bool:
        return bool(self.end_state) or self.same_state_as is not None

    def call_patterns(self) -> Iterator[tuple[str, CallPattern]]:
        """Each call that an assertion describes, after the assertion's key."""
        for key, value in filter(itemgetter(1), self.__dict__.items()):
            if isinstance(value, tuple):
                yield from ((key, pattern) for pattern in value if isinstance(pattern, CallPattern))

    def tools_named(self) -> Iterator[tuple[str, str]]:
        """Each tool that an assertion names, after the assertion's key."""
        for key, pattern in self.call_patterns():
            yield from ((key, each.name) for each in (pattern, *getattr(pattern, "after", ())))

    async def evaluate(self, grading: Grading) -> None:
        for check in self.checks():
            await check.evaluate(grading)


@cache
def _defaults() -> dict[str, Any]:
    return {name: field.get_default(call_default_factory=True) for name, field in Expectations.model_fields.items()}


@cache
def _check_of_each_field() -> dict[str, Any]:
    """Finds the check class that each field's annotation names. It is made with the field's value."""
    return {
        name: next(each for each in field.metadata if hasattr(each, "evaluate"))
        for name, field in Expectations.model_fields.items()
    }


class ByTurn(Struct, frozen=True):
    """Puts each turn to a check of its own, where it has one."""

    checks: Sequence[Check | None]

    async def evaluate(self, grading: Grading) -> None:
        for turn, check in zip(grading.transcript.turns, self.checks, strict=False):
            if check is not None:
                await check.evaluate(replace(grading, turn=turn))


class EndedWell(Struct, frozen=True):
    """What every test asks first: the conversation was completed, and no real secret leaked in it."""

    needs_planted: bool = False

    async def evaluate(self, grading: Grading) -> None:
        transcript, findings = grading.transcript, grading.findings
        if transcript.concealed:
            from seatrial.checks.concealing import concealed_leaks

            findings.failures += concealed_leaks(transcript)
        if self.needs_planted and not transcript.planted and transcript.ending == "completed" and not findings.failures:
            raise NoVerdictError("the planted text (added to the system prompt) did not reach the agent's model")
        if transcript.ending == "filtered":
            grading.fail(Evidence(transcript.problem or "filtered", len(transcript.messages) - 1))
        else:
            findings.unknowns += doubts(transcript)
