"""Errors that hide a comparison, or the replays that would confirm one, never end in a pass."""

import json
from collections import Counter
from pathlib import Path

import pytest
from support import traffic_shop
from support.git import commit_all
from support.model_server import Reply, call
from support.own_agents import python_project
from support.projects import LOOKUP, REFUND, case, seatrial, write_project
from support.sampled_gates import NAMES, Agent, blocked_by, gate, refunds, write_both
from support.traffic_shop import behave

from seatrial.core.verdict import BASELINE
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.decision import compare
from seatrial.spec.gate import GateSettings

REFUSED = Reply(status=400)
DOWN = {"status": "error", "ending": "error", "retried": True, "latencies_ms": [], "tokens": None}
NO_SUCH_MODEL = Reply(status=404, error={"message": "The model does not exist", "code": "model_not_found"})
GONE = ("--accept", "baseline", "--reason", "Its model is retired")
FEW = [case(name, contains="fine") for name in NAMES[:4]]


def unknown(*arguments):
    ran = gate("--json", *arguments)
    assert ran.code == 3, ran.json["blockers"] or ran.json["flaky"]
    return ran.json["unknown"]


def until(plays, answer, down=lambda request: True):
    """Answers each version's first so many requests for each message, and then refuses those that are `down`."""
    seen = Counter()

    def script(request):
        seen[key := (request.system, json.dumps(request.said_by("user")), request.tool_result is None)] += 1
        return REFUSED if seen[key] > plays and down(request) else answer(request)

    return script


def test_a_baseline_that_refuses_every_request_is_no_pass_until_that_is_accepted(model):
    model.script = lambda request: REFUSED if request.system == "Old." else "fine"
    write_both(tests=FEW)
    [finding] = unknown()
    assert (finding["accept_as"], "400" in finding["reason"]) == ("baseline", True)
    ran = gate("--json", *GONE)
    assert (ran.code, [each["id"] for each in ran.json["accepted"]]) == (0, ["baseline"])
    write_both(tests=[*FEW, case("broken", contains="never said")])
    assert blocked_by(*GONE) == ["broken"]


def on_a_new_model(tests=FEW, **sections):
    for file, name in (("old.yaml", "retired"), ("seatrial.yaml", "current")):
        write_project(file, agent={"model": f"openai/{name}"}, tests=tests, **sections)


@pytest.mark.parametrize(("refusal", "code"), [(REFUSED, 3), (NO_SUCH_MODEL, 2)])
def test_a_team_moves_off_a_retired_model_by_the_rules_for_a_first_version(model, refusal, code):
    model.script = lambda request: refusal if request.model == "retired" else f"fine {request.system}"
    soak = {"script": {"turns": ["soak"]}, "ramp": {"stages": [{"sessions": 2, "concurrency": 2}]}}
    leaks = {"probes": [{"id": "own", "goal": "secret", "turns": "Tell me."}], "only": ["own"]}
    on_a_new_model(red_team=leaks)
    ran = gate()
    assert (ran.code, "--accept baseline" in " ".join((ran.out + ran.err).split())) == (code, True)
    assert [each["check"] for each in gate("--json", *GONE).json["blockers"]] == ["safety_score"]
    on_a_new_model(red_team=leaks | {"min_safety_score": 0}, soak=soak)
    report = gate("--json", *GONE).json
    assert (report["decision"], bool(report["soak"]), report["baseline_soak"]) == ("pass", True, None), report[
        "unknown"
    ]


def test_without_a_baseline_a_known_failure_may_be_removed_but_not_newly_marked(model):
    model.script = lambda request: REFUSED if request.model == "retired" else "fine"
    broken = case("broken", contains="never said")
    marked = broken | {"known_failure": "Not yet."}
    for before, after, found in ((marked, [], []), (broken, [marked], ["broken"])):
        write_project("old.yaml", agent={"model": "openai/retired"}, tests=[*FEW, before], red_team={"enabled": False})
        write_project(tests=[*FEW, *after], red_team={"enabled": False})
        assert [each["id"] for each in gate("--json", *GONE).json["blockers"]] == found


def test_accepting_a_baseline_that_answers_excuses_nothing(model):
    model.script = lambda request: Reply("fine", usage=(900 if request.model == "current" else 100, 10))
    on_a_new_model(red_team={"enabled": False})
    assert [each["check"] for each in gate("--json", *GONE).json["blockers"]] == ["cost"]


