"""Saves conversations as they finish, many to a transaction."""

import asyncio

from seatrial.store import attempts
from seatrial.store.attempts import Finished
from seatrial.store.database import Store

GATHERING_S = 0.003


class _Batch:
    def __init__(self) -> None:
        self.rows: list[Finished] = []
        self.is_due = asyncio.Event()
        self.is_over = asyncio.Event()
        self.error: Exception | None = None

    async def written(self) -> None:
        await self.is_over.wait()
        if self.error:
            raise self.error


class Recorder:
    def __init__(self, store: Store, run_id: str, writers: int) -> None:
        self._store = store
        self._run_id = run_id
        self._writers = writers
        self._gathering: _Batch | None = None
        self._writer: asyncio.Task[None] | None = None

    async def save(self, finished: Finished) -> None:
        """Stores a conversation and returns once it is committed, so a killed run loses only those under way."""
        if (batch := self._gathering) is None:
            batch = self._gathering = _Batch()
            asyncio.get_running_loop().call_later(GATHERING_S, batch.is_due.set)
            self._writer = asyncio.create_task(self._write(batch, self._writer))
        batch.rows.append(finished)
        if len(batch.rows) >= self._writers:
            batch.is_due.set()
        await batch.written()

    async def drain(self) -> None:
        """Waits for the writes of callers that were cancelled."""
        if self._writer:
            await asyncio.wait([self._writer])

    async def _write(self, batch: _Batch, earlier: asyncio.Task[None] | None) -> None:
        await batch.is_due.wait()
        if earlier:
            await earlier
        self._gathering = None
        try:
            await self._store.awrite(lambda db: attempts.save(db, self._run_id, batch.rows))
        except Exception as error:
            batch.error = error
        batch.is_over.set()
