"""Lets a gate with acceptances go on from the stored gate of the same versions and checks.

The new run starts with a copy of the old one's conversations. It follows the usual procedure, so it plays whatever the
old run left out because it was blocked already, and nothing else.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from seatrial.core.errors import NotFoundError
from seatrial.core.results.gate import GateReport
from seatrial.core.verdict import BASELINE, CANDIDATE, Job, Status
from seatrial.engine.scheduler import Run
from seatrial.gate.acceptances import changes_what_is_played
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.findings import Findings
from seatrial.service.gate_opening import MOST_CONSIDERED, OLDEST
from seatrial.service.switch import basis_of
from seatrial.spec.plan import RunPlan
from seatrial.spec.suite import Suite
from seatrial.store import attempts, runs
from seatrial.store.database import Store
from seatrial.store.tables import now

_COPIED = "reused"  # the checkpoint that lists what was copied
_NO_CHECKS = {"notes", "release", "items", "accept_given", "unchanged", "providers_changed"}  # of a plan's options


def with_stored_run(store: Store, plan: RunPlan) -> RunPlan:
    """The plan, set to go on from the newest gate that played the same, if it accepts something and there is one."""
    if plan.fresh or not plan.suite.gate.accept or plan.plays_nothing:
        return plan
    baseline, played = plan.versions.get(BASELINE), _played(plan)
    with store.read() as db:
        candidate = plan.versions[CANDIDATE].id
        for record in runs.listed(
            db, plan.agent_id, kinds=["gate"], candidate_version_id=candidate, limit=MOST_CONSIDERED
        ):
            if record.baseline_version_id != (baseline and baseline.id) or record.conclusion is None:
                continue
            earlier = runs.plan_of(db, record.id)
            if earlier.plays_nothing or _played(earlier) != played:
                continue
            report = runs.result_of(db, record)
            assert isinstance(report, GateReport)
            since = report.reused_from or record.created_at
            same_pack = report.basis and report.basis.pack == basis_of(plan).pack
            # The errors that made a run inconclusive would make this one so too.
            if report.decision == "inconclusive" or now() - since > OLDEST or not same_pack:
                break
            return plan.model_copy(update={"reused_run_id": record.id, "seed": earlier.seed})
    return plan


def checks_of(suite: Suite) -> Suite:
    """The suite without its acceptances, and without the sample of traffic, which is drawn for each gate."""
    return suite.model_copy(update={"gate": suite.gate.model_copy(update={"accept": ()}), "traffic_samples": ()})


def _played(plan: RunPlan) -> list[Any]:
    """All that decides which conversations a gate has and how it grades them, but for its recorded turns."""
    return [
        {side: version.as_sent for side, version in plan.versions.items()},
        checks_of(plan.suite),
        plan.model_dump(mode="json", include={"retired", "baseline_rules", "old_fixtures", "old_mocks"}),
        {name: value for name, value in plan.options.items() if name not in _NO_CHECKS},
        changes_what_is_played(plan.suite.gate.accept),
    ]


@dataclass(frozen=True)
class StoredGate:
    """The gate that a run goes on from."""

    report: GateReport
    statuses: dict[Job, Status]
    played_everything: bool  # on the baseline too, so a blocker may rest on cases that no sample would hold

    @property
    def varied(self) -> bool:
        """Whether some version both passed and failed one case."""
        seen: defaultdict[tuple[str, str], set[Status]] = defaultdict(set)
        for job, status in self.statuses.items():
            seen[job.side, job.case].add(status)
        return any(each >= {"pass", "fail"} for each in seen.values())

    def keep_blockers(self, run: Run, log: AttemptLog, findings: Findings) -> None:
        """Keeps each blocker that was not accepted, where this run had no reason to read all its conversations."""
        stored = Counter(job.case for job in self.statuses if job.side == CANDIDATE)
        unread = {
            case.id
            for case in run.cases.values()
            if case.kind in ("test", "probe", "control")
            and len(log.attempts(CANDIDATE, case)) < stored[case.key]
            and not findings.is_accepted(case)
        }
        reported = {(each.check, each.id) for each in (*findings.blockers, *findings.flaky)}
        findings.blockers += [
            each
            for each in self.report.blockers
            if each.id in unread and (each.check, each.id) not in reported and each.accept_as not in findings.accept
        ]


async def copy_stored_gate(run: Run) -> StoredGate | None:
    """Copies the stored gate's conversations into this run, once. They count as neither played nor paid for."""
    if (source := run.plan.reused_run_id) is None:
        return None

    def copy(db: Connection) -> bytes | None:
        if copied := runs.checkpoint(db, run.id, _COPIED):
            return copied
        try:
            record = runs.load(db, source)
        except NotFoundError:  # it was pruned meanwhile
            return None
        report = runs.result_of(db, record)
        assert isinstance(report, GateReport)
        report.reused_from = report.reused_from or record.created_at
        earlier, before_it = runs.plan_of(db, source), json.loads(runs.checkpoint(db, source, _COPIED) or "[]")
        everything = earlier.fresh or report.baseline_cases is None or any(before_it[3:])
        same_turns = earlier.suite.traffic_samples == run.plan.suite.traffic_samples
        turns = {key for key, case in run.cases.items() if case.kind == "turn"}
        attempts.copy(db, source, run.id, run.plan.versions, without=() if same_turns else turns)
        blocks = runs.copy_checkpoints(db, source, run.id, [f"%/{side}/%" for side in (BASELINE, CANDIDATE)])
        statuses = [[*job, outcome.status] for job, outcome in attempts.outcomes(db, run.id).items()]
        kept = {"run_id", "conclusion", "decision", "blockers", "causes", "reused_from"}
        copied = json.dumps([report.model_dump(mode="json", include=kept), statuses, blocks, everything]).encode()
        runs.save_checkpoint(db, run.id, _COPIED, copied)
        return copied

    if (copied := await run.store.awrite(copy)) is None:
        return None
    report, rows, blocks, *everything = json.loads(copied)
    statuses = {Job(side, case, attempt): status for side, case, attempt, status in rows}
    run.take_as_paid(statuses, blocks)
    return StoredGate(GateReport.model_validate(report), statuses, all(everything))
