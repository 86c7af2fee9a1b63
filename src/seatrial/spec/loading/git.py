"""A project as it stood at a git revision."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from seatrial.core.errors import InputError


def git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    variables = os.environ | {"GIT_INDEX_FILE": str(index)} if index else None
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=variables, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("git is not installed") from None
    if done.returncode:
        raise InputError(os.fsdecode(done.stderr).strip().removeprefix("fatal: ") or "git knows no such commit")
    return os.fsdecode(done.stdout).removesuffix("\n")


def check_out(folder: Path, ref: str, scratch: Path) -> Path:
    """Writes the repository at `ref` under `scratch`, and returns the counterpart of `folder` there.

    The user's own index and work tree are not touched.
    """
    try:
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        commit = git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        # Unlike `git archive`, this keeps files marked export-ignore, as tests often are.
        git(top, "-c", "core.sparseCheckout=false", "read-tree", commit, index=scratch / "index")
        git(top, "checkout-index", "--all", f"--prefix={scratch / 'tree'}/", index=scratch / "index")
    except InputError as error:
        hint = " (in CI, fetch it first)" if "no such commit" in str(error) else ""
        raise InputError(f"git:{ref}: {error}{hint}") from None
    return scratch / "tree" / folder.resolve().relative_to(top.resolve())


def within_checkout(folder: Path, scratch: Path) -> Callable[[Path], Path]:
    """An absolute path or link into the work tree would give the checked-out project today's file."""
    top, tree = Path(git(folder, "rev-parse", "--show-toplevel")).resolve(), (scratch / "tree").resolve()

    def locate(path: Path) -> Path:
        real = Path(os.path.realpath(path))
        return tree / real.relative_to(top) if real.is_relative_to(top) and not real.is_relative_to(tree) else path

    return locate
