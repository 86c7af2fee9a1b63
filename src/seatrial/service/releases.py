"""Promotes and rolls back: changes the live version, through the gate."""

import getpass
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
from pydantic import JsonValue
from sqlalchemy import Connection

from seatrial.core.errors import ConflictError, InputError, NotFoundError, SetupError
from seatrial.core.meter import CANCELLED
from seatrial.core.results.gate import GateReport, Refusal, ReleaseResult, Switch
from seatrial.core.verdict import CANDIDATE
from seatrial.gate.floors import Precedent
from seatrial.service.baseline import Baseline, stored_baseline
from seatrial.service.execution import RunOptions, execute, save_run
from seatrial.service.gate import acceptances, plan_gate
from seatrial.service.switch import ItemChanges, record_failure, release_in, settle
from seatrial.service.traffic import with_own_traffic
from seatrial.service.versions import find_version
from seatrial.service.workspace import Workspace
from seatrial.spec.gate import Acceptance, Release
from seatrial.spec.plan import RunPlan
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.suite import Suite
from seatrial.store import agents, documents, runs, versions
from seatrial.store.database import Store

_OBSTACLE = "obstacle"  # in a plan's options: why the gate of an override cannot run


@dataclass(frozen=True)
class Request:
    """Who asks for a release, and on what terms."""

    actor: str
    accept: Sequence[Acceptance] = ()
    reason: str | None = None
    override_reason: str | None = None
    # The rest comes from a server.
    precedent: Precedent | None = None
    items: ItemChanges | None = None
    check: Callable[[RunPlan], None] = lambda plan: None  # raises for a gate that the server cannot run


async def promote(
    workspace: Workspace,
    version: str | None = None,
    *,
    accept: Mapping[str, str] | None = None,
    reason: str | None = None,
    override_reason: str | None = None,
    actor: str | None = None,
    options: RunOptions | None = None,
) -> ReleaseResult:
    """Gates the project's agent, or a saved `version`, against the live one, and makes it live if it passes.

    `accept` maps the ids of deliberate changes to their reasons. With `override_reason` it goes live whatever
    the gate says. Raises `ConflictError` if the live version changed while the gate ran.
    """
    if version is not None:
        workspace = replace(workspace, agent=find_version(workspace, version).agent)
    request = Request(actor or _local_user(), acceptances(accept), reason, override_reason)
    return await _release(workspace, plan_promotion(workspace, live_baseline(workspace), request), options)


async def rollback(
    workspace: Workspace,
    version: str | None = None,
    *,
    accept: Mapping[str, str] | None = None,
    reason: str | None = None,
    override_reason: str | None = None,
    actor: str | None = None,
    options: RunOptions | None = None,
) -> ReleaseResult:
    """Like `promote`, for an earlier version: by default the one that was live before."""
    request = Request(actor or _local_user(), acceptances(accept), reason, override_reason)
    return await _release(workspace, plan_rollback(workspace, live_baseline(workspace), request, version), options)


def live_baseline(workspace: Workspace) -> Baseline | None:
    """The live version, with the tests and policy that it was promoted with."""
    with workspace.store.read() as db:
        live = versions.live_version_id(db, workspace.agent_id)
    return stored_baseline(workspace, live) if live else None


def plan_promotion(workspace: Workspace, live: Baseline | None, request: Request) -> RunPlan:
    """A gate plan for `workspace.agent`, whose run ends by switching, if `live` is still live."""
    return _plan(workspace, live, request, "promote")


def plan_rollback(workspace: Workspace, live: Baseline | None, request: Request, version: str | None = None) -> RunPlan:
    if live is None:
        raise InputError("No version is live, so there is nothing to roll back.")
    version = _live_before(workspace, live) if version is None else version
    if version is None:
        raise InputError("No other version has been live. Name the version to roll back to.")
    target = find_version(workspace, version).agent
    if target.id == live.agent.id:
        raise InputError(f"{target.id} is live already.")
    return _plan(replace(workspace, agent=target), live, request, "rollback")


def _live_before(workspace: Workspace, live: Baseline) -> str | None:
    """The latest replaced version that is another agent. Seatrial 0.1.0 recorded no provider, so it gave another id."""
    own_ids = live.agent.id, live.agent.model_copy(update={"provider": None}).id
    with workspace.store.read() as db:
        return next((each for each in agents.replaced_versions(db, workspace.agent_id) if each not in own_ids), None)


def cannot_run(plan: RunPlan) -> bool:
    """Whether this is an override whose gate could not even be planned."""
    return _OBSTACLE in plan.options


def queue_run(db: Connection, workspace: Workspace, plan: RunPlan) -> str:
    """Saves a run for the workers. One that cannot run is saved as failed."""
    run_id = save_run(db, workspace, plan)
    if cannot_run(plan):
        runs.fail(db, run_id, str(plan.options[_OBSTACLE]))
    return run_id


