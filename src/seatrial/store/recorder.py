"""Saves conversations as they finish, many to a transaction."""

import asyncio

from seatrial.store import attempts
from seatrial.store.attempts import Finished
from seatrial.store.database import Store


class Recorder:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._waiting: list[Finished] = []
        self._next_write: asyncio.Task[None] | None = None
        self._last_write: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()

    async def save(self, finished: Finished) -> None:
        """Returns once it is committed, so a killed run loses only the conversations under way."""
        self._waiting.append(finished)
        if self._next_write is None:
            self._next_write = self._last_write = asyncio.create_task(self._write_waiting())
        await asyncio.shield(self._next_write)

    async def drain(self) -> None:
        """Waits for the writes of callers that were cancelled."""
        if self._last_write:
            await asyncio.shield(self._last_write)

    async def _write_waiting(self) -> None:
        async with self._writing:
            batch, self._waiting, self._next_write = self._waiting, [], None
            await self._store.awrite(lambda db: attempts.save(db, self._run_id, batch))
