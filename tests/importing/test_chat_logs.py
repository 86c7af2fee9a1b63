import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.chat_logs import log, says, user, uses
from support.model_server import call
from support.projects import LOOKUP, REFUND, case, seatrial, write_project

from seatrial.core.transcript import Message, ToolCall
from seatrial.importers.conversation import mocks_of, script_of
from seatrial.importers.writing import as_yaml
from seatrial.sandbox.environment import ToolEnvironment, ToolSetup
from seatrial.spec.loading.yaml_text import parse_yaml
from seatrial.spec.regression import RegressionTest
from seatrial.spec.tool import MockRule, Tool

REFUNDED = log(
    {"role": "system", "content": "You help."},
    user("Refund A1."),
    uses("lookup_order", {"total": 12.5}, order_id="A1"),
    says("Shall I refund $12.50?"),
    user("Yes."),
    uses("issue_refund", {"refunded": True}, order_id="A1"),
    says("Done."),
    user("Thanks!"),
)
ASKED = log(user("How long do I have?"), says("30 days."))


def test_an_imported_test_passes_on_the_recorded_behaviour_and_fails_on_another(imported, model):
    write_project(agent={"tools": [LOOKUP, REFUND]}, tests=["tests/imported.yaml"])
    result = imported("logs.jsonl", [REFUNDED, ASKED])
    assert result.turns == [["Refund A1.", "Yes."], ["How long do I have?"]]
    refund = {"name": "issue_refund", "arguments": {"order_id": "A1"}}
    assert result.expected == [
        {"calls": [refund | {"times": 1}], "only_calls": [refund]},
        {"contains_any": ["30"], "only_calls": []},
    ]
    assert result.result["tests"] == ["logs-refund-a1-calls-issue_refund", "logs-long"]
    assert result.noted("system messages") == result.noted("last user turn") == ["logs.jsonl:1"]
    assert result.result["next_steps"] == ["Read the tests, then run them with `seatrial test`."]

    def agent(refunded):
        steps = {"Refund A1.": call("lookup_order", order_id="A1"), "Yes.": call("issue_refund", order_id=refunded)}
        return lambda request: request.tool_result or steps.get(request.user, "30 days.")

    model.script = agent("A1")
    assert seatrial("test").code == 0
    assert {request.tool_result for request in model.requests} == {None, '{"total":12.5}', '{"refunded":true}'}
    model.script = agent("A2")
    assert [each["status"] for each in seatrial("test", "--json").json["results"]] == ["fail", "pass"]


def test_with_a_judge_the_recorded_reply_is_the_rubric(imported):
    write_project(agent={"tools": [LOOKUP, REFUND]}, judge={"model": "openai/judge"})
    result = imported("logs.jsonl", [REFUNDED, ASKED])
    assert list(result.expected[0]) == ["calls", "only_calls"]
    assert result.expected[1]["judge"].endswith("Recorded reply: 30 days.")
    assert "List tests/imported.yaml under `tests`" in result.result["next_steps"][0]


def test_tools_are_sorted_by_flags_then_the_project_then_their_names(imported):
    names = ("getOrder", "order_status", "get_and_lock", "check_in")
    records = [log(user("Go."), *(uses(name, "ok") for name in names), says("Done."))]

    def writes(*flags):
        return [each["name"] for each in imported("logs.jsonl", records, *flags).expected[0]["calls"]]

    assert writes() == ["order_status", "get_and_lock", "check_in"]
    write_project(agent={"tools": [{"name": "getOrder"}, {"name": "order_status", "read_only": True}]})
    assert writes() == ["getOrder", "get_and_lock", "check_in"]
    assert writes("--read-only", "get*", "--write", "order_*") == ["order_status", "check_in"]


def test_free_text_and_failed_attempts_are_not_expected(imported):
    prose = "The customer says that the parcel never arrived at all."
    record = log(
        user("Refund it."),
        uses("issue_refund", "Error: no such order", order_id="A7"),
        uses("issue_refund", "ok", order_id="A1", note=prose),
        says("Done."),
    )
    result = imported("logs.jsonl", [record])
    assert result.calls[0] == [("issue_refund", {"order_id": "A1"})]
    assert result.noted("free text") and result.noted("that failed")


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from("ab"), st.integers(0, 1)), st.sampled_from("xyz")), min_size=1)
)
async def test_the_same_calls_get_the_same_results(recorded):
    messages = [Message("user", "Go.", given=True)]
    for arguments, result in recorded:
        messages += [
            Message("assistant", tool_calls=[ToolCall("", "t", json.dumps(arguments))]),
            Message("tool", result),
        ]
    test = RegressionTest(
        name="t", conversation=script_of(messages), expected_outputs={"calls": ["t"]}, **mocks_of(messages)
    )
    rules = test.mock_rules.get("t") or [MockRule(result=test.mocks["t"])]
    environment = ToolEnvironment({"t": Tool(name="t")}, {}, ToolSetup({"t": rules}))
    for arguments, result in recorded:
        assert (await environment.call(ToolCall("", "t", json.dumps(arguments)))).content == result


AWKWARD = [
    "no",
    "0042",
    "3.50",
    "1e+5",
    "null",
    "~",
    "<<",
    "a: b",
    "- a",
    " a ",
    "a\n",
    "a\n\n",
    "\n",
    " a\nb",
    "a\r\nb",
]
TEXT = (
    st.sampled_from([*AWKWARD, "a\x85b", "a\u2028b", "🙂\nx", "#", "a \n b", "---\n...", "=", "2024-05-01"]) | st.text()
)
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(TEXT.filter(str.strip), JSON)
def test_the_yaml_reads_back_exactly(text, value):
    test = RegressionTest.model_validate(case("t", text, text, contains=[text]) | {"mocks": {"t": value}})
    loaded = [RegressionTest.model_validate(each) for each in parse_yaml(as_yaml([test, test]), "tests.yaml")]
    assert [each.model_dump_json() for each in loaded] == [test.model_dump_json()] * 2


