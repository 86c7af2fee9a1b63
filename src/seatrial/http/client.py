"""The HTTP client for models, HTTP agents, tools, webhooks and the server's API.

It follows no redirect, keeps no cookie and sends nothing twice. A call has no time limit unless it is given one.
It is not a library's client, because with any of those a soak mostly measures the client (docs/figures.md).
"""

import asyncio
import re
import socket
import ssl
from collections.abc import Mapping
from functools import cached_property
from math import inf
from time import monotonic
from typing import Any, Self

import aiohappyeyeballs
from yarl import URL

from seatrial.http.connection import Connection, Response
from seatrial.http.errors import ConnectError, ProtocolError, TlsError
from seatrial.http.proxies import basic_authorization

_ADDRESS_S = 10.0  # how long a name's addresses are kept
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "identity", "user-agent": "seatrial"}


class HttpClient:
    """Keeps connections open between calls, with no limit on their number. It belongs to one event loop."""

    def __init__(self, connect_timeout_s: float | None = None) -> None:
        self.connect_timeout_s = connect_timeout_s
        self.open_connections: set[Connection] = set()
        self._pools: dict[tuple[str, str, URL | None], _Pool] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pools.clear()
        for connection in list(self.open_connections):
            connection.close()
        await asyncio.sleep(0)  # a socket closes one turn of the loop after its connection

    def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        proxy: URL | None = None,
        timeout_s: float = inf,
        at_once: bool = True,
    ) -> Response:
        """Prepares a call, which `async with` sends.

        Sending and reading raise `TimeoutError` once the call has taken `timeout_s`, and otherwise only `HttpError`.
        Without `at_once`, the requests of one turn of the event loop leave together, which takes less CPU.
        """
        key = url.scheme, url.raw_authority, proxy
        if (pool := self._pools.get(key)) is None:
            pool = self._pools[key] = _Pool(self, url.origin(), proxy)
        request = b"%b\r\ncontent-length: %d\r\n\r\n%b" % (pool.head(method, url, headers), len(body), body)
        return Response(pool, request, timeout_s, at_once)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's certificates, or those that SSL_CERT_FILE and SSL_CERT_DIR name."""
        return ssl.create_default_context()


class _Pool:
    """The connections to one origin, direct or through one proxy."""

    def __init__(self, client: HttpClient, origin: URL, proxy: URL | None) -> None:
        self._client = client
        self._origin = origin
        self._proxy = proxy
        self._idle: list[Connection] = []
        self._last_call: tuple[str, URL, Mapping[str, str]] | None = None
        self._last_head = b""
        self._lookup: asyncio.Future[Any] | None = None
        self._looked_up_at = 0.0

    def head(self, method: str, url: URL, headers: Mapping[str, str]) -> bytes:
        """The request line and the headers. Calls to a model all have the same, so the last are kept."""
        if (method, url, headers) != self._last_call:
            target, fields = url.raw_path_qs, {"host": url.host_port_subcomponent or "", **_DEFAULT_HEADERS}
            if authorization := basic_authorization(url):
                fields["authorization"] = authorization
            if self._proxy and url.scheme == "http":
                target = f"{self._origin}{target}"
                fields |= _proxy_headers(self._proxy)
            fields |= {name.lower(): value for name, value in headers.items()}
            self._last_head, self._last_call = _head(method, target, fields), (method, url, dict(headers))
        return self._last_head

    def take_idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_fresh():
                return connection
            connection.close()
        return None

    def give_back(self, connection: Connection) -> None:
        if connection.reusable and connection.response is None:
            connection.idle_since = monotonic()
            self._idle.append(connection)
        else:
            connection.close()

    async def connect(self) -> Connection:
        peer = "the proxy" if self._proxy else self._origin
        try:
            async with asyncio.timeout(self._client.connect_timeout_s):
                connection = await self._dial(self._proxy or self._origin)
                if self._proxy and self._origin.scheme == "https":
                    peer = self._origin
                    return await self._tunnel(connection, self._proxy)
                return connection
        except ssl.SSLError as error:
            raise TlsError(f"no secure connection to {peer}: {error}") from None
        except (OSError, UnicodeError) as error:  # the second is a host name that cannot be looked up
            if isinstance(error, socket.gaierror):
                self._lookup = None
            raise ConnectError(f"cannot connect to {peer}: {str(error) or type(error).__name__}") from None

    def _new_connection(self) -> Connection:
        return Connection(str(self._origin), self._client.open_connections)

    async def _dial(self, peer: URL) -> Connection:
        loop = asyncio.get_running_loop()
        tls = self._client.tls if peer.scheme == "https" else None
        if self._lookup is None or monotonic() - self._looked_up_at > _ADDRESS_S:
            self._lookup = asyncio.ensure_future(loop.getaddrinfo(peer.raw_host, peer.port, type=socket.SOCK_STREAM))
            self._looked_up_at = monotonic()
        sock = await aiohappyeyeballs.start_connection(await asyncio.shield(self._lookup), happy_eyeballs_delay=0.25)
        _, connection = await loop.create_connection(
            self._new_connection, sock=sock, ssl=tls, server_hostname=peer.raw_host if tls else None
        )
        return connection

    async def _tunnel(self, to_proxy: Connection, proxy: URL) -> Connection:
        """Asks the proxy to connect to the origin, and starts TLS with the origin through it."""
        target = f"{self._origin.host_subcomponent}:{self._origin.port}"
        answer = Response(self, _head("CONNECT", target, {"host": target} | _proxy_headers(proxy)) + b"\r\n\r\n")
        to_proxy.origin = "the proxy"
        await answer.send_on(to_proxy)
        connection = self._new_connection()
        try:
            if answer.status >= 300:
                raise ConnectError(f"a bad answer from the proxy: HTTP {answer.status}")
            transport = await to_proxy.loop.start_tls(
                to_proxy.transport, connection, self._client.tls, server_hostname=self._origin.raw_host
            )
            if transport is None:
                raise ConnectionResetError
        except BaseException:
            to_proxy.close()
            raise
        finally:
            self._client.open_connections.discard(to_proxy)
        connection.connection_made(transport)
        return connection


def _proxy_headers(proxy: URL) -> dict[str, str]:
    authorization = basic_authorization(proxy)
    return {"proxy-authorization": authorization} if authorization else {}


def _head(method: str, target: str, fields: Mapping[str, str]) -> bytes:
    # The client alone says where a body ends.
    framing = ("content-length", "transfer-encoding")
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {fields[name]}" for name in fields if name not in framing)]
    if _CONTROL_CHARACTER.search("".join(lines)):
        raise ProtocolError("a header holds a line break or another character that cannot be sent")
    return "\r\n".join(lines).encode()
