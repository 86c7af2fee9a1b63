"""Asks Seatrial what each tool call is to do."""

import os
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from types import CodeType
from typing import Any

from seatrial.agents.python.channel import Answer, Called, Defined, Execute, Executed
from seatrial.agents.python.host.failures import describe
from seatrial.agents.python.host.link import Link
from seatrial.agents.python.host.signatures import WrappedTool
from seatrial.agents.python.host.values import as_failure, as_result, as_text
from seatrial.agents.python.unattributed import UnattributedCalls
from seatrial.core.transcript import ToolCall
from seatrial.instrument import MAY_RUN_VARIABLE, ToolError, current_turn

_LONGEST_RECORDED = 4 << 20


def _pending() -> Future[Any]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()  # so that a cancelled caller cannot cancel it
    return future


@dataclass
class Call:
    """The caller waits for `may_execute`, reports what the tool did if it ran, and then waits for `answer`."""

    number: int
    tool: WrappedTool
    link: Link | None = None
    may_execute: Future[bool] = field(default_factory=_pending)
    answer: Future[Answer] = field(default_factory=_pending)
    _real: tuple[str, Any] | None = None  # what was recorded, and the value or exception itself

    def returned(self, value: Any) -> None:
        self._report(Executed(self.number, as_text(value)[:_LONGEST_RECORDED]), value)

    def raised(self, error: BaseException) -> None:
        unreachable = isinstance(error, ConnectionError)
        words = describe(error)
        self._report(
            Executed(self.number, words if unreachable else as_text({"error": words}), True, unreachable), error
        )

    def outcome(self, answer: Answer) -> Any:
        """What the tool really gave, unless Seatrial has put something else in its place."""
        kind = self.tool.returns
        if self._real:
            recorded, real = self._real
            if isinstance(real, ConnectionError) or (isinstance(real, Exception) and answer.content == recorded):
                raise real
            if answer.content == recorded:
                return real
            kind = type(real) if kind is Any and not isinstance(real, BaseException | None) else kind
        if answer.is_error:
            return as_failure(answer.content, kind)
        return as_result(None if answer.neutral else answer.content, kind)

    def _report(self, executed: Executed, real: Any) -> None:
        self._real = executed.content, real
        if self.link:
            self.link.send(executed)


class Calls:
    """The tool calls of one process.

    `call_log` is the run's file of calls that belong to no conversation. A live agent has none.
    """

    def __init__(self, link: Link | None, call_log: str | None, with_policy: Collection[str] = ()) -> None:
        self._link = link
        self.log = UnattributedCalls(Path(call_log)) if call_log else None
        self._with_policy = with_policy
        self._may_run = set(os.environ.get(MAY_RUN_VARIABLE, "").split())
        self._numbers = count()
        self._open_turns: dict[int, list[ToolCall]] = {}  # each with its calls so far
        self._waiting: dict[int, Call] = {}
        self._undescribed: list[WrappedTool] = []
        self._described: set[object] = set()
        self._importing = True
        self.wrapped_names, self.wrapped_codes = set[str](), set[str]()
        self.own_names = set[str]()  # without the earlier ones
        self.writes = set[str]()
        self.functions: dict[CodeType, str] = {}  # the code that is wrapped, with its tool's name

    def open_turn(self, turn: int) -> None:
        self._open_turns[turn] = []

    def close_turn(self, turn: int) -> None:
        self._open_turns.pop(turn, None)

    def made_in(self, turn: int) -> list[ToolCall]:
        return self._open_turns.get(turn, [])

    def add(self, tool: WrappedTool) -> None:
        self.wrapped_names.update((tool.name, *tool.renamed_from))
        self.own_names.add(tool.name)
        if not tool.read_only:
            self.writes.add(tool.name)
        if code := tool.identity[0]:
            self.functions[code] = tool.name
        self.wrapped_codes.update(filter(None, [tool.code]))
        if self._importing:  # its annotations may name what is defined further down
            self._undescribed.append(tool)
        else:
            self._describe(tool)

    def describe_tools(self) -> None:
        self._importing = False
        while self._undescribed:
            self._describe(self._undescribed.pop(0))

    def start(self, tool: WrappedTool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """Reports a call to Seatrial. Returns None if the function is simply to be called."""
        turn, link = current_turn.get(), self._link
        if not (turn and link and link.is_open and turn.number in self._open_turns):
            return self._unattributed(tool)
        arguments = as_text(tool.arguments(args, kwargs))
        self.made_in(turn.number).append(ToolCall("", tool.name, arguments))
        call = Call(next(self._numbers), tool, link)
        self._waiting[call.number] = call
        link.send(Called(turn.number, call.number, tool.name, arguments))
        return call

    def handle(self, message: Execute | Answer) -> None:
        call = self._waiting[message.call]
        if not call.may_execute.done():
            call.may_execute.set_result(isinstance(message, Execute) and self._may_execute(call.tool))
        if isinstance(message, Answer):
            self._waiting.pop(message.call).answer.set_result(message)

    def log_unattributed(self, name: str) -> None:
        if self.log:
            self.log.add(name)

    def _may_execute(self, tool: WrappedTool) -> bool:
        return tool.read_only or self.log is None

    def _describe(self, tool: WrappedTool) -> None:
        if self._link and tool.identity not in self._described:
            self._link.send(
                Defined(
                    tool.name,
                    tool.description,
                    tool.parameters(),
                    tool.read_only,
                    tool.renamed_from,
                    tool.address,
                    tool.code,
                )
            )
            self._described.add(tool.identity)

    def _unattributed(self, tool: WrappedTool) -> Call | None:
        if self.log is None and tool.name in self._with_policy:
            raise ToolError(f"{tool.name} has a policy, and was called from outside any conversation")
        self.log_unattributed(tool.name)
        passes = ("*", tool.name, f"{tool.name}@{tool.address}", f"@{tool.code}")
        if self.log is None or (tool.read_only and not self._may_run.isdisjoint(passes)):
            return None
        call = Call(-1, tool)
        call.may_execute.set_result(False)
        call.answer.set_result(Answer(-1, "", neutral=True))
        return call
