"""The agent's end of the channel to Seatrial."""

import os
import select
import signal
import sys
import threading
from typing import Any

import msgspec

from seatrial.agents.python.channel import GREETING, FromHost, ToHost
from seatrial.system import take_standard_streams


class Link:
    """Takes over standard input and output. What the agent prints goes to standard error."""

    def __init__(self) -> None:
        if sys.platform != "win32":  # where pipes always block
            os.set_blocking(0, True)
            os.set_blocking(1, True)
        incoming, self._output = take_standard_streams()
        self._input = os.fdopen(incoming, "rb")
        sys.stdout = sys.stderr
        self._lock = threading.RLock()
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(ToHost)
        self._pid = os.getpid()
        self._write(b"\n" + GREETING)

    @property
    def is_open(self) -> bool:
        """Whether this process may use the channel. One that the agent forked may not."""
        return os.getpid() == self._pid

    def receive(self) -> ToHost | None:
        line = self._input.readline()
        return self._decoder.decode(line) if line.endswith(b"\n") else None

    def send(self, message: FromHost) -> None:
        if self.is_open:
            self._write(msgspec.json.encode(message) + b"\n")

    def die_with_seatrial(self) -> None:
        """Forks a watchdog that ends this process with Seatrial. A thread might never get to run."""
        if sys.platform == "win32":
            return
        # A fork that held the output open would hide this process's death.
        nothing, output = os.open(os.devnull, os.O_WRONLY), self._output
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, output, inheritable=False))
        if os.fork():
            return
        try:
            hang_up = select.poll()
            hang_up.register(self._input, select.POLLHUP)
            hang_up.poll()
        finally:
            os.killpg(0, signal.SIGKILL)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        with self._lock:
            while rest:
                rest = rest[os.write(self._output, rest) :]


def sendable(text: str) -> str:
    """Replaces lone surrogates, which Python's strings can hold and JSON cannot."""
    return text.encode(errors="replace").decode()
