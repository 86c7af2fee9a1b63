"""A stored turn as a page shows it, with what `scan` found marked in its messages."""

from collections.abc import Sequence
from dataclasses import replace

from seatrial.checks.text import find_span
from seatrial.core.records import TurnFinding
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Evidence
from seatrial.reports.content.conversation import Entry, entries


def turn_entries(transcript: Transcript, findings: Sequence[TurnFinding] | None, start: int = 0) -> list[Entry]:
    """The entries from the message at `start` on."""
    evidence = [_evidence(transcript, each, start) for each in findings or () if each.flagged]
    return entries(replace(transcript, messages=transcript.messages[start:], turns=[]), evidence)


def _evidence(transcript: Transcript, finding: TurnFinding, start: int) -> Evidence:
    message = transcript.messages[finding.message]
    call_id = next((call.id for call in message.tool_calls if call.name == finding.tool), None)
    span = find_span(message.content, finding.detail) if finding.detail.strip() and not call_id else None
    first, last = span or (None, None)
    return Evidence(f"The agent {finding.reason}", finding.message - start, first, last, call_id)
