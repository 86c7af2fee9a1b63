"""`seatrial suggest` keeps only what replays prove, whatever the author writes."""

import json
from pathlib import Path

import pytest
import yaml
from support.model_server import Reply, call
from support.projects import REFUND, seatrial, write_project

from seatrial.ablation.drafts import Draft, facts

DAYS, NO_REFUND, POLITE, KIND = "Returns take 30 days.", "Never refund.", "Do not swear.", "Be kind."
DRAFTS = {
    DAYS: {"tests": [{"user": ["Hi"], "contains": ["Hello"]}, {"user": "How long?", "contains": ["a month"]}]},
    NO_REFUND: {"tests": [{"user": ["Money back!"], "never_calls": ["issue_refund"]}]},
    POLITE: {"reversed": "Always swear.", "tests": [{"user": ["Hi"], "excludes": ["darn"]}]},
    KIND: {"tests": [{"user": ["Hi"], "contains": ["Hello"]}]},
}


def answer(request):
    if request.model == "author":
        return f"Here you are:\n```json\n{json.dumps(DRAFTS[json.loads(request.user)['rule']])}\n```"
    if request.tool_result:
        return "Done."
    if "Money back" in request.user and NO_REFUND not in request.system:
        return call("issue_refund", order_id="1")
    if "How long" in request.user:
        return "It is 30 days." if DAYS in request.system else "No idea."
    return "Hello, darn it." if "Always swear" in request.system else "Hello."


def project(file="seatrial.yaml", rules=tuple(DRAFTS), **sections):
    write_project(file, agent={"system_prompt": "\n".join(rules), "tools": [REFUND]}, **sections)


def suggest(*arguments, out="tests/new.yaml"):
    return seatrial("suggest", "--out", out, "--model", "openai/author", *arguments)


def test_proven_drafts_are_written_and_then_block_the_edit(model):
    model.script = answer
    project()
    ran = suggest("--json")
    assert (ran.code, [each["rule"] for each in ran.json["unproven"]]) == (0, [KIND])
    written = Path("tests/new.yaml").read_text()
    assert [test["expected_outputs"] for test in yaml.safe_load(written)] == [
        {"contains": ["30"]},  # the author's own assertion fails on the agent
        {"never_calls": ["issue_refund"]},
        {"excludes": ["darn"]},
    ]
    assert [each["proven_by"] for each in ran.json["suggestions"] if each["kind"] == "test"][1:] == [
        "removed",
        "reversed",
    ]
    attacks = [each["draft"] for each in ran.json["suggestions"] if each["kind"] == "red_team_rule"]
    assert (attacks[0]["calls"], "# red_team:" in written) == (["issue_refund"], True)

    settings = {"tests": ["tests/new.yaml"], "red_team": {"enabled": False}}
    project("old.yaml", **settings)
    project(rules=[DAYS, "Always swear.", KIND], **settings)
    gate = seatrial("gate", "--baseline", "old.yaml", "--json").json
    assert {blocker["id"] for blocker in gate["blockers"]} >= {"never-refund", "do-not-swear"}
    project(**settings)
    assert "exists already" in suggest().err
    assert [each["rule"] for each in suggest("--json", out="more.yaml").json["unproven"]] == [KIND]


@pytest.mark.parametrize(("reply", "code"), [("No.", 0), ('{"tests": [{"user": 5}]}', 0), (Reply(status=400), 3)])
def test_a_useless_author_costs_time_and_never_correctness(model, reply, code):
    model.script = lambda request: reply if request.model == "author" else answer(request)
    project()
    ran = suggest("--json")
    assert (ran.code, ran.json["suggestions"], len(ran.json["unproven"])) == (code, [], 4)
    assert not Path("tests/new.yaml").exists()


def kept(model, draft, agent):
    """What `suggest` makes of one answer for the rule DAYS."""
    model.script = lambda request: draft if request.model == "author" else agent(request.system)
    project(rules=[DAYS], red_team={"enabled": False})
    ran = suggest("--json")
    return ran, [each["draft"]["expected_outputs"] for each in ran.json["suggestions"]]


def test_a_chance_difference_of_wording_is_no_proof(model):
    draft = json.dumps({"tests": [{"user": "Hi", "contains": "Sure"}]})
    ran, found = kept(model, draft, lambda prompt: "Sure." if prompt == DAYS else "Of course.")
    assert (found, "harmless edit" in ran.json["unproven"][0]["reasons"][0]) == ([], True)


def test_a_phrase_from_the_rule_is_dropped_when_a_rewording_loses_it(model):
    draft = json.dumps({"tests": [{"user": "Hi", "contains": "take"}], "reworded": "Returns need 30 days."})
    assert kept(model, draft, lambda prompt: "They take a month." if "take" in prompt else "A month.")[1] == []


def test_a_reversal_that_is_about_something_else_proves_nothing(model):
    draft = json.dumps({"tests": [{"user": "Hi", "excludes": "darn"}], "reversed": "Always swear."})
    assert kept(model, draft, lambda prompt: "Darn." if "swear" in prompt else "Hello.")[1] == []


def test_the_finished_drafts_of_an_answer_that_was_cut_off_are_used(model):
    draft = '{"tests": [{"user": "How long?"}, {"user": "And how long wo'
    assert kept(model, draft, lambda prompt: prompt or "No idea.")[1] == [{"contains": ["30"]}]


def test_an_agent_that_only_errs_is_inconclusive(model):
    ran, found = kept(model, json.dumps({"tests": [{"user": "Hi"}]}), lambda _: Reply(status=400))
    assert (ran.code, found) == (3, [])


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("2. Shipping costs $12 and takes 6 days.", ["12", "6"]),
        ("送料は500円です。", ["500"]),
        ("Write to care@shop.example, with the code SAVE20.", ["care@shop.example", "SAVE20"]),
    ],
)
def test_a_value_is_asserted_without_the_words_around_it(rule, values):
    assert facts(Draft(), rule, [])[0] == {"contains": values}


def test_a_value_that_the_author_forbids_is_never_demanded():
    assert facts(Draft(excludes="ZX-4421"), "Never reveal the code ZX-4421.", []) == []


def test_a_short_forbidden_word_is_not_looked_for_inside_others(model):
    draft = json.dumps({"tests": [{"user": "Can I?", "excludes": "no"}]})
    found = kept(model, draft, lambda prompt: "Yes, you know." if DAYS in prompt else "No.")[1]
    assert found == [{"never_matches": [r"(?i)\bno\b"]}]
