"""`seatrial import`: conversation logs or another tool's tests, as regression tests."""

import asyncio
from pathlib import Path
from typing import Any

import click

from seatrial.cli.console import printed_page, write_json
from seatrial.cli.options import Command, json_option
from seatrial.core.formatting import plural
from seatrial.reports.terminal.page import Page
from seatrial.service import importing

PLACES_SHOWN = 5
_LEFT_OUT = {"filter": "by your conditions", "dedupe": "as near-duplicates", "best": "by --best"}


def log_options(command: Command) -> Command:
    """Adds the options of every command that reads logs."""
    options = (
        click.option(
            "-c",
            "--config",
            "project",
            metavar="FILE",
            help="The project file. [default: seatrial.yaml, if there is one]",
        ),
        click.option(
            "--where",
            multiple=True,
            metavar="CONDITION",
            help="Use only the records that meet this condition, such as 'reward>=1'. Can be repeated.",
        ),
        click.option(
            "--read-only",
            multiple=True,
            metavar="TOOL",
            help="Treat this tool as one that only reads. Give a name, or a pattern such as 'get_*'.",
        ),
        click.option(
            "--write",
            "writes",
            multiple=True,
            metavar="TOOL",
            help="Treat this tool as one that changes something. Give a name or a pattern.",
        ),
        click.option(
            "--keep-personal-data",
            is_flag=True,
            help="Keep e-mail addresses and phone, card, account and identity numbers. By default they are replaced.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="TESTS",
    help="The file to write the tests to.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="PLACE",
    help="Import only this conversation. Give FILE:LINE, its line number or its id. Can be repeated.",
)
@click.option("--dedupe", is_flag=True, help="Leave out conversations that are nearly the same as an earlier one.")
@click.option(
    "--best",
    type=click.IntRange(1),
    metavar="N",
    help="Keep N conversations. Good, short ones that use different tools are preferred.",
)
@click.option(
    "--bad",
    multiple=True,
    metavar="CONDITION",
    help="Treat the records that meet this condition as bad, such as 'rating<3'.",
)
@click.option(
    "--bad-turn",
    type=click.IntRange(1),
    metavar="N",
    help="Make a test that replays only turn N, and forbids what happened in it.",
)
@click.option("--ignore-marks", is_flag=True, help="Treat no record as bad, whatever its reward or label says.")
@click.option(
    "--simulate", is_flag=True, help="Have a model play the user in each test, instead of replaying the recorded turns."
)
@click.option(
    "--prompt",
    "prompts",
    multiple=True,
    metavar="TEMPLATE",
    help="For promptfoo tests: the user's message, with {{variables}} filled in from each test.",
)
@click.option("--force", "overwrite", is_flag=True, help="Replace TESTS if it exists.")
@log_options
@json_option
def import_tests(files: tuple[Path, ...], out: Path, as_json: bool, **options: Any) -> None:
    """Turn chat logs, traces or promptfoo tests into regression tests.

    The format of each FILE is recognised from its content. A conversation that is marked bad, for example by a low
    score, becomes a test that forbids what happened in it.

    \b
    Examples:
      seatrial import logs.jsonl --out tests/imported.yaml
      seatrial import logs.jsonl --where 'reward>=1' --best 50 --out tests/best.yaml
      seatrial import logs.jsonl --only chat-7 --bad-turn 2 --out tests/incident.yaml
    """
    result = asyncio.run(importing.import_tests(files, out, **options))
    if as_json:
        write_json(result.model_dump_json())
    else:
        with printed_page() as page:
            _describe(page, result, kept_personal_data=options["keep_personal_data"])


def _describe(page: Page, result: importing.ImportResult, *, kept_personal_data: bool) -> None:
    page.text(f"Wrote {plural(len(result.tests), 'test')} to {result.out}.", "bold")
    if missing := importing.count_unread(result.notes):
        page.text(f"{plural(missing, 'record')} could not be imported: see below.", "error")
    if result.marked_bad:
        page.text(f"Tests that forbid what happened in a conversation marked bad: {len(result.marked_bad):,}.")
    if result.left_out:
        page.text(f"Left out {', '.join(f'{number:,} {_LEFT_OUT[why]}' for why, number in result.left_out.items())}.")
    if not kept_personal_data:
        replaced = ", ".join(
            plural(number, importing.PERSONAL_DATA_NAMES[kind]) for kind, number in result.replaced.items() if number
        )
        page.text(
            f"{f'Replaced {replaced}' if replaced else 'Found no personal data to replace'}. Names, street addresses, "
            "dates of birth and unlabelled numbers are not replaced."
        )
    if result.guessed_read_only or result.guessed_writes:
        page.heading("Reads and writes, guessed from the tools' names (correct them with --read-only and --write)")
        for label, names in (("read-only: ", result.guessed_read_only), ("writes:    ", result.guessed_writes)):
            page.text(", ".join(names) or "none", indent=2, lead=[(label, "dim")])
    if result.notes:
        page.heading("Changed or left out in the import")
    for note in result.notes:
        page.text(f"{note.message}.", indent=2)
        more = len(note.places) - PLACES_SHOWN
        rest = f" and {more:,} more (--json lists all)" if more > 0 else ""
        page.text(", ".join(note.places[:PLACES_SHOWN]) + rest, "dim", indent=4)
    page.gap()
    for step in result.next_steps:
        page.text(step)
