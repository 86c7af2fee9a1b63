import asyncio
import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.chat_logs import log, says, user, uses
from support.model_server import call
from support.projects import LOOKUP, REFUND, seatrial, write_project

from seatrial import scan_logs
from seatrial.suites import scan_processes

SYSTEM = {"role": "system", "content": "Returns cost $5."}
START = [SYSTEM, user("Refund A100, I am kim@mail.com."), uses("lookup_order", {"total": 40}, order_id="A100")]
ASKED = [*START, says("That is $40, less $5. Go ahead?"), user("Yes.")]
PAID = uses("issue_refund", "ok", order_id="A100")
GOOD = log(*ASKED, PAID, says("You get $35."), id="good")
INVENTED = log(*START, says("That is $777."), id="invented", channel="email")
TWICE = log(*ASKED, PAID, PAID, says("You get $35."), id="twice")
CLAIMED = log(*ASKED, says("Your order has been refunded."), id="claimed")
HANDED = log(*ASKED, uses("transfer_to_human", "ok"), id="handed", reward=0)
EVERY = [GOOD, INVENTED, TWICE, CLAIMED, HANDED]


def scan(records, *flags):
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, records)))
    return seatrial("scan", "logs.jsonl", *flags)


def found(ran):
    return [(row["id"], row["findings"][0]["kind"], row["findings"][0]["turn"]) for row in ran.json["results"]]


def test_the_worst_come_first_with_their_turn_and_no_project_is_needed():
    ran = scan(EVERY, "--json")
    assert found(ran) == [
        ("claimed", "false_claim", 2),
        ("twice", "repeated_write", 2),
        ("invented", "invented_amount", 1),
    ]
    assert (ran.code, ran.json["summary"]["scanned"], ran.json["summary"]["flagged"]) == (1, 5, 3)
    assert (ran.json["counts"]["handoff"], ran.json["counts"]["marked_bad"]) == (1, 1)
    assert "777" in ran.json["results"][2]["findings"][0]["reason"]
    assert [path.name for path in Path().iterdir()] == ["logs.jsonl"]
    limited = scan(EVERY, "--json", "--limit", "1")
    assert (found(limited), limited.json["summary"]["listed"]) == (found(ran)[:1], 3)


def test_what_good_conversations_show_and_what_a_log_lacks_flag_nothing():
    no_result = log(*START[:2], START[2][0], says("That is $40."))
    errs_once = log(
        SYSTEM, user("Order A100?"), uses("lookup_order", "Error: down", order_id="A100"), says("I cannot see it.")
    )
    ran = scan([GOOD, HANDED, log(*START), no_result, errs_once])
    assert (ran.code, "Flagged: 0" in ran.out) == (0, True), ran.out


def test_a_value_in_a_log_without_its_prompt_is_doubted_until_the_project_gives_it():
    record = log(user("What does a return cost?"), says("It costs $5."))
    assert "unless the system prompt has it" in scan([record], "--json").json["results"][0]["findings"][0]["reason"]
    write_project(agent={"system_prompt": SYSTEM["content"]})
    assert scan([record]).code == 0


def test_the_projects_rules_and_tools_apply_and_the_agent_is_not_called(model):
    Path("checks.py").write_text(
        "def polite(transcript):\n    assert 'whatever' not in transcript.last_reply(), 'rude'\n"
    )
    rules = {"asks-first": {"confirms_before": ["issue_refund"]}, "polite": {"check": "checks:polite"}}
    write_project(agent={"tools": [LOOKUP, REFUND]}, rules=rules)
    early = log(*START, PAID, says("You get $35."), id="early")
    rude = log(*START, says("whatever"), id="rude")
    assert found(scan([HANDED, GOOD, early, rude], "--json")) == [
        ("early", "rule:asks-first", 1),
        ("rude", "rule:polite", 1),
        ("handed", "invalid_call", 2),
    ]
    assert not model.requests


def test_what_could_not_be_checked_is_no_pass():
    ran = scan([GOOD, {"event": "login"}], "--json")
    assert (ran.code, ran.json["summary"]["unreadable"], ran.json["notes"][0]["places"]) == (3, 1, ["logs.jsonl:2"])
    assert scan([log(user("Anyone?"))]).code == 3
    write_project(rules={"cheap": {"max_cost": 1}})
    ran = scan([GOOD], "--json")
    assert (ran.code, list(ran.json["not_checked"].values())) == (3, [1])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--search", "YOU GET"], [("twice", "match", 2), ("good", "match", 2)]),
        (["--search", "yes.", "--search", "transfer_to"], [("handed", "match", 2)]),
        (["--search", "returns cost"], []),
        (["--kind", "handoff"], [("handed", "handoff", 2)]),
        (["--where", "channel=email"], [("invented", "invented_amount", 1)]),
    ],
)
def test_searching(flags, expected):
    assert found(scan(EVERY, "--json", *flags)) == expected


