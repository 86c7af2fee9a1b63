"""What the gate says of tools and providers that changed: refusals, acceptances, and what went untested."""

from collections.abc import Mapping, Sequence
from functools import partial

from seatrial.agents.base import Target
from seatrial.agents.tool_trust import ACCEPT_TOOL, ToolTrust
from seatrial.core.formatting import plural
from seatrial.core.results.gate import Finding
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.findings import Findings, accept_advice
from seatrial.providers.deployments import ACCEPT_PROVIDER, advice_on_moved, is_configured
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment


def unwrapped_tools(candidate: Target) -> list[Finding]:
    """A blocker for each tool that would run out of Seatrial's reach. With any, nothing may be played."""
    reason = "{} no longer goes through Seatrial, so the candidate would really run it, and was not played."
    return [
        Finding(
            check="red_team_coverage", id=ACCEPT_TOOL + name, accept_as=ACCEPT_TOOL + name, reason=reason.format(name)
        )
        for name in candidate.trust.unwrapped
    ]


def report_tool_changes(
    targets: Mapping[str, Target], cases: Sequence[Case], log: AttemptLog, findings: Findings
) -> None:
    """Notes each tool that did not really run, and holds the gate where a verdict needs its real answers."""
    trust = targets[CANDIDATE].trust
    for name, change in trust.changes.items():
        if name not in trust.accepted:
            findings.notes.append(
                f"{name} {change}, so this gate does not trust it and never reaches it. To let it run, {_advice(name)}."
            )
    for name in sorted(trust.accepted & (trust.found.keys() | (trust.baseline or {}).keys())):
        _accept(ACCEPT_TOOL + name, f"{name} {trust.changes.get(name, 'has changed')}.", findings)
    names = [name for name in trust.stubbed if _is_withheld(name, trust, targets[BASELINE].trust)]
    if names and (blind := [case.id for case in cases if _fails_on_both(case, names, log)]):
        reason = (
            f"Both sides fail {plural(len(blind), 'test')}, such as {blind[0]!r}, while {min(names)} gives no real "
            f"answers, because it {trust.changes[min(names)]}. Give it a mock, or {_advice(min(names))}."
        )
        findings.unknown.append(Finding(check="regression", reason=reason))
    elif any(each.tool_calls for case in cases for each in log.attempts(CANDIDATE, case)):
        for name in filter(partial(_has_moved_untried, trust), trust.changes):
            reason = (
                f"{name} {trust.changes[name]}, so nothing shows that it still answers as the baseline's does. "
                f"To try it, {_advice(name)}."
            )
            findings.unknown.append(Finding(check="regression", reason=reason))


def report_harmless_tools(versions: Mapping[str, AgentVersion], trust: ToolTrust, findings: Findings) -> None:
    """Notes each tool that only the candidate declares harmless."""
    for name in versions[CANDIDATE].harmless_tools if trust.harmless is not None else ():
        if name in versions[BASELINE].harmless_tools or name in trust.found:
            continue
        if name in trust.accepted:
            _accept(ACCEPT_TOOL + name, f"{name} is newly declared harmless.", findings)
        else:
            findings.notes.append(
                f"{name} is newly declared harmless, so this gate does not let it run. To let it, {_advice(name)}."
            )


def report_provider_change(baseline: AgentVersion, environment: Environment, findings: Findings) -> None:
    """Says where the baseline ran, if its address is no longer configured."""
    if baseline.provider and not is_configured(baseline, environment):
        if ACCEPT_PROVIDER in findings.accept:
            _accept(
                ACCEPT_PROVIDER, f"The baseline ran at today's address, not {baseline.provider.base_url}.", findings
            )
        elif findings.decision == "inconclusive":
            findings.notes.append(advice_on_moved(baseline))


def _accept(name: str, what: str, findings: Findings) -> None:
    findings.excuse(name, Finding(check="regression", id=name, reason=what))


def _advice(tool: str) -> str:
    return accept_advice(ACCEPT_TOOL + tool)


def _is_withheld(name: str, trust: ToolTrust, baseline: ToolTrust) -> bool:
    before = trust.counterpart(trust.found[name])
    return before is not None and before.tool.name in baseline.stubbed


def _has_moved_untried(trust: ToolTrust, name: str) -> bool:
    """Whether a read that really answers the baseline now leads elsewhere, with no mock to stand for it."""
    now = trust.found[name]
    before = trust.counterpart(now)
    if name in trust.accepted or before is None or not (before.address and before.tool.read_only):
        return False
    only_renamed = name != before.tool.name and now.reaches_the_same_as(before)
    return before.tool.mock is None and now.tool.mock is None and not only_renamed


def _fails_on_both(case: Case, tools: list[str], log: AttemptLog) -> bool:
    if case.kind not in ("test", "row") or all(tool in case.environment.mocks for tool in tools):
        return False
    sides = (log.attempts(side, case) for side in (BASELINE, CANDIDATE))
    return all(any(each.status in ("fail", "error") and each.tool_calls for each in attempts) for attempts in sides)
