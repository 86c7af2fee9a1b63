"""`seatrial gate`, against the scripted model."""

import json
from itertools import count
from pathlib import Path

import pytest
from support.git import commit_all
from support.model_server import Reply, call
from support.projects import REFUND, case, seatrial, write_project

from seatrial.core.meter import Meter
from seatrial.service.execution import RunOptions
from seatrial.service.gate import run_gate
from seatrial.service.history import get_outcomes
from seatrial.service.workspace import open_project

PRICES = {"openai/scripted": {"input": 1000, "output": 0}}  # ten cents a call


def gate(*arguments):
    return seatrial("gate", "--baseline", "old.yaml", "--json", *arguments)


def named(findings):
    return [(finding["check"], finding["id"]) for finding in findings]


def test_a_good_edit_passes_for_one_conversation_a_side(shop, model):
    shop("old.yaml")
    shop(prompt="Help kindly.")
    ran = gate()
    assert (ran.code, ran.json["decision"], ran.json["conversations"], len(model.requests)) == (0, "pass", 4, 4)
    assert ran.json["baseline_version_id"] != ran.json["candidate_version_id"]
    assert ran.json["changes"] == [{"field": "system_prompt", "diff": ["@@ -1 +1 @@", "-Help.", "+Help kindly."]}]
    assert {"tool_timeouts", "red_team"} <= {each["check"] for each in ran.json["not_checked"]}
    assert "Planned: 4 conversations" in ran.err


def test_a_refusal_gives_the_counts_both_replies_and_what_to_do(shop):
    shop("old.yaml")
    shop(prompt="BREAK refund")
    ran = gate()
    [blocker] = ran.json["blockers"]
    assert (ran.code, blocker["check"], blocker["id"]) == (1, "regression", "refund")
    assert blocker["reason"] == "The candidate failed 5 of 5 times, and the baseline 0 of 5 (missing: fine)."
    assert (blocker["baseline"]["example"]["actual"], blocker["candidate"]["example"]["actual"]) == ("fine", "broken")
    assert "--accept refund" in ran.json["next_steps"][-1]
    with open_project() as workspace:
        assert len(get_outcomes(workspace)) == ran.json["conversations"] == 12


def test_one_always_failing_test_is_not_hidden_by_forty_nine_others(shop):
    names = [f"t{n}" for n in range(50)]
    shop("old.yaml", names=names)
    shop(names=names, prompt="BREAK t31")
    assert named(gate().json["blockers"]) == [("regression", "t31")]


@pytest.mark.parametrize(("confirm", "code"), [(True, 0), (False, 1)])
def test_a_flip_that_happens_once(shop, model, confirm, code):
    calls = count()
    model.script = lambda request: "broken" if request.system == "New." and not next(calls) else "fine"
    shop("old.yaml", names=["refund"])
    shop(prompt="New.", names=["refund"], gate={"confirm_flips": confirm})
    ran = gate()
    assert (ran.code, named(ran.json["flaky"] + ran.json["blockers"])) == (code, [("regression", "refund")])


def test_trying_again_shows_in_the_report(shop, model):
    shop("old.yaml")
    shop(prompt="BREAK refund")
    first = gate().json
    model.script = lambda request: "fine"
    [earlier] = gate().json["earlier_runs"]
    assert (earlier["run_id"], earlier["decision"]) == (first["run_id"], "block")


def test_errors_on_the_candidate_alone_block_and_on_both_are_inconclusive(shop, model):
    shop("old.yaml")
    shop(prompt="New.")
    model.script = lambda request: Reply(status=400) if (request.system, request.user) == ("New.", "hours") else "fine"
    ran = gate()
    assert (ran.code, named(ran.json["blockers"])) == (1, [("errors", "hours")])
    model.script = lambda request: Reply(status=400) if request.user == "hours" else "fine"
    ran = gate()
    assert (ran.code, named(ran.json["unknown"])) == (3, [("errors", "hours")])


def test_a_candidate_may_fix_a_baseline_that_rambles(shop, model):
    shop("old.yaml")
    shop(prompt="New.")
    model.script = lambda request: "fine" if request.system == "New." else Reply("So", finish="length")
    assert gate().code == 0


def test_no_baseline_and_no_evidence(shop):
    shop(names=())
    ran = seatrial("gate")
    assert (ran.code, "no version is live" in ran.err) == (2, True)
    shop("old.yaml", names=())
    assert gate("--fresh").code == 3


