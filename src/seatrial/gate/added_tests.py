"""Checks that each added or edited test passes on the candidate, whatever the baseline does with it."""

from collections.abc import Sequence
from math import ceil
from math import log as logarithm

from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.confirmation import WIDTH
from seatrial.gate.findings import REPLAYS_HIDDEN, Findings, about_case
from seatrial.gate.suspects import ERRORS_TOLERATED, OPENING_PAIRS

FLAKY_PASS_RATE = 0.25  # a test that passes at least this often is flaky, and its blocks are false ones

_MUST_PASS = "A test that is added or edited must pass, or be marked with `known_failure: REASON`."


async def check_must_pass(
    tests: Sequence[Case], log: AttemptLog, findings: Findings, replay: bool = True, rule: str = _MUST_PASS
) -> None:
    """Blocks on each test that fails, and keeps failing in replays. One that passes a replay is listed as flaky."""
    failing = [test for test in tests if log.status(CANDIDATE, test) == "fail" and test.key not in findings.blocked]
    if failing and replay:
        await _replay(failing, log, proven=bool(findings.blockers))
    for test in failing:
        if log.count(CANDIDATE, test, "pass"):
            if not any(finding.id == test.id for finding in findings.flaky):
                added = "was added or edited, and " * (test.key in findings.must_pass)
                findings.flaky.append(about_case("regression", test, log, f"This test {added}is flaky."))
        elif _is_hidden(test, log):
            findings.unknown.append(about_case("regression", test, log, REPLAYS_HIDDEN))
        else:
            findings.block_case("regression", test, log, rule)


async def _replay(failing: Sequence[Case], log: AttemptLog, proven: bool) -> None:
    """Replays the tests until each has passed once, or one has failed too often for chance."""
    failures = 1 + ceil(logarithm(alpha_budget.ADDED_TESTS / len(failing)) / logarithm(1 - FLAKY_PASS_RATE))

    def is_open(test: Case) -> bool:
        return not log.count(CANDIDATE, test, "pass") and not _is_hidden(test, log)

    await log.play((CANDIDATE, test) for test in failing[:WIDTH] if is_open(test) for _ in range(OPENING_PAIRS))
    for test in () if proven else failing:
        while is_open(test) and (failed := log.count(CANDIDATE, test, "fail")) < failures:
            await log.play([(CANDIDATE, test)] * min(failed, failures - failed))
        if is_open(test):
            return  # one test proves the block, and the others are named on what they have shown


def _is_hidden(test: Case, log: AttemptLog) -> bool:
    failed = log.count(CANDIDATE, test, "fail")
    return len(log.attempts(CANDIDATE, test)) - failed > ERRORS_TOLERATED + failed
