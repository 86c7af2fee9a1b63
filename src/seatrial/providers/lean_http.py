"""POSTs to one address over keep-alive HTTP/1.1, at an eighth of aiohttp's CPU a call.

With aiohttp, the client would be most of a large run's time, and a soak's timings would be its own.
llhttp does the parsing. There are no proxies, redirects, cookies or compression, and nothing is sent twice.
A reply has the parts of aiohttp's that transport.py reads.
"""

import asyncio
import socket
import ssl
from collections.abc import Mapping
from time import monotonic
from typing import Any, Self, cast

import aiohappyeyeballs
import httptools
from multidict import CIMultiDict
from yarl import URL

_IDLE_S = 15.0
_ADDRESS_S = 10.0
_QUOTED = 8 << 10
_LARGEST_HEAD = 256 << 10
_LARGEST_MESSAGE = 128 << 20


class CannotConnectError(OSError):
    def __init__(self, cause: OSError) -> None:
        super().__init__(str(cause))
        self.os_error = cause


class NotHttpError(ConnectionError):
    """Its text is how the answer began."""


class LeanReply:
    """One call: entering it sends the request, and returns when the reply's headers have come."""

    __slots__ = ("_connection", "_ended", "_error", "_pool", "_request", "_waiter", "chunks", "headers", "status")

    def __init__(self, pool: "LeanPool", request: bytes) -> None:
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self._pool = pool
        self._request = request
        self.chunks: list[bytes] = []
        self._ended = False
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def __aenter__(self) -> Self:
        self._connection = connection = self._pool.take_idle() or await self._pool.connect()
        try:
            connection.send(self, self._request)
            self._request = b""
            while not self.status:
                await self._news()
        except BaseException:
            connection.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.give_back(self._connection)

    @property
    def content(self) -> Self:
        return self

    async def readany(self) -> bytes:
        """What has come since the last call. Nothing, once the body has ended."""
        while not self.chunks and not self._ended:
            await self._news()
        data = b"".join(self.chunks)
        self.chunks.clear()
        return data

    def is_eof(self) -> bool:
        return self._ended

    async def wait_eof(self) -> None:
        while await self.readany():
            pass

    def never_reuse(self) -> None:
        self._connection.reusable = False

    def wake(self, ended: bool = False, error: OSError | None = None) -> None:
        self._ended, self._error = self._ended or ended, self._error or error
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _news(self) -> "asyncio.Future[None]":
        if self._error:
            raise self._error
        self._waiter = self._connection.loop.create_future()
        return self._waiter


class _Connection(asyncio.Protocol):
    def __init__(self, everyone: set["_Connection"]) -> None:
        self.loop = asyncio.get_running_loop()
        self.reply: LeanReply | None = None  # the one that is still arriving
        self.reusable = True
        self.idle_since = 0.0
        self._everyone = everyone
        self._size = 0
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append  # the parser calls it for each token, so it must not be Python code
        self._parser: Any = httptools.HttpResponseParser(self)

    def send(self, reply: LeanReply, request: bytes) -> None:
        if self._transport.is_closing():
            raise ConnectionResetError
        self.reply, self._size = reply, 0
        self._transport.write(request)

    def is_fresh(self) -> bool:
        return not self._transport.is_closing() and monotonic() - self.idle_since < _IDLE_S

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._everyone.add(self)

    def data_received(self, data: bytes) -> None:
        if (reply := self.reply) is None:  # nobody asked, so it is a farewell such as a 408
            self.close()
            return
        self._size += len(data)
        try:
            self._parser.feed_data(data)
            is_sound = self._size <= (_LARGEST_MESSAGE if reply.status else _LARGEST_HEAD)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_sound = False
        reply.chunks += self._chunks
        self._chunks.clear()
        error = None
        if not is_sound:
            self.close()
            error = ConnectionAbortedError() if reply.status else NotHttpError(data[:_QUOTED].decode("latin-1"))
        reply.wake(self.reply is None, error)

    def on_header(self, name: bytes, value: bytes) -> None:
        if (reply := self.reply) and not reply.status:
            reply.headers[name.decode("latin-1")] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if self.reply is None:
            raise ValueError("a second reply to one request")
        if (status := self._parser.get_status_code()) >= 200:
            self.reply.status = status
            self.reusable = self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        if self.reply and self.reply.status:
            self.reply = None

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable, self._parser = False, None  # the parser points back here, and full collections are rare
        self._everyone.discard(self)
        if reply := self.reply:
            self.reply = None
            has_length = "content-length" in reply.headers or "transfer-encoding" in reply.headers
            ends_by_closing = error is None and reply.status > 0 and not has_length
            reply.wake(ends_by_closing, None if ends_by_closing else ConnectionResetError())


class LeanPool:
    def __init__(self, url: URL) -> None:
        self._url = url
        self._headers: Mapping[str, str] | None = None
        self._head = b""
        self._idle: list[_Connection] = []
        self._everyone: set[_Connection] = set()
        self._tls: ssl.SSLContext | None = None
        self._lookup: asyncio.Future[Any] | None = None
        self._looked_up_at = 0.0

    def post(self, headers: Mapping[str, str], body: bytes) -> LeanReply:
        if headers != self._headers:
            fields = {"host": self._url.host_port_subcomponent, "accept": "*/*", "accept-encoding": "identity"}
            lines = [f"{name}: {value}" for name, value in {**fields, **headers}.items()]
            if not all(line.isprintable() for line in lines):
                raise ValueError("a header has a control character")
            self._headers = headers
            self._head = "\r\n".join([f"POST {self._url.raw_path_qs} HTTP/1.1", *lines]).encode()
        return LeanReply(self, b"%b\r\ncontent-length: %d\r\n\r\n%b" % (self._head, len(body), body))

    def close(self) -> None:
        for connection in list(self._everyone):
            connection.close()

    def take_idle(self) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_fresh():
                return connection
            connection.close()
        return None

    def give_back(self, connection: _Connection) -> None:
        if connection.reusable and connection.reply is None:
            connection.idle_since = monotonic()
            self._idle.append(connection)
        else:
            connection.close()

    async def connect(self) -> _Connection:
        loop, host = asyncio.get_running_loop(), self._url.raw_host
        if self._url.scheme == "https" and self._tls is None:
            self._tls = ssl.create_default_context()
        if self._lookup is None or monotonic() - self._looked_up_at > _ADDRESS_S:
            self._lookup = asyncio.ensure_future(loop.getaddrinfo(host, self._url.port, type=socket.SOCK_STREAM))
            self._looked_up_at = monotonic()
        try:
            addresses = await asyncio.shield(self._lookup)
            sock = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
            _, connection = await loop.create_connection(
                lambda: _Connection(self._everyone),
                sock=sock,
                ssl=self._tls,
                server_hostname=host if self._tls else None,
            )
        except OSError as error:
            self._lookup = None if isinstance(error, socket.gaierror) else self._lookup
            raise CannotConnectError(error) from None
        return connection
