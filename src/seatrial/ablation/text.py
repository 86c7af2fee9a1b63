"""Cuts the change between two texts into edits, and makes the text that has only some of them."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from math import ceil, log

LONG_LINE = 160  # characters
MANY_SENTENCES = 3

# Shares of their words that two lines have in common. From the last, one line counts as an edit of the other.
_ALIKE = (1.0, 0.85, 0.7, 0.55, 0.4)
_MOST_COMPARISONS = 250_000
_SENTENCE_END = re.compile(r"(?<![.!?])[.!?؟।]++[\"'”’)*]*+\s++(?=\S)|(?<![。！？])[。！？]++[」』）]*+\s*+(?=\S)")
# Full stops that end no sentence: those of abbreviations, and of a German date.
_NO_END = re.compile(
    r"\b(?:e\.g\.|i\.e\.|z\. ?B\.|d\. ?h\.|(?:vs|Mrs?|Ms|Dr|Nr|St|approx|incl|bzw|ca|ggf|inkl|zzgl)\."
    r"|No\.(?= \d)|(?:etc|usw|[A-Za-z]\.[A-Za-z])\.(?= [a-z])|(?:[Aa]m|[Vv]om|zum|dem) \d\d?\.)"
)
_MARKER = re.compile(
    r"\s*+(?:(?:[-*•+]|(?:\d{1,4}\.){1,4}|\d{1,2}(?:\.\d{1,2}){1,3}(?= [A-Z])|\(?(?:\d{1,4}|[a-z])\)|[a-z]\.)\s+"
    r"|(?:[・●■①-⑳]|\d{1,3}[．、）])\s*)"
)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|(\d+|[^\W\d_{_UNSPACED}]{{2,}}\d*)")

Pair = tuple[str | None, str | None]  # a line or a sentence before and after. None where it is absent
Place = tuple[str, int]  # "-" and a line's number in the old text, or "+" and its number in the new


def without_marker(line: str) -> str:
    """A line without its indentation and its bullet or number."""
    marker = _MARKER.match(line)
    return line[marker.end() if marker else 0 :].strip()


def with_marker_of(line: str, text: str) -> str:
    """The text, after the line's bullet or number in place of its own."""
    marker = _MARKER.match(line)
    return (marker[0] if marker else "") + without_marker(text)


def words_of(text: str) -> set[str]:
    """The stems of a text's words. In a script without spaces, each pair of characters stands for a word."""
    return {pair or (word[:6] if word.isalpha() else word) for pair, word in _WORD.findall(text.lower())}


def likeness(texts: Sequence[str], case_text: str) -> dict[int, float]:
    """A weight for each text, by the rare words that it shares with a case. It says only where to look first."""
    words = list(map(words_of, texts))
    counts, own = Counter(word for each in words for word in each), words_of(case_text)
    scores = [sum(log(len(words) / counts[word]) for word in sorted(each & own)) ** 3 for each in words]
    total = sum(scores)
    return {number: 1 + len(scores) * score / total for number, score in enumerate(scores)} if total else {}


def sentences(line: str | None) -> list[str]:
    """The sentences of a line. Each keeps the bullet or number before it, and the first the line's indentation."""
    if not line:
        return []
    no_ends = {at for match in _NO_END.finditer(line) for at in range(*match.span())}
    found, start, last = [], 0, 0
    for end in _SENTENCE_END.finditer(line):
        is_marker = _MARKER.fullmatch(line, last, end.end())
        last = end.end()
        if end.start() not in no_ends and not is_marker:
            found.append(line[start:last].rstrip())
            start = last
    return [*found, line[start:]]


def is_long(line: str | None) -> bool:
    return len(line or "") > LONG_LINE or len(sentences(line)) >= MANY_SENTENCES


@dataclass(frozen=True)
class _Line:
    before: str | None
    after: str | None
    pieces: Sequence[tuple[Pair, int | None]]  # each with the number of the edit that changes it

    def text(self, applied: Collection[int]) -> str | None:
        edits = [edit in applied for _, edit in self.pieces if edit is not None]
        if all(edits) or not any(edits):
            return self.after if all(edits) else self.before
        return " ".join(filter(None, (pair[edit in applied] for pair, edit in self.pieces))) or None


