"""Takes the snapshot of a Python agent: its project's files, and what importing it uses outside the project."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import monotonic

import msgspec

from seatrial.agents.python import channel
from seatrial.agents.python.files import (
    TOOLING,
    Listing,
    import_folders,
    matching,
    name_in,
    names_above,
    path_in,
    suite_files,
)
from seatrial.agents.python.process import AgentProcess, run_variables
from seatrial.agents.python.snapshots import Snapshot, SnapshotStore
from seatrial.core.errors import InputError, SetupError
from seatrial.core.ids import digest
from seatrial.spec.agent import AgentVersion
from seatrial.spec.loading.git import Checkout, check_out, git
from seatrial.spec.project import PROJECT_FILE
from seatrial.system import run_async_in_thread

_COMMITS_SEARCHED = 200
_SEARCH_SECONDS = 20


class _Imports(msgspec.Struct):
    """What importing the agent showed, by absolute path."""

    outside: list[str] = []  # files and packages of the user's beyond the project's folder
    folders: list[str] = []  # from which the user's modules came
    entry_file: str = ""
    state: str = ""  # a digest of the files at the time


def surroundings(root: Path) -> Path:
    """The folder in which files count as the user's work: the repository, or else the folder above the project."""
    general = (Path.home(), Path(tempfile.gettempdir()).resolve(), Path(root.anchor))
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root.parent)
    return root if top in general else top


def list_project(
    version: AgentVersion, root: Path, left_out: Iterable[str], checkout: Checkout | None = None
) -> Listing:
    """The files in the project's folder, and in any folder of `python_path` beyond it."""
    shared = (name_in(root, path) for path in matching(root, version.shared_files))
    listing = Listing(root, version.ignore, {*left_out, *shared}, is_checkout=checkout is not None)
    listing.add(root)
    for folder in _declared_folders(version, root, checkout):
        if not folder.is_relative_to(root):
            listing.add(folder)
    return listing


def _declared_folders(version: AgentVersion, root: Path, checkout: Checkout | None) -> list[Path]:
    folders = [path_in(root, each) for each in import_folders(version.python_path)]
    return [folder for folder in dict.fromkeys(map(checkout.locate if checkout else Path, folders)) if folder.is_dir()]


