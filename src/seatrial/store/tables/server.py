"""What only a server keeps: keys, each agent's suite, live conversations, and work that must happen once."""

from sqlalchemy import BigInteger, Boolean, Column, Float, ForeignKey, Index, Integer, LargeBinary, Table, Text

from seatrial.store.tables.base import Moment, metadata, now
from seatrial.store.tables.runs import agents, runs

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
    Index(None, "kept", "created_at"),
    Index(None, "key_id", "ending", "held_until"),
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
