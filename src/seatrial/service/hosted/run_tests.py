"""Tests that come out of a run: those that `suggest` proved, and a gate's example of a changed behaviour."""

from collections.abc import Collection

from sqlalchemy import Connection

from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.results.base import Document
from seatrial.core.results.coverage import SuggestResult
from seatrial.service.behaviour_examples import example_as_test
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.cases import add_test
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import suite_of, workspace_of
from seatrial.spec.regression import RegressionTest
from seatrial.store import agents, runs, suites


class SavedSuggestions(Document):
    ids: list[str]


def save_suggestions(caller: Caller, run_id: str, names: Collection[str]) -> SavedSuggestions:
    """Saves all of these suggested tests, or none."""

    def save(db: Connection) -> SavedSuggestions:
        record = runs.load(db, run_id)
        result = runs.result_of(db, record)
        suggested = result.suggestions if isinstance(result, SuggestResult) else []
        if not (drafts := [each.draft for each in suggested if each.kind == "test" and each.name in names]):
            raise InputError("Tick the tests to save.")
        tests = [add_test(db, caller, record.agent_id, validate(RegressionTest, draft)) for draft in drafts]
        return SavedSuggestions(ids=[test.id for test in tests])

    return caller.write(SavedSuggestions, save)


def names_in_use(caller: Caller, agent_id: str, names: Collection[str]) -> set[str]:
    with caller.read() as db:
        return {name for name in names if suites.find(db, suites.item_id(agent_id, "test", name))}


def behaviour_test(caller: Caller, run_id: str, behaviour_id: str) -> RegressionTest:
    """A test that the candidate of this gate fails, as `seatrial freeze` writes it. It is not saved."""
    with caller.read() as db:
        record = runs.load(db, run_id)
        agent = agents.load(db, record.agent_id)
        workspace = workspace_of(db, caller, agent, record.candidate_version_id, suite_of(db, agent, "test"))
    if test := example_as_test(workspace, behaviour_id, run_id):
        return test
    raise NotFoundError(f"This run has no example of the behaviour {behaviour_id}.")
