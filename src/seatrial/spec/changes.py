"""How one version differs from another."""

import json
from difflib import unified_diff
from typing import Any

from seatrial.core.results.gate import Change
from seatrial.spec.agent import AgentVersion


def changes_between(before: AgentVersion, after: AgentVersion) -> list[Change]:
    old, new = _fields(before), _fields(after)
    return [
        Change(field=name, diff=_diff(old.get(name), new.get(name)))
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _fields(version: AgentVersion) -> dict[str, Any]:
    """Each tool is a field of its own, so that a change in one is not lost among the others."""
    fields = version.model_dump(mode="json", exclude={"tools"})
    return fields | {f"tools.{tool.name}": tool.as_data() for tool in version.tools}


def _diff(before: Any, after: Any) -> list[str]:
    return list(unified_diff(_lines(before), _lines(after), lineterm="", n=2))[2:]


def _lines(value: Any) -> list[str]:
    if value in (None, "", []):
        return []
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True)
    return text.split("\n")
