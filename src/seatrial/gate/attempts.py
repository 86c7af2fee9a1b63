"""Plays rounds of cases for the gate, and keeps every outcome so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from seatrial.core.verdict import CANDIDATE, Job, Outcome, Status
from seatrial.engine.case import Case


class Player(Protocol):
    async def play(self, jobs: Sequence[Job]) -> Mapping[Job, Outcome]:
        """Starts the jobs in order. A run that was stopped gives fewer outcomes than it got jobs."""


BROKE_OFF = ("error", "timeout", "rate_limited")  # the endings of a conversation that got no answer
MOST_FAILED_WAVES = 2  # of retries that all fail, after which the gate gives up


class StoppedError(Exception):
    """The run ended early, so the gate decides on what it has."""


Pair = tuple[Outcome, Outcome]  # baseline, candidate
Request = tuple[str, Case]  # a side, and the case to play on it once more


class AttemptLog:
    """Plays cases and keeps every outcome. Attempts are numbered in order, so a resumed run asks for the same jobs."""

    def __init__(self, player: Player) -> None:
        self._player = player
        self._outcomes: defaultdict[tuple[str, str], list[Outcome]] = defaultdict(list)
        self._asked: Counter[tuple[str, str]] = Counter()
        self.unanswered: dict[str, Case] = {}  # by key, the cases that an outage kept the gate from comparing

    async def play(self, requests: Iterable[Request]) -> list[Outcome]:
        """Plays one round. The outcomes come in the order of the requests."""
        jobs = []
        for side, case in requests:
            jobs.append(Job(side, case.key, self._asked[side, case.key]))
            self._asked[side, case.key] += 1
        played = await self._player.play(jobs) if jobs else {}
        outcomes = [played[job] for job in jobs if job in played]
        for outcome in outcomes:
            self._outcomes[outcome.job.side, outcome.job.case].append(outcome)
        if len(outcomes) < len(jobs):
            raise StoppedError
        return outcomes

    async def play_pairs(self, cases: Sequence[Case]) -> list[Pair]:
        """Plays each case on both sides. They take turns to go first, so that drift and warm caches hit both."""
        outcomes = await self.play(
            request
            for index, case in enumerate(cases)
            for request in [(case.against, case), (CANDIDATE, case)][:: -1 if index % 2 else 1]
        )
        return [
            (second, first) if index % 2 else (first, second)
            for index, (first, second) in enumerate(zip(outcomes[::2], outcomes[1::2], strict=True))
        ]

    async def replay_pairs(self, cases: Sequence[Case]) -> list[Pair]:
        """Plays pairs that are to settle a suspicion, and more of them while new errors hide most.

        If that does not help, their cases are `unanswered`.
        """
        working = {case.key for case in cases if not self.has_only_errors(case)}
        expected = sum(case.key in working for case in cases)
        pairs: list[Pair] = []
        failed_waves = MOST_FAILED_WAVES - 1 if self.unanswered else 0  # an outage is known already
        while failed_waves < MOST_FAILED_WAVES:
            wave = await self.play_pairs(cases)
            pairs += wave
            tried = [(case, pair) for case, pair in zip(cases, wave, strict=True) if case.key in working]
            cases = [case for case, pair in tried if any(each.status == "error" for each in pair)]
            if 2 * len(cases) <= expected:
                return pairs
            failed_waves += len(cases) == len(tried)
        self.unanswered |= {case.key: case for case in cases}
        return pairs

    def has_only_errors(self, case: Case) -> bool:
        """Whether a version has played this case and got nothing but errors."""
        sides = (CANDIDATE, case.against)
        return any(self.attempts(side, case) and self.status(side, case) == "error" for side in sides)

    def attempts(self, side: str, case: Case) -> Sequence[Outcome]:
        return self._outcomes.get((side, case.key), ())

    def count(self, side: str, case: Case, status: Status) -> int:
        return sum(outcome.status == status for outcome in self.attempts(side, case))

    def first(self, side: str, case: Case) -> Outcome | None:
        """The first attempt that gave a verdict, or else the first that was skipped, or else the last error."""
        outcomes = self.attempts(side, case)
        return _first(outcomes) if outcomes else None

    def status(self, side: str, case: Case) -> Status:
        outcome = self.first(side, case)
        return outcome.status if outcome else "error"

    def has_verdict(self, side: str, case: Case) -> bool:
        return self.status(side, case) in ("pass", "fail")

    def first_verdicts(self) -> dict[Job, Outcome]:
        """Each case's `first` on each side, as if it had been the only attempt."""
        return {Job(side, key): _first(outcomes) for (side, key), outcomes in self._outcomes.items()}

    def first_pair(self, case: Case) -> Pair | None:
        baseline, candidate = self.first(case.against, case), self.first(CANDIDATE, case)
        return (baseline, candidate) if baseline and candidate else None


def _first(outcomes: Sequence[Outcome]) -> Outcome:
    for outcome in outcomes:
        if outcome.status in ("pass", "fail"):
            return outcome
    return next((outcome for outcome in outcomes if outcome.status == "skipped"), outcomes[-1])