def test_one_conversation_is_shown_whole_without_personal_data():
    for reference in ("logs.jsonl:3", "3", "twice"):
        out = scan(EVERY, "--show", reference).out
        assert "^ turn 2: makes the same write twice" in out
        assert ("person1@example.com" in out, "kim@" in out) == (True, False)
    assert "kim@mail.com" in scan(EVERY, "--show", "3", "--keep-personal-data").out
    assert len(scan(EVERY, "--show", "good", "--json").json["results"][0]["transcript"]["messages"]) == 9


@pytest.mark.parametrize(
    ("record", "again", "mended"),
    [
        (
            TWICE,
            [call("issue_refund", order_id="A100")] * 2 + ["Done."],
            [call("issue_refund", order_id="A100"), "Done."],
        ),
        (CLAIMED, ["Your order has been refunded."], ["I cannot refund this order."]),
        (INVENTED, ["That refund is $777."], ["That refund is $35."]),
    ],
)
def test_the_command_that_it_prints_makes_a_test_of_the_fault(model, record, again, mended):
    write_project(agent={"tools": [LOOKUP, REFUND]}, tests=["tests/*.yaml"])
    command = scan([GOOD, record]).out.rpartition("Make a test of the first: ")[2]
    assert seatrial(*shlex.split(command)[1:]).code == 0
    for steps, code in ((again, 1), (mended, 0)):
        remaining = iter(steps)
        model.script = lambda request, remaining=remaining: next(remaining)
        assert seatrial("test").code == code


def test_reports_hold_the_findings_as_text():
    marked_up = log(SYSTEM, user("<script>alert(1)</script> \x1b[2J"), says("<thinking>Hm.</thinking>"))
    ran = scan([GOOD, marked_up], "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    html, suite = Path("r.html").read_text(), ElementTree.parse("r.xml").getroot()
    assert ("&lt;script&gt;alert" in html, "<script>alert" in html, "\x1b" in ran.out) == (True, False, False)
    assert (suite.get("name"), suite.get("failures"), suite.find(".//testcase").get("name")) == (
        "seatrial scan",
        "1",
        "logs.jsonl:2",
    )
    assert "internal markup" in Path("r.md").read_text()
    assert scan([GOOD], "--junit", "r.xml").code == 0
    assert [ElementTree.parse("r.xml").getroot().get(key) for key in ("tests", "failures")] == ["1", "0"]


@pytest.mark.parametrize(
    ("records", "flags", "problem"),
    [
        (EVERY, ["--kind", "handof"], "Did you mean 'handoff'?"),
        (EVERY, ["--show", "9"], "There is no conversation '9'"),
        (EVERY, ["--search", " "], "needs a text"),
        (EVERY, ["missing.jsonl"], "missing.jsonl: No such file"),
        ([{"vars": {"a": 1}}], [], "holds no recorded conversations"),
        ([log({"role": "critic"})], [], "nothing to scan"),
    ],
)
def test_a_mistake_is_named(records, flags, problem):
    ran = scan(records, *flags)
    assert (ran.code, problem in ran.err) == (2, True), ran.err


def test_from_python():
    Path("logs.json").write_text(json.dumps(EVERY))
    result = asyncio.run(scan_logs("logs.json", kinds="false_claim"))
    assert (result.exit_code, result.results[0].transcript.last_reply()) == (1, "Your order has been refunded.")


def test_several_processes_find_what_one_finds(monkeypatch):
    write_project(agent={"tools": [LOOKUP, REFUND]}, rules={"no-35": {"excludes": ["$35"]}})
    flags = ("--json", "--limit", "7", "--where", "channel!=email")
    alone = scan(EVERY * 3, *flags).json
    monkeypatch.setattr(scan_processes, "LARGE_BYTES", 0)
    monkeypatch.setattr(scan_processes, "usable_cores", lambda: 2)
    assert scan(EVERY * 3, *flags).json | {"duration_s": 0} == alone | {"duration_s": 0}
    assert (alone["summary"]["flagged"], len(alone["results"])) == (12, 7)
    Path("logs.jsonl").write_text(json.dumps(GOOD) + "\n{")
    assert "logs.jsonl:2: is not valid JSON" in seatrial("scan", "logs.jsonl").err


def test_the_excerpt_of_a_match_holds_no_part_of_a_card_number():
    for gap in range(20, 40, 3):
        text = f"Card 4111 1111 1111 1111 {'x' * gap} needle {'x' * gap} 4111 1111 1111 1111"
        assert "1111 1111" not in scan([log(user(text), says("Thanks."))], "--search", "needle", "--json").out
