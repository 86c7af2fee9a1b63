"""Lists the files that make up a version of a Python agent, and those that are left out."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from seatrial.core.errors import InputError
from seatrial.spec.loading.files import DATA_ENDINGS, read_document
from seatrial.spec.loading.git import git
from seatrial.spec.project import PROJECT_FILE
from seatrial.spec.redteam import FINDS_FILE

MOST_FILES = 50_000
LARGEST_SNAPSHOT_MB = 2_000
_MOST_ENTRIES_CHECKED = 200

IGNORED_BY_DEFAULT = (
    ".*",
    *("README*", "readme.*", "CHANGELOG*", "CONTRIBUTING*", "LICENSE*", "/docs/", "/doc/"),
    *("tests/", "test/", "test_*.py", "*_test.py", "conftest.py", "seatrial*.yaml", "seatrial*.yml"),
    *("/build/", "/dist/", "/htmlcov/", "/logs/", "/out/", "/output/", "/outputs/", "/reports/"),
    *("*.log", "*.out", "*.tmp", "*.swp", "*~", "~$*", "*-journal", "*-wal", "*-shm"),
)
REPORT_ENDINGS = (".json", ".html", ".xml", ".md", ".txt")

# Both are searched for in a name such as config/secrets.yaml.
CREDENTIAL = re.compile(
    r"(^|/)(\.env(\.[^/]*)?|\.envrc|\.(net|npm|pypi)rc|\.pgpass|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519))$"
    r"|(^|/)(\.ssh|\.aws|\.azure|\.gnupg|\.?secrets|\.?credentials)($|/(?!.*\.py$))"
    r"|\.(env|pem|key|p12|pfx|jks|keystore)$|(^|/)client_secret[^/]*\.json$"
    r"|(^|[/._-])(secrets?|credentials?|tokens?|passwords?|(api)?keys?|service.?account)"
    r"(\.(local|dev|test|staging|prod|production))?\.(json|ya?ml|toml|ini|cfg|txt)$",
    re.IGNORECASE,
)
TOOLING = re.compile(
    r"(^|/)(\.git|\.seatrial|\.venv|__pycache__|node_modules|(site|dist)-packages|[^/]*\.(egg|dist)-info)(/|$)|\.pyc$"
)
_RUN_ID = re.compile(rb"\brun\\?_[0-9a-f]{20}\b")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\\?\w?\s*[A-Za-z0-9+/]{40}")

_Gitignores = tuple[tuple[int, GitIgnoreSpec], ...]  # each with the length of its folder's path


def name_in(root: Path, path: str | Path) -> str:
    """A file's name in a snapshot: its path from the project's folder."""
    return os.path.relpath(path, root).replace(os.sep, "/")


def path_in(root: Path, name: str) -> Path:
    return Path(os.path.normpath(root / name))


def import_folders(python_path: Sequence[str]) -> list[str]:
    """Where the user's code is imported from, as paths from the project's folder."""
    return list(dict.fromkeys([*python_path, ".", "src"]))


def is_report(name: str, content: bytes) -> bool:
    """Whether this is a report of Seatrial's, under whatever name the user saved it."""
    return name.endswith(REPORT_ENDINGS) and _RUN_ID.search(content) is not None


def is_private_key(name: str, content: bytes) -> bool:
    return not name.endswith(".py") and _PRIVATE_KEY.search(content) is not None


def matching(root: Path, patterns: Iterable[str]) -> list[Path]:
    """The files and folders that these paths or globs name."""
    found = []
    for pattern in (each.replace("\\", "/") for each in patterns):
        names = [pattern] if (root / pattern).exists() else glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        found += [path_in(root, name) for name in sorted(names)]
    return found


def suite_files(project_file: Path) -> list[str]:
    """The names of the project file and of the tests, golden sets, probes and traffic that it lists."""
    root, data = project_file.parent.resolve(), read_document(project_file).data

    def paths(section: object, *keys: str) -> list[str]:
        listed = [section.get(key) for key in keys or section] if isinstance(section, dict) else []
        items = (item for each in listed for item in (each if isinstance(each, list) else [each]))
        return [item for item in items if isinstance(item, str)]

    assert isinstance(data, dict)
    patterns = [*paths(data, "tests", "traffic"), *paths(data.get("golden_sets"))]
    named = matching(root, [*patterns, *paths(data.get("red_team"), "probes")])
    files = (file for path in named for file in (path.rglob("*") if path.is_dir() else [path]))
    return sorted(
        {project_file.name, FINDS_FILE, *(name_in(root, each) for each in files if each.suffix.lower() in DATA_ENDINGS)}
    )


