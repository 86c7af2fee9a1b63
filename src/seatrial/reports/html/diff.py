"""A unified diff with the changed words of each edited line marked."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

from seatrial.reports.content.conversation import Span

_WORDS = re.compile(r"\w+|\s+|.")
_MOST_WORDS = 2000  # matching is quadratic
_LEAST_ALIKE = 0.5  # below this a line was rewritten, and marks would be noise
_KINDS = {"+": "added", "-": "removed", "@": "gap"}


class DiffLine(NamedTuple):
    kind: str  # added, removed, gap or same
    spans: list[Span]


def _mark_words(removed: DiffLine, added: DiffLine) -> None:
    before, after = (_WORDS.findall(line.spans[0].text) for line in (removed, added))
    if max(len(before), len(after)) > _MOST_WORDS:
        return
    matcher = SequenceMatcher(str.isspace, before, after)
    if matcher.ratio() >= _LEAST_ALIKE:
        edits = matcher.get_opcodes()
        removed.spans[:] = [Span("".join(before[a:b]), tag != "equal") for tag, a, b, _, _ in edits if a < b]
        added.spans[:] = [Span("".join(after[a:b]), tag != "equal") for tag, _, _, a, b in edits if a < b]


def diff_lines(diff: Sequence[str]) -> list[DiffLine]:
    lines = [DiffLine(_KINDS.get(line[:1], "same"), [Span(line[1:])]) for line in diff]
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.kind)]
    for earlier, later in pairwise(runs):
        if (earlier[0].kind, later[0].kind) == ("removed", "added"):
            for removed, added in zip(earlier, later, strict=False):
                _mark_words(removed, added)
    return lines[1:] if lines and lines[0].kind == "gap" else lines
