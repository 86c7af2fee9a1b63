from typing import Literal

from pydantic import Field

from seatrial.core.results.base import RunResult
from seatrial.core.results.regression import Replay, Summary


class EvalSummary(Summary):
    mean_score: float | None = Field(None, description="Over the rows that the judge scored.")


class RowResult(Replay):
    golden_set: str
    input: str
    expected_output: str


class EvalResult(RunResult):
    kind: Literal["eval"] = "eval"
    summary: EvalSummary
    results: list[RowResult]

    def headline(self) -> str:
        score = self.summary.mean_score
        return str(self.summary) + ("" if score is None else f", mean score {score:.2f}")
