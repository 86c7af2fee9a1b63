"""Uploading test files, logs and golden sets, and the page that says what came of it."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Response

from seatrial.core.errors import InputError
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext, WritingContext
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.fields import Checkbox, Number, Text
from seatrial.server.ui.forms.groups import Group, Part, folded
from seatrial.server.ui.forms.wording import about_a_field
from seatrial.service.hosted import uploads
from seatrial.service.hosted.access import Caller
from seatrial.service.importing import PERSONAL_DATA_NAMES, count_unread

router = APIRouter(prefix="/agents/{agent_id}/upload")

Kind = Literal["tests", "logs", "golden-set"]


@dataclass(frozen=True)
class _Upload:
    action: Callable[[Caller, str, Any], uploads.Uploaded]
    parts: list[Part]

    @property
    def layout(self) -> Group:
        return Group("upload", parts=self.parts)


_UPLOADS: dict[Kind, _Upload] = {
    "tests": _Upload(
        uploads.upload_tests,
        [Checkbox("replace", "Replace saved tests that have the same name", "Without this, such tests are skipped.")],
    ),
    "logs": _Upload(
        uploads.upload_logs,
        [
            Checkbox("dedupe", "Leave out conversations that are nearly the same"),
            Number("best", "Most tests to make", "They are chosen to be as varied as can be.", example="one for each"),
            folded(
                "More choices",
                Checkbox("simulate", "A model plays the customer, in place of the recorded turns"),
                Checkbox(
                    "ignore_marks",
                    "Ignore the ratings in the log",
                    "A chat that is rated bad otherwise becomes a test that forbids what happened.",
                ),
                Checkbox("keep_personal_data", "Keep personal data as it is"),
            ),
        ],
    ),
    "golden-set": _Upload(
        uploads.upload_golden_set,
        [
            Text("name", "Name of the set", "If a set has this name, the rows are added to it.", example="faq"),
            Checkbox("replace", "Replace the rows that the set has"),
        ],
    ),
}


def _page(context: RequestContext, agent_id: str, kind: Kind, editor: Editor) -> Response:
    limit_mb = context.caller.settings.server.limits.body_mb
    return context.agent_page("upload.html", agent_id, kind=kind, editor=editor, limit_mb=limit_mb)


@router.get("/{kind}")
def upload_page(context: WritingContext, agent_id: str, kind: Kind) -> Response:
    name = forms.filled(context.request.query_params, "name") if kind == "golden-set" else {}
    return _page(context, agent_id, kind, Editor.showing(_UPLOADS[kind].layout, name))


@router.post("/{kind}")
def upload(context: Context, agent_id: str, kind: Kind) -> Response:
    def add(data: dict[str, Any]) -> Response:
        for field, name, content in context.files:
            data.setdefault(field, []).append({"name": name, "base64": b64encode(content)})
        if "files" not in data:
            raise InputError("Choose a file.")
        result = _UPLOADS[kind].action(context.caller, agent_id, data)
        words = {"in_words": about_a_field, "personal_data_names": PERSONAL_DATA_NAMES}
        unread = count_unread(result.notes)
        return context.agent_page("uploaded.html", agent_id, kind=kind, result=result, unread=unread, **words)

    editor = Editor.sent(_UPLOADS[kind].layout, context.form)
    return context.edit(editor, add, lambda: _page(context, agent_id, kind, editor))
