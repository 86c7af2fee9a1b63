"""Files that can be made again, kept in the user's cache folder."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("SEATRIAL_CACHE_DIR") or user_cache_path("seatrial", appauthor=False))
