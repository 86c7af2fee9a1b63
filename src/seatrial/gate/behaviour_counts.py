"""Counts the behaviours that only one version showed in pairs of conversations, and says which are confirmed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from seatrial.core.results.soak import NOTICEABLE_MS
from seatrial.core.verdict import Evidence
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.behaviours import (
    ABOUT_A_TOOL,
    BEHAVIOURS,
    MEASURED,
    ComparedCase,
    Observation,
    differing_keys,
    shown,
)
from seatrial.gate.evidence import FAR_MORE, bar, broad_evidence

_EVEN_SHARES = 21  # so many behaviours share the first half of the alpha budget
NAMING_BAR = bar(0.01)  # for further behaviours of a candidate that is blocked already


class ObservedPair(NamedTuple):
    """One pair of conversations, and the behaviours that each side showed."""

    subject: ComparedCase
    baseline: Observation
    candidate: Observation
    before: dict[str, Evidence]
    after: dict[str, Evidence]
    singled_out: bool  # the case was replayed for what it had shown, so it says little about its groups

    @property
    def broke_off(self) -> bool:
        return self.baseline.broke_off or self.candidate.broke_off

    @property
    def is_hidden(self) -> bool:
        """Whether an error hides it. A candidate that answers where the baseline loops or rambles is not worse."""
        before = self.baseline.outcome
        own_fault = before is not None and before.ending in ("cut_off", "tool_loop", "filtered", "completed")
        return bool(self.candidate.unknown or (self.baseline.unknown and not own_fault))


@dataclass
class Difference:
    """The pairs in which only one version showed a behaviour."""

    id: str
    alpha: float
    worse: list[ObservedPair] = field(default_factory=list)
    better: list[ObservedPair] = field(default_factory=list)
    confirmed: bool = False

    @property
    def kind(self) -> str:
        return self.id.partition(":")[0]

    @property
    def tool(self) -> str:
        return self.id.partition(":")[2]

    @property
    def evidence(self) -> float:
        return broad_evidence(len(self.worse), len(self.better))

    @property
    def is_against(self) -> bool:
        """Whether the candidate showed it more often than the baseline."""
        return len(self.worse) > len(self.better)

    @property
    def is_in_tests(self) -> bool:
        """Whether it has shown only in tests, rows and probes, and in no recorded turn."""
        return all(pair.subject.case.kind != "turn" for pair in self.worse)

    def cases(self) -> tuple[int, int]:
        """In how many different cases the candidate showed it more often than the baseline, and less often."""
        net = Counter(pair.subject.case.key for pair in self.worse)
        net.subtract(pair.subject.case.key for pair in self.better)
        return sum(count > 0 for count in net.values()), sum(count < 0 for count in net.values())


class BehaviourCounts:
    """The pairs that have been played, and the differences in them."""

    def __init__(self, accepted: Mapping[str, str], cost_threshold: float) -> None:
        self.accepted = accepted  # a behaviour's id or kind, and the id that the user gave
        self.played: list[ObservedPair] = []
        self.differences: dict[str, Difference] = {}
        self.flipped: dict[str, Case] = {}  # tests and probes that the candidate alone failed in a replay
        self.plays: Counter[str] = Counter()  # by case
        self.pairs_by_group: Counter[str] = Counter()  # without those that were singled out
        self.stays_slow: bool | None = None  # None until slow turns have been timed again
        self.odd_arguments: list[ComparedCase] = []  # they differed, and there was nothing yet to hold them to
        self._cost_threshold = cost_threshold
        self._errors: Counter[str] = Counter()  # by test or probe, the pairs that had one
        self._replies: dict[str, ComparedCase] = {}
        self._shares = 0  # of the alpha budget, given out so far

    def _confirm(self) -> None:
        for difference in self.differences.values():
            difference.confirmed = difference.confirmed or (
                difference.evidence >= bar(difference.alpha) and self.is_general(difference)
            )

    def hidden(self) -> list[ComparedCase]:
        """The turns that were played, and never to the end on both versions."""
        seen = {pair.subject.case.key for pair in self.played if not pair.is_hidden}
        turns = {pair.subject.case.key: pair.subject for pair in self.played if pair.subject.case.kind == "turn"}
        return [subject for key, subject in turns.items() if key not in seen]

    def unanswered(self) -> dict[str, Case]:
        """By key, the tests and probes in which a behaviour differs, and whose replays all ended in errors."""
        cases = (
            pair.subject.case for difference in self.undecided() if difference.is_against for pair in difference.worse
        )
        return {case.key: case for case in cases if self._errors[case.key] >= max(2, self.plays[case.key] - 1)}

    def next_share(self) -> float:
        """A part of the alpha budget. The parts never add up to more than the whole, however many are asked for."""
        number = _EVEN_SHARES + self._shares
        self._shares += 1
        return alpha_budget.BEHAVIOUR * _EVEN_SHARES / (number * (number + 1))

    def blocking(self) -> list[Difference]:
        return [
            difference
            for difference in self.differences.values()
            if difference.confirmed and not self.is_accepted(difference.id)
        ]

    def undecided(self) -> list[Difference]:
        return [
            difference
            for difference in self.differences.values()
            if not difference.confirmed and not self.is_accepted(difference.id)
        ]

    def is_accepted(self, name: str) -> bool:
        return name in self.accepted or name.partition(":")[0] in self.accepted

    def is_general(self, difference: Difference) -> bool:
        """Whether it shows in enough different cases. Replays of one odd turn prove nothing about the agent."""
        worse, better = difference.cases()
        if difference.kind == "turn_latency" and not self.stays_slow:
            return False
        if difference.kind in MEASURED:
            return self.is_past_threshold(difference.kind)
        fewest = min(BEHAVIOURS[difference.kind].fewest_cases, len(self.plays))
        # One lost handoff is no odd turn if it is half of those that the baseline makes.
        if difference.kind == "fewer_handoffs" and (made := self._handed_over(difference)):
            fewest = min(fewest, ceil(len(made) / 2))
        return worse - 2 * better >= fewest

    def _handed_over(self, difference: Difference) -> set[str]:
        """The cases in which the baseline made this handoff: tests, or else the turns in which it was recorded."""
        groups = {"test", "row", "control"} if difference.is_in_tests else {home_group(difference.id)}
        return {
            pair.subject.case.key
            for pair in self.played
            if groups.intersection(pair.subject.groups)
            and any(difference.tool in ("", tool) for tool in pair.baseline.handoffs)
        }

    def totals(self, kind: str) -> tuple[float, float]:
        """What the recorded turns took on each version: dollars or tokens, model calls, or time."""
        amounts = self.measured(kind)
        return sum(before for before, _ in amounts), sum(after for _, after in amounts)

    def measured(self, kind: str) -> list[tuple[float, float]]:
        turns = [pair for pair in self.played if pair.subject.case.kind == "turn"]
        return list(filter(None, (_amounts(kind, pair.baseline, pair.candidate) for pair in turns)))

    def is_past_threshold(self, kind: str) -> bool:
        before, after = self.totals(kind)
        return after > before * (1 + (self._cost_threshold if kind == "turn_cost" else FAR_MORE))

    def _add(self, subject: ComparedCase, baseline: Observation, candidate: Observation, singled_out: bool) -> None:
        self.plays[subject.case.key] += 1
        statuses = {side.outcome and side.outcome.status for side in (baseline, candidate)}
        if subject.case.kind != "turn" and statuses not in ({"pass"}, {"fail"}):
            self._errors[subject.case.key] += "error" in statuses
            if statuses == {"pass", "fail"} and candidate.outcome and candidate.outcome.status == "fail":
                self.flipped[subject.case.key] = subject.case
            return
        before = shown(baseline, candidate, subject, self._replies)
        after = shown(candidate, baseline, subject, self._replies)
        for kind in MEASURED if subject.case.kind == "turn" else ():
            if (amounts := _amounts(kind, baseline, candidate)) and _differ(kind, *amounts):
                side, observation = (after, candidate) if amounts[1] > amounts[0] else (before, baseline)
                side[kind] = Evidence(BEHAVIOURS[kind].sentence, observation.last)
        for side in (before, after):
            # A fault in every tool shows sooner in their sum.
            side.update({name.partition(":")[0]: each for name, each in side.items() if self._is_summed(name)})
        pair = ObservedPair(subject, baseline, candidate, before, after, singled_out)
        self.played.append(pair)
        if not singled_out and (after or not pair.is_hidden):
            self.pairs_by_group.update(subject.groups)
        for name in sorted(before.keys() ^ after.keys()):
            if name not in self.differences:
                self.differences[name] = Difference(name, self.next_share())
            (self.differences[name].worse if name in after else self.differences[name].better).append(pair)
        self._remember(pair)

    def _is_summed(self, name: str) -> bool:
        return name.partition(":")[0] in ABOUT_A_TOOL and name not in self.accepted

    def _remember(self, pair: ObservedPair) -> None:
        """Keeps what later pairs are held to. It comes from the past alone, so both sides of a pair face the same."""
        subject, baseline, candidate = pair[:3]
        for side in (baseline, candidate) if subject.recorded else ():
            self._replies.setdefault(side.reply, subject)
        for tool in sorted({write.name for write in baseline.writes} & {write.name for write in candidate.writes}):
            theirs, mine = (side.calls_of(tool)[-1].arguments for side in (baseline, candidate))
            known, choices = subject.arguments.get(tool, []), baseline.calls_of(tool)[-1].choices
            if all(differing_keys(theirs, each, choices) for each in known):
                subject.arguments[tool] = [*known, *(write.arguments for write in baseline.calls_of(tool))]
                if differing_keys(theirs, mine, choices) and len(known) < 2 and subject.case.kind != "probe":
                    self.odd_arguments.append(subject)


def home_group(name: str) -> str:
    """The group of turns in which a behaviour can show, such as `write:TOOL`. Empty where it can show in all."""
    kind, _, tool = name.partition(":")
    group = BEHAVIOURS[kind].group
    return f"{group}:{tool}" if group and tool else f"{group}s" if group in ("write", "before") else group


def _differ(kind: str, before: float, after: float) -> bool:
    return abs(after - before) >= NOTICEABLE_MS if kind == "turn_latency" else before != after


def _amounts(kind: str, baseline: Observation, candidate: Observation) -> tuple[float, float] | None:
    if baseline.unknown or candidate.unknown or not baseline.outcome or not candidate.outcome:
        return None
    if kind == "model_calls":
        return baseline.model_calls, candidate.model_calls
    if kind == "turn_latency":  # of one model call, since further reads are no fault
        old, new = baseline.outcome.latencies_ms[-1:], candidate.outcome.latencies_ms[-1:]
        return sum(old) / baseline.model_calls, sum(new) / candidate.model_calls
    if (before := baseline.outcome.uncached_cost) and (after := candidate.outcome.uncached_cost):
        return before, after
    return (baseline.tokens, candidate.tokens) if baseline.tokens and candidate.tokens else None
