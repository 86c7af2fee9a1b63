"""Creates the schema, or brings an older one up to date."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select, text

from seatrial.core.errors import StoreError
from seatrial.store.tables import metadata

HEAD = "0003"
MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x5EA7_71A1

_revision = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def revision_of(db: Connection) -> str | None:
    return db.scalar(select(_revision.c.version_num)) if inspect(db).has_table(_revision.name) else None


def bring_up_to_date(db: Connection) -> None:
    if db.dialect.name == "postgresql":
        db.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    revision = revision_of(db)
    if revision is None:
        # Alembic takes longer to import than a small run takes, so a new store does without it.
        metadata.create_all(db, checkfirst=False)
        _revision.create(db)
        db.execute(_revision.insert().values(version_num=HEAD))
    elif revision > HEAD:
        raise StoreError(f"This store has format {revision}, from a newer Seatrial. Upgrade Seatrial to open it.")
    elif revision != HEAD:
        migrate(db)


def migrate(db: Connection, revision: str = HEAD) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
