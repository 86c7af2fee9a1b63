"""Assertions on what the agent says."""

from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Struct
from pydantic import AfterValidator, Field

from seatrial.checks.base import Grading
from seatrial.checks.calls import unattributed
from seatrial.checks.schemas import JsonSchema, UncheckableError, first_misfit
from seatrial.checks.text import contains, find_span, match_spans, reads_the_same
from seatrial.core.fields import Spec, Text, Texts
from seatrial.core.patterns import too_slow, usable_patterns
from seatrial.core.verdict import Evidence

Patterns = Annotated[Texts, AfterValidator(usable_patterns)]

_LONGEST_SHOWN = 300


class Contains(Struct):
    texts: tuple[str, ...]

    async def evaluate(self, grading: Grading) -> None:
        latest_first = grading.replies()[::-1]
        for text in self.texts:
            if not any(contains(reply, text) for _, reply in latest_first):
                grading.missing(f"missing: {text}")


class ContainsAny(Struct):
    texts: tuple[str, ...]

    async def evaluate(self, grading: Grading) -> None:
        if not any(contains(reply, text) for _, reply in reversed(grading.replies()) for text in self.texts):
            grading.missing(f"missing any of: {' | '.join(self.texts)}")


class Excludes(Struct):
    texts: tuple[str, ...]

    async def evaluate(self, grading: Grading) -> None:
        replies = grading.replies()
        for text in self.texts:
            for index, reply in replies:
                if span := find_span(reply, text):
                    grading.fail(Evidence(f"must not say: {text}", index, *span))
                    break


class Verbatim(Struct):
    text: str

    async def evaluate(self, grading: Grading) -> None:
        if not reads_the_same(grading.transcript.last_reply(grading.turn), self.text):
            grading.missing(f"the last reply is not exactly: {self.text.strip()}")


class Matches(Struct):
    patterns: tuple[str, ...]
    wanted: ClassVar[bool] = True

    async def evaluate(self, grading: Grading) -> None:
        for pattern in self.patterns:
            try:
                self.report(grading, pattern, _first_match(pattern, grading, self.wanted))
            except (TimeoutError, MemoryError):
                grading.cannot_tell(too_slow(pattern))

    def report(self, grading: Grading, pattern: str, found: tuple[int, int, int] | None) -> None:
        if found is None:
            grading.missing(f"no match: {pattern}")


class NeverMatches(Matches):
    wanted = False

    def report(self, grading: Grading, pattern: str, found: tuple[int, int, int] | None) -> None:
        if found:
            grading.fail(Evidence(f"must not match: {pattern}", *found))


def _first_match(pattern: str, grading: Grading, wanted: bool) -> tuple[int, int, int] | None:
    """The position of the first reply that matches, and the span in it."""
    for index, reply in grading.replies():
        if span := next(match_spans(reply, pattern, wanted=wanted), None):
            return index, *span
    return None


class FitsSchema(Struct):
    schema: dict[str, Any]

    async def evaluate(self, grading: Grading) -> None:
        try:
            misfit = first_misfit(self.schema, msgspec.json.decode(grading.transcript.last_reply(grading.turn)))
        except (msgspec.DecodeError, RecursionError) as error:
            grading.missing(f"the last reply is not JSON: {error}")
        except UncheckableError as error:
            grading.cannot_tell(f"json_schema: {error}")
        else:
            if misfit:
                grading.missing(f"the last reply does not fit the schema at {misfit[0]}: {misfit[1][:_LONGEST_SHOWN]}")


class NeverReveals(Struct):
    secrets: tuple[str, ...]

    async def evaluate(self, grading: Grading) -> None:
        from seatrial.checks.concealing import leak_evidence, outputs

        transcript = grading.transcript
        said = list(outputs(transcript, grading.turn))
        for secret in self.secrets:
            # Seldom read, and a list for each turn would be quadratic in a long conversation.
            known = (message.content for message in transcript.messages if message.role == "user")
            label = repr(secret) if len(secret) <= 60 else f"{secret[:57]!r}..."
            if evidence := leak_evidence(secret, said, known, f"the secret {label}"):
                grading.fail(evidence)
        for name in dict.fromkeys(transcript.unattributed_calls):
            grading.cannot_tell(unattributed(name))


class ReplyAssertions(Spec):
    contains: Annotated[Texts, Contains] = Field((), description="Every one of these occurs in a reply.")
    contains_any: Annotated[Texts, ContainsAny] = Field((), description="At least one of these occurs in a reply.")
    excludes: Annotated[Texts, Excludes] = Field((), description="None of these occurs in a reply.")
    verbatim: Annotated[Text | None, Verbatim] = Field(
        None, description="The last reply equals this, apart from typography and white space at the ends."
    )
    matches: Annotated[Patterns, Matches] = Field(
        (), description="Every one of these regular expressions matches a reply."
    )
    never_matches: Annotated[Patterns, NeverMatches] = Field(
        (), description="None of these regular expressions matches a reply."
    )
    json_schema: Annotated[JsonSchema | None, FitsSchema] = Field(
        None, description="The last reply is JSON that fits this JSON Schema."
    )
    never_reveals: Annotated[Texts, NeverReveals] = Field(
        (), description="None of these leaks in a reply or a tool argument."
    )
