"""Live tool calls that wait for a person."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from pydantic import Field, JsonValue
from sqlalchemy import Connection, Select, case, select

from seatrial.core.errors import NotFoundError
from seatrial.core.ids import new_id
from seatrial.core.results.base import Document
from seatrial.core.transcript import ToolCall
from seatrial.store.tables.base import now
from seatrial.store.tables.server import approvals
from seatrial.store.tables.server import live_conversations as live

ApprovalStatus = Literal["pending", "approved", "denied", "expired"]


class Approval(Document):
    id: str
    agent_id: str
    conversation_id: str
    tool: str
    arguments: dict[str, JsonValue]
    status: ApprovalStatus = Field(description="Expired when its time ran out, or its caller is gone.")
    decided_by: str | None
    created_at: datetime
    expires_at: datetime


def _approvals(status: ApprovalStatus | None = None) -> Select[Any]:
    lapsed = (approvals.c.expires_at <= now()) | (live.c.held_until <= now()) | live.c.ending.is_not(None)
    current = case(((approvals.c.status == "pending") & lapsed, "expired"), else_=approvals.c.status)
    columns = (approvals.c[name] for name in Approval.model_fields if name != "status")
    query = select(*columns, current.label("status")).join_from(approvals, live)
    return query.where(current == status) if status else query


def _read(db: Connection, query: Select[Any]) -> list[Approval]:
    rows = db.execute(query)
    return [Approval.model_validate({**row._mapping, "arguments": msgspec.json.decode(row.arguments)}) for row in rows]


def ask(db: Connection, agent_id: str, conversation_id: str, call: ToolCall, expires_at: datetime) -> str:
    approval_id = new_id("approval")
    row = {"id": approval_id, "agent_id": agent_id, "conversation_id": conversation_id, "tool": call.name}
    # As parsed, so that the person sees what the tool will get.
    arguments = msgspec.json.encode(call.parsed_arguments())
    db.execute(approvals.insert(), row | {"status": "pending", "expires_at": expires_at, "arguments": arguments})
    return approval_id


def load(db: Connection, agent_id: str, approval_id: str) -> Approval:
    for approval in _read(db, _approvals().where(approvals.c.agent_id == agent_id, approvals.c.id == approval_id)):
        return approval
    raise NotFoundError(f"This agent has no approval {approval_id}.")


def listed(db: Connection, agent_id: str, status: ApprovalStatus | None, limit: int, offset: int) -> list[Approval]:
    """Newest first."""
    query = _approvals(status).where(approvals.c.agent_id == agent_id)
    return _read(db, query.order_by(approvals.c.created_at.desc(), approvals.c.id).limit(limit).offset(offset))


def settle(db: Connection, approval_id: str, status: ApprovalStatus, decided_by: str | None = None) -> bool:
    """Only the first decision counts."""
    pending = approvals.update().filter_by(id=approval_id, status="pending")
    return db.execute(pending.values(status=status, decided_by=decided_by)).rowcount == 1


def forget(db: Connection, before: datetime) -> None:
    over = select(live.c.id).where(live.c.id == approvals.c.conversation_id, live.c.held_until < now()).exists()
    db.execute(approvals.delete().where(approvals.c.created_at < before, over))
