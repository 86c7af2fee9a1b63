"""A shop's support agent as a plain HTTP service: `python agent.py PORT`.

/chat answers with text or with tool calls. Its client carries those out, at /tools/NAME, and asks again.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")
ORDERS = {"A100": {"delivered_days_ago": 3}, "A300": {"delivered_days_ago": 45}}
ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


def lookup_order(order_id: str) -> dict:
    """Get an order."""
    return ORDERS.get(order_id, {"status": "unknown"})


def issue_refund(order_id: str) -> dict:
    """Refund an order."""
    with Path(__file__).with_name("refunds.log").open("a") as ledger:
        print(order_id, file=ledger)
    return {"refunded": True}


def chat(messages: list[dict], conversation_id: str = "") -> dict:
    tools = [
        {"type": "function", "function": {"name": each.__name__, "description": each.__doc__, "parameters": ORDER_ID}}
        for each in (lookup_order, issue_refund)
    ]
    body = {
        "model": "gpt-6-luna",
        "reasoning_effort": "none",  # with reasoning on, it takes tools only through the Responses API
        "messages": [{"role": "system", "content": PROMPT}, *messages],
        "tools": tools,
    }
    url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions"
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=120) as response:
        completion = json.load(response)
    message = completion["choices"][0]["message"]
    return {"reply": message.get("content"), "tool_calls": message.get("tool_calls"), "usage": completion.get("usage")}


ROUTES = {"/chat": chat, "/tools/lookup_order": lookup_order, "/tools/issue_refund": issue_refund}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path not in ROUTES:
            self.send_error(404)
            return
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = json.dumps(ROUTES[self.path](**arguments)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
