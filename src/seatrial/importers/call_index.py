"""Finds the calls that have given arguments, without comparing each call with every other."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from seatrial.checks.arguments import includes

_Path = tuple[str, ...]  # the keys that lead to a value. A list's items share its path, as their order is free


class CallIndex:
    """An inverted index of calls, given as JSON data. It narrows the search, and `includes` decides."""

    def __init__(self, calls: Sequence[Any]) -> None:
        self._calls = calls
        self._places: dict[tuple[_Path, object], set[int]] = defaultdict(set)
        for place, call in enumerate(calls):
            for leaf in _leaves(call):
                self._places[leaf].add(place)
        self._numbers = sorted((path, value) for path, value in self._places if isinstance(value, float))
        self._found: dict[bytes, list[int]] = {}

    def matching(self, wanted: Any) -> list[int]:
        """Returns the places, in order, of the calls that include all that `wanted` names."""
        key = msgspec.json.encode(wanted, order="sorted")
        if key not in self._found:
            holders = sorted((self._holding(*leaf) for leaf in _leaves(wanted)), key=len)
            places = sorted(set.intersection(*holders)) if holders else range(len(self._calls))
            self._found[key] = [place for place in places if includes(self._calls[place], wanted)]
        return self._found[key]

    def _holding(self, path: _Path, value: object) -> set[int]:
        if not isinstance(value, float):
            return self._places.get((path, value), set())
        margin = 2e-9 + 2e-14 * abs(value)  # more than `includes` allows for rounding
        low, high = (path, value - margin), (path, value + margin)
        near = self._numbers[bisect_left(self._numbers, low) : bisect_right(self._numbers, high)]
        return self._places[near[0]] if len(near) == 1 else set().union(*(self._places[each] for each in near))


def _leaves(data: Any, path: _Path = ()) -> Iterator[tuple[_Path, object]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(value, (*path, key))
    elif isinstance(data, list):
        for item in data:
            yield from _leaves(item, path)
    else:
        yield path, _comparable(data)


def _comparable(value: Any) -> object:
    """Returns a number, or a text that spells one, as a float: 42, "42" and 42.0 are the same argument."""
    with suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return str(value)
