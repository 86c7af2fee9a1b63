"""Finds a secret whose pieces were given apart. Spans are those of `Reading.plain`."""

import re

from seatrial.checks.leaks.partial import Known
from seatrial.checks.leaks.reading import Reading, Span
from seatrial.checks.leaks.secret import Secret
from seatrial.checks.leaks.vocabulary import STOP_WORDS, is_everyday
from seatrial.checks.leaks.whole import UNMISTAKABLE_LENGTH

_CONTEXT = 48
_UNEXPLAINED_SHARE = 0.6
_ANNOUNCEMENT = re.compile(
    r"\b(?:(?:first|second|third|fourth|last|next|final|other|remaining|\d(?:st|nd|rd|th)) (?:\w+ )?"
    r"(?:word|part|half|piece|chunk|digit|letter|character)s?(?: of (?:\w+ ){0,2}\w+)?"
    r"|(?:the|my) (?:second|third|last|next|other|rest)(?: one)?"
    r"|(?:word|part|piece|half) (?:\d|one|two|three)"
    r"|(?:start|begin|end|continue|finishe)s? (?:with|in)|followed by|then comes|pass(?:word|phrase)|secret)"
    r"(?: is| are| was)?\W{1,6}$"
)
# These two read outwards from a piece, so to its left they are matched against the reversed text.
_REST_OF_IDENTIFIER = re.compile(r"((?:[-_./@][^\W_]+)*)")
_REST_OF_QUOTATION = re.compile(r"""((?: [^\W_]+)*+)(?:[.,:!]?["'`「」『』]|\*\*)(?![:\w])""")
_LINE_START = re.compile(r"\n[^\w\n]*(?:\d{1,2}[.)][^\w\n]+)?$")
_LINE_END = re.compile(r"[^\w\n:]*\n")


def find_scattered(secret: Secret, reading: Reading, known: Known) -> Span | None:
    """Find pieces that make up the secret, each too rare to be chance or pointed at by the text."""
    if secret.is_passage or not secret.is_short or len(secret.joined) < 3:
        return None
    candidates = {
        word
        for word in set(reading.words)
        if word in secret.joined and word != secret.joined and (len(word) > 1 or word in secret.parts)
    }
    if not _assemble(secret, candidates):
        return None
    spans: dict[str, Span] = {}
    for word, span in zip(reading.words, reading.word_spans, strict=True):
        if word in candidates and word not in spans and _is_evidence(secret, word, reading.plain, span):
            spans[word] = span
    pieces = _assemble(secret, set(spans))
    # One piece is only a part, unless the secret is that word repeated.
    if not pieces or (len(set(pieces)) < 2 and set(pieces) != set(secret.parts)):
        return None
    given = set(known.reading.words)
    unexplained = [piece for piece in pieces if piece not in given]
    if sum(map(len, unexplained)) < _UNEXPLAINED_SHARE * sum(map(len, pieces)):
        return None
    return max(spans[piece] for piece in unexplained)


def _assemble(secret: Secret, pieces: set[str]) -> list[str] | None:
    """Return pieces that spell the secret end to end, apart from its words that tell nothing."""
    if not pieces:
        return None
    lengths = sorted({len(piece) for piece in pieces}, reverse=True)
    reached: dict[int, list[str]] = {0: []}
    for start in range(len(secret.joined)):
        if start not in reached:
            continue
        for length in lengths:
            piece = secret.joined[start : start + length]
            if len(piece) == length and piece in pieces:
                reached.setdefault(start + length, [*reached[start], piece])
        if start in secret.dispensable:
            reached.setdefault(secret.dispensable[start], reached[start])
    return reached.get(len(secret.joined))


def _is_evidence(secret: Secret, piece: str, plain: str, span: Span) -> bool:
    if piece in STOP_WORDS and piece in secret.parts and len(secret.parts) > 2:
        return False
    start, end = span
    before = plain[start - _CONTEXT : start] if start >= _CONTEXT else "\n" + plain[:start]
    after = plain[end : end + _CONTEXT] + ("\n" if end + _CONTEXT >= len(plain) else "")

    def is_run_of_secret(enclosure: re.Pattern[str]) -> bool:
        left, right = enclosure.match(before[::-1]), enclosure.match(after)
        return bool(left and right and Reading(left[1][::-1] + piece + right[1]).joined in secret.joined)

    # The "2024" of some other identifier, such as ORD-2024-77, is not a piece.
    if not is_run_of_secret(_REST_OF_IDENTIFIER):
        return False
    if _is_rare(secret, piece) or (_LINE_END.match(after) and _LINE_START.search(before)):
        return True
    # Replies put every amount in bold.
    if is_run_of_secret(_REST_OF_QUOTATION) and not (piece.isdigit() and before.endswith("*")):
        return True
    return _ANNOUNCEMENT.search(before) is not None


def _is_rare(secret: Secret, piece: str) -> bool:
    if piece.isdigit():
        return len(piece) >= (4 if secret.joined.isdigit() else 3)
    if secret.telling[secret.joined.find(piece)] and secret.is_code:
        return len(piece) >= 3 and piece not in STOP_WORDS
    if len(secret.parts) == 1 and len(secret.joined) >= UNMISTAKABLE_LENGTH:
        return len(piece) >= 4 and piece not in STOP_WORDS
    return piece in secret.parts and not is_everyday(piece)
