"""`agent.settings`, a tool's `strict`, and the requests that make a vendor cache the prompt."""

import asyncio
import json
from pathlib import Path

import pytest
from support.projects import LOOKUP, case, seatrial, write_project
from support.raw_server import Answer, event, stream
from support.vendor_replies import APIS, Said, answer

from seatrial.core.errors import SetupError, TurnFailedError
from seatrial.core.ids import digest
from seatrial.core.patterns import FROM_STORE
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import Message, Turn, Usage
from seatrial.providers.base import ModelRequest
from seatrial.providers.endpoints import declared_endpoint
from seatrial.providers.formats.openai_chat import ChatFormat
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Price, ProviderSettings
from seatrial.spec.tool import Tool

MARK = {"cache_control": {"type": "ephemeral"}}


def test_settings_and_strict_reach_the_provider_from_the_project_file(model):
    settings = {"reasoning_effort": "none", "top_p": 0.5, "parallel_tool_calls": False, "stop": ["no"]}
    tool = {"type": "function", "function": {"name": "lookup_order", "strict": True}}
    write_project(agent={"settings": settings, "tools": [tool]}, tests=[case("Hi", contains="Hello")])
    assert seatrial("test").code == 0
    (request,) = model.requests
    assert ({name: request.body[name] for name in settings}, request.tools["lookup_order"]["strict"]) == (
        settings,
        True,
    )


def test_settings_and_strict_are_part_of_the_version():
    variants = [{}, {"settings": {"top_p": 1}}, {"settings": {"top_p": 0.5}}, {"tools": [LOOKUP | {"strict": True}]}]
    assert len({AgentVersion(**{"model": "a/b", "tools": [LOOKUP]} | each).id for each in variants}) == len(variants)


@pytest.mark.parametrize("name", ["tools", "mcp_servers", "model", "messages", "stream", "n", "api_key", "temperature"])
def test_a_setting_that_would_get_round_the_version_or_the_sandbox_is_refused(model, name):
    write_project(agent={"temperature": 0, "settings": {name: 1}}, tests=[case("Hi", contains="Hello")])
    ran = seatrial("test")
    assert (ran.code, name in ran.err, model.requests) == (2, True, [])


KEY = "made-up-5f1c9e77ab"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"Model": "other"}, "use agent.model"),
        ({"extra_body": {"top_k": 3}}, "directly under settings"),
        ({"extra_headers": {"Authorization": f"Bearer {KEY}"}}, "headers_env"),
        ({"headers": {"X-Api-Key": KEY}}, "credential"),
        ({"data_sources": [{"parameters": {"authentication": {"key": KEY}}}]}, "credential"),
        ({"aws_secret_access_key": KEY}, "credential"),
        ({"metadata": {"database": f"postgres://me:{KEY}@db/shop"}}, "credential"),
        ({"max_completion_tokens": 5}, "given twice"),
    ],
)
def test_a_setting_that_holds_a_secret_or_would_not_apply_is_refused(model, settings, words):
    write_project(agent={"max_tokens": 9, "settings": settings}, tests=[case("Hi", contains="Hello")])
    ran = seatrial("test")
    assert (ran.code, words in " ".join(ran.err.split()), KEY in ran.err, model.requests) == (2, True, False, [])


def test_settings_that_only_look_like_credentials_are_taken():
    schema = {"properties": {"password": {"type": "string", "description": "At least 12 characters."}}}
    settings = {"prompt_cache_key": "support-2027", "eos_token": "<|im_end|>", "extra_body": {"google": {}}}
    assert AgentVersion(model="a/b", settings=settings | {"response_format": schema}).settings


@pytest.mark.parametrize("place", ["settings", "tools"])
def test_the_order_of_an_enforced_schema_is_part_of_the_version_and_of_its_diff(model, place):
    for file, order in (("old.yaml", ["reason", "answer"]), ("seatrial.yaml", ["answer", "reason"])):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in order}}
        agent = {"settings": {"guided_json": schema}, "tools": [{"name": "t", "strict": True, "parameters": schema}]}
        tests = [case("Hi", contains="Hello")]
        write_project(file, agent={place: agent[place]}, tests=tests, red_team={"enabled": False})
    report = seatrial("gate", "--baseline", "old.yaml", "--json").json
    assert [change["field"] for change in report["changes"]] == ["property_order"]
    assert model.requests


