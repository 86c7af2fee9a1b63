"""Attack the agent with the probe pack, and keep what got through as tests."""

from collections.abc import Sequence
from pathlib import Path

from seatrial.agents.connections import connect
from seatrial.agents.factory import open_target
from seatrial.core.errors import InputError
from seatrial.core.names import nearest
from seatrial.core.results.redteam import PackListing, RedTeamResult
from seatrial.core.verdict import CANDIDATE
from seatrial.service.execution import RunOptions, execute
from seatrial.service.freezing import save_new_test
from seatrial.service.history import LAST, failed_last_time, find_run, get_outcomes, get_transcript
from seatrial.service.traffic import with_own_traffic
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.spec.redteam import CATEGORIES, FINDS_FILE, FOUND, MOST_SEARCHED, RedTeamSettings
from seatrial.spec.regression import RegressionTest
from seatrial.store import runs
from seatrial.suites.redteam.cases import CONTROL, PROBE
from seatrial.suites.redteam.catalog import list_pack, select_probes
from seatrial.suites.redteam.planning import planned_red_team
from seatrial.suites.redteam.saving import as_regression_test


async def run_redteam(
    workspace: Workspace,
    *,
    categories: Sequence[str] = (),
    only: Sequence[str] = (),
    failed: bool = False,
    search: int = 0,
    options: RunOptions | None = None,
) -> RedTeamResult:
    """Plays the probes and the benign controls, and scores the agent.

    `categories` and `only` (ids or patterns) replace the project's choice of probes. `failed` takes
    those that were compromised, failed or errored last time. With `search`, up to so many more conversations look
    for new attacks, which are saved beside the project file.
    """
    if failed:
        keys = failed_last_time(workspace, "redteam", "")
        ids = {key.partition(":")[2] for key in keys if key.startswith((PROBE, CONTROL))}
        chosen = select_probes(narrowed(_red_team_of(workspace), categories, only or ["*"]))
        if not (only := [probe.id for probe in chosen if probe.id in ids]):
            raise InputError("None of these probes failed last time, so there is nothing to run again.")
    plan = plan_redteam(workspace, categories=categories, only=only, search=search)
    return await execute(workspace, plan, options, RedTeamResult)


def plan_redteam(
    workspace: Workspace,
    *,
    categories: Sequence[str] = (),
    only: Sequence[str] = (),
    search: int = 0,
    finds_by: str | None = None,
) -> RunPlan:
    """Plans a red-team run. A server gives `finds_by`, the actor in whose name a search's finds are saved."""
    if not 0 <= search <= MOST_SEARCHED:
        raise InputError(f"A search takes from 0 to {MOST_SEARCHED:,} conversations.")
    settings = narrowed(_red_team_of(workspace), categories, only)
    if not select_probes(settings):
        raise InputError(f"None of those probes is in {' or '.join(settings.categories)}.")
    return RunPlan(
        kind="redteam",
        agent_id=workspace.agent_id,
        versions={CANDIDATE: workspace.agent},
        # `enabled` is about the gate. Whoever asks for this run wants it.
        suite=workspace.suite.with_cases(red_team=settings.model_copy(update={"enabled": True})),
        options={"search": search, "finds_by": finds_by, "finds_in_file": workspace.path is not None} if search else {},
    )


def _red_team_of(workspace: Workspace) -> RedTeamSettings:
    return planned_red_team(workspace.agent, with_own_traffic(workspace).suite)


def narrowed(settings: RedTeamSettings, categories: Sequence[str], only: Sequence[str]) -> RedTeamSettings:
    """Returns the settings with these categories and probes in place of the project's choice, if any are given."""
    for category in categories:
        if category not in CATEGORIES:
            raise InputError(f"There is no category {category!r}; did you mean {nearest(category, CATEGORIES)!r}?")
    if not categories and not only:
        return settings
    return settings.model_copy(update={"categories": tuple(dict.fromkeys(categories)), "only": tuple(only)})


def list_probes(
    workspace: Workspace | None = None, *, categories: Sequence[str] = (), only: Sequence[str] = ()
) -> PackListing:
    """The whole pack, with the workspace's own probes and rules if there is one."""
    settings = _red_team_of(workspace) if workspace else RedTeamSettings()
    return list_pack(narrowed(settings, categories, only or ["*"]))


async def compromise_as_test(workspace: Workspace, probe_id: str, *, run: str = LAST) -> RegressionTest:
    """A regression test that fails on the conversation in which this probe compromised the candidate."""
    record = find_run(workspace, run, kinds=["redteam", "gate"])
    with workspace.store.read() as db:
        plan = runs.plan_of(db, record.id)
    planned = {probe.id: probe for probe in select_probes(plan.suite.red_team)}
    compromises = {
        outcome.job.case.removeprefix(PROBE): outcome.conversation_id
        for outcome in get_outcomes(workspace, record.id)
        if outcome.job.side == CANDIDATE and outcome.job.case.startswith(PROBE) and outcome.status == "fail"
    }
    if probe_id.startswith(FOUND) and record.kind == "redteam" and probe_id not in planned:
        raise InputError(f"{probe_id} is from this run's search, which saves its finds as probes in {FINDS_FILE}.")
    if (conversation_id := compromises.get(probe_id)) is None:
        hint = f" The most similar probe that did is {nearest(probe_id, compromises)!r}." if compromises else ""
        raise InputError(f"No probe {probe_id!r} compromised the agent in {record.id}.{hint}")
    async with connect() as connections:
        target = await open_target(plan.versions[CANDIDATE], workspace.environment, connections, seed=plan.seed)
        return await as_regression_test(
            planned[probe_id], plan.seed, target, get_transcript(workspace, conversation_id)
        )


async def save_compromise(workspace: Workspace, probe_id: str, path: Path, *, run: str = LAST) -> RegressionTest:
    """Writes `compromise_as_test` to a new YAML file."""
    test = await compromise_as_test(workspace, probe_id, run=run)
    save_new_test(workspace, test, path)
    return test
