"""Requests to a Seatrial server."""

import asyncio
import os
import re
import uuid
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.redaction import Redactor
from seatrial.providers.proxies import proxy_for
from seatrial.providers.retry import wait_hint

KEY_VARIABLE = "SEATRIAL_API_KEY"
FIRST_CONTACT_S = 3.0  # a server that has never answered is more likely misnamed than restarting
PATIENCE_S = 120.0
_PAGE = 1000
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=90)

Query = Sequence[tuple[str, str | int]]


class RefusedError(SeatrialError):
    """The server answered, and said no."""


class UnreachableError(SeatrialError):
    """There was no answer, so the request may or may not have been carried out."""


class Api:
    def __init__(self, address: str) -> None:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key:
            raise InputError(f"Set {KEY_VARIABLE} to a key of the server. `seatrial keys create` makes one there.")
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(f"{KEY_VARIABLE} has spaces or other characters that no key has.")
        self._key = key
        self._redactor = Redactor()
        self._redactor.add(key)
        self.url = _root(address)
        self._proxy = proxy_for(self.url, self._redactor)
        self._patience_s = FIRST_CONTACT_S

    async def get(self, *path: str, query: Query = ()) -> Any:
        return await self._request("GET", self._at(path).with_query(query), {}, None)

    async def listed(self, *path: str, query: Query = ()) -> list[Any]:
        entries: list[Any] = []
        while True:
            page = await self.get(*path, query=[*query, ("limit", _PAGE), ("offset", len(entries))])
            entries += page["data"]
            if not page["has_more"]:
                return entries

    async def send(self, method: str, *path: str, body: Mapping[str, Any] | None = None) -> Any:
        """However often it has to be sent, the server carries it out once."""
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Prefer": "respond-async", "Content-Type": "application/json"}
        fields = {name: value for name, value in (body or {}).items() if value is not None}
        return await self._request(method, self._at(path), headers, msgspec.json.encode(fields))

    def _at(self, path: Sequence[str]) -> URL:
        if odd := [part for part in path if not re.fullmatch(r"[\w-]+", part)]:
            raise InputError(f"{odd[0]!r} is not an id.")
        return self.url.joinpath("api", "v1", *path)

    async def _request(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Any:
        deadline, pause = monotonic() + self._patience_s, 0.25
        headers = headers | {"X-API-Key": self._key}
        while True:
            hint = None
            try:
                async with (
                    aiohttp.ClientSession(timeout=_TIMEOUT, proxy=self._proxy) as session,
                    session.request(method, url, headers=headers, data=body, allow_redirects=False) as response,
                ):
                    answer = _document(await response.read())
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = f"gave no answer: {str(error) or type(error).__name__}"
            else:
                if response.status < 300 and answer is not None:
                    self._patience_s = PATIENCE_S
                    return answer
                problem, hint = _problem(response, answer), wait_hint(response.headers)
                if response.status < 500 and response.status not in (408, 429):
                    raise RefusedError(self._said(problem))
            if monotonic() + (wait := hint or pause) > deadline:
                raise UnreachableError(self._said(problem))
            await asyncio.sleep(wait)
            pause = min(pause * 2, 5)

    def _said(self, problem: str) -> str:
        return self._redactor.scrub(f"The server at {self.url} {problem}")


def _root(address: str) -> URL:
    # The address is not repeated here: what was given by mistake may be the key.
    try:
        url = URL(address.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("The server must be an http:// or https:// address.")
    if url.user or url.password or url.query_string:
        raise InputError(f"The server's address must have no user or query. The key goes into {KEY_VARIABLE}.")
    return url.with_path(url.path.rstrip("/").removesuffix("/api/v1"))


def _document(body: bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return None


def _problem(response: aiohttp.ClientResponse, answer: dict[str, Any] | None) -> str:
    if 300 <= response.status < 400:
        target = response.headers.get("Location", "another address").partition("?")[0][:200]
        return f"redirects to {target}. The key is never sent on, so name the address that you mean."
    match answer:
        case {"error": {"message": str(message)}}:
            return f"answered {response.status}: {message}"
    return f"answered {response.status}, and not as Seatrial does. Is the address right?"
