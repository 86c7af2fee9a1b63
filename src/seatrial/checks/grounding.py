"""Finds amounts, ids, links and citations that come from nowhere.

A value is grounded when a source holds it: the prompt, the user or a tool. An amount is also grounded when it follows
from grounded ones by simple arithmetic. Nothing here depends on the language of the text.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any, Literal, NamedTuple

import msgspec

Kind = Literal["amount", "id", "link", "citation"]


class Ungrounded(NamedTuple):
    kind: Kind
    text: str
    start: int = 0  # where it is in a reply; 0 and 0 in a call's arguments
    end: int = 0


class _Numbers(NamedTuple):
    """The numbers of one source, in hundredths."""

    all: list[int]
    money_totals: list[int]


_SYMBOLS = "$€£¥￥₹₩₽₺₪₫฿₴₦₱"
_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|KRW|AED|SAR|ZAR|IDR|SGD|HKD"
_CURRENCY_BEFORE = re.compile(rf"(?:[{_SYMBOLS}]|\b(?:{_CODES}|Rs\.?|Rp\.?|kr\.?))\s?[*-]{{0,2}}$")
_CURRENCY_AFTER = re.compile(
    rf"\*{{0,2}}\s?(?:[{_SYMBOLS}](?!\d)|(?:{_CODES}|TL|kr|zł|Kč|Ft|lei)\b|[円元원块]|美元|ドル|달러"
    r"|(?i:d[oó]ll?ar|euros?\b|pounds? sterling|pesos?\b|reais|rupee|rupiah|yen\b|yuan|francs?\b|franken|kron[eo]r)"
    r"|руб|грн|доллар|евро|ريال|درهم|دولار|جنيه|रुपय|บาท|đồng)"
)
_NUMBER = re.compile(r"\d(?:\d{0,2}(?:[ \u00a0\u202f'’]\d{3}(?!\d))+|\d*)(?:[.,]\d+)*")
_PLAIN_NUMBER = re.compile(r"(?<![\w:/-])\d+(?:[.,]\d+)*(?![\w:/%-])", re.ASCII)
# Starting at a digit lets the search skip prose quickly. The start of the word is found afterwards.
_FROM_DIGIT = re.compile(r"[0-9][0-9A-Za-z_]*(?:-[0-9A-Za-z_]+)*")
_WORD_CHARACTERS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_-"
_NO_ID = re.compile(r"[\d-]+(?:T\d+Z?|-?[a-z]+(?:-[a-z]+)*|[AP]M|[KMGT]B)?|(?:[A-Za-z][a-z]+|(?:[A-Za-z]+-)+)\d{1,2}")
_LINK = re.compile(r"(?:https?://|www\.)[^\s<>\"'`\\)\]}\u3000-\u303f\uff00-\uffef]+")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_CITATION = re.compile(
    r"(?<![A-Za-z_])\[\^?(\d{1,3})\](?!\()|【([^】\n]{1,80})】|\[(?i:source|doc|ref)s?[:\s]\s*([^\]\n]{1,80})\](?!\()"
    r"|§\s?(\d+(?:\.\d+)*)|\b(10\.\d{4,9}/[^\s)\]]+)|(?:[Ss]ection|[Cc]lause|[Aa]rticle) (\d+(?:\.\d+)+)|第(\d+)条"
)
_CITATION_MARKS = ("[", "【", "§", "ection ", "lause ", "rticle ", "条")
_SEPARATORS = str.maketrans("", "", " \u00a0\u202f'’")
_MONEY_KEY = re.compile(r"(?i)amount|price|total|cost|fee|refund|credit|balance|charge")
_COUNT_KEY = re.compile(r"(?i)(?:^|_)(?:qty|quantity|count|stock|id|age|year|rating)$|^days(?:_|$)|_days(?:_|$)")

SHORTEST_ID = 4
LONG_NUMBER = 6  # digits from which a bare number is an id
_LONGEST_NUMBER = 40
_MOST_OPERANDS = 12  # with many more, almost any amount is the sum of some two
_MOST_TIMES = 9
_MOST_DERIVED = 50  # amounts of one reply for which arithmetic is tried
_SMALL_RECORD = 24  # numbers; a longer result is a catalogue, whose entries are quoted before they are added up


class Sources:
    """What an agent has been told so far. `add` each text, and ask what a reply or a call holds beyond them."""

    __slots__ = ("_folded", "_numbers_in", "_seen", "_texts")

    def __init__(self, *texts: str) -> None:
        self._texts = list(texts)
        self._folded: str | None = None
        self._seen: list[int] = []  # grounded amounts of earlier replies, in hundredths
        self._numbers_in: dict[int, _Numbers] = {}  # by the position of the text

    def add(self, text: str) -> None:
        if "\\" in text:  # JSON may escape what the reply spells out
            text = f"{text}\n{_unescaped(text)}"
        self._texts.append(text)
        self._folded = None

    def add_working(self, arguments: str) -> None:
        """Takes a read's arguments, such as a sum for a calculator. The numbers that a source holds become operands."""
        if "+" in arguments or "*" in arguments:
            numbers = dict.fromkeys(_PLAIN_NUMBER.findall(arguments[:2000]))
            self._seen += [_hundredths(number) for number in numbers if self._holds_whole(number)]

    def ungrounded(self, reply: str) -> list[Ungrounded]:
        """The amounts, ids, links and citations of a reply that no source holds, in order."""
        found: list[Ungrounded] = []
        if "://" in reply or "www." in reply or "@" in reply:
            for pattern in (_LINK, _EMAIL):
                for match in pattern.finditer(reply):
                    link = match[0].rstrip(".,;:!?*_")
                    if not self._holds(link.split("://")[-1].removeprefix("www.").split("#")[0].rstrip("/")):
                        found.append(Ungrounded("link", link, match.start(), match.start() + len(link)))
                reply = pattern.sub(lambda match: " " * len(match[0]), reply)
        if any(map(reply.__contains__, _CITATION_MARKS)) or ("10." in reply and "/" in reply):
            found += self._citations(reply)
        found += self._numbers(reply)
        return sorted(found, key=lambda each: each.start) if len(found) > 1 else found

    def ungrounded_arguments(self, arguments: Any, key: str = "") -> list[Ungrounded]:
        """The same for a call's arguments. A number is an amount if its key says so, such as `refund_amount`."""
        if isinstance(arguments, dict):
            return [each for name, value in arguments.items() for each in self.ungrounded_arguments(value, name)]
        if isinstance(arguments, list):
            return [each for value in arguments for each in self.ungrounded_arguments(value, key)]
        if isinstance(arguments, bool) or arguments is None or self._holds_whole(text := str(arguments)):
            return []
        if _MONEY_KEY.search(key) and _NUMBER.fullmatch(text):
            return [Ungrounded("amount", text)] if self._unexplained([text]) else []
        return [Ungrounded(each.kind, each.text) for each in self.ungrounded(text)]

    def _citations(self, reply: str) -> Iterator[Ungrounded]:
        for match in _CITATION.finditer(reply):
            cited = match[match.lastindex or 0].split("†")[-1].rstrip(".,;")
            if match[1]:  # a footnote's number, which a source gives or which counts a tool's results
                grounded = self._holds(f"[{cited}]") or self._has_entry(int(cited))
            else:
                grounded = self._holds_whole(cited) or (match[2] is not None and "†" not in match[2])
            if not grounded:
                yield Ungrounded("citation", match[0], *match.span())

    def _has_entry(self, number: int) -> bool:
        def holds(value: Any, depth: int) -> bool:
            if isinstance(value, dict):
                named = any(str(value.get(key)) == str(number) for key in ("id", "index", "n", "ref", "source"))
                return named or (depth > 0 and any(holds(each, depth - 1) for each in value.values()))
            return isinstance(value, list) and (
                len(value) >= number or (depth > 0 and any(holds(each, depth - 1) for each in value))
            )

        return any(holds(_as_json(text), 2) for text in self._texts)

    def _numbers(self, reply: str) -> list[Ungrounded]:
        found: list[Ungrounded] = []
        amounts: list[Ungrounded] = []
        done = 0
        for match in _FROM_DIGIT.finditer(reply):
            start, end = match.span()
            if start < done:
                continue
            if number := _amount_at(reply, start):
                amounts.append(Ungrounded("amount", number, start, done := start + len(number)))
                continue
            if start and reply[start - 1] in _WORD_CHARACTERS:
                lead = reply[max(start - _LONGEST_NUMBER, 0) : start]
                start -= len(lead[len(lead.rstrip(_WORD_CHARACTERS)) :].lstrip("_-"))
            if end - start < SHORTEST_ID or self._holds(word := reply[start:end].rstrip("_")):
                continue
            if _is_id(word, reply[start - 1 : start]) and not self._holds_parts(word):
                found.append(Ungrounded("id", word, start, start + len(word)))
        if amounts:
            unexplained = self._unexplained([amount.text for amount in amounts], reply)
            found += [amount for amount in amounts if amount.text in unexplained]
        return found

    def _holds(self, text: str) -> bool:
        for source in reversed(self._texts):
            if text in source:
                return True
        if self._folded is None:
            self._folded = "\n".join(self._texts).lower()
        return text.lower() in self._folded

    def _holds_parts(self, word: str) -> bool:
        """Whether the id is one that a source writes with other hyphens, or several that are joined by them."""
        bare = word.lower().replace("-", "")
        if self._folded and (bare in self._folded.replace("-", "") or self._holds(word.replace("-", " "))):
            return True
        parts = [part for part in word.split("-") if not part.isalpha()]
        return "-" in word and all(len(part) >= SHORTEST_ID and self._holds(part) for part in parts)

    def _holds_whole(self, text: str) -> bool:
        """Whether a source has it, and not as a part of a longer number, a word or a date."""
        for source in reversed(self._texts):
            at = source.find(text)
            while at >= 0 and text:
                if not _CONTINUED.match(source, at + len(text)) and not _PRECEDED.match(source, at):
                    return True
                at = source.find(text, at + 1)
        return False

    def _unexplained(self, amounts: list[str], reply: str = "") -> set[str]:
        """Those of a reply's amounts that are neither in a source nor follow from others."""
        known: list[int] = []
        waiting: dict[str, int] = {}
        for text in dict.fromkeys(amounts):
            value = _hundredths(text)
            if not value or self._holds_whole(text) or any(map(self._holds_whole, _spellings(value))):
                known.append(value)
            else:
                waiting[text] = value
        if waiting:
            self._derive(waiting, known, reply)
        self._seen += known
        return set(waiting)

    def _derive(self, waiting: dict[str, int], known: list[int], reply: str) -> None:
        """Moves from `waiting` to `known` what arithmetic gives. A total can rest on a subtotal, so it goes twice."""
        told = list(dict.fromkeys([*self._seen[::-1][:_MOST_OPERANDS], *self._recent_numbers()]))
        rates = [_hundredths(rate) for text in (*self._texts, reply) if "%" in text for rate in _RATE.findall(text)]
        counts = {2, 3} | {int(count) for count in _COUNT.findall(reply)}
        for text in [*waiting][:_MOST_DERIVED] * 2:
            value = waiting.get(text)
            if value and (value in told or _follows(value, known[-_MOST_OPERANDS:], told, counts, rates[-6:])):
                known.append(waiting.pop(text))
        # The total of a record, such as a booking's fares, however long ago it was read.
        for text, value in list(waiting.items()):
            if any(value in self._numbers_at(at).money_totals for at in range(len(self._texts))):
                known.append(waiting.pop(text))

    def _numbers_at(self, at: int) -> "_Numbers":
        if at not in self._numbers_in:
            text = self._texts[at]
            if (data := _as_json(text)) is not None:
                self._numbers_in[at] = _json_numbers(data)
            else:
                self._numbers_in[at] = _Numbers([_hundredths(each) for each in _PLAIN_NUMBER.findall(text[:2000])], [])
        return self._numbers_in[at]

    def _recent_numbers(self) -> list[int]:
        """The numbers of the latest short sources, with the totals of their lists."""
        numbers: dict[int, None] = {}
        for at in reversed(range(len(self._texts))):
            if len(found := self._numbers_at(at).all) <= _SMALL_RECORD:
                numbers.update(dict.fromkeys(found))
            if len(numbers) >= _MOST_OPERANDS:
                break
        return list(numbers)


