"""Regression tests: listing, writing, editing, playing and deleting them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from seatrial.core.errors import ConflictError, InputError, NotFoundError, SeatrialError
from seatrial.core.ids import digest
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext, WritingContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.groups import Group
from seatrial.server.ui.forms.outline import Line, outline
from seatrial.server.ui.forms.tests import test_layout
from seatrial.server.ui.pages.golden_sets import path_after, set_layout
from seatrial.server.ui.pages.versions import offers_for, version_choices
from seatrial.service.hosted import agents, cases, red_team_rules, removals, runs, starting
from seatrial.service.hosted.cases import SavedTest
from seatrial.service.hosted.paging import LARGEST_PAGE, Window
from seatrial.spec.regression import RegressionTest

router = APIRouter(prefix="/agents/{agent_id}/tests")


def _definition(test: SavedTest) -> dict[str, Any]:
    return {name: value for name, value in test.as_data().items() if name in RegressionTest.model_fields}


def _play(context: RequestContext, agent_id: str, test: SavedTest) -> str:
    """Starts the test alone, by default on the live version. Returns the path of the page that shows the result."""
    caller = replace(context.caller, request=None)  # the form's one-time token may have gone to saving the test
    version_id = context.form.get("version_id") or agents.get_agent(caller, agent_id).live_version_id
    started = starting.start_tests(caller, agent_id, {"agent_version_id": version_id, "test_ids": [test.id]})
    # `from-chat` is the version that a live chat went wrong on. The test should fail there.
    query = urlencode({"run": started.run_id} | forms.filled(context.form, "from-chat"))
    return f"/agents/{agent_id}/tests/{test.id}?{query}"


def play_new_test(context: RequestContext, agent_id: str, test: SavedTest) -> str:
    """Plays a test that was just made from a chat. It is saved in any case, so a run that is refused is no error."""
    try:
        return f"{_play(context, agent_id, test)}&done=saved"
    except SeatrialError:
        return f"/agents/{agent_id}/tests/{test.id}?done=saved-only"


def outliner(context: RequestContext, agent_id: str) -> Callable[[str, dict[str, Any]], tuple[Line, ...]]:
    """A function from a kind of check and its data to the lines that a person reads."""
    layouts = {"test": _layout(context, agent_id), "golden_set": set_layout()}
    return lambda kind, data: outline(layouts.get(kind, Group("")), data)


@router.get("")
def tests_page(context: Context, agent_id: str) -> Response:
    caller = context.caller
    return context.agent_page(
        "tests.html",
        agent_id,
        page=cases.list_tests(caller, agent_id, context.window),
        sets=cases.list_golden_sets(caller, agent_id, Window(LARGEST_PAGE)).data,
        removals=removals.list_removals(caller, agent_id, Window(LARGEST_PAGE)).data,
        rules=red_team_rules.list_rules(caller, agent_id),
        outline=outliner(context, agent_id),
    )


@router.post("/rules")
def delete_rule(context: Context, agent_id: str) -> Response:
    def delete() -> str:
        return path_after(red_team_rules.delete_rule(context.caller, agent_id, context.form.get("name", "")), agent_id)

    return context.submit(delete, lambda: tests_page(context, agent_id))


@router.post("/removals")
def agree_to_removals(context: Context, agent_id: str) -> Response:
    def agree() -> str:
        if not (ids := forms.ticked(context.form, "removal")):
            raise InputError("Tick the removals that you agree to.")
        removals.agree(context.caller, agent_id, {"ids": ids} | forms.filled(context.form, "reason"))
        return f"/agents/{agent_id}/tests?done=saved"

    return context.submit(agree, lambda: tests_page(context, agent_id))


def _layout(context: RequestContext, agent_id: str) -> Group:
    return test_layout(offers_for(context, agent_id))


def _form_page(
    context: RequestContext, agent_id: str, editor: Editor, edited: SavedTest | None = None, *, play: bool = False
) -> Response:
    return context.agent_page("test_form.html", agent_id, editor=editor, edited=edited, play=play)


def draft_test_page(context: RequestContext, agent_id: str, draft: dict[str, Any], *, play: bool = False) -> Response:
    """Shows a draft in the form of a new test. With `play`, it is played on the live version once it is saved."""
    return _form_page(context, agent_id, Editor.showing(_layout(context, agent_id), draft), play=play)


@router.get("/new")
def new_test_page(context: WritingContext, agent_id: str) -> Response:
    editor = Editor.showing(_layout(context, agent_id), {})
    editor.add_row("test.conversation_json", "user")
    return _form_page(context, agent_id, editor)


@router.post("/new")
def save_test(context: Context, agent_id: str) -> Response:
    editor, play = Editor.sent(_layout(context, agent_id), context.form), "play" in context.form

    def save(data: dict[str, Any]) -> str:
        test = context.send(data, cases.save_test, agent_id)
        return play_new_test(context, agent_id, test) if play else f"/agents/{agent_id}/tests?done=saved"

    return context.edit(editor, save, lambda: _form_page(context, agent_id, editor, play=play))


@router.get("/{test_id}")
def test_page(context: Context, agent_id: str, test_id: str, run: str | None = None) -> Response:
    state = runs.get_run(context.caller, run) if run else None  # first, so that an ended run's verdict is there
    test = cases.get_test(context.caller, agent_id, test_id)
    versions = version_choices(context, agent_id)
    return context.agent_page(
        "test.html",
        agent_id,
        test=test,
        definition=outline(_layout(context, agent_id), _definition(test)),
        run=state,
        versions=versions,
    )


@router.post("/{test_id}")
def run_or_delete(context: Context, agent_id: str, test_id: str) -> Response:
    def act() -> str:
        if context.form.get("action") != "delete":
            return _play(context, agent_id, cases.get_test(context.caller, agent_id, test_id))
        return path_after(cases.delete_test(context.caller, agent_id, test_id), agent_id)

    return context.submit(act, lambda: test_page(context, agent_id, test_id))


@router.get("/{test_id}/edit")
def edit_page(context: WritingContext, agent_id: str, test_id: str) -> Response:
    test = cases.get_test(context.caller, agent_id, test_id)
    context.form["was"] = digest(_definition(test))
    return _form_page(context, agent_id, Editor.showing(_layout(context, agent_id), _definition(test)), test)


@router.post("/{test_id}/edit")
def update_test(context: Context, agent_id: str, test_id: str) -> Response:
    editor, edited = Editor.sent(_layout(context, agent_id), context.form), None
    with suppress(NotFoundError):
        edited = cases.get_test(context.caller, agent_id, test_id)

    def save(data: dict[str, Any]) -> str:
        if edited is None:
            raise ConflictError("This test was deleted or renamed after you opened it. Save again to add it anew.")
        if context.form.get("was") != (current := digest(_definition(edited))):
            context.form["was"] = current
            raise ConflictError("Somebody changed this test after you opened it. Save again to replace their change.")
        return f"/agents/{agent_id}/tests/{context.send(data, cases.update_test, agent_id, test_id).id}?done=saved"

    return context.edit(editor, save, lambda: _form_page(context, agent_id, editor, edited))
