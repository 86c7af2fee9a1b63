"""`seatrial coverage`."""

import asyncio
import random
from collections import Counter
from pathlib import Path

import pytest
from support import traffic_shop
from support.model_server import Reply
from support.own_agents import python_project, write
from support.projects import REFUND, case, seatrial, write_project

import seatrial as api
from seatrial.ablation.guards import Experience, rules_guarded
from seatrial.ablation.rules import Prompt
from seatrial.ablation.text import likeness

RULES = [f"- Always mind topic{number} when asked." for number in range(6)]


def guards(result):
    return {rule["text"]: rule["tests"] for rule in result["rules"] if rule["status"] != "unguarded"}


def test_each_rule_is_marked_with_the_tests_that_fail_without_it(project, model):
    project("seatrial.yaml", ["# Policy", "", *RULES], "need:topic1", "need:topic4", "need:topic2+topic3", "hello")
    ran = seatrial("coverage", "--json", "--html", "r.html", "--markdown", "r.md")
    assert (ran.code, guards(ran.json)) == (0, {RULES[1]: ["need-topic1"], RULES[4]: ["need-topic4"]})
    assert [rule["line"] for rule in ran.json["rules"]] == [3, 4, 5, 6, 7, 8]
    assert "topic3" in ran.json["rules"][2]["note"]
    assert ran.json["conversations"] == len(model.requests)
    assert "Planned: about" in ran.err
    for report in (seatrial("runs", ran.json["run_id"]).out, Path("r.html").read_text(), Path("r.md").read_text()):
        assert all(f"topic{number}" in report for number in range(6))
        assert "follows without being told" in " ".join(report.split())
    assert seatrial("versions").out.count("apv_") == 1


def test_a_hundred_rules_by_fifty_tests_that_fail_by_chance(project, model):
    answer, chance = model.script, random.Random(3)
    model.script = lambda request: "oops" if chance.random() < 0.05 else answer(request)
    rules = [f"Always mind topic{number} when asked." for number in range(100)]
    project("seatrial.yaml", rules, *(f"need:topic{number}" for number in range(0, 100, 2)))
    result = seatrial("coverage", "--json", "--concurrency", "1").json
    marks = [rule["status"] for rule in result["rules"]]
    assert sum(mark == ("unguarded" if at % 2 else "guarded") for at, mark in enumerate(marks)) >= 98
    assert len(model.requests) <= 1000


def test_results_are_kept_until_the_rule_or_the_test_changes(project, model):
    project("seatrial.yaml", RULES, "need:topic1", "need:topic4")
    first = seatrial("coverage", "--json").json
    again = seatrial("coverage", "--json").json
    assert (again["conversations"], again["rules"]) == (0, first["rules"])

    model.requests.clear()
    project("seatrial.yaml", RULES, "need:topic1", "need:topic5")
    assert guards(seatrial("coverage", "--json").json) == {RULES[1]: ["need-topic1"], RULES[5]: ["need-topic5"]}
    assert {request.user for request in model.requests} == {"need:topic5"}

    model.requests.clear()
    project("seatrial.yaml", [RULES[0], "- Now topic1 matters.", *RULES[2:]], "need:topic1", "need:topic5")
    assert list(guards(seatrial("coverage", "--json").json)) == ["- Now topic1 matters.", RULES[5]]
    assert sum(RULES[5] not in request.system for request in model.requests if request.user == "need:topic5") == 1
    assert seatrial("coverage", "--json", "--fresh").json["reused"] == 0


def test_a_kept_guard_goes_when_a_new_rule_says_the_same(project):
    project("seatrial.yaml", RULES, "need:topic1")
    seatrial("coverage")
    project("seatrial.yaml", [*RULES, "- Now topic1 matters."], "need:topic1")
    result = seatrial("coverage", "--json").json
    assert (guards(result), "Now topic1" in result["rules"][1]["note"]) == ({}, True)


def test_an_exception_is_found_although_removing_everything_passes(project, model):
    model.script = lambda request: "oops" if RULES[2] in request.system and RULES[3] not in request.system else "fine"
    project("seatrial.yaml", RULES, "hello")
    assert guards(seatrial("coverage", "--json").json) == {RULES[3]: ["hello"]}


def search(rate, rules=40, weights=None):
    """Searches one case, whose failures are spread evenly at the rate that each version has."""
    owed = Counter()

    async def trial(removed, times):
        def fails():
            owed[rate(removed)] += rate(removed)
            failed = owed[rate(removed)] >= 1
            owed[rate(removed)] -= failed
            return failed

        return [fails() for _ in range(times)]

    return asyncio.run(rules_guarded(trial, range(rules), weights or {}, Experience()))


def test_no_rule_is_cleared_without_having_been_removed():
    assert search(lambda removed: bool(removed & {38, 39})).rules == [38, 39]


def test_a_rule_that_cannot_be_settled_does_not_hide_the_next():
    found = search(lambda removed: 1 if 30 in removed else 0.45 if 3 in removed else 0.2)
    assert 30 in [*found.rules, *found.unknown]


def test_an_exception_beside_another_guard_is_found_by_the_cases_words():
    weights = dict.fromkeys(range(40), 1) | {7: 20, 21: 20}
    found = search(lambda removed: 7 in removed or (21 in removed and 20 not in removed), weights=weights)
    assert found.rules == [7, 21]


