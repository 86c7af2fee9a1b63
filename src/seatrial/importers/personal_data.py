"""Replaces e-mail addresses and phone, card, account and identity numbers, each always with the same stand-in.

A bare run of digits is as likely an order id as a phone number. So the whole import is read first, and a number that
shows what it is anywhere, by its layout or by the words before it, is then replaced everywhere.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from seatrial.importers.conversation import as_value
from seatrial.importers.identifiers import Identifiers
from seatrial.importers.messages import as_text
from seatrial.importers.people import without_people
from seatrial.importers.recording import Recording

# A letter after a backslash is an escape in text that holds JSON, not the start of an address or an id.
_AFTER_ESCAPE = r"(?<=\\[nrt])"
_EMAIL = re.compile(
    rf"(?:{_AFTER_ESCAPE}|(?<![\w%+-])(?!(?<=\\)[nrt]))(?!git@)\w[\w.%+'-]{{0,63}}?(?:@|%40)"
    r"(?:[\w-]{1,63}\\?\.){1,8}(?!(?:png|jpe?g|gif|svg|webp)\b)[^\W\d_]{2,24}"
)
_START = rf"(?:{_AFTER_ESCAPE}|(?<![^\W_]|[$€£¥])(?<![^\W_][_-])(?<!\d[.,]))"
_END = r"(?!(?!x\d)[^\W_]|[.,:/_-]\d{1,4}(?!\d|-\d{3}-)|[_-][^\W_]{5})"
_GAP = r"[ \u00a0\u202f.\u2010-\u2013-]"
_CARD = re.compile(
    rf"{_START}(?:\d{{13,19}}|\d{{4}}(?:{_GAP}\d{{4}}){{3}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?![^\W_]|[._-]\d)"
)
_ISSUED = re.compile(r"(?:4\d|5[1-5]|2[2-7]|6[0245]|35)\d{14}(?:\d{3})?|3[47]\d{13}|3[068]\d{12}")
_PHONE_LAYOUT = re.compile(
    rf"{_START}(?:(?:1{_GAP}?)?\(\d{{3}}\){_GAP}?\d{{3}}{_GAP}?\d{{4}}"
    rf"|(?:\+?1{_GAP})?\d{{3}}{_GAP}\d{{3}}{_GAP}\d{{4}}|\+1\d{{10}}"
    rf"|\+(?!\d+\.\d\d?\b(?!\.\d))[1-9](?:(?:{_GAP}|\){_GAP}?|{_GAP}?\()?\d){{8,14}}"
    rf"|\(?0[1-9]\d{{0,3}}\)?[ /-]\d{{3,4}}[ -]?\d{{3,4}}|0[1-9](?:{_GAP}\d\d){{4}}){_END}"
)
_DIGIT_RUN = re.compile(rf"{_START}(?:\d{{9,15}}|\(?\d(?:(?:(?:{_GAP}|\){_GAP}?)(?!\d{{9}}))?\d){{6,14}}){_END}")
_DATE_OR_AMOUNT = re.compile(
    r"\d{4}[.-]\d\d?[.-]\d\d?\b.*|\d\d?[.-]\d\d?[.-]\d{4}\b.*|\d+\.\d\d?|\d{1,3}(?:\.\d{3}){2,}"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "cell", "cellphone", "fax", "whatsapp", "sms", "msisdn"}
_PHONE_PHRASES = {("call", "me"), ("text", "me"), ("reach", "me"), ("my", "number"), ("contact", "number")}
_CARD_WORDS = {"card", "visa", "mastercard", "amex", "pan", "cc"}
_ID_WORDS = {"order", "invoice", "tracking", "reference", "ref", "booking", "ticket", "sku", "serial", "isbn", "imei"}
_ID_WORDS |= {"id", "ids", "price", "cost", "costs", "total", "amount", "item", "product", "transaction"}
_FILLERS = {"number", "no", "is", "was", "code"}
_LOOK_BACK = 50
_SUBSCRIBER = 7  # the digits of a phone number that are the same with and without its prefixes


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + index % 2), 10)) for index, digit in enumerate(digits[::-1])) % 10 == 0


def _named(before: str) -> tuple[str | None, int]:
    """What the nearest telling word says that a number is, and how many words away it stands."""
    words = [word.lower() for word in _WORDS.findall(before[-_LOOK_BACK:])][::-1]
    for distance, word in enumerate(words):
        if word.isdecimal():
            break
        if word in _PHONE_WORDS or tuple(words[distance : distance + 2][::-1]) in _PHONE_PHRASES:
            return "phone", distance
        if word in _CARD_WORDS or word in _ID_WORDS:
            return "card" if word in _CARD_WORDS else "id", distance
    return None, 0


def _is_id(before: str) -> bool:
    """Whether the number comes right after words such as "order" or "ticket number is"."""
    clause = re.split(r"(?<![Nn]o)[.?!,;]", before[-_LOOK_BACK:])[-1]
    words = [word for word in map(str.lower, _WORDS.findall(clause)) if word not in _FILLERS]
    return bool(words) and words[-1] in _ID_WORDS and not _PHONE_WORDS.intersection(words)


def _with_digits(text: str, digits: str) -> str:
    """The text with its last digits exchanged for these, and its layout kept."""
    remaining = list(digits)
    return "".join(remaining.pop() if remaining and each.isdecimal() else each for each in text[::-1])[::-1]


def _address(text: str) -> str:
    return text.lower().replace("%40", "@").replace("\\", "")


def without_personal_data(recording: Recording, keep: str = "") -> Recording:
    """Returns a copy of one conversation with stand-ins. What `keep` holds, such as the agent's prompt, stays."""
    personal = PersonalData()
    personal.learn_from(recording, system_too=True)
    personal.keep(keep)
    return without_people(personal.replace_in(recording), keep)


