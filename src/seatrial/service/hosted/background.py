"""Work that outlives a request: its tasks, its lease in the store, and the versions that stay open for it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from seatrial.core.errors import SetupError, StoreError
from seatrial.store import live
from seatrial.store.database import Store

IDLE_S = 300
_CHECK_S = 5

T = TypeVar("T")

log = logging.getLogger(__name__)


class BackgroundTasks:
    """Keeps tasks alive until they end, and cancels those that are left when it is closed."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


@contextmanager
def renewing_lease(store: Store, renew: Callable[[Connection], None]) -> Iterator[None]:
    """Renews a turn's lease while the block runs, so that other processes do not take it for lost."""

    async def keep_renewing() -> None:
        while True:
            await asyncio.sleep(live.HOLD.total_seconds() / 3)
            with suppress(StoreError):
                await store.awrite(renew)

    task = asyncio.create_task(keep_renewing())
    try:
        yield
    finally:
        task.cancel()


@dataclass
class _Open(Generic[T]):
    ready: asyncio.Future[T] = field(default_factory=asyncio.Future)
    users: int = 0
    close_at: float = field(default_factory=lambda: monotonic() + IDLE_S)


class OpenVersions(Generic[T]):
    """Keeps versions open between requests, since opening one may load a model or start a process."""

    def __init__(self) -> None:
        self._open: dict[str, _Open[T]] = {}
        self._keepers = BackgroundTasks()

    @asynccontextmanager
    async def use(self, key: str, opener: Callable[[], AbstractAsyncContextManager[T]]) -> AsyncIterator[T]:
        """Gives what is open under this key, which `opener` opens if nothing is."""
        if (entry := self._open.get(key)) is None:
            entry = self._open[key] = _Open()
            self._keepers.start(self._keep(key, opener, entry))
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
        await self._keepers.aclose()

    def _drop(self, key: str, entry: _Open[T]) -> None:
        if self._open.get(key) is entry:
            del self._open[key]

    async def _keep(self, key: str, opener: Callable[[], AbstractAsyncContextManager[T]], entry: _Open[T]) -> None:
        """Opens the version, and closes it once it is idle. Some clients' libraries need one task to do both."""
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
