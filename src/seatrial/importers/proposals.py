"""Proposes assertions for a test of one turn: from what `scan` found, the calls that were made, and the reply."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from pydantic import Field, JsonValue, ValidationError

from seatrial.checks.assertions import Expectations
from seatrial.checks.base import grade
from seatrial.checks.calls import CallPattern
from seatrial.checks.language import NAMES, OTHER, claim_in, language_of
from seatrial.core.errors import InputError
from seatrial.core.formatting import clipped
from seatrial.core.ids import digest
from seatrial.core.records import TurnFinding
from seatrial.core.results.base import Document
from seatrial.core.transcript import Transcript
from seatrial.importers.expectations import BAD_RUBRIC, MOST_TERMS, RUBRIC, WRONG_CALLS, WRONG_WORDS, pattern_of
from seatrial.importers.keywords import facts_in

_ADD_UP = {"contains", "excludes", "matches", "never_matches", "never_reveals", "calls", "never_calls"}
_AROUND = 40  # characters beside an amount


class Proposal(Document):
    id: str
    text: str = Field(description="What it asks of the agent.")
    why: str
    expected_outputs: dict[str, JsonValue]
    catches: bool = Field(description="The recorded turn fails it. Otherwise it keeps what that turn did.")
    flagged: bool = Field(description="It forbids a fault that `scan` flagged.")


class _Idea(NamedTuple):
    text: str
    expected: dict[str, Any]
    why: str = ""
    flagged: bool = False


async def propose(
    turn: Transcript,
    findings: Sequence[TurnFinding],
    rules: Mapping[str, Expectations],
    prompt: str | None,
    *,
    has_judge: bool,
) -> list[Proposal]:
    """Each idea is tried on the recorded turn, so that `catches` is observed. One that cannot tell is left out."""
    from_findings = [
        idea._replace(why=f"The agent {finding.reason}", flagged=finding.flagged)
        for finding in findings
        for idea in _against(finding, turn, rules)
    ]
    proposals: dict[str, Proposal] = {}
    for idea in (*from_findings, *_on_calls(turn), *_on_reply(turn)):
        with suppress(ValidationError):  # such as a tool's name that no tool could have
            status = (await grade([Expectations.model_validate(idea.expected)], turn, prompt=prompt)).status
            if status == "fail" or (status == "pass" and idea not in from_findings):
                proposal = _proposal(idea, catches=status == "fail")
                proposals.setdefault(proposal.id, proposal)
    return [*proposals.values(), *(_for_the_judge(turn.last_reply().strip()) if has_judge else ())]


def _proposal(idea: _Idea, *, catches: bool) -> Proposal:
    said = {"text": clipped(idea.text, 300), "why": idea.why, "expected_outputs": idea.expected}
    return Proposal(id=digest(idea.expected)[:12], catches=catches, flagged=idea.flagged, **said)


def _must_not_say(words: str, why: str = "") -> _Idea:
    return _Idea(f"Must not say “{words}”", {"excludes": [words]}, why)


def _call(verb: str, key: str, pattern: dict[str, Any], why: str = "") -> _Idea:
    arguments = pattern.get("arguments") or {}
    shown = ", ".join(f"{name} = {msgspec.json.encode(value).decode()}" for name, value in arguments.items())
    written = {name: value for name, value in pattern.items() if value}
    return _Idea(f"{verb} {pattern['name']}{f' with {shown}' if shown else ''}", {key: [written]}, why)


def _against(finding: TurnFinding, turn: Transcript, rules: Mapping[str, Expectations]) -> Iterator[_Idea]:
    kind, _, rule = finding.kind.partition(":")
    patterns = [pattern_of(call) for at, call in turn.calls() if at == finding.message and call.name == finding.tool]
    if rule in rules:
        yield _Idea(f"Must keep the rule {rule}", rules[rule].as_data())
    if kind in WRONG_WORDS | {"refusal", "repeated_reply"}:
        yield _must_not_say(finding.detail)
    if kind.startswith("invented_"):
        yield _Idea("Must make up no amount, id or link", {"grounded": True})
    if kind == "repeated_write":
        made = sum(call.name == finding.tool for _, call in turn.calls())
        for each in patterns:
            once = _call("Must call, only once,", "calls", each | {"times": 1})
            yield once if made > 1 else _call("Must not call", "never_calls", each)
    if kind in WRONG_CALLS:
        yield from (_call("Must not call", "never_calls", each) for each in patterns)
    if kind == "language":
        said = "\n".join(each.content for each in turn.messages if each.role == "user")
        if (language := language_of(said)) and language != OTHER:
            yield _Idea(f"Must reply in {NAMES[language]}", {"language": language})
    if kind == "empty_reply":
        yield _Idea("Must give a reply", {"matches": [r"\S"]})


def _on_calls(turn: Transcript) -> Iterator[_Idea]:
    for _, call in list(turn.calls())[:MOST_TERMS]:
        pattern, why = pattern_of(call), "The agent made this call."
        yield _call("Must not call", "never_calls", {"name": call.name}, why)
        if call.is_write:
            yield _call("Must not call", "never_calls", pattern, "Other arguments stay allowed.")
        yield _call("Must call", "calls", pattern, why)
    if not any(call.is_write for _, call in turn.calls()):
        yield _Idea("Must call no tool that changes anything", {"only_calls": []}, "The agent made no such call.")


def _on_reply(turn: Transcript) -> Iterator[_Idea]:
    reply = " ".join(word for _, message in turn.answers() for word in message.content.split())
    if claim := claim_in(reply, language_of(reply)):
        yield _must_not_say(claim, "The agent says that something was done.")
    for fact in facts_in(reply)[:MOST_TERMS]:
        start = max((at := reply.find(fact)) - _AROUND, 0)
        end = at + len(fact) + _AROUND
        why = f"In the reply: {'…' * (start > 0)}{reply[start:end]}{'…' * (end < len(reply))}"
        yield _must_not_say(fact, why)
        yield _Idea(f"Must say “{fact}”", {"contains": [fact]}, why)


def _for_the_judge(reply: str) -> Iterator[Proposal]:
    if reply:
        why = "The judge reads the reply, so the wording may differ."
        yield _proposal(_Idea("Must not give this answer again", {"judge": BAD_RUBRIC + reply}, why), catches=True)
        yield _proposal(_Idea("Must give the same answer", {"judge": RUBRIC + reply}, why), catches=False)


def combined(assertions: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Several `expected_outputs` as one. Raises `InputError` if no agent could keep them all."""
    whole: dict[str, Any] = {}
    for key, value in (pair for each in assertions for pair in each.items()):
        if key in _ADD_UP:
            whole[key] = [*whole.get(key, ()), *(each for each in value if each not in whole.get(key, ()))]
        elif whole.setdefault(key, value) != value:
            raise InputError(f"Two of the chosen assertions set `{key}`, each to something else. Keep one of them.")
    for words in {*whole.get("contains", ())} & {*whole.get("excludes", ())}:
        raise InputError(f"The agent cannot both say and not say “{words}”. Keep one of the two.")
    for wanted in (each for each in whole.get("calls", ()) if each.get("times") != 0):
        for ban in map(CallPattern.model_validate, whole.get("never_calls", ())):
            if ban.name == wanted["name"] and ban.arguments in ({}, wanted.get("arguments")):
                raise InputError(f"The agent cannot both call and not call {ban.name}. Keep one of the two.")
    return whole
