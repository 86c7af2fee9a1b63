"""One HTTP/1.1 connection, and the response that is arriving on it. llhttp does the parsing."""

import asyncio
import zlib
from math import inf
from time import monotonic
from typing import Any, Protocol, Self, cast

import httptools
from multidict import CIMultiDict

from seatrial.http.errors import MEGABYTE, DisconnectedError, HttpError, ProtocolError, TooLargeError

_IDLE_S = 15.0
_QUOTED = 8 << 10
_LARGEST_HEAD = 256 << 10
_LARGEST_MESSAGE = 128 * MEGABYTE
_GZIP_OR_DEFLATE = zlib.MAX_WBITS | 32


class ConnectionSource(Protocol):
    def take_idle(self) -> "Connection | None": ...

    async def connect(self) -> "Connection": ...

    def give_back(self, connection: "Connection") -> None: ...


class Response:
    """One call. Entering it sends the request, and returns when the response's headers have come."""

    __slots__ = (
        "_connection",
        "_error",
        "_inflater",
        "_pool",
        "_request",
        "_waiter",
        "at_once",
        "chunks",
        "deadline",
        "ended",
        "headers",
        "status",
    )

    def __init__(self, pool: ConnectionSource, request: bytes, timeout_s: float = inf, at_once: bool = True) -> None:
        self.at_once = at_once
        self.deadline = monotonic() + timeout_s
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.chunks: list[bytes] = []  # arrived, and not read yet
        self.ended = False  # the whole body has arrived
        self._pool = pool
        self._request = request
        self._error: HttpError | TimeoutError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._inflater: zlib._Decompress | None = None

    async def __aenter__(self) -> Self:
        await self.send_on(self._pool.take_idle() or await self._connect())
        return self

    async def _connect(self) -> "Connection":
        async with asyncio.timeout(None if self.deadline == inf else self.deadline - monotonic()):
            return await self._pool.connect()

    async def __aexit__(self, *_: object) -> None:
        self._pool.give_back(self._connection)

    async def send_on(self, connection: "Connection") -> None:
        self._connection = connection
        try:
            connection.send(self, self._request)
            self._request = b""
            while not self.status:
                await self._more()
        except BaseException:
            connection.close()
            raise
        if self.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
            self._inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)

    async def read(self) -> bytes:
        """The part of the body that has come since the last call, decompressed. Empty once the body has ended."""
        while self.chunks or not self.ended:
            if not self.chunks:
                await self._more()
                continue
            data = b"".join(self.chunks)
            self.chunks.clear()
            if self._inflater is None or (data := self._inflate(self._inflater, data)):
                return data
        return b""

    @property
    def cookies(self) -> dict[str, str]:
        pairs = (cookie.partition(";")[0].partition("=") for cookie in self.headers.getall("set-cookie", ()))
        return {name.strip(): value.strip() for name, _, value in pairs if name.strip()}

    def never_reuse(self) -> None:
        self._connection.reusable = False

    def wake(self, ended: bool = False, error: HttpError | TimeoutError | None = None) -> None:
        self.ended, self._error = self.ended or ended, self._error or error
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _inflate(self, inflater: "zlib._Decompress", data: bytes) -> bytes:
        """Decompresses a megabyte at most, so that the caller's limit stops a small body that unpacks to a huge one."""
        try:
            plain = inflater.decompress(data, MEGABYTE)
        except zlib.error as error:
            raise ProtocolError(f"a bad answer from {self._connection.origin}: {error}") from None
        if inflater.eof:  # a gzip body may have several members
            self._inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
        if rest := inflater.unused_data or inflater.unconsumed_tail:
            self.chunks.append(rest)
        return plain

    def _more(self) -> "asyncio.Future[None]":
        if self._error:
            raise self._error
        self._waiter = self._connection.loop.create_future()
        return self._waiter


class Connection(asyncio.Protocol):
    def __init__(self, origin: str, open_connections: set["Connection"]) -> None:
        self.origin = origin  # for messages
        self.loop = asyncio.get_running_loop()
        self.response: Response | None = None  # the one that is still arriving
        self.reusable = True
        self.idle_since = 0.0
        self._open_connections = open_connections
        self._size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = inf
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append  # the parser calls it for each token, so it must not be Python code
        self._parser: Any = httptools.HttpResponseParser(self)

    def send(self, response: Response, request: bytes) -> None:
        if self.transport.is_closing():
            raise DisconnectedError(self.origin)
        self.response, self._size = response, 0
        if response.deadline < self._timer_due:
            self._set_timer(response.deadline)
        if response.at_once:
            self.transport.write(request)
        else:
            self.loop.call_soon(self._write_if_open, request)

    def _write_if_open(self, request: bytes) -> None:
        if not self.transport.is_closing():  # or else `connection_lost` tells the caller
            self.transport.write(request)

    def _set_timer(self, due: float) -> None:
        """One timer serves many calls, since setting and cancelling one for each takes a tenth of a call's time."""
        if self._timer:
            self._timer.cancel()
        self._timer_due = due
        self._timer = None if due == inf else self.loop.call_later(due - monotonic(), self._check_deadline)

    def _check_deadline(self) -> None:
        if (response := self.response) and response.deadline <= monotonic():
            self.response = None
            self.close()
            response.wake(error=TimeoutError())
        else:
            self._set_timer(response.deadline if response else inf)

    def is_fresh(self) -> bool:
        return not self.transport.is_closing() and monotonic() - self.idle_since < _IDLE_S

    def close(self) -> None:
        self.reusable = False
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._open_connections.add(self)

    def data_received(self, data: bytes) -> None:
        if (response := self.response) is None:  # nobody asked, so it is a farewell such as a 408
            self.close()
            return
        self._size += len(data)
        error: HttpError | None = None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            error = DisconnectedError(self.origin) if response.status else self._not_http(data)
        if self._size > (_LARGEST_MESSAGE if response.status else _LARGEST_HEAD):
            error = TooLargeError(_LARGEST_MESSAGE) if response.status else self._not_http(data)
        response.chunks += self._chunks
        self._chunks.clear()
        if error:
            self.close()
        response.wake(self.response is None, error)

    def _not_http(self, data: bytes) -> ProtocolError:
        return ProtocolError(f"a bad answer from {self.origin}: {data[:_QUOTED].decode('latin-1')}")

    def on_header(self, name: bytes, value: bytes) -> None:
        if (response := self.response) and not response.status:
            response.headers.add(name.decode("latin-1"), value.decode("utf-8", "replace"))

    def on_headers_complete(self) -> None:
        if self.response is None:
            raise ValueError("a second response to one request")
        if (status := self._parser.get_status_code()) >= 200:
            self.response.status = status
            self.reusable = self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        if self.response and self.response.status:
            self.response = None

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable, self._parser = False, None  # the parser points back here, and full collections are rare
        self._open_connections.discard(self)
        self._set_timer(inf)
        if response := self.response:
            self.response = None
            has_length = "content-length" in response.headers or "transfer-encoding" in response.headers
            ends_by_closing = error is None and response.status > 0 and not has_length
            response.wake(ends_by_closing, None if ends_by_closing else DisconnectedError(self.origin))
