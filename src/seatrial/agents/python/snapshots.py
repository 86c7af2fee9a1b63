"""Keeps the files of every version of a Python agent, each content once, and lays a version out again."""

import hashlib
import mmap
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import msgspec

from seatrial.agents.python.files import REPORT_ENDINGS, Listing, is_private_key, is_report, path_in
from seatrial.core.errors import InputError, SetupError
from seatrial.core.ids import digest
from seatrial.core.redaction import credentials_in
from seatrial.store.database import FOLDER
from seatrial.system import make_private_folder, written_whole

T = TypeVar("T")
# What the agent was seen to do with a file: write it and never read it, or write it at all.
Use = Literal["outputs", "written"]

_EMPTY = hashlib.sha256().hexdigest()
_REPORT, _KEY = "report", "key"  # in the index, where a file of the version has its hash
_SETTLED_NS = 2_000_000_000  # a file that is younger could change again without getting a new time stamp
_SHORTEST_CREDENTIAL = 12
_MASK = re.compile(rb"\[seatrial: the secret in (\w+)\]")


class Snapshot(msgspec.Struct):
    """The files of one version. Every name is a path from the project's folder."""

    hashes: dict[str, str]
    import_folders: list[str]
    entry_file: str
    executable: list[str] = []
    suite_files: list[str] = []
    whole: bool = False  # Seatrial 0.1 kept code and prompts only, and read other files from the work tree

    def revision(self) -> str:
        # An empty report is what `> report.json` has made so far.
        counted = {n: each for n, each in self.hashes.items() if each != _EMPTY or not n.endswith(REPORT_ENDINGS)}
        return f"code-{digest(counted)[:16]}"


