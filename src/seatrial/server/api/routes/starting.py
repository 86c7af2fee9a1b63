"""The routes that start a run, and by default answer with its result."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from seatrial.core.results.blame import BlameResult
from seatrial.core.results.comparison import ComparisonResult
from seatrial.core.results.coverage import CoverageResult, SuggestResult
from seatrial.core.results.gate import GateReport, ReleaseResult
from seatrial.core.results.redteam import RedTeamResult
from seatrial.core.results.regression import EvalResult, RegressionResult
from seatrial.core.results.soak import SoakResult
from seatrial.server.api.dependencies import Writer, until_disconnected
from seatrial.server.api.openapi import request_body
from seatrial.service.execution import estimate_plan
from seatrial.service.hosted import run_requests, runs, starting
from seatrial.service.hosted.starting import Started
from seatrial.service.releases import StoredRelease

router = APIRouter(prefix="/agents/{agent_id}", tags=["runs"])

_JSON = "application/json"
_ASYNC = "respond-async"


def _response(result: StoredRelease | bytes) -> Response:
    if isinstance(result, bytes):
        return Response(result, media_type=_JSON)
    error = result.outcome.error
    return Response(result.as_json(with_error=bool(error)), error.status if error else 200, media_type=_JSON)


@dataclass(frozen=True)
class _Answer:
    request: Request
    prefer: str | None

    async def __call__(self, started: Started) -> Response:
        store = self.request.app.state.store
        if isinstance(started, starting.NotStarted):
            estimate = await estimate_plan(started.plan, store, started.environment)
            return Response(estimate.model_dump_json(), media_type=_JSON)
        if _ASYNC not in (self.prefer or "").lower():
            ended = asyncio.ensure_future(runs.wait(store, started.run_id))
            gone = asyncio.ensure_future(until_disconnected(self.request))
            try:
                await asyncio.wait((ended, gone), return_when=asyncio.FIRST_COMPLETED)
                if ended.done():
                    return await run_in_threadpool(lambda: _response(runs.result_of(store, ended.result())))
            finally:
                ended.cancel()
                gone.cancel()
        location = self.request.app.url_path_for("get_run", run_id=started.run_id)
        return Response(started.model_dump_json(), 202, {"Location": location, "Preference-Applied": _ASYNC}, _JSON)


async def _answer(
    request: Request,
    prefer: Annotated[str | None, Header(description=f"With `{_ASYNC}`, the answer is 202 and the run's id.")] = None,
) -> _Answer:
    return _Answer(request, prefer)


Answer = Annotated[_Answer, Depends(_answer)]


def _run_route(request: type[BaseModel], result: type[BaseModel]) -> dict[str, Any]:
    responses: dict[int, Any] = {202: {"model": Started, "description": "The run is queued."}}
    if result is ReleaseResult:
        responses[422] = {"model": ReleaseResult, "description": "The gate refused."}
    return {"response_model": result, "responses": responses, "openapi_extra": request_body(request)}


@router.post("/regression-tests/run-all", **_run_route(run_requests.RunAllRequest, RegressionResult))
async def run_tests(write: Writer, answer: Answer, agent_id: str) -> Response:
    """A version that the request names beats a test's pin, which beats the live version."""
    return await answer(await write(starting.start_tests, agent_id))


@router.post("/golden-sets/{set_id}/run", **_run_route(run_requests.RunRequest, EvalResult))
async def run_golden_set(write: Writer, answer: Answer, agent_id: str, set_id: str) -> Response:
    return await answer(await write(starting.start_golden_set, agent_id, set_id))


@router.post("/red-team/run", **_run_route(run_requests.RedTeamRequest, RedTeamResult))
async def run_red_team(write: Writer, answer: Answer, agent_id: str) -> Response:
    """Rate-limited for each key."""
    return await answer(await write(starting.start_red_team, agent_id))


@router.post("/soak-test", **_run_route(run_requests.SoakRequest, SoakResult))
async def run_soak(write: Writer, answer: Answer, agent_id: str) -> Response:
    return await answer(await write(starting.start_soak, agent_id))


@router.post("/compare", **_run_route(run_requests.CompareRequest, ComparisonResult))
async def compare(write: Writer, answer: Answer, agent_id: str) -> Response:
    """Plays several versions on the same cases, and names the cheapest that is no worse than the live one."""
    return await answer(await write(starting.start_comparison, agent_id))


@router.post("/promotion-gate/run", **_run_route(run_requests.GateRequest, GateReport))
async def run_gate(write: Writer, answer: Answer, agent_id: str) -> Response:
    """The gate alone. The answer is 200 whatever it decides, and the live version stays."""
    return await answer(await write(starting.start_gate, agent_id))


@router.post("/blame", **_run_route(run_requests.BlameRequest, BlameResult))
async def run_blame(write: Writer, answer: Answer, agent_id: str) -> Response:
    """Finds which part of the change caused each blocker of a gate, by default the last one."""
    return await answer(await write(starting.start_blame, agent_id))


@router.post("/coverage", **_run_route(run_requests.CoverageRequest, CoverageResult))
async def run_coverage(write: Writer, answer: Answer, agent_id: str) -> Response:
    """Removes the prompt's rules, and sees which tests or recorded turns notice."""
    return await answer(await write(starting.start_coverage, agent_id))


@router.post("/suggest", **_run_route(run_requests.SuggestRequest, SuggestResult))
async def run_suggest(write: Writer, answer: Answer, agent_id: str) -> Response:
    """Drafts tests for the unguarded rules, and proves them by replays. To save one, post its `draft` as a test."""
    return await answer(await write(starting.start_suggestions, agent_id))


@router.post("/versions/{version_id}/promote", **_run_route(run_requests.ReleaseRequest, ReleaseResult))
async def promote(write: Writer, answer: Answer, agent_id: str, version_id: str) -> Response:
    """Gates this version against the live one, and makes it live if it passes."""
    return await answer(await write(starting.start_promotion, agent_id, version_id))


@router.post("/rollback", **_run_route(run_requests.RollbackRequest, ReleaseResult))
async def rollback(write: Writer, answer: Answer, agent_id: str) -> Response:
    """Like promote, by default for the version that was live before."""
    return await answer(await write(starting.start_rollback, agent_id))
