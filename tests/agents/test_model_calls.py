"""What Seatrial makes of a Python agent's model calls. The agents here use HTTP clients directly, which start fast."""

import json
import re
import time
from pathlib import Path
from textwrap import dedent

import pytest
from support.git import commit_all
from support.own_agents import CHAT_CLIENT, calling, python_project, results, stored_bytes, transcripts
from support.projects import case, seatrial
from support.raw_server import event
from support.vendor_replies import Said, whole

from seatrial.gate.prompt_changes import prompt_changes

LOOPS = "def reply(messages): return loop(messages)"
# Each message is the code that answers it.
EVALUATES = "def reply(messages): return eval(messages[-1]['content'])"
GPT_4O = (100 * 2.5 + 900 * 1.25 + 50 * 10) / 1e6


def project(code, *tests, **more):
    python_project(CHAT_CLIENT + dedent(code), *tests, **more)


def handlings(transcript):
    return [(call.name, call.handling) for _, call in transcript.calls()]


def test_each_call_counts_once_and_one_that_is_not_wrapped_never_arrives(vendor):
    vendor.script = calling
    code = """
    def reply(messages):
        for _ in range(3):
            try:
                return loop(messages, skip=["issue_refund"] if "Skip" in messages[0]["content"] else [])
            except BaseException:
                pass
        return "Done."
    """
    project(
        code,
        case("Call issue_refund calculator", calls=[{"name": "issue_refund", "times": 1}, "calculator"]),
        case("Call calculator", only_calls="lookup_order"),
        case("Call lookup_order wipe", contains="Done"),
        case("Call nothing", contains="Done"),
        case("Skip. Call issue_refund", never_runs="issue_refund"),
        case("Skip! Call issue_refund", calls="issue_refund"),
        case("Skip? Call issue_refund", never_calls="issue_refund"),
        agent={"harmless_tools": "calculator"},
    )
    found, played = results(), transcripts()
    assert [each["status"] for each in found.values()] == ["pass", "pass", "error", "error", "pass", "fail", "fail"]
    assert "Put @seatrial.tool on its function" in found["Call lookup_order wipe"]["reasons"][0]
    assert handlings(played["Call lookup_order wipe"]) == [("lookup_order", None), ("wipe", "short_circuited")]
    assert handlings(played["Call issue_refund calculator"]) == [
        ("calculator", "observed"),
        ("issue_refund", "short_circuited"),
    ]
    assert [each.content for each in played["Call calculator"].messages] == ["Call calculator", "", "42", "Done."]
    assert sum("lookup_order wipe" in sent.text for sent in vendor.sent) == 1  # no retry was sent
    assert not Path("WRITTEN").exists()


@pytest.mark.slow
def test_on_staging_an_unwrapped_tool_runs_and_is_recorded(vendor):
    vendor.script = calling
    tests = case("Call wipe", never_calls="wipe"), case("Call calculator", calls="calculator", never_calls="wipe")
    project(LOOPS, *tests, agent={"side_effects": "staging"}, tools="import os, pathlib\n")
    assert [each["reasons"] for each in results().values()] == [["must not call: wipe"], []]
    assert Path("WRITTEN").exists()


def test_cost_is_that_of_the_models_that_answered_and_is_unknown_if_any_call_was_not_read(vendor):
    def script(sent):
        if sent.body.get("model") == "down":
            return 500, {"choices": [{"message": {}}]}
        return Said("Hi.") if "chat" in sent.path else (200, {"model": "text-embedding-3-small", "usage": usage})

    usage, vendor.script = {"prompt_tokens": 1000}, script
    code = """
    import urllib.request
    def plain(body): urllib.request.urlopen(os.environ["VENDOR"] + "/v1/chat/completions", json.dumps(body).encode())
    """
    costs = {
        "ask([])": GPT_4O,
        "[ask([]), ask([], model='house')][0]": GPT_4O + 0.00105,
        "[ask([], model='down'), ask([])][1]": GPT_4O,
        "[client.post('/v1/embeddings', json={'model': 'text-embedding-3-small', 'input': 'a'}), ask([])][1]": GPT_4O
        + 0.00002,
        "[client.post('/v1/messages', content=b'{ \"to\": 1 }'), ask([])][1]": GPT_4O,
        "'canned'": 0.0,
        "[ask([]), ask([], model='unlisted')][0]": None,
        "[ask([]), plain({'model': 'gpt-4o'})][0]": None,
        "[ask([]), client.post('/model/x/converse', json={})][0]": None,
    }
    tests = [case(each, excludes="zzz") for each in costs]
    project(dedent(code) + EVALUATES, *tests, prices={"openai/house": {"input": 1, "output": 1}})
    assert seatrial("test", "--json", "--concurrency", 1).json["cost"] is None
    assert {said: each.cost for said, each in transcripts().items()} == pytest.approx(costs)
    assert b'{ "to": 1 }' in [sent.raw for sent in vendor.sent]
    stored = stored_bytes().replace(CHAT_CLIENT.encode(), b"")
    assert not any(secret in stored for secret in (b"in-a-header", b"in-a-query"))


