"""API keys, their web sessions, and the answers to their idempotent requests. Only hashes of secrets are kept."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, select

from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.ids import digest, new_id
from seatrial.core.records import Key, NewKey, Repeatable, Role, Scope
from seatrial.store.tables import answers, api_keys, insert_if_new, now, sessions


def _hash(secret: str) -> str:
    # A key has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _key(row: Row[Any]) -> Key:
    return Key.model_validate({**row._mapping, "scopes": row.scopes.split()})


def create(db: Connection, name: str, role: Role, scopes: Iterable[Scope], key_id: str | None = None) -> NewKey | None:
    """Makes a key and returns it with its secret. None if a key with this id exists."""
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
    """Revokes a key, and says whether it worked until now."""
    return db.execute(api_keys.update().filter_by(id=key_id, revoked_at=None).values(revoked_at=now())).rowcount == 1


SESSION_LIFETIME = timedelta(hours=12)


def begin_session(db: Connection, cookie: str, key_id: str) -> None:
    db.execute(sessions.delete().where(sessions.c.expires_at <= now()))
    db.execute(sessions.insert(), {"hash": digest(cookie), "key_id": key_id, "expires_at": now() + SESSION_LIFETIME})


def key_of_session(db: Connection, cookie: str) -> Key | None:
    """Returns a web session's key. None once the session has ended, or its key is revoked."""
    key_id = db.scalar(select(sessions.c.key_id).filter_by(hash=digest(cookie)).where(sessions.c.expires_at > now()))
    key = load(db, key_id) if key_id else None
    return key if key and key.revoked_at is None else None


def end_session(db: Connection, cookie: str) -> None:
    db.execute(sessions.delete().filter_by(hash=digest(cookie)))


def _which(request: Repeatable) -> dict[str, str]:
    return {"key_id": request.key_id, "idempotency_key": request.idempotency_key}


def earlier_answer(db: Connection, request: Repeatable) -> bytes | None:
    row = db.execute(select(answers.c.fingerprint, answers.c.body).filter_by(**_which(request))).first()
    if row and row.fingerprint != request.fingerprint:
        raise InputError("This Idempotency-Key was used for a different request. Send a new one.")
    return row.body if row else None


def claim_answer(db: Connection, request: Repeatable) -> bytes | None:
    """The earlier answer, or None if this request is the first. A twin waits here for the first one's commit."""
    db.execute(insert_if_new(db, answers), _which(request) | {"fingerprint": request.fingerprint})
    return earlier_answer(db, request)


def save_answer(db: Connection, request: Repeatable, body: bytes) -> None:
    db.execute(answers.update().filter_by(**_which(request)).values(body=body))


def forget_answers(db: Connection, before: datetime) -> None:
    db.execute(answers.delete().where(answers.c.created_at < before))
