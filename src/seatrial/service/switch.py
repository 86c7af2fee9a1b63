"""Acts on a decision: changes the live version or refuses to, and records either, in one transaction."""

from typing import Literal

from sqlalchemy import Connection

from seatrial.core.fields import Spec
from seatrial.core.ids import digest
from seatrial.core.results.gate import Basis, GateReport, Switch
from seatrial.core.verdict import CANDIDATE
from seatrial.service.alerts import stage_to_keep
from seatrial.spec.gate import Release
from seatrial.spec.plan import RunPlan
from seatrial.spec.suite import Suite
from seatrial.store import agents, audit, documents, runs, suites, versions
from seatrial.store.database import Store
from seatrial.suites.redteam.catalog import load_pack

_CASES = {"tests", "golden_sets"}


class ItemChanges(Spec):
    """What a server's release does to the suite's items when it switches. It travels in the plan's options."""

    last: int  # the number of the newest item that is played
    agreed: tuple[int, ...]  # pending removals that an admin's `accept` names
    covered: tuple[int, ...]  # old forms of which a current item loses nothing


def basis_of(plan: RunPlan) -> Basis:
    """Hashes the tests, the pack and the policy that a gate's decision rests on."""
    suites = [plan.suite, plan.retired] if plan.retired else [plan.suite]
    return Basis(
        tests=digest([suite.model_dump(mode="json", include=_CASES, exclude_defaults=True) for suite in suites]),
        pack=load_pack().version if plan.suite.red_team.enabled else None,
        policy=digest(plan.suite.model_dump(mode="json", exclude=_CASES)),
    )


def release_in(plan: RunPlan) -> Release | None:
    return Release.model_validate(plan.options["release"]) if "release" in plan.options else None


def settle(store: Store, run_id: str, plan: RunPlan, report: GateReport | None, stopped: bool = False) -> Switch:
    """Switches or refuses, and records that once. With no report, the gate was off or could not run."""
    release, candidate = release_in(plan), plan.versions[CANDIDATE].id
    assert release is not None
    gated = plan.suite.gate.enabled
    passed = not gated or (report is not None and report.decision == "pass")
    overridden = not passed and release.override_reason is not None and not stopped
    outcome: Literal["switched", "refused", "conflict"]
    with store.write() as db:
        if agents.has_promotion(db, run_id):
            outcome = "switched"
        elif not passed and not overridden:
            outcome = "refused"
        elif versions.switch_live(db, plan.agent_id, expected=release.expected_live, to=candidate):
            outcome = "switched"
            versions.bind_suite(db, plan.agent_id, candidate, documents.load(db, release.own_suite, Suite))
            _settle_items(db, run_id, plan, release, report)
            stage = stage_to_keep(db, plan, report)
            agents.record_promotion(db, run_id, plan.agent_id, release.expected_live, candidate, stage)
        else:
            # On PostgreSQL, another worker may have settled this same run while the switch waited for its lock.
            outcome = "switched" if agents.has_promotion(db, run_id) else "conflict"
        switch = Switch(
            action=release.action,
            outcome=outcome,
            overridden=overridden and outcome == "switched",
            gated=gated,
            previous_version_id=release.expected_live,
            live_version_id=candidate if outcome == "switched" else versions.live_version_id(db, plan.agent_id),
        )
        detail = {
            "run_id": run_id,
            "candidate_version_id": candidate,
            "baseline_version_id": release.expected_live,
            "decision": report and report.decision,
            "gated": gated,
            "overridden": switch.overridden,
            "override_reason": release.override_reason,
            "accepted": [{"id": each.id, "reason": each.reason} for each in report.accepted] if report else [],
            "basis": basis_of(plan).model_dump(),
        }
        action = release.action if outcome == "switched" else f"{release.action}_{'cancelled' if stopped else outcome}"
        reason = release.override_reason if switch.overridden else release.reason
        key = f"{run_id} {action} {stopped}"
        audit.record(db, plan.agent_id, release.actor, action, detail, reason=reason, report=report, key=key)
    return switch


def record_failure(store: Store, run_id: str) -> None:
    """Puts a release whose gate could not run into the audit trail, once. Any other run is left alone."""
    with store.write() as db:
        run = runs.load(db, run_id)
        if run.status == "failed" and (release := release_in(runs.plan_of(db, run_id, with_suite=False))):
            action = f"{release.action}_failed"
            detail = {"run_id": run_id, "candidate_version_id": run.candidate_version_id, "error": run.error}
            audit.record(
                db, run.agent_id, release.actor, action, detail, reason=release.reason, key=f"{run_id} {action}"
            )


def _settle_items(db: Connection, run_id: str, plan: RunPlan, release: Release, report: GateReport | None) -> None:
    if "items" not in plan.options:
        return
    changes = ItemChanges.model_validate(plan.options["items"])
    if agreed := suites.settle(db, plan.agent_id, changes.agreed):
        detail = {"removals": agreed, "run_id": run_id}
        reason = "; ".join(dict.fromkeys(each.reason for each in plan.suite.gate.accept))
        audit.record(db, plan.agent_id, release.actor, "removal_agreed", detail, reason=reason)
    if report is None or report.conversations or report.reused_run_id:  # or else nothing was held to the floors
        suites.settle(db, plan.agent_id, changes.covered)
        suites.confirm(db, plan.agent_id, up_to=changes.last)