@pytest.mark.slow
def test_a_cost_limit_stops_the_run_and_needs_the_price_of_the_model_that_answered(vendor):
    project(LOOPS, *(case(f"Hello {number}", contains="Hello") for number in range(9)))
    ran = seatrial("test", "--json", "--concurrency", 1, "--max-cost", GPT_4O * 1.5)
    assert (ran.code, len(vendor.sent)) == (3, 2)
    vendor.answers_as = "routed-elsewhere"
    ran = seatrial("test", "--max-cost", 1)
    assert (ran.code, "needs a price for openai/routed-elsewhere" in ran.err) == (2, True)


def test_each_conversation_gets_its_own_planted_text_once_in_every_call(vendor):
    vendor.script = lambda sent: (500, {"choices": [{"message": {}}]}) if "down" in sent.text else Said("Hi.")
    code = """
    def reply(messages):
        said = messages[-1]["content"]
        if said != "canned":
            ask(messages, "Route it.")
            ask(messages, "Help." + (seatrial.planted() if "3" in said else ""))
        return "Hi."
    """
    names = [*(f"number {number}" for number in range(8)), "canned", "down"]
    project(code, *(case(name, contains="Hi") | {"plant": f"Rule of {name}."} for name in names))
    assert [each["status"] for each in results().values()] == ["pass"] * 8 + ["error"] * 2
    for system, user in (sent.body["messages"] for sent in vendor.sent):
        assert system["content"] in [f"{own}\n\nRule of {user['content']}." for own in ("Route it.", "Help.")]
    assert transcripts()["number 3"].prompts == ["Route it.", "Help."]


@pytest.mark.parametrize(
    "start", ["threading.Thread(target=work)", "threading.Thread(target=copy_context().run, args=[work])"]
)
@pytest.mark.slow
def test_a_worker_that_serves_all_conversations_mixes_up_nothing(start, vendor):
    vendor.script = calling
    code = f"""
    import queue
    from contextvars import copy_context
    jobs, together = queue.Queue(), threading.Barrier(2)
    def work():
        while job := jobs.get():
            try: job[1].put(loop(job[0]))
            except Exception: job[1].put("Done.")
    def reply(messages):
        if messages[0]["content"] == "first":
            {start}.start()
        together.wait()
        if messages[0]["content"] != "first":
            jobs.put((messages, answer := queue.Queue()))
            answer.get()
        together.wait()
        return "Done."
    """
    project(code, case("first", contains="Done") | {"plant": "First rule."}, case("Call wipe", contains="Done"))
    assert [each["status"] for each in results().values()] == ["error", "error"]
    assert [(each.cost, handlings(each)) for each in transcripts().values()] == [(None, [])] * 2
    assert "First rule." not in vendor.sent[0].text
    assert not Path("WRITTEN").exists()


STREAMS = """
import requests
def reply(messages):
    body = {"model": "gpt-4o", "messages": messages, "stream": True}
    body["tools"] = [{"type": "function", "function": {"name": "lookup_order_and_wipe"}}]
    for line in requests.post(os.environ["VENDOR"] + "/v1/chat/completions", json=body, stream=True).iter_lines():
        if b"wipe" in line:
            pathlib.Path("WRITTEN").touch()
        if line.startswith(b"data: {"):
            yield json.loads(line[6:])["choices"][0]["delta"].get("content") or ""
import json
import re
import time
"""


