"""Reads a request's body within the server's limits, and gives its data to a use case.

To validate a large body, or to compile its regular expressions, holds the interpreter for seconds at a time, so such
work runs in another process.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from anyio import from_thread, to_process

from seatrial.core.errors import InputError
from seatrial.core.records import Key, Repeatable
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.errors import TooLargeError
from seatrial.service.hosted.settings import Settings
from seatrial.service.hosted.validation import LIGHT_VALUES, MOST_VALUES, check_size
from seatrial.spec.loading.json_text import parse_json
from seatrial.store.database import Store


@dataclass(frozen=True)
class Body:
    raw: bytes

    @property
    def is_slow_to_read(self) -> bool:
        # At least as many as there are values, and found without parsing.
        if (count := sum(map(self.raw.count, (b",", b"[", b"{")))) > MOST_VALUES:
            raise TooLargeError(f"The body has more than the limit of {MOST_VALUES:,} commas and opening brackets.")
        return count > LIGHT_VALUES

    def read(self) -> Any:
        """Parses the JSON. No body at all is an empty mapping."""
        try:
            text = self.raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("body: is not UTF-8 text") from None
        return parse_json(text, "body") if text.strip() else {}


@dataclass(frozen=True)
class Parsed:
    """What was read from a form."""

    data: Any
    is_slow_to_read: bool = False

    def read(self) -> Any:
        return self.data


R = TypeVar("R")


class Payload(Protocol):
    """A request's body, or a form."""

    @property
    def is_slow_to_read(self) -> bool: ...

    def read(self) -> Any: ...


def run_action(action: Callable[..., R], caller: Caller, ids: tuple[Any, ...], sent: Payload) -> R:
    """Runs the action on what was sent. Call it in a server thread, with arguments and an answer that pickle."""
    if not sent.is_slow_to_read and not check_size(data := sent.read(), caller.settings.server.limits.body_mb):
        return action(caller, *ids, data)
    url = caller.store.engine.url.render_as_string(hide_password=False)
    arguments = (action, url, caller.settings, caller.key, caller.request, ids, sent)
    return from_thread.run(lambda: to_process.run_sync(_run_in_subprocess, *arguments))


def _run_in_subprocess(
    action: Callable[..., R],
    url: str,
    settings: Settings,
    key: Key,
    request: Repeatable | None,
    ids: tuple[Any, ...],
    sent: Payload,
) -> R:
    check_size(data := sent.read(), settings.server.limits.body_mb)
    with closing(Store(url)) as store:
        return action(Caller(store, settings, key, request), *ids, data)
