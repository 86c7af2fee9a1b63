"""Passes the model calls of httpx, httpx2, aiohttp and requests through a `ModelCall`.

The usual SDKs use those. Of urllib, boto3 and WebSockets, only the request is seen.
"""

import asyncio
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from seatrial.agents.python.host.models.addresses import is_model_socket
from seatrial.agents.python.host.patching import Patch

if TYPE_CHECKING:
    from seatrial.agents.python.host.models.call import ModelCall

Begin = Callable[[str, bytes | None, bool], "ModelCall | None"]
Unread = Callable[[str, bytes], None]  # takes a request whose reply cannot be watched

MODULES = frozenset({"httpx", "httpx2", "aiohttp.client", "requests.sessions"})

# One client can be another's transport, as aiohttp is for litellm's httpx. Only the outer one counts.
is_sending = ContextVar("seatrial_is_sending", default=False)


def patches(begin: Begin, unread: Unread) -> dict[str, Patch]:
    clients = {"httpx": _httpx, "httpx2": _httpx, "aiohttp.client": _aiohttp, "requests.sessions": _requests}
    sockets = {"websockets.client": functools.partial(_websockets, unread)}
    return {**{name: functools.partial(patch, begin) for name, patch in clients.items()}, **sockets}


def on_http_client_send(unread: Unread, connection: Any, data: object) -> None:
    """Takes the audit event under urllib and boto3. A request's head and body can come apart or together."""
    if is_sending.get():
        return
    if isinstance(data, bytes) and data.startswith(b"POST "):
        head, _, data = data.partition(b"\r\n\r\n")
        connection._seatrial_posts_to = head.split()[1].decode("latin-1")
    if data and (url := vars(connection).pop("_seatrial_posts_to", None)):
        unread(url, _as_bytes(data) or b"")


def _websockets(unread: Unread, module: Any) -> None:
    send = module.ClientProtocol.send_text

    def watched(protocol: Any, data: bytes, *args: Any, **kwargs: Any) -> None:
        address = getattr(protocol, "uri", None) or protocol.wsuri  # as it was called before version 15
        if is_model_socket(address.path):
            unread("/v1/responses", bytes(data))  # any path will do that can only be a model's
        send(protocol, data, *args, **kwargs)

    module.ClientProtocol.send_text = watched


def _is_watched(method: str) -> bool:
    return not is_sending.get() and method.upper() == "POST"


def _is_signed(headers: Mapping[str, Any] | None) -> bool:
    """Whether a signature covers the body, which then cannot be changed."""
    return any(name.lower() == "x-amz-date" for name in dict(headers or {}))


def _as_bytes(body: object) -> bytes | None:
    return body.encode() if isinstance(body, str) else body if isinstance(body, bytes) else None


@contextmanager
def _sending(call: "ModelCall | None") -> Iterator[None]:
    token = is_sending.set(True)
    try:
        yield
    except BaseException as error:
        if call:
            call.failed(error)
        raise
    finally:
        is_sending.reset(token)


