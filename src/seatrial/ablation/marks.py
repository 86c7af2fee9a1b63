"""Marks the lines of a diff that were blamed."""

from collections.abc import Sequence

from seatrial.core.results.base import Change
from seatrial.core.results.gate import Cause


def marked(changes: Sequence[Change], causes: Sequence[Cause]) -> list[Change]:
    return [change.model_copy(update={"blamed": _blamed(change, causes)}) for change in changes]


def _blamed(change: Change, causes: Sequence[Cause]) -> dict[int, list[str]]:
    blamed: dict[int, list[str]] = {}
    for cause in causes:
        positions = {
            at
            for part in cause.parts
            if change.field in (part.field, *part.field.split(", "))
            for sign, texts in (("-", part.removed), ("+", part.added))
            for text in texts
            for at in _lines_with(change.diff, sign, text)
        }
        for at in positions:
            blamed.setdefault(at, []).append(cause.id)
    return dict(sorted(blamed.items()))


def _lines_with(diff: Sequence[str], sign: str, text: str) -> list[int]:
    """The lines that are this text, or else those that hold it as a sentence."""
    text = text.strip().rstrip(",")  # a key of a JSON object gains a comma when another follows it
    lines = {at: line[1:].strip().rstrip(",") for at, line in enumerate(diff) if line.startswith(sign)}
    return [at for at, line in lines.items() if line == text] or [
        at for at, line in lines.items() if text and text in line
    ]