@dataclass
class Capture:
    """Takes the snapshot of the agent in `root`. A baseline gives the `candidate`, whose folder is the store's."""

    version: AgentVersion
    root: Path
    project_file: Path | None
    store: SnapshotStore
    candidate: AgentVersion | None = None
    checkout: Checkout | None = None

    def snapshot(self, *, may_import: bool = True) -> Snapshot:
        """Takes and saves the snapshot. The agent is imported for it, unless no file has changed since it last was."""
        imports = self._last_imports(self.candidate or self.version)
        if self.candidate is None:
            snapshot = self._snapshot_with(imports)
            if imports.state == self._state(snapshot) or not may_import:
                return self._saved(snapshot)
        elif not may_import:
            outside = [str(self._counterpart(path)) for path in imports.outside]
            return self._saved(self._snapshot_with(_Imports(outside, list(map(str, self._folders(imports))))))
        found, imported = self._import(imports)
        snapshot = self._snapshot_with(found)
        if self.candidate is None:
            found.state = self._state(snapshot) if imported else ""
            self.store.remember(self._imports_name(self.version), found)
        elif (
            found.entry_file and found.entry_file == imports.entry_file and self.version.python == self.candidate.python
        ) and self.root != self.store.root:
            raise SetupError(
                f"The baseline has no code of its own: {self.version.python} is {found.entry_file} for both sides, "
                "and new code is never compared with itself."
            )
        return self._saved(snapshot)

    @cached_property
    def _suite_files(self) -> list[str]:
        return suite_files(self.project_file) if self.project_file else []

    def _saved(self, snapshot: Snapshot) -> Snapshot:
        self.store.save(snapshot)
        return snapshot

    def _snapshot_with(self, imports: _Imports) -> Snapshot:
        version, root = self.version, self.root
        listing = list_project(version, root, [*self._suite_files, *self.store.noted("outputs")], self.checkout)
        for path in self._listed():
            listing.add(path, force=True)
        shared = {name_in(root, path) for path in matching(root, version.shared_files)}
        for path in map(Path, imports.outside):
            if shared.isdisjoint(names_above(name_in(root, path))):
                listing.add(path)
        places = {}
        if self.checkout:
            for name in [name for name in listing.files if name.startswith("../")]:
                places[new_name := self._name(path_in(root, name))] = path_in(root, name)
                listing.files[new_name] = listing.files.pop(name)
        hashes = dict(sorted(self.store.copy_in(listing, places).items()))
        folders = dict.fromkeys([*_declared_folders(version, root, self.checkout), *map(Path, imports.folders)])
        return Snapshot(
            hashes,
            import_folders=[self._name(folder) for folder in folders],
            entry_file=self._name(Path(imports.entry_file)) if imports.entry_file else "",
            executable=[name for name in hashes if listing.files[name].st_mode & stat.S_IXUSR],
            suite_files=self._suite_files,
            whole=True,
        )

    def _listed(self) -> list[Path]:
        """What `files` names. A baseline also gets what the candidate has found that it must list."""
        for pattern in self.version.files:
            if self.candidate is None and not matching(self.root, [pattern]):
                raise InputError(f"agent.files: no file matches {pattern!r}")
        found = matching(self.root, [*self.version.files, *(self.candidate.files if self.candidate else ())])
        return list(map(self.checkout.locate, found)) if self.checkout else found

    def _name(self, path: Path) -> str:
        """Returns a file's name in the snapshot. One beyond a checkout is named as from the work tree."""
        beyond = self.checkout and not path.is_relative_to(self.checkout.tree)
        return name_in(self.store.root if beyond else self.root, path)

    def _counterpart(self, path: str) -> Path:
        """The baseline's own form of a path of the candidate's, since PYTHONPATH points at the candidate's."""
        if self.checkout:
            return self.checkout.locate(Path(path))
        own = path_in(self.root, name_in(self.store.root, path))
        return own if own.exists() else Path(path)

    def _folders(self, imports: _Imports) -> list[Path]:
        declared = _declared_folders(self.version, self.root, self.checkout)
        if self.candidate is None:
            return declared
        theirs = [*imports.folders, *_own_path()]
        return [*declared, *(own for each in theirs if (own := self._counterpart(each)) != Path(each))]

    def _imports_name(self, version: AgentVersion) -> str:
        return f"imports-{digest(version.python)}"

    def _last_imports(self, version: AgentVersion) -> _Imports:
        return self.store.recall(self._imports_name(version), _Imports) or _Imports()

    def _state(self, snapshot: Snapshot) -> str:
        return digest([snapshot.revision(), self.version.python_path, str(self.root), sys.executable, _own_path()])

    def _import(self, before: _Imports) -> tuple[_Imports, bool]:
        """What the agent uses as it is imported, and whether the import got to its end."""
        module = str(self.version.python).partition(":")[0]
        folders = self._folders(before)
        opened, ready = run_async_in_thread(_watch_import(self.version, self.root, folders))
        if ready.missing:
            whose = "the baseline's own code cannot be run: it has" if self.candidate else "there is"
            raise InputError(
                f"agent.python: {whose} no module {module} beside the project file or in src. "
                "If it is in another folder, name that in agent.python_path."
            )
        outside, used, entry_file = set[Path](), dict[Path, None](), ""
        written = {each.path for each in opened if each.is_output}
        if self.candidate is None:
            self._note_outputs(opened)
        near = self.checkout.tree if self.checkout else surroundings(self.root)
        for each in opened:
            path = Path(each.path)
            folder, package = _package_of(path, each.module)
            entry_file = os.path.realpath(path) if each.module == module else entry_file
            if each.path in written or not path.is_file() or self._is_the_candidates(path, each.module):
                if each.module == module and not self.checkout and path.is_relative_to(self.store.root):
                    raise InputError(f"agent.python: the baseline's own code cannot be run: it has no module {module}.")
                continue
            used |= {folder: None} if folder else {}
            is_own = each.module or (path.is_relative_to(near) and not TOOLING.search(path.as_posix()))
            if is_own and (not path.is_relative_to(self.root) or (each.module and channel.is_library(each.path))):
                outside.add(package)
        inside = [each for each in (*folders, *map(Path, _own_path())) if each.is_relative_to(self.root)]
        found = _Imports(sorted(map(str, outside)), list(map(str, dict.fromkeys([*used, *inside]))), entry_file)
        return found, ready.problem is None

    def _note_outputs(self, opened: list[channel.Opened]) -> None:
        """Notes the files of the project that the import wrote before it read them, if it read them at all."""
        first = {each.path: each for each in reversed(opened) if each.writes or each.exists}
        made = (path for path, each in first.items() if each.is_output)
        for name in {name_in(self.root, path) for path in made} - self.store.noted("outputs"):
            if not name.startswith("../"):
                self.store.note("outputs", name)

    def _is_the_candidates(self, path: Path, module: str | None) -> bool:
        """Whether a baseline has reached a file that is not its own."""
        declared = _declared_folders(self.version, self.root, self.checkout)
        if self.candidate is None or any(map(path.is_relative_to, declared)):
            return False
        if self.checkout:
            return path.is_relative_to(self.checkout.top) and not TOOLING.search(path.as_posix())
        return path.is_relative_to(self.store.root) or (
            module is not None
            and (surroundings(self.store.root) / ".git").exists()
            and path.is_relative_to(surroundings(self.store.root))
        )


