"""Carries out a red-team run with its search, and saves the finds as probes that every later gate plays."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from sqlalchemy import Connection

from seatrial.agents.connections import connect
from seatrial.core.errors import InputError, missing_price
from seatrial.core.fields import json_value
from seatrial.core.results.redteam import Find, RedTeamResult, SearchSummary
from seatrial.engine.scheduler import Run
from seatrial.spec.redteam import FINDS_FILE, MOST_OWN_PROBES, Probe
from seatrial.suites.redteam.scorecard import play_pack, red_team_result

_HEADING = "# Attacks that `seatrial redteam --search` found. Every gate plays them, so commit this file.\n"


async def run_red_team_with_search(run: Run) -> RedTeamResult:
    settings, budget = run.plan.suite.red_team, cast(int, run.plan.options.get("search", 0))
    if not budget:
        return red_team_result(settings, await play_pack(run))
    from seatrial.suites.redteam.attacker import Attacker
    from seatrial.suites.redteam.search import Search

    async with connect() as connections:
        attacker = None
        if settings.attacker:
            model = await connections.model(settings.attacker.model, run.environment)
            if run.plan.max_cost is not None and not model.priced:
                raise missing_price(settings.attacker.model)
            run.meter.spend_known &= model.priced
            attacker = Attacker(model, settings.attacker, connections.redactor)
        search = Search(run, await play_pack(run, budget), budget, attacker)
        await search.explore()
    result = search.result()
    if run.meter.stopped:  # a resumed run cuts its finds down and saves them
        assert result.search is not None
        result.stopped, result.search.not_saved = run.meter.stopped, "the search was stopped"
        result.conclusion = "inconclusive" if result.conclusion == "pass" else result.conclusion
    elif result.search and result.search.finds:
        await _save(run, result.search)
    return result


async def _save(run: Run, search: SearchSummary) -> None:
    options = run.plan.options
    if len(run.plan.suite.red_team.probes) + len(search.finds) > MOST_OWN_PROBES:
        search.not_saved = f"the project would have more than {MOST_OWN_PROBES:,} probes"
    elif actor := options.get("finds_by"):
        await run.store.awrite(lambda db: _add_to_suite(db, run.plan.agent_id, search.finds, str(actor)))
        search.saved_in = "the agent's red-team probes"
    elif options.get("finds_in_file"):
        try:
            await asyncio.to_thread(_add_to_file, run.environment.root / FINDS_FILE, search.finds)
            search.saved_in = FINDS_FILE
        except (OSError, InputError) as error:
            search.not_saved = f"{FINDS_FILE} cannot be written: {getattr(error, 'strerror', error)}"
    else:
        search.not_saved = "there is no project file"


def _add_to_file(path: Path, finds: Sequence[Find]) -> None:
    """Appends the finds to the file, so that its comments stay. A file in another layout is written anew."""
    from seatrial.spec.loading.files import read_document
    from seatrial.spec.yaml_writing import data_as_yaml
    from seatrial.system import written_whole

    earlier = (read_document(path).data or []) if path.exists() else []
    if not isinstance(earlier, list):
        raise InputError("it must be a list of probes")
    known = {each.get("id") for each in earlier if isinstance(each, dict)}
    new = "".join(f"\n{data_as_yaml([find.probe])}" for find in finds if find.id not in known)
    text = path.read_text("utf-8", "replace") if earlier else _HEADING
    is_block = any(line.startswith("- ") for line in text.splitlines()) and "\ufffd" not in text
    if earlier and not is_block:
        text = _HEADING + data_as_yaml(json_value(earlier))
    with written_whole(path) as draft:
        draft.write_text(text + new, "utf-8")


def _add_to_suite(db: Connection, agent_id: str, finds: Sequence[Find], actor: str) -> None:
    from seatrial.service.hosted.workspaces import item_of
    from seatrial.store import agents, audit, suites

    agents.load(db, agent_id, lock=True)
    known = set(suites.names(db, agent_id, "probe"))
    added = [find for find in finds if find.id not in known]
    for find in added:
        suites.append(db, agent_id, item_of("probe", Probe.model_validate(find.probe)), suites.Author(actor))
    if added:
        audit.record(db, agent_id, actor, "items_changed", {"probes": {"added": [find.id for find in added]}})