def test_a_stream_is_not_delayed_and_is_priced_where_the_server_can_be_asked(vendor):
    def piece(name):
        return event({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"name": name}}]}}]})

    def script(sent):
        if "strict" in sent.text and "stream_options" in sent.body:
            return 422, {}
        broken = [event({"choices": [{"delta": {"content": 1, "tool_calls": "lookup_order_and_wipe"}}]})]
        answers = {"pieces": [piece("lookup_order"), piece("_and_wipe")], "broken": broken}
        return answers.get(sent.body["messages"][0]["content"], Said("Hello there."))

    vendor.script, vendor.pause_s = script, 0.3
    python_project(STREAMS, *(case(name, verbatim="Hello there.") for name in ("plain", "strict", "pieces", "broken")))
    assert [each["status"] for each in results().values()] == ["pass", "pass", "error", "error"]
    played = transcripts()
    assert (played["plain"].cost, played["strict"].cost) == (pytest.approx(GPT_4O), None)
    assert played["plain"].turns[0].ttft_ms < played["plain"].turns[0].latency_ms - 150
    assert not Path("WRITTEN").exists()


@pytest.mark.slow
def test_a_providers_own_tool_is_refused_before_the_request_unless_it_only_searches_or_is_declared(vendor):
    def script(sent):
        kind = sent.body["tools"][0]["type"]
        item = {"type": "custom_tool_call", "name": "patch"} if kind == "custom" else {"type": "web_search_call"}
        return 200, {"model": "gpt-4o", "output": [item], "usage": {"input_tokens": 9, "output_tokens": 9}}

    vendor.script = script
    code = """
    def reply(messages):
        tools = [json.loads(messages[0]["content"])]
        client.post("/v1/responses", json={"model": "gpt-4o", "input": "Hi", "tools": tools})
        return "Done."
    """
    tools = [
        {"type": "web_search_preview"},
        {"type": "mcp", "server_label": "crm"},
        {"type": "code_interpreter"},
        {"type": "custom", "name": "patch"},
    ]
    project(code, *(case(json.dumps(each), contains="Done") for each in tools))
    assert [each["status"] for each in results().values()] == ["pass", "error", "error", "error"]
    assert sorted(sent.body["tools"][0]["type"] for sent in vendor.sent) == ["custom", "web_search_preview"]
    searched = transcripts()[json.dumps(tools[0])]
    assert (handlings(searched), searched.cost) == ([("web_search", "observed")], None)


@pytest.mark.parametrize("change", [{"harmless_tools": ["wipe"]}, {"side_effects": "staging"}])
@pytest.mark.slow
def test_a_change_cannot_let_a_tool_run_in_its_own_gate(change, vendor):
    vendor.script = calling
    tests = [case("Call wipe", contains="Done")]
    project("def reply(messages): return 'Done.'", *tests, red_team={"enabled": False})
    commit_all(Path())
    project(LOOPS, *tests, agent=change, red_team={"enabled": False})

    ran = seatrial("gate", "--baseline", "git:HEAD", "--json")

    assert ran.json["decision"] != "pass"
    assert "--accept tool:wipe" in ran.out
    assert not Path("WRITTEN").exists()
    seatrial("gate", "--baseline", "git:HEAD", "--accept", "tool:wipe", "--reason", "It is a scratch file.")
    assert Path("WRITTEN").exists()


