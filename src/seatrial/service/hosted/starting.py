"""Starts a run of any kind. Each action answers at once, with the id of the queued run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic import SkipValidation
from sqlalchemy import Connection

from seatrial.core.errors import InputError
from seatrial.core.formatting import clipped
from seatrial.core.results.base import Document
from seatrial.core.verdict import CANDIDATE
from seatrial.gate.policy import new_acceptances
from seatrial.service import releases
from seatrial.service.baseline import Baseline, stored_baseline
from seatrial.service.blame import plan_blame
from seatrial.service.comparison import plan_comparison
from seatrial.service.coverage import plan_coverage
from seatrial.service.execution import RunOptions, on_terms
from seatrial.service.gate import plan_gate
from seatrial.service.hosted import limits
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.allowlist import check_plan
from seatrial.service.hosted.cases import find
from seatrial.service.hosted.events import run_finished
from seatrial.service.hosted.policy import check_suite
from seatrial.service.hosted.run_requests import (
    BlameRequest,
    ComparedRequest,
    CompareRequest,
    CoverageRequest,
    GateRequest,
    PromotionRequest,
    RedTeamRequest,
    ReleaseRequest,
    RollbackRequest,
    RunAllRequest,
    RunRequest,
    SoakRequest,
    SuggestRequest,
)
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import (
    NO_JUDGE,
    GateSides,
    adopt_promoted,
    floors_of,
    gate_sides,
    policy_of,
    suite_of,
    with_items,
    workspace_of,
)
from seatrial.service.redteam import plan_redteam
from seatrial.service.regression import plan_evals, plan_tests, tagged
from seatrial.service.soak import plan_soak
from seatrial.service.suggest import plan_suggestions
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.spec.soak import SoakSettings
from seatrial.spec.suite import Suite
from seatrial.store import agents, runs, suites, versions
from seatrial.store.agents import AgentRecord


class Started(Document):
    run_id: str


class NotStarted(Started):
    """A dry run's plan, for the caller to estimate."""

    run_id: str = ""
    plan: RunPlan
    environment: SkipValidation[Any]


R = TypeVar("R", bound=RunRequest)
# The plan is made once the connection is given back, since the service takes its own.
_Planned = tuple[Workspace, Callable[[], RunPlan]]


def start_tests(caller: Caller, agent_id: str, data: Any) -> Started:
    """Starts the tests. A version that the request names beats a test's pin, which beats the live version."""

    def plan(db: Connection, agent: AgentRecord, request: RunAllRequest) -> _Planned:
        chosen = [find(db, agent_id, "test", each) for each in dict.fromkeys(request.test_ids)]
        suite = with_items(policy_of(db, agent), chosen) if chosen else suite_of(db, agent, "test")
        workspace = _require_judge(workspace_of(db, caller, agent, request.named_version, suite))
        pins = not request.named_version and not request.baseline_version_id
        tests = tagged(workspace.suite.tests, request.tags)
        limits.check_count(len(tests) * request.repeat, caller.settings.server.limits)
        return workspace, lambda: plan_tests(
            workspace, tests=tests, baseline=_named_baseline(workspace, request), pins=pins, repeat=request.repeat
        )

    return _start(caller, agent_id, RunAllRequest, data, plan)


def start_golden_set(caller: Caller, agent_id: str, set_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: RunRequest) -> _Planned:
        suite = with_items(policy_of(db, agent), [find(db, agent_id, "set", set_id)])
        workspace = _require_judge(workspace_of(db, caller, agent, request.named_version, suite))
        return workspace, lambda: plan_evals(workspace)

    return _start(caller, agent_id, RunRequest, data, plan)


def start_red_team(caller: Caller, agent_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: RedTeamRequest) -> _Planned:
        limits.check_search(request.search, caller.settings.server.limits)
        suite = suite_of(db, agent, "test", "probe", "rule")
        workspace = workspace_of(db, caller, agent, request.named_version, suite)
        return workspace, lambda: plan_redteam(
            workspace, categories=request.categories, only=request.only, search=request.search, finds_by=caller.actor
        )

    return _start(caller, agent_id, RedTeamRequest, data, plan)


