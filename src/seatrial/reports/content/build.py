"""Builds the report of a run of any kind."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from seatrial.core.data import total_cost
from seatrial.core.formatting import dollars, duration, moment, plural
from seatrial.core.meter import CANCELLED, INTERRUPTED
from seatrial.core.results.base import Conclusion, RunKind, RunResult, result_model
from seatrial.core.transcript import ToolVisibility
from seatrial.core.verdict import AGENT, BASELINE, CANDIDATE, JUDGE, VARIANT, Outcome
from seatrial.reports.content.conversation import conversation_ids
from seatrial.reports.content.model import CONCLUSION_STATUS, Item, Report, Table
from seatrial.reports.view import RunView

# The title, and what describes it. Imported on use, so that a test run loads no other kind's models.
_KINDS: dict[RunKind, tuple[str, str]] = {
    "test": ("Regression tests", "cases:describe_tests"),
    "eval": ("Evals", "cases:describe_evals"),
    "redteam": ("Red team", "redteam:describe_red_team"),
    "soak": ("Soak", "soak:describe_soak"),
    "gate": ("Gate", "gate:describe_gate"),
    "blame": ("Blame", "blame:describe_blame"),
    "coverage": ("Coverage", "coverage:describe_coverage"),
    "compare": ("Comparison", "comparison:describe_comparison"),
    "suggest": ("Suggested tests", "coverage:describe_suggestions"),
}
_BY_A_PERSON = (CANCELLED, INTERRUPTED)
_TYPABLE = re.compile(r"\w[\w.#/-]{0,60}")
_VERDICTS: dict[Conclusion, str] = {"pass": "Passed", "fail": "Failed", "inconclusive": "Inconclusive"}
_TOOL_WARNINGS: dict[ToolVisibility, str] = {
    "observed": "Tools were only observed: the agent ran them itself, outside the sandbox, and reported its calls.",
    "unseen": "Tools were unseen: they ran outside the sandbox, and no call could be checked.",
}


def build_report(view: RunView) -> Report:
    if view.report:
        return view.report
    result = view.result
    title, describer = _KINDS[result.kind]
    finished = isinstance(result, result_model(result.kind))
    describe: Callable[[Any], Report] = resolve_name(
        f"seatrial.reports.content.{describer if finished else 'unfinished:describe_unfinished'}"
    )
    report = describe(result)
    report.title = report.title or title
    report.tone = report.tone or CONCLUSION_STATUS[result.conclusion]
    report.verdict = report.verdict or _VERDICTS[result.conclusion]
    report.sections = [section for section in report.sections if section.items]
    report.tables = [table for table in report.tables if table.rows]
    report.facts = _facts(view, finished) | report.facts
    took = f" in {duration(result.duration_s)}" if finished else ""
    cached = f" ({share} of input cached)" if (share := report.facts.get("Cached input")) else ""
    roles = f" ({each})" if (each := report.facts.get("Cost by role")) else ""
    spent = f"cost {report.facts['Cost']}{roles}{cached}"
    report.effort = f"{plural(result.conversations, 'conversation')}{took}, {spent}, {result.run_id}"
    if BASELINE in view.versions and not report.changes:
        report.changes = view.compare(view.versions[BASELINE], view.versions[CANDIDATE])
    if finished and result.kind == "soak":
        _add_evidence(report, view.outcomes())
    if result.tools in _TOOL_WARNINGS:
        report.warnings.append(_TOOL_WARNINGS[result.tools])
    if result.stopped:
        if finished and not report.excused:
            report.verdict, report.tone = "Cancelled" if result.stopped in _BY_A_PERSON else "Stopped", "skipped"
        opening = "The run stopped early" if finished else "The run has no result"
        report.warnings.insert(0, f"{opening}: {result.stopped.rstrip('.')}.")
        limit = "a higher --max-cost and " if "cost limit of" in result.stopped else ""
        report.commands = [(f"To finish, rerun with {limit}".strip(), f"--resume {result.run_id}")]
    if command := _reading_command(report, result):
        report.commands.append(("Read a conversation", command))
    _agree_with("pass" if report.excused else result.conclusion, report)
    return report


def _facts(view: RunView, finished: bool) -> dict[str, str]:
    result = view.result
    facts = {"Run": result.run_id} | ({"Started": moment(view.started_at)} if view.started_at else {})
    for side, version_id in ((CANDIDATE, result.candidate_version_id), (BASELINE, result.baseline_version_id)):
        if version_id:
            version = view.versions.get(side)
            engine = version and (version.model or version.python or "HTTP")
            facts[side.capitalize()] = f"{version_id} ({engine})" if engine else version_id
    facts["Conversations"] = f"{result.conversations:,}"
    facts["Cost"] = "unknown" if result.cost is None else dollars(result.cost)
    if result.cost_by_role.keys() - {AGENT, JUDGE} and any(result.cost_by_role.values()):
        costs = sorted(result.cost_by_role.items())
        facts["Cost by role"] = ", ".join(
            f"{role} {'unknown' if cost is None else dollars(cost)}" for role, cost in costs
        )
    if result.cached_input_share:
        facts["Cached input"] = f"{result.cached_input_share:.0%}"
    if finished:
        facts |= {"Time": duration(result.duration_s), "Tools": result.tools}
    return facts


def _add_evidence(report: Report, outcomes: Sequence[Outcome]) -> None:
    """Adds to each of a soak's problems where it shows in its conversation, which only the outcome knows."""
    evidence = {outcome.conversation_id: outcome.verdict.evidence for outcome in outcomes}
    for item in (item for section in report.sections for item in section.items):
        for side in item.sides:
            found = evidence.get(side.conversation_id, []) if item.status == "fail" else []
            side.evidence = [each for each in found if each.reason.endswith(tuple(item.reasons))] or found


