"""Follows a run on a server, and fetches its evidence."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from seatrial.cli.client.api import Api, UnreachableError
from seatrial.core.errors import SeatrialError
from seatrial.core.meter import Meter
from seatrial.core.results.base import RunResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.view import RunView
from seatrial.spec.agent import AgentVersion
from seatrial.system import run_async

POLL_S = 1
POLLS_BEFORE_HINT = 10
IDS_AT_ONCE = 100  # they travel in the address


class NoVerdictError(Exception):
    """The input was good, but there is no result: the command is inconclusive."""


async def run_on_server(api: Api, path: Sequence[str], body: Mapping[str, Any], meter: Meter) -> Any:
    """Starts a run, follows it to its end, and returns its result's document."""
    # From here on Ctrl-C is caught, so it cannot fall between starting the run and learning its id.
    meter.announce(f"Running on {api.url}")
    try:
        run_id = meter.run_id = (await api.send("POST", *path, body=body))["run_id"]
        run = await _follow(api, run_id, meter)
    except UnreachableError as error:
        fate = f"{meter.run_id} may still finish" if meter.run_id else "A run may have started"
        raise NoVerdictError(f"{error}\n{fate} there. Check its runs before you try again.") from None
    if run["result"] is not None:
        return run["result"]
    problem = (run["error"] or {}).get("message", f"{run_id} has no result.")
    raise NoVerdictError(problem) if run["status"] == "cancelled" else SeatrialError(problem)


async def _follow(api: Api, run_id: str, meter: Meter) -> dict[str, Any]:
    cancelled, polls = False, 0
    while True:
        if meter.aborted.is_set() and not cancelled:
            cancelled = bool(await api.send("POST", "runs", run_id, "cancel"))
        run: dict[str, Any] = await api.get("runs", run_id, query=[("wait", POLL_S)])
        if run["status"] not in ("queued", "running"):
            return run
        if (polls := polls + 1) == POLLS_BEFORE_HINT and run["status"] == "queued":
            meter.announce(f"{run_id} is still waiting for a worker.")
        progress = run["progress"]
        if progress["planned"] and not meter.planned:
            meter.announce(f"Planned: {progress['planned']:,} conversations, as {run_id}")
        meter.planned, meter.done = progress["planned"], progress["done"]
        meter.failed, meter.errored, meter.phase = progress["failed"], progress["errored"], progress["phase"] or ""
        meter.spent, meter.spend_known = run["cost"] or 0.0, run["cost"] is not None


def remote_view(api: Api, result: RunResult) -> RunView:
    path = "runs", result.run_id

    @cache
    def outcomes() -> list[Outcome]:
        return msgspec.convert(run_async(api.listed(*path, "outcomes")), list[Outcome])

    def transcripts(ids: Iterable[str]) -> dict[str, Transcript]:
        wanted, found = [("id", each) for each in dict.fromkeys(ids)], []
        for start in range(0, len(wanted), IDS_AT_ONCE):
            found += run_async(api.listed(*path, "transcripts", query=wanted[start : start + IDS_AT_ONCE]))
        return {each.id: each for each in msgspec.convert(found, list[Transcript])}

    sides = run_async(api.get(*path, "versions"))
    versions = {side: AgentVersion.model_validate(fields) for side, fields in sides["versions"].items()}
    return RunView(result, sides["agent_name"], versions, outcomes, transcripts)
