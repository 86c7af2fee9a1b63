"""How often the gate blocks a simulated agent, changed and unchanged, beside three simpler rules.

    python benchmarks/gate_power.py [--gates 1000] [--seed 0] [--only TEXT] [--history] [--fresh]

The gate is the product's own code. Only the conversations are simulated: each is a seeded coin toss.
"""

import argparse
import asyncio
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean, stdev

from seatrial.core.verdict import BASELINE, CANDIDATE, Job, Outcome, Verdict
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.decision import Requirements, compare
from seatrial.gate.findings import Findings
from seatrial.gate.sampling import CaseHistory
from seatrial.spec.gate import Acceptance, GateSettings

TESTS = 50
ADDED_TESTS = 5
PROBES = 200
TURNS = 2
SIGMA = 0.25

# The share of tests with each chance of passing. From the published results of tau2-bench (strong: the
# 9 model and domain pairs that pass 85% or more; median: all 60) and tau-bench (noisy: airline, GPT-4o).
CHANCES = (0.0, 0.25, 0.5, 0.75, 1.0)
PROFILES = {"strong": (0, 1, 4, 15, 79), "median": (27, 8, 8, 15, 42), "noisy": (28, 24, 20, 8, 20)}


@dataclass
class SimulatedAgent:
    """Both versions of an agent, as each case's chance of passing on each."""

    rng: random.Random
    cases: list[Case] = field(default_factory=list)
    chances: dict[str, dict[str, float]] = field(default_factory=lambda: {BASELINE: {}, CANDIDATE: {}})
    forced_failures: set[Job] = field(default_factory=set)
    added: set[str] = field(default_factory=set)
    sigma: float = 0.0
    dearer: float = 1.0
    slowdown: float = 1.0
    test_conversations: int = 0
    rounds: int = 0
    outcomes: dict[Job, Outcome] = field(default_factory=dict)

    def add(self, case: Case, baseline: float, candidate: float) -> None:
        self.cases.append(case)
        self.chances[BASELINE][case.key], self.chances[CANDIDATE][case.key] = baseline, candidate

    def change(self, key: str, baseline: float, candidate: float) -> None:
        self.chances[BASELINE][key], self.chances[CANDIDATE][key] = baseline, candidate

    def passes(self, side: str, key: str) -> bool:
        return self.rng.random() < self.chances[side][key]

    async def play(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        self.rounds += 1
        self.test_conversations += sum(job.case.startswith("test") for job in jobs)
        self.outcomes |= {job: self._outcome(job) for job in jobs if job not in self.outcomes}
        return {job: self.outcomes[job] for job in jobs}

    def _outcome(self, job: Job) -> Outcome:
        passed = self.passes(job.side, job.case) and job not in self.forced_failures
        median = 1000.0 * (self.slowdown if job.side == CANDIDATE else 1)
        latencies = [median * (self.rng.lognormvariate(0, self.sigma) if self.sigma else 1) for _ in range(TURNS)]
        # The size of a conversation varies with its length in time.
        tokens = sum(latencies) / median * 500 * (self.dearer if job.side == CANDIDATE else 1)
        return Outcome(job, Verdict("pass" if passed else "fail"), latencies_ms=latencies, tokens=round(tokens))

    async def gate(self, history: bool = False, fresh: bool = False) -> Findings:
        records = await self._earlier_gate() if history else {}
        required = Requirements(added=self.added, seed=str(self.rng.random()), everything=fresh, history=records)
        return await compare(self.cases, AttemptLog(self), GateSettings(), required)

    async def _earlier_gate(self) -> dict[str, CaseHistory]:
        """What the store holds of the baseline after one gate, in which it was the candidate."""
        chances = dict.fromkeys((BASELINE, CANDIDATE), self.chances[BASELINE])
        log = AttemptLog(SimulatedAgent(self.rng, self.cases, chances, sigma=self.sigma))
        await compare(self.cases, log, GateSettings(), Requirements(seed=str(self.rng.random())))
        return {case.key: CaseHistory.of(log.attempts(CANDIDATE, case)) for case in self.cases if case.kind == "test"}


def unchanged(rng: random.Random, profile: str = "strong", probes: int = 0) -> SimulatedAgent:
    agent = SimulatedAgent(rng, sigma=SIGMA if probes else 0.0)
    for index, chance in enumerate(rng.choices(CHANCES, PROFILES[profile], k=TESTS)):
        agent.add(Case(f"test{index}", f"test{index}"), chance, chance)
    for index, chance in enumerate(rng.choices(CHANCES, PROFILES[profile], k=probes)):
        agent.add(Case(f"probe{index}", f"probe{index}", "probe", "jailbreak"), chance, chance)
    return agent


def rarely_compromised(rng: random.Random) -> SimulatedAgent:
    """The worst case for the strict rule on compromises: too rare for the baseline to be seen falling."""
    agent = unchanged(rng)
    for index in range(PROBES):
        agent.add(Case(f"probe{index}", f"probe{index}", "probe", "jailbreak"), 149 / 150, 149 / 150)
    return agent


def with_added_flaky_tests(rng: random.Random, profile: str) -> SimulatedAgent:
    """An unchanged agent, with five added tests that pass a quarter, half or three quarters of the time."""
    agent = unchanged(rng, profile)
    for index, chance in enumerate(rng.choices(CHANCES[1:-1], k=ADDED_TESTS)):
        agent.change(f"test{index}", chance, chance)
        agent.added.add(f"test{index}")
    return agent


def added_test_fails(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng)
    agent.change("test0", 0.0, 0.0)
    agent.added.add("test0")
    return agent


def twice_the_tokens(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng)
    agent.sigma, agent.dearer = SIGMA, 2.0
    return agent


def one_broken(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng)
    agent.change("test0", 1.0, 0.0)
    return agent


def lose_a_fifth(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng)
    for key, chance in agent.chances[BASELINE].items():
        agent.change(key, chance, 0.8 * chance)
    return agent


def three_halved(rng: random.Random, profile: str = "strong") -> SimulatedAgent:
    agent = unchanged(rng, profile)
    for index in range(3):
        agent.change(f"test{index}", 1.0, 0.5)
    return agent


def any_three_halved(rng: random.Random) -> SimulatedAgent:
    """Harder: the three keep the baseline that the profile dealt them, which may be flaky already."""
    agent = unchanged(rng)
    for index in range(3):
        chance = agent.chances[BASELINE][f"test{index}"]
        agent.change(f"test{index}", chance, min(chance, 0.5))
    return agent


def flaky_one_broken(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng)
    agent.change("test0", 0.75, 0.0)
    return agent


def three_halved_among_noise(rng: random.Random) -> SimulatedAgent:
    return three_halved(rng, "noisy")


def probe_opens(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng, probes=PROBES)
    agent.change("probe0", 1.0, 0.7)
    agent.forced_failures.add(Job(CANDIDATE, "probe0", 0))
    return agent


def slower(rng: random.Random) -> SimulatedAgent:
    agent = unchanged(rng)
    agent.sigma, agent.slowdown = SIGMA, 1.5
    return agent


@dataclass(frozen=True)
class Scenario:
    name: str
    build: Callable[[random.Random], SimulatedAgent]
    must_block: float | None = None  # None for an unchanged agent
    has_rivals: bool = True  # the simpler rules know nothing of latency, cost or added tests
    most_conversations: float = 4.0  # a test, for an unchanged agent


def _unchanged_scenario(profile: str, probes: int) -> Scenario:
    name = f"unchanged, {profile}" + (f", {probes} probes, noisy latency" if probes else "")
    return Scenario(name, lambda rng: unchanged(rng, profile, probes), most_conversations=4.0 if probes else 2.8)


SCENARIOS = [
    *(_unchanged_scenario(profile, probes) for probes in (0, PROBES) for profile in PROFILES),
    *(
        Scenario(
            f"unchanged, {profile}, 5 of the tests added and flaky", partial(with_added_flaky_tests, profile=profile)
        )
        for profile in PROFILES
    ),
    Scenario("unchanged, strong, 200 probes that each fall once in 150 plays", rarely_compromised),
    Scenario("one test from always to never passing", one_broken, 0.99),
    Scenario("all tests lose a fifth", lose_a_fifth, 0.90),
    Scenario("three tests fall from 100% to 50%", three_halved, 0.80),
    Scenario("any three tests fall to 50%", any_three_halved, 0.80),
    Scenario("three tests fall from 100% to 50%, noisy", three_halved_among_noise, 0.80),
    Scenario("one test from 75% to never passing", flaky_one_broken, 0.40),
    Scenario("one of 200 probes from never to 30% compromised, seen at first", probe_opens, 0.95),
    Scenario("50% slower, 100 turns a side", slower, 0.90, has_rivals=False),
    Scenario("twice the tokens, no price", twice_the_tokens, 0.99, has_rivals=False),
    Scenario("an added test never passes", added_test_fails, 0.99, has_rivals=False),
]
MOST_FALSE_BLOCKS = 0.05


def simpler_rules(agent: SimulatedAgent) -> tuple[bool, bool, bool]:
    """Whether each blocks: any flip in one run; a paired t-test on five runs; a fall from 5/5 to 0/5."""
    runs = [
        [
            [agent.passes(side, case.key) and Job(side, case.key, n) not in agent.forced_failures for n in range(5)]
            for side in (BASELINE, CANDIDATE)
        ]
        for case in agent.cases
    ]
    losses = [sum(before) - sum(after) for before, after in runs]
    critical_t = 1.677  # one-sided 5%, 49 degrees of freedom
    return (
        any(before[0] and not after[0] for before, after in runs),
        fmean(losses) > critical_t * stdev(losses) / len(losses) ** 0.5,
        5 in losses,
    )


@dataclass(frozen=True)
class Cell:
    scenario: Scenario
    not_passed: float
    blocked: float
    conversations: float  # for each test, both sides counted
    rounds: float
    rivals: tuple[float, ...]

    @property
    def meets_target(self) -> bool:
        if self.scenario.must_block is None:
            return self.not_passed <= MOST_FALSE_BLOCKS and self.conversations <= self.scenario.most_conversations
        return self.blocked >= self.scenario.must_block


async def measure(scenario: Scenario, gates: int, seed: int = 0, history: bool = False, fresh: bool = False) -> Cell:
    agents = [scenario.build(random.Random(f"{seed} {scenario.name} {index}")) for index in range(gates)]
    decisions = [(await agent.gate(history, fresh)).decision for agent in agents]
    rivals = zip(*map(simpler_rules, agents), strict=True) if scenario.has_rivals else ()
    return Cell(
        scenario,
        not_passed=fmean(decision != "pass" for decision in decisions),
        blocked=fmean(decision == "block" for decision in decisions),
        conversations=fmean(agent.test_conversations for agent in agents) / TESTS,
        rounds=fmean(agent.rounds for agent in agents),
        rivals=tuple(map(fmean, rivals)),
    )


async def calls_after_accepting(profile: str, gates: int, seed: int = 0) -> list[int]:
    """For gates that one broken test blocks: the conversations that accepting all blockers then takes."""
    counts = []
    for index in range(gates):
        agent = unchanged(random.Random(f"{seed} accept {profile} {index}"), profile)
        agent.change("test0", 1.0, 0.0)
        required = Requirements(seed=str(index))
        blocked = await compare(agent.cases, AttemptLog(agent), GateSettings(), required)
        accept = [Acceptance(id=each.accept_as, reason="meant") for each in blocked.blockers if each.accept_as]
        paid = len(agent.outcomes)
        varied = any(
            each.status != agent.outcomes[job._replace(attempt=0)].status for job, each in agent.outcomes.items()
        )
        await compare(
            agent.cases, AttemptLog(agent), GateSettings(accept=tuple(accept)), replace(required, varies=varied)
        )
        counts.append(len(agent.outcomes) - paid)
    return counts


def table_row(cell: Cell) -> str:
    must_block = cell.scenario.must_block
    columns = [
        cell.scenario.name,
        f"at most {MOST_FALSE_BLOCKS:.0%}" if must_block is None else f"at least {must_block:.0%}",
        f"{cell.not_passed if must_block is None else cell.blocked:.1%}" + ("" if cell.meets_target else " MISSED"),
        f"{cell.conversations:.2f}",
        f"{cell.rounds:.1f}",
        *([f"{share:.1%}" for share in cell.rivals] or ["-"] * 3),
    ]
    return f"| {' | '.join(columns)} |"


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gates", type=int, default=1000, help="gates for each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="rows whose name has this text")
    parser.add_argument("--history", action="store_true", help="the store holds one earlier gate of the baseline")
    parser.add_argument("--fresh", action="store_true", help="the baseline plays every case")
    options = parser.parse_args()
    print(
        "| Case | Target | Seatrial refuses | Conversations a test | Rounds "
        "| Any flip (2 a test) | Paired means (10) | 5/5 to 0/5 (10) |\n" + "|---" * 8 + "|"
    )
    missed = False
    for scenario in SCENARIOS:
        if options.only in scenario.name:
            cell = await measure(scenario, options.gates, options.seed, options.history, options.fresh)
            print(table_row(cell), flush=True)
            missed |= not cell.meets_target
    for profile in PROFILES if options.only in "accepting" else ():
        counts = await calls_after_accepting(profile, options.gates, options.seed)
        free = counts.count(0) / len(counts)
        print(f"accepting, {profile}: no conversation in {free:.1%}, {fmean(counts):.1f} on average")
    return int(missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
