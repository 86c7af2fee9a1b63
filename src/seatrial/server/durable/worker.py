"""A worker: it conducts queued runs, and plays shards and soak partitions of any run."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from dbos import DBOS
from sqlalchemy import Connection

from seatrial.core.errors import SeatrialError, StoreError
from seatrial.core.ids import new_id
from seatrial.core.meter import Meter
from seatrial.core.verdict import Job
from seatrial.engine.scheduler import Fleet, Run
from seatrial.server.durable.fleet import StageAttempt, WorkerFleet
from seatrial.server.durable.liveness import Liveness
from seatrial.server.durable.queues import PARTITION, POLL_S, RUN, SHARD, Queues
from seatrial.service.execution import carry_out, open_run
from seatrial.spec.environment import Environment
from seatrial.store import runs
from seatrial.store.database import Store
from seatrial.store.runs import ask_to_stop, reason_to_stop

WATCH_S = 0.25

log = logging.getLogger(__name__)


@dataclass
class _OpenRun:
    run: asyncio.Future[Run]
    users: int = 0
    keeper: asyncio.Task[None] | None = None


@dataclass
class OpenRuns:
    """The runs that a worker has a part in. Each is opened once, and closed when it has ended."""

    store: Store
    environment: Environment
    fleet: Fleet
    concurrency: int | None
    _held: dict[str, _OpenRun] = field(default_factory=dict)

    @asynccontextmanager
    async def using(self, run_id: str) -> AsyncIterator[Run]:
        if run_id not in self._held:
            held = self._held[run_id] = _OpenRun(asyncio.get_running_loop().create_future())
            held.keeper = asyncio.create_task(self._keep(run_id, held))
        held = self._held[run_id]
        held.users += 1
        try:
            yield await asyncio.shield(held.run)
        finally:
            held.users -= 1

    async def _keep(self, run_id: str, held: _OpenRun) -> None:
        try:
            plan = await self.store.aread(lambda db: runs.plan_of(db, run_id))
            plan = plan.model_copy(update={"concurrency": plan.concurrency or self.concurrency})
            async with open_run(run_id, plan, self.store, self.environment, Meter(), self.fleet) as run:
                ended = await self._watch(run)
                held.run.set_result(run)
                while not ended or held.users:
                    await asyncio.sleep(WATCH_S)
                    ended = await self._watch(run)
                del self._held[run_id]  # before closing, which takes time
        except Exception as error:
            if self._held.get(run_id) is held:
                del self._held[run_id]
            if held.run.done():
                held.run.result().meter.abort("a worker lost the store")
                raise
            held.run.set_exception(error)

    async def _watch(self, run: Run) -> bool:
        """Passes a stop on, in either direction. Returns whether the run has ended."""
        if (stopped := run.meter.stopped) and not run.meter.aborted.is_set():
            await self.store.awrite(lambda db: ask_to_stop(db, run.id, stopped))

        def state(db: Connection) -> tuple[bool, str | None]:
            return runs.load(db, run.id).has_ended, reason_to_stop(db, run.id)

        ended, reason = await self.store.aread(state)
        if ended or reason:
            run.meter.abort(reason or "the run has ended")
        return ended


class Worker:
    def __init__(
        self, store: Store, environment: Environment, concurrency: int | None, finished: Callable[[str], None]
    ) -> None:
        self.id = new_id("worker")
        self._store = store
        self._finished = finished
        self._queues = Queues(store, self.id)
        self._runs = OpenRuns(store, environment, WorkerFleet(store, self._queues), concurrency)
        _register(RUN, self._conduct)
        _register(SHARD, self._play_shard)
        _register(PARTITION, self._play_partition)

    async def work(self) -> None:
        """Takes work until it is cancelled. What is under way then is taken over like a dead worker's."""
        liveness = Liveness(self._store, self.id)
        try:
            await self._queues.start()
            liveness.start_heartbeat(self._queues.client)
            log.info("worker %s is ready", self.id)
            await self._forward_queued_runs()
        finally:
            liveness.leave()

    async def _forward_queued_runs(self) -> None:
        """Puts new runs on the queue. The API only writes a run's row, so that no crash can lose an accepted run."""
        forwarded: list[str] = []
        while True:
            try:
                unended = await self._store.aread(runs.unended)
            except StoreError as error:
                log.warning("%s", error)
                unended = {}
            queued = [run_id for run_id, status in unended.items() if status == "queued"]
            for run_id in queued:
                if run_id not in forwarded:
                    await self._queues.put(RUN, run_id, run_id)
            forwarded = queued
            if queued:
                self._queues.wake(RUN)
            if unended:
                self._queues.wake(SHARD, PARTITION)
            await asyncio.sleep(POLL_S)

    async def _conduct(self, run_id: str) -> None:
        try:
            if not (await self._store.aread(lambda db: runs.load(db, run_id))).has_ended:
                async with self._runs.using(run_id) as run:
                    await carry_out(run)
        except Exception as error:
            expected = isinstance(error, SeatrialError)
            log.warning("run %s failed: %s", run_id, error, exc_info=not expected)
            reason = str(error) if expected else "The run failed on an internal error. The worker's log has it."
            await self._store.awrite(lambda db: runs.fail(db, run_id, reason))
        await asyncio.to_thread(self._finished, run_id)

    async def _play_shard(self, run_id: str, listed: list[tuple[str, str, int]]) -> None:
        jobs = [Job(*job) for job in listed]
        async with self._runs.using(run_id) as run:
            stored = await run.stored(jobs)
            await run.play_here([job for job in jobs if job not in stored])

    async def _play_partition(self, run_id: str, number: int, size: int, index: int, partition: bytes) -> bytes | None:
        async with self._runs.using(run_id) as run:
            return await StageAttempt(self._store, run_id, number, size).play(run, index, partition)


def _register(name: str, work: Callable[..., Coroutine[Any, Any, Any]]) -> None:
    async def workflow(*arguments: Any) -> Any:
        # The store holds the progress, so DBOS gets no steps to record and replay: the work runs outside its context.
        detached: Awaitable[Any] = asyncio.create_task(work(*arguments), context=contextvars.Context())
        return await detached

    workflow.__qualname__ = name
    DBOS.workflow(name=name, max_recovery_attempts=None)(workflow)
