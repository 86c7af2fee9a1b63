"""Saved data as a nested list to read, in the words of its form."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seatrial.server.ui.forms.fields import Checkbox, Checkboxes, Field, Menu, Scalar
from seatrial.server.ui.forms.groups import NAME, VALUE, Group, Part, Rows, Section
from seatrial.server.ui.forms.wording import label_of

_MOST_LINES = 20
_MOST_LEVELS = 3


@dataclass(frozen=True)
class Line:
    label: str
    text: str = ""
    inside: tuple["Line", ...] = ()


def outline(layout: Group, data: dict[str, Any]) -> tuple[Line, ...]:
    return tuple(_of_group(layout, layout.show(data)))


def _of_group(group: Group, state: dict[str, Any]) -> Iterator[Line]:
    for part in group.parts:
        yield from _of_part(part, state)
    for key, value in group.kept(state).items():
        label = group.fields[key].label if key in group.fields else label_of(key)
        yield _of_value(label, value)


def _of_value(label: str, value: Any, depth: int = 0) -> Line:
    """For data that no form has fields for. What is very long or deep stays JSON."""
    if value and isinstance(value, dict | list) and len(value) <= _MOST_LINES and depth < _MOST_LEVELS:
        pairs = value.items() if isinstance(value, dict) else (("", each) for each in value)
        return Line(label, inside=tuple(_of_value(key, each, depth + 1) for key, each in pairs))
    return Line(label, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _of_part(part: Part, state: dict[str, Any]) -> Iterator[Line]:
    if isinstance(part, Section):
        label, inside = part.title, tuple(line for each in part.parts for line in _of_part(each, state))
    elif part.key == NAME or not (own := state.get(part.key)):
        return
    elif isinstance(part, Rows):
        label, inside = part.label, tuple(_of_row(part, row) for row in own.values())
    elif isinstance(part, Group):
        label, inside = part.label, tuple(_of_group(part, own)) if own.get("_on", True) else ()
    else:
        yield Line("" if part.key == VALUE else part.label, _text(part, own))
        return
    yield from (Line(label, inside=inside),) if label and inside else inside


def _of_row(rows: Rows, state: dict[str, Any]) -> Line:
    kind = rows.kind(state)
    label, inside = state.get(NAME) or kind.label, tuple(_of_group(kind, state))
    if inside and not inside[0].inside and inside[0].label in ("", "Tool", "Tool name"):
        return Line(label, inside[0].text, inside[1:])
    return Line(label, inside=inside)


def _text(field: Field, state: Any) -> str:
    if isinstance(field, Checkboxes):
        return ", ".join(label for _, label, is_ticked in field.choices(state) if is_ticked)
    if isinstance(field, Menu):
        return field.choices(state)[state]
    return "yes" if isinstance(field, Checkbox) else str(state["text"] if isinstance(field, Scalar) else state)
