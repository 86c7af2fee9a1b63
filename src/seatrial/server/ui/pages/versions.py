"""Versions, their differences, and making one live."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response

from seatrial.agents.revision import changes_with_files
from seatrial.core.errors import InputError
from seatrial.core.formatting import clipped, moment
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext, WritingContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.outline import outline
from seatrial.server.ui.forms.versions import version_layout
from seatrial.service.hosted import agents, policy, runs, starting
from seatrial.service.hosted.offers import Offers, list_offers
from seatrial.service.hosted.paging import LARGEST_PAGE, Window

router = APIRouter(prefix="/agents/{agent_id}/versions")

_ACCEPT = "accept:"


def version_choices(context: RequestContext, agent_id: str) -> dict[str, str]:
    """The options of a menu of versions, newest first."""
    choices = {}
    for version in agents.list_versions(context.caller, agent_id, Window()).data:
        about = clipped(version.note, 50) if version.note else f"saved {moment(version.created_at)}"
        choices[version.id] = f"{version.id[:12]}{' (live)' if version.live else ''}, {about}"
    return choices


def offers_for(context: RequestContext, agent_id: str | None = None) -> Offers:
    """What this agent's forms offer by name."""
    offers = list_offers(context.caller, agent_id)
    return replace(offers, versions=version_choices(context, agent_id)) if agent_id else offers


def start_release(context: RequestContext, agent_id: str, version_id: str) -> str:
    """Starts the promotion, rollback or gate that the form's button asks for. Returns the run's path."""
    form, caller = context.form, context.caller
    ticked = [name for name in form if name.startswith(_ACCEPT)]
    # What an earlier gate accepted comes with the reason that it was given then.
    if "accept_reason" in form and all(f"reason:{name}" in form for name in ticked):
        raise InputError("Tick what you accept. With nothing ticked, the gate would block again.")
    if "override_reason" in form and not form["override_reason"].strip():
        raise InputError("Say why it cannot wait.")
    reason = form.get("accept_reason", "")
    accept = {"accept": [{"id": form[name], "reason": form.get(f"reason:{name}", reason)} for name in ticked]}
    terms = accept | forms.filled(form, "reason", "override_reason")
    if form.get("action") == "gate":
        started = starting.start_gate(caller, agent_id, accept | {"candidate_version_id": version_id})
    elif form.get("action") == "rollback":
        started = starting.start_rollback(caller, agent_id, terms | {"version_id": version_id})
    else:
        started = starting.start_promotion(caller, agent_id, version_id, terms)
    return f"/runs/{started.run_id}"


@router.get("")
def versions_page(context: Context, agent_id: str) -> Response:
    page = agents.list_versions(context.caller, agent_id, context.window)
    gates = runs.list_runs(context.caller, agent_id, Window(LARGEST_PAGE), kinds=["gate"]).data
    latest = {run.candidate_version_id: run for run in reversed(gates)}
    return context.agent_page("versions.html", agent_id, page=page, latest=latest)


@router.get("/new")
def new_version_page(context: WritingContext, agent_id: str, start: str | None = None) -> Response:
    start = start or agents.get_agent(context.caller, agent_id).live_version_id
    fields = agents.get_version(context.caller, agent_id, start).model_extra if start else None
    editor = Editor.showing(version_layout(offers_for(context, agent_id)), fields or {})
    return context.agent_page("new_version.html", agent_id, editor=editor, start=start)


@router.post("/new")
def save_version(context: Context, agent_id: str, start: str | None = None) -> Response:
    def save(data: dict[str, Any]) -> str:
        return f"/agents/{agent_id}/versions/{context.send(data, agents.save_version, agent_id).id}"

    editor = Editor.sent(version_layout(offers_for(context, agent_id)), context.form)
    return context.edit(
        editor, save, lambda: context.agent_page("new_version.html", agent_id, editor=editor, start=start)
    )


@router.get("/{version_id}")
def version_page(context: Context, agent_id: str, version_id: str, against: str | None = None) -> Response:
    caller = context.caller
    version, live_id = (
        agents.get_version(caller, agent_id, version_id),
        agents.get_agent(caller, agent_id).live_version_id,
    )
    choices = {key: label for key, label in version_choices(context, agent_id).items() if key != version_id}
    against = against or (live_id if live_id != version_id else None) or next(iter(choices), None)
    fields = {key: value for key, value in (version.model_extra or {}).items() if key != "system_prompt"}
    root = caller.settings.environment.root
    other = agents.get_version(caller, agent_id, against).agent if against else None
    return context.agent_page(
        "version.html",
        agent_id,
        version=version,
        configuration=outline(version_layout(Offers()), fields),
        against=against,
        choices=choices,
        changes=changes_with_files(other, version.agent, root) if other and version.agent else [],
        is_rollback=agents.is_rollback(caller, agent_id, version_id),
        gated=policy.gate_settings(caller, agent_id).enabled,
    )


@router.post("/{version_id}")
def release(context: Context, agent_id: str, version_id: str) -> Response:
    return context.submit(
        lambda: start_release(context, agent_id, version_id), lambda: version_page(context, agent_id, version_id)
    )


@router.post("/{version_id}/note")
def change_note(context: Context, agent_id: str, version_id: str) -> Response:
    def save() -> str:
        agents.change_version(context.caller, agent_id, version_id, {"note": None} | forms.filled(context.form, "note"))
        return f"/agents/{agent_id}/versions/{version_id}?done=saved"

    return context.submit(save, lambda: version_page(context, agent_id, version_id))
