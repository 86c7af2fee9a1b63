"""Seatrial's end of the process that runs a project's backend and its own checks."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from seatrial.agents.python import channel
from seatrial.agents.python.files import path_in
from seatrial.agents.python.process import AgentProcess, run_variables
from seatrial.core.transcript import Transcript
from seatrial.sandbox.backends import ArgumentsError, BackendError, BackendInstance
from seatrial.sandbox.environment import NEUTRAL_SUCCESS
from seatrial.sandbox.executors import ToolResult

SECONDS_TO_ANSWER = 60.0


class FixtureProcess:
    """Imports `entries` from `root`. It is started when first needed, and again if the user's code has ended it."""

    def __init__(
        self,
        entries: Sequence[str],
        root: Path,
        folders: Sequence[str],
        watch: Callable[[channel.Opened], object] = bool,
    ) -> None:
        self._start = channel.Start("", [str(path_in(root, each)) for each in folders], fixtures=list(entries))
        self._root = root
        self._watch = watch
        self._process: AgentProcess | None = None
        self._starting = asyncio.Lock()
        self._waiting: dict[int, asyncio.Future[channel.FixtureResponse]] = {}
        self.numbers = count()

    async def running(self) -> AgentProcess:
        """Returns the process, which it starts if need be. Raises `SetupError` if the code cannot be imported."""
        async with self._starting:
            if self._process is None or self._process.ended:
                process = AgentProcess(self._handle)
                # No wrapped tool really runs here, and Python must not drop `assert`.
                variables = run_variables(Path(os.devnull), "", may_run=()) | {"PYTHONOPTIMIZE": ""}
                await process.start(self._start, self._root, variables, SECONDS_TO_ANSWER)
                self._process = process
            return self._process

    async def close(self) -> None:
        if self._process:
            await self._process.close()

    async def ask(
        self, process: AgentProcess, action: channel.Action, instance: int, name: str = "", data: Any = None
    ) -> channel.FixtureResponse:
        """Sends one request. Raises `BackendError` if the user's code broke, hung or ended its process."""
        number = next(self.numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            if process.ended:
                raise BackendError("its process has ended")
            process.send(channel.FixtureRequest(number, action, instance, name, msgspec.Raw(msgspec.json.encode(data))))
            response: channel.FixtureResponse = await asyncio.wait_for(answer, SECONDS_TO_ANSWER)
        except TimeoutError:
            await process.end_if_stuck()
            raise BackendError(f"it gave no answer within {SECONDS_TO_ANSWER:g} s") from None
        finally:
            del self._waiting[number]
        if response.kind == "broken":
            raise BackendError(response.text)
        return response

    async def run_check(self, entry: str, transcript: Transcript) -> str | None:
        process, instance = await self.running(), next(self.numbers)
        try:
            return (await self.ask(process, "check", instance, entry, transcript)).text
        finally:
            process.send(channel.FixtureRequest(-1, "drop", instance))

    def _handle(self, process: AgentProcess, message: channel.FromHost | None) -> None:
        if isinstance(message, channel.Opened):
            self._watch(message)
        elif isinstance(message, channel.FixtureResponse):
            self._settle(message)
        elif message is None:
            for number in self._waiting:
                self._settle(channel.FixtureResponse(number, "broken", "its process has ended"))

    def _settle(self, response: channel.FixtureResponse) -> None:
        if (answer := self._waiting.get(response.number)) and not answer.done():
            answer.set_result(response)


@dataclass(slots=True, frozen=True)
class PythonBackend:
    entry: str
    host: FixtureProcess

    def new(self, state: Any, *, optional: bool = False) -> BackendInstance:
        return _Instance(self, state, optional)


class _Instance(BackendInstance):
    def __init__(self, backend: PythonBackend, state: Any, optional: bool) -> None:
        self._entry, self._host, self._first_state, self._optional = backend.entry, backend.host, state, optional
        self._number = next(self._host.numbers)
        self._process: AgentProcess | None = None
        self._is_there: bool | None = None  # None until it is started
        self._in_order = asyncio.Lock()

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult | None:
        response = await self._ask("call", name, arguments)
        if response is None:
            return None
        if response.kind == "absent":
            self.methods = msgspec.json.decode(response.data, type=list[str])
            return None
        if response.kind == "bad_arguments":
            raise ArgumentsError(response.text)
        if response.kind == "refused":
            return ToolResult.failure(str(response.text))
        return NEUTRAL_SUCCESS if response.text is None else ToolResult(response.text)

    async def state(self) -> Any:
        response = await self._ask("state")
        return response and msgspec.json.decode(response.data)

    def close(self) -> None:
        if self._process:
            self._process.send(channel.FixtureRequest(-1, "drop", self._number))

    async def _ask(self, action: channel.Action, name: str = "", data: Any = None) -> channel.FixtureResponse | None:
        async with self._in_order:
            process = self._process = self._process or await self._host.running()
            if self._is_there is None:
                started = await self._host.ask(process, "start", self._number, self._entry, self._first_state)
                if started.kind == "bad_arguments" and not self._optional:
                    raise BackendError(started.text)
                self._is_there = started.kind == "done"
            return await self._host.ask(process, action, self._number, name, data) if self._is_there else None
