"""One store, and a measured way into it through each door."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import httpx
from mock_model import RunningMock
from processes import SEATRIAL, Measured, measure, user_environment

_PYTHON = """\
import asyncio, seatrial
async def main():
{}
asyncio.run(main())
"""


class Bench(ExitStack):
    def __init__(self, home: Path, replies: Path, mock: RunningMock) -> None:
        super().__init__()
        home.mkdir()
        self.folder = self._home = home
        self.mock = mock
        self._replies = replies
        self._variables = {
            "OPENAI_BASE_URL": mock.url,
            "OPENAI_API_KEY": "sk-benchmark-key",
            "SEATRIAL_DATABASE_URL": f"sqlite:///{home / 'store.db'}",
        }

    def for_size(self, size: int) -> Self:
        self.folder = self._home / str(size)
        self.folder.mkdir()
        return self

    def model_that_says(self, **message: object) -> str:
        name = uuid4().hex
        (self._replies / f"{name}.json").write_text(json.dumps(message))
        return f"openai/says-{name}"

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text, "utf-8")
        return name

    def project(self, agent: dict[str, Any], file: str = "seatrial.yaml", **sections: object) -> None:
        self.write(file, json.dumps({"name": f"size-{self.folder.name}", "agent": agent} | sections))

    def cli(self, *arguments: str, code: int = 0) -> Measured:
        return self._process([SEATRIAL, *arguments], code)

    def python(self, script: str, *, with_project: bool = True) -> Measured:
        if with_project:
            script = f"with seatrial.open_project() as project:\n{textwrap.indent(script, '    ')}"
        return self._process([sys.executable, "-c", _PYTHON.format(textwrap.indent(script, "    "))], 0)

    def _process(self, command: list[str], code: int) -> Measured:
        ran = measure(command, self.folder, self._variables)
        assert ran.code == code, f"{command} ended with {ran.code}:\n{ran.out[-2000:]}{ran.err[-2000:]}"
        return ran

    @cached_property
    def server(self) -> "Server":
        log = self._home / "server.log"
        process = subprocess.Popen(
            [SEATRIAL, "serve", "--port", "0"],
            cwd=self._home,
            env=user_environment() | self._variables,
            stdout=subprocess.PIPE,
            stderr=self.enter_context(log.open("w")),
            text=True,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        assert process.stdout
        key, address = (process.stdout.readline().split()[-1] for _ in range(2))
        client = httpx.Client(base_url=address, headers={"X-API-Key": key}, timeout=600, trust_env=False)
        return Server(process.pid, self.enter_context(client), key, log)


class Server:
    def __init__(self, pid: int, client: httpx.Client, key: str, log: Path) -> None:
        self._log = log
        self._pid = pid
        self._client = client
        token = re.search(r'name="csrf_token" value="(\w+)"', client.get("/ui/sign-in").text)
        assert token
        client.post("/ui/sign-in", data={"csrf_token": token[1], "key": key})
        # So that no row pays for starting the worker, or the process that validates large bodies.
        agent = self.new_agent({"model": "openai/mock-0"})
        test = {"name": "warm", "conversation": ["Hello."], "expected_outputs": {"contains": ["Friday"]}}
        self.send("POST", f"{agent}/regression-tests", test)
        self.send("POST", f"{agent}/regression-tests/run-all")
        self.send("PUT", f"{agent}/suite", [0] * 20_000, 400)

    def send(self, method: str, path: str, body: object = None, status: int | None = None) -> str:
        """A path is under the API, unless it is the web UI's."""
        answer = self._client.request(method, path if path.startswith("/ui") else f"/api/v1{path}", json=body)
        expected = (status,) if status else (200, 201)
        assert answer.status_code in expected, f"{path}: {answer.text[:2000]}\n{self._log.read_text()[-4000:]}"
        return answer.text

    def data(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.send(method, path, body))

    def new_agent(self, version: dict[str, Any]) -> str:
        return f"/agents/{self.data('POST', '/agents', {'name': 'bench'} | version)['id']}"

    def request(self, method: str, path: str, body: object = None, status: int | None = None) -> Measured:
        return self.during(lambda: self.send(method, path, body, status))

    def during(self, work: Callable[[], str]) -> Measured:
        for process in _family(self._pid):
            with suppress(OSError):
                (process / "clear_refs").write_text("5")  # forgets the peak memory so far
        cpu_before, started = _usage(self._pid)[0], time.perf_counter()
        out = work()
        seconds = time.perf_counter() - started
        cpu, megabytes = _usage(self._pid)
        return Measured(seconds, cpu - cpu_before, megabytes, 0, out)


def _family(pid: int) -> Iterator[Path]:
    process = Path("/proc", str(pid))
    yield process
    for children in process.glob("task/*/children"):
        with suppress(OSError):  # it has just ended
            for child in children.read_text().split():
                yield from _family(int(child))


def _usage(pid: int) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a process and its descendants, each summed."""
    ticks = kilobytes = 0
    for process in _family(pid):
        with suppress(OSError):
            ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
            kilobytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())))
    return ticks / os.sysconf("SC_CLK_TCK"), kilobytes / 1024
