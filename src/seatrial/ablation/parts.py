"""Cuts the change between two versions into parts, and makes the version that has only some of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.ablation.text import Place, TextChange
from seatrial.agents.revision import changes_with_files
from seatrial.core.results.gate import Part
from seatrial.spec.agent import AgentVersion
from seatrial.spec.changes import changes_between
from seatrial.spec.tool import Tool

PROMPT = "system_prompt"

_GO_TOGETHER = (("model", "provider"), ("python", "python_path"))
_CUT_FINER = {PROMPT, "tools", "settings"}


class VersionChange:
    """A change as numbered parts: the prompt's lines, each tool, the model, each setting, and files."""

    def __init__(self, before: AgentVersion, after: AgentVersion, root: Path) -> None:
        self.before, self.after = before, after
        self.parts: list[Part] = []
        self.places: dict[int, set[Place]] = {}  # of the parts that are lines
        # Each is given the numbers of the parts that are applied, and sets fields of the version.
        self._setters: list[Callable[[Collection[int], dict[str, Any]], None]] = []
        self._code: list[int] = []
        if before.id == after.id:
            return
        if before.model and after.model:
            self._cut_settings()
            prompt = self.add_text(PROMPT, TextChange.between(before.system_prompt, after.system_prompt))
            self._setters.append(lambda applied, fields: fields.update({PROMPT: prompt(applied)}))
        elif not (before.python and after.python and self._cut_files(root)):
            # Seatrial has no way to mix two deployments, or two kinds of agent.
            changes = changes_with_files(before, after, root)
            self.add(", ".join(each.field for each in changes), [line for each in changes for line in each.diff])
            return
        else:
            self._cut_settings()
        self._cut_tools()

    def version(self, applied: Collection[int]) -> AgentVersion | None:
        """The baseline with these parts of the change. None if they make no valid version."""
        if len(applied) in (0, len(self.parts)):
            return self.after if applied else self.before
        fields = dict(self.before)
        for setter in self._setters:
            setter(applied, fields)
        with suppress(ValueError):
            return AgentVersion(**fields)
        return None

    def mixes_code(self, applied: Collection[int]) -> bool:
        """Whether that version has code from both sides."""
        return len({number in applied for number in self._code}) > 1

    def add(self, field: str, diff: Sequence[str], *, is_code: bool = False) -> int:
        """Adds a part that is shown as this diff, and returns its number."""
        removed, added = ([line[1:] for line in diff if line.startswith(sign)] for sign in "-+")
        self._code += [len(self.parts)] * is_code
        self.parts.append(Part(field=field, removed=removed, added=added))
        return len(self.parts) - 1

    def add_text(self, field: str, change: TextChange) -> Callable[[Collection[int]], str]:
        """Adds a part for each edit. Returns what gives the text for the parts that are applied."""
        first = len(self.parts)
        self.places |= {first + edit: places for edit, places in change.places.items()}
        for pair in change.edits:
            self.add(
                field, [sign + text.rstrip("\r") for sign, text in zip("-+", pair, strict=True) if text is not None]
            )
        return lambda applied: change.text({number - first for number in applied})

    def _add_fields(self, update: dict[str, Any]) -> int | None:
        """Adds the part that changes these fields, unless that changes nothing."""
        changes = changes_between(self.before, self.before.model_copy(update=update))
        return self.add(changes[0].field, [line for each in changes for line in each.diff]) if changes else None

    def _cut_settings(self) -> None:
        before, after = dict(self.before), dict(self.after)
        finer = {*_CUT_FINER, "revision"} if self.after.python else _CUT_FINER
        if [each.field for each in changes_between(self.before, self.after)] != ["property_order"]:
            finer = {*finer, "property_order"}  # it follows from the tools and the settings
        apart = [(name,) for name in after if name not in finer and not any(name in each for each in _GO_TOGETHER)]
        updates = [{name: after[name] for name in names} for names in (*_GO_TOGETHER, *apart)]
        numbered = [(self._add_fields(each), each) for each in updates if any(before[n] != each[n] for n in each)]
        old, new = self.before.settings, self.after.settings

        def with_key(settings: dict[str, Any], key: str) -> dict[str, Any]:
            others = {name: value for name, value in settings.items() if name != key}
            return others | {key: new[key]} if key in new else others

        keys = [(self._add_fields({"settings": with_key(old, key)}), key) for key in old | new]

        def apply(applied: Collection[int], fields: dict[str, Any]) -> None:
            for number, update in numbered:
                fields.update(update if number in applied else {})
            for number, key in keys:
                if number in applied:
                    fields["settings"] = with_key(fields["settings"], key)

        self._setters.append(apply)

    def _cut_tools(self) -> None:
        numbered: list[tuple[int | None, Tool | None, Tool | None]] = []
        for old, new in _tool_pairs(self.before.tools, self.after.tools):
            others = tuple(tool for tool in self.before.tools if tool is not old)
            number = None if old == new else self._add_fields({"tools": (*others, *filter(None, [new]))})
            numbered.append((number, old, new))
        kept = [old for _, old, new in numbered if old and new]
        in_new_order = sorted(numbered, key=lambda each: self.after.tools.index(each[2]) if each[2] else -1)
        order = None
        if kept != [old for _, old, new in in_new_order if old and new]:
            names = (", ".join(tool.name for tool in each.tools) for each in (self.before, self.after))
            order = self.add("the order of the tools", [sign + each for sign, each in zip("-+", names, strict=True)])

        def apply(applied: Collection[int], fields: dict[str, Any]) -> None:
            chosen = (
                new if number in applied else old
                for number, old, new in (in_new_order if order in applied else numbered)
            )
            fields["tools"] = tuple(filter(None, chosen))

        self._setters.append(apply)

    def _cut_files(self, root: Path) -> bool:
        """Adds the parts of a Python agent's files. False if the files of either version are not all kept."""
        from seatrial.ablation.files import FileChange

        files = FileChange.between(self.before, self.after, root, self.add, self.add_text)
        if files:
            self._setters.append(lambda applied, fields: fields.update(revision=files.revision(applied)))
        return files is not None


def _tool_pairs(before: Sequence[Tool], after: Sequence[Tool]) -> Iterator[tuple[Tool | None, Tool | None]]:
    """Each tool in both versions, in the baseline's order. A rename is one change."""
    new = {tool.name: tool for tool in after}
    added = {name: tool for name, tool in new.items() if all(name != old.name for old in before)}
    for old in before:
        renamed = (
            name for name, tool in added.items() if {*tool.names} & {*old.names} or (tool.url and tool.url == old.url)
        )
        yield old, new.get(old.name) or added.pop(next(renamed, ""), None)
    yield from ((None, tool) for tool in added.values())
