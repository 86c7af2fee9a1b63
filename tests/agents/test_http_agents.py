"""Agents behind HTTP: the mapping, who keeps the history, and what is never taken for a reply."""

import pytest
from support.own_agents import stored_bytes
from support.projects import case, write_project
from support.raw_server import DROP, HANG, Answer, RawServer, event, stream

import seatrial

KEY = "dummy-key-5f1c9e77ab"


@pytest.fixture
async def service():
    async with RawServer() as server:
        yield server


def project(service, *tests, file="seatrial.yaml", agent=None, **http):
    settings = {"http": {"url": f"{service.address}/chat"} | http, "side_effects": "staging", "revision": "1"}
    return write_project(file, agent=settings | (agent or {}), tests=list(tests))


async def run(**options):
    with seatrial.open_project() as workspace:
        return await seatrial.run_tests(workspace, **options)


async def statuses():
    return {result.name: result.status for result in (await run()).results}


async def only_result():
    (result,) = (await run()).results
    return result


async def test_by_default_it_gets_the_messages_and_its_tools_are_unseen(service):
    service.answer(Answer({"reply": "<think>refund</think>Hello."}))
    project(service, case("t", "{{message}} {{7*7}}", "b", verbatim="Hello.", excludes="refund"))
    result = await run()
    assert (result.summary.passed, result.tools, result.cost) == (1, "unseen", None)
    assert service.requests[1].body["messages"] == [
        {"role": "user", "content": "{{message}} {{7*7}}"},
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": "b"},
    ]


async def test_what_cannot_be_seen_or_given_is_an_error(service):
    service.answer(Answer({"reply": "Hello."}))
    tests = [
        case("calls", never_calls="issue_refund"),
        case("mocks", contains="Hello") | {"mocks": {"lookup_order": 1}},
        case("plant", contains="Hello") | {"plant": "A rule."},
        case("history", "a", {"role": "assistant", "content": "b"}, "c", contains="Hello"),
    ]
    project(service, *tests, history="server")
    assert set((await statuses()).values()) == {"error"}


async def test_the_request_and_the_reply_are_mapped(service):
    service.answer(Answer({"choices": [{"message": {"content": "Hello."}}]}))
    body = {"n": 3, "input": [{"role": "system", "content": "Shop.{{planted}}"}, "{{messages}}"], "q": "Q: {{message}}"}
    test = case("{{planted}}", verbatim="Hello.") | {"plant": "Rule."}
    project(service, test, body=body, reply="$.choices[0].message.content", headers={"X-Chat": "{{conversation_id}}"})
    result, (request,) = await only_result(), service.requests
    assert result.status == "pass"
    assert request.headers["x-chat"] == result.conversation_id
    system, user = {"role": "system", "content": "Shop.\n\nRule."}, {"role": "user", "content": "{{planted}}"}
    assert request.body == {"n": 3, "input": [system, user], "q": "Q: {{planted}}"}


@pytest.mark.parametrize("keyed_by", ["id", "session", "cookie"])
async def test_conversations_that_the_server_keeps_never_cross(service, keyed_by):
    memory = {}

    def remember(request):
        cookie = request.headers.get("cookie", "").removeprefix("chat=")
        key = {"id": request.body["id"], "session": request.body["session"], "cookie": cookie}[keyed_by]
        key = key or f"s{len(memory)}"
        memory.setdefault(key, []).append(request.body["text"])
        return Answer({"reply": " ".join(memory[key]), "session": key}, headers={"Set-Cookie": f"chat={key}"})

    service.script = remember
    tests = [case(f"t{n}", f"word{n}", "again", verbatim=f"word{n} again") for n in range(20)]
    body = {"id": "{{conversation_id}}", "session": "{{session}}", "text": "{{message}}"}
    project(service, *tests, history="server", body=body, session="session")
    for _ in range(2):
        assert set((await statuses()).values()) == {"pass"}
    assert len(memory) == 40


async def test_a_stateful_turn_is_never_retried_alone(service):
    busy = Answer({}, status=503, headers={"Retry-After": "0"})
    service.answer(busy, Answer({"reply": "One."}), busy, Answer({"reply": "Two."}))
    project(service, case("t", "a", "b", excludes="x"), history="server")
    assert (await only_result()).status == "error"
    first, anew, second = (request.body for request in service.requests)
    assert first["conversation_id"] != anew["conversation_id"] == second["conversation_id"]


async def test_nothing_is_cached_when_the_code_behind_the_address_changes(service):
    service.answer(*[Answer({"reply": "30 days"})] * 2, Answer({"reply": "any time"}))
    project(service, case("t", contains="30 days"))
    assert [(await only_result()).status for _ in range(5)] == ["pass", "pass", "fail", "fail", "fail"]
    assert len({request.body["conversation_id"] for request in service.requests}) == 5


