"""Changes of the live version, and the audit trail."""

from typing import Any

from sqlalchemy import Column, Connection, ForeignKey, Integer, LargeBinary, Table, Text, event

from seatrial.store.tables.base import Moment, metadata, now
from seatrial.store.tables.runs import agents

promotions = Table(
    "promotions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("agent_id", ForeignKey(agents.c.id), nullable=False, index=True),
    Column("from_version_id", Text),
    Column("to_version_id", Text, nullable=False),
    Column("soak_stage", LargeBinary),
    Column("created_at", Moment, nullable=False, default=now),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, unique=True),
    Column("agent_id", ForeignKey(agents.c.id), index=True),
    Column("created_at", Moment, nullable=False, default=now),
    Column("entry", LargeBinary, nullable=False),
    Column("report", LargeBinary),
)

_REFUSAL = "'the audit trail is append-only'"
_GUARDS = {
    "sqlite": [
        f"CREATE TRIGGER audit_no_{change} BEFORE {change} ON audit BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
        for change in ("update", "delete")
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION {_REFUSAL}; END $$",
        "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION audit_refuse()",
    ],
}


@event.listens_for(audit, "after_create")
def make_append_only(_table: Table, db: Connection, **_: Any) -> None:
    """The database itself refuses to change an entry, whichever code asks."""
    for statement in _GUARDS[db.dialect.name]:
        db.exec_driver_sql(statement)
