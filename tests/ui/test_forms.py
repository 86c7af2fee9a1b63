"""What a page puts into a form comes back as it was, and what is wrong is said beside its field."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.forms import untouched

from seatrial.checks.assertions import Expectations
from seatrial.core.errors import InputError
from seatrial.server.ui.forms.assertions import assertions
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.groups import same
from seatrial.server.ui.forms.outline import Line, outline
from seatrial.server.ui.forms.soak import soak_layout
from seatrial.server.ui.forms.tests import test_layout as layout_of_a_test
from seatrial.server.ui.forms.versions import version_layout
from seatrial.server.ui.forms.wording import in_form_words
from seatrial.server.ui.rendering import templates
from seatrial.service.hosted.offers import Offers
from seatrial.service.hosted.validation import validate
from seatrial.spec.agent import AgentVersion
from seatrial.spec.regression import RegressionTest
from seatrial.spec.soak import SoakSettings

OFFERS = Offers(tools=["lookup", "refund"], addresses=["https://shop.test/a"])
TEST, VERSION, SOAK = layout_of_a_test(OFFERS), version_layout(OFFERS), soak_layout(OFFERS)


def sent_back(editor):
    return untouched(str(templates().get_template("fields.html").module.form(editor)))


def opened(layout, data):
    return sent_back(Editor.showing(layout, data))


def saved(layout, form):
    return Editor.sent(layout, form).data()


AWKWARD = [
    "",
    " ",
    " a ",
    "a\r\nb",
    "\na",
    "007",
    "42",
    "3.50",
    "true",
    "null",
    "a.b",
    "_name",
    "_kept",
    "\0",
    "\u202e",
]
texts = st.sampled_from([*AWKWARD, "</textarea>", '"&amp;']) | st.text(max_size=6)
words = texts.filter(str.strip)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=6
)
objects = st.dictionaries(texts, values, max_size=2)
tools = st.sampled_from(["lookup", "refund", "mcp.other/tool"])


def some(required=None, /, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def few(items, least=0):
    return st.lists(items, min_size=least, max_size=2)


schemas = st.recursive(
    some(
        type=st.sampled_from(["string", "integer", "null", ["string", "null"]]),
        description=texts,
        enum=few(scalars, 1),
        minimum=st.sampled_from([0, 1.0, 2.5]),
        default=values,
    ),
    lambda inner: (
        some({"type": st.just("array")}, items=inner)
        | some({"anyOf": few(inner, 1)})
        | some(
            {"type": st.just("object")},
            properties=st.dictionaries(
                st.sampled_from(["a", "b", " c", "required"]), inner | st.just(True), max_size=3
            ),
            required=st.lists(st.sampled_from("ab"), unique=True),
            additionalProperties=st.booleans(),
        )
    ),
    max_leaves=4,
)
calls = some({"name": tools}, arguments=objects)
rules = few(
    some(when=objects, times=st.integers(1, 3), result=values, delay_ms=st.floats(0, 10)) | some({"error": words})
)
of_a_turn = {
    **dict.fromkeys(["contains", "contains_any", "excludes", "never_reveals"], few(words)),
    **dict.fromkeys(["never_calls", "never_runs", "only_calls", "calls_in_order"], few(calls)),
    **dict.fromkeys(["verbatim", "judge"], words),
    **dict.fromkeys(["matches", "never_matches"], few(st.sampled_from(["a+", " b ", "c\nd"]))),
    **dict.fromkeys(["max_turns", "max_calls", "max_cost"], st.integers(1, 9)),
    "calls": few(some({"name": tools}, arguments=objects, times=st.integers(0, 2))),
    "only_after": few(some({"name": tools, "after": few(calls, 1)}, same_arguments=few(words))),
    "confirms_before": few(some({"name": tools}, asks=few(words), answer=few(words))),
    "grounded": st.booleans() | few(words, 1),
    "language": st.just("de"),
    "json_schema": schemas,
    "check": few(st.just("checks:polite")),
}
history = [{"content": "Hi"}, {"role": "assistant", "tool_calls": [{"name": "lookup"}]}, {"role": "tool"}]
turns = st.tuples(st.sampled_from([[], history]), few(some({"content": words}, expected_outputs=some(**of_a_turn)), 1))
tests = some(
    {
        "name": st.just("t"),
        "conversation": turns.map(lambda parts: parts[0] + parts[1]),
        "expected_outputs": some(**of_a_turn, end_state=objects, same_state_as=few(calls)).map(
            lambda each: each | {"max_turns": 9}
        ),
    },
    description=texts,
    mocks=st.dictionaries(tools, values, max_size=2),
    mock_rules=st.dictionaries(tools, rules, max_size=1),
    simulated_user=some({"goal": words}, facts=objects, persona=words, max_turns=st.integers(1, 30)),
    state=objects,
    approve=few(tools),
    tags=few(st.sampled_from(["a", "b c"])),
    plant=texts,
    known_failure=words,
    pinned_version_id=st.just("apv_gone"),
)
tool = some(
    {"name": tools},
    description=texts,
    parameters=schemas | objects,
    allow_arguments=schemas,
    mock=values,
    mock_rules=rules,
    url=st.sampled_from(["https://shop.test/a", "https://shop.test/b"]),
    headers_env=st.just({"X-Key": "KEY"}),
    approval=st.just("required"),
    **dict.fromkeys(["read_only", "strict", "handoff"], st.booleans()),
)
versions = some(
    {"model": st.just("openai/x")},
    system_prompt=texts,
    temperature=st.floats(0, 2),
    settings=st.dictionaries(st.sampled_from(["reasoning", "top_p"]), values),
    stream=st.booleans(),
    revision=st.just("r1"),
    tools=st.lists(
        tool | st.just("human_handoff"),
        max_size=3,
        unique_by=lambda each: each["name"] if isinstance(each, dict) else each,
    ),
)
soaks = some(
    {
        "script": some(
            {"turns": few(words.map(lambda text: {"content": f"A1{text}"}), 1)},
            pause_ms=st.sampled_from([5, [0, 7.5]]),
            length=st.integers(2, 5),
            vary=st.just([{"replace": "A1", "values": [" x", "y"]}]),
        ),
        "ramp": some(
            {
                "stages": few(
                    st.sampled_from([{"sessions": 2, "concurrency": 1}, {"arrival_rate": 0.5, "duration_s": 9}]), 1
                )
            }
        ),
    },
    max_p95_ms=st.floats(1, 1e20),
    processes=st.integers(1, 4),
)


def check_round_trip(layout, model, data):
    original = model.model_validate(data)
    form = opened(layout, original.as_data())
    assert same(model.model_validate(saved(layout, form)).as_data(), original.as_data())
    assert outline(layout, original.as_data())
    assert sent_back(Editor.sent(layout, form)) == form  # as after a refusal


CASES = {
    "test": (TEST, RegressionTest, tests),
    "version": (VERSION, AgentVersion, versions),
    "soak": (SOAK, SoakSettings, soaks),
}


@pytest.mark.parametrize("examples", [12, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.timeout(600)])])
@pytest.mark.parametrize("kind", CASES)
def test_open_and_save_changes_nothing(kind, examples):
    layout, model, strategy = CASES[kind]

    @settings(
        max_examples=examples, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(strategy)
    def check(data):
        check_round_trip(layout, model, data)

    check()


def test_a_saved_test_is_read_in_the_forms_words():
    data = {"expected_outputs": {"contains": ["a"], "never_calls": [{"name": "refund", "arguments": {"amount": 20}}]}}
    call = Line("Must not call", "refund", (Line("With these arguments", inside=(Line("amount", "20"),)),))
    assert outline(TEST, data) == (Line("What must hold", inside=(Line("Must say", "a"), call)),)


def test_every_assertion_has_a_row():
    assert {kind.key for kind in assertions(OFFERS).kinds} == set(Expectations.model_fields)


def test_an_edit_beside_what_the_form_cannot_show_keeps_that():
    odd = {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Old."}
    parameters = {"type": "object", "properties": {"id": odd}, "required": ["id"], "additionalProperties": False}
    data = {"model": "openai/x", "system_prompt": "A\r\nB", "tools": [{"name": "a", "parameters": parameters}]}
    form = opened(VERSION, data)
    edited = saved(VERSION, form | {"version.tools.0.parameters.properties.0.description": "New."})
    assert edited["tools"][0]["parameters"] == parameters | {"properties": {"id": odd | {"description": "New."}}}
    assert edited["system_prompt"] == "A\r\nB"
    assert saved(VERSION, form | {"version.system_prompt": "C"})["system_prompt"] == "C"
    dropped = saved(VERSION, form | {"version.tools.0.parameters._drop0": "true"})
    assert "additionalProperties" not in dropped["tools"][0]["parameters"]


def test_a_value_too_large_for_a_browser_is_kept():
    data = {"name": "t", "state": {"orders": {f"A{number}": {"paid": True} for number in range(3000)}}}
    form = opened(TEST, data)
    assert (len(form) < 50, saved(TEST, form)) == (True, data)


def test_rows_are_added_moved_and_removed_without_a_script():
    editor = Editor.showing(TEST, {"conversation_json": [{"content": "a"}, {"content": "b"}]})
    for command in ("up test.conversation_json.1", "add test.conversation_json.user"):
        editor.change_rows(command)
    editor = Editor.sent(TEST, sent_back(editor) | {f"{editor.focus}.content": "c"})
    editor.change_rows("remove test.conversation_json.0")
    assert editor.data() == {"conversation_json": [{"content": "b"}, {"content": "c"}]}


@pytest.mark.parametrize(
    ("text", "exact", "value"),
    [
        ("20", "", 20),
        ("0042", "", "0042"),
        ("20", "true", "20"),
        (" false ", "", False),
        ("", "true", ""),
        ("1e5", "", "1e5"),
    ],
)
def test_a_value_is_a_number_only_if_it_is_plainly_one(text, exact, value):
    form = opened(TEST, {"mocks": {"lookup": "x"}}) | {
        "test.mocks.0._value.text": text,
        "test.mocks.0._value.exact": exact,
    }
    assert same(saved(TEST, form), {"mocks": {"lookup": value}})


A_TEST = {
    "name": "t",
    "conversation_json": [{"content": "Hi"}],
    "expected_outputs": {"contains": ["a"], "matches": ["b", "c"]},
}
A_VERSION = {"model": "openai/x", "tools": [{"name": "a"}, {"name": "b", "mock": {"x": 1, "y": 2}}]}
A_SOAK = {"script": {"turns": [{"content": "Hi"}]}, "ramp": {"stages": [{"sessions": 2, "concurrency": 1}]}}


@pytest.mark.parametrize(
    ("name", "typed", "beside", "says"),
    [
        ("test.name", "", None, "Fill this in."),
        ("test.expected_outputs.2._value", "(", None, "regular expression"),
        ("test.expected_outputs.0._value", " ", "test.expected_outputs.0", "Fill this in, or remove it."),
        ("test.conversation_json.0._kind", "system", "test.conversation_json", "Must end with what the customer says"),
        ("test.conversation_json.0.content", "", "test", "Write what the customer says"),
        ("test.simulated_user._on", "true", "test.simulated_user.goal", "Fill this in."),
        ("version.model", "gpt", None, "Write the provider, a slash and the model"),
        ("version.temperature", "3", None, "Must be at most 2."),
        ("version.temperature", "0,5", None, "with a point for decimals"),
        ("version.tools.1.name", "look up", None, "letters, digits and the signs"),
        ("version.tools.1.name", "a", "version.tools", "More than one tool is named 'a'."),
        ("version.tools.1.mock.0._value.1._name", "x", None, "Another row has this name"),
        ("soak.ramp.stages.0.concurrency", "", "soak.ramp.stages.0", "Fill in both numbers."),
        ("soak.ramp.stages.0.sessions", "1.5", None, "Must be a whole number."),
    ],
)
def test_a_mistake_is_said_beside_its_field(name, typed, beside, says):
    kind = name.partition(".")[0]
    layout, model, _ = CASES[kind]
    editor = Editor.sent(
        layout, opened(layout, {"test": A_TEST, "version": A_VERSION, "soak": A_SOAK}[kind]) | {name: typed}
    )
    with pytest.raises(InputError) as refusal:
        validate(model, editor.data())
    editor.explain(refusal.value)
    [(place, message)] = editor.mistakes
    assert (place.name, says in message, "_" in message.replace(" _ ", "")) == (beside or name, True, False), message
    assert sent_back(editor)[name] == typed


@pytest.mark.parametrize(
    "altered",
    [
        {"test.mocks.0._kind": "other"},
        {"test._kept": "[1]"},
        {"test._exact": '{"name": 1}'},
        {"test.name.a": "b"},
        {"test" + ".a" * 500: ""},
    ],
)
def test_an_altered_form_is_refused(altered):
    with pytest.raises(InputError, match="not a form"):
        saved(TEST, opened(TEST, A_TEST) | altered)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("min_pass_rate: must be at most 1", "Least pass rate: must be at most 1"),
        ("as this change of gate.min_pass_rate would", "as this change of “Least pass rate” would"),
    ],
)
def test_errors_use_the_forms_words(message, shown):
    assert in_form_words(message) == shown
