"""Runs: their plans, their state, their results and their totals."""

import zlib
from collections.abc import Collection
from dataclasses import fields
from datetime import datetime

import msgspec
from sqlalchemy import Connection, func, or_, select

from seatrial.core.errors import NotFoundError
from seatrial.core.ids import new_id
from seatrial.core.meter import Meter
from seatrial.core.patterns import FROM_STORE
from seatrial.core.results.base import RunKind, RunRecord, RunResult, RunStatus, result_model
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.spec.plan import RunPlan
from seatrial.spec.regression import RegressionTest
from seatrial.spec.suite import Suite
from seatrial.store import documents
from seatrial.store.tables import attempts, checkpoints, insert_if_new, last_number, now, results, run_starts, runs

_STOP = "stop"
_LARGEST_PLAIN_RESULT = 8 << 20  # a larger one is compressed, since the database would hold three copies of it at once
_RECORDS = select(*(runs.c[field.name] for field in fields(RunRecord)))
_NEWEST_FIRST = runs.c.number.desc(), runs.c.id
_UNENDED = select(runs.c.id, runs.c.status).where(runs.c.status.in_(("queued", "running"))).order_by(runs.c.created_at)


def create(db: Connection, plan: RunPlan, status: RunStatus) -> str:
    run_id = new_id("run")
    baseline = plan.versions.get(BASELINE)
    row = {
        "id": run_id,
        "agent_id": plan.agent_id,
        "number": last_number(db, runs, plan.agent_id) + 1,
        "kind": plan.kind,
        "status": status,
        "candidate_version_id": plan.versions[CANDIDATE].id,
        "baseline_version_id": baseline and baseline.id,
        # Apart, since the suite is large and the same from run to run.
        "suite_digest": documents.save(db, plan.suite),
        "plan_digest": documents.save(db, plan.model_copy(update={"suite": Suite()})),
    }
    db.execute(runs.insert(), row)
    return run_id


def load(db: Connection, run_id: str) -> RunRecord:
    row = db.execute(_RECORDS.where(runs.c.id == run_id)).first()
    if row is None:
        raise NotFoundError(f"There is no run {run_id}.")
    return RunRecord(*row)


def listed(
    db: Connection,
    agent_id: str,
    *,
    kinds: Collection[RunKind] = (),
    statuses: Collection[RunStatus] = (),
    candidate_version_id: str | None = None,
    id_prefix: str = "",
    limit: int = 20,
    offset: int = 0,
) -> list[RunRecord]:
    """Newest first."""
    query = _RECORDS.where(runs.c.agent_id == agent_id).order_by(*_NEWEST_FIRST)
    if kinds:
        query = query.where(runs.c.kind.in_(kinds))
    if statuses:
        query = query.where(runs.c.status.in_(statuses))
    if candidate_version_id:
        query = query.where(runs.c.candidate_version_id == candidate_version_id)
    if id_prefix:
        query = query.where(runs.c.id.startswith(id_prefix, autoescape=True))
    return [RunRecord(*row) for row in db.execute(query.limit(limit).offset(offset))]


def unended(db: Connection) -> dict[str, RunStatus]:
    """The status of each queued or running run, by id, oldest first."""
    return {row.id: row.status for row in db.execute(_UNENDED)}


def plan_of(db: Connection, run_id: str, *, with_suite: bool = True) -> RunPlan:
    row = db.execute(select(runs.c.plan_digest, runs.c.suite_digest).filter_by(id=run_id)).one()
    plan = documents.load(db, row.plan_digest, RunPlan)
    return plan.model_copy(update={"suite": documents.load(db, row.suite_digest, Suite)}) if with_suite else plan


class _Tests(msgspec.Struct):
    tests: list[msgspec.Raw] = []


class _Named(msgspec.Struct):
    name: str


def tests_of(db: Connection, run_id: str, names: Collection[str]) -> dict[str, RegressionTest]:
    """The tests of these names as the run played them. The rest of its suite is not loaded."""
    body = documents.body_of(db, db.execute(select(runs.c.suite_digest).filter_by(id=run_id)).scalar_one())
    named = (
        (msgspec.json.decode(each, type=_Named).name, each) for each in msgspec.json.decode(body, type=_Tests).tests
    )
    return {
        name: RegressionTest.model_validate_json(bytes(each), context=FROM_STORE)
        for name, each in named
        if name in names
    }


def update(db: Connection, run_id: str, **values: object) -> None:
    db.execute(runs.update().filter_by(id=run_id).values(**values))


def report_progress(db: Connection, run_id: str, meter: Meter) -> None:
    figures = _counts(meter) | {"phase": meter.phase or None, "cost": meter.cost}
    db.execute(runs.update().filter_by(id=run_id, status="running").values(figures))


def _counts(meter: Meter) -> dict[str, int]:
    return {"planned": meter.planned, "done": meter.done, "failed": meter.failed, "errored": meter.errored}


def finish(db: Connection, result: RunResult, status: RunStatus, meter: Meter) -> None:
    """Stores the result, in place of the partial one that a resumed run has."""
    db.execute(results.delete().filter_by(run_id=result.run_id))
    body = result.__pydantic_serializer__.to_json(result)
    if len(body) > _LARGEST_PLAIN_RESULT:
        body = zlib.compress(body, 1)
    db.execute(results.insert(), {"run_id": result.run_id, "body": body})
    figures = _counts(meter) | {"phase": None, "cost": result.cost}
    summary = {"conclusion": result.conclusion, "headline": result.headline(), "error": None}
    update(db, result.run_id, status=status, finished_at=now(), **figures, **summary)