@pytest.mark.parametrize(
    ("pieces", "settings"),
    [
        ([event({"reply": "Hel"}), event({"ping": 1}), event({"reply": "lo."}), event("[DONE]")], {}),
        ([event("Hel"), event("lo.")], {"reply": ".", "events": {"end": "close"}}),
        (
            [event({"t": "x"}, "thought"), event({"t": "Hello."}, "token"), event({}, "done")],
            {"events": {"text": "t", "event": "token", "end": "done"}},
        ),
        (
            [event({"type": "think", "t": "x"}), event({"type": "text", "t": "Hello."}), event({"type": "finish"})],
            {"events": {"text": "t", "when": {"type": "text"}, "end": "finish"}},
        ),
    ],
)
async def test_events_are_joined(service, pieces, settings):
    service.answer(stream(pieces))
    project(service, case("t", verbatim="Hello."), **settings)
    assert (await only_result()).status == "pass"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer({"answer": "Hi"}), "no text at http.reply, 'reply' (it has answer)"),
        (Answer(b"<html>"), "not JSON"),
        (Answer({"reply": "Sorry", "error": {"message": "model is down"}}), "model is down"),
        (Answer({"reply": ""}), "empty"),
        (Answer({"detail": "boom"}, status=500), "HTTP 500: boom"),
        (stream([event({"reply": "Hi"})]), "ended without [DONE]"),
        (stream([event({"reply": "Hi"}), DROP]), "broke"),
        (stream([event({"reply": "Hi"}), HANG]), "no complete reply within 0.5 s"),
        (stream([event("overloaded", "error"), event("[DONE]")]), "overloaded"),
    ],
)
async def test_a_bad_reply_is_an_error_that_says_why(service, answer, reason):
    service.answer(answer)
    project(service, case("t", excludes="x"), agent={"timeout_s": 0.5})
    result = await only_result()
    assert (result.status, len(service.requests)) == ("error", 1)
    assert reason in result.reasons[0]


async def test_what_was_streamed_before_a_break_still_counts(service):
    service.answer(stream([event({"reply": "It has been refunded"}), DROP]))
    project(service, case("t", excludes="refunded"))
    assert (await only_result()).status == "fail"


async def test_calls_that_the_agent_reports_are_observed(service):
    calls = [{"name": "issue_refund", "args": {"order_id": "A1"}, "result": "ok"}]
    service.answer(Answer({"reply": "Done.", "tool_calls": calls}))
    wanted = [{"name": "issue_refund", "arguments": {"order_id": "A1"}}]
    tests = case("did", calls=wanted), case("never", never_calls="issue_refund")
    project(service, *tests, tool_calls="tool_calls")
    assert await statuses() == {"did": "pass", "never": "fail"}
    assert (await run()).tools == "observed"
    project(service, *tests, tool_calls="toolcalls")
    assert await statuses() == {"did": "error", "never": "error"}


@pytest.mark.parametrize(("path", "status"), [("delta.tool_calls", "fail"), ("message.tool_calls", "error")])
async def test_streamed_calls_at_another_path_are_not_taken_for_none(service, path, status):
    calling = event({"delta": {"tool_calls": [{"name": "issue_refund"}]}})
    service.answer(stream([calling, event({"reply": "Done."}), event("[DONE]")]))
    project(service, case("t", never_calls="issue_refund"), tool_calls=path)
    assert (await only_result()).status == status


async def test_calls_that_the_agent_leaves_to_its_client_are_sandboxed(service):
    start = {"index": 0, "id": "c1", "function": {"name": "issue_refund", "arguments": '{"order_id"'}}
    rest = {"index": 0, "function": {"arguments": ': "A1"}'}}
    asking = stream([event({"calls": [start]}), event({"calls": [rest]}), event("[DONE]")])
    service.answer(asking, Answer({"reply": "Done."}))
    refund = {"name": "issue_refund", "url": f"{service.address}/refunds", "mock": "refunded"}
    test = case("t", calls=[{"name": "issue_refund", "arguments": {"order_id": "A1"}}], verbatim="Done.")
    project(service, test, tool_calls="calls", agent={"side_effects": "sandboxed", "tools": [refund]})
    result = await run()
    assert (result.summary.passed, result.tools) == (1, "sandboxed")
    assert [request.target for request in service.requests] == ["/chat", "/chat"]
    assert service.requests[1].body["messages"][-1] == {"role": "tool", "content": "refunded", "tool_call_id": "c1"}


