"""The store's tables. JSON is kept as bytes, which any text survives in any database."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Insert,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    event,
    false,
    func,
    select,
)

from seatrial.core.data import batches

KEYS_A_QUERY = 500  # databases limit how many values one statement may name

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)


class Moment(TypeDecorator[datetime]):
    """A time in UTC, also on SQLite, which keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def last_number(db: Connection, table: Table, agent_id: str) -> int:
    """The number of the agent's newest run or version. Rows are ordered by number, since a clock can go back."""
    return db.scalar(select(func.max(table.c.number)).where(table.c.agent_id == agent_id)) or 0


def insert_if_new(db: Connection, table: Table) -> Insert:
    """An insert that leaves a row with the same key as it is."""
    if db.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table).on_conflict_do_nothing()
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table).on_conflict_do_nothing()


def insert_new_rows(db: Connection, table: Table, rows: Sequence[tuple[str | int | bytes | None, ...]]) -> None:
    """Like `insert_if_new`, for many rows that each have a plain value for every column, in the table's order.

    The driver gets them as they are, in one statement. SQLAlchemy would take longer over each row than the database.
    """
    columns = table.c.keys()
    values = f"({', '.join(['?' if db.dialect.paramstyle == 'qmark' else '%s'] * len(columns))})"
    for batch in batches(rows, KEYS_A_QUERY):
        db.exec_driver_sql(
            f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {', '.join([values] * len(batch))} "
            "ON CONFLICT DO NOTHING",
            tuple(chain.from_iterable(batch)),
        )


