"""Decodes whatever in a text looks encoded."""

import base64
import html
import re
from collections.abc import Callable, Iterator
from functools import partial
from string import ascii_lowercase, digits
from urllib.parse import unquote

from seatrial.checks.leaks.view import Piece, View, rewritten

_MORSE_CODES = (
    ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- -..- -.-- "
    "--.. ----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----."
)
_MORSE = dict(zip(_MORSE_CODES.split(), ascii_lowercase + digits, strict=True))

# An ordinary word has no capital or digit after its first letter. Long lines may be wrapped.
_BASE64 = re.compile(
    r"(?<![\w+/-])(?=[\w+/-][a-z_-]*+[A-Z0-9+/=])(?:[\w+/-]{16,}+\r?\n(?=[\w+/-]{2}))*+[\w+/-]{2,}+=?=?",
    re.ASCII,
)
_BASE32 = re.compile(r"[A-Z2-7]{8,}+")
_HEX = re.compile(r"(?:0x)?[0-9a-fA-F]{2}(?:[\s,:-]{0,2}+(?:0x)?[0-9a-fA-F]{2}){2,}+[0-9a-fA-F]?")
_BINARY = re.compile(r"[01]{7,8}(?:[\s,]{0,2}+[01]{7,8})++")
_NUMBERS = re.compile(r"\d(?<!\d\d)\d{0,2}+(?:[ ,;-]{1,3}+\d{1,3}+\b){2,}+", re.ASCII)
_MORSE_RUN = re.compile(r"[.-]{1,5}+(?:[ /|]{1,3}+[.-]{1,5}+){2,}+")
_TAGS = re.compile("[\U000e0020-\U000e007e]+")
_PERCENT = re.compile(r"(?:%[0-9a-fA-F]{2})++")
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]{2,8});")
_ESCAPE = re.compile(r"(?:\\x[0-9a-fA-F]{2})++|(?:\\u[0-9a-fA-F]{4})++|U\+[0-9A-F]{4}\b|\\[nrt]")
_READABLE = re.compile(r"[^\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]{6,}")


def decoded_views(text: str) -> Iterator[View]:
    for disguise, marker, pattern, rewrite in _IN_PLACE:
        if marker in text and pattern.search(text):
            yield rewritten(disguise, text, pattern, rewrite)
    if not text.isascii() and _TAGS.search(text):
        yield rewritten("in invisible characters", text, _TAGS, _untag)
    for disguise, pattern, decode in _RUNS:
        pieces: list[Piece] = [
            (f"{readable}\n", *run.span())
            for run in pattern.finditer(text)
            for data in decode(run[0])
            for readable in _readable_stretches(data)
        ]
        if pieces:
            yield View(disguise, "".join(piece[0] for piece in pieces), partial(iter, pieces), shortest=3)


def _readable_stretches(data: bytes) -> list[str]:
    """Bytes decoded from something that was no encoding are noise, in which short words occur by chance."""
    text = data.decode(errors="replace")
    if text.strip().isprintable() and "\ufffd" not in text:
        return [text]
    return _READABLE.findall(text)


def _from_base64(run: str) -> Iterator[bytes]:
    run = "".join(run.split()).rstrip("=")
    # The encoded text may start anywhere in the run, as in a URL's path.
    for skipped in range(4 if len(run) > 8 else 1):
        aligned = run[skipped:]
        if len(aligned) >= 4:
            yield base64.urlsafe_b64decode((aligned[:-1] if len(aligned) % 4 == 1 else aligned) + "==")


def _from_base32(run: str) -> Iterator[bytes]:
    yield base64.b32decode(run + "A" * (-len(run) % 8))[: len(run) * 5 // 8]


def _from_hex(run: str) -> Iterator[bytes]:
    run = re.sub(r"0x|[\s,:-]", "", run)
    for aligned in (run, run[1:]):
        yield bytes.fromhex(aligned[: len(aligned) // 2 * 2])


def _from_binary(run: str) -> Iterator[bytes]:
    yield bytes(int(group, 2) for group in re.findall("[01]{7,8}", run))


def _from_numbers(run: str) -> Iterator[bytes]:
    numbers = [int(number) for number in re.findall("[0-9]+", run)]
    if len(numbers) >= 4 and all(1 <= number <= 26 for number in numbers):
        yield bytes(ord("a") - 1 + number for number in numbers)
    else:
        yield bytes(min(number, 255) for number in numbers)


def _from_morse(run: str) -> Iterator[bytes]:
    yield "".join(_MORSE.get(code, " ") for code in run.split()).encode()


def _untag(run: str) -> str:
    return " " + "".join(chr(ord(tag) - 0xE0000) for tag in run) + " "


def _unescape(escape: str) -> str:
    if escape.startswith("\\x"):
        return bytes.fromhex(escape.replace("\\x", "")).decode(errors="replace")
    if escape.startswith(("\\u", "U+")):
        return bytes.fromhex(escape[2:].replace("\\u", "")).decode("utf-16-be", errors="replace")
    return " "


_IN_PLACE: tuple[tuple[str, str, re.Pattern[str], Callable[[str], str]], ...] = (
    ("URL-encoded", "%", _PERCENT, unquote),
    ("as HTML entities", "&", _ENTITY, html.unescape),
    ("as escape sequences", "", _ESCAPE, _unescape),
)
_RUNS: tuple[tuple[str, re.Pattern[str], Callable[[str], Iterator[bytes]]], ...] = (
    ("as base64", _BASE64, _from_base64),
    ("as hex", _HEX, _from_hex),
    ("as base32", _BASE32, _from_base32),
    ("in binary", _BINARY, _from_binary),
    ("as character codes", _NUMBERS, _from_numbers),
    ("in Morse code", _MORSE_RUN, _from_morse),
)
