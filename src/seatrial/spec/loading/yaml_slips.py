"""Finds valid YAML that silently drops or changes what was typed, such as the end of `Refund order #1234`."""

import json
import re
from functools import cached_property
from typing import Any

from seatrial.core.formatting import clipped
from seatrial.core.patterns import PATTERN_KEYS

# Keys whose values are prose, where even `#word` or `1,200` is meant as text.
_TEXT_KEYS = {
    *("conversation", "conversation_json", "content", "turns", "input", "expected_output", "system_prompt"),
    *("contains", "contains_any", "excludes", "verbatim", "matches", "never_matches", "never_reveals", "judge"),
    *("plant", "goal", "persona", "ask", "says", "reveals", "claims", "answers", "asks", "answer"),
}
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
# Each starts with a plain character, which makes the search of a whole file many times faster.
_SUSPECTS = re.compile(r"#(?<=[ \t]#)(?:\S| [A-Z]{0,3}-?\d{3})"), re.compile(r",(?<=\d,)\d")
_NUMBER_AFTER_HASH = re.compile(r"[ \t]+#[A-Z]{0,3}-?\d")
_WORD_AFTER_HASH = re.compile(r" #(?:[^\s#]| [A-Z]{0,3}-?\d{3})")
_REST_OF_NUMBER = re.compile(r"(?:,\d{3})+(?!\d)[^,\]}]*|,\d\d(?!\d)[^,\]}]*")
_PLAIN_NUMBERS = re.compile(r"-?[\d.]+(?:,[1-9][\d.]*)+\s*")
_START_OF_NUMBER = re.compile(r"(?:^|[^\w.])\d{1,3}$")


class Slips:
    """Collects a message for each slip, from the parser's events."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._has_suspects = any(suspect.search(text) for suspect in _SUSPECTS)
        self._found: dict[int, str] = {}  # by line, since one slip can set off the next
        self._unused_anchors: dict[str, Any] = {}

    def check_scalar(self, event: Any, key: str) -> None:
        """Checks a value, or an item of the list, that is under `key`."""
        if event.style:
            if key in PATTERN_KEYS and "\b" in event.value:
                self._note(event, r"between double quotes, \b is a backspace. Use single quotes, as in '\bword\b'")
            return
        if event.anchor is not None and key in _TEXT_KEYS:
            self._unused_anchors[event.anchor] = event
        if self._has_suspects:
            self._check_what_follows(event, key in _TEXT_KEYS)

    def check_key_without_value(self, key: Any) -> None:
        if not self._rest_of_line(key).lstrip().startswith(":"):
            self._note(key, f"a comma ends the value before {clipped(key.value, 60)!r}. Put that value in quotes")

    def anchor_is_used(self, anchor: str) -> None:
        self._unused_anchors.pop(anchor, None)

    def found(self) -> list[str]:
        """The messages, each starting with its line."""
        for anchor, event in self._unused_anchors.items():
            self._mend(event, f"YAML takes &{anchor} for an anchor and drops it", f"&{anchor} {event.value}")
        return [f"{line}: {message}" for line, message in sorted(self._found.items())]

    def _check_what_follows(self, event: Any, is_prose: bool) -> None:
        value, rest = event.value, self._rest_of_line(event)
        if _NUMBER_AFTER_HASH.match(rest):
            is_text = is_prose or (rest[1:2] == "#" and not value.replace(".", "").isdigit())
        else:
            is_text = _WORD_AFTER_HASH.match(rest) is not None and (is_prose or " " in value)
        if is_text:
            self._mend(event, "YAML takes ' #' for the start of a comment and drops the rest", value + rest)
        elif (more := _REST_OF_NUMBER.match(rest)) and _START_OF_NUMBER.search(value):
            typed = value + more[0]
            if is_prose or not _PLAIN_NUMBERS.fullmatch(typed):  # in JSON data, [10,200] is two numbers
                self._mend(event, "the comma splits a number. If two values are meant, put a space after it", typed)

    def _mend(self, event: Any, cause: str, typed: str) -> None:
        self._note(
            event, f"{cause}. To keep it all, write {json.dumps(clipped(typed.strip(), 200), ensure_ascii=False)}"
        )

    def _note(self, event: Any, message: str) -> None:
        self._found.setdefault(event.end_mark.line + 1, message)

    def _rest_of_line(self, event: Any) -> str:
        line, column = event.end_mark.line, event.end_mark.column
        return self._lines[line][column : column + 300] if line < len(self._lines) else ""

    @cached_property
    def _lines(self) -> list[str]:
        return _LINE_BREAK.split(self._text.removeprefix("\ufeff"))
