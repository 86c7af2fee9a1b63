"""Has the judge score the agent's answers to the golden sets."""

from collections.abc import Mapping

from seatrial.core.results.evals import EvalResult, EvalSummary, RowResult
from seatrial.core.verdict import CANDIDATE, Job, Outcome
from seatrial.reports.content.units import plural
from seatrial.runners.regression import replay_fields
from seatrial.runners.run import Run
from seatrial.runners.scripted import ROW, golden_rows
from seatrial.spec.suite import Suite


def eval_result(suite: Suite, outcomes: Mapping[Job, Outcome], side: str = CANDIDATE) -> EvalResult:
    """From each row's first attempt."""
    rows = [
        RowResult(
            golden_set=golden_set.name,
            input=row.input,
            expected_output=row.expected_output,
            **replay_fields(outcomes.get(Job(side, ROW + name))),
        )
        for name, golden_set, row in golden_rows(suite)
    ]
    summary = EvalSummary.of(row.status for row in rows)
    if scores := [row.score for row in rows if row.score is not None]:
        summary.mean_score = round(sum(scores) / len(scores), 6)
    return EvalResult(conclusion=summary.conclusion, summary=summary, results=rows)


async def run_evals(run: Run) -> EvalResult:
    jobs = [Job(CANDIDATE, ROW + name) for name, _, _ in golden_rows(run.plan.suite)]
    run.meter.announce(f"Planned: {plural(len(jobs), 'conversation')}, each scored by the judge.")
    return eval_result(run.plan.suite, await run.play(jobs))
