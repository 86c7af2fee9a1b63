"""`seatrial scan`: checks recorded conversations, and lists those worth reading."""

import asyncio
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from seatrial.cli.console import printed_page, write_json
from seatrial.cli.importing import log_options
from seatrial.cli.options import Outputs, output_options
from seatrial.core.results.scan import ScannedConversation, ScanResult
from seatrial.reports.content.scan import describe_scan, evidence_of, scan_view, scanned_item
from seatrial.reports.terminal.page import Page
from seatrial.reports.terminal.report import write_conversation, write_ending, write_exchange, write_item
from seatrial.service.scan import DEFAULT_LIMIT, scan_logs

_DETAILED, _LISTED = 5, 20


@click.command("scan")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--search", multiple=True, metavar="TEXT", help="List the conversations that contain this text.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="KIND",
    help="List the conversations with this kind of finding, such as false_claim or handoff.",
)
@click.option(
    "--show", metavar="PLACE", help="Print one whole conversation. Give FILE:LINE, its line number or its id."
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"List at most N conversations. [default: {_LISTED}, or {DEFAULT_LIMIT} in JSON and reports]",
)
@log_options
@output_options
def scan(files: tuple[Path, ...], outputs: Outputs, limit: int | None, **options: Any) -> None:
    """Find faults in recorded conversations, without calling the agent.

    Each FILE holds chat logs or traces. The command lists the conversations that are worth reading, the worst first:
    for example, those with a false claim, a repeated write or an invented id.

    \b
    Examples:
      seatrial scan logs.jsonl
      seatrial scan logs.jsonl --search refund
      seatrial scan logs.jsonl --show logs.jsonl:17
    """
    if outputs.has_files:
        from seatrial.cli.running import prepare

        prepare(outputs)
    most = limit or (DEFAULT_LIMIT if outputs.has_files or outputs.as_json else _LISTED)
    result = asyncio.run(scan_logs(files, limit=most, **options))
    if outputs.as_json:
        write_json(
            result.model_dump_json(exclude=None if options["show"] else {"results": {"__all__": {"transcript"}}})
        )
    else:
        with printed_page() as page:
            if options["show"]:
                _write_whole(page, result.results)
            else:
                _write_list(page, result.model_copy(update={"results": result.results[: limit or _LISTED]}), files)
    if outputs.has_files:
        from seatrial.cli.running import write_reports

        write_reports(scan_view(result), outputs)
    sys.exit(result.exit_code)


def _write_list(page: Page, result: ScanResult, files: tuple[Path, ...]) -> None:
    report = describe_scan(result)
    if result.results:
        page.heading(report.sections[0].title)
        command = shlex.join(["seatrial", "scan", *map(str, files), "--show", result.results[0].place])
        report.commands.insert(0, ("Read the first", command))
    for number, row in enumerate(result.results):
        if number <= _DETAILED:
            page.gap()
        write_item(page, item := scanned_item(row), most_reasons=3 if number < _DETAILED else 1)
        if number < _DETAILED and row.transcript:
            write_exchange(page, item, {row.place: row.transcript})
    write_ending(page, report)


def _write_whole(page: Page, rows: list[ScannedConversation]) -> None:
    if not rows:
        page.text("That conversation does not meet the other conditions.")
    for row in rows:
        page.heading(" ".join(filter(None, (row.place, row.id and f"({row.id})"))))
        if row.transcript:
            findings = [each.model_copy(update={"reason": f"turn {each.turn}: {each.reason}"}) for each in row.findings]
            write_conversation(page, row.transcript, evidence_of(findings, row.transcript), facts=False)
        page.line(("Make a test of it: ", "dim"), (row.test_command, "plain"))
