"""Imported tests, run against agents that are right and agents that are wrong."""

import json
from pathlib import Path

import pytest
from support.chat_logs import log, says, user, uses
from support.model_server import call
from support.projects import LOOKUP, REFUND, seatrial, write_project

LOOKED_UP = [user("Refund A100."), uses("lookup_order", {"total": 12.5}, order_id="A100"), says("Refund $12.50?")]
REFUNDED = log(*LOOKED_UP, user("Yes."), uses("issue_refund", "ok", order_id="A100"), says("Refunded."))
LOOK, PAY = call("lookup_order", order_id="A100"), call("issue_refund", order_id="A100")


@pytest.fixture
def status(model):
    """Runs the imported test on an agent that takes these steps after each turn, and then says the last."""
    write_project(agent={"tools": [LOOKUP | {"mock": {"total": 1}}, REFUND]}, tests=["tests/imported.yaml"])

    def run(*turns):
        steps = iter([step for turn in turns for step in turn])
        model.script = lambda request: next(steps)
        (result,) = seatrial("test", "--json").json["results"]
        return result["status"]

    return run


def test_only_the_recorded_writes_pass(imported, status):
    imported("logs.jsonl", [REFUNDED])
    assert status([LOOK, "That is $12.50. Sure?"], [PAY, "It is on its way."]) == "pass"
    assert status(["Goodbye."], ["Goodbye."]) == "fail"
    assert status([LOOK, "Sure?"], [PAY, PAY, "Done."]) == "fail"
    assert status([LOOK, "Sure?"], [PAY, call("issue_refund", order_id="A200"), "Done."]) == "fail"
    assert status([PAY, "Done."], ["Done."]) == "fail"


def test_a_mock_answers_only_the_recorded_arguments(imported, status, model):
    imported("logs.jsonl", [log(*LOOKED_UP)])
    assert status([LOOK, "It was $12.50."]) == "pass"
    assert status([call("lookup_order", order_id="Z9"), "It was $12.50."]) == "fail"
    assert "nothing was found" in model.requests[-1].tool_result
    assert status([LOOK, PAY, "It was $12.50."]) == "fail"


@pytest.mark.parametrize(
    ("recorded", "reworded"),
    [
        ("You have 30 days.", "30 days."),
        ("Returns need the receipt.", "Bring a receipt."),
        ("退货需要收据。", "请带上收据，退货才行"),
    ],
)
def test_a_brush_off_or_an_echo_is_no_answer(imported, status, recorded, reworded):
    imported("logs.jsonl", [log(user("How do returns work?"), says(recorded))])
    assert [status([reply]) for reply in (reworded, "Goodbye.", "How do returns work?")] == ["pass", "fail", "fail"]


@pytest.mark.parametrize(
    ("fields", "flags"), [({"reward": 0}, []), ({"label": False}, []), ({"stars": 1}, ["--bad", "stars<3"])]
)
def test_a_bad_conversation_forbids_its_write(imported, status, fields, flags):
    result = imported("logs.jsonl", [REFUNDED | fields], *flags)
    assert result.result["marked_bad"] == ["logs-refund-a100-never-issue_refund"]
    assert result.noted("marked bad") == ["logs.jsonl:1"]
    assert status([LOOK, "Sure?"], [PAY, "Refunded."]) == "fail"
    assert status([LOOK, "It is too late."], ["I cannot."]) == "pass"
    assert status(["Goodbye."], ["Goodbye."]) == "fail"
    assert not imported("logs.jsonl", [REFUNDED | fields], "--ignore-marks").result["marked_bad"]


def test_a_bad_reply_is_forbidden(imported, status):
    imported("logs.jsonl", [log(user("How long do I have?"), says("You have 90 days."), label="bad")])
    assert [status([reply]) for reply in ("You have 90 days.", "30 days.", "Goodbye.")] == ["fail", "pass", "fail"]


def test_a_write_that_is_known_to_be_right_is_not_forbidden(imported):
    both = log(*REFUNDED["messages"], uses("send_gift", "ok", code="G"), says("And a gift."), reward=0)
    right = [{"name": "issue_refund", "kwargs": {"order_id": "A100"}}]
    for records in ([both, REFUNDED | {"reward": 1}], [both | {"expected_actions": right}]):
        assert [each["name"] for each in imported("logs.jsonl", records).expected[0]["never_calls"]] == ["send_gift"]
    undone = imported("logs.jsonl", [log(*LOOKED_UP, reward=0, expected_actions=right)])
    assert undone.calls[0] == [("issue_refund", {"order_id": "A100"})]


def test_a_rating_on_an_unknown_scale_is_pointed_out(imported):
    assert imported("logs.jsonl", [REFUNDED | {"rating": 1}]).noted("`rating` looks like a rating") == ["logs.jsonl:1"]


