"""Removes the prompt's rules, and sees which tests or recorded turns notice."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import log2
from typing import TypeVar

from pydantic import JsonValue

from seatrial.ablation.guards import Experience, Guarding, rules_guarded, waves
from seatrial.ablation.rules import key_of
from seatrial.ablation.search import NO_EDITS
from seatrial.ablation.text import likeness
from seatrial.ablation.weak_tests import asks_for_handoff, useless_agents
from seatrial.core.errors import InputError
from seatrial.core.formatting import clipped, dollars, plural, some_of
from seatrial.core.results.coverage import CaseCoverage, CoverageResult, RuleCoverage, SuggestResult
from seatrial.core.verdict import AGENT, CANDIDATE, Job, Outcome
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.gate.attempts import StoppedError
from seatrial.gate.sampling import without_turns
from seatrial.gate.turn_selection import opening_round
from seatrial.service.baseline import Baseline
from seatrial.service.behaviour_trials import BehaviourReference
from seatrial.service.behaviours import BehaviourCheck
from seatrial.service.execution import RunOptions, execute
from seatrial.service.prompts import AgentPrompt, prompt_source
from seatrial.service.traffic import gate_traffic
from seatrial.service.trials import CaseTrial, text_of_case
from seatrial.service.variants import VariantRun, variants_of
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.store import runs
from seatrial.store.database import Store

MOST_RULES = 2000
RUNS_SEARCHED = 10  # for results that still hold

_NO_SIGN_OF_A_RULE = {"unrecorded_read", "stock_reply"}

T = TypeVar("T")


async def run_coverage(
    workspace: Workspace, *, prompt: str | None = None, fresh: bool = False, options: RunOptions | None = None
) -> CoverageResult:
    """Finds which of the prompt's rules the tests and the traffic guard, and which tests are weak.

    `prompt` names a Python agent's text file. With `fresh`, no result of an earlier run is taken over.
    """
    fresh = fresh or bool(options and options.fresh)
    return await execute(workspace, plan_coverage(workspace, prompt, fresh), options, CoverageResult)


def plan_coverage(workspace: Workspace, prompt: str | None = None, fresh: bool = False) -> RunPlan:
    root, whole = workspace.environment.root, workspace.suite
    agent = AgentPrompt(workspace.agent, root, prompt_source(workspace.agent, root, prompt))
    if len(agent.prompt.rules) > MOST_RULES:
        raise InputError(f"{agent.source} has {len(agent.prompt.rules):,} rules. The limit is {MOST_RULES:,}.")
    traffic = gate_traffic(workspace, Baseline(workspace.agent, None, workspace.environment), whole)
    suite = whole.with_cases(tests=whole.tests, golden_sets=whole.golden_sets, traffic_samples=tuple(traffic.samples))
    context = agent.context(whole)
    options: dict[str, JsonValue] = {"source": agent.source, "context": context}
    alike = (each for each in earlier_coverage(workspace.store, workspace.agent_id) if each.context == context)
    if not fresh and (earlier := next(alike, None)):
        options["earlier"] = earlier.model_dump(mode="json", include={"conclusion", "rules", "cases"})
    return RunPlan(
        kind="coverage",
        agent_id=workspace.agent_id,
        versions={CANDIDATE: workspace.agent},
        suite=suite,
        options=options,
    )


def earlier_coverage(store: Store, agent_id: str) -> Iterator[CoverageResult]:
    """The agent's latest finished results, newest first."""
    with store.read() as db:
        records = runs.listed(db, agent_id, kinds=["coverage", "suggest"], statuses=["done"], limit=RUNS_SEARCHED)
    for record in records:
        with store.read() as db:
            result = runs.result_of(db, record)
        if isinstance(result, SuggestResult | CoverageResult):
            yield result.coverage if isinstance(result, SuggestResult) else result


def digest_of(case: Case) -> str:
    return case.key if case.kind == "turn" else case.digest()


async def measure_coverage(run: Run) -> CoverageResult:
    """The runner of a plan from `plan_coverage`."""
    async with variants_of(run) as variants:
        return await Coverage.of_plan(variants).measure()


