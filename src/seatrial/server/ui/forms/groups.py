"""Fields that hold other fields: a group for a mapping with known keys, and rows that are added and removed.

A group loses nothing. What its fields cannot show travels in the hidden field `_kept`. What they show but would read
back a little differently, such as text with outer spaces, travels in `_exact` and stands until its field is edited.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from seatrial.core.ids import digest
from seatrial.server.ui.forms import hidden_json
from seatrial.server.ui.forms.fields import MISSING, CannotShowError, Field, Place, Typed, parts_of, plain, text_of

NAME, VALUE = "_name", "_value"  # the keys of a row's name in a mapping, and of a row that stands for one bare value
MOST_CONTROLS = 10_000  # in one field. A browser is too slow with more, so a larger value is kept
BLANK_ROW = "Fill this in, or remove it."


def same(one: Any, other: Any) -> bool:
    """Whether this is the same JSON data, in which 1, 1.0 and true all differ."""
    return one is other if one is MISSING or other is MISSING else digest(one) == digest(other)


def _size(state: Any) -> int:
    return sum(map(_size, state.values())) if isinstance(state, dict) else 1


@dataclass
class Section:
    """Fields under one heading. It is only layout: their values belong to the group around it."""

    title: str
    parts: Sequence["Field | Section"]
    hint: str = ""
    style: str = "card"  # or "columns", or "folded", which is closed while it is empty

    widget: ClassVar[str] = "section"


Part = Field | Section


def fields_in(parts: Sequence[Part]) -> Iterator[Field]:
    for part in parts:
        yield from fields_in(part.parts) if isinstance(part, Section) else (part,)


def columns(*parts: Field) -> Section:
    return Section("", parts, style="columns")


def folded(title: str, *parts: Part, hint: str = "") -> Section:
    return Section(title, parts, hint, "folded")


@dataclass
class Group(Field):
    _: KW_ONLY
    parts: Sequence[Part] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict)  # values that it always has, and does not show
    unseen: Sequence[str] = ()  # keys that are kept without a word, since nobody typed them
    switched: bool = False  # whether its label is a box, without whose tick it has no value
    start: Any = None  # what it shows while it is switched off

    widget = "group"

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {each.key: each for each in fields_in(self.parts)}

    def fits(self, value: Any) -> bool:
        return isinstance(value, dict) and all(same(value.get(key), each) for key, each in self.fixed.items())

    def kept(self, state: Any) -> dict[str, Any]:
        return hidden_json(parts_of(state), "_kept")

    def show(self, value: Any) -> Any:
        if not Group.fits(self, value):
            raise CannotShowError
        state: dict[str, Any] = {
            key: each.show(each.start) | {"_on": ""}
            for key, each in self.fields.items()
            if isinstance(each, Group) and each.start and key not in value
        }
        hidden: dict[str, dict[str, Any]] = {"_kept": {}, "_exact": {}}
        for key, each in value.items():
            if key in self.fixed:
                continue
            try:
                state[key], read_back = self._shown(key, each)
            except CannotShowError:
                hidden["_kept"][key] = each
            else:
                hidden["_exact"] |= {} if same(read_back, each) else {key: each}
        state |= {"_on": "true"} if self.switched else {}
        return state | {name: json.dumps(values) for name, values in hidden.items() if values}

    def _shown(self, key: str, value: Any) -> tuple[Any, Any]:
        """The state of the field that shows this value, and what it gives back when nobody edits it."""
        if key not in self.fields:
            raise CannotShowError
        state, place = self.fields[key].show(value), Place()
        if _size(state) > MOST_CONTROLS:
            raise CannotShowError
        read_back = plain(self.fields[key].read(state, place))
        if place.mistakes:
            raise CannotShowError
        return state, read_back

    def read(self, state: Any, place: Place) -> Any:
        if self.switched and not parts_of(state).get("_on"):
            return MISSING
        values = self.read_fields(parts_of(state), place)
        is_empty = all(each.value is MISSING for each in values.values())
        return MISSING if is_empty and not self.switched else dict(self.fixed) | values

    def read_fields(self, state: dict[str, Any], place: Place) -> dict[str, Typed]:
        values, exact = {}, hidden_json(state, "_exact")
        for key, each in self.fields.items():
            own = place.inside(key, each.label)
            value = each.read(state.get(key), own)
            is_untouched = key in exact and same(plain(value), self._shown(key, exact[key])[1])
            values[key] = Typed(exact[key] if is_untouched else value, own)
        for number, (key, value) in enumerate(self.kept(state).items()):
            if not state.get(f"_drop{number}"):
                values[key] = Typed(value, place)
        return values


@dataclass
class Row(Group):
    """One kind of row. Its key names the kind, and its label is on the button that adds one."""

    _: KW_ONLY
    when: Callable[[Any], bool] = lambda _: True  # whether a saved value is of this kind
    empty: Any = MISSING  # its value when nothing is filled in. Without one, such a row is refused
    titled: bool = True  # without its label above it, a short row is easier to read
    rare: bool = False  # its button is behind "More"
    offered: bool = True  # without a button, it only shows what was saved
    summary: str = ""  # the key of the field that names it while it is closed. Without one it is always open

    def fits(self, value: Any) -> bool:
        return (VALUE in self.fields or super().fits(value)) and self.when(value)

    def show_row(self, value: Any, name: Any = MISSING) -> dict[str, Any]:
        if VALUE in self.fields:
            value = {} if same(value, self.empty) else {VALUE: value}
        elif NAME in value:
            raise CannotShowError
        return {"_kind": self.key, **self.show(value if name is MISSING else {NAME: name} | value)}

    def read(self, state: Any, place: Place) -> Any:
        return self.read_row(parts_of(state), place)[1]

    def read_row(self, state: dict[str, Any], place: Place) -> tuple[Typed | None, Any]:
        """The row's name, if it has one, and its value."""
        values = self.read_fields(state, place)
        name = values.pop(NAME, None)
        if all(each.value is MISSING for each in values.values()):
            return name, self.empty
        return name, values[VALUE] if VALUE in self.fields else dict(self.fixed) | values


