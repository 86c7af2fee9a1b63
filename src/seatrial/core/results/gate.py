"""The gate report, and the result of a promotion or a rollback."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from seatrial.core.results.base import Change, Document, RunResult
from seatrial.core.results.redteam import RedTeamResult
from seatrial.core.results.regression import EvalResult, RegressionResult, Replay
from seatrial.core.results.soak import SoakFigures

Decision = Literal["pass", "block", "inconclusive"]
Check = Literal[
    "regression",
    "pass_rate",
    "judge_score",
    "safety_score",
    "red_team",
    "p95_latency",
    "cost",
    "tool_timeouts",
    "errors",
    "behaviour",
    "red_team_coverage",
    "coverage",
]


class Attempts(Document):
    """How one version did on one case. For a probe, passed is resisted and failed is compromised."""

    passed: int
    failed: int
    errored: int
    skipped: int
    example: Replay | None = Field(None, description="The attempt that shows the difference.")

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.errored + self.skipped


class Example(Document):
    """A pair of conversations in which only the candidate shows a behaviour."""

    name: str = Field(description="The recorded turn, the test or the probe.")
    baseline: Replay
    candidate: Replay
    expected_outputs: dict[str, JsonValue] | None = Field(
        None, description="Assertions that the candidate's conversation fails and the baseline's passes."
    )


class Finding(Document):
    check: Check
    id: str | None = Field(None, description="A test's name or a probe's id. Null for the whole suite.")
    reason: str
    accept_as: str | None = Field(None, description="The id by which it can be accepted. Null if it cannot be.")
    baseline: Attempts | None = None
    candidate: Attempts | None = None
    examples: list[Example] = Field([], description="For a behaviour.")

    @property
    def name(self) -> str:
        """Its id, or the name of its check if it is about the whole suite."""
        return self.id or self.check


class Accepted(Document):
    id: str
    reason: str = Field(description="The reason that was given for accepting it.")
    finding: Finding


class NotChecked(Document):
    check: Check
    reason: str


class Figure(Document):
    """One measure of both versions. Rates and judge scores are 0 to 1, latency is ms and cost is dollars."""

    check: Check
    label: str
    baseline: float | None = Field(description="Null when it is unknown, or the baseline did not play the cases.")
    candidate: float | None
    estimated: bool = Field(False, description="The baseline's value is an estimate from a random sample of the cases.")


class BaselineCases(Document):
    """How many of the tests, golden rows, probes and controls the baseline played."""

    played: int
    total: int


class EarlierRun(Document):
    run_id: str
    started_at: datetime
    decision: Decision | None = Field(description="Null when the run did not finish.")
    baseline_version_id: str | None = None
    headline: str | None = None


class Part(Document):
    """The smallest piece of a change: a line, a sentence of a long line, a tool, a setting or a file of code."""

    field: str = Field(description="Such as system_prompt, tools.NAME, model, or a file's name.")
    removed: list[str]
    added: list[str]


class Cause(Document):
    id: str = Field(description="The blocker's id.")
    removed: list[str] = Field(description="The lines of all its parts.")
    added: list[str]
    parts: list[Part]
    relation: Literal["alone", "together", "several"] = Field(
        description="One part breaks the case, or the parts do so only together, or there are several causes."
    )
    evidence: str
    conversations: int = Field(0, description="How many it took to find.")


class UnguardedRule(Document):
    field: str = Field(description="system_prompt, or a file of a Python agent.")
    text: str = Field(description="As the baseline had it.")
    became: str | None = Field(description="Null if it was removed.")


class Unseen(Document):
    """What a gate that found nothing worse could not see."""

    rules: list[UnguardedRule] = Field(description="Changed or removed rules that no case is known to guard.")
    compared: int = Field(description="The cases that both versions played.")
    differed: int = Field(description="Those in which a reply or a tool call differed.")


class Basis(Document):
    """Digests of what a decision rests on, beside the two version ids."""

    tests: str
    pack: str | None
    policy: str


class Switch(Document):
    """What a promotion or a rollback did with the decision."""

    action: Literal["promote", "rollback"]
    outcome: Literal["switched", "refused", "conflict"]
    overridden: bool = Field(False, description="It was switched although the gate did not pass.")
    gated: bool = Field(True, description="False when the gate is turned off.")
    previous_version_id: str | None = Field(description="What was live when the gate started.")
    live_version_id: str | None


class GateReport(RunResult):
    kind: Literal["gate"] = "gate"
    decision: Decision
    blockers: list[Finding] = Field([])
    unknown: list[Finding] = Field([], description="What lacks its evidence, and so cannot pass.")
    flaky: list[Finding] = Field([], description="Flips and new compromises that replays did not confirm.")
    accepted: list[Accepted] = Field([])
    not_checked: list[NotChecked] = Field([])
    figures: list[Figure] = Field([])
    notes: list[str] = Field([], description="Such as a setting that the baseline's stricter policy decided.")
    next_steps: list[str] = Field([])
    earlier_runs: list[EarlierRun] = Field([], description="Gate runs of the same candidate, newest first.")
    changes: list[Change] = Field([], description="How the candidate differs from the baseline.")
    causes: list[Cause] = Field([], description="Of the blockers, as far as they were cheap to find.")
    blame_conversations: int = Field(0, description="Of `conversations`, those that went into finding the causes.")
    baseline_cases: BaselineCases | None = None
    unseen: Unseen | None = None
    basis: Basis | None = None
    unchanged: bool = Field(False, description="The version and the checks are the same, so nothing was played.")
    reused_run_id: str | None = Field(None, description="The stored gate whose conversations this one went on from.")
    reused_from: datetime | None = Field(None, description="When the oldest of those conversations were played.")
    regression: RegressionResult | None = Field(
        None, description="Each test's first verdict on each side that played it."
    )
    evals: EvalResult | None = None
    red_team: RedTeamResult | None = None
    baseline_red_team: RedTeamResult | None = None
    soak: SoakFigures | None = None
    baseline_soak: SoakFigures | None = None
    switch: Switch | None = None

    def headline(self) -> str:
        switch = self.switch
        if switch is None or switch.outcome == "refused":
            return self._verdict()
        if switch.outcome == "conflict":
            return "conflict: the live version changed meanwhile"
        done = "promoted" if switch.action == "promote" else "rolled back"
        if switch.overridden:
            return f"{done} by override ({self._verdict()})"
        return done if switch.gated else f"{done} with the gate off"

    def _verdict(self) -> str:
        names = list(dict.fromkeys(blocker.name for blocker in self.blockers))
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return f"blocked by {', '.join(names[:3])}{more}" if names else self.decision


class Refusal(Document):
    code: str = "gate_refused"
    message: str
    status: int = 422


class ReleaseResult(Switch):
    run_id: str
    error: Refusal | None = Field(None, description="Set when the gate refused, or the run was cancelled.")
    gate_report: GateReport | None = Field(description="Null when the gate is off, or could not run.")

    @property
    def exit_code(self) -> int:
        return self.gate_report.exit_code if self.gate_report and self.error else 0

    def headline(self) -> str:
        live = self.live_version_id
        if self.error:
            word = "Cancelled" if self.gate_report and self.gate_report.stopped else "Refused"
            return f"{word}: {live} stays live." if live else f"{word}: no version is live."
        how = ", by override" if self.overridden else "" if self.gated else ", with the gate turned off"
        return f"{'Promoted' if self.action == 'promote' else 'Rolled back'}: {live} is live{how}."


class AuditEntry(Document):
    id: int
    agent_id: str | None
    created_at: datetime
    actor: str
    action: str = Field(description="Such as promote, rollback, promote_refused or rollback_refused.")
    reason: str | None
    detail: dict[str, JsonValue]


class VersionSummary(Document):
    id: str
    created_at: datetime
    model: str = Field(description="The model, or where the agent's own code is.")
    live: bool
    last_made_live_at: datetime | None
