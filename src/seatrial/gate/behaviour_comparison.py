"""Compares the behaviours of two versions in pairs of conversations: further where one leans, and no further elsewhere.

Given the same outcomes it asks for the same jobs, so a killed run can resume. See docs/traffic.md.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, exp, log
from statistics import fmean
from typing import NamedTuple

from seatrial.core.results.soak import NOTICEABLE_MS
from seatrial.core.verdict import Evidence
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.behaviours import ABOUT_A_TOOL, BEHAVIOURS, MEASURED, Conduct, Subject, differing_keys, shown
from seatrial.gate.evidence import bar, broad_evidence, is_slower

OPENING_CALLS = 440  # for both versions together, by what the turns took when they were recorded
# The model calls that may follow the opening round, and the odds that a lean needs to spend them.
# Noise hardly ever reaches the last odds, so an unchanged agent stays within 700 calls.
STRONG_ODDS = 25.0
FOLLOWING = ((140, 1.0), (200, 3.0), (240, STRONG_ODDS), (1500, 150.0))
PAIRS_A_GROUP = 140  # a small group's turns are replayed until it has about so many pairs
MOST_PLAYS = 30
DEAR_TURN = 5  # model calls
UNUSUAL = 4  # the odds count so many times if the baseline has never shown it, or it is half way to the bar
_HALF_WAY = 9  # pairs
_TIMED_AGAIN = 16  # pairs
DEARER = 0.5  # by this share, unless the user sets a threshold
NAMING_BAR = bar(0.01)  # for further behaviours of a candidate that is blocked already
TRIAL_WAVE = 8  # pairs; retries are tried on this many first, so an outage does not repeat the run

# The pairs that the opening round wants from each kind of group. The rest of its calls go to `any`.
_QUOTAS = {"write": 7, "before": 5, "handoff": 5, "before_handoff": 2, "amount": 8, "link": 5, "tool_error": 4}
_QUOTAS |= {"first": 8, "last": 4, "after_write": 4, "refusal": 7, "read": 1}
_SURE_PASSES = 3  # each write gets these pairs, however many tools there are
_ROUTINE = ("fewer_writes", "more_writes", "invented_argument")  # like versions differ in these
_FAR_BEHIND = 0.25  # a weak lean with a smaller share of the best odds waits for a later round
_SEEN = "seen"  # the group of the cases in which a behaviour has shown

Observe = Callable[[Sequence[tuple[Subject, Pair]]], Awaitable[list[tuple[Conduct, Conduct]]]]


class Played(NamedTuple):
    """One pair of conversations, and the behaviours that each side showed."""

    subject: Subject
    baseline: Conduct
    candidate: Conduct
    before: dict[str, Evidence]
    after: dict[str, Evidence]
    singled_out: bool  # the case was replayed for what it had shown, so it says little about its groups

    @property
    def is_hidden(self) -> bool:
        """Whether an error hides it. A candidate that answers where the baseline loops or rambles is not worse."""
        before = self.baseline.outcome
        own_fault = before is not None and before.ending in ("cut_off", "tool_loop", "filtered", "completed")
        return bool(self.candidate.unknown or (self.baseline.unknown and not own_fault))


@dataclass
class Lean:
    """The pairs in which only one version showed a behaviour."""

    id: str
    alpha: float
    worse: list[Played] = field(default_factory=list)
    better: list[Played] = field(default_factory=list)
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
    def is_in_tests(self) -> bool:
        """Whether it has shown only in tests, rows and probes, and in no recorded turn."""
        return all(pair.subject.case.kind != "turn" for pair in self.worse)

    def cases(self) -> tuple[int, int]:
        """In how many different cases the candidate showed it more often than the baseline, and less often."""
        net = Counter(pair.subject.case.key for pair in self.worse)
        net.subtract(pair.subject.case.key for pair in self.better)
        return sum(count > 0 for count in net.values()), sum(count < 0 for count in net.values())


def opening_round(subjects: Sequence[Subject]) -> list[Subject]:
    """The turns to play first: some of each group, and rare writes more than once, within `OPENING_CALLS`."""
    members = _by_group(subjects)
    plays: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    chosen: list[Subject] = []
    calls = 0

    def add(subject: Subject) -> None:
        nonlocal calls
        chosen.append(subject)
        plays[subject.case.key] += 1
        covered.update(group for group in subject.groups if not _shows_less(subject, group))
        calls += 2 * subject.calls

    for number in range(max(_QUOTAS.values())):
        for group, turns in members.items():
            kind = group.partition(":")[0]
            affordable = calls < OPENING_CALLS * 0.9 or (kind in ("write", "before") and number < _SURE_PASSES)
            if covered[group] <= number < _QUOTAS.get(kind, 0) and affordable:
                subject = min(turns, key=lambda each: _priority(each, plays[each.case.key], group))
                if not plays[subject.case.key] or kind in ("write", "before", "handoff"):
                    add(subject)
    for wanted in (1, 2):  # a small recording is played twice
        for subject in members.get("any", ()):
            if plays[subject.case.key] < wanted and calls + 2 * subject.calls <= OPENING_CALLS:
                add(subject)
    return chosen


def _priority(subject: Subject, plays: int, group: str) -> tuple[int, int]:
    """The lowest is played next. A cheap turn gives more pairs for the calls."""
    return plays + 2 * _shows_less(subject, group) + (
        subject.calls > DEAR_TURN
    ), subject.calls if ":" in group else subject.calls > DEAR_TURN


def _shows_less(subject: Subject, group: str) -> bool:
    """Whether the recorded write failed, or the turn before a write holds another write."""
    kind = group.partition(":")[0]
    return (kind == "write" and "tool_error" in subject.groups) or (kind == "before" and "writes" in subject.groups)


def _by_group(subjects: Iterable[Subject]) -> dict[str, list[Subject]]:
    members: defaultdict[str, list[Subject]] = defaultdict(list)
    # Keys are digests. Read backwards, their order says nothing about how the sample was drawn.
    for subject in sorted(subjects, key=lambda each: each.case.key[::-1]):
        for group in subject.groups:
            members[group].append(subject)
    return dict(sorted(members.items(), key=lambda pair: (len(pair[1]), pair[0])))


# How often two like versions disagree each way, and how often a fault may show: each with its weight.
_NOISE = ((0.3, 0.005), (0.3, 0.03), (0.25, 0.08), (0.15, 0.2))
_FAULTS = ((0.15, 0.95), (0.4, 0.6), (0.35, 0.25), (0.1, 0.08))


@lru_cache(maxsize=4096)
def fault_odds(pairs: int, worse: int, better: int) -> float:
    """The odds of a fault against noise, in one group of turns. They say where to look, and never block."""

    def fit(noise: float, rate: float) -> float:
        up, down = noise + rate * (1 - noise) * (1 - noise), noise * (1 - rate)
        return worse * log(up) + better * log(down) + (pairs - worse - better) * log(max(1 - up - down, 1e-3))

    fits = {(noise, rate): fit(noise, rate) for _, noise in _NOISE for rate in (0, *(rate for _, rate in _FAULTS))}
    top = max(fits.values())
    calm = sum(weight * exp(fits[noise, 0] - top) for weight, noise in _NOISE)
    faulty = sum(one * other * exp(fits[noise, rate] - top) for one, noise in _NOISE for other, rate in _FAULTS)
    return faulty / max(calm, 1e-300)


class BehaviourComparison:
    def __init__(
        self,
        subjects: Sequence[Subject],
        attempts: AttemptLog,
        observe: Observe,
        accepted: Mapping[str, str],  # a behaviour's id or kind, and the id that the user gave
        cost_threshold: float = DEARER,
    ) -> None:
        self.subjects, self.accepted, self.cost_threshold = subjects, accepted, cost_threshold
        self.played: list[Played] = []
        self.leans: dict[str, Lean] = {}
        self.flipped: dict[str, Case] = {}  # tests and probes that the candidate alone failed in a replay
        self._attempts, self._observe = attempts, observe
        self._members = _by_group(subjects)
        self._replayable = {subject.case.key for subject in subjects}
        self._plays: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()  # by test or probe, the pairs that had one
        self._pairs: Counter[str] = Counter()  # by group, without those that were singled out
        self._replies: dict[str, Subject] = {}
        self._shares = 20
        self._stays_slow: bool | None = None  # None until slow turns have been timed again
        self._unsettled: list[Subject] = []  # their arguments differed, and there was nothing yet to hold them to

    def allow(self, subjects: Sequence[Subject]) -> None:
        """Adds cases that may be replayed."""
        self.subjects = [*self.subjects, *subjects]
        self._members = _by_group(self.subjects)
        self._replayable.update(subject.case.key for subject in subjects)

    async def take_in(self, pairs: Sequence[tuple[Subject, Pair]], singled_out: Collection[str] = ()) -> None:
        """Adds pairs that have been played, in order."""
        for (subject, _), (baseline, candidate) in zip(pairs, await self._observe(pairs), strict=True):
            self._add(subject, baseline, candidate, subject.case.key in singled_out)
        for lean in self.leans.values():
            lean.confirmed = lean.confirmed or (lean.evidence >= bar(lean.alpha) and self.is_general(lean))

    async def play(self, subjects: Sequence[Subject], singled_out: Collection[str] = ()) -> None:
        pairs = await self._attempts.play_pairs([subject.case for subject in subjects])
        await self.take_in(list(zip(subjects, pairs, strict=True)), singled_out)

    async def retry_errors(self) -> None:
        """Plays once or twice more the turns that errors have hidden, while that heals any."""
        for width in (TRIAL_WAVE, None, None):
            hidden = self.hidden()
            if not hidden or self.blocking():
                return
            await self.play(hidden[:width])
            if len(self.hidden()) == len(hidden):
                return

    def hidden(self) -> list[Subject]:
        """The turns that were played, and never to the end on both versions."""
        seen = {pair.subject.case.key for pair in self.played if not pair.is_hidden}
        turns = {pair.subject.case.key: pair.subject for pair in self.played if pair.subject.case.kind == "turn"}
        return [subject for key, subject in turns.items() if key not in seen]

    def unanswered(self) -> dict[str, Case]:
        """By key, the tests and probes in which a behaviour leans, and whose replays all ended in errors."""
        leans = (lean for lean in self.leans.values() if not lean.confirmed and not self.is_accepted(lean.id))
        cases = (pair.subject.case for lean in leans if len(lean.worse) > len(lean.better) for pair in lean.worse)
        return {case.key: case for case in cases if self._errors[case.key] >= max(2, self._plays[case.key] - 1)}

    async def follow_leans(self) -> None:
        """Plays more pairs where a behaviour leans, until it is confirmed or noise explains it."""
        opening = sum(_calls(pair) for pair in self.played if pair.subject.case.kind == "turn")
        # An opening round that ran a little over leaves less. One that ran far over had more to cover.
        spent, last_rounds = min(max(opening - OPENING_CALLS, 0), FOLLOWING[0][0] // 2), 2
        while last_rounds:
            await self._time_again()
            blocked = bool(self.blocking())
            last_rounds -= blocked
            chosen, singled_out = self._next_round(spent, blocked)
            if not chosen:
                return
            done = len(self.played)
            await self.play(chosen, singled_out)
            spent += sum(map(_calls, self.played[done:]))

    async def _time_again(self) -> None:
        """Replays slow turns before they block. Conversations that overlap can share one cold start or stall."""
        lean = self.leans.get("turn_latency")
        if lean is None or self._stays_slow is not None or self.is_accepted(lean.id):
            return
        if lean.evidence >= bar(lean.alpha) and self._is_past_threshold(lean.kind):
            known, subjects = len(self._measured(lean.kind)), [pair.subject for pair in lean.worse[-_TIMED_AGAIN:]]
            await self.play(subjects, {subject.case.key for subject in subjects})
            # If errors hid the new times, the earlier ones stand.
            fresh = self._measured(lean.kind)[known:]
            self._stays_slow = lean.confirmed = not fresh or is_slower(
                fmean(before for before, _ in fresh), fmean(after for _, after in fresh), DEARER
            )

    def next_share(self) -> float:
        """A part of the alpha budget. The parts never add up to more than the whole, however many are asked for."""
        self._shares += 1
        return alpha_budget.BEHAVIOUR * 21 / (self._shares * (self._shares + 1))

    def blocking(self) -> list[Lean]:
        return [lean for lean in self.leans.values() if lean.confirmed and not self.is_accepted(lean.id)]

    def is_accepted(self, name: str) -> bool:
        return name in self.accepted or name.partition(":")[0] in self.accepted

    def is_general(self, lean: Lean) -> bool:
        """Whether it shows in enough different cases. Replays of one odd turn prove nothing about the agent."""
        worse, better = lean.cases()
        if lean.kind == "turn_latency" and not self._stays_slow:
            return False
        if lean.kind in MEASURED:
            return self._is_past_threshold(lean.kind)
        return worse - 2 * better >= min(BEHAVIOURS[lean.kind].fewest_cases, len(self._plays))

    def totals(self, kind: str) -> tuple[float, float]:
        """What the recorded turns took on each version: dollars or tokens, model calls, or time."""
        amounts = self._measured(kind)
        return sum(before for before, _ in amounts), sum(after for _, after in amounts)

    def _measured(self, kind: str) -> list[tuple[float, float]]:
        turns = [pair for pair in self.played if pair.subject.case.kind == "turn"]
        return list(filter(None, (_amounts(kind, pair.baseline, pair.candidate) for pair in turns)))

    def best_odds(self, lean: Lean) -> float:
        return max((odds for odds, _ in self._outlook(lean)), default=0.0)

    def _is_past_threshold(self, kind: str) -> bool:
        before, after = self.totals(kind)
        return after > before * (1 + (self.cost_threshold if kind == "turn_cost" else DEARER))

    def _add(self, subject: Subject, baseline: Conduct, candidate: Conduct, singled_out: bool) -> None:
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
                side, conduct = (after, candidate) if amounts[1] > amounts[0] else (before, baseline)
                side[kind] = Evidence(BEHAVIOURS[kind].sentence, conduct.last)
        for side in (before, after):
            # A fault in every tool shows sooner in their sum.
            side.update({name.partition(":")[0]: each for name, each in side.items() if self._is_summed(name)})
        pair = Played(subject, baseline, candidate, before, after, singled_out)
        self.played.append(pair)
        if not singled_out and (after or not pair.is_hidden):
            self._pairs.update(subject.groups)
        for name in sorted(before.keys() ^ after.keys()):
            if name not in self.leans:
                self.leans[name] = Lean(name, self.next_share())
            (self.leans[name].worse if name in after else self.leans[name].better).append(pair)
        self._remember(pair)

    def _is_summed(self, name: str) -> bool:
        return name.partition(":")[0] in ABOUT_A_TOOL and name not in self.accepted

    def _remember(self, pair: Played) -> None:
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

    def _next_round(self, spent: int, blocked: bool) -> tuple[list[Subject], set[str]]:
        open_leans = (lean for lean in self.leans.values() if not lean.confirmed and not self.is_accepted(lean.id))
        options = [
            (option, lean)
            for lean in open_leans
            if not (blocked and lean.evidence >= NAMING_BAR) and (option := self._where_to_look(lean))
        ]
        # A sum over all tools adds nothing while its pairs are those of one tool.
        followed = {(lean.kind, len(lean.worse)) for _, lean in options if lean.tool}
        options = [each for each in options if each[1].tool or (each[1].kind, len(each[1].worse)) not in followed]
        chosen: list[Subject] = []
        singled_out: set[str] = set()
        asked: set[str] = set()
        best = max((odds for (odds, _), _ in options), default=0.0)
        for (odds, group), lean in sorted(options, key=lambda each: -each[0][0]):
            sure = odds >= STRONG_ODDS
            if (group in asked and group != _SEEN) or (not sure and (blocked or odds < best * _FAR_BEHIND)):
                continue
            asked.add(group)
            # What the baseline has never shown is rarely noise, so it is followed to the end on lower odds.
            reach = FOLLOWING[-1][1] if sure and self._is_unusual(lean) else odds
            for _ in range(10 if sure else 3):
                turns = self._playable(group, lean, chosen)
                if not turns:
                    break
                subject = min(turns, key=lambda each: _priority(each, self._count(each, chosen), group))
                if not any(spent + 2 * subject.calls <= most and reach >= least for most, least in FOLLOWING):
                    break
                chosen.append(subject)
                spent += 2 * subject.calls
                singled_out |= {subject.case.key} if group == _SEEN else set()
        while self._unsettled and not blocked and spent < FOLLOWING[0][0]:
            chosen.append(self._unsettled.pop(0))
            spent += 2 * chosen[-1].calls
        return chosen, singled_out

    def _where_to_look(self, lean: Lean) -> tuple[float, str] | None:
        """The group in which more pairs promise most, with its odds.

        New turns come before replays of the same. The tests have all been seen, so there it is the other way round.
        """
        outlook = [each for each in self._outlook(lean) if each[0] >= 1 and self._playable(each[1], lean)]
        return max(outlook, key=lambda each: ((each[1] == _SEEN) == lean.is_in_tests, each), default=None)

    def _outlook(self, lean: Lean) -> list[tuple[float, str]]:
        if len(lean.worse) <= len(lean.better):
            return []
        if lean.kind in MEASURED and not self._is_past_threshold(lean.kind):
            return []
        if lean.kind == "turn_latency" and self._stays_slow is False:
            return []
        worse, better = (
            Counter(group for pair in pairs if not pair.singled_out for group in pair.subject.groups)
            for pairs in (lean.worse, lean.better)
        )
        home = home_group(lean.id)
        weight = UNUSUAL if self._is_unusual(lean) or len(lean.worse) >= _HALF_WAY else 1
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
        no_group = lean.is_in_tests or not home or lean.kind == "repeated_write"
        if self._is_new(lean) and self.is_general(lean) and no_group:
            seen = {pair.subject.case.key for pair in lean.worse}
            outlook.append((fault_odds(sum(self._plays[key] for key in seen), len(lean.worse), 0), _SEEN))
        return outlook

    def _is_new(self, lean: Lean) -> bool:
        return not lean.better and not any(lean.id in pair.before for pair in self.played)

    def _is_unusual(self, lean: Lean) -> bool:
        return lean.kind not in _ROUTINE and self._is_new(lean)

    def _playable(self, group: str, lean: Lean, chosen: Sequence[Subject] = ()) -> list[Subject]:
        if group == _SEEN:
            members = list({pair.subject.case.key: pair.subject for pair in lean.worse}.values())
            members = [subject for subject in members if subject.case.key in self._replayable]
        else:
            members = self._members.get(group, [])
        if not members:
            return []
        most = min(ceil(PAIRS_A_GROUP / len(members)), MOST_PLAYS)
        return [subject for subject in members if self._count(subject, chosen) < most]

    def _count(self, subject: Subject, chosen: Sequence[Subject]) -> int:
        return self._plays[subject.case.key] + sum(each is subject for each in chosen)


def home_group(name: str) -> str:
    """The group of turns in which a behaviour can show, such as `write:TOOL`. Empty where it can show in all."""
    kind, _, tool = name.partition(":")
    group = BEHAVIOURS[kind].group
    return f"{group}:{tool}" if group and tool else f"{group}s" if group in ("write", "before") else group


def _calls(pair: Played) -> int:
    return pair.baseline.model_calls + pair.candidate.model_calls


def _differ(kind: str, before: float, after: float) -> bool:
    return abs(after - before) >= NOTICEABLE_MS if kind == "turn_latency" else before != after


def _amounts(kind: str, baseline: Conduct, candidate: Conduct) -> tuple[float, float] | None:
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
