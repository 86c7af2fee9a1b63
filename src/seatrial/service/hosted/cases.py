"""Saves, reads, changes and deletes regression tests and golden sets, one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from seatrial.agents.declared_tools import unmatchable_bans
from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.names import nearest
from seatrial.core.patterns import FROM_STORE
from seatrial.core.results.base import Document
from seatrial.core.verdict import CANDIDATE, Job, Status
from seatrial.gate.policy import substance
from seatrial.service.hosted import limits
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.allowlist import check_code
from seatrial.service.hosted.offers import has_unlisted_tools
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import (
    NO_JUDGE,
    author_of,
    effective_policy,
    item_of,
    pending_removals,
    policy_of,
)
from seatrial.spec.regression import GoldenRow, GoldenSet, RegressionTest
from seatrial.spec.suite import Suite, misspelt_tools
from seatrial.store import agents, attempts, audit, runs, suites, versions
from seatrial.store.agents import AgentRecord
from seatrial.store.suites import Author, Item, Kind
from seatrial.suites.scripted import TEST

RUNS_SEARCHED = 20  # for a test's last verdict
VERSIONS_SEARCHED = 100  # for the tools that a test may name

_NOUNS: dict[Kind, str] = {"test": "test", "set": "golden set"}


class SavedTest(RegressionTest):
    id: str
    created_at: datetime
    last_status: Status | None = Field(None, description="On the candidate of its last run. Null before the first.")
    last_run_id: str | None = None
    last_version_id: str | None = Field(None, description="The version that `last_status` is about.")


class GoldenSetSummary(Document):
    id: str
    name: str
    row_count: int
    created_at: datetime


class SavedGoldenSet(GoldenSetSummary):
    rows: list[GoldenRow]
    pending: bool = Field(False, description="This change lost rows, which stay in force until an admin agrees.")


class Deleted(Document):
    id: str
    deleted: bool = True
    pending: bool = Field(False, description="It stays in force until an admin agrees to the removal.")


def save_test(caller: Caller, agent_id: str, data: Any) -> SavedTest:
    caller.require(WRITE)
    test = validate(RegressionTest, data)
    return caller.write(SavedTest, lambda db: add_test(db, caller, agent_id, test))


def add_test(db: Connection, caller: Caller, agent_id: str, test: RegressionTest) -> SavedTest:
    agent = agents.load(db, agent_id, lock=True)
    check_tests(db, caller, agent, policy_of(db, agent), [test])
    return _saved_test(agent_id, _add(db, caller, agent_id, item_of("test", test)))


def update_test(caller: Caller, agent_id: str, test_id: str, data: Any) -> SavedTest:
    """Replaces a test. The id follows the name. What `GET` adds to a test may be sent back, and is ignored."""
    caller.require(WRITE)
    test = validate(RegressionTest, _without_additions(data, SavedTest, RegressionTest))
    new = item_of("test", test)

    def update(db: Connection) -> SavedTest:
        agent = agents.load(db, agent_id, lock=True)
        if (old := find(db, agent_id, "test", test_id)) == new:
            return _with_verdicts(db, agent_id, [old])[0]
        check_tests(db, caller, agent, policy_of(db, agent), [test])
        _change(db, caller, agent_id, old, new)
        return _saved_test(agent_id, new)

    return caller.write(SavedTest, update)


def check_tests(
    db: Connection, caller: Caller, agent: AgentRecord, policy: Suite, tests: Sequence[RegressionTest]
) -> None:
    """Refuses tests that could not run under this policy, or could not fail."""
    if problems := problems_of(db, caller, agent, policy, tests):
        raise InputError([f"{tests[index].name!r}: {problem}" for index, problem in problems])


def problems_of(
    db: Connection, caller: Caller, agent: AgentRecord, policy: Suite, tests: Sequence[RegressionTest]
) -> list[tuple[int, str]]:
    """Why each of these tests, by its position, could not run or could not fail."""
    for pin in {test.pinned_version_id for test in tests}:
        if pin:
            versions.load(db, agent.id, pin)
    suite = caller.settings.applied_to(policy).model_copy(update={"tests": tuple(tests)})
    check_code(None, suite.own_checks(), caller.settings)
    return [*_unmet_needs(suite), *_unknown_tools(db, agent, suite)]


def _unmet_needs(suite: Suite) -> Iterator[tuple[int, str]]:
    yield from ((index, f"{key}: {problem}") for index, key, problem in suite.unmet_needs())
    for index, test in enumerate(suite.tests if suite.judge is None else ()):
        if any(each.judge for each in test.all_expectations()):
            yield index, f"judge: {NO_JUDGE}"


def check_needs(suite: Suite) -> None:
    """Refuses a suite that lacks the judge, simulator or backend for one of its tests or golden sets."""
    problems = [f"The test {suite.tests[index].name!r}: {why.partition(': ')[2]}" for index, why in _unmet_needs(suite)]
    problems += [f"The golden set {name!r}: {NO_JUDGE}" for name in suite.golden_sets if suite.judge is None]
    if problems:
        raise InputError(problems)


def has_judge(caller: Caller, agent_id: str) -> bool:
    with caller.read() as db:
        return effective_policy(db, caller, agents.load(db, agent_id)).judge is not None


def _unknown_tools(db: Connection, agent: AgentRecord, suite: Suite) -> Iterator[tuple[int, str]]:
    """Finds the tools that tests name and no version has. Where only a run can list them, only a near miss counts."""
    saved = [each.agent for each in versions.listed(db, agent.id, limit=VERSIONS_SEARCHED)]
    saved += [versions.load(db, agent.id, agent.live_version_id).agent] if agent.live_version_id else []
    tools = [tool for version in saved for tool in version.tools]
    known = {name for tool in tools for name in tool.names}
    for index, test in enumerate(suite.tests):
        yield from ((index, problem) for problem in unmatchable_bans(test.all_expectations(), tools))
    if any(map(has_unlisted_tools, saved)):
        yield from ((index, problem) for index, _, problem in misspelt_tools(suite, known))
        return
    for index, test in enumerate(suite.tests):
        asserted = (name for expected in test.all_expectations() for _, name in expected.tools_named())
        for name in dict.fromkeys((*test.mocks, *test.mock_rules, *test.approve, *asserted)):
            if name not in known:
                hint = f"Did you mean {nearest(name, known)!r}? " if known else ""
                yield index, f"the agent has no tool {name!r}. {hint}If it is new, save the version that has it first."


def list_tests(caller: Caller, agent_id: str, window: Window) -> Page[SavedTest]:
    with caller.read() as db:
        agents.load(db, agent_id)
        return window.page(
            lambda limit, offset: _with_verdicts(db, agent_id, suites.listed(db, agent_id, "test", limit, offset))
        )


def get_test(caller: Caller, agent_id: str, test_id: str) -> SavedTest:
    with caller.read() as db:
        return _with_verdicts(db, agent_id, [find(db, agent_id, "test", test_id)])[0]


def delete_test(caller: Caller, agent_id: str, test_id: str) -> Deleted:
    """Deletes a test. Unless an admin deletes it, it stays in force until one agrees."""
    return caller.write(Deleted, lambda db: _delete(db, caller, agent_id, "test", test_id))


def save_golden_set(caller: Caller, agent_id: str, data: Any) -> SavedGoldenSet:
    """Adds a golden set. It may come before its judge, since one request can then name the judge and pin the set."""
    caller.require(WRITE)
    golden_set = validate(GoldenSet, data)
    return caller.write(
        SavedGoldenSet, lambda db: put_golden_set(db, caller, agent_id, golden_set, None, needs_judge=False)
    )


def update_golden_set(caller: Caller, agent_id: str, set_id: str, data: Any) -> SavedGoldenSet:
    """Replaces a golden set. The id follows the name. What `GET` adds to a set may be sent back, and is ignored."""
    caller.require(WRITE)
    golden_set = validate(GoldenSet, _without_additions(data, SavedGoldenSet, GoldenSet))

    def update(db: Connection) -> SavedGoldenSet:
        agents.load(db, agent_id, lock=True)
        return put_golden_set(db, caller, agent_id, golden_set, find(db, agent_id, "set", set_id))

    return caller.write(SavedGoldenSet, update)


def put_golden_set(
    db: Connection, caller: Caller, agent_id: str, golden_set: GoldenSet, old: Item | None, *, needs_judge: bool = True
) -> SavedGoldenSet:
    """Adds the set, or puts it in the place of `old`."""
    policy = effective_policy(db, caller, agents.load(db, agent_id, lock=True))
    if needs_judge:
        check_needs(policy.model_copy(update={"golden_sets": {golden_set.name: golden_set}}))
    new = item_of("set", golden_set)
    if old is None or old == new:
        return _with_rows(agent_id, old or _add(db, caller, agent_id, new))
    if new.name != old.name:
        _refuse_if_pinned(policy, old)
    pending = _change(db, caller, agent_id, old, new)
    return _with_rows(agent_id, new).model_copy(update={"pending": pending})


def list_golden_sets(caller: Caller, agent_id: str, window: Window) -> Page[GoldenSetSummary]:
    with caller.read() as db:
        agents.load(db, agent_id)
        return window.page(
            lambda limit, offset: [
                _summary(agent_id, each) for each in suites.listed(db, agent_id, "set", limit, offset)
            ]
        )


def get_golden_set(caller: Caller, agent_id: str, set_id: str) -> SavedGoldenSet:
    with caller.read() as db:
        return _with_rows(agent_id, find(db, agent_id, "set", set_id))


def delete_golden_set(caller: Caller, agent_id: str, set_id: str) -> Deleted:
    """Deletes a golden set. Unless an admin deletes it, it stays in force until one agrees."""
    return caller.write(Deleted, lambda db: _delete(db, caller, agent_id, "set", set_id))


def find(db: Connection, agent_id: str, kind: Kind, item_id: str) -> Item:
    agents.load(db, agent_id)
    item = suites.find(db, item_id)
    if item is None or suites.item_id(agent_id, kind, item.name) != item_id:
        raise NotFoundError(f"This agent has no {_NOUNS[kind]} {item_id}.")
    return item


def _add(db: Connection, caller: Caller, agent_id: str, item: Item) -> Item:
    agents.load(db, agent_id, lock=True)
    _refuse_taken_name(db, agent_id, item)
    suites.append(db, agent_id, item, author_of(caller))
    limits.check_suite_size(db, agent_id, caller.settings.server.limits)
    _audit(db, caller, agent_id, item, "saved", {"id": suites.item_id(agent_id, item.kind, item.name)})
    return item


def _change(db: Connection, caller: Caller, agent_id: str, old: Item, new: Item) -> bool:
    """Puts `new` in the place of `old`. Returns whether the old form stays in force until an admin agrees."""
    if new.name != old.name:
        _refuse_taken_name(db, agent_id, new)
    suites.change(db, agent_id, old, new, author_of(caller))
    limits.check_suite_size(db, agent_id, caller.settings.server.limits)
    pending = not caller.is_admin and bool(pending_removals([replace(old, retired_at=new.created_at), new]))
    detail = {"id": suites.item_id(agent_id, old.kind, old.name), "was": msgspec.json.decode(old.body)}
    _audit(db, caller, agent_id, new, "changed", detail | {"pending": pending})
    return pending


def _without_additions(data: Any, saved: type[BaseModel], written: type[BaseModel]) -> Any:
    added = saved.model_fields.keys() - written.model_fields.keys()
    return {key: value for key, value in data.items() if key not in added} if isinstance(data, dict) else data


def _refuse_if_pinned(policy: Suite, item: Item) -> None:
    if item.kind == "set" and item.name in policy.gate.golden_set_ids:
        raise InputError(f"The gate has pinned {item.name!r}. Take it out of golden_set_ids first.")


def _refuse_taken_name(db: Connection, agent_id: str, item: Item) -> None:
    if suites.find(db, item_id := suites.item_id(agent_id, item.kind, item.name)):
        raise InputError(f"name: this agent already has the {_NOUNS[item.kind]} {item.name!r}, as {item_id}")


def _delete(db: Connection, caller: Caller, agent_id: str, kind: Kind, item_id: str) -> Deleted:
    agent = agents.load(db, agent_id, lock=True)
    item = find(db, agent_id, kind, item_id)
    policy = effective_policy(db, caller, agent)
    _refuse_if_pinned(policy, item)
    author = author_of(caller)
    if kind == "set" and policy.judge is None:
        author = Author(caller.actor, caller.is_admin, agrees=True)  # no gate can run while it is in force
    suites.change(db, agent_id, item, None, author)
    detail = {"id": item_id, "was": msgspec.json.decode(item.body), "pending": not author.agrees}
    _audit(db, caller, agent_id, item, "deleted", detail)
    return Deleted(id=item_id, pending=not author.agrees)


def _audit(db: Connection, caller: Caller, agent_id: str, item: Item, done: str, detail: dict[str, Any]) -> None:
    action = f"{_NOUNS[item.kind]} {done}".replace(" ", "_")
    audit.record(db, agent_id, caller.actor, action, {"name": item.name} | detail)


def _saved_test(agent_id: str, item: Item) -> SavedTest:
    own: dict[str, Any] = {"id": suites.item_id(agent_id, "test", item.name), "created_at": item.created_at}
    return SavedTest.model_construct(**dict(RegressionTest.model_validate_json(item.body, context=FROM_STORE)) | own)


def _with_verdicts(db: Connection, agent_id: str, items: Sequence[Item]) -> list[SavedTest]:
    tests = {TEST + item.name: _saved_test(agent_id, item) for item in items}
    saved_after = {TEST + item.name: item.after_run for item in items}
    for run in runs.listed(db, agent_id, kinds=("test", "gate"), limit=RUNS_SEARCHED):
        jobs = [
            Job(side, key)
            for key, test in tests.items()
            if test.last_status is None and saved_after[key] < run.number
            for side in {CANDIDATE, test.pinned_version_id or CANDIDATE}
        ]
        if not jobs:
            break
        outcomes = attempts.outcomes(db, run.id, jobs)
        played = runs.tests_of(db, run.id, {tests[job.case].name for job in outcomes}) if outcomes else {}
        for job, outcome in outcomes.items():
            # A run that brought its own suite may have had another test under this name.
            own = played.get(tests[job.case].name)
            if own is None or substance(own) != substance(RegressionTest.part_of(tests[job.case])):
                continue
            tests[job.case] = tests[job.case].model_copy(
                update={
                    "last_status": outcome.status,
                    "last_run_id": run.id,
                    "last_version_id": run.candidate_version_id if job.side == CANDIDATE else job.side,
                }
            )
    return list(tests.values())


def _summary(agent_id: str, item: Item) -> GoldenSetSummary:
    set_id = suites.item_id(agent_id, "set", item.name)
    return GoldenSetSummary(id=set_id, name=item.name, row_count=item.size, created_at=item.created_at)


def _with_rows(agent_id: str, item: Item) -> SavedGoldenSet:
    return SavedGoldenSet(**dict(_summary(agent_id, item)), rows=list(GoldenSet.model_validate_json(item.body).rows))
