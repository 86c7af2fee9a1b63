"""A file's data, with the way back from any value to its line."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from seatrial.spec.regression import MOST_TESTS

Location = tuple[str | int, ...]

# No list of a project is longer, so a reader stops there rather than read the rest of a huge file.
MOST_ENTRIES = MOST_TESTS
TOO_MANY_ENTRIES = f"has more than the limit of {MOST_ENTRIES:,} entries"


def lines_of(text: str) -> Iterator[str]:
    """One at a time, with their ends. `io.StringIO` would first copy the text at four bytes a character."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    line_of: Callable[[Location], int | None]  # of the value, or else of the nearest one around it

    def place(self, location: Location) -> str:
        line = self.line_of(location)
        return f"{self.name}:{line}" if line else self.name
