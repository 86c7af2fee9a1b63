"""Compares the behaviours of two versions in pairs of conversations, and plays more pairs only where they differ.

Given the same outcomes it asks for the same jobs, so a killed run can resume. See docs/traffic.md.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from itertools import cycle, islice
from statistics import fmean

from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.behaviour_counts import BehaviourCounts, Difference, ObservedPair
from seatrial.gate.behaviour_follow_ups import FOLLOW_UP, FollowUps
from seatrial.gate.behaviours import (
    ComparedCase,
    Observation,
)
from seatrial.gate.evidence import FAR_MORE, bar, is_slower
from seatrial.gate.turn_selection import OPENING_CALLS

_FEWEST_FOLLOW_UPS = 3  # pairs; errors in fewer are no outage
_TIMED_AGAIN = 16  # pairs
TRIAL_WAVE = 8  # pairs; retries are tried on this many first, so an outage does not repeat the run

Observe = Callable[[Sequence[tuple[ComparedCase, Pair]]], Awaitable[list[tuple[Observation, Observation]]]]


class BehaviourComparison(BehaviourCounts):
    """Plays the pairs that it counts, until each difference is settled."""

    def __init__(
        self, attempts: AttemptLog, observe: Observe, accepted: Mapping[str, str], cost_threshold: float
    ) -> None:
        super().__init__(accepted, cost_threshold)
        self.follow_ups = FollowUps(self)
        self._attempts, self._observe = attempts, observe
        self._followed: list[ObservedPair] = []  # the pairs that were to settle a difference

    async def add_pairs(self, pairs: Sequence[tuple[ComparedCase, Pair]], singled_out: Collection[str] = ()) -> None:
        """Adds pairs that have been played, in order."""
        for (subject, _), (baseline, candidate) in zip(pairs, await self._observe(pairs), strict=True):
            self._add(subject, baseline, candidate, subject.case.key in singled_out)
        self._confirm()

    async def play(self, subjects: Sequence[ComparedCase], singled_out: Collection[str] = ()) -> None:
        pairs = await self._attempts.play_pairs([subject.case for subject in subjects])
        await self.add_pairs(list(zip(subjects, pairs, strict=True)), singled_out)

    async def retry_errors(self) -> None:
        """Plays once or twice more the turns that errors have hidden, unless a whole wave of them heals none."""
        for width in (TRIAL_WAVE, None, None):
            hidden = self.hidden()
            if not hidden or self.blocking():
                return
            await self.play(hidden[:width])
            if len(self.hidden()) == len(hidden) >= TRIAL_WAVE:
                return

    def unsettled_by_errors(self) -> Difference | None:
        """The strongest open difference in the recorded turns, if most pairs that were to settle it got no answer."""
        turns = [pair for pair in self._followed if pair.subject.case.kind == "turn"]
        if len(turns) < _FEWEST_FOLLOW_UPS or 2 * sum(pair.broke_off for pair in turns) <= len(turns):
            return None
        against = (each for each in self.undecided() if each.is_against)
        return max(against, key=lambda each: (each.evidence, bool(each.tool)), default=None)

    async def follow_differences(self) -> None:
        """Plays more pairs where a behaviour differs, until it is confirmed or noise explains it."""
        opening = sum(_calls(pair) for pair in self.played if pair.subject.case.kind == "turn")
        # An opening round that ran a little over leaves less. One that ran far over had more to cover.
        spent, last_rounds = min(max(opening - OPENING_CALLS, 0), FOLLOW_UP[0][0] // 2), 2
        has_retried = False
        while last_rounds:
            await self._time_again()
            blocked = bool(self.blocking())
            last_rounds -= blocked
            chosen, singled_out = self.follow_ups.next_round(spent, blocked)
            if not (chosen or blocked or has_retried) and self.unsettled_by_errors():
                # Chance can break most of a few pairs. An outage breaks these too.
                broken = [pair.subject for pair in self._followed if pair.broke_off]
                chosen, has_retried = [*islice(cycle(broken), TRIAL_WAVE)], True
                singled_out = {subject.case.key for subject in chosen}
            if not chosen:
                return
            done = len(self.played)
            await self.play(chosen, singled_out)
            self._followed += self.played[done:]
            spent += sum(map(_calls, self.played[done:]))

    async def _time_again(self) -> None:
        """Replays slow turns before they block. Conversations that overlap can share one cold start or stall."""
        difference = self.differences.get("turn_latency")
        if difference is None or self.stays_slow is not None or self.is_accepted(difference.id):
            return
        if difference.evidence >= bar(difference.alpha) and self.is_past_threshold(difference.kind):
            known, subjects = (
                len(self.measured(difference.kind)),
                [pair.subject for pair in difference.worse[-_TIMED_AGAIN:]],
            )
            await self.play(subjects, {subject.case.key for subject in subjects})
            # If errors hid the new times, the earlier ones stand.
            fresh = self.measured(difference.kind)[known:]
            self.stays_slow = difference.confirmed = not fresh or is_slower(
                fmean(before for before, _ in fresh), fmean(after for _, after in fresh), FAR_MORE
            )


def _calls(pair: ObservedPair) -> int:
    return pair.baseline.model_calls + pair.candidate.model_calls
