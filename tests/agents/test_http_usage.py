"""What an HTTP agent's replies cost. A figure that is not known is never zero."""

import asyncio

import pytest
from support.own_agents import stored_bytes
from support.projects import case, seatrial, write_project
from support.raw_server import Answer, RawServer, event, stream

from seatrial.agents.http.usage import usage_in
from seatrial.core.patterns import FROM_STORE
from seatrial.core.transcript import Usage
from seatrial.spec.own_agent import HttpAgent

PRICED = {"usage": "meta.usage", "priced_as": "house/m"}


@pytest.fixture
async def service():
    async with RawServer() as server:
        yield server


def counts(given, made=0):
    return {"meta": {"usage": {"input_tokens": given, "output_tokens": made}}}


def project(service, file="seatrial.yaml", tests=1, **http):
    agent = {"http": {"url": f"{service.address}/{file}"} | http, "side_effects": "staging"}
    cases = [case(f"t{n}", contains="Hi") for n in range(tests)]
    prices = {"house/m": {"input": 1000, "output": 2000}, "house/free": {"input": 0, "output": 0}}
    gate = {"p95_regression_threshold": 100}
    write_project(file, agent=agent, tests=cases, prices=prices, red_team={"enabled": False}, gate=gate)


async def command(*arguments):
    return await asyncio.to_thread(seatrial, *arguments, "--json")


@pytest.mark.parametrize(
    "record",
    [
        {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 40, "output_tokens": 10, "cache_read_input_tokens": 60, "cache_creation": {}},
        {"input_tokens": 100, "output_tokens": 10, "input_token_details": {"cache_read": 60}},
        {"input_tokens": 100, "output_tokens": 10, "cache_read_tokens": 60, "details": {}},
        {"inputTokens": 40, "outputTokens": 10, "cacheReadInputTokens": 60},
        {"promptTokenCount": 100, "candidatesTokenCount": 10, "cachedContentTokenCount": 60},
        [{"inputTokens": 30, "outputTokens": 4}, {"inputTokens": 70, "outputTokens": 6, "cachedInputTokens": 60}],
    ],
)
def test_each_form_of_counts_gives_the_same_usage(record):
    assert usage_in(record) == Usage(100, 10, 60)


@pytest.mark.parametrize(
    ("answer", "settings", "cost"),
    [
        (counts(100, 10), PRICED, 0.12),
        (counts(1000, 100), PRICED | {"priced_as": "openai/gpt-4o"}, 0.0035),
        (counts(1000, 100), PRICED | {"priced_as": "nobody/gpt-4o"}, None),
        (counts(100, 10), {"usage": "meta.usage"}, None),
        ({"usd": 0.5}, {"cost": "usd"}, 0.5),
        ({}, {"cost": "usd"}, None),
        ({}, PRICED, None),
        (counts(0, 0), PRICED, None),
        (counts(-5, 3), PRICED, None),
        (counts(100, None), PRICED, None),
        ([counts(100, 1), counts(100, 10)], PRICED, 0.12),
        ([counts(100, 10), counts(200, 20), counts(300, 30) | {"type": "[DONE]"}], PRICED, 0.36),
        ([counts(100, 10), counts(200, 20)], PRICED | {"events": {"usage": "sum"}}, 0.36),
        ([counts(100, 10), counts(200, None)], PRICED | {"events": {"usage": "sum"}}, None),
        ([counts(100, 10), counts(300, 30)], PRICED | {"events": {"usage": "last"}}, 0.36),
    ],
)
async def test_the_cost_is_right_or_unknown(service, answer, settings, cost):
    whole = isinstance(answer, dict)
    service.answer(
        Answer({"reply": "Hi"} | answer) if whole else stream(map(event, [{"reply": "Hi"}, *answer, "[DONE]"]))
    )
    project(service, **settings)
    ran = await command("test")
    assert (ran.code, ran.json["cost"]) == (0, cost and pytest.approx(cost))


@pytest.mark.parametrize(
    ("events", "settings", "words"),
    [
        ([counts(100)], {"usage": "usage"}, "token counts at 'meta.usage'"),
        ([counts(100)], {"usage": "meta.usage.input_tokens"}, "must lead to the counts"),
        ([{"usage": {"total": 5}}], {"usage": "usage"}, "(it has total)"),
        ([{"usd": "$1"}], {"cost": "usd"}, "number of dollars"),
        ([counts(100), counts(200)], PRICED, "http.events.usage"),
        ([{"usd": 1}, {"usd": 1}], {"cost": "usd"}, "http.events.usage"),
    ],
)
async def test_a_path_that_does_not_fit_is_an_error_that_says_why(service, events, settings, words):
    service.answer(stream([event(each) for each in [{"reply": "Hi"}, *events, "[DONE]"]]))
    project(service, **settings)
    (result,) = (await command("test")).json["results"]
    assert result["status"] == "error"
    assert words in result["reasons"][0]


@pytest.mark.parametrize(("more", "played"), [(counts(100), 3), ({}, 1)])
async def test_the_cost_limit_stops_the_run(service, more, played):
    service.answer(Answer({"reply": "Hi"} | more))
    project(service, tests=10, **PRICED)
    assert (await command("test", "--max-cost", 0.25, "--concurrency", 1)).code == 3
    assert len(service.requests) == played


async def test_a_cost_limit_without_a_price_says_what_to_set(service):
    project(service, usage="meta.usage")
    ran = await command("test", "--max-cost", 1)
    assert (ran.code, service.requests) == (2, [])
    assert "http.priced_as" in ran.err


@pytest.mark.parametrize(
    ("tokens", "settings", "decision"),
    [
        (100, PRICED, "pass"),
        (300, PRICED, "block"),
        (300, PRICED | {"priced_as": "house/free"}, "block"),
        (100, {"usage": "meta.usage"}, "block"),
        (100, {}, "block"),
        (0, PRICED, "block"),
    ],
)
async def test_a_candidate_cannot_escape_the_cost_check(service, tokens, settings, decision):
    service.script = lambda request: Answer({"reply": "Hi"} | counts(100 if "old" in request.target else tokens))
    project(service, "old.yaml", 15, **PRICED)
    project(service, tests=15, **settings)
    report = (await command("gate", "--baseline", "old.yaml")).json
    assert (report["decision"], [each["check"] for each in report["blockers"]]) == (
        decision,
        ["cost"] * (decision != "pass"),
    )


async def test_a_credential_in_the_body_is_refused_and_comes_from_a_variable_instead(service, monkeypatch):
    key = "tok-4821-abcdef"
    body = {"messages": "{{messages}}", "auth": {"user": "ann", "session_key": "user-1-{{conversation_id}}"}}
    project(service, body=body | {"auth": {"token": key}})
    ran = await command("test")
    assert (ran.code, "body_env" in ran.out + ran.err, key in ran.out + ran.err) == (2, True, False)
    assert HttpAgent.model_validate({"url": service.address, "body": body | {"token": key}}, context=FROM_STORE)

    monkeypatch.setenv("SHOP", key)
    service.script = lambda request: Answer({"reply": "Hi"})
    project(service, body=body, body_env={"auth.token": "SHOP"})
    assert (await command("test")).code == 0
    assert service.requests[0].body["auth"].items() >= {"user": "ann", "token": key}.items()
    assert key.encode() not in stored_bytes()
