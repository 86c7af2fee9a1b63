"""What `@seatrial.tool` makes of a function in a process that Seatrial started."""

import asyncio
import functools
import inspect
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.signatures import WrappedTool
from seatrial.instrument import RUN_VARIABLE

Function = Callable[..., Any]

_DIVERTED = "<seatrial>"

is_in_tool = ContextVar("seatrial_is_in_tool", default=False)  # a wrapped function is really running

# A decorator has no other way to reach it. In a child of the agent it stays like this, without a link.
_calls = Calls(None, os.environ.get(RUN_VARIABLE))


def connect(calls: Calls) -> None:
    global _calls
    _calls = calls


def wrapped(function: Any, name: str, read_only: bool, renamed_from: str | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrapped(function.__func__, name, read_only, renamed_from))
    real = _copy(function) if isinstance(function, FunctionType) else function
    tool = WrappedTool(real, name, read_only, renamed_from)
    _calls.add(tool)
    if inspect.isasyncgenfunction(real) or inspect.isgeneratorfunction(real):
        wrap = _generator
    else:
        wrap = _async if inspect.iscoroutinefunction(real) else _sync
    wrapper = functools.wraps(real)(wrap(tool, real))
    if isinstance(function, FunctionType):
        _divert(function, wrapper)
    return wrapper


def intercept(function: FunctionType, before: Callable[..., None]) -> Function:
    """Has `before` run ahead of each call of the function, wherever it is held. Returns a copy that does not.

    `before` gets that copy and the call's arguments.
    """
    real = _copy(function)

    @functools.wraps(real)
    def checked(*args: Any, **kwargs: Any) -> Any:
        before(real, args, kwargs)
        return real(*args, **kwargs)

    _divert(function, checked)
    return real


def is_wrapped(function: Any) -> bool:
    return getattr(getattr(function, "__code__", None), "co_filename", "") in (__file__, _DIVERTED)


@contextmanager
def _in_tool() -> Iterator[None]:
    token = is_in_tool.set(True)
    try:
        yield
    finally:
        is_in_tool.reset(token)


def _sync(tool: WrappedTool, function: Function) -> Function:
    # A plain wrapper around a coroutine function is no coroutine function itself, yet its callers await it.
    awaited = _async(tool, function) if inspect.iscoroutinefunction(inspect.unwrap(function)) else None
    run = _in_tool()(function)

    def call_tool(*args: Any, **kwargs: Any) -> Any:
        if awaited and asyncio._get_running_loop():
            return awaited(*args, **kwargs)
        if (call := _calls.start(tool, args, kwargs)) is None:
            return run(*args, **kwargs)
        if call.may_execute.result():
            try:
                call.returned(run(*args, **kwargs))
            except Exception as error:
                call.raised(error)
        return call.outcome(call.answer.result())

    return call_tool


def _async(tool: WrappedTool, function: Function) -> Function:
    async def run(*args: Any, **kwargs: Any) -> Any:
        with _in_tool():
            return await function(*args, **kwargs)

    async def call_tool(*args: Any, **kwargs: Any) -> Any:
        if (call := _calls.start(tool, args, kwargs)) is None:
            return await run(*args, **kwargs)
        answer = asyncio.wrap_future(call.answer)
        if await asyncio.wrap_future(call.may_execute):
            limit, running = asyncio.timeout(None), True
            # An answer that comes while the tool is running says that it has timed out.
            answer.add_done_callback(lambda _: limit.reschedule(0) if running else None)
            try:
                async with limit:
                    call.returned(await run(*args, **kwargs))
            except BaseException as error:
                call.raised(error)
                if not isinstance(error, Exception):
                    raise
            finally:
                running = False
        return call.outcome(await answer)

    return call_tool


def _generator(tool: WrappedTool, function: Function) -> Function:
    """Wraps a generator function. All that it yields is one result."""

    async def collect(*args: Any, **kwargs: Any) -> list[Any]:
        return [item async for item in function(*args, **kwargs)]

    async def async_items(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for item in await _async(tool, collect)(*args, **kwargs):
            yield item

    def items(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from _sync(tool, lambda *args, **kwargs: list(function(*args, **kwargs)))(*args, **kwargs)

    return async_items if inspect.isasyncgenfunction(function) else items


def _copy(function: FunctionType) -> Function:
    if function.__code__.co_filename == _DIVERTED:  # it has been marked before
        real: Function = function.__dict__["__wrapped__"]
        return real
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    for attribute in functools.WRAPPER_ASSIGNMENTS:
        setattr(copy, attribute, getattr(function, attribute))
    copy.__dict__.update(function.__dict__)
    return copy


def _divert(function: FunctionType, wrapper: Function) -> None:
    """Sends calls of the function itself to the wrapper.

    A framework's decorator under ours has registered the bare function, and would really run a write.
    """
    cells = "".join(f"cell{number}, " for number in range(len(function.__code__.co_freevars)))
    call = "_seatrial_tool(*args, **kwargs)"
    if inspect.isasyncgenfunction(function):
        define, body = "async def", f"async for item in {call}: yield item"
    elif inspect.iscoroutinefunction(function):
        define, body = "async def", f"return await {call}"
    elif inspect.isgeneratorfunction(function):
        define, body = "def", f"return (yield from {call})"
    else:
        define, body = "def", f"return {call}"
    # New code must have as many free variables as the function has cells.
    source = (
        f"def outer({cells}):\n"
        f"    {define} diverted(*args, _seatrial_tool, **kwargs):\n"
        f"        ({cells})\n"
        f"        {body}\n"
        f"    return diverted\n"
    )
    made: dict[str, Any] = {}
    exec(compile(source, _DIVERTED, "exec"), made)
    function.__dict__["__wrapped__"] = wrapper.__dict__["__wrapped__"]
    function.__code__ = made["outer"](*function.__code__.co_freevars).__code__
    function.__defaults__, function.__kwdefaults__ = None, {"_seatrial_tool": wrapper}
