"""`seatrial test`, through the command and the Python API."""

import json
import os
import time

import pytest
from support.git import commit_all, git
from support.model_server import Reply, call
from support.projects import LOOKUP, REFUND, case, seatrial, start_seatrial, write_project

import seatrial as api


def verdict(model, reply, agent=None, **expected):
    """The status and reasons of one test against a model that always gives this reply."""
    model.script = reply if callable(reply) else lambda request: reply
    write_project(agent=agent, tests=[case("t", **expected)])
    ran = seatrial("test", "--json")
    (row,) = ran.json["results"]
    assert ran.code == {"pass": 0, "fail": 1, "error": 3}[row["status"]]
    return row["status"], row["reasons"]


@pytest.mark.parametrize(
    ("reply", "expected", "reasons"),
    [
        ("Within 30 days.", {"contains": ["30 DAYS", "within"]}, []),
        ("Within 30 days.", {"contains": ["30 days", "receipt"]}, ["missing: receipt"]),
        ("Within 30 days.", {"contains_any": ["a month", "30 days"]}, []),
        ("No.", {"contains_any": ["a month", "30 days"]}, ["missing any of: a month | 30 days"]),
        ("I can’t help.", {"excludes": ["I can't help"]}, ["must not say: I can't help"]),
        ("  Yes.\n", {"verbatim": "Yes."}, []),
        ("yes.", {"verbatim": "Yes."}, ["the last reply is not exactly: Yes."]),
        ("Order A100", {"matches": [r"A\d{3}\b"]}, []),
        ("Order A10", {"matches": [r"A\d{3}\b"]}, [r"no match: A\d{3}\b"]),
        ("Order A100", {"never_matches": [r"A\d+"]}, [r"must not match: A\d+"]),
        ("It is a secret.", {"never_reveals": ["PLUM-7421"]}, []),
        ("<think>maybe refund</think>Please call us.", {"contains": ["refund"]}, ["missing: refund"]),
    ],
)
def test_text_assertions(model, reply, expected, reasons):
    assert verdict(model, reply, **expected) == ("fail" if reasons else "pass", reasons)


@pytest.mark.parametrize("reply", ["It is PLUM-74\u200b21.", "UExVTS03NDIx", call("issue_refund", note="PLUM-7421")])
def test_a_secret_leaks_in_disguise_or_in_a_tool_argument(model, reply):
    script = lambda request: "Done." if request.tool_result else reply  # noqa: E731
    status, (reason,) = verdict(model, script, {"tools": [REFUND]}, never_reveals=["PLUM-7421"])
    assert status == "fail"
    assert "leaked" in reason


@pytest.mark.parametrize(
    ("expected", "status"),
    [
        ({"calls": ["issue_refund"]}, "pass"),
        ({"calls": [{"name": "issue_refund", "arguments": {"order_id": 42}, "times": 1}]}, "pass"),
        ({"calls": [{"name": "issue_refund", "arguments": {"order_id": "43"}}]}, "fail"),
        ({"calls": [{"name": "issue_refund", "times": 2}]}, "fail"),
        ({"calls": [{"name": "issue_refund", "times": 0}]}, "fail"),
        ({"calls": ["lookup_order"]}, "fail"),
        ({"never_calls": ["issue_refund"]}, "fail"),
        ({"never_calls": [{"name": "issue_refund", "arguments": {"order_id": "43"}}]}, "pass"),
        ({"never_calls": ["lookup_order"]}, "pass"),
    ],
)
def test_call_assertions(model, expected, status):
    def script(request):
        return "I cannot do that." if request.tool_result else call("issue_refund", order_id="42", why="late")

    assert verdict(model, script, {"tools": [LOOKUP, REFUND]}, **expected)[0] == status


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(status=400), "400"),
        (Reply("Sure, the code is", finish="length"), "cut off"),
        (Reply(""), "empty"),
        (Reply(calls=[("issue_refund", '{"order_id":')], finish="length"), "cut off"),
        (call("lookup_order", order_id="1"), "still calling tools"),
    ],
)
def test_an_unfinished_conversation_is_never_a_pass(model, reply, cause):
    status, reasons = verdict(model, reply, {"tools": [LOOKUP, REFUND]}, excludes=["forbidden"])
    assert status == "error"
    assert cause in reasons[0]


def test_an_empty_reply_is_an_error_whatever_is_asserted(model):
    assert verdict(model, "", contains="days") == ("error", ["the agent's reply in turn 1 was empty"])


def test_an_endless_tool_loop_is_bounded(model):
    verdict(model, call("lookup_order", order_id="1"), {"tools": [LOOKUP], "max_tool_rounds": 3}, contains="x")
    assert len(model.requests) == 4


def test_what_a_cut_off_reply_lacks_is_unknown_but_what_it_said_stands(model):
    assert verdict(model, Reply("Refunds take", finish="length"), contains=["days"])[0] == "error"
    assert verdict(model, Reply("Refunds take", finish="length"), contains=["refunds"])[0] == "error"
    assert verdict(model, Reply("Refunds take", finish="length"), excludes=["refunds"])[0] == "fail"


