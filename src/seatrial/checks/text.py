"""Text matching that ignores what a reader would not notice."""

import html
import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any

from seatrial.core.patterns import MATCH_SECONDS, compiled

_PLAIN_FORMS = {
    **dict.fromkeys("‘’‚‛ʼʻʹ′‵´‹›❛❜", "'"),
    **dict.fromkeys("“”„‟″‶«»❝❞〝〞", '"'),
    **dict.fromkeys("‐‑‒–—―−⁃︱︲﹘", "-"),
    **dict.fromkeys("⁄∕", "/"),
    "\u2800": " ",
}
# NFKC would turn 10² into 102 and 1½ into 11/2, which are other numbers.
_RAISED_OR_LOWERED_DIGITS = re.compile("([⁰¹²³⁴-⁹₀-₉]+)")
_BEFORE_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_TYPOGRAPHIC = re.compile(f"[{''.join(_PLAIN_FORMS)}]")
_ASCII_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x1C), 0x7F])
_FOLDED_AWAY = bytes([*range(0x21), 0x7F]) + b"*_`"
_LOWER_CASE = bytes(range(256)).lower()

# Each pattern stops at the next marker of its kind, which keeps the search linear.
# A marker inside a word (2*3*4, user_id_2) is no emphasis, except for the unmistakable **.
_EMPHASIS = (
    ("`", re.compile(r"(`)(?<!``)([^`\n]+)`(?!`)")),
    ("*", re.compile(r"(\*)(?<![0-9A-Za-z*]\*)(?!\s)([^*\n]++)(?<!\s)\*(?![0-9A-Za-z]|\*(?!\*))")),
    ("**", re.compile(r"(\*\*\*?)(?<!\*{4})(?!\s)([^*\n]++)(?<!\s)\1(?!\*)")),
    ("_", re.compile(r"(?<!\w)(_{1,3})(?!\s)([^_\n]++)(?<!\s)\1(?!\w)")),
)
_MARKUP_ESCAPE = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,31});|\\[!-/:-@\[\]-`{-~]")
_HIDDEN = "\0"
_REST_OF_ESCAPE = "\1"
_STRETCH = re.compile(r"(?s).{1,500}[^ \n]*")
# JSON inside JSON doubles the backslashes. A surrogate pair is one character.
_JSON_ESCAPE = re.compile(
    r"(?i)\\{1,4}+u(d[89ab][0-9a-f]{2})\\{1,4}+u(d[c-f][0-9a-f]{2})|\\{1,4}+u(?!d[89a-f])([0-9a-f]{4})|\\(?-i:[\"\\/nrt])"
)

_DIGITS = re.compile(r"\d+(?:[.,']\d+)*")
_NUMBER = re.compile(r"\d+[.,]\d+|\d{1,3}(?:,\d\d)*(?:[,']\d{3})+(?:\.\d+)?|\d{1,3}(?:\.\d{3})+(?:,\d+)?")
_AMOUNT_WITH_SPACES = re.compile(r"(?<!\d)\d{1,3}(?: \d{3})+(?:,\d+|(?= ?(?:[€$£₽]|eur|kr|zł|kč|руб)))")
_LONGEST_NUMBER = 40

# Compiled on first use, since plain ASCII text needs neither.
_PILED_MARKS = cache(lambda: compiled(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+"))
_INVISIBLE = cache(lambda: compiled(r"[\p{Default_Ignorable_Code_Point}\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]+"))

_CURLY_APOSTROPHE = re.compile(r"(?<=\w)’(?=\w)")
_NAMES_TYPOGRAPHY = re.compile(rf"\\[\\*xuUN]|`|\[[^\]]*\*|[{''.join(_PLAIN_FORMS)}]")


def fold(text: str) -> str:
    """Return `text` without letter case, typography, Markdown emphasis and extra white space."""
    return _fold_characters(_hide_emphasis(text))


def contains(text: str, needle: str) -> bool:
    """Whether `needle` is in `text` as rendered or as written, so that `**` itself can be looked for.

    A word is also found inside a word, and a number never inside a number.
    """
    return _locate(text, needle) is not None


def reads_the_same(text: str, other: str) -> bool:
    """Whether two texts differ only in typography and outer white space. Letter case and Markdown count."""
    return text == other or _plain(_unescaped(text)).strip() == _plain(_unescaped(other)).strip()


def match_spans(text: str, pattern: str, *, wanted: bool = False) -> Iterator[tuple[int, int]]:
    """Where a regular expression matches `text`, as written or as read. Raises `TimeoutError`.

    A `wanted` pattern must not hold thanks to one of the two alone, as `^[^*]*$` would on a bold word.
    """
    source = _rendered_reply(text)
    plain, plain_pattern = _plain(source), _CURLY_APOSTROPHE.sub("'", pattern)
    differs = (plain, plain_pattern) != (text, pattern)
    as_read = differs and not (wanted and _NAMES_TYPOGRAPHY.search(plain_pattern))
    if not (wanted and as_read and ("(?!" in pattern or "(?<!" in pattern)):
        yield from (match.span() for match in compiled(pattern).finditer(text, timeout=MATCH_SECONDS))
    if as_read:
        for match in compiled(plain_pattern).finditer(plain, timeout=MATCH_SECONDS):
            start, end = _prefix(source, match.start() + 1, _plain) - 1, _prefix(source, match.end(), _plain)
            yield start, _past_escape(source, end)


def find_span(text: str, needle: str) -> tuple[int, int] | None:
    """Return where `needle` first sits in the original `text`; None exactly when `contains` is false."""
    found = _locate(text, needle)
    if found is None:
        return None
    source, start, end = found
    if source is None:
        return start, end
    first, last = _shortest_prefix(source, start + 1) - 1, _shortest_prefix(source, end) - 1
    last_character = compiled(r"\X").match(source, pos=last)
    return first, _past_escape(source, last_character.end() if last_character else last + 1)


def _past_escape(source: str, end: int) -> int:
    while source[end : end + 1] == _REST_OF_ESCAPE:
        end += 1
    return end


def texts_in(value: Any) -> Iterator[str]:
    """Every string and number in JSON data, as text."""
    if isinstance(value, dict):
        for item in value.values():
            yield from texts_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif value is not None:
        yield str(value)


def _shortest_prefix(text: str, folded_length: int) -> int:
    """The length of the shortest start of `text` whose folding is this long."""
    skipped, stretch = 0, text
    # Words fold one by one, so only the last stretch needs searching.
    for match in _STRETCH.finditer(text):
        skipped, stretch = match.start(), match[0]
        length = len(_fold_characters(stretch))
        if length >= folded_length:
            break
        folded_length -= length + 1 if length else 0
    return skipped + _prefix(stretch, folded_length, _fold_characters)


def _prefix(text: str, length: int, transform: Callable[[str], str]) -> int:
    return bisect_left(range(len(text)), length, key=lambda size: len(transform(text[:size])))


def without_piled_marks(text: str) -> str:
    """Keep at most 30 accents on a letter, since normalising a pile of them takes quadratic time."""
    return _PILED_MARKS().sub(r"\1", text)


def _locate(text: str, needle: str) -> tuple[str | None, int, int] | None:
    """Return a same-length form of `text` and the span in its folding, or None and a span in `text`."""
    wanted, letters = _needle_forms(needle)
    if not wanted:
        # Nothing but white space or invisible characters: they are the very thing asked about.
        start = text.find(needle)
        return (None, start, start + len(needle)) if start >= 0 else None
    # Most searches find nothing, and for plain text that is known without folding it.
    is_plain = text.isascii() and "\\" not in text and "&" not in text
    if is_plain and letters not in _letters(text):
        return None
    start = _find(_folded_reply(text), wanted)
    if start >= 0:
        return text, start, start + len(wanted)
    rendered, rendered_needle = _rendered_reply(text), _hide_emphasis(needle)
    if rendered == text and rendered_needle == needle:
        return None
    wanted = _fold_characters(rendered_needle) or wanted
    start = _find(_folded_reply(rendered), wanted)
    return (rendered, start, start + len(wanted)) if start >= 0 else None


@lru_cache(maxsize=1024)  # each is looked for in reply after reply
def _needle_forms(needle: str) -> tuple[str, bytes]:
    """The needle's folding, and the letters that a plain text must have to hold it."""
    return _fold_characters(needle), _letters(needle) if needle.isascii() else b""


def _letters(text: str) -> bytes:
    """ASCII text in lower case, without all that folding or rendering could change."""
    return text.encode().translate(_LOWER_CASE, _FOLDED_AWAY)


def _find(text: str, wanted: str) -> int:
    """Like `str.find`, but passes over a place where `wanted` is only a part of a number."""
    start = text.find(wanted)
    while start >= 0 and (
        (wanted[0].isdecimal() and _cuts_a_number(text, start, at_start=True))
        or (wanted[-1].isdecimal() and _cuts_a_number(text, start + len(wanted), at_start=False))
    ):
        start = text.find(wanted, start + 1)
    return start


def _cuts_a_number(text: str, at: int, *, at_start: bool) -> bool:
    """Whether a match that starts or ends here leaves out more of a number than zeros, as in 09:00 or 30.00."""
    window = max(at - _LONGEST_NUMBER, 0), at + _LONGEST_NUMBER
    around = (match for pattern in (_AMOUNT_WITH_SPACES, _DIGITS) for match in pattern.finditer(text, *window))
    if (number := next((each for each in around if each.start() < at < each.end()), None)) is None:
        return False
    before, after = text[number.start() : at], text[at : number.end()]
    if number.re is _DIGITS and (not _NUMBER.fullmatch(number[0]) or text[number.start() - 1 : number.start()] == "["):
        # A date, a version or a list, in which each run of digits is a number.
        before, after = re.split(r"\D", before)[-1], re.split(r"\D", after)[0]
        return bool(before.strip("0") if at_start else after)
    if at_start:
        return bool(before.strip("0"))
    return not (re.fullmatch(r"[.,]00?", after) or (after == "0" and re.search(r"[.,]\d$", before)))


def _unescaped(text: str) -> str:
    """Spells out the escapes of any JSON in the text, padded with characters that fold to nothing."""

    def spelled_out(match: re.Match[str]) -> str:
        codes = "".join(f"\\u{code}" for code in match.groups() if code)
        return str(json.loads(f'"{codes or match[0]}"')).ljust(len(match[0]), _REST_OF_ESCAPE)

    return _JSON_ESCAPE.sub(spelled_out, text) if "\\" in text and '"' in text else text


def _as_displayed(text: str) -> str:
    """Spells out HTML's character references and Markdown's backslash escapes, padded in the same way."""

    def spelled_out(match: re.Match[str]) -> str:
        return html.unescape(match[0].removeprefix("\\")).ljust(len(match[0]), _REST_OF_ESCAPE)

    return _MARKUP_ESCAPE.sub(spelled_out, text) if "\\" in text or "&" in text else text


def _hide_emphasis(text: str) -> str:
    """Overwrite emphasis markers with a character that folds to nothing, so that positions hold."""
    for marker, pattern in _EMPHASIS:
        if marker in text:
            text = pattern.sub(_hide_markers, text)
    return text


def _hide_markers(match: re.Match[str]) -> str:
    hidden = _HIDDEN * len(match[1])
    return hidden + match[2] + hidden


def _fold_characters(text: str) -> str:
    if text.isascii():
        text = text.encode().translate(None, _ASCII_CONTROLS).decode().lower()
    else:
        text = _normalized(text, _fold_compatible)
    return " ".join(text.split())


def _plain(text: str) -> str:
    """The text without typography, but with its letter case and its lines."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_CONTROLS).decode().replace("\r\n", "\n")
    return _normalized(text, partial(unicodedata.normalize, "NFKC")).replace("\r\n", "\n")


def _normalized(text: str, normalize: Callable[[str], str]) -> str:
    text = _plain_forms(_BEFORE_FRACTION.sub(" ", without_piled_marks(_INVISIBLE().sub("", text))))
    pieces = _RAISED_OR_LOWERED_DIGITS.split(text)
    pieces[::2] = map(normalize, pieces[::2])
    return _plain_forms("".join(pieces))


# The same few replies are searched for one needle after another.
_folded_reply = lru_cache(maxsize=8)(_fold_characters)
_rendered_reply = lru_cache(maxsize=4)(lambda text: _as_displayed(_hide_emphasis(_unescaped(text))))


def _fold_compatible(text: str) -> str:
    folded = unicodedata.normalize("NFKD", text).casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFKC", folded)


def _plain_forms(text: str) -> str:
    return _TYPOGRAPHIC.sub(lambda match: _PLAIN_FORMS[match[0]], text)
