"""Plays several models or projects on the same cases, and names the cheapest that is no worse."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from pydantic import JsonValue, ValidationError

from seatrial.core.errors import InputError
from seatrial.core.formatting import plural
from seatrial.core.results.comparison import ComparisonResult
from seatrial.core.verdict import CANDIDATE, Job
from seatrial.engine.scheduler import Run
from seatrial.gate.comparison import Comparison
from seatrial.gate.policy import NO_JUDGE
from seatrial.providers.deployments import recorded_provider
from seatrial.providers.registry import check_model_name
from seatrial.service.baseline import Baseline, resolve_baseline
from seatrial.service.execution import RunOptions, cases_of, execute
from seatrial.service.regression import check_repeat
from seatrial.service.workspace import Workspace
from seatrial.spec.agent import AgentVersion
from seatrial.spec.plan import RunPlan
from seatrial.suites.redteam.planning import planned_red_team

MARGIN = 0.05
MOST_VERSIONS = 12


async def run_compare(
    workspace: Workspace,
    others: Sequence[str | Path],
    *,
    margin: float = MARGIN,
    repeat: int | None = None,
    options: RunOptions | None = None,
) -> ComparisonResult:
    """Plays the project's tests, golden sets and probes on its agent and on the `others`.

    Each is a PROVIDER/MODEL to put into the agent, a project file, `git:REF` or a version id. `margin` is the loss
    that still counts as no worse. By default each case is repeated as often as that margin needs.
    """
    named = {str(name): _resolve(workspace, str(name)) for name in _few(others)}
    return await execute(workspace, plan_comparison(workspace, named, margin, repeat), options, ComparisonResult)


def _few(others: Sequence[str | Path]) -> Sequence[str | Path]:
    if isinstance(others, str) or not 1 <= len(others) <= MOST_VERSIONS:
        raise InputError(f"Name from 1 to {MOST_VERSIONS} models or project files to compare with.")
    return others


def _resolve(workspace: Workspace, name: str) -> Baseline:
    path = Path(name)
    is_file = path.suffix in (".yaml", ".yml", ".json") or (path.exists() and not name.startswith("local/"))
    if is_file and not path.exists():
        raise InputError(f"There is no project file {name}.")
    if is_file or name.startswith(("git:", "apv_")):
        return resolve_baseline(workspace, name)
    if workspace.agent.model is None:
        raise InputError(
            f"This agent chooses its model in its own code, so Seatrial cannot switch it to {name!r}. "
            "Name a project file that uses that model."
        )
    try:
        agent = workspace.agent.model_copy(update={"model": AgentVersion(model=name).model})
    except ValidationError:
        raise InputError(f"{name!r} is not a PROVIDER/MODEL, a project file, git:REF or a version id.") from None
    check_model_name(name, workspace.environment)
    agent = agent.model_copy(update={"provider": recorded_provider(name, workspace.environment)})
    return Baseline(agent, None, workspace.environment)


def plan_comparison(
    workspace: Workspace, others: Mapping[str, Baseline], margin: float = MARGIN, repeat: int | None = None
) -> RunPlan:
    """Plans the workspace's cases on its agent, the reference, and on the others, whose sides are version ids."""
    if not 0.001 <= margin <= 0.5:
        raise InputError("The margin must be from 0.001 to 0.5. For five points, give 0.05.")
    own, suite = workspace.agent, workspace.suite
    sides = {other.agent.id: (name, other) for name, other in others.items() if other.agent.id != own.id}
    if not sides:
        raise InputError("That is the project's own agent. Name another model or project file to compare it with.")
    if not suite.tests and not suite.golden_sets:
        raise InputError("A comparison needs tests or a golden set, and there are none.")
    if suite.judge is None and suite.needs_judge():
        raise InputError(NO_JUDGE)
    red_team = planned_red_team(own, suite) if suite.red_team.enabled else suite.red_team
    own_name = own.model if own.model and own.model not in (name for name, _ in sides.values()) else "this project"
    names: dict[str, JsonValue] = {side: name for side, (name, _) in sides.items()}
    names[CANDIDATE] = own_name
    plan = RunPlan(
        kind="compare",
        agent_id=workspace.agent_id,
        versions={CANDIDATE: own} | {side: other.agent for side, (_, other) in sides.items()},
        suite=suite.with_cases(tests=suite.tests, golden_sets=suite.golden_sets, red_team=red_team),
        options={"names": names, "margin": margin, "repeat": repeat},
        environments={side: other.environment for side, (_, other) in sides.items()},
    )
    if repeat is not None:
        check_repeat(repeat, len(cases_of(plan)) * len(names))
    return plan


def comparison_jobs(run: Run) -> list[Job]:
    """Returns the jobs of a comparison's first round, which is always played."""
    return Comparison(run).jobs()


async def compare_versions(run: Run) -> ComparisonResult:
    comparison = Comparison(run)
    jobs = comparison.jobs()
    plan = f"Planned: {plural(len(jobs), 'conversation')}, on {plural(len(run.plan.versions), 'version')}."
    if more := comparison.most_jobs() - len(jobs):
        plan += f" Up to {more:,} more follow if a cheaper version looks as good but needs more evidence."
    run.meter.announce_plan(" ".join(filter(None, [plan, comparison.too_few_tests()])))
    for next_round in count(1):
        outcomes = await run.play(jobs)
        comparison.outcomes |= outcomes
        finished = len(outcomes) == len(jobs)
        if not (finished and (jobs := comparison.jobs(next_round))):
            break
    rows = comparison.rows()
    cheapest, summary = comparison.choose(rows) if finished else (None, "The run ended before it had enough evidence.")
    return ComparisonResult(
        conclusion="pass" if cheapest else "inconclusive",
        results=rows,
        margin=comparison.margin,
        cheapest=cheapest,
        summary=summary,
    )