class SnapshotStore:
    """The folder `.seatrial/code` of a project. A secret that a file holds is kept as its variable's name."""

    def __init__(self, root: Path, secrets_env: Collection[str] = ()) -> None:
        self.root = root.resolve()
        self._folder = self.root / FOLDER / "code"
        credentials = {name for name, value in credentials_in(os.environ) if len(value) >= _SHORTEST_CREDENTIAL}
        self._secrets = {
            name: os.fsencode(value.strip())
            for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1]))
            if name in credentials or (name in secrets_env and value.strip())
        }

    def copy_in(self, listing: Listing, places: Mapping[str, Path]) -> dict[str, str]:
        """Keeps the listed files, and returns their hashes. `places` has those that are not where their name says.

        Reports and private keys, which only their content shows, move to `listing.ignored` and `listing.credentials`.
        """
        is_own = listing.root == self.root
        index_name = f"index-{digest(sorted(self._secrets))}"
        known = self.recall(index_name, dict[str, tuple[int, int, int, str]]) or {} if is_own else {}
        copies = set(os.listdir(self._folder)) if self._folder.is_dir() else set()  # noqa: PTH208
        hashes, index, settled = {}, {}, time.time_ns() - _SETTLED_NS
        for name, status in listing.files.items():
            stamp, forced = (status.st_size, status.st_mtime_ns, status.st_ctime_ns), name in listing.forced
            found = entry[3] if (entry := known.get(name)) and entry[:3] == stamp else ""
            if not (found in copies or found == _KEY or (found == _REPORT and not forced)):
                found = self._copy(name, places.get(name) or path_in(listing.root, name), forced)
            if max(stamp[1:]) < settled and not (forced and name.endswith(REPORT_ENDINGS)):
                index[name] = (*stamp, found)
            if found in (_REPORT, _KEY):
                (listing.ignored if found == _REPORT else listing.credentials).add(name)
            elif found:
                hashes[name] = found
        if is_own and index != known:
            self.remember(index_name, index)
        return hashes

    def keep(self, content: bytes) -> str:
        """Keeps a text that was made from kept files, and returns its hash."""
        if not (self._folder / (file_hash := hashlib.sha256(content).hexdigest())).exists():
            self._write(f"{file_hash}.masked" if _MASK.search(content) else file_hash, content)
        return file_hash

    def save(self, snapshot: Snapshot) -> None:
        if self.load(snapshot.revision()) != snapshot:
            self.remember(snapshot.revision(), snapshot)

    def load(self, revision: str) -> Snapshot | None:
        return self.recall(revision, Snapshot)

    def saved_at(self, revision: str) -> float:
        return (self._folder / revision).stat().st_mtime

    def content(self, file_hash: str) -> Path:
        """The kept copy, in which each secret is masked."""
        masked = self._folder / f"{file_hash}.masked"
        return masked if masked.exists() else self._folder / file_hash

    def lay_out(self, snapshot: Snapshot, scratch: Path) -> Path | None:
        """Writes the files under `scratch`, and returns the project's folder there. None if a copy is damaged."""
        # Deep enough for the files that lie outside the project's folder.
        depth = max(name.split("/").count("..") for name in (*snapshot.hashes, *snapshot.import_folders))
        root = scratch.joinpath(*(*("_",) * depth, *self.root.parts[1:])[-depth - 1 :])
        paths = {name: path_in(root, name) for name in snapshot.hashes}
        for folder in {root, *(path.parent for path in paths.values())}:
            folder.mkdir(parents=True, exist_ok=True)
        for name, file_hash in snapshot.hashes.items():
            if (copy := self.content(file_hash)).suffix:
                paths[name].write_bytes(_MASK.sub(_unmasked, copy.read_bytes()))
            elif hash_of(copy) == file_hash:
                shutil.copyfile(copy, paths[name])
            else:
                copy.unlink(missing_ok=True)  # so that it is made again if the file turns up
                return None
        for name in snapshot.executable:
            paths[name].chmod(paths[name].stat().st_mode | stat.S_IXUSR)
        return root

    def noted(self, use: Use) -> set[str]:
        with suppress(OSError):
            return set((self._folder / use).read_text("utf-8").splitlines())
        return set()

    def note(self, use: Use, name: str) -> None:
        with suppress(OSError), (self._folder / use).open("a", encoding="utf-8") as file:
            file.write(f"{name}\n")

    def forget_output(self, name: str) -> None:
        self._write("outputs", "".join(f"{each}\n" for each in self.noted("outputs") - {name}).encode())

    def recall(self, name: str, kind: type[T]) -> T | None:
        with suppress(OSError, ValueError):
            return msgspec.json.decode((self._folder / name).read_bytes(), type=kind)
        return None

    def remember(self, name: str, value: Any) -> None:
        self._write(name, msgspec.json.encode(value))

    def _copy(self, name: str, path: Path, forced: bool) -> str:
        """Returns the file's hash, or what it is in place of one, or nothing if it has gone meanwhile."""
        try:
            with _mapped(path) as content:
                if is_private_key(name, content):
                    return _KEY
                if not forced and is_report(name, content):
                    return _REPORT
                file_hash = hashlib.sha256(content).hexdigest()
                if held := {variable: value for variable, value in self._secrets.items() if content.find(value) >= 0}:
                    self._write(f"{file_hash}.masked", _masked(bytes(content), held))
                    self._write(file_hash, b"")
                elif not (self._folder / file_hash).exists():
                    self._write(file_hash, content)
                return file_hash
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise InputError(f"{name} cannot be read ({error.strerror}). List it under agent.ignore.") from None

    def _write(self, name: str, content: bytes) -> None:
        try:
            make_private_folder(self._folder)
            with written_whole(self._folder / name) as draft:
                draft.write_bytes(content)
        except OSError as error:
            raise SetupError(f"The agent's files cannot be kept in {self._folder}: {error.strerror}.") from None


def hash_of(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def holds_private_key(path: Path) -> bool:
    with suppress(OSError), _mapped(path) as content:
        return is_private_key(path.name, content)
    return False


@contextmanager
def _mapped(path: Path) -> Iterator[bytes]:
    """A file's bytes. A large one is not read into memory."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size < 1 << 24:
            yield file.read()
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield cast(bytes, content)


def _masked(content: bytes, secrets: dict[str, bytes]) -> bytes:
    variables = {value: name for name, value in secrets.items()}
    values = re.compile(b"|".join(map(re.escape, variables)))
    return values.sub(lambda found: f"[seatrial: the secret in {variables[found[0]]}]".encode(), content)


def _unmasked(mask: re.Match[bytes]) -> bytes:
    if not (value := os.environ.get(variable := mask[1].decode(), "").strip()):
        raise SetupError(f"A file of an earlier version holds the secret in {variable}. Set that variable.")
    return os.fsencode(value)
