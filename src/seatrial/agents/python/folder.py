"""The folder in which a version of a Python agent runs, and the guard that holds it to its own files."""

import os
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from seatrial.agents.python.capture import Capture, find_in_history, list_project, surroundings
from seatrial.agents.python.channel import Opened
from seatrial.agents.python.files import CREDENTIAL, TOOLING, matching, name_in, names_above, path_in
from seatrial.agents.python.snapshots import Snapshot, SnapshotStore, hash_of, holds_private_key
from seatrial.core.errors import SetupError
from seatrial.spec.agent import AgentVersion

_SHARE = "If all versions are to read it as it is today, list it under agent.shared_files."


class AgentFolder:
    """The project's own folder while that holds the version's files, and otherwise a copy of its snapshot.

    A baseline, which gives the `candidate` and its folder, always gets a copy. Credentials and shared files are
    linked into a copy. `origin` is the folder that the version was read from.
    """

    def __init__(
        self,
        version: AgentVersion,
        origin: Path,
        candidate: tuple[AgentVersion, Path] | None,
        scratch: Path,
        *,
        live: bool,
    ) -> None:
        self._version, self._origin, self._scratch, self._live = version, origin.resolve(), scratch.resolve(), live
        self._store = store = SnapshotStore(candidate[1] if candidate else origin, version.secrets_env)
        self._home = self.root = store.root
        self._revision = version.snapshot_name
        if not self._revision.startswith("code-"):  # a version that was not read from a project file
            self._revision = Capture(version, self._home, None, store).snapshot().revision()
        self.snapshot = store.load(self._revision) or self._from_history()
        self._outputs, self._written = store.noted("outputs"), store.noted("written")
        self._today = list_project(version, self._home, [*self.snapshot.suite_files, *self._outputs])
        patterns = [*version.shared_files, *(candidate[0].shared_files if candidate else ())]
        self._shared = {name_in(self._home, path) for path in matching(self._home, patterns)}
        self._read, self._made, self._began = set[Path](), set[Path](), time.time()
        self._stamps = self._present_stamps()
        if candidate or not self._is_unchanged():
            self.move_to_copy()

    def was_edited(self) -> bool:
        """Whether the project's folder, in which the agent runs, has been edited since it started."""
        if self.root != self._home:
            return False
        return any(name not in self._written for name, _ in self._stamps.items() - self._present_stamps().items())

    def move_to_copy(self) -> None:
        snapshot = self.snapshot
        if self._live:  # a live agent goes on with its state
            kept = {name: each for name, each in snapshot.hashes.items() if name not in self._written}
            snapshot = msgspec.structs.replace(snapshot, hashes=kept, executable=[*kept.keys() & snapshot.executable])
        root = self._store.lay_out(snapshot, self._scratch) or self._store.lay_out(self._from_history(), self._scratch)
        if root is None:
            raise self._gone()
        self.root, today = root, self._today
        linked = self._shared | (self._outputs | self._written if self._live else set())
        if self._live or not snapshot.whole:
            linked |= today.ignored | self._outputs
        if not snapshot.whole:
            linked |= {name for name in today.files if not name.endswith(".py")}
        if self._origin != self._home:
            self._link(self._origin, list_project(self._version, self._origin, ()).credentials)
        self._store.copy_in(today, {})  # which finds the private keys
        self._link(self._home, linked | today.credentials)
        # The agent may expect the folder of its log to be there.
        folders = [name for name in today.ignored if path_in(self._home, name).is_dir()]
        for name in [*folders, *(str(Path(name).parent) for name in self._outputs)]:
            with suppress(OSError):
                if (folder := path_in(root, name)).is_relative_to(self._scratch):
                    folder.mkdir(parents=True, exist_ok=True)

    def check_open(self, opened: Opened) -> str | None:
        """Notes a file that the agent has opened. Returns why the run cannot be trusted now, if it cannot."""
        path = Path(opened.path)
        name = name_in(self.root if path.is_relative_to(self._scratch) else self._home, path)
        if opened.reads and opened.exists and path not in self._made:
            self._read.add(path)
            if problem := None if self._live else self._read_problem(path, name, opened.module):
                return problem
        elif opened.writes:
            self._made.add(path)
        elif not opened.exists and not self._live and path.is_relative_to(self._scratch) and self._is_left_out(name):
            return f"An earlier version of the agent opens {name}, which is not among its files. {_SHARE}"
        if opened.writes and (name in self.snapshot.hashes or not name.startswith("../")):
            self._note_write(name, is_output=path not in self._read)
        return None

    def _read_problem(self, path: Path, name: str, module: str | None) -> str | None:
        real, hashes = path.resolve(), self.snapshot.hashes
        if real.is_relative_to(self._scratch) or (self.root == self._home and name in hashes):
            return None
        is_near = path.is_relative_to(self._scratch) or any(map(real.is_relative_to, self._surroundings))
        if not (module or is_near or name in hashes) or self._is_common(name, path):
            return None
        if self.root != self._home:
            return self._work_tree_read_problem(real, name)
        if name in self._outputs:
            if not self._today.is_ignored(name):  # what it wrote earlier decides what it does now
                self._store.forget_output(name)
            return None
        with suppress(OSError):
            if real in self._real_paths or real.stat().st_mtime >= self._began:  # its child has made it
                return None
        if name.startswith("../") and not self._today.is_ignored(name):
            why = "lies outside the project and is not used when the agent is imported"
        else:
            why = "is ignored, or is a test or a report"
        return (
            f"The agent opens {name}, which {why}, so a change to it would not make a new version. "
            f"List it under agent.files. {_SHARE}"
        )

    def _work_tree_read_problem(self, real: Path, name: str) -> str | None:
        hashes = self.snapshot.hashes
        own = {hashes.get(name), hashes.get(name_in(self._home, real)), hashes.get(name_in(self._origin, real))}
        if any(own) and hash_of(real) in own:
            return None
        if self.snapshot.whole or any(own) or real.suffix == ".py":
            return (
                f"An earlier version of the agent reads {real} from today's work tree, so its own code cannot be run. "
                "Its code must find its files by relative paths, and must itself have had this one."
            )
        if name in self._outputs or real.stat().st_mtime <= self._store.saved_at(self._revision):
            return None
        return (
            f"Version {self._version.id} was stored without {name}, which it reads and which has changed since. "
            f"Name the baseline as git:REF, or put the file back. {_SHARE}"
        )

    def _is_common(self, name: str, path: Path) -> bool:
        """Whether the file is no part of any version, and open to all of them."""
        if TOOLING.search(name) or CREDENTIAL.search(name) or not self._shared.isdisjoint(names_above(name)):
            return True
        return holds_private_key(path)

    def _is_left_out(self, name: str) -> bool:
        """Whether the work tree has this file, and git or the snapshot would not have had it then either."""
        left_out = name.startswith("../") or self._today.is_ignored(name) or name in self.snapshot.suite_files
        return left_out and name not in self._outputs and not TOOLING.search(name) and (self._home / name).is_file()

    def _note_write(self, name: str, *, is_output: bool) -> None:
        if name not in self._written:
            self._written.add(name)
            self._store.note("written", name)
        if is_output and name not in self._outputs and self.root == self._home:
            self._outputs.add(name)
            self._store.note("outputs", name)

    @cached_property
    def _surroundings(self) -> set[Path]:
        return {surroundings(self._home), self._origin}

    @cached_property
    def _real_paths(self) -> set[Path]:
        return {(self._home / name).resolve() for name in self.snapshot.hashes}

    def _is_unchanged(self) -> bool:
        hashes, today = self.snapshot.hashes, self._today
        for name in hashes.keys() - today.files.keys():
            today.add(path_in(self._home, name), force=True)
        present = self._store.copy_in(today, {})
        state = self._outputs | self._written
        if self.snapshot.whole and any(today.files[name].st_size for name in present.keys() - hashes.keys() - state):
            return False
        return all(
            present.get(name) == file_hash
            for name, file_hash in hashes.items()
            if name not in (state if self._live else self._outputs)
        )

    def _present_stamps(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        for name in self.snapshot.hashes if self._live else ():
            with suppress(OSError):
                status = os.stat(f"{self._home}/{name}")  # noqa: PTH116
                stamps[name] = status.st_mtime_ns, status.st_size
        return stamps

    def _link(self, source: Path, names: set[str]) -> None:
        for name in sorted(names):
            link, original = path_in(self.root, name), path_in(source, name)
            if not (link.is_relative_to(self._scratch) and original.exists()):
                continue
            if link.is_dir() and not link.is_symlink() and original.is_dir():
                self._link(source, {f"{name}/{each.name}" for each in original.iterdir() if each.suffix != ".py"})
            with suppress(OSError):  # the version has a file of its own there
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(original)

    def _from_history(self) -> Snapshot:
        if snapshot := find_in_history(self._version, self._revision, self._store):
            return snapshot
        raise self._gone()

    def _gone(self) -> SetupError:
        return SetupError(
            f"The code of version {self._version.id} cannot be run: the files have changed, and {self._revision} is "
            "neither in .seatrial/code nor in a recent commit. Name the baseline as a project file or git:REF."
        )
