"""Model calls whose replies Seatrial cannot read: their cost is unknown, and they offer no tool that could write."""

import json
import threading
from pathlib import Path

import pytest
from support.own_agents import python_project, results, transcripts
from support.projects import case
from support.vendor_replies import Said

CODE = """
import httpx, json, urllib.request, urllib3
client = httpx.Client(base_url=os.environ["VENDOR"], verify=False)
def by_httpx(path, body): client.post(path, json=body)
def by_urllib(path, body): urllib.request.urlopen(os.environ["VENDOR"] + path, json.dumps(body).encode())
def by_urllib3(path, body): urllib3.request("POST", os.environ["VENDOR"] + path, json=body)
def reply(messages):
    by, path, body = json.loads(messages[0]["content"])
    by_httpx("/v1/chat/completions", {"model": "gpt-4o", "messages": []})
    try:
        globals()[by](path, body)
    except Exception:
        pass
    return "Done."
"""


def requests_with(name):
    chat = {"model": "m", "messages": [{"role": "user"}], "tools": [{"type": "function", "function": {"name": name}}]}
    converse = {"messages": [], "toolConfig": {"tools": [{"toolSpec": {"name": name}}, {"cachePoint": {}}]}}
    return [
        ["by_httpx", "/api/chat", chat],  # Ollama
        ["by_httpx", "/v2/chat", chat],  # Cohere
        ["by_httpx", "/our/gateway", chat],
        ["by_httpx", "/model/nova/converse-stream", converse],
        ["by_httpx", "/model/claude/invoke", {"messages": [], "tools": [{"name": name, "input_schema": {}}]}],
        ["by_urllib", "/v1/chat/completions", chat],
        ["by_urllib", "/api/chat", chat],
        ["by_urllib3", "/v1/messages", chat | {"tools": [{"name": name}]}],
    ]


def test_a_request_is_sent_only_if_its_tools_may_run_and_then_the_cost_is_unknown(vendor):
    vendor.script = lambda sent: Said("Hi.") if sent.body.get("model") == "gpt-4o" else (200, {})
    stopped, sent = ([*map(json.dumps, requests_with(name))] for name in ("wipe", "issue_refund"))
    harmless = json.dumps(requests_with("calculator")[0])
    free = [
        json.dumps(["by_httpx", "/v1/messages/count_tokens", {"model": "m", "messages": [1], "tools": []}]),
        json.dumps(["by_urllib", "/garage", {"model": "Civic", "contents": "tools", "tools": [{"name": "jack"}]}]),
    ]
    tests = (case(each, contains="Done") | {"name": str(at)} for at, each in enumerate([*stopped, *sent, *free]))
    hidden = case(harmless, never_calls="calculator") | {"name": "hidden"}
    python_project(CODE, *tests, hidden, agent={"harmless_tools": "calculator"})

    found, played = list(results().values()), transcripts()

    assert [each["status"] for each in found] == ["error"] * 8 + ["pass"] * 10 + ["error"]
    assert all("offers wipe" in each["reasons"][0] for each in found[:8])
    assert not any("wipe" in each.text for each in vendor.sent)
    assert [played[each].cost is None for each in (*sent, *free)] == [True] * 8 + [False] * 2


@pytest.mark.slow
def test_boto3_offers_bedrock_no_tool_that_is_not_wrapped(vendor, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    vendor.script = lambda sent: (200, {"output": {"message": {"role": "assistant", "content": [{"text": "Hi."}]}}})
    code = """
    import boto3
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=os.environ["VENDOR"], **keys)
    def reply(messages):
        tools = [{"toolSpec": {"name": messages[0]["content"], "inputSchema": {"json": {}}}}]
        got = client.converse(modelId="nova", messages=[], toolConfig={"tools": tools})
        return got["output"]["message"]["content"][0]["text"]
    """
    python_project(code, case("issue_refund", contains="Hi"), case("wipe", contains="Hi"))
    found = results()
    assert (found["issue_refund"]["status"], "offers wipe" in found["wipe"]["reasons"][0]) == ("pass", True)
    assert (sum(bool(each.raw) for each in vendor.sent), transcripts()["issue_refund"].cost) == (1, None)


@pytest.mark.slow
def test_a_websocket_is_held_to_the_same_rule(vendor):
    from websockets.sync.server import serve

    got = []

    def answer(socket):
        for message in socket:
            got.append(message)
            socket.send("Hi.")

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        code = f"""
import websockets
async def reply(messages):
    by_httpx("/v1/chat/completions", {{"model": "gpt-4o", "messages": []}})
    async with websockets.connect("ws://127.0.0.1:{server.socket.getsockname()[1]}/v1/realtime", proxy=None) as socket:
        await socket.send(json.dumps(dict(session=dict(tools=[dict(type="function", name=messages[0]["content"])]))))
        return await socket.recv()
"""
        python_project(CODE + code, case("issue_refund", contains="Hi"), case("wipe", contains="Hi"))
        assert [each["status"] for each in results().values()] == ["pass", "error"]
    assert (len(got), transcripts()["issue_refund"].cost) == (1, None)


@pytest.mark.slow
def test_an_sdk_that_cannot_be_seen_makes_the_cost_unknown_beside_one_that_can(vendor):
    Path("claude_agent_sdk.py").touch()
    python_project(CODE + "import claude_agent_sdk", case('["print", "", ""]', contains="Done"))
    assert [each["status"] for each in results().values()] == ["pass"]
    assert [each.cost for each in transcripts().values()] == [None]
