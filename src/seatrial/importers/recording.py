"""A recorded conversation, and the notes on what could not be read as it was."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from seatrial.core.transcript import Message

NOT_IMPORTED = "Not imported"  # starts the note on a whole conversation or test

Note = Callable[[str], None]

_VERDICT_FIELDS = {"reward", "label", "success", "successful", "passed", "pass", "correct", "is_correct", "good"}
_VERDICT_FIELDS |= {"is_good", "helpful", "thumbs", "thumbs_up", "liked", "feedback", "user_feedback", "verdict"}
_VERDICT_FIELDS |= {"correctness", "outcome", "kto_tag"}
_SCALE_FIELDS = {"score", "rating", "user_rating", "user_score", "quality"}  # 1 may be the best or the worst
_FAULT_FIELDS = {"bad", "is_bad", "failed", "flagged", "thumbs_down", "disliked"}
_GOOD = {"good", "pass", "passed", "success", "correct", "positive", "up", "thumbs_up", "like", "helpful", "true", "👍"}
_BAD = {"bad", "fail", "failed", "failure", "incorrect", "wrong", "negative", "down", "thumbs_down", "dislike"}
_BAD |= {"unhelpful", "false", "👎"}
_HOLDERS = ("metadata", "scores", "feedback", "user_feedback", "info")


class CannotImportError(Exception):
    """One conversation, test or assertion is left out. The rest of the file is still imported."""


class Notes:
    """What was left out or changed, with the places."""

    def __init__(self) -> None:
        self.places: dict[str, dict[str, None]] = defaultdict(dict)  # by message, in order and without repeats

    def add(self, place: str, message: str) -> None:
        self.places[message][place] = None


@dataclass(frozen=True, slots=True)
class Mark:
    """A record's own verdict on its conversation."""

    good: bool
    source: str  # such as "reward: 0.0"


@dataclass(slots=True)
class Recording:
    """One conversation, as it went."""

    place: str  # such as "logs.jsonl:17"
    messages: list[Message]
    id: str | None = None
    offered_tools: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # all that the record holds beside its messages

    def with_texts(self, change: Callable[[str], str]) -> "Recording":
        """Returns a copy with `change` applied to each message's text and to each call's arguments."""
        messages = [
            replace(
                message,
                content=change(message.content),
                tool_calls=[replace(call, arguments=change(call.arguments)) for call in message.tool_calls],
            )
            for message in self.messages
        ]
        return replace(self, messages=messages)

    @property
    def mark(self) -> Mark | None:
        """The verdict that the fields give, if any. A bad one outweighs a good one."""
        return min(_marks(self.fields), key=lambda mark: mark.good, default=None)

    @property
    def unread_mark(self) -> str | None:
        """The name of a field that looks like a verdict, and holds a number that may be good or bad."""
        fields = self.fields.items()
        named = (
            key
            for key, value in fields
            if _word(key) in _SCALE_FIELDS | _VERDICT_FIELDS and type(value) in (int, float)
        )
        return None if self.mark else next(named, None)


def short_place(place: str) -> str:
    """Returns a place without its folders, which differ from one checkout to the next."""
    return place.replace("\\", "/").rpartition("/")[2]


def merged_fields(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Joins the fields of two records of one conversation. The later win, unless that would lose a bad mark."""
    merged = earlier | later
    for key in earlier.keys() & later.keys():
        if isinstance(earlier[key], dict) and isinstance(later[key], dict):
            merged[key] = merged_fields(earlier[key], later[key])
        elif later[key] is None or _is_good(_word(key), earlier[key]) is False:
            merged[key] = earlier[key]
    return merged


def _word(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def _marks(fields: dict[str, Any], path: str = "") -> Iterator[Mark]:
    for key, value in fields.items():
        name = _word(key)
        if isinstance(value, dict):
            if name in _HOLDERS and path.count(".") < 2:
                yield from _marks(value, f"{path}{key}.")
        elif (good := _is_good(name, value)) is not None:
            yield Mark(good, f"{path}{key}: {str(value).lower()}")


def _is_good(name: str, value: Any) -> bool | None:
    if name in _FAULT_FIELDS:
        return False if value is True else None
    if name not in _VERDICT_FIELDS and name not in _SCALE_FIELDS:
        return None
    if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]+(\.[0-9]+)?\s*", value):
        value = float(value)  # as every cell of a table is text
    if isinstance(value, str):
        word = _word(value)
        return True if word in _GOOD else False if word in _BAD else None
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return False if value < 0.5 else True if value <= 1 and name in _VERDICT_FIELDS else None
    return None