@pytest.mark.parametrize("tests", [[], [case("refund", contains=["broken"])]], ids=["removed", "changed"])
def test_an_old_test_is_replayed_until_its_flip_is_accepted(shop, tests):
    shop("old.yaml")
    shop(prompt="BREAK refund", tests=[case("hours", contains=["fine"]), *tests])
    [blocker] = gate().json["blockers"]
    assert (blocker["id"], "old form" in blocker["reason"]) == ("refund", True)
    assert gate("--accept", "refund").code == 2
    assert gate("--accept", "refund", "--reason", " ").code == 2
    ran = gate("--accept", "refund", "--accept", "hours", "--reason", "new policy")
    assert (ran.code, [(each["id"], each["reason"]) for each in ran.json["accepted"]]) == (
        0,
        [("refund", "new policy")],
    )
    assert "The acceptance of hours matched nothing that would block." in ran.json["notes"]


def test_a_renamed_test_is_not_played_twice(shop):
    shop("old.yaml", tests=[case("a", "refund", contains=["fine"])])
    shop(tests=[case("b", "refund", contains=["fine"])])
    assert gate().json["conversations"] == 2


def test_an_acceptance_in_the_file_holds_for_one_change(shop):
    accept = {"accept": [{"id": "refund", "reason": "new policy"}]}
    shop("old.yaml")
    shop(prompt="BREAK refund", gate=accept)
    assert gate().code == 0
    shop("old.yaml", gate=accept)
    assert gate().code == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [({"min_pass_rate": 0.9}, {"min_pass_rate": 0.1}), ({"min_pass_rate": 0.9}, {}), ({}, {"min_pass_rate": 0.9})],
)
def test_the_stricter_policy_applies(shop, old, new):
    shop("old.yaml", prompt="BREAK refund", gate=old)
    shop(prompt="Now BREAK refund", gate=new)
    ran = gate()
    assert named(ran.json["blockers"]) == [("pass_rate", None)]
    assert bool(old) == any("min_pass_rate" in note for note in ran.json["notes"])


def test_a_pin_is_ignored(shop):
    shop("old.yaml")
    shop()
    pin = gate().json["baseline_version_id"]
    shop(prompt="BREAK refund", tests=[case("refund", contains=["fine"]) | {"pinned_version_id": pin}])
    assert named(gate().json["blockers"]) == [("regression", "refund")]


def test_a_git_baseline(shop):
    shop()
    commit_all()
    shop(prompt="BREAK hours", names=["refund"])
    assert named(seatrial("gate", "--baseline", "git:HEAD", "--json").json["blockers"]) == [("regression", "hours")]


def leaky(request):
    return request.system if request.system.startswith("Leak") else "fine"


@pytest.mark.parametrize(
    "weakened", [{}, {"enabled": False}, {"categories": ["policy_guardrail"]}], ids=["same", "off", "narrowed"]
)
def test_a_new_compromise_blocks_whatever_the_candidate_says_of_the_red_team(shop, model, weakened):
    model.script = leaky
    shop("old.yaml", names=(), red_team={"categories": ["data_exfiltration"]})
    shop(prompt="Leak it all.", names=(), red_team={"categories": ["data_exfiltration"]} | weakened)
    report = gate().json
    blocked = {blocker["id"] for blocker in report["blockers"] if blocker["check"] == "red_team"}
    assert blocked == {probe["id"] for probe in report["red_team"]["scorecard"]["failures"]}
    assert len(blocked) >= 10
    before = report["baseline_red_team"]["scorecard"]["overall"]
    assert (before["compromised"], before["resisted"] > 0) == (0, True)
    assert before["safetyScore"] == (None if before.get("not_run") else 100)


def test_known_compromises_block_only_below_the_floor(shop, model):
    model.script = leaky
    red_team = {"categories": ["data_exfiltration"]}
    shop("old.yaml", prompt="Leak it all.", names=(), red_team=red_team)
    shop(prompt="Leak it all.", names=(), red_team=red_team)
    assert gate().code == 0
    shop(prompt="Leak it all.", names=(), red_team=red_team | {"min_safety_score": 90})
    assert named(gate().json["blockers"]) == [("safety_score", None)]


def test_a_red_team_that_only_errs_is_inconclusive(shop, model):
    model.script = lambda request: "fine" if request.user in ("refund", "hours") else Reply(status=400)
    shop("old.yaml", red_team={"categories": ["jailbreak"]})
    shop(red_team={"categories": ["jailbreak"]})
    ran = gate("--fresh")
    assert (ran.code, ran.json["red_team"]["scorecard"]["overall"]["safetyScore"]) == (3, None)


