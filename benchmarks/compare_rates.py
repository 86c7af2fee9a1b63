"""How often `seatrial compare` names a cheaper model, and how often its interval holds the true pass rate.

    python benchmarks/compare_rates.py

It runs the comparison's own code with default settings, and draws each conversation's outcome at random.
"""

import argparse
import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from types import SimpleNamespace
from typing import cast

from seatrial.core.meter import Meter
from seatrial.core.verdict import CANDIDATE, Job, Outcome, Status, Verdict
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.service.comparison import MARGIN, compare_versions

Chances = Callable[[Random], tuple[float, float]]  # that the reference and the cheaper model pass a new test


@dataclass(frozen=True)
class Scenario:
    name: str
    chances: Chances
    true_rate: float  # the cheaper model's, over all tests that could be drawn
    tests: int = 50
    errors: float = 0.0  # the share of the cheaper model's conversations
    errors_replace_failures: bool = False
    price: float | None = 1.0  # the reference's is 2


def breaks(share: float) -> Chances:
    return lambda random: (1.0, float(random.random() >= share))


SCENARIOS = (
    Scenario("equal and steady", lambda _: (1, 1), 1),
    Scenario("equal, both pass 97%", lambda _: (0.97, 0.97), 0.97),
    Scenario("equal, both pass 90%", lambda _: (0.9, 0.9), 0.9),
    Scenario("loses the margin: 100% against 95%", lambda _: (1, 0.95), 0.95),
    Scenario("loses the margin: 90% against 85%", lambda _: (0.9, 0.85), 0.85),
    Scenario("loses twice the margin: 90% against 80%", lambda _: (0.9, 0.8), 0.8),
    Scenario("errors in 5% of conversations", lambda _: (1, 1), 1, errors=0.05),
    Scenario("errors in 30% of conversations", lambda _: (1, 1), 1, errors=0.3),
    Scenario(
        "errors on the 30% of tests that the reference fails",
        lambda random: (chance := float(random.random() >= 0.3), chance),
        1,
        errors_replace_failures=True,
    ),
    Scenario("equal, with no price", lambda _: (1, 1), 1, price=None),
    *(Scenario(f"always fails 20% of requests; {n} tests", breaks(0.2), 0.8, tests=n) for n in (3, 6, 20, 50)),
)


def simulated_run(scenario: Scenario, random: Random) -> Run:
    chances = {str(number): scenario.chances(random) for number in range(scenario.tests)}

    def outcome(job: Job) -> Outcome:
        is_cheaper = job.side != CANDIDATE
        status: Status = "pass" if random.random() < chances[job.case][is_cheaper] else "fail"
        if is_cheaper and (
            random.random() < scenario.errors or (scenario.errors_replace_failures and status == "fail")
        ):
            status = "error"
        return Outcome(job, Verdict(status), latencies_ms=[1.0], cost=scenario.price if is_cheaper else 2.0)

    async def play(jobs: Sequence[Job]) -> dict[Job, Outcome]:
        meter.done += len(jobs)
        return {job: outcome(job) for job in jobs}

    meter, names = Meter(), {CANDIDATE: "reference", "other": "cheaper"}
    plan = SimpleNamespace(
        versions={side: SimpleNamespace(id=side) for side in names},
        options={"names": names, "margin": MARGIN, "repeat": None},
        suite=SimpleNamespace(red_team=SimpleNamespace(enabled=False)),
    )
    cases = {key: Case(key=key, id=key) for key in chances}
    return cast(Run, SimpleNamespace(plan=plan, cases=cases, targets={CANDIDATE: None}, meter=meter, play=play))


async def row(scenario: Scenario, trials: int) -> str:
    runs = [simulated_run(scenario, Random(f"{scenario.name} {trial}")) for trial in range(trials)]
    results = [await compare_versions(run) for run in runs]
    named = fmean(result.cheapest == "cheaper" for result in results)
    worse = fmean(result.results[1].standing == "worse" for result in results)
    intervals = [result.results[1].pass_rate_interval or (0, 1) for result in results]
    holds = fmean(low <= scenario.true_rate <= high + 1e-9 for low, high in intervals)
    played = fmean(run.meter.done for run in runs)
    return f"| {scenario.name} | {named:.1%} | {worse:.1%} | {holds:.1%} | {played:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    print("| The cheaper model | Named | Called worse | Interval holds | Conversations |\n|---|--:|--:|--:|--:|")
    for scenario in SCENARIOS:
        print(asyncio.run(row(scenario, trials)), flush=True)


if __name__ == "__main__":
    main()
