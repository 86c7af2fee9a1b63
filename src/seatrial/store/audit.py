"""The audit trail: who did what, when and why. Entries are only ever added."""

from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, select

from seatrial.core.errors import NotFoundError
from seatrial.core.results.gate import AuditEntry, GateReport
from seatrial.store.tables import audit, insert_if_new


def record(
    db: Connection,
    agent_id: str | None,
    actor: str,
    action: str,
    detail: Mapping[str, object],
    *,
    reason: str | None = None,
    report: GateReport | None = None,
    key: str | None = None,
) -> None:
    """Adds an entry, in the transaction that makes the change. An entry with a `key` is recorded once."""
    entry = msgspec.json.encode({"actor": actor, "action": action, "reason": reason, "detail": detail})
    body = report and report.model_dump_json().encode()
    db.execute(insert_if_new(db, audit), {"key": key, "agent_id": agent_id, "entry": entry, "report": body})


def listed(db: Connection, agent_id: str | None, *, limit: int | None = 20, offset: int = 0) -> list[AuditEntry]:
    """Newest first. With None, the entries that concern no one agent."""
    query = select(audit.c.id, audit.c.created_at, audit.c.entry).filter_by(agent_id=agent_id)
    return [
        AuditEntry(id=row.id, agent_id=agent_id, created_at=row.created_at, **msgspec.json.decode(row.entry))
        for row in db.execute(query.order_by(audit.c.id.desc()).limit(limit).offset(offset))
    ]


def first_actor(db: Connection, agent_id: str) -> str | None:
    """Who made the agent's first entry, which on a server is that of its creation."""
    entry = db.scalar(select(audit.c.entry).filter_by(agent_id=agent_id).order_by(audit.c.id).limit(1))
    return None if entry is None else str(msgspec.json.decode(entry)["actor"])


def report_of(db: Connection, agent_id: str, entry_id: int) -> GateReport:
    """The gate report as it was when the entry was made."""
    body = db.scalar(select(audit.c.report).filter_by(agent_id=agent_id, id=entry_id))
    if body is None:
        raise NotFoundError(f"The audit trail has no entry {entry_id} with a gate report.")
    return GateReport.model_validate_json(body)


def decided_runs(db: Connection, agent_id: str) -> set[str]:
    """The ids of the runs on which a promotion, a rollback or a refusal rests."""
    entries = (msgspec.json.decode(body) for body in db.scalars(select(audit.c.entry).filter_by(agent_id=agent_id)))
    return {each["detail"]["run_id"] for each in entries if {"run_id", "decision"} <= each["detail"].keys()}
