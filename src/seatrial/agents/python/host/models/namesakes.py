"""Finds namesakes: plain functions that have a wrapped tool's name, and so may answer a model's call in its place."""

import functools
import gc
import threading
from collections.abc import Callable, Iterable
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from weakref import WeakSet

from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.wrapping import intercept

_MOST_OBJECTS = 5000  # that are searched for the wrapped tool


class Namesakes:
    """`before` gets the tool's name whenever a namesake is about to run that cannot pass the call on to the tool."""

    def __init__(self, functions: Functions, calls: Calls, before: Callable[[str], None]) -> None:
        self._functions, self._calls, self._before = functions, calls, before
        self._done: set[CodeType] = set()
        self._copies: WeakSet[object] = WeakSet()
        self._lock = threading.Lock()

    def watch(self, tool: str) -> None:
        """Intercepts each namesake whose code does not name the wrapped tool."""
        with self._lock:
            wrapped = {code for code, name in list(self._calls.functions.items()) if name == tool}
            for code in {*self._functions.others(tool, self._calls.functions)} - self._done:
                names = self._functions.names_reached(code)
                # Searching the heap is slow, so what the code alone shows is asked first.
                if names.isdisjoint([tool, *(each.co_name for each in wrapped)]):
                    for function in gc.get_referrers(code):
                        if isinstance(function, FunctionType) and function not in self._copies:
                            check = functools.partial(self._check, tool, wrapped, names)
                            self._copies.add(intercept(function, check))
                if "<locals>" not in code.co_qualname:  # otherwise each turn can make another
                    self._done.add(code)

    def _check(self, tool: str, wrapped: set[CodeType], names: set[str], *function_and_arguments: object) -> None:
        if not _leads_to(wrapped, function_and_arguments, names):
            self._before(tool)


def _leads_to(wrapped: set[CodeType], start: Iterable[object], names: set[str]) -> bool:
    """Whether these objects hold the wrapped tool, as a table or a closure does. Of globals, only `names` count."""
    found, seen = list(start), set[int]()
    for each in islice(found, _MOST_OBJECTS):
        if id(each) in seen:
            continue
        seen.add(id(each))
        kind = type(each)  # isinstance would make a lazy proxy load its object
        if kind is FunctionType and isinstance(each, FunctionType):
            if each.__code__ in wrapped:
                return True
            found += [each.__closure__, each.__defaults__, each.__kwdefaults__, each.__dict__]
            found += (each.__globals__.get(name) for name in names if name in each.__globals__)
        elif kind is ModuleType:
            found += (vars(each).get(name) for name in names if name in vars(each))
        elif not issubclass(kind, type):
            found += gc.get_referents(each)[: max(0, _MOST_OBJECTS - len(found))]
    return False
