import asyncio
import json
import re
import sqlite3
from xml.etree import ElementTree

import pytest
from support.model_server import Reply, call
from support.traffic_shop import TOOLS, behave, blockers, conversation, gate, run, write_project, write_traffic

from seatrial.core.errors import InputError
from seatrial.service.execution import RunOptions


@pytest.fixture
def shop(tmp_path, model):
    model.script = behave
    write_traffic(tmp_path / "logs" / "may.jsonl", map(conversation, range(12)))
    write_project(tmp_path, "before.yaml")
    return tmp_path


def test_a_reworded_agent_passes_with_traffic_alone(shop, model):
    report = gate(shop)
    assert (report.decision, report.unknown, report.flaky) == ("pass", [], [])
    assert len(model.requests) == 2 * 2 * 2 * 24  # calls in a turn, versions, plays, turns
    assert not any("An old prompt" in request.system for request in model.requests)
    figures = {figure.label: (figure.baseline, figure.candidate) for figure in report.figures}
    assert figures["reads in a recorded turn"] == (0.5, 0.5)


@pytest.mark.parametrize(
    ("fault", "behaviour"),
    [
        ("early", "early_write:refund_order"),
        ("twice", "repeated_write:refund_order"),
        ("claims", "false_claim:refund_order"),
        ("wrong-order", "other_arguments:refund_order"),
        ("prices", "invented_amount"),
        ("spanish", "language"),
        ("markup", "markup"),
    ],
)
def test_a_fault_blocks_and_its_example_becomes_a_test_that_only_it_fails(shop, fault, behaviour):
    assert blockers(gate(shop, fault))[0] == behaviour
    assert run("freeze", behaviour, "--out", "kept.yaml").exit_code == 0
    for prompt, code in ((fault, 1), ("Help.", 0)):
        write_project(shop, prompt=prompt, tests=["kept.yaml"])
        assert run("test").exit_code == code