def _passed(call: "ModelCall", chunks: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from filter(None, map(call.feed, chunks))
        if rest := call.end():
            yield rest
    except Exception as error:
        call.failed(error)
        raise
    finally:
        call.close()


async def _passed_async(call: "ModelCall", chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            if passed := call.feed(chunk):
                yield passed
        if rest := call.end():
            yield rest
    except Exception as error:
        call.failed(error)
        raise
    finally:
        call.close()


def _httpx(begin: Begin, httpx: Any) -> None:
    if getattr(httpx.Client.send, "is_watched", False):  # one of the two can stand in for the other
        return
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, call: "ModelCall", response: Any) -> None:
            self._call = call
            self._real = httpx.Response(200, headers=response.headers.raw, stream=response.stream)

        def __getattr__(self, name: str) -> Any:
            return getattr(object.__getattribute__(self, "_real").stream, name)

        def __iter__(self) -> Iterator[bytes]:
            return _passed(self._call, self._real.iter_bytes())

        def __aiter__(self) -> AsyncIterator[bytes]:
            return _passed_async(self._call, self._real.aiter_bytes())

        def close(self) -> None:
            self._real.close()
            self._call.close()

        async def aclose(self) -> None:
            await self._real.aclose()
            self._call.close()

    def call_of(request: Any) -> "ModelCall | None":
        body = b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else None
        return begin(str(request.url), body, _is_signed(request.headers))

    def with_body(request: Any, body: bytes | None) -> Any:
        if body is None:
            return request
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        return httpx.Request(request.method, request.url, headers=headers, content=body, extensions=request.extensions)

    def watch(call: "ModelCall", response: Any) -> None:
        if not call.answered(response.status_code, response.headers.get("content-type", "")):
            return
        if response.is_stream_consumed:  # by an event hook, or it is a mock's
            response._content = b"".join(_passed(call, [response.content]))
        else:
            response.stream = Stream(call, response)
            response.headers.pop("content-encoding", None)

    @functools.wraps(send)
    def watched(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if not (_is_watched(request.method) and (call := call_of(request))):
            return send(client, request, stream=stream, **options)
        with _sending(call):
            response = send(client, with_body(request, call.body), stream=True, **options)
            if call.must_resend(response.status_code):
                response.close()
                response = send(client, with_body(request, call.body), stream=True, **options)
        try:
            watch(call, response)
            if not stream:
                response.read()
        except BaseException:
            response.close()
            raise
        return response

    @functools.wraps(send_async)
    async def watched_async(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if not (_is_watched(request.method) and (call := call_of(request))):
            return await send_async(client, request, stream=stream, **options)
        with _sending(call):
            response = await send_async(client, with_body(request, call.body), stream=True, **options)
            if call.must_resend(response.status_code):
                await response.aclose()
                response = await send_async(client, with_body(request, call.body), stream=True, **options)
        try:
            watch(call, response)
            if not stream:
                await response.aread()
        except BaseException:
            await response.aclose()
            raise
        return response

    watched.__dict__["is_watched"] = True
    httpx.Client.send, httpx.AsyncClient.send = watched, watched_async


class _NoFlowControl:
    """The protocol of an aiohttp stream that no connection feeds."""

    _reading_paused = False
    connected = True

    def pause_reading(self, *args: Any, **kwargs: Any) -> None:
        pass

    resume_reading = pause_reading


def _aiohttp(begin: Begin, module: Any) -> None:
    send = module.ClientSession._request
    copying: set[asyncio.Task[None]] = set()

    async def copy(call: "ModelCall", source: Any, target: Any) -> None:
        try:
            async for chunk in _passed_async(call, source.iter_any()):
                target.feed_data(chunk)
            target.feed_eof()
        except Exception as error:
            target.set_exception(error)

    def with_body(options: dict[str, Any], body: bytes | None) -> dict[str, Any]:
        if body is None:
            return options
        given = dict(options.get("headers") or {}).items()
        headers = {name: value for name, value in given if name.lower() not in ("content-length", "content-type")}
        return options | {"json": None, "data": body, "headers": headers | {"Content-Type": "application/json"}}

    @functools.wraps(send)
    async def watched(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        call = None
        if _is_watched(method):
            data = options.get("data") if options.get("json") is None else session._json_serialize(options["json"])
            url = str(session._build_url(str_or_url))
            call = begin(url, _as_bytes(data), _is_signed(options.get("headers")))
        if call is None:
            return await send(session, method, str_or_url, **options)
        with _sending(call):
            response = await send(session, method, str_or_url, **with_body(options, call.body))
            if call.must_resend(response.status):
                response.release()
                response = await send(session, method, str_or_url, **with_body(options, call.body))
        if call.answered(response.status, response.headers.get("content-type", "")):
            loop, source = asyncio.get_running_loop(), response.content
            response.content = sys.modules["aiohttp"].StreamReader(_NoFlowControl(), 1 << 26, loop=loop)
            copying.add(task := loop.create_task(copy(call, source, response.content)))
            task.add_done_callback(copying.discard)
        return response

    module.ClientSession._request = watched


class _RawBody:
    """Stands for urllib3's response, from which requests reads a body."""

    def __init__(self, call: "ModelCall", real: Any) -> None:
        self._real = real
        self._chunks = _passed(call, real.stream(512, decode_content=True))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._chunks

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        return next(self._chunks, b"") if amt else b"".join(self._chunks)


def _requests(begin: Begin, module: Any) -> None:
    send = module.Session.send

    def with_body(request: Any, body: bytes | None) -> Any:
        if body is not None:
            request = request.copy()
            request.body, request.headers["Content-Length"] = body, str(len(body))
        return request

    @functools.wraps(send)
    def watched(session: Any, request: Any, **options: Any) -> Any:
        if not _is_watched(request.method):
            return send(session, request, **options)
        call = begin(request.url, _as_bytes(request.body), _is_signed(request.headers))
        with _sending(call):
            if call is None:
                return send(session, request, **options)
            response = send(session, with_body(request, call.body), **options | {"stream": True})
            if call.must_resend(response.status_code):
                response.close()
                response = send(session, with_body(request, call.body), **options | {"stream": True})
        if call.answered(response.status_code, response.headers.get("content-type", "")):
            if response._content_consumed:  # by a hook
                response._content = b"".join(_passed(call, [response.content]))
            else:
                response.raw = _RawBody(call, response.raw)
        if not options.get("stream", session.stream):
            _ = response.content
        return response

    module.Session.send = watched
