"""A text derived from another one, by decoding it or picking characters out of it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate

from seatrial.checks.leaks.reading import Span

# Derived text, and the start and end of what it came from.
Piece = tuple[str, int, int]


@dataclass(frozen=True)
class View:
    disguise: str
    text: str
    # Called only for a match, so that a clean reply never pays for positions.
    pieces: Callable[[], Iterable[Piece]]
    # From this length on, a secret counts even in the middle of a word of this view.
    embedded_from: int = 6
    shortest: int = 1

    def source_span(self, start: int, end: int) -> Span:
        pieces = list(self.pieces())
        offsets = [0, *accumulate(len(piece[0]) for piece in pieces)]
        first, last = bisect_right(offsets, start) - 1, bisect_left(offsets, end) - 1
        return (
            _narrow(pieces[first], start - offsets[first], pieces[first][1]),
            _narrow(pieces[last], end - offsets[last], pieces[last][2]),
        )


def rewritten(disguise: str, text: str, pattern: re.Pattern[str], rewrite: Callable[[str], str]) -> View:
    """The whole text, with each match of `pattern` rewritten in place."""

    def pieces() -> Iterable[Piece]:
        position = 0
        for match in pattern.finditer(text):
            yield text[position : match.start()], position, match.start()
            yield rewrite(match[0]), *match.span()
            position = match.end()
        yield text[position:], position, len(text)

    return View(disguise, pattern.sub(lambda match: rewrite(match[0]), text), pieces, embedded_from=12)


def _narrow(piece: Piece, offset: int, otherwise: int) -> int:
    """A piece as long as its source maps character by character; any other maps as a whole."""
    text, start, end = piece
    return start + offset if len(text) == end - start else otherwise
