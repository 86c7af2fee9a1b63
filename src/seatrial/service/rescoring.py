"""Score a stored run again."""

from seatrial.core.errors import InputError
from seatrial.core.verdict import BASELINE
from seatrial.service.history import find_run
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.store import runs


def rescoring(workspace: Workspace, plan: RunPlan, run: str | None) -> RunPlan:
    """The plan, changed to put today's assertions and judge to that run's conversations."""
    if run is None:
        return plan
    if BASELINE in plan.versions:
        raise InputError("A run that is scored again keeps its own baseline. Leave --baseline out.")
    record = find_run(workspace, run, kinds=[plan.kind, "gate"])
    with workspace.store.read() as db:
        earlier = runs.plan_of(db, record.id, with_suite=False)
    return plan.model_copy(update={"versions": earlier.versions, "rescored_run_id": record.id})
