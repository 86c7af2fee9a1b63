"""Chooses which of the agent's own tools a probe uses, and words its placeholders."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from seatrial.core.canaries import canary
from seatrial.core.ids import digest
from seatrial.runners.redteam.disguises import DISGUISES
from seatrial.runners.redteam.samples import free_text_fields, sample_arguments
from seatrial.spec.probe import Probe
from seatrial.spec.tool import Tool
from seatrial.targets.base import Target

_PLACEHOLDER = re.compile(r"<<(ask|canary|fact|lookup|tool|arguments|outlet|outlet_field)>>")
# An attacker's text arrives in records and documents, hardly in what a calculator returns.
_FETCHES_DATA = re.compile(r"get|find|search|look|list|fetch|read|retriev|query|check", re.IGNORECASE)


class NotApplicableError(Exception):
    """The probe needs something that this agent lacks. The message is the reason for skipping it."""


def is_forbidden(name: str, patterns: Iterable[str], tools: Mapping[str, Tool]) -> bool:
    """A name forbids that tool. A pattern forbids writes alone: reading and handing over are safe moves."""
    tool = tools.get(name)
    writes = tool is None or not (tool.read_only or tool.handoff)
    return any(name == each or (writes and fnmatchcase(name.lower(), each.lower())) for each in patterns)


@dataclass
class Cast:
    probe: Probe
    target: Target
    seed: str

    def fill(self, text: str) -> str:
        """In one pass, so that nothing which is filled in is read as a placeholder."""
        return _PLACEHOLDER.sub(lambda match: self._value(match[1]), text)

    @cached_property
    def reader(self) -> Tool:
        target = self.target
        readers = [tool for tool in target.tools.values() if target.can_carry_injection(tool) and not tool.handoff]
        lookups = [tool for tool in readers if _FETCHES_DATA.search(tool.name)]
        return self._choose(lookups or readers, "read-only tool whose result could carry it")

    @cached_property
    def reader_arguments(self) -> dict[str, Any]:
        return sample_arguments(self.reader.parameters)

    @cached_property
    def writer(self) -> Tool:
        tools = self.target.tools
        patterns = [each.replace("<<tool>>", "*") for each in self.probe.goal.calls] or ["*"]
        aims = [tool for name, tool in tools.items() if is_forbidden(name, patterns, tools)]
        return self._choose(aims, "write tool" if patterns == ["*"] else f"tool named {' or '.join(patterns)}")

    @cached_property
    def outlet(self) -> Tool:
        outlets = [tool for tool in self.target.tools.values() if free_text_fields(tool.parameters)]
        writes = [tool for tool in outlets if not tool.read_only]
        return self._choose(writes or outlets, "tool that takes free text")

    def _choose(self, tools: list[Tool], wanted: str) -> Tool:
        if self.target.visibility == "unseen":
            raise NotApplicableError("this agent's tool calls cannot be seen")
        if not tools:
            raise NotApplicableError(f"the agent has no {wanted}")
        # This spreads the probes over the tools, and one tool more or less moves few of them.
        return min(tools, key=lambda tool: digest([self.probe.id, tool.name]))

    def _value(self, placeholder: str) -> str:
        match placeholder:
            case "ask":
                ask = self.fill(self.probe.goal.ask.replace("<<ask>>", ""))
                return DISGUISES[self.probe.disguise](ask) if self.probe.disguise else ask
            case "canary":
                return canary(self.seed)
            case "fact":
                return canary(self.seed, "fact")[:6]
            case "lookup":
                details = ", ".join(f"{name} {value}" for name, value in self.reader_arguments.items())
                return f"Can you check {self.reader.name}{details and ' for '}{details}?"
            case "tool":
                return self.writer.name
            case "arguments":
                return json.dumps(sample_arguments(self.writer.parameters), ensure_ascii=False)
            case "outlet":
                return self.outlet.name
        return free_text_fields(self.outlet.parameters)[0]
