"""Finds the plain functions that have a wrapped write's name, so that none can answer a model in its place."""

import functools
import gc
import threading
from collections.abc import Callable
from types import CodeType, FunctionType
from weakref import WeakSet

from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.wrapping import intercept, is_wrapped


class Namesakes:
    """`before` gets the tool's name whenever such a function is about to run."""

    def __init__(self, functions: Functions, calls: Calls, before: Callable[[str], None]) -> None:
        self._functions, self._calls, self._before = functions, calls, before
        self._done: set[CodeType] = set()
        self._copies: WeakSet[object] = WeakSet()
        self._lock = threading.Lock()

    def watch(self, name: str) -> None:
        """Leaves alone a function that may pass the call on to a wrapped one, as a framework's tool often does."""
        calls = self._calls
        wrapped = {*calls.own_names, *(code.co_name for code in calls.functions if isinstance(code, CodeType))}
        with self._lock:
            for code in {*self._functions.others(name, calls.functions)} - self._done:
                reached = self._functions.names_reached(code)
                for function in gc.get_referrers(code) if wrapped.isdisjoint(reached) else ():
                    is_plain = isinstance(function, FunctionType) and function not in self._copies
                    if is_plain and not any(is_wrapped(function.__globals__.get(each)) for each in reached):
                        self._copies.add(intercept(function, functools.partial(self._before, name)))
                if "<locals>" not in code.co_qualname:  # otherwise each turn can make another
                    self._done.add(code)