@dataclass
class Coverage:
    """Measures which rules each case guards, and takes over what an earlier result still shows."""

    run: VariantRun
    agent: AgentPrompt
    earlier: CoverageResult | None = None
    reused: int = 0

    def __post_init__(self) -> None:
        self._keys = [rule.key for rule in self.agent.prompt.rules]
        self._known = {each.digest: each for each in (self.earlier.cases if self.earlier else ())}
        self._references = BehaviourReference(self.run)
        self._slots = asyncio.Semaphore(min(self.run.concurrency, 4 if self.agent.version.python else 64))

    @classmethod
    def of_plan(cls, run: VariantRun) -> "Coverage":
        options = run.plan.options
        agent = AgentPrompt(run.plan.versions[CANDIDATE], run.environment.root, str(options["source"]))
        return cls(run, agent, CoverageResult.model_validate(options["earlier"]) if "earlier" in options else None)

    async def measure(self) -> CoverageResult:
        """Searches the tests, and then the recorded turns, which try only the rules that no test guards."""
        everything = range(len(self._keys))
        tests, turns = without_turns(self.run.cases.values()), self._turns()
        self._announce(tests, turns)
        cases = await self.search(tests, everything)
        guarded = {key for each in cases for key in each.guards}
        cases += await self.search(turns, [number for number in everything if self._keys[number] not in guarded])
        await self._try_useless_agents(list(zip(tests, cases, strict=False)))
        rules = [self._rule(number, cases) for number in everything]
        return CoverageResult(
            conclusion="inconclusive" if any(rule.status == "unknown" for rule in rules) else "pass",
            source=self.agent.source,
            rules=rules,
            weak_tests=[each.name for each in cases if each.passed_by],
            cases=cases,
            reused=self.reused,
            context=str(self.run.plan.options["context"]),
        )

    async def search(self, cases: Sequence[Case], pool: Sequence[int]) -> list[CaseCoverage]:
        """Which of these rules each case guards."""
        records = [self._taken_over(case) for case in cases]
        self.reused += sum(len(record.untried) < len(self._keys) for record in records)
        pairs, seen = list(zip(cases, records, strict=True)), list[Guarding]()
        for wave in waves(len(pairs)):
            work = [partial(self._search, *each, pool, seen) for each in pairs[wave]]
            seen += filter(None, await self.side_by_side(work))
        return records

    async def side_by_side(self, work: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        """Runs a limited number at once. The first error cancels the rest."""

        async def in_a_slot(start: Callable[[], Awaitable[T]]) -> T:
            async with self._slots:
                return await start()

        tasks = [asyncio.ensure_future(in_a_slot(start)) for start in work]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _turns(self) -> list[Case]:
        """The recorded turns that a gate plays first."""
        check = BehaviourCheck(self.run)
        subjects = [check.subject_of(case) for case in self.run.cases.values() if case.kind == "turn"]
        return list({subject.case.key: subject.case for subject in opening_round(subjects)}.values())

    def _announce(self, tests: Sequence[Case], turns: Sequence[Case]) -> None:
        def plays(case: Case) -> int:
            untried = len(self._taken_over(case).untried)
            return untried and (
                5 if case.kind == "turn" or untried < len(self._keys) else round(6 + 1.3 * log2(untried))
            )

        total = sum(map(plays, (*tests, *turns)))
        what = f"{plural(len(self._keys), 'rule')}, {plural(len(tests), 'test')}, {plural(len(turns), 'recorded turn')}"
        with self.run.store.read() as db:
            records = runs.listed(db, self.run.plan.agent_id, kinds=["test", "gate", "coverage"], limit=RUNS_SEARCHED)
        price = next((each.cost / each.done for each in records if each.cost and each.done), None)
        cost = f", or {dollars(total * price)} at the last run's prices" if price and total else ""
        self.run.meter.announce(f"Planned: about {plural(total, 'conversation')}{cost} ({what}).")

    def _taken_over(self, case: Case) -> CaseCoverage:
        """What an earlier run says of this case. If a rule that it needed has changed, another may now be needed."""
        known, keys = self._known.get(digest_of(case)), set(self._keys)
        record = CaseCoverage(
            name=case.id, digest=digest_of(case), untried=self._keys, passed_by=known and known.passed_by
        )
        if not (known and self.earlier) or known.problem or not keys.issuperset(_needed(known)):
            return record
        tried = {key_of(rule.text) for rule in self.earlier.rules} - set(known.untried)
        return known.model_copy(update={"name": case.id, "untried": [key for key in self._keys if key not in tried]})

    async def _search(
        self, case: Case, record: CaseCoverage, pool: Sequence[int], seen: Sequence[Guarding]
    ) -> Guarding | None:
        """Adds to the case's record what it says of those of these rules that are untried."""
        keys = self._keys
        if set(record.untried).isdisjoint(keys[number] for number in pool):
            return None
        trial = CaseTrial(self.run, self.agent.without, [case])
        if case.kind == "turn":
            with suppress(StoppedError):  # the search is stopped too
                await self._compare_with_whole_prompt(trial)
        with suppress(StoppedError):
            if not await self._still_guards(trial, record):
                record.guards, record.together, record.untried = [], [], keys
        untried = set(record.untried)
        pool = [number for number in pool if keys[number] in untried]
        weights = likeness(keys, text_of_case(case))
        # Few of many cases need any one rule. Without that in mind, one of them would seem to by chance.
        share = sum(weights.get(number, 1) for number in pool) / (sum(weights.values()) or len(keys))
        experience = Experience(seen, share)
        found = await rules_guarded(trial, pool, weights, experience, thorough=case.kind != "turn")
        untried -= {keys[number] for number in set(pool) - set(found.unknown)}
        errors = (reason for each in trial.played if each.status == "error" for reason in each.verdict.reasons)
        error = next(errors, None) if found.unknown else None
        record.guards = [*record.guards, *(keys[number] for number in sorted(found.rules))]
        record.together = [*record.together, *([keys[number] for number in group] for group in found.together)]
        record.untried = [key for key in keys if key in untried]
        record.problem = f"{found.problem} The first error: {clipped(error, 200)}" if error else found.problem
        return found if len(pool) == len(keys) else None  # a search among a few rules says little of the next

    async def _still_guards(self, trial: CaseTrial, record: CaseCoverage) -> bool:
        """Tries each guard that was taken over once more, since a new rule may say the same as the guarded one."""
        for key in record.guards:
            if await trial(frozenset({self._keys.index(key)}), 1) == [False]:
                return False
        return True

    async def _compare_with_whole_prompt(self, trial: CaseTrial) -> None:
        """Makes a recorded turn fail where the agent behaves otherwise than it does with its whole prompt."""
        await trial(NO_EDITS, 1)
        reference = await self._references.refer_to(trial.played[0], self.run.id) if trial.played else None

        async def read(outcome: Outcome) -> bool | None:
            if reference is None or reference.unknown:
                return None
            found, observation = await self._references.behaviours(outcome, {})
            return None if observation.unknown else bool(found - _NO_SIGN_OF_A_RULE)

        trial.read = read

    async def _try_useless_agents(self, tests: Sequence[tuple[Case, CaseCoverage]]) -> None:
        """Finds the tests that a useless agent passes. These plays are not stored, and only a judge costs anything."""
        agents, meter = dict(useless_agents(self.run.targets[CANDIDATE])), self.run.meter
        run = self.run
        bench = Run(run.id, run.plan, run.store, meter, run.environment, run.cases, agents, run.judge, run.redactor)

        async def try_them(case: Case, record: CaseCoverage) -> None:
            passed = []
            for name, agent in agents.items():
                if meter.stopped:
                    return
                outcome, _ = await bench.attempt(Job(name, case.key))
                for role, cost in outcome.costs().items():
                    if role != AGENT:
                        meter.spend_unstored(cost, role)
                passed += [name] if outcome.status == "pass" and not asks_for_handoff(case, agent) else []
            record.passed_by = passed

        untried = [(case, record) for case, record in tests if case.kind == "test" and record.passed_by is None]
        await self.side_by_side([partial(try_them, *each) for each in untried])

    def _rule(self, number: int, cases: Sequence[CaseCoverage]) -> RuleCoverage:
        rule, key = self.agent.prompt.rules[number], self._keys[number]
        found = RuleCoverage(
            text=rule.text, line=rule.line, status="guarded", tests=[each.name for each in cases if key in each.guards]
        )
        if found.tests:
            return found
        if unsettled := [each.name for each in cases if each.problem and key in each.untried]:
            return found.model_copy(update={"status": "unknown", "note": f"{some_of(unsettled, 3)} could not tell."})
        shared = ((each.name, group) for each in cases for group in each.together if key in group)
        notes = (
            f"{name} fails only if this is removed too: {'; '.join(other for other in group if other != key)}"
            for name, group in shared
        )
        return found.model_copy(update={"status": "unguarded", "note": next(notes, None)})


def _needed(case: CaseCoverage) -> list[str]:
    return [*case.guards, *(key for group in case.together for key in group)]