def _reading_command(report: Report, result: RunResult) -> str | None:
    for section in report.sections:
        for item in section.items:
            if ids := conversation_ids([item]):
                by_name = result.kind != "soak" and item.is_case and _TYPABLE.fullmatch(item.name)
                return f"seatrial runs {result.run_id} {item.name}" if by_name else f"seatrial runs {ids[-1]}"
    return None


def _agree_with(conclusion: Conclusion, report: Report) -> None:
    """Makes the rows agree with the run's conclusion, for a reader of `suites` alone, such as a CI server."""
    tolerated = {"pass": ("fail", "error"), "inconclusive": ("fail",), "fail": ()}[conclusion]
    for name, items in report.suites.items():
        report.suites[name] = [
            replace(item, status="skipped", tone=item.status) if item.status in tolerated else item for item in items
        ]
    if conclusion != "pass":
        verdict = Item("verdict", "fail" if conclusion == "fail" else "error", report.verdict.lower())
        if not any(item.status == verdict.status for items in report.suites.values() for item in items):
            verdict.reasons = [report.summary, *report.warnings]
            report.suites.setdefault("run", []).append(verdict)


def cost_table(outcomes: Iterable[Outcome], names: dict[str, str] | None = None) -> Table | None:
    """Builds the table of costs by version. It leaves out a soak, which keeps only some of its conversations."""
    sides: defaultdict[str, list[Outcome]] = defaultdict(list)
    soaked = False
    for outcome in outcomes:
        if outcome.job.case.startswith("soak:"):
            soaked = True
        elif outcome.is_billed:
            sides["variants" if outcome.job.side.startswith(VARIANT) else outcome.job.side].append(outcome)
    totals = {side: total_cost([each.cost for each in played]) for side, played in sides.items()}
    others = {side: [each.costs() for each in played] for side, played in sides.items()}
    paid = [costs for played in others.values() for costs in played]
    if not any(any(costs.values()) for costs in paid):
        return None
    roles = [JUDGE, *sorted({role for costs in paid for role in costs} - {AGENT, JUDGE})]
    rows = [
        [
            (names or {}).get(side, side.capitalize()),
            f"{len(sides[side]):,}",
            dollars(total),
            dollars(None if total is None else total / len(sides[side])),
            *(dollars(total_cost([costs.get(role, 0.0) for costs in others[side]])) for role in roles),
        ]
        for side, total in sorted(totals.items())
    ]
    header = ["Version", "Answered", "Agent", "Per conversation", *map(str.capitalize, roles)]
    return Table("Cost", header, rows, "Without the soak." if soaked else "")
