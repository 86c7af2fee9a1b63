"""Who is signed in to the web UI."""

from sqlalchemy import Column, ForeignKey, Table, Text

from seatrial.store.tables.base import Moment, metadata
from seatrial.store.tables.server import api_keys

sessions = Table(
    "sessions",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("key_id", ForeignKey(api_keys.c.id), nullable=False),
    Column("expires_at", Moment, nullable=False),
)
