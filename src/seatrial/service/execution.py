"""Takes a plan to a stored result, for every kind of run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, TypeVar

from sqlalchemy import Connection

from seatrial.agents.connections import connect
from seatrial.agents.declared_tools import refuse_unknown_tools
from seatrial.agents.factory import open_targets
from seatrial.core.errors import ConflictError, InputError, SeatrialError, StoreError, missing_price
from seatrial.core.meter import Meter
from seatrial.core.results.base import RunKind, RunResult, RunStatus
from seatrial.core.results.estimate import Estimate
from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case, Equip, unequipped
from seatrial.engine.judge import ModelJudge
from seatrial.engine.scheduler import Fleet, Run
from seatrial.providers.registry import pricing_of
from seatrial.service.estimate import estimate, has_estimate
from seatrial.service.history import find_run
from seatrial.service.workspace import Workspace
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.plan import MOST_CONCURRENCY, RunPlan
from seatrial.store import runs, versions
from seatrial.store.database import Store
from seatrial.suites.scripted import CasesOfTests, scripted_cases
from seatrial.system import rare_collections


def cases_of(plan: RunPlan) -> dict[str, Case]:
    """The cases of a plan, by key. Any process builds the same ones from the same plan."""
    cases = list(scripted_cases(plan.suite))
    if plan.retired:
        cases += scripted_cases(plan.retired, retired=True)
    if (plan.kind in ("redteam", "compare") or plan.is_gated) and plan.suite.red_team.enabled:
        from seatrial.suites.redteam.cases import red_team_cases

        cases += red_team_cases(plan)
    if plan.kind in ("gate", "blame", "coverage", "suggest") and plan.suite.traffic_samples:
        from seatrial.suites.traffic.cases import turn_cases

        cases += turn_cases(plan.suite)
    return {case.key: case for case in cases}


async def _equipped_cases(plan: RunPlan, equip: Equip) -> Mapping[str, Case]:
    if plan.kind == "test":
        return CasesOfTests(plan.suite.tests, equip)
    cases = {key: equip(case) for key, case in cases_of(plan).items()}
    if plan.suite.backend and plan.kind in ("redteam", "gate"):
        from seatrial.suites.redteam.cases import with_records

        return await with_records(cases, plan.seed)
    return cases


def _priced_as(version: AgentVersion) -> str:
    if version.http:
        return version.http.priced_as or "this agent's model, named in http.priced_as"
    return version.model or "this agent"


def _opens_nothing(plan: RunPlan) -> bool:
    """Whether this is an unchanged gate that needs no key, as for a fork's pull request, which has none.

    Other agents than plain models may have changed under one id, and edited `providers` may name a key that is not set.
    """
    are_models = all(version.model and not version.mcp for version in plan.versions.values())
    return plan.plays_nothing and are_models and not plan.options.get("providers_changed")


@asynccontextmanager
async def open_run(
    run_id: str, plan: RunPlan, store: Store, environment: Environment, meter: Meter, fleet: Fleet | None = None
) -> AsyncIterator[Run]:
    """Opens a plan's agents, judge and fixtures. Raises for what is not set up, before any model is called."""
    async with connect() as connections:
        if _opens_nothing(plan):
            model = plan.versions[CANDIDATE].model or ""
            if plan.max_cost is not None and await pricing_of(model, environment) is None:
                raise missing_price(model)  # now, and not at the first change that is played
            meter.run_id = run_id
            yield Run(run_id, plan, store, meter, environment, {}, {}, None, connections.redactor, fleet)
            return
        sides = {} if plan.rescored_run_id else plan.versions
        targets = await open_targets(plan, environment, connections) if sides else {}
        refuse_unknown_tools(plan, targets)
        unpriced = [_priced_as(sides[side]) for side, target in targets.items() if not target.priced]
        judge = None
        settings = plan.suite.judge or (plan.retired and plan.retired.judge)
        if settings and (plan.suite.needs_judge() or (plan.retired and plan.retired.needs_judge())):
            judge = ModelJudge(await connections.model(settings.model, environment), settings, connections.redactor)
            unpriced += [] if judge.model.priced else [settings.model]
        equip: Equip = unequipped
        if plan.has_fixtures():
            from seatrial.engine.fixtures import open_fixtures

            equip, simulator = await open_fixtures(plan, environment, connections)
            unpriced += [simulator.settings.model] if simulator and not simulator.model.priced else []
        if plan.max_cost is not None and unpriced:
            raise missing_price(unpriced[0])
        meter.run_id, meter.max_cost, meter.spend_known = run_id, plan.max_cost, not unpriced
        kind: type[Run] = resolve_name("seatrial.suites.rescoring:RescoringRun") if plan.rescored_run_id else Run
        cases = await _equipped_cases(plan, equip)
        yield kind(
            run_id,
            plan,
            store,
            meter,
            environment,
            cases,
            targets,
            judge,
            connections.redactor,
            fleet,
            equip,
            connections,
        )