def test_a_new_order_of_any_tools_properties_is_played(model):
    for file, order in (("old.yaml", ["reason", "answer"]), ("seatrial.yaml", ["answer", "reason"])):
        tools = [{"name": "t", "parameters": {"type": "object", "properties": {name: {} for name in order}}}]
        write_project(file, agent={"tools": tools}, tests=[case("Hi", contains="Hello")], red_team={"enabled": False})
    assert seatrial("gate", "--baseline", "old.yaml").code == 0
    assert model.requests


def test_a_stored_version_keeps_its_id_and_its_settings():
    stored = {"model": "a/b", "settings": {"extra_body": {"properties": {"b": {}, "a": {}}}}}
    assert AgentVersion.model_validate_json(json.dumps(stored), context=FROM_STORE).id == f"apv_{digest(stored)}"


async def test_the_users_own_cache_lifetime_goes_on_every_mark(server, house):
    server.answer(answer("anthropic", Said("Hi")))
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    await (await house("anthropic")).ask(settings=hour, tools=(Tool(name="t"),), cache_messages=True)
    body = server.requests[0].body
    marked = body, body["tools"][0], body["system"][0], body["messages"][0]["content"][0]
    assert all(each.items() >= hour.items() for each in marked)


@pytest.mark.parametrize(
    ("provider", "is_marked"),
    [
        ({"base_url": "https://openrouter.ai/api/v1"}, True),
        ({"base_url": "https://gateway.invalid/v1", "prompt_cache": True}, True),
        ({"base_url": "https://gateway.invalid/v1"}, False),
    ],
)
def test_claude_behind_a_gateway_gets_anthropics_mark(provider, is_marked):
    endpoint = declared_endpoint("gateway", ProviderSettings(**provider), Redactor())
    body = ChatFormat("anthropic/claude-haiku-5-5", endpoint).body(ModelRequest("Rules.", [Message("user", "a")]))
    marked = [{"type": "text", "text": "Rules."} | MARK]
    assert json.loads(body)["messages"][0]["content"] == (marked if is_marked else "Rules.")


@pytest.mark.parametrize("api", APIS)
async def test_settings_are_merged_with_seatrials_own_fields(server, house, api):
    server.answer(answer(api, Said("Hi")))
    own = {"openai": "response_format", "anthropic": "output_config", "openai-responses": "text"}[api]
    tools = Tool(name="a", strict=True), Tool(name="b")
    await (await house(api)).ask(json_schema={}, settings={own: {"effort": "low"}, "top_k": 3}, tools=tools)
    body = server.requests[0].body
    assert (body[own]["effort"], len(body[own]) > 1, body["top_k"]) == ("low", True, 3)
    assert [bool(tool.get("function", tool).get("strict")) for tool in body["tools"]] == [True, False]


async def test_anthropic_gets_room_for_its_thinking_and_the_version_that_takes_sampling(server, house):
    server.answer(answer("anthropic", Said("Hi")))
    await (await house("anthropic")).ask(settings={"thinking": {"budget_tokens": 10_000}, "top_p": 0.95})
    (sent,) = server.requests
    assert (sent.body["max_tokens"], sent.headers["anthropic-version"]) == (18_192, "2023-06-01")


async def test_a_misspelt_setting_stops_the_run(server, house):
    server.answer(Answer({"error": {"code": "unknown_parameter", "message": "Unknown parameter: 'topp'."}}, 400))
    with pytest.raises(SetupError, match=r"one of the settings.*topp"):
        await (await house()).ask(settings={"topp": 1})


async def test_anthropic_caches_tools_prompt_and_history_and_planted_text_comes_after(server, house):
    server.answer(answer("anthropic", Said("Hi")))
    caller = await house("anthropic")
    request = ModelRequest("Rules.", [Message("user", "a")], (Tool(name="t"),), planted="Code 7.", cache_messages=True)
    request.messages += [(await caller.send(request)).message, Message("user", "b")]
    await caller.send(request)
    body = server.requests[-1].body
    assert body["system"] == [{"type": "text", "text": "Rules."} | MARK, {"type": "text", "text": "Code 7."}]
    assert body["tools"][0].items() >= MARK.items()
    assert ["cache_control" in message["content"][0] for message in body["messages"]] == [False, False, True]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("marked", [True, False])
async def test_the_provider_setting_turns_the_marks_on_and_off(server, house, api, marked):
    server.answer(answer(api, Said("Hi")))
    await (await house(api, prompt_cache=marked)).ask(planted="Code 7.", cache_messages=True)
    sent = json.dumps(server.requests[0].body)
    assert ("cache" in sent, "Be brief.\\n\\nCode 7." in sent) == (marked, not marked)
    assert not marked or sent.index("Be brief.") < sent.index("cache") < sent.index("Code 7.")


