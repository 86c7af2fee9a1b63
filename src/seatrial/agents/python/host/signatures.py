"""What a wrapped function's signature says about the tool."""

import inspect
import re
import typing
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

from seatrial.agents.python.host.functions import code_digest
from seatrial.agents.python.host.values import schema_of

# What frameworks pass to a tool by themselves: no argument of the model's, and often full of clients and keys.
_CONTEXT_TYPE = re.compile(
    r"\b(RunContext\w*|ToolContext|Context|RunnableConfig|ToolRuntime|Injected\w+|\w*CallbackManager\w*)\b"
)
_CONTEXT_NAMES = ("self", "cls", "ctx", "run_manager", "callbacks")
_MANY = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class WrappedTool:
    def __init__(self, function: Callable[..., Any], name: str, read_only: bool, renamed_from: str | None) -> None:
        self.name = name
        self.read_only = read_only
        self.renamed_from = [renamed_from] if renamed_from else []
        self.description = (inspect.getdoc(function) or "").partition("\n\n")[0]
        self._function = function
        self._signature = inspect.signature(function)
        # A tool that is defined inside the agent's function is the same tool in every turn.
        code = getattr(inspect.unwrap(function), "__code__", None)
        self.identity = (code, name, read_only)
        self.address = str(code.co_qualname if code else function.__name__)
        self.code = code_digest(code)

    @cached_property
    def returns(self) -> Any:
        kind = self._resolved(self._signature.return_annotation)
        if inspect.isgeneratorfunction(self._function) or inspect.isasyncgenfunction(self._function):
            return list[(*typing.get_args(kind), Any)[0]]  # type: ignore[misc]
        return kind

    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of what a model passes."""
        schema: dict[str, Any] = {"type": "object", "properties": {}}
        for name, parameter in self._signature.parameters.items():
            if parameter.kind in _MANY or self._is_context(parameter):
                continue
            kind, default = self._resolved(parameter.annotation), parameter.default
            is_field = type(default).__name__ == "FieldInfo"
            part = schema_of(Annotated[kind, default] if is_field else kind)
            if part is None:
                continue
            if definitions := part.pop("$defs", None):
                schema["$defs"] = schema.get("$defs", {}) | definitions
            part.pop("default", None)
            schema["properties"][name] = part
            if default is parameter.empty or (is_field and default.is_required()):
                schema.setdefault("required", []).append(name)
        return schema

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Returns a call's arguments by name. Raises the `TypeError` that the function would, if they do not fit."""
        given: dict[str, Any] = {}
        for name, value in self._signature.bind(*args, **kwargs).arguments.items():
            parameter = self._signature.parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                given |= value
            # Frameworks pass None for what the model left out.
            elif not (value is None is parameter.default or self._is_context(parameter)):
                given[name] = value
        return {name: value for name, value in given.items() if not _CONTEXT_TYPE.match(type(value).__name__)}

    def _is_context(self, parameter: inspect.Parameter) -> bool:
        if parameter.annotation is parameter.empty:
            return parameter.name in _CONTEXT_NAMES
        kind = self._resolved(parameter.annotation)
        if kind is Any:  # perhaps a name that only a type checker imports
            return _CONTEXT_TYPE.search(str(parameter.annotation)) is not None
        return parameter.name in ("self", "cls") or _is_from_framework(kind)

    def _resolved(self, annotation: Any) -> Any:
        """Resolves one annotation by itself, so that a name which cannot be found spoils no other."""
        if annotation is inspect.Parameter.empty:
            return Any
        if isinstance(annotation, type):
            return annotation
        holder = type("Holder", (), {"__annotations__": {"kind": annotation}})
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            return typing.get_type_hints(holder, names, names, include_extras=True)["kind"]
        except Exception:
            return Any


def _is_from_framework(kind: Any) -> bool:
    """Whether this type is a framework's context. A user's own `Context` that a model can fill in is not."""
    origin = typing.get_origin(kind)
    if origin is Annotated or type(None) in typing.get_args(kind):
        return any(map(_is_from_framework, typing.get_args(kind)))
    named = origin or kind
    named = named if isinstance(named, type) else type(named)
    if named.__name__ == "Context":
        return "mcp" in named.__module__ or schema_of(named) is None
    return _CONTEXT_TYPE.fullmatch(named.__name__.partition("[")[0]) is not None
