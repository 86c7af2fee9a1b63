"""Chats: one searchable row for each run of live conversations that continue one another."""

from datetime import UTC, datetime, time
from typing import Any

from sqlalchemy import Connection, Select, select

from seatrial.core.errors import NotFoundError
from seatrial.core.formatting import printable
from seatrial.core.records import Chat, ChatFilter
from seatrial.store import findings
from seatrial.store.tables import chats
from seatrial.store.tables import live_conversations as live

_LISTS = ("version_ids", "tools")  # kept with a space on each side of every name, so that a filter finds whole names
_FROM_SCAN = {"findings", "checked"}
_CHATS = select(*(chats.c[name] for name in Chat.model_fields if name not in _FROM_SCAN))


def _read(db: Connection, query: Select[Any]) -> list[Chat]:
    rows = db.execute(query).mappings()
    return [Chat.model_validate({**row, **{name: row[name].split() for name in _LISTS}}) for row in rows]


def _with_findings(db: Connection, found: list[Chat]) -> list[Chat]:
    ids = [chat.id for chat in found]
    kinds, waiting = findings.kinds_in(db, ids), set(findings.unchecked_in(db, ids).values())
    for chat in found:
        chat.findings, chat.checked = kinds.get(chat.id, {}), chat.id not in waiting
    return found


def _searchable(text: str) -> str:
    return printable(text).casefold()


def ending_in(db: Connection, agent_id: str, history_digest: str) -> Chat | None:
    """The latest chat that has come exactly this far. Its row stays locked."""
    query = _CHATS.filter_by(history_digest=history_digest, agent_id=agent_id).order_by(chats.c.updated_at.desc())
    return next(iter(_read(db, query.limit(1).with_for_update(skip_locked=True))), None)


def save(db: Connection, agent_id: str, chat: Chat, history_digest: str, said: str, conversation_id: str) -> None:
    """Saves the chat as it stands after this conversation, which then waits to be checked."""
    row = chat.model_dump(exclude=_FROM_SCAN) | {name: f" {' '.join(getattr(chat, name))} " for name in _LISTS}
    row |= {"agent_id": agent_id, "history_digest": history_digest, "search_text": _searchable(said)}
    db.execute((chats.insert() if chat.id == conversation_id else chats.update().filter_by(id=chat.id)).values(row))
    db.execute(live.update().filter_by(id=conversation_id).values(chat_id=chat.id))
    findings.ask_to_check(db, id=conversation_id)


def load(db: Connection, agent_id: str, chat_id: str) -> Chat:
    for chat in _with_findings(db, _read(db, _CHATS.filter_by(agent_id=agent_id, id=chat_id))):
        return chat
    raise NotFoundError(f"This agent has no kept chat {chat_id}.")


def listed(db: Connection, agent_id: str, wanted: ChatFilter, limit: int, offset: int) -> list[Chat]:
    """The most recently active first."""
    flags = wanted.model_dump(include={"handed_off", "errored"}, exclude_none=True)
    query = _CHATS.filter_by(agent_id=agent_id, **flags)
    if wanted.since:
        query = query.where(chats.c.updated_at >= datetime.combine(wanted.since, time.min, UTC))
    if wanted.until:
        query = query.where(chats.c.created_at <= datetime.combine(wanted.until, time.max, UTC))
    for column, name in ((chats.c.version_ids, wanted.version_id), (chats.c.tools, wanted.tool)):
        if name:
            query = query.where(column.contains(f" {name} ", autoescape=True))
    if wanted.finding:
        query = query.where(findings.chat_has(wanted.finding))
    for word in _searchable(wanted.search).split():
        query = query.where(chats.c.search_text.contains(word, autoescape=True))
    return _with_findings(db, _read(db, query.order_by(chats.c.updated_at.desc()).limit(limit).offset(offset)))


def conversation_ids(db: Connection, chat_id: str) -> list[str]:
    """Those that are still kept, in order."""
    # By the chat alone, or SQLite would go through all kept conversations in the order of their times.
    rows = db.execute(select(live.c.created_at, live.c.id, live.c.kept).filter_by(chat_id=chat_id))
    return [row.id for row in sorted(rows) if row.kept]


def without_chat(db: Connection, limit: int) -> list[tuple[str, str]]:
    """The agent and id of the oldest kept conversations that are in no chat. Their rows stay locked."""
    query = select(live.c.agent_id, live.c.id).filter_by(chat_id=None, kept=True).order_by(live.c.created_at)
    return [(row.agent_id, row.id) for row in db.execute(query.limit(limit).with_for_update())]


def forget(db: Connection, before: datetime) -> None:
    db.execute(chats.delete().where(chats.c.updated_at < before))
    findings.forget(db, before)
