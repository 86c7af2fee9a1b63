"""A run under way: it plays jobs, stores each as it finishes, and never plays one twice."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from seatrial.checks.judge import Judge
from seatrial.core.meter import Meter
from seatrial.core.redaction import Redactor
from seatrial.core.verdict import Job, Outcome, Verdict
from seatrial.engine.play import play
from seatrial.engine.scenario import Scenario
from seatrial.runners.case import Case, Skip, outcome_of
from seatrial.spec.environment import Environment
from seatrial.spec.plan import RunPlan
from seatrial.store import attempts
from seatrial.store.attempts import Finished
from seatrial.store.database import Store
from seatrial.store.recorder import Recorder
from seatrial.targets.base import DEFAULT_CONCURRENCY, Target


class Fleet(Protocol):
    """Other processes that share a run. Each opens the same run from its stored plan."""

    async def play(self, run: "Run", jobs: Sequence[Job]) -> None:
        """Returns when every job has a stored outcome, or the run's meter has stopped."""
        ...

    async def size(self) -> int: ...

    async def together(self, run: "Run", shares: Sequence[bytes]) -> list[bytes] | None:
        """Plays one share of a soak stage on each worker, all starting at once. None if one was lost."""
        ...


@dataclass
class Run:
    id: str
    plan: RunPlan
    store: Store
    meter: Meter
    environment: Environment
    cases: Mapping[str, Case]
    targets: Mapping[str, Target]
    judge: Judge | None
    redactor: Redactor
    fleet: Fleet | None = None
    _counted: set[Job] = field(default_factory=set)

    @property
    def concurrency(self) -> int:
        defaults = (target.default_concurrency for target in self.targets.values())
        return self.plan.concurrency or min(defaults, default=DEFAULT_CONCURRENCY)

    async def play(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        """Starts jobs in order. Those that the meter stopped from being played are left out."""
        self.meter.planned += sum(job not in self._counted for job in jobs)
        outcomes = await self._stored(jobs)
        if waiting := [job for job in jobs if job not in outcomes]:
            if self.fleet:
                await self.fleet.play(self, waiting)
                outcomes |= await self._stored(waiting)
            else:
                await self._play_here(iter(waiting), outcomes, min(self.concurrency, len(waiting)))
        return {job: outcomes[job] for job in jobs if job in outcomes}

    async def until_aborted(self, work: Sequence[Callable[[], Awaitable[None]]]) -> None:
        """Runs these side by side. The first error, or an abort of the run, cancels the rest."""
        lanes = [asyncio.ensure_future(lane()) for lane in work]
        together = asyncio.gather(*lanes)
        aborted = asyncio.ensure_future(self.meter.aborted.wait())
        try:
            await asyncio.wait((together, aborted), return_when=asyncio.FIRST_COMPLETED)
            if together.done():
                together.result()
        finally:
            for task in (*lanes, aborted):
                task.cancel()
            await asyncio.gather(together, *lanes, aborted, return_exceptions=True)

    async def attempt(self, job: Job) -> Finished:
        case, target = self.cases[job.case], self.targets[job.side]
        scenario = case.scenario(target)
        if isinstance(scenario, Scenario):
            transcript = await play(target, scenario, self.redactor)
            return outcome_of(job, await case.grade(transcript, target, self.judge), transcript), transcript
        verdict = Verdict("skipped", [scenario.reason]) if isinstance(scenario, Skip) else scenario
        return Outcome(job, verdict), None

    async def _stored(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        def read() -> dict[Job, Outcome]:
            with self.store.read() as db:
                return attempts.outcomes(db, self.id, jobs)

        outcomes = await asyncio.to_thread(read)
        for outcome in outcomes.values():
            self._count(outcome)
        return outcomes

    async def _play_here(self, jobs: Iterator[Job], outcomes: dict[Job, Outcome], lanes: int) -> None:
        recorder = Recorder(self.store, self.id)

        async def lane() -> None:
            while not self.meter.stopped and (job := next(jobs, None)):
                finished = await self.attempt(job)
                outcomes[job] = finished[0]
                self._count(finished[0])
                await recorder.save(finished)

        try:
            await self.until_aborted([lane] * lanes)
        finally:
            await recorder.drain()

    def _count(self, outcome: Outcome) -> None:
        if outcome.job in self._counted:
            return
        self._counted.add(outcome.job)
        meter = self.meter
        if outcome.conversation_id is None:
            meter.planned -= 1
            return
        meter.done += 1
        meter.failed += outcome.status == "fail"
        meter.errored += outcome.status == "error"
        # A conversation that never got an answer has no bill.
        if outcome.cost is not None or outcome.latencies_ms:
            meter.spend(outcome.cost)
        meter.spend(outcome.verdict.judge_cost)
