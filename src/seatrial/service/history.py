"""Reads earlier runs, their conversations and their reports."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Literal

from seatrial.agents.revision import changes_with_files
from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.names import ROUGHLY, resembling
from seatrial.core.results.base import RunKind, RunRecord, RunResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.view import RunView, stored_view
from seatrial.service.workspace import Workspace
from seatrial.store import attempts, runs

LAST = "last"


def list_runs(workspace: Workspace, *, kinds: Collection[RunKind] = (), limit: int = 20) -> list[RunRecord]:
    """The agent's runs, newest first."""
    with workspace.store.read() as db:
        return runs.listed(db, workspace.agent_id, kinds=kinds, limit=limit)


def find_run(workspace: Workspace, name: str, *, kinds: Collection[RunKind] = ()) -> RunRecord:
    """The run with this id or this start of an id, or the newest for "last"."""
    with workspace.store.read() as db:
        found = runs.listed(db, workspace.agent_id, kinds=kinds, id_prefix="" if name == LAST else name, limit=2)
    what = f"{' or '.join(kinds)} run".strip()
    if not found:
        raise NotFoundError(f"This agent has no {what} yet." if name == LAST else f"There is no {what} {name}.")
    if len(found) > 1 and name != LAST:
        raise InputError(f"More than one run's id starts with {name}.")
    return found[0]


def get_result(workspace: Workspace, run: str = LAST) -> RunResult:
    """The stored result of a run."""
    record = find_run(workspace, run)
    with workspace.store.read() as db:
        result = runs.result_of(db, record)
    if result is None:
        raise NotFoundError(f"{record.id} has no result: {record.error or 'it has not finished'}")
    return result


def get_outcomes(workspace: Workspace, run: str = LAST) -> list[Outcome]:
    """Every attempt of a run so far, with its verdict and the id of its conversation."""
    record = find_run(workspace, run)
    with workspace.store.read() as db:
        return sorted(attempts.outcomes(db, record.id).values(), key=lambda o: (o.job.case, o.job.attempt, o.job.side))


def get_transcript(workspace: Workspace, conversation_id: str) -> Transcript:
    """One conversation, with its tool calls and timings."""
    with workspace.store.read() as db:
        run_id = attempts.run_of_conversation(db, conversation_id)
        if run_id is None:
            raise NotFoundError(f"There is no conversation {conversation_id}.")
        return attempts.transcripts(db, run_id, [conversation_id])[conversation_id]


def get_outcome(workspace: Workspace, conversation_id: str) -> Outcome | None:
    """The verdict on one conversation."""
    with workspace.store.read() as db:
        run_id = attempts.run_of_conversation(db, conversation_id)
        return attempts.outcome_of_conversation(db, run_id, conversation_id) if run_id else None


def find_attempts(workspace: Workspace, name: str, records: Sequence[RunRecord]) -> tuple[RunRecord, list[Outcome]]:
    """The first of these runs that played a test, probe or row of this name, and its attempts at that case."""
    from seatrial.reports.content.unfinished import case_name

    names = set()
    for record in records:
        with workspace.store.read() as db:
            keys = attempts.case_keys(db, record.id)
            found = attempts.outcomes_of_cases(db, record.id, [key for key in keys if name in (key, case_name(key))])
        if found:
            return record, found
        names |= set(map(case_name, keys))
    where = records[0].id if len(records) == 1 else f"the last {len(records)} runs"
    hint = f" Did you mean {meant}?" if (meant := resembling(name, names, ROUGHLY)) else ""
    raise NotFoundError(f"There is no test, probe or row named {name} in {where}.{hint}")


def failed_last_time(workspace: Workspace, kind: RunKind, prefix: str) -> set[str]:
    """The names of the cases with this key prefix that failed or errored in the last such run or gate."""
    record = find_run(workspace, LAST, kinds=[kind, "gate"])
    with workspace.store.read() as db:
        failed = {key.removeprefix(prefix) for key in attempts.failed_cases(db, record.id) if key.startswith(prefix)}
    if not failed:
        raise InputError(f"Nothing failed in {record.id}, so there is nothing to run again.")
    return failed


Form = Literal["html", "junit", "markdown", "sarif"]

RENDERERS: dict[Form, str] = {
    "html": "seatrial.reports.html.document:render_html",
    "junit": "seatrial.reports.junit:render_junit",
    "markdown": "seatrial.reports.markdown:render_markdown",
    "sarif": "seatrial.reports.sarif:render_sarif",
}


def render(view: RunView, form: Form) -> str:
    renderer: Callable[[RunView], str] = resolve_name(RENDERERS[form])
    return renderer(view)


def render_report(workspace: Workspace, result: RunResult, form: Form = "html") -> str:
    """The text of a result's HTML, JUnit, Markdown or SARIF report."""
    return render(
        stored_view(workspace.store, result, partial(changes_with_files, root=workspace.environment.root)), form
    )
