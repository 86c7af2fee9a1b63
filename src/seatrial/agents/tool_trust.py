"""Decides which of a candidate's tools really run in a gate, and follows each tool across a rename."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from seatrial.spec.tool import Tool

ACCEPT_TOOL = "tool:"  # before a tool's name, in `accept`

_MARKS = ("read_only", "handoff")  # each excuses a tool's calls, and the first lets it run
_CONNECTION = ("url", "headers_env", "query_env")


@dataclass(frozen=True)
class FoundTool:
    """A tool as its agent has it, with what a call of it reaches."""

    tool: Tool
    address: str = ""  # a URL, an MCP server's tool, or a function's qualified name
    code: str = ""  # a digest of that function
    in_python: bool = False

    @classmethod
    def declared(cls, tool: Tool) -> "FoundTool":
        return cls(tool, tool.url or "")

    def reaches_the_same_as(self, other: "FoundTool") -> bool:
        return bool((self.address and self.address == other.address) or (self.code and self.code == other.code))


@dataclass
class ToolTrust:
    """The tools of one side of a run, and how far each is trusted.

    A candidate has the `baseline`'s tools to compare with. Only in a gate is it held to them.
    """

    baseline: Mapping[str, FoundTool] | None = None
    in_gate: bool = False
    accepted: Set[str] = frozenset()  # names of tools whose change was accepted
    found: dict[str, FoundTool] = field(default_factory=dict)
    other_names: dict[str, set[str]] = field(default_factory=dict)  # by which other sides know a tool
    stubbed: set[str] = field(default_factory=set)  # reads that do not really run
    changes: dict[str, str] = field(default_factory=dict)  # a tool, and what about it needs accepting
    unwrapped: list[str] = field(default_factory=list)  # tools that would now run out of Seatrial's reach
    also_wrapped: Mapping[str, FoundTool] = field(default_factory=dict)  # beside the baseline's, and not trusted
    harmless: Set[str] | None = None  # what may run unwrapped, where a gate overrules a Python agent's own list

    def tools(self) -> dict[str, Tool]:
        """The tools as this run treats them. In each, `renamed_from` has all of its other names."""
        if self.in_gate:  # afresh, since a Python baseline may have defined more tools by now
            self.stubbed, self.changes = set(), {}
        tools = {}
        for name, found in self.found.items():
            before = self.counterpart(found)
            names = {*found.tool.renamed_from, *self.other_names.get(name, ())}
            names |= {before.tool.name, *before.tool.renamed_from} if before else set()
            tool = self._restricted(found, before) if self.in_gate else found.tool
            tools[name] = tool.model_copy(update={"renamed_from": tuple(sorted(names - self.found.keys()))})
        return tools

    def counterpart(self, found: FoundTool) -> FoundTool | None:
        """The same tool in the baseline: by its name, by `renamed_from` on either side, or by its address."""
        name, baseline = found.tool.name, self.baseline or {}
        if name in baseline:
            return baseline[name]
        gone = [each for old, each in baseline.items() if old not in self.found]
        said = (each for each in gone if _is_renamed(each.tool, found.tool))
        return next(said, None) or next(filter(found.reaches_the_same_as, gone), None)

    def removed(self) -> list[FoundTool]:
        """The baseline's tools that have no counterpart here."""
        kept = {before.tool.name for before in map(self.counterpart, self.found.values()) if before}
        return [each for name, each in (self.baseline or {}).items() if name not in kept]

    def added(self) -> list[Tool]:
        return [found.tool for found in self.found.values() if not self.counterpart(found)]

    def inform(self, baseline: "ToolTrust") -> None:
        """Tells the baseline of renames. Where a read gets no real answer here, it gets none there either."""
        for name, found in self.found.items():
            if before := self.counterpart(found):
                baseline.other_names[before.tool.name] = {name, *found.tool.renamed_from}
                unanswered = (name in self.stubbed or not found.tool.read_only) and found.tool.mock is None
                if (
                    self.in_gate
                    and unanswered
                    and before.address
                    and before.tool.read_only
                    and before.tool.mock is None
                ):
                    baseline.stubbed.add(before.tool.name)

    def was_read(self, name: str) -> bool:
        before = self.counterpart(self.found[name]) if name in self.found and self.in_gate else None
        return before is not None and before.tool.read_only

    def _restricted(self, found: FoundTool, before: FoundTool | None) -> Tool:
        tool = found.tool
        change, lost_marks = self._change(found, before)
        if not change:
            if before and tool.name not in self.accepted and _really_answers(before) and tool.read_only:
                # A new mock would hide how the candidate deals with the real answers that the baseline gets.
                return tool.model_copy(update={"mock": None, "mock_rules": before.tool.mock_rules})
            return tool
        self.changes[tool.name] = change
        if tool.name in self.accepted:
            return tool
        tool = tool.model_copy(update=dict.fromkeys(lost_marks, False))
        if not tool.read_only:
            return tool
        if before and before.tool.url and tool.url and _can_use_old_address(before.tool, tool):
            # Both sides then get real answers, and only from the address that was trusted.
            return tool.model_copy(update={key: getattr(before.tool, key) for key in _CONNECTION})
        self.stubbed.add(tool.name)
        return tool

    def _change(self, found: FoundTool, before: FoundTool | None) -> tuple[str, list[str]]:
        """What is new about a tool that could do harm, and the marks that it does not get to keep."""
        tool, baseline = found.tool, self.baseline or {}
        marks = [mark for mark in _MARKS if getattr(tool, mark)]
        if before and (gained := [mark for mark in marks if not getattr(before.tool, mark)]):
            return f"is newly marked {' and '.join(gained)}", gained
        if tool.read_only:
            for write in (each for each in baseline.values() if not each.tool.read_only):
                if found.reaches_the_same_as(write) and not (before and before.reaches_the_same_as(write)):
                    return f"is marked read_only and reaches what the write {write.tool.name} did", marks
        if before is None:
            if marks and (writes := [each.tool.name for each in self.removed() if not each.tool.read_only]):
                return f"is new, and may stand for the write {writes[0]}", marks
            return "is new" if tool.read_only and found.address else "", []
        if not (tool.read_only and found.address):
            return "", []
        same_credentials = all(getattr(tool, key) == getattr(before.tool, key) for key in _CONNECTION)
        if not ((found.reaches_the_same_as(before) or _is_same_function(found, before)) and same_credentials):
            return "has a new address", []
        if tool.name != before.tool.name and not _is_renamed(before.tool, tool):
            return f"was {before.tool.name}, and has no renamed_from", []
        return "", []


def _really_answers(found: FoundTool) -> bool:
    return bool(found.address) and found.tool.read_only and found.tool.mock is None


def _is_same_function(one: FoundTool, other: FoundTool) -> bool:
    """Whether a Python function has kept its name, wherever it now stands: in a class, say, or in another function."""
    return one.in_python and other.in_python and one.address.rpartition(".")[2] == other.address.rpartition(".")[2]


def _is_renamed(one: Tool, other: Tool) -> bool:
    return one.name in other.renamed_from or other.name in one.renamed_from


def _can_use_old_address(before: Tool, tool: Tool) -> bool:
    """Whether the baseline's address can answer the candidate's calls."""
    same_name = before.name == tool.name or _is_renamed(before, tool)
    return same_name and before.mock is None and before.parameters == tool.parameters
