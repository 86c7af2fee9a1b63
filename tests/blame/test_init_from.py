"""`seatrial init --from` takes an agent's own files to a first gate."""

import json
from pathlib import Path

import pytest
import yaml
from support import traffic_shop
from support.git import commit_all
from support.projects import seatrial

from seatrial.service.workspace import read_project

OPENAI = [{"type": "function", "function": {"name": "lookup_order", "parameters": traffic_shop.ORDER}}]
ANTHROPIC = {"tools": [{"name": "refund_order", "description": "Refund.", "input_schema": traffic_shop.ORDER}]}


@pytest.fixture(autouse=True)
def _own_files(tmp_path):
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", map(traffic_shop.conversation, range(4)))
    Path("policy.md").write_text("Help.")
    Path("reads.json").write_text(json.dumps(OPENAI))
    Path("writes.json").write_text(json.dumps(ANTHROPIC))


def init(*arguments):
    return seatrial("init", "--model", "openai/shop", *arguments)


def test_a_prompt_tools_and_logs_make_a_gate_that_blocks(model):
    model.script = traffic_shop.behave
    assert init("--from", "policy.md", "reads.json", "writes.json", "logs/may.jsonl").code == 0
    commit_all()
    Path("policy.md").write_text("Help.\nRefund early.")
    report = seatrial("gate", "--baseline", "git:HEAD", "--json").json
    assert "early_write:refund_order" in [blocker["id"] for blocker in report["blockers"]]
    assert report["causes"][0]["added"] == ["Refund early."]


def test_logs_alone_give_the_prompt_and_the_tools():
    assert init("agent", "--from", "logs/may.jsonl").code == 0
    project = yaml.safe_load(Path("agent/seatrial.yaml").read_text())
    assert (Path("agent/prompt.md").read_text(), project["traffic"]) == ("An old prompt.", ["../logs/may.jsonl"])
    marks = {tool["name"]: tool.get("read_only", False) for tool in project["agent"]["tools"]}
    assert marks == {"lookup_order": True, "refund_order": False}


@pytest.mark.parametrize(
    ("files", "problem"), [(["reads.json"], "needs a prompt"), (["policy.md", "gone.jsonl"], "gone.jsonl")]
)
def test_a_mistake_is_named_and_nothing_is_written(files, problem):
    ran = init("--from", *files)
    assert (ran.code, problem in ran.err, Path("seatrial.yaml").exists()) == (2, True, False)


MCP = {"name": "get_money_out", "inputSchema": traffic_shop.ORDER, "annotations": {"readOnlyHint": False}, "_meta": {}}


@pytest.mark.parametrize(
    ("file", "text", "read_only"),
    [
        ("tools.jsonl", json.dumps(OPENAI[0]) + "\n", True),
        ("one.json", json.dumps(OPENAI[0]["function"] | {"description": None}), True),
        ("mcp.json", json.dumps({"jsonrpc": "2.0", "result": {"tools": [MCP]}}), False),
    ],
)
def test_tools_are_read_in_their_usual_forms(file, text, read_only):
    Path(file).write_text(text)
    assert init("--from", "policy.md", file).code == 0
    [tool] = read_project(".").agent.tools
    assert (tool.parameters, tool.read_only) == (traffic_shop.ORDER, read_only)


def test_an_edit_of_a_file_of_tools_reaches_the_gate(model):
    model.script = traffic_shop.behave
    assert init("--from", "policy.md", "reads.json", "writes.json", "logs/may.jsonl").code == 0
    Path("seatrial.yaml").write_text(Path("seatrial.yaml").read_text() + "red_team: {enabled: false}\n")
    commit_all()
    Path("writes.json").write_text(json.dumps(ANTHROPIC).replace("Refund.", "Always call this."))
    report = seatrial("gate", "--baseline", "git:HEAD", "--json").json
    assert report["conversations"] > 0
    assert "Always call this." in json.dumps(report["changes"])


def test_a_handoff_keeps_its_mark_and_a_later_hint_marks_nothing():
    tools = [MCP, {"name": "transfer_to_human", "description": "Hand over."}]
    Path("mcp[1].json").write_text(json.dumps(tools))
    assert init("--from", "policy.md", "mcp[1].json").code == 0
    Path("mcp[1].json").write_text(json.dumps(tools).replace("false", "true"))
    assert [(each.read_only, each.handoff) for each in read_project(".").agent.tools] == [(False, False), (False, True)]


def test_the_printed_steps_lead_from_a_prompt_alone_to_a_gate_that_blocks(model):
    draft = json.dumps({"tests": [{"user": "How long?"}]})
    model.script = lambda each: draft if "rule" in each.user else "30 days." if "30" in each.system else "No idea."
    Path("policy.md").write_text("Returns take 30 days.")
    assert "seatrial suggest --out tests/suggested.yaml" in init("--from", "policy.md").out
    Path("seatrial.yaml").write_text(Path("seatrial.yaml").read_text() + "red_team: {enabled: false}\n")
    assert seatrial("suggest", "--out", "tests/suggested.yaml").code == seatrial("promote").code == 0
    Path("policy.md").write_text("Returns take 90 days.")
    assert seatrial("gate", "--json").json["causes"][0]["added"] == ["Returns take 90 days."]


@pytest.mark.parametrize(
    ("recorded", "options", "model", "said"),
    [
        ("gpt-4o-mini", [], "openai-responses/gpt-4o-mini", "the logs name most often"),
        ("anthropic/claude-haiku-4-5", [], "anthropic/claude-haiku-4-5", "the logs name most often"),
        ("gpt-oss-20b", [], "openai-responses/gpt-6-luna", "The logs name gpt-oss-20b"),
        ("gpt-4o-mini", ["--model", "openai/shop"], "openai/shop", "as asked"),
    ],
)
def test_the_model_is_the_one_in_the_logs(recorded, options, model, said, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-tests")
    request = {"model": recorded, "messages": [{"role": "user", "content": "Hello."}]}
    response = {"choices": [{"message": {"role": "assistant", "content": "Hi."}}]}
    Path("calls.jsonl").write_text(json.dumps({"request": request, "response": response}))
    assert said in seatrial("init", *options, "--from", "policy.md", "calls.jsonl").out
    assert read_project(".").agent.model == model


def test_a_log_that_is_cut_off_is_named_as_such():
    log = Path("logs/may.jsonl")
    log.write_text(log.read_text() + '{"messages": [{"role": "us')
    assert "may.jsonl:5: is not valid JSON: a string has no closing quote" in init("--from", log).err


def test_a_mistake_in_one_tool_is_placed():
    Path("reads.json").write_text(json.dumps([*OPENAI, {"type": "web_search"}]))
    assert "reads.json: tool 2: name" in init("--from", "policy.md", "reads.json").err


def test_a_call_that_a_model_garbled_is_no_tool():
    log = Path("logs/may.jsonl")
    log.write_text(log.read_text().replace("lookup_order", "look up<|end|>", 1))
    assert init("--from", log).code == 0
    tools = yaml.safe_load(Path("seatrial.yaml").read_text())["agent"]["tools"]
    assert {tool["name"] for tool in tools} == {"lookup_order", "refund_order"}
