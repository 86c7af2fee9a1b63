"""Replaces the names, street addresses and dates of birth that a conversation's tool calls and results label as such.

Each is then replaced wherever that conversation has it, so that the user still matches their own record.
"""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import count, product
from typing import Any

from seatrial.core.data import map_strings
from seatrial.importers.conversation import as_value
from seatrial.importers.messages import as_text
from seatrial.importers.recording import Recording

# Keys are compared in lower case, without separators.
_PERSON = "customer|client|passenger|patient|guest|contact|recipient|holder|owner|member|travell?er|employee|person"
_NAME_KEY = re.compile(
    rf"(?:(?:first|last|middle|given|family|full|maiden|legal|sur|fore|vor|nach|{_PERSON})names?"
    r"|pr[eé]nom|apellidos?|sobrenome|cognome|achternaam|voornaam|氏名|姓名)$"
)
_PERSON_KEY = re.compile(rf"(?:{_PERSON}|user)s?$")
_STREET_KEY = re.compile(
    r"(?:street(?:name)?|addr(?:ess)?(?:es|(?:line)?\d)?|^line\d|stra(?:ss|ß)e|anschrift|adresse|direcci[oó]n"
    r"|endere[cç]o|indirizzo|住所|地址)$"
)
_BIRTH_KEY = re.compile(
    r"(?:dob|birth(?:date|day)|dateofbirth|geburts(?:datum|tag)|naissance|nacimiento|nascimento|nascita|生年月日)$"
)
_ONLY_PEOPLE_HAVE = re.compile(rf"{_BIRTH_KEY.pattern}|^email")
_NAME_PART = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_DATE_FORMS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y")
# Names that are everyday words too. They are replaced only as a whole value, or beside another name.
_EVERYDAY = re.compile(
    r"(?i)april|may|june|august|will|bill|mark|grant|price|long|young|day|do|an|he|so|de|da|di|la|le|van|von|der"
    r"|mrs?|ms|dr|unknown|none|null|guest|user|customer|test"
)
_NO_STREET = re.compile(r"[!-~]*[\d@.:_][!-~]*|[!-~]{,8}")  # an e-mail or network address, an id, or "home"
_EDGE = r"[^\W\u3040-\u9fff\uac00-\ud7af]"
_SYLLABLES = ("Ka", "Lo", "Mi", "Ne", "Ru", "Ta", "Ve", "Zo"), ("ri", "la", "me", "do", "vi"), ("n", "s", "th", "l")
_MOST_VALUES = 2000  # of one conversation that are looked for in running text
_LONGEST = 200  # characters


def without_people(recording: Recording, keep: str = "") -> Recording:
    """Returns a copy of one conversation with stand-ins. A street that `keep` holds, such as the shop's own, stays."""
    people = _People(keep)
    for message in recording.messages:
        people.learn(as_value(message.content) if message.role == "tool" else None)
        people.learn([as_value(call.arguments) for call in message.tool_calls])
    return recording.with_texts(people.in_text) if people.stand_ins else recording


def _made_up_names() -> Iterator[str]:
    for number in count():
        yield from ("".join(parts[::-1]) + "a" * number for parts in product(*_SYLLABLES[::-1]))


def _spellings(day: date) -> list[str]:
    """The usual ways to write a date, in the same order for every date."""
    suffix = "th" if 10 < day.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    days, months = (day.day, f"{day.day}{suffix}"), (calendar.month_name[day.month], calendar.month_abbr[day.month])
    written = ("{m} {d}, {y}", "{m} {d} {y}", "{d} {m} {y}", "{d} {m}, {y}", "{d} of {m} {y}", "{d} of {m}, {y}")
    short = ("{m}/{d}/{y}", "{d}/{m}/{y}", "{d}.{m}.{y}", "{y}年{m}月{d}日")
    return [
        *map(day.strftime, (*_DATE_FORMS, "%m-%d-%Y", "%d-%m-%Y")),
        *(form.format(d=day.day, m=day.month, y=day.year) for form in short),
        *(form.format(d=number, m=month, y=day.year) for form, number, month in product(written, days, months)),
    ]


