"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, Field

T = TypeVar("T")

PAGE_SIZE = 100
LARGEST_PAGE = 1000


class Page(BaseModel, Generic[T]):
    data: list[T]
    has_more: bool
    next_offset: int | None = Field(description="The `offset` of the next page. Null on the last.")


@dataclass(frozen=True)
class Window:
    limit: int = PAGE_SIZE
    offset: int = 0

    def page(self, fetch: Callable[[int, int], Sequence[T]]) -> Page[T]:
        """Fetches this page. `fetch` takes a limit and an offset."""
        found = fetch(self.limit + 1, self.offset)
        more = len(found) > self.limit
        next_offset = self.offset + self.limit if more else None
        return Page(data=list(found[: self.limit]), has_more=more, next_offset=next_offset)
