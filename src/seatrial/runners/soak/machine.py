"""What a process needs in order to hold thousands of sessions and time them truly."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from seatrial.core.errors import SetupError
from seatrial.runners.soak.share import Share

_SPARE_FILES = 64
_FILES_A_SESSION = 4  # idle connections stay open, to each version's model and to its tools
_SPARE_OBJECTS = 20_000
_OBJECTS_A_SESSION = 100
_OLDER_COLLECTIONS = (11, 21)  # values that nobody else sets, so they also show that a soak is under way


def room_for_sessions(share: Share) -> int:
    """Raises the open-file limit, and says how many sessions this process can then hold at once."""
    wanted = len(share.lanes)
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for files in (_FILES_A_SESSION * wanted + 4 * _SPARE_FILES, wanted + _SPARE_FILES):
        files = files if hard == resource.RLIM_INFINITY else min(files, hard)
        if soft != resource.RLIM_INFINITY and soft < files:
            with suppress(ValueError, OSError):  # macOS refuses more than a limit of its own
                resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
                soft = files
    room = wanted if soft == resource.RLIM_INFINITY else min(wanted, soft - _SPARE_FILES)
    if room < (wanted if share.stage.concurrency else 1):
        raise SetupError(
            f"Stage {share.stage_index + 1} needs {wanted + _SPARE_FILES:,} open files, and the limit is {soft:,}. "
            f"Raise it (ulimit -n {wanted * _FILES_A_SESSION + _SPARE_FILES}), or use more --processes."
        )
    return room


@contextmanager
def rare_collections(sessions: int) -> Iterator[None]:
    """A garbage collection walks every open session, and its pause would be timed as the agent's."""
    thresholds = gc.get_threshold()
    gc.collect(1)  # what start-up left, before anything is timed
    gc.set_threshold(_SPARE_OBJECTS + _OBJECTS_A_SESSION * sessions, *_OLDER_COLLECTIONS)
    try:
        yield
    finally:
        if thresholds[1:] != _OLDER_COLLECTIONS:  # or else the other soak will put them back
            gc.set_threshold(*thresholds)
