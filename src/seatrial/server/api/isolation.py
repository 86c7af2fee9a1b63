"""Where an action runs: in a thread or, for a large body, in another process.

To validate a large body, above all one that is full of mistakes, holds the interpreter for seconds at a time.
"""

from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from anyio import to_process, to_thread

from seatrial.server.access import Caller
from seatrial.server.bodies import count_values, parse_body
from seatrial.server.settings import Settings
from seatrial.store.answers import Repeatable
from seatrial.store.database import Store
from seatrial.store.keys import Key

R = TypeVar("R")

MOST_VALUES_IN_A_THREAD = 10_000


async def run_action(action: Callable[..., R], caller: Caller, ids: tuple[Any, ...], body: bytes) -> R:
    """The action and its answer must be fit for pickling."""
    if count_values(body) <= MOST_VALUES_IN_A_THREAD:
        return await to_thread.run_sync(lambda: action(caller, *ids, parse_body(body)))
    url = caller.store.engine.url.render_as_string(hide_password=False)
    return await to_process.run_sync(_apart, action, url, caller.settings, caller.key, caller.request, ids, body)


def _apart(
    action: Callable[..., R],
    url: str,
    settings: Settings,
    key: Key,
    request: Repeatable | None,
    ids: tuple[Any, ...],
    body: bytes,
) -> R:
    with closing(Store(url)) as store:
        return action(Caller(store, settings, key, request), *ids, parse_body(body))
