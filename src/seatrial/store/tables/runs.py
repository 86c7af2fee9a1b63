"""Agents, their versions, and runs. JSON is kept as bytes, which any text survives in any database."""

from sqlalchemy import Column, Float, ForeignKey, Index, Integer, LargeBinary, Table, Text

from seatrial.store.tables.base import Moment, metadata, now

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
)

versions = Table(
    "versions",
    metadata,
    Column("agent_id", ForeignKey("agents.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("suite_digest", ForeignKey("documents.digest")),
    Column("created_at", Moment, nullable=False, default=now),
    Column("body", LargeBinary, nullable=False),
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
