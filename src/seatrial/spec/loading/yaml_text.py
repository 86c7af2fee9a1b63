"""Reads YAML as plain data with every value as it was typed, and finds the line of a value."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from seatrial.core.errors import InputError
from seatrial.core.fields import DEEPEST_NESTING, TOO_DEEP, Bare
from seatrial.spec.loading.problems import MOST_ENTRIES, TOO_MANY_ENTRIES, Location
from seatrial.spec.loading.yaml_slips import Slips


def compose(text: str) -> yaml.Node | None:
    """Builds the nodes of what `parse_yaml` returns. They cost more, and serve only to place a mistake."""
    try:
        nodes = [node for node in yaml.compose_all(text, yaml.CBaseLoader) if node.value != ""]
    except yaml.YAMLError:
        return None
    if len(nodes) > 1:
        items = [item for node in nodes for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])]
        return yaml.SequenceNode("", items, nodes[0].start_mark)
    return nodes[0] if nodes else None


def line_in(node: yaml.Node | None, location: Location) -> int | None:
    if node is None:
        return None
    line: int = node.start_mark.line
    for step in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            line, node = next(((k.start_mark.line, v) for k, v in node.value if k.value == step), (line, node))
    return line + 1


# A file may alias in proportion to its size, so that a small one cannot cost what a huge one does.
ALIASED_VALUES_A_CHARACTER = 10
ALWAYS_ALLOWED_ALIASED = 100_000
MOST_ALIASED_VALUES = 5_000_000

_BARE = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]\d\d?)?|[Tt]rue|TRUE|[Ff]alse|FALSE|[Nn]ull|NULL|~", re.A)
_NULLS = ("null", "Null", "NULL", "~")


class _MistakeError(Exception):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(f"{event.start_mark.line + 1}: {problem}")


class _Builder:
    """Builds from parser events: PyYAML's own constructor is slower, and reads `no` as false."""

    def __init__(self, text: str) -> None:
        self._next = yaml.CBaseLoader(text).get_event
        self.slips = Slips(text)
        self._anchors: dict[str, Any] = {}
        self._sizes: dict[int, tuple[Any, int, int]] = {}  # by the id of an anchored value, which they keep alive
        self._aliased = 0
        self._most_aliased = min(ALWAYS_ALLOWED_ALIASED + ALIASED_VALUES_A_CHARACTER * len(text), MOST_ALIASED_VALUES)

    def documents(self) -> Iterator[Any]:
        count = 0
        while (event := self._next()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                if (count := count + 1) > MOST_ENTRIES + 1:  # a last `---` starts an empty one
                    raise _MistakeError(event, TOO_MANY_ENTRIES)
                yield self._value(self._next(), 0)

    def _value(self, event: Any, depth: int, key: str = "") -> Any:
        kind = type(event)
        value: Any
        if kind is yaml.ScalarEvent:
            value, tag = event.value, event.tag
            if tag is not None and not tag.startswith("tag:yaml.org,2002:"):
                raise _MistakeError(event, f"text that starts with {tag[:20]!r} needs quotes")
            if not event.style and tag != "tag:yaml.org,2002:str":
                value = Bare(value) if _BARE.fullmatch(value) else value or None
            self.slips.check_scalar(event, key)
        elif kind is yaml.AliasEvent:
            return self._aliased_value(event)
        elif depth >= DEEPEST_NESTING:
            raise _MistakeError(event, TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1, event.flow_style)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1, key))
                if len(value) > MOST_ENTRIES:
                    raise _MistakeError(event, TOO_MANY_ENTRIES)
        if event.anchor is not None:
            weight, height = self._size(value)
            if height > DEEPEST_NESTING:
                raise _MistakeError(event, TOO_DEEP)
            self._anchors[event.anchor], self._sizes[id(value)] = value, (value, weight, height)
        return value

    def _mapping(self, depth: int, in_braces: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        event: Any
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _MistakeError(event, "a key must be plain text; text that starts with { needs quotes")
            key = sys.intern(event.value)
            if key in mapping:
                raise _MistakeError(event, f"the key {key!r} is given twice")
            value = self._value(self._next(), depth, key)
            if in_braces and value is None:
                self.slips.check_key_without_value(event)
            if key == "<<" and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _MistakeError(event, "<< takes a mapping or a list of mappings")
                    merged = source | merged
            else:
                mapping[key] = None if type(value) is Bare and value in _NULLS else value
        return merged | mapping if merged else mapping

    def _aliased_value(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _MistakeError(event, f"*{event.anchor} names no anchor; text that starts with * needs quotes")
        value = self._anchors[event.anchor]
        self.slips.anchor_is_used(event.anchor)
        self._aliased += self._size(value)[0]
        if self._aliased > self._most_aliased:
            limit = f"{self._most_aliased:,} values, the limit for a file of this size"
            raise _MistakeError(event, f"aliases expand to more than {limit}")
        return value

    def _size(self, value: Any) -> tuple[int, int]:
        """The values and the levels that an alias to this would add. Text counts as one for each 16 characters."""
        if known := self._sizes.get(id(value)):
            return known[1:]
        if not isinstance(value, dict | list):
            return 1 + len(value or "") // 16, 0
        sizes = [*map(self._size, [*value, *value.values()] if isinstance(value, dict) else value)]
        return 1 + sum(weight for weight, _ in sizes), 1 + max((height for _, height in sizes), default=0)


def parse_yaml(text: str, name: str, slips: list[str] | None = None) -> Any:
    """Gives the file's one document, or a list of its documents if it has several.

    Typed text that YAML drops is an error, unless there is a list of `slips` to add it to.
    """
    builder = _Builder(text)
    try:
        documents = [document for document in builder.documents() if document is not None]
    except _MistakeError as mistake:
        raise InputError(f"{name}:{mistake}") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{name}:{_explain(error, text)}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise InputError(f"{name}:{line}: is not valid YAML: {error.reason}") from None
    found = [f"{name}:{slip}" for slip in builder.slips.found()]
    if slips is not None:
        slips += found
    elif found:
        raise InputError(found)
    if len(documents) > 1:
        return [item for document in documents for item in (document if type(document) is list else [document])]
    return documents[0] if documents else None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in (error.problem or ""):  # the scanner reads ahead, and may meet its own limit first
        return f"{line + 1}: {TOO_DEEP}"
    problem = f"{line + 1}: is not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    if re.match(r" *\t", "".join(text.split("\n")[line : line + 1])):
        return problem + ". Indent with spaces, not tabs"
    if found := re.search(r"(?m)(?::|^ *-?)\xa0", text):
        number = text.count("\n", 0, found.start()) + 1
        return problem + f". Line {number} has a no-break space where YAML needs a plain one"
    return problem + ". Text with : # [ { or quotes in it may need quotes around it"