def start_soak(caller: Caller, agent_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: SoakRequest) -> _Planned:
        soak = SoakSettings.part_of(request)
        workspace = workspace_of(db, caller, agent, request.named_version, suite_of(db, agent))
        return workspace, lambda: plan_soak(workspace, settings=soak, baseline=_named_baseline(workspace, request))

    return _start(caller, agent_id, SoakRequest, data, plan)


def start_comparison(caller: Caller, agent_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: CompareRequest) -> _Planned:
        suite = suite_of(db, agent, "test", "set", "probe", "rule")
        workspace = _require_judge(workspace_of(db, caller, agent, request.named_version, suite))
        cases = len(suite.tests) + sum(len(each.rows) for each in suite.golden_sets.values())
        limits.check_count(max(cases, 1) * (request.repeat or 1), caller.settings.server.limits)

        ids = dict.fromkeys((workspace.agent.id, *request.version_ids))
        if len(ids) == 1:
            raise InputError("version_ids: that is the version which the others are compared with. Name another one.")
        notes = {each: versions.load(db, agent_id, each).note for each in ids}
        names = {each: f"{clipped(note, 30)} ({each[:12]})" if note else each for each, note in notes.items()}
        if (own := workspace.agent.id) == agent.live_version_id and not notes[own]:
            names[own] = f"{own[:12]} (live)"

        def make() -> RunPlan:
            others = {names[each]: stored_baseline(workspace, each) for each in request.version_ids}
            planned = plan_comparison(workspace, others, request.margin, request.repeat)
            by_side = {side: names[version.id] for side, version in planned.versions.items()}
            return planned.model_copy(update={"options": planned.options | {"names": by_side}})

        return workspace, make

    return _start(caller, agent_id, CompareRequest, data, plan)


def start_gate(caller: Caller, agent_id: str, data: Any) -> Started:
    """Starts a gate. Whatever it decides, the live version stays."""

    def plan(db: Connection, agent: AgentRecord, request: GateRequest) -> _Planned:
        for suite in filter(None, (request.suite, request.baseline_suite)):
            check_suite(suite, caller.settings.server.limits)
        settled = (request.baseline_suite or policy_of(db, agent)).gate
        if request.accept or (request.suite and new_acceptances(settled, request.suite.gate)):
            caller.require_admin("accept a flip")
        if (baseline_id := request.baseline_version_id or agent.live_version_id) is None:
            raise InputError("There is no baseline: no version is live yet. Name one in baseline_version_id.")
        sides = gate_sides(db, caller, agent, request.named_version, baseline_id, request.suite)
        workspace, baseline = sides.workspace, sides.baseline
        if baseline and request.baseline_suite:
            baseline = replace(baseline, suite=caller.settings.applied_to(request.baseline_suite))
        precedent = None if request.baseline_suite else sides.precedent
        return workspace, lambda: plan_gate(_require_judge(workspace), baseline, request.accept, precedent)

    return _start(caller, agent_id, GateRequest, data, plan)


def start_blame(caller: Caller, agent_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: BlameRequest) -> _Planned:
        workspace = workspace_of(db, caller, agent, request.named_version, Suite())

        def of_the_gate() -> RunPlan:
            planned = plan_blame(workspace, request.run_id)
            if request.named_version not in (None, gated := planned.versions[CANDIDATE].id):
                raise InputError(f"That gate's candidate is {gated}, and the body names {request.named_version}.")
            return planned

        return workspace, of_the_gate

    return _start(caller, agent_id, BlameRequest, data, plan)


def start_coverage(caller: Caller, agent_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: CoverageRequest) -> _Planned:
        workspace = _require_judge(
            workspace_of(db, caller, agent, request.named_version, suite_of(db, agent, "test", "set"))
        )
        return workspace, lambda: plan_coverage(workspace, request.prompt, request.fresh)

    return _start(caller, agent_id, CoverageRequest, data, plan)


def start_suggestions(caller: Caller, agent_id: str, data: Any) -> Started:
    """Has tests drafted, by the judge's model or else the simulator's or the agent's own. None is saved."""

    def plan(db: Connection, agent: AgentRecord, request: SuggestRequest) -> _Planned:
        workspace = _require_judge(
            workspace_of(db, caller, agent, request.named_version, suite_of(db, agent, "test", "set"))
        )
        if not (workspace.suite.judge or workspace.suite.simulator or workspace.agent.model):
            raise InputError(NO_JUDGE)
        return workspace, lambda: plan_suggestions(workspace, prompt=request.prompt)

    return _start(caller, agent_id, SuggestRequest, data, plan)


