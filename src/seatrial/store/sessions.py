"""Sessions of the web UI. Only the hash of a session's cookie is kept."""

from datetime import timedelta

from sqlalchemy import Connection, select

from seatrial.core.ids import digest
from seatrial.store import keys
from seatrial.store.keys import Key
from seatrial.store.tables.base import now
from seatrial.store.tables.sessions import sessions

LIFETIME = timedelta(hours=12)


def begin(db: Connection, cookie: str, key_id: str) -> None:
    db.execute(sessions.delete().where(sessions.c.expires_at <= now()))
    db.execute(sessions.insert(), {"hash": digest(cookie), "key_id": key_id, "expires_at": now() + LIFETIME})


def key_of(db: Connection, cookie: str) -> Key | None:
    """None once the session has ended, or its key is revoked."""
    key_id = db.scalar(select(sessions.c.key_id).filter_by(hash=digest(cookie)).where(sessions.c.expires_at > now()))
    key = keys.load(db, key_id) if key_id else None
    return key if key and key.revoked_at is None else None


def end(db: Connection, cookie: str) -> None:
    db.execute(sessions.delete().filter_by(hash=digest(cookie)))
