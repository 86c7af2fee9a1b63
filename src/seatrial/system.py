"""What Seatrial asks of the operating system: an event loop, private streams, and files written whole."""

import asyncio
import gc
import os
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_OLDER_COLLECTIONS = (11, 21)  # values that nobody else sets, so they also show that a run is under way


def run_async(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def run_async_in_thread(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` to its end on a loop of its own, for a caller that may be inside an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run_async, work).result()


def make_private_folder(folder: Path) -> None:
    """Makes a folder that other users of the machine cannot read, and that git ignores."""
    if not (ignore := folder / ".gitignore").exists():
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        ignore.write_text("*\n")


@contextmanager
def rare_collections(objects: int = 200_000) -> Iterator[None]:
    """Collects garbage only after so many new objects. At Python's default, that takes a fifth of a run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(objects, *_OLDER_COLLECTIONS)
    try:
        yield
    finally:
        if thresholds[1:] != _OLDER_COLLECTIONS:  # or else the other run will put them back
            gc.set_threshold(*thresholds)


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pauses the garbage collector while long-lived objects are made, and then counts them as old."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def take_standard_streams() -> tuple[int, int]:
    """Private copies of input and output. The agent's code then reads nothing, and prints to standard error."""
    private = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return private


def usable_cores() -> int:
    """Counts the cores that this process may use, which in a container can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder() -> Path:
    """Where files that can be made again are kept."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SEATRIAL_CACHE_DIR") or user_cache_path("seatrial", appauthor=False))


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A place to write that becomes `path` on success. Until then, what was there stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
