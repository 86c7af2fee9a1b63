"""Reads a variant's conversation for a behaviour, beside a conversation that is known not to show it."""

from dataclasses import dataclass, field

from seatrial.core.results.gate import Finding
from seatrial.core.verdict import Outcome
from seatrial.engine.case import Case
from seatrial.gate.behaviours import ComparedCase, Observation, shown
from seatrial.service.behaviours import BehaviourCheck
from seatrial.service.trials import Reader
from seatrial.service.variants import VariantRun
from seatrial.store import attempts


@dataclass
class BehaviourReference:
    """Compares conversations with a reference conversation of the same case, which it keeps by the case's key."""

    run: VariantRun
    references: dict[str, tuple[ComparedCase, Observation]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check = BehaviourCheck(self.run)

    async def observation(self, outcome: Outcome, run_id: str) -> tuple[ComparedCase, Observation]:
        transcript = await self.run.transcript_of(outcome, run_id)
        async with self.run.opened(outcome.job.side) as target:
            return self._check.read_alone(outcome, transcript if target else None)

    async def refer_to(self, outcome: Outcome, run_id: str) -> Observation:
        """Makes this conversation the reference for its case."""
        subject, observation = self.references[outcome.job.case] = await self.observation(outcome, run_id)
        for write in observation.writes:
            subject.arguments.setdefault(write.name, []).append(write.arguments)
        return observation

    async def behaviours(self, outcome: Outcome, replies: dict[str, ComparedCase]) -> tuple[set[str], Observation]:
        """The ids of what this conversation shows and its reference does not, or the other way round."""
        subject, reference = self.references[outcome.job.case]
        _, observation = await self.observation(outcome, self.run.id)
        return shown(observation, reference, subject, replies).keys() - shown(
            reference, observation, subject, replies
        ), observation


async def behaviour_reader(run: VariantRun, gate_id: str, blocker: Finding) -> Reader:
    """Tells whether a conversation shows the blocker's behaviour, beside the baseline's play in the gate."""
    reference_plays, name = BehaviourReference(run), blocker.id or ""
    halfway: dict[str, float] = {}  # between what the baseline and the candidate took

    def amount(observation: Observation) -> float:
        dollars = observation.outcome and observation.outcome.uncached_cost
        return observation.model_calls if name == "model_calls" else dollars or observation.tokens or 0

    for example in blocker.examples:
        with run.store.read() as db:
            before, after = (
                attempts.outcome_of_conversation(db, gate_id, each.conversation_id or "")
                for each in (example.baseline, example.candidate)
            )
        if before and after:
            reference = await reference_plays.refer_to(before, gate_id)
            halfway[before.job.case] = (
                amount(reference) + amount((await reference_plays.observation(after, gate_id))[1])
            ) / 2
    elsewhere = ComparedCase(Case(kind="turn"), [], recorded=Observation())
    stock = {example.candidate.actual: elsewhere for example in blocker.examples} if name == "stock_reply" else {}

    async def read(outcome: Outcome) -> bool | None:
        if outcome.job.case not in reference_plays.references:
            return None
        found, observation = await reference_plays.behaviours(outcome, stock)
        if any(name in (each, each.partition(":")[0]) for each in found):
            return True
        if observation.unknown:
            return None
        return name in ("turn_cost", "model_calls") and amount(observation) > halfway[outcome.job.case]

    return read
