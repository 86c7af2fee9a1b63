"""What every run's result has. The REST API, `--json` and the Python API give the same documents."""

from dataclasses import dataclass
from datetime import datetime
from math import sqrt
from pkgutil import resolve_name
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from seatrial.core.transcript import ToolVisibility

RunKind = Literal["test", "redteam", "soak", "eval", "gate", "blame", "coverage", "suggest", "compare"]
RunStatus = Literal["queued", "running", "done", "failed", "cancelled"]
Conclusion = Literal["pass", "fail", "inconclusive"]

EXIT_CODES: dict[Conclusion, int] = {"pass": 0, "fail": 1, "inconclusive": 3}
_Z = 1.959964  # of a 95% interval


def wilson_interval(passed: float, total: int) -> tuple[float, float]:
    """Returns the 95% Wilson interval of a rate, from 0 to 1."""
    centre, spread = passed + _Z**2 / 2, _Z * sqrt(passed * (total - passed) / total + _Z**2 / 4)
    return max(0.0, (centre - spread) / (total + _Z**2)), min(1.0, (centre + spread) / (total + _Z**2))


@dataclass(frozen=True)
class RunRecord:
    """What the store knows of a run, without its plan and its result."""

    id: str
    agent_id: str
    kind: RunKind
    status: RunStatus
    candidate_version_id: str
    baseline_version_id: str | None
    conclusion: Conclusion | None
    headline: str | None
    error: str | None
    planned: int
    done: int
    failed: int
    errored: int
    phase: str | None
    cost: float | None
    created_at: datetime
    finished_at: datetime | None
    number: int = 0  # its place among the agent's runs

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")


class Document(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Change(Document):
    """One field that differs between two versions."""

    field: str
    diff: list[str] = Field(description="Lines of a unified diff, each starting with '+', '-', ' ' or '@'.")
    blamed: dict[int, list[str]] = Field(
        {}, description="A position in `diff`, and the blockers that it causes.", exclude_if=lambda marks: not marks
    )


class RunResult(Document):
    """The base of every run's result. A runner sets `conclusion`, and the service fills in the other fields."""

    run_id: str = ""
    kind: RunKind
    conclusion: Conclusion
    candidate_version_id: str = ""
    baseline_version_id: str | None = None
    tools: ToolVisibility = Field("sandboxed", description="How much of the agent's tool use could be seen.")
    conversations: int = 0
    cost: float | None = Field(None, description="Dollars, the judge's included. Null when unknown.")
    cost_by_role: dict[str, float | None] = Field({}, description="Dollars for the agent, the judge and other models.")
    cached_input_share: float | None = Field(
        None, description="Of the agent's input tokens, those read from the prompt cache. A soak has it by stage."
    )
    duration_s: float = 0.0
    stopped: str | None = Field(None, description="Why the run ended early, if it did.")

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.conclusion]

    def headline(self) -> str:
        """The result in a few words, for lists of runs."""
        return self.conclusion


_MODELS: dict[RunKind, str] = {
    "test": "seatrial.core.results.regression:RegressionResult",
    "eval": "seatrial.core.results.regression:EvalResult",
    "redteam": "seatrial.core.results.redteam:RedTeamResult",
    "soak": "seatrial.core.results.soak:SoakResult",
    "gate": "seatrial.core.results.gate:GateReport",
    "blame": "seatrial.core.results.blame:BlameResult",
    "coverage": "seatrial.core.results.coverage:CoverageResult",
    "compare": "seatrial.core.results.comparison:ComparisonResult",
    "suggest": "seatrial.core.results.coverage:SuggestResult",
}


def result_model(kind: RunKind) -> type[RunResult]:
    model: type[RunResult] = resolve_name(_MODELS[kind])
    return model
