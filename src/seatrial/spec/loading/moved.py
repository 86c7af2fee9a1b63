"""Finds a project in a commit that does not have its file at today's path."""

import shutil
from contextlib import suppress
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.formatting import some_of
from seatrial.spec.loading.files import YAML_ENDINGS, read_document
from seatrial.spec.loading.git import Checkout, git


def earlier_file(checkout: Checkout, name: str, ref: str) -> Path | None:
    """The commit's file for the project of this name, or None if the project is new. Raises if that is unclear."""
    files = (path for path in checkout.tree.rglob("*") if path.suffix.lower() in (*YAML_ENDINGS, ".json"))
    projects = {path.relative_to(checkout.tree): found for path in files if (found := _project_name(path))}
    removed = [path for path in projects if _project_name(checkout.top / path) is None]
    namesakes = [path for path in projects if projects[path] == name]
    possible = [path for path in namesakes if path in removed] or [*namesakes, *removed]
    if len(possible) == 1 and namesakes:
        return checkout.tree / possible[0]
    if possible:
        raise InputError(
            f"git:{ref} does not have this project file, and {some_of(sorted(map(str, possible)))} may be its earlier "
            "form. Move a project in a change that keeps its name, or name its earlier file with --baseline."
        )
    return None


def add_new_files(checkout: Checkout) -> None:
    """Gives the commit the files that only the work tree has, so that only edits to older files are compared."""
    for name in git(checkout.top, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        new, place = checkout.top / name, checkout.tree / name
        # An older link or file may be in the way. Nothing is written through it.
        is_free = place.resolve() == place and not any(each.is_file() for each in (place, *place.parents))
        if is_free and not place.exists() and (new.is_symlink() or new.exists()):
            place.parent.mkdir(parents=True, exist_ok=True)
            if new.is_dir() and not new.is_symlink():  # a submodule
                shutil.copytree(new, place, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            else:
                shutil.copy2(new, place, follow_symlinks=False)


def _project_name(path: Path) -> str | None:
    with suppress(InputError, OSError):
        data = read_document(path).data if path.is_file() and b"agent" in path.read_bytes() else None
        agent = data.get("agent") if isinstance(data, dict) else None
        if data and isinstance(agent, dict) and agent.keys() & {"model", "python", "http"} and "name" in data:
            return str(data["name"]).strip()
    return None
