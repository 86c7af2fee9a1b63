"""Holds the candidate to the baseline's mocks and secrets, and to how much of its tools can be seen."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from seatrial.agents.base import Target
from seatrial.agents.tool_trust import ACCEPT_TOOL
from seatrial.core.formatting import listed
from seatrial.core.results.gate import Finding
from seatrial.core.transcript import LEAST_VISIBLE_FIRST
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.gate.policy import Policy
from seatrial.spec.agent import AgentVersion
from seatrial.spec.suite import Suite
from seatrial.spec.tool import MockRule, Tool


def with_old_mocks(
    policy: Policy, baseline: AgentVersion, candidate: AgentVersion
) -> tuple[Policy, dict[str, tuple[MockRule, ...]]]:
    """Finds the baseline's form of each mock that changed, and adds an old form of each test that gets that mock.

    Those old forms are played with the baseline's mocks. So are probes, golden rows and the soak, on both sides.
    """
    old_mocks, notes = {}, list(policy.notes)
    accepted, every = {each.id for each in policy.suite.gate.accept}, (*baseline.tools, *candidate.tools)
    names: dict[str, set[str]] = {}
    for tool in _remocked(baseline, candidate):
        known_as = {tool.name}.union(*(each.names for each in every if tool.name in each.names))
        if not accepted.isdisjoint(ACCEPT_TOOL + name for name in known_as):
            continue
        rules = tool.mock_rules
        if tool.mock is None and _may_really_answer(tool, baseline):
            notes.append(
                f"If the baseline really calls {tool.name}, the new mock of {tool.name} is ignored in this gate, "
                f"unless {ACCEPT_TOOL}{tool.name} is accepted."
            )
        else:
            rules = (*rules, MockRule.model_construct(result=tool.mock))
        if rules or not tool.url:
            old_mocks[tool.name], names[tool.name] = rules, known_as
            notes.append(
                f"The mock of {tool.name} changed, so the old one stays in force unless {ACCEPT_TOOL}{tool.name} "
                "is accepted, and the tests are played with both."
            )
    if not old_mocks:
        return replace(policy, notes=notes), {}
    retired = policy.retired or Suite()
    tests = {
        test.name: test
        for test in policy.suite.tests
        if any(test.mocks.keys().isdisjoint(each) for each in names.values())
    }
    tests |= {test.name: test for test in retired.tests}
    return replace(policy, retired=retired.model_copy(update={"tests": tuple(tests.values())}), notes=notes), old_mocks


def _remocked(baseline: AgentVersion, candidate: AgentVersion) -> Iterator[Tool]:
    """The tools whose mocks changed, as the baseline has them."""
    if "staging" in (baseline.side_effects, candidate.side_effects):
        return  # a test with mocks cannot be played there
    before, after = ({tool.name: tool for tool in version.tools} for version in (baseline, candidate))
    for tool in candidate.tools:  # a renamed tool is compared under the baseline's name for it
        if same := [old.name for old in baseline.tools if not set(old.names).isdisjoint(tool.names)]:
            after[same[0]] = after.pop(tool.name, tool)
    for name in before | after:
        if (name in before or _has_unlisted_tools(baseline)) and (name in after or _has_unlisted_tools(candidate)):
            old, new = (tools.get(name, Tool(name=name)) for tools in (before, after))
            if (old.mock, old.mock_rules) != (new.mock, new.mock_rules):
                yield old


def _has_unlisted_tools(version: AgentVersion) -> bool:
    return bool(version.python or version.mcp)


def _may_really_answer(tool: Tool, version: AgentVersion) -> bool:
    return tool.read_only if tool.url else _has_unlisted_tools(version)


def lost_protections(baseline: Target, candidate: Target, versions: Mapping[str, AgentVersion]) -> Finding | None:
    """The finding that less of the candidate's tools or secrets can be watched than of the baseline's."""
    losses = []
    seen_before, seen_now = (LEAST_VISIBLE_FIRST.index(side.visibility) for side in (baseline, candidate))
    if seen_now < seen_before:
        losses.append(f"its tools are {candidate.visibility}, and the baseline's are {baseline.visibility}")
    secrets = baseline.real_secrets  # of both sides
    kept = {secrets[variable] for variable in versions[CANDIDATE].secrets_env}
    if dropped := [variable for variable in versions[BASELINE].secrets_env if secrets[variable] not in kept]:
        losses.append(f"secrets_env no longer names the secret in {listed(dropped)}")
    if not losses:
        return None
    reason = f"The candidate cannot be checked for all that the baseline is: {'; '.join(losses)}."
    return Finding(check="red_team_coverage", id="red_team_coverage", reason=reason)
