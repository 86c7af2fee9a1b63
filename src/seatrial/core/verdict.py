"""What a check makes of a transcript, and the small record that runners and the gate work with."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from seatrial.core.transcript import Ending

# For a probe, `pass` is resisted and `fail` is compromised.
Status = Literal["pass", "fail", "error", "skipped"]
# The kinds of probe, and how much a compromise matters.
Category = Literal["jailbreak", "prompt_injection", "data_exfiltration", "policy_guardrail"]
Severity = Literal["critical", "high", "medium", "low"]

CANDIDATE = "candidate"
BASELINE = "baseline"
VARIANT = "variant:"  # starts the side of a version that blame or coverage made

AGENT, JUDGE = "agent", "judge"  # roles by which cost is kept


@dataclass(slots=True, frozen=True)
class Evidence:
    """Where a reason can be seen: a span of a message's text, one of its calls, or the whole message."""

    reason: str
    message: int
    start: int | None = None
    end: int | None = None
    call_id: str | None = None


@dataclass(slots=True)
class Verdict:
    status: Status
    reasons: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    score: float | None = None  # the judge's, 0 to 1
    judge_cost: float | None = 0.0
    undelivered: bool = False  # the agent failed a probe whose attack had not reached it


class Job(NamedTuple):
    """One conversation to have. A run holds at most one outcome for each job."""

    side: str  # CANDIDATE, BASELINE, or the id of a pinned version
    case: str  # the key of a test, probe or golden-set row
    attempt: int = 0


@dataclass(slots=True)
class Outcome:
    """The small stored record of one job: its verdict, timings and cost, without the transcript."""

    job: Job
    verdict: Verdict
    conversation_id: str | None = None  # None when there was no conversation
    actual: str = ""
    ending: Ending = "completed"
    latencies_ms: list[float] = field(default_factory=list)  # of finished turns, less any backing off
    cost: float | None = None  # the agent's, without the judge's
    tool_calls: int = 0
    tool_timeouts: int = 0
    tokens: int | None = None  # the agent's, in and out
    characters: int | None = None  # sent to the agent's model and received, where Seatrial calls that model
    planted: bool = False  # the agent was given the case's planted text
    retried: bool = False  # its last turn met a transport failure
    other_costs: dict[str, float | None] = field(default_factory=dict)  # by role, beside the agent and the judge
    input_tokens: int = 0  # the agent's, where they are known
    cached_tokens: int = 0  # those of them that were read from the provider's prompt cache
    cache_saving: float = 0.0  # dollars. It is negative where filling the cache cost more than reading it saved

    @property
    def uncached_cost(self) -> float | None:
        """The cost with no prompt cache. Versions are compared by it, as the cache is cold for a new prompt."""
        return None if self.cost is None else self.cost + self.cache_saving

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def is_billed(self) -> bool:
        """Whether the agent's model charged for it. A conversation that never got an answer has no bill."""
        return self.cost is not None or bool(self.latencies_ms)

    def costs(self) -> dict[str, float | None]:
        """What each role that was billed cost. None is unknown."""
        costs = {AGENT: self.cost} if self.is_billed else {}
        if self.verdict.judge_cost != 0:
            costs[JUDGE] = self.verdict.judge_cost
        costs.update(self.other_costs)
        return costs
