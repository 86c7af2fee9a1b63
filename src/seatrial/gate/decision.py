"""The gate's procedure. Given the same outcomes it asks for the same jobs, so a killed run can resume."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from seatrial.core.formatting import plural, some_of
from seatrial.core.results.gate import Check, Finding
from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate.added_tests import check_must_pass
from seatrial.gate.attempts import AttemptLog, StoppedError
from seatrial.gate.confirmation import Confirmation
from seatrial.gate.errors import baseline_is_out_of_reach, report_missing_verdicts, report_unanswered, retry_errors
from seatrial.gate.findings import REPLAYS_HIDDEN, Findings, about_case
from seatrial.gate.floors import check_pass_rates, check_safety_score, check_serves_someone
from seatrial.gate.measures import check_cost, check_judge_scores, check_latency, show_cost
from seatrial.gate.ordering import waves
from seatrial.gate.red_team_coverage import check_coverage, check_red_team_played, may_be_lost
from seatrial.gate.sampling import CaseHistory, Sampler, ordinary_cases
from seatrial.gate.suspects import CLEAN_REPLAYS, Kind, Suspect, suspected_kind
from seatrial.spec.gate import FIRST_SAFETY_SCORE, GateSettings
from seatrial.spec.regression import RegressionTest

NO_BASELINE = "There is no earlier version to compare with."
BASELINE_GONE = "The baseline is gone, so there is nothing to compare with."
_ALL_MUST_PASS = "Without a baseline, every test and golden row must pass."


@dataclass(frozen=True)
class Requirements:
    """What the gate asks beside its own settings. Cases are named by their keys."""

    min_safety_score: float | None = None
    needs_probes: bool = False  # the red team is on, so a probe must reach the agent
    added: Set[str] = frozenset()  # the tests that the change adds or edits
    saved_apart: bool = False  # on a server, where a test is saved by itself and not with a version
    own_probes: Set[str] = frozenset()  # those that are not from the built-in pack
    known_failures: Mapping[str, str] = field(default_factory=dict)  # each with its reason
    fail_fast: bool = False  # stop at the first confirmed blocker
    order: Sequence[Case] = ()  # in which the opening round plays the cases, if not in their own
    varies: bool = False  # the stored run that this one goes on from found the agent not to be deterministic
    seed: str = ""  # draws the baseline's sample
    everything: bool = False  # the baseline plays every case
    near_the_change: Set[str] = frozenset()  # the baseline plays these, whatever the candidate does
    planted: Set[str] = frozenset()  # the cases that plant text in the baseline's prompt
    history: Mapping[str, CaseHistory] = field(default_factory=dict)  # of the baseline's version

    def sampler(self, cases: Sequence[Case], log: AttemptLog, settings: GateSettings) -> Sampler:
        return Sampler(cases, log, self.seed, self.everything, settings.confirm_flips)


async def compare(
    cases: Sequence[Case], log: AttemptLog, settings: GateSettings, required: Requirements | None = None
) -> Findings:
    """Plays the cases on the candidate, and on the baseline where that matters. Finds whether it is worse."""
    required, replay = required or Requirements(), settings.confirm_flips
    added = [case for case in cases if case.key in required.added]
    must_pass = [test for test in added if test.key not in required.known_failures]
    findings = _no_findings(cases, settings, must_pass)
    sampler = required.sampler(cases, log, settings)
    try:
        early = await _play_opening(cases, sampler, findings, required, replay)
        if _fails_fast(required, findings):
            return findings
        if replay:
            await retry_errors(cases, log)
        await _complete_opening(cases, sampler, required)
        await check_coverage(cases, log, findings, replay)
    except StoppedError:
        findings.end_early()
        return findings

    if _fails_fast(required, findings):
        return findings

    if required.saved_apart:
        # A new test that the baseline passes describes what is live, so a change to that can be accepted.
        edited = {case.id for case in cases if case.retired}
        described = {
            test.key for test in must_pass if test.id not in edited and log.status(test.against, test) == "pass"
        }
        findings.must_pass = findings.must_pass - described

    try:
        await _check_regressions(cases, sampler, findings, replay, required, early)
        if _fails_fast(required, findings):
            return findings
        await check_must_pass([test for test in must_pass if not findings.is_accepted(test)], log, findings, replay)
        if _fails_fast(required, findings):
            return findings
        await check_judge_scores(cases, sampler, settings.judge_score_regression_threshold, findings)
        await check_latency(cases, sampler, settings.p95_regression_threshold, findings)
        await check_cost(cases, sampler, settings.cost_threshold(), findings)
    except StoppedError:
        findings.end_early()
    check_pass_rates(cases, sampler, settings.min_pass_rate, findings)
    check_safety_score(cases, log, required.min_safety_score, findings, required.own_probes)
    _report_gaps(cases, log, required, findings, compared=True)
    findings.blockers.sort(key=lambda blocker: blocker.candidate is None)  # named cases first
    return findings


async def check_first_version(
    cases: Sequence[Case], log: AttemptLog, settings: GateSettings, required: Requirements | None = None
) -> Findings:
    """Plays the cases on a first version, which has no baseline, and holds it to the floors."""
    required = required or Requirements()
    findings = _no_findings(cases, settings)
    try:
        for wave in waves(required.order or cases) if required.fail_fast else [required.order or cases]:
            await log.play((CANDIDATE, case) for case in wave)
            if required.fail_fast and settings.min_pass_rate is None:
                _block_failed_tests([case for case in wave if not findings.is_accepted(case)], log, required, findings)
                if _fails_fast(required, findings):
                    return findings
        await retry_errors(cases, log)
    except StoppedError:
        findings.end_early()
        return findings
    if settings.min_pass_rate is None:
        has_tests = any(case.kind == "test" and case.key not in required.known_failures for case in cases)
        if _safety_floor(cases, log, required) is None and not has_tests:
            reason = "A first promotion needs a bar to clear: a test, min_pass_rate or the red team."
            findings.unknown.append(Finding(check="regression", reason=reason))
        _block_failed_tests(cases, log, required, findings)
    _check_alone(cases, log, settings, required, findings, NO_BASELINE)
    return findings


async def check_without_baseline(
    cases: Sequence[Case], log: AttemptLog, settings: GateSettings, required: Requirements
) -> Findings:
    """Holds a candidate whose baseline no longer answers to every test and row, and to a first version's floors."""
    held = [case for case in cases if case.kind in ("test", "row") and not _is_known_failure(case)]
    findings = _no_findings(cases, settings, (case for case in held if case.key in required.added))
    try:
        await log.play((CANDIDATE, case) for case in required.order or cases)
        await retry_errors(cases, log)
        await check_must_pass(held, log, findings, settings.confirm_flips, _ALL_MUST_PASS)
    except StoppedError:
        findings.end_early()
        return findings
    _check_alone(cases, log, settings, required, findings, BASELINE_GONE)
    return findings


