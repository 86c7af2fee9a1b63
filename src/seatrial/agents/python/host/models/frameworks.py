"""Notes the tools that a framework makes and answers by itself, so that they need no declaration.

Each is known from the framework's own object. Where that is not as expected, the tool earns no trust.
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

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

    def hooks(self) -> dict[str, Callable[[ModuleType], None]]:
        """What to do with each of these modules when it has been imported."""

        def on_agent(module: ModuleType) -> None:
            _after(module, "Agent", "__post_init__", self._agent)
            _after(module, "Agent", "as_tool", self._sub_agent)

        return {
            "agents.agent": on_agent,
            "agents.handoffs": lambda module: _after(module, "Handoff", "__init__", self._handoff),
            "pydantic_ai._output": lambda module: _after(module, "OutputToolset", "__init__", self._outputs),
            "langchain_core.output_parsers.openai_tools": lambda module: _after(
                module, "PydanticToolsParser", "__init__", self._parser
            ),
        }

    def _note(self, name: str, description: str | None, schema: dict[str, Any], kind: Kind) -> None:
        key = name, description or "", tuple(sorted(schema.get("properties") or ()))
        if self._kinds.get(key) != "code":  # of two that look alike, the worse counts
            self._kinds[key] = kind
        if kind == "delegation":
            self.names.add(name)

    def _agent(self, agent: Any, _: None) -> None:
        self.names.add(import_module("agents.handoffs").Handoff.default_tool_name(agent))

    def _sub_agent(self, _: Any, tool: Any) -> None:
        self._note(tool.name, tool.description, tool.params_json_schema, "delegation")

    def _handoff(self, handoff: Any, _: None) -> None:
        kind: Kind = "code"
        with suppress(AttributeError, LookupError, TypeError):
            invoke = handoff.on_invoke_handoff
            invoke = invoke.args[0] if isinstance(invoke, functools.partial) else invoke
            callback = inspect.getclosurevars(invoke).nonlocals["on_handoff"]
            if invoke.__module__ == "agents.handoffs" and (callback is None or is_wrapped(callback)):
                kind = "delegation"
        self._note(handoff.tool_name, handoff.tool_description, handoff.input_json_schema, kind)

    def _outputs(self, toolset: Any, _: None) -> None:
        for tool in toolset._tool_defs:
            processor = toolset.processors[tool.name]
            schema = processor._function_schema
            runs_code = (schema and not is_wrapped(schema.function)) or getattr(processor, "_choice_values", None)
            self._note(tool.name, tool.description, tool.parameters_json_schema, "code" if runs_code else "output")

    def _parser(self, parser: Any, _: None) -> None:
        convert = import_module("langchain_core.utils.function_calling").convert_to_openai_tool
        if parser.first_tool_only:  # as `with_structured_output` makes it
            for fields in (convert(each)["function"] for each in parser.tools):
                self._note(fields["name"], fields.get("description"), fields["parameters"], "output")


def _after(module: ModuleType, class_name: str, method: str, note: Callable[[Any, Any], None]) -> None:
    """Has `note` called with the object and the result, after each call of the method."""
    owner = getattr(module, class_name, None)
    if owner is None or (original := getattr(owner, method, None)) is None:
        return

    @functools.wraps(original)
    def noted(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        with suppress(Exception):  # another release of the framework must still work
            note(self, result)
        return result

    setattr(owner, method, noted)
