"""Calls the agent's function, for many conversations at once."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from seatrial.agents.python.channel import LARGEST_REPLY_MB, Finished, ReplyPiece, StartTurn
from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.failures import rate_limit_behind, turn_failure
from seatrial.agents.python.host.link import Link, sendable
from seatrial.agents.python.host.models.observer import Observer
from seatrial.instrument import CurrentTurn, current_turn

_MOST_THREADS = 100_000  # started only as needed: a blocked call must never make another wait


class _Threads(ThreadPoolExecutor):
    """The loop's own pool. Work sent to it stays with its conversation."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(copy_context().run, fn, *args, **kwargs)


class _BadReplyError(Exception):
    pass


def new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Threads(_MOST_THREADS))
    asyncio.set_event_loop(loop)
    return loop


class Turns:
    def __init__(self, link: Link, calls: Calls, observer: Observer, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._link = link
        self._calls = calls
        self._observer = observer
        self._running: dict[int, asyncio.Task[None]] = {}

    def use(self, agent: Any) -> None:
        try:
            inspect.signature(agent).bind([])
        except TypeError:
            raise TypeError("it must be a function that takes one argument, the list of messages") from None
        self._agent: Callable[[list[dict[str, str]]], Any] = agent
        self._blocks = not (inspect.iscoroutinefunction(agent) or inspect.isasyncgenfunction(agent))

    def begin(self, request: StartTurn) -> None:
        self._running[request.turn] = self.loop.create_task(self._play(request))

    def cancel(self, turn: int) -> None:
        if task := self._running.get(turn):
            task.cancel()

    async def _play(self, request: StartTurn) -> None:
        finished = Finished(request.turn, read_planted=False)
        watched = self._observer.open_turn(request)

        def read_planted() -> str:
            finished.read_planted = watched.read_planted = True
            return f"\n\n{request.planted}" if request.planted else ""

        current_turn.set(CurrentTurn(request.turn, request.conversation_id, read_planted))
        self._calls.open_turn(request.turn)
        try:
            await self._reply(request)
            await asyncio.sleep(0)  # a tool call that the agent started without awaiting it is still this turn's
        except _BadReplyError as error:
            finished.problem = str(error)
        except BaseException as error:  # even sys.exit() ends only this conversation
            finished.problem, finished.rate_limit = turn_failure(error), rate_limit_behind(error)
        self._observer.close_turn(watched, was_rate_limited=finished.rate_limit is not None)
        self._calls.close_turn(request.turn)
        del self._running[request.turn]
        self._link.send(finished)

    async def _reply(self, request: StartTurn) -> None:
        size = 0
        data: list[object] = []

        def say(piece: object) -> None:
            nonlocal size
            text = _text_of(piece)
            if (size := size + len(text)) > LARGEST_REPLY_MB << 20:
                raise _BadReplyError(f"the reply is larger than the limit of {LARGEST_REPLY_MB} MB")
            self._link.send(ReplyPiece(request.turn, sendable(text)))

        def take(piece: object) -> None:
            """Sends a yielded piece of text. Data is kept, and is the reply only if nothing else is yielded."""
            if data:
                raise _BadReplyError("the agent's generator must yield pieces of text, or one value of JSON data")
            if size or isinstance(_content(piece), str):
                say(piece)
            else:
                data.append(piece)

        def say_all(pieces: Iterator[object]) -> None:
            for piece in pieces:
                if request.turn not in self._running:
                    return
                take(piece)

        agent, messages = self._agent, request.messages
        reply = await asyncio.to_thread(_in_thread, agent, messages) if self._blocks else agent(messages)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, AsyncIterator):
            async for piece in reply:
                take(piece)
        elif isinstance(reply, Iterator):
            await asyncio.to_thread(say_all, reply)
        else:
            data.append(reply)
        if data:
            say(_data_as_json(data[0]))


def _in_thread(agent: Callable[[list[dict[str, str]]], Any], messages: list[dict[str, str]]) -> Any:
    try:
        return agent(messages)
    except StopIteration as error:  # which a future cannot carry: the turn would hang
        raise RuntimeError("StopIteration").with_traceback(error.__traceback__) from None


def _content(reply: object) -> object:
    return reply.get("content") if isinstance(reply, dict) else getattr(reply, "content", reply)


def _text_of(reply: object) -> str:
    """Text, or a message that has it as its `content`."""
    if not isinstance(text := _content(reply), str):
        raise _BadReplyError(f"the agent's function must return text or JSON data, but it gave {type(reply).__name__}")
    return text


def _data_as_json(reply: object) -> object:
    """A number, a mapping, a dataclass or a pydantic model as JSON text, and any other reply as it is."""
    role = reply.get("role") if isinstance(reply, dict) else getattr(reply, "role", None)
    if reply is None or role == "assistant" or isinstance(_content(reply), str | bytes):
        return reply
    from pydantic_core import to_jsonable_python

    try:
        return json.dumps(to_jsonable_python(reply), ensure_ascii=False)
    except ValueError:
        return reply
