"""The worker processes that are alive."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from seatrial.store.tables.base import metadata

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("beats", BigInteger, nullable=False),
)
