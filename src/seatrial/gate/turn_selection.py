"""Chooses the recorded turns that both versions play first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from seatrial.gate.behaviours import ComparedCase

OPENING_CALLS = 440  # for both versions together, by what the turns took when they were recorded
EXPENSIVE_TURN = 5  # model calls

# The pairs that the opening round wants from each kind of group. The rest of its calls go to `any`.
_QUOTAS = {"write": 7, "before": 5, "handoff": 5, "before_handoff": 2, "amount": 8, "link": 5, "tool_error": 4}
_QUOTAS |= {"first": 8, "last": 4, "after_write": 4, "refusal": 7, "read": 1}
_PAIRS_A_HANDOFF_TOOL = 2  # so that a common handoff does not take all the pairs of a rare one
_FEWEST_WRITE_PAIRS = 3  # each write gets these pairs, however many tools there are


def opening_round(subjects: Sequence[ComparedCase]) -> list[ComparedCase]:
    """The turns to play first: some of each group, and rare writes more than once, within `OPENING_CALLS`."""
    members = by_group(subjects)
    plays: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    chosen: list[ComparedCase] = []
    calls = 0

    def add(subject: ComparedCase) -> None:
        nonlocal calls
        chosen.append(subject)
        plays[subject.case.key] += 1
        covered.update(group for group in subject.groups if not _is_poor_example(subject, group))
        calls += 2 * subject.calls

    for number in range(max(_QUOTAS.values())):
        for group, turns in members.items():
            kind = group.partition(":")[0]
            affordable = calls < OPENING_CALLS * 0.9 or (kind in ("write", "before") and number < _FEWEST_WRITE_PAIRS)
            quota = _PAIRS_A_HANDOFF_TOOL if group.startswith("handoff:") else _QUOTAS.get(kind, 0)
            if covered[group] <= number < quota and affordable:
                subject = min(turns, key=lambda each: priority(each, plays[each.case.key], group))
                if not plays[subject.case.key] or kind in ("write", "before", "handoff"):
                    add(subject)
    for wanted in (1, 2):  # a small recording is played twice
        for subject in members.get("any", ()):
            if plays[subject.case.key] < wanted and calls + 2 * subject.calls <= OPENING_CALLS:
                add(subject)
    return chosen


def priority(subject: ComparedCase, plays: int, group: str) -> tuple[int, int]:
    """Ranks a turn in its group. The lowest is played next, and a cheap turn gives more pairs for the calls."""
    is_expensive = subject.calls > EXPENSIVE_TURN
    return plays + 2 * _is_poor_example(subject, group) + is_expensive, subject.calls if ":" in group else is_expensive


def _is_poor_example(subject: ComparedCase, group: str) -> bool:
    """Whether the recorded write failed, or the turn before a write holds another write."""
    kind = group.partition(":")[0]
    return (kind == "write" and "tool_error" in subject.groups) or (kind == "before" and "writes" in subject.groups)


def by_group(subjects: Iterable[ComparedCase]) -> dict[str, list[ComparedCase]]:
    """The cases of each group, the smallest group first."""
    members: defaultdict[str, list[ComparedCase]] = defaultdict(list)
    # Keys are digests. Read backwards, their order says nothing about how the sample was drawn.
    for subject in sorted(subjects, key=lambda each: each.case.key[::-1]):
        for group in subject.groups:
            members[group].append(subject)
    return dict(sorted(members.items(), key=lambda pair: (len(pair[1]), pair[0])))
