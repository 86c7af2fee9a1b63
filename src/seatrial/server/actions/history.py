"""How an agent's figures have moved from version to version."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from seatrial.core.results.gate import Check, Figure
from seatrial.server.access import Caller
from seatrial.store import agents, runs, versions

GATES_SEARCHED = 200
MOST_VERSIONS = 20


class _Measured(msgspec.Struct):
    """The rest of a report, which may run to megabytes, is skipped unparsed."""

    figures: list[dict[str, Any]]


@dataclass(frozen=True)
class VersionFigures:
    version_id: str
    created_at: datetime
    run_id: str
    figures: dict[tuple[Check, str], float | None]  # by check and label


def version_history(caller: Caller, agent_id: str) -> list[VersionFigures]:
    """Each version as its latest gate measured it, oldest version first."""
    found: dict[str, VersionFigures] = {}
    with caller.read() as db:
        agents.load(db, agent_id)
        for run in runs.listed(db, agent_id, kinds=["gate"], statuses=["done"], limit=GATES_SEARCHED):
            sides = {"candidate": run.candidate_version_id, "baseline": run.baseline_version_id}
            new = {side: version_id for side, version_id in sides.items() if version_id and version_id not in found}
            if not new or len(found) >= MOST_VERSIONS:
                continue
            report = msgspec.json.decode(runs.result_json(db, run.id) or b"", type=_Measured)
            measured = [Figure.model_validate(figure) for figure in report.figures]
            for side, version_id in new.items() if measured else ():
                figures = {(figure.check, figure.label): getattr(figure, side) for figure in measured}
                created_at = versions.load(db, agent_id, version_id).created_at
                found[version_id] = VersionFigures(version_id, created_at, run.id, figures)
    return sorted(found.values(), key=lambda version: version.created_at)
