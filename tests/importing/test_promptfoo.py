from pathlib import Path

import pytest
from support.projects import seatrial, write_project


def config(*assertions, **keys):
    return {"prompts": ["Say {{word}}."], "tests": [{"vars": {"word": "hi"}, "assert": list(assertions)}]} | keys


@pytest.mark.parametrize(
    ("assertions", "passing", "failing"),
    [
        ([("equals", "{{word}}!")], "hi!", "hi!!"),
        ([("not-equals", "a.c")], "abc", "a.c"),
        ([("icontains", "HI")], "oh hi", "hello"),
        ([("not-icontains", "no")], "yes", "No"),
        ([("contains-all", ["a", "b"])], "b a", "a"),
        ([("icontains-any", "a, b"), ("icontains-any", ["c", "d"])], "b D", "a b"),
        ([("not-contains-any", ["a", "b"])], "c", "b"),
        ([("not-icontains-any", '"Smith, John","secret"')], "John Smith", "Smith, John"),
        ([("starts-with", "1.")], "1. Go", "Go 1."),
        ([("regex", r"\d{3}"), ("not-regex", "^x")], "123", "x123"),
    ],
)
def test_assertions_keep_their_meaning(imported, model, assertions, passing, failing):
    write_project(tests=["tests/*.yaml"])
    imported("promptfooconfig.json", config(*({"type": kind, "value": value} for kind, value in assertions)))
    model.script = lambda request: passing
    assert seatrial("test").code == 0
    model.script = lambda request: failing
    assert seatrial("test").code == 1
    assert {request.user for request in model.requests} == {"Say hi."}


def test_prompts_lists_defaults_and_files(imported):
    Path("prompts.txt").write_text("A {{city}} {{price}}\n---\nB {{city | upper}}{% if polite %}, please{% endif %}\n")
    Path("more.csv").write_text("city\nRome\n")
    Path("city.txt").write_text("Bern\n")
    result = imported(
        "promptfooconfig.yaml",
        """
        prompts: [file://prompts.txt]
        assertionTemplates: {named: {type: icontains, value: "{{city}}"}}
        defaultTest:
          vars: {price: 3.50, polite: false}
          assert: [{$ref: "#/assertionTemplates/named"}]
        tests:
          - {description: Two cities, vars: {city: [Oslo, file://city.txt]}}
          - file://*.csv
        scenarios:
          - {config: [{vars: {city: Riga}}], tests: [{vars: {polite: true}}]}
        """,
    )
    assert [turn for (turn,) in result.turns] == [
        *("A Oslo 3.50", "A Bern 3.50", "B OSLO", "B BERN"),
        *("A Rome 3.50", "B ROME", "A Riga 3.50", "B RIGA, please"),
    ]
    assert result.expected[1] == {"contains": ["Bern"]}
    assert result.result["tests"][:3] == ["Two cities (prompt 1)", "Two cities (prompt 1)-2", "Two cities (prompt 2)"]
    assert not result.notes


def test_a_chat_prompt_with_history_becomes_one_conversation(imported):
    Path("chat.json").write_text(
        '[{"role": "system", "content": "Be brief."}, {% for turn in _conversation %}'
        '{"role": "user", "content": {{turn.input | dump}}}, {% endfor %}{"role": "user", "content": {{q | dump}}}]'
    )
    tests = [
        {"vars": {"q": q}, "metadata": {"conversationId": thread}, "assert": [{"type": "icontains", "value": q[-3:]}]}
        for thread, q in [("a", 'Say "one'), ("b", "two"), ("a", "six")]
    ]
    result = imported("promptfooconfig.json", {"prompts": ["file://chat.json"], "tests": tests})
    assert result.turns == [['Say "one', "six"], ["two"]]
    assert [turn.expected_outputs.contains for turn in result.tests[0].conversation_json] == [("one",), ("six",)]
    assert result.noted("system messages")


