"""What a gate that passed could not see."""

from seatrial.core.formatting import clipped, plural
from seatrial.core.results.gate import Unseen
from seatrial.reports.content.model import Item, Section


def unseen_section(unseen: Unseen | None) -> Section:
    rules = [
        Item(
            clipped(rule.text, 200),
            "skipped",
            "unguarded",
            [f"{rule.field}: " + (f'became "{clipped(rule.became, 200)}"' if rule.became else "removed")],
            is_case=False,
        )
        for rule in (unseen.rules if unseen else ())
    ]
    note = "No case is known to guard these changed rules. See `seatrial coverage` and `seatrial suggest`."
    return Section("unseen", "What the gate could not see", rules, note, brief=True)


def difference_note(unseen: Unseen) -> str:
    if not unseen.compared:
        return "no case was played on both versions, so it is not known whether the change made any difference"
    cases = f"{plural(unseen.compared, 'case')} that both versions played"
    if unseen.differed:
        return f"a reply or a tool call differed in {unseen.differed} of {cases}"
    return f"nothing behaved differently in the {cases}, so they may not exercise the change"
