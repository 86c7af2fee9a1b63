"""A run as every report sees it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from seatrial.core.results.base import Change, RunRecord, RunResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.content.model import Report
from seatrial.spec.agent import AgentVersion
from seatrial.spec.changes import changes_between
from seatrial.store import attempts, runs, versions
from seatrial.store.database import Store

Compare = Callable[[AgentVersion, AgentVersion], list[Change]]


@dataclass(frozen=True)
class RunView:
    """A run as the reports see it. Its evidence is fetched on demand, from the store or from a server."""

    result: RunResult
    agent_name: str
    versions: Mapping[str, AgentVersion]  # by side
    outcomes: Callable[[], Sequence[Outcome]]
    transcripts: Callable[[Iterable[str]], Mapping[str, Transcript]]
    started_at: datetime | None = None
    report: Report | None = None  # ready-made, for what is no stored run
    compare: Compare = changes_between  # one that has the versions' files can show more
    project_file: str = "seatrial.yaml"  # from the working folder, for formats that must name a file


def stored_view(store: Store, result: RunResult, compare: Compare = changes_between) -> RunView:
    def outcomes() -> list[Outcome]:
        with store.read() as db:
            return list(attempts.outcomes(db, result.run_id).values())

    def transcripts(ids: Iterable[str]) -> dict[str, Transcript]:
        with store.read() as db:
            return attempts.transcripts(db, result.run_id, ids)

    with store.read() as db:
        plan = runs.plan_of(db, result.run_id, with_suite=False)
        name, started_at = versions.agent_name(db, plan.agent_id), runs.load(db, result.run_id).created_at
        return RunView(result, name, plan.versions, outcomes, transcripts, started_at, compare=compare)


def view_of_run(store: Store, record: RunRecord, compare: Compare = changes_between) -> RunView:
    """A stored run. One without a result shows the conversations that it has had so far."""
    with store.read() as db:
        result = runs.result_of(db, record)
        if result is None:
            from seatrial.reports.content.unfinished import unfinished_result

            result = unfinished_result(record, list(attempts.outcomes(db, record.id).values()))
    return stored_view(store, result, compare)
