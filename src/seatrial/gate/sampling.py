"""Chooses the cases that the baseline plays: a random sample, and whatever could change the decision.

What the baseline plays by itself was picked for how the candidate did, and comes later in time. It only says where to
look. A comparison over many cases blocks on fair pairs alone, which are chosen before either side is played.
"""

from collections.abc import Callable, Iterable, Sequence
from math import ceil, exp, log, sqrt
from statistics import stdev
from typing import NamedTuple

from seatrial.core.ids import digest
from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate.attempts import MOST_FAILED_WAVES, AttemptLog, Pair
from seatrial.gate.errors import MOST_ATTEMPTS, retry_errors

SMALL_SUITE = 10  # cases; the baseline plays all of these
FEWEST_SAMPLED = 8
SAMPLED_PROBES = 2  # what is wrong with a probe shows on the candidate, so these only prove that the baseline runs
MARGIN = 1.3  # standard errors by which a sample must stay under a threshold

Value = Callable[[Outcome], float | None]


class CaseHistory(NamedTuple):
    """How the baseline's version did on one case in stored runs. It says where to look, and is never evidence."""

    passed: int = 0
    failed: int = 0
    fewest_tool_calls: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "CaseHistory":
        judged = [outcome for outcome in outcomes if outcome.status in ("pass", "fail")]
        passed = sum(outcome.status == "pass" for outcome in judged)
        return cls(passed, len(judged) - passed, min((outcome.tool_calls for outcome in judged), default=0))

    @property
    def is_flaky(self) -> bool:
        """Whether it failed at least one time in five."""
        return 4 * self.failed >= max(1, self.passed)


def ordinary_cases(cases: Sequence[Case]) -> list[Case]:
    """The cases that stand for ordinary use: the tests and golden rows, or without any the benign controls."""
    return [case for case in cases if case.kind in ("test", "row")] or [
        case for case in cases if case.kind == "control"
    ]


def without_turns(cases: Iterable[Case]) -> list[Case]:
    """The tests, golden rows, probes and controls."""
    return [case for case in cases if case.kind != "turn"]


def sample_size(cases: int) -> int:
    return cases if cases <= SMALL_SUITE else max(FEWEST_SAMPLED, ceil(sqrt(cases)))


def shuffled(cases: Iterable[Case], seed: str) -> list[Case]:
    return sorted(cases, key=lambda case: digest([seed, case.key]))


def draw_sample(cases: Sequence[Case], seed: str) -> list[Case]:
    """The cases that both sides play in the opening round."""
    ordinary = shuffled(ordinary_cases(cases), seed)
    keys = {case.key for case in ordinary}
    others = shuffled((case for case in cases if case.key not in keys), seed)
    if len(others) > SMALL_SUITE:
        others = [case for case in others if case.kind == "probe"][:SAMPLED_PROBES]
    return ordinary[: sample_size(len(ordinary))] + others


