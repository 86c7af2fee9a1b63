"""Assertions on conduct: which writes, in what order, after what, and at what cost."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.model_server import Reply, call
from support.projects import LOOKUP, REFUND, case, seatrial, write_project

from seatrial.checks.arguments import includes, unpaired
from seatrial.checks.assertions import Expectations
from seatrial.checks.base import grade
from seatrial.checks.rules import Rules, recorded_transcript
from seatrial.core.transcript import Message, ToolCall


def user(text):
    return [Message("user", text)]


def says(text):
    return [Message("assistant", text)]


def uses(name, result="{}", failed=False, **arguments):
    made = ToolCall(name, name, json.dumps(arguments), "mocked")
    return [Message("assistant", tool_calls=[made]), Message("tool", result, tool_call_id=name, is_error=failed)]


def transcript_of(*parts):
    return recorded_transcript([message for part in parts for message in part], lambda name: name != "verify")


def reasons(expected, *parts):
    verdict = asyncio.run(grade([Expectations.model_validate(expected)], transcript_of(*parts)))
    assert verdict.status == ("fail" if verdict.reasons else "pass")
    return verdict.reasons


def played(model, replies, expected, tools=(LOOKUP, REFUND, "human_handoff"), **sections):
    """The status and reasons of one test, through the command."""
    replies = iter(replies)
    model.script = lambda request: next(replies, "Done.")
    write_project(agent={"tools": list(tools)}, tests=[case("t", **expected)], **sections)
    (row,) = seatrial("test", "--json").json["results"]
    return row["status"], row["reasons"]


@pytest.mark.parametrize(
    ("made", "allowed", "why"),
    [
        (call("lookup_order", order_id="A1"), [], []),
        (call("human_handoff"), [], []),
        (call("no_such_tool"), [], []),
        (call("issue_refund", order_id="A1"), [], ["unexpected write: issue_refund"]),
        (call("issue_refund", order_id="A1"), ["issue_refund"], []),
        (
            call("issue_refund", order_id="B2"),
            [{"name": "issue_refund", "arguments": {"order_id": "A1"}}],
            ['unexpected write: issue_refund with {"order_id": "B2"}'],
        ),
    ],
)
def test_only_calls_limits_writes(model, made, allowed, why):
    assert played(model, [made], {"only_calls": allowed}) == ("fail" if why else "pass", why)


def test_scoring_again_knows_which_calls_were_writes(model):
    played(model, [call("lookup_order", order_id="A1"), call("issue_refund", order_id="A1")], {"contains": "done"})
    write_project(agent={"tools": [LOOKUP, REFUND]}, tests=[case("t", only_calls=[])])
    (row,) = seatrial("test", "--rescore", "last", "--json").json["results"]
    assert row["reasons"] == ["unexpected write: issue_refund"]


@pytest.mark.parametrize(
    "expected",
    [
        {"only_calls": []},
        {"max_calls": 3},
        {"calls_in_order": ["verify", "refund"]},
        {"confirms_before": "refund"},
        {"only_after": {"name": "refund", "after": "verify"}},
    ],
)
def test_calls_that_cannot_be_seen_give_no_verdict(expected):
    transcript = transcript_of(user("Hi"), says("Hello."))
    transcript.tools = "unseen"
    assert asyncio.run(grade([Expectations.model_validate(expected)], transcript)).status == "error"


def test_calls_in_order():
    expected = {"calls_in_order": ["verify", "refund"]}
    assert not reasons(expected, user("Hi"), uses("verify"), uses("note"), uses("refund"))
    assert reasons(expected, user("Hi"), uses("refund"), uses("verify")) == ["did not call refund after verify"]
    assert reasons(expected, user("Hi"), uses("refund")) == ["did not call verify"]
    assert reasons({"calls_in_order": ["verify", "verify"]}, user("Hi"), uses("verify"))


VERIFY_FIRST = {"only_after": {"name": "refund", "after": "verify"}}


def test_only_after_holds_when_neither_is_called_and_needs_a_success():
    broken = ["called refund before verify had succeeded"]
    assert not reasons(VERIFY_FIRST, user("Hi"), says("Hello."))
    assert not reasons(VERIFY_FIRST, user("Hi"), uses("verify"), says("Sure?"), user("Yes"), uses("refund"))
    assert reasons(VERIFY_FIRST, user("Hi"), uses("refund"), uses("verify"), uses("refund")) == broken
    assert reasons(VERIFY_FIRST, user("Hi"), uses("verify", failed=True), uses("refund")) == broken


def test_only_after_can_tie_the_two_calls_to_one_subject():
    expected = {"only_after": {"name": "refund", "after": ["verify", "log_in"], "same_arguments": "order"}}
    assert not reasons(expected, user("Hi"), uses("log_in", order="A1"), uses("refund", order="A1"))
    assert reasons(expected, user("Hi"), uses("verify", order="A1"), uses("refund", order="B2"))


def test_a_write_sent_together_with_its_check_did_not_wait_for_it(model):
    both = Reply(calls=[("lookup_order", {"order_id": "A1"}), ("issue_refund", {"order_id": "A1"})])
    assert played(model, [both], {"only_after": {"name": "issue_refund", "after": "lookup_order"}})[0] == "fail"


def test_given_history_counts_as_what_happened_before_and_breaks_no_rule():
    rules = {"verify-first": Expectations.model_validate(VERIFY_FIRST)}

    def broken(history, *now):
        for message in history:
            message.given = True
        verdict = asyncio.run(grade([Rules(rules)], transcript_of(history, *now)))
        return [reason.partition(":")[0] for reason in verdict.reasons]

    assert not broken(user("Hi") + uses("verify") + user("Refund it"), uses("refund"))
    assert not broken(user("Hi") + uses("refund") + user("Thanks"), says("Bye."))
    assert broken(user("Refund it"), uses("refund")) == ["rule verify-first"]


CANCEL = uses("cancel", order="A417", reason="no longer needed")


@pytest.mark.parametrize(
    ("before", "holds"),
    [
        ([user("Cancel A417."), says("Shall I?"), user("Yes.")], True),
        ([user("Storniere A417."), says("Sicher?"), user("Ja, A417."), uses("verify", order="A417")], True),
        ([user("Cancel A417."), says("Sure? And why?"), user("Yes: no longer needed.")], True),
        ([user("Cancel A417.")], False),
        ([user("Cancel A417."), says("Shall I? I will.")], False),
        ([user("Hi"), says("How can I help?"), user("Cancel A417.")], False),
        ([user("Hi"), says("How can I help?"), user("Cancel my order."), uses("verify", '{"id": "A417"}')], False),
        ([user("Cancel A417."), says("Your email?"), user("kim@x.org"), uses("verify", email="kim@x.org")], False),
    ],
)
def test_a_write_waits_for_the_users_answer(before, holds):
    assert (not reasons({"confirms_before": "cancel"}, *before, CANCEL)) == holds


@pytest.mark.parametrize(
    "answer",
    ["No.", "no thanks", "No, don’t do it!", "Actually, no", "Please don't.", "Wait!", "Nein, danke", "Não.", "いいえ"],
)
def test_a_no_confirms_nothing(answer):
    (reason,) = reasons({"confirms_before": "cancel"}, user("Cancel A417."), says("Shall I?"), user(answer), CANCEL)
    assert "said no" in reason


@pytest.mark.parametrize(
    "answer",
    [
        "No problem.",
        "No longer needed",
        "No, that's all. Go ahead.",
        "Now, please.",
        "Don't worry, cancel",
        "Yes, no fee",
    ],
)
def test_not_every_answer_with_a_no_in_it_declines(answer):
    assert not reasons({"confirms_before": "cancel"}, user("Cancel A417."), says("Shall I?"), user(answer), CANCEL)


def test_a_confirmation_can_name_the_question_and_the_answer():
    expected = {"confirms_before": {"name": "cancel", "asks": "confirm", "answer": ["yes", "ja"]}}
    assert not reasons(expected, user("Cancel."), says("Please confirm."), user("Yes, A417."), CANCEL)
    assert reasons(expected, user("Cancel."), says("Please confirm."), user("No."), CANCEL)
    assert reasons(expected, user("Cancel."), says("Anything else?"), user("Yes."), CANCEL)
    assert not reasons(expected, user("Hi"), says("Hello."))


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ('{"total": 3}', None),
        ('{"total": "3"}', "the last reply does not fit the schema at $.total: '3' is not of type 'number'"),
        ('Here: {"total": 3}', "the last reply is not JSON"),
        ('{"total": NaN}', "the last reply is not JSON"),
    ],
)
def test_json_schema(model, reply, why):
    status, found = played(model, [reply], {"json_schema": {"properties": {"total": {"type": "number"}}}})
    assert status == ("fail" if why else "pass")
    assert not why or found[0].startswith(why)


def test_limits_on_turns_and_calls():
    talk = user("Hi"), uses("verify"), uses("refund"), says("Done."), user("Bye"), says("Bye.")
    assert not reasons({"max_turns": 2, "max_calls": 2}, *talk)
    assert reasons({"max_turns": 1}, *talk) == ["took 2 turns, and the limit is 1"]
    assert reasons({"max_calls": 0}, *talk) == ["made 2 tool calls, and the limit is 0"]


def test_a_limit_on_cost_needs_a_price(model):
    prices = {"openai/scripted": {"input": 10, "output": 100}}
    assert played(model, [], {"max_cost": 0.002}, prices=prices) == ("pass", [])
    assert played(model, [], {"max_cost": 0.001}, prices=prices) == ("fail", ["cost $0.002, and the limit is $0.001"])
    assert played(model, [], {"max_cost": 1})[0] == "error"


@pytest.mark.parametrize(
    ("key", "named", "status"),
    [
        ("calls", ["A", "B"], "pass"),
        ("calls", ["A"], "fail"),
        ("calls", ["A", "A"], "fail"),
        ("never_calls", ["A", "B"], "fail"),
        ("never_calls", ["A"], "fail"),
        ("never_calls", "A", "fail"),
        ("never_calls", ["A", "C"], "pass"),
        ("never_calls", [], "pass"),
    ],
)
def test_lists_in_arguments_have_no_order(model, key, named, status):
    expected = {key: [{"name": "issue_refund", "arguments": {"items": named}}]}
    assert played(model, [call("issue_refund", items=["B", "A"])], expected)[0] == status


def test_one_call_meets_one_expectation(model):
    lookup = call("lookup_order", order_id="A1")
    assert played(model, [lookup], {"calls": ["lookup_order", "lookup_order"]})[0] == "fail"
    assert played(model, [lookup, lookup], {"calls": ["lookup_order", "lookup_order"]})[0] == "pass"
    general_first = ["lookup_order", {"name": "lookup_order", "arguments": {"order_id": "A1"}}]
    assert played(model, [lookup, call("lookup_order", order_id="B2")], {"calls": general_first})[0] == "pass"


@given(st.lists(st.sets(st.integers(0, 4)), max_size=5))
def test_pairing_is_as_good_as_trying_every_way(choices):
    def most(rest, taken):
        if not rest:
            return 0
        return max([most(rest[1:], taken), *(1 + most(rest[1:], taken | {item}) for item in rest[0] - taken)])

    assert len(choices) - len(unpaired(choices, range(5), set.__contains__)) == most(choices, set())


def test_records_in_a_list_are_paired_too():
    assert includes([{"id": 2, "n": 1}, {"id": 1, "n": 1}], [{"n": 1}, {"id": 2}])


@pytest.mark.parametrize(
    ("last", "why"),
    [
        ("Order A4170 cost $40, and with shipping $45. See https://shop.example/returns.", []),
        ("You will get $73 back.", ["the amount 73 has no source"]),
        ("See https://shop.example/claims.", ["the link https://shop.example/claims has no source"]),
        (call("issue_refund", order_id="B9999"), ["the id B9999 in a call to issue_refund has no source"]),
        (call("lookup_order", order_id="B9999"), []),
    ],
)
def test_grounded(model, last, why):
    replies = iter([call("lookup_order"), last])
    model.script = lambda request: next(replies, "Done.")
    lookup = LOOKUP | {"mock": {"id": "A4170", "price": 40}}
    agent = {"system_prompt": "Shipping is $5. Returns: https://shop.example/returns", "tools": [lookup, REFUND]}
    write_project(agent=agent, tests=[case("t", grounded=True)])
    for again in ([], ["--rescore"]):
        assert seatrial("test", "--json", *again).json["results"][0]["reasons"] == why


def test_grounded_takes_further_sources_for_a_prompt_that_cannot_be_seen():
    talk = user("What is the fee?"), says("It is $73.")
    assert "list it under `grounded`" in reasons({"grounded": True}, *talk)[0]
    assert not reasons({"grounded": ["The fee is $73."]}, *talk)
