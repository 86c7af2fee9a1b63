"""API keys, for the operator's command line and for owners and admins."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlalchemy import Connection

from seatrial.core.fields import Name, Spec, one_or_many
from seatrial.core.records import Key, NewKey, Role, Scope
from seatrial.service.hosted.access import OPERATOR, READ, WRITE, Caller
from seatrial.service.hosted.errors import ForbiddenError
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.validation import validate
from seatrial.store import audit, keys
from seatrial.store.database import Store


class KeyRequest(Spec):
    role: Role
    scopes: Annotated[tuple[Scope, ...], BeforeValidator(one_or_many)] = Field((READ, WRITE), min_length=1)
    name: Name | None = Field(None, description="Stands for the key in the audit trail. By default its role.")


def issue(db: Connection, actor: str, wanted: KeyRequest, key_id: str | None = None) -> NewKey | None:
    key = keys.create(db, wanted.name or wanted.role, wanted.role, wanted.scopes, key_id)
    if key:
        audit.record(db, None, actor, "key_created", key.model_dump(include={"id", "name", "role", "scopes"}))
    return key


def first_owner_key(store: Store) -> NewKey | None:
    """Creates a key if the store has never had one. The fixed id lets only one of several new servers do so."""
    with store.write() as db:
        return None if keys.listed(db, 1) else issue(db, OPERATOR, KeyRequest(role="owner"), "key_first")


def create_key(caller: Caller, data: Any) -> NewKey:
    caller.require(WRITE)
    caller.require_admin("manage keys")
    wanted = validate(KeyRequest, data)
    _require_owner_for(caller, wanted.role)
    for scope in wanted.scopes:
        caller.require(scope)
    # Not through `caller.write`, which would keep the answer, and the key with it.
    with caller.store.write() as db:
        key = issue(db, caller.actor, wanted)
    assert key is not None
    return key


def list_keys(caller: Caller, window: Window) -> Page[Key]:
    with caller.read() as db:
        caller.require_admin("manage keys")
        return window.page(lambda limit, offset: keys.listed(db, limit, offset))


def revoke_key(caller: Caller, key_id: str) -> Key:
    def revoke(db: Connection) -> Key:
        caller.require_admin("manage keys")
        _require_owner_for(caller, keys.load(db, key_id).role)
        if keys.revoke(db, key_id):
            audit.record(db, None, caller.actor, "key_revoked", {"id": key_id})
        return keys.load(db, key_id)

    return caller.write(Key, revoke)


def _require_owner_for(caller: Caller, role: Role) -> None:
    if role == "owner" and caller.key.role != "owner":
        raise ForbiddenError("Only an owner can create or revoke an owner's key.")
