"""How one version differs from another."""

import json
from difflib import unified_diff
from typing import Any

from seatrial.core.results.base import Change
from seatrial.spec.agent import AgentVersion


def changes_between(before: AgentVersion, after: AgentVersion) -> list[Change]:
    old, new = _fields(before), _fields(after)
    if before.model and after.model and not (before.provider and after.provider):  # one did not record it
        del old["provider"], new["provider"]
    if old | {"property_order": None} != new | {"property_order": None}:  # it is shown only if nothing else is
        del old["property_order"], new["property_order"]
    return [
        Change(field=name, diff=text_diff(_text(old.get(name)), _text(new.get(name))))
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _fields(version: AgentVersion) -> dict[str, Any]:
    """The settings by name. Each tool is one, so that a change in it is not lost among the others."""
    fields = version.model_dump(mode="json", exclude={"tools"})
    fields["provider"] = version.provider and version.provider.as_data()
    return fields | {f"tools.{tool.name}": tool.as_data() for tool in version.tools}


def text_diff(before: str, after: str) -> list[str]:
    """The lines of a unified diff, without its header."""
    old, new = (text.split("\n") if text else [] for text in (before, after))
    return list(unified_diff(old, new, lineterm="", n=2))[2:]


def _text(value: Any) -> str:
    if value in (None, "", []):
        return ""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True)
