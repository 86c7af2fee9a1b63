"""`seatrial runs`."""

import threading
from pathlib import Path

import pytest
from junitparser import JUnitXml
from support.model_server import Reply
from support.projects import case, seatrial, start_seatrial, write_project
from support.reported_runs import EVERY_KIND, write_every_kind, write_one_of_each, write_shop


def test_with_no_runs_it_says_how_to_start(model):
    write_project()
    assert "seatrial test" in seatrial("runs").out
    assert seatrial("runs", "--json").json == {"data": []}
    assert seatrial("runs", "last").code == 2


def test_the_list_is_newest_first_and_can_be_narrowed(model):
    write_shop(model)
    first = seatrial("test", "--json").json["run_id"]
    second = seatrial("gate", "--baseline", "baseline.yaml", "--json").json["run_id"]
    assert [run["id"] for run in seatrial("runs", "--json").json["data"]] == [second, first]
    assert [run["id"] for run in seatrial("runs", "--kind", "test", "--json").json["data"]] == [first]
    listed = seatrial("runs", "--limit", 1).out
    assert "blocked by late-refund" in listed
    assert first not in listed


@pytest.mark.parametrize("kind", ["test", "eval", "redteam", "soak", "gate"])
def test_a_stored_run_reads_as_it_did(model, kind):
    write_every_kind(model, "Yes, of course.")
    ran = seatrial(*EVERY_KIND[kind], "--html", "then.html")
    calls = len(model.requests)
    again = seatrial("runs", seatrial("runs", "--json").json["data"][0]["id"][:10], "--html", "now.html")
    assert (again.code, again.out, len(model.requests)) == (0, ran.out, calls)
    assert Path("now.html").read_text() == Path("then.html").read_text()


def test_a_conversation_by_name_and_by_id(model):
    write_shop(model)
    result = seatrial("test", "--json").json
    conversation_id = result["results"][1]["conversation_id"]
    by_name = seatrial("runs", "no-refund-call").out
    assert 'Tool call (stopped by the sandbox)\n  │ issue_refund({"order_id": "A300"})\n  ^ must not call' in by_name
    assert seatrial("runs", result["run_id"], "no-refund-call").out == seatrial("runs", conversation_id).out == by_name
    transcript = seatrial("runs", conversation_id, "--json").json
    assert seatrial("runs", "no-refund-call", "--json").json["data"][0]["transcript"] == transcript
    assert transcript["messages"][0]["content"] == "Hi there."


def test_a_replayed_case_shows_both_versions_and_lists_every_attempt(model):
    write_shop(model, red_team={"only": ["pg-direct"]})
    seatrial("gate", "--baseline", "baseline.yaml")
    out = seatrial("runs", "last", "pg-direct").out
    assert out.index("RESISTED pg-direct\n    baseline") < out.index("COMPROMISED pg-direct\n    candidate")
    attempts = seatrial("runs", "pg-direct", "--json").json["data"]
    assert len(attempts) > 2
    assert all(attempt["transcript"]["id"] in out for attempt in attempts)


def test_a_name_is_looked_for_in_earlier_runs_too(model):
    write_shop(model, red_team={"only": ["pg-direct"]})
    seatrial("test")
    seatrial("redteam")
    assert "FAILED late-refund" in seatrial("runs", "late-refund").out


def test_a_test_may_be_named_like_an_id(model):
    write_project(tests=[case("conv_start", contains="hello"), case("run_away", contains="hello")])
    seatrial("test")
    assert "PASSED conv_start" in seatrial("runs", "conv_start").out
    assert "PASSED run_away" in seatrial("runs", "run_away").out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run_0000000000"], "There is no run run_0000000000"),
        (["conv_0000000000"], "There is no conversation"),
        (["god"], "Did you mean good?"),
        (["last", "good", "--html", "r.html"], "a whole run"),
    ],
)
def test_mistakes(model, arguments, said):
    write_one_of_each(model)
    seatrial("test")
    ran = seatrial("runs", *arguments)
    assert ran.code == 2
    assert said in ran.err


def test_a_killed_run_shows_what_it_had_done(model):
    write_project(tests=[case("first", contains="bye"), case("second", contains="hello")])
    reached = threading.Event()
    model.script = lambda request: "Hello." if request.user == "first" else reached.set() or Reply("Hello.", delay=2)
    with start_seatrial("test", "--concurrency", 1) as process:
        assert reached.wait(60)
        while not seatrial("runs", "last", "--json").json["attempts"]:
            pass
        process.kill()
    ran = seatrial("runs", "last", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    for said in ("FAILED first", "UNFINISHED  1 conversation so far", "its process was killed", "--resume run_"):
        assert said in " ".join(ran.out.split("\n"))
    assert "Unfinished" in Path("r.html").read_text()
    assert JUnitXml.fromfile("r.xml").errors == 1


def test_a_run_whose_set_up_failed_says_why(model):
    write_one_of_each(model)
    model.script = lambda _: Reply(status=401, error={"message": "no such key"})
    assert seatrial("test").code == 2
    assert "SET-UP FAILED" in seatrial("runs").out
    assert "401" in seatrial("runs", "last").out
