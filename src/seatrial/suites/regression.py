"""Replays the regression tests, on the baseline too if there is one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any, cast

from seatrial.core.formatting import plural
from seatrial.core.packed import list_for
from seatrial.core.results.regression import CaseResult, Flip, RegressionResult, Repeats, Summary
from seatrial.core.verdict import BASELINE, CANDIDATE, Job, Outcome
from seatrial.engine.scheduler import Run
from seatrial.spec.plan import RunPlan
from seatrial.spec.regression import RegressionTest
from seatrial.suites.scripted import TEST

_WORST_FIRST = ("fail", "error", "not_run", "pass")
_TESTS_A_WAVE = 2500  # a run holds the outcomes of only one wave


def replay_fields(outcome: Outcome | None) -> dict[str, Any]:
    """The fields of a `Replay`. With no outcome, the run stopped before it came to this case."""
    if outcome is None:
        unplayed: dict[str, Any] = {"actual": "", "evidence": [], "score": None, "conversation_id": None}
        return {"status": "not_run", "reasons": ["the run stopped first"], **unplayed}
    verdict = outcome.verdict
    return {
        "status": verdict.status,
        "actual": outcome.actual,
        "reasons": verdict.reasons,
        "evidence": verdict.evidence,
        "score": verdict.score,
        "conversation_id": outcome.conversation_id,
    }


def _side(plan: RunPlan, test: RegressionTest) -> str:
    """Returns the side that plays a test: its pinned version if the plan holds that, and otherwise the candidate."""
    return test.pinned_version_id if test.pinned_version_id in plan.versions else CANDIDATE


class _Tally:
    """Sums up each test's first attempt or, under --repeat, all of them."""

    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._rows = list_for(len(plan.suite.tests))
        self._statuses: list[str] = []
        self._flips: list[Flip] = []
        self._pass_k: list[list[float | None]] = []

    def add(self, tests: Iterable[RegressionTest], outcomes: Mapping[Job, Outcome]) -> None:
        ids = {side: version.id for side, version in self._plan.versions.items()}
        rows = [_row(self._plan, test, outcomes, ids) for test in tests]
        self._rows.extend(rows)
        self._statuses += [row.status for row in rows]
        self._pass_k += [row.pass_k for row in rows if row.pass_k]
        self._flips += [
            Flip.model_validate({"name": row.name, "baseline": row.baseline.status, "candidate": row.status})
            for row in rows
            if row.baseline and {row.baseline.status, row.status} == {"pass", "fail"}
        ]

    def result(self) -> RegressionResult:
        summary = Summary.of(self._statuses)
        return RegressionResult(
            conclusion=summary.conclusion,
            summary=summary,
            results=self._rows,
            flips=self._flips if BASELINE in self._plan.versions else None,
            pass_k=[None if None in chances else fmean(chances) for chances in zip(*self._pass_k, strict=True)],
        )


def _row(plan: RunPlan, test: RegressionTest, outcomes: Mapping[Job, Outcome], ids: Mapping[str, str]) -> CaseResult:
    times, key = _times(plan), TEST + test.name
    side = _side(plan, test) if plan.kind == "test" else CANDIDATE
    earlier, baseline_repeats = _worst(outcomes, BASELINE, key, times) if BASELINE in ids else (None, None)
    row, repeats = _worst(outcomes, side, key, times)
    row.update(
        name=test.name, description=test.description or "", tags=test.tags, version_id=ids[side], baseline=earlier
    )
    if repeats:
        pass_k = [repeats.pass_k(k) for k in range(1, times + 1)]
        row.update(repeats=repeats, baseline_repeats=baseline_repeats, pass_k=pass_k)
    return CaseResult.model_validate(row)


def regression_result(plan: RunPlan, outcomes: Mapping[Job, Outcome]) -> RegressionResult:
    tally = _Tally(plan)
    tally.add(plan.suite.tests, outcomes)
    return tally.result()


def _times(plan: RunPlan) -> int:
    return cast(int, plan.options.get("repeat", 1))


def _worst(outcomes: Mapping[Job, Outcome], side: str, key: str, times: int) -> tuple[dict[str, Any], Repeats | None]:
    """The fields of the play that decides a test's status, and the counts if it was played more than once."""
    if times == 1:
        return replay_fields(outcomes.get(Job(side, key))), None
    plays = [replay_fields(outcomes.get(Job(side, key, attempt))) for attempt in range(times)]
    repeats = Repeats.of(play["status"] for play in plays)
    repeats.pass_rate = repeats.pass_k(1)
    return min(plays, key=lambda play: _WORST_FIRST.index(play["status"])), repeats


def _jobs(run: Run, keys: Sequence[str], pins: Mapping[str, str]) -> list[Job]:
    others = [BASELINE] if BASELINE in run.plan.versions else []
    return [
        Job(side, key, attempt)
        for attempt in range(_times(run.plan))
        for key in keys
        for side in (*others, pins.get(key, CANDIDATE))
    ]


async def run_regression(run: Run) -> RegressionResult:
    plan, tests, keys = run.plan, run.plan.suite.tests, list(run.cases)
    has_pins = plan.versions.keys() - {CANDIDATE, BASELINE}
    pins = {TEST + test.name: _side(plan, test) for test in tests} if has_pins else {}
    waves = [slice(start, start + _TESTS_A_WAVE) for start in range(0, len(keys), _TESTS_A_WAVE)]
    jobs = [_jobs(run, keys[wave], pins) for wave in waves]
    run.expect(chain.from_iterable(jobs))
    run.meter.announce_plan(f"Planned: {plural(sum(map(len, jobs)), 'conversation')} for {plural(len(keys), 'test')}.")
    tally = _Tally(plan)
    for wave, its_jobs in zip(waves, jobs, strict=True):
        tally.add(tests[wave], await run.play(its_jobs))
    return tally.result()
