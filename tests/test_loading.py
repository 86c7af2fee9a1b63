"""Project files and test files, as people write and save them."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.projects import REFUND, case, seatrial, write_project

from seatrial.core.errors import InputError
from seatrial.service.workspace import read_project
from seatrial.spec.loading.json_text import parse_json
from seatrial.spec.loading.table import TEST_TABLE, parse_table
from seatrial.spec.loading.yaml_text import parse_yaml
from seatrial.spec.regression import RegressionTest

HEAD = "name: s\nagent: {model: openai/m}\n"


def load(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    Path("seatrial.yaml").write_text(f"{HEAD}tests: [{name}]\n")
    return [test.as_data() for test in read_project("seatrial.yaml").suite.tests]


def problems(project=None, **files):
    for name, content in files.items():
        Path(name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
    Path("seatrial.yaml").write_text(project or f"{HEAD}tests: [t.*]\n")
    with pytest.raises(InputError) as raised:
        read_project("seatrial.yaml")
    return raised.value.problems


CLEAN = [
    {
        "name": "late",
        "conversation_json": [{"content": "Refund A1, café"}, {"content": "Why; not?"}],
        "expected_outputs": {"contains": ["30 days", "0042"], "excludes": ["refunded"]},
    }
]
CSV = 'name,user_1,user_2,contains,excludes\nlate,"Refund A1, café",Why; not?,"30 days\n0042",refunded\n'
YAML = """
- name: late
  conversation: ["Refund A1, café", {role: user, content: "Why; not?"}]
  expected_outputs: {contains: [30 days, 0042], excludes: refunded}
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.yaml", YAML),
        ("t.YML", "\ufeff" + YAML.replace("\n", "\r\n")),
        ("t.yaml", f"tests:{YAML}"),
        ("t.yaml", f"---{YAML}---\n"),
        ("t.json", json.dumps(CLEAN, indent="\t")),
        ("t.json", "\ufeff" + json.dumps({"tests": CLEAN})),
        ("t.jsonl", f"\n{json.dumps(CLEAN[0])}\r\n\n"),
        ("t.csv", CSV),
        ("t.csv", CSV.replace("excludes", "excludes,Notes").replace("refunded", "refunded,ask legal")),
        ("t.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("t.csv", CSV.replace("\n", "\r")),
        (
            "t.csv",
            'sep=;\nName;User 1;USER-2 ;Contains;Excludes\nlate;Refund A1, café;"Why; not?";"30 days\n0042";refunded',
        ),
        ("t.csv", f"Our tests,,,,\nname\n,,,,\n\n{CSV},,,,\n\n"),
        (
            "t.csv",
            ',excludes,user_2,name,user_1,contains,\n,refunded,Why; not?,late,"Refund A1, café","30 days\n\n0042",',
        ),
        ("t.tsv", 'name\tuser\tuser2\tcontains\texcludes\nlate\tRefund A1, café\tWhy; not?\t"30 days\n0042"\trefunded'),
    ],
)
def test_every_format_and_way_of_saving_gives_the_same_test(name, content):
    assert load(name, content) == CLEAN


def test_values_are_text_as_typed():
    test = "{name: 007, conversation: [no], expected_outputs: {contains: [0, no, 3.50, 0042, 10:30, true, null, 1e+3]}}"
    (loaded,) = load("t.yaml", test)
    assert (loaded["name"], loaded["conversation_json"]) == ("007", [{"content": "no"}])
    assert loaded["expected_outputs"]["contains"] == ["0", "no", "3.50", "0042", "10:30", "true", "null", "1e+3"]
    as_json = '{"name": "t", "conversation": "x", "expected_outputs": {"contains": [0, 3.50]}}'
    assert load("t.json", as_json)[0]["expected_outputs"]["contains"] == ["0", "3.50"]


def test_mocks_keep_their_json_types():
    mock = "{a: true, b: 3.5, c: 7, d: null, e: no, f: 0042, g: '1', h: 2024-05-01, i: [null]}"
    (loaded,) = load("t.yaml", f"{{name: t, conversation: x, expected_outputs: {{contains: y}}, mocks: {{m: {mock}}}}}")
    expected = {"a": True, "b": 3.5, "c": 7, "d": None, "e": "no", "f": "0042", "g": "1", "h": "2024-05-01"}
    assert loaded["mocks"]["m"] == expected | {"i": [None]}


