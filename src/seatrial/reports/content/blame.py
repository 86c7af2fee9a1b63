"""Which part of the change caused each blocker."""

from collections.abc import Iterable, Sequence

from seatrial.core.formatting import clipped, first_few, plural, some_of
from seatrial.core.results.blame import BlameResult
from seatrial.core.results.gate import Cause, Part
from seatrial.reports.content.model import Item, Report, Section

_RELATIONS = {"alone": "", "together": "These break it only together.", "several": "It has more than one cause."}
_MOST_LINES = 3


def _in_words(part: Part) -> str:
    def quoted(lines: Sequence[str]) -> str:
        return " / ".join(first_few([f'"{clipped(line.strip(), 200)}"' for line in lines], _MOST_LINES))

    if part.removed == part.added:
        return f"{part.field}: moved {quoted(part.added)}"
    if part.removed and part.added:
        return f"{part.field}: {quoted(part.removed)} became {quoted(part.added)}"
    return f"{part.field}: {'added' if part.added else 'removed'} {quoted(part.added or part.removed)}"


def _item(cause: Cause) -> Item:
    reasons = [*map(_in_words, cause.parts), cause.evidence]
    return Item(cause.id, "fail", "cause", reasons, _RELATIONS[cause.relation], is_case=False)


def causes_section(causes: Iterable[Cause]) -> Section:
    """Lists the causes. Blockers that have the same cause share an item."""
    alike: dict[str, list[Cause]] = {}
    for cause in causes:
        alike.setdefault(repr(cause.parts), []).append(cause)
    items = [_item(same[0]) for same in alike.values()]
    for item, same in zip(items, alike.values(), strict=True):
        item.name = some_of([cause.id for cause in same], 5)
    return Section("causes", "Causes", items, "The diff marks these lines.")


def describe_blame(result: BlameResult) -> Report:
    unexplained = [
        Item(each.id, "error", "unknown", [each.reason, *(f"Suspect: {_in_words(part)}" for part in each.suspects)])
        for each in result.unexplained
    ]
    blamed = len({repr(part) for cause in result.causes for part in cause.parts})
    total = len(result.causes) + len(unexplained)
    summary = f"No cause was found for {plural(total, 'blocker')}."
    if result.causes:
        summary = (
            f"{blamed} of the change's {plural(result.parts, 'part')} "
            f"{'causes' if blamed == 1 else 'cause'} {len(result.causes)} of {plural(total, 'blocker')}."
        )
    return Report(
        summary,
        sections=[causes_section(result.causes), Section("unexplained", "Cannot tell", unexplained)],
        suites={"blame": [*map(_item, result.causes), *unexplained]},
        changes=result.changes,
        next_steps=["Undo or fix the marked lines, and run the same gate again."] if result.causes else [],
        verdict="Found" if result.conclusion == "pass" else "Partly found" if result.causes else "Cannot tell",
        facts={"Gate": result.gate_run_id},
    )
