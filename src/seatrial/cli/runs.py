"""`seatrial runs`: the list of runs, one run in any format, or its conversations."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import click
import msgspec

from seatrial.agents.revision import changes_with_files
from seatrial.cli.console import printed_page, write_json
from seatrial.cli.options import Outputs, config_option, output_options
from seatrial.cli.running import prepare, present
from seatrial.core.errors import InputError
from seatrial.core.formatting import moment, plural
from seatrial.core.results.base import RunKind
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.terminal.history import write_attempts, write_runs
from seatrial.reports.view import view_of_run
from seatrial.service import history
from seatrial.service.workspace import Workspace, open_history

_RUN_ID = re.compile("run_[0-9a-f]+")
_CONVERSATION_ID = re.compile("conv_[0-9a-f]+")


@click.command()
@click.argument("run", required=False)
@click.argument("name", required=False)
@click.option(
    "--kind", "kinds", type=click.Choice(get_args(RunKind)), multiple=True, help="Show only runs of this kind."
)
@click.option(
    "--limit",
    type=click.IntRange(1, 100_000),
    default=20,
    show_default=True,
    metavar="N",
    help="How many runs to list.",
)
@click.option(
    "--prune",
    is_flag=True,
    help="Remove old runs, and free their space. The runs of promotions, rollbacks and refusals are kept.",
)
@click.option(
    "--keep",
    type=click.IntRange(0, 2**31 - 1),
    metavar="N",
    help="With --prune: keep the N newest runs. [default: 20, or 0 with --older-than]",
)
@click.option("--older-than", type=float, metavar="DAYS", help="With --prune: remove only runs older than this.")
@config_option
@output_options
def runs(
    run: str | None,
    name: str | None,
    kinds: tuple[RunKind, ...],
    limit: int,
    prune: bool,
    keep: int | None,
    older_than: float | None,
    config: Path,
    outputs: Outputs,
) -> None:
    """List stored runs, show a run or its conversations, or remove old runs.

    RUN is a run's id, the start of its id, or `last`. NAME is a test's name or a probe's id.

    \b
    Examples:
      seatrial runs                          # the newest runs
      seatrial runs last --html report.html  # the last run's report
      seatrial runs RUN NAME                 # the conversations of a test or probe in that run
      seatrial runs NAME                     # the same, from the newest run that has it
      seatrial runs conv_ID                  # one conversation, by its id
      seatrial runs --prune                  # removes all but the newest runs
    """
    prepare(outputs)
    if prune and (run or kinds or outputs.has_files):
        raise InputError("--prune takes only --keep, --older-than and --json.")
    if not prune and (keep is not None or older_than is not None):
        raise InputError("--keep and --older-than can only be used with --prune.")
    if run and not name and run != history.LAST and not _RUN_ID.fullmatch(run):
        run, name = None, run
    if name and outputs.has_files:
        raise InputError("--html, --junit, --markdown and --sarif show a whole run. Give its id alone, or `last`.")
    with open_history(config) as workspace:
        if prune:
            _prune(workspace, keep, older_than, outputs.as_json)
        elif name is None and run is None and not outputs.has_files:
            _list(workspace, kinds, limit, outputs.as_json)
        elif name is None:
            record = history.find_run(workspace, run or history.LAST, kinds=kinds)
            present(
                view_of_run(workspace.store, record, partial(changes_with_files, root=workspace.environment.root)),
                outputs,
            )
        elif _CONVERSATION_ID.fullmatch(name):
            _show_conversation(workspace, name, outputs.as_json)
        else:
            newest = history.find_run(workspace, run or history.LAST, kinds=kinds)
            records = [newest] if run else history.list_runs(workspace, kinds=kinds, limit=limit)
            record, found = history.find_attempts(workspace, name, records)
            with printed_page(err=True) as page:
                page.text(f"From {record.id} ({record.kind}, {moment(record.created_at)}).", "dim")
            _show_case(workspace, found, outputs.as_json)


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
        outcome = history.get_outcome(workspace, conversation_id)
        with printed_page() as page:
            write_attempts(page, [outcome] if outcome else [], {conversation_id: transcript})


def _prune(workspace: Workspace, keep: int | None, older_than: float | None, as_json: bool) -> None:
    from seatrial.service.pruning import RUNS_KEPT, prune_runs

    if keep is None:
        keep = RUNS_KEPT if older_than is None else 0
    pruned = prune_runs(workspace, keep=keep, older_than_days=older_than or 0)
    if as_json:
        write_json(msgspec.json.encode(pruned))
        return
    freed = f", and freed {pruned.freed_bytes / 1e6:,.1f} MB" if pruned.removed and pruned.freed_bytes else ""
    with printed_page() as page:
        page.text(f"Removed {plural(len(pruned.removed), 'run')}{freed}.")
        if pruned.kept_for_audit:
            page.text(f"Kept {plural(pruned.kept_for_audit, 'old run')} that the audit trail refers to.")
        if keep and not pruned.removed:
            page.text(f"The newest {plural(keep, 'run')} will not be removed. To keep fewer, give --keep N.", "dim")


def _show_case(workspace: Workspace, found: Sequence[Outcome], as_json: bool) -> None:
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
