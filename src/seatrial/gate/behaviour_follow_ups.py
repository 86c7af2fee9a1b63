"""Chooses the pairs that follow up on a difference in behaviour. Its odds say where to look, and never block."""

from collections import Counter
from collections.abc import Sequence
from math import ceil

from seatrial.gate.behaviour_counts import NAMING_BAR, BehaviourCounts, Difference, home_group
from seatrial.gate.behaviours import (
    MEASURED,
    ComparedCase,
)
from seatrial.gate.evidence import fault_odds
from seatrial.gate.turn_selection import by_group, priority

# The model calls that may follow the opening round, and the odds that a difference needs to spend them.
# Noise hardly ever reaches the last odds, so an unchanged agent stays within 700 calls.
STRONG_ODDS = 25.0
FOLLOW_UP = ((140, 1.0), (200, 3.0), (240, STRONG_ODDS), (1500, 150.0))
PAIRS_A_GROUP = 140  # a small group's turns are replayed until it has about so many pairs
MOST_PLAYS = 30
UNUSUAL = 4  # the odds count so many times if the baseline has never shown it, or it is half way to the bar
_HALF_WAY = 9  # pairs
_ROUTINE = ("fewer_writes", "more_writes", "invented_argument")  # like versions differ in these
_FAR_BEHIND = 0.25  # a weak difference with a smaller share of the best odds waits for a later round
_SEEN = "seen"  # the group of the cases in which a behaviour has shown


class FollowUps:
    """Knows the cases that may be replayed, and in which of them more pairs promise most."""

    def __init__(self, counts: BehaviourCounts) -> None:
        self._counts = counts
        self._subjects: list[ComparedCase] = []
        self._members: dict[str, list[ComparedCase]] = {}  # by group
        self._replayable: set[str] = set()

    def allow(self, subjects: Sequence[ComparedCase]) -> None:
        """Adds cases that may be replayed."""
        self._subjects += subjects
        self._members = by_group(self._subjects)
        self._replayable.update(subject.case.key for subject in subjects)

    def best_odds(self, difference: Difference) -> float:
        return max((odds for odds, _ in self._odds_by_group(difference)), default=0.0)

    def next_round(self, spent: int, blocked: bool) -> tuple[list[ComparedCase], set[str]]:
        """The cases to play next, and the keys of those that are replayed for what they have shown."""
        options = [
            (option, difference)
            for difference in self._counts.undecided()
            if not (blocked and difference.evidence >= NAMING_BAR) and (option := self._where_to_look(difference))
        ]
        # A sum over all tools adds nothing while its pairs are those of one tool.
        followed = {(difference.kind, len(difference.worse)) for _, difference in options if difference.tool}
        options = [each for each in options if each[1].tool or (each[1].kind, len(each[1].worse)) not in followed]
        chosen: list[ComparedCase] = []
        singled_out: set[str] = set()
        asked: set[str] = set()
        best = max((odds for (odds, _), _ in options), default=0.0)
        for (odds, group), difference in sorted(options, key=lambda each: -each[0][0]):
            sure = odds >= STRONG_ODDS
            if (group in asked and group != _SEEN) or (not sure and (blocked or odds < best * _FAR_BEHIND)):
                continue
            asked.add(group)
            # What the baseline has never shown is rarely noise, so it is followed to the end on lower odds.
            reach = FOLLOW_UP[-1][1] if sure and self._is_unusual(difference) else odds
            for _ in range(10 if sure else 3):
                turns = self._playable(group, difference, chosen)
                if not turns:
                    break
                subject = min(turns, key=lambda each: priority(each, self._count(each, chosen), group))
                if not any(spent + 2 * subject.calls <= most and reach >= least for most, least in FOLLOW_UP):
                    break
                chosen.append(subject)
                spent += 2 * subject.calls
                singled_out |= {subject.case.key} if group == _SEEN else set()
        while self._counts.odd_arguments and not blocked and spent < FOLLOW_UP[0][0]:
            if (subject := self._counts.odd_arguments.pop(0)).case.key in self._replayable:
                chosen.append(subject)
                spent += 2 * subject.calls
        return chosen, singled_out

    def _where_to_look(self, difference: Difference) -> tuple[float, str] | None:
        """The group in which more pairs promise most, with its odds.

        New turns come before replays of the same. The tests have all been seen, so there it is the other way round.
        """
        outlook = [
            each for each in self._odds_by_group(difference) if each[0] >= 1 and self._playable(each[1], difference)
        ]
        return max(outlook, key=lambda each: ((each[1] == _SEEN) == difference.is_in_tests, each), default=None)

    def _odds_by_group(self, difference: Difference) -> list[tuple[float, str]]:
        """The odds of a fault in each group in which the candidate alone has shown the behaviour."""
        if not difference.is_against:
            return []
        if difference.kind in MEASURED and not self._counts.is_past_threshold(difference.kind):
            return []
        if difference.kind == "turn_latency" and self._counts.stays_slow is False:
            return []
        # A model may waver between two handoff tools. A loss that is only partial is followed in their sum.
        if difference.kind == "fewer_handoffs" and difference.tool and not self._is_lost_outright(difference):
            return []
        worse, better = (
            Counter(group for pair in pairs if not pair.singled_out for group in pair.subject.groups)
            for pairs in (difference.worse, difference.better)
        )
        home = home_group(difference.id)
        weight = UNUSUAL if self._is_unusual(difference) or len(difference.worse) >= _HALF_WAY else 1
        # Of many small groups, one always looks bad.
        outlook = [
            (
                weight
                * fault_odds(self._counts.pairs_by_group[group], count, better[group])
                / (1 if home or ":" not in group else 3),
                group,
            )
            for group, count in worse.items()
            if not home or group in (home, "test", "probe", "control", "row")
        ]
        # Recorded turns have a group for each write, which is replayed as a whole. Tests have none.
        no_group = difference.is_in_tests or not home or difference.kind == "repeated_write"
        if self._is_new(difference) and self._counts.is_general(difference) and no_group:
            seen = {pair.subject.case.key for pair in difference.worse}
            outlook.append((fault_odds(sum(self._counts.plays[key] for key in seen), len(difference.worse), 0), _SEEN))
        return outlook

    def _is_lost_outright(self, difference: Difference) -> bool:
        """Whether a case has had this handoff from the baseline in every play, and from the candidate in none."""
        lost = Counter(pair.subject.case.key for pair in difference.worse)
        lost.update(pair.subject.case.key for pair in self._counts.played if pair.is_hidden)
        return any(lost[key := pair.subject.case.key] >= self._counts.plays[key] for pair in difference.worse)

    def _is_new(self, difference: Difference) -> bool:
        return not difference.better and not any(difference.id in pair.before for pair in self._counts.played)

    def _is_unusual(self, difference: Difference) -> bool:
        return difference.kind not in _ROUTINE and self._is_new(difference)

    def _playable(self, group: str, difference: Difference, chosen: Sequence[ComparedCase] = ()) -> list[ComparedCase]:
        """The cases of the group that have not had all their replays."""
        if group == _SEEN:
            members = list({pair.subject.case.key: pair.subject for pair in difference.worse}.values())
            members = [subject for subject in members if subject.case.key in self._replayable]
        else:
            members = self._members.get(group, [])
        if not members:
            return []
        most = min(ceil(PAIRS_A_GROUP / len(members)), MOST_PLAYS)
        return [subject for subject in members if self._count(subject, chosen) < most]

    def _count(self, subject: ComparedCase, chosen: Sequence[ComparedCase]) -> int:
        return self._counts.plays[subject.case.key] + sum(each is subject for each in chosen)
