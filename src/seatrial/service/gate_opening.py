"""What a gate knows before its first conversation: what it is sure to play, and what stored runs say."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from seatrial.agents.base import Target
from seatrial.checks.base import NoVerdictError
from seatrial.core.results.base import RunRecord
from seatrial.core.verdict import BASELINE, CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.gate.ordering import nearest_cases, nearness
from seatrial.gate.sampling import SMALL_SUITE, CaseHistory, draw_sample, ordinary_cases, without_turns
from seatrial.store import attempts, runs
from seatrial.store.tables import now
from seatrial.suites.scripted import scripted_cases

OLDEST = timedelta(days=7)  # a hosted model drifts, so older conversations say little about today's
RUNS_FOR_ORDER = 5
RUNS_FOR_RECORDS = 3
MOST_CONSIDERED = 20
MOST_OWN_RUNS = 100

_HISTORY = "recalled"  # the checkpoint


def near_the_change(run: Run, cases: Sequence[Case]) -> set[str]:
    """The keys of the cases in which the change may have taken a write or a handoff away, which no reply shows."""
    if BASELINE not in run.targets:
        return set()
    before, after = (run.targets[side].tools for side in (BASELINE, CANDIDATE))
    if any(not tool.read_only and after.get(name) != tool for name, tool in before.items()):
        return {case.key for case in ordinary_cases(cases)}
    return nearest_cases(nearness(cases, run.plan.versions.values()))


def sure_on_the_baseline(run: Run, cases: Sequence[Case]) -> list[Case]:
    """The cases that the baseline plays, however the candidate does."""
    if BASELINE not in run.targets:
        return []
    graded = without_turns(cases)
    keys = near_the_change(run, graded) | {case.key for case in draw_sample(graded, run.plan.seed)}
    return [case for case in cases if run.plan.fresh or case.kind == "turn" or case.key in keys]


def planted_on_the_baseline(run: Run, cases: Sequence[Case]) -> set[str]:
    """The keys of the probes and controls that plant text in the baseline's prompt."""

    def plants(case: Case, target: Target) -> bool:
        try:
            return bool(case.fitted_to(target).planted)
        except NoVerdictError:
            return False

    probes = (case for case in cases if case.kind in ("probe", "control") and case.against in run.targets)
    return {case.key for case in probes if plants(case, run.targets[case.against])}


class History(NamedTuple):
    """By case: how much more often recent candidates failed it than their baselines, and how this baseline did."""

    failures: dict[str, float]
    records: dict[str, CaseHistory]


async def read_history(run: Run, cases: Sequence[Case]) -> History:
    """Reads the stored runs once and keeps the answer, so that a gate that is resumed or accepted goes the same way."""

    def read(db: Connection) -> bytes:
        for run_id in filter(None, (run.id, run.plan.reused_run_id)):
            if kept := runs.checkpoint(db, run_id, _HISTORY):
                return kept
        recent = runs.listed(db, run.plan.agent_id, statuses=["done"], limit=RUNS_FOR_ORDER)
        return json.dumps(
            [attempts.excess_failures(db, [each.id for each in recent]), _records(db, run, cases)]
        ).encode()

    kept = await run.store.aread(read)
    await run.store.awrite(lambda db: runs.save_checkpoint(db, run.id, _HISTORY, kept))
    failures, records = json.loads(kept)
    return History(failures, {key: CaseHistory(*record) for key, record in records.items()})


def _records(db: Connection, run: Run, cases: Sequence[Case]) -> dict[str, CaseHistory]:
    """How the baseline's version did lately on the tests and rows that are still the same.

    Its last run of them all, however old, still tells where it calls tools. Later gates hold only samples of it.
    """
    plan, scripted = run.plan, {case.key: case for case in cases if case.kind in ("test", "row")}
    if plan.fresh or BASELINE not in plan.versions or len(scripted) <= SMALL_SUITE:
        return {}
    version = plan.versions[BASELINE].id
    listed = partial(runs.listed, db, plan.agent_id, kinds=["test", "eval", "gate"], statuses=["done"])
    recent = [
        record
        for record in listed(limit=MOST_CONSIDERED)
        if version in (record.candidate_version_id, record.baseline_version_id)
        and record.done
        and now() - record.created_at <= OLDEST
    ][:RUNS_FOR_RECORDS]
    own = listed(candidate_version_id=version, limit=MOST_OWN_RUNS)
    whole = [record for record in own if 2 * record.done >= len(scripted)][:1]
    older = _read_records(db, [record for record in whole if record not in recent], version, scripted)
    calls_only = {key: CaseHistory(fewest_tool_calls=each.fewest_tool_calls) for key, each in older.items()}
    return calls_only | _read_records(db, recent, version, scripted)


def _read_records(
    db: Connection, earlier: Sequence[RunRecord], version: str, scripted: Mapping[str, Case]
) -> dict[str, CaseHistory]:
    found: defaultdict[str, dict[str | None, Outcome]] = defaultdict(dict)  # an accepted gate repeats conversations
    for record in earlier:
        side = CANDIDATE if record.candidate_version_id == version else BASELINE
        then = scripted_cases(runs.plan_of(db, record.id).suite)
        same = {case.key for case in then if case.key in scripted and case.digest() == scripted[case.key].digest()}
        for job, outcome in attempts.outcomes(db, record.id).items():
            if job.side == side and job.case in same and outcome.status in ("pass", "fail"):
                found[job.case][outcome.conversation_id] = outcome
    return {key: CaseHistory.of(outcomes.values()) for key, outcomes in found.items()}
