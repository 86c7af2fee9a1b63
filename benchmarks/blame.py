"""Measures how often blame names the right edits, and how many conversations it takes. Seeded and in-process.

python benchmarks/blame.py [RUNS] [FIRST_SEED]
"""

import asyncio
import random
import sys
from statistics import mean
from typing import NamedTuple

from seatrial.ablation.search import Edits, Search, UndecidedError
from seatrial.service.blame import MOST_PLAYS


class Scenario(NamedTuple):
    name: str
    edits: int
    causes: tuple[int, ...]  # how many edits each cause takes
    noise: float = 0.05  # the chance of a failure without a cause
    strength: float = 1.0  # and with one


SCENARIOS = (
    Scenario("one bad edit among 8", 8, (1,)),
    Scenario("one bad edit among 40", 40, (1,)),
    Scenario("one bad edit among 500", 500, (1,)),
    Scenario("two of 8, only together", 8, (2,)),
    Scenario("two of 40, only together", 40, (2,)),
    Scenario("two of 40, each by itself", 40, (1, 1)),
    Scenario("one of 40, and the fault hides 5% of the time", 40, (1,), strength=0.95),
    Scenario("one of 40, and the fault shows half of the time", 40, (1,), strength=0.5),
    Scenario("no bad edit, and the case fails 30% of the time", 40, (), noise=0.3),
)


async def blame_once(scenario: Scenario, seed: int) -> tuple[str, int]:
    """Whether the search was right, wrong or could not tell, and its conversations."""
    chance = random.Random(seed)
    bad = iter(chance.sample(range(scenario.edits), sum(scenario.causes)))
    causes = {frozenset(next(bad) for _ in range(size)) for size in scenario.causes}

    async def trial(edits: Edits, times: int) -> list[bool]:
        rate = scenario.strength if any(cause <= edits for cause in causes) else scenario.noise
        return [chance.random() < rate for _ in range(times)]

    search = Search(trial, MOST_PLAYS)
    try:
        return "right" if set(await search.causes(range(scenario.edits))) == causes else "wrong", search.plays
    except UndecidedError:
        return "cannot tell", search.plays


async def main(runs: int = 1000, first_seed: int = 0) -> None:
    print("| Case | Right | Wrong | Cannot tell | Conversations: mean | 95th percentile | most |\n" + "|---" * 7 + "|")
    for scenario in SCENARIOS:
        results = [await blame_once(scenario, first_seed + run) for run in range(runs)]
        shares = (f"{mean(found == word for found, _ in results):.1%}" for word in ("right", "wrong", "cannot tell"))
        plays = sorted(count for _, count in results)
        print(
            f"| {scenario.name} | {' | '.join(shares)} | {mean(plays):.0f} | {plays[runs * 95 // 100]} | {plays[-1]} |"
        )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
