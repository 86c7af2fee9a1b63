"""The routes for API keys."""

from fastapi import APIRouter

from seatrial.core.records import Key, NewKey
from seatrial.core.results.gate import AuditEntry
from seatrial.server.api.dependencies import AnyKey, Paged, Reader, Writer
from seatrial.server.api.openapi import request_body
from seatrial.service.hosted import agents, keys
from seatrial.service.hosted.paging import Page

router = APIRouter(tags=["keys"])


@router.get("/me")
async def own_key(caller: AnyKey) -> Key:
    """The role and scopes of the key that is sent."""
    return caller.key


@router.post("/keys", status_code=201, openapi_extra=request_body(keys.KeyRequest))
async def create_key(write: Writer) -> NewKey:
    """For an owner or admin. The key is shown only in this answer."""
    return await write(keys.create_key)


@router.get("/keys")
def list_keys(caller: Reader, window: Paged) -> Page[Key]:
    """For an owner or admin."""
    return keys.list_keys(caller, window)


@router.delete("/keys/{key_id}")
async def revoke_key(write: Writer, key_id: str) -> Key:
    """For an owner or admin."""
    return await write.without_body(keys.revoke_key, key_id)


@router.get("/audit")
def audit_of_keys(caller: Reader, window: Paged) -> Page[AuditEntry]:
    """Who created and revoked keys. For an owner or admin."""
    return agents.audit_trail(caller, None, window)
