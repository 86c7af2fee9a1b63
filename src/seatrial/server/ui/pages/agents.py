"""The list of agents, one agent's overview, and its audit trail."""

from collections.abc import Iterator, Sequence
from typing import Literal

from fastapi import APIRouter, Response

from seatrial.core.records import ANY_FAULT, ChatFilter
from seatrial.core.results.gate import Check
from seatrial.reports.html.charts import Chart, Series, Unit
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, WritingContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.versions import version_layout
from seatrial.server.ui.pages.tests import outliner
from seatrial.server.ui.pages.versions import offers_for
from seatrial.service.hosted import agents, live, removals, runs
from seatrial.service.hosted.chat.history import list_chats
from seatrial.service.hosted.paging import LARGEST_PAGE, Window
from seatrial.service.hosted.version_figures import VersionFigures, version_history

router = APIRouter()

USAGE_DAYS = 30
_COLOURS: tuple[Literal[1, 2, 3], ...] = (1, 2, 3)
_CHARTS: dict[Check, tuple[str, Unit]] = {
    "pass_rate": ("Pass rate", "rate"),
    "safety_score": ("Safety score", "count"),
    "judge_score": ("Judge's score", "score"),
    "p95_latency": ("p95 latency", "ms"),
    "cost": ("Cost per conversation", "dollars"),
}


def _charts(history: Sequence[VersionFigures]) -> Iterator[Chart]:
    points = [version.version_id.removeprefix("apv_")[:8] for version in history]
    known = [key for version in reversed(history) for key, value in version.figures.items() if value is not None]
    for check, (title, unit) in _CHARTS.items():
        labels = dict.fromkeys(label for its_check, label in known if its_check == check)
        series = [
            Series(label, [version.figures.get((check, label)) for version in history], colour == 2, colour)
            for label, colour in zip(labels, _COLOURS, strict=False)
        ]
        if series:
            yield Chart(title, "Version", points, series, unit, [version.mark for version in history])


@router.get("/")
def agents_page(context: Context) -> Response:
    archived = "archived" in context.request.query_params
    page = agents.list_agents(context.caller, context.window, archived=archived)
    has_archive = bool(agents.list_agents(context.caller, Window(1), archived=True).data)
    latest = {agent.id: runs.list_runs(context.caller, agent.id, Window(1)).data for agent in page.data}
    return context.page("agents.html", page=page, latest=latest, archived=archived, has_archive=has_archive)


@router.get("/new-agent")
def new_agent_page(context: WritingContext) -> Response:
    layout = version_layout(offers_for(context), is_new_agent=True)
    return context.page("new_agent.html", editor=Editor.showing(layout, {}))


@router.post("/new-agent")
def create_agent(context: Context) -> Response:
    editor = Editor.sent(version_layout(offers_for(context), is_new_agent=True), context.form)
    return context.edit(
        editor,
        lambda data: f"/agents/{context.send(data, agents.create_agent).id}",
        lambda: context.page("new_agent.html", editor=editor),
    )


@router.get("/agents/{agent_id}")
def overview_page(context: Context, agent_id: str) -> Response:
    return context.agent_page(
        "overview.html",
        agent_id,
        charts=list(_charts(version_history(context.caller, agent_id))),
        runs=runs.list_runs(context.caller, agent_id, Window(5)).data,
        faulty=list_chats(context.caller, agent_id, Window(3), ChatFilter(finding=ANY_FAULT)).data,
        usage=live.usage(context.caller, agent_id, USAGE_DAYS),
        usage_days=USAGE_DAYS,
        removals=removals.list_removals(context.caller, agent_id, Window(LARGEST_PAGE)).data,
    )


@router.post("/agents/{agent_id}")
def change_agent(context: Context, agent_id: str) -> Response:
    def save() -> str:
        agents.change_agent(context.caller, agent_id, forms.filled(context.form, "name", "archived"))
        return f"/agents/{agent_id}?done=saved"

    return context.submit(save, lambda: overview_page(context, agent_id))


@router.get("/agents/{agent_id}/audit")
def audit_page(context: Context, agent_id: str) -> Response:
    page = agents.audit_trail(context.caller, agent_id, context.window)
    return context.agent_page("audit.html", agent_id, page=page, outline=outliner(context, agent_id))
