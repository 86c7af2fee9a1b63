"""The routes for stored runs: their state, results and evidence."""

import asyncio
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from seatrial.core.results.base import RunKind, RunStatus
from seatrial.core.results.blame import BlameResult
from seatrial.core.results.comparison import ComparisonResult
from seatrial.core.results.coverage import CoverageResult, SuggestResult
from seatrial.core.results.gate import GateReport, ReleaseResult
from seatrial.core.results.redteam import RedTeamResult
from seatrial.core.results.regression import EvalResult, RegressionResult
from seatrial.core.results.soak import SoakResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.server.api.dependencies import AnyKey, Paged, Reader, Writer
from seatrial.service.history import Form, render
from seatrial.service.hosted import runs
from seatrial.service.hosted.access import READ
from seatrial.service.hosted.paging import LARGEST_PAGE, Page
from seatrial.service.hosted.runs import Run, RunVersions
from seatrial.service.releases import StoredRelease

router = APIRouter(tags=["runs"])

LONGEST_WAIT_S = 60

_REPORT_FILES: dict[Form, tuple[str, str]] = {
    "html": ("text/html", "html"),
    "junit": ("application/xml", "xml"),
    "markdown": ("text/markdown", "md"),
    "sarif": ("application/sarif+json", "sarif"),
}


class RunWithResult(Run):
    result: (RegressionResult | EvalResult | RedTeamResult | SoakResult | GateReport | ReleaseResult) | (
        BlameResult | CoverageResult | SuggestResult | ComparisonResult | None
    ) = Field(description="Once it has ended: what the route that started it answers.")


@router.get("/agents/{agent_id}/runs")
def list_runs(
    caller: Reader, agent_id: str, window: Paged, kind: RunKind | None = None, status: RunStatus | None = None
) -> Page[Run]:
    """Newest first."""
    return runs.list_runs(caller, agent_id, window, [kind] if kind else [], [status] if status else [])


async def _wait(
    caller: AnyKey,
    run_id: str,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT_S, description="Seconds to wait for its end.")] = 0,
) -> None:
    """Waits for the run to end. It comes first, so that waiting does not count against the key's concurrency."""
    caller.require(READ)
    if wait:
        with suppress(TimeoutError):
            await asyncio.wait_for(runs.wait(caller.store, run_id), wait)


@router.get("/runs/{run_id}", response_model=RunWithResult, dependencies=[Depends(_wait)])
def get_run(caller: Reader, run_id: str) -> Response:
    run, result = runs.get_run_with_result(caller, run_id)
    body = result.as_json() if isinstance(result, StoredRelease) else result
    # A large result is passed on as it was stored, without being read.
    document = run.model_dump(mode="json") | {"result": body and msgspec.Raw(body)}
    return Response(msgspec.json.encode(document), media_type="application/json")


@router.post("/runs/{run_id}/cancel")
async def cancel_run(write: Writer, run_id: str) -> Run:
    """A run under way ends within a moment, and keeps what it had done."""
    return await write.without_body(runs.cancel_run, run_id)


@router.get("/runs/{run_id}/report", response_class=Response)
def get_report(caller: Reader, run_id: str, form: Annotated[Form, Query(alias="format")] = "html") -> Response:
    """The run as one file to download."""
    media_type, suffix = _REPORT_FILES[form]
    view = runs.view_run(caller, run_id)
    headers = {"Content-Disposition": f'attachment; filename="{view.result.run_id}.{suffix}"'}
    return Response(render(view, form), media_type=media_type, headers=headers)


@router.get("/runs/{run_id}/versions")
def run_versions(caller: Reader, run_id: str) -> RunVersions:
    return runs.run_versions(caller, run_id)


@router.get("/runs/{run_id}/outcomes")
def list_outcomes(caller: Reader, run_id: str, window: Paged) -> Page[Outcome]:
    """Every attempt so far, with its verdict. `job` is [side, case, attempt]."""
    return runs.list_outcomes(caller, run_id, window)


@router.get("/runs/{run_id}/transcripts")
def list_transcripts(
    caller: Reader,
    run_id: str,
    window: Paged,
    ids: Annotated[list[str] | None, Query(alias="id", max_length=LARGEST_PAGE, description="Only these.")] = None,
) -> Page[Transcript]:
    return runs.list_transcripts(caller, run_id, window, ids or ())


@router.get("/runs/{run_id}/transcripts/{conversation_id}")
def get_transcript(caller: Reader, run_id: str, conversation_id: str) -> Transcript:
    return runs.get_transcript(caller, run_id, conversation_id)
