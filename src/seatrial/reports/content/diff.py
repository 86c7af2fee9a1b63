"""Turns a unified diff into lines for a reader: the changed words are marked, and long unchanged text is folded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise, takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple

from seatrial.core.formatting import clipped, plural, some_of

if TYPE_CHECKING:
    from seatrial.core.results.base import Change

_WORDS = re.compile(r"\w+|\s+|.")
_MOST_WORDS = 8000  # between the first and the last change of a line, since matching is quadratic
_LEAST_ALIKE = 0.5  # below this a line was rewritten, and marks would be noise
_CONTEXT = 60  # characters shown on each side of a fold
_KINDS = {"+": "added", "-": "removed", "@": "gap"}


class Part(NamedTuple):
    text: str
    kind: Literal["same", "changed", "folded"] = "same"

    @property
    def short(self) -> str:
        return f"[{plural(len(self.text.split()), 'word')} unchanged]" if self.kind == "folded" else self.text


class DiffLine(NamedTuple):
    kind: str  # added, removed, gap or same
    parts: list[Part]
    blamed: Sequence[str] = ()  # the blockers that it causes

    @property
    def blame(self) -> str:
        return f"causes {some_of([clipped(name, 60) for name in self.blamed], 3)}" if self.blamed else ""

    @property
    def sign(self) -> str:
        return {"added": "+", "removed": "-"}.get(self.kind, " ")

    @property
    def short(self) -> str:
        return "".join(part.short for part in self.parts)


def diff_lines(diff: Sequence[str], blamed: Mapping[int, Sequence[str]] | None = None) -> list[DiffLine]:
    marks = blamed or {}
    lines = [
        DiffLine(_KINDS.get(line[:1], "same"), [Part(line[1:])], marks.get(at, ())) for at, line in enumerate(diff)
    ]
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.kind)]
    for earlier, later in pairwise(runs):
        if (earlier[0].kind, later[0].kind) == ("removed", "added"):
            for removed, added in zip(earlier, later, strict=False):
                _mark_words(removed, added)
    for line in lines:
        if line.kind == "same":
            line.parts[:] = _folded(list(line.parts))
    return lines[1:] if lines and lines[0].kind == "gap" else lines


def abridged(changes: Sequence["Change"], most: int | None) -> tuple[list[str | DiffLine], int]:
    """Each field's name and its lines, and how many are left out: all after the first so many that are not blamed."""
    kept: list[str | DiffLine] = []
    total = 0
    for change in changes:
        lines = diff_lines(change.diff, change.blamed)
        room = len(lines) if most is None else most - total - 1
        shown = [line for at, line in enumerate(lines) if at < room or line.blamed]
        kept += [change.field, *shown] if shown or room >= 0 else []
        total += 1 + len(lines)
    return kept, total - len(kept)


def _mark_words(removed: DiffLine, added: DiffLine) -> None:
    before, after = (_WORDS.findall(line.parts[0].text) for line in (removed, added))
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    edits: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_WORDS:
        edits = SequenceMatcher(str.isspace, old, new).get_opcodes()
    kept = head + tail + sum(b - a for tag, a, b, _, _ in edits if tag == "equal")
    if 2 * kept < _LEAST_ALIKE * (len(before) + len(after)):
        return
    start, end = Part("".join(before[:head])), Part("".join(before[len(before) - tail :]))
    olds, news = [start], [start]
    for tag, a, b, c, d in edits:
        olds.append(Part("".join(old[a:b]), "same" if tag == "equal" else "changed"))
        news.append(Part("".join(new[c:d]), olds[-1].kind))
    removed.parts[:], added.parts[:] = _folded([*olds, end]), _folded([*news, end])


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _folded(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        text = part.text
        if part.kind == "changed" or len(text) <= 5 * _CONTEXT:
            yield from [part] if text else []
            continue
        # At a space where there is one near, so that no word is cut.
        start = text.rfind(" ", 0, _CONTEXT) + 1 or _CONTEXT
        end = max(text.find(" ", -_CONTEXT), len(text) - _CONTEXT)
        yield from (Part(text[:start]), Part(text[start:end], "folded"), Part(text[end:]))