def _own_path() -> list[str]:
    """The folders of PYTHONPATH, of editable installs, and of the program that calls Seatrial."""
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *filter(os.path.isabs, sys.path)]
    folders = dict.fromkeys(os.path.realpath(entry) for entry in entries if entry and Path(entry).is_dir())
    return [folder for folder in folders if not channel.is_library(folder + os.sep)]


def _package_of(path: Path, module: str | None) -> tuple[Path | None, Path]:
    """The folder from which a module was imported, and its top package. A file that is neither stands alone."""
    parts, place = (module or "").split("."), path.parent if path.stem == "__init__" else path.with_suffix("")
    if list(place.parts[-len(parts) :]) != parts:
        return None, path
    folder = place.parents[len(parts) - 1]
    return folder, folder / parts[0] if (folder / parts[0]).is_dir() else path


async def _watch_import(
    version: AgentVersion, root: Path, folders: Sequence[Path]
) -> tuple[list[channel.Opened], channel.Ready]:
    """Imports the agent with all of its tools stubbed. A failure is left for the run to report."""
    opened: list[channel.Opened] = []
    process = AgentProcess(lambda _, heard: opened.append(heard) if isinstance(heard, channel.Opened) else None)
    start = channel.Start(str(version.python), list(map(str, folders)), last_folders=_own_path())
    start.guards = version.side_effects == "sandboxed"
    with suppress(SetupError):
        await process.start(start, root, run_variables(Path(os.devnull), "", may_run=()), version.timeout_s, quiet=True)
        await process.end("it was only imported")
    return opened, process.ready


def find_in_history(version: AgentVersion, revision: str, store: SnapshotStore) -> Snapshot | None:
    """Looks through recent commits for the files of this revision, without running any of them."""
    deadline = monotonic() + _SEARCH_SECONDS
    with suppress(InputError):
        for commit in git(store.root, "rev-list", "--all", f"--max-count={_COMMITS_SEARCHED}").split():
            with tempfile.TemporaryDirectory(prefix="seatrial-") as scratch, suppress(InputError):
                checkout = check_out(store.root, commit, Path(scratch))
                file = checkout.folder / PROJECT_FILE
                capture = Capture(version, checkout.folder, file if file.exists() else None, store, version, checkout)
                if (snapshot := capture.snapshot(may_import=False)).revision() == revision:
                    return snapshot
            if monotonic() > deadline:
                break
    return None
