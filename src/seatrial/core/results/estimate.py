"""What a run is expected to take, before it starts."""

from typing import Literal

from pydantic import Field

from seatrial.core.formatting import dollars, duration, plural
from seatrial.core.results.base import Document, RunKind

Source = Literal["stored_runs", "prices", "both"]

_SOURCES: dict[Source, str] = {
    "stored_runs": "from stored runs",
    "prices": "from prices and the prompt's size",
    "both": "from stored runs, and for the rest from prices and the prompt's size",
}


class Estimate(Document):
    """For the conversations that are sure to be played. What a gate plays where something fails comes on top."""

    dry_run: Literal[True] = True
    kind: RunKind
    planned: int = Field(description="Conversations, with a soak's sessions.")
    expected_cost: float | None = Field(description="Dollars, the judge's included. Null when unknown.")
    cost_source: Source | None = Field(description="Null when the cost is unknown, or nothing is played.")
    expected_duration_s: float
    timed: bool = Field(description="Whether the time comes from stored runs. If not, it assumes a usual model's pace.")
    reused_run_id: str | None = Field(None, description="The stored gate that the acceptances apply to.")

    def headline(self) -> str:
        if self.reused_run_id:
            return f"Expected: no new calls, unless the blocked {self.reused_run_id} left a question open."
        if not self.planned:
            return "Expected: no conversations, and no cost."
        pace = _SOURCES["stored_runs"] if self.timed else "at a hosted model's usual pace"
        time = f"about {duration(self.expected_duration_s)} ({pace})"
        opening = f"Expected for {plural(self.planned, 'conversation')}"
        if not self.cost_source:
            return f"{opening}: {time}. The cost is unknown, as no price or stored run gives it."
        return f"{opening}: about {dollars(self.expected_cost)} ({_SOURCES[self.cost_source]}), and {time}."
