"""Keeps what `scan` finds in live chats, and the playground's conversations."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_findings()
    _add_playground()


def _index(table: str, *indexes: list[str]) -> None:
    for columns in indexes:
        op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns)


def _add_findings() -> None:
    """A server checks the stored chats when it starts."""
    op.create_table(
        "unchecked_turns",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("conversation_id", "agent_id", "chat_id")),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("conversation_id", name="pk_unchecked_turns"),
    )
    _index("unchecked_turns", ["agent_id"], ["chat_id"], ["created_at"])
    op.execute(
        """INSERT INTO unchecked_turns (conversation_id, agent_id, chat_id, created_at)
        SELECT id, agent_id, chat_id, created_at FROM live_conversations WHERE kept AND chat_id IS NOT NULL"""
    )
    op.create_table(
        "turn_findings",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("conversation_id", "kind", "agent_id", "chat_id")),
        sa.Column("flagged", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("conversation_id", "kind", name="pk_turn_findings"),
    )
    _index("turn_findings", ["created_at"], ["chat_id", "kind", "flagged"])


def _add_playground() -> None:
    op.create_table(
        "playground_turns",
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("id", "session_id", "agent_id", "version_id", "key_id")
        ),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("side", sa.Integer, nullable=False),
        sa.Column("under_way", sa.Boolean, nullable=False),
        sa.Column("cost", sa.Float),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("held_until", sa.DateTime(timezone=True), nullable=False),
        sa.Column("body", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_playground_turns"),
        sa.ForeignKeyConstraint(["agent_id"], ["agents.id"], name="fk_playground_turns_agent_id"),
        sa.ForeignKeyConstraint(["key_id"], ["api_keys.id"], name="fk_playground_turns_key_id"),
    )
    _index("playground_turns", ["session_id"], ["agent_id", "created_at"], ["key_id", "under_way"])
