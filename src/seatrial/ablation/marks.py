"""Marks the lines of a diff that were blamed."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from seatrial.ablation.text import Place
from seatrial.core.results.base import Change
from seatrial.core.results.gate import Cause, Part

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class Mark(NamedTuple):
    """One part of a change, and the blocker that it causes."""

    blocker: str
    part: Part
    places: Collection[Place] = ()  # they tell apart lines that read the same


def marks_of(causes: Iterable[Cause]) -> list[Mark]:
    return [Mark(cause.id, part) for cause in causes for part in cause.parts]


def marked(changes: Sequence[Change], marks: Sequence[Mark]) -> list[Change]:
    """The changes with these marks, beside those that they have."""
    return [change.model_copy(update={"blamed": _blamed(change, marks)}) for change in changes]


def _blamed(change: Change, marks: Iterable[Mark]) -> dict[int, list[str]]:
    blamed, places = dict(change.blamed), list(_places(change.diff))
    for blocker, part, own in marks:
        if change.field not in (part.field, *part.field.split(", ")):
            continue
        signed = [("-", text) for text in part.removed] + [("+", text) for text in part.added]
        found = [_lines_with(change.diff, sign, text) for sign, text in signed]
        if not any(found):  # the diff shows a moved line as standing still, and the others as moved
            found = [_lines_with(change.diff, " ", text) for text in part.added if part.removed]
        for alike in found:
            for at in [at for at in alike if places[at] in own] or alike:
                blamed[at] = list(dict.fromkeys([*blamed.get(at, ()), blocker]))
    return dict(sorted(blamed.items()))


def _places(diff: Sequence[str]) -> Iterator[Place]:
    old = new = 0
    for line in diff:
        yield ("-", old) if line.startswith("-") else ("+", new)
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
        else:
            old, new = old + (not line.startswith("+")), new + (not line.startswith("-"))


def _lines_with(diff: Sequence[str], sign: str, text: str) -> list[int]:
    """The lines that are this text, or else those that hold it as a sentence."""
    text = text.strip().rstrip(",")  # a key of a JSON object gains a comma when another follows it
    lines = {at: line[1:].strip().rstrip(",") for at, line in enumerate(diff) if line.startswith(sign)}
    return [at for at, line in lines.items() if line == text] or [
        at for at, line in lines.items() if text and text in line
    ]
