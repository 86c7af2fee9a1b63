"""A form while it is filled in: adds and removes its rows, reads its data, and puts each mistake beside its field."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.errors import InputError
from seatrial.server.ui.forms import NOT_OUR_FORM, Form
from seatrial.server.ui.forms.fields import MISSING, Field, Place, Typed, parts_of, plain
from seatrial.server.ui.forms.groups import Group, Rows, Section, fields_in
from seatrial.server.ui.forms.wording import about_a_field, place_and_message, tool_named_in

_LONGEST_NAME = 100  # steps


@dataclass
class Editor:
    layout: Group  # its key begins the name of each control
    state: dict[str, Any]
    focus: str = ""  # the name of the row that was just added or moved
    mistakes: list[tuple[Place, str]] = field(default_factory=list)
    _typed: Any = None

    @classmethod
    def showing(cls, layout: Group, data: dict[str, Any]) -> "Editor":
        return cls(layout, layout.show(data))

    @classmethod
    def sent(cls, layout: Group, form: Form) -> "Editor":
        tree: dict[str, Any] = {}
        for name, text in form.items():
            if name.startswith(f"{layout.key}."):
                *steps, last = name.split(".")
                if len(steps) > _LONGEST_NAME:
                    raise InputError(NOT_OUR_FORM)
                _branch(tree, steps)[last] = text
        return cls(layout, tree.get(layout.key, {}))

    def change_rows(self, command: str) -> None:
        """Does what a row's button says: `add ROWS.KIND`, `remove ROWS.KEY` or `up ROWS.KEY`."""
        verb, _, name = command.partition(" ")
        owner, _, key = name.rpartition(".")
        state = self._rows(owner)[1]
        if verb == "add":
            self.focus = self.add_row(owner, key)
        elif verb == "remove":
            state.pop(key, None)
        elif key in state:
            order = [each for each in state if each != key]
            order.insert(max(list(state).index(key) - 1, 0), key)
            state.update({each: state.pop(each) for each in order})
            self.focus = name

    def add_row(self, name: str, kind: str) -> str:
        """Adds an empty row to the rows of this name, and returns its own."""
        rows, state = self._rows(name)
        key = secrets.token_hex(4)  # random, so that two requests at once never give the same key
        state[key] = {"_kind": rows.kind({"_kind": kind}).key}
        return f"{name}.{key}"

    def _rows(self, name: str) -> tuple[Rows, dict[str, Any]]:
        node: Field | None = self.layout
        state = self.state
        for step in name.split(".")[1:]:
            state = _branch(state, [step])
            node = (
                node.kind(state)
                if isinstance(node, Rows)
                else node.fields.get(step)
                if isinstance(node, Group)
                else None
            )
        if not isinstance(node, Rows):
            raise InputError(NOT_OUR_FORM)
        return node, state

    def data(self) -> dict[str, Any]:
        """What was typed. Raises `InputError` if a field cannot be read."""
        place = Place(self.layout.key)
        self._typed, self.mistakes = self.layout.read_fields(self.state, place), place.mistakes
        if self.mistakes:
            raise InputError([f"{where.title}: {message}" for where, message in self.mistakes])
        return dict(plain(self._typed))

    def explain(self, error: InputError) -> None:
        """Finds the field that each of a use case's complaints is about."""
        if self.mistakes:
            return
        root = Place(self.layout.key)
        typed = dict(_by_path(self._typed, ""))
        for problem in error.problems[:100]:
            path, message = place_and_message(problem)
            found = _find(typed, path, tool_named_in(message))
            # A complaint about a list may begin with the item that it means.
            if found and isinstance(found.value, list):
                found = next(
                    (each for each in found.value if isinstance(each, Typed) and message.startswith(repr(each.value))),
                    found,
                )
            self.mistakes.append((found.place, about_a_field(message)) if found else (root, about_a_field(problem)))

    def mistakes_at(self, name: str) -> list[str]:
        return list(dict.fromkeys(message for place, message in self.mistakes if place.name == name))

    def needs_a_look(self, name: str) -> bool:
        """Whether the field, or one inside it, has a mistake or the focus."""
        names = (self.focus, *(place.name for place, _ in self.mistakes))
        return any(f"{each}.".startswith(f"{name}.") for each in names)

    def is_open(self, section: Section, state: Any, name: str) -> bool:
        keys = [each.key for each in fields_in(section.parts)]
        return any(_has_text(parts_of(state).get(key)) or self.needs_a_look(f"{name}.{key}") for key in keys)


def _branch(tree: dict[str, Any], steps: list[str]) -> dict[str, Any]:
    for step in steps:
        if not isinstance(tree := tree.setdefault(step, {}), dict):
            raise InputError(NOT_OUR_FORM)
    return tree


def _has_text(state: Any) -> bool:
    return any(map(_has_text, state.values())) if isinstance(state, dict) else bool(state)


def _by_path(value: Any, path: str) -> Iterator[tuple[str, Typed]]:
    """Each typed value, after its path in the data as a use case would name it."""
    if isinstance(value, Typed):
        yield path, value
        yield from _by_path(value.value, path)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _by_path(each, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _by_path(each, f"{path}[{index}]")


def _find(typed: dict[str, Typed], path: str, tool: str | None) -> Typed | None:
    """The field at this path, or else the nearest one around it. A path may lack its first steps."""
    if tool:
        naming = (each for at, each in typed.items() if at.endswith(f".{tool}") or each.value == tool)
        return next((each for each in naming if each is not typed.get("name")), None)
    while path:
        if path in typed:
            return typed[path]
        ending = [each for at, each in typed.items() if at.endswith(f".{path}")]
        if ending:
            return next((each for each in ending if each.value is not MISSING), ending[0])
        path = path[: max(path.rfind("."), path.rfind("["), 0)]
    return None
