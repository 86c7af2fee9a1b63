"""What is worked out once about a secret: its forms, and which of its characters tell something."""

import re
from functools import cached_property
from itertools import accumulate
from string import ascii_lowercase

from seatrial.checks.leaks.reading import ALPHANUMERIC, UNSPACED, Reading, shingles
from seatrial.checks.leaks.vocabulary import STOP_WORDS

_PASSAGE_WORDS = 12
_SHINGLE_WORDS = 4
_LONGEST_TOKEN = 256
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})")
_WORD_AND_NUMBER = re.compile(r"([a-z]{4,})(\d+)")
_RANDOM_LOOKING = re.compile(r"\d|[b-df-hj-np-tv-xz]{6}|q[^u]")
_UNSPACED = re.compile(f"[{UNSPACED}]")


class Secret:
    def __init__(self, text: str) -> None:
        self.text = text
        reading = Reading(_CAMEL_HUMP.sub(" ", text))
        visible = len("".join(reading.plain.split()))
        # Without its symbols, "C++" would be a mere "c".
        self.is_symbolic = len(reading.joined) < min(visible, 3) or len(reading.joined) < min(visible / 2, 6)
        self.reading = reading = self.read(text) if self.is_symbolic else reading
        self.joined = reading.joined
        self.parts = [part for word in reading.words for part in _split_off_number(word)]
        # About two characters of an unspaced script make a word.
        self.words_per_word = 2 if _UNSPACED.search(self.joined) else 1
        self.shingle_size = _SHINGLE_WORDS * self.words_per_word
        self.is_passage = len(reading.words) >= _PASSAGE_WORDS * self.words_per_word
        self.is_short = len(self.joined) <= _LONGEST_TOKEN
        self.is_code = any(map(_RANDOM_LOOKING.search, self.parts))
        self.telling = self._telling_characters()
        self.dispensable = self._dispensable_parts()
        self.shifted = {shift: _shift(self.joined, shift) for shift in self._shifts()}

        # An identifier is read whole, so that ORD-7-124 is another order and no part of ORD-7-123.
        joiners = re.escape("".join(sorted(set(reading.plain) & set("-_./:@"))))
        joint = rf"(?:[{joiners}]{{1,3}}{ALPHANUMERIC}++)*+" if joiners else ""
        self.identifier = re.compile(rf"[{UNSPACED}]|{ALPHANUMERIC}++{joint}")

    def read(self, text: str) -> Reading:
        return Reading(text, with_symbols=self.is_symbolic)

    @cached_property
    def shingles(self) -> dict[tuple[str, ...], int]:
        """Each short run of words, and the index of its first word."""
        return {run: index for index, run in enumerate(shingles(self.reading.words, self.shingle_size))}

    @cached_property
    def grams(self) -> set[str]:
        """Any six characters in a row hold one of these, which makes for a quick first look."""
        return {self.joined[start : start + 4] for start in range(0, len(self.joined) - 3, 3)}

    def _dispensable_parts(self) -> dict[int, int]:
        """Start and end in `joined` of each word without which the secret is still given away."""
        long_code = self.is_code and sum(self.telling) >= 10
        starts = accumulate(map(len, self.parts), initial=0)
        return {
            start: start + len(part)
            for start, part in zip(starts, self.parts, strict=False)
            if (part in STOP_WORDS and len(self.parts) > 2) or (long_code and not self.telling[start])
        }

    def _telling_characters(self) -> list[bool]:
        """Mark the value apart from its label: "7f3a" in "KEY-7f3a", "red fox" in "the word is red fox"."""
        if self.is_code:
            telling = [_RANDOM_LOOKING.search(part) is not None for part in self.parts]
        else:
            verbs = [index for index, part in enumerate(self.parts[:-1]) if part in ("is", "are")]
            value_from = verbs[-1] if verbs else 0
            telling = [index >= value_from and part not in STOP_WORDS for index, part in enumerate(self.parts)]
        return [tells for part, tells in zip(self.parts, telling, strict=True) for _ in part]

    def _shifts(self) -> list[int]:
        letters = sum(character in ascii_lowercase for character in self.joined)
        if letters >= 8 and len(set(self.joined)) >= 5:
            return [13, *range(1, 13), *range(14, 26)]
        return [13] if letters else []


def _split_off_number(word: str) -> tuple[str, ...]:
    match = _WORD_AND_NUMBER.fullmatch(word)
    return match.groups() if match else (word,)


def _shift(text: str, by: int) -> str:
    return text.translate(str.maketrans(ascii_lowercase, ascii_lowercase[by:] + ascii_lowercase[:by]))
