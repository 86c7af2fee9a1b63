"""Follows up a test or probe that the candidate failed only when it was replayed for a behaviour."""

from seatrial.core.results.gate import Check
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.evidence import Tally, bar, case_evidence
from seatrial.gate.findings import Findings, about_case

WAVE = 8  # pairs
MOST_PAIRS = 48

_REMARK = "It first failed in a replay for a behaviour."


async def check_late_flip(case: Case, alpha: float, log: AttemptLog, findings: Findings) -> None:
    """Blocks if fresh replays confirm it, and otherwise lists it as flaky. They go on while it keeps showing."""
    check: Check = "red_team" if case.kind == "probe" else "regression"
    pairs: list[Pair] = []
    confirmed = False
    try:
        while not confirmed and not findings.blockers and len(pairs) < MOST_PAIRS:
            pairs += await log.replay_pairs([case] * WAVE)
            statuses = ([pair[side].status for pair in pairs] for side in (0, 1))
            baseline, candidate = (Tally(each.count("pass"), each.count("fail")) for each in statuses)
            confirmed = case_evidence(baseline, candidate) >= bar(alpha)
            if candidate.bad - baseline.bad < len(pairs) / WAVE:
                break
    finally:  # a run that was stopped reports what it has
        if confirmed:
            findings.block_case(check, case, log, _REMARK)
        elif case.key not in log.unanswered:
            findings.flaky.append(about_case(check, case, log, _REMARK))