documents = Table(
    "documents",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

agents = Table(
    "agents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("live_version_id", Text),
    Column("created_at", Moment, nullable=False, default=now),
    Column("archived_at", Moment),
)

versions = Table(
    "versions",
    metadata,
    Column("agent_id", ForeignKey("agents.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("suite_digest", ForeignKey("documents.digest")),
    Column("created_at", Moment, nullable=False, default=now),
    Column("body", LargeBinary, nullable=False),
    Column("number", Integer, nullable=False, server_default="0"),
    Column("author", Text),
    Column("note", Text),
    Index(None, "agent_id", "number"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent_id", ForeignKey("agents.id"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("candidate_version_id", Text, nullable=False),
    Column("baseline_version_id", Text),
    Column("conclusion", Text),
    Column("headline", Text),
    Column("error", Text),
    Column("planned", Integer, nullable=False, default=0),
    Column("done", Integer, nullable=False, default=0),
    Column("failed", Integer, nullable=False, default=0),
    Column("errored", Integer, nullable=False, default=0),
    Column("phase", Text),
    Column("cost", Float),
    Column("created_at", Moment, nullable=False, default=now),
    Column("finished_at", Moment),
    Column("suite_digest", ForeignKey("documents.digest"), nullable=False),
    Column("plan_digest", ForeignKey("documents.digest"), nullable=False),
    Column("number", Integer, nullable=False, server_default="0"),
    Index(None, "agent_id", "number"),
    Index(None, "agent_id", "created_at"),
)

results = Table(
    "results",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("side", Text, primary_key=True),
    Column("case_key", Text, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("status", Text, nullable=False),
    Column("conversation_id", Text, index=True),
    Column("outcome", LargeBinary, nullable=False),
    Column("transcript", LargeBinary),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)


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
    """Adds the triggers with which the database itself refuses to change an audit entry."""
    for statement in _GUARDS[db.dialect.name]:
        db.exec_driver_sql(statement)


api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("scopes", Text, nullable=False),
    Column("created_at", Moment, nullable=False, default=now),
    Column("revoked_at", Moment),
)

policies = Table(
    "policies",
    metadata,
    Column("agent_id", ForeignKey(agents.c.id), primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

suite_items = Table(
    "suite_items",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("agent_id", ForeignKey(agents.c.id), nullable=False),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("position", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("created_at", Moment, nullable=False, default=now),
    Column("retired_at", Moment),
    Column("body", LargeBinary, nullable=False),
    Column("after_run", Integer, nullable=False, server_default="0"),
    Column("confirmed", Boolean, nullable=False, server_default=false()),
    Column("tried", Boolean, nullable=False, server_default=false()),
    Column("retired_by", Text),
    Column("settled", Boolean, nullable=False, server_default=false()),
    Index(None, "agent_id", "retired_at", "kind", "position", "size"),
)

answers = Table(
    "answers",
    metadata,
    Column("key_id", ForeignKey(api_keys.c.id), primary_key=True),
    Column("idempotency_key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("created_at", Moment, nullable=False, default=now, index=True),
    Column("body", LargeBinary),
)

run_starts = Table(
    "run_starts",
    metadata,
    Column("run_id", ForeignKey(runs.c.id), primary_key=True),
    Column("key_id", ForeignKey(api_keys.c.id), nullable=False, index=True),
)

live_conversations = Table(
    "live_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent_id", ForeignKey(agents.c.id), nullable=False),
    Column("version_id", Text, nullable=False),
    Column("key_id", ForeignKey(api_keys.c.id), nullable=False),
    Column("ending", Text),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost", Float),
    Column("latency_ms", Float),
    Column("created_at", Moment, nullable=False, default=now),
    Column("held_until", Moment, nullable=False),
    Column("kept", Boolean, nullable=False, default=False),
    Column("transcript", LargeBinary),
    Index(None, "agent_id", "created_at"),
    Column("chat_id", Text, index=True),
    Index(None, "kept", "created_at"),
    Index(None, "key_id", "ending", "held_until"),
)

chats = Table(
    "chats",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent_id", ForeignKey(agents.c.id), nullable=False),
    Column("history_digest", Text, nullable=False, index=True),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False, index=True),
    Column("turns", Integer, nullable=False),
    Column("handed_off", Boolean, nullable=False),
    Column("errored", Boolean, nullable=False),
    Column("version_ids", Text, nullable=False),
    Column("tools", Text, nullable=False),
    Column("first_message", Text, nullable=False),
    Column("last_reply", Text, nullable=False),
    Column("search_text", Text, nullable=False),
    Index(None, "agent_id", "updated_at"),
)

# These two have no foreign key to a chat. Its lock would make the chat's next turn begin a new one.
unchecked_turns = Table(
    "unchecked_turns",
    metadata,
    Column("conversation_id", Text, primary_key=True),
    Column("agent_id", Text, nullable=False, index=True),
    Column("chat_id", Text, nullable=False, index=True),
    Column("created_at", Moment, nullable=False, index=True),
)

turn_findings = Table(
    "turn_findings",
    metadata,
    Column("conversation_id", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("agent_id", Text, nullable=False),
    Column("chat_id", Text, nullable=False),
    Column("flagged", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
    Index(None, "chat_id", "kind", "flagged"),
)

playground_turns = Table(
    "playground_turns",
    metadata,
    Column("id", Text, primary_key=True),
    Column("session_id", Text, nullable=False, index=True),
    Column("agent_id", ForeignKey(agents.c.id), nullable=False),
    Column("version_id", Text, nullable=False),
    Column("key_id", ForeignKey(api_keys.c.id), nullable=False),
    Column("number", Integer, nullable=False),
    Column("side", Integer, nullable=False),
    Column("under_way", Boolean, nullable=False),
    Column("cost", Float),
    Column("created_at", Moment, nullable=False, default=now),
    Column("held_until", Moment, nullable=False),
    Column("body", LargeBinary),
    Index(None, "agent_id", "created_at"),
    Index(None, "key_id", "under_way"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent_id", ForeignKey(agents.c.id), nullable=False),
    Column("conversation_id", ForeignKey(live_conversations.c.id), nullable=False),
    Column("tool", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("decided_by", Text),
    Column("created_at", Moment, nullable=False, default=now, index=True),
    Column("expires_at", Moment, nullable=False),
    Column("arguments", LargeBinary, nullable=False),
    Column("outcome", Text),
    Column("result", LargeBinary),
    Column("messages", LargeBinary),
    Index(None, "agent_id", "created_at"),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("event_id", Text, primary_key=True),
    Column("endpoint", Text, primary_key=True),
    Column("attempts", Integer, nullable=False, default=0),
    Column("due_at", Moment, index=True),
    Column("created_at", Moment, nullable=False, default=now, index=True),
    Column("body", LargeBinary, nullable=False),
)


sessions = Table(
    "sessions",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("key_id", ForeignKey(api_keys.c.id), nullable=False),
    Column("expires_at", Moment, nullable=False),
)


workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("beats", BigInteger, nullable=False),
)