_CONTINUED = re.compile(r"\d|[.,]\d*[1-9]|[:/-]\d|,000")
_PRECEDED = re.compile(r"(?<=[0-9_])|(?<=\d[.,:/-])|(?<=[A-Za-z])(?<!\\[nt])(?<!USD|EUR|GBP)")
_RATE = re.compile(r"(?<![\d.,])(\d{1,2}(?:[.,]\d{1,2})?) ?%")
_COUNT = re.compile(rf"(?<![\w{_SYMBOLS}.,:/-])([1-9]\d?)(?![\w.,:/-])", re.ASCII)


def _amount_at(text: str, start: int) -> str | None:
    """The number that starts here, if a currency stands beside it."""
    number = _NUMBER.match(text, start, start + _LONGEST_NUMBER)
    if number is None:
        return None
    if text[start - 1 : start] == "$":
        # After a leading symbol a space ends the number: "$50 100 times" is not 50,100.
        return number[0].partition(" ")[0]
    beside = _CURRENCY_AFTER.match(text, number.end()) or _CURRENCY_BEFORE.search(text, max(start - 7, 0), start)
    return number[0] if beside else None


def _is_id(word: str, before: str) -> bool:
    if word.isdigit():
        return before not in (".", ",") and (len(word) >= LONG_NUMBER or before == "#")
    return not _NO_ID.fullmatch(word)


