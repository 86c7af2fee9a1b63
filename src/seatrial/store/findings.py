"""What `scan` found in each turn of a live chat, and the turns that still wait to be checked."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, func, select

from seatrial.core.records import ANY_FAULT, LiveConversation, TurnFinding
from seatrial.store.tables import chats, insert_if_new, turn_findings, unchecked_turns
from seatrial.store.tables import live_conversations as live

_FINDINGS = TypeAdapter(list[TurnFinding])


def ask_to_check(db: Connection, **turns: str) -> None:
    """Queues the kept turns that have this `id` or this `agent_id`."""
    found = select(live.c.id, live.c.agent_id, live.c.chat_id, live.c.created_at).filter_by(kept=True, **turns)
    columns = [column.name for column in unchecked_turns.c]
    db.execute(insert_if_new(db, unchecked_turns).from_select(columns, found.where(live.c.chat_id.is_not(None))))


def next_unchecked(db: Connection, limit: int) -> list[tuple[str, str]]:
    """The agent and chat of the newest turns that wait, so that a backlog never holds up today's chats."""
    query = select(unchecked_turns.c.agent_id, unchecked_turns.c.chat_id).order_by(unchecked_turns.c.created_at.desc())
    return list(dict.fromkeys((row.agent_id, row.chat_id) for row in db.execute(query.limit(limit))))


def unchecked_in(db: Connection, chat_ids: Collection[str]) -> dict[str, str]:
    """The turns of these chats that wait, each with its chat."""
    query = select(unchecked_turns.c.conversation_id, unchecked_turns.c.chat_id)
    return {
        row.conversation_id: row.chat_id for row in db.execute(query.where(unchecked_turns.c.chat_id.in_(chat_ids)))
    }


def count_unchecked(db: Connection, agent_id: str) -> int:
    return db.execute(select(func.count()).where(unchecked_turns.c.agent_id == agent_id)).scalar_one()


def save(db: Connection, checked: Sequence[tuple[LiveConversation, Sequence[TurnFinding]]]) -> None:
    """Replaces the findings of these turns, and takes them off the queue."""
    ids, rows = [turn.id for turn, _ in checked], []
    for turn, found in checked:
        place = {"conversation_id": turn.id} | turn.model_dump(include={"agent_id", "chat_id", "created_at"})
        for kind in dict.fromkeys(each.kind for each in found):
            alike = [each for each in found if each.kind == kind]
            flagged = any(each.flagged for each in alike)
            rows.append(place | {"kind": kind, "flagged": flagged, "body": _FINDINGS.dump_json(alike)})
    for table in (turn_findings, unchecked_turns):
        db.execute(table.delete().where(table.c.conversation_id.in_(ids)))
    if rows:
        db.execute(turn_findings.insert(), rows)


def of_turn(db: Connection, conversation_id: str) -> list[TurnFinding] | None:
    """The flagged ones first. None until the turn has been checked."""
    if db.scalar(select(unchecked_turns.c.chat_id).filter_by(conversation_id=conversation_id)):
        return None
    bodies = db.scalars(select(turn_findings.c.body).filter_by(conversation_id=conversation_id))
    found = [each for body in bodies for each in _FINDINGS.validate_json(body)]
    return sorted(found, key=lambda each: (not each.flagged, each.message, each.kind))


def kinds_in(db: Connection, chat_ids: Collection[str]) -> Mapping[str, dict[str, bool]]:
    """For each chat, the kinds of its findings and whether each is flagged. The flagged ones come first."""
    query = select(turn_findings.c.chat_id, turn_findings.c.kind, turn_findings.c.flagged).distinct()
    query = query.where(turn_findings.c.chat_id.in_(chat_ids))
    kinds: dict[str, dict[str, bool]] = defaultdict(dict)
    for row in db.execute(query.order_by(turn_findings.c.flagged.desc(), turn_findings.c.kind)):
        kinds[row.chat_id].setdefault(row.kind, row.flagged)
    return kinds


def chat_has(kind: str) -> ColumnElement[bool]:
    """The condition that a chat has a finding of this kind."""
    wanted = turn_findings.c.flagged if kind == ANY_FAULT else turn_findings.c.kind == kind
    return select(turn_findings.c.chat_id).where(turn_findings.c.chat_id == chats.c.id, wanted).exists()


def forget(db: Connection, before: datetime) -> None:
    for table in (turn_findings, unchecked_turns):
        db.execute(table.delete().where(table.c.created_at < before))