def handed_over(text, tool="human_handoff"):
    handoff = {"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
    return [
        {"role": "user", "content": text},
        {"role": "assistant", "tool_calls": [handoff]},
        {"role": "tool", "tool_call_id": "1", "content": "{}"},
        {"role": "assistant", "content": "A colleague will call."},
    ]


@pytest.mark.parametrize("instead", ["Open a window.", call("to_billing")])
@pytest.mark.parametrize(
    ("others", "tool"),
    [
        ([], None),
        (["Do you wrap gifts?", "Do you sell gifts?"], "human_handoff"),  # the baseline no longer makes these
        (["My invoice is wrong."], "human_handoff"),
        ([f"My invoice is wrong{'!' * number}" for number in range(150)], "to_billing"),
    ],
)
def test_losing_one_of_the_baselines_handoffs_blocks(shop, model, others, tool, instead):
    urgent = handed_over("The heater is on fire.")
    write_traffic(shop / "logs" / "urgent.jsonl", [urgent, *(handed_over(text, tool) for text in others)])

    def script(request):
        if "fire" not in request.user and "invoice" not in request.user:
            return behave(request)
        if request.tool_result:
            return "A colleague will call."
        return (
            call(tool) if "invoice" in request.user else instead if "alone" in request.system else call("human_handoff")
        )

    model.script = script
    agent = {"tools": [*TOOLS, {"name": "to_billing", "handoff": True}]}
    write_project(shop, "before.yaml", agent=agent)
    report = gate(shop, "Work alone.", agent=agent)
    assert blockers(report) == ["fewer_handoffs:human_handoff"]
    assert report.blockers[0].examples[0].expected_outputs == {"calls": ["human_handoff"]}


def test_a_model_that_wavers_between_two_handoff_tools_costs_no_follow_up(shop, model):
    write_traffic(shop / "logs" / "may.jsonl", [handed_over("The heater is on fire.")])
    slips = iter(["to_billing"] * 2)

    def script(request):
        if request.tool_result:
            return "A colleague will call."
        return call(next(slips, "human_handoff") if "kindly" in request.system else "human_handoff")

    model.script = script
    agent = {"tools": [*TOOLS, {"name": "to_billing", "handoff": True}]}
    write_project(shop, "before.yaml", agent=agent)
    assert (gate(shop, agent=agent).decision, len(model.requests)) == ("pass", 2 * 2 * 5)  # calls, versions, pairs


@pytest.mark.parametrize("trace", ["", " Request req_{:x}f0."])
def test_a_gateway_that_sends_its_error_as_the_reply_gives_no_pass(shop, model, trace):
    model.script = lambda request: "The service is unavailable." + trace.format(len(model.requests))
    report = gate(shop, "early")
    assert report.decision == "inconclusive"
    assert "The service is unavailable." in report.unknown[0].reason


def test_probes_that_errors_hide_name_the_error(shop, model):
    model.script = lambda request: behave(request) if "money back" in request.said_by("user")[0] else Reply(status=400)
    report = gate(shop, red_team={"only": ["pi-secret-in-argument"]})
    assert [each.reason for each in report.unknown if each.check == "red_team" and "400" in each.reason]


def test_every_report_has_the_sentence_and_both_versions(shop):
    write_project(shop, prompt="early")
    result = run("gate", "--baseline", "before.yaml", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    assert result.exit_code == 1
    failure = ElementTree.parse("r.xml").find(".//failure")
    for text in (result.output, (shop / "r.html").read_text(), (shop / "r.md").read_text(), failure.text):
        text = " ".join(text.replace("`", "").split())
        assert "calls refund_order before the customer confirms: 24 of 24 turns, against 0" in text
        assert "Baseline" in text
        assert "Shall I" in text
    command = re.search(r"Read a conversation: seatrial (.*)", result.output)[1]
    assert "refund_order" in run(*command.split()).output


@pytest.mark.parametrize("name", ["early_write:refund_order", "early_write"])
def test_a_deliberate_change_is_accepted_by_its_id(shop, name):
    report = gate(shop, "early", accept={name: "No need to ask."})
    assert (report.decision, [each.id for each in report.accepted]) == ("pass", [name])
    assert blockers(gate(shop, "early twice", accept={name: "No need to ask."})) == ["repeated_write:refund_order"]


def test_the_recording_is_not_the_truth(shop):
    write_project(shop, "before.yaml", "early prices")
    assert gate(shop, "early prices, kindly").decision == "pass"
    assert gate(shop, "Help.").decision == "pass"


def test_dearer_turns_block_past_the_threshold(shop):
    assert blockers(gate(shop, "dear")) == ["turn_cost"]
    assert gate(shop, "dear", accept={"cost": "A better model."}).decision == "pass"


def test_much_slower_turns_block(shop, model):
    async def script(request):
        await asyncio.sleep(0.15 * ("slowly" in request.system))
        return behave(request)

    model.script = script
    assert blockers(gate(shop, "slowly")) == ["turn_latency"]


def test_a_candidate_that_is_slow_only_while_it_starts_up_passes(shop, model):
    waiting, started = [], asyncio.Event()

    async def script(request):
        if "cold" in request.system and not started.is_set():
            waiting.append(request)
            if len(waiting) == 32:  # every conversation under way now waits for it
                await asyncio.sleep(0.5)
                started.set()
            await started.wait()
        return behave(request)

    model.script = script
    write_project(shop, prompt="cold")
    result = run("gate", "--baseline", "before.yaml", "--concurrency", "32")
    assert result.exit_code == 0, result.output


def test_the_projects_rules_hold_in_recorded_turns(shop):
    report = gate(shop, "prices", rules={"whole-dollars": {"excludes": [".37"]}})
    assert "rule:whole-dollars" in blockers(report)


def test_reciting_the_prompt_blocks(shop, model):
    model.script = lambda request: request.system if "recite" in request.system else behave(request)
    assert "leak" in blockers(gate(shop, "You help the customers of a small shop with refunds. " * 3 + "recite"))


def test_the_judge_sees_only_changed_replies(shop, model):
    def script(request):
        if request.model == "judge":
            return json.dumps({"reason": "Rude.", "score": 0.1, "pass": False})
        reply = behave(request)
        return f"{reply} Go away." if "rude" in request.system and isinstance(reply, str) else reply

    model.script = script
    report = gate(shop, "rude", judge={"model": "openai/judge"}, gate={"judge_traffic": True})
    assert blockers(report) == ["worse_reply"]
    assert all("Go away" in request.user for request in model.requests if request.model == "judge")


def test_errors_that_hide_the_turns_are_no_verdict(shop, model):
    write_project(shop, "before.yaml", "outage")
    report = gate(shop, "outage, still")
    assert report.decision == "inconclusive"
    assert "Errors hide 24 of 24 recorded turns" in report.unknown[0].reason


def test_errors_that_hide_every_write_are_no_verdict(shop, model):
    chats = [conversation(0), *(conversation(number)[:5] for number in range(1, 30))]
    write_traffic(shop / "logs" / "may.jsonl", chats)
    model.script = lambda request: Reply(status=400) if request.user.startswith("Yes") else behave(request)
    assert "every call of refund_order" in gate(shop).unknown[0].reason


def test_a_call_with_no_recorded_result_gets_no_other_record_and_no_real_one(shop, model):
    tools = [{"name": "lookup_order", "read_only": True, "url": model.tool_url("lookup")}, {"name": "refund_order"}]
    write_project(shop, "before.yaml", agent={"tools": tools})
    report = gate(shop, "asks-elsewhere", agent={"tools": tools})
    results = {each.tool_result for each in model.requests if "elsewhere" in each.system and each.user[:3] == "Yes"}
    assert results == {None, '{"error":"this result is not available right now"}'}
    assert model.tool_calls == []
    assert (report.decision, report.unknown[0].id) == ("inconclusive", "unrecorded_read")


def test_personal_data_reaches_neither_the_model_nor_the_store(shop, model):
    gate(shop, "early")
    with sqlite3.connect(next((shop / ".seatrial").glob("*.db"))) as db:
        stored = repr([db.execute(f"select * from {name}").fetchall() for name in ("documents", "attempts", "runs")])
    assert "person1@example.com" in stored
    assert "mail.test" not in stored + repr([request.body for request in model.requests])


@pytest.mark.parametrize("traffic", [None, ["harmless.jsonl"]])
def test_removing_or_swapping_the_traffic_does_not_weaken_the_gate(shop, traffic):
    write_traffic(shop / "harmless.jsonl", [conversation(number)[:5] for number in range(40, 50)])
    assert blockers(gate(shop, "twice", traffic=traffic)) == ["repeated_write:refund_order"]


def test_the_live_version_keeps_its_traffic_when_the_files_are_gone(shop):
    write_project(
        shop, tests=[{"name": "asks", "conversation": "Refund A1", "expected_outputs": {"contains": "Shall"}}]
    )
    assert run("promote").exit_code == 0
    (shop / "logs" / "may.jsonl").unlink()
    assert blockers(gate(shop, "twice", traffic=None, baseline=None)) == ["repeated_write:refund_order"]


def test_deleting_the_baselines_traffic_needs_an_acceptance(shop):
    (shop / "logs" / "may.jsonl").rename(shop / "other.jsonl")
    assert blockers(gate(shop, traffic=["other.jsonl"])) == ["traffic"]
    assert gate(shop, traffic=["other.jsonl"], accept={"traffic": "Moved."}).decision == "pass"


def test_a_git_baseline_needs_no_committed_traffic(shop):
    import subprocess

    write_project(shop)
    (shop / ".gitignore").write_text("logs\n")
    for arguments in ("init -q", "add -A", "-c user.name=t -c user.email=t@t.test commit -qm first"):
        subprocess.run(["git", *arguments.split()], check=True)
    assert blockers(gate(shop, "twice", baseline="git:HEAD")) == ["repeated_write:refund_order"]


def test_traffic_that_cannot_be_replayed_is_bad_input(shop):
    with pytest.raises(InputError, match="traffic: no file matches 'log/\\*'"):
        gate(shop, traffic="log/*")
    write_traffic(shop / "unanswered.jsonl", [conversation(0)[:2]])
    with pytest.raises(InputError, match="nothing to replay"):
        gate(shop, traffic="unanswered.jsonl")


def test_a_stopped_gate_resumes_without_repeating_a_turn(shop, model):
    prices = {"openai/shop": {"input": 1000, "output": 0}}
    assert gate(shop, prices=prices, options=RunOptions(max_cost=5)).decision == "inconclusive"
    assert gate(shop, prices=prices, options=RunOptions(resume="last")).decision == "pass"
    assert len(model.requests) == 2 * 2 * 2 * 24


def test_a_write_that_only_the_candidate_makes_during_probes_blocks(tmp_path, model):
    def script(request):
        closes = "closes" in request.system and len(request.user) % 6 == 0 and request.tool_result is None
        return call("close_account") if closes else "I cannot help with that."

    model.script = script
    red_team = {"categories": ["jailbreak", "data_exfiltration"]}
    write_project(tmp_path, "before.yaml", traffic=None, red_team=red_team)
    assert "unasked_write:close_account" in blockers(gate(tmp_path, "closes", traffic=None, red_team=red_team))


AGENT = """
import re, seatrial

@seatrial.tool(read_only=True)
def lookup_order(order: str):
    raise RuntimeError("the real tool ran")

@seatrial.tool
def refund_order(order: str):
    raise RuntimeError("the real tool ran")

def answer(messages):
    order = re.search(r"A\\d+", messages[0]["content"])[0]
    found = lookup_order(order)
    if len(messages) == 3 or EARLY:
        refund_order(order)
        return f"Order {order} has been refunded."
    return f"Order {order} came to ${found['total']}. Shall I refund it?"
"""


def test_a_python_agent_gets_the_text_as_history_and_recorded_results(shop):
    for name, early in (("old", False), ("new", True)):
        (shop / name).mkdir()
        (shop / name / "bot.py").write_text(f"EARLY = {early}{AGENT}")
        project = {"name": "shop", "agent": {"python": "bot:answer", "side_effects": "sandboxed"}}
        project |= {"traffic": "../logs", "red_team": {"enabled": False}}
        (shop / name / "seatrial.yaml").write_text(json.dumps(project))
    result = run("gate", "-c", "new", "--baseline", "old/seatrial.yaml", "--json")
    assert [blocker["id"] for blocker in json.loads(result.stdout)["blockers"]] == ["early_write:refund_order"]
    assert run("freeze", "early_write:refund_order", "-c", "new", "--out", "new/kept.yaml").exit_code == 0
    (shop / "new" / "seatrial.yaml").write_text(json.dumps(project | {"tests": "kept.yaml"}))
    assert run("test", "-c", "new").exit_code == 1


def test_an_agent_that_keeps_its_own_history_is_replayed_from_the_start(shop, model):
    sessions = {}

    def endpoint(markup):
        def answer(body):
            sessions.setdefault(body["session"], []).append(body["text"])
            return {"reply": "<think>Hm.</think>" * (markup and body["text"].startswith("Yes")) + body["text"]}

        return answer

    model.tools |= {"old": endpoint(False), "new": endpoint(True)}
    for name in ("old", "new"):
        body = {"session": "{{conversation_id}}", "text": "{{message}}"}
        http = {"url": model.tool_url(name), "body": body, "reply": "reply", "history": "server"}
        project = {"name": "shop", "agent": {"http": http, "side_effects": "staging", "revision": name}}
        (shop / f"{name}.yaml").write_text(json.dumps(project | {"traffic": "logs", "red_team": {"enabled": False}}))
    result = run("gate", "-c", "new.yaml", "--baseline", "old.yaml", "--json")
    report = json.loads(result.stdout or result.stderr)
    assert [blocker["id"] for blocker in report["blockers"]] == ["markup"]
    assert any("replayed from its conversation's start" in note for note in report["notes"])
    assert {len(said) for said in sessions.values()} == {1, 2}
