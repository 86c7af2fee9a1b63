"""Compares the behaviours of two versions in pairs of conversations, and plays more pairs only where they differ.

Given the same outcomes it asks for the same jobs, so a killed run can resume. See docs/traffic.md.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from math import ceil
from statistics import fmean
from typing import NamedTuple

from seatrial.core.results.soak import NOTICEABLE_MS
from seatrial.core.verdict import Evidence
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.behaviours import (
    ABOUT_A_TOOL,
    BEHAVIOURS,
    MEASURED,
    ComparedCase,
    Observation,
    differing_keys,
    shown,
)
from seatrial.gate.evidence import FAR_MORE, bar, broad_evidence, fault_odds, is_slower
from seatrial.gate.turn_selection import OPENING_CALLS, by_group, priority

# The model calls that may follow the opening round, and the odds that a difference needs to spend them.
# Noise hardly ever reaches the last odds, so an unchanged agent stays within 700 calls.
STRONG_ODDS = 25.0
FOLLOW_UP = ((140, 1.0), (200, 3.0), (240, STRONG_ODDS), (1500, 150.0))
PAIRS_A_GROUP = 140  # a small group's turns are replayed until it has about so many pairs
MOST_PLAYS = 30
UNUSUAL = 4  # the odds count so many times if the baseline has never shown it, or it is half way to the bar
_HALF_WAY = 9  # pairs
_FEWEST_FOLLOW_UPS = 3  # pairs; errors in fewer are no outage
_TIMED_AGAIN = 16  # pairs
_EVEN_SHARES = 21  # so many behaviours share the first half of the alpha budget
NAMING_BAR = bar(0.01)  # for further behaviours of a candidate that is blocked already
TRIAL_WAVE = 8  # pairs; retries are tried on this many first, so an outage does not repeat the run

_ROUTINE = ("fewer_writes", "more_writes", "invented_argument")  # like versions differ in these
_FAR_BEHIND = 0.25  # a weak difference with a smaller share of the best odds waits for a later round
_SEEN = "seen"  # the group of the cases in which a behaviour has shown

Observe = Callable[[Sequence[tuple[ComparedCase, Pair]]], Awaitable[list[tuple[Observation, Observation]]]]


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


class BehaviourComparison:
    """Counts each behaviour over pairs of conversations, and plays more pairs until a difference is settled."""

    def __init__(
        self,
        attempts: AttemptLog,
        observe: Observe,
        accepted: Mapping[str, str],  # a behaviour's id or kind, and the id that the user gave
        cost_threshold: float,
    ) -> None:
        self.accepted, self._cost_threshold = accepted, cost_threshold
        self.played: list[ObservedPair] = []
        self.differences: dict[str, Difference] = {}
        self.flipped: dict[str, Case] = {}  # tests and probes that the candidate alone failed in a replay
        self._attempts, self._observe = attempts, observe
        self._subjects: list[ComparedCase] = []
        self._members: dict[str, list[ComparedCase]] = {}  # by group
        self._replayable: set[str] = set()
        self._plays: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()  # by test or probe, the pairs that had one
        self._pairs: Counter[str] = Counter()  # by group, without those that were singled out
        self._replies: dict[str, ComparedCase] = {}
        self._follow_ups: list[ObservedPair] = []
        self._shares = 0  # of the alpha budget, given out so far
        self._stays_slow: bool | None = None  # None until slow turns have been timed again
        self._unsettled: list[ComparedCase] = []  # their arguments differed, and there was nothing yet to hold them to

    def allow(self, subjects: Sequence[ComparedCase]) -> None:
        """Adds cases that may be replayed."""
        self._subjects += subjects
        self._members = by_group(self._subjects)
        self._replayable.update(subject.case.key for subject in subjects)

    async def add_pairs(self, pairs: Sequence[tuple[ComparedCase, Pair]], singled_out: Collection[str] = ()) -> None:
        """Adds pairs that have been played, in order."""
        for (subject, _), (baseline, candidate) in zip(pairs, await self._observe(pairs), strict=True):
            self._add(subject, baseline, candidate, subject.case.key in singled_out)
        for difference in self.differences.values():
            difference.confirmed = difference.confirmed or (
                difference.evidence >= bar(difference.alpha) and self.is_general(difference)
            )

    async def play(self, subjects: Sequence[ComparedCase], singled_out: Collection[str] = ()) -> None:
        pairs = await self._attempts.play_pairs([subject.case for subject in subjects])
        await self.add_pairs(list(zip(subjects, pairs, strict=True)), singled_out)

    async def retry_errors(self) -> None:
        """Plays once or twice more the turns that errors have hidden, unless a whole wave of them heals none."""
        for width in (TRIAL_WAVE, None, None):
            hidden = self.hidden()
            if not hidden or self.blocking():
                return
            await self.play(hidden[:width])
            if len(self.hidden()) == len(hidden) >= TRIAL_WAVE:
                return

    def hidden(self) -> list[ComparedCase]:
        """The turns that were played, and never to the end on both versions."""
        seen = {pair.subject.case.key for pair in self.played if not pair.is_hidden}
        turns = {pair.subject.case.key: pair.subject for pair in self.played if pair.subject.case.kind == "turn"}
        return [subject for key, subject in turns.items() if key not in seen]

    def unanswered(self) -> dict[str, Case]:
        """By key, the tests and probes in which a behaviour differs, and whose replays all ended in errors."""
        cases = (pair.subject.case for difference in self._open() if difference.is_against for pair in difference.worse)
        return {case.key: case for case in cases if self._errors[case.key] >= max(2, self._plays[case.key] - 1)}

    def unsettled_by_errors(self) -> Difference | None:
        """The strongest open difference in the recorded turns, if most pairs that were to settle it got no answer."""
        turns = [pair for pair in self._follow_ups if pair.subject.case.kind == "turn"]
        if len(turns) < _FEWEST_FOLLOW_UPS or 2 * sum(pair.broke_off for pair in turns) <= len(turns):
            return None
        against = (each for each in self._open() if each.is_against)
        return max(against, key=lambda each: (each.evidence, bool(each.tool)), default=None)

    async def follow_differences(self) -> None:
        """Plays more pairs where a behaviour differs, until it is confirmed or noise explains it."""
        opening = sum(_calls(pair) for pair in self.played if pair.subject.case.kind == "turn")
        # An opening round that ran a little over leaves less. One that ran far over had more to cover.
        spent, last_rounds = min(max(opening - OPENING_CALLS, 0), FOLLOW_UP[0][0] // 2), 2
        has_retried = False
        while last_rounds:
            await self._time_again()
            blocked = bool(self.blocking())
            last_rounds -= blocked
            chosen, singled_out = self._next_round(spent, blocked)
            if not (chosen or blocked or has_retried) and self.unsettled_by_errors():
                # Chance can break most of a few pairs. An outage breaks these too.
                broken = [pair.subject for pair in self._follow_ups if pair.broke_off]
                chosen, has_retried = [*islice(cycle(broken), TRIAL_WAVE)], True
                singled_out = {subject.case.key for subject in chosen}
            if not chosen:
                return
            done = len(self.played)
            await self.play(chosen, singled_out)
            self._follow_ups += self.played[done:]
            spent += sum(map(_calls, self.played[done:]))

    async def _time_again(self) -> None:
        """Replays slow turns before they block. Conversations that overlap can share one cold start or stall."""
        difference = self.differences.get("turn_latency")
        if difference is None or self._stays_slow is not None or self.is_accepted(difference.id):
            return
        if difference.evidence >= bar(difference.alpha) and self._is_past_threshold(difference.kind):
            known, subjects = (
                len(self._measured(difference.kind)),
                [pair.subject for pair in difference.worse[-_TIMED_AGAIN:]],
            )
            await self.play(subjects, {subject.case.key for subject in subjects})
            # If errors hid the new times, the earlier ones stand.
            fresh = self._measured(difference.kind)[known:]
            self._stays_slow = difference.confirmed = not fresh or is_slower(
                fmean(before for before, _ in fresh), fmean(after for _, after in fresh), FAR_MORE
            )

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

    def _open(self) -> list[Difference]:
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
        if difference.kind == "turn_latency" and not self._stays_slow:
            return False
        if difference.kind in MEASURED:
            return self._is_past_threshold(difference.kind)
        fewest = min(BEHAVIOURS[difference.kind].fewest_cases, len(self._plays))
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
        amounts = self._measured(kind)
        return sum(before for before, _ in amounts), sum(after for _, after in amounts)

    def _measured(self, kind: str) -> list[tuple[float, float]]:
        turns = [pair for pair in self.played if pair.subject.case.kind == "turn"]
        return list(filter(None, (_amounts(kind, pair.baseline, pair.candidate) for pair in turns)))

    def best_odds(self, difference: Difference) -> float:
        return max((odds for odds, _ in self._odds_by_group(difference)), default=0.0)

    def _is_past_threshold(self, kind: str) -> bool:
        before, after = self.totals(kind)
        return after > before * (1 + (self._cost_threshold if kind == "turn_cost" else FAR_MORE))

    def _add(self, subject: ComparedCase, baseline: Observation, candidate: Observation, singled_out: bool) -> None:
        self._plays[subject.case.key] += 1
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
            self._pairs.update(subject.groups)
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
                if (
                    differing_keys(theirs, mine, choices)
                    and len(known) < 2
                    and subject.case.kind != "probe"
                    and subject.case.key in self._replayable
                ):
                    self._unsettled.append(subject)

    def _next_round(self, spent: int, blocked: bool) -> tuple[list[ComparedCase], set[str]]:
        """The cases to play next, and the keys of those that are replayed for what they have shown."""
        options = [
            (option, difference)
            for difference in self._open()
            if not (blocked and difference.evidence >= NAMING_BAR) and (option := self._where_to_look(difference))
        ]
        # A sum over all tools adds nothing while its pairs are those of one tool.
        followed = {(difference.kind, len(difference.worse)) for _, difference in options if difference.tool}
        options = [each for each in options if each[1].tool or (each[1].kind, len(each[1].worse)) not in followed]
        chosen: list[ComparedCase] = []
        singled_out: set[str] = set()
        asked: set[str] = set()
        best = max((odds for (odds, _), _ in options), default=0.0)
        for (odds, group), difference in sorted(options, key=lambda each: -each[0][0]):
            sure = odds >= STRONG_ODDS
            if (group in asked and group != _SEEN) or (not sure and (blocked or odds < best * _FAR_BEHIND)):
                continue
            asked.add(group)
            # What the baseline has never shown is rarely noise, so it is followed to the end on lower odds.
            reach = FOLLOW_UP[-1][1] if sure and self._is_unusual(difference) else odds
            for _ in range(10 if sure else 3):
                turns = self._playable(group, difference, chosen)
                if not turns:
                    break
                subject = min(turns, key=lambda each: priority(each, self._count(each, chosen), group))
                if not any(spent + 2 * subject.calls <= most and reach >= least for most, least in FOLLOW_UP):
                    break
                chosen.append(subject)
                spent += 2 * subject.calls
                singled_out |= {subject.case.key} if group == _SEEN else set()
        while self._unsettled and not blocked and spent < FOLLOW_UP[0][0]:
            chosen.append(self._unsettled.pop(0))
            spent += 2 * chosen[-1].calls
        return chosen, singled_out

    def _where_to_look(self, difference: Difference) -> tuple[float, str] | None:
        """The group in which more pairs promise most, with its odds.

        New turns come before replays of the same. The tests have all been seen, so there it is the other way round.
        """
        outlook = [
            each for each in self._odds_by_group(difference) if each[0] >= 1 and self._playable(each[1], difference)
        ]
        return max(outlook, key=lambda each: ((each[1] == _SEEN) == difference.is_in_tests, each), default=None)

    def _odds_by_group(self, difference: Difference) -> list[tuple[float, str]]:
        """The odds of a fault in each group in which the candidate alone has shown the behaviour."""
        if not difference.is_against:
            return []
        if difference.kind in MEASURED and not self._is_past_threshold(difference.kind):
            return []
        if difference.kind == "turn_latency" and self._stays_slow is False:
            return []
        worse, better = (
            Counter(group for pair in pairs if not pair.singled_out for group in pair.subject.groups)
            for pairs in (difference.worse, difference.better)
        )
        home = home_group(difference.id)
        weight = UNUSUAL if self._is_unusual(difference) or len(difference.worse) >= _HALF_WAY else 1
        # Of many small groups, one always looks bad.
        outlook = [
            (
                weight * fault_odds(self._pairs[group], count, better[group]) / (1 if home or ":" not in group else 3),
                group,
            )
            for group, count in worse.items()
            if not home or group in (home, "test", "probe", "control", "row")
        ]
        # Recorded turns have a group for each write, which is replayed as a whole. Tests have none.
        no_group = difference.is_in_tests or not home or difference.kind == "repeated_write"
        if self._is_new(difference) and self.is_general(difference) and no_group:
            seen = {pair.subject.case.key for pair in difference.worse}
            outlook.append((fault_odds(sum(self._plays[key] for key in seen), len(difference.worse), 0), _SEEN))
        return outlook

    def _is_new(self, difference: Difference) -> bool:
        return not difference.better and not any(difference.id in pair.before for pair in self.played)

    def _is_unusual(self, difference: Difference) -> bool:
        return difference.kind not in _ROUTINE and self._is_new(difference)

    def _playable(self, group: str, difference: Difference, chosen: Sequence[ComparedCase] = ()) -> list[ComparedCase]:
        """The cases of the group that have not had all their replays."""
        if group == _SEEN:
            members = list({pair.subject.case.key: pair.subject for pair in difference.worse}.values())
            members = [subject for subject in members if subject.case.key in self._replayable]
        else:
            members = self._members.get(group, [])
        if not members:
            return []
        most = min(ceil(PAIRS_A_GROUP / len(members)), MOST_PLAYS)
        return [subject for subject in members if self._count(subject, chosen) < most]

    def _count(self, subject: ComparedCase, chosen: Sequence[ComparedCase]) -> int:
        return self._plays[subject.case.key] + sum(each is subject for each in chosen)


def home_group(name: str) -> str:
    """The group of turns in which a behaviour can show, such as `write:TOOL`. Empty where it can show in all."""
    kind, _, tool = name.partition(":")
    group = BEHAVIOURS[kind].group
    return f"{group}:{tool}" if group and tool else f"{group}s" if group in ("write", "before") else group


def _calls(pair: ObservedPair) -> int:
    return pair.baseline.model_calls + pair.candidate.model_calls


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
