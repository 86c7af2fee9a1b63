"""From a plan to a stored result, for every kind of run."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from time import perf_counter
from typing import TypeVar

from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.meter import Meter
from seatrial.core.results.base import RunKind, RunResult
from seatrial.core.transcript import ToolVisibility
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.runners.opening import open_run
from seatrial.runners.run import Fleet, Run
from seatrial.service.history import find_run
from seatrial.service.workspace import Workspace
from seatrial.spec.environment import Environment
from seatrial.spec.plan import MOST_CONCURRENCY, RunPlan
from seatrial.store import runs, versions
from seatrial.store.database import Store

R = TypeVar("R", bound=RunResult)

_RUNNERS: dict[RunKind, str] = {
    "test": "seatrial.runners.regression:run_regression",
    "eval": "seatrial.runners.evals:run_evals",
    "redteam": "seatrial.runners.redteam.runner:run_red_team",
    "soak": "seatrial.runners.soak.runner:run_soak",
    "gate": "seatrial.gate.runner:run_gate",
}
_LEAST_VISIBLE_FIRST: tuple[ToolVisibility, ...] = ("unseen", "observed", "sandboxed")


@dataclass(frozen=True)
class RunOptions:
    """How to carry out a run. `resume` is the id of an unfinished one, or "last"."""

    concurrency: int | None = None
    max_cost: float | None = None
    resume: str | None = None
    meter: Meter = field(default_factory=Meter)

    def __post_init__(self) -> None:
        if self.concurrency is not None and not 1 <= self.concurrency <= MOST_CONCURRENCY:
            raise InputError(f"The concurrency must be from 1 to {MOST_CONCURRENCY:,}.")
        if self.max_cost is not None and not 0 < self.max_cost < float("inf"):
            raise InputError("The cost limit must be a number of dollars above 0.")


async def execute(workspace: Workspace, plan: RunPlan, options: RunOptions | None, expected: type[R]) -> R:
    """Carries out the plan in this process."""
    options = options or RunOptions()
    plan = plan.model_copy(update={"concurrency": options.concurrency, "max_cost": options.max_cost})
    if options.resume:
        run_id, plan = _resumed(workspace, plan, options.resume)
    else:
        run_id = create_run(workspace, plan)
    result = await carry_out(run_id, plan, workspace.store, workspace.environment, options.meter)
    assert isinstance(result, expected)
    return result


def create_run(workspace: Workspace, plan: RunPlan) -> str:
    """Stores the plan as a queued run."""
    with workspace.store.write() as db:
        for version in plan.versions.values():
            versions.save(db, workspace.agent_id, version, workspace.suite if workspace.path else None)
        return runs.create(db, plan)


async def carry_out(
    run_id: str, plan: RunPlan, store: Store, environment: Environment, meter: Meter, fleet: Fleet | None = None
) -> RunResult:
    """Plays whatever of the run is not yet stored, and stores its result."""
    started = perf_counter()
    runner: Callable[[Run], Awaitable[RunResult]] = resolve_name(_RUNNERS[plan.kind])
    with store.write() as db:
        runs.update(db, run_id, status="running")
    try:
        async with open_run(run_id, plan, store, environment, meter, fleet) as run:
            result = await runner(run)
    except (SeatrialError, asyncio.CancelledError) as error:
        _record_failure(store, run_id, meter, error)
        raise
    _complete(result, run, perf_counter() - started)
    with store.write() as db:
        runs.finish(db, result, "cancelled" if result.stopped else "done", meter.planned)
    return result


def _record_failure(store: Store, run_id: str, meter: Meter, error: BaseException) -> None:
    try:
        with store.write() as db:
            runs.update(db, run_id, planned=meter.planned, done=meter.done, status="cancelled")
            if isinstance(error, SeatrialError):
                runs.fail(db, run_id, str(error))
    except SeatrialError:
        pass  # the store itself has failed, which the caller is about to report


def _complete(result: RunResult, run: Run, seconds: float) -> None:
    plan, meter = run.plan, run.meter
    result.run_id = run.id
    result.candidate_version_id = plan.versions[CANDIDATE].id
    result.baseline_version_id = plan.versions[BASELINE].id if BASELINE in plan.versions else None
    seen = [target.visibility for target in run.targets.values()]
    result.tools = min(seen, key=_LEAST_VISIBLE_FIRST.index, default=result.tools)
    result.conversations, result.cost, result.duration_s = meter.done, meter.cost, round(seconds, 3)
    if meter.stopped and (meter.done < meter.planned or result.conclusion == "inconclusive"):
        result.stopped = meter.stopped
        if result.conclusion == "pass":
            result.conclusion = "inconclusive"


def _resumed(workspace: Workspace, plan: RunPlan, name: str) -> tuple[str, RunPlan]:
    record = find_run(workspace, name, kinds=[plan.kind])
    if record.status == "done":
        raise InputError(f"{record.id} has finished, so there is nothing to resume.")
    with workspace.store.read() as db:
        earlier = runs.plan_of(db, record.id)
    if changed := earlier.differences(plan):
        raise InputError(
            f"{record.id} cannot be resumed: the {' and the '.join(changed)} changed since it started. "
            "Run without --resume to start afresh."
        )
    return record.id, plan.model_copy(update={"seed": earlier.seed})
