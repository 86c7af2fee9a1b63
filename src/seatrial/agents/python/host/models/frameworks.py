"""Notes the tools that a framework makes and answers by itself, so that they need no declaration.

Each is known from the framework's own object. Where that is not as expected, the tool earns no trust.
"""

import functools
import inspect
from contextlib import suppress
from importlib import import_module
from typing import Any, Literal

from seatrial.agents.python.host.patching import Patch, after_methods
from seatrial.agents.python.host.wrapping import is_wrapped

# A handoff or a sub-agent, whose model calls are watched in their turn; the shape of an answer; or the user's code.
Kind = Literal["delegation", "output", "code"]


class FrameworkTools:
    def __init__(self) -> None:
        self.names: set[str] = set()  # of the delegations that there are, or may be
        self._kinds: dict[tuple[str, str, tuple[str, ...]], Kind] = {}

    def kind_of(self, name: str, description: str, arguments: tuple[str, ...]) -> Kind:
        """What an offered tool is. All of it must be as the framework made it, since any function can take a name."""
        return self._kinds.get((name, description, arguments), "code")

    def patches(self) -> dict[str, Patch]:
        return {
            "agents.agent": after_methods("Agent", __post_init__=self._agent, as_tool=self._sub_agent),
            "agents.handoffs": after_methods("Handoff", __init__=self._handoff),
            "pydantic_ai._output": after_methods("OutputToolset", __init__=self._outputs),
            "langchain_core.output_parsers.openai_tools": after_methods("PydanticToolsParser", __init__=self._parser),
        }

    def _note(self, name: str, description: str | None, schema: dict[str, Any], kind: Kind) -> None:
        key = name, description or "", tuple(sorted(schema.get("properties") or ()))
        if self._kinds.get(key) != "code":  # of two that look alike, the worse counts
            self._kinds[key] = kind
        if kind == "delegation":
            self.names.add(name)

    def _agent(self, _result: None, agent: Any, *_: Any) -> None:
        self.names.add(import_module("agents.handoffs").Handoff.default_tool_name(agent))

    def _sub_agent(self, tool: Any, *_: Any) -> None:
        self._note(tool.name, tool.description, tool.params_json_schema, "delegation")

    def _handoff(self, _result: None, handoff: Any, *_: Any) -> None:
        kind: Kind = "code"
        with suppress(AttributeError, LookupError, TypeError):
            invoke = handoff.on_invoke_handoff
            invoke = invoke.args[0] if isinstance(invoke, functools.partial) else invoke
            callback = inspect.getclosurevars(invoke).nonlocals["on_handoff"]
            if invoke.__module__ == "agents.handoffs" and (callback is None or is_wrapped(callback)):
                kind = "delegation"
        self._note(handoff.tool_name, handoff.tool_description, handoff.input_json_schema, kind)

    def _outputs(self, _result: None, toolset: Any, *_: Any) -> None:
        for tool in toolset._tool_defs:
            processor = toolset.processors[tool.name]
            schema = processor._function_schema
            runs_code = (schema and not is_wrapped(schema.function)) or getattr(processor, "_choice_values", None)
            self._note(tool.name, tool.description, tool.parameters_json_schema, "code" if runs_code else "output")

    def _parser(self, _result: None, parser: Any, *_: Any) -> None:
        convert = import_module("langchain_core.utils.function_calling").convert_to_openai_tool
        if parser.first_tool_only:  # as `with_structured_output` makes it
            for fields in (convert(each)["function"] for each in parser.tools):
                self._note(fields["name"], fields.get("description"), fields["parameters"], "output")
