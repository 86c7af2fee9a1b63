"""Runs: start one, watch it, cancel it, read it, and act on a gate's refusal."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from seatrial.core.errors import InputError
from seatrial.core.results.base import RunResult
from seatrial.core.results.blame import BlameResult
from seatrial.core.results.comparison import ComparisonResult
from seatrial.core.results.coverage import CoverageResult, SuggestResult
from seatrial.core.results.gate import GateReport
from seatrial.reports.html.document import run_body
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext, WritingContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.soak import A_FIRST_SOAK, soak_layout
from seatrial.server.ui.pages.tests import draft_test_page, outliner
from seatrial.server.ui.pages.versions import offers_for, start_release, version_choices
from seatrial.server.ui.rendering import ROOT
from seatrial.server.ui.reports import advised_acceptances, reword
from seatrial.service.hosted import agents, cases, derived_tests, policy, runs, starting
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


def _comparison(form: forms.Form) -> dict[str, Any]:
    if not (version_ids := forms.ticked(form, "compare")):
        raise InputError("Tick the versions to compare it with.")
    return {"version_ids": version_ids} | forms.filled(form, "margin")


def _refuse_if_empty(context: RequestContext, agent_id: str, kind: str, data: dict[str, Any]) -> None:
    """Refuses a run that would play nothing, and whose verdict would only mislead."""
    if kind == "test" and not cases.list_tests(context.caller, agent_id, Window(1)).data:
        raise InputError("There are no tests to run yet. Add one on the Tests page.")
    live_id = agents.get_agent(context.caller, agent_id).live_version_id
    if kind == "gate" and live_id and data.get("agent_version_id", live_id) == live_id and "fresh" not in data:
        raise InputError(
            "A gate compares a version with the live one, so choose a version that is not live. "
            "To compare the live version with itself, tick “Play everything”."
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
            fresh = forms.filled(context.form, "fresh") if kind in ("gate", "coverage") else {}
            _refuse_if_empty(context, agent_id, kind, data | fresh)
            started = _STARTERS[kind](caller, agent_id, data | fresh)
        elif kind == "compare":
            started = starting.start_comparison(caller, agent_id, data | _comparison(context.form))
        else:
            started = starting.start_golden_set(caller, agent_id, kind, data)
        return f"/runs/{started.run_id}"

    again = partial(_runs_page, context, agent_id, editor)
    return context.edit(editor, start_soak, again) if kind == "soak" else context.submit(start, again)


@router.get("/runs/{run_id}")
def run_page(context: Context, run_id: str) -> Response:
    caller = context.caller
    run = runs.get_run(caller, run_id)
    if run.is_under_way:
        return context.agent_page("run_state.html", run.agent_id, state=run)
    if not (run.conclusion or run.progress.done):
        return context.agent_page("run_state.html", run.agent_id, state=run, **_choices(context, run, None))
    view = runs.view_run(caller, run_id)
    body = run_body(view, lambda conversation_id: f"{ROOT}/runs/{run_id}/conversations/{conversation_id}")
    reword(body.report, has_passed=run.conclusion == "pass")
    gate = view.result if isinstance(view.result, GateReport) else None
    choices = _choices(context, run, gate) | _next_steps(context, run, view.result)
    return context.agent_page("run_result.html", run.agent_id, state=run, run=body, **choices)


def _next_steps(context: RequestContext, run: runs.Run, result: RunResult) -> dict[str, Any]:
    """What `next_steps.html` needs, for the kinds of result that it knows."""
    if not isinstance(result, BlameResult | CoverageResult | SuggestResult | ComparisonResult):
        return {}
    suggestions = result.suggestions if isinstance(result, SuggestResult) else []
    unsaved, outline = derived_tests.unsaved(context.caller, run.agent_id, suggestions), outliner(context, run.agent_id)
    drafts = [(each, outline(each.kind, derived_tests.entry_of_suggestion(each).as_data())) for each in unsaved]
    return {"result": result, "drafts": drafts, "saved": [each.name for each in suggestions if each not in unsaved]}


def _choices(context: RequestContext, run: runs.Run, gate: GateReport | None) -> dict[str, Any]:
    """What the page needs in order to offer the next steps after a gate."""
    if run.kind != "gate":
        return {}
    # Reports in store format 0001 have no `accept_as`. There, a case was accepted by its id.
    found = gate.blockers if gate else []
    blockers = [(each.accept_as if "accept_as" in each.model_fields_set else each.id, each.reason) for each in found]
    advice = (
        [*gate.notes, *(each.reason for each in gate.unknown)] if gate else [run.error.message] if run.error else []
    )
    advised = {} if run.conclusion == "pass" else advised_acceptances(advice)
    return {
        "gate": gate,
        "release": runs.release_action(context.caller, run.id),
        "gated": policy.gate_settings(context.caller, run.agent_id).enabled,
        "acceptable": {name: reason for name, reason in blockers if name} | advised,
        # An acceptance holds for one run, so the next one needs these again.
        "accepted": {each.id: each.reason for each in gate.accepted} if gate else {},
        "testable": [each.id for each in found if any(example.expected_outputs for example in each.examples)],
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
        if context.form.get("action") == "suggest":
            same = {"agent_version_id": run.candidate_version_id}
            return f"/runs/{starting.start_suggestions(context.caller, run.agent_id, same).run_id}"
        if context.form.get("action") == "save":
            derived_tests.save_suggestions(context.caller, run_id, forms.ticked(context.form, "suggestion"))
            return f"/agents/{run.agent_id}/tests?done=saved"
        return start_release(context, run.agent_id, run.candidate_version_id)

    return context.submit(act, lambda: run_page(context, run_id))


@router.get("/runs/{run_id}/conversations/{conversation_id}")
def conversation_page(context: Context, run_id: str, conversation_id: str) -> Response:
    run, transcript = runs.get_run(context.caller, run_id), runs.get_transcript(context.caller, run_id, conversation_id)
    outcome = runs.get_outcome(context.caller, run_id, conversation_id)
    before = runs.starting_state(context.caller, run_id, outcome) if transcript.state is not None else None
    return context.agent_page(
        "run_conversation.html", run.agent_id, state=run, transcript=transcript, outcome=outcome, before=before
    )


@router.get("/runs/{run_id}/test")
def behaviour_test_page(context: WritingContext, run_id: str, behaviour: str) -> Response:
    agent_id = runs.get_run(context.caller, run_id).agent_id
    draft = derived_tests.behaviour_test(context.caller, run_id, behaviour).as_data()
    return draft_test_page(context, agent_id, draft)