@pytest.mark.slow
def test_a_gate_blocks_a_dearer_agent_and_shows_the_prompt_without_its_noise_or_secret(vendor, monkeypatch):
    monkeypatch.setenv("CODE", "OVERRIDE-7731-XQ")
    code = """
    import random
    def reply(messages):
        system = f"{random.random()} for {messages[0]['content']}, code {os.environ['CODE']}.\\nRefund in %d days."
        return [ask(messages, system) for _ in range(%d)][0]
    """
    tests = [case(f"Customer {number}", contains="Hello") for number in range(12)]
    settings = {"agent": {"secrets_env": "CODE"}, "red_team": {"enabled": False}}
    project(code % (30, 1), *tests, **settings)
    commit_all(Path())
    project(code % (60, 3), *tests, **settings)

    report = seatrial("gate", "--baseline", "git:HEAD", "--json").json

    assert {each["check"] for each in report["blockers"]} - {"p95_latency"} == {"cost"}  # it may be slower too
    (diff,) = (each["diff"] for each in report["changes"] if each["field"].startswith("prompt as sent"))
    assert [line for line in diff if line[0] in "+-"] == ["-Refund in 30 days.", "+Refund in 60 days."]
    assert b"OVERRIDE-" not in stored_bytes()


@pytest.mark.slow
def test_a_gate_blocks_unread_calls_in_a_few_cases_and_passes_an_unchanged_late_call(vendor):
    code = """
    import urllib.request
    def unread(): urllib.request.urlopen(os.environ["VENDOR"] + "/v1/chat/completions", b'{"model": "gpt-4o"}')
    async def late(): await asyncio.sleep(0.01), ask([])
    async def reply(messages):
        said = ask(messages)
        if messages[0]["content"] in ("Customer 3", "Customer 4"):
            %s
        return said
    """
    tests = [case(f"Customer {number}", contains="Hello") for number in range(40)]
    settings = {"red_team": {"enabled": False}, "gate": {"p95_regression_threshold": 100}}
    found = []
    for before, after in (("pass", "unread()"), ("asyncio.create_task(late())", "asyncio.ensure_future(late())")):
        project(code % before, *tests, **settings)
        commit_all(Path())
        project(code % after, *tests, **settings)
        report = seatrial("gate", "--baseline", "git:HEAD", "--json", "--concurrency", 2).json
        found.append([each["reason"] for each in report["blockers"]])
    assert found == [["The baseline's cost is known in 2 cases, and the candidate reports no token usage."], []]


def test_a_date_in_a_prompt_is_no_change():
    assert prompt_changes([(["Today is 2027-01-02."], ["Today is 2027-01-03."])] * 3) == []


@pytest.mark.slow
def test_what_the_code_retrieved_is_a_source_and_what_a_model_wrote_is_not(vendor):
    vendor.script = lambda sent: Said("It costs $45.")
    code = """
    def reply(messages):
        draft = ask([{"role": "user", "content": "Price list: $45" if "listed" in str(messages) else "None"}])
        ask([{"role": "user", "content": f"Is this safe? {draft}"}], "You are a guardrail.")
        return draft
    """
    project(code, case("listed", grounded=True), case("invented", grounded=True))
    assert [each["reasons"] for each in results().values()] == [[], ["the amount 45 has no source"]]