@dataclass
class Listing:
    """The files under a project's folder and under any others that are added, each by its name in a snapshot.

    `left_out` names files and folders that are no part of the version, although nothing ignores them.
    A checkout holds only what git tracks, so no `.gitignore` applies there.
    """

    root: Path
    ignore: Iterable[str] = ()
    left_out: Collection[str] = ()
    is_checkout: bool = False
    files: dict[str, os.stat_result] = field(default_factory=dict)
    forced: set[str] = field(default_factory=set)  # files that the user listed
    credentials: set[str] = field(default_factory=set)  # files and folders, as `ignored` is
    ignored: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._ignore = GitIgnoreSpec.from_lines([*IGNORED_BY_DEFAULT, *self.ignore])
        self._size = 0
        self._top = 0  # where, in a path, the part begins that `ignore` is matched with

    def add(self, path: Path, *, force: bool = False) -> None:
        """Adds a file, or what a folder holds. With `force`, nothing is ignored, but credentials stay out."""
        name = name_in(self.root, path)
        if path.is_dir():
            by_git = set() if force or self.is_checkout else _ignored_by_git(path)
            self._top = len(str(path)) + 1
            self._walk(str(path), "" if name == "." else f"{name}/", by_git, (), force, (os.path.realpath(path),))
        elif CREDENTIAL.search(name):
            self.credentials.add(name)
        elif path.is_file():
            self._keep(name, path.stat(), force)

    def is_ignored(self, name: str) -> bool:
        return not self.ignored.isdisjoint(names_above(name))

    def _walk(
        self,
        folder: str,
        prefix: str,
        by_git: set[str] | None,
        gitignores: _Gitignores,
        force: bool,
        above: tuple[str, ...],
    ) -> None:
        """`by_git` is what git ignores here. It is None outside a repository, where `.gitignore` files are read."""
        entries: dict[str, os.DirEntry[str]] = {}
        with suppress(OSError), os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
        if len(above) > 1 and entries.keys() & {"pyvenv.cfg", "conda-meta"}:
            return
        if len(above) > 1 and PROJECT_FILE in entries and "__init__.py" not in entries and not force:
            self.ignored.add(prefix.removesuffix("/"))  # another project
            return
        if len(above) > 1 and ".git" in entries and not force:  # a submodule
            by_git, gitignores = _ignored_by_git(Path(folder)), ()
        if by_git is None and ".gitignore" in entries:
            lines = Path(folder, ".gitignore").read_text("utf-8-sig", "replace").splitlines()
            gitignores += ((len(folder) + 1, GitIgnoreSpec.from_lines(lines)),)
        for entry in entries.values():
            name, is_folder = prefix + entry.name, entry.is_dir()
            if name.startswith("../"):  # the way may lead back into the project
                name = name_in(self.root, entry.path)
            if name == "." or TOOLING.search(entry.name):
                continue
            if CREDENTIAL.search(name) and not Path(entry.path, "__init__.py").exists():
                self.credentials.add(name)
            elif not force and self._ignores(entry.path, "/" * is_folder, by_git, gitignores):
                self.ignored.add(name)
                if is_folder:  # such as .streamlit/secrets.toml
                    self._note_credentials_in(entry.path, name)
            elif not is_folder:
                if entry.is_file():
                    self._keep(name, entry.stat(), force)
            elif name not in self.left_out and (real := os.path.realpath(entry.path)) not in above:
                self._walk(entry.path, f"{name}/", by_git, gitignores, force, (*above, real))

    def _note_credentials_in(self, folder: str, name: str) -> None:
        with suppress(OSError), os.scandir(folder) as listing:
            names = (f"{name}/{entry.name}" for entry in islice(listing, _MOST_ENTRIES_CHECKED))
            self.credentials.update(filter(CREDENTIAL.search, names))

    def _ignores(self, path: str, slash: str, by_git: set[str] | None, gitignores: _Gitignores) -> bool:
        if path in (by_git or ()) or self._ignore.match_file(path[self._top :] + slash):
            return True
        verdicts = (rules.check_file(path[start:] + slash).include for start, rules in reversed(gitignores))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _keep(self, name: str, status: os.stat_result, force: bool) -> None:
        if force:
            self.forced.add(name)
        if name in self.files or (name in self.left_out and not force):
            return
        self.files[name] = status
        self._size += status.st_size
        if len(self.files) > MOST_FILES:
            raise self._too_large(f"{MOST_FILES:,} files", dict.fromkeys(self.files, 1))
        if self._size > LARGEST_SNAPSHOT_MB << 20:
            raise self._too_large(f"{LARGEST_SNAPSHOT_MB:,} MB", {n: each.st_size for n, each in self.files.items()})

    def _too_large(self, limit: str, weights: dict[str, int]) -> InputError:
        totals = Counter[str]()
        for name, weight in weights.items():
            totals["/".join(name.split("/")[: name.count("../") + 1])] += weight
        return InputError(
            f"The agent's files are over the limit of {limit}, most of them in {totals.most_common(1)[0][0]}. "
            "List what the agent does not read under agent.ignore, and large data under agent.shared_files."
        )


def names_above(name: str) -> list[str]:
    """The name itself, and those of the folders that hold it."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _ignored_by_git(folder: Path) -> set[str] | None:
    """The paths of the files and folders that git ignores. None outside a repository, or if all is ignored."""
    try:
        names = git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    except InputError:
        return None
    return None if "./" in names else {str(folder / name) for name in names if name}
