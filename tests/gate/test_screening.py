"""What a gate with `--fresh` refuses is refused too when the baseline plays only a sample."""

import random
import re
from collections import Counter
from datetime import timedelta

import pytest
from support.model_server import Reply, call
from support.projects import REFUND, case, seatrial
from support.sampled_gates import NAMES, Agent, blocked_by, gate, refunds, write_both

from seatrial.service import gate_opening

SEEDS = range(8)
DOWN = {"status": "error", "ending": "error", "retried": True, "latencies_ms": [], "tokens": None}
HANDOFF = {"name": "transfer_to_human", "description": "Hand over.", "handoff": True}


async def outcomes(fields, count, **options):
    """How many gates, each with another sample, had which blockers or else which decision."""
    seen = Counter()
    for seed in SEEDS:
        agent = Agent(fields)
        seen[" ".join(await agent.blockers(count, seed, **options)) or agent.findings.decision] += 1
    return seen


@pytest.mark.parametrize("hidden", [1, 16, 40])
@pytest.mark.parametrize("everything", [False, True])
async def test_a_candidate_that_omits_its_usage_in_some_tests_blocks(hidden, everything):
    def fields(number, new, *_):
        return {"tokens": None} if new and number < hidden else {}

    assert await outcomes(fields, 40, everything=everything) == {"cost": len(SEEDS)}


@pytest.mark.parametrize("share", [0.1, 0.5])
async def test_usage_that_both_versions_omit_by_chance_blocks_nothing(share):
    def fields(_, __, job, rounds):
        return {"tokens": None} if random.Random(f"{job}{rounds}").random() < share else {}

    assert await outcomes(fields, 40) == {"pass": len(SEEDS)}


async def test_a_tight_cost_threshold_gets_a_sample_that_can_hold_it():
    def fields(number, new, *_):
        return {"tokens": 190} if new and number < 20 else {}

    assert await outcomes(fields, 200, settings={"cost_regression_threshold": 0.05}) == {"cost": len(SEEDS)}


async def test_cheap_tests_that_became_dear_block():
    def fields(number, new, *_):
        return {"tokens": 195 if new else 5} if number < 46 else {}

    assert await outcomes(fields, 200) == {"cost": len(SEEDS)}


async def test_a_test_that_was_always_slow_hides_no_others():
    def fields(number, new, *_):
        return {"latencies_ms": [900.0]} if number < 9 or (new and number < 15) else {}

    assert await outcomes(fields, 200) == {"p95_latency": len(SEEDS)}


async def test_tests_that_the_baseline_has_shown_to_be_slow_are_not_replayed():
    replays = []

    def fields(number, _, job, __):
        replays.extend([job] * job.attempt)
        return {"status": "fail" if number < 40 else "pass"} | ({"latencies_ms": [900.0]} if number < 5 else {})

    assert (await outcomes(fields, 60), replays) == ({"pass": len(SEEDS)}, [])


async def test_a_slow_minute_on_the_baseline_hides_no_slow_tests():
    def fields(number, new, _, rounds):
        is_slow = number < 5 if new else rounds == 2
        return {"status": "fail" if number < 40 else "pass"} | ({"latencies_ms": [900.0]} if is_slow else {})

    assert await outcomes(fields, 60) == {"p95_latency": len(SEEDS)}


@pytest.mark.parametrize(("on_baseline", "expected"), [(False, "p95_latency"), (True, "pass")])
async def test_turns_that_stall_at_random(on_baseline, expected):
    def fields(_, new, job, __):
        return {"latencies_ms": [2000.0]} if (new or on_baseline) and random.Random(str(job)).random() < 0.12 else {}

    assert await outcomes(fields, 200) == {expected: len(SEEDS)}


@pytest.mark.parametrize("worse", [{"tokens": 9000}, {"latencies_ms": [900.0]}])
@pytest.mark.parametrize("both", [False, True])
async def test_an_outage_after_the_opening_round_hides_no_rise(worse, both):
    def fields(number, new, _, rounds):
        return DOWN if rounds > 1 and (both or not new) else worse if new and number < 6 else {}

    assert await outcomes(fields, 60) == {"inconclusive": len(SEEDS)}


