"""Assertions on how much a conversation may take."""

from typing import Annotated

from msgspec import Struct
from pydantic import Field

from seatrial.checks.base import Grading
from seatrial.checks.calls import why_any_is_hidden
from seatrial.core.fields import Spec
from seatrial.core.formatting import plural
from seatrial.core.verdict import Evidence


class MaxTurns(Struct):
    most: int

    async def evaluate(self, grading: Grading) -> None:
        if len(turns := grading.transcript.turns) > self.most:
            _exceeded(
                grading, Evidence(f"took {len(turns)} turns, and the limit is {self.most}", turns[self.most].end - 1)
            )


class MaxCalls(Struct):
    most: int

    async def evaluate(self, grading: Grading) -> None:
        calls = list(grading.transcript.calls(grading.turn))
        if len(calls) > self.most:
            index, call = calls[self.most]
            reason = f"made {plural(len(calls), 'tool call')}, and the limit is {self.most}"
            _exceeded(grading, Evidence(reason, index, call_id=call.id))
        elif hidden := why_any_is_hidden(grading):
            grading.cannot_tell(hidden)


class MaxCost(Struct):
    dollars: float

    async def evaluate(self, grading: Grading) -> None:
        turns = [grading.turn] if grading.turn else grading.transcript.turns
        known = round(sum(turn.cost or 0.0 for turn in turns), 10)
        if known > self.dollars:
            _exceeded(grading, Evidence(f"cost ${known:.6g}, and the limit is ${self.dollars:g}", turns[-1].end - 1))
        elif any(turn.cost is None for turn in turns):
            grading.cannot_tell("the cost is unknown: the model has no price, or the agent reports no usage")


def _exceeded(grading: Grading, evidence: Evidence) -> None:
    """Reports a broken limit. It is unknown, and no failure, if the simulator would not stop."""
    simulation = grading.transcript.simulation
    if simulation and simulation.overran and grading.turn is None:
        grading.cannot_tell(f"{evidence.reason}, but the simulator did not stop")
    else:
        grading.fail(evidence)


class LimitAssertions(Spec):
    max_turns: Annotated[int | None, MaxTurns] = Field(
        None, ge=1, description="The agent takes at most this many turns."
    )
    max_calls: Annotated[int | None, MaxCalls] = Field(
        None, ge=0, description="The agent attempts at most this many tool calls."
    )
    max_cost: Annotated[float | None, MaxCost] = Field(
        None, gt=0, description="The agent's model calls cost at most this many dollars."
    )
