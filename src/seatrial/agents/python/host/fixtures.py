"""Runs a project's backend and its own checks, in a process that has no agent."""

import asyncio
import dis
import inspect
import pkgutil
import re
import sysconfig
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from seatrial.agents.python.channel import FixtureRequest, FixtureResponse
from seatrial.agents.python.host.failures import describe, place_of
from seatrial.agents.python.host.link import Link, sendable
from seatrial.agents.python.host.values import as_text
from seatrial.core.names import method_name
from seatrial.core.transcript import Transcript
from seatrial.instrument import ToolError

_PARTS_COMPARED = 100  # at each level of a state, in the search for data that conversations share


class _MisuseError(Exception):
    """The user's code does not have the form that Seatrial needs. The message says why."""


class _Caller:
    """Calls the user's functions one at a time and on one thread, which a fake on SQLite needs."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.lock = asyncio.Lock()
        self.backend: Any = None

    async def call(self, function: Callable[[], Any]) -> Any:
        result = await asyncio.get_running_loop().run_in_executor(self.thread, function)
        return await result if inspect.isawaitable(result) else result


class _SharedData:
    """Notices when one conversation writes to data that others hold too, as after a shallow copy."""

    def __init__(self) -> None:
        self._first: tuple[Any, Any] | None = None  # the first state, and a copy of it as it started
        self._shared: dict[str, tuple[Any, Any]] = {}  # the same pair for each part that a later state holds

    def add(self, state: Any) -> None:
        if self._first is None:
            with suppress(TypeError, ValueError, RecursionError):  # reported when the state is read
                self._first = state, msgspec.to_builtins(state)
        elif state is self._first[0] and isinstance(state, dict | list):
            raise _MisuseError("it gives every conversation the same state object. Give each a deep copy")
        else:
            self._shared.update(_shared_parts(state, *self._first, "state"))
        self.verify()

    def verify(self) -> None:
        for path, (part, at_first) in self._shared.items():
            if part != at_first and msgspec.to_builtins(part) != at_first:
                raise _MisuseError(f"conversations share {path}, and one has changed it. Give each a deep copy")


def _shared_parts(state: Any, first: Any, at_first: Any, path: str, depth: int = 3) -> Iterator[tuple[str, Any]]:
    if state is first and isinstance(state, dict | list):
        yield path, (state, at_first)
    elif depth and type(state) is type(first) is type(at_first) and isinstance(state, dict | list):
        views = [each if isinstance(each, dict) else dict(enumerate(each)) for each in (state, first, at_first)]
        for key in islice(views[0], _PARTS_COMPARED):
            if key in views[1] and key in views[2]:
                yield from _shared_parts(views[0][key], views[1][key], views[2][key], f"{path}.{key}", depth - 1)


class Fixtures:
    def __init__(self, link: Link, entries: Sequence[str]) -> None:
        self._link = link
        self._functions = {entry: pkgutil.resolve_name(entry) for entry in entries}
        for entry, function in self._functions.items():
            if not callable(function):
                raise TypeError(f"{entry} cannot be called")
        self._callers: dict[int, _Caller] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._data = {False: _SharedData(), True: _SharedData()}  # by whether the test gave the state

    def handle(self, request: FixtureRequest) -> None:
        if request.action == "drop":
            if caller := self._callers.pop(request.instance, None):
                caller.thread.shutdown(wait=False)
            return
        if request.instance not in self._callers:
            self._callers[request.instance] = _Caller()
        task = asyncio.create_task(self._answer(request, self._callers[request.instance]))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, request: FixtureRequest, caller: _Caller) -> None:
        action = {"start": self._start, "call": self._call, "state": self._state, "check": self._check}[request.action]
        try:
            async with caller.lock:
                response = await action(request, caller)
        except _MisuseError as error:
            response = FixtureResponse(request.number, "broken", sendable(str(error)))
        except BaseException as error:
            response = FixtureResponse(request.number, "broken", f"it raised {describe(error)}{place_of(error)}")
        self._link.send(response)

    async def _start(self, request: FixtureRequest, caller: _Caller) -> FixtureResponse:
        factory, state = self._functions[request.name], msgspec.json.decode(request.data)
        arguments = () if state is None else (state,)
        if mismatch := _argument_error(factory, *arguments):
            given = "with the test's state" if arguments else "with no argument, as the test has no state"
            return FixtureResponse(request.number, "bad_arguments", f"{request.name} is called {given}: {mismatch}")
        caller.backend = await caller.call(partial(factory, *arguments))
        self._data[bool(arguments)].add(await caller.call(partial(getattr, caller.backend, "state", None)))
        return FixtureResponse(request.number, "done")

    async def _call(self, request: FixtureRequest, caller: _Caller) -> FixtureResponse:
        name, arguments = method_name(request.name), msgspec.json.decode(request.data)
        method = getattr(caller.backend, request.name, None) or getattr(caller.backend, name, None)
        if not callable(method):
            methods = [
                each for each in dir(caller.backend) if callable(inspect.getattr_static(caller.backend, each, None))
            ]
            methods = [each for each in methods if not each.startswith("_")]
            return FixtureResponse(request.number, "absent", data=msgspec.Raw(msgspec.json.encode(methods)))
        if mismatch := _argument_error(method, **arguments):
            return FixtureResponse(request.number, "bad_arguments", sendable(f"{request.name}: {mismatch}"))
        try:
            result = await caller.call(partial(method, **arguments))
        except (ToolError, LookupError, ValueError) as error:
            if not _is_refusal(error, arguments):
                raise
            return FixtureResponse(request.number, "refused", describe(error))
        return FixtureResponse(request.number, "done", None if result is None else as_text(result))

    async def _state(self, request: FixtureRequest, caller: _Caller) -> FixtureResponse:
        if (state := await caller.call(partial(getattr, caller.backend, "state", None))) is None:
            raise _MisuseError("it needs an attribute `state`, with JSON data")
        for data in self._data.values():
            data.verify()
        try:
            return FixtureResponse(request.number, "done", data=msgspec.Raw(msgspec.json.encode(state)))
        except (TypeError, ValueError, RecursionError) as error:
            raise _MisuseError(f"its `state` is not JSON data: {error}") from None

    async def _check(self, request: FixtureRequest, caller: _Caller) -> FixtureResponse:
        transcript = msgspec.json.decode(request.data, type=Transcript)
        try:
            result = await caller.call(partial(self._functions[request.name], transcript))
        except AssertionError as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            return FixtureResponse(request.number, "refused", sendable(str(error) or line or "an assertion failed"))
        if result is False:
            return FixtureResponse(request.number, "refused", "it returned False")
        # A text, a list of problems or (False, reason) may be meant as a failure, and a generator has not run.
        is_lazy = inspect.isgenerator(result) or inspect.isasyncgen(result)
        if result is not None and (not result or isinstance(result, Collection) or is_lazy):
            raise _MisuseError(f"it returned {result!r:.80}. Return True or False, or use assert")
        return FixtureResponse(request.number, "done")


def _is_refusal(error: Exception, arguments: dict[str, Any]) -> bool:
    """Whether the fake raised this on purpose, or over a value that the agent gave. Anything else is its own bug."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    assert trace is not None
    code = trace.tb_frame.f_code
    is_own = not code.co_filename.startswith(sysconfig.get_path("stdlib")) or "-packages" in code.co_filename
    if isinstance(error, ToolError) or (is_own and dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"):
        return True
    return any(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", str(error), re.I) for value in _values_in(arguments))


def _values_in(data: Any) -> Iterator[str]:
    """Each value as an error would quote it."""
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values_in(each)
    else:
        yield str(data).strip(" #") or repr(data)


def _argument_error(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str | None:
    """Why the function cannot be called with these arguments, if it cannot."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return None
