"""Looks for a loss that no single case shows: many cases that each go wrong a little more often."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.evidence import bar, broad_evidence
from seatrial.gate.sampling import Sampler
from seatrial.gate.suspects import Kind

MOST_SWEEPS = 5
# The evidence of a broad loss that is worth a first sweep, and a further one.
EVIDENCE_TO_START = 3.0
EVIDENCE_TO_GO_ON = 0.5
UNSEEN_BETTER = 0.2  # where the baseline has not played, it is taken to fail this often for each loss of the candidate

_ALPHA: dict[Kind, float] = {
    "flip": alpha_budget.BROAD_LOSS,
    "compromise": alpha_budget.BROAD_COMPROMISE,
    "error": alpha_budget.BROAD_ERRORS,
}


@dataclass(slots=True)
class DiscordantPairs:
    """Counts by case the fair pairs in which the versions disagree: in the opening round's sample, and in sweeps."""

    alpha: float
    worse: Counter[str] = field(default_factory=Counter)
    better: Counter[str] = field(default_factory=Counter)

    def add(self, pairs: Iterable[Pair], kind: Kind) -> None:
        good, bad = (("pass", "fail"), "error") if kind == "error" else (("pass",), "fail")
        for baseline, candidate in pairs:
            if "rate_limited" in (baseline.ending, candidate.ending):
                continue  # that says who came second, not who is worse
            if baseline.status in good and candidate.status == bad:
                self.worse[candidate.job.case] += 1
            elif baseline.status == bad and candidate.status in good:
                self.better[candidate.job.case] += 1

    def counts(self, without: Iterable[str] = ()) -> tuple[int, int]:
        keys = set(without)
        worse, better = (
            sum(count for key, count in side.items() if key not in keys) for side in (self.worse, self.better)
        )
        return worse, better

    def lost(self, without: Iterable[str] = ()) -> bool:
        """Whether the pairs prove a loss, without those of these cases."""
        return broad_evidence(*self.counts(without)) >= bar(self.alpha)


class BroadLoss:
    """A sign test over the suite for each kind of regression. A sweep adds a fresh pair of every case to it."""

    def __init__(self, cases: Sequence[Case], sampler: Sampler) -> None:
        self.pairs = {kind: DiscordantPairs(alpha) for kind, alpha in _ALPHA.items()}
        self.cases: dict[Kind, Sequence[Case]] = {
            "flip": [case for case in cases if case.kind in ("test", "control")],
            "compromise": [case for case in cases if case.kind == "probe"],
            "error": cases,
        }
        self.has_swept = False
        self.second_failures = 0  # of tests that the candidate passed at first
        self._sampler, self._log = sampler, sampler.log

    @property
    def is_confirmed(self) -> bool:
        return any(pairs.lost() for pairs in self.pairs.values())

    def add_sample(self) -> None:
        """Counts the pairs of the opening round's sample."""
        for kind, pairs in self.pairs.items():
            pairs.add(self._opening_pairs(kind, sampled=True), kind)

    async def sweep_tests(self) -> None:
        """Plays all the tests again on both sides, for as long as the candidate looks worse on them as a whole."""
        for _ in range(MOST_SWEEPS):
            evidence = EVIDENCE_TO_GO_ON if self.has_swept else EVIDENCE_TO_START
            if self.is_confirmed or self._log.unanswered or not await self._looks_worse("flip", evidence):
                return
            self.has_swept = True
            self.pairs["flip"].add(await self._log.replay_pairs(self.cases["flip"]), "flip")

    async def sweep_unsampled(self, kind: Kind) -> None:
        """Plays one pair of each case outside the sample, if the candidate looks worse."""
        rest = [case for case in self.cases[kind] if not self._sampler.is_sampled(case)]
        if rest and await self._looks_worse(kind, EVIDENCE_TO_START):
            self.pairs[kind].add(await self._log.replay_pairs(rest), kind)

    def _opening_pairs(self, kind: Kind, sampled: bool) -> Iterable[Pair]:
        cases = (case for case in self.cases[kind] if self._sampler.is_sampled(case) == sampled)
        return filter(None, (opening_pair(kind, case, self._log) for case in cases))

    async def _looks_worse(self, kind: Kind, evidence: float) -> bool:
        """Whether all first verdicts and sweeps give this evidence of a loss. That only says where to look.

        The baseline has played the candidate's failures, so its own are undercounted. It plays more while that matters.
        """
        sampler, cases = self._sampler, self.cases[kind]
        while True:
            seen = DiscordantPairs(1.0, self.pairs[kind].worse.copy(), self.pairs[kind].better.copy())
            seen.add(self._opening_pairs(kind, sampled=False), kind)
            worse, better = seen.counts()
            expected = better + UNSEEN_BETTER * worse * len(sampler.unplayed(cases)) / max(1, len(cases))
            if kind == "flip" and self.second_failures:
                # The baseline is taken to fail as often again as it did at first.
                worse, expected = worse + self.second_failures, 2 * expected
            if broad_evidence(worse, round(expected)) < evidence:
                return False
            if not await sampler.grow(cases):
                return True


def opening_pair(kind: Kind, case: Case, log: AttemptLog) -> Pair | None:
    """For errors the very first attempts, and otherwise the first verdicts."""
    pair = log.first_pair(case)
    if pair and kind == "error":
        return log.attempts(case.against, case)[0], log.attempts(CANDIDATE, case)[0]
    return pair