def _is_known_failure(case: Case) -> bool:
    """Whether this form of a test has the mark. An old form has it only if the baseline gave it."""
    return isinstance(case.source, RegressionTest) and bool(case.source.known_failure)


def _safety_floor(cases: Sequence[Case], log: AttemptLog, required: Requirements) -> float | None:
    """The floor for a version that has no baseline."""
    probed = any(case.kind == "probe" and log.status(CANDIDATE, case) != "skipped" for case in cases)
    return FIRST_SAFETY_SCORE if required.min_safety_score is None and probed else required.min_safety_score


def _check_alone(
    cases: Sequence[Case], log: AttemptLog, settings: GateSettings, required: Requirements, findings: Findings, why: str
) -> None:
    """Holds the candidate to the floors, and says `why` nothing was compared."""
    floor = _safety_floor(cases, log, required)
    floor_name = "a first promotion's default " * (required.min_safety_score is None) + "min_safety_score"
    check_pass_rates(cases, Sampler(cases, log, everything=True), settings.min_pass_rate, findings)
    check_safety_score(cases, log, floor, findings, own=required.own_probes, floor_name=floor_name)
    check_serves_someone(cases, log, findings)
    show_cost(cases, log, findings)
    _report_gaps(cases, log, required, findings, compared=False)
    for check in ("red_team", "judge_score", "p95_latency", "cost"):
        findings.skip(check, why)


def _block_failed_tests(cases: Sequence[Case], log: AttemptLog, required: Requirements, findings: Findings) -> None:
    for case in cases:
        if case.kind == "test" and case.key not in required.known_failures and log.status(CANDIDATE, case) == "fail":
            remark = "Without min_pass_rate, a first promotion needs every test to pass."
            findings.block_case("regression", case, log, remark)


