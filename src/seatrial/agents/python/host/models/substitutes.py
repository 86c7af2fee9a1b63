"""Finds a substitute: a plain function that answers a model's call in place of the wrapped tool.

One with the tool's own name, a namesake, is known before it runs. Any other looks like code that refuses the call,
until it writes something.
"""

import dataclasses
import functools
import gc
import inspect
import threading
import traceback
from collections.abc import Callable, Collection, Iterable
from datetime import date
from itertools import islice
from numbers import Number
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any
from uuid import UUID
from weakref import WeakSet

from seatrial.agents.python.channel import AskedCall
from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.signatures import CONTEXT_NAMES, is_context
from seatrial.agents.python.host.wrapping import intercept, is_wrapped

# What these packages write or send is their own business, and carries out no tool call.
_HOUSEKEEPING = frozenset(
    {"logging", "loguru", "structlog", "importlib", "tempfile", "platform", "openai", "anthropic", "litellm"}
)
_MOST_VALUES = 1000


class Substitutes:
    """`before_namesake` gets the tool's name whenever a namesake is about to run."""

    def __init__(
        self, functions: Functions, calls: Calls, harmless: Collection[str], before_namesake: Callable[[str], None]
    ) -> None:
        self._functions, self._calls, self._harmless = functions, calls, harmless
        self._before_namesake = before_namesake
        self._done: set[CodeType] = set()
        self._copies: WeakSet[object] = WeakSet()
        self._lock = threading.Lock()

    def watch_namesakes(self, tool: str) -> None:
        """Intercepts each namesake that cannot be passing the call on, as a framework's tool often does."""
        with self._lock:
            for code in {*self._functions.others(tool, self._calls.functions)} - self._done:
                # Searching the heap is slow, so what the code alone shows is asked first.
                for function in () if self._refers_to(tool, code, {}) else gc.get_referrers(code):
                    is_plain = isinstance(function, FunctionType) and function not in self._copies
                    if is_plain and not self._refers_to(tool, code, function.__globals__):
                        self._copies.add(intercept(function, functools.partial(self._before_namesake, tool)))
                if "<locals>" not in code.co_qualname:  # otherwise each turn can make another
                    self._done.add(code)

    def on_stack(self, call: AskedCall) -> str | None:
        """Returns the name and place of a running function of the user's that seems to be carrying out this call.

        That is one which was given the call's arguments, or has handed them to a library. One that is given the
        tool's name too keeps records, and one that refers to the wrapped tool decides whether to call it.
        """
        frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())][1:]
        if any(frame.f_code.co_name in self._harmless for frame in frames):
            return None
        arguments, handed_on = _values_in([call.parsed_arguments()]), False
        for frame in frames:
            code = frame.f_code
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _HOUSEKEEPING:
                break
            is_own, given = self._functions.is_own(code), _parameters(frame)
            if call.name in (values := _values_in(given)):
                has_call, handed_on = False, handed_on and is_own
            elif arguments:
                has_call = call.arguments in values or 2 * len(arguments & values) > len(arguments)
            else:
                has_call = is_own and not given
            if not is_own:
                handed_on |= has_call
            elif (has_call or handed_on) and not self._refers_to(call.name, code, frame.f_globals):
                return f"{code.co_name} ({Path(code.co_filename).name}, line {frame.f_lineno})"
            else:
                handed_on = False
        return None

    def _refers_to(self, tool: str, code: CodeType, variables: dict[str, Any]) -> bool:
        """Whether the code names the wrapped tool, by itself or through the functions that it names."""
        names = {tool, *(each.co_name for each, name in list(self._calls.functions.items()) if name == tool)}
        reached = self._functions.names_reached(code)
        functions = (each for each in map(variables.get, reached) if type(each) in (FunctionType, MethodType))
        aliases = (each.__name__ for each in functions if each and is_wrapped(each))
        return not names.isdisjoint([*reached, *aliases])


def _parameters(frame: FrameType) -> list[object]:
    """Returns what a running function was given, without `self` and a framework's context."""
    names, rest, keywords, variables = inspect.getargvalues(frame)
    given = (variables.get(name) for name in (*names, rest, keywords) if name and name not in CONTEXT_NAMES)
    return [value for value in given if not is_context(value)]


def _values_in(data: Iterable[Any]) -> set[str]:
    """Returns the texts and numbers in nested data, as text. Data that is too large has none."""
    values, parts = set[str](), list(data)
    for part in parts:
        kind = type(part)  # isinstance would make a lazy proxy load its object
        if kind is not bool and issubclass(kind, str | Number | UUID | date):
            values.add(str(part).removesuffix(".0"))
        elif issubclass(kind, dict | list | tuple):
            parts += islice(part.values() if issubclass(kind, dict) else part, _MOST_VALUES)
        elif dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields"):
            parts += getattr(part, "__dict__", {}).values()
        if len(parts) > _MOST_VALUES:
            return set()
    return values
