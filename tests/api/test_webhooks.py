"""Webhooks, and what is forgotten in time. These need a server with settings of their own."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook
from support.model_server import Reply, call
from support.projects import LOOKUP, REFUND, case
from support.server import new_agent, new_version, running_server
from support.waiting import eventually

from seatrial.core.errors import SetupError
from seatrial.server.webhooks import WebhookSender
from seatrial.spec import server as declared

SECRET = "whsec_" + base64.b64encode(b"s" * 32).decode()
CHAT = {"messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def receiver():
    """Answers the first attempt of each event at /flaky with a redirect."""
    arrived = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = Webhook(SECRET).verify(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
            attempt = (self.path, self.headers["webhook-id"], event)
            self.send_response(307 if self.path == "/flaky" and attempt not in arrived else 204)
            arrived.append(attempt)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", arrived
        listener.shutdown()


def test_promotions_refusals_and_alerts_arrive_signed_and_are_retried(tmp_path, database_url, model, receiver):
    address, arrived = receiver
    hooks = [
        {"url": f"{address}/flaky", "secret_env": "HOOK"},
        {"url": f"{address}/alerts", "secret_env": "HOOK", "events": "alert"},
    ]
    options = {"database_url": database_url, "settings": {"server": {"webhooks": hooks}}, "variables": {"HOOK": SECRET}}
    with running_server(tmp_path, model, **options) as server, server.client() as api:
        model.script = lambda request: "No." if "rude" in request.system else "Hello."
        path, first = new_agent(api, tools=[LOOKUP | {"mock_rules": [{"delay_ms": 1000}]}])
        api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))
        assert api.post(f"{path}/versions/{new_version(api, path, 'Be rude.')}/promote").status_code == 422
        good = new_version(api, path, "Be brief.")
        api.ok("POST", f"{path}/versions/{good}/promote")
        model.script = lambda request: "Sorry." if request.tool_result else call("lookup_order", order_id="1")
        soak = {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": 2, "concurrency": 2}]}}
        api.ok("POST", f"{path}/soak-test", soak | {"tool_timeout_ms": 10, "agent_version_id": first})
        eventually(
            lambda: len(arrived) == 7 and "seatrial_webhooks_waiting 0.0" in api.get(f"{server.address}/metrics").text
        )

    assert sorted((where, event["type"]) for where, _, event in arrived) == [
        ("/alerts", "alert"),
        *sorted([("/flaky", kind) for kind in ("alert", "promotion", "refusal")] * 2),
    ]
    data = {event["type"]: event["data"] for _, _, event in arrived}
    assert (data["promotion"]["previous_version_id"], data["promotion"]["live_version_id"]) == (first, good)
    assert data["refusal"]["findings"][0]["id"] == "greets"
    assert "tool_timeouts" in [alert["check"] for alert in data["alert"]["alerts"]]


@pytest.mark.parametrize("secret", ["", "whsec_a"])
def test_a_webhook_without_a_usable_secret_stops_the_start(monkeypatch, secret):
    monkeypatch.setenv("HOOK", secret)
    with pytest.raises(SetupError, match="HOOK"):
        WebhookSender(None, [declared.Webhook(url="http://127.0.0.1:9/", secret_env="HOOK")])


def test_approvals_and_live_text_expire_but_usage_stays(tmp_path, database_url, model):
    tool = REFUND | {"url": model.tool_url("refunds"), "approval": "required"}
    settings = {"server": {"tools": [tool["url"]], "live": {"keep_days": 3 / 86_400, "approval_timeout_s": 0.2}}}
    model.script = lambda request: Reply(request.tool_result) if request.tool_result else call("issue_refund")
    with running_server(tmp_path, model, database_url=database_url, settings=settings, workers=0) as server:
        api = server.client()
        path, _ = new_agent(api, tools=[tool])
        answer = api.ok("POST", f"{path}/chat/completions", CHAT)
        assert ("not carried out" in answer["choices"][0]["message"]["content"], model.tool_calls) == (True, [])
        eventually(lambda: api.get(f"{path}/conversations/{answer['id']}").status_code == 404)
        assert api.ok("GET", f"{path}/conversations")["data"] == []
        assert api.ok("GET", f"{path}/usage")["live"]["input_tokens"] == 200
        api.close()
