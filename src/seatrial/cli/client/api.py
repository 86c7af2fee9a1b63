"""Sends requests to a Seatrial server, and repeats those that get no answer."""

import asyncio
import os
import re
import uuid
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import msgspec
from yarl import URL

from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.redaction import Redactor
from seatrial.http.client import HttpClient
from seatrial.http.connection import Response
from seatrial.http.errors import HttpError
from seatrial.http.proxies import proxy_for
from seatrial.providers.errors import wait_hint

KEY_VARIABLE = "SEATRIAL_API_KEY"
FIRST_CONTACT_S = 3.0  # a server that has never answered is more likely misnamed than restarting
PATIENCE_S = 120.0
_PAGE = 1000
_CONNECT_S = 10
_SILENCE_S = 90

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
            raise InputError(
                f"{KEY_VARIABLE} is not a valid key: it has spaces or other characters that a key cannot contain."
            )
        self._key = key
        self._redactor = Redactor()
        self._redactor.add(key)
        self.url = _base_url(address)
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

    async def send(self, method: str, *path: str, body: Mapping[str, Any] | None = None, query: Query = ()) -> Any:
        """Sends a change. However often it has to be repeated, the server carries it out once."""
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Prefer": "respond-async", "Content-Type": "application/json"}
        fields = {name: value for name, value in (body or {}).items() if value is not None}
        return await self._request(method, self._at(path).with_query(query), headers, msgspec.json.encode(fields))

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
                response, answer = await self._exchange(method, url, headers, body or b"")
            except (HttpError, TimeoutError) as error:
                problem = f"gave no answer: {str(error) or type(error).__name__}"
            else:
                if response.status < 300 and answer is not None:
                    self._patience_s = PATIENCE_S
                    return answer
                problem, hint = _problem(response, answer), wait_hint(response.headers)
                if response.status < 500 and response.status not in (408, 429):
                    raise RefusedError(self._about_server(problem))
            if monotonic() + (wait := hint or pause) > deadline:
                raise UnreachableError(self._about_server(problem))
            await asyncio.sleep(wait)
            pause = min(pause * 2, 5)

    async def _exchange(
        self, method: str, url: URL, headers: dict[str, str], body: bytes
    ) -> tuple[Response, dict[str, Any] | None]:
        chunks = []
        async with (
            HttpClient(_CONNECT_S) as http,
            asyncio.timeout(_SILENCE_S) as silence,
            http.request(method, url, headers, body, self._proxy) as response,
        ):
            while chunk := await response.read():
                chunks.append(chunk)
                silence.reschedule(asyncio.get_running_loop().time() + _SILENCE_S)
        return response, _document(b"".join(chunks))

    def _about_server(self, problem: str) -> str:
        return self._redactor.scrub(f"The server at {self.url} {problem}")


def _base_url(address: str) -> URL:
    # The address is not repeated here: what was given by mistake may be the key.
    try:
        url = URL(address.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("The server must be an http:// or https:// address.")
    if url.user or url.password or url.query_string:
        raise InputError(f"The server's address must not contain a user or a query. Put the key in {KEY_VARIABLE}.")
    return url.with_path(url.path.rstrip("/").removesuffix("/api/v1"))


def _document(body: bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return None


def _problem(response: Response, answer: dict[str, Any] | None) -> str:
    if 300 <= response.status < 400:
        target = response.headers.get("Location", "another address").partition("?")[0][:200]
        return f"redirects to {target}. Your key is never sent after a redirect, so give the final address."
    match answer:
        case {"error": {"message": str(message)}}:
            return f"answered {response.status}: {message}"
    return f"answered {response.status}, but not like a Seatrial server. Is the address right?"
