"""Joins live conversations into whole chats, and finds chats again.

A client sends each turn as a request of its own, with the history so far. So a conversation continues the chat whose
words are exactly that history.
"""

from collections.abc import Sequence

from pydantic import Field
from sqlalchemy import Connection

from seatrial.checks.behaviours import SIGNS
from seatrial.core.errors import InputError
from seatrial.core.formatting import clipped, printable
from seatrial.core.ids import digest
from seatrial.core.names import nearest
from seatrial.core.records import ANY_FAULT, NOT_CHECKED, Chat, ChatFilter
from seatrial.core.transcript import Message
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.chat.completions import FINISH_REASONS, text_of
from seatrial.service.hosted.live import TracedConversation, traced
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.workspaces import policy_of
from seatrial.store import agents, chats, findings, live, versions
from seatrial.suites.scan import RULE

_EXCERPT = 200
_BATCH = 200


class WholeChat(Chat):
    conversations: list[TracedConversation]


class ChatPage(Page[Chat]):
    unchecked_turns: int = Field(description="How many `scan` has yet to check. A filter by finding misses those.")


def list_chats(caller: Caller, agent_id: str, window: Window, wanted: ChatFilter) -> ChatPage:
    with caller.read() as db:
        kinds = [ANY_FAULT, *_kinds(db, agent_id)]
        if wanted.finding and wanted.finding not in kinds:
            hint = f"Did you mean {nearest(wanted.finding, kinds)!r}?"
            raise InputError(f"finding: there is no kind of finding named {wanted.finding!r}. {hint}")
        page = window.page(lambda limit, offset: chats.listed(db, agent_id, wanted, limit, offset))
        return ChatPage(**dict(page), unchecked_turns=findings.count_unchecked(db, agent_id))


def finding_kinds(caller: Caller, agent_id: str) -> dict[str, str]:
    """What `scan` can find in this agent's chats: each kind, and the words for it."""
    with caller.read() as db:
        return _kinds(db, agent_id)


def _kinds(db: Connection, agent_id: str) -> dict[str, str]:
    rules = {RULE + name: f"breaks the rule {name}" for name in policy_of(db, agents.load(db, agent_id)).rules}
    return rules | SIGNS | {NOT_CHECKED: "could not be checked in full"}


def get_chat(caller: Caller, agent_id: str, chat_id: str) -> WholeChat:
    with caller.read() as db:
        chat = chats.load(db, agent_id, chat_id)
        turns = [traced(db, agent_id, each) for each in chats.conversation_ids(db, chat_id)]
    return WholeChat(**dict(chat), conversations=turns)


def add_to_chat(db: Connection, agent_id: str, conversation_id: str) -> None:
    """Puts a finished and kept conversation into the chat that it continues, or into a new one."""
    conversation, transcript = live.load(db, agent_id, conversation_id)
    given = [each for each in transcript.messages if each.given and each.role != "system"]
    history = given[: max((at + 1 for at, each in enumerate(given) if each.role == "assistant"), default=0)]
    key_id, moment = conversation.key_id, conversation.created_at
    earlier = chats.ending_in(db, agent_id, _digest(key_id, history)) if history else None
    reply = Message("assistant", text_of(transcript))
    calls = [call for _, call in transcript.calls()]
    handoffs = {tool.name for tool in versions.load(db, agent_id, conversation.version_id).agent.tools if tool.handoff}
    chat = earlier or Chat(
        id=conversation_id,
        turns=0,
        first_message=_excerpt(next((each.content for each in given if each.role == "user"), "")),
        last_reply="",
        version_ids=[],
        tools=[],
        handed_off=False,
        errored=False,
        created_at=moment,
        updated_at=moment,
    )
    chat.turns += 1
    chat.updated_at, chat.last_reply = moment, _excerpt(reply.content)
    chat.version_ids = list(dict.fromkeys([*chat.version_ids, conversation.version_id]))
    chat.tools = list(dict.fromkeys([*chat.tools, *(_excerpt(call.name) for call in calls)]))
    chat.handed_off |= any(call.name in handoffs for call in calls)
    chat.errored |= transcript.ending != "completed" or any(call.fault for call in calls)
    # After a turn with no answer, the client tries again from the same history.
    reached = [*given, reply] if transcript.ending in FINISH_REASONS else history
    said = "\n".join(each.content for each in (*given, reply))
    chats.save(db, agent_id, chat, _digest(key_id, reached), said, conversation_id)


def add_older_conversations(db: Connection) -> bool:
    """Sorts some of those that an earlier release stored into chats. Returns whether there may be more."""
    found = chats.without_chat(db, _BATCH)
    for agent_id, conversation_id in found:
        add_to_chat(db, agent_id, conversation_id)
    return len(found) == _BATCH


def _digest(key_id: str, messages: Sequence[Message]) -> str:
    return digest([key_id, [(each.role, each.content.split()) for each in messages if each.content.strip()]])


def _excerpt(text: str) -> str:
    return clipped(printable(" ".join(text[: 10 * _EXCERPT].split())), _EXCERPT)