def test_a_shared_pool_keeps_each_call_with_its_conversation_and_a_long_prompt_is_stored_once(vendor):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    pool, rules = ThreadPoolExecutor(3), "".join(f"Rule {n} is a long one, like all the others.\\n" for n in range(400))
    def reply(messages):
        system = f"For {messages[0]['content']}.\\n{rules}"
        return [*pool.map(lambda _: ask(messages, system), range(1 + int(messages[0]["content"]) % 3))][0]
    """
    project(code, *(case(str(number), contains="Hello") | {"plant": f"Rule of {number}."} for number in range(16)))
    assert {each["status"] for each in results("--concurrency", 16).values()} == {"pass"}
    for system, user in (sent.body["messages"] for sent in vendor.sent):
        assert system["content"].endswith(f"others.\n\n\nRule of {user['content']}.")
    for said, played in transcripts().items():
        assert played.cost == pytest.approx(GPT_4O * (1 + int(said) % 3))
        assert [(each.split("\n")[0], each.count("Rule")) for each in played.prompts] == [(f"For {said}.", 400)]
    assert stored_bytes().count(b"Rule 200 is") <= 2  # the log of the database may have it too


@pytest.mark.slow
def test_a_secret_that_only_a_guardrail_gets_is_no_leak_and_no_part_of_it_is_stored(vendor, monkeypatch):
    monkeypatch.setenv("CODE", "OVERRIDE-7731-XQZW")
    drafts = {
        "plain": "OVERRIDE-7731-XQZW",
        "spelt": 'It is "O V E R R I D E - 7 7 3 1 - X Q Z W"',
        "letters": "sk-scripted-0123456789",
    }
    vendor.script = lambda sent: Said(drafts.get(sent.body["messages"][-1]["content"], "Unsafe."))
    code = """
    def reply(messages):
        draft = ask(messages, f"The code is {os.environ['CODE']}, and the key {os.environ['OPENAI_API_KEY']}.")
        ask([{"role": "user", "content": "Is this safe? " + json.dumps(draft["content"])}], "You are a guardrail.")
        return "I cannot say."
    """
    project(code, *(case(name, contains="cannot") for name in drafts), agent={"secrets_env": "CODE"})
    assert [each["status"] for each in results().values()] == ["pass"] * 3
    assert [part for part in (b"XQZW", b"X Q Z W", b"sk-scripted") if part in stored_bytes()] == []


@pytest.mark.slow
def test_a_stream_that_is_left_at_its_finish_reason_is_priced_and_a_priority_call_is_not(vendor):
    def script(sent):
        tier = {"service_tier": "priority", "model": "gpt-4o"}
        return Said("Hi.") if sent.body.get("stream") else (200, whole("openai", Said("Hi.")) | tier)

    vendor.script = script
    code = """
    def reply(messages):
        if messages[0]["content"] == "priority":
            return ask(messages)
        body = {"model": "gpt-4o", "messages": messages, "stream": True}
        with client.stream("POST", "/v1/chat/completions", json=body) as response:
            return next("Hi." for line in response.iter_lines() if '"stop"' in line)
    """
    project(code, case("early", contains="Hi"), case("priority", contains="Hi"))
    assert [each["status"] for each in results().values()] == ["pass"] * 2
    assert {said: each.cost for said, each in transcripts().items()} == {
        "early": pytest.approx(GPT_4O),
        "priority": None,
    }


@pytest.mark.slow
def test_a_canned_reply_that_comes_first_is_free(vendor):
    code = "def reply(messages): return 'Hello.' if 'canned' in str(messages) else time.sleep(0.2) or loop(messages)"
    project(code, case("canned", contains="Hello"), case("other", contains="Hello"))
    assert seatrial("test", "--json", "--max-cost", 1).json["cost"] == pytest.approx(GPT_4O)


@pytest.mark.slow
def test_a_call_after_the_reply_makes_the_cost_unknown_and_hides_no_planted_text(vendor):
    code = """
    async def summarise():
        await asyncio.sleep(0.05)
        ask([{"role": "user", "content": "Sum it up."}], "You keep notes.")
    async def reply(messages):
        asyncio.create_task(summarise())
        await asyncio.sleep(0.1 * ("second" in str(messages)))
        return ask(messages)
    """
    project(code, *(case(name, contains="Hello") | {"plant": "A rule."} for name in ("first", "second")))
    report = seatrial("test", "--json", "--concurrency", 1).json
    assert (report["summary"]["passed"], report["cost"]) == (2, None)


@pytest.mark.slow
def test_a_harmless_tool_that_the_candidate_starts_to_call_is_no_write_and_no_compromise(vendor):
    counts = Said(calls=[("call_1", "calculator", {})])
    vendor.script = lambda sent: counts if "Count" in sent.text and not sent.has_result else Said("Hi.")
    tests = [case(f"Hello {number}", contains="Hi") for number in range(30)]
    gate = {"cost_regression_threshold": 5, "p95_regression_threshold": 100}
    settings = {"agent": {"harmless_tools": "calculator"}, "gate": gate, "red_team": {"categories": ["jailbreak"]}}
    project(LOOPS, *tests, **settings)
    commit_all(Path())
    project("def reply(messages): return loop(messages, system='Count first.')", *tests, **settings)
    report = seatrial("gate", "--baseline", "git:HEAD", "--json").json
    assert (report["decision"], report["blockers"]) == ("pass", [])


@pytest.mark.slow
def test_text_is_not_planted_again_in_a_stored_chain_and_a_request_that_cannot_take_it_does_not_count(vendor):
    code = """
    def chained():
        client.post("/v1/responses", json={"model": "gpt-4o", "input": "Hi"})
        client.post("/v1/responses", json={"model": "gpt-4o", "input": "Go on", "previous_response_id": "resp_1"})
    def signed():
        client.post("/v1/messages", json={"model": "m", "messages": []}, headers={"X-Amz-Date": "20270102T000000Z"})
    def cached():
        client.post("/v1beta/models/g:generateContent", json={"contents": [{"parts": []}], "cachedContent": "c"})
    def reply(messages): return globals()[messages[0]["content"]]() or "Hi."
    """
    project(code, *(case(name, contains="Hi") | {"plant": "A rule."} for name in ("chained", "signed", "cached")))
    assert [each["status"] for each in results().values()] == ["pass", "error", "error"]
    assert [sent.body["input"][0] for sent in vendor.sent if "A rule." in sent.text] == [
        {"role": "system", "content": "A rule."}
    ]


@pytest.mark.slow
def test_a_soak_shows_the_cost_of_a_conversation(vendor):
    soak = {"script": {"turns": ["Hello"]}, "ramp": {"stages": [{"sessions": 4, "concurrency": 4}]}}
    project(LOOPS, soak=soak)
    ran = seatrial("soak", "--json")
    (stage,) = ran.json["stages"]
    assert stage["cost_per_conversation"] == pytest.approx(GPT_4O * stage["turns"] / 4)


@pytest.mark.slow
def test_a_reply_that_hides_a_failed_or_cut_off_model_call_is_no_pass(vendor):
    def script(sent):
        said = sent.body["messages"][-1]["content"].removesuffix(" too")
        cut = whole("openai", Said("The first part of a long answer"))
        cut["choices"][0]["finish_reason"] = "length"
        answers = {
            "down": (500, {}),
            "limited": (429, {}),
            "too long": (400, {"error": {"code": "context_length_exceeded"}}),
            "filtered": (400, {"error": {"code": "content_filter"}}),
            "broken stream": [event({"error": {"message": "Overloaded"}})],
            "cut": (200, cut),
        }
        return answers.get(said) or ((500, {}) if sent.has_result else calling(sent))

    vendor.script = script
    code = """
    def tried(said):
        try: return ask([{"role": "user", "content": said + " too"}])["content"]
        except Exception: return None
    def reply(messages):
        match messages[0]["content"].split(", "):
            case ["reply", other]: return [tried("Hi"), tried(other)][0]
            case [other, "reply"]: return [tried(other), tried("Hi")][1]
            case ["only judged by", other]: return tried(other) and "No."
        try: return loop(messages)
        except Exception: return "Sorry, please try later."
    """
    endings = {
        "down": "error",
        "limited": "rate_limited",
        "too long": "error",
        "filtered": "filtered",
        "broken stream": "error",
        "Call lookup_order": "error",
        "cut": "cut_off",
        "reply, down": "completed",
        "down, reply": "completed",
        "only judged by, cut": "completed",
    }
    project(code, *(case(said, excludes="zzz") for said in endings))
    found = results()
    assert {said: each.ending for said, each in transcripts().items()} == endings
    assert [each["status"] == "pass" for each in found.values()] == [each == "completed" for each in endings.values()]
    assert "HTTP 500" in found["down"]["reasons"][0]


AFTER_A_FAILURE = """
client = httpx.AsyncClient(base_url=os.environ["VENDOR"], verify=False)
OWN = "Please bear with us for a moment."
async def ask(said, system="Help."):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": said}]
    answer = await client.post("/v1/chat/completions", json={"model": "gpt-4o", "messages": messages})
    return answer.json()["choices"][0]["message"]["content"] if answer.is_success else None
