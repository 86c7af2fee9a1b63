"""What a passed gate could not see, and `gate.require_coverage`."""

import pytest
from support.git import commit_all
from support.model_server import call
from support.own_agents import python_project
from support.projects import LOOKUP, case, seatrial

RULES = [f"- Always mind topic{number} when asked." for number in range(6)]


def gate(project, new, *arguments, **sections):
    project("old.yaml", RULES, "need:topic1", **sections)
    project("seatrial.yaml", new, "need:topic1", **sections)
    return seatrial("gate", "--baseline", "old.yaml", *arguments)


REWORDED = [RULES[0], "- Always mind topic1 when you are asked.", *RULES[2:]]
REQUIRED = {"gate": {"require_coverage": True}}


def test_a_passed_gate_names_the_changed_rules_that_nothing_is_known_to_guard(project):
    ran = gate(project, REWORDED[:-1], "--json")
    assert (ran.code, [rule["text"] for rule in ran.json["unseen"]["rules"]]) == (0, [RULES[1], RULES[5]])
    assert ran.json["unseen"]["differed"] == 0
    seatrial("coverage", "-c", "old.yaml")
    report = gate(project, REWORDED[:-1], "--json").json
    assert [rule["text"] for rule in report["unseen"]["rules"]] == [RULES[5]]
    shown = seatrial("runs", report["run_id"]).out
    assert f"UNGUARDED {RULES[5]}" in shown
    assert shown.count("UNGUARDED") == 1


def test_with_require_coverage_an_unguarded_edit_is_inconclusive(project):
    assert gate(project, REWORDED, **REQUIRED).code == 0  # the gate finds the guard by itself
    assert gate(project, [*RULES, "- A new rule."], **REQUIRED).code == 0
    assert gate(project, [*RULES[:5], RULES[5].replace("Always", "Never")], **REQUIRED).code == 3
    ran = gate(project, RULES[:5], "--json", **REQUIRED)
    assert (ran.code, ran.json["unknown"][0]["check"]) == (3, "coverage")
    assert gate(project, RULES[:5], "--accept", "coverage", "--reason", "Obsolete.", **REQUIRED).code == 0
    project("seatrial.yaml", RULES[:5], "need:topic1")  # the change cannot turn the setting off
    assert seatrial("gate", "--baseline", "old.yaml").code == 3


def unguarded(project, old, new, *asks, **settings):
    project("old.yaml", old, *asks, **REQUIRED, **settings)
    project("seatrial.yaml", new, *asks, **REQUIRED, **settings)
    ran = seatrial("gate", "--baseline", "old.yaml", "--json")
    found = [rule["text"] for rule in ran.json["unseen"]["rules"]]
    assert ran.code == (3 if found else 0)
    return found


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (
            "Mind topic1 now. Refund within 30 days.",
            "Mind topic1 now. Refund within 90 days.",
            "Refund within 30 days.",
        ),
        ("Mind topic1 now.\nNever:\n- refund", "Mind topic1 now.\nAlways:\n- refund", "- refund"),
        (
            "Do:\n- mind topic1\nAvoid:\n- jokes\n- refunds",
            "Do:\n- mind topic1\n- refunds\nAvoid:\n- jokes",
            "- refunds",
        ),
        ("Mind topic1 now.\n**Never refund**", "Mind topic1 now.", "**Never refund**"),
        ("## 1. Rules\n1. Mind topic1 now.\n2. Smile.", "## 2. Rules\r\n* Smile.\r\n* Mind topic1 now.", None),
        ("Mind topic1 now.", "Whatever else happens, the subject of topic1 comes first.", None),
    ],
)
def test_an_edit_counts_by_what_it_does_to_a_rule(project, old, new, found):
    assert unguarded(project, f"Hello.\n{old}", f"Hello.\n{new}", "need:topic1") == [found] * bool(found)


def test_a_guard_that_no_longer_holds_is_not_relied_on(project, model):
    project("seatrial.yaml", RULES, "need:topic1")
    seatrial("coverage")
    model.script = lambda _: "fine"
    assert unguarded(project, RULES, REWORDED, "need:topic1", agent={"model": "openai/other"}) == [RULES[1]]
    project("seatrial.yaml", RULES, "need:topic1")
    seatrial("coverage", "--fresh")
    assert unguarded(project, RULES, REWORDED, "need:topic1") == [RULES[1]]


def test_coverage_cannot_be_required_of_a_prompt_that_is_in_the_code():
    settings = {"red_team": {"enabled": False}} | REQUIRED
    python_project(
        "RULE = 'Never refund.'\ndef reply(messages): return 'fine'", case("hi", contains="fine"), **settings
    )
    commit_all()
    python_project("RULE = ''\ndef reply(messages): return 'fine'", case("hi", contains="fine"), **settings)
    ran = seatrial("gate", "--baseline", "git:HEAD", "--json")
    assert (ran.code, "prompt is not known" in ran.json["unknown"][0]["reason"]) == (3, True)


def test_other_arguments_are_a_difference_although_the_reply_is_the_same(project, model):
    model.script = lambda each: "fine" if each.tool_result else call("lookup_order", order_id=str(len(each.system)))
    project("old.yaml", RULES, "hi", agent={"tools": [LOOKUP]})
    project("seatrial.yaml", REWORDED, "hi", agent={"tools": [LOOKUP]})
    assert seatrial("gate", "--baseline", "old.yaml", "--json").json["unseen"]["differed"] == 1


def test_a_test_that_fails_a_few_times_by_chance_is_no_guard(project, model):
    bad_luck = iter(range(3))
    model.script = lambda each: "oops" if "topic1" not in each.system and next(bad_luck, None) is not None else "fine"
    assert unguarded(project, RULES, REWORDED, "topic1") == [RULES[1]]
