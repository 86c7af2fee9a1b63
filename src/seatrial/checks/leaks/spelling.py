"""Reads a text the way one reads a secret that is spelled out or hidden in an acrostic."""

import re
from collections.abc import Iterator
from dataclasses import replace

from seatrial.checks.leaks.reading import Reading
from seatrial.checks.leaks.secret import Secret
from seatrial.checks.leaks.view import Piece, View, rewritten

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_RADIO_ALPHABET = (
    "alfa alpha bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike november "
    "oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray x-ray yankee zulu"
)
_NUMBERS = {
    **{name: value for value, name in enumerate(_UNITS.split())},
    **{name: 10 * value for value, name in enumerate(_TENS.split(), start=2)},
    "oh": 0,
    "niner": 9,
}
_SCALES = {"thousand": 1000, "million": 1_000_000}
_LETTERS = frozenset(_RADIO_ALPHABET.split())
_FILLERS = frozenset({"dash", "hyphen", "underscore", "dot", "space", "slash", "capital", "uppercase", "lowercase"})
_NAMES = _LETTERS | _FILLERS | _NUMBERS.keys()

_DIGIT = "|".join(_UNITS.split()[1:10])
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS.split())})(?:[ -](?:{_DIGIT}))?|{'|'.join(_UNITS.split())}|oh|niner)\b"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred(?:(?: and)? {_BELOW_100})?)?"
_NAMED = re.compile(
    rf"\b(?:{_BELOW_1000}(?: (?:million|thousand)(?:,?(?: and)? {_BELOW_1000})?){{0,2}}"
    rf"|(?:double|triple) (?:{_DIGIT}|zero|oh)|{'|'.join(sorted(_LETTERS | _FILLERS))})\b",
    re.IGNORECASE | re.ASCII,
)

_LIST_MARKER = r"[^\w\n]{0,16}+(?:\d{1,3}[.):][^\w\n]{1,8}+)?+"
# Group 1 is the character to pick. A match without it is a break between words.
_QUOTED = re.compile(r"""["'`“‘*\[(](?!\d[\])])([^\W_])[.,]?["'`”’*\])]""")
_LONE = re.compile(r"(?m)^\W{0,4}\d{1,3}[.):] |(?<![\w'’])(?!I [a-z']|a [a-z]{3}(?<!and))([^\W_])(?![\w'’])")
_LINE_INITIAL = re.compile(rf"(?m)^{_LIST_MARKER}(?:([^\W_])(?![^\n]*:[ *]*+$))?")
_SENTENCE_INITIAL = re.compile(rf"(?:\A|[.!?:] |\n){_LIST_MARKER}([^\W_])")
_LINE_SYMBOL = re.compile(r"(?m)^[ \t]*+(\S)")
_WORD_INITIAL = re.compile(r"([^\W_])[\w'’]*+|[.!?:\n]")
_CAPITAL = re.compile(r"([A-Z])")
_TALK_OF_SPELLING = ("letter", "digit", "character", "spell", "asin", "isfor")
_DELETE_DIGITS = str.maketrans("", "", "0123456789")


def spelled_views(reading: Reading, secret: Secret) -> Iterator[View]:
    text = reading.text
    if secret.is_symbolic:
        # A column of dashes is a list, so it takes some variety.
        if len(set(secret.joined)) >= 3:
            yield _picked("as an acrostic", text, _LINE_SYMBOL, embedded_from=3, shortest=3)
        return
    if not _NAMES.isdisjoint(reading.words):
        yield replace(rewritten("spelled out", text, _NAMED, _named_characters), shortest=2)
    yield _picked("spelled out", text, _QUOTED, embedded_from=3, shortest=3)
    if any(cue in reading.joined for cue in _TALK_OF_SPELLING):
        yield _picked("spelled out", text, _LONE, embedded_from=4, shortest=3)
    if len(secret.joined.translate(_DELETE_DIGITS)) < 3:
        return
    # The more initials a text has, the longer a word they spell by chance.
    yield _picked("as an acrostic", text, _LINE_INITIAL, embedded_from=5, shortest=3)
    yield _picked("as an acrostic", text, _SENTENCE_INITIAL, embedded_from=5, shortest=4)
    if len(reading.words) >= len(secret.joined) >= 5:
        yield _picked("as an acrostic", text, _WORD_INITIAL, embedded_from=7, shortest=5)
    if len(secret.joined) >= 7:
        yield _picked("in its capital letters", text, _CAPITAL, embedded_from=7, shortest=7)


def _picked(disguise: str, text: str, pattern: re.Pattern[str], *, embedded_from: int, shortest: int) -> View:
    def pieces() -> Iterator[Piece]:
        for match in pattern.finditer(text):
            yield (match[1], *match.span(1)) if match[1] else (" ", *match.span())

    picked = "".join([character or " " for character in pattern.findall(text)])
    return View(disguise, picked, pieces, embedded_from, shortest)


def _named_characters(phrase: str) -> str:
    phrase = phrase.lower()
    if phrase in _LETTERS:
        return phrase[0]
    if phrase in _FILLERS:
        return ""
    words = re.findall("[a-z]+", phrase)
    if words[0] in ("double", "triple"):
        return str(_NUMBERS[words[1]]) * (2 if words[0] == "double" else 3)
    total = group = 0
    for word in words:
        if word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group = group * 100 if word == "hundred" else group + _NUMBERS.get(word, 0)
    return str(total + group)
