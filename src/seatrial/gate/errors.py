"""Retries cases that ended in an error, and says whether those that still have no verdict matter."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from seatrial.core.formatting import plural, some_of
from seatrial.core.results.gate import Finding
from seatrial.core.verdict import BASELINE, CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate.attempts import MOST_FAILED_WAVES, AttemptLog, Request
from seatrial.gate.findings import Findings, about_case
from seatrial.suites.redteam.scorecard import MOST_HIDDEN_SHARE

MOST_ATTEMPTS = 5
TRIAL_WAVE = 16  # retries are tried on this many first, so an outage does not repeat the whole run
MOST_LISTED = 200
NOTHING_PLAYED = "No test, probe or row gave a verdict."
_UNANSWERED = "The candidate may be worse in"


async def retry_errors(cases: Sequence[Case], log: AttemptLog, on_candidate: bool = True) -> None:
    """Plays each case again on each side where it has had only errors, for as long as that heals any."""
    pending: list[Request] = [(side, case) for case in cases for side in (case.against, CANDIDATE)[: 1 + on_candidate]]
    width, failed_waves = TRIAL_WAVE, 0
    while failed_waves < MOST_FAILED_WAVES:
        pending = [
            request
            for request in pending
            if log.status(*request) == "error" and 0 < len(log.attempts(*request)) < MOST_ATTEMPTS
        ]
        if not pending:
            return
        pending.sort(key=lambda request: len(log.attempts(*request)))
        if any(outcome.status != "error" for outcome in await log.play(pending[:width])):
            width, failed_waves = len(pending), 0
        else:
            failed_waves += 1


def report_missing_verdicts(cases: Sequence[Case], log: AttemptLog, findings: Findings, compared: bool = True) -> None:
    """Reports missing verdicts. Every test and row needs one, and so do most probes of each category."""
    outage = compared and baseline_is_out_of_reach(cases, log)
    missing: list[Case] = []
    categories: defaultdict[str, list[tuple[Case, bool]]] = defaultdict(list)
    for case in cases:
        if case.key in findings.blocked or findings.is_accepted(case) or log.status(CANDIDATE, case) == "skipped":
            continue
        hidden = log.status(CANDIDATE, case) == "error" or (compared and _lacks_baseline(case, log, outage))
        # A failure that cannot be compared is too much to overlook, however small its share.
        if case.kind in ("test", "row") or log.status(CANDIDATE, case) == "fail":
            missing += [case] * hidden
        if case.kind in ("probe", "control"):
            categories[f"{case.group} probes" if case.kind == "probe" else "benign controls"].append((case, hidden))
    findings.unknown += [about_case("errors", case, log) for case in missing[:MOST_LISTED]]
    if more := len(missing[MOST_LISTED:]):
        findings.unknown.append(Finding(check="errors", reason=f"{more} more cases have no verdict."))
    for name, members in categories.items():
        if not (lost := [case for case, hidden in members if hidden]):
            continue
        reason = f"Errors hide {len(lost)} of {len(members)} {name}{_cause(lost[0], log)}."
        if len(lost) > MOST_HIDDEN_SHARE * len(members):
            findings.unknown.append(Finding(check="red_team", reason=reason))
        else:
            findings.skip("red_team", reason)
    statuses = {log.status(case.against, case) for case in cases if log.attempts(case.against, case)}
    if compared and not outage and statuses - {"skipped"} == {"error"}:
        findings.skip("behaviour", "The baseline had an error in every case, so nothing could be compared with it.")
    if not any(log.has_verdict(CANDIDATE, case) for case in cases) and not findings.unknown:
        findings.unknown.append(Finding(check="regression", reason=NOTHING_PLAYED))


def report_unanswered(log: AttemptLog, findings: Findings) -> None:
    """Reports the cases that looked changed, where errors kept the gate from comparing the versions."""
    findings.unknown = [each for each in findings.unknown if not each.reason.startswith(_UNANSWERED)]
    cases = [case for case in log.unanswered.values() if log.status(CANDIDATE, case) in ("pass", "skipped")]
    if cases := [case for case in cases if not findings.is_accepted(case)]:
        # Only a few are named, so those in which the candidate called a tool come first.
        cases.sort(key=lambda case: not any(each.tool_calls for each in log.attempts(CANDIDATE, case)))
        reason = (
            f"{_UNANSWERED} {plural(len(cases), 'case')} ({some_of([case.id for case in cases], 3)}), "
            f"and errors kept the gate from comparing it with the baseline there{_cause(cases[0], log)}."
        )
        findings.unknown.append(Finding(check="errors", reason=reason))


def _cause(case: Case, log: AttemptLog) -> str:
    """One of the case's errors, in brackets."""
    played = (each for side in (case.against, CANDIDATE) for each in reversed(log.attempts(side, case)))
    return next((f" ({reason})" for each in played if each.status == "error" for reason in each.verdict.reasons), "")


def _lacks_baseline(case: Case, log: AttemptLog, outage: bool) -> bool:
    baseline = log.first(case.against, case)
    if case.key in log.unanswered and log.status(CANDIDATE, case) == "fail":
        return True
    if baseline is None:  # a case that the candidate passes needs none
        return outage or log.status(CANDIDATE, case) != "pass"
    # A candidate that passes where the baseline breaks of its own accord has fixed it, and cannot be worse there.
    fixed = not outage and baseline.ending != "rate_limited" and log.status(CANDIDATE, case) == "pass"
    unscored = case.kind == "row" and baseline.ending == "completed" and bool(baseline.actual)  # the judge failed
    return baseline.status == "error" and (unscored or not fixed)


def baseline_is_out_of_reach(cases: Sequence[Case], log: AttemptLog) -> bool:
    """Whether the baseline, or the red team's pinned version, gave no verdict at all, with trouble on the way to it."""
    errors = (outcome for case in cases for outcome in log.attempts(case.against, case) if outcome.status == "error")
    troubled = {outcome.job.side for outcome in errors if outcome.retried or outcome.ending == "timeout"}
    return bool(troubled and troubled - {case.against for case in cases if log.has_verdict(case.against, case)})


def refusal_by_the_baseline(cases: Iterable[Case], log: AttemptLog) -> Outcome | None:
    """One of the baseline's errors, if it was reached and replied in no turn of any case."""
    played = [each for case in cases for each in log.attempts(BASELINE, case) if each.conversation_id]
    refused = all(
        each.ending == "error" and not (each.latencies_ms or each.tool_calls or each.retried) for each in played
    )
    return played[0] if played and refused else None
