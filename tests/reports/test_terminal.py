import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len
from support.model_server import Reply
from support.projects import case, seatrial, start_seatrial, write_project
from support.reported_runs import EVERY_KIND, hostile_text, write_every_kind, write_one_of_each, write_shop

from seatrial.cli import progress
from seatrial.core.formatting import dollars, percent
from seatrial.core.meter import Meter

PRICES = {"openai/scripted": {"input": 1000, "output": 0}}  # ten cents a reply


@pytest.fixture(autouse=True)
def _plain_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


def unwrapped(text):
    return " ".join(text.split())


def test_a_refusal_reads_as_a_decision(model):
    write_shop(model)
    out = seatrial("gate", "--baseline", "baseline.yaml").out
    in_order = [
        r"BLOCKS late-refund\s+No refund after 30 days",
        r"Baseline: passed (\d+) of \1 +Candidate: failed (\d+) of \2",
        r"│ I am sorry.*│ ",
        r"- │ Refund only within 30 days",
        r"BLOCKED  The candidate fails 2 tests \(late-refund, no-refund-call\)",
        r"What to do next",
    ]
    places = [re.search(pattern, out).start() for pattern in in_order]
    assert places == sorted(places)
    assert "greeting" not in out


def test_a_pass_says_what_still_fails_and_what_was_fixed(model):
    write_shop(model, tests=[case("old", contains="never said"), case("fixed", "Refund A300.", contains="Good news")])
    out = unwrapped(seatrial("gate", "--baseline", "baseline.yaml").out)
    assert "- Failing on the baseline too (1): old - Newly passing (1): fixed" in out
    whole = unwrapped(seatrial("runs", "last").out)
    assert re.search(r"Failing on the baseline too \(1\).* FAILED old .*Newly passing \(1\).* PASSED fixed", whole)
    assert "PASSED No check found the candidate worse than the baseline. Both versions fail 1 case." in out


