"""Users' regular expressions, on an engine that can be given a time limit."""

import math
import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

LONGEST_PATTERN = 2000
MOST_REPEATS = 100_000
MATCH_SECONDS = 1.0

_COUNTED_REPEAT = re.compile(r"(\))?\{(\d+)")


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(pattern)


def _unrolled_size(pattern: str) -> int:
    """The engine unrolls counted repeats while it compiles, where no time limit applies."""
    counts = [(bool(group), max(1, int(count))) for group, count in _COUNTED_REPEAT.findall(pattern)]
    innermost = max((count for on_group, count in counts if not on_group), default=1)
    return innermost * math.prod(count for on_group, count in counts if on_group)


def check_patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    import regex

    for pattern in patterns:
        if len(pattern) > LONGEST_PATTERN:
            raise ValueError(f"a regular expression may have at most {LONGEST_PATTERN:,} characters")
        if _unrolled_size(pattern) > MOST_REPEATS:
            raise ValueError(f"{pattern!r} asks for more than {MOST_REPEATS:,} repeats")
        try:
            compiled(pattern)
        except (regex.error, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return patterns
