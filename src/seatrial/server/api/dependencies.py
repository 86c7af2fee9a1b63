"""What routes depend on: the caller, the body and the page that is asked for."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar, TypeVarTuple

from fastapi import Depends, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from seatrial.core.errors import InputError
from seatrial.core.records import Repeatable, Scope
from seatrial.server.bodies import Body, run_action
from seatrial.service.hosted.access import READ, WRITE, Caller, authenticate
from seatrial.service.hosted.errors import TooLargeError
from seatrial.service.hosted.paging import LARGEST_PAGE, PAGE_SIZE, Window

R = TypeVar("R")
Ids = TypeVarTuple("Ids")

LARGEST_NUMBER = 2**31 - 1
# For each key, so that one caller's heavy requests leave threads and time for the others.
AT_ONCE: dict[Scope, int] = {READ: 4, WRITE: 2}

_KEY_HEADER = APIKeyHeader(name="X-API-Key", scheme_name="ApiKey", auto_error=False)
_BEARER = HTTPBearer(scheme_name="Bearer", auto_error=False)


async def _caller(
    request: Request,
    header: Annotated[str | None, Depends(_KEY_HEADER)],
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> Caller:
    state = request.app.state
    secret = header or (bearer.credentials if bearer else None)
    caller = await run_in_threadpool(authenticate, state.store, state.settings, secret)
    request.state.key_id = caller.key.id
    return caller


AnyKey = Annotated[Caller, Depends(_caller)]


def semaphore_of(request: Request, caller: Caller, scope: Scope) -> asyncio.Semaphore:
    semaphores: dict[tuple[str, Scope], asyncio.Semaphore] = request.app.state.semaphores
    return semaphores.setdefault((caller.key.id, scope), asyncio.Semaphore(AT_ONCE[scope]))


async def _reader(request: Request, caller: AnyKey) -> AsyncIterator[Caller]:
    caller.require(READ)
    async with semaphore_of(request, caller, READ):
        yield caller


Reader = Annotated[Caller, Depends(_reader, scope="function")]


@dataclass(frozen=True)
class _Writer:
    caller: Caller
    body: bytes
    semaphore: asyncio.Semaphore

    async def __call__(self, action: Callable[[Caller, *Ids, Any], R], *ids: *Ids) -> R:
        """Gives the action the caller, these ids and the body's data, off the event loop."""
        async with self.semaphore:
            return await run_in_threadpool(run_action, action, self.caller, ids, Body(self.body))

    async def without_body(self, action: Callable[[Caller, *Ids], R], *ids: *Ids) -> R:
        async with self.semaphore:
            return await run_in_threadpool(lambda: action(self.caller, *ids))


async def _writer(
    request: Request,
    caller: AnyKey,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="A repeat of the request gets the first one's answer.")
    ] = None,
) -> _Writer:
    caller.require(WRITE)  # before the body is read
    body = await read_body(request, caller.settings.server.limits.body_mb)
    if idempotency_key:
        target = request.scope["path"] + (f"?{request.url.query}" if request.url.query else "")
        fingerprint = hashlib.sha256(f"{request.method} {target}\n".encode() + body).hexdigest()
        caller = replace(caller, request=Repeatable(caller.key.id, idempotency_key, fingerprint))
    return _Writer(caller, body, semaphore_of(request, caller, WRITE))


Writer = Annotated[_Writer, Depends(_writer)]


async def read_body(request: Request, limit_mb: float) -> bytes:
    """Reads the body up to a limit. Starlette's own limit would answer in plain text, and without naming the limit."""
    limit = limit_mb * (1 << 20)
    refusal = TooLargeError(f"The body is larger than this server's limit of {limit_mb:g} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise refusal
    except ClientDisconnect:
        raise InputError("The body broke off.") from None
    return bytes(body)


async def _window(
    limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = PAGE_SIZE,
    offset: Annotated[int, Query(ge=0, le=LARGEST_NUMBER)] = 0,
) -> Window:
    return Window(limit, offset)


Paged = Annotated[Window, Depends(_window)]


async def until_disconnected(request: Request) -> None:
    """Returns when the client has gone. The route must have read its body."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
