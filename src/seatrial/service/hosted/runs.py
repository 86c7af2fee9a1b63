"""Runs: their state, their results and their evidence."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from seatrial.agents.revision import changes_with_files
from seatrial.core.errors import ConflictError, NotFoundError
from seatrial.core.meter import CANCELLED
from seatrial.core.results.base import Conclusion, Document, RunKind, RunRecord, RunStatus
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.view import RunView, view_of_run
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.errors import Problem, RunCancelledError, RunFailedError, problem_of
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.releases import StoredRelease, stored_release
from seatrial.service.switch import release_in
from seatrial.spec.scenario import Tables
from seatrial.store import agents, attempts, audit, runs, versions
from seatrial.store.database import Store
from seatrial.store.tables import now
from seatrial.suites.scripted import RETIRED, TEST

_FIRST_POLL_S = 0.02
_SLOWEST_POLL_S = 0.25


class Progress(Document):
    planned: int = Field(description="Conversations. A gate plans more as it finds flips to confirm.")
    done: int
    failed: int = Field(description="Of those done, on either version.")
    errored: int = Field(description="Likewise.")
    phase: str | None = Field(description="Which stage of a soak is under way.")


class Run(Document):
    id: str
    run_id: str = Field(description="The same as `id`.")
    agent_id: str
    kind: RunKind
    status: RunStatus
    progress: Progress
    candidate_version_id: str
    baseline_version_id: str | None
    conclusion: Conclusion | None
    headline: str | None
    cost: float | None
    error: Problem | None = Field(description="Why it has no result.")
    created_at: datetime
    finished_at: datetime | None

    @property
    def is_under_way(self) -> bool:
        return self.status in ("queued", "running")


class RunVersions(Document):
    agent_name: str
    versions: dict[str, dict[str, Any]] = Field(description="By side: candidate, baseline, or a pinned id.")


def result_of(store: Store, record: RunRecord) -> StoredRelease | bytes:
    """What the route that started this ended run answers: a release's outcome, or else the result as JSON."""
    with store.read() as db:
        is_release = record.kind == "gate" and release_in(runs.plan_of(db, record.id, with_suite=False))
        result = None if is_release else runs.result_json(db, record.id)
    if answer := stored_release(store, record.id) if is_release else result:
        return answer
    if record.status == "cancelled":
        raise RunCancelledError(f"{record.id} was cancelled before it had a result.")
    raise RunFailedError(record.error or f"{record.id} has no result.")


def get_run(caller: Caller, run_id: str) -> Run:
    with caller.read() as db:
        return _run(runs.load(db, run_id))


def get_run_with_result(caller: Caller, run_id: str) -> tuple[Run, StoredRelease | bytes | None]:
    with caller.read() as db:
        record = runs.load(db, run_id)
    try:
        return _run(record), result_of(caller.store, record) if record.has_ended else None
    except (ConflictError, RunCancelledError, RunFailedError) as error:
        return _run(record).model_copy(update={"error": problem_of(error)}), None


def list_runs(
    caller: Caller, agent_id: str, window: Window, kinds: Collection[RunKind] = (), statuses: Collection[RunStatus] = ()
) -> Page[Run]:
    with caller.read() as db:
        agents.load(db, agent_id)
        return window.page(
            lambda limit, offset: [
                _run(each)
                for each in runs.listed(db, agent_id, kinds=kinds, statuses=statuses, limit=limit, offset=offset)
            ]
        )


def cancel_run(caller: Caller, run_id: str) -> Run:
    """Cancels a run. One that has ended stays as it is."""
    with caller.read(WRITE) as db:
        record = runs.load(db, run_id)
    if not record.has_ended:
        cancel(caller.store, run_id)

    def note(db: Connection) -> Run:
        if not record.has_ended:
            audit.record(db, record.agent_id, caller.actor, "run_cancelled", {"run_id": run_id}, key=f"{run_id} cancel")
        return _run(runs.load(db, run_id))

    return caller.write(Run, note)


