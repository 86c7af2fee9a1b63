"""Plays one case, or the turns that show a behaviour, on the versions that a search asks for."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from seatrial.ablation.search import Edits
from seatrial.checks.text import texts_in
from seatrial.core.verdict import Outcome
from seatrial.engine.case import Case
from seatrial.service.variants import Variant, VariantRun

# Whether a conversation shows the fault. None if it does not tell.
Reader = Callable[[Outcome], Awaitable[bool | None]]


async def has_failed(outcome: Outcome) -> bool | None:
    return {"fail": True, "pass": False}.get(outcome.status)


async def has_errored(outcome: Outcome) -> bool | None:
    return None if outcome.status == "skipped" else outcome.status == "error"


def text_of_case(case: Case) -> str:
    return " ".join(texts_in(case.source.as_data())) if case.source else ""


@dataclass
class CaseTrial:
    """A search's `Trial`. Several cases take turns. `spend` may raise, to refuse so many more conversations."""

    run: VariantRun
    variant: Callable[[Edits], Variant | None]
    cases: Sequence[Case]
    read: Reader = has_failed
    spend: Callable[[int], None] = lambda _: None
    first_attempt: int = 0  # a later one keeps an earlier trial's conversations out of this one
    played: list[Outcome] = field(default_factory=list)
    asked: Counter[str] = field(default_factory=Counter)  # by side

    async def __call__(self, edits: Edits, times: int) -> list[bool | None]:
        if (variant := self.variant(edits)) is None:
            return [None] * times
        self.spend(times)
        first, count = self.asked[variant.side], len(self.cases)
        self.asked[variant.side] += times
        plays = [
            (self.cases[number % count], self.first_attempt + number // count) for number in range(first, first + times)
        ]
        outcomes = await self.run.play_variant(variant, plays)
        self.played += [outcome for outcome in outcomes if outcome.conversation_id]
        return [await self.read(outcome) if outcome.conversation_id else None for outcome in outcomes]