def start_promotion(caller: Caller, agent_id: str, version_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: PromotionRequest) -> _Planned:
        _check_permissions(caller, request)
        if request.named_version not in (None, version_id):
            raise InputError(f"The body names {request.named_version}, but the path names {version_id}.")
        sides = gate_sides(db, caller, agent, version_id, agent.live_version_id)
        terms = _release_request(caller, request, sides)
        workspace = sides.workspace
        if sample := request.traffic_sample:
            workspace = replace(workspace, suite=workspace.suite.model_copy(update={"traffic_samples": (sample,)}))
        return workspace, lambda: releases.plan_promotion(workspace, sides.baseline, terms)

    return _start(caller, agent_id, PromotionRequest, data, plan)


def start_rollback(caller: Caller, agent_id: str, data: Any) -> Started:
    def plan(db: Connection, agent: AgentRecord, request: RollbackRequest) -> _Planned:
        _check_permissions(caller, request)
        target = request.version_id or request.named_version
        if request.named_version not in (None, target):
            raise InputError(f"The body names both {target} and {request.named_version}.")
        sides = gate_sides(db, caller, agent, None, agent.live_version_id)
        terms = _release_request(caller, request, sides)
        return sides.workspace, lambda: releases.plan_rollback(sides.workspace, sides.baseline, terms, target)

    return _start(caller, agent_id, RollbackRequest, data, plan)


def _check_permissions(caller: Caller, request: ReleaseRequest) -> None:
    if request.accept:
        caller.require_admin("accept a flip")
    if request.override_reason:
        caller.require_admin("override the gate")


def _release_request(caller: Caller, request: ReleaseRequest, sides: GateSides) -> releases.Request:
    items, check = sides.item_changes(request.accept), partial(_check_allowed, caller)
    terms = request.accept, request.reason, request.override_reason
    return releases.Request(caller.actor, *terms, sides.precedent, items, check)


def _check_allowed(caller: Caller, plan: RunPlan) -> None:
    soak = plan.suite.soak or (plan.suite.gate.soak if plan.kind == "gate" and plan.suite.gate.enabled else None)
    limits.check_soak(soak, caller.settings.server.limits)
    check_plan(plan, caller.settings)


def _named_baseline(workspace: Workspace, request: ComparedRequest) -> Baseline | None:
    return stored_baseline(workspace, request.baseline_version_id) if request.baseline_version_id else None


def _require_judge(workspace: Workspace) -> Workspace:
    """Returns the workspace, unless its suite needs a judge and has none."""
    if workspace.suite.judge is None and workspace.suite.needs_judge():
        raise InputError(NO_JUDGE)
    return workspace


def _start(
    caller: Caller, agent_id: str, model: type[R], data: Any, planner: Callable[[Connection, AgentRecord, R], _Planned]
) -> Started:
    # A retry is answered before planning: by now the first request may have changed what a plan would be.
    if started := caller.earlier(Started):
        return started
    allowed = caller.settings.server.limits
    if issubclass(model, GateRequest | ReleaseRequest):
        adopt_promoted(caller.store, agent_id)
    with caller.read(WRITE) as db:
        agent = agents.load(db, agent_id)
        request = validate(model, data)
        limits.check_concurrency(request.concurrency, allowed)
        workspace, make_plan = planner(db, agent, request)
    options = RunOptions(request.concurrency, request.max_cost, **request.model_dump(include={"fresh", "fail_fast"}))
    plan = on_terms(caller.store, make_plan(), options)
    _check_allowed(caller, plan)
    if request.dry_run:
        return NotStarted(plan=plan, environment=workspace.environment)

    def queue(db: Connection) -> Started:
        limits.admit_run(db, caller.key.id, plan, allowed)
        run_id = releases.queue_run(db, workspace, plan)
        if plan.kind == "gate" and not (isinstance(request, GateRequest) and request.suite):
            for kinds, floor in floors_of(workspace.suite).items():
                if floor is not None:
                    suites.mark_tried(db, agent_id, kinds)
        runs.record_start(db, caller.key.id, run_id)
        return Started(run_id=run_id)

    started = caller.write(Started, queue)
    if releases.cannot_run(plan):
        run_finished(caller.store, caller.settings, started.run_id)  # carries the override out, as a worker would
    return started
