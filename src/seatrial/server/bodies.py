"""From a request's bytes to data, within limits that are checked before any costly work."""

from typing import Any

from seatrial.core.errors import InputError
from seatrial.server.errors import TooLargeError
from seatrial.spec.loading.json_text import parse_json

DEEPEST = 64
MOST_VALUES = 1_000_000


def count_values(body: bytes) -> int:
    """At least as many as there are, found without parsing."""
    if (count := sum(map(body.count, (b",", b"[", b"{")))) > MOST_VALUES:
        raise TooLargeError(f"The body has more than the limit of {MOST_VALUES:,} commas and opening brackets.")
    return count


def parse_body(body: bytes) -> Any:
    """No body at all is an empty mapping."""
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("body: is not UTF-8 text") from None
    data = parse_json(text, "body") if text.strip() else {}
    level = [data]
    for _ in range(DEEPEST + 1):
        inside: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                inside += value.values()
            elif isinstance(value, list):
                inside += value
        if not (level := inside):
            return data
    raise InputError(f"body: is nested more than the limit of {DEEPEST} levels deep")
