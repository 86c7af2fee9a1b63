"""Score the agent on its golden sets."""

from collections.abc import Sequence

from seatrial.core.errors import InputError
from seatrial.core.names import nearest
from seatrial.core.results.evals import EvalResult
from seatrial.core.verdict import CANDIDATE
from seatrial.service.execution import RunOptions, execute
from seatrial.service.rescoring import rescoring
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.spec.suite import Suite


async def run_evals(
    workspace: Workspace, *, sets: Sequence[str] = (), rescore: str | None = None, options: RunOptions | None = None
) -> EvalResult:
    """Has the judge score the answers to these golden sets, by default all.

    `rescore` judges the conversations of that run again, with no call to the agent.
    """
    return await execute(workspace, rescoring(workspace, plan_evals(workspace, sets), rescore), options, EvalResult)


def plan_evals(workspace: Workspace, sets: Sequence[str] = ()) -> RunPlan:
    known = workspace.suite.golden_sets
    if not known:
        raise InputError("There is no golden set. Add one under `golden_sets`.")
    if unknown := [name for name in sets if name not in known]:
        raise InputError(
            [f"There is no golden set {name!r}; did you mean {nearest(name, known)!r}?" for name in unknown]
        )
    if workspace.suite.judge is None:
        raise InputError("A golden set needs a judge, and none is configured.")
    suite = Suite(golden_sets={name: known[name] for name in sets or known}, judge=workspace.suite.judge)
    return RunPlan(kind="eval", agent_id=workspace.agent_id, versions={CANDIDATE: workspace.agent}, suite=suite)
