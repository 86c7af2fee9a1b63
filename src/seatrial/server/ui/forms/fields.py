"""The single controls of a form. Each turns a value into what the browser shows, and reads that back.

What the browser shows and sends is a field's state: text, or a mapping of names to states.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from math import isfinite
from typing import Any, ClassVar

from seatrial.core.errors import InputError
from seatrial.server.ui.forms import NOT_OUR_FORM

MISSING: Any = object()  # the value of a field that was left empty

_JSON_WORD = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?|true|false|null")
_NUMBER = re.compile(r"[-+]?([0-9]{1,99}(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?")


class CannotShowError(InputError):
    """The value has a shape that this field has no controls for. The group around it then keeps it as it is."""

    def __init__(self) -> None:
        super().__init__(NOT_OUR_FORM)  # only an altered form gets it as far as a page


@dataclass(frozen=True)
class Place:
    """Where a field is in its form."""

    name: str = ""
    labels: tuple[str, ...] = ()
    mistakes: list[tuple["Place", str]] = field(default_factory=list)  # of the whole form

    @property
    def title(self) -> str:
        return " › ".join(dict.fromkeys(self.labels))

    def inside(self, key: str, label: str = "") -> "Place":
        return Place(f"{self.name}.{key}", (*self.labels, label) if label else self.labels, self.mistakes)

    def refuse(self, message: str) -> None:
        self.mistakes.append((self, message))


@dataclass(frozen=True)
class Typed:
    """A value with the place where it was typed. The items of a list or mapping may be `Typed` too."""

    value: Any
    place: Place


def plain(typed: Any) -> Any:
    """The data alone, without the fields that were left empty."""
    if isinstance(typed, Typed):
        return plain(typed.value)
    if isinstance(typed, dict):
        return {key: value for key, each in typed.items() if (value := plain(each)) is not MISSING}
    return [plain(each) for each in typed] if isinstance(typed, list) else typed


def text_of(state: Any) -> str:
    return state if isinstance(state, str) else ""


def parts_of(state: Any) -> dict[str, Any]:
    return state if isinstance(state, dict) else {}


def _as_sent(value: Any) -> str:
    """The text as it will come back from a browser."""
    if not isinstance(value, str):
        raise CannotShowError
    return re.sub(r"\r\n?", "\n", value).replace("\0", "\ufffd")


@dataclass
class Field:
    key: str
    label: str = ""
    hint: str = ""

    widget: ClassVar[str]  # the macro of fields.html that draws it

    def show(self, value: Any) -> Any:
        """The state that shows this value. Raises `CannotShowError` if there is none."""
        raise NotImplementedError

    def read(self, state: Any, place: Place) -> Any:
        """The value that was typed, or `MISSING`. A mistake is reported to the place."""
        raise NotImplementedError


@dataclass
class Text(Field):
    _: KW_ONLY
    rows: int = 0  # of a text area. With 0 it is one line, whose outer spaces are dropped
    example: str = ""
    offers: Sequence[str] = ()

    widget = "text"

    def show(self, value: Any) -> Any:
        return _as_sent(value)

    def read(self, state: Any, place: Place) -> Any:
        text = text_of(state)
        return (text if self.rows else text.strip()) if text.strip() else MISSING


@dataclass
class Lines(Text):
    """A list of texts, one on each line."""

    rows: int = field(default=2, kw_only=True)

    def show(self, value: Any) -> Any:
        if not isinstance(value, list) or any("\n" in _as_sent(each) for each in value):
            raise CannotShowError
        return _as_sent("\n".join(value))

    def read(self, state: Any, place: Place) -> Any:
        return [text for line in text_of(state).split("\n") if (text := line.strip())] or MISSING


class Number(Text):
    widget = "number"

    def show(self, value: Any) -> Any:
        if type(value) not in (int, float):
            raise CannotShowError
        return str(value).removesuffix(".0")

    def read(self, state: Any, place: Place) -> Any:
        if not (text := text_of(state).strip()):
            return MISSING
        if not _NUMBER.fullmatch(text) or not isfinite(float(text)):
            place.refuse("Write a number in digits, with a point for decimals, such as 1500 or 0.5.")
            return text
        return int(text) if text.lstrip("+-").isdigit() else float(text)


@dataclass
class Checkbox(Field):
    _: KW_ONLY
    on: Any = True
    off: Any = MISSING

    widget = "checkbox"

    def show(self, value: Any) -> Any:
        if value and value != self.on:
            raise CannotShowError
        return "true" if value else ""

    def read(self, state: Any, place: Place) -> Any:
        return self.on if state else self.off


@dataclass
class Menu(Field):
    """One of the options, by value. A saved text that is not among them is offered too."""

    _: KW_ONLY
    options: Mapping[Any, str]
    empty: str = "Choose…"

    widget = "menu"

    def choices(self, state: Any) -> dict[str, str]:
        known = {"": self.empty} | {self.show(value): label for value, label in self.options.items()}
        return known | {text_of(state): known.get(text_of(state), text_of(state))}

    def show(self, value: Any) -> Any:
        if not isinstance(value, str) and not any(value == each for each in self.options):
            raise CannotShowError
        return _as_sent(str(value))

    def read(self, state: Any, place: Place) -> Any:
        return next((value for value in self.options if str(value) == state), text_of(state) or MISSING)


@dataclass
class Checkboxes(Field):
    """A list of any of the options. Each box sends its own value, so the options may change meanwhile."""

    options: Mapping[str, str] = field(kw_only=True)

    widget = "checkboxes"

    def choices(self, state: Any) -> list[tuple[str, str, bool]]:
        chosen = [text_of(each) for each in parts_of(state).values()]
        labels = dict(self.options) | {each: self.options.get(each, each) for each in chosen}
        return [(value, label, value in chosen) for value, label in labels.items()]

    def show(self, value: Any) -> Any:
        if not isinstance(value, list):
            raise CannotShowError
        return dict(enumerate(map(_as_sent, value)))

    def read(self, state: Any, place: Place) -> Any:
        return [value for value, _, is_ticked in self.choices(state) if is_ticked] or MISSING


class Scalar(Field):
    """A value of JSON data. A number, true, false and null are read as such, unless a box says that they are text."""

    widget = "scalar"

    def show(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            raise CannotShowError
        if isinstance(value, str):
            text = _as_sent(value)
            is_clear = text and text == text.strip() and not _JSON_WORD.fullmatch(text)
            return {"text": text, "exact": "" if is_clear else "true"}
        if not _JSON_WORD.fullmatch(text := json.dumps(value)):
            raise CannotShowError
        return {"text": text}

    def read(self, state: Any, place: Place) -> Any:
        text = text_of(parts_of(state).get("text"))
        if parts_of(state).get("exact"):
            return text
        return json.loads(text) if _JSON_WORD.fullmatch(text := text.strip()) else text or MISSING
