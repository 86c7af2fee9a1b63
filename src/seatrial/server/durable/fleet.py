"""Spreads one run over the workers: jobs in shards, and a soak stage in one partition for each worker."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, islice
from time import monotonic
from typing import Any

from dbos import WorkflowStatus
from sqlalchemy import Connection

from seatrial.core.errors import SetupError
from seatrial.core.ids import new_id
from seatrial.core.verdict import Job, Outcome
from seatrial.engine.scheduler import Run
from seatrial.server.durable.queues import PARTITION, POLL_S, SHARD, SHARDS_AT_ONCE, Queues
from seatrial.store import runs, workers
from seatrial.store.database import Store

SHARDS_A_WORKER = 16
LARGEST_SHARD = 500
PROGRESS_S = 0.5

_START_POLL_S = 0.01
_CALL_OFF_POLL_S = 0.25


@dataclass(frozen=True)
class StageAttempt:
    """One try at a soak stage on several workers: they start together, and all stop if one is lost."""

    store: Store
    run_id: str
    number: int
    size: int

    async def open(self) -> bool:
        """Takes this number, and so calls off all earlier attempts. False if it was taken."""
        return await self._mark(f"{self.number}")

    async def call_off(self) -> None:
        await self._mark(f"{self.number + 1}")

    async def play(self, run: Run, index: int, partition: bytes) -> bytes | None:
        """Plays one partition. None if the attempt was called off, or a worker that is gone began it."""
        from seatrial.soak.processes import play_partition
        from seatrial.soak.sample import Sample

        async def ready() -> None:
            await self._mark(f"{self.number}/ready/{index}")
            everyone = [f"{self.number}/ready/{other}" for other in range(self.size)]
            while True:
                if await self.store.aread(lambda db: all(self._is_marked(db, mark) for mark in everyone)):
                    return
                await asyncio.sleep(_START_POLL_S)

        if not await self._mark(f"{self.number}/begun/{index}"):
            return None
        unreported: list[Sample] = []
        playing = asyncio.create_task(play_partition(run, partition, ready, unreported.append))
        try:
            while not await self.store.aread(lambda db: self._is_marked(db, f"{self.number + 1}")):
                done, _ = await asyncio.wait([playing], timeout=_CALL_OFF_POLL_S)
                if done:
                    return playing.result()
                if unreported:
                    await self._report(index, unreported[-1].encode())
                    unreported.clear()
            return None
        finally:
            playing.cancel()
            await asyncio.wait([playing])

    async def so_far(self) -> list[bytes]:
        """What each partition last reported."""
        keys = [self._report_key(index) for index in range(self.size)]
        return await self.store.aread(
            lambda db: [each for key in keys if (each := runs.checkpoint(db, self.run_id, key))]
        )

    async def _report(self, index: int, sample: bytes) -> None:
        await self.store.awrite(lambda db: runs.replace_checkpoint(db, self.run_id, self._report_key(index), sample))

    def _report_key(self, index: int) -> str:
        return f"launch/{self.number}/so-far/{index}"

    def _is_marked(self, db: Connection, mark: str) -> bool:
        return runs.checkpoint(db, self.run_id, f"launch/{mark}") is not None

    async def _mark(self, mark: str) -> bool:
        def mark_if_new(db: Connection) -> bool:
            new = not self._is_marked(db, mark)
            runs.save_checkpoint(db, self.run_id, f"launch/{mark}", b"")
            return new

        return await self.store.awrite(mark_if_new)


def _output(workflow: WorkflowStatus) -> Any:
    if workflow.status != "SUCCESS":
        raise SetupError(str(workflow.error or f"a worker's part of the run ended as {workflow.status}"))
    return workflow.output


class WorkerFleet:
    def __init__(self, store: Store, queues: Queues) -> None:
        self._store = store
        self._queues = queues

    async def size(self) -> int:
        return max(1, await self._store.aread(workers.count))

    async def play(self, run: Run, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        prefix = f"{run.id}/{SHARD}/"
        # Shards from a conductor that died are still good, and must not be played twice.
        await self._settle(run, {shard: [] for shard in await self._queues.unfinished(prefix)})
        outcomes = await run.stored(jobs)
        waiting = [job for job in jobs if job not in outcomes]
        size = await self.size()
        if len(waiting) <= run.concurrency or (size == 1 and self._store.is_sqlite):
            return outcomes | await run.play_here(waiting)
        length = max(run.concurrency, min(LARGEST_SHARD, len(waiting) // (size * SHARDS_A_WORKER)))
        shards = {prefix + new_id("s"): waiting[at : at + length] for at in range(0, len(waiting), length)}
        for shard, its_jobs in shards.items():
            await self._queues.put(SHARD, shard, run.id, [tuple(job) for job in its_jobs], partition=run.id)
        return outcomes | await self._settle(run, shards)

    async def _settle(self, run: Run, shards: dict[str, list[Job]]) -> dict[Job, Outcome]:
        outcomes: dict[Job, Outcome] = {}
        shown_at = monotonic()
        while shards and not run.meter.aborted.is_set():
            await asyncio.sleep(POLL_S)
            if monotonic() - shown_at >= PROGRESS_S:
                # Reading outcomes counts them. Shards are taken in order, so only the first ones can have any.
                under_way = islice(shards.values(), SHARDS_AT_ONCE * await self.size())
                await run.stored([job for its_jobs in under_way for job in its_jobs])
                shown_at = monotonic()
            for workflow in await self._queues.take_finished(list(shards)):
                _output(workflow)
                outcomes |= await run.stored(shards.pop(workflow.workflow_id))
        unsettled = [job for its_jobs in shards.values() for job in its_jobs]
        return outcomes | await run.stored(unsettled)

    async def together(
        self, run: Run, partitions: Sequence[bytes], progress: Callable[[list[bytes]], None]
    ) -> list[bytes] | None:
        for number in count():
            if await (attempt := StageAttempt(self._store, run.id, number, len(partitions))).open():
                break
        started_with = {worker.id for worker in await self._store.aread(workers.listed)}
        prefix = f"{run.id}/{PARTITION}/{number}/"
        ids = [f"{prefix}{index}" for index in range(len(partitions))]
        for index, partition in enumerate(partitions):
            await self._queues.put(
                PARTITION, ids[index], run.id, number, len(partitions), index, partition, partition=prefix
            )
        answers: dict[str, bytes | None] = {}
        shown_at = 0.0
        while len(answers) < len(partitions):
            await asyncio.sleep(POLL_S)
            if monotonic() - shown_at >= PROGRESS_S:
                progress(await attempt.so_far())
                shown_at = monotonic()
            answers |= {each.workflow_id: _output(each) for each in await self._queues.take_finished(ids)}
            living = {worker.id for worker in await self._store.aread(workers.listed)}
            if None in answers.values() or not started_with <= living or len(started_with) < len(partitions):
                await attempt.call_off()
                return None
        return [answers[each] or b"" for each in ids]
