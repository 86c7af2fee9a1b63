"""Every conversation of a run, with its outcome."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import MISSING, fields
from types import GenericAlias
from typing import Any

import msgspec
from sqlalchemy import Connection, case, func, literal, select

from seatrial.core.data import batches
from seatrial.core.transcript import Message, Transcript, Turn, Usage
from seatrial.core.verdict import BASELINE, CANDIDATE, VARIANT, Job, Outcome
from seatrial.store import prompts
from seatrial.store.tables import KEYS_A_QUERY, attempts, insert_new_rows

Finished = tuple[Outcome, Transcript | None]


def _without_defaults(record: Any, **inner: Any) -> Any:
    """A Struct with a dataclass's fields, whose JSON leaves out their defaults. `inner` has the types of its parts."""
    listed: list[Any] = []
    for each in fields(record):
        default = each.default if each.default_factory is MISSING else each.default_factory()
        listed.append((each.name, inner.get(each.name, Any), msgspec.NODEFAULT if default is MISSING else default))
    return msgspec.defstruct(record.__name__, listed, omit_defaults=True)


# Defaults are over half of a short conversation's JSON.
_STORED_TRANSCRIPT = _without_defaults(
    Transcript,
    messages=GenericAlias(list, _without_defaults(Message)),
    turns=GenericAlias(list, _without_defaults(Turn, usage=_without_defaults(Usage) | None)),
)


def _encoded(transcript: Transcript) -> bytes:
    return msgspec.json.encode(msgspec.convert(transcript, _STORED_TRANSCRIPT, from_attributes=True))


def save(db: Connection, run_id: str, finished: Sequence[Finished]) -> None:
    """Stores finished jobs. A job's first outcome stands, so two workers that both played it leave one result."""
    pieces: dict[str, str] = {}
    rows = [
        (
            run_id,
            *outcome.job,
            outcome.status,
            outcome.conversation_id,
            msgspec.json.encode(outcome),
            _encoded(prompts.packed(transcript, pieces)) if transcript else None,
        )
        for outcome, transcript in finished
    ]
    prompts.save(db, run_id, pieces)
    insert_new_rows(db, attempts, rows)


def copy(db: Connection, source: str, run_id: str, sides: Collection[str], without: Iterable[str] = ()) -> None:
    """Gives a run another run's conversations on these sides, apart from those of the cases `without`."""
    others = [column for column in attempts.c if column is not attempts.c.run_id]
    rows = select(literal(run_id), *others).where(attempts.c.run_id == source, attempts.c.side.in_(sides))
    db.execute(attempts.insert().from_select([attempts.c.run_id, *others], rows))
    prompts.copy(db, source, run_id)
    for keys in batches(without, KEYS_A_QUERY):
        db.execute(attempts.delete().filter_by(run_id=run_id).where(attempts.c.case_key.in_(keys)))


def excess_failures(db: Connection, run_ids: Collection[str]) -> dict[str, float]:
    """By case, how much more often the candidate failed than the baseline in these runs, from -1 to 1."""
    share = func.avg(case((attempts.c.status == "fail", 1.0), else_=0.0))
    query = select(attempts.c.case_key, attempts.c.side, share).group_by(attempts.c.case_key, attempts.c.side)
    query = query.where(attempts.c.run_id.in_(run_ids), attempts.c.side.in_((BASELINE, CANDIDATE)))
    excess: dict[str, float] = {}
    for key, side, failed in db.execute(query.having(share > 0)):
        excess[key] = excess.get(key, 0.0) + float(failed) * (1 if side == CANDIDATE else -1)
    return excess


def outcomes(db: Connection, run_id: str, jobs: Collection[Job] | None = None) -> dict[Job, Outcome]:
    """The stored outcomes of the run, or of these jobs."""
    query = select(attempts.c.outcome).filter_by(run_id=run_id)
    queries = [query]
    if jobs is not None:
        query = query.where(attempts.c.side.in_({job.side for job in jobs}))
        queries = [
            query.where(attempts.c.case_key.in_(keys)) for keys in batches({job.case for job in jobs}, KEYS_A_QUERY)
        ]
    decode = msgspec.json.Decoder(Outcome).decode
    found = {outcome.job: outcome for each in queries for outcome in map(decode, db.scalars(each))}
    return found if jobs is None else {job: found[job] for job in jobs if job in found}


def case_keys(db: Connection, run_id: str) -> set[str]:
    return set(db.scalars(select(attempts.c.case_key).filter_by(run_id=run_id)))


def outcomes_of_cases(db: Connection, run_id: str, keys: Collection[str]) -> list[Outcome]:
    query = select(attempts.c.outcome).filter_by(run_id=run_id).where(attempts.c.case_key.in_(keys))
    query = query.order_by(attempts.c.case_key, attempts.c.attempt, attempts.c.side)
    return [msgspec.json.decode(body, type=Outcome) for body in db.scalars(query)]


def transcripts(db: Connection, run_id: str, conversation_ids: Iterable[str]) -> dict[str, Transcript]:
    decode = msgspec.json.Decoder(Transcript).decode
    # The run is compared here: in the query, SQLite would walk the whole run instead of the ids' index.
    query = select(attempts.c.run_id, attempts.c.conversation_id, attempts.c.transcript)
    found = {
        row.conversation_id: decode(row.transcript)
        for ids in batches(conversation_ids, KEYS_A_QUERY)
        for row in db.execute(query.where(attempts.c.conversation_id.in_(ids)))
        if row.run_id == run_id
    }
    prompts.unpack(db, run_id, found.values())
    return found


def outcome_of_conversation(db: Connection, run_id: str, conversation_id: str) -> Outcome | None:
    rows = db.execute(select(attempts.c.run_id, attempts.c.outcome).filter_by(conversation_id=conversation_id))
    return next((msgspec.json.decode(row.outcome, type=Outcome) for row in rows if row.run_id == run_id), None)


def run_of_conversation(db: Connection, conversation_id: str) -> str | None:
    run_id: str | None = db.scalar(select(attempts.c.run_id).filter_by(conversation_id=conversation_id))
    return run_id


def failed_cases(db: Connection, run_id: str) -> set[str]:
    """The keys of the cases that the candidate failed, or had an error on."""
    query = select(attempts.c.case_key).filter_by(run_id=run_id)
    query = query.where(~attempts.c.side.startswith(VARIANT))
    return set(db.scalars(query.where(attempts.c.side != BASELINE, attempts.c.status.in_(("fail", "error")))))


def _page(db: Connection, column: str, run_id: str, limit: int, offset: int) -> list[bytes]:
    query = select(attempts.c[column]).filter_by(run_id=run_id).where(attempts.c[column].is_not(None))
    query = query.order_by(attempts.c.side, attempts.c.case_key, attempts.c.attempt)
    return list(db.scalars(query.limit(limit).offset(offset)))


def page_of_outcomes(db: Connection, run_id: str, limit: int, offset: int) -> list[Outcome]:
    return [msgspec.json.decode(body, type=Outcome) for body in _page(db, "outcome", run_id, limit, offset)]


def page_of_transcripts(db: Connection, run_id: str, limit: int, offset: int) -> list[Transcript]:
    page = [msgspec.json.decode(body, type=Transcript) for body in _page(db, "transcript", run_id, limit, offset)]
    prompts.unpack(db, run_id, page)
    return page
