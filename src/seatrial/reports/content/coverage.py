"""The prompt with each rule marked, and suggested tests."""

from seatrial.core.formatting import listed, plural, some_of
from seatrial.core.results.coverage import CoverageResult, RuleCoverage, RuleStatus, SuggestResult
from seatrial.core.verdict import Status
from seatrial.reports.content.model import Item, Report, Section

_STATUSES: dict[RuleStatus, Status] = {"guarded": "pass", "unguarded": "skipped", "unknown": "error"}
_UNPROMPTED = "A rule that the model follows without being told looks unguarded: no test fails when it is removed."


def _rule(rule: RuleCoverage) -> Item:
    reasons = [f"by {some_of(rule.tests, 5)}"] if rule.tests else [rule.note] if rule.note else []
    return Item(f"{rule.line}: {rule.text}", _STATUSES[rule.status], rule.status, reasons, is_case=False)


def describe_coverage(result: CoverageResult) -> Report:
    rules, unguarded, unknown = list(map(_rule, result.rules)), result.having("unguarded"), result.having("unknown")
    weak = [
        Item(each.name, "skipped", "weak", [f"An agent passes it by {listed(each.passed_by or [])}."])
        for each in result.cases
        if each.passed_by
    ]
    unusable = [Item(each.name, "error", "unsettled", [each.problem]) for each in result.cases if each.problem]
    counts = f"{len(result.having('guarded'))} of {plural(len(rules), 'rule')} guarded, {len(unguarded)} unguarded"
    steps = ["Have tests drafted for the unguarded rules: `seatrial suggest --out tests/suggested.yaml`."] * bool(
        unguarded
    )
    steps += ["Add to each weak test what a helpful reply must contain, or which call it must make."] * bool(weak)
    return Report(
        f"{counts}{f', {len(unknown)} unknown' * bool(unknown)}.{f' Weak tests: {len(weak)}.' * bool(weak)}",
        sections=[
            Section("rules", "Rules", rules, f"By line of {result.source}. {_UNPROMPTED}", whole=True),
            Section("weak", "Weak tests", weak, "They would not notice if the agent stopped helping.", whole=True),
            Section("unsettled", "Cases that could not tell", unusable, brief=True),
        ],
        suites={"rules": rules},
        notes=[f"The results of {plural(result.reused, 'case')} come from an earlier run. `--fresh` plays them all."]
        * bool(result.reused),
        next_steps=steps,
        verdict="Measured" if result.conclusion == "pass" else "",
    )


def describe_suggestions(result: SuggestResult) -> Report:
    kept = [
        Item(each.name, "pass", "test" if each.kind == "test" else "red-team rule", [each.rule, each.evidence])
        for each in result.suggestions
    ]
    left = [Item(each.rule, "skipped", "unguarded", each.reasons, is_case=False) for each in result.unproven]
    steps = [f"Read {result.out}, and make sure that `tests` in the project file names it."] if result.out else []
    if any(each.kind == "red_team_rule" for each in result.suggestions):
        steps.append("To use the red-team rules, copy them from the comment at that file's end, or from --json.")
    summary = "Every rule is guarded, or has a suggested test already."
    if kept or left:
        summary = f"{plural(len(kept), 'draft')} proven and kept; no draft was proven for {plural(len(left), 'rule')}."
    elif unknown := len(result.coverage.having("unknown")):
        summary = (
            f"Nothing was drafted, as the coverage of {plural(unknown, 'rule')} is unknown. See `seatrial coverage`."
        )
    return Report(
        summary,
        sections=[
            Section(
                "kept",
                "Proven drafts",
                kept,
                "Each passes on the agent, and fails once its rule is removed or reversed.",
                whole=True,
            ),
            Section("left", "Still unguarded", left, whole=True),
        ],
        suites={"drafts": [*kept, *left]},
        next_steps=steps,
        verdict="Suggested" if result.conclusion == "pass" else "",
    )