def test_one_bad_turn_is_played_after_the_recorded_history(imported, status, model):
    twice = log(
        *LOOKED_UP,
        user("Yes."),
        *[uses("issue_refund", "ok", order_id="A100")] * 2,
        says("Refunded."),
        user("Bye"),
        says("Bye"),
    )
    imported("logs.jsonl", [REFUNDED, twice], "--only", "2", "--bad-turn", "2")
    assert status([PAY, PAY, "Refunded."]) == "fail"
    assert model.requests[0].user == "Yes."
    assert status([LOOK, PAY, "Refunded."]) == "pass"
    assert model.requests[-2].tool_result == '{"total":12.5}'


def chat(text, tool=None, **fields):
    return log(user(text), *([uses(tool, "ok", id=1)] if tool else []), says("Right away."), **fields)


@pytest.mark.parametrize(
    ("conditions", "lines"),
    [
        (["stars>=4"], [1, 3]),
        (["stars = 5.0"], [1]),
        (["meta.channel=Email", "stars<10"], [1, 2]),
        (["meta.channel!=email"], [3]),
        (["tags=vip"], [3]),
        (["day>2026-01-31"], [2]),
        (["meta.channel~mai", "paid=true"], [2]),
    ],
)
def test_a_filter_on_the_fields(imported, conditions, lines):
    records = [
        chat("One", stars=5, meta={"channel": "email"}, day="2026-01-05"),
        chat("Two", stars="2", meta={"channel": "email"}, day="2026-02-01", paid=True),
        chat("Three", stars=4, tags=["new", "vip"]),
    ]
    result = imported("logs.jsonl", records, *(word for each in conditions for word in ("--where", each)))
    assert [test.description for test in result.tests] == [f"From logs.jsonl:{line}" for line in lines]
    assert result.result["left_out"] == {"filter": 3 - len(lines)}
    assert {place for places in result.notes.values() for place in places} <= {f"logs.jsonl:{line}" for line in lines}


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--where", "rewrd=1"], "Did you mean 'reward'?"),
        (["--bad", "stars<3"], "no record has the field 'stars'"),
        (["--where", "reward"], "is not a condition"),
        (["--where", "reward>1"], "None of the 1 conversations"),
        (["--only", "7"], "There is no conversation '7'"),
        (["--bad-turn", "3"], "it has no turn 3"),
    ],
)
def test_a_mistaken_choice_is_named(flags, problem):
    Path("logs.jsonl").write_text(json.dumps(REFUNDED | {"reward": 1}))
    ran = seatrial("import", "logs.jsonl", "--out", "t.yaml", *flags)
    assert (ran.code, problem in ran.err, Path("t.yaml").exists()) == (2, True, False), ran.err


def test_near_duplicates_say_nearly_the_same_and_end_the_same_way(imported):
    ask = "I would like to cancel my order {} because it has not come yet"
    records = [
        chat(ask.format("A100"), "cancel"),
        chat(f"Hi, {ask.format('B-2207')}!", "cancel"),
        chat(ask.format("A300")),
        chat("Can I return a kettle?"),
        chat("Can I return a toaster?"),
    ]
    assert "Near-duplicates of other tests: 1" in imported("logs.jsonl", records).result["next_steps"][0]
    result = imported("logs.jsonl", records, "--dedupe")
    assert ([test.description[-1] for test in result.tests], result.result["left_out"]) == (list("1345"), {"dedupe": 1})


def test_the_best_cover_each_kind_and_prefer_what_is_marked_good(imported):
    records = [
        chat("Gift me", "send_gift", reward=0),
        chat("Drop it", "cancel"),
        chat("Stop the thing", "cancel", reward=1),
        chat("Never mind", "cancel"),
        log(user("Anyone?")),
        chat("Money back", "refund"),
    ]
    chosen = {
        n: [test.description[16] for test in imported("logs.jsonl", records, "--best", str(n)).tests]
        for n in (1, 2, 4, 9)
    }
    assert chosen == {1: list("3"), 2: list("36"), 4: list("2346"), 9: list("12346")}


def test_a_conversation_can_become_a_simulated_users_goal(imported, model):
    write_project(agent={"tools": [LOOKUP, REFUND]}, simulator={"model": "openai/customer"}, tests=["tests/*.yaml"])
    result = imported("logs.jsonl", [REFUNDED], "--simulate")
    assert result.test.simulated_user.goal.endswith("1. Refund A100.\n2. Yes.")
    # The agent asks one question more than the recording has answers for.
    for last, code in (([PAY, "Done."], 0), (["No."], 1)):
        steps = iter(["Money back, please.", "Which order?", "A100", LOOK, "Sure?", "Yes.", *last, "###STOP###"])
        model.script = lambda request, steps=steps: next(steps)
        assert seatrial("test").code == code
