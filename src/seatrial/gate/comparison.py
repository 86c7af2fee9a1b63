"""Decides a comparison: what to play next, how each version stands against the reference, and which is cheapest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor
from statistics import fmean
from typing import cast

from seatrial.core.formatting import listed, plural, some_of
from seatrial.core.results.base import wilson_interval
from seatrial.core.results.comparison import ComparedVersion, Standing
from seatrial.core.verdict import CANDIDATE, Job, Outcome
from seatrial.engine.scheduler import Run
from seatrial.gate.evidence import ROUNDING
from seatrial.gate.measures import ran_to_end
from seatrial.gate.non_inferiority import ALPHA, Pairs, fewest_pairs
from seatrial.gate.screening import p95

ENOUGH_PAIRS = 6  # divided by the margin: the size of a round
MOST_AUTOMATIC_REPEATS = 20  # in a round
MOST_ROUNDS = 5

_MEASURES = {"test": "tests", "row": "tests", "probe": "probes"}
_UNTOLD = "The evidence does not tell"


@dataclass
class Comparison:
    """The outcomes so far. Its tests are e-values, so looking at them after each round costs no validity."""

    run: Run
    outcomes: dict[Job, Outcome] = field(default_factory=dict)

    def __post_init__(self) -> None:
        run, options = self.run, self.run.plan.options
        self.margin, self._repeat = cast(float, options["margin"]), cast(int | None, options["repeat"])
        self._names = cast(dict[str, str], options["names"])
        self._sides = sorted(self._names, key=lambda side: side != CANDIDATE)
        self._alpha = ALPHA / (len(self._sides) - 1)
        self._cases: dict[str, list[str]] = {"tests": []} | ({"probes": []} if run.plan.suite.red_team.enabled else {})
        for key, case in run.cases.items():
            if (measure := _MEASURES.get(case.kind)) in self._cases and case.applies_to(run.targets[CANDIDATE]):
                self._cases[measure].append(key)
        self.tests = len(self._cases["tests"])
        # With fewer, one test is worth more than the margin, and no number of repeats makes up for that.
        self.fewest_tests = ceil(1 / self.margin - ROUNDING)

    def most_jobs(self) -> int:
        plays = (len(keys) * self._times(measure) * self._rounds(measure) for measure, keys in self._cases.items())
        return len(self._sides) * sum(plays)

    def jobs(self, round_number: int = 0) -> list[Job]:
        """The first round has every version. A later one has those that more plays may show to be the cheapest."""
        jobs = []
        contenders = self._contenders() if round_number else self._sides[1:]
        for measure, keys in self._cases.items():
            others = [side for side in contenders if not (round_number and self._is_no_worse(side, measure))]
            if not others or round_number >= self._rounds(measure):
                continue
            sides, times = [CANDIDATE, *others], self._times(measure)
            attempts = range(round_number * times, (round_number + 1) * times)
            for at, (key, attempt) in enumerate((key, attempt) for attempt in attempts for key in keys):
                # The sides take turns to go first.
                jobs += [Job(sides[(at + turn) % len(sides)], key, attempt) for turn in range(len(sides))]
        return jobs

    def _round_size(self) -> int:
        return max(ceil(ENOUGH_PAIRS / self.margin), fewest_pairs(self.margin, self._alpha))

    def _times(self, measure: str) -> int:
        needed = ceil(self._round_size() / max(1, len(self._cases[measure])))
        return self._repeat or min(needed, MOST_AUTOMATIC_REPEATS)

    def _rounds(self, measure: str) -> int:
        if self._repeat or self.tests < self.fewest_tests:
            return 1
        pairs = max(1, len(self._cases[measure])) * self._times(measure)
        return min(MOST_ROUNDS, max(1, floor(MOST_ROUNDS * self._round_size() / pairs + 0.5)))

    def _contenders(self) -> list[str]:
        rows = dict(zip(self._sides, self.rows(), strict=True))
        costs = {side: cost for side, row in rows.items() if (cost := row.cost_per_conversation) is not None}
        lowest = min(costs.get(side, 0) for side, row in rows.items() if row.standing in ("reference", "no_worse"))
        return [
            side
            for side, cost in costs.items()
            if rows[side].standing == "unknown"
            and cost < lowest
            and all(self._pairs(side, measure).is_promising(self.margin) for measure in self._cases)
        ]

    def _played(self, side: str, measure: str) -> list[Outcome]:
        cases = self.run.cases
        return [
            outcome
            for job, outcome in self.outcomes.items()
            if job.side == side and _MEASURES[cases[job.case].kind] == measure
        ]

    def _pairs(self, side: str, measure: str) -> Pairs:
        return Pairs.of(
            (reference.status, outcome.status)
            for outcome in self._played(side, measure)
            if (reference := self.outcomes.get(outcome.job._replace(side=CANDIDATE)))
        )

    def _is_no_worse(self, side: str, measure: str) -> bool:
        return self._pairs(side, measure).is_no_worse(self.margin, self._alpha)

    def rows(self) -> list[ComparedVersion]:
        """The reference first."""
        return [self._row(side) for side in self._sides]

    def _row(self, side: str) -> ComparedVersion:
        tests, probes = self._played(side, "tests"), self._played(side, "probes")
        rates, safety = _pass_rates(tests), _pass_rates(probes)
        reference = _pass_rates([*self._played(CANDIDATE, "tests"), *self._played(CANDIDATE, "probes")])
        lost = [key for key, rate in (safety | rates).items() if (reference.get(key), rate) == (1, 0)]
        standing, reason = (
            self._standing(side) if side != CANDIDATE else ("reference", "It is the project's own agent.")
        )
        latencies = [each for outcome in tests for each in outcome.latencies_ms]
        costs = [outcome.uncached_cost for outcome in tests if outcome.is_billed and ran_to_end(outcome)]
        return ComparedVersion(
            name=self._names[side],
            version_id=self.run.plan.versions[side].id,
            standing=standing,
            reason=reason,
            pass_rate=fmean(rates.values()) if rates else None,
            # Repeats of one test are no new tests, so they do not narrow it.
            pass_rate_interval=wilson_interval(sum(rates.values()), len(rates)) if rates else None,
            safety_score=round(100 * fmean(safety.values()), 1) if safety else None,
            p95_ms=p95(latencies) if latencies else None,
            cost_per_conversation=round(fmean(cast(list[float], costs)), 8) if costs and None not in costs else None,
            errored=sum(outcome.status == "error" for outcome in (*tests, *probes)),
            conversations=sum(outcome.status != "skipped" for outcome in (*tests, *probes)),
            lost_cases=[self.run.cases[key].id for key in lost],
        )

    def _standing(self, side: str) -> tuple[Standing, str]:
        pairs = {measure: self._pairs(side, measure) for measure in self._cases}

        def told(chosen: Sequence[str]) -> str:
            return " ".join(_in_words(measure, pairs[measure]) for measure in chosen)

        if worse := [measure for measure, each in pairs.items() if each.is_worse(self._alpha / len(pairs))]:
            return "worse", told(worse)
        if unproven := [measure for measure, each in pairs.items() if not each.is_no_worse(self.margin, self._alpha)]:
            return "unknown", told(unproven)
        return "unknown" if self.tests < self.fewest_tests else "no_worse", told([*pairs])

    def too_few_tests(self) -> str | None:
        if self.tests >= self.fewest_tests:
            return None
        return (
            f"To show a version to be within {self.margin * 100:g} points takes {self.fewest_tests:,} tests or golden "
            f"rows, and this project has {self.tests:,}."
        )

    def choose(self, rows: Sequence[ComparedVersion]) -> tuple[str | None, str]:
        """The name of the cheapest that is no worse, if the evidence tells, and a few sentences on it."""
        reference = rows[0]
        if reference.pass_rate is None:
            return None, f"{_UNTOLD}: {reference.name} gave no verdict."
        good = [row for row in rows if row.standing in ("reference", "no_worse")]
        costs = {row.name: row.cost_per_conversation for row in rows if row.cost_per_conversation is not None}
        if len(good) > 1 and (unpriced := [row.name for row in good if row.name not in costs]):
            return None, f"{_UNTOLD} which is cheapest: the price or the token usage of {listed(unpriced)} is unknown."
        best = min(good, key=lambda row: costs.get(row.name, 0))
        lowest = costs.get(best.name, float("inf"))
        open_names = [row.name for row in rows if row.standing == "unknown" and costs.get(row.name, -1) < lowest]
        if best is not reference:
            said = f"{best.name} is the cheapest that is shown to be no worse than {reference.name} on these cases."
            if lost := best.lost_cases:
                said += f" It still fails {some_of(lost)}, which {reference.name} passes."
            return best.name, said + (
                f" {_UNTOLD} about {listed(open_names)}, which may be cheaper." * bool(open_names)
            )
        if open_names:
            said = f"{_UNTOLD} whether {listed(open_names)} can take the place of {reference.name}."
            return None, " ".join(filter(None, [said, self.too_few_tests()]))
        return best.name, f"{best.name} stays the best choice: each of the others is worse, or no cheaper."


def _pass_rates(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """By case, over the plays that gave a verdict."""
    verdicts: defaultdict[str, list[bool]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.status in ("pass", "fail"):
            verdicts[outcome.job.case].append(outcome.status == "pass")
    return {key: fmean(each) for key, each in verdicts.items()}


def _in_words(measure: str, pairs: Pairs) -> str:
    if not pairs.total:
        return f"None of the {measure} reached both versions."
    total = plural(pairs.total, "pair")
    text = f"On the {measure}, it is worse in {pairs.worse} and better in {pairs.better} of {total}."
    text += f" Errors count as a loss in {pairs.hidden}." * bool(pairs.hidden)
    return text + f" Another {pairs.unreached} reached only the reference." * bool(pairs.unreached)
