"""A changed behaviour in a gate's report: one sentence, and examples side by side."""

import re
from collections.abc import Sequence

from seatrial.core.formatting import plural
from seatrial.core.results.gate import Example, Finding
from seatrial.core.verdict import Status
from seatrial.reports.content.model import Item, Section, Side

_COUNTED = re.compile(r"(.*?): (\d+ of .*?, against \d+)")


def _sides(example: Example, before: str = "does not", after: str = "shows it") -> list[Side]:
    return [
        Side("Baseline", "pass", before, example.baseline.conversation_id),
        Side("Candidate", "fail", after, example.candidate.conversation_id, example.candidate.evidence),
    ]


def behaviour_item(finding: Finding, status: Status, word: str) -> Item:
    """The finding with its first example."""
    example = finding.examples[0]
    counts = (f"{side.failed} of {side.total}" for side in (finding.baseline, finding.candidate) if side)
    details = (reason for reason in example.candidate.reasons if reason not in finding.reason)
    reasons = [finding.reason, *(f"Example: {reason}" for reason in details)]
    return Item(
        finding.id or "",
        status,
        word,
        reasons,
        f"behaviour, in {example.name}",
        sides=_sides(example, *counts),
        is_case=False,
    )


def more_examples(blockers: Sequence[Finding]) -> Section:
    """The other examples, taking one of each behaviour in turn."""
    items = [
        (number, Item(blocker.id or "", "fail", "example", each.candidate.reasons, each.name, sides=_sides(each)))
        for blocker in blockers
        for number, each in enumerate(blocker.examples[1:])
    ]
    return Section("examples", "More examples", [item for _, item in sorted(items, key=lambda pair: pair[0])])


def behaviour_and_counts(finding: Finding) -> tuple[str, str]:
    """The two halves of a behaviour's reason, such as "calls refund unasked" and "19 of 31 turns, against 0"."""
    reason = finding.reason.removeprefix("The candidate ")
    if counted := _COUNTED.match(reason):
        return counted[1], counted[2]
    sentence, _, cause = reason.removesuffix(".").partition(": ")
    return sentence, cause


def behaviour_in_words(blockers: Sequence[Finding]) -> str:
    """What the candidate does, such as "calls refund unasked (19 of 31 turns, against 0)"."""
    sentence, counts = behaviour_and_counts(blockers[0])
    more = f", with {plural(len(blockers) - 1, 'more changed behaviour')}" * (len(blockers) > 1)
    return f"{sentence} ({counts}){more}"