def test_all_that_is_left_out_is_listed_and_never_leaves_a_test_that_cannot_fail(imported, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    write_project()
    result = imported(
        "config.yaml",
        """\
        providers: [openai:gpt-5]
        prompts: ["{{q}}", file://prompt.py:build]
        tests:
          - {vars: {q: a}, threshold: 0.5, assert: [{type: regex, value: a}, {type: latency, threshold: 9}]}
          - {vars: {q: b}, assert: [{type: javascript, value: output.length > 1}]}
          - {vars: {q: c}, assert: [{type: llm-rubric, value: Is kind}]}
          - {vars: {q: d}, options: {transform: output.trim()}, assert: [{type: equals, value: d}]}
          - {vars: {q: "{{env.TOKEN}}"}, assert: [{type: equals, value: e}]}
          - {vars: {q: f}, assert: [{type: regex, value: "("}]}
          - file://generate.py:tests
        """,
    )
    assert result.turns == [["a"]]
    lines = {"`latency`": 4, "`threshold`": 4, "`javascript`": 5, "no judge": 6, "`transform`": 7, "'env'": 8}
    for cause, line in (lines | {"not a regular expression": 9, "generate.py": 10}).items():
        assert result.noted(cause) == [f"config.yaml:{line}"], cause
    assert result.noted("`providers`") == result.noted("prompt.py") == ["config.yaml"]
    assert result.noted("none of its assertions") == [f"config.yaml:{line}" for line in (5, 6, 7, 9)]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table(imported, separator):
    rows = [
        "\ufeffGreetings",
        "Lang|text|__expected1|__expected2|__description",
        "French|Hi|icontains: salut|grade: Is warm|Informal",
        "",
        'German|"Hi, you"|Note: hallo||',
    ]
    result = imported("t.csv", "\r\n".join(rows).replace("|", separator), "--prompt", "In {{Lang}}: {{text}}")
    assert result.turns == [["In French: Hi"], ["In German: Hi, you"]]
    assert result.expected == [{"contains": ["salut"], "judge": "Is warm"}, {"verbatim": "Note: hallo"}]
    assert result.result["tests"] == ["Informal", "t-german"]
    assert "needs `judge" in result.result["next_steps"][-1]


def test_without_a_prompt_the_variables_are_the_turn(imported):
    asks = {
        "vars": {"q": "I am ann@mail.com"},
        "assert": [{"type": "contains-all", "value": ["ann@mail.com", "a@b.co"]}],
    }
    result = imported("cases.jsonl", [asks, {"vars": {"a": 1, "b": "x"}}])
    assert result.turns == [["I am person1@example.com"], ["a: 1\nb: x"]]
    assert result.expected[0] == {"contains": ["person1@example.com", "a@b.co"]}
    assert result.noted("there is no prompt") == ["cases.jsonl:1", "cases.jsonl:2"]
    assert result.noted("checks only that the agent replies") == ["cases.jsonl:2"]


def test_a_cell_that_names_a_trajectory_assertion_is_not_the_exact_reply(imported):
    result = imported("t.csv", "q,__expected1,__expected2\na,trajectory:tool-used:lookup_order,trajectory:step-count:3")
    assert result.expected == [{"calls": [{"name": "lookup_order"}]}]
    assert result.noted("`trajectory:step-count`") == ["t.csv:2"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", 'prompt,label\n"A, {{word}}",first\nB {{word}},second'),
        ("p.csv", "A, {{word}}\nB {{word}}\n"),
        ("p.jsonl", '[{"role": "user", "content": "A, {{word}}"}]\n[{"role": "user", "content": "B {{word}}"}]'),
    ],
)
def test_a_file_of_prompts_gives_a_test_for_each(imported, name, content):
    Path(name).write_text(content)
    result = imported("c.json", config(prompts=[f"file://{name}", "langfuse://greeting:3", "exec:./make.sh now"]))
    assert result.turns == [["A, hi"], ["B hi"]]
    assert result.noted("langfuse://greeting:3") == result.noted("exec:./make.sh") == ["c.json"]


def test_a_pattern_of_files_gives_a_test_for_each(imported):
    Path("articles").mkdir()
    for name in "ab":
        Path(f"articles/{name}.txt").write_text(f"Text {name}\n")
    result = imported("c.json", config(tests=[{"vars": {"word": "file://articles/*"}}]))
    assert result.turns == [["Say Text a."], ["Say Text b."]]


def test_templates_are_read_as_nunjucks_reads_them(imported):
    prompt = (
        "[{% for message in messages %}{% for role, content in message %}"
        '{"role": "{{role}}", "content": "{{content}}"},{% endfor %}{% endfor %}'
        '{"role": "user", "content": "{% if order.items.length === 1 %}one{% elseif true %}many{% endif %}"}]'
    )
    variables = {"messages": [{"user": "Hi"}, {"assistant": "Hello"}], "order": {"items": [1, 2]}}
    assert imported("c.json", {"prompts": [prompt], "tests": [{"vars": variables}]}).turns == [["Hi", "Hello", "many"]]


def test_a_simulated_user_stays_one_and_is_never_sent_the_agents_prompt(imported):
    tests = [{"vars": {"instructions": "You want a flight."}, "assert": [{"type": "icontains", "value": "booked"}]}]
    provider = {"id": "promptfoo:simulated-user", "config": {"maxTurns": 4}}
    result = imported(
        "c.json", {"prompts": ["You are an agent.", "Be one."], "defaultTest": {"provider": provider}, "tests": tests}
    )
    assert (result.test.simulated_user.goal, result.test.simulated_user.max_turns) == ("You want a flight.", 4)
    assert (result.turns, result.expected) == ([[]], [{"contains": ["booked"]}])
    assert "needs `simulator" in result.result["next_steps"][-1]
