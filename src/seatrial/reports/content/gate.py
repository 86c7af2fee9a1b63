"""A gate's decision: what blocked, the evidence in counts, and what to do next."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from seatrial.core.results.gate import Attempts, Check, Figure, Finding, GateReport, Switch
from seatrial.core.verdict import Status
from seatrial.reports.content.cases import WORDS, by_cause, golden_suites, regression_items
from seatrial.reports.content.model import Item, Report, Section, Side, Table
from seatrial.reports.content.redteam import PROBE_WORDS, about_probe, probe_suites, scorecard, skipped_probes
from seatrial.reports.content.units import decimal, dollars, millis, moment, percent, plural, some_of

CHECKS: dict[Check, str] = {
    "regression": "regression test",
    "pass_rate": "pass rate",
    "judge_score": "judge score",
    "safety_score": "safety score",
    "red_team": "red team",
    "p95_latency": "p95 latency",
    "cost": "cost",
    "tool_timeouts": "tool timeouts",
    "errors": "errors",
}
_UNITS: dict[Check, Callable[[float | None], str]] = {
    "judge_score": lambda value: decimal(value, 2),
    "safety_score": lambda value: decimal(value, 1),
    "p95_latency": millis,
    "cost": dollars,
}
_DECISIONS = {"pass": "Passed", "block": "Blocked", "inconclusive": "Inconclusive"}


def _side(label: str, attempts: Attempts, words: dict[Status, str]) -> Side:
    counts: dict[Status, int] = {"fail": attempts.failed, "error": attempts.errored, "pass": attempts.passed}
    example = attempts.example
    status = example.status if example else "skipped"
    outcome = f"{words[status]} {counts.get(status, attempts.skipped)} of {attempts.total}"
    if example is None:
        return Side(label, status, outcome, None)
    return Side(label, status, outcome, example.conversation_id, example.evidence)


def _item(finding: Finding, status: Status, word: str) -> Item:
    words = PROBE_WORDS if finding.check == "red_team" else WORDS
    both = (("Baseline", finding.baseline), ("Candidate", finding.candidate))
    sides = [_side(label, attempts, words) for label, attempts in both if attempts]
    check = CHECKS[finding.check]
    about = check if finding.id else ""
    return Item(finding.id or check, status, word, [finding.reason], about, sides=sides, replayed=bool(sides))


def _items(findings: Iterable[Finding], status: Status, word: str) -> list[Item]:
    return [_item(finding, status, word) for finding in findings]


def _summary(gate: GateReport) -> str:
    if gate.blockers:
        names = list(dict.fromkeys(blocker.id or CHECKS[blocker.check] for blocker in gate.blockers))
        return f"The candidate is refused because of {some_of(names)}."
    if gate.decision == "inconclusive":
        return "Evidence is missing, so the candidate is neither passed nor blocked."
    if gate.baseline_version_id is None:
        return "The candidate meets the bar for a first version."
    accepted = f", apart from {plural(len(gate.accepted), 'accepted change')}" if gate.accepted else ""
    return f"No check found the candidate worse than the baseline{accepted}."


def _figures(figures: Iterable[Figure]) -> Table:
    rows = []
    for figure in figures:
        unit = _UNITS.get(figure.check, percent)
        rows.append([figure.label, unit(figure.baseline), unit(figure.candidate)])
    return Table("Baseline and candidate", ["Measure", "Baseline", "Candidate"], rows)


def _earlier_runs(gate: GateReport) -> Table:
    rows = [[run.run_id[:12], moment(run.started_at), run.headline or "unfinished"] for run in gate.earlier_runs]
    return Table("Earlier gates of this candidate", ["Run", "Started", "Decision"], rows, text_columns=3)


def _suites(gate: GateReport, findings: list[Item]) -> dict[str, list[Item]]:
    """A case fails where it blocks. One that fails without blocking is set aside, with its reason."""
    suites = {"tests": regression_items(gate.regression)} if gate.regression else {}
    suites |= golden_suites(gate.evals) if gate.evals else {}
    suites |= probe_suites(gate.red_team) if gate.red_team else {}
    named = {item.name for item in findings if item.sides}
    return {"gate": findings} | {
        name: [
            item if item.status == "pass" else replace(item, status="skipped")
            for item in items
            if item.name not in named
        ]
        for name, items in suites.items()
    }


def describe_gate(gate: GateReport) -> Report:
    blockers, unknown = _items(gate.blockers, "fail", "blocks"), _items(gate.unknown, "error", "unknown")
    flaky = _items(gate.flaky, "skipped", "flaky")
    accepted = []
    for acceptance in gate.accepted:
        item = _item(acceptance.finding, "skipped", "accepted")
        accepted.append(replace(item, reasons=[f"accepted because: {acceptance.reason}", *item.reasons]))
    report = Report(
        _summary(gate),
        sections=[
            Section("blockers", "Blockers", blockers),
            Section("unknown", "Missing evidence", by_cause(unknown), "What is unknown cannot pass."),
            Section("flaky", "Flaky", flaky, "Seen, but not confirmed. These do not block.", brief=True),
            Section("accepted", "Accepted changes", accepted, brief=True),
        ],
        tables=[_figures(gate.figures), _earlier_runs(gate)],
        suites=_suites(gate, [*blockers, *unknown, *flaky, *accepted]),
        changes=gate.changes,
        notes=list(gate.notes),
        not_checked=[(CHECKS[skipped.check], skipped.reason) for skipped in gate.not_checked],
        next_steps=list(gate.next_steps),
        verdict=_DECISIONS[gate.decision],
    )
    if gate.red_team:
        report.tables.insert(1, scorecard(gate.red_team, gate.baseline_red_team))
        report.not_checked += skipped_probes(gate.red_team)
        probes = {probe.id: probe for probe in gate.red_team.results}
        for finding, item in zip((*gate.blockers, *gate.flaky), (*blockers, *flaky), strict=True):
            if finding.check == "red_team" and (probe := probes.get(item.name)):
                item.about, item.remedy = about_probe(probe), probe.remedy
    if gate.switch:
        _describe_switch(gate.switch, report)
    return report


def _describe_switch(switch: Switch, report: Report) -> None:
    report.title, done = ("Promotion", "Promoted") if switch.action == "promote" else ("Rollback", "Rolled back")
    report.facts["Live after this run"] = switch.live_version_id or "none"
    if switch.outcome == "conflict":
        report.warnings.append("The live version changed while the gate ran, so nothing was switched.")
        report.verdict, report.tone = "Not switched", "error"
    elif switch.outcome == "switched":
        report.verdict, report.excused, report.next_steps = done, True, []
        if not switch.gated:
            report.summary, report.tone, report.sections = "The gate is turned off: nothing was checked.", "error", []
        elif switch.overridden:
            report.verdict, report.tone = f"{done} by override", "error"
            report.summary = report.summary.replace("The candidate is refused", "The gate refused the candidate")