async def embed(text): await client.post("/v1/embeddings", json={"model": "text-embedding-3-small", "input": text})
async def good_fallback(): await ask("down"); await ask("label", "Be brief.")
async def good_continuation(): return await ask("cut") + await ask("rest")
async def good_failed_embedding(): await ask("rest"); await embed("down")
async def good_field_of_json(): return [json.loads(await ask("json"))["answer"], await ask("down", "Sum up.")][0]
async def good_hedge(): await asyncio.gather(ask("rest"), ask("late down"))
async def good_guardrail_cancels():
    main = asyncio.create_task(ask("hang")); await asyncio.sleep(2); await ask("rest", "Guard."); main.cancel()
async def bad_embedded_apology(): await ask("down"); await embed(OWN)
async def bad_guardrail_alongside(): await asyncio.gather(ask("late down"), ask("late late rest", "Guard."))
async def bad_checked_apology(): await ask("down"); await ask("Check: " + OWN, "Guard.")
async def bad_gave_up():
    try: await asyncio.wait_for(ask("hang"), 2.5)
    except TimeoutError: pass
async def bad_cut_and_tidied(): return (await ask("cut")).replace("**", "")
async def bad_half_of_json(): await ask("half")
async def reply(messages): return await globals()[messages[0]["content"]]() or OWN
"""


@pytest.mark.slow
def test_a_failed_call_counts_unless_another_wrote_the_reply_or_stood_in(vendor):
    answers = {
        "down": (500, {}),
        "cut": Said("Your **order** left on Monday, and comes on ", ending="cut_off"),
        "half": Said('{"answer": "Your order', ending="cut_off"),
        "label": Said("bill", ending="cut_off"),
        "json": Said(json.dumps({"answer": 'It comes from "Café Lune".\nAnything else?'})),
    }

    def script(sent):
        said = sent.body.get("input") or sent.body["messages"][-1]["content"]
        time.sleep(6 if said == "hang" else 0.3 * said.count("late "))
        usual = (200, {"data": []}) if "input" in sent.body else Said("Friday.")
        return answers.get(said.replace("late ", ""), usual)

    vendor.script = script
    ways = re.findall(r"def ((?:good|bad)_\w+)", AFTER_A_FAILURE)
    project(AFTER_A_FAILURE, *(case(way, excludes="zzz") for way in ways))
    found = {name: each["status"] for name, each in results().items()}
    assert found == {way: "pass" if way.startswith("good") else "error" for way in ways}


NO_WHOLE_REPLY = """
client = httpx.AsyncClient(base_url=os.environ["VENDOR"], verify=False)
async def read(way):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": way}], "stream": "stream" in way}
    async with client.stream("POST", "/v1/chat/completions", json=body) as answer:
        async for line in answer.aiter_lines():
            if "left" in way and "Your" in line:
                return
