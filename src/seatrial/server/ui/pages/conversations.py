"""Live conversations: finding a chat, reading it, and making a test of one of its turns."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Response

from seatrial.core.errors import InputError
from seatrial.core.records import ANY_FAULT, ChatFilter
from seatrial.server.ui import forms
from seatrial.server.ui.context import Context
from seatrial.server.ui.pages.tests import draft_test_page, play_new_test
from seatrial.server.ui.pages.versions import version_choices
from seatrial.server.ui.turns import turn_entries
from seatrial.service.hosted import turn_tests
from seatrial.service.hosted.chat import history
from seatrial.service.hosted.chat.scanning import latest_words
from seatrial.service.hosted.offers import list_offers
from seatrial.service.hosted.validation import validate

router = APIRouter(prefix="/agents/{agent_id}")


@router.get("/conversations")
def conversations_page(context: Context, agent_id: str) -> Response:
    caller = context.caller
    wanted = validate(ChatFilter, forms.filled(context.request.query_params, *ChatFilter.model_fields))
    kinds = {kind: words[0].upper() + words[1:] for kind, words in history.finding_kinds(caller, agent_id).items()}
    return context.agent_page(
        "conversations.html",
        agent_id,
        page=history.list_chats(caller, agent_id, context.window, wanted),
        versions=version_choices(context, agent_id),
        tools=list_offers(caller, agent_id).tools,
        kinds={"": "Anything or nothing", ANY_FAULT: "Any fault"} | kinds,
    )


@router.get("/chats/{chat_id}")
def chat_page(context: Context, agent_id: str, chat_id: str) -> Response:
    chat = history.get_chat(context.caller, agent_id, chat_id)
    shown = [
        turn_entries(turn.transcript, turn.findings, latest_words(turn.transcript) if number else 0)
        for number, turn in enumerate(chat.conversations)
    ]
    return context.agent_page("chat.html", agent_id, chat=chat, shown=shown)


@router.get("/conversations/{conversation_id}")
def turn_page(context: Context, agent_id: str, conversation_id: str) -> Response:
    proposed = turn_tests.propose_test(context.caller, agent_id, conversation_id)
    transcript, start = proposed.turn.transcript, latest_words(proposed.turn.transcript)
    everything, own = turn_entries(transcript, None), turn_entries(transcript, proposed.turn.findings, start)
    flagged = [each.id for each in proposed.proposals if each.flagged]
    return context.agent_page(
        "conversation.html",
        agent_id,
        proposed=proposed,
        conversation_id=conversation_id,
        earlier=everything[: -len(own)],
        own=own,
        chosen=forms.ticked(context.form, "proposal") if context.form else flagged,
    )


def _test_fields(form: forms.Form) -> dict[str, Any]:
    own = {name: phrases for name in ("contains", "excludes") if (phrases := forms.lines(form, name))}
    return forms.filled(form, "name", "keep_personal_data") | {
        "proposals": forms.ticked(form, "proposal"),
        "expected_outputs": own,
    }


@router.post("/conversations/{conversation_id}")
def save_as_test(context: Context, agent_id: str, conversation_id: str) -> Response:
    def save() -> str:
        test = context.send(_test_fields(context.form), turn_tests.save_as_test, agent_id, conversation_id)
        return play_new_test(context, agent_id, test)

    draft = None
    if "full" in context.form:
        with suppress(InputError):  # saving is refused for the same reason, and says so
            draft = context.send(_test_fields(context.form), turn_tests.draft_test, agent_id, conversation_id)
    if draft:
        return draft_test_page(context, agent_id, draft, play="from-chat" in context.form)
    return context.submit(save, lambda: turn_page(context, agent_id, conversation_id))
