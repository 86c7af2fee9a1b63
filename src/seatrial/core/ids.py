"""Makes ids, digests of content, and canaries: made-up words that any process can rebuild from a seed."""

import hashlib
import os
import time

import msgspec


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(10).hex()}"


def new_ordered_id(prefix: str) -> str:
    """Makes an id that sorts by time, so that an index of many grows at its end only."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(6).hex()}"


def digest(content: object) -> str:
    """Hashes JSON content, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:24]


# A model can copy, spell and reverse a word that can be pronounced. Rare consonants keep every
# part of it unlike real words, which the leak detector could take for a partial leak.
_SYLLABLE = ("bdgjkvz", "aiou", "fkmpxz")
_SYLLABLES = 4


def canary(seed: str, purpose: str = "canary") -> str:
    """Makes a pronounceable word that no text holds by chance. The same seed and purpose give the same word."""
    randomness = hashlib.sha256(f"{purpose}:{seed}".encode()).digest()
    letters = (choices[byte % len(choices)] for choices, byte in zip(_SYLLABLE * _SYLLABLES, randomness, strict=False))
    return "".join(letters).capitalize()


def stand_in(variable: str) -> str:
    """Returns the canary that replaces the real secret in this environment variable, the same in every run."""
    return canary(variable, "stand-in")
