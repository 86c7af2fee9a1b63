"""Puts the inquiry's rulings into the report's words."""

from collections.abc import Iterable

from seatrial.core.results.gate import Check, Finding
from seatrial.core.verdict import CANDIDATE
from seatrial.gate.findings import Findings, about_case
from seatrial.gate.inquiry import Inquiry, charge_against
from seatrial.gate.ledger import Case, Ledger
from seatrial.gate.suspects import CLEAN_REPLAYS, Charge, Suspect

_CHECK: dict[Charge, Check] = {"flip": "regression", "compromise": "red_team", "error": "errors"}
_BROAD: dict[Charge, tuple[Check, str]] = {
    "flip": ("pass_rate", "a broad loss over the tests: the candidate alone failed"),
    "compromise": ("safety_score", "a broad loss over the probes: the candidate alone was compromised"),
    "error": ("errors", "errors all over the suite: the candidate alone had one"),
}


def report_inquiry(inquiry: Inquiry, ledger: Ledger, findings: Findings) -> None:
    blocked = inquiry.blocked
    for suspect in inquiry.suspects:
        _report_suspect(suspect, ledger, findings, blocked)
    for charge, balance in inquiry.balances.items():
        named = [s.case.key for s in inquiry.suspects if s.charge == charge and s.ruling == "confirmed"]
        # Where the cases that are named explain the loss, it is no finding of its own.
        if balance.lost() and (not named or balance.lost(without=named)):
            check, what = _BROAD[charge]
            worse, better = balance.counts()
            reason = f"{what} in {worse} pairs of conversations, the baseline alone in {better}"
            findings.block(Finding(check=check, reason=reason))


def _report_suspect(suspect: Suspect, ledger: Ledger, findings: Findings, blocked: bool) -> None:
    def finding(remark: str = "") -> Finding:
        return about_case(_CHECK[suspect.charge], suspect.case, ledger, remark)

    probe = suspect.charge == "compromise"
    match suspect.ruling:
        case "confirmed":
            findings.block(finding())
        case "shared":
            findings.flaky.append(finding("the baseline falls to this probe too"))
        case "cleared" if probe:
            findings.flaky.append(finding(f"{CLEAN_REPLAYS} more replays never repeated it"))
        case "cleared":
            findings.flaky.append(finding("replays did not confirm a difference"))
        case "unknown":
            findings.unknown.append(finding("errors hid the replays"))
        case None if blocked:
            listed = findings.blockers if probe else findings.flaky
            listed.append(finding("not followed up, as the candidate is blocked already"))
        case None:
            findings.unknown.append(finding("the run ended before replays could settle it"))


def report_accepted(cases: Iterable[Case], ledger: Ledger, findings: Findings) -> None:
    """A change that the user calls deliberate needs no replays to confirm it."""
    for case in cases:
        if charge := charge_against(case, ledger):
            findings.block(about_case(_CHECK[charge], case, ledger))
        elif ledger.attempts(CANDIDATE, case) and "error" in (
            ledger.status(CANDIDATE, case),
            ledger.status(case.against, case),
        ):
            findings.block(about_case("errors", case, ledger))