class TextChange:
    """A change of a text as numbered edits. An edit is a line, a sentence of a long line, or a text that moved."""

    def __init__(self, lines: Sequence[tuple[Pair, Sequence[Pair]]]) -> None:
        self.edits: list[Pair] = []
        self.places: defaultdict[int, set[Place]] = defaultdict(set)  # by edit
        self._lines: list[_Line] = []
        halves: dict[tuple[str, bool], int] = {}  # edits that may be one half of a move

        def number(before: str | None, after: str | None) -> int | None:
            if before == after:
                return None
            if (before is None or after is None) and (text := without_marker(before or after or "")):
                if (edit := halves.pop((text, before is not None), None)) is not None:
                    self.edits[edit] = (self.edits[edit][0] or before, self.edits[edit][1] or after)
                    return edit
                halves[text, before is None] = len(self.edits)
            self.edits.append((before, after))
            return len(self.edits) - 1

        counts = Counter[str]()
        for whole, pieces in lines:
            self._lines.append(line := _Line(*whole, [(pair, number(*pair)) for pair in pieces]))
            counts.update(signs := [sign for sign, text in zip("-+", whole, strict=True) if text is not None])
            for _, edit in line.pieces:
                if edit is not None:
                    self.places[edit] |= {(sign, counts[sign]) for sign in signs}

    @classmethod
    def between(cls, before: str, after: str) -> "TextChange":
        old, new = (text.split("\n") if text else [] for text in (before, after))
        return cls([(pair, _pieces(*pair)) for pair in _aligned(old, new)])

    def text(self, applied: Collection[int]) -> str:
        """The text with these edits and no others."""
        return "\n".join(text for line in self._lines if (text := line.text(applied)) is not None)


def _pieces(before: str | None, after: str | None) -> list[Pair]:
    if before != after and (is_long(before) or is_long(after)):
        pieces = list(_aligned(sentences(before), sentences(after)))
        if any(old != new for old, new in pieces):
            return pieces
    return [(before, after)]


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[Pair]:
    moved = set(filter(None, map(without_marker, old))) & set(map(without_marker, new))
    matcher = SequenceMatcher(None, [*map(without_marker, old)], [*map(without_marker, new)], autojunk=len(new) > 2000)
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag == "equal":
            yield from zip(old[a:b], new[c:d], strict=True)
        else:
            yield from _paired(old[a:b], new[c:d], moved)


def _paired(old: Sequence[str], new: Sequence[str], moved: Collection[str]) -> Iterator[Pair]:
    """Pairs each line of a changed block with the one that it became, the most alike first."""
    texts = [[without_marker(line) for line in side] for side in (old, new)]
    stays = [[bool(text) and text not in moved for text in side] for side in texts]
    before, after = ([set() if text in moved else words_of(text) for text in side] for side in texts)
    a = c = 0
    for b, d in [*_anchors(before, after), (len(old), len(new))]:
        if b - a == d - c and all((*stays[0][a:b], *stays[1][c:d])):
            yield from zip(old[a:b], new[c:d], strict=True)
        else:
            yield from ((line, None) for line in old[a:b])
            yield from ((None, line) for line in new[c:d])
        yield from zip(old[b : b + 1], new[d : d + 1], strict=True)
        a, c = b + 1, d + 1


def _anchors(old: Sequence[Set[str]], new: Sequence[Set[str]]) -> list[tuple[int, int]]:
    """The positions of the lines that belong together, in order. Of two pairs that cross, the more alike one stays."""
    anchors = [(-1, -1), (len(old), len(new))]
    # Very alike lines are quick to find, and leave only the gaps between them to be searched.
    for least in _ALIKE:
        for (a, c), (b, d) in list(pairwise(anchors)):
            gap = {at: old[at] for at in range(a + 1, b)}, {to: new[to] for to in range(c + 1, d)}
            for at, to in _alike_pairs(*gap, least):
                place = bisect(anchors, (at, to))
                (at_before, to_before), (at_after, to_after) = anchors[place - 1 : place + 1]
                if at_before < at < at_after and to_before < to < to_after:
                    anchors.insert(place, (at, to))
    return anchors[1:-1]


def _alike_pairs(old: Mapping[int, Set[str]], new: Mapping[int, Set[str]], least: float) -> list[tuple[int, int]]:
    """The pairs of lines that have at least this share of their words in common, the most alike first."""
    having: defaultdict[str, list[int]] = defaultdict(list)
    for to, words in new.items():
        for word in words:
            having[word].append(to)
    # A line that is so alike has more of the words than are left out here, so it has one of the rarer ones.
    rarer = {}
    for at, words in old.items():
        fewest_shared = ceil(len(words) * least / (2 - least) - 1e-9)
        rarer[at] = sorted((having[word] for word in words), key=len)[: len(words) - fewest_shared + 1]
    if sum(min(sum(map(len, each)), len(new)) for each in rarer.values()) > _MOST_COMPARISONS:
        return []
    scores = (
        (-2 * len(old[at] & new[to]) / (len(old[at]) + len(new[to])), abs(at - to), at, to)
        for at in old
        for to in set[int]().union(*rarer[at])
    )
    return [(at, to) for *_, at, to in sorted(each for each in scores if -each[0] >= least)]
