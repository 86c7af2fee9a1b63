"""Live conversations, and their tool calls that wait for approval. Usage stays when the text is forgotten."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import Connection, Select, case, func, select

from seatrial.core.errors import NotFoundError
from seatrial.core.ids import new_id
from seatrial.core.records import Approval, ApprovalStatus, CallOutcome, LiveConversation, LiveUsage
from seatrial.core.transcript import Message, ToolCall, Transcript
from seatrial.store.tables import approvals, now
from seatrial.store.tables import live_conversations as live

# The process that plays a conversation renews its hold. Without that it has died, and nothing waits for an approval.
HOLD = timedelta(seconds=30)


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
    for found in load_all(db, agent_id, [conversation_id]):
        return found
    raise NotFoundError(f"This agent has no kept conversation {conversation_id}.")


def load_all(db: Connection, agent_id: str, ids: Sequence[str]) -> list[tuple[LiveConversation, Transcript]]:
    """Those of these conversations that are the agent's and are kept, in the order given."""
    # By id alone, or SQLite would go through all of the agent's rows.
    query = _SUMMARIES.add_columns(live.c.transcript).where(live.c.id.in_(ids))
    rows = {row.id: row for row in db.execute(query) if row.agent_id == agent_id and row.transcript}
    return [
        (LiveConversation.model_validate(dict(row._mapping)), msgspec.json.decode(row.transcript, type=Transcript))
        for row in map(rows.get, ids)
        if row
    ]


def latest_transcripts(db: Connection, agent_id: str, most: int) -> Iterator[Transcript]:
    """The newest completed turns whose text is kept, oldest first."""
    newest = select(live.c.id).filter_by(agent_id=agent_id, kept=True, ending="completed")
    newest = newest.order_by(live.c.created_at.desc(), live.c.id.desc()).limit(most)
    query = select(live.c.transcript).where(live.c.id.in_(newest)).order_by(live.c.created_at, live.c.id)
    return map(msgspec.json.Decoder(Transcript).decode, db.scalars(query.execution_options(yield_per=200)))


def first_started_at(db: Connection, agent_id: str) -> datetime | None:
    """When the agent's first live conversation began, if it has had one."""
    query = select(live.c.created_at).filter_by(agent_id=agent_id).order_by(live.c.created_at).limit(1)
    started: datetime | None = db.scalar(query)
    return started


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


def _approvals(status: ApprovalStatus | None = None) -> Select[Any]:
    is_over = (live.c.held_until <= now()) | live.c.ending.is_not(None)
    has_lapsed = (approvals.c.status == "pending") & ((approvals.c.expires_at <= now()) | is_over)
    current = case((has_lapsed, "expired"), else_=approvals.c.status)
    outcome = case(
        (is_over & (approvals.c.outcome == "starting"), "not_run"),
        (is_over & (approvals.c.outcome == "running"), "unknown"),
        else_=approvals.c.outcome,
    )
    columns = (approvals.c[name] for name in Approval.model_fields if name not in ("status", "outcome"))
    query = select(*columns, current.label("status"), outcome.label("outcome")).join_from(approvals, live)
    return query.where(current == status) if status else query


def _read(db: Connection, query: Select[Any]) -> list[dict[str, Any]]:
    return [
        {name: msgspec.json.decode(value) if isinstance(value, bytes) else value for name, value in row.items()}
        for row in db.execute(query).mappings()
    ]


def request_approval(
    db: Connection, agent_id: str, conversation: Transcript, call: ToolCall, expires_at: datetime
) -> str:
    approval_id = new_id("approval")
    row = {"id": approval_id, "agent_id": agent_id, "conversation_id": conversation.id, "tool": call.name}
    # As parsed, so that the person sees what the tool will get.
    arguments, messages = msgspec.json.encode(call.parsed_arguments()), msgspec.json.encode(conversation.messages)
    waiting = {"status": "pending", "expires_at": expires_at, "arguments": arguments, "messages": messages}
    db.execute(approvals.insert(), row | waiting)
    return approval_id


def load_approval(db: Connection, agent_id: str, approval_id: str) -> Approval:
    for row in _read(db, _approvals().where(approvals.c.agent_id == agent_id, approvals.c.id == approval_id)):
        return Approval.model_validate(row)
    raise NotFoundError(f"This agent has no approval {approval_id}.")


def messages_before(db: Connection, approval_id: str) -> list[Message]:
    body = db.scalar(select(approvals.c.messages).filter_by(id=approval_id))
    return msgspec.json.decode(body, type=list[Message]) if body else []


def list_approvals(
    db: Connection, agent_id: str, status: ApprovalStatus | None, limit: int, offset: int
) -> list[Approval]:
    """Newest first."""
    query = _approvals(status).where(approvals.c.agent_id == agent_id)
    query = query.order_by(approvals.c.created_at.desc(), approvals.c.id).limit(limit).offset(offset)
    return [Approval.model_validate(row) for row in _read(db, query)]


def waiting_approvals(db: Connection, agent_id: str) -> list[str]:
    """The ids of all that wait, oldest first."""
    query = _approvals("pending").where(approvals.c.agent_id == agent_id, approvals.c.status == "pending")
    return list(db.scalars(query.with_only_columns(approvals.c.id).order_by(approvals.c.created_at, approvals.c.id)))


def settle_approval(db: Connection, approval_id: str, status: ApprovalStatus, decided_by: str | None = None) -> bool:
    """Records a decision. Only the first one counts."""
    values = {"status": status, "decided_by": decided_by, "outcome": "starting" if status == "approved" else None}
    return db.execute(approvals.update().filter_by(id=approval_id, status="pending").values(values)).rowcount == 1


def claim_approved(db: Connection, approval_id: str) -> bool:
    """Takes the right to make the call. Of this and `withdraw_approved`, only the first succeeds."""
    return _leave_starting(db, approval_id, outcome="running")


def withdraw_approved(db: Connection, approval_id: str) -> bool:
    """Ends an approval that no process has taken up, so that its call can never run later."""
    return _leave_starting(db, approval_id, outcome="not_run", status="expired")


def _leave_starting(db: Connection, approval_id: str, **values: str) -> bool:
    return db.execute(approvals.update().filter_by(id=approval_id, outcome="starting").values(values)).rowcount == 1


def record_outcome(db: Connection, approval_id: str, outcome: CallOutcome, result: str) -> None:
    values = {"outcome": outcome, "result": msgspec.json.encode(result)}
    db.execute(approvals.update().filter_by(id=approval_id).values(values))


def forget_approvals(db: Connection, before: datetime) -> None:
    over = select(live.c.id).where(live.c.id == approvals.c.conversation_id, live.c.held_until < now()).exists()
    db.execute(approvals.delete().where(approvals.c.created_at < before, over))