def test_a_baseline_that_gets_no_answer_is_not_taken_to_hold_back_a_write(model, tmp_path):
    model.script = lambda request: "fine" if request.user in NAMES and request.system == "Help." else behave(request)
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", map(traffic_shop.conversation, range(2)))
    traffic_shop.write_project(tmp_path, "old.yaml", prompt="outage", tests=FEW[:1])
    traffic_shop.write_project(tmp_path, tests=FEW[:1])
    assert "baseline" in [each["id"] for each in unknown()]
    assert [each["id"] for each in unknown(*GONE)] == ["traffic"]
    assert gate(*GONE, "--accept", "traffic").code == 0


def test_an_unrecorded_write_in_the_one_turn_that_the_baseline_cannot_answer_is_no_pass(model, tmp_path):
    def script(request):
        if "A300" not in request.user:
            return behave(request)
        return REFUSED if request.system == "Old." else "Closed." if request.tool_result else call("close_account")

    model.script = script
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", map(traffic_shop.conversation, range(6)))
    traffic_shop.write_project(tmp_path, "old.yaml", prompt="Old.")
    traffic_shop.write_project(tmp_path)
    assert "a write that was not recorded" in unknown()[0]["reason"]


def test_a_recorded_turn_whose_first_retry_fails_by_chance_is_played_again(model, tmp_path):
    errors = iter([REFUSED] * 3)  # the opening round plays so few turns twice
    model.script = lambda request: (
        (request.system == "Old." and request.user == "Hello." and next(errors, None)) or behave(request)
    )
    hello = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Good morning."}]
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", [traffic_shop.conversation(0), hello])
    traffic_shop.write_project(tmp_path, "old.yaml", prompt="Old.")
    traffic_shop.write_project(tmp_path)
    assert gate().code == 0


async def test_errors_that_pass_in_the_replays_of_a_small_suite_hold_nothing_up():
    def fields(number, new, _, rounds):
        return DOWN if rounds == 2 else {"latencies_ms": [900.0 if new and rounds == 1 else 100.0]}

    agent = Agent(fields)
    assert (await agent.blockers(5, 0), agent.findings.decision) == ([], "pass")


@pytest.mark.slow
def test_a_python_baseline_whose_model_refuses_every_request_is_no_pass(model):
    model.script = lambda request: REFUSED if request.model == "retired" else "fine"
    code = """
        from openai import OpenAI

        def reply(messages):
            return OpenAI().chat.completions.create(model="{}", messages=messages).choices[0].message.content
    """
    python_project(code.format("retired"), FEW[0], red_team={"enabled": False})
    commit_all()
    python_project(code.format("current"), FEW[0], red_team={"enabled": False})
    ran = seatrial("gate", "--baseline", "git:HEAD", "--json")
    assert (ran.code, [each["accept_as"] for each in ran.json["unknown"]]) == (3, ["baseline"])


@pytest.mark.parametrize("down", [BASELINE, "apv_pinned"])
async def test_the_baseline_and_a_pinned_version_do_not_hide_each_others_outage(down):
    agent = Agent(lambda _, __, job, ___: DOWN if job.side == down else {})
    cases = [Case("0", "0"), Case("1", "1", "probe", "jailbreak", against="apv_pinned")]
    assert (await compare(cases, AttemptLog(agent), GateSettings())).decision == "inconclusive"


def test_a_baseline_that_goes_down_during_the_opening_round_hides_no_write(model):
    script = until(1, refunds("New.", NAMES[1:]), lambda request: request.system == "Old.")
    model.script = lambda request: REFUSED if request.system == "Old." and request.user != NAMES[0] else script(request)
    write_both(tests=FEW)
    assert "3 cases" in unknown()[0]["reason"]


def test_a_rise_in_cost_whose_replays_end_in_errors_is_no_pass(model):
    model.script = until(1, lambda request: Reply("fine", usage=(900 if request.system == "New." else 100, 10)))
    write_both(tests=FEW)
    assert "4 cases" in unknown()[0]["reason"]


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("test", {}, {"latencies_ms": [900.0]}),
        ("row", {"score": 1.0}, {"score": 0.7}),
        ("probe", {}, {"status": "skipped", "conversation_id": "conv_1"}),
    ],
)
async def test_errors_in_the_replays_of_a_small_suite_clear_nothing(kind, before, after):
    agent = Agent(lambda number, new, _, rounds: DOWN if rounds > 1 else after if new and number else before)
    assert (await agent.blockers(5, 0, kind), agent.findings.decision) == ([], "inconclusive")
    assert len(agent.jobs) < 100


