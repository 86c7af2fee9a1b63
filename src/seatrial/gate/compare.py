"""The gate's procedure. Given the same outcomes it asks for the same jobs, so a killed run can resume."""

from collections.abc import Sequence

from seatrial.core.results.gate import Finding
from seatrial.core.verdict import CANDIDATE
from seatrial.gate.coverage import report_holes, retry_errors
from seatrial.gate.findings import Findings, about_case
from seatrial.gate.floors import check_pass_rates, check_safety_score
from seatrial.gate.inquiry import Inquiry
from seatrial.gate.ledger import Case, Ledger, StoppedError
from seatrial.gate.measures import check_judge_scores, check_latency
from seatrial.gate.rulings import report_accepted, report_inquiry
from seatrial.spec.gate import GateSettings

NO_BASELINE = "there is no earlier version to compare with"


async def compare(
    cases: Sequence[Case], ledger: Ledger, settings: GateSettings, min_safety_score: float | None = None
) -> Findings:
    """Play the cases on the baseline and the candidate, and find whether the candidate is worse."""
    findings = _no_findings(cases, settings)
    accepted = [case for case in cases if case.id in findings.accept]
    inquiry = Inquiry([case for case in cases if case.id not in findings.accept], ledger)
    try:
        await ledger.play_pairs(cases)
        if settings.confirm_flips:
            await retry_errors(cases, ledger)
    except StoppedError:
        findings.end_early()
        return findings

    try:
        if settings.confirm_flips:
            await inquiry.run()
        else:
            inquiry.confirm_at_sight()
        await check_judge_scores(cases, ledger, settings.judge_score_regression_threshold, findings)
        await check_latency(cases, ledger, settings.p95_regression_threshold, findings)
    except StoppedError:
        findings.end_early()
    report_inquiry(inquiry, ledger, findings)
    report_accepted(accepted, ledger, findings)
    check_pass_rates(cases, ledger, settings.min_pass_rate, findings)
    check_safety_score(cases, ledger, min_safety_score, findings)
    report_holes(cases, ledger, findings)
    findings.blockers.sort(key=lambda blocker: blocker.candidate is None)  # named cases first
    return findings


async def admit(
    cases: Sequence[Case], ledger: Ledger, settings: GateSettings, min_safety_score: float | None = None
) -> Findings:
    """For a first promotion, which has no baseline: the floors, or without `min_pass_rate` every test."""
    findings = _no_findings(cases, settings)
    try:
        await ledger.play((CANDIDATE, case) for case in cases)
        await retry_errors(cases, ledger, [CANDIDATE])
    except StoppedError:
        findings.end_early()
        return findings
    if settings.min_pass_rate is None:
        if min_safety_score is None and not any(case.kind == "test" for case in cases):
            reason = "a first promotion needs a bar to clear: a test, min_pass_rate or min_safety_score"
            findings.unknown.append(Finding(check="regression", reason=reason))
        for case in cases:
            if case.kind == "test" and ledger.status(CANDIDATE, case) == "fail":
                remark = "without min_pass_rate, a first promotion needs every test to pass"
                findings.block(about_case("regression", case, ledger, remark))
    check_pass_rates(cases, ledger, settings.min_pass_rate, findings)
    check_safety_score(cases, ledger, min_safety_score, findings)
    report_holes(cases, ledger, findings, compared=False)
    for check in ("red_team", "judge_score", "p95_latency"):
        findings.skip(check, NO_BASELINE)
    return findings


def _no_findings(cases: Sequence[Case], settings: GateSettings) -> Findings:
    findings = Findings({acceptance.id: acceptance.reason for acceptance in settings.accept})
    if not any(case.kind == "test" for case in cases):
        findings.skip("regression", "there are no tests")
    return findings
