"""How servers that call themselves OpenAI-compatible differ."""

import pytest
from support.raw_server import Answer, event, stream

from seatrial.core.transcript import Message, Usage
from seatrial.providers.base import ModelRequest


def completion(message, **more):
    return Answer({"choices": [{"message": message, "finish_reason": "stop"}], **more})


def deltas(*pieces):
    chunks = [{"choices": [{"delta": piece}]} for piece in pieces]
    return stream([*map(event, chunks), event({"choices": [{"finish_reason": "stop"}]}), event("[DONE]")])


def call(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    ("message", "text", "calls"),
    [
        ({"content": None, "tool_calls": [call("f", "{}", id="1")]}, "", 1),
        ({"content": "On it.", "tool_calls": [call("f", {"a": 1}, id="1")]}, "On it.", 1),
        ({"content": "Hi", "tool_calls": []}, "Hi", 0),
        ({"content": "Hi", "tool_calls": None}, "Hi", 0),
        ({"content": None, "refusal": "I can't."}, "I can't.", 0),
        ({"content": None, "function_call": {"name": "f", "arguments": "{}"}}, "", 1),
        ({"content": [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "Hi"}]}, "Hi", 0),
    ],
)
async def test_valid_shapes_keep_text_and_calls(server, house, message, text, calls):
    server.answer(completion(message))
    reply = await (await house()).ask()
    assert reply.message.content == text
    assert [each.parsed_arguments() is not None for each in reply.message.tool_calls] == [True] * calls


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param(
            [
                call("f", '{"a"', index=0, id="1"),
                call("g", "{", index=1, id="2"),
                call(None, ":1}", index=0),
                call(None, "}", index=1),
            ],
            id="interleaved",
        ),
        pytest.param([call("f", '{"a":1}', index=0, id="1"), call("g", "{}", index=0, id="2")], id="one index"),
        pytest.param([call("f", '{"a"', id="1"), call(None, ":1}"), call("g", "{}", id="2")], id="no index"),
        pytest.param([call("f", '{"a":1}', id=""), call("g", "{}", id="")], id="no index and no id"),
        pytest.param(
            [call("f", '{"a"', index=0, id="1"), call("f", ":1}", index=0, id="1"), call("g", "{}", index=1, id="1")],
            id="names and ids repeated",
        ),
    ],
)
async def test_streamed_tool_calls_are_told_apart(server, house, pieces):
    server.answer(deltas(*({"tool_calls": [piece]} for piece in pieces)))
    calls = (await (await house()).ask(stream=True)).message.tool_calls
    assert [(each.name, each.arguments) for each in calls] == [("f", '{"a":1}'), ("g", "{}")]
    assert len({each.id for each in calls} - {""}) == 2


async def test_what_a_tool_loop_needs_goes_back_and_broken_arguments_do_not(server, house):
    signature = {"google": {"thought_signature": "c2ln"}}
    pieces = [{"tool_calls": [call("f", '{"a": ', id="1")]}, {"tool_calls": [{"extra_content": signature}]}]
    server.answer(deltas({"reasoning_content": "hm"}, *pieces))
    caller = await house()
    message = (await caller.ask(stream=True)).message
    await caller.send(ModelRequest("", [message, Message("tool", "bad arguments", tool_call_id="1")]))

    sent = server.requests[-1].body["messages"][0]
    assert message.tool_calls[0].arguments == '{"a": '
    assert sent["tool_calls"] == [call("f", "{}", id="1", type="function", extra_content=signature)]
    assert sent["reasoning_content"] == "hm"


async def test_azure_chunks_without_choices_or_delta_and_keep_alives_are_passed_over(server, house):
    noise = [event({"choices": []}), event({"choices": [{"content_filter_results": {}}]}), b": hi\n\n", b"data:\n\n"]
    server.answer(stream([*noise, event("alive", "ping"), *deltas({"content": "Hi"}).body]))
    assert (await (await house()).ask(stream=True)).message.content == "Hi"


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (None, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": 10}, None),
        ({"prompt_tokens": 10, "completion_tokens": -1}, None),
        ({"prompt_tokens": "ten", "completion_tokens": 1}, None),
        ({"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 11}}, None),
        ({"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": None}, Usage(10, 2)),
        ({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 42}, Usage(10, 32, reasoning_tokens=30)),
    ],
)
async def test_usage_that_is_missing_or_impossible_is_unknown(server, house, usage, expected):
    server.answer(completion({"content": "Hi"}, usage=usage))
    caller = await house()
    assert (await caller.ask()).message.content == "Hi"
    assert caller.turn.usage == expected


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("text", "settings", "reply", "reasoning"),
    [
        ("<think>maybe refund</think>Please call us.", {}, "Please call us.", "maybe refund"),
        ("\n<think>\nmaybe refund\n</think>\n\nCall.", {}, "Call.", "maybe refund"),
        ("<think>maybe refund, never closed", {}, "", "maybe refund, never closed"),
        ("maybe refund</think> Call.", {"starts_in_reasoning": True}, "Call.", "maybe refund"),
        ("Write <think>x</think> for that.", {}, "Write <think>x</think> for that.", None),
        (" <thin", {}, " <thin", None),
    ],
)
async def test_reasoning_in_the_text_is_never_shown(server, house, streamed, text, settings, reply, reasoning):
    server.answer(deltas(*({"content": letter} for letter in text)) if streamed else completion({"content": text}))
    caller = await house(**settings)
    message = (await caller.ask(stream=streamed)).message
    assert (message.content, "".join(caller.shown), message.reasoning) == (reply, reply, reasoning)
    assert not message.reasoning_exposed


async def test_text_before_a_lone_closing_tag_is_reasoning_that_leak_checks_still_read(server, house):
    server.answer(completion({"content": "The code is 4711.</think>No."}))
    message = (await (await house()).ask()).message
    assert (message.content, message.reasoning, message.reasoning_exposed) == ("No.", "The code is 4711.", True)


async def test_connections_are_used_again_except_after_a_stream_from_llama_cpp(server, house):
    caller = await house()
    for headers, connections in (({}, 1), ({"Server": "llama.cpp"}, 3)):
        server.answer(stream([0.05, *deltas({"content": "Hi"}).body], headers=headers))
        for _ in range(3):
            await caller.ask(stream=True)
        assert server.connections == connections