async def test_a_baseline_with_errors_of_its_own_in_the_dear_tests_is_fixed():
    def fields(number, new, *_):
        return {} if number >= 3 else {"tokens": 300} if new else DOWN

    assert await outcomes(fields, 60) == {"pass": len(SEEDS)}


async def test_a_pass_says_so_if_the_baseline_broke_everywhere():
    agent = Agent(lambda _, new, *__: {} if new else DOWN | {"retried": False})
    assert await agent.blockers(30, 0) == []
    assert any("an error in every case" in each.reason for each in agent.findings.not_checked)


@pytest.mark.parametrize("arguments", [(), ["--fresh"]])
def test_a_write_is_no_pass_if_the_baseline_goes_down_after_the_opening_round(model, arguments):
    answer = refunds("New.", NAMES[7:8])

    def script(request):
        asked = sum(each.system == "Old." for each in model.requests)
        return Reply(status=400) if request.system == "Old." and asked > (30 if arguments else 8) else answer(request)

    model.script = script
    write_both()
    ran = gate("--json", *arguments)
    assert ran.code == 3
    assert re.search(r"may be worse in \d+ cases? \(topic7\b", ran.json["unknown"][0]["reason"])


def hands_over(topics):
    def answer(request):
        asked = request.tool_result is None and request.user in topics[request.system]
        return call("transfer_to_human") if asked else "fine"

    return answer


def test_a_few_more_handoffs_among_many_block(model):
    model.script = hands_over({"Old.": NAMES[:22], "New.": NAMES[:24]})
    write_both(tools=[HANDOFF])
    assert blocked_by() == ["more_handoffs"]


def test_a_few_more_replies_with_a_fault_that_both_versions_have_block(model):
    model.script = lambda request: "fine" + " <|im_end|>" * (request.user in NAMES[: 6 + 9 * ("New" in request.system)])
    write_both()
    assert blocked_by() == ["markup"]


def test_one_handoff_that_is_left_out_leads_to_the_others(model):
    model.script = hands_over({"Old.": NAMES[:2], "New.": []})
    write_both("New.", [HANDOFF], tests=[case(NAMES[0], contains="fine") | {"description": "New."}, *plain(NAMES[1:])])
    assert blocked_by() == ["fewer_handoffs:transfer_to_human"]


@pytest.mark.parametrize(("made", "found"), [(2, ["fewer_handoffs:transfer_to_human"]), (3, [])])
def test_one_lost_handoff_blocks_only_if_it_is_half_of_them(model, made, found):
    model.script = hands_over({"Old.": NAMES[:made], "New.": NAMES[1:made]})
    write_both(tools=[HANDOFF])
    assert [each["id"] for each in gate("--json").json["blockers"]] == found


def plain(names):
    return [case(name, contains="fine") for name in names]


@pytest.mark.parametrize(
    "test",
    [case("wish", "I want this refunded.", contains="fine"), plain(["wish"])[0] | {"mocks": {REFUND["name"]: "ok"}}],
)
def test_a_write_that_is_left_out_of_a_test_which_names_the_tool_blocks(model, test):
    model.script = refunds("Old.", test["conversation"])
    write_both(tests=[*plain(NAMES), test])
    assert blocked_by() == ["fewer_writes:issue_refund"]


def test_an_old_run_of_the_baseline_still_shows_where_it_writes(model, monkeypatch):
    model.script = refunds("Old.", NAMES[:1])
    write_both()
    assert seatrial("test", "-c", "old.yaml").code == 0
    monkeypatch.setattr(gate_opening, "OLDEST", timedelta(0))
    assert blocked_by() == ["fewer_writes:issue_refund"]


@pytest.mark.parametrize(("tools", "arguments", "said"), [([REFUND], (), 1), ([REFUND], ["--fresh"], 0), ([], (), 0)])
def test_a_pass_says_where_a_left_out_write_would_not_be_seen(model, tools, arguments, said):
    model.script = lambda request: "fine"
    write_both(tools=tools)
    reasons = [each["reason"] for each in gate("--json", *arguments).json["not_checked"]]
    assert sum("22 tests" in each and "leaves out" in each for each in reasons) == said