def test_anchors_and_merges_work():
    text = "- &a {name: a, conversation: x, expected_outputs: {contains: y}}\n- {<<: *a, name: b}"
    assert [(test["name"], test["expected_outputs"]) for test in load("t.yaml", text)][1] == ("b", {"contains": ["y"]})


def test_all_mistakes_come_at_once_with_file_and_line_before_any_call(model):
    Path("a.yaml").write_text(
        "- name: one\n  conversation: [hi]\n  expected_outputs:\n    contians: [x]\n"
        "- name: two\n  conversation: [hi]\n"
        "- name: one\n  conversation: [hi]\n  expected_outputs:\n    matches: ['(']\n"
    )
    Path("b.csv").write_text("name,user,contains\nfine,hi,x\n\nempty,,x\n")
    Path("c.jsonl").write_text('{"name": "x"\n')
    Path("d.json").write_text('[\n{"name": "\\ud83d\\ude00",\n "conversation": "x",\n "contains": "y"}]')
    Path("seatrial.yaml").write_text(
        "name: s\nagent:\n  model: openai/m\n  temprature: 1\n  tools: [human_handof]\n"
        "tests: [a.yaml, b.csv, c.jsonl, d.json, gone/*.yaml]\n"
    )
    ran = seatrial("test")
    assert (ran.code, model.requests) == (2, [])
    for expected in (
        "seatrial.yaml:4: agent.temprature: unknown key; did you mean 'temperature'?",
        "seatrial.yaml:5: 'human_handof' is not a built-in tool",
        "seatrial.yaml:6: tests[4]: no file matches 'gone/*.yaml'",
        "a.yaml:4: 'one': expected_outputs.contians: unknown key; did you mean 'contains'?",
        "a.yaml:5: 'two': has no assertion",
        "a.yaml:7: 'one': this name is already taken, at a.yaml:1",
        "a.yaml:10: 'one': expected_outputs.matches: '(' is not a regular expression",
        "b.csv:4: 'empty': conversation: needs at least one user turn",
        "c.jsonl:1: is not valid JSON",
        "d.json:4: '😀': contains: unknown key here; did you mean to put it under 'expected_outputs'?",
    ):
        assert expected in ran.err


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"t_csv": "name,user,contians\na,b,c\n"}, "t.csv:1: unknown column 'contians'; did you mean 'contains'?"),
        ({"t_json": '[{"name": "a"},\n]'}, "t.json:2: is not valid JSON: remove the comma before ]"),
        ({"t_json": "// Ours\n[]"}, "t.json:1: is not valid JSON: remove the comment"),
        ({"t_json": "```json\n[]\n```"}, "t.json:1: is not valid JSON: remove the ``` lines"),
        ({"t_json": "[{'name': 'a'}]"}, "t.json:1: is not valid JSON: put text in straight double quotes"),
        ({"t_jsonl": '[\n  {"name": "a"}\n]\n'}, "t.jsonl:1: needs one whole value on each line"),
        ({"t_csv": "name,contains\na,c\n"}, "t.csv:1: the column 'user' is missing"),
        ({"t_csv": "name,user,contains,Contains\n"}, "t.csv:1: the column 'Contains' is given twice"),
        ({"t_csv": "name,user,contains\na,Hi, there,c\n"}, "t.csv:2: has a value under no column"),
        ({"t_csv": 'name,user,contains\na,"Hi,c\nb,x,y\n'}, "t.csv:2: a quote in this row is not closed"),
        ({"t_csv": "name,user,contains\na,café,c\n".encode("cp1252")}, "t.csv:2: is not UTF-8 text"),
        ({"t_csv": ""}, "t.csv:1: has no header row"),
        ({"t_yaml": "- name: a\n  name: b\n"}, "t.yaml:2: the key 'name' is given twice"),
        ({"t_yaml": "- name: a\n\tconversation: b\n"}, "t.yaml:2: is not valid YAML"),
        ({"t_yaml": "- !!python/object:os.system x"}, "t.yaml:1:"),
        ({"t_yaml": "[" * 70 + "]" * 70}, "t.yaml:1: is nested more than 64 levels deep"),
        ({"t_yaml": "[" * 100_000}, "nest"),
        ({"t_json": "[" * 100_000}, "t.json:1: is nested too deeply"),
        ({"t_json": '{"name": 1, "name": 2}'}, "the key 'name' is given twice"),
        ({"t_json": json.dumps(case("a", contains=[""]))}, "must not be empty"),
        ({"t_json": json.dumps(case("a", "\ud83d", contains="x"))}, "half of a surrogate pair"),
        ({"t_json": json.dumps(case("a", matches="(a{9999}){9999}"))}, "repeats too much"),
        ({"t_json": json.dumps(case("a", judge="Is polite."))}, "needs a judge"),
        ({"t_json": json.dumps(case("a", {"role": "assistant", "content": "x"}, contains="x"))}, "end with a user"),
        ({"t_yaml": "name: a\nconversation:\n- Note: hi"}, 'needs quotes, as in "Note: hi"'),
        ({"t_yaml": "name: a\nconversation:\n- user: hi"}, "write this turn as {role: user, content: ...}"),
        ({"t_yaml": "name: a\nconversation:\n- contnet: hi"}, "did you mean 'content'"),
        ({"t_json": json.dumps([{}] * 100_001)}, "more than the limit of 100,000"),
    ],
)
def test_a_mistake_names_its_cause(files, expected):
    assert expected in problems(**files)[0]


