"""Schedules a run: it plays jobs, stores each as it finishes, and never plays one twice."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, Protocol

import msgspec
from sqlalchemy import Connection

from seatrial.agents.base import Target
from seatrial.agents.connections import Connections
from seatrial.checks.base import Judge, NoVerdictError, grade
from seatrial.checks.rules import Rules
from seatrial.core.meter import Meter
from seatrial.core.redaction import Redactor
from seatrial.core.results.base import RunResult
from seatrial.core.transcript import LEAST_VISIBLE_FIRST, ToolVisibility, Transcript
from seatrial.core.verdict import BASELINE, CANDIDATE, Job, Outcome, Verdict
from seatrial.engine.case import Case, Equip, outcome_of, unequipped
from seatrial.engine.play import play, whole_prompt
from seatrial.providers.base import DEFAULT_CONCURRENCY
from seatrial.spec.environment import Environment
from seatrial.spec.plan import RunPlan
from seatrial.store import attempts, runs
from seatrial.store.attempts import Finished
from seatrial.store.database import Store
from seatrial.store.recorder import Recorder

_TOTALS = "totals"

LARGEST_KEPT_STATE_KB = 256


class Fleet(Protocol):
    """Other processes that share a run. Each opens the same run from its stored plan."""

    async def play(self, run: "Run", jobs: Sequence[Job]) -> dict[Job, Outcome]:
        """Returns when every job has a stored outcome, or the run's meter has stopped."""
        ...

    async def size(self) -> int: ...

    async def together(
        self, run: "Run", partitions: Sequence[bytes], progress: Callable[[list[bytes]], None]
    ) -> list[bytes] | None:
        """Plays one partition of a soak stage on each worker, all starting at once. None if one was lost.

        Meanwhile `progress` gets what the partitions have measured so far.
        """
        ...


