"""Tests that come out of a run: those that `suggest` proved, and a gate's example of a changed behaviour."""

from collections.abc import Collection

from sqlalchemy import Connection

from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.results.base import Document
from seatrial.core.results.coverage import Suggestion, SuggestResult
from seatrial.service.behaviour_examples import example_as_test
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.cases import add_test
from seatrial.service.hosted.red_team_rules import add_rule
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import suite_of, workspace_of
from seatrial.spec.redteam import Rule
from seatrial.spec.regression import RegressionTest
from seatrial.store import agents, runs, suites


class SavedSuggestions(Document):
    ids: list[str]


def entry_of_suggestion(suggestion: Suggestion) -> RegressionTest | Rule:
    return validate(RegressionTest, suggestion.draft) if suggestion.kind == "test" else validate(Rule, suggestion.draft)


def _id_of(agent_id: str, suggestion: Suggestion) -> str:
    return suites.item_id(agent_id, "test" if suggestion.kind == "test" else "rule", suggestion.name)


def save_suggestions(caller: Caller, run_id: str, chosen: Collection[str]) -> SavedSuggestions:
    """Saves all of these suggested tests and red-team rules, or none. Each is named as KIND:NAME."""

    def save(db: Connection) -> SavedSuggestions:
        record = runs.load(db, run_id)
        result = runs.result_of(db, record)
        suggested = result.suggestions if isinstance(result, SuggestResult) else []
        if not (wanted := [each for each in suggested if f"{each.kind}:{each.name}" in chosen]):
            raise InputError("Tick what you want to save.")
        for entry in map(entry_of_suggestion, wanted):
            if isinstance(entry, Rule):
                add_rule(db, caller, record.agent_id, entry)
            else:
                add_test(db, caller, record.agent_id, entry)
        return SavedSuggestions(ids=[_id_of(record.agent_id, each) for each in wanted])

    return caller.write(SavedSuggestions, save)


def unsaved(caller: Caller, agent_id: str, suggestions: Collection[Suggestion]) -> list[Suggestion]:
    """Those whose name the agent does not have yet."""
    with caller.read() as db:
        return [each for each in suggestions if not suites.find(db, _id_of(agent_id, each))]


def behaviour_test(caller: Caller, run_id: str, behaviour_id: str) -> RegressionTest:
    """A test that the candidate of this gate fails, as `seatrial freeze` writes it. It is not saved."""
    with caller.read() as db:
        record = runs.load(db, run_id)
        agent = agents.load(db, record.agent_id)
        workspace = workspace_of(db, caller, agent, record.candidate_version_id, suite_of(db, agent, "test"))
    if test := example_as_test(workspace, behaviour_id, run_id):
        return test
    raise NotFoundError(f"This run has no example of the behaviour {behaviour_id}.")