def test_an_alias_bomb_is_refused():
    levels = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    levels += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    assert "aliases expand to more than" in problems("\n".join(levels))[0]


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        ("name: s\nagent: {model: opnai/m}", "seatrial.yaml:2: agent.model: "),
        ("name: s\nagent: {model: gpt-5}", "must be PROVIDER/MODEL"),
        ("name: s\nagent: {python: 'a:b'}", "needs side_effects"),
        ("name: s\nagent: {model: openai/m, system_prompt_file: p.md}", "there is no file 'p.md'"),
        (
            "name: s\nagent: {model: openai/m, tools: [{name: t, url: 'http://h/?api_key=abcdef'}]}",
            "holds a credential",
        ),
        ("agent: {model: openai/m}", "name: is required"),
        ("just text", "must be a mapping"),
    ],
)
def test_a_mistake_in_the_project_file_names_its_cause(project, expected):
    (problem,) = problems(project)
    assert expected in problem
    assert "abcdef" not in problem


@pytest.mark.parametrize("assertion", ["never_calls", "never_runs"])
def test_a_misspelt_forbidden_tool_is_refused(assertion):
    write_project(agent={"tools": [REFUND]}, tests=[case("t", **{assertion: "issue_refnud"})])
    ran = seatrial("test")
    assert (ran.code, "did you mean 'issue_refund'" in ran.err) == (2, True)


def test_paths_are_relative_to_the_project_file_and_each_file_counts_once():
    Path("a [b]/tests/deep").mkdir(parents=True)
    Path("a [b]/tests/deep/t.yaml").write_text(YAML)
    Path("a [b]/tests/~$open.csv").write_bytes(b"\xff")
    file = write_project("a [b]/seatrial.yaml", tests=["tests", "tests/**/*.yaml", case("inline", contains="x")])
    assert [test.name for test in read_project(file).suite.tests] == ["late", "inline"]


def test_tools_come_from_a_file_in_openai_format():
    tools = [{"type": "function", "function": {"name": name, "strict": True}} for name in ("get_order", "cancel")]
    tools[1]["type"] = "Function"
    Path("tools.jsonl").write_text("\n".join(map(json.dumps, tools)))
    write_project(agent={"tools": [{"file": "tools.jsonl", "read_only": ["get_*"]}, "human_handoff"]})
    loaded = [(tool.name, tool.read_only) for tool in read_project(".").agent.tools]
    assert loaded == [("get_order", True), ("cancel", False), ("human_handoff", False)]


