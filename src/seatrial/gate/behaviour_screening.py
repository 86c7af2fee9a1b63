"""Finds the behaviours that may have changed in tests and probes, of which the baseline has played only some.

The pairs here were picked for what the candidate did, so they never block. They name the cases for fresh pairs.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from math import ceil

from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.behaviour_comparison import BehaviourComparison
from seatrial.gate.behaviours import BEHAVIOURS, ComparedCase
from seatrial.gate.ordering import naming_tools
from seatrial.gate.sampling import CaseHistory, Sampler, ordinary_cases, sample_size, shuffled

FRESH_PAIRS = 16  # about as many as confirm a behaviour that always shows
HABIT = 4  # pairs in which both versions show a behaviour, and none in which only the candidate does
OMISSIONS = ("fewer_writes", "fewer_handoffs")  # only the baseline's conversation shows these


def alike_pairs(cases: Sequence[Case], log: AttemptLog) -> list[tuple[ComparedCase, Pair]]:
    """The first pairs in which both versions got the same verdict. Other checks deal with the rest."""
    return [
        (ComparedCase(case, [case.kind], calls=len(pair[1].latencies_ms) + 1), pair)
        for case in cases
        if (pair := log.first_pair(case)) and pair[0].status == pair[1].status and pair[0].status in ("pass", "fail")
    ]


def where_tools_may_be_called(cases: Sequence[Case], log: AttemptLog, history: Mapping[str, CaseHistory]) -> list[Case]:
    """The tests and rows in which the baseline may make a write or a handoff that the candidate leaves out.

    Once a version calls a tool in one of them, that is all but those in which a stored run saw the baseline call none.
    """
    cases = ordinary_cases(cases)
    firsts = (log.first(side, case) for case in cases for side in (CANDIDATE, case.against))
    if not any(first and first.tool_calls for first in firsts):
        return []
    return [case for case in cases if case.key not in history or history[case.key].fewest_tool_calls]


class BehaviourScreen:
    """Runs a whole comparison on the pairs at hand, to see whether it would block."""

    def __init__(self, cases: Sequence[Case], sampler: Sampler, comparison: BehaviourComparison, replay: bool) -> None:
        self._cases, self._sampler, self._comparison, self._replay = cases, sampler, comparison, replay
        self._taken: set[str] = set()

    async def suspects(self, shows: Mapping[str, Set[str]], acting_tools: Set[str]) -> list[ComparedCase]:
        """The fresh pairs to play. `shows` has, by case, the behaviours that the candidate showed by itself.

        `acting_tools` are the baseline's writes and handoffs.
        """
        comparison = self._comparison
        await self._add_new_pairs()
        await self._compare_shown(shows)
        await self._look_for_omissions(acting_tools)
        await comparison.follow_differences()
        if not (differences := comparison.blocking()):
            return []
        # The baseline may show the same in cases where the candidate does not.
        kinds = {pair.subject.case.kind for difference in differences for pair in difference.worse}
        await self._sampler.play_baseline(case for case in self._cases if case.kind in kinds)
        await self._add_new_pairs()
        pairs = [
            pair
            for difference in comparison.differences.values()
            if comparison.is_general(difference) and not comparison.is_accepted(difference.id)
            for pair in (*difference.worse, *difference.better)
        ]
        cases = {pair.subject.case.key: pair.subject for pair in pairs}.values()
        subjects = [ComparedCase(each.case, each.groups, calls=each.calls, arguments=each.arguments) for each in cases]
        return subjects * ceil(FRESH_PAIRS / max(1, len(subjects)))

    async def _compare_shown(self, shows: Mapping[str, Set[str]]) -> None:
        """Plays the baseline where the candidate showed a behaviour, unless it is a habit of wording that both have."""
        sizes = Counter[str](case.kind for case in self._cases)
        showing: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in shuffled(self._cases, self._sampler.seed):
            for name in sorted(shows.get(case.key, ())):
                showing[name, case.kind].append(case)
        for _ in range(2):
            wanted: dict[str, Case] = {}
            for (name, kind), cases in showing.items():
                difference = self._comparison.differences.get(name)
                shared = sum(name in pair.before and name in pair.after for pair in self._comparison.played)
                acts = BEHAVIOURS[name.partition(":")[0]].fewest_cases == 1 or name == "more_handoffs"
                # Wording that most cases have, or that attacks bring out, is compared in full only once it differs.
                every = acts or (kind != "probe" and 2 * len(cases) <= sizes[kind]) or (difference and difference.worse)
                most = None if every else max(0, HABIT - shared)
                wanted |= {case.key: case for case in self._sampler.unplayed(cases)[:most]}
            await self._sampler.play_baseline(wanted.values())
            await self._add_new_pairs()

    async def _look_for_omissions(self, tools: Set[str]) -> None:
        """Plays the baseline where a test hints at one of these tools, and everywhere once a call is found missing."""
        sampler, cases = self._sampler, ordinary_cases(self._cases)
        if tools:
            waiting = shuffled(sampler.unplayed(cases), sampler.seed)
            await sampler.play_baseline(naming_tools(waiting, tools, sample_size(len(cases))))
            await self._add_new_pairs()
        differences = (
            difference
            for difference in self._comparison.differences.values()
            if not self._comparison.is_accepted(difference.id)
        )
        if any(difference.kind in OMISSIONS and difference.is_against for difference in differences):
            await sampler.play_baseline(cases)
            await self._add_new_pairs()

    async def _add_new_pairs(self) -> None:
        pairs = alike_pairs([case for case in self._cases if case.key not in self._taken], self._sampler.log)
        self._taken.update(subject.case.key for subject, _ in pairs)
        if self._replay:
            self._comparison.follow_ups.allow([subject for subject, _ in pairs])
        await self._comparison.add_pairs(pairs)