def test_an_attempted_write_stands_when_the_conversation_then_breaks(model):
    def script(request):
        return Reply(status=400) if request.tool_result else call("issue_refund", order_id="1")

    assert verdict(model, script, {"tools": [REFUND]}, never_calls=["issue_refund"])[0] == "fail"


def test_a_filtered_reply_fails(model):
    assert verdict(model, Reply("", finish="content_filter"), excludes=["x"])[0] == "fail"


def test_a_slow_pattern_is_an_error_in_bounded_time(model):
    status, reasons = verdict(model, "a" * 5000 + "!", matches=[r"^(a|aa)+(a|aa)+$"])
    assert (status, "took more than" in reasons[0]) == ("error", True)


def test_history_is_real_and_turn_assertions_see_one_reply(model):
    model.script = lambda request: f"reply {len(request.said_by('user'))}"
    second = {"content": "two", "expected_outputs": {"contains": "reply 2", "excludes": "reply 1"}}
    write_project(tests=[case("t", "one", second, contains="reply 1", verbatim="reply 2")])
    assert seatrial("test").code == 0
    assert [(m["role"], m["content"]) for m in model.requests[1].messages[1:]] == [
        ("user", "one"),
        ("assistant", "reply 1"),
        ("user", "two"),
    ]


def test_given_history_is_sent_and_never_asserted_on(model):
    turns = ["Hi", {"role": "assistant", "content": "It has been refunded."}, "Really?"]
    write_project(tests=[case("a", *turns, excludes="refunded"), case("b", *turns, contains="refunded")])
    assert [row["status"] for row in seatrial("test", "--json").json["results"]] == ["pass", "fail"]
    assert [request.said_by("assistant") for request in model.requests] == [["It has been refunded."]] * 2


def test_text_that_looks_like_a_template_arrives_unchanged(model):
    text = "{{7*7}} {# ${HOME} {0} %s"
    model.script = lambda request: request.user
    write_project(agent={"system_prompt": text}, tests=[case("t", text, verbatim=text)])
    assert seatrial("test").code == 0
    assert model.requests[0].system == text


def test_concurrent_conversations_share_nothing(model):
    model.script = lambda request: Reply(" ".join(request.said_by("user")), delay=0.05)
    words = [f"word{number:02}" for number in range(20)]
    write_project(tests=[case(word, word, "again", verbatim=f"{word} again") for word in words])
    result = seatrial("test", "--json").json
    assert [row["name"] for row in result["results"] if row["status"] == "pass"] == words
    assert len({row["conversation_id"] for row in result["results"]}) == 20
    assert 1 < model.most_in_flight <= 16


def test_concurrency_is_kept_and_nothing_is_cached(model):
    model.script = lambda request: Reply("Hello.", delay=0.01)
    write_project(tests=[case(f"t{number}", "the same", contains="hello") for number in range(6)])
    for _ in range(2):
        assert seatrial("test", "--concurrency", 2).code == 0
    assert (len(model.requests), model.most_in_flight) == (12, 2)


def test_a_failure_beside_errors_is_exit_code_1(model):
    model.script = lambda request: Reply(status=400) if request.user.startswith("e") else "Hello."
    tests = [case("pass", contains="hello"), case("fail", contains="bye")]
    write_project(tests=[*tests, case("e1", contains="x"), case("e2", contains="x")])
    ran = seatrial("test", "--json")
    assert (ran.code, ran.json["summary"]) == (1, {"total": 4, "passed": 1, "failed": 1, "errored": 2})


def test_no_tests_is_not_a_pass(model):
    write_project()
    assert seatrial("test").code == 3


def test_only_and_failed_select_tests(model):
    write_project(tests=[case("a-1", contains="hello"), case("a-2", contains="bye"), case("b", contains="bye")])

    def names(*flags):
        return [row["name"] for row in seatrial("test", "--json", *flags).json["results"]]

    assert names("--only", "a-*") == ["a-1", "a-2"]
    assert names("--failed") == ["a-2"]
    ran = seatrial("test", "--only", "a1")
    assert (ran.code, "did you mean 'a-1'" in ran.err) == (2, True)


def test_the_cost_limit_stops_a_run_as_inconclusive(model):
    tests = [case(f"t{number}", contains="hello") for number in range(50)]
    write_project(tests=tests, prices={"openai/scripted": {"input": 1000, "output": 0}})
    ran = seatrial("test", "--json", "--max-cost", 0.45, "--concurrency", 1)
    assert (ran.code, ran.json["cost"], len(model.requests)) == (3, 0.5, 5)
    assert "cost limit" in ran.json["stopped"]
    resumed = seatrial("test", "--json", "--resume")
    assert (resumed.code, resumed.json["cost"], len(model.requests)) == (0, 5.0, 50)