R = TypeVar("R", bound=RunResult)

_PROGRESS_S = 1.0
_WATCHED_PROGRESS_S = 0.25  # on a server, where pages and clients poll the store
_RUNNERS: dict[RunKind, str] = {
    "test": "seatrial.suites.regression:run_regression",
    "eval": "seatrial.suites.evals:run_evals",
    "redteam": "seatrial.service.finds:run_red_team_with_search",
    "soak": "seatrial.service.alerts:run_soak_with_alerts",
    "gate": "seatrial.service.gate_run:run_gate",
    "blame": "seatrial.service.blame:blame_blockers",
    "coverage": "seatrial.service.coverage:measure_coverage",
    "compare": "seatrial.service.comparison:compare_versions",
    "suggest": "seatrial.service.suggest:draft_and_prove",
}


@dataclass(frozen=True)
class RunOptions:
    """How to carry out a run. `resume` is the id of an unfinished one, or "last"."""

    concurrency: int | None = None
    max_cost: float | None = None
    resume: str | None = None
    meter: Meter = field(default_factory=Meter)
    fresh: bool = False  # a gate plays everything, even if nothing changed or a run is stored
    fail_fast: bool = False  # a gate stops at its first confirmed blocker
    dry_run: bool = False  # the run ends with `DryRunEnd` before it starts; see `seatrial.dry_run`

    def __post_init__(self) -> None:
        if self.concurrency is not None and not 1 <= self.concurrency <= MOST_CONCURRENCY:
            raise InputError(f"The concurrency must be from 1 to {MOST_CONCURRENCY:,}.")
        if self.max_cost is not None and not 0 < self.max_cost < float("inf"):
            raise InputError("The cost limit must be a number of dollars above 0.")


class DryRunEnd(Exception):
    """Ends a dry run in the place of its result."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate


def on_terms(store: Store, plan: RunPlan, options: RunOptions) -> RunPlan:
    """The plan with the caller's options, and for a gate with the stored run that it can go on from."""
    terms = {name: getattr(options, name) for name in ("concurrency", "max_cost", "fresh", "fail_fast")}
    plan = plan.model_copy(update=terms)
    if plan.kind != "gate":
        return plan
    from seatrial.service.reuse import with_stored_run

    return with_stored_run(store, plan)


async def estimate_plan(plan: RunPlan, store: Store, environment: Environment) -> Estimate:
    """Sets the run up as if to start it, and stores no run."""
    if not has_estimate(plan):
        raise InputError("This kind of run has no estimate, so it has no dry run.")
    async with open_run("", plan, store, environment, Meter()) as run:
        return await estimate(run)


async def execute(workspace: Workspace, plan: RunPlan, options: RunOptions | None, expected: type[R]) -> R:
    """Carries out the plan in this process."""
    options = options or RunOptions()
    plan = on_terms(workspace.store, plan, options)
    if options.dry_run:
        raise DryRunEnd(await estimate_plan(plan, workspace.store, workspace.environment))
    with rare_collections(), ExitStack() as held:
        if options.resume:
            run_id = find_run(workspace, options.resume, kinds=[plan.kind]).id
            held.enter_context(claimed(workspace.store, run_id))
            plan = _resumed(workspace.store, plan, run_id)
        else:
            with workspace.store.write() as db:
                run_id = save_run(db, workspace, plan, "running")
                held.enter_context(_locked(workspace.store, run_id))  # before anybody can see the run
        options.meter.run_id = run_id
        try:
            async with open_run(run_id, plan, workspace.store, workspace.environment, options.meter) as run:
                if has_estimate(plan) and not options.resume:
                    options.meter.expectation = (await estimate(run)).headline()
                result = await carry_out(run)
        except BaseException as error:
            _record_failure(workspace.store, run_id, options.meter, error)
            raise
    assert isinstance(result, expected)
    return result


