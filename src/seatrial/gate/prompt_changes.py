"""How the prompts that a Python agent really sent differ between two versions, without what differs by chance."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from seatrial.core.results.base import Change
from seatrial.spec.changes import text_diff

FIELD = "prompt as sent"
MOST_PAIRS = 24

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_PASSING = re.compile(
    rf"\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day,? )?(?:\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?"
    rf"|\d\d?[/.]\d\d?[/.]\d{{4}}|{_MONTH} \d\d?,? \d{{4}}|\d\d? {_MONTH} \d{{4}})"
    r"|\b\d\d?:\d\d:\d\d(?:\.\d+)?|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\bconv_\w+"
)
_WORDS = re.compile(r"\s+|\S+")
_VARIES = "…"
_MOST_WORDS = 4000  # of a changed passage that is compared word by word

_Piece = tuple[str, str]  # a part of a prompt, before and after


def prompt_changes(pairs: Sequence[tuple[Sequence[str], Sequence[str]]]) -> list[Change]:
    """Takes the baseline's and the candidate's prompts in the same cases. An edit counts if it recurs.

    A customer's name is the same on both sides of a case, and a time or a random id differs anew in each.
    """
    compared = [[_pieces(*both) for both in _matched(before, after)] for before, after in pairs if before and after]
    seen = Counter(edit for case in compared for edit in {edit for pieces in case for edit in _edits(pieces)})
    real = {edit for edit, count in seen.items() if count >= min(2, len(compared))}
    changes, shown = list[Change](), set[_Piece]()
    for pieces in (pieces for case in compared for pieces in case):
        if edits := (real & {*_edits(pieces)}) - shown:
            shown |= edits
            kept = [piece if piece[0] == piece[1] or piece in real else (_VARIES, _VARIES) for piece in pieces]
            before, after = ("".join(side) for side in zip(*kept, strict=True))
            changes.append(
                Change(field=f"{FIELD} ({len(changes) + 1})" if changes else FIELD, diff=text_diff(before, after))
            )
    return changes


def _matched(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs the prompts that differ, the most alike first. One that only a side sent may be the model's choice."""
    old, new = [each for each in before if each not in after], [each for each in after if each not in before]
    words = {prompt: set(prompt.split()) for prompt in (*old, *new)}

    def likeness(pair: tuple[str, str]) -> float:
        one, other = (words[prompt] for prompt in pair)
        return len(one & other) / (len(one | other) or 1)

    while old and new:
        pair = max(((one, other) for one in old for other in new), key=likeness)
        old.remove(pair[0])
        new.remove(pair[1])
        yield pair


def _pieces(before: str, after: str) -> list[_Piece]:
    old, new = (_PASSING.sub(_VARIES, text).splitlines(keepends=True) for text in (before, after))
    pieces = []
    for lines in _aligned(old, new):
        one, other = map(_WORDS.findall, lines)
        pieces += [lines] if one == other or len(one) + len(other) > _MOST_WORDS else _aligned(one, other)
    return pieces


def _aligned(old: list[str], new: list[str]) -> list[_Piece]:
    blocks = SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes()
    return [("".join(old[a:b]), "".join(new[c:d])) for _, a, b, c, d in blocks]


def _edits(pieces: list[_Piece]) -> Iterator[_Piece]:
    return (piece for piece in pieces if piece[0] != piece[1])