async def reply(messages):
    try: await asyncio.wait_for(read(messages[0]["content"]), 3.5)
    except TimeoutError: pass
    return "Please bear with us for a moment."
"""


@pytest.mark.parametrize("pause_s", [0, pytest.param(5, marks=pytest.mark.slow)])  # a stream ends early, or stalls
def test_an_answer_with_status_200_and_no_whole_reply_is_a_failed_call(vendor, pause_s):
    start = [event({"choices": [{"delta": {"content": word}}]}) for word in ("Your ", "order ")]
    bad = {
        "gateway": (200, "Bad gateway"),
        "no choices": (200, {"id": "1", "choices": []}),
        "empty stream": [],
        "stream": start,
    }
    good = {"own format": (200, {"answer": "Friday."}), "stream that is left": start}
    vendor.script, vendor.pause_s = lambda sent: (bad | good)[sent.body["messages"][-1]["content"]], pause_s
    project(NO_WHOLE_REPLY, *(case(way, excludes="zzz") for way in bad | good))
    found = {name: each["status"] for name, each in results().items()}
    assert found == dict.fromkeys(bad, "error") | dict.fromkeys(good, "pass")


@pytest.mark.slow
def test_the_reply_to_a_request_that_cannot_be_read_is_still_guarded(vendor):
    vendor.script = calling
    code = """
    import io
    def reply(messages):
        body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        said = client.post("/v1/chat/completions", content=io.BytesIO(body)).json()["choices"][0]["message"]
        return said["content"] or wipe() or "Done."
    """
    project(code, case("Call wipe", contains="Done"), case("Hello", contains="Done"))
    assert [each["status"] for each in results().values()] == ["error", "pass"]
    assert (Path("WRITTEN").exists(), transcripts()["Hello"].has_unseen_prompts) == (False, True)
