"""Reading an HTTP reply within limits."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from seatrial.core.errors import TurnFailedError
from seatrial.providers.lean_http import LeanReply
from seatrial.providers.sse import EventParser

MEGABYTE = 1 << 20
LARGEST_REPLY = 8 * MEGABYTE
LARGEST_STREAM = 64 * MEGABYTE  # each token comes wrapped in some 250 bytes
LARGEST_ERROR = 64 << 10
_GRACE_S = 0.05

Response = aiohttp.ClientResponse | LeanReply


class TooLargeError(TurnFailedError):
    def __init__(self, limit: int) -> None:
        super().__init__("error", f"the reply is larger than the limit of {limit // MEGABYTE} MB")


async def read_body(response: Response, limit: int = LARGEST_REPLY) -> bytes:
    body = await _read_past(response, limit)
    if len(body) > limit:
        raise TooLargeError(limit)
    return body


async def read_error(response: Response) -> bytes:
    """The start of a refusal's body. Its status stands even if the body breaks off."""
    try:
        return await _read_past(response, LARGEST_ERROR)
    except (aiohttp.ClientError, ConnectionError):
        return b""


async def _read_past(response: Response, limit: int) -> bytes:
    chunks = []
    size = 0
    while size <= limit and (chunk := await response.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


async def read_events(response: Response, on_event: Callable[[str, bytes], bool]) -> None:
    """Gives each event's name and data to `on_event`, until that returns True or the stream ends."""
    parser = EventParser()
    content = response.content
    size = 0
    if response.headers.get("Server") == "llama.cpp":  # it drops a request that follows a stream
        _never_reuse(response)
    while chunk := await content.readany():
        size += len(chunk)
        if size > LARGEST_STREAM:
            raise TooLargeError(LARGEST_STREAM)
        for name, data in parser.feed(chunk):
            if on_event(name, data):
                if not content.is_eof():
                    await _let_it_end(content)
                return
    for name, data in parser.close():
        on_event(name, data)


def _never_reuse(response: Response) -> None:
    if isinstance(response, LeanReply):
        response.never_reuse()
    elif response.connection is not None and response.connection.protocol is not None:
        response.connection.protocol.force_close()


async def _let_it_end(content: aiohttp.StreamReader | LeanReply) -> None:
    """A connection can be used again only if its reply has ended, which is normally a moment away."""
    with suppress(TimeoutError, aiohttp.ClientError, ConnectionError):
        async with asyncio.timeout(_GRACE_S):
            await content.wait_eof()
