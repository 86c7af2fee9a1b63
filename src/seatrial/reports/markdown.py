"""Markdown for a pull-request comment or a job summary.

Escaping does not stop a host from linking addresses, mentions and issue numbers. Only code spans do, so every
word that is not plainly a word or a number goes into one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from seatrial.core.formatting import clipped, first_few, printable
from seatrial.core.results.base import Change
from seatrial.core.transcript import Transcript
from seatrial.reports.content.build import build_report
from seatrial.reports.content.conversation import conversation_ids, exchange
from seatrial.reports.content.diff import abridged
from seatrial.reports.content.model import Item, Report, Section, Table
from seatrial.reports.view import RunView

MOST_BYTES = 60_000  # GitHub takes 65,536 characters, and whoever posts it may add some
_DETAILED, _NAMED = 5, 20
_MOST_ROWS = 30
_CUT_SHORT = "_Cut short to fit a comment. The HTML report has more._"
_SIGNS = {"pass": "✅", "fail": "❌", "error": "⚠️", "skipped": "➖"}

_TOKEN = re.compile(r"`(?P<command>[^`]+)`(?P<after>[.,;:]?)(?!\S)|\S+")
_PLAIN = re.compile(
    r"(?![(\"']*[0-9a-fA-F]{7})"  # would link to a commit
    r"""[("']?(?:[^\W\d_]+(?:[-'_][^\W\d_]+)*|[-+$]?\d+(?:[,.]\d+)*[%x]?|p\d\d|-)[)"']*[.,;:?!]?"""
)


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = " ".join(printable(text).split())
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text or ' '}`"


def _words(text: str, most: int = 500) -> str:
    def shown(token: re.Match[str]) -> str:
        if token["command"]:
            return _code(token["command"]) + token["after"]
        return token[0].replace("$", r"\$") if _PLAIN.fullmatch(token[0]) else _code(token[0])

    return " ".join(map(shown, _TOKEN.finditer(printable(clipped(text, most)))))


def _row(cells: Sequence[str]) -> str:
    # Parsers disagree on an escaped bar after a backslash, and a cell that splits would open its code span.
    return "| " + " | ".join(cell.replace("|", "¦") for cell in cells) + " |"


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_words(line)}" for line in first_few(lines, _NAMED))


def _table(table: Table) -> str:
    rules = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    header, *rows = ([_words(cell, 100) for cell in row] for row in (table.header, *table.shortened(_MOST_ROWS).rows))
    return "\n".join(map(_row, (header, rules, *rows))) + (f"\n\n{_words(table.note)}" if table.note else "")


def _diff(changes: Sequence[Change]) -> str:
    shown, more = abridged(changes, 40)
    lines = []
    for line in shown:
        if isinstance(line, str):
            lines.append(f"@@ {line} @@")
        else:
            lines.append("@@" if line.kind == "gap" else line.sign + line.short)
            lines += [f"! ^ {line.blame}"] if line.blamed else []
    lines += [f"and {more:,} more"] if more else []
    text = "\n".join(" ".join(printable(clipped(line, 400)).splitlines()) for line in lines)
    return f"{_ticks(text, 3)}diff\n{text}\n{_ticks(text, 3)}"


def _name(item: Item) -> str:
    return f"{_SIGNS[item.status]} **{item.word}** {_code(clipped(item.name, 200))}"


def _in_detail(item: Item, transcripts: Mapping[str, Transcript]) -> str:
    parts = [f"{_name(item)} {_words(item.about)}".rstrip(), _bullets(first_few(item.reasons, 4))]
    shown = exchange(item, transcripts)
    if any(shown.answers):
        if shown.asked:
            parts.append(f"User: {_code(shown.asked.excerpt(300))}")
        header = [f"{side.label}: {side.outcome}" if side.label else "Agent" for side in item.sides]
        cells = ["<br>".join(_code(entry.excerpt(400)) for entry in answer) for answer in shown.answers]
        parts.append("\n".join(map(_row, (header, [":--"] * len(header), cells))))
    if item.remedy:
        parts.append(f"Remedy: {_words(item.remedy)}")
    return "\n\n".join(filter(None, parts))


def _section(section: Section, view: RunView) -> Iterator[str]:
    yield f"### {section.title} ({section.total:,})\n\n{_words(section.note)}".rstrip()
    detailed, named, more = section.shortened(_DETAILED, _NAMED)
    transcripts = view.transcripts(conversation_ids(detailed))
    yield from (_in_detail(item, transcripts) for item in detailed)
    lines = [f"- {_name(item)} {_words(item.reasons_in_one_line, 300)}".rstrip() for item in named]
    if lines:
        yield "\n".join([*lines, f"- and {more:,} more"] if more else lines)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _blocks(report: Report, view: RunView) -> Iterator[str]:
    sign = _SIGNS[report.tone or "error"]
    yield f"## {sign} Seatrial {report.title.lower()}: {report.verdict.lower()}"
    yield f"{_code(view.agent_name)} · {_words(report.summary, 600)}"
    yield from (f"> {_SIGNS['error']} {_words(warning)}" for warning in report.warnings)
    if report.next_steps:
        yield f"**What to do next**\n\n{_bullets(report.next_steps)}"
    if report.changes:
        yield f"### What changed\n\n{_diff(report.changes)}"
    for section in report.sections:
        yield from _section(section, view)
    yield from (f"### {_words(table.title)}\n\n{_table(table)}" for table in report.tables if not table.detail)
    if report.notes:
        yield f"### Notes\n\n{_bullets(report.notes)}"
    if report.not_checked:
        yield _folded("Not checked", _bullets(report.not_checked_lines()))


def render_markdown(view: RunView) -> str:
    report = build_report(view)
    ending = [f"{purpose}: {_code(command)}" for purpose, command in report.commands if view.result.stopped]
    ending.append(f"<sub>{_words(report.effort)}</sub>")
    room = MOST_BYTES - len("\n\n".join([_CUT_SHORT, *ending, ""]).encode())
    kept = []
    for block in _blocks(report, view):
        room -= len(block.encode()) + 2
        if room < 0:
            kept.append(_CUT_SHORT)
            break
        kept.append(block)
    return "\n\n".join([*kept, *ending]) + "\n"
