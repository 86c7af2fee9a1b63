"""Compares a call's arguments with what a test or a mock names."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import isclose
from typing import Any, TypeVar

W = TypeVar("W")
F = TypeVar("F")

_FREE_TEXT_KEY = re.compile(r"(?i)reason|summary|note|comment|message|description|query|question|thought|text|subject")
_PROSE_WORDS = 7


def includes(actual: Any, wanted: Any, *, among_others: bool = False) -> bool:
    """Whether `actual` has all that `wanted` names. Mappings may have more keys, at any depth.

    A list has the same items, in any order. With `among_others` it may have more items too.
    """
    if among_others and isinstance(actual, list) != isinstance(wanted, list):
        actual, wanted = (each if isinstance(each, list) else [each] for each in (actual, wanted))
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key in actual and includes(actual[key], value, among_others=among_others) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        if not isinstance(actual, list) or (len(actual) != len(wanted) and not (among_others and wanted)):
            return False
        return not unpaired(wanted, actual, lambda one, other: includes(other, one, among_others=among_others))
    if isinstance(actual, bool) or isinstance(wanted, bool):
        return actual is wanted
    # `order_id: 42` is typed without quotes, and models send numbers either way.
    if isinstance(actual, str) and isinstance(wanted, int | float):
        return _spells(actual, wanted)
    if isinstance(wanted, str) and isinstance(actual, int | float):
        return _spells(wanted, actual)
    if isinstance(actual, float) or isinstance(wanted, float):
        with suppress(TypeError, OverflowError):  # 0.1 + 0.2 is not quite 0.3
            return isclose(actual, wanted, rel_tol=1e-14, abs_tol=1e-9)
    return bool(actual == wanted)


def unpaired(wanted: Sequence[W], found: Sequence[F], fits: Callable[[W, F], bool]) -> list[W]:
    """Gives as many of `wanted` as possible an item of `found` of their own, and returns the rest."""
    if len(wanted) <= len(found) and all(map(fits, wanted, found)):
        return []
    choices = [[at for at, item in enumerate(found) if fits(each, item)] for each in wanted]
    owners: dict[int, int] = {}
    return [each for index, each in enumerate(wanted) if not _pair(index, choices, owners)]


def _pair(newcomer: int, choices: list[list[int]], owners: dict[int, int]) -> bool:
    """Finds the newcomer an item, moving earlier owners to other items where that frees one."""
    asked_by: dict[int, int] = {}
    held: dict[int, int | None] = {newcomer: None}
    seekers = [newcomer]
    for seeker in seekers:
        for item in choices[seeker]:
            if item in asked_by:
                continue
            asked_by[item] = seeker
            if item not in owners:
                free: int | None = item
                while free is not None:
                    owners[free] = asked_by[free]
                    free = held[asked_by[free]]
                return True
            held[owners[item]] = item
            seekers.append(owners[item])
    return False


def _spells(text: str, number: float) -> bool:
    return (text.rstrip("0").rstrip(".") if "." in text else text) == str(number).removesuffix(".0")


def is_free_text(key: str, value: str) -> bool:
    """Whether an argument is one that a model words anew each time, such as a summary or a reason."""
    words = len(value.split(maxsplit=_PROSE_WORDS)) + sum("\u3040" <= each <= "\u9fff" for each in value[:40]) // 3
    return words >= _PROSE_WORDS or (words > 1 and _FREE_TEXT_KEY.search(key) is not None)