def fail(db: Connection, run_id: str, error: str) -> None:
    update(db, run_id, status="failed", phase=None, error=error.replace("\0", ""), finished_at=now())


def result_json(db: Connection, run_id: str) -> bytes | None:
    body: bytes | None = db.scalar(select(results.c.body).filter_by(run_id=run_id))
    return body if body is None or body.startswith(b"{") else zlib.decompress(body)


def result_of(db: Connection, run: RunRecord) -> RunResult | None:
    body = result_json(db, run.id)
    return None if body is None else result_model(run.kind).model_validate_json(body)


def save_checkpoint(db: Connection, run_id: str, key: str, body: bytes) -> None:
    """Stores finished work other than a conversation, so that a resumed run does not repeat it."""
    db.execute(insert_if_new(db, checkpoints), {"run_id": run_id, "key": key, "body": body})


def replace_checkpoint(db: Connection, run_id: str, key: str, body: bytes) -> None:
    db.execute(checkpoints.delete().filter_by(run_id=run_id, key=key))
    save_checkpoint(db, run_id, key, body)


def copy_checkpoints(db: Connection, source: str, run_id: str, patterns: Collection[str]) -> list[str]:
    """Gives a run those of another's checkpoints whose keys are LIKE one of the patterns. Returns the keys."""
    query = select(checkpoints.c.key, checkpoints.c.body).filter_by(run_id=source)
    rows = db.execute(query.where(or_(*map(checkpoints.c.key.like, patterns)))).all()
    for row in rows:
        save_checkpoint(db, run_id, row.key, row.body)
    return [row.key for row in rows]


def checkpoint(db: Connection, run_id: str, key: str) -> bytes | None:
    body: bytes | None = db.scalar(select(checkpoints.c.body).filter_by(run_id=run_id, key=key))
    return body


def record_start(db: Connection, key_id: str, run_id: str) -> None:
    db.execute(run_starts.insert(), {"key_id": key_id, "run_id": run_id})


def count_unfinished(db: Connection, key_id: str) -> int:
    query = select(func.count()).select_from(run_starts.join(runs)).where(run_starts.c.key_id == key_id)
    return db.execute(query.where(runs.c.status.in_(("queued", "running")))).scalar_one()


def start_times(db: Connection, key_id: str, kind: RunKind, since: datetime) -> list[datetime]:
    """When this key started runs of this kind, newest first."""
    query = select(runs.c.created_at).join(run_starts).where(run_starts.c.key_id == key_id)
    query = query.where(runs.c.kind == kind, runs.c.created_at > since)
    return list(db.scalars(query.order_by(runs.c.created_at.desc())))


def totals(db: Connection, agent_id: str, since: datetime) -> tuple[int, int, float | None]:
    """Runs, their conversations, and their cost, which is None if a part of it is unknown."""
    unpriced = func.count().filter(runs.c.cost.is_(None), runs.c.done > 0)
    query = select(func.count(), func.sum(runs.c.done), func.sum(runs.c.cost), unpriced)
    count, done, cost, unknown = db.execute(query.where(runs.c.agent_id == agent_id, runs.c.created_at >= since)).one()
    return count, done or 0, None if unknown else cost or 0.0


def count_by_kind_and_status(db: Connection) -> list[tuple[str, str, int]]:
    query = select(runs.c.kind, runs.c.status, func.count()).group_by(runs.c.kind, runs.c.status)
    return [(kind, status, count) for kind, status, count in db.execute(query)]


def ask_to_stop(db: Connection, run_id: str, reason: str) -> None:
    save_checkpoint(db, run_id, _STOP, reason.encode())


def reason_to_stop(db: Connection, run_id: str) -> str | None:
    reason = checkpoint(db, run_id, _STOP)
    return reason.decode() if reason else None


def is_with_workers(db: Connection, run_id: str) -> bool:
    """Whether a server has this run, which its workers go on with whatever becomes of one of them."""
    return (
        not load(db, run_id).has_ended and db.scalar(select(run_starts.c.key_id).filter_by(run_id=run_id)) is not None
    )


def older(db: Connection, agent_id: str, keep: int, before: datetime | None) -> list[str]:
    """The ids of the agent's runs after the newest `keep`, that began before this time. Oldest first."""
    query = select(runs.c.id, runs.c.created_at).filter_by(agent_id=agent_id).order_by(*_NEWEST_FIRST).offset(keep)
    return [row.id for row in db.execute(query) if before is None or row.created_at < before][::-1]


def agents_with_runs_before(db: Connection, before: datetime) -> list[str]:
    return list(db.scalars(select(runs.c.agent_id).where(runs.c.created_at < before).distinct()))


def unfinished_gates(db: Connection) -> list[str]:
    return list(db.scalars(select(runs.c.id).where(runs.c.kind == "gate", runs.c.status != "done")))


def delete(db: Connection, run_id: str) -> set[str]:
    """Deletes a run with all its evidence. Returns the digests of its documents, which others may share."""
    digests = db.execute(select(runs.c.suite_digest, runs.c.plan_digest).filter_by(id=run_id)).one()
    for table in (attempts, results, checkpoints, run_starts):
        db.execute(table.delete().filter_by(run_id=run_id))
    db.execute(runs.delete().filter_by(id=run_id))
    return set(digests)
