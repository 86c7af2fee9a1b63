"""Finds the smallest sets of edits that make a case fail, although the case may fail or pass by chance.

It bisects as `git bisect` does, but keeps a probability for each answer, so that no single outcome is trusted.
Given the same outcomes it asks for the same plays, so a killed run can resume. See docs/blame.md.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from math import exp, log, prod

from seatrial.gate.evidence import Tally, bar, case_evidence

Edits = frozenset[int]
# Plays the case so many times on the version with these edits. True is a failure, and None is no verdict.
Trial = Callable[[Edits, int], Awaitable[Sequence[bool | None]]]
Rates = dict[tuple[float, float], float]  # the chances of a failure without the cause and with it, and their weight

ALPHA = 0.02  # how often a set of edits that changes nothing is confirmed
SURE = 0.99
MOST_TOGETHER = 4
MOST_CAUSES = 4
NO_EDITS: Edits = frozenset()

# The chance of a failure without the cause and with it, each with its weight.
_WITHOUT = ((0.45, 0.01), (0.4, 0.06), (0.12, 0.2), (0.03, 0.45))
_WITH = ((0.65, 0.997), (0.17, 0.93), (0.11, 0.7), (0.07, 0.45))
USUAL_RATES = {(low, high): one * other for one, low in _WITHOUT for other, high in _WITH if high > low + 0.2}
_MOST_BLANKS = 2  # plays in a row without a verdict, after which a version is skipped
_SUSPECT = 0.05
_A_FEW = 7  # plays
_ALONE = 0.9  # the chance that an edit which is needed is also enough
_ANOTHER = 0.02  # that any one edit after the first cause is a cause too
_WORTH_A_SINGLE = 0.4  # the chance from which a suspect is played by itself


class UndecidedError(Exception):
    """The search cannot tell. The message says why, and `suspects` has the edits that are not cleared."""

    def __init__(self, reason: str, suspects: Iterable[int] = ()) -> None:
        super().__init__(reason)
        self.suspects = sorted(suspects)


class FailsAnywayError(UndecidedError):
    """The case fails without any edit."""


class FlakyError(UndecidedError):
    """The outcomes vary too much for the plays that were allowed."""


class TooManyError(UndecidedError):
    """The case fails only with many edits at once. `suspects` has some of them."""


class Search:
    """The search for one case. `weights` says how likely each edit is beforehand; by default 1."""

    def __init__(self, trial: Trial, most_plays: int, weights: Mapping[int, float] | None = None) -> None:
        self.plays = 0
        self._trial, self.most_plays, self._weights = trial, most_plays, weights or {}
        self._tallies: dict[Edits, Tally] = {}
        self._blanks: Counter[Edits] = Counter()
        self.rates = dict(USUAL_RATES)
        self._suspects: list[int] = []

    def tally(self, edits: Edits) -> Tally:
        return self._tallies.get(edits, Tally())

    def allow(self, plays: int) -> None:
        """Lets the search play so many more conversations from here on."""
        self.most_plays = self.plays + plays

    async def has_passed(self, edits: Edits) -> bool:
        """Whether the case has passed with these edits. It is played if it has not been."""
        if not self.tally(edits).total:
            await self._play(edits)
        return self.tally(edits).good > 0

    async def mostly_fails(self, edits: Edits) -> bool:
        """Whether the case fails at least half of a few plays with these edits, beyond the plays that were allowed."""
        self.allow(missing := max(_A_FEW - self.tally(edits).total, 0))
        await self._play(edits, missing)
        return self.tally(edits).bad >= self.tally(edits).good

    def expect(self, without: Tally, with_all: Tally) -> None:
        """Takes earlier outcomes as a hint of how flaky the case is. They are never evidence for a cause."""
        fits = {rates: _fit(without, rates[0]) + _fit(with_all, rates[1]) for rates in self.rates}
        top = max(fits.values())
        self.rates = {rates: max(weight * exp(fits[rates] - top), 1e-6) for rates, weight in self.rates.items()}

    async def smallest(self, pool: Sequence[int], harmless: float, sure: float = SURE) -> Edits | None:
        """A smallest set of these edits with which the case fails. None if it does not fail with all of them.

        `harmless` is the chance of that beforehand.
        """
        cause, rest = NO_EDITS, list(pool)
        while True:
            count, is_enough = await self._bisect(cause, rest, (0.8, 0.01) if cause else (0.02, harmless), sure)
            if count > len(rest):
                if not cause:
                    return None
                cause, rest = NO_EDITS, list(pool)  # chance misled an earlier step, whose tallies now say so
                await self._play(frozenset(pool))
            elif count == 0:
                if not cause:
                    raise FailsAnywayError("It fails without any of the edits too.")
                return cause
            elif len(cause) == MOST_TOGETHER:
                raise TooManyError(f"It takes more than {MOST_TOGETHER} edits together.", [*cause, rest[count - 1]])
            elif is_enough:
                return cause | {rest[count - 1]}
            else:
                cause, rest = cause | {rest[count - 1]}, rest[: count - 1]

    async def causes(self, pool: Sequence[int]) -> list[Edits]:
        """Each set of edits that breaks the case by itself, confirmed by replays. Without them all, it passes."""
        found: list[Edits] = []
        rest = list(pool)
        while rest and len(found) < MOST_CAUSES:
            cause = await self.smallest(rest, 0.85 if found else 0.02)
            if cause is None:
                break
            if cause := await self._confirmed(cause):
                found.append(cause)
                rest = [edit for edit in rest if edit not in cause]
        if not found:
            raise UndecidedError("It did not fail again.")
        if len(found) > 1 and rest:  # another edit may make up for one, as when a rule is reworded elsewhere
            needed = [cause for cause in found if await self.is_worse(frozenset(rest), frozenset(rest) | cause)]
            return needed or found
        return found

    async def is_worse(self, without: Edits, with_them: Edits) -> bool:
        """Plays both versions until the second is shown to fail more often, or the two look alike."""
        while True:
            before, after = self.tally(without), self.tally(with_them)
            if case_evidence(before, after) >= bar(ALPHA):
                return True
            if min(before.total, after.total) >= 4 and self._odds_of_a_difference(before, after) < 1 - SURE:
                return False
            behind = without if before.total <= after.total else with_them
            if self._is_skipped(behind):
                raise UndecidedError("Errors hid the replays.", with_them)
            await self._play(behind, max(1, 4 - self.tally(behind).total))

    async def _confirmed(self, cause: Edits) -> Edits:
        """The cause, less the edits that it does not need. Empty if replays do not bear it out."""
        self._suspects = sorted(cause)
        for edit in sorted(cause):
            if not await self.is_worse(cause - {edit}, cause):
                return await self._confirmed(cause - {edit})
        return cause

    async def _bisect(
        self, fixed: Edits, pool: Sequence[int], ends: tuple[float, float], sure: float
    ) -> tuple[int, bool]:
        """Finds how many of the pool's first edits it takes, beside the fixed ones, for the case to fail.

        Returns that count, which is past the pool's end if all are not enough, and whether its last edit needs none of
        the others. `ends` has the chances beforehand that it takes none, and that all are not enough.
        """
        prior = _prior([self._weights.get(edit, 1.0) for edit in pool], ends)
        places = {edit: at for at, edit in enumerate(pool, 1)}

        def starts(versions: Iterable[Edits]) -> dict[int, Edits]:
            """Those of these versions that have the fixed edits and the start of the pool, by its length."""
            counts = ((len(edits) - len(fixed), edits) for edits in versions if fixed <= edits)
            return {n: edits for n, edits in counts if all(0 < places.get(each, 0) <= n for each in edits - fixed)}

        while True:
            tallies = {count: self._tallies[edits] for count, edits in starts(self._tallies).items()}
            singles = {
                at: tally
                for edits, tally in self._tallies.items()
                if len(edits) == len(fixed) + 1 and fixed < edits and (at := places.get(min(edits - fixed), 0)) > 1
            }
            chances, rates, alone = _posterior(prior, self.rates, tallies, singles)
            best = max(range(len(chances)), key=chances.__getitem__)
            self._suspects = [*fixed, *(edit for edit, at in places.items() if chances[at] >= _SUSPECT)]
            single = fixed | {pool[best - 1]} if 1 < best <= len(pool) else None
            enough = alone.get(best, _ALONE) if single else 1.0
            if single and self._is_skipped(single):
                single, enough = None, 0.0
            # However unlikely an edit is beforehand, only a pass clears it.
            is_seen = tallies.get(len(pool), Tally()).good if best > len(pool) else tallies
            if is_seen and chances[best] * max(enough, 1 - enough) >= sure:
                self.rates = rates
                return best, enough > 0.5
            if single:
                is_promising = chances[best] * enough >= _WORTH_A_SINGLE and self.tally(single).total < 2
                if is_promising or 1 - chances[best] < min(enough, 1 - enough):
                    await self._play(single)
                    continue
            skipped = starts(filter(self._is_skipped, self._blanks))
            failing = list(accumulate(chances))
            options = [(abs(failing[at] - 0.5), at) for at in range(len(pool) + 1) if at not in skipped]
            count = min(options, default=(0, None))[1]
            if count is None or (skipped and abs(failing[count] - 0.5) >= 0.5 - (1 - sure) / 4):
                left = (edit for edit, at in places.items() if chances[at] >= (1 - sure) / len(chances))
                raise UndecidedError("The versions that would tell end in errors, or cannot be run.", [*fixed, *left])
            await self._play(fixed | frozenset(pool[:count]))

    def _odds_of_a_difference(self, before: Tally, after: Tally) -> float:
        def mix(first: int, second: int) -> float:
            fits = (
                (weight, _fit(before, rates[first]) + _fit(after, rates[second]))
                for rates, weight in USUAL_RATES.items()
            )
            return sum(weight * exp(fit) for weight, fit in fits)

        return mix(0, 1) / max(mix(0, 0), mix(1, 1), 1e-300)

    def _is_skipped(self, edits: Edits) -> bool:
        return self._blanks[edits] >= _MOST_BLANKS

    async def _play(self, edits: Edits, times: int = 1) -> None:
        if self.plays + times > self.most_plays:
            raise FlakyError(f"It is too flaky to settle in {self.most_plays} conversations.", self._suspects)
        self.plays += times
        for failed in await self._trial(edits, times):
            if failed is None:
                self._blanks[edits] += 1
            else:
                good, bad = self.tally(edits)
                self._tallies[edits], self._blanks[edits] = Tally(good + (not failed), bad + failed), 0


def _prior(weights: Sequence[float], ends: tuple[float, float]) -> list[float]:
    """The chance of each answer beforehand. The first of several causes tends to come early in the pool."""
    total = sum(weights)
    tilted = [weight * (2 * total - so_far) for weight, so_far in zip(weights, accumulate(weights), strict=True)]
    scale = (1 - sum(ends)) / (sum(tilted) or 1)
    return [ends[0], *(weight * scale for weight in tilted), ends[1]]


def _posterior(
    prior: Sequence[float], rates: Rates, starts: Mapping[int, Tally], singles: Mapping[int, Tally]
) -> tuple[list[float], Rates, dict[int, float]]:
    """Weighs the outcomes of the pool's starts, by their length, and of its single edits, by their place.

    Answer n says: from n edits on, the case fails. Returns the chance of each answer, of each pair of failure rates,
    and for each single edit that it is enough, should it be the answer.
    """
    # Answers between two versions that were played fit the outcomes alike.
    cuts = sorted({0, 1, len(prior), *singles, *(at + 1 for at in (*starts, *singles))})
    masses = [sum(prior[start:end]) for start, end in pairwise(cuts)]
    by_span, by_rates, alone = [0.0] * len(masses), {}, dict.fromkeys(singles, 0.0)
    for (low, high), weight in rates.items():
        # From the last answer, with which every version is harmless, back to the first.
        fit = weight * exp(sum(_fit(tally, low) for tally in (*starts.values(), *singles.values())))
        odds = {at: exp(_fit(tally, high) - _fit(tally, low)) for at, tally in singles.items()}
        by_rates[low, high] = 0.0
        for span in reversed(range(len(masses))):
            first, last = cuts[span], cuts[span + 1] - 1
            if last in starts:
                fit *= exp(_fit(starts[last], high) - _fit(starts[last], low))
            own = fit
            if first in odds:
                alone[first] += fit * _ALONE * odds[first]
                own *= _ALONE * odds[first] + 1 - _ALONE
                fit *= _ANOTHER * odds[first] + 1 - _ANOTHER
            elif first == 0:
                own *= prod(each / (_ANOTHER * each + 1 - _ANOTHER) for each in odds.values())
            by_span[span] += own
            by_rates[low, high] += own * masses[span]
    total = sum(by_rates.values())
    spans = list(zip(pairwise(cuts), by_span, strict=True))
    chances = [each * fit / total for (start, end), fit in spans for each in prior[start:end]]
    alone = {start: alone[start] / fit for (start, _), fit in spans if start in alone}
    return chances, {pair: max(weight / total, 1e-6) for pair, weight in by_rates.items()}, alone


def _fit(tally: Tally, chance_of_failure: float) -> float:
    return tally.bad * log(chance_of_failure) + tally.good * log(1 - chance_of_failure)
