"""Several versions side by side, on the same cases."""

from typing import Literal

from pydantic import Field

from seatrial.core.results.base import Document, RunResult

Standing = Literal["reference", "no_worse", "worse", "unknown"]


class ComparedVersion(Document):
    name: str = Field(description="The model, the project file or the version id, as it was given.")
    version_id: str
    standing: Standing = Field(description="Against the reference, which is the project's own agent.")
    reason: str
    pass_rate: float | None = Field(description="The mean over tests and golden rows, of plays with a verdict.")
    pass_rate_interval: tuple[float, float] | None = Field(description="Wilson's, at 95%, by the number of tests.")
    safety_score: float | None
    p95_ms: float | None = Field(description="Of the turns of tests and golden rows.")
    cost_per_conversation: float | None = Field(description="The agent's, in dollars, with no prompt cache.")
    errored: int
    conversations: int = 0
    lost_cases: list[str] = Field([], description="Those that it failed in every play, and the reference never did.")


class ComparisonResult(RunResult):
    kind: Literal["compare"] = "compare"
    results: list[ComparedVersion] = Field(description="The reference first.")
    margin: float = Field(description="The loss in pass rate or safety, from 0 to 1, that still counts as no worse.")
    cheapest: str | None = Field(description="The cheapest that is shown to be no worse. Null if nothing tells.")
    summary: str

    def headline(self) -> str:
        return f"cheapest: {self.cheapest}" if self.cheapest else "the evidence does not tell"
