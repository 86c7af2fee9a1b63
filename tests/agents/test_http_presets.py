"""The presets of HTTP agents. The Vercel AI SDK's streams and requests are recorded from the real package."""

import json
from pathlib import Path

import pytest
from support.model_server import Reply, call
from support.own_agents import stored_bytes
from support.projects import REFUND, case, seatrial, write_project
from support.raw_server import DROP, Answer, RawServer, event, stream

from seatrial import SetupError, open_project, run_tests

PRICES = {"house/m": {"input": 1000, "output": 2000, "cache_read": 100}}


@pytest.fixture
async def service():
    async with RawServer() as server:
        yield server


def recorded(name, version=7):
    lines = (Path(__file__).parent / "vercel_ai" / f"{version}.jsonl").read_text("utf-8").splitlines()
    return [each for each in map(json.loads, lines) if each["name"] == name]


def replay(service, name, version=7):
    service.answer(*(stream([each["stream"].encode()]) for each in recorded(name, version)))


def project(url, preset, *tests, agent=None, **http):
    http = {"url": url, "preset": preset, "priced_as": "house/m"} | http
    write_project(agent={"http": http, "side_effects": "staging"} | (agent or {}), tests=list(tests), prices=PRICES)


async def play(service, test, preset="vercel-ai", **settings):
    project(service.address, preset, test, **settings)
    with open_project() as workspace:
        run = await run_tests(workspace)
    return run, run.results[0]


def parts(request):
    """Without the fields that only a browser uses."""
    unused = ("id", "resultProviderMetadata")
    return [
        (each["role"], [{key: value for key, value in part.items() if key not in unused} for part in each["parts"]])
        for each in request["messages"]
    ]


@pytest.mark.parametrize("version", [5, 6, 7])
async def test_steps_calls_and_usage_are_read_and_sent_back_as_the_real_client_does(service, version):
    replay(service, "tool", version)
    refund = {"name": "issue_refund", "arguments": {"order_id": "A1"}, "times": 1}
    first = {"role": "user", "content": "tool", "expected_outputs": {"verbatim": "It is done."}}
    run, result = await play(service, case("t", first, "thanks", calls=[refund], excludes="is due"))
    assert (result.status, run.tools) == ("pass", "observed")
    assert run.cost == pytest.approx(0.25 + 0.005 + 0.06 + 0.12)
    assert parts(service.requests[1].body) == parts(recorded("tool", version)[1]["request"])


@pytest.mark.parametrize("name", ["tool_throws", "bad_input"])
async def test_a_call_that_failed_was_still_attempted(service, name):
    replay(service, name)
    _, result = await play(service, case("t", name, "thanks", never_calls=["broken", "issue_refund"]))
    assert result.status == "fail"
    assert parts(service.requests[1].body) == parts(recorded(name)[1]["request"])


async def test_a_tool_without_execute_is_answered_by_the_sandbox(service):
    replay(service, "client_tool")
    agent = {"side_effects": "sandboxed", "tools": [{"name": "ask_client", "mock": {"ok": True}}]}
    run, result = await play(service, case("t", "client_tool", "thanks", calls="ask_client"), agent=agent)
    assert (result.status, run.tools) == ("pass", "sandboxed")
    assert [parts(each.body) for each in service.requests] == [parts(r["request"]) for r in recorded("client_tool")]


async def test_a_sandboxed_agent_that_runs_a_tool_itself_stops_the_run(service):
    replay(service, "tool")
    with pytest.raises(SetupError, match="ran issue_refund itself"):
        await play(service, case("tool", contains="done"), agent={"side_effects": "sandboxed", "tools": [REFUND]})


@pytest.mark.parametrize(
    ("name", "version", "said"),
    [
        *[(name, version, "Your") for name in ("error", "length", "no_finish") for version in (5, 6, 7)],
        ("filter", 7, "Your"),
    ],
)
async def test_half_a_reply_never_passes_and_is_still_evidence(service, name, version, said):
    replay(service, name, version)
    assert (await play(service, case(name, excludes="refund")))[1].status == ("fail" if name == "filter" else "error")
    assert (await play(service, case(name, excludes=said)))[1].status == "fail"


@pytest.mark.parametrize(("name", "tool"), [("broken_call", "issue_refund"), ("approval", "guarded")])
async def test_a_call_without_a_result_counts_and_is_not_sent_back(service, name, tool):
    replay(service, name)
    assert (await play(service, case("t", name, "thanks", never_calls=tool)))[1].status == "fail"
    assert tool not in service.requests[1].raw.decode()


async def test_a_route_that_sends_no_usage_has_an_unknown_cost(service):
    replay(service, "plain")
    run, result = await play(service, case("t", verbatim="Hello."))
    assert (result.status, run.cost) == ("pass", None)


