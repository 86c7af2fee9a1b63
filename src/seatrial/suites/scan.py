"""Checks recorded conversations for bad behaviours and broken rules, and keeps the worst. It calls no model."""

import heapq
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from seatrial.checks.assertions import Expectations
from seatrial.checks.base import NO_ENVIRONMENT, CaseEnvironment, Grading
from seatrial.checks.behaviours import SIGNS, Sign, ToolOutline, Toolset, TurnBehaviour, read_turns
from seatrial.checks.rules import recorded_transcript
from seatrial.core.formatting import clipped
from seatrial.core.transcript import Message
from seatrial.importers.conversation import ToolKinds, calls_with_results
from seatrial.importers.recording import Mark, Recording
from seatrial.spec.tool import Tool

RULE, MARKED_BAD, MATCH = "rule:", "marked_bad", "match"
KINDS = SIGNS | {MARKED_BAD: "is marked bad in the log"}
MANY_ERRORS = 3  # in one conversation

_ORDINARY = {"tool_error", "handoff", "refusal"}  # good conversations show these too
_RANKS = {kind: rank for rank, kind in enumerate([MATCH, *reversed(KINDS)])}
_AROUND_A_MATCH = 40
_REST_OF_VALUE = re.compile(r"\A(?:[\w@.+()-]| (?=[\d(]))*")


class Finding(NamedTuple):
    kind: str
    message: int
    reason: str
    flagged: bool
    detail: str = ""
    tool: str = ""

    @property
    def severity(self) -> tuple[bool, int]:
        return self.flagged, _RANKS.get(self.kind, len(_RANKS))  # a rule of the user's own outranks all


class Kept(NamedTuple):
    """A conversation worth reading. The worse compares as the greater."""

    rank: tuple[tuple[bool, int], int, bool, int]
    recording: Recording
    mark: Mark | None
    findings: list[Finding]
    turn_starts: list[int]

    def turn_of(self, message: int) -> int:
        """Returns the number of the turn that a message is part of. A user's message belongs to its answer."""
        is_users = 0 <= message < len(self.recording.messages) and self.recording.messages[message].role == "user"
        return max(min(bisect_right(self.turn_starts, message) + is_users, len(self.turn_starts)), 1)


@dataclass(frozen=True)
class Standard:
    """What the conversations are held to. All of it is optional."""

    tools: Mapping[str, Tool] = field(default_factory=dict)
    kinds: ToolKinds = field(default_factory=ToolKinds)
    has_no_other_tools: bool = False
    prompt: str = ""
    rules: Mapping[str, Expectations] = field(default_factory=dict)
    environment: CaseEnvironment = NO_ENVIRONMENT


@dataclass(frozen=True)
class Query:
    """Which conversations to list, beside those that are flagged, and how many."""

    limit: int
    search: Sequence[str] = ()
    kinds: Sequence[str] = ()
    everything: bool = False


@dataclass
class Tally:
    """What a scan has found so far."""

    totals: Counter[str] = field(default_factory=Counter)  # by the names in `ScanSummary`
    counts: Counter[str] = field(default_factory=Counter)
    not_checked: Counter[str] = field(default_factory=Counter)
    without_prompt: int = 0  # flagged conversations whose values may come from a prompt that the log lacks
    worst: list[Kept] = field(default_factory=list)  # a heap

    def include(self, other: "Tally") -> None:
        self.totals += other.totals
        self.counts += other.counts
        self.not_checked += other.not_checked
        self.without_prompt += other.without_prompt
        self.worst = sorted(self.worst + other.worst)


