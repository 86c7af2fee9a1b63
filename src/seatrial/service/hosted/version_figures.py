"""Each version's figures, as its latest gate measured them, for the charts of an agent's overview."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection

from seatrial.core.results.gate import Check, Figure
from seatrial.service.hosted.access import Caller
from seatrial.store import agents, runs, versions
from seatrial.store.agents import AgentRecord

GATES_SEARCHED = 200
MOST_VERSIONS = 20

Mark = Literal["live", "was live", "blocked", ""]


class _Measured(msgspec.Struct):
    """A gate report's figures. The rest, which may run to megabytes, is not parsed."""

    figures: list[dict[str, Any]]


@dataclass(frozen=True)
class VersionFigures:
    version_id: str
    created_at: datetime
    run_id: str
    figures: dict[tuple[Check, str], float | None]  # by check and label
    mark: Mark


def version_history(caller: Caller, agent_id: str) -> list[VersionFigures]:
    """Each version as its latest gate measured it, oldest version first. A baseline's estimates are left out."""
    found: dict[str, VersionFigures] = {}
    sampled: set[str] = set()  # an earlier gate may have measured these in full
    with caller.read() as db:
        agent = agents.load(db, agent_id)
        for run in runs.listed(db, agent_id, kinds=["gate"], statuses=["done"], limit=GATES_SEARCHED):
            sides = {"candidate": run.candidate_version_id, "baseline": run.baseline_version_id}
            known = found.keys() - sampled
            new = {side: version_id for side, version_id in sides.items() if version_id and version_id not in known}
            if not new or len(found) >= MOST_VERSIONS:
                continue
            report = msgspec.json.decode(runs.result_json(db, run.id) or b"", type=_Measured)
            measured = [Figure.model_validate(figure) for figure in report.figures]
            for side, version_id in new.items() if measured else ():
                figures = {
                    (figure.check, figure.label): None
                    if side == "baseline" and figure.estimated
                    else getattr(figure, side)
                    for figure in measured
                }
                if side == "baseline" and None in figures.values():
                    if version_id in found:
                        continue
                    sampled.add(version_id)
                else:
                    sampled.discard(version_id)
                created_at = versions.load(db, agent_id, version_id).created_at
                mark = _mark(db, agent, version_id, blocked=side == "candidate" and run.conclusion == "fail")
                found[version_id] = VersionFigures(version_id, created_at, run.id, figures, mark)
    return sorted(found.values(), key=lambda version: version.created_at)


def _mark(db: Connection, agent: AgentRecord, version_id: str, *, blocked: bool) -> Mark:
    if version_id == agent.live_version_id:
        return "live"
    return "was live" if agents.was_replaced(db, agent.id, version_id) else "blocked" if blocked else ""
