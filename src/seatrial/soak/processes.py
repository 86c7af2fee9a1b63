"""Plays partitions of a stage in processes of their own: for more cores, and on a server's workers.

Parent and child talk over the child's standard streams. The parent sends an `Order`, waits for READY and sends one byte
to start. Closing the stream aborts the partition, so a child never outlives its parent.
"""

import asyncio
import os
import pickle
import struct
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

from seatrial.agents.connections import connect
from seatrial.agents.factory import Side, open_target, side_of
from seatrial.core.errors import SeatrialError, SetupError
from seatrial.core.meter import INTERRUPTED, Meter
from seatrial.engine.case import Equip, unequipped
from seatrial.soak.generator import Progress, generate
from seatrial.soak.partition import Partition
from seatrial.soak.sample import Sample, merged
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.plan import RunPlan
from seatrial.system import run_async, take_standard_streams

if TYPE_CHECKING:  # a child needs no store
    from seatrial.engine.scheduler import Run

Ready = Callable[[], Awaitable[object]]

_CLOSING_S = 5.0
READY, PROGRESS, RESULT, FAILURE = range(4)
HEADER = struct.Struct("!BQ")  # the kind of message, and its length


@dataclass(frozen=True)
class Order:
    """All that a child needs to open the agent and play its partition."""

    partition: Partition
    version: AgentVersion
    environment: Environment
    seed: str
    side: Side
    real_secrets: Mapping[str, str] = field(repr=False)  # of both sides
    fixtures: tuple[RunPlan, Environment] | None  # where the sessions have a backend, or rules with checks


def runs_in_process(run: "Run", side: str) -> bool:
    """Whether the side is a `local` model, which lives in this process. Copies of it would be another agent."""
    return (run.plan.versions[side].model or "").startswith("local/")


async def play_partition(run: "Run", partition: bytes, ready: Ready, progress: Progress) -> bytes:
    """Plays a partition on a worker. It calls `ready` once it is set up, and starts when that returns."""
    part = Partition.model_validate_json(partition)
    if runs_in_process(run, part.side):
        await ready()
        return (await generate(part, run.targets[part.side], run.redactor, run.meter, progress, run.equip)).encode()
    return (await _in_child(run, part, ready, progress)).encode()


async def play_on_cores(run: "Run", partitions: list[Partition], progress: Progress) -> Sample:
    everyone = asyncio.Barrier(len(partitions))
    latest = [Sample() for _ in partitions]

    def report(part: int, sample: Sample) -> None:
        latest[part] = sample
        progress(merged(latest))

    try:
        async with asyncio.TaskGroup() as group:
            playing = [
                group.create_task(_in_child(run, partition, everyone.wait, partial(report, partition.part)))
                for partition in partitions
            ]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return merged([task.result() for task in playing])


async def _in_child(run: "Run", partition: Partition, ready: Ready, progress: Progress) -> Sample:
    environment = run.plan.environments.get(partition.side, run.environment)
    side = side_of(run.plan, partition.side, run.environment.root, run.targets[partition.side].trust)
    secrets = run.targets[partition.side].real_secrets
    plan = run.plan.model_copy(update={"suite": run.plan.suite.with_cases(), "retired": None, "environments": {}})
    fixtures = (plan, run.environment) if plan.has_fixtures() else None
    order = Order(partition, run.plan.versions[partition.side], environment, run.plan.seed, side, secrets, fixtures)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", f"from {__name__} import main; main()"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C reaches it through this process, which collects what it has
    )
    orders, answers = process.stdin, process.stdout
    assert orders and answers

    async def start() -> None:
        await ready()
        orders.write(b"!")

    async def steer() -> None:
        await is_set_up.wait()
        await run.until_aborted([start])
        await run.meter.aborted.wait()

    is_set_up = asyncio.Event()
    steering = asyncio.create_task(steer())
    steering.add_done_callback(lambda _: orders.close())
    try:
        orders.write(pickle.dumps(order))
        while True:
            kind, length = HEADER.unpack(await answers.readexactly(HEADER.size))
            body = await answers.readexactly(length)
            if kind == READY:
                is_set_up.set()
            elif kind == PROGRESS:
                progress(Sample.decode(body))
            elif kind == FAILURE:
                raise SetupError(body.decode())
            else:
                if steering.done():
                    steering.result()  # if `ready` failed, that is why the partition was aborted
                return Sample.decode(body)
    except asyncio.IncompleteReadError:
        raise SetupError(f"A process that generated the load died, with exit code {await process.wait()}.") from None
    finally:
        steering.cancel()
        await _reap(process)


async def _reap(process: asyncio.subprocess.Process) -> None:
    """Ends the child. It gets time to close the agent's own processes, and what it still sends is read."""
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_S):
                await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()


async def _serve(orders: BinaryIO, answers: BinaryIO) -> None:
    def send(kind: int, body: bytes = b"") -> None:
        with suppress(BrokenPipeError):
            answers.write(HEADER.pack(kind, len(body)) + body)
            answers.flush()

    order: Order = pickle.load(orders)
    meter, started, loop = Meter(max_cost=order.partition.budget), asyncio.Event(), asyncio.get_running_loop()

    def listen() -> None:
        with suppress(RuntimeError):  # the loop has closed, so there is nothing left to tell
            if os.read(orders.fileno(), 1):
                loop.call_soon_threadsafe(started.set)
                os.read(orders.fileno(), 1)
            loop.call_soon_threadsafe(meter.abort, INTERRUPTED)
            loop.call_soon_threadsafe(started.set)

    threading.Thread(target=listen, daemon=True).start()
    try:
        async with connect() as connections:
            for variable, secret in order.real_secrets.items():
                connections.redactor.add_secret(variable, secret)
            target = await open_target(order.version, order.environment, connections, seed=order.seed, side=order.side)
            target.real_secrets = order.real_secrets
            equip: Equip = unequipped
            if order.fixtures:
                from seatrial.engine.fixtures import open_fixtures

                equip, _ = await open_fixtures(*order.fixtures, connections)
            send(READY)
            await started.wait()
            sample = await generate(
                order.partition,
                target,
                connections.redactor,
                meter,
                lambda so_far: send(PROGRESS, so_far.encode()),
                equip,
            )
            send(RESULT, sample.encode())
    except SeatrialError as error:
        send(FAILURE, str(error).encode())


def main() -> None:
    orders, answers = take_standard_streams()
    run_async(_serve(os.fdopen(orders, "rb"), os.fdopen(answers, "wb")))