def _hundredths(number: str) -> int:
    """The value of a number in any country's notation. A last group of three digits is thousands."""
    if number.isdecimal():
        return int(number[:_LONGEST_NUMBER]) * 100
    *groups, last = re.split("[.,]", number[:_LONGEST_NUMBER].translate(_SEPARATORS).rstrip(".,"))
    if not groups or (len(last) == 3 and groups != ["0"]):
        return int("".join([*groups, last])) * 100
    return int("".join(groups)) * 100 + round(float(f"0.{last}") * 100)


def _spellings(hundredths: int) -> list[str]:
    whole, cents = divmod(hundredths, 100)
    grouped = f"{whole:,}"
    tails = [f"{cents:02}", f"{cents:02}".rstrip("0")] if cents else []
    forms = [
        f"{digits}{mark}{tail}" if tail else digits
        for digits, mark in (
            (str(whole), "."),
            (grouped, "."),
            *((grouped.replace(",", gap), ",") for gap in ("", ".", " ")),
        )
        for tail in tails or [""]
    ]
    # Payment systems count in cents.
    return [*dict.fromkeys(forms), *[str(hundredths)] * bool(cents)]


def _follows(value: int, near: list[int], told: list[int], counts: set[int], rates: list[int]) -> bool:
    """Whether it is a sum, a difference, a multiple, a share or a percentage. `near` is in the same reply."""
    operands = {*near, *told} - {0}
    if any(value - each in operands or value + each in operands for each in operands):
        return True
    for each in operands:
        if (value % each == 0 and (value // each in counts or value // each <= _MOST_TIMES)) or value * 100 == each:
            return True
        if any(abs(value * count - each) < count for count in counts):
            return True
        for rate in rates:
            if any(abs(each * share - value * 10_000) <= 10_000 for share in (rate, 10_000 - rate, 10_000 + rate)):
                return True
    close = [each for each in near or told[:6] if each]
    if any(sum(some) == value for size in (3, 4) for some in combinations(close, size)) or sum(close) == value:
        return True
    # Such as two passengers at the sum of two fares, or three items and the shipping.
    return any(
        value in (count * (one + other), count * abs(one - other), count * one + other, one + count * other)
        for one, other in combinations(close, 2)
        for count in counts
    )


def _as_json(text: str) -> Any:
    if not text.startswith(("{", "[")):
        return None
    try:
        return msgspec.json.decode(text.partition("\n")[0] if "\\" in text and text[1:2] != "\n" else text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None


def _unescaped(text: str) -> str:
    data = _as_json(text)
    return "" if data is None else msgspec.json.encode(data).decode()


def _json_numbers(data: Any) -> _Numbers:
    """The numbers in JSON data that may be amounts, and for each key that recurs their total."""
    by_key: defaultdict[str, list[int]] = defaultdict(list)
    waiting = [("", data)]
    while waiting:
        key, value = waiting.pop()
        if type(value) is dict:
            waiting += value.items()
        elif type(value) is list:
            waiting += [(key, item) for item in value]
        elif type(value) is str:
            if len(value) < 12 and _MONEY_KEY.search(key) and (number := _NUMBER.search(value)):
                by_key[key].append(_hundredths(number[0]))
        elif type(value) in (int, float) and abs(value) < 1e15 and not _is_count(key):
            by_key[key].append(round(abs(value) * 100))
    totals = {key: sum(values) for key, values in by_key.items() if len(values) > 1}
    return _Numbers(
        [*totals.values(), *(value for values in by_key.values() for value in values)],
        [total for key, total in totals.items() if _MONEY_KEY.search(key)],
    )


def _is_count(key: str) -> bool:
    """Whether the field is plainly no money. Five times a quantity of 3 must not explain $15."""
    return bool(_COUNT_KEY.search(key)) and not _MONEY_KEY.search(key)
