"""Seatrial's end of the process that runs a project's backend and its own checks, and the snapshot of their code."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from seatrial.agents.python import channel
from seatrial.agents.python.files import Listing, name_in, path_in, suite_files
from seatrial.agents.python.process import AgentProcess, run_variables
from seatrial.agents.python.snapshots import Snapshot, SnapshotStore
from seatrial.core.errors import SetupError
from seatrial.core.ids import digest
from seatrial.core.transcript import Transcript
from seatrial.sandbox.backends import ArgumentsError, BackendError, BackendInstance
from seatrial.sandbox.environment import NEUTRAL_SUCCESS
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.agent import AgentVersion
from seatrial.spec.suite import Suite
from seatrial.system import run_async_in_thread

SECONDS_TO_ANSWER = 60.0

# Checks live among the tests, and may read a policy in the docs.
_KEPT_ALTHOUGH_IGNORED = ("!/docs/", "!tests/", "!test/", "!test_*.py", "!*_test.py", "!conftest.py")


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


def import_folders(python_path: Sequence[str]) -> list[str]:
    """Where the code is imported from, as paths from the project's folder."""
    return list(dict.fromkeys([*python_path, ".", "src"]))


def snapshot_code(suite: Suite, project_file: Path, agent: AgentVersion, home: Path) -> str:
    """Keeps the project's files in the store under `home`, and returns the suite's `code_revision`.

    That names the snapshot, and then the files that the backend and the checks were seen to use as they started.
    """
    root, store = project_file.parent.resolve(), SnapshotStore(home, agent.secrets_env)
    listing = Listing(root, _KEPT_ALTHOUGH_IGNORED, {*suite_files(project_file), *store.noted("outputs")})
    listing.add(root)
    snapshot = Snapshot(store.copy_in(listing, {}), import_folders(agent.python_path), "", whole=True)
    memo = f"used-{digest([snapshot.revision(), suite.code_entries(), snapshot.import_folders])}"
    if (used := store.recall(memo, list[str])) is None:
        used = run_async_in_thread(_files_used(suite, root, snapshot.import_folders))
        store.remember(memo, used)
    for name in used:
        listing.add(path_in(root, name), force=True)
    snapshot.hashes = dict(sorted(store.copy_in(listing, {}).items()))
    revision = f"fixtures-{digest([snapshot.hashes, snapshot.import_folders])[:16]}"
    store.remember(revision, snapshot)
    return f"{revision}+{digest({name: snapshot.hashes.get(name) for name in used})[:16]}"


async def _files_used(suite: Suite, root: Path, folders: Sequence[str]) -> list[str]:
    """Imports the code, and starts the backend once. Of the files outside the project, only modules count."""
    opened: list[channel.Opened] = []
    host = FixtureProcess(suite.code_entries(), root, folders, opened.append)
    try:
        await host.running()
        if isinstance(suite.backend, str):
            state = next((test.state for test in suite.tests if test.state is not None), None)
            with suppress(BackendError), closing(PythonBackend(suite.backend, host).new(state)) as backend:
                await backend.state()  # the run reports a failure, for each conversation that it touches
    finally:
        await host.close()
    written = {each.path for each in opened if each.writes}
    own = (each for each in opened if each.exists and (each.module or Path(each.path).is_relative_to(root)))
    return sorted({name_in(root, each.path) for each in own if each.path not in written})


def restore_code(revision: str, entries: Sequence[str], home: Path, scratch: Path) -> FixtureProcess:
    """Lays out the code of an earlier suite under `scratch`. Credentials are linked in from today's project."""
    store = SnapshotStore(home)
    snapshot = store.load(revision.partition("+")[0])
    if snapshot is None or (root := store.lay_out(snapshot, scratch)) is None:
        raise SetupError(
            "The baseline's backend and checks cannot be run, since their code is not in .seatrial/code. "
            "Name the baseline as a project file or git:REF."
        )
    today = Listing(store.root, _KEPT_ALTHOUGH_IGNORED)
    today.add(store.root)
    for name in today.credentials | today.ignored:
        with suppress(OSError):  # the snapshot has a file of its own there
            path_in(root, name).symlink_to(path_in(store.root, name))
    return FixtureProcess(entries, root, snapshot.import_folders)
