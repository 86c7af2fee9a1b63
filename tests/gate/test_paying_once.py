"""What a gate does not pay for twice, and what it says before it starts."""

import asyncio
import os
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from support.git import commit_all
from support.projects import LOOKUP, case, seatrial, write_project

import seatrial as library
from seatrial.service import reuse

PRICES = {"openai/scripted": {"input": 1000, "output": 0}}
MANY = [f"topic{number}" for number in range(40)]
WHY = ("--reason", "meant")


def gate(*arguments):
    return seatrial("gate", "--baseline", "old.yaml", "--json", *arguments)


def blockers(ran):
    return [each["id"] for each in ran.json["blockers"]]


def blocked(model, *arguments):
    ran = gate(*arguments)
    assert ran.code == 1, ran.err
    model.requests.clear()
    return ran


def test_the_same_version_with_the_same_checks_plays_nothing(shop, model):
    shop("old.yaml")
    shop()
    ran = gate("--concurrency", 2, "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    assert (ran.code, ran.json["unchanged"], ran.json["conversations"], model.requests) == (0, True, 0, [])
    assert "same version" in seatrial("gate", "--baseline", "old.yaml").out
    assert (gate("--fresh").json["unchanged"], len(model.requests)) == (False, 4)


def test_a_gate_that_plays_nothing_needs_no_key(shop, model):
    providers = {"openai": {"base_url": os.environ["OPENAI_BASE_URL"], "api_key_env": "A_KEY_THAT_FORKS_LACK"}}
    shop("old.yaml", providers=providers)
    shop(providers=providers)
    unpriced = gate("--max-cost", 5)
    assert (gate().code, unpriced.code, "price" in unpriced.err) == (0, 2, True)
    shop("old.yaml", providers=providers, prices=PRICES)
    shop(providers=providers, prices=PRICES)
    assert (gate("--max-cost", 5).code, gate("--dry-run").code, gate("--fresh").code) == (0, 0, 2)
    shop(prompt="Help kindly.", providers=providers)
    assert "A_KEY_THAT_FORKS_LACK is not set" in gate().err


def test_a_change_that_misspells_the_variable_of_its_key_does_not_pass_unopened(shop):
    for file, variable in (("old.yaml", "OPENAI_API_KEY"), ("seatrial.yaml", "OPENAI_KEY")):
        shop(file, providers={"openai": {"base_url": os.environ["OPENAI_BASE_URL"], "api_key_env": variable}})
    assert "OPENAI_KEY is not set" in gate().err


@pytest.mark.parametrize(
    "stricter",
    [
        {"tests": [case("refund", contains="fine"), case("hours", contains="fine"), case("new", contains="never")]},
        {"rules": {"kind": {"excludes": ["fine"]}}},
        {"gate": {"min_pass_rate": 1}},
    ],
)
def test_an_added_test_rule_or_floor_is_played(shop, stricter):
    prompt = "BREAK hours" if "gate" in stricter else "Help."
    shop("old.yaml", prompt=prompt)
    shop(prompt=prompt, **stricter)
    assert gate().code == 1


def test_promoting_what_is_live_plays_nothing_and_keeps_the_way_back(shop, model):
    shop()
    first = seatrial("promote", "--json").json["live_version_id"]
    shop(prompt="Help kindly.")
    seatrial("promote")
    model.requests.clear()
    assert (seatrial("promote").code, model.requests) == (0, [])
    assert seatrial("rollback", "--json").json["live_version_id"] == first


def test_accepting_after_a_block_makes_no_call(shop, model):
    soak = {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": 2, "concurrency": 1}]}}
    sections = {"names": ["refund-a", "refund-b", "hours"], "soak": soak, "prices": PRICES}
    shop("old.yaml", **sections)
    shop(prompt="BREAK refund-a refund-b", **sections)
    first = blocked(model)
    ran = gate("--accept", "refund-*", *WHY, "--concurrency", 3, "--max-cost", 0.01, "--html", "r.html")
    assert (ran.code, model.requests, ran.json["conversations"], ran.json["cost"]) == (0, [], 0, 0)
    assert ran.json["reused_run_id"] == first.json["run_id"]
    assert [each["id"] for each in ran.json["accepted"]] == ["refund-a", "refund-b"]
    assert not [note for note in ran.json["notes"] if "matched nothing" in note]
    assert "broken" in seatrial("runs", "last", "refund-a").out
    assert gate("--accept", "refund-*", *WHY, "--fresh").json["conversations"] == 10


def test_accepting_one_blocker_leaves_the_other(shop, model):
    shop("old.yaml")
    shop(prompt="BREAK refund hours")
    blocked(model)
    assert blockers(gate("--accept", "refund", *WHY)) == ["hours"]
    assert {request.user for request in model.requests} <= {"hours"}


def test_accepting_plays_what_a_fast_failure_left_out(shop, model):
    shop("old.yaml", names=MANY)
    shop(prompt="BREAK topic3 topic30", names=MANY)
    model.script = lambda request: (
        "broken" if "BREAK" in request.system and request.user in {"topic3", "topic20"} else "fine"
    )
    assert blockers(blocked(model, "--fail-fast")) == ["topic3"]
    assert blockers(gate("--accept", "topic3", *WHY)) == ["topic20"]
    assert "topic3" not in {request.user for request in model.requests}
    assert "topic30" not in {request.user for request in model.requests if "BREAK" in request.system}


@pytest.mark.parametrize("fail_fast", [True, False])
def test_accepting_takes_the_second_look_that_a_fast_failure_cut_off(shop, model, fail_fast):
    seen = Counter()

    def answer(request):
        if "New" not in request.system:
            return "fine"
        seen[request.user] += 1
        # `refund` wavers once, and `hours` passes only its first play.
        return "fine" if seen[request.user] == {"refund": 3, "hours": 1}[request.user] else "broken"

    shop("old.yaml")
    shop(prompt="New.")
    model.script = answer
    first = blocked(model, *["--fail-fast"] * fail_fast)
    assert blockers(first) == (["refund"] if fail_fast else ["refund", "hours"])
    assert blockers(gate("--accept", "refund", *WHY)) == ["hours"]
    model.requests.clear()
    assert (gate("--accept", "refund", "--accept", "hours", *WHY).code, model.requests) == (0, [])


@pytest.mark.parametrize("change", ["test", "tool", "rule", "age"])
def test_a_stored_run_of_something_else_is_not_used(shop, model, monkeypatch, change):
    def write(file, prompt, **sections):
        path = shop(file, prompt, **sections)
        path.write_text(path.read_text().replace("agent:\n", f"agent:\n  tools: [{LOOKUP | {'mock': 'ok'}}]\n"))

    write("old.yaml", "Help.", rules={"calm": {"excludes": ["!"]}})
    write("seatrial.yaml", "BREAK refund")
    blocked(model)
    more = {"tool": ["--accept", "tool:lookup_order"], "rule": ["--accept", "rule:calm"]}.get(change, [])
    if change == "test":
        write("seatrial.yaml", "BREAK refund", names=["refund", "hours", "more"])
    if change == "age":
        monkeypatch.setattr(reuse, "OLDEST", timedelta(0))
    ran = gate("--accept", "refund", *more, *WHY)
    assert (ran.code, ran.json["reused_run_id"]) == (0, None)
    assert len(model.requests) >= 4


@pytest.mark.parametrize("name", ["refnud", "ship-*", "tool:nothing", "rule:nothing", "pass_rate", "tool:*"])
def test_an_id_that_can_match_nothing_is_refused_before_any_call(shop, model, name):
    shop("old.yaml")
    shop(prompt="BREAK refund")
    ran = gate("--accept", name, *WHY)
    assert (ran.code, model.requests) == (2, [])
    assert repr(name) in ran.err
    assert name != "refnud" or "'refund'" in ran.err


def test_a_pattern_accepts_no_measure_and_no_added_test(shop):
    shop("old.yaml")
    shop(prompt="BREAK refund new", names=["refund", "hours", "new"])
    assert blockers(gate("--accept", "*", *WHY)) == ["new"]


def test_a_dry_run_estimates_from_prices_and_later_from_stored_runs(shop, model):
    shop("old.yaml", prices=PRICES)
    shop(prompt="Help kindly.", prices=PRICES)
    first = gate("--dry-run")
    assert (first.code, first.json["planned"], first.json["cost_source"], model.requests) == (0, 4, "prices", [])
    assert gate("--dry-run", "--concurrency", 1).json["expected_duration_s"] == 4 * first.json["expected_duration_s"]
    assert seatrial("promote", "--dry-run", "--override", "now").code == 0
    assert seatrial("runs", "--json").json == {"data": []}
    ran = gate()
    assert "from prices and the prompt's size" in ran.err
    with library.open_project() as project:
        later = asyncio.run(library.dry_run(library.run_gate, project, baseline="old.yaml"))
    assert (later.cost_source, later.timed, later.expected_cost) == ("stored_runs", True, ran.json["cost"])
    assert "for 2 conversations" in seatrial("test", "--dry-run").out


def test_an_unknown_price_is_no_estimate_of_zero(shop):
    shop()
    assert seatrial("test", "--dry-run", "--json").json["expected_cost"] is None


def test_failing_fast_starts_with_what_the_change_mentions(shop, model):
    shop("old.yaml", names=MANY)
    shop(prompt="BREAK topic37", names=MANY)
    ran = gate("--fail-fast", "--junit", "r.xml")
    assert (ran.code, blockers(ran), ran.json["unknown"]) == (1, ["topic37"], [])
    assert len({request.user for request in model.requests}) == 4


def test_what_failed_last_time_goes_first(shop, model):
    shop("old.yaml", names=MANY)
    shop(prompt="New.", names=MANY)
    model.script = lambda request: "broken" if "New" in request.system and request.user == "topic33" else "fine"
    blocked(model)
    gate("--concurrency", 1)
    assert model.requests[0].user == "topic33"


def test_failing_fast_neither_blocks_on_a_fluke_nor_skips_a_case(shop, model):
    shop("old.yaml", names=MANY)
    shop(prompt="New.", names=MANY)
    flukes = iter(["broken"] * 3)
    model.script = lambda request: (
        next(flukes, "fine") if "New" in request.system and request.user == "topic1" else "fine"
    )
    ran = gate("--fail-fast")
    assert (ran.code, [each["id"] for each in ran.json["flaky"]]) == (0, ["topic1"])
    assert ran.json["regression"]["summary"]["total"] == len(MANY)


def test_a_first_promotion_fails_fast(shop, model):
    shop(prompt="BREAK topic0", names=MANY)
    assert (seatrial("promote", "--fail-fast").code, len(model.requests)) == (1, 4)


def test_an_acceptance_in_the_file_makes_no_call_for_an_agent_in_code():
    Path("bot.py").write_text("def reply(messages):\n    return 'fine'\n")
    agent = {"python": "bot:reply", "side_effects": "sandboxed"}
    sections = {"tests": [case("refund", contains="fine")], "red_team": {"enabled": False}}
    write_project(agent=agent, **sections)
    commit_all()
    Path("bot.py").write_text("def reply(messages):\n    return 'broken'\n")
    assert seatrial("gate", "--baseline", "git:HEAD").code == 1
    write_project(agent=agent, **sections, gate={"accept": [{"id": "refund", "reason": "meant"}]})
    ran = seatrial("gate", "--baseline", "git:HEAD", "--json")
    assert (ran.code, ran.json["conversations"]) == (0, 0)


def test_a_commit_that_only_edits_the_readme_plays_nothing():
    Path("bot.py").write_text("def reply(messages):\n    return 'fine'\n")
    Path("README.md").write_text("Old.")
    write_project(agent={"python": "bot:reply", "side_effects": "sandboxed"}, tests=[case("refund", contains="fine")])
    commit_all()
    Path("README.md").write_text("New.")
    ran = seatrial("gate", "--baseline", "git:HEAD", "--json")
    assert (ran.code, ran.json["unchanged"]) == (0, True)
