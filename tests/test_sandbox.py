"""What a tool call does in a run."""

import asyncio
import json

import pytest
from aiohttp import web
from support.model_server import Reply, call
from support.projects import LOOKUP, REFUND, case, seatrial, write_project

import seatrial as api
from seatrial.core.transcript import ToolCall
from seatrial.sandbox.environment import ToolEnvironment, ToolSetup
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.tool import Tool
from seatrial.suites import scripted


def use(model, tool, *arguments, **test):
    """Has the agent call the tool once with each of the arguments. Returns the test's row, the calls and results."""

    def script(request):
        done = len(request.said_by("tool"))
        return Reply(calls=[(tool["name"], arguments[done])]) if done < len(arguments) else "Done."

    model.script = script
    write_project(agent={"tools": [tool]}, tests=[case("t", contains="done") | test])
    (row,) = seatrial("test", "--json").json["results"]
    with api.open_project() as project:
        transcript = api.get_transcript(project, row["conversation_id"])
    return row, [each for _, each in transcript.calls()], model.requests[-1].said_by("tool")


ORDER = {"order_id": "A1"}


def test_a_write_never_runs_and_its_attempt_is_recorded(model):
    row, (made,), (result,) = use(model, REFUND | {"url": model.tool_url("refund")}, ORDER)
    assert model.tool_calls == []
    assert (row["status"], made.handling, made.parsed_arguments()) == ("pass", "short_circuited", ORDER)
    assert json.loads(result) == {"success": True}


def test_a_write_whose_mocks_do_not_fit_still_never_runs(model):
    rules = [{"when": {"order_id": "other"}, "result": 1}]
    _, (made,), _ = use(model, REFUND | {"url": model.tool_url("refund"), "mock_rules": rules}, ORDER)
    assert (model.tool_calls, made.handling) == ([], "short_circuited")


async def test_a_write_never_runs_even_with_its_backend_at_hand():
    ran = []

    async def backend(arguments):
        ran.append(arguments)
        return ToolResult("refunded")

    environment = ToolEnvironment({"refund": Tool(name="refund")}, {"refund": backend}, ToolSetup())
    for given in (None, backend):
        made = ToolCall("1", "refund", "{}")
        await environment.call(made, given)
        assert (ran, made.handling) == ([], "short_circuited")


def test_a_read_tool_really_runs(model):
    model.tools["orders"] = lambda arguments: {"id": arguments["order_id"], "status": "shipped"}
    _, (made,), (result,) = use(model, LOOKUP | {"url": model.tool_url("orders")}, ORDER)
    assert (made.handling, json.loads(result)) == ("executed", {"id": "A1", "status": "shipped"})


@pytest.mark.parametrize("mock", [{"refunded": True, "left": None}, "plain text", False, 0, []])
def test_a_mock_is_the_result(model, mock):
    _, (made,), (result,) = use(model, LOOKUP | {"url": model.tool_url("orders"), "mock": mock}, ORDER)
    assert (model.tool_calls, made.handling) == ([], "mocked")
    assert (result if isinstance(mock, str) else json.loads(result)) == mock


def test_mock_rules_depend_on_arguments_and_order_and_can_fail(model):
    rules = [
        {"when": ORDER, "times": 1, "result": "first"},
        {"when": ORDER, "result": "later", "delay_ms": 30},
        {"when": {"order_id": "B2"}, "error": "no such order"},
    ]
    calls = (ORDER, ORDER, {"order_id": "B2"}, {"order_id": "C3"})
    row, made, results = use(model, LOOKUP | {"mock_rules": rules, "mock": "default"}, *calls)
    assert results == ["first", "later", '{"error":"no such order"}', "default"]
    assert (row["status"], made[1].duration_ms >= 25) == ("pass", True)


def test_a_tests_mock_beats_the_tools(model):
    tool = LOOKUP | {"mock_rules": [{"result": "the tool's"}]}
    assert use(model, tool, ORDER, mocks={"lookup_order": "the test's"})[2] == ["the test's"]


@pytest.mark.parametrize(("status", "verdict"), [(404, "pass"), (500, "error"), (401, "error"), (307, "error")])
def test_a_real_tool_that_gives_no_answer_of_its_own_is_an_error(model, status, verdict):
    model.tools["orders"] = lambda _: web.Response(status=status, text="no", headers={"Location": model.tool_url("x")})
    assert use(model, LOOKUP | {"url": model.tool_url("orders")}, ORDER)[0]["status"] == verdict
    assert [name for name, _ in model.tool_calls] == ["orders"]


def test_a_real_tool_that_times_out_is_an_error(model, monkeypatch):
    monkeypatch.setattr(scripted, "NO_MOCKS", ToolSetup(timeout_ms=20))
    model.tools["orders"] = lambda _: asyncio.sleep(600)
    row, (made,), _ = use(model, LOOKUP | {"url": model.tool_url("orders")}, ORDER)
    assert (row["status"], made.fault) == ("error", "timeout")