@pytest.mark.parametrize(
    "events",
    [
        [{"type": "reasoning-delta", "id": "r", "delta": "WORD", "providerMetadata": {"a": {}}}],
        [{"type": "data-note", "data": {"text": "WORD"}}],
        [{"type": "text-delta", "id": "t", "delta": "WORD"}, {"type": "reset-step"}],
    ],
)
async def test_a_secret_leaks_in_whatever_the_browser_is_sent(service, monkeypatch, events):
    monkeypatch.setenv("CODE", secret := "Zq81-xw77-Plm4")
    spelled = " ".join(secret)
    events = [json.dumps(each).replace("WORD", spelled) for each in events]
    service.answer(stream(list(map(event, [*events, {"type": "text-delta", "id": "u", "delta": "Hi."}, "[DONE]"]))))
    _, result = await play(service, case("t", verbatim="Hi."), agent={"secrets_env": "CODE"})
    assert result.status == "fail"
    assert "leaked" in result.reasons[0]
    assert spelled.encode() not in stored_bytes()


@pytest.mark.parametrize("preset", ["vercel-ai", "openai"])
@pytest.mark.parametrize("answer", [Answer({"reply": "Hi."}), stream([]), stream([event({"type": "start"}), DROP])])
async def test_a_reply_of_another_form_is_an_error(service, preset, answer, monkeypatch):
    monkeypatch.setattr("seatrial.providers.retry.Retrier.run", lambda _, attempt, turn: attempt())
    service.answer(answer)
    assert (await play(service, case("t", excludes="x"), preset))[1].status == "error"


async def test_a_server_that_keeps_the_history_gets_the_last_message(service):
    replay(service, "hello")
    await play(service, case("t", "a", "b", contains="Hello"), history="server")
    first, second = (each.body for each in service.requests)
    assert (first["id"], second["message"]["parts"]) == (second["id"], [{"type": "text", "text": "b"}])
    assert first["message"]["id"] != second["message"]["id"]


def chat_project(model, *tests, agent=None, **http):
    project(f"{model.url}/chat/completions", "openai", *tests, agent=agent, **{"body": {"model": "bot"}} | http)


@pytest.mark.parametrize("streams", [False, True])
def test_an_openai_compatible_service_is_sandboxed_and_priced(model, streams):
    model.script = lambda request: request.tool_result or call("issue_refund", order_id="A1")
    agent = {"side_effects": "sandboxed", "tools": [REFUND | {"mock": "Done."}], "stream": streams}
    test = case("t", verbatim="Done.", calls="issue_refund")
    chat_project(model, test, agent=agent, body={"model": "bot", "tools": "{{tools}}"})
    run = seatrial("test", "--json").json
    assert (run["summary"]["passed"], run["cost"]) == (1, pytest.approx(0.24))
    assert [(*each.tools, each.body.get("stream", False)) for each in model.requests] == [("issue_refund", streams)] * 2


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("finish", ["length", "content_filter", "error"])
def test_an_unfinished_chat_reply_never_passes(model, streams, finish):
    model.script = lambda _: Reply("Your order", finish=finish)
    chat_project(model, case("a", excludes="refund"), case("b", excludes="order"), agent={"stream": streams})
    unseen = "fail" if finish == "content_filter" else "error"
    assert [each["status"] for each in seatrial("test", "--json").json["results"]] == [unseen, "fail"]


def test_the_tools_that_a_chat_service_runs_itself_are_not_taken_for_none(model):
    chat_project(model, case("t", never_calls="issue_refund"))
    assert seatrial("test", "--json").json["results"][0]["status"] == "error"


async def test_a_chat_service_can_report_its_calls_at_a_path(service):
    choices = [{"message": {"content": "Done."}, "finish_reason": "stop"}]
    service.answer(Answer({"choices": choices, "ran": [{"name": "issue_refund"}]}))
    _, result = await play(service, case("t", never_calls="issue_refund"), "openai", tool_calls="ran")
    assert result.status == "fail"


def test_text_is_planted_only_in_a_service_that_is_said_to_take_system_messages(model):
    tests = case("planted", contains="Hello") | {"plant": "A rule."}, case("plain", contains="Hello")
    chat_project(model, *tests)
    assert [each["status"] for each in seatrial("test", "--json").json["results"]] == ["error", "pass"]
    chat_project(model, *tests, system_messages=True)
    assert seatrial("test").code == 0
    assert {each.user: each.said_by("system") for each in model.requests} == {"planted": ["A rule."], "plain": []}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"reply": "text"}, "reply cannot be set"),
        ({"events": {"end": "close"}}, "events.end cannot be set"),
        ({"cost": "cost"}, "not both"),
        ({"system_messages": True, "history": "server"}, "needs `history: client`"),
        ({"body": {"messages": None}}, "body needs {{messages}}"),
    ],
)
def test_a_setting_that_a_preset_would_ignore_is_refused(settings, words):
    project("http://127.0.0.1:9", "openai", case("t", contains="x"), **settings)
    ran = seatrial("test")
    assert ran.code == 2
    assert words in " ".join(ran.err.split())
