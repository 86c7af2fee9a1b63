"""Seatrial's end of the process in which an agent runs."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from seatrial.agents.python import channel
from seatrial.agents.secrets import ScrubbedStderr
from seatrial.core.errors import SetupError
from seatrial.core.redaction import SECRETS_VARIABLE, Redactor
from seatrial.instrument import CANARY_VARIABLE, MAY_RUN_VARIABLE, RUN_VARIABLE, WRAPPER_VARIABLE

_LEAST_SECONDS_TO_IMPORT = 60.0
_SECONDS_TO_ANSWER = 3.0
_SECONDS_TO_LEAVE = 2.0
_WRAPPER = "seatrial.agents.python.host.wrapping:wrapped"
_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(channel.FromHost)


def run_variables(call_log: Path, canary: str, may_run: Collection[str] | None) -> dict[str, str]:
    """The variables that put a process, and its children, into a run. With None, every read may really run."""
    return {
        RUN_VARIABLE: str(call_log),
        CANARY_VARIABLE: canary,
        MAY_RUN_VARIABLE: " ".join(["*"] if may_run is None else may_run),
    }


class AgentProcess:
    """Starts and ends one process. It gives each message from there to `handle`, and at last None."""

    def __init__(
        self, handle: Callable[["AgentProcess", channel.FromHost | None], None], redactor: Redactor | None = None
    ) -> None:
        self._redactor = redactor or Redactor()
        if redactor is None:
            self._redactor.add_environment(os.environ)
        self.ended: str | None = None  # why it can no longer be used
        self.ready = channel.Ready("it has not started")
        self._handle = handle
        self._ready: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._pong = asyncio.Event()

    async def start(
        self, start: channel.Start, folder: Path, variables: Mapping[str, str], timeout_s: float, *, quiet: bool = False
    ) -> None:
        """Imports the agent. `variables` are added to Seatrial's own, and `quiet` drops what the agent prints."""
        seconds = max(timeout_s, _LEAST_SECONDS_TO_IMPORT)
        # A relative entry would mean something else in the agent's folder.
        entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        own = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, entries)), WRAPPER_VARIABLE: _WRAPPER}
        own[SECRETS_VARIABLE] = " ".join(self._redactor.secret_variables)
        self._stderr = ScrubbedStderr(self._redactor)
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "seatrial.agents.python.host"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL if quiet else self._stderr.file,
            cwd=folder,
            env={**os.environ, **variables, **own},
            limit=channel.LONGEST_LINE,
            start_new_session=True,  # so that its children can be ended with it, and Ctrl-C is ours alone
        )
        self._listener = asyncio.create_task(self._listen())
        self.send(start)
        try:
            problem = await asyncio.wait_for(self._ready, seconds)
        except TimeoutError:
            problem = f"importing it took more than {seconds:g} s"
        except asyncio.CancelledError:
            await self.end("the run was stopped")
            raise
        if problem:
            await self.end(problem)
            what = ", ".join(start.fixtures[:5]) or f"The agent {start.entry}"
            raise SetupError(f"{what} cannot be loaded: {self._redactor.scrub(problem)}")

    def send(self, message: channel.ToHost) -> None:
        if not self.ended and (pipe := self._process.stdin) and not pipe.is_closing():
            pipe.write(msgspec.json.encode(message) + b"\n")

    async def end_if_stuck(self) -> None:
        self._pong.clear()
        self.send(channel.Ping())
        try:
            await asyncio.wait_for(self._pong.wait(), _SECONDS_TO_ANSWER)
        except TimeoutError:
            await self.end("the agent blocked its event loop, so its process was restarted")

    async def close(self) -> None:
        self.send(channel.Stop())
        try:
            await asyncio.wait([self._listener], timeout=_SECONDS_TO_LEAVE)
        finally:
            await self.end("the agent's process was closed")

    async def end(self, why: str) -> None:
        if not self._listener.done():
            self.ended = self.ended or why
            self._kill()
            await asyncio.wait([self._listener], timeout=_SECONDS_TO_LEAVE)

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    async def _listen(self) -> None:
        output, process = self._process.stdout, self._process
        assert output and process.stdin
        try:
            await output.readuntil(channel.GREETING)
            while True:
                self._receive(_DECODER.decode(await output.readuntil(b"\n")))
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        except (asyncio.LimitOverrunError, msgspec.MsgspecError):
            self.ended = "the agent's process sent something too large or unreadable"
        finally:
            self._kill()
            process.stdin.close()
            code = await process.wait()
            self._stderr.close()
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            self.ended = self.ended or f"the agent's process ended with {how}"
            self._receive(channel.Ready(self.ended))
            self._receive(channel.Pong())
            self._handle(self, None)

    def _receive(self, message: channel.FromHost) -> None:
        if isinstance(message, channel.Ready):
            if not self._ready.done():
                self.ready = message
                self._ready.set_result(message.problem)
        elif isinstance(message, channel.Pong):
            self._pong.set()
        else:
            self._handle(self, message)
