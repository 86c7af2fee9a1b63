"""`seatrial runs`: the list of runs, one run in any format, or its conversations."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import get_args

import click
import msgspec

from seatrial.cli.console import printed_page, write_json
from seatrial.cli.options import Outputs, config_option, output_options
from seatrial.cli.output import prepare, present
from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.results.base import RunKind
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.content.unfinished import case_name
from seatrial.reports.terminal.history import write_attempts, write_runs
from seatrial.reports.view import view_of_run
from seatrial.service import history
from seatrial.service.workspace import Workspace, open_project
from seatrial.store import attempts

_CONVERSATION = "conv_"


@click.command()
@click.argument("run", required=False)
@click.argument("name", required=False)
@click.option("--kind", "kinds", type=click.Choice(get_args(RunKind)), multiple=True, help="Only runs of this kind.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=20, show_default=True, help="Runs to list.")
@config_option
@output_options
def runs(
    run: str | None, name: str | None, kinds: tuple[RunKind, ...], limit: int, config: Path, outputs: Outputs
) -> None:
    """List runs, or show a run or a conversation.

    \b
    seatrial runs                    the newest runs
    seatrial runs RUN                a run, by its id, the start of its id, or "last"
    seatrial runs RUN NAME           the conversations of a test or probe in that run
    seatrial runs NAME               the same, in the last run
    seatrial runs CONVERSATION       one conversation, by its id
    """
    prepare(outputs)
    wants_files = outputs != Outputs(outputs.as_json)
    if run and not name and run != history.LAST and not run.startswith("run_"):
        run, name = history.LAST, run
    if name and wants_files:
        raise InputError("--html, --junit and --markdown show a whole run. Give the run alone.")
    with open_project(config) as workspace:
        if run is None and not wants_files:
            _list(workspace, kinds, limit, outputs.as_json)
        elif name is None:
            present(
                view_of_run(workspace.store, history.find_run(workspace, run or history.LAST, kinds=kinds)), outputs
            )
        elif name.startswith(_CONVERSATION):
            _show_conversation(workspace, name, outputs.as_json)
        else:
            _show_case(
                workspace, history.find_run(workspace, run or history.LAST, kinds=kinds).id, name, outputs.as_json
            )


def _list(workspace: Workspace, kinds: Sequence[RunKind], limit: int, as_json: bool) -> None:
    records = history.list_runs(workspace, kinds=kinds, limit=limit)
    if as_json:
        write_json(msgspec.json.encode({"data": records}))
    else:
        with printed_page() as page:
            write_runs(page, records)


def _show_conversation(workspace: Workspace, conversation_id: str, as_json: bool) -> None:
    transcript = history.get_transcript(workspace, conversation_id)
    if as_json:
        write_json(msgspec.json.encode(transcript))
    else:
        with workspace.store.read() as db:
            outcomes = attempts.outcomes(db, attempts.run_of_conversation(db, conversation_id) or "").values()
        with printed_page() as page:
            found = [outcome for outcome in outcomes if outcome.conversation_id == conversation_id]
            write_attempts(page, found, {conversation_id: transcript})


def _show_case(workspace: Workspace, run_id: str, name: str, as_json: bool) -> None:
    outcomes = history.get_outcomes(workspace, run_id)
    found = [outcome for outcome in outcomes if name in (outcome.job.case, case_name(outcome.job.case))]
    if not found:
        nearest = get_close_matches(name, {case_name(outcome.job.case) for outcome in outcomes}, n=1)
        hint = f" Did you mean {nearest[0]}?" if nearest else ""
        raise NotFoundError(f"{run_id} has no test, probe or row named {name}.{hint}")
    ids = [outcome.conversation_id for outcome in found if outcome.conversation_id]
    transcripts = {each: history.get_transcript(workspace, each) for each in ids}
    if as_json:
        write_json(msgspec.json.encode({"data": [_document(outcome, transcripts) for outcome in found]}))
    else:
        with printed_page() as page:
            write_attempts(page, found, transcripts)


def _document(outcome: Outcome, transcripts: dict[str, Transcript]) -> dict[str, object]:
    transcript = transcripts.get(outcome.conversation_id or "")
    return {**outcome.job._asdict(), "verdict": outcome.verdict, "transcript": transcript}