@contextmanager
def claimed(store: Store, run_id: str) -> Iterator[None]:
    """Keeps other processes off a stored run. Raises `ConflictError` if the run is still alive."""
    with _locked(store, run_id):
        with store.read() as db:
            if runs.is_with_workers(db, run_id):
                raise ConflictError(f"{run_id} is still running on a server, whose workers will finish it.")
        yield


@contextmanager
def _locked(store: Store, run_id: str) -> Iterator[None]:
    if (free := store.try_lock(run_id)) is None:
        raise ConflictError(f"{run_id} is still running in another process. Wait until it ends, or stop it first.")
    try:
        yield
    finally:
        free()


def save_run(db: Connection, workspace: Workspace, plan: RunPlan, status: RunStatus = "queued") -> str:
    for version in plan.versions.values():
        versions.save(db, workspace.agent_id, version, workspace.suite if workspace.path else None)
    return runs.create(db, plan, status)


async def carry_out(run: Run) -> RunResult:
    """Plays whatever of the run is not yet stored, and stores its result."""
    runner: Callable[[Run], Awaitable[RunResult]] = resolve_name(_RUNNERS[run.plan.kind])
    await run.store.awrite(lambda db: runs.update(db, run.id, status="running"))
    await run.restore_totals()
    reporting = asyncio.create_task(_report_progress(run))
    try:
        result = await runner(run)
    finally:
        reporting.cancel()
    run.complete(result)

    def finish(db: Connection) -> None:
        runs.finish(db, result, "cancelled" if result.stopped else "done", run.meter)
        run.save_totals(db)

    await run.store.awrite(finish)
    return result


async def _report_progress(run: Run) -> None:
    def report(db: Connection) -> None:
        runs.report_progress(db, run.id, run.meter)
        run.save_totals(db)

    while True:
        await asyncio.sleep(_WATCHED_PROGRESS_S if run.fleet else _PROGRESS_S)
        with suppress(StoreError):  # the run's own writes report that
            await run.store.awrite(report)


def _record_failure(store: Store, run_id: str, meter: Meter, error: BaseException) -> None:
    # If the store itself has failed, the caller is about to report that.
    with suppress(StoreError), store.write() as db:
        runs.update(db, run_id, planned=meter.planned, done=meter.done, status="cancelled")
        if isinstance(error, Exception):
            runs.fail(db, run_id, str(error) if isinstance(error, SeatrialError) else type(error).__name__)


def _resumed(store: Store, plan: RunPlan, run_id: str) -> RunPlan:
    with store.read() as db:
        record, earlier = runs.load(db, run_id), runs.plan_of(db, run_id)
    if record.status == "done":
        raise InputError(f"{record.id} has finished, so there is nothing to resume.")
    if changed := earlier.differences(plan):
        raise InputError(
            f"{record.id} cannot be resumed: the {' and the '.join(changed)} changed since it started. "
            "Run without --resume to start afresh."
        )
    return plan.model_copy(
        update={name: getattr(earlier, name) for name in ("seed", "reused_run_id", "fresh", "fail_fast")}
    )


async def dry_run(
    runner: Callable[..., Awaitable[object]], /, *arguments: Any, options: RunOptions | None = None, **terms: Any
) -> Estimate:
    """Sets up a run, such as `run_gate` or `promote` with these arguments, and returns its expected cost and time."""
    try:
        await runner(*arguments, **terms, options=replace(options or RunOptions(), dry_run=True))
    except DryRunEnd as end:
        return end.estimate
    raise TypeError(f"{runner} is not one of Seatrial's runners")