class _People:
    def __init__(self, public: str) -> None:
        self._public = public
        self.stand_ins: dict[str, str] = {}  # by the value in lower case
        self._names: set[str] = set()
        self._births: set[date] = set()
        self._new_names, self._houses = _made_up_names(), count(1)
        self._pattern: re.Pattern[str] | None = None

    def learn(self, data: Any, key: str = "") -> None:
        if isinstance(data, dict):
            keys = {name: re.sub(r"[\W_]", "", name.lower()) for name in data}
            is_person = _PERSON_KEY.search(key) or any(map(_ONLY_PEOPLE_HAVE.search, keys.values()))
            for name, value in data.items():
                is_name = (is_person and keys[name] == "name") or (key.endswith("name") and name in ("first", "last"))
                self.learn(value, "fullname" if is_name else keys[name])
        elif isinstance(data, list):
            for item in data:
                self.learn(item, key)
        elif isinstance(data, str) and 1 < len(value := data.strip()) <= _LONGEST:
            if _NAME_KEY.search(key) and not re.search(r"[\d@_]", value):
                self._learn_name(value)
            elif _BIRTH_KEY.search(key):
                self._learn_birth(value)
            elif _STREET_KEY.search(key) and not _NO_STREET.fullmatch(value) and value not in self._public:
                self._learn_street(value)

    def _learn_name(self, name: str) -> None:
        for part in _NAME_PART.findall(name.lower()):
            if len(part) > 1 and part not in self.stand_ins:
                self._names.add(part)
                self.stand_ins[part] = next(self._new_names)

    def _learn_street(self, address: str) -> None:
        """Gives an address a stand-in, under the whole address and under its first line."""
        line = re.split(r"[,\n]", address)[0].strip().lower()
        stand_in = self.stand_ins.get(line) or f"{next(self._houses)} Example Street"
        self.stand_ins.setdefault(address.lower(), stand_in)
        if " " in line:
            self.stand_ins.setdefault(line, stand_in)

    def _learn_birth(self, text: str) -> None:
        """Gives a date of birth a stand-in in each spelling. The year stays, since rules go by age."""
        if text.lower() in self.stand_ins:
            return
        for form in _DATE_FORMS:
            with suppress(ValueError):
                born = datetime.strptime(text.partition("T")[0], form).date()
                if born not in self._births:
                    other = date(born.year, 6, 13) + timedelta(len(self._births) % 150)
                    self._births.add(born)
                    for one, new in zip(_spellings(born), _spellings(other + timedelta(other == born)), strict=True):
                        self.stand_ins.setdefault(one.lower(), new)
                return
        if year := re.search(r"\b(?:19|20)\d\d\b", text):
            self.stand_ins[text.lower()] = f"{year[0]}-06-13"

    def in_text(self, text: str) -> str:
        """Replaces in text that may be JSON, whose keys stay and whose escapes would hide a value."""
        if isinstance(value := as_value(text), dict | list):
            return text if (replaced := map_strings(value, self._in_string)) == value else as_text(replaced)
        return self._in_string(text)

    def _in_string(self, text: str) -> str:
        if self._pattern is None:
            values = sorted(list(self.stand_ins)[:_MOST_VALUES], key=len, reverse=True)
            self._pattern = re.compile(
                rf"(?<!{_EDGE})(?:{'|'.join(map(re.escape, values))})(?:(?!{_EDGE})|(?=T\d))", re.IGNORECASE
            )
        return self.stand_ins.get(text.lower()) or self._pattern.sub(self._stand_in, text)

    def _stand_in(self, match: re.Match[str]) -> str:
        found, text = match[0].lower(), match.string
        if found in self._names and (_EVERYDAY.fullmatch(found) or (match[0].islower() and len(found) < 4)):
            beside = (*text[: match.start()].rsplit(None, 1)[-1:], *text[match.end() :].split(None, 1)[:1])
            if self._names.isdisjoint(word.strip(".,;:!?*'\"()").lower() for word in beside):
                return match[0]
        return self.stand_ins.get(found, match[0])