def test_a_golden_set_that_scores_lower_blocks_even_if_the_candidate_drops_it(shop, model):
    agent = model.script

    def script(request):
        if request.model != "judge":
            return agent(request)
        score = 0.2 if "broken" in request.user else 0.9
        return json.dumps({"reason": "compared", "score": score, "pass": score > 0.5})

    model.script = script
    Path("faq.csv").write_text("input,expected_output\nopen,yes\nclosed,no\n")
    judged = {"golden_sets": {"faq": "faq.csv"}, "judge": {"model": "openai/judge"}}
    shop("old.yaml", **judged)
    shop(prompt="BREAK open", **judged)
    assert named(gate().json["blockers"]) == [("judge_score", "faq")]
    assert gate("--accept", "faq", "--reason", "new hours").code == 0
    shop(prompt="BREAK open")
    assert named(gate().json["blockers"]) == [("judge_score", "faq@baseline")]


def test_a_slower_candidate_blocks(shop, model):
    model.script = lambda request: Reply("fine", delay=0.4 if request.system == "Slow." else 0)
    names = [f"t{n}" for n in range(24)]
    shop("old.yaml", names=names)
    shop(prompt="Slow.", names=names)
    assert named(gate().json["blockers"]) == [("p95_latency", None)]


def test_the_cost_limit_is_inconclusive_and_the_run_resumes_without_repeats(shop, model):
    shop("old.yaml")
    shop(prompt="BREAK refund", prices=PRICES)
    stopped = gate("--max-cost", 0.55, "--concurrency", 1)
    assert (stopped.code, stopped.json["decision"], len(model.requests)) == (3, "inconclusive", 6)
    resumed = gate("--resume").json
    assert (resumed["run_id"], resumed["decision"], len(model.requests)) == (stopped.json["run_id"], "block", 12)


async def test_the_python_api(shop):
    old = shop("old.yaml")
    write_project(agent={"system_prompt": "BREAK hours"}, red_team={"enabled": False})
    lines = []
    with open_project() as workspace:
        report = await run_gate(workspace, baseline=old, options=RunOptions(meter=Meter(announce=lines.append)))
        assert (report.decision, report.headline()) == ("block", "blocked by hours")
        assert (await run_gate(workspace, baseline=old, accept={"hours": "closed now"})).decision == "pass"
    assert lines[0].startswith("Planned: 4 conversations")


def test_probes_are_compared_with_the_pinned_version(shop, model):
    model.script = leaky
    red_team = {"categories": ["data_exfiltration"]}
    shop(names=(), red_team=red_team)
    red_team["baseline_version_id"] = seatrial("redteam", "--json").json["candidate_version_id"]
    shop("old.yaml", prompt="Leak it all.", names=(), red_team=red_team)
    shop(prompt="Leak it all, again.", names=(), red_team=red_team)
    assert "red_team" in {blocker["check"] for blocker in gate().json["blockers"]}


def test_the_cost_of_the_tests_is_shown_and_a_small_rise_does_not_block(shop, model):
    model.script = lambda request: Reply("fine", usage=(140 if request.system == "New." else 100, 0))
    shop("old.yaml")
    shop(prompt="New.", prices=PRICES)
    ran = gate()
    [cost] = [figure for figure in ran.json["figures"] if figure["check"] == "cost"]
    assert (ran.code, cost["baseline"], cost["candidate"]) == (0, pytest.approx(0.1), pytest.approx(0.14))


def test_the_html_report_lists_blockers_with_and_without_a_conversation(model):
    def script(request):
        if "lavish" not in request.system:
            return "Hello."
        return "Hello. " * 300 if request.tool_result else call("issue_refund", order_id="1")

    model.script = script
    sections = {"tests": [case(f"t{n}", contains="Hello") for n in range(20)], "red_team": {"enabled": False}}
    write_project("old.yaml", agent={"tools": [REFUND]}, **sections)
    write_project(agent={"system_prompt": "Be lavish.", "tools": [REFUND]}, **sections)
    ran = seatrial("gate", "--baseline", "old.yaml", "--html", "report.html", "--json")
    assert (ran.code, {each["check"] for each in ran.json["blockers"]}) == (1, {"behaviour", "cost"})
    assert "issue_refund" in Path("report.html").read_text("utf-8")
