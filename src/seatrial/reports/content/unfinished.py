"""A run that has no result: it is still going, it was killed, or its set-up failed."""

from collections.abc import Sequence

from seatrial.core.formatting import plural
from seatrial.core.meter import CANCELLED
from seatrial.core.results.base import RunRecord, RunResult, RunStatus
from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.reports.content.cases import WORDS, errors_section, having
from seatrial.reports.content.model import Item, Report, Section, Side
from seatrial.reports.content.redteam import PROBE_WORDS


class UnfinishedRun(RunResult):
    status: RunStatus
    attempts: list[Outcome]


def unfinished_result(record: RunRecord, outcomes: Sequence[Outcome]) -> UnfinishedRun:
    waiting = {"queued": "it has not started", "running": "it is still running, or its process was killed"}
    return UnfinishedRun(
        run_id=record.id,
        kind=record.kind,
        conclusion="inconclusive",
        candidate_version_id=record.candidate_version_id,
        baseline_version_id=record.baseline_version_id,
        conversations=sum(outcome.conversation_id is not None for outcome in outcomes),
        cost=record.cost,
        stopped=record.error or waiting.get(record.status, CANCELLED),
        status=record.status,
        attempts=list(outcomes),
    )


def case_name(key: str) -> str:
    """The name in a key such as "test:NAME"."""
    return key.partition(":")[2] or key


def attempt_item(outcome: Outcome, *, alone: bool = True) -> Item:
    job, verdict = outcome.job, outcome.verdict
    word = (PROBE_WORDS if "probe:" in job.case.removesuffix(case_name(job.case)) else WORDS)[verdict.status]
    side = Side("", verdict.status, word, outcome.conversation_id, verdict.evidence)
    about = "" if alone and (job.side, job.attempt) == (CANDIDATE, 0) else f"{job.side}, attempt {job.attempt + 1}"
    return Item(case_name(job.case), verdict.status, word, verdict.reasons, about, sides=[side])


def describe_unfinished(result: UnfinishedRun) -> Report:
    items = [attempt_item(outcome) for outcome in result.attempts]
    passed, failed, errored = (having(status, items) for status in ("pass", "fail", "error"))
    return Report(
        f"{plural(result.conversations, 'conversation')} so far: "
        f"{len(passed)} passed, {len(failed)} failed, {len(errored)} errored.",
        sections=[Section("failures", "Failures so far", failed), errors_section(items)],
        suites={"conversations": items},
        verdict="Unfinished",
    )