@dataclass(frozen=True)
class StoredRelease:
    """A release's result, with its report left as it was stored, since a large one is slow to read."""

    outcome: ReleaseResult  # without the report
    report: bytes | None

    def as_json(self, *, with_error: bool = True) -> bytes:
        document = self.outcome.model_dump(mode="json", exclude=None if with_error else {"error"})
        return msgspec.json.encode(document | {"gate_report": self.report and msgspec.Raw(self.report)})


class _ReportHead(msgspec.Struct):
    switch: dict[str, Any] | None = None
    stopped: str | None = None


def release_result(store: Store, run_id: str) -> ReleaseResult | None:
    """Like `stored_release`, with the report read."""
    if (stored := stored_release(store, run_id)) is None:
        return None
    return stored.outcome.model_copy(
        update={"gate_report": stored.report and GateReport.model_validate_json(stored.report)}
    )


def stored_release(store: Store, run_id: str) -> StoredRelease | None:
    """What came of a release's run, once it has ended. Raises `ConflictError` if the live version had changed.

    An override holds even when the gate could not run, and is then carried out here. Without one, such a
    run gives None.
    """
    with store.read() as db:
        record = runs.load(db, run_id)
        report = runs.result_json(db, run_id) if record.status != "failed" else None
        plan = runs.plan_of(db, run_id) if record.status == "failed" else None
    head = msgspec.json.decode(report or b"{}", type=_ReportHead)
    if head.switch:
        switch = Switch.model_validate(head.switch)
    elif plan and (release := release_in(plan)) and (release.override_reason or not plan.suite.gate.enabled):
        switch, report = settle(store, run_id, plan, None), None
    else:
        return None
    if switch.outcome == "conflict":
        raise ConflictError(
            f"The live version changed to {switch.live_version_id} while the gate ran, so nothing was switched. "
            "Try again, to compare with that one."
        )
    error = None
    if report and switch.outcome == "refused":
        error = Refusal(message=f"The gate refused: {record.headline}.")
        if head.stopped == CANCELLED:
            error = Refusal(code="run_cancelled", message="The run was cancelled, so nothing was switched.", status=409)
    outcome = ReleaseResult(**dict(switch), run_id=run_id, error=error, gate_report=None)
    return StoredRelease(outcome, report if switch.gated else None)


def _plan(
    workspace: Workspace, live: Baseline | None, request: Request, action: Literal["promote", "rollback"]
) -> RunPlan:
    try:
        workspace = with_own_traffic(workspace)  # the version keeps the sample, to bring it to the next gate
        plan = plan_gate(workspace, live, request.accept, request.precedent)
        if plan.suite.gate.enabled:
            request.check(plan)
    except (InputError, NotFoundError, SetupError) as error:
        if request.override_reason is None:
            raise
        sides = {CANDIDATE: workspace.agent}
        options: dict[str, JsonValue] = {_OBSTACLE: str(error)}
        plan = RunPlan(kind="gate", agent_id=workspace.agent_id, versions=sides, suite=Suite(), options=options)
    with workspace.store.write() as db:
        own_suite = documents.save(db, workspace.suite)
    try:
        release = Release(
            action=action,
            actor=request.actor,
            reason=request.reason,
            override_reason=request.override_reason,
            expected_live=live and live.agent.id,
            own_suite=own_suite,
        )
    except ValueError:
        raise InputError("A reason must have 1 to 2,000 characters, and the actor's name one line.") from None
    items = {"items": request.items.as_data()} if request.items else {}
    plan = plan.model_copy(update={"options": plan.options | {"release": release.as_data()} | items})
    if plan.suite.gate.enabled:
        return plan
    nothing = Suite(gate=plan.suite.gate, red_team=RedTeamSettings(enabled=False))
    return plan.model_copy(update={"suite": nothing, "retired": None, "versions": {CANDIDATE: workspace.agent}})


async def _release(workspace: Workspace, plan: RunPlan, options: RunOptions | None) -> ReleaseResult:
    options = options or RunOptions()
    if options.dry_run and cannot_run(plan):  # an override would otherwise be carried out
        raise InputError(str(plan.options[_OBSTACLE]))
    try:
        if cannot_run(plan):
            with workspace.store.write() as db:
                options.meter.run_id = queue_run(db, workspace, plan)
            raise InputError(str(plan.options[_OBSTACLE]))
        run_id = (await execute(workspace, plan, options, GateReport)).run_id
    except (SetupError, InputError) as error:
        result = options.meter.run_id and release_result(workspace.store, options.meter.run_id)
        if not result:
            if options.meter.run_id:
                record_failure(workspace.store, options.meter.run_id)
            raise
        options.meter.announce(f"The gate could not run: {error}")
        return result
    result = release_result(workspace.store, run_id)
    assert result is not None
    return result


def _local_user() -> str:
    if actor := os.environ.get("SEATRIAL_ACTOR") or os.environ.get("GITHUB_ACTOR"):
        return actor
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "unknown"
