"""Saves a conversation of a stored run as a new regression test."""

from pathlib import Path

from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.names import unused_name
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import BASELINE
from seatrial.importers.writing import as_yaml
from seatrial.service import history
from seatrial.service.behaviour_examples import example_as_test
from seatrial.service.workspace import Workspace
from seatrial.spec.loading.files import YAML_ENDINGS
from seatrial.spec.regression import RegressionTest, ScriptMessage
from seatrial.store import attempts, runs
from seatrial.suites.scripted import RETIRED, TEST


def freeze(workspace: Workspace, name: str, out: str | Path, *, run: str | None = None) -> RegressionTest:
    """Writes a simulated conversation to `out`, as a scripted test with the same state and assertions.

    `name` is a conversation's id, or a test's name. For a name, it takes the candidate's first failure in `run`,
    by default in the newest run that has the test. A changed behaviour's id, or the conversation of one of its
    examples, gives a test that the candidate of that gate fails.
    """
    if test := example_as_test(workspace, name, run):
        save_new_test(workspace, test, Path(out))
        return test
    conversation_id = name if name.startswith("conv_") else _failure_of(workspace, name, run)
    transcript = history.get_transcript(workspace, conversation_id)
    with workspace.store.read() as db:
        run_id = attempts.run_of_conversation(db, conversation_id) or ""
        plan, outcome = runs.plan_of(db, run_id), attempts.outcome_of_conversation(db, run_id, conversation_id)
    key = outcome.job.case if outcome else ""
    suite = plan.retired if plan.retired and key.startswith(RETIRED) else plan.suite
    source = next((test for test in suite.tests if TEST + test.name == key.removeprefix(RETIRED)), None)
    if source is None or transcript.simulation is None:
        raise InputError(
            f"{name} had no simulated customer and shows no changed behaviour, so there is nothing to freeze."
        )
    test = _frozen(source, transcript, {each.name for each in workspace.suite.tests})
    save_new_test(workspace, test, Path(out))
    return test


def _failure_of(workspace: Workspace, name: str, run: str | None) -> str:
    records = [history.find_run(workspace, run)] if run else history.list_runs(workspace, kinds=["test", "gate"])
    try:
        record, outcomes = history.find_attempts(workspace, name, records)
    except NotFoundError as error:
        raise NotFoundError(f"{error} For a changed behaviour, give the id that the gate shows after BLOCKS.") from None
    for outcome in outcomes:
        if outcome.status == "fail" and outcome.job.side != BASELINE and outcome.conversation_id:
            return outcome.conversation_id
    raise InputError(f"{name} did not fail in {record.id}. To freeze another conversation, give its id.")


def _frozen(source: RegressionTest, transcript: Transcript, taken: set[str]) -> RegressionTest:
    assert transcript.simulation is not None
    turns = transcript.turns[transcript.simulation.first_turn :]
    said = tuple(ScriptMessage(content=transcript.messages[turn.start - 1].content) for turn in turns)
    return source.model_copy(
        update={
            "name": unused_name(f"{source.name[:280]}-frozen", taken),
            "description": f"What the simulated customer of {source.name} said in {transcript.id}.",
            "conversation_json": (*source.conversation_json, *said),
            "simulated_user": None,
        }
    )


def save_new_test(workspace: Workspace, test: RegressionTest, path: Path) -> None:
    """Writes one test to a YAML file that does not exist yet."""
    if path.suffix.lower() not in YAML_ENDINGS:
        raise InputError(f"{path}: the test is written as YAML, so the name must end in .yaml")
    if any(other.name == test.name for other in workspace.suite.tests):
        raise InputError(f"The project already has the test {test.name}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(as_yaml([test]))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
