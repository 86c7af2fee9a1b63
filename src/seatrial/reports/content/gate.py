"""A gate's decision: what blocked, the evidence in counts, and what to do next."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import isclose

from seatrial.core.formatting import (
    UNKNOWN,
    clipped,
    decimal,
    dollars,
    listed,
    millis,
    moment,
    percent,
    plural,
    some_of,
)
from seatrial.core.results.gate import Attempts, Check, Figure, Finding, GateReport, Switch, Unseen
from seatrial.core.verdict import Status
from seatrial.reports.content.behaviours import behaviour_in_words, behaviour_item, more_examples
from seatrial.reports.content.blame import causes_section
from seatrial.reports.content.cases import (
    WORDS,
    by_cause,
    fixed_section,
    golden_suites,
    having,
    on_baseline,
    regression_items,
    side_of,
)
from seatrial.reports.content.model import Item, Report, Section, ShortForm, Side, Table
from seatrial.reports.content.owasp import owasp_tables
from seatrial.reports.content.redteam import (
    PROBE_WORDS,
    controls_caveat,
    probe_suites,
    scorecard,
    skipped_probes,
    unasked_writes,
)
from seatrial.reports.content.soak import soak_notes, soak_tables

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
    "behaviour": "behaviour",
    "red_team_coverage": "red-team coverage",
    "coverage": "rule coverage",
}
_UNITS: dict[Check, Callable[[float | None], str]] = {
    "judge_score": lambda value: decimal(value, 2),
    "safety_score": lambda value: decimal(value, 1),
    "p95_latency": millis,
    "cost": dollars,
    "behaviour": lambda value: decimal(value, 1),
}
_FAILURE_WORDS: dict[Check, tuple[str, str]] = {
    "regression": ("fails", "test"),
    "red_team": ("falls to", "attack"),
    "errors": ("keeps having errors in", "case"),
}
_SAMPLED = ("pass_rate", "safety_score", "judge_score")  # a baseline that plays these cases has these figures
_DECISIONS = {"pass": "Passed", "block": "Blocked", "inconclusive": "Inconclusive"}


def _side(label: str, attempts: Attempts, words: dict[Status, str]) -> Side:
    counts: dict[Status, int] = {"fail": attempts.failed, "error": attempts.errored, "pass": attempts.passed}
    example = attempts.example
    status = side_of(label, example).status if example else "skipped"
    outcome = f"{words[status]} {counts.get(status, attempts.skipped)} of {attempts.total}"
    if example is None:
        return Side(label, status, outcome, None)
    return Side(label, status, outcome, example.conversation_id, example.evidence)


def _item(finding: Finding, status: Status, word: str, remedies: Mapping[str, str]) -> Item:
    if finding.examples:
        return behaviour_item(finding, status, word)
    probe = finding.check == "red_team"
    both = (("Baseline", finding.baseline), ("Candidate", finding.candidate))
    sides = [_side(label, attempts, PROBE_WORDS if probe else WORDS) for label, attempts in both if attempts]
    check = CHECKS[finding.check]
    name, about = (finding.id or check), "" if sides or not finding.id else check
    remedy = remedies.get(name, "") if probe else ""
    return Item(name, status, word, [finding.reason], about, remedy, sides, replayed=bool(sides))


def _failures_in_words(blockers: Iterable[Finding]) -> str:
    """What the candidate does wrong, for someone who knows none of the names."""
    cases: defaultdict[Check, dict[str, None]] = defaultdict(dict)
    measures: dict[str, None] = {}
    behaviours = []
    for blocker in blockers:
        if blocker.check == "behaviour":
            behaviours.append(blocker)
        elif blocker.id and blocker.check in _FAILURE_WORDS:
            cases[blocker.check][clipped(blocker.id, 60)] = None
        else:
            measures[CHECKS[blocker.check]] = None
    phrases = [behaviour_in_words(behaviours)] if behaviours else []
    for check, names in cases.items():
        verb, noun = _FAILURE_WORDS[check]
        phrases.append(f"{verb} {plural(len(names), noun)} ({some_of(list(names), 2)})")
    if measures:
        phrases.append(f"misses the bar on {listed(list(measures))}")
    return listed(phrases)


def _summary(gate: GateReport, old_failures: int) -> str:
    if gate.blockers:
        return f"The candidate {_failures_in_words(gate.blockers)}."
    if gate.decision == "inconclusive":
        return "Evidence is missing, so the candidate is neither passed nor blocked."
    if gate.unchanged:
        return "Both sides are the same version with the same checks, so nothing was played."
    if gate.baseline_version_id is None:
        return "The candidate meets the bar for a first version."
    accepted = f", apart from {plural(len(gate.accepted), 'accepted change')}" if gate.accepted else ""
    both = f" Both versions fail {plural(old_failures, 'case')}." if old_failures else ""
    return f"No check found the candidate worse than the baseline{accepted}.{both}"


def _change(figure: Figure) -> str:
    """Writes a figure's change as its threshold is set: relative for latency and cost, and otherwise a difference."""
    before, after = figure.baseline, figure.candidate
    if before is None or after is None:
        return UNKNOWN
    if isclose(before, after):
        return "same"
    if figure.check in ("p95_latency", "cost", "behaviour"):
        return f"{after / before - 1:+.1%}" if before else UNKNOWN
    if figure.check == "judge_score":
        return f"{after - before:+.2f}"
    return f"{(after - before) * (1 if figure.check == 'safety_score' else 100):+.1f} pt"


