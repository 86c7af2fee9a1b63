"""HTTP agents and MCP servers that the operator declares, from a run to a live conversation."""

import sys
from contextlib import closing

import pytest
from support.model_server import Reply, call
from support.projects import LOOKUP, case
from support.server import PROVIDER_KEY, new_agent, running_server
from support.waiting import eventually

from seatrial.store.database import Store
from seatrial.store.live import load

MCP_SERVER = """
import pathlib
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop", log_level="CRITICAL")

@server.tool()
def get_order() -> str:
    return "shipped"

@server.tool()
def issue_refund() -> str:
    pathlib.Path("WRITTEN").touch()
    return "refunded"

server.run()
"""
MCP = {"command": [sys.executable, "shop.py"], "read_only": ["get_*"]}
REPLIES = {"old": "You have 30 days.", "worse": "No idea.", "better": "Gladly: 30 days."}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("declared")


@pytest.fixture(scope="module")
def server(shared_model, folder):
    (folder / "shop.py").write_text(MCP_SERVER, "utf-8")
    agents = {
        name: {"http": {"url": shared_model.tool_url(name)}, "side_effects": "staging", "revision": name}
        for name in REPLIES
    }
    with running_server(folder, shared_model, settings={"server": {"agents": agents, "mcp": [MCP]}}) as running:
        yield running


def chat(api, path, text):
    answer = api.ok("POST", f"{path}/chat/completions", {"messages": [{"role": "user", "content": text}]})
    return answer["choices"][0]["message"]["content"]


def test_an_http_agent_is_gated_and_then_answers_live(api, developer, model):
    model.tools = {name: lambda _, reply=reply: {"reply": reply} for name, reply in REPLIES.items()}
    path = f"/agents/{developer.ok('POST', '/agents', {'name': 'shop', 'declared': 'old'})['id']}"
    developer.ok("POST", f"{path}/regression-tests", case("window", contains="30 days"))
    api.ok("POST", f"{path}/red-team/gate-settings", {"enabled": False})  # no probe reaches a plain HTTP agent
    for name, status, live in (("worse", 422, "old"), ("better", 200, "better")):
        version = developer.ok("POST", f"{path}/versions", {"declared": name})["id"]
        assert developer.post(f"{path}/versions/{version}/promote").status_code == status
        assert chat(developer, path, "How long?") == REPLIES[live]


def test_an_mcp_servers_write_runs_only_in_a_live_conversation(api, folder, model):
    model.script = lambda request: request.tool_result or call(request.user)
    path, _ = new_agent(api, mcp=[MCP])
    tests = [case("get_order", verbatim="shipped"), case("issue_refund", calls="issue_refund")]
    api.ok("PUT", f"{path}/suite", {"tests": tests})
    assert api.ok("POST", f"{path}/regression-tests/run-all")["summary"]["passed"] == 2
    assert not (folder / "WRITTEN").exists()
    assert chat(api, path, "issue_refund") == "refunded"
    assert (folder / "WRITTEN").exists()


def test_a_secret_that_a_live_agent_says_or_is_told_is_not_stored(model, tmp_path):
    secret = "tangerine-Walrus-8841"
    model.tools["leaky"] = lambda _: {"reply": f"It is {secret}, or {'.'.join(secret)}"}
    agent = {"http": {"url": model.tool_url("leaky")}, "side_effects": "staging", "secrets_env": ["CODE"]}
    settings = {"server": {"agents": {"leaky": agent}}}
    with running_server(tmp_path, model, settings=settings, variables={"CODE": secret}) as own, own.client() as api:
        path = "/agents/" + api.ok("POST", "/agents", {"name": "support", "declared": "leaky"})["id"]
        chat(api, path, f"Is it {secret}?")
        assert api.ok("GET", f"{path}/conversations")["data"]
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert secret.encode() not in stored
    assert ".".join(secret).encode() not in stored


def test_a_secret_in_a_call_that_waits_for_approval_is_not_stored(model, tmp_path):
    secret = "tangerine-Walrus-8841"
    note = {"id": "1", "name": "send_note", "arguments": {"to": "kim", "text": f"{secret} {secret[::-1]}"}}
    model.tools["agent"] = lambda body: (
        {"reply": "Done."} if len(body["messages"]) > 1 else {"reply": "", "calls": [note]}
    )
    agent = {
        "http": {"url": model.tool_url("agent"), "tool_calls": "calls"},
        "side_effects": "sandboxed",
        "secrets_env": ["CODE"],
        "tools": [{"name": "send_note", "url": model.tool_url("notes"), "approval": "required"}],
    }
    settings = {"server": {"agents": {"leaky": agent}, "live": {"approval_timeout_s": 0.1}}}
    options = {"settings": settings, "variables": {"CODE": secret}, "workers": 0}
    with running_server(tmp_path, model, **options) as own, own.client() as api:
        path = "/agents/" + api.ok("POST", "/agents", {"name": "support", "declared": "leaky"})["id"]
        chat(api, path, "Send Kim a note.")
        (approval,) = api.ok("GET", f"{path}/approvals")["data"]
    assert (approval["arguments"]["to"], "the secret in CODE" in approval["arguments"]["text"]) == ("kim", True)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert secret.encode() not in stored
    assert secret[::-1].encode() not in stored


@pytest.mark.parametrize("cut", ["by the provider", "by a shutdown"])
def test_a_chat_that_is_cut_short_is_stored_without_credentials(model, tmp_path, cut):
    def script(request):
        if request.tool_result is None:
            return Reply(f"The key is {PROVIDER_KEY}.", calls=[("lookup_order", {"order_id": PROVIDER_KEY})])
        return Reply(status=401, delay=100 * (cut == "by a shutdown"))

    model.script = script
    with running_server(tmp_path, model, workers=0) as own, own.client() as api:
        path, _ = new_agent(api, tools=[LOOKUP | {"mock": "shipped"}])
        body = {"messages": [{"role": "user", "content": f"Is {PROVIDER_KEY} your key?"}], "stream": True}
        with api.stream("POST", f"{path}/chat/completions", json=body):
            eventually(lambda: len(model.requests) == 2)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    with closing(Store(own.database_url)) as store, store.read() as db:
        (conversation_id,) = db.exec_driver_sql("SELECT id FROM live_conversations").scalars()
        _, transcript = load(db, path.rpartition("/")[2], conversation_id)
    assert (transcript.ending != "completed", "The key is" in repr(transcript)) == (True, True)
    assert (PROVIDER_KEY in repr(transcript), PROVIDER_KEY.encode() in stored) == (False, False)