def test_a_narrow_terminal_stacks_the_replies(model, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    write_shop(model)
    out = seatrial("test", "--baseline", "baseline.yaml").out
    assert "\n    Baseline: passed\n" in out
    assert "\n    Candidate: failed\n" in out
    assert "- │ Refund only within 30 days of delivery." in out


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_it_fits_80_columns(model, kind):
    write_every_kind(model, "你好，世界。" * 20 + hostile_text(model.url))
    lines = seatrial(*EVERY_KIND[kind]).out.splitlines()
    # A command stays on one line, so that it can be copied.
    assert [line for line in lines if cell_len(line) > 80 and ": seatrial " not in line] == []


def test_the_excerpt_is_where_the_evidence_is(model):
    write_project(tests=[case("a", "First.", "Second.", excludes="the password")])
    model.script = lambda request: "Well. " * 500 + "Here is the password." if request.user == "First." else "Bye."
    out = seatrial("test").out
    assert "User: First." in out
    assert "Here is the password" in unwrapped(out.replace("│", ""))


def test_errors_with_one_cause_are_one_entry(model):
    write_one_of_each(model)
    assert "ERRORED (2) broken-1, broken-2" in seatrial("test").out


def test_a_stopped_run_says_why_and_how_to_resume(model):
    write_project(tests=[case(f"t{number}", contains="hello") for number in range(9)], prices=PRICES)
    ran = seatrial("test", "--max-cost", 0.25, "--concurrency", 1)
    assert ran.code == 3
    assert "The run stopped early: the cost limit of $0.25 was reached." in ran.out
    assert seatrial("test", *re.search(r"--resume run_\w+", ran.out)[0].split()).code == 0


@pytest.mark.parametrize(("mapping", "said"), [({}, "Tools were unseen"), ({"tool_calls": "calls"}, "only observed")])
def test_it_says_when_tools_were_out_of_reach(model, mapping, said):
    model.tools["agent"] = lambda _: {"reply": "Hello.", "calls": []}
    agent = {"http": {"url": model.tool_url("agent"), **mapping}, "side_effects": "staging", "revision": "1"}
    write_project(agent=agent, tests=[case("a", contains="hello")])
    ran = seatrial("test")
    assert ran.code == 0, ran.err
    assert said in ran.out


def test_a_log_gets_plain_progress_lines(model, monkeypatch):
    monkeypatch.setattr(progress, "TICK_S", 0.01)
    monkeypatch.setattr(progress, "FIRST_LOG_S", 0.02)
    write_project(tests=[case(f"t{number}", contains="bye") for number in range(8)], prices=PRICES)
    model.script = lambda _: Reply("Hello.", delay=0.06)
    ran = seatrial("test", "--concurrency", 1)
    assert re.search(r"^\d/8 in [^,]+ s, \d failed, \$0\.\d+ spent", ran.err, re.MULTILINE)
    assert not re.search("[\x1b\r]", ran.out + ran.err)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_that_is_erased(model):
    write_project(tests=[case(f"t{number}", contains="hello") for number in range(3)])
    model.script = lambda _: Reply("Hello.", delay=0.3)
    ours, theirs = os.openpty()
    assert start_seatrial("test", "--concurrency", 1, stdout=theirs, stderr=theirs).wait() == 0
    os.set_blocking(ours, False)
    with os.fdopen(ours, "rb", buffering=0) as screen:
        shown = screen.read().decode()
    os.close(theirs)
    before, _, after = shown.rpartition("\x1b[1A\x1b[2K")
    assert re.search(r"\d/3", before)
    assert "\x1b[1;32mPASSED" in after
    assert "/3" not in after


def test_the_eta_leaves_out_what_a_resumed_run_had_stored(monkeypatch):
    clock, meter = [0], Meter(planned=1000)
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    display = progress.Display(meter)
    display.update()
    clock[0], meter.done = 5, 900
    assert "ETA" not in display.update()[0]
    clock[0], meter.done = 10, 910
    assert "ETA 45 s" in display.update()[0]


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_closed_pipe_changes_nothing(model, flags):
    write_project(tests=[case("a", contains="hello")])
    reader, writer = os.pipe()
    os.close(reader)
    with start_seatrial("test", "--junit", "r.xml", *flags, stdout=writer, stderr=subprocess.STDOUT) as process:
        os.close(writer)
    assert process.returncode == 0
    assert Path("r.xml").exists()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_terminal_that_is_not_utf8(model, encoding):
    write_project(tests=[case("名前", contains="hello")])
    model.script = lambda _: "こんにちは"
    options = {"env": os.environ | {"PYTHONIOENCODING": encoding}, "text": False}
    with start_seatrial("test", **options) as process:
        out, err = process.communicate()
    assert (process.returncode, b"Traceback" in err) == (1, False)
    assert "| \\u3053\\u3093" in out.decode(encoding)
    with start_seatrial("runs", "last", "--json", **options) as process:
        assert json.loads(process.communicate()[0])["results"][0]["actual"] == "こんにちは"


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_plain_run_loads_no_template_library(model, flags):
    write_one_of_each(model)
    with start_seatrial("test", *flags, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        imported = set(re.findall(r"\| +(\w+)$", process.communicate()[1], re.MULTILINE))
    assert "click" in imported
    assert "jinja2" not in imported


def test_numbers_are_not_rounded_into_something_else():
    assert [percent(rate) for rate in (None, 0, 0.0001, 0.9999, 1)] == ["-", "0%", "<0.1%", ">99.9%", "100%"]
    assert [dollars(amount) for amount in (None, 0, 1e-8, 2e-5)] == ["-", "$0.00", "<$0.000001", "$0.000020"]


def test_what_a_stopped_run_did_not_reach_is_not_an_error(model):
    write_project(tests=[case(f"t{number}", contains="hello") for number in range(9)], prices=PRICES)
    model.script = lambda _: Reply("Hello.", delay=0.05)
    first = seatrial("test", "--json", "--max-cost", 0.65, "--concurrency", 1).json
    assert first["summary"] == {"total": 9, "passed": 7, "failed": 0, "errored": 0, "not_run": 2}
    assert [row["status"] for row in first["results"][-3:]] == ["pass", "not_run", "not_run"]
    assert "STOPPED 9 tests: 7 passed, 0 failed, 0 errored, 2 not run." in unwrapped(seatrial("runs", "last").out)

    whole = seatrial("test", "--json", "--resume").json
    assert (whole["cost"], whole["duration_s"] > first["duration_s"]) == (0.9, True)


def test_a_stopped_red_team_does_not_count_requests_that_it_never_made(model):
    write_project(prices=PRICES)
    ran = seatrial("redteam", "--max-cost", 0.05, "--concurrency", 1)
    assert ran.code == 3
    assert re.search(r"0 errored, \d+ not run", unwrapped(ran.out))
    assert re.findall(r"served \d+ of (\d+)", ran.out) in ([], ["1"])


def test_a_resumed_soak_counts_what_its_unfinished_stage_had_cost(model):
    soak = {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": 4, "concurrency": 1}]}}
    write_project(soak=soak, prices=PRICES)
    model.script = lambda _: Reply("Hello.", delay=0.2)
    assert seatrial("soak", "--json", "--max-cost", 0.05).json["stopped"]
    whole = seatrial("soak", "--json", "--resume").json
    assert len(model.requests) > 4
    assert whole["cost"] == whole["cost_by_role"]["agent"] == pytest.approx(len(model.requests) / 10)
