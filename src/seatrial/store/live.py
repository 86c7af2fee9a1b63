"""Live conversations. Their usage stays when their text is forgotten."""

from datetime import datetime, timedelta

import msgspec
from pydantic import Field
from sqlalchemy import Connection, func, select

from seatrial.core.errors import NotFoundError
from seatrial.core.results.base import Document
from seatrial.core.transcript import Ending, Transcript
from seatrial.store.tables.base import now
from seatrial.store.tables.server import live_conversations as live

# The process that plays a conversation renews its hold. Without that it has died, and nothing waits for an approval.
HOLD = timedelta(seconds=30)


class LiveConversation(Document):
    id: str
    agent_id: str
    version_id: str
    key_id: str
    ending: Ending | None = Field(description="Null while it is under way.")
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    latency_ms: float | None
    created_at: datetime


class LiveUsage(Document):
    conversations: int
    input_tokens: int = Field(description="Of the conversations whose provider reported it.")
    output_tokens: int
    cost: float | None = Field(description="Null when a part of it is unknown.")


_SUMMARIES = select(*(live.c[name] for name in LiveConversation.model_fields))


def begin(db: Connection, conversation_id: str, agent_id: str, version_id: str, key_id: str) -> None:
    row = {"id": conversation_id, "agent_id": agent_id, "version_id": version_id, "key_id": key_id}
    db.execute(live.insert(), row | {"held_until": now() + HOLD})


def hold(db: Connection, conversation_id: str) -> None:
    db.execute(live.update().filter_by(id=conversation_id).values(held_until=now() + HOLD))


def is_under_way(db: Connection, conversation_id: str) -> bool:
    query = select(live.c.id).filter_by(id=conversation_id, ending=None).where(live.c.held_until > now())
    return db.scalar(query) is not None


def under_way(db: Connection, key_id: str) -> int:
    query = select(func.count(live.c.id)).where(live.c.key_id == key_id, live.c.ending.is_(None))
    return db.execute(query.where(live.c.held_until > now())).scalar_one()


def finish(db: Connection, transcript: Transcript, *, keep: bool) -> None:
    turn = transcript.turns[-1] if transcript.turns else None
    usage = turn.usage if turn else None
    values = {
        "ending": transcript.ending,
        "input_tokens": usage and usage.input_tokens,
        "output_tokens": usage and usage.output_tokens,
        "cost": transcript.cost if transcript.ending == "completed" or (turn and turn.model_calls) else 0.0,
        "latency_ms": turn and turn.latency_ms,
        "kept": keep,
        "transcript": msgspec.json.encode(transcript) if keep else None,
    }
    db.execute(live.update().filter_by(id=transcript.id).values(values))


def listed(db: Connection, agent_id: str, limit: int, offset: int) -> list[LiveConversation]:
    """Those whose text is kept, newest first."""
    query = _SUMMARIES.filter_by(agent_id=agent_id, kept=True).order_by(live.c.created_at.desc(), live.c.id)
    return [LiveConversation(**row._mapping) for row in db.execute(query.limit(limit).offset(offset))]


def load(db: Connection, agent_id: str, conversation_id: str) -> tuple[LiveConversation, Transcript]:
    query = _SUMMARIES.add_columns(live.c.transcript).filter_by(agent_id=agent_id, id=conversation_id, kept=True)
    if (row := db.execute(query).first()) is None:
        raise NotFoundError(f"This agent has no kept conversation {conversation_id}.")
    return LiveConversation.model_validate(dict(row._mapping)), msgspec.json.decode(row.transcript, type=Transcript)


def usage(db: Connection, agent_id: str, since: datetime) -> LiveUsage:
    sums = func.sum(live.c.input_tokens), func.sum(live.c.output_tokens), func.sum(live.c.cost)
    query = select(func.count(), func.count(live.c.cost), *sums).filter_by(agent_id=agent_id)
    query = query.where(live.c.created_at >= since, live.c.ending.is_not(None))
    count, priced, tokens_in, tokens_out, cost = db.execute(query).one()
    return LiveUsage(
        conversations=count,
        input_tokens=tokens_in or 0,
        output_tokens=tokens_out or 0,
        cost=(cost or 0.0) if priced == count else None,
    )


def forget(db: Connection, before: datetime) -> None:
    db.execute(live.update().filter_by(kept=True).where(live.c.created_at < before).values(kept=False, transcript=None))
