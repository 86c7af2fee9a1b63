"""Versions stay open between requests, since opening one may load a model or start a process."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Generic, TypeVar

from seatrial.core.errors import SetupError

IDLE_S = 300
_CHECK_S = 5

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass
class _Open(Generic[T]):
    ready: asyncio.Future[T] = field(default_factory=asyncio.Future)
    users: int = 0
    close_at: float = field(default_factory=lambda: monotonic() + IDLE_S)


class OpenVersions(Generic[T]):
    def __init__(self) -> None:
        self._open: dict[str, _Open[T]] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def use(self, key: str, opener: Callable[[], AbstractAsyncContextManager[T]]) -> AsyncIterator[T]:
        """Gives what is open under this key, which `opener` opens if nothing is."""
        if (entry := self._open.get(key)) is None:
            entry = self._open[key] = _Open()
            keeper = asyncio.create_task(self._keep(key, opener, entry))
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        entry.users += 1
        try:
            yield await asyncio.shield(entry.ready)
        except SetupError:
            self._drop(key, entry)  # what was wrong may be mended by the next request
            raise
        finally:
            entry.users -= 1
            entry.close_at = monotonic() + IDLE_S

    async def aclose(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    def _drop(self, key: str, entry: _Open[T]) -> None:
        if self._open.get(key) is entry:
            del self._open[key]

    async def _keep(self, key: str, opener: Callable[[], AbstractAsyncContextManager[T]], entry: _Open[T]) -> None:
        """One task opens and closes it, as some clients' libraries require."""
        try:
            async with opener() as opened:
                entry.ready.set_result(opened)
                while entry.users or (self._open.get(key) is entry and monotonic() < entry.close_at):  # noqa: ASYNC110
                    await asyncio.sleep(_CHECK_S)
                self._drop(key, entry)
        except Exception as error:
            self._drop(key, entry)
            if entry.ready.done():
                log.exception("the version %s did not close properly", key)
            else:
                entry.ready.set_exception(error)