@dataclass(frozen=True)
class ReadRow:
    kind: Row
    name: Typed | None
    typed: Typed


@dataclass
class Rows(Field):
    """A list. A subclass makes another shape of the same rows, with `split` and `join`."""

    _: KW_ONLY
    kinds: Sequence[Row]
    style: str = "plain"  # or "ordered", in which rows are numbered and can be moved
    skips_blank: bool = False
    first_number: int = 1

    widget = "rows"

    def kind(self, row: Any) -> Row:
        for each in self.kinds:
            if each.key == parts_of(row).get("_kind"):
                return each
        raise CannotShowError

    def row_for(self, value: Any, name: Any = MISSING) -> dict[str, Any]:
        for kind in self.kinds:
            with suppress(CannotShowError):
                if kind.fits(value):
                    return kind.show_row(value, name)
        raise CannotShowError

    def split(self, value: Any) -> list[dict[str, Any]]:
        if not isinstance(value, list) or len(value) > MOST_CONTROLS:
            raise CannotShowError
        return [self.row_for(each) for each in value]

    def join(self, rows: list[ReadRow]) -> Any:
        return [row.typed for row in rows]

    def show(self, value: Any) -> Any:
        return {str(number): row for number, row in enumerate(self.split(value))}

    def read(self, state: Any, place: Place) -> Any:
        rows = []
        for number, (key, row) in enumerate(parts_of(state).items(), self.first_number):
            kind = self.kind(row)
            label = f"{number}. {kind.label}" if self.style == "ordered" else kind.label
            own = place.inside(key, text_of(row.get(kind.summary or NAME)).strip() or label)
            name, value = kind.read_row(row, own)
            if value is not MISSING:
                rows.append(ReadRow(kind, name, value if isinstance(value, Typed) else Typed(value, own)))
            elif not self.skips_blank:
                own.refuse(BLANK_ROW)
        return self.join(rows) if rows else MISSING


class NamedRows(Rows):
    """A mapping, whose keys are typed into each row's `NAME` field."""

    def split(self, value: Any) -> list[dict[str, Any]]:
        if not isinstance(value, dict) or len(value) > MOST_CONTROLS:
            raise CannotShowError
        return [self.row_for(each, name) for name, each in value.items()]

    def join(self, rows: list[ReadRow]) -> Any:
        joined = {}
        for row in rows:
            if row.name is None or row.name.value is MISSING:
                (row.name or row.typed).place.refuse(BLANK_ROW)
            elif (name := str(row.name.value)) in joined:
                row.name.place.refuse("Another row has this name already.")
            else:
                joined[name] = row.typed
        return joined


@dataclass
class OneRow(Rows):
    """One value, of any of the kinds."""

    style: str = field(default="single", kw_only=True)

    def split(self, value: Any) -> list[dict[str, Any]]:
        return [self.row_for(value)]

    def join(self, rows: list[ReadRow]) -> Any:
        for row in rows[1:]:
            row.typed.place.refuse("There can be only one. Remove the others.")
        return rows[0].typed