@dataclass
class Run:
    """One open run: its plan, cases and targets, and the means to play, grade and store its jobs."""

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
    equip: Equip = unequipped  # for cases that are made during the run
    connections: Connections | None = None  # through which more sides can be opened
    paid_blocks: frozenset[str] = frozenset()  # of the soak, which an earlier run measured
    _planned: set[Job] = field(default_factory=set)
    _counted: set[Job] = field(default_factory=set)

    def __post_init__(self) -> None:
        defaults = (target.default_concurrency for target in self.targets.values())
        self.concurrency = self.plan.concurrency or min(defaults, default=DEFAULT_CONCURRENCY)
        self._prompts = {
            side: whole_prompt(version.system_prompt if version.model else None, version.tools)
            for side, version in self.plan.versions.items()
        }
        self._opened = perf_counter()
        self._slots = asyncio.Semaphore(self.concurrency)
        self._recorder = Recorder(self.store, self.id, self.concurrency)

    def expect(self, jobs: Iterable[Job]) -> None:
        """Counts these jobs as planned, though they may be played later."""
        known = len(self._planned)
        self._planned.update(jobs)
        self.meter.planned += len(self._planned) - known

    async def play(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        """Starts jobs in order. Those that the meter stopped from being played are left out."""
        self.expect(jobs)
        outcomes = await self.stored(jobs)
        if waiting := [job for job in jobs if job not in outcomes]:
            outcomes |= await (self.fleet.play(self, waiting) if self.fleet else self.play_here(waiting))
        return {job: outcomes[job] for job in jobs if job in outcomes}

    async def play_here(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        """Plays the jobs in this process. Calls that overlap share the run's concurrency."""
        outcomes: dict[Job, Outcome] = {}
        waiting = iter(jobs)

        async def worker() -> None:
            async with self._slots:
                while not self.meter.stopped and (job := next(waiting, None)):
                    finished = await self.attempt(job)
                    outcomes[job] = finished[0]
                    self._count(finished[0])
                    await self._recorder.save(finished)

        try:
            await self.until_aborted([worker] * min(self.concurrency, len(jobs)))
        finally:
            await self._recorder.drain()
        return outcomes

    def take_as_paid(self, jobs: Iterable[Job], blocks: Iterable[str]) -> None:
        """Leaves work that was copied from an earlier run out of this run's conversations and cost."""
        paid = set(jobs)
        self._planned |= paid
        self._counted |= paid
        self.paid_blocks = frozenset(blocks)

    async def restore_totals(self) -> None:
        """Adds the time and the spend of earlier tries at this run, which its stored outcomes do not hold."""
        if saved := await self.store.aread(lambda db: runs.checkpoint(db, self.id, _TOTALS)):
            seconds, self.meter.unstored = json.loads(saved)
            self._opened -= seconds
            if self.meter.unstored:
                self.meter.spend(self.meter.unstored)

    def save_totals(self, db: Connection) -> None:
        totals = [perf_counter() - self._opened, round(self.meter.unstored, 8)]
        runs.replace_checkpoint(db, self.id, _TOTALS, json.dumps(totals).encode())

    def visibilities(self) -> set[ToolVisibility]:
        return {target.visibility for target in self.targets.values()}

    def complete(self, result: RunResult) -> None:
        """Fills in what every kind of result has. A run that was stopped early has not passed."""
        versions, meter = self.plan.versions, self.meter
        result.run_id = self.id
        result.candidate_version_id = versions[CANDIDATE].id
        result.baseline_version_id = versions[BASELINE].id if BASELINE in versions else None
        result.tools = min(self.visibilities(), key=LEAST_VISIBLE_FIRST.index, default=result.tools)
        result.conversations, result.cost = meter.done, meter.cost
        result.cost_by_role = {role: cost and round(cost, 8) for role, cost in meter.by_role.items()}
        result.cached_input_share = round(meter.cached_tokens / meter.input_tokens, 4) if meter.input_tokens else None
        result.duration_s = round(perf_counter() - self._opened, 3)
        if meter.stopped and (meter.done < meter.planned or result.conclusion == "inconclusive"):
            result.stopped = meter.stopped
            if result.conclusion == "pass":
                result.conclusion = "inconclusive"

    async def until_aborted(self, work: Sequence[Callable[[], Awaitable[None]]]) -> None:
        """Runs these side by side. The first error, or an abort of the run, cancels the rest."""
        tasks = [asyncio.ensure_future(start()) for start in work]
        together = asyncio.gather(*tasks)
        aborted = asyncio.ensure_future(self.meter.aborted.wait())
        try:
            await asyncio.wait((together, aborted), return_when=asyncio.FIRST_COMPLETED)
            if together.done():
                together.result()
        finally:
            for task in (*tasks, aborted):
                task.cancel()
            await asyncio.gather(together, *tasks, aborted, return_exceptions=True)

    async def attempt(self, job: Job) -> Finished:
        """Plays and grades one job."""
        target = self.targets[job.side]
        try:
            case = self.cases[job.case].fitted_to(target)
        except NoVerdictError as error:
            return Outcome(job, error.verdict()), None
        transcript = await play(target, case, self.redactor)
        verdict = await self.grade(job.side, case, transcript)
        if transcript.state is not None:
            transcript.state = _state_to_keep(transcript.state, self.redactor, target)
        prompt = whole_prompt(target.system_prompt, target.tools.values()) if self.plan.kind == "gate" else None
        return outcome_of(job, verdict, transcript, prompt), transcript

    async def grade(self, side: str, case: Case, transcript: Transcript) -> Verdict:
        """Puts a conversation to the project's rules and to its case's checks."""
        checks = case.checks
        # The rules come first, since a probe that never arrived stops the grading. Recorded turns are compared.
        if case.kind in ("test", "row", "probe", "control") and (rules := self.plan.rules_for(side)):
            checks = (Rules(rules), *checks)
        verdict = await grade(checks, transcript, self.judge, case.environment, self._prompts.get(side))
        if verdict.reasons:  # a user's own check can say anything
            verdict.reasons = [self.redactor.scrub(reason) for reason in verdict.reasons]
            verdict.evidence = [replace(each, reason=self.redactor.scrub(each.reason)) for each in verdict.evidence]
        return verdict

    async def stored(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        """The outcomes that the store has for these jobs, whoever played them."""
        outcomes = await self.store.aread(lambda db: attempts.outcomes(db, self.id, jobs))
        for outcome in outcomes.values():
            self._count(outcome)
        return outcomes

    async def transcript_of(self, outcome: Outcome, run_id: str | None = None) -> Transcript | None:
        """Reads an outcome's conversation from the store. `run_id` names another run that it belongs to."""
        ids = [outcome.conversation_id or ""]
        return (await self.store.aread(lambda db: attempts.transcripts(db, run_id or self.id, ids))).get(ids[0])

    def _count(self, outcome: Outcome) -> None:
        job, status, meter = outcome.job, outcome.status, self.meter
        if job in self._counted or job not in self._planned:
            return
        self._counted.add(job)
        if outcome.conversation_id is None:
            meter.planned -= 1
            return
        meter.done += 1
        meter.input_tokens += outcome.input_tokens
        meter.cached_tokens += outcome.cached_tokens
        meter.failed += status == "fail"
        meter.errored += status == "error"
        for role, cost in outcome.costs().items():
            meter.spend(cost, role)


def _state_to_keep(state: Any, redactor: Redactor, target: Target) -> Any:
    """The backend's state as it is stored, which it is not if it is large or holds a secret."""
    encoded = msgspec.json.encode(state)
    if len(encoded) > LARGEST_KEPT_STATE_KB << 10:
        return None
    text = encoded.decode()
    return None if redactor.scrub(text) != text or any(each in text for each in target.real_secrets.values()) else state