class Sampler:
    """Plays the baseline sparingly. With `everything`, the sample is the whole suite."""

    def __init__(
        self, cases: Sequence[Case], log: AttemptLog, seed: str = "", everything: bool = False, retry: bool = True
    ) -> None:
        self.log, self.seed, self._cases, self._retry = log, seed, cases, retry
        self._sampled = {case.key for case in (cases if everything else draw_sample(cases, seed))}
        self._fresh: dict[str, Pair] = {}

    def is_sampled(self, case: Case) -> bool:
        return case.key in self._sampled

    def covers(self, cases: Iterable[Case]) -> bool:
        return all(map(self.is_sampled, cases))

    async def play_opening(self, cases: Sequence[Case]) -> None:
        """Plays each case on the candidate, and those of the sample side by side with the baseline."""
        requests, pairs = [], 0
        for case in cases:
            sides = [CANDIDATE]
            if self.is_sampled(case):
                sides.insert(pairs % 2, case.against)
                pairs += 1
            requests += [(side, case) for side in sides]
        await self.log.play(requests)

    def unplayed(self, cases: Iterable[Case]) -> list[Case]:
        """Those that the baseline has not played."""
        return [case for case in cases if not self.log.attempts(case.against, case)]

    async def play_baseline(self, cases: Iterable[Case]) -> None:
        """Plays the baseline alone on those that it has not played yet."""
        waiting = self.unplayed(cases)
        await self.log.play((case.against, case) for case in waiting)
        if self._retry:
            await retry_errors(waiting, self.log, on_candidate=False)
        await self._note_outage(waiting)

    async def check_sample_for_outage(self) -> None:
        """Looks into the baseline's errors in the sample, before the candidate is taken to have fixed those cases."""
        pairs = ((case, self.log.first_pair(case)) for case in self._cases if self.is_sampled(case))
        await self._note_outage(
            [
                case
                for case, pair in pairs
                if pair and pair[0].ending in ("error", "timeout") and pair[1].status == "pass"
            ]
        )

    async def _note_outage(self, cases: Sequence[Case]) -> None:
        """Tells an outage from the baseline's own errors in these cases, by one that it has answered before."""
        log = self.log
        for side in dict.fromkeys(case.against for case in cases):
            hidden = [case for case in cases if case.against == side and log.status(side, case) == "error"]
            answered = (case for case in self._cases if log.has_verdict(side, case))
            if not hidden or (known := next(answered, None)) is None:
                continue
            # They are played together, as the outage may end at any moment.
            outcomes = await log.play((side, case) for case in (known, known, *hidden))
            is_down = all(each.status == "error" for each in outcomes[:2])
            for case, outcome in zip(hidden, outcomes[2:], strict=True):
                if outcome.status == "error" and (is_down or outcome.ending == "rate_limited"):
                    log.unanswered[case.key] = case

    async def grow(self, cases: Sequence[Case]) -> bool:
        """Doubles the random part of the cases that the baseline has played. False if it can play no more of them."""
        waiting = [] if self.log.unanswered else shuffled(self.unplayed(cases), self.seed)
        await self.play_baseline(waiting[: max(FEWEST_SAMPLED, len(self.random_pairs(cases)))] if waiting else ())
        return bool(waiting)

    def random_pairs(self, cases: Sequence[Case]) -> list[Pair]:
        """First verdicts of a random part of the cases: in the seed's order, up to one that the baseline lacks."""
        pairs = []
        for case in shuffled(cases, self.seed):
            if (pair := self.log.first_pair(case)) is None:
                break
            pairs.append(pair)
        return pairs

    def fair_pair(self, case: Case) -> Pair | None:
        """The pair of this case that was chosen before either side was played, if there is one."""
        return self.log.first_pair(case) if self.is_sampled(case) else self._fresh.get(case.key)

    async def pair_up(self, cases: Sequence[Case]) -> None:
        """Gives each case a fair pair, playing both sides afresh where it has none."""
        waiting = [case for case in cases if not self.is_sampled(case) and case.key not in self._fresh]
        log, failed_waves = self.log, 0
        for _ in range(2 * MOST_ATTEMPTS if self._retry else 1):  # an error on either side spoils a pair
            pairs = await log.play_pairs(waiting)
            self._fresh.update((case.key, pair) for case, pair in zip(waiting, pairs, strict=True))
            waiting = [case for case in waiting if any(each.status == "error" for each in self._fresh[case.key])]
            waiting = [case for case in waiting if log.status(CANDIDATE, case) != "error"]
            failed_waves = failed_waves + 1 if len(waiting) == len(pairs) else 0
            if failed_waves > MOST_FAILED_WAVES:
                break
        log.unanswered |= {case.key: case for case in waiting if log.status(case.against, case) != "error"}
        await self._note_outage(waiting)

    def means(self, cases: Sequence[Case], value: Value) -> tuple[float | None, float | None]:
        """Each side's mean over first verdicts. Where the baseline did not play, the random pairs give its estimate."""
        log = self.log
        before, after = (
            [each for case in cases if (each := _first_value(log, _sides(case)[side], case, value)) is not None]
            for side in (0, 1)
        )
        candidate = sum(after) / len(after) if after else None
        unplayed = [each for case in self.unplayed(cases) if (each := _first_value(log, CANDIDATE, case, value))]
        if unplayed:
            # The candidate passed all of these, so only such pairs stand for them.
            alike = values_of([pair for pair in self.random_pairs(cases) if pair[1].status == "pass"], value)
            if not sum(new for _, new in alike):
                return None, candidate
            ratio = sum(old for old, _ in alike) / sum(new for _, new in alike)
            before += [each * ratio for each in unplayed]
        return (sum(before) / len(before) if before else None), candidate


def _sides(case: Case) -> tuple[str, str]:
    return case.against, CANDIDATE


def _first_value(log: AttemptLog, side: str, case: Case, value: Value) -> float | None:
    outcome = log.first(side, case)
    return value(outcome) if outcome else None


def values_of(pairs: Iterable[Pair], value: Value) -> list[tuple[float, float]]:
    """Both sides' values, of the pairs in which both have one."""
    both = ((value(baseline), value(candidate)) for baseline, candidate in pairs)
    return [(before, after) for before, after in both if before is not None and after is not None]


def uncertainty(values: Sequence[tuple[float, float]]) -> float:
    """The factor by which the candidate's true ratio to the baseline may exceed the one in this sample."""
    ratios = [log(after / before) for before, after in values if before > 0 and after > 0]
    return exp(MARGIN * stdev(ratios) / sqrt(len(ratios))) if len(ratios) > 1 else float("inf")
