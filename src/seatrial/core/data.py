"""Operations on plain data that several packages share."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yields the items in lists of at most this size. Python 3.11 has no `itertools.batched`."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def map_strings(data: Any, change: Callable[[str], Any]) -> Any:
    """Returns a copy of JSON data with `change` applied to each string, at any depth. Keys stay as they are."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        return {key: map_strings(value, change) for key, value in data.items()}
    return [map_strings(item, change) for item in data] if isinstance(data, list) else data


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Adds up costs. If one is unknown, so is the total."""
    listed = list(costs)
    return None if None in listed else sum(filter(None, listed), 0.0)
