"""Assertions on what a conversation achieved: the backend's final state, and checks that users write."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import msgspec
from msgspec import Struct
from pydantic import BeforeValidator, Field

from seatrial.checks.arguments import includes
from seatrial.checks.base import Grading, NoVerdictError, doubts
from seatrial.checks.calls import CallPattern, named_calls
from seatrial.core.fields import JsonObject, PythonEntry, Spec, one_or_many

MOST_DIFFERENCES = 10

_ABSENT = object()
_AROUND_THE_BACKEND = ("mocked", "short_circuited")
_WHOLE_TEXTS = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^"])*')
_Difference = tuple[str, Any, Any]  # the path, the value that is there, and the one that should be


class EndState(Struct):
    wanted: dict[str, Any]

    async def evaluate(self, grading: Grading) -> None:
        if _has_state(grading):
            _report(grading, _shortfalls(grading.transcript.state, self.wanted, "state"))


class SameStateAs(Struct):
    calls: tuple[CallPattern, ...]

    async def evaluate(self, grading: Grading) -> None:
        if not _has_state(grading):
            return
        try:
            wanted = await grading.environment.state_after([(call.name, call.arguments) for call in self.calls])
        except NoVerdictError as error:
            grading.cannot_tell(f"same_state_as: {error}")
        else:
            _report(grading, _differences(grading.transcript.state, wanted, "state"))


class NewWrites(Struct):
    """Keeps "nothing changed" from passing where the only writes went to new tools, around the backend."""

    tools: Mapping[str, str]  # each with what to do about it

    async def evaluate(self, grading: Grading) -> None:
        writes = [call for _, call in grading.transcript.calls() if call.is_write]
        around = [call.name for call in writes if call.name in self.tools and call.handling in _AROUND_THE_BACKEND]
        if around and not any(call.handling == "faked" for call in writes):
            advice = self.tools[around[0]]
            grading.cannot_tell(f"the state cannot show what the new write {around[0]} did. {advice}")


def _has_state(grading: Grading) -> bool:
    if grading.transcript.state is None:
        grading.findings.unknowns += doubts(grading.transcript) or [
            "the backend's state was not stored with this conversation"
        ]
    return grading.transcript.state is not None


def _report(grading: Grading, differences: Iterator[_Difference]) -> None:
    """Reports the differences as absences, since a conversation that broke off might still have reached the state."""
    for path, actual, wanted in islice(differences, MOST_DIFFERENCES):
        grading.missing(f"{path} is {_shown(actual)}, and should be {_shown(wanted)}")
    if more := sum(1 for _ in differences):
        grading.missing(f"the state has {more:,} more differences")


def _shown(value: Any) -> str:
    """Writes a value briefly. It is cut between its texts, since half of a secret would not be blanked."""
    if value is _ABSENT:
        return "absent"
    shown = msgspec.json.encode(value).decode()
    if isinstance(value, str):
        return shown if len(value) <= 1000 else f"a text of {len(value):,} characters"
    return shown if len(shown) <= 300 else f"{_WHOLE_TEXTS.findall(shown[:300])[0]}..."


def _shortfalls(actual: Any, wanted: Any, path: str) -> Iterator[_Difference]:
    """Where `actual` lacks what `wanted` names. Null also stands for absent, and an empty mapping for empty."""
    if isinstance(wanted, dict) and wanted and isinstance(actual, dict):
        for key, value in wanted.items():
            yield from _shortfalls(actual.get(key, _ABSENT), value, f"{path}.{key}")
    elif actual is _ABSENT:
        if wanted is not None:
            yield path, actual, wanted
    elif not (actual == {} if wanted == {} else includes(actual, wanted)):
        yield path, actual, wanted


def _differences(actual: Any, wanted: Any, path: str) -> Iterator[_Difference]:
    if actual == wanted:
        return
    if isinstance(actual, dict) and isinstance(wanted, dict):
        for key in wanted | actual:
            yield from _differences(actual.get(key, _ABSENT), wanted.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(actual, list) and isinstance(wanted, list) and len(actual) == len(wanted):
        for index, pair in enumerate(zip(actual, wanted, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif isinstance(wanted, dict | list) or not includes(actual, wanted):
        yield path, actual, wanted


class OwnChecks(Struct):
    entries: tuple[str, ...]

    async def evaluate(self, grading: Grading) -> None:
        transcript, turn = grading.transcript, grading.turn
        if turn is not None:
            turns = [each for each in transcript.turns if each.start <= turn.start]
            transcript = replace(transcript, messages=transcript.messages[: turn.end], turns=turns, state=None)
        for entry in self.entries:
            try:
                reason = await grading.environment.run_check(entry, transcript)
            except NoVerdictError as error:
                grading.cannot_tell(f"{entry}: {error}")
            else:
                if reason is not None:  # what it asks for may be missing only because the conversation broke off
                    grading.missing(f"{entry}: {reason}")


class OutcomeAssertions(Spec):
    end_state: Annotated[JsonObject, EndState] = Field(
        default_factory=dict, description="The backend's final state has these values."
    )
    same_state_as: Annotated[
        tuple[CallPattern, ...] | None,
        BeforeValidator(named_calls, json_schema_input_type=str | list[str | CallPattern] | None),
        SameStateAs,
    ] = Field(None, description="The final state equals the one that these calls leave on a fresh backend.")
    check: Annotated[
        tuple[PythonEntry, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str]), OwnChecks
    ] = Field((), description="module:function. It takes the Transcript, and fails by an AssertionError or False.")
