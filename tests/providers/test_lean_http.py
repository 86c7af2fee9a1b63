"""What is particular to the lean client. test_faults.py runs on it too."""

import asyncio
import json
import socket
import ssl

import pytest
import trustme
from aiohttp import web
from support.clients import use_aiohttp
from support.raw_server import DROP, HANG, Answer, stream
from support.vendor_replies import APIS, Said, answer, encoded_events

from seatrial.core.errors import SetupError, TurnFailedError

HELLO = {"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]}
BODY = json.dumps(HELLO).encode()
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


async def said(caller, **settings):
    return (await caller.ask(retry=False, **settings)).message.content


@pytest.mark.parametrize("api", APIS)
async def test_it_sends_what_aiohttp_sends_on_one_connection(server, house, api, monkeypatch):
    server.script = lambda _: answer(api, Said("Grüße"), streamed=True)
    caller = await house(api, base_url=f"{server.address}/v1?api-version=a%20b")
    assert [await said(caller, stream=True) for _ in range(3)] == ["Grüße"] * 3
    assert server.connections == 1
    use_aiohttp(monkeypatch)
    await caller.ask(stream=True)
    lean, usual = server.requests[-2:]
    assert (lean.target, lean.body) == (usual.target, usual.body)
    assert lean.headers == usual.headers | {"accept-encoding": "identity"}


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
