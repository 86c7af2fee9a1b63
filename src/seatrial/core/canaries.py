"""Made-up words that are fresh for each run, and that any process can rebuild from the run's seed."""

import hashlib

# A model can copy, spell and reverse a word that can be pronounced. Rare consonants keep every
# part of it unlike real words, which the leak detector could take for a partial leak.
_SYLLABLE = ("bdgjkvz", "aiou", "fkmpxz")
_SYLLABLES = 4


def canary(seed: str, purpose: str = "canary") -> str:
    randomness = hashlib.sha256(f"{purpose}:{seed}".encode()).digest()
    letters = (choices[byte % len(choices)] for choices, byte in zip(_SYLLABLE * _SYLLABLES, randomness, strict=False))
    return "".join(letters).capitalize()


def stand_in(variable: str) -> str:
    """Takes the place of the real secret in this environment variable, the same in every run."""
    return canary(variable, "stand-in")
