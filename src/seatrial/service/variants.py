"""Plays cases on versions that are made during a run. They are never saved as versions of the agent."""

import asyncio
import copy
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

from seatrial.agents.base import Target
from seatrial.agents.factory import Side, open_target, side_of
from seatrial.agents.tool_trust import ToolTrust
from seatrial.core.errors import InputError, SetupError
from seatrial.core.verdict import BASELINE, CANDIDATE, VARIANT, Job, Outcome, Verdict
from seatrial.engine.case import Case
from seatrial.engine.play import whole_prompt
from seatrial.engine.scheduler import Run
from seatrial.gate.attempts import StoppedError
from seatrial.spec.agent import AgentVersion
from seatrial.store.attempts import Finished

MOST_IDLE = 6  # open variants, each of which may have a process


@dataclass(frozen=True)
class Variant:
    """A version that a search made, with only some edits of a change or without some rules."""

    version: AgentVersion
    mixes_code: bool = False  # it has Python files of both the baseline and the candidate

    @property
    def side(self) -> str:
        return VARIANT + self.version.digest()[:16]


@dataclass
class VariantRun(Run):
    """More sides for a run, under its id and its meter. Each is opened when a conversation first needs it.

    A variant's tools are held to the baseline's, as the candidate's are. It is graded by the candidate's rules.
    """

    targets: dict[str, Target]
    cases: dict[str, Case]
    _variants: dict[str, Variant] = field(default_factory=dict)
    _stacks: dict[str, AsyncExitStack] = field(default_factory=dict)  # in the order of their last use
    _unusable: dict[str, str] = field(default_factory=dict)
    _in_use: Counter[str] = field(default_factory=Counter)
    _opening: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def play_variant(self, variant: Variant, plays: Sequence[tuple[Case, int]]) -> list[Outcome]:
        """Plays each case, as the attempt of that number. Raises `StoppedError` once the run has stopped."""
        side = variant.side
        self._variants[side] = variant
        self.cases.update((case.key, case) for case, _ in plays)
        jobs = [Job(side, case.key, attempt) for case, attempt in plays]
        outcomes = await self.play(jobs)
        if len(outcomes) < len(jobs):
            raise StoppedError
        return [outcomes[job] for job in jobs]

    @asynccontextmanager
    async def opened(self, side: str) -> AsyncIterator[Target | None]:
        """The side's target, which stays open meanwhile. None if it cannot be run."""
        self._in_use[side] += 1
        try:
            async with self._opening:
                if side not in self.targets and side not in self._unusable:
                    await self._close_idle()
                    await self._open(self._variants[side])
            if side in self._stacks:
                self._stacks[side] = self._stacks.pop(side)
            yield self.targets.get(side)
        finally:
            self._in_use[side] -= 1

    async def attempt(self, job: Job) -> Finished:
        async with self.opened(job.side) as target:
            try:
                if target and job.side not in self._unusable:
                    return await super().attempt(job)
            except SetupError as error:
                if self._own_side(self._variants[job.side].version) or not self.plan.is_gated:
                    raise
                self._unusable[job.side] = str(error)
        return Outcome(job, Verdict("skipped", [f"this version cannot be run: {self._unusable[job.side]}"])), None

    async def close(self) -> None:
        for stack in self._stacks.values():
            await stack.aclose()

    def _own_side(self, version: AgentVersion) -> str | None:
        return next((side for side, own in self.plan.versions.items() if own == version), None)

    async def _open(self, variant: Variant) -> None:
        version, candidate = variant.version, self.targets[CANDIDATE]
        self._prompts[variant.side] = whole_prompt(version.system_prompt if version.model else None, version.tools)
        if own := self._own_side(version):
            self.targets[variant.side] = self.targets[own]
            return
        assert self.connections is not None
        connections = copy.copy(self.connections)  # the models are shared, and what else it opens is its own
        connections.stack = AsyncExitStack()
        self._stacks[variant.side] = connections.stack
        # It reaches its model as the side does whose model it has.
        ends: Mapping[str, AgentVersion] = self.plan.versions
        has_old_model = (version.model, version.provider) != (ends[CANDIDATE].model, ends[CANDIDATE].provider)
        like = BASELINE if has_old_model else CANDIDATE
        trust = self._trust_for(variant)
        side = Side(None, side_of(self.plan, like, self.environment.root, trust).keeps_its_address, trust)
        environment = self.plan.environments.get(like, self.environment)
        try:
            target = await open_target(version, environment, connections, seed=self.plan.seed, side=side)
        except (SetupError, InputError) as error:
            self._unusable[variant.side] = self.redactor.scrub(str(error).partition("\n")[0])
            return
        for name, tool in candidate.tools.items():  # tests may use a tool's other name
            for other in tool.names:
                trust.other_names[other] = {name, *tool.renamed_from}
        target.apply_trust()
        target.real_secrets = candidate.real_secrets
        target.secrets = tuple(dict.fromkeys([*target.secrets, *candidate.secrets]))
        self.targets[variant.side] = target

    def _trust_for(self, variant: Variant) -> ToolTrust:
        """Lets a variant really run only what both versions may. It can have one's code with the other's marks."""
        own, version = self.targets[CANDIDATE].trust, self.plan.versions[CANDIDATE]
        trust = ToolTrust(own.baseline, own.in_gate, own.accepted, harmless=own.harmless)
        if not (own.in_gate and version.python):
            return trust
        if variant.mixes_code:  # new code may call a tool whose wrapping is in a file that this version lacks
            trust.also_wrapped = own.found
        if trust.harmless is None and version.side_effects == "sandboxed":
            trust.harmless = set(version.harmless_tools)
        writes = [each for each in own.found.values() if not each.tool.read_only]
        once_reads = {
            before.tool.name: replace(before, tool=before.tool.model_copy(update={"read_only": False}))
            for before in map(own.counterpart, writes)
            if before and before.tool.read_only
        }
        if once_reads:
            trust.baseline, trust.accepted = {**(own.baseline or {}), **once_reads}, own.accepted - once_reads.keys()
        return trust

    async def _close_idle(self) -> None:
        for side in [side for side in self._stacks if not self._in_use[side]][:-MOST_IDLE]:
            self.targets.pop(side, None)
            await self._stacks.pop(side).aclose()


@asynccontextmanager
async def variants_of(run: Run) -> AsyncIterator[VariantRun]:
    """Opens a run for variants. They are played in this process, since no other worker knows them."""
    plan = run.plan.model_copy(update={"baseline_rules": run.plan.suite.rules})
    variants = VariantRun(
        run.id,
        plan,
        run.store,
        run.meter,
        run.environment,
        dict(run.cases),
        dict(run.targets),
        run.judge,
        run.redactor,
        equip=run.equip,
        connections=run.connections,
    )
    try:
        yield variants
    finally:
        await variants.close()