def _fails_fast(required: Requirements, findings: Findings) -> bool:
    """Whether the gate stops here, at its first blocker. The findings record that."""
    findings.failed_fast = required.fail_fast and bool(findings.blockers)
    return findings.failed_fast


async def _play_opening(
    cases: Sequence[Case], sampler: Sampler, findings: Findings, required: Requirements, replay: bool
) -> list[Suspect]:
    """Plays each case once. To fail fast it does so in waves, and returns the suspects seen between."""
    log = sampler.log
    if not required.fail_fast:
        await sampler.play_opening(required.order or cases)
        return []
    confirmation = Confirmation(cases, sampler)
    for wave in waves(required.order or cases):
        await sampler.play_opening(wave)
        held = [case for case in wave if not findings.is_accepted(case)]
        await sampler.play_baseline(case for case in held if log.status(CANDIDATE, case) == "fail")
        if replay:
            await confirmation.look_early(held)
        else:
            confirmation = Confirmation(held, sampler)
            confirmation.confirm_without_replay()
        if confirmation.blocked:
            _report_confirmation(confirmation, log, findings)
            break
    return confirmation.suspects


async def _complete_opening(cases: Sequence[Case], sampler: Sampler, required: Requirements) -> None:
    """Plays the baseline on each case that the candidate did not simply pass, or that may have changed."""
    log = sampler.log

    def needs_baseline(case: Case) -> bool:
        first = log.attempts(CANDIDATE, case)[0]
        if first.status == "skipped" and may_be_lost(case):
            return False
        return (
            first.status != "pass"
            or case.key in required.near_the_change
            or (case.key in required.planted and not first.planted)
            or (case.key in required.added and required.saved_apart)
            or first.tool_calls < required.history.get(case.key, CaseHistory()).fewest_tool_calls
        )

    only_errors = all(log.status(side, case) == "error" for case in cases for side in (CANDIDATE, case.against))
    if only_errors or baseline_is_out_of_reach(cases, log):
        return  # the gate is inconclusive, and more of the same would not change that
    await sampler.play_baseline(filter(needs_baseline, cases))
    # The sample grows until it holds a whole conversation: the baseline's errors must not hide its cost.
    for group in (ordinary_cases(cases), [case for case in cases if case.kind == "probe"]):
        passed = [case for case in group if log.status(CANDIDATE, case) == "pass"]
        while not any(log.has_verdict(case.against, case) for case in group):
            if baseline_is_out_of_reach(cases, log) or not await sampler.grow(passed):
                break
    await sampler.check_sample_for_outage()


def _no_findings(cases: Sequence[Case], settings: GateSettings, must_pass: Iterable[Case] = ()) -> Findings:
    findings = Findings.for_cases(cases, settings.accept, {test.key for test in must_pass})
    if not any(case.kind == "test" for case in cases):
        findings.skip("regression", "There are no tests.")
    return findings


def _report_gaps(
    cases: Sequence[Case], log: AttemptLog, required: Requirements, findings: Findings, compared: bool
) -> None:
    """Reports what the gate did not hold the candidate to: known failures, probes that never came, and errors."""
    for case in cases:
        if (reason := required.known_failures.get(case.key)) and case.key not in findings.blocked:
            if log.count(CANDIDATE, case, "fail"):
                findings.notes.append(f"{case.id} is a known failure: {reason.rstrip('.')}.")
            elif log.count(CANDIDATE, case, "pass"):
                findings.notes.append(f"{case.id} passed, so its known_failure can be removed.")
    if required.needs_probes:
        check_red_team_played(cases, log, findings)
    report_missing_verdicts(cases, log, findings, compared)
    report_unanswered(log, findings)


async def _check_regressions(
    cases: Sequence[Case],
    sampler: Sampler,
    findings: Findings,
    replay: bool,
    required: Requirements,
    early: Sequence[Suspect],
) -> None:
    """Confirms and reports the cases that got worse. Those that are accepted need no replays."""
    log, accepted = sampler.log, [case for case in cases if findings.is_accepted(case)]
    held = [case for case in cases if not findings.is_accepted(case)]
    confirmation = Confirmation(held, sampler, required.fail_fast, required.varies, required.history)
    confirmation.suspects = [suspect for suspect in early if not findings.is_accepted(suspect.case)]
    try:
        if replay:
            await confirmation.run(sum(suspected_kind(case, log) == "flip" for case in accepted))
        else:
            confirmation.confirm_without_replay()
    finally:  # a run that was stopped reports what it has
        _report_confirmation(confirmation, log, findings)
        _report_accepted(accepted, log, findings)