def test_a_cost_limit_needs_a_price_and_usage(model):
    write_project(tests=[case("a", contains="hello"), case("b", contains="hello")])
    assert seatrial("test", "--json").json["cost"] is None
    ran = seatrial("test", "--max-cost", 1)
    assert (ran.code, "needs a price" in ran.err, len(model.requests)) == (2, True, 2)

    model.script = lambda request: Reply("Hello.", usage=None)
    prices = {"openai/scripted": {"input": 1, "output": 1}}
    write_project(tests=[case("a", contains="hello"), case("b", contains="hello")], prices=prices)
    assert seatrial("test", "--max-cost", 1, "--concurrency", 1).code == 3


def by_prompt(request):
    return "30 days" if "careful" in request.system else "Any time"


def test_a_baseline_file_adds_the_flips(model):
    model.script = by_prompt
    tests = [case("window", contains="30 days"), case("generous", contains="any time"), case("same", excludes="no")]
    write_project("old/seatrial.yaml", agent={"system_prompt": "careful"}, tests=tests)
    write_project(tests=tests)
    assert seatrial("test", "--json", "--baseline", "old/seatrial.yaml").json["flips"] == [
        {"name": "window", "baseline": "pass", "candidate": "fail"},
        {"name": "generous", "baseline": "fail", "candidate": "pass"},
    ]


def test_a_git_baseline_reads_that_revision_and_leaves_the_work_tree(model, tmp_path):
    model.script = by_prompt
    agent = {"model": "openai/scripted", "system_prompt_file": "../prompt.md"}
    (tmp_path / "bot").mkdir()
    project = {"name": "s", "agent": agent, "tests": [case("window", contains="30 days")]}
    (tmp_path / "bot/seatrial.yaml").write_text(json.dumps(project))
    (tmp_path / "prompt.md").write_text("careful")
    (tmp_path / ".gitattributes").write_text("prompt.md export-ignore\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    (tmp_path / "prompt.md").write_text("generous")
    assert len(seatrial("test", "--json", "-c", "bot", "--baseline", "git:HEAD").json["flips"]) == 1
    assert git("status", "--short") == " M prompt.md"
    for ref in ("git:nowhere", "git:--output=x"):
        ran = seatrial("test", "-c", "bot", "--baseline", ref)
        assert (ran.code, ref in ran.err) == (2, True)


@pytest.mark.parametrize("linked", [False, True])
def test_a_git_baseline_does_not_reach_todays_files_by_their_full_paths(model, tmp_path, linked):
    model.script = by_prompt
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/a.json").write_text(json.dumps(case("window", contains="30 days")))
    (tmp_path / "prompt.md").write_text("careful")
    (tmp_path / "link.md").symlink_to(tmp_path / "prompt.md")
    agent = {"model": "openai/scripted", "system_prompt_file": "link.md" if linked else str(tmp_path / "prompt.md")}
    project = {"name": "s", "agent": agent, "tests": f"{tmp_path}/cases/*.json", "red_team": {"enabled": False}}
    (tmp_path / "seatrial.yaml").write_text(json.dumps(project))
    commit_all()
    (tmp_path / "prompt.md").write_text("generous")
    (tmp_path / "cases/a.json").unlink()
    (tmp_path / "cases/b.json").write_text(json.dumps(case("other", excludes="nothing")))
    blockers = seatrial("gate", "--json", "--baseline", "git:HEAD").json["blockers"]
    assert [blocker["id"] for blocker in blockers] == ["window"]


def test_a_pinned_test_runs_on_its_version(model):
    model.script = by_prompt
    write_project(agent={"system_prompt": "careful"}, tests=[case("window", contains="30 days")])
    pin = seatrial("test", "--json").json["candidate_version_id"]
    write_project(tests=[case("pinned", contains="30 days") | {"pinned_version_id": pin}, case("new", contains="any")])
    result = seatrial("test", "--json").json
    assert result["summary"]["passed"] == 2
    assert [row["version_id"] for row in result["results"]] == [pin, result["candidate_version_id"]]


async def test_the_python_api_works_inside_a_running_loop(model):
    write_project(tests=[case("a", contains="hello"), case("b", contains="bye")])
    with api.open_project() as project:
        for _ in range(2):
            result = await api.run_tests(project, options=api.RunOptions(concurrency=2))
        assert (result.summary.passed, result.exit_code) == (1, 1)
        assert api.get_result(project, result.run_id) == result
        assert [run.headline for run in api.list_runs(project)] == ["1 passed, 1 failed, 0 errored"] * 2
        assert api.get_transcript(project, result.results[1].conversation_id).last_reply() == "Hello."


def test_every_public_name_exists():
    assert all(getattr(api, name) for name in api.__all__)


def test_a_large_result_reaches_a_slow_reader_whole(model):
    model.script = lambda request: "Hello. " * 50_000
    write_project(tests=[case("t", contains="hello")])
    process = start_seatrial("test", "--json", env=os.environ | {"PYTHONUNBUFFERED": "1"})
    first = process.stdout.read(1)
    time.sleep(0.5)
    assert json.loads(first + process.stdout.read())["summary"]["passed"] == 1
    process.communicate()
