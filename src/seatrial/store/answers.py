"""What each request with an Idempotency-Key was answered."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from seatrial.core.errors import InputError
from seatrial.store.tables.base import insert_if_new
from seatrial.store.tables.server import answers


@dataclass(frozen=True)
class Repeatable:
    key_id: str
    idempotency_key: str
    fingerprint: str  # of the request


def _which(request: Repeatable) -> dict[str, str]:
    return {"key_id": request.key_id, "idempotency_key": request.idempotency_key}


def earlier(db: Connection, request: Repeatable) -> bytes | None:
    row = db.execute(select(answers.c.fingerprint, answers.c.body).filter_by(**_which(request))).first()
    if row and row.fingerprint != request.fingerprint:
        raise InputError("This Idempotency-Key was used for a different request. Send a new one.")
    return row.body if row else None


def claim(db: Connection, request: Repeatable) -> bytes | None:
    """The earlier answer, or None if this request is the first. A twin waits here for the first one's commit."""
    db.execute(insert_if_new(db, answers), _which(request) | {"fingerprint": request.fingerprint})
    return earlier(db, request)


def save(db: Connection, request: Repeatable, body: bytes) -> None:
    db.execute(answers.update().filter_by(**_which(request)).values(body=body))


def forget(db: Connection, before: datetime) -> None:
    db.execute(answers.delete().where(answers.c.created_at < before))
