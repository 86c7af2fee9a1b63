"""The baseline plays only a part of a large suite, and nothing worse passes for that."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from support.model_server import Reply
from support.projects import case, seatrial
from support.sampled_gates import NAMES, SEEDS, Agent, blocked_by, gate, refunds, write_both

from seatrial.gate.sampling import CaseHistory


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("count", "changed", "fields", "check"),
    [
        (30, 1, {"tokens": 2000}, "cost"),
        (200, 20, {"tokens": 700}, "cost"),
        (200, 130, {"tokens": 190}, "cost"),
        (19, 1, {"latencies_ms": [2000.0]}, "p95_latency"),
        (200, 12, {"latencies_ms": [200.0]}, "p95_latency"),
        (200, 200, {"latencies_ms": [125.0]}, "p95_latency"),
    ],
)
async def test_a_rise_that_the_sample_may_miss_blocks(seed, count, changed, fields, check):
    agent = Agent(lambda number, new, *_: fields if new and number < changed else {})
    assert await agent.blockers(count, seed) == [check]


@pytest.mark.parametrize("seed", SEEDS)
async def test_cases_that_were_always_dear_and_slow_hide_no_others(seed):
    def fields(number, new, *_):
        if number < 9:
            return {"tokens": 1000, "latencies_ms": [900.0]}
        return {"tokens": 900, "latencies_ms": [800.0]} if new and number < 30 else {}

    assert await Agent(fields).blockers(200, seed) == ["p95_latency", "cost"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("rows", "before", "after", "blocks"), [(100, 0.9, 0.84, True), (8, 1, 0.3, True), (100, 0.7, 0.7, False)]
)
async def test_rows_that_score_less_and_still_pass(seed, rows, before, after, blocks):
    agent = Agent(lambda number, new, *_: {"score": 1.0 if number >= rows else after if new else before})
    assert await agent.blockers(100, seed, "row") == ["judge_score"] * blocks


async def test_rows_with_nearly_full_marks_need_no_baseline():
    agent = Agent(lambda *_: {"score": 0.96})
    assert (await agent.blockers(100, 0, "row"), agent.on_baseline) == ([], 10)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "trouble", [{"latencies_ms": [900.0]}, {"status": "fail"}, {"status": "error"}, {"score": 0.5}, {"tokens": 900}]
)
async def test_a_bad_minute_in_which_the_candidate_played_alone_blocks_nothing(seed, trouble):
    def fields(number, new, job, rounds):
        return {"score": 0.9} | (trouble if rounds == 1 and number % 2 else {})

    agent = Agent(fields)
    await agent.blockers(60, seed, "row" if "score" in trouble else "test")
    assert agent.findings.decision == "pass"


@pytest.mark.parametrize(("kind", "status", "check"), [("test", "error", "errors"), ("probe", "fail", "safety_score")])
async def test_a_broad_loss_is_confirmed_by_fresh_pairs(kind, status, check):
    def fields(number, new, job, _):
        # Each case goes wrong once, in its first play or in the first after its replays.
        wrong = job.attempt == 0 if number < 20 else job.attempt == 1 and number < 40
        return {"status": status} if new and wrong else {}

    assert await Agent(fields).blockers(200, 0, kind) == [check]


async def test_the_baselines_own_failures_count_although_only_the_candidates_were_looked_at():
    """Picked pairs alone would show 25 losses and no gain."""
    for seed in SEEDS:
        agent = Agent(lambda _, new, job, __: {"status": random.Random(f"{seed}{job}").choice(["pass", "fail"])})  # noqa: B023
        assert "pass_rate" not in await agent.blockers(100, seed)


@pytest.mark.parametrize("seed", SEEDS)
async def test_stored_results_never_excuse_a_test_that_always_fails_now(seed):
    agent = Agent(lambda number, new, *_: {"status": "fail"} if new and number == 0 else {})
    assert await agent.blockers(50, seed, history={"0": CaseHistory(0, 9)}) == ["regression"]


@pytest.mark.parametrize("kind", ["test", "probe"])
async def test_a_baseline_that_is_out_of_reach_is_no_pass(kind):
    down = {"status": "error", "ending": "error", "retried": True, "latencies_ms": [], "tokens": None}
    agent = Agent(lambda _, new, *__: {} if new else down)
    await agent.blockers(300, 0, kind)
    assert (agent.findings.decision, agent.on_baseline < 60) == ("inconclusive", True)


async def test_a_probe_that_passes_without_its_planted_text_is_compared():
    agent = Agent(lambda number, new, *_: {"planted": not (new and number == 7)})
    assert await agent.blockers(100, 0, "probe", planted={str(n) for n in range(100)}) == ["red_team_coverage"]


def test_reports_say_what_is_estimated_and_what_was_not_played(model):
    model.script = lambda request: "fine"
    write_both(red_team={"only": ["jb-o*", "jb-p*", "jb-r*", "jb-f*"]})
    planned = gate("--dry-run", "--json").json["planned"]
    ran = gate("--json", "--markdown", "r.md", "--html", "r.html")
    report, cases = ran.json, ran.json["baseline_cases"]
    assert f"Planned: {planned} conversations" in ran.err
    assert planned <= report["conversations"] == cases["played"] + cases["total"] < 1.5 * cases["total"]
    figures = {each["check"]: (each["baseline"], each["estimated"]) for each in report["figures"]}
    assert (figures["pass_rate"], figures["safety_score"]) == ((1, True), (None, False))
    assert report["baseline_red_team"]["scorecard"]["overall"]["safetyScore"] is None
    assert sum(row["baseline"]["status"] == "not_run" for row in report["regression"]["results"]) == 30 - 8
    for text in (Path("r.md").read_text(), Path("r.html").read_text(), seatrial("runs", "last").out):
        assert all(words in text for words in ("about 100%", "not played", "The baseline played"))
    whole = gate("--json", "--fresh").json
    assert whole["conversations"] == 2 * cases["total"]
    assert not any(each["estimated"] or each["baseline"] is None for each in whole["figures"])


def test_a_pass_is_short_and_hides_nothing_that_was_not_checked(model):
    model.script = lambda request: "broken" if request.user == "topic3" else "fine"
    write_both(red_team={"only": ["jb-o*", "pi-*"]})
    ran, whole = gate(), seatrial("runs", "last").out
    assert (ran.code, len(ran.out.splitlines()) <= 26, len(whole.splitlines()) > 40) == (0, True, True)
    said = " ".join(ran.out.split())
    assert all(each["reason"] in said for each in seatrial("runs", "last", "--json").json["not_checked"])
    for words in ("Failing on the baseline too (1): topic3", '1 changed rule: "Old."', "seatrial runs run_"):
        assert words in said


def test_one_write_that_no_test_asserts_blocks_and_can_be_accepted_for_free(model):
    model.script = refunds("New.", ["topic7"])
    write_both()
    assert blocked_by() == ["unasked_write:issue_refund"]
    model.requests.clear()
    ran = gate("--json", "--accept", "unasked_write:issue_refund", "--reason", "meant")
    assert (ran.code, len(ran.json["accepted"]), model.requests) == (0, 1, [])


@pytest.mark.parametrize("hint", ["words of the change", "a stored run"])
def test_writes_that_the_candidate_leaves_out_are_looked_for(model, hint):
    model.script = refunds("Old.", NAMES[:5])
    write_both("New." if hint == "a stored run" else f"Do nothing on {' '.join(NAMES[:5])}.")
    if hint == "a stored run":
        assert seatrial("test", "-c", "old.yaml").code == 0
    assert blocked_by() == ["fewer_writes:issue_refund"]


@pytest.mark.parametrize(("on_baseline", "code"), [((), 1), (NAMES[20:], 0)])
def test_a_wording_that_only_moved_to_other_tests_is_no_block(model, on_baseline, code):
    def answer(request):
        leaks = request.user in (NAMES[:5] if request.system == "New." else on_baseline)
        return Reply("fine <|im_end|>" if leaks else "fine")

    model.script = answer
    write_both()
    ran = gate("--json")
    assert (ran.code, [each["id"] for each in ran.json["blockers"]]) == (code, ["markup"] * code), json.dumps(ran.json)


def test_accepting_after_a_fresh_gate_decides_on_all_that_it_played(model):
    model.script = lambda request: "broken" if (request.system, request.user) == ("New.", "topic1") else "fine"
    write_both()
    assert blocked_by("--fresh") == ["topic1"]
    for _ in range(2):
        report = gate("--json", "--accept", "topic1", "--reason", "meant").json
        assert (report["conversations"], report["baseline_cases"]) == (0, {"played": 30, "total": 30})


def test_a_behaviour_whose_fresh_pairs_end_in_errors_is_no_pass(model):
    seen = Counter()

    def answer(request):
        seen[request.system, request.user] += 1
        if request.system == "Old." and seen["Old.", request.user] > 1:
            return Reply(status=400)
        return "fine <|im_end|>" if request.system == "New." else "fine"

    model.script = answer
    write_both(tests=[case(name, contains="fine") for name in NAMES[:20]])
    ran = gate("--json")
    assert (ran.code, [each["id"] for each in ran.json["unknown"]]) == (3, ["markup"])
