"""The names that a user means by a pattern, or probably meant by a misspelling."""

import fnmatch
from collections.abc import Container, Iterable, Set
from difflib import get_close_matches
from itertools import count

# How alike two names must be, from 0 to 1, for one to count as a misspelling of the other.
ROUGHLY, CLOSELY, ALMOST = 0.6, 0.8, 0.88


def nearest(word: str, names: Iterable[str]) -> str:
    """Returns the name that is most like the word, for a hint after an error. There must be at least one name."""
    return get_close_matches(word.casefold()[:100], list(names), n=1, cutoff=0)[0]


def resembling(word: str, names: Iterable[str], alike: float) -> str | None:
    """Returns the name that is most like the word, if it is at least this alike."""
    return next(iter(get_close_matches(word, list(names), n=1, cutoff=alike)), None)


def named_by(pattern: str, names: Set[str]) -> set[str]:
    """Returns the names that a pattern matches. An exact name matches only itself, even with a star in it."""
    return {pattern} if pattern in names else {name for name in names if fnmatch.fnmatchcase(name, pattern)}


def method_name(tool: str) -> str:
    """The name of the Python method that stands for a tool."""
    return tool.replace("-", "_").replace(".", "_")


def unused_name(stem: str, taken: Container[str]) -> str:
    """Returns the first of STEM, STEM-2, STEM-3 and so on that is not taken."""
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)
