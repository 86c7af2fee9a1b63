"""Golden sets: writing one, editing its rows a page at a time, and deleting it."""

from typing import Any

from fastapi import APIRouter, Response

from seatrial.core.errors import ConflictError, InputError
from seatrial.core.ids import digest
from seatrial.server.ui.context import Context, RequestContext, WritingContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.fields import Text
from seatrial.server.ui.forms.groups import Group, Row, Rows, Section, columns
from seatrial.service.hosted import cases
from seatrial.service.hosted.cases import Deleted, SavedGoldenSet
from seatrial.service.hosted.validation import validate
from seatrial.spec.regression import GoldenSet

router = APIRouter(prefix="/agents/{agent_id}/golden-sets")


def set_layout(offset: int = 0) -> Group:
    pair = columns(Text("input", "The customer asks", rows=2), Text("expected_output", "A good answer", rows=2))
    rows = Rows(
        "rows", kinds=[Row("row", "Row", parts=[pair])], style="ordered", skips_blank=True, first_number=offset + 1
    )
    hint = "The agent is asked each question. The judge scores its answer against yours, by meaning and not by wording."
    return Group("set", parts=[Section("", [Text("name", "Name", example="faq")]), Section("Rows", [rows], hint)])


def path_after(deleted: Deleted, agent_id: str) -> str:
    """The page to go to once a test, a golden set or a rule is deleted."""
    return f"/agents/{agent_id}/tests?done={'removal-waits' if deleted.pending else 'deleted'}"


def _rows(saved: SavedGoldenSet) -> list[dict[str, Any]]:
    return [row.as_data() for row in saved.rows]


def _page(context: RequestContext, agent_id: str, editor: Editor, saved: SavedGoldenSet | None) -> Response:
    window = context.window
    page = saved and window.page(lambda limit, offset: saved.rows[offset : offset + limit])
    has_judge = cases.has_judge(context.caller, agent_id)
    return context.agent_page("golden_set.html", agent_id, editor=editor, saved=saved, page=page, has_judge=has_judge)


@router.get("/new")
def new_set_page(context: WritingContext, agent_id: str) -> Response:
    editor = Editor.showing(set_layout(), {})
    for _ in range(3):
        editor.add_row("set.rows", "row")
    return _page(context, agent_id, editor, None)


@router.post("/new")
def save_set(context: Context, agent_id: str) -> Response:
    def save(data: dict[str, Any]) -> str:
        if not cases.has_judge(context.caller, agent_id):
            validate(GoldenSet, data)  # the page warns of the judge already, so its own mistakes come first
            raise InputError("A golden set needs a judge. Name one under Gate settings, and then save this set again.")
        return f"/agents/{agent_id}/golden-sets/{context.send(data, cases.save_golden_set, agent_id).id}?done=saved"

    editor = Editor.sent(set_layout(), context.form)
    return context.edit(editor, save, lambda: _page(context, agent_id, editor, None))


@router.get("/{set_id}")
def set_page(context: Context, agent_id: str, set_id: str) -> Response:
    saved, window = cases.get_golden_set(context.caller, agent_id, set_id), context.window
    shown = _rows(saved)[window.offset : window.offset + window.limit]
    context.form["was"] = digest(shown)
    return _page(
        context, agent_id, Editor.showing(set_layout(window.offset), {"name": saved.name, "rows": shown}), saved
    )


@router.post("/{set_id}")
def update_set(context: Context, agent_id: str, set_id: str) -> Response:
    saved, window = cases.get_golden_set(context.caller, agent_id, set_id), context.window
    editor, rows, end = Editor.sent(set_layout(window.offset), context.form), _rows(saved), window.offset + window.limit

    def save(data: dict[str, Any]) -> str:
        if typed := data.get("rows", []):
            validate(GoldenSet, data)  # by itself first, so that a mistake is placed on this page's rows
        if not context.form.get("was"):
            whole = rows + [row for row in typed if row not in rows]
        elif context.form["was"] == digest(rows[window.offset : end]):
            whole = rows[: window.offset] + typed + rows[end:]
        else:
            context.form["was"] = ""
            raise ConflictError(
                "Somebody changed these rows after you opened them. Nothing was saved. "
                "Save again to keep their rows and add those of yours that differ."
            )
        new = context.send(data | {"rows": whole}, cases.update_golden_set, agent_id, set_id)
        offset = window.offset if window.offset < len(whole) else 0
        done = "saved-old-rows-wait" if new.pending else "saved"
        return f"/agents/{agent_id}/golden-sets/{new.id}?offset={offset}&done={done}"

    return context.edit(editor, save, lambda: _page(context, agent_id, editor, saved))


@router.post("/{set_id}/delete")
def delete_set(context: Context, agent_id: str, set_id: str) -> Response:
    def delete() -> str:
        return path_after(cases.delete_golden_set(context.caller, agent_id, set_id), agent_id)

    return context.submit(delete, lambda: set_page(context, agent_id, set_id))
