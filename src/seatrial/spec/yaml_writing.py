"""Data as YAML that a person can edit, and that Seatrial's loader reads back unchanged."""

import re
from decimal import Decimal
from typing import Any

import yaml

WIDTH = 120
LONGEST_ON_ONE_LINE = 90

_TAG = "tag:yaml.org,2002:"
_NUMBER_LIKE = re.compile(r"[-+.\deE]*\d")
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029\ufeff]")  # YAML reads these as line breaks, or skips them


def data_as_yaml(data: dict[str, Any] | list[Any]) -> str:
    node = _node(data)
    if isinstance(node, yaml.CollectionNode):
        node.flow_style = False
    text: str = yaml.serialize(node, Dumper=yaml.CSafeDumper, allow_unicode=True, width=WIDTH)
    # The fast emitter escapes emoji.
    return yaml.serialize(node, Dumper=yaml.SafeDumper, allow_unicode=True, width=WIDTH) if "\\U" in text else text


def _node(value: Any, key: str = "") -> yaml.Node:
    if isinstance(value, dict):
        pairs = [(_node(name), _node(item, name)) for name, item in value.items()]
        return yaml.MappingNode(f"{_TAG}map", pairs, flow_style=_is_short([node for pair in pairs for node in pair]))
    if isinstance(value, list):
        items = [_node(item) for item in value]
        return yaml.SequenceNode(f"{_TAG}seq", items, flow_style=key != "conversation" and _is_short(items))
    if isinstance(value, str):
        return yaml.ScalarNode(f"{_TAG}str", value, style=_style(value))
    if isinstance(value, float):
        plain = format(Decimal(repr(value)), "f")
        return yaml.ScalarNode(f"{_TAG}float", plain if "." in plain else f"{plain}.0")
    kind = "null" if value is None else type(value).__name__
    return yaml.ScalarNode(_TAG + kind, "null" if value is None else str(value).lower())


def _style(text: str) -> str | None:
    if _NEEDS_ESCAPES.search(text):
        return '"'
    if "\n" in text:
        # A block that ends in blank lines would take in the one that parts the tests.
        return '"' if text.endswith("\n\n") or not text.strip() else "|"
    return "'" if _NUMBER_LIKE.fullmatch(text) else None


def _is_short(nodes: list[yaml.Node]) -> bool:
    if not all(isinstance(node, yaml.ScalarNode) and "\n" not in node.value for node in nodes):
        return False
    return sum(len(node.value) + 2 for node in nodes) <= LONGEST_ON_ONE_LINE
