"""The settings of the gate and its red team, in one form that saves only what was changed."""

import json
from typing import Any

from fastapi import APIRouter, Response

from seatrial.core.errors import ConflictError
from seatrial.core.fields import Spec
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.fields import parts_of
from seatrial.server.ui.forms.groups import Group
from seatrial.server.ui.forms.settings import settings_layout
from seatrial.server.ui.pages.versions import offers_for
from seatrial.service.hosted import cases, policy
from seatrial.service.hosted.paging import Window
from seatrial.service.hosted.policy import PromotionSettings
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.regression import MOST_TESTS

router = APIRouter(prefix="/agents/{agent_id}/settings")

Settings = dict[str, dict[str, Any]]  # by section and key

_MODELS: dict[str, type[Spec]] = {"gate": PromotionSettings, "red_team": RedTeamSettings}


def _layout(context: RequestContext, agent_id: str) -> Group:
    sets = cases.list_golden_sets(context.caller, agent_id, Window(MOST_TESTS)).data
    return settings_layout(offers_for(context, agent_id), {each.id: each.name for each in sets})


def _stored(context: RequestContext, agent_id: str, layout: Group) -> Settings:
    """The settings that the form has fields for. Switches and limits are there even if they have their defaults."""
    gate, red_team = policy.gate_settings(context.caller, agent_id), policy.red_team_settings(context.caller, agent_id)
    stored = {}
    for section, settings in {"gate": gate, "red_team": red_team}.items():
        group = layout.fields[section]
        assert isinstance(group, Group)
        values = {key: value for key, value in settings if isinstance(value, bool | float)} | settings.as_data()
        stored[section] = {key: value for key, value in values.items() if key in group.fields}
    return stored


def _changes(before: dict[str, Any], after: Settings) -> dict[str, Settings]:
    """The settings that differ, as they were seen and as they are wanted. An emptied one goes back to its default."""
    changes: dict[str, Settings] = {"expected": {}, "to": {}}
    for section, model in _MODELS.items():
        old, new = parts_of(before.get(section)), after[section]
        keys = [key for key in model.model_fields if old.get(key) != new.get(key)]
        for side, values in {"expected": old, "to": new}.items():
            changes[side][section] = {key: values.get(key, model.model_fields[key].default) for key in keys}
    return changes


@router.get("")
def settings_page(context: Context, agent_id: str) -> Response:
    stored = _stored(context, agent_id, layout := _layout(context, agent_id))
    return context.agent_page("settings.html", agent_id, editor=Editor.showing(layout, stored), was=json.dumps(stored))


@router.post("")
def save_settings(context: Context, agent_id: str) -> Response:
    layout, was = _layout(context, agent_id), forms.hidden_json(context.form, "was")
    editor = Editor.sent(layout, context.form)

    def save(data: Settings) -> str:
        nonlocal editor, was
        changes = _changes(was, data)
        try:
            saved = context.send(changes, policy.change_settings, agent_id)
        except ConflictError:
            # The user is told of it now, so the next save may replace it. What they left alone is refreshed.
            was = _stored(context, agent_id, layout)
            wanted = {section: was[section] | edits for section, edits in changes["to"].items()}
            shown = {name: {k: v for k, v in each.items() if v not in (None, ())} for name, each in wanted.items()}
            editor = Editor.showing(layout, shown)
            raise
        return f"/agents/{agent_id}/settings?done={'saved' if saved.settings else 'unchanged'}"

    return context.edit(
        editor, save, lambda: context.agent_page("settings.html", agent_id, editor=editor, was=json.dumps(was))
    )