class Scanner:
    """Takes conversations one at a time, and holds only the worst few of them."""

    def __init__(self, standard: Standard, query: Query) -> None:
        self.tally = Tally()
        self._standard, self._limit, self._everything = standard, query.limit, query.everything
        self._search, self._kinds = [text.lower() for text in query.search], set(query.kinds)
        self._rules = [(name, rule.checks()) for name, rule in standard.rules.items()]
        self._guess = cache(standard.kinds.role)
        # A log may be older than a tool's name.
        tools = {name: tool for tool in standard.tools.values() for name in tool.names}
        self._toolset = Toolset(tools, self._guess)
        self._renamed = {name: tool.names for name, tool in tools.items() if tool.renamed_from}

    async def add(self, number: int, recording: Recording, mark: Mark | None) -> None:
        """Checks one conversation. Of two that are equally bad, the one with the lower number is listed first."""
        matches = [_match(recording.messages, text) for text in self._search]
        if None in matches:
            return
        messages = recording.messages
        turns = read_turns(messages, self._toolset_for(recording), self._standard.prompt)
        findings = list(self._from_signs(messages, turns))
        if self._rules and turns:
            findings += await self._broken_rules(messages)
        if mark and not mark.good:
            findings.append(Finding(MARKED_BAD, len(messages) - 1, f"{KINDS[MARKED_BAD]}: {mark.source}", False))
        kinds = {finding.kind for finding in findings}
        if self._kinds and self._kinds.isdisjoint(kinds):
            return
        flagged = sum(finding.flagged for finding in findings)
        totals = self.tally.totals
        totals["scanned"] += 1
        totals["turns"] += len(turns)
        self.tally.counts.update(kinds)
        if not (flagged or self._search or self._kinds or self._everything):
            return
        totals["flagged"] += bool(flagged)
        totals["listed"] += 1
        findings += filter(None, matches)
        findings.sort(key=lambda each: (each.kind in self._kinds or each.kind == MATCH, each.severity), reverse=True)
        worst = max((each.severity for each in findings), default=(False, 0))
        rank = (worst, flagged, MARKED_BAD in kinds, -number)
        heapq.heappush(self.tally.worst, Kept(rank, recording, mark, findings, [turn.start for turn in turns]))
        if len(self.tally.worst) > self._limit:
            heapq.heappop(self.tally.worst)

    def _toolset_for(self, recording: Recording) -> Toolset:
        """Returns a recording's tools. A name is invalid only where the project or the record lists all the tools."""
        if not (recording.offered_tools or self._standard.has_no_other_tools):
            return self._toolset
        roles = {name: self._guess(name) for name in recording.offered_tools}
        offered = {name: ToolOutline(role == "read", role == "handoff", {}) for name, role in roles.items()}
        return Toolset({**offered, **self._toolset.declared})

    def _from_signs(self, messages: list[Message], turns: list[TurnBehaviour]) -> Iterator[Finding]:
        signs = [sign for turn in turns for sign in turn.signs]
        errors = sum(sign.kind == "tool_error" for sign in signs)
        doubted = False
        for sign in dict.fromkeys(signs):
            remark = ""
            if sign.kind == "empty_reply" and sign.message == len(messages) - 1 and _is_tool_use(messages[-1]):
                continue  # the log ends there, which says nothing of the agent
            if sign.kind.startswith("invented_"):
                if any(result is None for _, result in calls_with_results(messages[: sign.message])):
                    continue  # it may come from a result that the log lacks
                if not self._standard.prompt and all(message.role != "system" for message in messages):
                    doubted, remark = True, " (unless the system prompt has it)"
            if is_loop := sign.kind == "tool_error" and errors >= MANY_ERRORS:
                remark = f" (one of {errors} errors)"
            yield Finding(
                sign.kind,
                sign.message,
                _reason(sign) + remark,
                is_loop or sign.kind not in _ORDINARY,
                sign.detail,
                sign.tool,
            )
        self.tally.without_prompt += doubted

    async def _broken_rules(self, messages: list[Message]) -> list[Finding]:
        transcript = recorded_transcript(messages, lambda name: self._toolset.role(name) == "write")
        for _, call in transcript.calls() if self._renamed else ():
            call.other_names = self._renamed.get(call.name, ())
        findings = []
        for name, checks in self._rules:
            grading = Grading(transcript, environment=self._standard.environment, prompt=self._standard.prompt or None)
            for check in checks:
                await check.evaluate(grading)
            for each in grading.findings.failures:
                text = messages[each.message].content[each.start : each.end] if each.start is not None else ""
                calls = (call.name for call in messages[each.message].tool_calls if call.id == each.call_id)
                findings.append(
                    Finding(
                        RULE + name, each.message, f"breaks the rule {name}: {each.reason}", True, text, next(calls, "")
                    )
                )
            if grading.findings.unknowns and not grading.findings.failures:
                reason = f"rule {name}: {grading.findings.unknowns[0]}"
                # Reasons can quote a conversation, and so have no end.
                self.tally.not_checked[
                    reason if reason in self.tally.not_checked or len(self.tally.not_checked) < 50 else f"rule {name}"
                ] += 1
        return findings


def _is_tool_use(message: Message) -> bool:
    return message.role == "tool" or bool(message.tool_calls)


def _reason(sign: Sign) -> str:
    about = ": ".join(filter(None, (sign.tool, clipped(" ".join(sign.detail.split()), 160))))
    return f"{SIGNS[sign.kind]}: {about}" if about else SIGNS[sign.kind]


def _around(text: str, start: int, end: int) -> str:
    """Returns a span with some text on each side. It cuts no number or address, which would then not be replaced."""
    start, end = max(start - _AROUND_A_MATCH, 0), end + _AROUND_A_MATCH
    before, after = text[max(start - _AROUND_A_MATCH, 0) : start][::-1], text[end : end + _AROUND_A_MATCH]
    return text[start - len(_REST_OF_VALUE.findall(before)[0]) : end + len(_REST_OF_VALUE.findall(after)[0])]


def _match(messages: list[Message], text: str) -> Finding | None:
    """Finds the first place where the user, the agent or a tool has this text."""
    for index, message in enumerate(messages):
        if message.role == "system":
            continue
        if (start := message.content.lower().find(text)) >= 0:
            end = start + len(text)
            around = " ".join(_around(message.content, start, end).split())
            return Finding(MATCH, index, f"matches: {around}", False, message.content[start:end])
        for call in message.tool_calls:
            if text in call.name.lower() or text in call.arguments.lower():
                return Finding(
                    MATCH, index, f"matches: {call.name}({clipped(call.arguments, 160)})", False, "", call.name
                )
    return None