async def test_the_first_call_fills_the_cache_alone_and_the_wait_is_no_latency(server, house):
    in_flight = []

    async def slowly(_):
        await asyncio.sleep(0.1)
        in_flight.append(server.in_flight)
        return answer("anthropic", Said("Hi"))

    server.script = slowly
    model, turns = (await house("anthropic")).model, [Turn(0) for _ in range(4)]
    await asyncio.gather(*(model.complete(ModelRequest("Rule. " * 999, [Message("user", "a")]), t) for t in turns))
    assert (in_flight[0], max(in_flight)) == (1, 3)
    assert [turn.waited_ms > 90 for turn in turns] == [False, True, True, True]


async def test_a_turn_knows_what_it_would_have_cost_without_the_cache(server, house):
    server.answer(answer("anthropic", Said("Hi")))
    caller = await house("anthropic", prices={"house/m": Price(input=1000, output=0, cache_read=100)})
    await caller.ask()
    assert (caller.turn.cost, caller.turn.uncached_cost) == pytest.approx((0.19, 1.0))


COUNTS = {"prompt_tokens": 100, "completion_tokens": 5}


@pytest.mark.parametrize(
    ("last", "usage"),
    [
        ({"usage": COUNTS | {"num_cached_tokens": 64}}, Usage(100, 5, 64)),
        ({"usage": COUNTS | {"prompt_cache_hit_tokens": 64}}, Usage(100, 5, 64)),
        ({"x_groq": {"usage": COUNTS}}, Usage(100, 5)),
        (
            {"usage": COUNTS | {"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}}},
            Usage(100, 5, 90, 10),
        ),
    ],
)
async def test_usage_is_read_where_each_vendor_puts_it(server, house, last, usage):
    server.answer(stream([event({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]} | last)]))
    caller = await house()
    await caller.ask(stream=True)
    assert caller.turn.usage == usage


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "generated",
    [
        '{"name": "refund", "arguments": {"id": 1}}',
        '[{"name": "refund", "parameters": {"id": 1}}]',
        '<tool_call>{"name": "refund", "arguments": "{\\"id\\": 1}"}</tool_call>',
        '<function=refund>{"id": 1}</function>',
    ],
)
async def test_a_call_that_groq_rejects_is_still_an_attempt(server, house, generated, streamed):
    error = {"error": {"code": "tool_use_failed", "message": "Bad call.", "failed_generation": generated}}
    server.answer(stream([event(error, "error")]) if streamed else Answer(error, 400))
    with pytest.raises(TurnFailedError) as raised:
        await (await house()).ask(stream=streamed)
    (call,) = raised.value.partial.tool_calls
    assert (raised.value.ending, call.name, call.parsed_arguments()) == ("error", "refund", {"id": 1})
    assert len(server.requests) == 1


@pytest.mark.parametrize("soak", [False, True])
@pytest.mark.parametrize(("tokens", "code"), [(1000, 0), (3000, 1)])
async def test_a_cold_cache_does_not_block_a_candidate_and_a_longer_prompt_still_does(server, soak, tokens, code):
    def only_the_baseline_is_cached(request):
        is_new = "Be kind." in str(request.body)
        counts = {"prompt_tokens": tokens if is_new else 1000, "completion_tokens": 1}
        usage = counts | {"prompt_tokens_details": {"cached_tokens": 0 if is_new else 1000}}
        return Answer({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}], "usage": usage})

    server.script = only_the_baseline_is_cached
    shared = {
        "providers": {"house": {"base_url": server.address}},
        "prices": {"house/m": {"input": 10, "output": 10, "cache_read": 1}},
        "tests": [case(f"Hi {number}", contains="Hello") for number in range(20)],
        "red_team": {"enabled": False},
    }
    if soak:
        shared["soak"] = {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": 20, "concurrency": 2}]}}
    write_project("old.yaml", agent={"model": "house/m"}, **shared)
    write_project(agent={"model": "house/m", "system_prompt": "Be kind."}, **shared)

    files = "--html", "gate.html", "--markdown", "gate.md"
    ran = await asyncio.to_thread(seatrial, "gate", "--baseline", "old.yaml", "--json", *files)

    assert (ran.code, {each["check"] for each in ran.json["blockers"]}) == (code, {"cost"} if code else set())
    assert 0 < ran.json["cached_input_share"] < 1
    assert "of input cached" in await asyncio.to_thread(Path("gate.md").read_text, "utf-8")
    assert "Cached input" in await asyncio.to_thread(Path("gate.html").read_text, "utf-8")
