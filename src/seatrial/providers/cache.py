"""Files that can be made again, kept in the user's cache folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("SEATRIAL_CACHE_DIR") or user_cache_path("seatrial", appauthor=False))


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A place to write that becomes `path` on success, so that nobody ever reads half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