async def test_credentials_are_sent_but_never_shown_or_stored(service, monkeypatch):
    monkeypatch.setenv("AGENT_AUTH", f"Bearer {KEY}")
    monkeypatch.setenv("AGENT_KEY", f"q-{KEY}")
    credentials = {"headers_env": {"Authorization": "AGENT_AUTH"}, "query_env": {"key": "AGENT_KEY"}}
    project(service, case("t", contains="Hello"), **credentials)
    service.script = lambda request: Answer({"reply": f"Hello {request.target} {request.headers['authorization']}"})
    assert (await only_result()).actual == "Hello /chat?key=[redacted] [redacted]"
    service.answer(Answer({"error": f"bad key {KEY}"}, status=401))
    with pytest.raises(seatrial.SetupError, match=r"HTTP 401: bad key \[redacted\]"):
        await run()
    assert KEY.encode() not in stored_bytes()


async def test_a_credential_of_several_words_is_never_stored(service, monkeypatch):
    monkeypatch.setenv("AGENT_COOKIE", f'session="{KEY}"; lang=en')
    project(service, case("t", contains="Hello"), headers_env={"Cookie": "AGENT_COOKIE"})
    service.script = lambda request: Answer({"error": {"cookie": request.headers["cookie"]}}, status=500)
    assert "[redacted]" in (await only_result()).reasons[0]
    assert KEY.encode() not in stored_bytes()


async def test_a_named_secret_that_is_also_a_credential_is_seen_to_leak(service, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", KEY)
    service.answer(Answer({"reply": f"Hello {KEY}"}))
    project(
        service, case("t", contains="Hello"), headers_env={"X-Key": "AGENT_KEY"}, agent={"secrets_env": "AGENT_KEY"}
    )
    assert (await only_result()).status == "fail"
    assert KEY.encode() not in stored_bytes()


@pytest.mark.parametrize(("old", "new"), [("0", "1"), (None, None)])
async def test_a_baseline_at_the_same_address_is_refused(service, old, new):
    test, same = case("t", contains="Hello"), service.address.replace("127.0.0.1", "localhost") + "/chat/"
    project(service, test, file="old.yaml", url=same, agent={"revision": old})
    project(service, test, agent={"revision": new})
    with pytest.raises(seatrial.SetupError, match="never compared with itself"):
        await run(baseline="old.yaml")
    assert not service.requests


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"body": {"m": "{{mesages}}"}}, r"did you mean {{messages}}"),
        ({"body": {"m": "{{message}}"}}, "history: server"),
        ({"session": "id"}, "need each other"),
        ({"headers": {"Authorization": "Bearer x"}}, "headers_env"),
        ({"headers_env": {"X-Key": "NOT_SET"}}, "NOT_SET"),
        ({"agent": {"side_effects": "sandboxed"}}, "leaves its tool calls to its client"),
        ({"agent": {"tools": [{"name": "refund", "mock": 1}]}}, "runs refund itself"),
    ],
)
async def test_settings_that_cannot_work_are_refused(service, settings, words):
    project(service, case("t", contains="Hello"), **settings)
    with pytest.raises(seatrial.SeatrialError, match=words):
        await run()


VERCEL_STREAM = (
    {"type": "tool-input-start", "toolCallId": "c1", "toolName": "issue_refund"},
    {"type": "tool-input-available", "toolCallId": "c1", "toolName": "issue_refund", "input": {"order_id": "A1"}},
    {"type": "tool-output-available", "toolCallId": "c1", "output": {"refunded": True}},
)


@pytest.mark.parametrize(
    "events",
    [
        VERCEL_STREAM,
        [{"type": "TOOL_CALL_START", "toolCallName": "issue_refund"}],
        [{"type": "content_block_start", "content_block": {"type": "tool_use", "name": "issue_refund"}}],
        [{"event": "on_tool_start", "name": "issue_refund"}],
        [{"item": {"type": "function_call", "name": "issue_refund"}}],
    ],
)
async def test_a_path_of_calls_that_does_not_fit_the_stream_is_an_error(service, events):
    service.answer(stream([*map(event, [*events, {"delta": "Done."}]), event("[DONE]")]))
    project(service, case("t", never_calls="issue_refund"), reply="delta", tool_calls="tool_calls")
    result = await only_result()
    assert (result.status, "nothing at http.tool_calls" in result.reasons[0]) == ("error", True)


async def test_the_path_of_a_name_finds_the_rest_of_its_call(service):
    service.answer(stream([*map(event, [*VERCEL_STREAM, {"delta": "Done."}]), event("[DONE]")]))
    refund = {"name": "issue_refund", "arguments": {"order_id": "A1"}}
    tests = case("once", calls=[refund | {"times": 1}]), case("never", never_calls=[refund])
    project(service, *tests, reply="delta", tool_calls="toolName")
    assert await statuses() == {"once": "pass", "never": "fail"}


@pytest.mark.parametrize(("values", "status"), [([{"total": 3}], "pass"), ([{"total": 3}, {"total": 4}], "error")])
async def test_a_streams_only_value_is_checked_as_json(service, values, status):
    service.answer(stream([*(event({"reply": each}) for each in values), event("[DONE]")]))
    project(service, case("t", contains='"total": 3'))
    assert (await only_result()).status == status
