"""A file's data, with the way back from any value to its line."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    line_of: Callable[[Location], int | None]  # of the value, or else of the nearest one around it

    def place(self, location: Location) -> str:
        line = self.line_of(location)
        return f"{self.name}:{line}" if line else self.name
