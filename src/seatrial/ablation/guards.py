"""Finds the rules that one case guards: those without which it fails. Each edit of the search removes a rule."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, combinations, count, pairwise
from math import comb

from seatrial.ablation.search import (
    USUAL_RATES,
    Edits,
    FailsAnywayError,
    FlakyError,
    Rates,
    Search,
    TooManyError,
    Trial,
    UndecidedError,
)
from seatrial.gate.attempts import StoppedError

MOST_PLAYS = 60  # for each rule that a case turns out to guard
SURE = 0.97
MOST_HINTS = 2

_FIRST_WAVES = (5, 10)  # cases, after each of which the others learn from them
_USUAL_CASES = 2  # how many cases the usual expectations are worth beside those that were seen
_MOST_SETBACKS = 2
_HINT = 0.15  # of all the weight


@dataclass
class Guarding:
    """What the search found for one case: the numbers of the rules that it guards, and of those left unknown."""

    rules: list[int] = field(default_factory=list)
    together: list[list[int]] = field(default_factory=list)  # it fails only when all of such a group are gone
    unknown: list[int] = field(default_factory=list)
    problem: str | None = None
    rates: Rates | None = None  # how flaky the case looked, if the search was settled


@dataclass
class Experience:
    """What a suite's earlier cases suggest of its next one. It guides the search, and never replaces a play."""

    seen: Sequence[Guarding] = ()
    share: float = 1.0  # of the prompt that is searched

    def rates(self) -> Rates:
        seen = [each.rates for each in self.seen if each.rates]
        return {pair: _USUAL_CASES * usual + sum(each[pair] for each in seen) for pair, usual in USUAL_RATES.items()}

    def needs_no_more(self, found: int) -> float:
        """The chance that a case needs no rule beyond the so many that were found."""
        counts = [len(each.rules) + len(each.together) for each in self.seen if each.rates]
        usual = 0.7 if found else 0.3
        chance = (_USUAL_CASES * usual + counts.count(found)) / (_USUAL_CASES + sum(each >= found for each in counts))
        return min(1 - (1 - min(chance, 0.85)) * self.share, 0.97)


def waves(cases: int) -> Iterator[slice]:
    """Cuts a suite into the waves in which it is searched. They are fixed, so that a resumed run plays the same."""
    return (slice(*each) for each in pairwise([0, *accumulate(_FIRST_WAVES), cases]))


async def rules_guarded(
    trial: Trial, pool: Sequence[int], weights: Mapping[int, float], experience: Experience, *, thorough: bool = True
) -> Guarding:
    """Removes many of the pool's rules at once, and halves the group where the case notices.

    An exception is not missed while the rule that it limits is gone too. So the likeliest rules are also removed
    alone and, if `thorough`, a case that has noticed nothing is tried with each rule gone while each other stays.
    """
    finder = _GuardSearch(Search(trial, MOST_PLAYS, weights), list(pool), experience)
    finder.search.rates = experience.rates()
    found = finder.found
    try:
        await finder.among(pool, experience.needs_no_more(0))
        for rule in _likeliest(finder.rest, weights):
            await finder.if_noticed([rule])
        for group in _separating(list(finder.rest)) if thorough and found == Guarding() else ():
            await finder.if_noticed(group)
        found.rates = finder.search.rates
    except FailsAnywayError:
        return Guarding(problem="It fails with the whole prompt, so it guards nothing.")
    except UndecidedError as error:
        found.unknown, found.problem = [*found.unknown, *finder.rest], str(error)
    except StoppedError:
        found.unknown, found.problem = [*found.unknown, *finder.rest], "The run ended before the search did."
    return found


@dataclass
class _GuardSearch:
    search: Search
    rest: list[int]  # the rules that the case is not known to need
    experience: Experience
    found: Guarding = field(default_factory=Guarding)
    setbacks: int = 0

    async def among(self, rules: Sequence[int], harmless: float) -> None:
        """Finds each of these rules that the case needs."""
        while group := self._left_of(rules):
            self.search.allow(MOST_PLAYS)
            try:
                if not (cause := await self._needed(group, harmless)):
                    return
            except FlakyError as error:
                cause, self.setbacks = frozenset(error.suspects), self.setbacks + 1
                self.found.unknown += cause
                self.found.problem = str(error) if cause else self.found.problem
                self.rest = [rule for rule in self.rest if rule not in cause]
                if not await self.search.mostly_fails(frozenset(self._left_of(group))):
                    return
                if self.setbacks >= _MOST_SETBACKS:
                    raise
            else:
                self.found.rules += cause if len(cause) == 1 else ()
                self.found.together += [sorted(cause)] * (len(cause) > 1)
                self.rest = [rule for rule in self.rest if rule not in cause]
                harmless = self.experience.needs_no_more(len(self.found.rules) + len(self.found.together))

    async def if_noticed(self, rules: Sequence[int]) -> None:
        """Searches these rules only if one play without them fails."""
        self.search.allow(MOST_PLAYS)
        if (group := self._left_of(rules)) and not await self.search.has_passed(frozenset(group)):
            await self.among(group, 0.9)

    def _left_of(self, rules: Sequence[int]) -> list[int]:
        left = set(self.rest)
        return [rule for rule in rules if rule in left]

    async def _needed(self, pool: Sequence[int], harmless: float) -> Edits | None:
        """A rule that the case needs, or a group of which it needs any one."""
        try:
            group = await self.search.smallest(pool, harmless, SURE)
        except TooManyError as error:
            group = frozenset(error.suspects)
        if group and len(group) > 1:  # one pass by chance can add a rule that plays no part
            with suppress(TooManyError):
                return await self.search.smallest(sorted(group), 0.05, SURE) or group
        return group


def _likeliest(rules: Sequence[int], weights: Mapping[int, float]) -> list[int]:
    """The rules that have much of the weight which the case's words gave."""
    enough = 1 + _HINT * len(weights)
    return sorted((rule for rule in rules if weights.get(rule, 0) >= enough), key=lambda n: -weights[n])[:MOST_HINTS]


def _separating(rules: Sequence[int]) -> Iterator[list[int]]:
    """The fewest groups such that, for any two rules, one group has the first and lacks the second."""
    groups = next(size for size in count() if comb(size, size // 2) >= len(rules))
    places = list(zip(rules, combinations(range(groups), groups // 2), strict=False))
    return ([rule for rule, own in places if group in own] for group in range(groups))
