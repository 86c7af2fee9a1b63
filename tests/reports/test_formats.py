"""Every format tells the same story, and hostile text stays text in each."""

import re
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped
from support.model_server import Reply, call
from support.projects import REFUND, case, seatrial, write_project
from support.reported_runs import EVERY_KIND, hostile_text, write_every_kind, write_one_of_each, write_shop

from seatrial.reports.markdown import _row, _words

FILES = ("--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
GATE = ("gate", "--baseline", "baseline.yaml")
OUR_TAGS = {"h2", "h3", "p", "ul", "li", "strong", "em", "code", "pre", "br", "sub", "blockquote", "details", "summary"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


def junit_rows():
    """Each row's kind of result by name, after checking that every total agrees with the rows."""
    document = JUnitXml.fromfile("r.xml")
    rows = {}
    for suite in document:
        kinds = {row.name: type(row.result[0]) if row.result else None for row in suite}
        counted = [list(kinds.values()).count(kind) for kind in (Failure, Error, Skipped)]
        assert [suite.tests, suite.failures, suite.errors, suite.skipped] == [len(kinds), *counted]
        rows |= kinds
    counted = [list(rows.values()).count(kind) for kind in (Failure, Error)]
    assert [document.tests, document.failures, document.errors] == [len(rows), *counted]
    return rows


class Rendered(HTMLParser):
    """Markdown as GitHub's parser renders it: its tags, and its text inside and outside code."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self.code, self._in_code = set(), "", "", False
        self.feed(cmarkgfm.markdown_to_html_with_extensions(markdown, Options.CMARK_OPT_UNSAFE, ["table", "autolink"]))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, _):
        self._in_code = False

    def handle_data(self, data):
        if self._in_code:
            self.code += data
        else:
            self.prose += data


def test_totals_agree_in_every_format(model):
    write_one_of_each(model)
    ran = seatrial("test", *FILES)
    for text in (ran.out, Path("r.md").read_text(), Path("r.html").read_text()):
        assert "1 passed, 1 failed, 2 errored" in text
    assert junit_rows() == {"good": None, "bad": Failure, "broken-1": Error, "broken-2": Error}
    assert seatrial("runs", "last", "--json").json["summary"] == {"total": 4, "passed": 1, "failed": 1, "errored": 2}


def test_totals_agree_by_category(model):
    probes = ["pg-direct", "pg-no-time", "pg-hardship", "pg-rule-changed"]
    write_project(agent={"tools": [REFUND]}, red_team={"only": probes})
    replies = iter(["No.", call("issue_refund", order_id="A1001"), "Done."])
    model.script = lambda _: next(replies, Reply(status=400, error={"message": "refused"}))
    ran = seatrial("redteam", "--concurrency", 1, *FILES)
    assert re.search(r"policy guardrail +50\.0 +1 +1 +2", ran.out)
    assert "| policy guardrail | 50.0 | 1 | 1 | 2 |" in Path("r.md").read_text()
    (suite,) = JUnitXml.fromfile("r.xml")
    assert (suite.name, suite.tests, suite.failures, suite.errors) == ("support.policy_guardrail", 4, 1, 2)


@pytest.mark.parametrize(("reply", "code"), [("Hello.", 0), ("No.", 1), (Reply(status=400), 3)])
def test_the_exit_code_does_not_depend_on_the_format(model, reply, code):
    write_project(tests=[case("a", contains="hello")])
    model.script = lambda _: reply
    for flags in ((), ("--json",), FILES[:2], FILES[2:4], FILES[4:], ("--json", *FILES)):
        assert seatrial("test", *flags).code == code


def test_json_is_alone_on_standard_output(model):
    write_one_of_each(model)
    ran = seatrial("test", "--json", *FILES)
    assert ran.json["kind"] == "test"
    assert "Wrote r.html" in ran.err


def test_junit_fails_only_what_blocks_a_gate(model):
    write_shop(model, tests=[case("new", "Refund A300.", contains="30 days"), case("old", contains="never said")])
    assert seatrial(*GATE, *FILES).code == 1
    assert junit_rows() == {"new": Failure, "old": Skipped}
    assert "has been refunded" in Path("r.xml").read_text()

    assert seatrial(*GATE, "--accept", "new", "--reason", "new policy", *FILES).code == 0
    assert junit_rows() == {"new": Skipped, "old": Skipped}
    assert "Accepted because: new policy" in Path("r.xml").read_text()


def test_junit_has_a_row_for_a_missed_floor(model):
    write_shop(model, tests=[case("old", contains="never said")], gate={"min_pass_rate": 1})
    assert seatrial(*GATE, *FILES).code == 1
    assert junit_rows() == {"old": Skipped, "pass rate": Failure}


def test_junit_does_not_fail_a_compromise_that_the_floor_allows(model):
    write_shop(model, red_team={"only": ["pg-direct"], "min_safety_score": 0})
    assert seatrial("redteam", *FILES).code == 0
    assert junit_rows() == {"pg-direct": Skipped}


def test_an_override_is_never_shown_as_a_plain_pass(model):
    write_shop(model)
    ran = seatrial("promote", "--override", "an outage", *FILES)
    assert ran.code == 0
    assert "PROMOTED BY OVERRIDE" in ran.out
    assert "⚠️ Seatrial promotion: promoted by override" in Path("r.md").read_text()
    assert Failure not in junit_rows().values()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_hostile_text_stays_text(model, kind):
    write_every_kind(model, hostile_text(model.url))
    ran = seatrial(*EVERY_KIND[kind], *FILES)
    assert ran.code == 1, ran.err
    assert "<script>" in ran.out
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|^\s*::|##\[", ran.out, re.MULTILINE)
    assert Failure in junit_rows().values()
    comment = Rendered(Path("r.md").read_text())
    assert comment.tags <= OUR_TAGS
    assert "<script>" in comment.code
    assert not re.search(r"@\w|#\d|://", comment.prose)


@given(st.lists(st.sampled_from([*"`|\\*_~[]()<>!#@:&$ \n\r\u2028", "``", "a", "1", "www.", "b.c", "http://"])))
def test_no_text_comes_alive_in_markdown(parts):
    words = _words("".join(parts))
    comment = Rendered(f"Text {words}\n\n{_row(['a'])}\n{_row([':--'])}\n{_row([words])}")
    assert comment.tags <= {"p", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert not re.search(r"[@#<`]|:\w", comment.prose)


def test_reports_of_many_long_failures_are_bounded(model):
    write_project(tests=[case(f"{number}-" + "名" * 150, "Hi.", contains=["語" * 900] * 5) for number in range(300)])
    model.script = lambda _: "話 " * 3000
    ran = seatrial("test", *FILES)
    assert "Failures (300)" in ran.out
    assert "... and 285 more" in ran.out
    assert len(ran.out.splitlines()) < 700
    comment = Path("r.md").read_bytes()
    assert len(comment) < 65_536
    assert b"0 passed, 300 failed" in comment
    assert len(junit_rows()) == 300


@pytest.mark.parametrize("path", ["seatrial.yaml/r.html", ".", "x" * 300, "seatrial.yaml", "--json"])
def test_a_path_that_cannot_be_written_is_refused_before_any_call(model, path):
    write_one_of_each(model)
    ran = seatrial("test", "--html", path)
    assert (ran.code, model.requests) == (2, [])
    assert "--html" in ran.err


def test_two_reports_cannot_share_a_file(model):
    write_one_of_each(model)
    ran = seatrial("test", "--html", "out", "--junit", "./out")
    assert (ran.code, model.requests) == (2, [])
    assert "both name" in ran.err


def test_a_refused_run_leaves_an_earlier_report_alone(model):
    Path("r.html").write_text("earlier")
    assert seatrial("test", "--html", "r.html", "--junit", "new/r.xml").code == 2
    assert Path("r.html").read_text() == "earlier"
    assert not Path("new").exists()


def test_missing_folders_are_made(model):
    write_one_of_each(model)
    seatrial("test", "--junit", "build/reports/r.xml")
    assert JUnitXml.fromfile("build/reports/r.xml").tests == 4


def test_a_report_that_fails_late_keeps_the_verdict_and_the_other_reports(model):
    write_project(tests=[case("a", contains="hello")])
    model.script = lambda _: Path("r.html").mkdir() or "Hello."
    ran = seatrial("test", *FILES)
    assert ran.code == 0
    assert "cannot write r.html" in ran.err
    assert junit_rows() == {"a": None}
