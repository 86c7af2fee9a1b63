"""Has the judge score the agent's answers to the golden sets."""

from collections.abc import Mapping

from seatrial.core.formatting import plural
from seatrial.core.results.regression import EvalResult, EvalSummary, RowResult
from seatrial.core.verdict import CANDIDATE, Job, Outcome
from seatrial.engine.scheduler import Run
from seatrial.spec.suite import Suite
from seatrial.suites.regression import replay_fields
from seatrial.suites.scripted import ROW, golden_rows


def eval_result(suite: Suite, outcomes: Mapping[Job, Outcome]) -> EvalResult:
    """Builds the result from each row's first attempt."""
    rows = [
        RowResult(
            golden_set=golden_set.name,
            input=row.input,
            expected_output=row.expected_output,
            **replay_fields(outcomes.get(Job(CANDIDATE, ROW + name))),
        )
        for name, golden_set, row in golden_rows(suite)
    ]
    summary = EvalSummary.of(row.status for row in rows)
    if scores := [row.score for row in rows if row.score is not None]:
        summary.mean_score = round(sum(scores) / len(scores), 6)
    return EvalResult(conclusion=summary.conclusion, summary=summary, results=rows)


async def run_evals(run: Run) -> EvalResult:
    jobs = [Job(CANDIDATE, ROW + name) for name, _, _ in golden_rows(run.plan.suite)]
    run.meter.announce_plan(f"Planned: {plural(len(jobs), 'conversation')}, each scored by the judge.")
    return eval_result(run.plan.suite, await run.play(jobs))