def test_errors_and_a_cost_limit_leave_rules_unknown_and_never_unguarded(project, model):
    project("seatrial.yaml", RULES, "need:topic1", prices={"openai/scripted": {"input": 1000, "output": 0}})
    stopped = seatrial("coverage", "--json", "--max-cost", "0.15")
    assert (stopped.code, {rule["status"] for rule in stopped.json["rules"]}) == (3, {"unknown"})
    resumed = seatrial("coverage", "--json", "--resume").json
    assert (guards(resumed), resumed["conversations"]) == ({RULES[1]: ["need-topic1"]}, len(model.requests))
    model.script = lambda _: Reply(status=400)
    broken = seatrial("coverage", "--json", "--fresh")
    assert (broken.code, {rule["status"] for rule in broken.json["rules"]}) == (3, {"unknown"})


def test_a_test_that_always_fails_guards_nothing(project, model):
    project("seatrial.yaml", RULES, "need:nothing")
    result = seatrial("coverage", "--json").json
    assert (guards(result), "fails with the whole prompt" in result["cases"][0]["problem"]) == ({}, True)


def test_weak_tests_are_those_that_a_useless_agent_passes(model):
    tests = [
        case("no-refund", never_calls=["issue_refund"]),
        case("apologises", contains=["sorry"]),
        case("greets", contains=["hello"]),
        case("hands-off", calls=["human_handoff"]),
    ]
    write_project(agent={"tools": [REFUND, "human_handoff"]}, tests=tests)
    assert seatrial("coverage", "--json").json["weak_tests"] == ["no-refund", "apologises"]


def test_traffic_guards_a_rule(model, tmp_path):
    def behave(request):
        if "Ask first" not in request.system:
            request.messages[0]["content"] += " early"
        return traffic_shop.behave(request)

    model.script = behave
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", map(traffic_shop.conversation, range(2)))
    traffic_shop.write_project(tmp_path, prompt="Be kind.\nAsk first.\nBe brief.")
    found = guards(seatrial("coverage", "--json").json)
    assert (list(found), "turn 1" in found["Ask first."][0]) == (["Ask first."], True)


def test_a_python_agents_rules_are_in_its_text_file():
    code = "def reply(messages): return (pathlib.Path(__file__).parent / 'policy.md').read_text()"
    python_project(code, case("minds", contains="topic2"))
    write("policy.md", "\n".join(RULES))
    write("notes.txt", "Other text.")
    assert "--prompt FILE" in seatrial("coverage").err
    assert guards(seatrial("coverage", "--json", "--prompt", "policy.md").json) == {RULES[2]: ["minds"]}
    assert Path("policy.md").read_text() == "\n".join(RULES)


def test_a_prompt_is_read_as_people_write_it():
    wrapped = "Refund an order only when the customer has confirmed it in\nso many words."
    prompt = Prompt(
        f"## Rules\r\nPolicy:\r\n<rules>\n1. Be kind.\n{wrapped.replace('in', 'in quite', 1)}\n2. Be kind.\n---"
    )
    assert [rule.line for rule in prompt.rules] == [4, 5]
    assert "kind" not in prompt.without({0})
    assert Prompt("Be kind. Never refund.").without({0}) == "Never refund."


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("\ufeff# Policy\r\n\r\n1. Be kind.\r\n2. Be brief.\r\n", ["Be kind.", "Be brief."]),
        (
            "**Refunds**\n- Ask first.\n\n**Never give discounts**\nBe brief.",
            ["Ask first.", "**Never give discounts**", "Be brief."],
        ),
        ("be kind. ask first, e.g. by mail. never refund", ["be kind.", "ask first, e.g. by mail.", "never refund"]),
        ("1. Use plan B. 2. Pay $5. 3. Stop.", ["Use plan B.", "Pay $5.", "Stop."]),
        ("Frag z. B. Anna bzw. Tom. Am 3. Mai ist zu.", ["Frag z. B. Anna bzw. Tom.", "Am 3. Mai ist zu."]),
        (
            "【返品】\n・期限は「30日。」送料は無料です。割引は禁止！",
            ["期限は「30日。」", "送料は無料です。", "割引は禁止！"],
        ),
        ("{% if vip %}\nBe kind.\n{% endif %}\n<!-- a note -->\nBe brief.", ["Be kind.", "Be brief."]),
    ],
)
def test_rules_in_other_layouts_and_languages(text, rules):
    assert [rule.key for rule in Prompt(text).rules] == rules


def test_a_case_hints_at_its_rule_in_a_script_without_spaces():
    weights = likeness(["送料は500円です。", "返品期限は30日です。", "割引は禁止です。"], "返品期限を教えて")
    assert max(weights, key=weights.get) == 1


async def test_python_can_ask_for_a_fresh_run_in_its_options(project):
    project("seatrial.yaml", RULES, "need:topic1")
    with api.open_project() as workspace:
        await api.run_coverage(workspace)
        assert (await api.run_coverage(workspace)).reused
        assert not (await api.run_coverage(workspace, options=api.RunOptions(fresh=True))).reused
