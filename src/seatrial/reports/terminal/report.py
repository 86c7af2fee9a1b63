"""Writes a run to the terminal: failures first, and the verdict last, where the eye comes to rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rich.text import Text

from seatrial.core.formatting import clipped, first_few, plural
from seatrial.core.results.base import Change
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Evidence
from seatrial.reports.content.build import build_report
from seatrial.reports.content.conversation import Entry, conversation_facts, conversation_ids, entries, exchange
from seatrial.reports.content.diff import abridged
from seatrial.reports.content.model import Item, Report, Section, ShortForm
from seatrial.reports.terminal.page import Page, Piece, Style
from seatrial.reports.view import RunView

_DETAILED, _NAMED = 5, 10
_MOST_DIFF_LINES = 24
_MOST_ROWS = 30
_DIFF_STYLES: dict[str, Style] = {"+": "added", "-": "removed"}


def write_report(page: Page, view: RunView, short: bool = False) -> None:
    """With `short`, a gate that passed is summed up, and says how to see the rest."""
    report = build_report(view)
    if short and report.short_form:
        _write_short(page, report, report.short_form, view.result.run_id)
        return
    for section in report.sections:
        _write_section(page, section, view)
    if report.changes:
        page.heading("What changed")
        write_changes(page, report.changes, _MOST_DIFF_LINES)
    write_ending(page, report)


def _write_short(page: Page, report: Report, short: ShortForm, run_id: str) -> None:
    if short.table.rows:
        page.gap()
        page.table(short.table, indent=0)
    _write_list(page, "Not checked", report.not_checked_lines())
    _write_list(page, "Notes", [*short.remarks, *report.notes])
    _write_verdict(page, replace(report, commands=[]))
    page.line(("The whole report: ", "dim"), (f"seatrial runs {run_id}", "plain"))


def write_ending(page: Page, report: Report) -> None:
    """Writes what follows the cases: tables, notes and the verdict."""
    for table in (table for table in report.tables if not table.detail):
        page.heading(table.title)
        page.table(table.shortened(_MOST_ROWS))
        if table.note:
            page.text(table.note, "dim", indent=2)
    _write_list(page, "Not checked", report.not_checked_lines())
    _write_list(page, "Notes", report.notes)
    _write_verdict(page, report)


def write_changes(page: Page, changes: Sequence[Change], most: int | None = None) -> None:
    """A diff of two versions, in at most so many lines."""
    lines, more = abridged(changes, most)
    for line in lines:
        if isinstance(line, str):
            page.text(line, "bold", indent=2)
        elif line.kind == "gap":
            page.text("...", "dim", indent=2, lead=[("  ", "dim")])
        else:
            style = _DIFF_STYLES.get(line.sign, "dim")
            # With a bar, since a prompt's own lines often start with a dash.
            lead = [(f"{line.sign} {page.bar}", style)]
            page.text(clipped(line.short, 400) if most else line.short, style, indent=2, lead=lead)
            if line.blamed:
                page.text(line.blame, "fail", indent=4, lead=[("^ ", "fail")])
    if more:
        page.text(f"... and {plural(more, 'more line')}", "dim", indent=2)


def write_item(page: Page, item: Item, most_reasons: int = 4) -> None:
    count = f" ({item.count:,})" if item.count > 1 else ""
    page.text(clipped(item.name, 200), "bold", indent=2, lead=[(f"{item.word.upper()}{count} ", item.status)])
    if item.about and most_reasons > 1:
        page.text(item.about, "dim", indent=4)
    for reason in first_few(item.reasons, most_reasons):
        page.text(" ".join(clipped(reason, 500).split()), indent=4)


def _write_section(page: Page, section: Section, view: RunView) -> None:
    page.heading(f"{section.title} ({section.total:,})")
    if section.note:
        page.text(section.note, "dim")
    detailed, named, more = section.shortened(_DETAILED, _NAMED)
    transcripts = view.transcripts(conversation_ids(detailed))
    for item in detailed:
        page.gap()
        write_item(page, item)
        write_exchange(page, item, transcripts)
        if item.remedy:
            page.text(item.remedy, indent=4, lead=[("Remedy: ", "dim")])
    if detailed and named:
        page.gap()
    for item in named:
        write_item(page, item, most_reasons=2 if item.word == "accepted" else 1)
    if more:
        page.text(f"... and {more:,} more. --json and --junit list them all.", "dim", indent=2)


def _write_list(page: Page, title: str, lines: Sequence[str]) -> None:
    if lines:
        page.heading(title)
    for line in first_few(lines, _NAMED):
        page.text(clipped(line, 500), indent=2, lead=[("- ", "dim")])


def _write_verdict(page: Page, report: Report) -> None:
    page.gap()
    verdict = (f"{report.verdict.upper()}  ", report.tone or "error")
    page.text(clipped(report.summary, 600), "bold", lead=[verdict])
    for warning in report.warnings:
        page.text(clipped(warning, 1000), "error")
    page.text(report.effort, "dim")
    _write_list(page, "What to do next", report.next_steps)
    if report.commands:
        page.gap()
    for purpose, command in report.commands:
        page.line((f"{purpose}: ", "dim"), (command, "plain"))


_INDENT = 4
_NARROWEST_COLUMN = 30
_MOST_LINES = 8


def _quoted(page: Page, entry: Entry, width: int, most: int) -> list[Text]:
    bar: list[Piece] = [(page.bar, "dim")]
    text = "\n".join(line for line in entry.excerpt(most).splitlines() if line.strip())
    style: Style = "removed" if entry.kind == "call" and entry.reasons else "plain"
    lines = page.block(text, style, bar, width, quoted=True)
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], Text(f"{page.bar}...", "dim")]


def write_exchange(page: Page, item: Item, transcripts: Mapping[str, Transcript]) -> None:
    shown = exchange(item, transcripts)
    if not any(shown.answers):
        return
    if shown.asked:
        page.text(" ".join(shown.asked.excerpt(200).split()), indent=_INDENT, lead=[("User: ", "dim")])
    full = page.width - _INDENT
    beside = len(item.sides) == 2 and full // 2 - 1 >= _NARROWEST_COLUMN
    width = full // 2 - 1 if beside else full
    blocks = []
    for side, answer in zip(item.sides, shown.answers, strict=True):
        block = page.block(side.outcome, side.status, [(f"{side.label}: ", "bold")], width) if side.label else []
        blocks.append(block + [line for entry in answer for line in _quoted(page, entry, width, width * 5)])
    if beside:
        page.columns(blocks, width, _INDENT)
    else:
        page.add((line for block in blocks for line in block), _INDENT)


def write_conversation(
    page: Page, transcript: Transcript, evidence: Sequence[Evidence] = (), *, facts: bool = True
) -> None:
    bar: list[Piece] = [(page.bar, "dim")]
    for entry in entries(transcript, evidence):
        page.gap()
        label: Style = "error" if entry.kind == "problem" else "bold"
        page.line(("  " + entry.label, label), (f" ({entry.remark})" if entry.remark else "", "dim"))
        if entry.text:
            page.add(page.block(entry.text, "plain", bar, page.width - 2, quoted=True), 2)
        for reason in entry.reasons:
            page.text(reason, "fail", indent=2, lead=[("^ ", "fail")])
    page.gap()
    if facts:
        page.text(conversation_facts(transcript), "dim", indent=2)