def release_action(caller: Caller, run_id: str) -> str | None:
    """Says whether the run was started as a `promote` or a `rollback`. None for any other."""
    with caller.read() as db:
        release = release_in(runs.plan_of(db, runs.load(db, run_id).id, with_suite=False))
    if release and release.override_reason:
        with suppress(ConflictError):
            stored_release(caller.store, run_id)  # an override holds once its gate has failed, so carry it out first
    return release.action if release else None


def run_versions(caller: Caller, run_id: str) -> RunVersions:
    with caller.read() as db:
        record = runs.load(db, run_id)
        sides = runs.plan_of(db, run_id, with_suite=False).versions
        name = versions.agent_name(db, record.agent_id)
    written = {side: version.model_copy(update={"provider": None}).as_data() for side, version in sides.items()}
    return RunVersions(agent_name=name, versions=written)


def list_outcomes(caller: Caller, run_id: str, window: Window) -> Page[Outcome]:
    with caller.read() as db:
        runs.load(db, run_id)
        return window.page(lambda limit, offset: attempts.page_of_outcomes(db, run_id, limit, offset))


def list_transcripts(caller: Caller, run_id: str, window: Window, ids: Collection[str] = ()) -> Page[Transcript]:
    """All of the run's conversations, or those with these ids."""
    with caller.read() as db:
        runs.load(db, run_id)

        def fetch(limit: int, offset: int) -> list[Transcript]:
            if ids:
                return list(attempts.transcripts(db, run_id, sorted(ids)).values())[offset : offset + limit]
            return attempts.page_of_transcripts(db, run_id, limit, offset)

        return window.page(fetch)


def get_transcript(caller: Caller, run_id: str, conversation_id: str) -> Transcript:
    for transcript in list_transcripts(caller, run_id, Window(), [conversation_id]).data:
        return transcript
    raise NotFoundError(f"This run has no conversation {conversation_id}.")


def _run(record: RunRecord) -> Run:
    error = problem_of(RunFailedError(record.error)) if record.error else None
    progress = {name: getattr(record, name) for name in Progress.model_fields}
    return Run.model_validate(vars(record) | {"run_id": record.id, "progress": progress, "error": error})


async def wait(store: Store, run_id: str) -> RunRecord:
    """Returns when the run has ended."""
    pause = _FIRST_POLL_S
    while not (record := await store.aread(lambda db: runs.load(db, run_id))).has_ended:
        await asyncio.sleep(pause)
        pause = min(pause * 1.1, _SLOWEST_POLL_S)
    return record


def cancel(store: Store, run_id: str) -> None:
    """Asks the run to stop. One under way ends within a moment, with the result of what it had done."""
    with store.write() as db:
        record = runs.load(db, run_id)
        if not record.has_ended:
            runs.ask_to_stop(db, run_id, CANCELLED)
        if record.status == "queued":
            runs.update(db, run_id, status="cancelled", finished_at=now())


def view_run(caller: Caller, run_id: str) -> RunView:
    """The run as reports show it. One without a result has the conversations that it has had so far."""
    with caller.read() as db:
        record = runs.load(db, run_id)
    return view_of_run(caller.store, record, partial(changes_with_files, root=caller.settings.environment.root))


def get_outcome(caller: Caller, run_id: str, conversation_id: str) -> Outcome:
    """The verdict on one of the run's conversations."""
    with caller.read() as db:
        if outcome := attempts.outcome_of_conversation(db, run_id, conversation_id):
            return outcome
    raise NotFoundError(f"This run has no conversation {conversation_id}.")


def starting_state(caller: Caller, run_id: str, outcome: Outcome) -> Any:
    """The backend's state before a test's conversation. None if only the backend's own code knows it."""
    with caller.read() as db:
        plan = runs.plan_of(db, run_id)
    key, is_old = outcome.job.case.removeprefix(RETIRED), outcome.job.case.startswith(RETIRED)
    suite = plan.retired if is_old and plan.retired else plan.suite
    state = next((test.state for test in suite.tests if TEST + test.name == key), None)
    backend = plan.old_fixtures.backend if is_old and plan.old_fixtures else plan.suite.backend
    return backend.state | (state or {}) if isinstance(backend, Tables) else state
