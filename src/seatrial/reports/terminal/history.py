"""The list of runs, and the stored attempts at one case."""

from collections.abc import Mapping, Sequence

from seatrial.core.formatting import clipped, dollars, moment, plural
from seatrial.core.results.base import RunRecord
from seatrial.core.results.redteam import UNPROVEN
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Outcome
from seatrial.reports.content.model import CONCLUSION_STATUS, Table
from seatrial.reports.content.unfinished import attempt_item
from seatrial.reports.terminal.page import Page
from seatrial.reports.terminal.report import write_conversation, write_item


def write_runs(page: Page, records: Sequence[RunRecord]) -> None:
    if not records:
        page.text("There are no runs yet. Start one with: seatrial test")
        return
    for record in records:
        conclusion = record.conclusion if record.status == "done" else None
        state = conclusion or {"failed": "set-up failed", "cancelled": "stopped"}.get(record.status, record.status)
        tone, headline = CONCLUSION_STATUS[conclusion or "inconclusive"], record.headline or ""
        if conclusion and headline.startswith(UNPROVEN):
            state, tone, headline = UNPROVEN, "error", headline.removeprefix(f"{UNPROVEN}: ")
        page.line(
            (f"{record.id}  ", "bold"),
            (f"{moment(record.created_at)}  ", "dim"),
            (f"{record.kind:8} ", "plain"),
            (state.upper(), tone),
        )
        if told := record.error or headline:
            cost = "" if record.cost is None else f", {dollars(record.cost)}"
            page.text(f"{' '.join(clipped(told, 200).split())} ({plural(record.done, 'conversation')}{cost})", indent=2)
    page.gap()
    page.line(("Show one: ", "dim"), (f"seatrial runs {records[0].id}", "plain"))


def write_attempts(page: Page, outcomes: Sequence[Outcome], transcripts: Mapping[str, Transcript]) -> None:
    """One conversation for each way that each version fared, then a list of them all."""
    telling: dict[tuple[str, str, str], Outcome] = {}
    for outcome in outcomes:
        telling.setdefault((outcome.job.case, outcome.job.side, outcome.status), outcome)
    for outcome in telling.values():
        page.gap()
        write_item(page, attempt_item(outcome, alone=len(outcomes) == 1), most_reasons=100)
        if transcript := transcripts.get(outcome.conversation_id or ""):
            write_conversation(page, transcript, outcome.verdict.evidence)
    if len(outcomes) > len(telling):
        rows = [
            [each.job.side, str(each.job.attempt + 1), attempt_item(each).word, each.conversation_id or ""]
            for each in outcomes
        ]
        page.heading("All attempts")
        page.table(Table("", ["Version", "Attempt", "Verdict", "Conversation"], rows, text_columns=4))
        page.gap()
        page.line(("Read another: ", "dim"), ("seatrial runs CONVERSATION", "plain"))