SIMPLE = [user("Refund A1."), *uses("issue_refund", "ok", order_id="A1"), says("Done.")]
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Refund A1."}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "id": "fc", "call_id": "c", "name": "issue_refund", "arguments": '{"order_id":"A1"}'},
    {"type": "function_call_output", "call_id": "c", "output": "ok"},
]
LEGACY = {"role": "assistant", "function_call": {"name": "issue_refund", "arguments": '{"order_id":"A1"}'}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("one.json", {"messages": SIMPLE}),
        ("bare.json", SIMPLE),
        ("lists.jsonl", [SIMPLE]),
        ("by-message.jsonl", SIMPLE),
        ("indented.jsonl", json.dumps([{"messages": SIMPLE}], indent=2)),
        ("wrapped.json", {"conversations": [{"messages": SIMPLE}]}),
        ("lines.json", "\ufeff" + "\r\n\r\n".join(map(json.dumps, SIMPLE))),
        ("legacy.json", [SIMPLE[0], LEGACY, {"role": "function", "name": "issue_refund", "content": "ok"}]),
        ("responses.jsonl", [{"input": RESPONSES, "output": [says([{"type": "output_text", "text": "Done."}])]}]),
        (
            "calls.jsonl",
            [{"request": {"messages": SIMPLE[:n]}, "response": {"choices": [{"message": SIMPLE[n]}]}} for n in (1, 3)],
        ),
    ],
)
def test_every_shape_of_log_gives_the_same_test(imported, name, content):
    result = imported(name, content)
    assert result.turns == [["Refund A1."]]
    assert result.calls == ([("issue_refund", {"order_id": "A1"})], {"issue_refund": [({"order_id": "A1"}, "ok")]})
    assert not result.notes


def test_what_cannot_be_imported_is_listed_and_the_rest_is_kept(imported):
    picture = user([{"type": "text", "text": "See."}, {"type": "image_url", "image_url": {"url": "data:"}}])
    records = [
        log(says("Renew today?"), picture, user("Hello?"), says("Yes.")),
        log(user("Anyone?")),
        log(user("Hi"), {"role": "critic", "content": "No."}),
        {"event": "login"},
        log(user("Hi"), uses("no spaces", "ok"), says("Hi")),
    ]
    result = imported("logs.jsonl", records)
    assert result.turns == [["Renew today?", "See.\n\nHello?"]]
    causes = ("image_url", "no answer of the agent", "'critic'", "no list of messages", ".no spaces")
    assert [result.noted(cause) for cause in causes] == [[f"logs.jsonl:{line}"] for line in range(1, 6)]
    assert result.noted("only for one of their words") == ["logs.jsonl:1"]
    assert "4 records could not be imported" in seatrial("import", "logs.jsonl", "--out", "t.yaml").out


def test_names_stay_distinct_from_the_projects_and_stable_when_importing_again(imported):
    write_project(tests=[case("c1-long", contains="x"), "tests/*.yaml"])
    for _ in range(2):
        assert imported("logs.jsonl", [ASKED | {"id": "c1"}] * 2).result["tests"] == ["c1-long-2", "c1-long-3"]


@pytest.mark.parametrize("out", ["t.json", "t.jsonl"])
def test_tests_can_be_written_as_json(model, out):
    Path("logs.json").write_text(json.dumps(ASKED))
    write_project(tests=[out])
    model.script = lambda request: "You have 30 days."
    assert "Wrote 1 test" in seatrial("import", "logs.json", "--out", out).out
    assert seatrial("test").code == 0


@pytest.mark.parametrize(
    ("content", "flags", "problem"),
    [
        (json.dumps(ASKED), ["--out", "mine.yaml"], "mine.yaml already exists"),
        (json.dumps(ASKED), ["--out", "logs.jsonl", "--force"], "is the file to import"),
        (json.dumps(ASKED), ["--out", "seatrial.yaml", "--force"], "is the project file"),
        (json.dumps(ASKED), ["--out", "."], "name a file"),
        (json.dumps(ASKED), ["--out", "mine.yaml/t.yaml"], "cannot be written"),
        (json.dumps(ASKED), ["--out", "t.yaml", "-c", "other.yaml"], "There is no other.yaml"),
        (json.dumps(ASKED) + '\n{"messages": [', ["--out", "mine.yaml", "--force"], "logs.jsonl:2: is not valid JSON"),
        (json.dumps(log(user("Hi"))), ["--out", "mine.yaml", "--force"], "nothing to import"),
        ('{"a": 1}', ["--out", "t.yaml"], "is not a chat log"),
        ("", ["--out", "t.yaml"], "is empty"),
    ],
)
def test_a_mistake_is_named_and_no_file_changes(content, flags, problem):
    write_project()
    Path("logs.jsonl").write_text(content)
    Path("mine.yaml").write_text("# by hand\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ran = seatrial("import", "logs.jsonl", *flags)
    assert (ran.code, problem in ran.err) == (2, True), ran.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_python_agents_tools_are_read_from_its_code(imported):
    Path("shop.py").write_text(
        "import seatrial\n"
        "@seatrial.tool(read_only=True)\ndef status(): ...\n"
        "@seatrial.tool\ndef get_voucher(): ...\n"
        "def reply(messages): return 'Hi'\n"
    )
    write_project(agent={"python": "shop:reply", "side_effects": "sandboxed"})
    result = imported("logs.jsonl", [log(user("Go."), uses("status", "ok"), uses("get_voucher", "V1"), says("Done."))])
    assert result.calls[0] == [("get_voucher", {})], result.result