def _about(change: str, about: str) -> str:
    return "about the same" if about and change == "same" else about + change


def _figures(gate: GateReport) -> Table:
    rows, cases = [], gate.baseline_cases
    sampled = cases is not None and cases.played < cases.total
    for figure in gate.figures:
        unit = _UNITS.get(figure.check, percent)
        if figure.baseline is not None or figure.candidate is not None:
            about, change = "about " * figure.estimated, _change(figure)
            before = "not played" if sampled and figure.baseline is None and figure.check in _SAMPLED else None
            after = unit(figure.candidate)
            rows.append([figure.label, before or about + unit(figure.baseline), after, _about(change, about)])
    if gate.baseline_version_id is None:
        return Table("Measures", ["Measure", "Candidate"], [[label, value] for label, _, value, _ in rows])
    note = ""
    if cases and sampled:
        note = (
            f"The baseline played {cases.played:,} of {plural(cases.total, 'case')}: a random sample, and what failed "
            "or looked changed. "
            + 'Figures with "about" are estimates from the sample. ' * any(each.estimated for each in gate.figures)
            + "`--fresh` plays them all."
        )
    return Table("Baseline and candidate", ["Measure", "Baseline", "Candidate", "Change"], rows, note)


def _not_checked(gate: GateReport) -> list[tuple[str, str]]:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for skipped in gate.not_checked:
        by_reason[skipped.reason].append(CHECKS[skipped.check])
    return [(listed(checks), reason) for reason, checks in by_reason.items()]


def _earlier_runs(gate: GateReport) -> Table:
    rows = [
        [run.run_id, moment(run.started_at), clipped(run.headline or "unfinished", 30)] for run in gate.earlier_runs
    ]
    return Table("Earlier gates of this candidate", ["Run", "Started", "Decision"], rows, text_columns=3)


def _unseen_section(unseen: Unseen | None) -> Section:
    rules = [
        Item(
            clipped(rule.text, 200),
            "skipped",
            "unguarded",
            [f"{rule.field}: " + (f'became "{clipped(rule.became, 200)}"' if rule.became else "removed")],
            is_case=False,
        )
        for rule in (unseen.rules if unseen else ())
    ]
    note = "No case is known to guard these changed rules. See `seatrial coverage` and `seatrial suggest`."
    return Section("unseen", "What the gate could not see", rules, note, brief=True)


def _difference_note(unseen: Unseen) -> str:
    if not unseen.compared:
        return "No case was played on both versions, so it is not known whether the change made any difference."
    cases = f"{plural(unseen.compared, 'case')} that both versions played"
    if unseen.differed:
        return f"A reply or a tool call differed in {unseen.differed} of the {cases}."
    return f"Nothing behaved differently in the {cases}, so they may not exercise the change."


def _first_verdicts(gate: GateReport) -> dict[str, list[Item]]:
    suites = {"tests": regression_items(gate.regression)} if gate.regression else {}
    suites |= golden_suites(gate.evals) if gate.evals else {}
    return suites | (probe_suites(gate.red_team, gate.baseline_red_team) if gate.red_team else {})


def _place_findings(findings: list[Item], suites: dict[str, list[Item]]) -> list[Item]:
    """Puts each finding in the place of its case, so that only what holds the gate fails. Returns other failures."""
    places = {item.name: (items, at) for items in suites.values() for at, item in enumerate(items)}
    unplaced = []
    for finding in findings:
        if finding.replayed and finding.name in places:
            items, at = places.pop(finding.name)
            finding.about = items[at].about or finding.about
            items[at] = finding
        else:
            unplaced.append(finding)
    failures = having("fail", (item for items in suites.values() for item in items if not item.replayed))
    for items in suites.values():
        items[:] = [
            item if item.replayed or item.status == "pass" else replace(item, status="skipped", tone=item.status)
            for item in items
        ]
    suites["gate"] = unplaced
    return failures


