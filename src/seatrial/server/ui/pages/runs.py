"""Runs: start one, watch it, cancel it, read it, and act on a gate's refusal."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from seatrial.core.results.gate import GateReport
from seatrial.reports.html.document import run_body
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.soak import A_FIRST_SOAK, soak_layout
from seatrial.server.ui.pages.versions import offers_for, start_release, version_choices
from seatrial.server.ui.rendering import ROOT
from seatrial.service.hosted import cases, policy, runs, starting
from seatrial.service.hosted.paging import Window

router = APIRouter()

_STARTERS = {
    "test": starting.start_tests,
    "redteam": starting.start_red_team,
    "gate": starting.start_gate,
    "coverage": starting.start_coverage,
}


@router.get("/agents/{agent_id}/runs")
def runs_page(context: Context, agent_id: str) -> Response:
    soak = policy.gate_settings(context.caller, agent_id).soak
    layout = soak_layout(offers_for(context, agent_id))
    return _runs_page(context, agent_id, Editor.showing(layout, soak.as_data() if soak else A_FIRST_SOAK))


def _runs_page(context: RequestContext, agent_id: str, soak: Editor) -> Response:
    caller = context.caller
    sets = cases.list_golden_sets(caller, agent_id, Window()).data
    return context.agent_page(
        "runs.html",
        agent_id,
        page=runs.list_runs(caller, agent_id, context.window),
        versions=version_choices(context, agent_id),
        sets={each.id: f"Golden set: {each.name}" for each in sets},
        editor=soak,
    )


@router.post("/agents/{agent_id}/runs")
def start_run(context: Context, agent_id: str) -> Response:
    caller, kind = context.caller, context.form.get("kind", "")
    data = forms.filled(context.form, "agent_version_id")
    editor = Editor.sent(soak_layout(offers_for(context, agent_id)), context.form)

    def start_soak(soak: dict[str, Any]) -> str:
        return f"/runs/{context.send(soak | data, starting.start_soak, agent_id).run_id}"

    def start() -> str:
        if kind in _STARTERS:
            started = _STARTERS[kind](caller, agent_id, data)
        else:
            started = starting.start_golden_set(caller, agent_id, kind, data)
        return f"/runs/{started.run_id}"

    again = partial(_runs_page, context, agent_id, editor)
    return context.edit(editor, start_soak, again) if kind == "soak" else context.submit(start, again)


@router.get("/runs/{run_id}")
def run_page(context: Context, run_id: str) -> Response:
    caller = context.caller
    run = runs.get_run(caller, run_id)
    if run.status in ("queued", "running"):
        return context.agent_page("run_state.html", run.agent_id, state=run)
    if not (run.conclusion or run.progress.done):
        return context.agent_page("run_state.html", run.agent_id, state=run, **_choices(context, run, None))
    view = runs.view_run(caller, run_id)
    body = run_body(view, lambda conversation_id: f"{ROOT}/runs/{run_id}/conversations/{conversation_id}")
    gate = view.result if isinstance(view.result, GateReport) else None
    return context.agent_page("run_result.html", run.agent_id, state=run, run=body, **_choices(context, run, gate))


def _choices(context: RequestContext, run: runs.Run, gate: GateReport | None) -> dict[str, Any]:
    """What the page needs in order to offer the next steps after a gate."""
    if run.kind != "gate":
        return {}
    # Reports in store format 0001 have no `accept_as`. There, a case was accepted by its id.
    blockers = [
        (each.accept_as if "accept_as" in each.model_fields_set else each.id, each.reason)
        for each in (gate.blockers if gate else ())
    ]
    return {
        "gate": gate,
        "release": runs.release_action(context.caller, run.id),
        "gated": policy.gate_settings(context.caller, run.agent_id).enabled,
        "acceptable": {name: reason for name, reason in blockers if name},
        "unacceptable": [reason for name, reason in blockers if not name],
    }


@router.post("/runs/{run_id}")
def act_on_run(context: Context, run_id: str) -> Response:
    def act() -> str:
        if context.form.get("action") == "cancel":
            runs.cancel_run(context.caller, run_id)
            return f"/runs/{run_id}"
        run = runs.get_run(context.caller, run_id)
        if context.form.get("action") == "blame":
            return f"/runs/{starting.start_blame(context.caller, run.agent_id, {'run_id': run_id}).run_id}"
        return start_release(context, run.agent_id, run.candidate_version_id)

    return context.submit(act, lambda: run_page(context, run_id))


@router.get("/runs/{run_id}/conversations/{conversation_id}")
def conversation_page(context: Context, run_id: str, conversation_id: str) -> Response:
    run, transcript = runs.get_run(context.caller, run_id), runs.get_transcript(context.caller, run_id, conversation_id)
    outcome = runs.get_outcome(context.caller, run_id, conversation_id)
    return context.agent_page("run_conversation.html", run.agent_id, state=run, transcript=transcript, outcome=outcome)
