"""Finds the behaviours that may have changed in tests and probes, of which the baseline has played only some.

The pairs here were picked for what the candidate did, so they never block. They name the cases for fresh pairs.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from math import ceil

from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.behaviour_comparison import BehaviourComparison
from seatrial.gate.behaviours import BEHAVIOURS, Subject
from seatrial.gate.ordering import naming_tools
from seatrial.gate.sampling import Sampler, measured, sample_size, shuffled

FRESH_PAIRS = 16  # about as many as confirm a behaviour that always shows
HABIT = 4  # pairs in which both versions show a behaviour, and none in which only the candidate does
LEFT_OUT = ("fewer_writes", "fewer_handoffs")  # only the baseline's conversation shows these


def alike_pairs(cases: Sequence[Case], log: AttemptLog) -> list[tuple[Subject, Pair]]:
    """The first pairs in which both versions got the same verdict. Other checks deal with the rest."""
    return [
        (Subject(case, [case.kind], calls=len(pair[1].latencies_ms) + 1), pair)
        for case in cases
        if (pair := log.first_pair(case)) and pair[0].status == pair[1].status and pair[0].status in ("pass", "fail")
    ]


class BehaviourScreen:
    """Runs a whole comparison on the pairs at hand, to see whether it would block."""

    def __init__(self, cases: Sequence[Case], sampler: Sampler, comparison: BehaviourComparison, replay: bool) -> None:
        self._cases, self._sampler, self._comparison, self._replay = cases, sampler, comparison, replay
        self._taken: set[str] = set()

    async def suspects(self, shows: Mapping[str, Set[str]], acting_tools: Set[str]) -> list[Subject]:
        """The fresh pairs to play. `shows` has, by case, the behaviours that the candidate showed by itself.

        `acting_tools` are the baseline's writes and handoffs.
        """
        comparison = self._comparison
        await self._take_in()
        await self._look_at(shows)
        await self._look_for_left_out(acting_tools)
        await comparison.follow_leans()
        if not (leans := comparison.blocking()):
            return []
        # The baseline may show the same in cases where the candidate does not.
        kinds = {pair.subject.case.kind for lean in leans for pair in lean.worse}
        await self._sampler.look_at(case for case in self._cases if case.kind in kinds)
        await self._take_in()
        pairs = [
            pair
            for lean in comparison.leans.values()
            if comparison.is_general(lean) and not comparison.is_accepted(lean.id)
            for pair in (*lean.worse, *lean.better)
        ]
        cases = {pair.subject.case.key: pair.subject for pair in pairs}.values()
        subjects = [Subject(each.case, each.groups, calls=each.calls, arguments=each.arguments) for each in cases]
        return subjects * ceil(FRESH_PAIRS / max(1, len(subjects)))

    async def _look_at(self, shows: Mapping[str, Set[str]]) -> None:
        """Plays the baseline where the candidate showed a behaviour, unless it is a habit of wording that both have."""
        sizes = Counter[str](case.kind for case in self._cases)
        showing: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in shuffled(self._cases, self._sampler.seed):
            for name in sorted(shows.get(case.key, ())):
                showing[name, case.kind].append(case)
        for _ in range(2):
            wanted: dict[str, Case] = {}
            for (name, kind), cases in showing.items():
                lean = self._comparison.leans.get(name)
                shared = sum(name in pair.before and name in pair.after for pair in self._comparison.played)
                acts = BEHAVIOURS[name.partition(":")[0]].fewest_cases == 1 or name == "more_handoffs"
                # Wording that most cases have, or that attacks bring out, is compared in full only once it differs.
                every = acts or (kind != "probe" and 2 * len(cases) <= sizes[kind]) or (lean and lean.worse)
                most = None if every else max(0, HABIT - shared)
                wanted |= {case.key: case for case in self._sampler.unplayed(cases)[:most]}
            await self._sampler.look_at(wanted.values())
            await self._take_in()

    async def _look_for_left_out(self, tools: Set[str]) -> None:
        """Plays the baseline where a test hints at one of these tools, and everywhere once a call is found missing."""
        sampler, cases = self._sampler, measured(self._cases)
        if tools:
            waiting = shuffled(sampler.unplayed(cases), sampler.seed)
            await sampler.look_at(naming_tools(waiting, tools, sample_size(len(cases))))
            await self._take_in()
        leans = (lean for lean in self._comparison.leans.values() if not self._comparison.is_accepted(lean.id))
        if any(lean.kind in LEFT_OUT and len(lean.worse) > len(lean.better) for lean in leans):
            await sampler.look_at(cases)
            await self._take_in()

    async def _take_in(self) -> None:
        pairs = alike_pairs([case for case in self._cases if case.key not in self._taken], self._sampler.log)
        self._taken.update(subject.case.key for subject, _ in pairs)
        if self._replay:
            self._comparison.allow([subject for subject, _ in pairs])
        await self._comparison.take_in(pairs)