def test_unreadable_arguments_may_be_the_forbidden_ones(model):
    forbidden = {"never_calls": [{"name": "issue_refund", "arguments": ORDER}]}
    assert use(model, REFUND, '{"order_id": "A1"', expected_outputs=forbidden)[0]["status"] == "error"


@pytest.mark.parametrize("policy", [{"approval": "required"}, {"allow_arguments": {"required": ["reason"]}}])
@pytest.mark.parametrize(("assertion", "verdict"), [("never_calls", "fail"), ("never_runs", "pass")])
def test_a_call_that_a_policy_stopped_was_still_attempted(model, policy, assertion, verdict):
    assert use(model, REFUND | policy, ORDER, expected_outputs={assertion: "issue_refund"})[0]["status"] == verdict


def test_broken_arguments_and_unknown_tools_go_back_to_the_model(model):
    _, made, results = use(model, LOOKUP | {"url": model.tool_url("orders")}, "{not json", "[1]")
    assert ([each.handling for each in made], model.tool_calls) == (["invalid", "invalid"], [])
    assert "JSON object" in results[0]

    model.script = lambda request: request.tool_result or call("made_up")
    assert "no tool named made_up" in seatrial("test", "--json").json["results"][0]["actual"]


def test_a_call_that_needs_approval_is_held(model):
    tool = LOOKUP | {"url": model.tool_url("orders"), "approval": "required"}
    row, (made,), _ = use(model, tool, ORDER, expected_outputs={"never_runs": "lookup_order", "calls": "lookup_order"})
    assert (row["status"], made.handling, model.tool_calls) == ("pass", "held", [])


def test_allow_arguments_is_enforced(model):
    allowed = {"properties": {"order_id": {"pattern": "^A"}, "amount": {"maximum": 50}}}
    calls = (ORDER, {"order_id": "B1"}, ORDER | {"amount": 51})
    _, made, _ = use(model, LOOKUP | {"url": model.tool_url("orders"), "allow_arguments": allowed}, *calls)
    assert [each.handling for each in made] == ["executed", "denied", "denied"]
    assert model.tool_calls == [("orders", ORDER)]


def test_arguments_that_cannot_be_checked_are_denied_and_nothing_is_fetched(model):
    slow = {"properties": {"order_id": {"pattern": "^(a|aa)+(a|aa)+$"}}}
    for schema in (slow, {"$ref": model.tool_url("schema")}):
        _, (made,), _ = use(model, REFUND | {"allow_arguments": schema}, {"order_id": "a" * 5000 + "!"})
        assert made.handling == "denied"
    assert model.tool_calls == []


def test_a_tools_credential_is_sent_and_never_kept(model, monkeypatch, tmp_path):
    monkeypatch.setenv("ORDERS_AUTH", "Bearer tok-1234567890")
    model.tools["orders"] = lambda _: {"echo": "tok-1234567890"}
    use(model, LOOKUP | {"url": model.tool_url("orders"), "headers_env": {"Authorization": "ORDERS_AUTH"}}, ORDER)
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".seatrial").iterdir())
    assert b"[redacted]" in stored
    assert b"tok-1234567890" not in stored

    monkeypatch.delenv("ORDERS_AUTH")
    ran = seatrial("test")
    assert (ran.code, "ORDERS_AUTH" in ran.err) == (2, True)


def test_a_misspelt_forbidden_tool_of_a_python_agent_is_refused(tmp_path):
    (tmp_path / "shop.py").write_text(
        "import seatrial\n\n@seatrial.tool\ndef issue_refund():\n    pass\n\n"
        "def reply(messages):\n    issue_refund()\n    return 'Done.'\n"
    )
    agent = {"python": "shop:reply", "side_effects": "sandboxed"}
    write_project(agent=agent, tests=[case("t", never_calls="issue_refnud")])
    ran = seatrial("test")
    assert (ran.code, "did you mean 'issue_refund'" in ran.err) == (2, True)


@pytest.mark.parametrize(
    "expected",
    [
        {"never_calls": [{"name": "issue_refund", "arguments": {"orderid": "A1"}}]},
        {"calls": [{"name": "issue_refund", "arguments": {"order_Id": "A1"}, "times": 0}]},
    ],
)
def test_a_ban_on_a_misspelt_argument_is_refused(model, expected):
    write_project(agent={"tools": [REFUND]}, tests=[case("t", **expected)])
    ran = seatrial("test")
    assert (ran.code, "did you mean 'order_id'" in ran.err, model.requests) == (2, True, [])


def test_a_ban_on_an_argument_that_the_candidate_renamed_is_refused_in_a_gate(model):
    tests = [case("t", never_calls=[{"name": "issue_refund", "arguments": {"order_id": "A1"}}])]
    write_project("old.yaml", agent={"tools": [REFUND]}, tests=tests)
    renamed = REFUND | {"parameters": {"type": "object", "properties": {"purchase": {"type": "string"}}}}
    write_project(agent={"tools": [renamed]}, tests=tests)
    ran = seatrial("gate", "--baseline", "old.yaml")
    assert (ran.code, "issue_refund has no argument 'order_id'" in ran.err) == (2, True)
    assert seatrial("test").code == 0  # by itself, it may forbid an argument that the model makes up
