"""The line of a YAML file on which a value stands."""

import yaml

from seatrial.spec.loading.document import Location


def compose(text: str) -> yaml.Node | None:
    """The nodes of what `parse_yaml` returns. They cost more, so they are built only to place a mistake."""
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
