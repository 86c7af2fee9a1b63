"""Suites and plans, stored once however many runs use them."""

import hashlib
from collections.abc import Iterable
from typing import TypeVar

from sqlalchemy import Connection, bindparam, select

from seatrial.core.fields import Spec
from seatrial.core.patterns import FROM_STORE
from seatrial.store.tables import documents, insert_if_new, runs, versions

S = TypeVar("S", bound=Spec)


def encode(spec: Spec) -> bytes:
    return spec.__pydantic_serializer__.to_json(spec, exclude_defaults=True)


def save(db: Connection, spec: Spec) -> str:
    body = encode(spec)
    digest = hashlib.sha256(body).hexdigest()
    db.execute(insert_if_new(db, documents), {"digest": digest, "body": body})
    return digest


def body_of(db: Connection, digest: str) -> bytes:
    return bytes(db.execute(select(documents.c.body).filter_by(digest=digest)).scalar_one())


def load(db: Connection, digest: str, model: type[S]) -> S:
    return model.model_validate_json(body_of(db, digest), context=FROM_STORE)


def delete_unused(db: Connection, digests: Iterable[str]) -> None:
    """Deletes those of these documents that no run or version refers to."""
    columns = runs.c.suite_digest, runs.c.plan_digest, versions.c.suite_digest
    used = {digest for column in columns for digest in db.scalars(select(column).distinct())}
    if unused := [{"unused": digest} for digest in digests if digest not in used]:
        db.execute(documents.delete().where(documents.c.digest == bindparam("unused")), unused)
