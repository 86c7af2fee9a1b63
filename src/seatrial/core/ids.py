import hashlib
import os

import msgspec


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(10).hex()}"


def digest(content: object) -> str:
    """Names JSON content, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:24]