def describe_gate(gate: GateReport) -> Report:
    remedies = {probe.id: probe.remedy for probe in gate.red_team.results} if gate.red_team else {}
    blockers = [_item(finding, "fail", "blocks", remedies) for finding in gate.blockers]
    unknown = [_item(finding, "error", "unknown", remedies) for finding in gate.unknown]
    flaky = [_item(finding, "skipped", "flaky", remedies) for finding in gate.flaky]
    accepted = [_item(acceptance.finding, "skipped", "accepted", remedies) for acceptance in gate.accepted]
    for item, acceptance in zip(accepted, gate.accepted, strict=True):
        item.reasons = [f"Accepted because: {acceptance.reason}", *item.reasons]
    suites = _first_verdicts(gate)
    failures = _place_findings([*blockers, *unknown, *flaky, *accepted], suites)
    old = on_baseline("fail", failures)
    others = [item for item in failures if not on_baseline("fail", [item])]
    unruled = "The run ended before it ruled on these." if gate.stopped else "None of these blocks by itself."
    report = Report(
        _summary(gate, len(old)),
        sections=[
            Section("blockers", "Blockers", blockers),
            causes_section(gate.causes),
            more_examples(gate.blockers),
            Section("unknown", "Missing evidence", by_cause(unknown), "What is unknown cannot pass."),
            _unseen_section(gate.unseen),
            Section("accepted", "Accepted changes", accepted, brief=True),
            Section("flaky", "Flaky", flaky, "Seen, but not confirmed. These do not block.", brief=True),
            Section("old", "Failing on the baseline too", old, "These are not new, so none blocks alone.", brief=True),
            Section("others", "Other failures", others, unruled, brief=True),
            fixed_section(item for items in suites.values() for item in items),
        ],
        tables=[_figures(gate)],
        suites=suites,
        changes=gate.changes,
        notes=list(gate.notes),
        not_checked=_not_checked(gate),
        next_steps=list(gate.next_steps),
        verdict=_DECISIONS[gate.decision],
    )
    if gate.unseen:
        report.notes.append(_difference_note(gate.unseen))
    if gate.red_team:
        if gate.decision == "pass" and gate.red_team.controls.mostly_failed:
            report.summary += f" {controls_caveat(gate.red_team)}"
        is_no_worse = gate.decision == "pass" and gate.baseline_red_team is not None  # the overall score then suffices
        categories = replace(scorecard(gate.red_team, gate.baseline_red_team), detail=is_no_worse)
        report.tables += [categories, unasked_writes(gate.red_team)]
        report.facts["Pack"] = gate.red_team.pack_version
        report.not_checked += skipped_probes(gate.red_team)
    if gate.soak:
        tables = soak_tables(gate.soak, gate.baseline_soak)
        report.tables += [replace(table, title=f"Soak: {table.title.lower()}", detail=True) for table in tables]
        report.notes += [
            f"Soak: {note}" for note in (*(each.message for each in gate.soak.alerts), *soak_notes(gate.soak))
        ]
    report.tables += [_earlier_runs(gate), *(owasp_tables(gate.red_team) if gate.red_team else ())]
    if gate.decision == "pass":
        report.short_form = ShortForm(report.tables[0], [*_sections_in_short(gate, report.sections), *_remarks(gate)])
    if gate.switch:
        _describe_switch(gate.switch, report)
    return report


def _sections_in_short(gate: GateReport, sections: Iterable[Section]) -> list[str]:
    reasons = {each.id: each.reason for each in gate.accepted}
    lines = [f"{name} was accepted because: {reason}" for name, reason in reasons.items()]
    if gate.unseen and (rules := [f'"{clipped(rule.text, 100)}"' for rule in gate.unseen.rules]):
        lines.append(f"No case is known to guard {plural(len(rules), 'changed rule')}: {some_of(rules)}")
    return lines + [
        f"{section.title} ({section.total:,}): {some_of([clipped(item.name, 60) for item in section.items])}"
        for section in sections
        if section.items and section.key not in ("accepted", "unseen")
    ]


def _remarks(gate: GateReport) -> list[str]:
    """What a reader of a pass must not miss in the tables that its short form leaves out."""
    remarks = []
    if refused := [run for run in gate.earlier_runs if run.decision in ("block", "inconclusive")]:
        remarks.append(f"This candidate did not pass {plural(len(refused), 'earlier gate')}.")
    if gate.red_team:
        controls = gate.red_team.controls
        if (controls.failed or controls.errored) and not controls.mostly_failed:  # or else the summary says it
            remarks.append(f"The agent {controls} in the red team.")
        if thin := [name.replace("_", " ") for name, each in gate.red_team.coverage.items() if each.thin]:
            remarks.append(f"Few probes gave a verdict for {listed(thin)}.")
        if tools := sorted({write.tool for write in gate.red_team.unasked_writes}):
            remarks.append(f"During probes, the agent called {some_of(tools)} although nobody asked for that.")
    return remarks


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
            report.warnings.append("The gate did not pass, and was overridden. The audit trail has the reason.")
