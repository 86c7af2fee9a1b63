"""A scripted model on loopback, in the four formats that SDKs speak."""

import gzip
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import vendor_replies
from support.raw_server import event
from support.vendor_replies import Said

_ENDINGS = {"/chat/completions": "openai", "/responses": "openai-responses", "/messages": "anthropic"}


@dataclass
class Sent:
    path: str
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def api(self):
        return next((api for ending, api in _ENDINGS.items() if self.path.partition("?")[0].endswith(ending)), "google")

    @property
    def text(self):
        return self.raw.decode()

    @property
    def has_result(self):
        marks = ("tool_call_id", "function_call_output", "tool_result", "functionResponse", "function_response")
        return any(mark in self.text for mark in marks)


def _gemini(said, model, streamed):
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 30}
    parts = [{"text": piece} for piece in (said.pieces(said.text) if streamed else [said.text]) if piece]
    parts += [{"functionCall": {"name": name, "args": given}} for _, name, given in said.calls]
    replies = [
        {"candidates": [{"content": {"role": "model", "parts": each}}], "modelVersion": model}
        for each in ([[part] for part in parts] if streamed else [parts])
    ]
    replies[-1]["candidates"][0]["finishReason"] = "STOP"
    replies[-1]["usageMetadata"] = usage | {"thoughtsTokenCount": 20, "totalTokenCount": 1050}
    return [event(each).replace(b"\n", b"\r\n") for each in replies] if streamed else replies[0]


class VendorServer(ThreadingHTTPServer):
    """`script` maps what was `Sent` to a `Said`, to a status and JSON data, or to a list of events as bytes."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.script = lambda sent: Said("Hello.")
        self.answers_as = None  # a model's name, in place of the one that was asked for
        self.pause_s = 0  # before a stream's last events
        self.sent = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, sent):
        said = self.script(sent)
        if not isinstance(said, Said):
            return said
        model = self.answers_as or sent.body.get("model") or sent.path.rpartition("/")[2].partition(":")[0]
        if sent.api == "google":
            reply = _gemini(said, model, "streamGenerate" in sent.path)
            return reply if isinstance(reply, list) else (200, reply)
        if not sent.body.get("stream"):
            return 200, vendor_replies.whole(sent.api, said) | {"model": model}
        events = vendor_replies.encoded_events(sent.api, said)
        if sent.api == "openai" and not sent.body.get("stream_options"):
            del events[-2]
        return [each.replace(b'"model": "m"', f'"model": "{model}"'.encode()) for each in events]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = Sent(self.path, self.rfile.read(int(self.headers["Content-Length"])))
        self.server.sent.append(sent)
        answer = self.server.answer(sent)
        if isinstance(answer, tuple):
            body, headers = json.dumps(answer[1]).encode(), {"Content-Type": "application/json"}
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
            self._head(answer[0], headers | {"Content-Length": len(body)})
            self.wfile.write(body)
            return
        self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for number, each in enumerate(answer):
            time.sleep(self.server.pause_s * (number == len(answer) - 1))
            for piece in (each[:9], each[9:]):  # no event arrives whole
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # the agent has hung up
            self.close_connection = True