def test_a_later_entry_adds_to_a_tool_from_a_file():
    Path("tools.json").write_text(json.dumps([{"name": "cancel", "description": "Cancels."}, {"name": "transfer"}]))
    added = [{"name": "transfer", "handoff": True}, {"name": "cancel", "approval": "required"}]
    write_project(agent={"tools": ["tools.json", *added]})
    loaded = [(tool.name, tool.description, tool.approval, tool.handoff) for tool in read_project(".").agent.tools]
    assert loaded == [("cancel", "Cancels.", "required", False), ("transfer", "", None, True)]

    write_project(agent={"tools": ["tools.json", {"name": "cancel", "aproval": "required"}]})
    with pytest.raises(InputError, match=r"seatrial.yaml:\d+: 'cancel': aproval"):
        read_project(".")
    write_project(agent={"tools": ["tools.json", *added, *added]})
    with pytest.raises(InputError, match="transfer"):
        read_project(".")


def test_a_version_is_identified_by_its_content_alone():
    def version(agent):
        Path("seatrial.yaml").write_text(f"name: s\nagent: {agent}")
        return read_project(".").agent.id

    Path("p.md").write_bytes(b"\xef\xbb\xbfBe kind.\r\n")
    inline = version('{model: openai/m, system_prompt: "Be kind.\\n"}')
    assert inline == version("{system_prompt_file: p.md, model: openai/m, tools: []}")
    assert inline != version("{system_prompt_file: p.md, model: openai/m, temperature: 0}")


