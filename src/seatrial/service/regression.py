"""Replays the regression tests, scores the golden sets, and grades a stored run again."""

from collections.abc import Sequence
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.names import named_by, nearest
from seatrial.core.results.regression import EvalResult, RegressionResult
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.service.baseline import Baseline, resolve_baseline, stored_baseline
from seatrial.service.execution import RunOptions, execute
from seatrial.service.history import failed_last_time, find_run
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.spec.regression import RegressionTest
from seatrial.store import runs
from seatrial.suites.scripted import TEST

MOST_REPEATS = 1000
MOST_PLAYS = 1_000_000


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


async def run_tests(
    workspace: Workspace,
    *,
    baseline: str | Path | None = None,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    repeat: int = 1,
    failed: bool = False,
    rescore: str | None = None,
    options: RunOptions | None = None,
) -> RegressionResult:
    """Replays the regression tests.

    `baseline` adds the flips against a project file, `git:REF` or a version id. `only` takes names or
    patterns, `tags` the tests with any of them, and `failed` the tests that did not pass last time.
    `repeat` plays each test that often, and reports pass^k. `rescore` grades the conversations
    of that run again instead of having new ones.
    """
    tests = tagged(_selected(workspace.suite.tests, only), tags)
    if failed:
        names = failed_last_time(workspace, "test", TEST)
        tests = tuple(test for test in tests if test.name in names)
    other = resolve_baseline(workspace, baseline) if baseline is not None else None
    plan = plan_tests(workspace, tests=tests, baseline=other, pins=other is None, repeat=repeat)
    return await execute(workspace, rescoring(workspace, plan, rescore), options, RegressionResult)


def plan_tests(
    workspace: Workspace,
    *,
    tests: Sequence[RegressionTest] | None = None,
    baseline: Baseline | None = None,
    pins: bool = True,
    repeat: int = 1,
) -> RunPlan:
    """Plans a test run. Without `pins`, every test runs on the workspace's version, whatever it is pinned to."""
    suite = workspace.suite.with_cases(tests=workspace.suite.tests if tests is None else tests)
    check_repeat(repeat, len(suite.tests))
    others = {BASELINE: baseline} if baseline else {}
    versions = {CANDIDATE: workspace.agent}
    pinned = suite.tests_if_any_sets("pinned_version_id") if pins else ()
    for pin in {test.pinned_version_id for test in pinned} - {workspace.agent.id}:
        if pin:
            others[pin] = stored_baseline(workspace, pin)
    return RunPlan(
        kind="test",
        agent_id=workspace.agent_id,
        versions=versions | {side: other.agent for side, other in others.items()},
        suite=suite,
        options={"repeat": repeat} if repeat > 1 else {},
        environments={side: other.environment for side, other in others.items()},
    )


def check_repeat(repeat: int, conversations: int) -> None:
    """Raises `InputError` unless this many conversations may each be played so often."""
    if not 1 <= repeat <= MOST_REPEATS or repeat * conversations > MOST_PLAYS:
        raise InputError(f"repeat must be from 1 to {MOST_REPEATS:,}, and make at most {MOST_PLAYS:,} conversations.")


def tagged(tests: Sequence[RegressionTest], tags: Sequence[str]) -> Sequence[RegressionTest]:
    """The tests that have any of these tags. With no tags, all of them."""
    known = {tag for test in tests for tag in test.tags} if tags else set()
    for tag in tags:
        if tag not in known:
            raise InputError(
                f"No test has the tag {tag!r}" + (f"; did you mean {nearest(tag, known)!r}?" if known else ".")
            )
    return tuple(test for test in tests if not set(tags).isdisjoint(test.tags)) if tags else tests


def _selected(tests: Sequence[RegressionTest], only: Sequence[str]) -> Sequence[RegressionTest]:
    if not only:
        return tests
    names = {test.name for test in tests}
    chosen: set[str] = set()
    for pattern in only:
        matching = named_by(pattern, names)
        if not matching:
            hint = f"; did you mean {nearest(pattern, names)!r}?" if names else "."
            raise InputError(f"No test is named {pattern!r}{hint}")
        chosen |= matching
    return tuple(test for test in tests if test.name in chosen)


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
    suite = workspace.suite.with_cases(golden_sets={name: known[name] for name in sets or known})
    return RunPlan(kind="eval", agent_id=workspace.agent_id, versions={CANDIDATE: workspace.agent}, suite=suite)
