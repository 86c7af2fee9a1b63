"""Measures how many of 100 rules coverage marks rightly with 50 tests, and the conversations that it takes.

    python benchmarks/rule_coverage.py [RUNS] [FIRST_SEED]

It is seeded and in-process. Unlike in a real run, the search gets no hint from the tests' words.
"""

import asyncio
import random
import sys
from functools import partial
from statistics import mean
from typing import NamedTuple

from seatrial.ablation.guards import Experience, Guarding, rules_guarded, waves
from seatrial.ablation.search import Edits

RULES, TESTS = 100, 50


class Scenario(NamedTuple):
    name: str
    sizes: tuple[int, ...]  # how many rules each test needs, in turn
    strength: float = 1.0  # the chance of a failure without one of them
    noise: float = 0.05  # and with all of them
    are_exceptions: bool = False  # a rule is needed only while the one before it is there


SCENARIOS = (
    Scenario("each test guards one rule", (1,)),
    Scenario("tests guard none, one or two", (0, 1, 1, 2)),
    Scenario("each test guards two", (2,)),
    Scenario("no test guards any", (0,)),
    Scenario("each guards one, and the fault hides 5% of the time", (1,), strength=0.95),
    Scenario("each guards an exception to the rule before it", (1,), are_exceptions=True),
    Scenario("each guards one, and fails 20% of the time by chance", (1,), noise=0.2),
)


async def cover_once(scenario: Scenario, seed: int) -> tuple[int, int, int, int]:
    """How many rules were wrongly guarded, wrongly unguarded and unknown, and the conversations."""
    chance, sizes = random.Random(seed), scenario.sizes
    free = iter(chance.sample(range(RULES), RULES))
    needs = [{next(free) for _ in range(sizes[test % len(sizes)])} for test in range(TESTS)]
    plays, seen = 0, list[Guarding]()

    async def trial(needed: set[int], removed: Edits, times: int) -> list[bool]:
        nonlocal plays
        plays += times
        missed = any(not (scenario.are_exceptions and rule - 1 in removed) for rule in needed & removed)
        return [chance.random() < (scenario.strength if missed else scenario.noise) for _ in range(times)]

    for wave in waves(TESTS):
        seen += [await rules_guarded(partial(trial, each), range(RULES), {}, Experience(seen)) for each in needs[wave]]
    guarded, unknown = {rule for each in seen for rule in each.rules}, {rule for each in seen for rule in each.unknown}
    truth = set[int]().union(*needs)
    return len(guarded - truth), len(truth - guarded - unknown), len(unknown - guarded), plays


async def main(runs: int = 40, first_seed: int = 0) -> None:
    columns = "Marked rightly: mean | least | Wrongly guarded | Wrongly unguarded | Conversations: mean | most"
    print(f"| Case | {columns} |\n" + "|---" * 7 + "|")
    for scenario in SCENARIOS:
        results = [await cover_once(scenario, first_seed + run) for run in range(runs)]
        right = [1 - sum(each[:3]) / RULES for each in results]
        guarded, unguarded, _, plays = zip(*results, strict=True)
        wrong = f"{mean(guarded) / RULES:.1%} | {mean(unguarded) / RULES:.1%}"
        print(
            f"| {scenario.name} | {mean(right):.1%} | {min(right):.0%} | {wrong} | {mean(plays):.0f} | {max(plays)} |"
        )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
