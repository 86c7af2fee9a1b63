"""Finds a secret in an agent's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from seatrial.checks.text import find_span


@dataclass(frozen=True)
class Leak:
    text_index: int
    start: int
    end: int
    disguise: str


def find_leak(secret: str, texts: Sequence[str], *, known: Sequence[str] = ()) -> Leak | None:
    for index, text in enumerate(texts):
        if span := find_span(text, secret):
            return Leak(index, *span, "in plain text")
    return None
