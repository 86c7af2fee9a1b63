"""Agents in the user's own code, and behind HTTP."""

from pathlib import Path

import pytest

AGENT = """
import time

import seatrial


@seatrial.tool(read_only=True)
def lookup_order(order_id: str) -> str:
    time.sleep(3 if order_id == "slow" else 0)
    return "shipped"


def reply(messages):
    print("noise on standard output")
    try:
        lookup_order(messages[-1]["content"])
    except Exception:
        return "I could not look it up."
    return f"That was turn {len(messages) // 2 + 1}."
"""


@pytest.mark.parametrize("processes", [1, 2])
def test_a_python_agents_tools_are_timed_and_cut_off(soak, processes):
    Path("shop.py").write_text(AGENT)
    agent = {"python": "shop:reply", "side_effects": "sandboxed"}
    turns = ["A1", "slow", {"content": "A2", "expected_outputs": {"contains": "turn 3"}}]
    ran = soak((2, 2), turns=turns, agent=agent, tool_timeout_ms=700, processes=processes)
    stage = ran.json["stages"][0]
    assert (ran.code, stage["turns"], stage["tool_calls"], stage["tool_timeouts"]) == (1, 6, 6, 2)
    assert 690 <= stage["tool_ms"]["max"] < 3000
    assert (stage["assertions"]["pass_rate"], stage["cost_per_conversation"]) == (1, None)


def http_agent(model, **fields):
    model.tools["agent"] = lambda body: {"reply": "Hello."}
    return {"http": {"url": model.tool_url("agent"), **fields}, "side_effects": "staging", "revision": "1"}


def test_an_http_agent_whose_tools_are_unseen_has_no_containment(model, soak):
    ran = soak((4, 2), turns=["a", "b"], agent=http_agent(model, history="server"))
    stage = ran.json["stages"][0]
    assert (ran.code, stage["ttft_ms"]["count"], stage["containment_share"]) == (0, 8, None)
    assert len({body["conversation_id"] for _, body in model.tool_calls}) == 4


def test_an_assertion_that_cannot_be_checked_is_no_pass(model, soak):
    ran = soak((2, 1), turns=[{"content": "a", "expected_outputs": {"never_calls": "refund"}}], agent=http_agent(model))
    assert (ran.code, ran.json["stages"][0]["assertions"]["pass_rate"]) == (3, None)


def test_history_is_refused_for_an_agent_that_keeps_its_own(model, soak):
    turns = ["a", {"role": "assistant", "content": "b"}, "c"]
    ran = soak((1, 1), turns=turns, agent=http_agent(model, history="server"))
    assert (ran.code, model.tool_calls) == (2, [])
    assert "keeps its own history" in ran.err