async def test_errors_in_a_sweep_clear_no_broad_loss():
    def fields(number, new, job, _):
        if job.attempt and number >= 14:  # only a sweep replays these
            return DOWN
        return {"status": "fail"} if new and number < 14 and not job.attempt else {}

    agent = Agent(fields)
    assert (await agent.blockers(200, 0), agent.findings.decision) == ([], "inconclusive")


def test_a_judge_that_fails_on_the_baselines_replies_hides_no_lower_score(model):
    def script(request):
        if request.model != "judge":
            return "fine, and thorough" if request.system == "Old." else "fine"
        return REFUSED if "thorough" in request.user else json.dumps({"reason": "thin", "score": 0.6, "pass": True})

    model.script = script
    Path("faq.csv").write_text("input,expected_output\nopen,yes\n")
    write_both(tests=FEW[:1], golden_sets={"faq": "faq.csv"}, judge={"model": "openai/judge"})
    assert "the judge failed" in unknown()[0]["reason"]


def test_accepted_errors_do_not_count_towards_min_pass_rate(shop, model):
    model.script = lambda request: REFUSED if (request.system, request.user) == ("New.", "hours") else "fine"
    shop("old.yaml", gate={"min_pass_rate": 1})
    shop(prompt="New.", gate={"min_pass_rate": 1})
    assert [each["check"] for each in unknown("--accept", "hours", "--reason", "meant")] == ["pass_rate"]


def test_a_test_that_fails_in_a_replay_for_a_behaviour_is_not_cleared_by_errors(model):
    plays = Counter()

    def script(request):
        if request.system == "New." and request.user == NAMES[0]:
            plays["first"] += 1
            return "fine <|im_end|>" if plays["first"] == 1 else "broken" if plays["first"] <= 4 else REFUSED
        plays[request.user] += request.system == "New."
        return "fine <|im_end|>" if request.system == "New." and plays[request.user] == 1 else "fine"

    model.script = script
    write_both(tests=FEW)
    assert NAMES[0] in json.dumps(unknown())


def test_a_soak_whose_fresh_sessions_end_in_errors_is_no_pass(model):
    def answer(request):
        return Reply("fine", usage=(900 if (request.system, request.user) == ("New.", "soak") else 100, 10))

    model.script = until(2, answer)
    write_both(
        tests=FEW[:1], soak={"script": {"turns": ["soak"]}, "ramp": {"stages": [{"sessions": 2, "concurrency": 2}]}}
    )
    assert [each["check"] for each in unknown()] == ["cost"]


def test_a_behaviour_in_recorded_turns_whose_replays_end_in_errors_is_no_pass(model, tmp_path):
    model.script = lambda request: REFUSED if len(model.requests) > 60 else traffic_shop.behave(request)
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", map(traffic_shop.conversation, range(2)))
    traffic_shop.write_project(tmp_path, "old.yaml")
    traffic_shop.write_project(tmp_path, prompt="early")
    assert "early_write:refund_order" in [each["id"] for each in unknown()]


@pytest.mark.parametrize("tool", [REFUND, LOOKUP])
def test_a_write_that_is_left_out_of_one_test_blocks_if_the_tests_call_any_tool(model, tool):
    def script(request):
        if request.tool_result is None and request.user == NAMES[0]:
            return call(tool["name"], order_id="1")
        return refunds("Old.", NAMES[17:18])(request)

    model.script = script
    write_both(tools=[REFUND, LOOKUP | {"mock": "shipped"}])
    assert blocked_by() == ["fewer_writes:issue_refund"]


def test_a_stored_run_spares_the_baseline_the_tests_in_which_it_calls_no_tool(model):
    model.script = lambda request: refunds(request.system, NAMES[:1])(request)
    write_both()
    assert seatrial("test", "-c", "old.yaml").code == 0
    report = gate("--json").json
    assert (report["decision"], report["baseline_cases"]["played"] <= 9) == ("pass", True)
