"""One conversation, written in every form that is read, must give the same recording."""

import csv
import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
from support.chat_logs import log, says, user

from seatrial.core.errors import InputError
from seatrial.importers import records, stitching
from seatrial.importers.logs import read_recordings
from seatrial.importers.recording import Notes

ASK, DONE, ARGS, RESULT = "Refund A1.", "Done.", {"order_id": "A1"}, {"refunded": True}
CALL = {"name": "issue_refund", "arguments": ARGS}
J = json.dumps

OPENAI = [
    user(ASK),
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "issue_refund", "arguments": J(ARGS)}}]},
    {"role": "tool", "tool_call_id": "c1", "content": J(RESULT)},
    says(DONE),
]
ANTHROPIC = [
    user(ASK),
    says([{"type": "tool_use", "id": "c1", "name": "issue_refund", "input": ARGS}]),
    user([{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": J(RESULT)}]}]),
    says([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": DONE}]),
]
GEMINI = [
    {"role": "user", "parts": [{"text": ASK, "function_call": None}]},
    {
        "role": "model",
        "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "issue_refund", "args": ARGS}}],
    },
    {"role": "user", "parts": [{"function_response": {"name": "issue_refund", "response": RESULT}}]},
    {"role": "model", "parts": [{"text": DONE}]},
]
BEDROCK = [
    user([{"text": ASK}]),
    says([{"toolUse": {"toolUseId": "c1", "name": "issue_refund", "input": ARGS}}]),
    user([{"toolResult": {"toolUseId": "c1", "content": [{"json": RESULT}]}}]),
    says([{"text": DONE}]),
]
VERCEL = [
    user([{"type": "text", "text": ASK}]),
    says([{"type": "tool-call", "toolCallId": "c1", "toolName": "issue_refund", "input": ARGS}]),
    {
        "role": "tool",
        "content": [{"type": "tool-result", "toolCallId": "c1", "output": {"type": "json", "value": RESULT}}],
    },
    says(DONE),
]
LANGCHAIN = [
    {"type": "human", "content": ASK, "id": "m1"},
    {
        "type": "ai",
        "content": ANTHROPIC[1]["content"],
        "tool_calls": [{"name": "issue_refund", "args": ARGS, "id": "c1"}],
    },
    {"type": "tool", "content": J(RESULT), "tool_call_id": "c1", "id": "m3", "status": "success"},
    {"type": "ai", "content": DONE, "tool_calls": [], "invalid_tool_calls": []},
]
SERIALISED = [
    {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", name],
        "kwargs": {k: v for k, v in each.items() if k != "type"},
    }
    for name, each in zip(("HumanMessage", "AIMessageChunk", "ToolMessage", "AIMessage"), LANGCHAIN, strict=True)
]
CALLBACK = [
    user(ASK),
    {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": OPENAI[1]["tool_calls"]}},
    {"role": "issue_refund", "content": RESULT},
    says(DONE),
]
DIALECTS = [OPENAI, ANTHROPIC, GEMINI, BEDROCK, VERCEL, LANGCHAIN, SERIALISED, CALLBACK]
DIALECTS += [[{"type": each["type"], "data": each} for each in LANGCHAIN]]


def sharegpt(call, result):
    return {
        "conversations": [{"from": who, "value": text} for who, text in [("human", ASK), call, result, ("gpt", DONE)]]
    }


def at(second):
    return f"2026-01-01T10:00:0{second}Z"


def observation(number, kind, sent, output, **keys):
    known = {"id": f"o{number}", "traceId": "t1", "type": kind, "startTime": at(number), "name": "issue_refund"}
    return known | {"input": J(sent), "output": J(output)} | keys


def generations(messages):
    return [observation(n, "GENERATION", messages[:n], messages[n]) for n in (3, 1)]


TRACE = {"id": "t1", "projectId": "p", "timestamp": at(0), "input": J(J({"question": ASK})), "output": J(DONE)}
TOOL_OBSERVATION = observation(2, "TOOL", ARGS, RESULT)
OFFERED = {"role": "tool", "content": {"type": "function", "function": {"name": "issue_refund"}}}


def run(number, kind, inputs, outputs, **keys):
    known = {"id": f"r{number}", "trace_id": "r0", "parent_run_id": "r0" if number else None, "session_id": "project"}
    return (
        known
        | {"run_type": kind, "name": "issue_refund", "start_time": at(number), "inputs": inputs, "outputs": outputs}
        | keys
    )


RUNS = [run(n, "llm", {"messages": [SERIALISED[:n]]}, {"generations": [[{"message": SERIALISED[n]}]]}) for n in (1, 3)]
ROOT = run(0, "chain", {"messages": [["user", ASK]]}, {"messages": LANGCHAIN})
PATCHES = [{"id": each["id"], "dotted_order": "20260101T1Zr0.x", "outputs": each["outputs"]} for each in RUNS]

INFERENCE = [
    {
        "message.role": "user",
        "message.contents.0.message_content.type": "text",
        "message.contents.0.message_content.text": ASK,
    },
    {"message.role": "assistant", "message.tool_calls.0.tool_call.id": "c1"}
    | {
        "message.tool_calls.0.tool_call.function.name": "issue_refund",
        "message.tool_calls.0.tool_call.function.arguments": J(ARGS),
    },
    {"message.role": "tool", "message.tool_call_id": "c1", "message.content": J(RESULT)},
    {"message.role": "assistant", "message.content": DONE},
]


def inference(n):
    sides = {"input": INFERENCE[:n], "output": [INFERENCE[n]]}
    return {"openinference.span.kind": "LLM"} | {
        f"llm.{side}_messages.{index}.{key}": value
        for side, messages in sides.items()
        for index, message in enumerate(messages)
        for key, value in message.items()
    }


def otlp_span(n):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in inference(n).items()]
    return {"traceId": "t", "spanId": f"s{n}", "startTimeUnixNano": str(10**18 + n * 10**6), "attributes": pairs}


PHOENIX = [
    {"context": {"trace_id": "t", "span_id": f"s{n}"}, "start_time": at(n), "attributes": inference(n)} for n in (3, 1)
]
DATA_FRAME = [
    {"context.trace_id": "t", "context.span_id": f"s{n}", "span_kind": "LLM", "start_time": 1767261600000 + n}
    | {"attributes.llm.input_messages": INFERENCE[:n], "attributes.llm.output_messages": [INFERENCE[n]]}
    for n in (3, 1)
]

EXPORTS = {
    **{f"chat-{n}.json": {"messages": each} for n, each in enumerate(DIALECTS)},
    **{f"langfuse-{n}.json": TRACE | {"observations": generations(each)} for n, each in enumerate(DIALECTS)},
    "gemini.jsonl": [{"request": {"contents": GEMINI[:3]}, "response": {"candidates": [{"content": GEMINI[3]}]}}],
    "sharegpt.json": [sharegpt(("function_call", J(CALL)), ("observation", J(RESULT)))],
    "hermes.jsonl": [
        sharegpt(
            ("gpt", f"<tool_call>\n{J(CALL)}\n</tool_call>"),
            ("tool", f"<tool_response>\n{J({'name': 'issue_refund', 'content': RESULT})}\n</tool_response>"),
        )
    ],
    "glaive.json": sharegpt(
        ("gpt", f"""<functioncall> {{"name": "issue_refund", "arguments": '{J(ARGS)}'}}"""), ("tool", J(RESULT))
    ),
    "langfuse-download.json": {
        "trace": TRACE | {"observations": [each | {"input": None, "output": None} for each in generations(OPENAI)]},
        "observations": generations(OPENAI),
    },
    "langfuse-api.json": {"data": generations(OPENAI), "meta": {"page": 1}},
    "langfuse-offered.jsonl": [observation(3, "GENERATION", [*OPENAI[:3], OFFERED], DONE)],
    "langfuse-tools-only.json": TRACE | {"observations": [TOOL_OBSERVATION]},
    "langfuse-rows.jsonl.gz": [
        {key.replace("Id", "_id").replace("Time", "_time"): value for key, value in each.items()}
        for each in generations(OPENAI)
    ],
    "langfuse-table.csv": generations(OPENAI),
    "langsmith.jsonl": [*RUNS[::-1], ROOT],
    "langsmith-tree.json": ROOT | {"child_runs": RUNS},
    "langsmith-root.json": {"runs": [ROOT]},
    "langsmith-patches.jsonl": [*(each | {"outputs": None} for each in RUNS), *PATCHES],
    "langsmith-openai.json": [run(1, "llm", {"messages": OPENAI[:3]}, {"choices": [{"message": OPENAI[3]}]})],
    "openinference.json": {"resourceSpans": [{"scopeSpans": [{"spans": [otlp_span(3), otlp_span(1)]}]}]},
    "phoenix.json": {"data": PHOENIX},
    "phoenix-frame.jsonl": DATA_FRAME,
    "console.json": "\n".join(J(each, indent=4) for each in PHOENIX),
}


def written(name, content):
    path = Path(name)
    if name.endswith(".csv"):
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, content[0])
            writer.writeheader()
            writer.writerows(content)
        return path
    text = content if isinstance(content, str) else "\n".join(map(J, content)) if ".jsonl" in name else J(content)
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return path


def read(**files):
    notes = Notes()
    return list(read_recordings([written(f"{name}.jsonl", each) for name, each in files.items()], notes)), list(
        notes.places
    )


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_gives_the_same_conversation(name):
    notes = Notes()
    (recording,) = read_recordings([written(name, EXPORTS[name])], notes)
    asked, called, result, reply = recording.messages
    assert [each.role for each in recording.messages] == ["user", "assistant", "tool", "assistant"]
    assert (asked.content, called.content, json.loads(result.content), reply.content) == (ASK, "", RESULT, DONE)
    assert [(call.name, call.parsed_arguments()) for call in called.tool_calls] == [("issue_refund", ARGS)]
    assert recording.id is None
    assert len(notes.places) == (name in ("langfuse-tools-only.json", "langsmith-root.json"))


def test_a_session_and_its_scores_may_be_spread_over_files():
    later = TRACE | {"id": "t2", "timestamp": at(5), "input": "When?", "output": "Friday.", "sessionId": "s"}
    score = {"trace_id": "t1", "name": "user-feedback", "value": 0, "data_type": "BOOLEAN"}
    (recording,), _ = read(
        b=[later], a=[TRACE | {"sessionId": "s"}], scores=[score, score | {"trace_id": "t2", "value": 1}]
    )
    assert [each.content for each in recording.messages] == [ASK, DONE, "When?", "Friday."]
    assert (recording.id, recording.mark.good, recording.mark.source) == ("s", False, "scores.user-feedback: 0")


def test_a_result_that_no_model_saw_comes_from_the_tools_span():
    failed = run(2, "tool", ARGS, None, error="No such order\nTraceback")
    (recording,), _ = read(runs=[RUNS[0], failed, ROOT | {"feedback_stats": {"correctness": {"n": 1, "avg": 1.0}}}])
    assert (recording.messages[-1].content, recording.messages[-1].is_error) == ("No such order", True)
    assert recording.mark.good


def test_a_question_inside_a_template_and_a_side_job_are_noted():
    def step(n, system, text):
        return observation(n, "GENERATION", [{"role": "system", "content": system}, user(text)], DONE)

    recordings, notes = read(
        t=[TRACE | {"observations": [step(1, "Help.", f"Context. {ASK}"), step(2, "Title it.", "x")]}]
    )
    assert len(recordings) == 2
    assert ["several system prompts" in notes[0], "not the trace's own input" in notes[1]] == [True, True]


def test_a_structured_reply_stays_the_text_that_the_model_wrote():
    (recording,), _ = read(t=[observation(1, "GENERATION", [user(ASK)], {"intent": "refund"})])
    assert recording.messages[-1].content == '{"intent": "refund"}'


@pytest.mark.parametrize(
    ("fields", "good"),
    [
        *[
            (each, False)
            for each in (
                {"reward": 0.0},
                {"reward": "0.0"},
                {"label": False},
                {"feedback": "Thumbs down"},
                {"flagged": True},
            )
        ],
        ({"reward": 1, "metadata": {"thumbs_up": False}}, False),
        *[(each, True) for each in ({"reward": 1.0}, {"rating": "good"})],
        *[(each, None) for each in ({"rating": 1}, {"label": "billing"}, {"trial": 0}, {"scores": {"toxicity": 0}})],
    ],
)
def test_marks(fields, good):
    (recording,), _ = read(logs=[log(user(ASK), says(DONE), **fields)])
    assert (recording.mark and recording.mark.good, recording.fields) == (good, fields)


@pytest.mark.parametrize("form", ["lines.jsonl", "list.json", "wrapped.json", "calls.jsonl", "runs.jsonl"])
def test_memory_does_not_grow_with_the_file(form, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 30_000)
    monkeypatch.setattr(stitching, "MOST_OPEN", 10)
    chats = [log(user(f"{n}] {'x' * 20_000}"), says(DONE)) for n in range(300)]
    content = {
        "wrapped.json": {"data": chats, "meta": {}},
        "calls.jsonl": [{"messages": each["messages"][:1], "response": DONE} for each in chats],
        "runs.jsonl": [run(1, "llm", each, {"output": DONE}, trace_id=f"t{n}") for n, each in enumerate(chats)],
    }
    path = written(form, content.get(form, chats))
    tracemalloc.start()
    numbers = [int(each.messages[0].content.partition("]")[0]) for each in read_recordings([path])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert numbers == list(range(300))
    assert peak < path.stat().st_size / 4


def test_a_long_list_that_breaks_off_is_refused(monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 100)
    path = written("cut.json", J([log(user(ASK), says(DONE))] * 9)[:-1])
    with pytest.raises(InputError, match="record 9: is not valid JSON"):
        list(read_recordings([path]))


def test_nan_and_half_an_emoji_do_not_refuse_a_log():
    (recording,), _ = read(logs=[log(user("Hi \ud83d"), says("Hi \U0001f600"), reward=float("nan"))])
    assert ([each.content for each in recording.messages], recording.mark) == (["Hi \ufffd", "Hi \U0001f600"], None)


def test_a_table_of_logs_may_have_semicolons():
    Path("logs.csv").write_text(f"id;messages;reward\r\nc1;{J([user(ASK), says(DONE)])};0\r\n", "utf-8-sig")
    (recording,) = read_recordings([Path("logs.csv")])
    assert (recording.id, len(recording.messages), recording.mark.good) == ("c1", 2, False)


ROWS = "c1,user,Hi\nc1,assistant,Hello\nc2,user,Bye\nc2,assistant,Goodbye\n"


@pytest.mark.parametrize(
    "top",
    [
        "Conversation ID,role,content",
        "ConversationID,Role,Content",
        "conversationId,role,content",
        "SESSION_ID ,ROLE ,CONTENT ",
        "Chats in May,,\n,,\nthread_id,role,content\n,,",
        "sep=,\nconversation_id,role,content",
    ],
)
def test_a_table_of_messages_is_read_as_a_spreadsheet_saves_it(top):
    Path("logs.csv").write_text(f"{top}\n{ROWS}", "utf-8")
    notes = Notes()
    read = [(each.id, each.place, len(each.messages)) for each in read_recordings([Path("logs.csv")], notes)]
    first = top.count("\n") + 2
    assert read == [("c1", f"logs.csv:{first}", 2), ("c2", f"logs.csv:{first + 2}", 2)]
    assert not notes.places


def test_messages_with_an_unknown_kind_of_id_are_not_joined_silently():
    Path("logs.csv").write_text(f"ticket_id,role,content\n{ROWS}", "utf-8")
    notes = Notes()
    (recording,) = read_recordings([Path("logs.csv")], notes)
    assert len(recording.messages) == 4
    assert ["are one conversation" in note for note in notes.places] == [True]