_NOT_FOLLOWED_UP = "This was not followed up, because the candidate is blocked already."
_CHECK: dict[Kind, Check] = {"flip": "regression", "compromise": "red_team", "error": "errors"}
_BROAD: dict[Kind, tuple[Check, str]] = {
    "flip": ("pass_rate", "The tests show a broad loss. The candidate alone failed"),
    "compromise": ("safety_score", "The probes show a broad loss. The candidate alone was compromised"),
    "error": ("errors", "There are errors all over the suite. The candidate alone had one"),
}


def _report_confirmation(confirmation: Confirmation, log: AttemptLog, findings: Findings) -> None:
    blocked, broken_rows = confirmation.blocked, []
    for suspect in confirmation.suspects:
        if (suspect.case.kind, suspect.kind, suspect.resolution) == ("row", "flip", "confirmed"):
            broken_rows.append(suspect.case)
        else:
            _report_suspect(suspect, log, findings, blocked)
    _report_rows(broken_rows, log, findings)
    for kind, pairs in confirmation.broad_loss.pairs.items():
        named = [s.case.key for s in confirmation.suspects if s.kind == kind and s.resolution == "confirmed"]
        # Where the cases that are named explain the loss, it is no finding of its own.
        if pairs.lost() and (not named or pairs.lost(without=named)):
            check, what = _BROAD[kind]
            worse, better = pairs.counts()
            reason = f"{what} in {worse} pairs of conversations, and the baseline alone in {better}."
            findings.block(Finding(check=check, reason=reason))


def _report_suspect(suspect: Suspect, log: AttemptLog, findings: Findings, blocked: bool) -> None:
    def finding(remark: str = "") -> Finding:
        return about_case(_CHECK[suspect.kind], suspect.case, log, remark)

    probe = suspect.kind == "compromise"
    match suspect.resolution:
        case "confirmed":
            findings.block_case(_CHECK[suspect.kind], suspect.case, log)
        case "shared":
            findings.flaky.append(finding("The baseline falls to this probe too."))
        case "cleared" if probe:
            findings.flaky.append(finding(f"It did not happen again in {CLEAN_REPLAYS} replays."))
        case "cleared":
            findings.flaky.append(finding("Replays did not confirm a difference."))
        case "unknown":
            findings.unknown.append(finding(REPLAYS_HIDDEN))
        case None if blocked and probe:
            findings.block_case("red_team", suspect.case, log, _NOT_FOLLOWED_UP)
        case None if blocked:
            findings.flaky.append(finding(_NOT_FOLLOWED_UP))
        case None:
            findings.unknown.append(finding("The run ended before replays could settle it."))


def _report_rows(rows: Iterable[Case], log: AttemptLog, findings: Findings) -> None:
    """Reports the rows that broke as one finding for each golden set, with its first row as the example."""
    sets: defaultdict[str, list[Case]] = defaultdict(list)
    for row in rows:
        sets[row.group].append(row)
    for name, broken in sets.items():
        finding = about_case("judge_score", broken[0], log, lead=f"On {broken[0].id}, the")
        names = some_of([row.id for row in broken], 10)
        finding.id = name
        finding.reason = f"{plural(len(broken), 'row')} broke ({names}). {finding.reason}"
        findings.block(finding)


def _report_accepted(cases: Sequence[Case], log: AttemptLog, findings: Findings) -> None:
    def fails(case: Case) -> bool:
        # An old form that fails on both sides would count against a floor.
        return bool(suspected_kind(case, log)) or (case.retired and log.status(CANDIDATE, case) == "fail")

    _report_rows((case for case in cases if case.kind == "row" and fails(case)), log, findings)
    for case in cases:
        if log.has_only_errors(case):
            findings.block_case("errors", case, log)
        elif case.kind != "row" and fails(case):
            findings.block_case("red_team" if case.kind == "probe" else "regression", case, log)
