"""The results of regression tests and of golden sets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field

from seatrial.core.packed import MayBePacked
from seatrial.core.results.base import Conclusion, Document, RunResult
from seatrial.core.verdict import Evidence

NotRun = Annotated[
    int, Field(description="The run stopped before these had a verdict. Left out when 0.", exclude_if=not_)
]


class Summary(Document):
    total: int
    passed: int
    failed: int
    errored: int
    not_run: NotRun = 0

    @classmethod
    def of(cls, statuses: Iterable[str]) -> Self:
        counts = Counter(statuses)
        return cls(
            total=counts.total(),
            passed=counts["pass"],
            failed=counts["fail"],
            errored=counts["error"],
            not_run=counts["not_run"],
        )

    @property
    def conclusion(self) -> Conclusion:
        if self.failed:
            return "fail"
        return "inconclusive" if self.errored or self.not_run or not self.total else "pass"

    def __str__(self) -> str:
        not_run = f", {self.not_run} not run" if self.not_run else ""
        return f"{self.passed} passed, {self.failed} failed, {self.errored} errored{not_run}"


class Replay(Document):
    """One conversation and its verdict."""

    status: Literal["pass", "fail", "error", "not_run"]
    actual: str = Field(description="The agent's last reply.")
    reasons: list[str]
    evidence: list[Evidence]
    score: float | None = Field(description="The judge's score from 0 to 1, where it gave one.")
    conversation_id: str | None


class Repeats(Summary):
    """How the plays of one test ended, under --repeat."""

    pass_rate: float | None = Field(None, description="Among the plays that have a verdict.")

    def pass_k(self, k: int) -> float | None:
        """Estimates the chance that k plays all pass. None if fewer than k have a verdict."""
        decided = self.passed + self.failed
        return comb(self.passed, k) / comb(decided, k) if k <= decided else None


class CaseResult(Replay):
    name: str
    description: str = ""
    version_id: str
    baseline: Replay | None = None
    tags: list[str] = Field(default_factory=list)
    repeats: Repeats | None = Field(None, description="With --repeat. The other fields then show the worst play.")
    pass_k: list[float | None] = Field(default_factory=list, description="With --repeat: pass^k, for each k from 1 up.")
    baseline_repeats: Repeats | None = None


class Flip(Document):
    name: str
    baseline: Literal["pass", "fail"]
    candidate: Literal["pass", "fail"]


class RegressionResult(RunResult):
    kind: Literal["test"] = "test"
    summary: Summary
    results: Annotated[Sequence[CaseResult], MayBePacked(list)]
    flips: list[Flip] | None = Field(None, description="Tests whose verdict differs from the baseline's.")
    pass_k: list[float | None] = Field([], description="With --repeat: the tests' mean pass^k, for each k from 1 up.")

    def headline(self) -> str:
        return str(self.summary)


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
