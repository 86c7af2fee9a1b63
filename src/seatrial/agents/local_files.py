"""The files behind a `model` agent that decide its behaviour: its MCP servers' code, and a local model's weights."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from seatrial.agents.python.files import IGNORED_BY_DEFAULT, TOOLING, Listing, matching, name_in, path_in
from seatrial.agents.python.snapshots import Snapshot, SnapshotStore
from seatrial.core.errors import SetupError
from seatrial.spec.agent import WEIGHTS_REVISION, AgentVersion

_CODE_ENDINGS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".go")
_ONLY_CODE = ("*", "!*/", *(f"!*{ending}" for ending in _CODE_ENDINGS), *IGNORED_BY_DEFAULT)
_SAMPLES, _SAMPLE_BYTES = 1024, 4096


def weights_digest(version: AgentVersion, root: Path) -> str | None:
    """Returns the digest of a `local` model's file or folder. To stay quick, it samples 4 MB of each file."""
    provider, _, name = str(version.model).partition("/")
    path = root / Path(name).expanduser()
    if provider != "local" or not path.exists():
        return None
    digest = hashlib.sha256()
    for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
        size = file.stat().st_size
        digest.update(str(size).encode())
        with file.open("rb") as opened:
            for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                opened.seek(start)
                digest.update(opened.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def refuse_other_weights(version: AgentVersion, root: Path) -> None:
    """Raises if the model's file is no longer the one that this version had. Weights are too large to keep."""
    recorded = WEIGHTS_REVISION.search(version.revision or "")
    if recorded and weights_digest(version, root) not in (None, recorded[1]):
        raise SetupError(
            f"Version {version.id} cannot be run: {version.model} now has other weights. "
            "Put the old ones back, and give the new ones a file name of their own."
        )


def snapshot_servers(version: AgentVersion, root: Path, store: SnapshotStore) -> Snapshot | None:
    """Keeps the project's source files and those of `files`, if an MCP server's command names a part of the project."""
    named = list(_named_code(version, root))
    if not named:
        return None
    listing = Listing(root, _ONLY_CODE)
    listing.add(root)
    for path in named:
        if path.is_file() and name_in(root, path) not in listing.files:  # an ignored folder, such as dist
            listing.add(path.parent)
            listing.add(path, force=True)
    for path in matching(root, version.files):
        listing.add(path, force=True)
    hashes = dict(sorted(store.copy_in(listing, {}).items()))
    executable = [name for name in hashes if listing.files[name].st_mode & 0o100]
    store.save(snapshot := Snapshot(hashes, ["."], "", executable, whole=True))
    return snapshot


def servers_folder(version: AgentVersion, root: Path, store: SnapshotStore, scratch: Path) -> Path:
    """Where this version's MCP servers start: in `root` while that has their code, and otherwise in a copy."""
    revision = version.snapshot_name
    if not revision.startswith("code-"):
        return root
    today = snapshot_servers(version, root, store)
    if today and today.revision() == revision:
        return root
    snapshot = store.load(revision)
    if snapshot is None or (copy := store.lay_out(snapshot, scratch)) is None:
        raise SetupError(
            f"Version {version.id} cannot be run: its MCP server's code has changed, and .seatrial/code has no copy "
            "of the old. Name a commit that has it, with --baseline git:REF."
        )
    _link_the_rest(root, copy)
    return copy


def _named_code(version: AgentVersion, root: Path) -> Iterator[Path]:
    for server in version.mcp:
        for before, word in zip(("", *server.command), server.command, strict=False):
            module = word.replace(".", "/")
            names = [f"{top}{module}{end}" for top in ("", "src/") for end in (".py", "")] if before == "-m" else [word]
            for path in (path_in(root, name) for name in names if len(name) < 255 and not name.startswith("-")):
                is_code = before == "-m" or path.suffix in _CODE_ENDINGS
                if is_code and path.is_relative_to(root) and not TOOLING.search(name_in(root, path)) and path.exists():
                    yield path


def _link_the_rest(today: Path, copy: Path) -> None:
    """Gives the copy today's data and installed packages."""
    for path in today.iterdir():
        place = copy / path.name
        if place.is_dir() and path.is_dir():
            _link_the_rest(path, place)
        elif not place.exists() and path.name != "__pycache__":
            place.symlink_to(path)
