"""The playground: talking to one saved version in the sandbox, or to two side by side."""

from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Response

from seatrial.core.records import PlaygroundTurn
from seatrial.reports.content.conversation import Entry
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext
from seatrial.server.ui.pages.versions import version_choices
from seatrial.server.ui.turns import turn_entries
from seatrial.service.hosted import live
from seatrial.service.hosted.playground import sessions

router = APIRouter(prefix="/agents/{agent_id}/playground")


def _say(context: RequestContext, agent_id: str, fields: dict[str, Any]) -> str:
    """Sends the form's message. Returns the path of the page on which the answer appears."""
    admitted = sessions.admit(context.caller, agent_id, fields | {"message": context.form.get("message", "")})
    from_thread.run_sync(context.request.app.state.playground.start, admitted)
    return f"/agents/{agent_id}/playground/{admitted.session_id}#composer"


@router.get("")
def playground_page(context: Context, agent_id: str) -> Response:
    chosen = {**context.request.query_params, **context.form}
    earlier, said = [], ""
    if conversation_id := chosen.get("history_of"):
        transcript = live.get_conversation(context.caller, agent_id, conversation_id).transcript
        given = turn_entries(transcript, None)[: sum(each.given for each in transcript.messages)]
        earlier, said = given[:-1], "".join(each.text for each in given[-1:])
    return context.agent_page(
        "playground.html",
        agent_id,
        page=sessions.list_sessions(context.caller, agent_id, context.window),
        versions=version_choices(context, agent_id),
        chosen=chosen,
        earlier=earlier,
        said=said,
    )


@router.post("")
def begin(context: Context, agent_id: str) -> Response:
    fields = {"version_ids": [*forms.filled(context.form, "version", "beside").values()]}
    return context.submit(
        lambda: _say(context, agent_id, fields | forms.filled(context.form, "history_of")),
        lambda: playground_page(context, agent_id),
    )


def _answer(turn: PlaygroundTurn) -> list[Entry]:
    """What the version said and did, without its history. The page says why a turn failed."""
    if turn.transcript is None or not turn.transcript.turns:
        return []
    found = turn_entries(turn.transcript, turn.findings, turn.transcript.turns[-1].start)
    return [each for each in found if each.kind != "problem"]


@router.get("/{session_id}")
def session_page(context: Context, agent_id: str, session_id: str) -> Response:
    session = sessions.get_session(context.caller, agent_id, session_id)
    failed = [each for each in session.by_turn()[-1] if each.status == "failed"]
    return context.agent_page(
        "playground_session.html",
        agent_id,
        session=session,
        versions=version_choices(context, agent_id),
        answer=_answer,
        unsent=failed[0].message if failed else "",
    )


@router.post("/{session_id}")
def go_on(context: Context, agent_id: str, session_id: str) -> Response:
    return context.submit(
        lambda: _say(context, agent_id, {"session_id": session_id}), lambda: session_page(context, agent_id, session_id)
    )
