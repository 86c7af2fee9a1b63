"""A fast model server in OpenAI's chat format, on 127.0.0.1, whose true latency is known.

    python benchmarks/mock_model.py [--port N] [--latency-ms MS] [--token-ms MS] [--replies FOLDER]

It prints its base URL. The model's name overrides the flags: `mock-200` answers after 200 ms, and
`mock-200-5` sends its first token then and each further one 5 ms later. The model `says-NAME` answers
with the assistant message in FOLDER/NAME.json, and after a tool's result with the usual reply. The model `plays-ROLE`
is one of mock_roles.py. GET /stats gives the counters, and POST /reset zeroes them.
A benchmark starts it with `running_mock`.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, cast

from mock_roles import ROLES

REPLY = "Your order left our warehouse this morning and will be with you on Friday."
TOKENS = re.findall(r" ?\S+", REPLY)
BYTES_A_TOKEN = 4

# Searching the body, rather than parsing it, keeps the mock's own cost low for long conversations.
_MODEL = re.compile(rb'"model": ?"[^"]*?mock-(\d+)(?:-(\d+))?"')
_SAYS = re.compile(rb'"model": ?"says-([\w-]+)"')
_PLAYS = re.compile(rb'"model": ?"plays-(\w+)"')
_STREAM = re.compile(rb'"stream": ?true')
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_REPLY_BYTES = REPLY.encode()


def _completion(kind: str, choices: list[dict[str, Any]], **more: Any) -> bytes:
    document = {"id": "chatcmpl-0", "object": kind, "created": 0, "model": "mock", "choices": choices, **more}
    return json.dumps(document, separators=(",", ":")).encode()


def _usage(prompt_tokens: int) -> dict[str, int]:
    total = prompt_tokens + len(TOKENS)
    return {"prompt_tokens": prompt_tokens, "completion_tokens": len(TOKENS), "total_tokens": total}


def _event(data: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + len(b"data: \n\n"), data)


def _delta(delta: dict[str, str], finish: str | None = None) -> bytes:
    return _event(_completion("chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish}]))


def _response(body: bytes, status: bytes = b"200 OK") -> bytes:
    return b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body)


def _whole(message: dict[str, Any], finish: str, prompt_tokens: int) -> bytes:
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return _response(_completion("chat.completion", [choice], usage=_usage(prompt_tokens)))


_OPENING = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_PIECES = [
    _OPENING + _delta({"role": "assistant", "content": TOKENS[0]}),
    *(_delta({"content": token}) for token in TOKENS[1:]),
]


@lru_cache(maxsize=8192)
def _writes(prompt_tokens: int, stream: bool, one_by_one: bool) -> list[bytes]:
    usage = _usage(prompt_tokens)
    if not stream:
        return [_whole({"role": "assistant", "content": REPLY}, "stop", prompt_tokens)]
    closing = _delta({}, "stop") + _event(_completion("chat.completion.chunk", [], usage=usage)) + _event(b"[DONE]")
    pieces = [*_PIECES[:-1], _PIECES[-1] + closing + b"0\r\n\r\n"]
    return pieces if one_by_one else [b"".join(pieces)]


@lru_cache(maxsize=64)
def _saying(file: Path, stream: bool) -> list[bytes]:
    message = {"role": "assistant", **json.loads(file.read_bytes())}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    if not stream:
        return [_whole(message, finish, 0)]
    pieces = (_delta({"content": token}) for token in re.findall(r"\s*\S+", message["content"]))
    return [_OPENING + b"".join(pieces) + _delta({}, finish) + _event(b"[DONE]") + b"0\r\n\r\n"]


@dataclass
class Counters:
    calls: int = 0
    streamed: int = 0
    with_history: int = 0  # calls that sent an earlier reply back
    request_bytes: int = 0
    most_in_flight: int = 0
    late_ms: float = 0.0  # summed over delayed replies: the mock's own share of their latency


@dataclass
class Mock:
    latency_ms: float
    token_ms: float
    replies: Path
    counters: Counters
    in_flight: int = 0


class Connection(asyncio.Protocol):
    def __init__(self, mock: Mock) -> None:
        self._mock = mock
        self._received = b""
        self._later = asyncio.get_running_loop().call_later

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, separator, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not separator or (length and len(body) < int(length[1])):
            return
        self._received = b""  # no client of a model pipelines its requests
        if head.startswith(b"POST /v1/chat/completions"):
            self._chat(body)
        elif head.startswith((b"GET /stats", b"POST /reset")):
            self._transport.write(_response(json.dumps(asdict(self._mock.counters)).encode()))
            if head.startswith(b"POST"):
                self._mock.counters = Counters()
        else:
            self._transport.write(_response(b'{"error":{"message":"no such route"}}', b"404 Not Found"))

    def _chat(self, body: bytes) -> None:
        mock, counters = self._mock, self._mock.counters
        named, stream = _MODEL.search(body), _STREAM.search(body) is not None
        latency_ms = int(named[1]) if named else mock.latency_ms
        token_ms = int(named[2]) if named and named[2] else mock.token_ms
        counters.calls += 1
        counters.streamed += stream
        counters.with_history += _REPLY_BYTES in body
        counters.request_bytes += len(body)
        mock.in_flight += 1
        counters.most_in_flight = max(counters.most_in_flight, mock.in_flight)
        writes = _writes(len(body) // BYTES_A_TOKEN, stream, token_ms > 0)
        if (says := _SAYS.search(body, 0, 200)) and body.rfind(b'"role":"tool"') < body.rfind(b'"role":"user"'):
            writes = _saying(mock.replies / f"{says[1].decode()}.json", stream)
        elif plays := _PLAYS.search(body, 0, 200):
            text = ROLES[plays[1].decode()](json.loads(body)["messages"])
            writes = [_whole({"role": "assistant", "content": text}, "stop", len(body) // BYTES_A_TOKEN)]
        if not stream:
            latency_ms += token_ms * (len(TOKENS) - 1)
        self._send(writes, 0, time.monotonic() + latency_ms / 1e3, token_ms / 1e3)

    def _send(self, writes: list[bytes], index: int, due: float, gap_s: float) -> None:
        while index < len(writes) and not self._transport.is_closing():
            if (early := due - time.monotonic()) > 0:
                self._later(max(early, 0.001), self._send, writes, index, due, gap_s)
                return
            self._transport.write(writes[index])
            index, due = index + 1, due + gap_s
        self._mock.counters.late_ms += (time.monotonic() - due + gap_s) * 1e3
        self._mock.in_flight -= 1


@dataclass(frozen=True)
class RunningMock:
    url: str  # up to and including /v1

    def take_counters(self) -> Counters:
        """The counters since they were last taken."""
        connection = HTTPConnection(self.url.split("/")[2], timeout=30)
        try:
            connection.request("POST", "/reset")
            return Counters(**json.load(connection.getresponse()))
        finally:
            connection.close()


@contextmanager
def running_mock(*flags: str, core: int | None = None) -> Iterator[RunningMock]:
    """The mock as a process of its own, on this core if one is named."""
    with subprocess.Popen([sys.executable, __file__, *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            if core is not None:
                os.sched_setaffinity(process.pid, {core})
            assert process.stdout
            yield RunningMock(process.stdout.readline().strip())
        finally:
            process.terminate()


async def serve(arguments: argparse.Namespace) -> None:
    mock = Mock(arguments.latency_ms, arguments.token_ms, arguments.replies, Counters())
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: Connection(mock), "127.0.0.1", arguments.port, backlog=16384) as server:
        print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
        await asyncio.sleep(arguments.lifetime_s)


if __name__ == "__main__":
    import gc
    import resource

    import uvloop

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="by default a free one")
    parser.add_argument("--latency-ms", type=float, default=0, help="before the first token")
    parser.add_argument("--token-ms", type=float, default=0, help="between tokens; with 0 they come in one write")
    parser.add_argument("--replies", type=Path, default=Path(), help="the folder of the `says-` models")
    parser.add_argument("--lifetime-s", type=float, default=3600, help="it exits after this long")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    gc.disable()  # a collection would show as the client's latency
    uvloop.run(serve(parser.parse_args()))
