import hashlib
import os
import time

import msgspec


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(10).hex()}"


def new_ordered_id(prefix: str) -> str:
    """Sorts by time, so that an index of many grows at its end only."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(6).hex()}"


def digest(content: object) -> str:
    """Names JSON content, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:24]
