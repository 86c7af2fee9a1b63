"""Long sessions: what they say, and the drift that they show."""

import pytest
from support.model_server import Reply


def turn_of(request):
    return len(request.said_by("user"))


def findings(ran):
    return {finding["measure"]: finding for finding in ran.json["findings"]}


def growing(request, most=10**6):
    return (min(5000 + 20 * turn_of(request), most), 10)


def test_latency_that_creeps_up_by_turn_ninety_is_found(model, soak):
    model.script = lambda request: Reply("Yes.", delay=0.15 if turn_of(request) > 90 else 0, usage=growing(request))
    ran = soak((3, 3), script={"length": 100})
    assert (ran.code, len(ran.json["by_turn"]), set(findings(ran))) == (0, 100, {"latency", "ttft"})
    assert "in turns 91-100" in findings(ran)["latency"]["message"]
    assert ran.json["by_turn"][95]["latency_ms"]["p50"] >= 148
    assert [turn["input_tokens"] for turn in ran.json["by_turn"][:2]] == [5020, 5040]


def test_an_agent_that_forgets_at_turn_sixty_is_caught(model, soak):
    model.script = lambda request: request.said_by("user")[0] if turn_of(request) < 60 else "I do not know."
    turns = ["My code is CODE.", {"content": "What is my code?", "expected_outputs": {"contains": "is CODE"}}]
    script = {"length": 70, "loop_from": 2, "vary": [{"replace": "CODE", "generate": "session_code"}]}
    ran = soak((3, 3), turns=turns, script=script)
    stage = ran.json["stages"][0]
    assert (ran.code, findings(ran)["assertions"]["turn"]) == (1, 60)
    assert [turn["pass_rate"] for turn in ran.json["by_turn"]] == [None] + [1] * 58 + [0] * 11
    assert stage["assertions"] == {"passed": 174, "failed": 33, "errored": 0, "pass_rate": pytest.approx(58 / 69)}
    assert [(each["reason"], each["count"], each["first_turn"]) for each in stage["problems"]] == [
        ("missing: is CODE", 33, 60)
    ]
    assert soak((3, 3), turns=turns, script=script, min_pass_rate=0.8).code == 0


def test_input_that_stops_growing_is_flagged(model, soak):
    model.script = lambda request: Reply("Yes.", usage=growing(request, most=5400))
    assert findings(soak((2, 2), script={"length": 40}))["truncation"]["turn"] == 21


def test_input_that_dips_once_is_not_truncation(model, soak):
    model.script = lambda request: Reply("Yes.", usage=(100 * turn_of(request) + 150 * (turn_of(request) == 9), 10))
    found = findings(soak((2, 2), script={"length": 20}))
    assert "truncation" not in found
    assert "from 150 tokens in turns 1-2 to 1,950 tokens in turns 19-20" in found["input_tokens"]["message"]
    assert "cost" in found


def test_one_slow_question_in_a_loop_is_not_drift(model, soak):
    model.script = lambda request: Reply("Yes.", delay=0.3 if request.user == "hard" else 0.2, usage=growing(request))
    assert findings(soak((10, 10), turns=["easy", "simple", "hard"], script={"length": 6})) == {}


def test_braces_stay_text_and_only_what_is_named_varies(model, soak):
    text = "{{7*7}} {# ${HOME} {0} {session}"
    vary = [
        {"replace": "<id>", "values": ["0042", r"a\1<n>"]},
        {"replace": "<n>", "generate": "turn_number"},
    ]
    assert soak((2, 1), turns=[f"{text} <id> <n>"], script={"vary": vary, "length": 2}).code == 0
    assert [request.user for request in model.requests] == [
        f"{text} {ending}" for ending in ("0042 1", "0042 2", r"a\1<n> 1", r"a\1<n> 2")
    ]


def test_a_varied_value_is_literal_in_a_pattern(model, soak):
    model.script = lambda request: "It costs 3x50 (net)."
    turns = [{"content": "Is it PRICE?", "expected_outputs": {"matches": "costs PRICE"}}]
    ran = soak((2, 1), turns=turns, script={"vary": [{"replace": "PRICE", "values": ["3x50 (net)", "3.50"]}]})
    assert ran.json["stages"][0]["assertions"]["pass_rate"] == 0.5


def test_tagged_sessions_never_start_alike_and_never_mix(model, soak):
    soak((10, 10), (10, 10), turns=["Hi", "Bye"], script={"tag_sessions": True})
    endings = [request.said_by("user") for request in model.requests if request.user == "Bye"]
    assert len({first for first, _ in endings}) == 20
    assert all(first.endswith("] Hi") for first, _ in endings)


def test_a_pause_is_no_part_of_the_latency(model, soak):
    stage = soak((1, 1), turns=["a", "b", "c"], script={"pause_ms": [500, 600]}).json["stages"][0]
    assert stage["duration_s"] - 0.99 >= stage["latency_ms"]["max"] / 1e3


def test_looped_tool_history_has_distinct_call_ids(model, soak):
    turns = ["Look it up.", {"role": "assistant", "tool_calls": [{"name": "find"}]}, {"role": "tool", "content": "7"}]
    assert soak((1, 1), turns=turns, script={"length": 3}).code == 0
    assert len({each["tool_call_id"] for each in model.requests[-1].messages if each["role"] == "tool"}) == 3


@pytest.mark.parametrize(
    ("stages", "project", "message"),
    [
        ([(1, 1)], {"script": {"length": 1001}}, "1000"),
        ([(1, 1)], {"turns": ["a"] * 1001}, "the limit is 1,000"),
        ([(1, 1)] * 51, {}, "50"),
        ([(600_000, 1)] * 2, {}, "the limit is 1,000,000"),
        ([{"arrival_rate": 1000, "duration_s": 1001}], {}, "the limit is 1,000,000"),
        ([(20_000, 10_001)], {}, "10000"),
        ([], {}, "stages"),
        ([{"sessions": 5}], {}, "either sessions and concurrency"),
        ([{"sessions": 5, "arrival_rate": 1, "duration_s": 1}], {}, "either sessions and concurrency"),
        ([{"sessions": 5, "concurency": 1}], {}, "'concurrency'"),
        ([(1, 1)], {"turns": ["a", "b"], "script": {"length": 1}}, "leave out"),
        ([(1, 1)], {"script": {"loop_from": 2}}, "the last turn is 1"),
        ([(1, 1)], {"script": {"pause_ms": [5, 1]}}, "[shortest, longest]"),
        ([(1, 1)], {"script": {"vary": [{"replace": "X", "values": ["a"]}]}}, "is in no turn"),
        ([(1, 1)], {"turns": [{"content": "a", "expected_outputs": {"judge": "Kind."}}]}, "cannot use `judge`"),
    ],
)
def test_bad_settings_are_refused_before_any_call(model, soak, stages, project, message):
    ran = soak(*stages, **project)
    assert (ran.code, model.requests) == (2, [])
    assert message in ran.err
