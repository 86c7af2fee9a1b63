"""Fields for data of any shape, such as a tool's answer, and for a JSON Schema, such as its parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from seatrial.server.ui.forms.fields import (
    MISSING,
    CannotShowError,
    Checkbox,
    Field,
    Lines,
    Menu,
    Number,
    Place,
    Scalar,
    Text,
    Typed,
    plain,
)
from seatrial.server.ui.forms.groups import NAME, VALUE, Group, NamedRows, OneRow, Part, Row, Rows, columns, folded

_DEEPEST = 5  # levels that have controls. What lies deeper is kept
_NEEDED = "_needed"
_TYPES = {"string": "Text", "number": "Number", "integer": "Whole number", "boolean": "Yes or no"}


def value_rows(labels: Sequence[str], name: Field | None = None, depth: int = _DEEPEST) -> list[Row]:
    """The three kinds of row for JSON data, under these labels: one value, a group of fields and a list."""
    named, (single, group, several) = [name] if name else [], labels
    rows = [Row("value", single, parts=[columns(*named, Scalar(VALUE, "Value"))], when=_is_scalar)]
    if depth:
        fields, items = _inside(depth - 1)
        rows += [
            Row("group", group, parts=[*named, fields], when=lambda value: isinstance(value, dict), empty={}),
            Row("list", several, parts=[*named, items], when=lambda value: isinstance(value, list), empty=[]),
        ]
    for row in rows:
        row.titled = False
    return rows


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _mostly_single(rows: list[Row]) -> list[Row]:
    for row in rows[1:]:
        row.rare = True
    return rows


@cache
def _inside(depth: int) -> tuple[Rows, Rows]:
    items = value_rows(("Item", "Group of fields", "List"), None, depth)
    return data(VALUE, depth=depth), Rows(VALUE, kinds=_mostly_single(items))


def data(
    key: str, label: str = "", hint: str = "", noun: str = "Field", offers: Sequence[str] = (), depth: int = _DEEPEST
) -> NamedRows:
    """A JSON object, as rows of a name and a value."""
    kinds = value_rows((noun, "Group of fields", "List"), Text(NAME, "Name", offers=offers), depth)
    return NamedRows(key, label, hint, kinds=_mostly_single(kinds))


def answer(key: str, label: str, hint: str = "") -> OneRow:
    """What a tool answers."""
    kinds = value_rows(("A text or number", "Fields with values", "A list"))
    return OneRow(key, label, hint, kinds=[replace(kind, titled=True) for kind in kinds])


def tables(key: str, label: str, hint: str = "", offers: Sequence[str] = ()) -> NamedRows:
    """A backend's state: tables, whose records have an id and fields. Other shapes are shown as plain data."""
    record = Row("record", "Record", parts=[Text(NAME, "Id", example="A417"), data(VALUE)], empty={}, titled=False)
    parts = [Text(NAME, "Table", example="orders", offers=offers), NamedRows(VALUE, kinds=[record])]

    def is_table(value: Any) -> bool:
        return isinstance(value, dict) and all(isinstance(each, dict) for each in value.values())

    others = data(key).kinds
    for kind in others:
        kind.rare = True
    return NamedRows(
        key, label, hint, kinds=[Row("table", "Table", parts=parts, when=is_table, empty={}, titled=False), *others]
    )


def _marked(schema: Any) -> Any:
    """The schema with each required property marked, since a row has a box for that."""
    required, properties = schema.get("required", []), schema.get("properties", {})
    if not isinstance(properties, dict) or not isinstance(required, list):
        raise CannotShowError
    if not all(isinstance(each, dict) and _NEEDED not in each for each in properties.values()):
        raise CannotShowError
    if not all(isinstance(name, str) and name in properties for name in required):
        raise CannotShowError
    marked = {name: each | {_NEEDED: True} if name in required else each for name, each in properties.items()}
    return {key: value for key, value in schema.items() if key != "required"} | {"properties": marked}


def _unmarked(typed: Any) -> Any:
    if (schema := plain(typed)) is MISSING:
        return MISSING
    if not isinstance(properties := schema.setdefault("properties", {}), dict):
        raise CannotShowError
    required = [name for name, each in properties.items() if isinstance(each, dict) and each.pop(_NEEDED, False)]
    return schema | ({"required": required} if required else {})


class _Schema(Group):
    def show(self, value: Any) -> Any:
        if not self.fits(value):
            raise CannotShowError
        return super().show(_marked(value))

    def read(self, state: Any, place: Place) -> Any:
        return _unmarked(super().read(state, place))


class _SchemaRow(Row):
    def show(self, value: Any) -> Any:
        return super().show(_marked(value))

    def read_row(self, state: dict[str, Any], place: Place) -> tuple[Typed | None, Any]:
        name, value = super().read_row(state, place)
        return name, _unmarked(value)


@cache
def _properties(noun: str, depth: int) -> NamedRows:
    name, about, needed = Text(NAME, "Name"), Text("description", "What it is"), Checkbox(_NEEDED, "Required")
    kind = Menu("type", "Kind", options=_TYPES, empty="Anything")
    limits = columns(
        Lines("enum", "Only these texts", "One on each line."),
        Number("minimum", "At least"),
        Number("maximum", "At most"),
    )
    items = Group("items", parts=[Menu("type", "Kind of each item", options=_TYPES, empty="Anything")])
    listed = {"type": "array"}
    parts: list[Part] = [columns(name, items, about), needed]
    kinds = [Row("list", "List", parts=parts, fixed=listed, empty=listed | {"items": {}}, rare=True)]
    if depth:
        parts, nested = [columns(name, about), needed, _properties(noun, depth - 1)], {"type": "object"}
        kinds.append(_SchemaRow("group", "Group of fields", parts=parts, fixed=nested, empty=nested, rare=True))
    single = Row(
        "value",
        noun,
        parts=[columns(name, kind, about), needed, folded("Allowed values", limits)],
        empty={},
        titled=False,
    )
    return NamedRows("properties", kinds=[*kinds, single])


def schema(key: str, label: str = "", hint: str = "", noun: str = "Parameter") -> Group:
    """The JSON Schema of an object, as a row for each property."""
    return _Schema(key, label, hint, parts=[_properties(noun, 2)], fixed={"type": "object"})