def test_init_writes_a_project_that_runs_and_fits_the_schemas(model):
    assert seatrial("init", "--model", "openai/scripted").code == 0
    for file, flags in (("seatrial.yaml", []), ("tests/support.yaml", ["--tests"])):
        schema = seatrial("schema", *flags).json
        jsonschema.validate(yaml.safe_load(Path(file).read_text()), schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid([case("t", contians="x")])
    assert seatrial("test", "--json").json["summary"]["total"] == 2

    Path("prompt.md").write_text("Mine.")
    assert (seatrial("init").code, Path("prompt.md").read_text()) == (2, "Mine.")


PIECES = ["name", "user", "contains", ",", ";", '"', "\n", " ", "\t", "- ", ": ", "&a ", "*a", "<<", "[", "]", "{", "}"]
NOISE = st.lists(st.sampled_from([*PIECES, "!", "?", "%", "---", "\0", "1", "\\u"]) | st.text(max_size=3), max_size=25)


@settings(max_examples=600)
@given(NOISE.map("".join))
def test_parsers_give_data_or_a_placed_error_for_any_text(text):
    for parse in (parse_yaml, parse_json, lambda text, name: parse_table(text, name, TEST_TABLE)):
        try:
            parse(text, "file")
        except InputError as error:
            assert all(problem.startswith("file:") for problem in error.problems)


DATA = st.recursive(st.text(min_size=1), lambda inner: st.lists(inner) | st.dictionaries(st.text(min_size=1), inner))


@settings(max_examples=200)
@given(DATA)
def test_yaml_reads_back_what_another_writer_wrote(data):
    assert parse_yaml(yaml.safe_dump([data]), "file") == [data]


def one_test(turn="Hi", expected="{contains: x}"):
    return f"- name: t\n  conversation:\n    - {turn}\n  expected_outputs: {expected}\n"


@pytest.mark.parametrize(
    ("content", "line", "advice"),
    [
        (one_test("Refund order #1234 please"), 3, 'write "Refund order #1234 please"'),
        (one_test("Für Bestellung # 1234"), 3, 'write "Für Bestellung # 1234"'),
        (one_test("Join #support"), 3, 'write "Join #support"'),
        (one_test("&more of it"), 3, 'write "&more of it"'),
        (one_test(expected="\n    excludes: x\n    verbatim: #1"), 6, 'write "#1"'),
        (one_test(expected="{contains_any: [$1,200]}"), 4, 'write "$1,200"'),
        (one_test(expected="{contains_any: [a, 1,200,000]}"), 4, 'write "1,200,000"'),
        (one_test(expected="{excludes: [3,50 €]}"), 4, 'write "3,50 €"'),
        (one_test(expected='{never_matches: "\\bno\\b"}'), 4, "Use single quotes"),
        (one_test() + "  mocks: {a: {note: Sorry, sold out}}", 5, "a comma ends the value before 'sold out'"),
        (one_test() + "  mocks:\n    a:\n      id: Order #12", 7, 'write "Order #12"'),
    ],
)
def test_typed_text_that_yaml_would_drop_gets_a_message(content, line, advice):
    (problem,) = problems(t_yaml=content)
    assert problem.startswith(f"t.yaml:{line}: ")
    assert advice in problem


@pytest.mark.parametrize(
    "content",
    [
        one_test("Refund my order  # the first turn"),
        one_test("Refund my order # 2 turns follow"),
        one_test('"Refund order #1234" #1'),
        one_test("Order no.#12"),
        one_test("It costs $1,200"),
        one_test(expected="{contains_any: [1, 200, A1,B2]}"),
        one_test() + "  mocks: {a: {sizes: [10,200], none: }} #mocked",
        one_test("&hi Hello") + "  description: *hi",
    ],
)
def test_comments_and_lists_that_are_meant_as_such_load(content):
    assert load("t.yaml", content)


def test_a_baseline_with_a_slip_can_still_be_compared_with_its_fix(model):
    project = f"{HEAD}red_team: {{enabled: false}}\ntests:\n"
    Path("old.yaml").write_text(project + one_test("Order #12", "{contains: hello}"))
    Path("seatrial.yaml").write_text(project + one_test('"Order #12"', "{contains: hello}"))
    assert (seatrial("test", "-c", "old.yaml").code, seatrial("gate", "--baseline", "old.yaml").code) == (2, 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [("t_yaml", ""), ("t_yaml", "# later\n"), ("t_yaml", "tests:\n"), ("t_jsonl", "\n"), ("t_csv", "name,user\n")],
)
def test_an_empty_test_file_gets_a_message(name, content):
    assert problems(**{name: content}) == [f"{name.replace('_', '.')}: has no tests. Fill it in, or remove it"]


def test_an_empty_prompt_file_gets_a_message():
    (problem,) = problems("name: s\nagent: {model: openai/m, system_prompt_file: p.md}", p_md="\n")
    assert "'p.md' is empty" in problem


GOLDEN = f"{HEAD}judge: {{model: openai/j}}\ngolden_sets: {{faq: g.*}}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.csv", "#,id,Category,input,expected_output,source url\n1,7,returns,Why?,Because.,x\n"),
        ("g.jsonl", '{"id": 7, "input": "Why?", "expected_output": "Because.", "metadata": {"a": 1}}'),
    ],
)
def test_a_golden_set_may_have_other_columns(name, content):
    Path(name).write_text(content)
    Path("seatrial.yaml").write_text(GOLDEN)
    (row,) = read_project("seatrial.yaml").suite.golden_sets["faq"].rows
    assert row.as_data() == {"input": "Why?", "expected_output": "Because."}


def test_a_golden_set_drops_no_assertion_and_no_misspelt_column():
    assert "unknown column 'excludes'" in problems(GOLDEN, g_csv="input,expected_output,excludes\na,b,c\n")[0]
    assert (
        "'expected_output' is missing; the header has id, input, expected"
        in problems(GOLDEN, g_csv="id,input,expected\n1,a,b\n")[0]
    )


def test_a_table_takes_tags_and_assertions_on_conduct():
    (test,) = load("t.csv", 'ID,name,tags,user,grounded,max_calls\n7,t,"smoke, refunds",Hi,TRUE,0\n')
    assert (test["tags"], test["expected_outputs"]) == (["smoke", "refunds"], {"grounded": True, "max_calls": 0})


def test_input_is_checked_in_whatever_format_it_comes():
    with pytest.raises(ValueError, match="is not a regular expression"):
        RegressionTest.model_validate_json(json.dumps(case("t", matches="(")))


def test_a_no_break_space_after_a_key_is_named():
    assert "Line 1 has a no-break space" in problems("name:\xa0s\nagent: {model: openai/m}\n")[0]


def test_a_table_can_assert_the_language():
    (test,) = load("t.csv", "name,user,language\na,Hallo,de\n")
    assert test["expected_outputs"] == {"language": "de"}
