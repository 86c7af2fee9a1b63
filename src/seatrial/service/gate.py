"""Plans and runs a gate, which compares a candidate with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatrial.core.errors import InputError
from seatrial.core.results.gate import GateReport
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.gate.acceptances import refuse_unmatched
from seatrial.gate.fixtures import with_old_fixtures
from seatrial.gate.floors import Precedent, earlier_floors
from seatrial.gate.policy import policy_for
from seatrial.gate.protections import with_old_mocks
from seatrial.providers.pricing import FallbackPrice
from seatrial.service.baseline import Baseline, resolve_baseline, stored_baseline
from seatrial.service.execution import RunOptions, cases_of, execute
from seatrial.service.reuse import checks_of
from seatrial.service.traffic import gate_traffic
from seatrial.service.workspace import Workspace
from seatrial.spec.environment import Environment
from seatrial.spec.gate import Acceptance
from seatrial.spec.plan import RunPlan
from seatrial.spec.tool import MockRule
from seatrial.suites.redteam.catalog import select_probes
from seatrial.suites.redteam.planning import planned_red_team


async def run_gate(
    workspace: Workspace,
    *,
    baseline: str | Path | None = None,
    accept: Mapping[str, str] | None = None,
    options: RunOptions | None = None,
    allow_new: bool = False,
) -> GateReport:
    """Runs all that is configured on the baseline and the candidate, and decides.

    `baseline` is a project file, `git:REF` or a version id; by default the live version. `accept` maps the
    ids of deliberate changes, or patterns of them, to their reasons. It applies to the stored gate of the same
    versions and checks, if there is one. With `allow_new`, the commit of a git baseline may lack the project.
    """
    plan = plan_gate(workspace, resolve_baseline(workspace, baseline, allow_new), acceptances(accept))
    return await execute(workspace, plan, options, GateReport)


def plan_gate(
    workspace: Workspace,
    baseline: Baseline | None,
    accept: Sequence[Acceptance] = (),
    precedent: Precedent | None = None,
) -> RunPlan:
    """Plans a gate. With no baseline, the plan is that of a first promotion. Tests' pins are ignored.

    A server gives the `precedent`, which takes the place of the baseline's own suite.
    """
    on_a_server = precedent is not None
    if precedent is None and baseline and baseline.suite:
        precedent = Precedent(baseline.suite, [baseline.suite])
    policy = policy_for(workspace.suite, precedent.suite if precedent else None, accept)
    old_mocks: dict[str, tuple[MockRule, ...]] = {}
    if baseline:
        policy, old_mocks = with_old_mocks(policy, baseline.agent, workspace.agent)
    old_fixtures = None
    if precedent:
        policy, old_fixtures = with_old_fixtures(policy, precedent.suite, workspace.suite)
    others = {BASELINE: baseline} if baseline else {}
    red_team = policy.suite.red_team
    if red_team.enabled:
        select_probes(red_team)  # raises for a mistake in the user's probes
        pin = red_team.baseline_version_id
        if baseline and pin and pin != baseline.agent.id:
            others[pin] = stored_baseline(workspace, pin)
    traffic = gate_traffic(workspace, baseline, policy.suite)
    suite = policy.suite.model_copy(update={"traffic_samples": tuple(traffic.samples)})
    if red_team.enabled:
        suite = suite.model_copy(
            update={"red_team": planned_red_team(workspace.agent, suite, policy.retired, set(policy.added_tests))}
        )
    floors: list[Any] = [each.as_data() for each in earlier_floors(precedent, policy)] if precedent else []
    options: dict[str, Any] = {
        "floors": floors,
        "traffic_gone": traffic.gone,
        "added_tests": [*policy.added_tests],
        "tests_saved_apart": on_a_server,
        "accept_given": [each.id for each in accept],
        "unchanged": _is_unchanged(workspace, baseline, precedent) and not (policy.retired or old_fixtures),
        "providers_changed": bool(baseline and baseline.other_providers),
        "turns_red_team_off": red_team.enabled and not workspace.suite.red_team.enabled,
    }
    notes: list[Any] = [*(baseline.notes if baseline else ()), *policy.notes, *traffic.notes]
    plan = RunPlan(
        kind="gate",
        agent_id=workspace.agent_id,
        versions={CANDIDATE: workspace.agent} | {side: other.agent for side, other in others.items()},
        suite=suite,
        retired=policy.retired,
        old_fixtures=old_fixtures,
        old_mocks=old_mocks,
        baseline_rules=baseline.suite.rules if baseline and baseline.suite else {},
        options={"notes": notes} | {name: value for name, value in options.items() if value},
        environments=_priced_alike(workspace, others),
    )
    if accept:
        declared = all(version.model and not version.mcp for version in plan.versions.values())
        tools = {name for version in plan.versions.values() for tool in version.tools for name in tool.names}
        rules = {*plan.baseline_rules, *(precedent.suite.rules if precedent else ())}
        refuse_unmatched(options["accept_given"], cases_of(plan).values(), rules, tools if declared else None)
    return plan


def _is_unchanged(workspace: Workspace, baseline: Baseline | None, precedent: Precedent | None) -> bool:
    """Whether both sides are one version, which is known to have come with the same tests, rules and settings."""
    if not (baseline and baseline.suite and precedent) or baseline.agent.as_sent != workspace.agent.as_sent:
        return False
    return checks_of(workspace.suite) == checks_of(baseline.suite) == checks_of(precedent.suite)


def _priced_alike(workspace: Workspace, others: Mapping[str, Baseline]) -> dict[str, Environment]:
    """Each side's environment, with one price table for all. A price that the baseline has stays in force."""
    if BASELINE not in others:
        return {}
    baseline = others[BASELINE]
    prices = baseline.environment.prices
    if baseline.suite:  # the change cannot override a list price either
        proposed = {name: FallbackPrice(**dict(price)) for name, price in workspace.suite.prices.items()}
        prices = prices | proposed | baseline.suite.prices
    environments = {CANDIDATE: workspace.environment} | {side: other.environment for side, other in others.items()}
    return {side: replace(environment, prices=prices) for side, environment in environments.items()}


def acceptances(accept: Mapping[str, str] | None) -> list[Acceptance]:
    try:
        return [Acceptance(id=name, reason=reason) for name, reason in (accept or {}).items()]
    except ValueError:
        raise InputError("To accept a change, give its id and a reason of 1 to 2,000 characters.") from None