class PersonalData:
    """`learn` from all of the data, then `replace` in any of it."""

    def __init__(self) -> None:
        # From what was found to its stand-in, which is chosen on first use so as to differ from all that was found.
        self._emails: dict[str, str] = {}
        self._phones: dict[str, str] = {}
        self._cards: dict[str, str] = {}
        self._identifiers = Identifiers()
        self._numbers = {"email": count(1), "phone": count(5550100), "card": count(1)}

    def counts(self) -> dict[str, int]:
        kinds = {"email": self._emails, "phone": self._phones, "card": self._cards}
        return {kind: sum(map(bool, found.values())) for kind, found in kinds.items()} | self._identifiers.counts()

    def learn(self, data: Any, before: str = "") -> None:
        """`before` is what led up to the data: its key, or the question that it answers."""
        if isinstance(data, dict):
            for key, value in data.items():
                self.learn(key)
                if key in ("number", "value") and isinstance(kind := data.get("type"), str):
                    self.learn(value, f"{kind} number")  # as in {"type": "passport", "number": ...}
                self.learn(value, f"{before} {key}" if key in ("number", "no", "id", "value", "home", "work") else key)
        elif isinstance(data, list):
            for item in data:
                self.learn(item, before)
        elif isinstance(data, str | int):
            for found, key in self._find(str(data), before[-_LOOK_BACK:] + " "):
                found.setdefault(key, "")
            self._identifiers.learn(str(data), before)

    def learn_from(self, recording: Recording, *, system_too: bool = False) -> None:
        """Learns from a conversation. The addresses and numbers in system messages are usually the company's own."""
        self.learn([recording.id, recording.fields])
        question = ""
        for message in recording.messages:
            if system_too or message.role != "system":
                self.learn(as_value(message.content) if message.role == "tool" else message.content, question)
            self.learn([as_value(call.arguments) for call in message.tool_calls])
            question = message.content if message.role == "assistant" else ""

    def replace_in(self, recording: Recording) -> Recording:
        """Returns a copy of the conversation with stand-ins for all that was learnt."""
        return replace(
            recording.with_texts(self._in_text), id=self.replace(recording.id), fields=self.replace(recording.fields)
        )

    def _in_text(self, text: str) -> str:
        """Replaces in text that may be JSON, whose escapes would hide a value."""
        if "\\" in text and not isinstance(value := as_value(text), str):
            return text if (replaced := self.replace(value)) == value else as_text(replaced)
        return str(self.replace(text))

    def keep(self, public: str) -> None:
        """Leaves alone what this text holds, such as the support address in the agent's own prompt."""
        for found, key in self._find(public, ""):
            found.pop(key, None)
        self._identifiers.keep(public)

    def _find(self, text: str, lead: str) -> Iterator[tuple[dict[str, str], str]]:
        def before(match: re.Match[str]) -> str:
            return lead + text[max(match.start() - _LOOK_BACK, 0) : match.start()]

        if "@" in text or "%40" in text:
            yield from ((self._emails, _address(address)) for address in _EMAIL.findall(text))
        if len(text) < _SUBSCRIBER:
            return
        for match in _CARD.finditer(text):
            digits = _digits(match[0])
            kind, distance = _named(before(match))
            issued = _ISSUED.fullmatch(digits) and _passes_luhn(digits) and not _is_id(before(match))
            if issued or (kind == "card" and distance <= 3 and digits[0] in "23456"):
                yield self._cards, digits
        for match in _PHONE_LAYOUT.finditer(text):
            if len(digits := _digits(match[0])) >= 9 and (match[0][0] in "+(" or not _is_id(before(match))):
                yield self._phones, digits[-_SUBSCRIBER:]
        for match in _DIGIT_RUN.finditer(text):
            if not _DATE_OR_AMOUNT.fullmatch(match[0]) and _named(before(match))[0] == "phone":
                yield self._phones, _digits(match[0])[-_SUBSCRIBER:]

    def replace(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self.replace(key): self.replace(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.replace(item) for item in data]
        if type(data) is int:
            return int(self.replace(str(data)))
        if not isinstance(data, str):
            return data
        if "@" in data or "%40" in data:
            data = _EMAIL.sub(self._email, data)
        data = self._identifiers.replace(data)
        if self._cards:
            data = _CARD.sub(self._card, data)
        return _DIGIT_RUN.sub(self._phone, _PHONE_LAYOUT.sub(self._phone, data)) if self._phones else data

    def _email(self, match: re.Match[str]) -> str:
        if (address := _address(match[0])) not in self._emails:
            return match[0]
        while not self._emails[address] or self._emails[address] in self._emails:
            self._emails[address] = f"person{next(self._numbers['email'])}@example.com"
        return self._emails[address] if "@" in match[0] else self._emails[address].replace("@", "%40")

    def _phone(self, match: re.Match[str]) -> str:
        if (subscriber := _digits(match[0])[-_SUBSCRIBER:]) not in self._phones:
            return match[0]
        while not self._phones[subscriber] or self._phones[subscriber] in self._phones:
            self._phones[subscriber] = str(next(self._numbers["phone"]))
        return _with_digits(match[0], self._phones[subscriber])

    def _card(self, match: re.Match[str]) -> str:
        """Replaces a card number. The brand and the last four digits stay, since conversations speak of them."""
        if (card := _digits(match[0])) not in self._cards:
            return match[0]
        while not self._cards[card] or self._cards[card] in self._cards:
            middle = str(next(self._numbers["card"])).zfill(len(card) - 7)
            self._cards[card] = next(filter(_passes_luhn, (f"{card[:2]}{middle}{i}{card[-4:]}" for i in range(10))))
        return _with_digits(match[0], self._cards[card])
