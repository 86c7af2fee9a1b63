"""The HTTP client: framing, compression, TLS and proxies. test_faults.py has the replies that go wrong."""

import asyncio
import gzip
import json
import socket
import ssl
import zlib
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
from aiohttp import web
from support.raw_server import DROP, HANG, Answer, RawServer, stream
from support.vendor_replies import APIS, Said, answer, encoded_events
from yarl import URL

from seatrial.core.errors import SetupError, TurnFailedError
from seatrial.http.bodies import read_body
from seatrial.http.client import HttpClient
from seatrial.http.errors import ConnectError, ProtocolError, TlsError
from seatrial.system import run_async

HELLO = {"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]}
BODY = json.dumps(HELLO).encode()
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


async def said(caller, **settings):
    return (await caller.ask(retry=False, **settings)).message.content


@pytest.mark.parametrize("api", APIS)
async def test_calls_share_one_connection(server, house, api):
    server.script = lambda _: answer(api, Said("Grüße"), streamed=True)
    caller = await house(api, base_url=f"{server.address}/v1?api-version=a%20b")
    assert [await said(caller, stream=True) for _ in range(3)] == ["Grüße"] * 3
    assert server.connections == 1
    assert server.requests[-1].target.endswith("?api-version=a+b")
    assert server.requests[-1].headers["host"] == server.host


@pytest.mark.parametrize(
    "pieces",
    [
        [WHOLE],
        [bytes([byte]) for byte in WHOLE],
        [b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", WHOLE],
        [b"HTTP/1.0 200 OK\r\n\r\n", BODY],
        [WHOLE + b"HTTP/1.1 408 Timeout\r\nContent-Length: 2\r\n\r\nno"],
    ],
)
async def test_a_reply_is_read_however_it_is_framed_and_a_closed_connection_is_replaced(server, house, pieces):
    server.answer(Answer(pieces, status=None))
    caller = await house()
    assert await said(caller) == "Hi"
    await asyncio.sleep(0.05)
    assert (await said(caller), server.connections) == ("Hi", 2)


@pytest.mark.parametrize("pieces", [[WHOLE[:-5], DROP], [b"HTTP/1.1 200 OK\r\nX: ", b"a" * 300_000, HANG]])
async def test_a_short_body_or_an_endless_header_is_an_error_and_is_not_sent_again(server, house, pieces):
    server.answer(Answer(pieces, status=None))
    with pytest.raises(TurnFailedError) as raised:
        await said(await house())
    assert (raised.value.ending, len(server.requests)) == ("error", 1)


@pytest.mark.parametrize(
    ("first_limit_s", "second_limit_s", "ending"), [(0.2, 30, "completed"), (30, 0.1, "timeout"), (0.2, 0.3, "timeout")]
)
async def test_each_call_on_a_connection_has_its_own_time_limit(server, house, first_limit_s, second_limit_s, ending):
    wait = 0.4 if ending == "completed" else HANG
    server.answer(Answer(HELLO), stream([wait, *encoded_events("openai", Said("Slow"))]))
    caller = await house()
    assert await said(caller, timeout_s=first_limit_s) == "Hi"
    try:
        ended = (await asyncio.wait_for(caller.ask(retry=False, timeout_s=second_limit_s), 10)).ending
    except TurnFailedError as failure:
        ended = failure.ending
    assert (ended, server.connections) == (ending, 1)


async def test_a_call_that_is_cancelled_as_its_request_leaves_does_not_spoil_the_next(server, house):
    server.script = lambda _: Answer(HELLO)
    caller = await house()
    await caller.ask()
    cancelled = asyncio.ensure_future(caller.ask())
    asyncio.get_running_loop().call_soon(cancelled.cancel)
    await asyncio.wait([cancelled])
    assert cancelled.cancelled()
    assert (await caller.ask()).message.content == "Hi"
    assert server.connections == 2


async def test_a_late_reply_never_reaches_the_next_call(server, house):
    server.answer(stream([0.3, *encoded_events("openai", Said("Late"))]), Answer(HELLO))
    caller = await house()
    with pytest.raises(TurnFailedError):
        await said(caller, timeout_s=0.1)
    assert await said(caller) == "Hi"


async def test_a_connection_to_llama_cpp_is_not_used_again_after_a_stream(server, house):
    server.answer(stream(encoded_events("openai", Said("Hi")), headers={"Server": "llama.cpp"}))
    caller = await house()
    assert ([await said(caller, stream=True) for _ in range(2)], server.connections) == (["Hi"] * 2, 2)


async def test_a_port_that_refuses_is_named(house):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        with pytest.raises(TurnFailedError, match=f"cannot connect to {address}"):
            await said(await house(base_url=address))


@pytest.mark.parametrize(("trusted", "name"), [(True, "127.0.0.1"), (False, "127.0.0.1"), (True, "other.test")])
async def test_tls_needs_a_trusted_certificate_for_this_host(house, monkeypatch, tmp_path, trusted, name):
    async def chat(_):
        return web.json_response(HELLO)

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    await (runner := web.AppRunner(app, shutdown_timeout=0.01)).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        caller = await house(base_url=f"https://127.0.0.1:{runner.addresses[0][1]}/v1")
        if trusted and name == "127.0.0.1":
            assert [await said(caller) for _ in range(2)] == ["Hi"] * 2
        else:
            with pytest.raises(SetupError, match="no secure connection"):
                await said(caller)
    finally:
        await runner.cleanup()


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_a_compressed_reply_is_read_whole_or_streamed(server, house, name, compress):
    headers = {"Content-Encoding": name}
    events = compress(b"".join(encoded_events("openai", Said("Hi"))))
    server.answer(Answer(compress(BODY), headers=headers), stream([bytes([b]) for b in events], headers=headers))
    caller = await house()
    assert [await said(caller), await said(caller, stream=True)] == ["Hi", "Hi"]


async def test_the_size_limit_holds_for_what_a_reply_unpacks_to(server, house):
    server.answer(Answer(gzip.compress(b" " * (20 << 20), 1), headers={"Content-Encoding": "gzip"}))
    with pytest.raises(TurnFailedError, match="larger than the limit of 8 MB"):
        await said(await house())


async def test_a_line_break_in_a_header_is_never_sent(server):
    async with HttpClient() as http:
        with pytest.raises(ProtocolError, match="line break"):
            http.request("POST", URL(server.address), {"x-session": "a\r\nx-admin: 1"})
    assert not server.connections


@asynccontextmanager
async def tunnelling_proxy(server, tls):
    """Tunnels to `server` whatever it is asked for, when the password is right."""
    asked, tasks = [], []

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        asked.append(head := await reader.readuntil(b"\r\n\r\n"))
        if b"proxy-authorization: Basic bWU6cHc=" not in head:
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        from_server, to_server = await asyncio.open_connection(*server.host.split(":"))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(pump(reader, to_server), pump(from_server, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as proxy:
        yield URL(f"{'https' if tls else 'http'}://me:pw@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"), asked
        await asyncio.gather(*tasks)


# Python 3.11.7's own loop raises a TypeError when a handshake fails inside another TLS connection.
@pytest.mark.parametrize(("run", "secure_proxy"), [(asyncio.run, False), (run_async, False), (run_async, True)])
def test_https_goes_through_a_tunnel_and_the_proxy_sees_no_key(monkeypatch, tmp_path, secure_proxy, run):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("llm.test", "127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    async def check():
        async with (
            RawServer(tls) as server,
            tunnelling_proxy(server, tls if secure_proxy else None) as (proxy, asked),
            HttpClient() as http,
        ):

            async def post(address, through):
                async with http.request("POST", URL(address), {"x-key": "k3y"}, b"{}", through) as response:
                    return await read_body(response)

            server.answer(Answer(HELLO))
            assert [await post("https://llm.test/v1", proxy) for _ in range(2)] == [BODY] * 2
            assert [(head.split()[:2], b"k3y" in head) for head in asked] == [([b"CONNECT", b"llm.test:443"], False)]
            assert "proxy-authorization" not in server.requests[0].headers
            with pytest.raises(TlsError, match=r"no secure connection to https://other\.test"):
                await post("https://other.test/v1", proxy)
            with pytest.raises(ConnectError, match="the proxy: HTTP 407"):
                await post("https://llm.test/v1", proxy.with_password("wrong"))
            assert len(server.requests) == 2

    run(check())
