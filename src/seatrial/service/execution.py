"""From a plan to a stored result, for every kind of run."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TypeVar

from sqlalchemy import Connection

from seatrial.core.errors import InputError, SeatrialError, StoreError
from seatrial.core.meter import Meter
from seatrial.core.results.base import RunKind, RunResult
from seatrial.runners.opening import open_run
from seatrial.runners.run import Run
from seatrial.service.history import find_run
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import MOST_CONCURRENCY, RunPlan
from seatrial.store import runs, versions
from seatrial.store.database import Store
from seatrial.store.runs import RunStatus

R = TypeVar("R", bound=RunResult)

_RUNNERS: dict[RunKind, str] = {
    "test": "seatrial.runners.regression:run_regression",
    "eval": "seatrial.runners.evals:run_evals",
    "redteam": "seatrial.runners.redteam.runner:run_red_team",
    "soak": "seatrial.gate.alerts:run_soak_with_alerts",
    "gate": "seatrial.gate.runner:run_gate",
}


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
        with workspace.store.write() as db:
            run_id = save_run(db, workspace, plan, "running")
    options.meter.run_id = run_id
    try:
        async with open_run(run_id, plan, workspace.store, workspace.environment, options.meter) as run:
            result = await carry_out(run)
    except BaseException as error:
        _record_failure(workspace.store, run_id, options.meter, error)
        raise
    assert isinstance(result, expected)
    return result


def save_run(db: Connection, workspace: Workspace, plan: RunPlan, status: RunStatus = "queued") -> str:
    for version in plan.versions.values():
        versions.save(db, workspace.agent_id, version, workspace.suite if workspace.path else None)
    return runs.create(db, plan, status)


async def carry_out(run: Run) -> RunResult:
    """Plays whatever of the run is not yet stored, and stores its result."""
    runner: Callable[[Run], Awaitable[RunResult]] = resolve_name(_RUNNERS[run.plan.kind])
    await run.store.awrite(lambda db: runs.update(db, run.id, status="running"))
    result = await runner(run)
    run.complete(result)
    status: RunStatus = "cancelled" if result.stopped else "done"
    await run.store.awrite(lambda db: runs.finish(db, result, status, run.meter))
    return result


def _record_failure(store: Store, run_id: str, meter: Meter, error: BaseException) -> None:
    # If the store itself has failed, the caller is about to report that.
    with suppress(StoreError), store.write() as db:
        runs.update(db, run_id, planned=meter.planned, done=meter.done, status="cancelled")
        if isinstance(error, Exception):
            runs.fail(db, run_id, str(error) if isinstance(error, SeatrialError) else type(error).__name__)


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
