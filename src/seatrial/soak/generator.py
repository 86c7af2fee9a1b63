"""Starts a partition's sessions on schedule, and watches how well this process keeps up."""

import asyncio
import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from time import perf_counter, thread_time

from seatrial.agents.base import Target
from seatrial.core.errors import SetupError
from seatrial.core.meter import Meter
from seatrial.core.redaction import Redactor
from seatrial.engine.case import Equip
from seatrial.soak.partition import Partition
from seatrial.soak.rate_limit import wait_until
from seatrial.soak.sample import Sample
from seatrial.soak.session import Load, Session
from seatrial.system import rare_collections

_SPARE_FILES = 64
_FILES_A_SESSION = 4  # idle connections stay open, to each version's model and to its tools
_SPARE_OBJECTS = 20_000
_OBJECTS_A_SESSION = 100


def room_for_sessions(partition: Partition) -> int:
    """Raises the open-file limit, and says how many sessions this process can then hold at once."""
    wanted = len(partition.virtual_users)
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for files in (_FILES_A_SESSION * wanted + 4 * _SPARE_FILES, wanted + _SPARE_FILES):
        files = files if hard == resource.RLIM_INFINITY else min(files, hard)
        if soft != resource.RLIM_INFINITY and soft < files:
            with suppress(ValueError, OSError):  # macOS refuses more than a limit of its own
                resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
                soft = files
    room = wanted if soft == resource.RLIM_INFINITY else min(wanted, soft - _SPARE_FILES)
    if room < (wanted if partition.stage.concurrency else 1):
        raise SetupError(
            f"Stage {partition.stage_index + 1} needs {wanted + _SPARE_FILES:,} open files, and the limit is {soft:,}. "
            f"Raise it (ulimit -n {wanted * _FILES_A_SESSION + _SPARE_FILES}), or use more --processes."
        )
    return room


TICK_MS = 10.0
REPORT_EVERY_S = 1.0

Progress = Callable[[Sample], None]


async def generate(
    partition: Partition, target: Target, redactor: Redactor, meter: Meter, progress: Progress, equip: Equip
) -> Sample:
    """Plays the partition and returns what was measured, also when the meter stops it early."""
    room = room_for_sessions(partition)
    load = Load(partition, target, redactor, meter, equip)
    sample = load.sample

    def clock() -> Sample:
        sample.duration_s, sample.cpu_s = perf_counter() - load.began, thread_time() - cpu_began
        return sample

    gc.collect(1)  # what start-up left, before anything is timed
    # A collection walks every open session, and would be timed as the agent's latency.
    with rare_collections(_SPARE_OBJECTS + _OBJECTS_A_SESSION * room):
        load.began, cpu_began = perf_counter(), thread_time()
        tasks = [
            asyncio.create_task(_start_sessions(load, room)),
            asyncio.create_task(_watch(load, lambda: progress(clock().in_brief()))),
            asyncio.create_task(meter.aborted.wait()),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            clock()
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    sample.out_of_money = partition.budget is not None and sample.counts.spent > partition.budget
    return sample


async def _start_sessions(load: Load, room: int) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            if rate := load.partition.stage.arrival_rate:
                await _at_an_arrival_rate(load, group, rate, room)
            else:
                await _at_a_concurrency(load, group)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None  # a wrong key fails every session in the same way


async def _at_a_concurrency(load: Load, group: asyncio.TaskGroup) -> None:
    """Runs a closed loop: each virtual user starts a session when its last one has ended."""
    partition = load.partition
    # Each virtual user's first session is its own, so that early virtual users cannot use up those of late ones.
    waiting = islice(partition.sessions(), len(partition.virtual_users), None)

    async def virtual_user(index: int | None) -> None:
        while index is not None and not load.meter.stopped:
            await _play(load, index)
            await asyncio.sleep(0)  # an agent that never waits must not shut out the other virtual users
            index = next(waiting, None)

    gap_s = partition.settings.ramp.ramp_in_of(partition.stage) / partition.stage.most_at_once
    for number in partition.virtual_users:
        if not await wait_until(load.began + number * gap_s, load.meter):
            return
        group.create_task(virtual_user(partition.first + number))


async def _at_an_arrival_rate(load: Load, group: asyncio.TaskGroup, rate: float, room: int) -> None:
    """Runs an open loop: sessions fall due whatever the agent does, and any wait counts as latency."""
    places = asyncio.Semaphore(room)

    async def attend(index: int, due: float) -> None:
        await _play(load, index, due)
        places.release()

    for index in load.partition.sessions():
        due = load.began + (index - load.partition.first) / rate
        if not await wait_until(due, load.meter):
            return
        load.sample.counts.starved += places.locked() and not load.partition.stage.concurrency
        await places.acquire()
        if not load.meter.stopped:
            group.create_task(attend(index, due))


async def _play(load: Load, index: int, due: float | None = None) -> None:
    if not await Session(load, index, due).play():
        await load.rate_limit.restart(lambda: Session(load, index).play())


async def _watch(load: Load, report: Callable[[], None]) -> None:
    """Measures how late timers fire, which is about how long a reply waits for this process, and reports progress."""
    lags, reported = load.sample.counts.lag, load.began
    while True:
        asleep = perf_counter()
        try:
            await asyncio.sleep(TICK_MS / 1e3)
        finally:  # also for the last tick, which may be the only one of a stage that was one long stall
            lag = (perf_counter() - asleep) * 1e3 - TICK_MS
            lags.add(max(lag, 0.0))
            while (lag := lag - TICK_MS) > 0:  # the ticks that a stall swallowed were late too
                lags.add(lag)
        if asleep - reported >= REPORT_EVERY_S:
            reported = asleep
            report()
