"""API keys. Only their hashes are kept."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, Row, select

from seatrial.core.errors import NotFoundError
from seatrial.core.ids import new_id
from seatrial.core.results.base import Document
from seatrial.store.tables.base import insert_if_new, now
from seatrial.store.tables.server import api_keys

Role = Literal["owner", "admin", "developer", "viewer"]
Scope = Literal["agents:read", "agents:write"]


class Key(Document):
    id: str
    name: str
    role: Role
    scopes: list[Scope]
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str


def _hash(secret: str) -> str:
    # A key has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _key(row: Row[Any]) -> Key:
    return Key.model_validate({**row._mapping, "scopes": row.scopes.split()})


def create(db: Connection, name: str, role: Role, scopes: Iterable[Scope], key_id: str | None = None) -> NewKey | None:
    """None if a key with this id exists."""
    secret = f"st_{secrets.token_hex(32)}"
    row = {"id": key_id or new_id("key"), "hash": _hash(secret), "name": name, "role": role}
    db.execute(insert_if_new(db, api_keys), row | {"scopes": " ".join(sorted(set(scopes)))})
    key = find(db, secret)
    return NewKey(**dict(key), key=secret) if key else None


def find(db: Connection, secret: str) -> Key | None:
    row = db.execute(select(api_keys).filter_by(hash=_hash(secret), revoked_at=None)).first()
    return _key(row) if row else None


def load(db: Connection, key_id: str, *, lock: bool = False) -> Key:
    query = select(api_keys).filter_by(id=key_id)
    row = db.execute(query.with_for_update(key_share=True) if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no key {key_id}.")
    return _key(row)


def listed(db: Connection, limit: int | None = None, offset: int = 0) -> list[Key]:
    """Oldest first, the revoked ones too."""
    query = select(api_keys).order_by(api_keys.c.created_at, api_keys.c.id)
    return [_key(row) for row in db.execute(query.limit(limit).offset(offset))]


def revoke(db: Connection, key_id: str) -> bool:
    """Whether it worked until now."""
    return db.execute(api_keys.update().filter_by(id=key_id, revoked_at=None).values(revoked_at=now())).rowcount == 1
