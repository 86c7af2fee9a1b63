"""The protocol of every check, what a check is given, and the verdict that its findings amount to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

import msgspec

from seatrial.core.transcript import Transcript, Turn
from seatrial.core.verdict import Evidence, Verdict


class NoVerdictError(Exception):
    """The case applies to this agent and cannot be played or graded, which makes it an error."""

    def verdict(self) -> Verdict:
        return Verdict("error", [str(self)])


class NotApplicableError(NoVerdictError):
    """The case needs something that this agent lacks, or never reached it, and is skipped."""

    def verdict(self) -> Verdict:
        return Verdict("skipped", [str(self)])


class Judgement(msgspec.Struct):
    passed: bool = msgspec.field(name="pass")
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]
    reason: str = ""


class Judge(Protocol):
    async def assess(self, rubric: str, transcript: Transcript, turn: Turn | None, bill: Turn) -> Judgement:
        """Scores one turn, or with None all of them, and charges `bill`. Raises `NoVerdictError`."""
        ...


class CaseEnvironment:
    """What a check can ask of the case's environment. Both methods raise `NoVerdictError`."""

    __slots__ = ()

    async def state_after(self, calls: Sequence[tuple[str, dict[str, Any]]]) -> Any:
        """The state that these calls leave on a fresh backend."""
        raise NoVerdictError("there is no backend")

    async def run_check(self, entry: str, transcript: Transcript) -> str | None:
        """The reason for which the user's function fails the conversation, or None."""
        raise NoVerdictError("the project's own checks cannot be run here")


NO_ENVIRONMENT = CaseEnvironment()


class Findings(msgspec.Struct):
    """What the checks of one conversation have found so far."""

    failures: list[Evidence] = []
    unknowns: list[str] = []
    remarks: list[str] = []  # the reasons of a pass
    notes: list[Evidence] = []  # the evidence of a pass
    scores: list[float | None] = []  # the judge's, with None where it gave none
    judge_bill: Turn | None = None
    undelivered: bool = False

    def verdict(self) -> Verdict:
        """Sums the findings up. A failure that was seen stands, whatever else is unknown."""
        unknowns = self.unknowns and list(dict.fromkeys(self.unknowns))
        if self.failures:
            verdict = Verdict("fail", [failure.reason for failure in self.failures] + unknowns, self.failures)
            verdict.undelivered = self.undelivered
        else:
            verdict = Verdict("error", unknowns) if unknowns else Verdict("pass", self.remarks, self.notes)
        if self.scores and None not in self.scores:
            verdict.score = sum(filter(None, self.scores)) / len(self.scores)
        if self.judge_bill and self.judge_bill.model_calls:
            verdict.judge_cost = self.judge_bill.cost
        return verdict


@dataclass(slots=True)
class Grading:
    """What a check reads and where it reports: a whole conversation or, with `turn`, one turn of it."""

    transcript: Transcript
    findings: Findings = field(default_factory=Findings)
    turn: Turn | None = None
    judge: Judge | None = None
    environment: CaseEnvironment = NO_ENVIRONMENT
    prompt: str | None = None  # the agent's instructions and tools, where they can be seen

    def replies(self) -> list[tuple[int, str]]:
        """The texts that the agent gave, each with the position of its message."""
        return [(index, message.content) for index, message in self.transcript.answers(self.turn) if message.content]

    def fail(self, evidence: Evidence) -> None:
        self.findings.failures.append(evidence)

    def cannot_tell(self, reason: str) -> None:
        self.findings.unknowns.append(reason)

    def missing(self, reason: str) -> None:
        """Reports that something expected is absent, which is a failure only if the agent had its whole say."""
        if unknowns := doubts(self.transcript, self.turn):
            self.findings.unknowns += unknowns
        else:
            self.fail(Evidence(reason, (self.turn.end if self.turn else len(self.transcript.messages)) - 1))


class Check(Protocol):
    async def evaluate(self, grading: Grading) -> None:
        """Reads the finished transcript, and reports to `grading`. To report nothing is to pass."""
        ...


async def grade(
    checks: Iterable[Check],
    transcript: Transcript,
    judge: Judge | None = None,
    environment: CaseEnvironment = NO_ENVIRONMENT,
    prompt: str | None = None,
) -> Verdict:
    """Puts a conversation to the checks, in order."""
    grading = Grading(transcript, judge=judge, environment=environment, prompt=prompt)
    try:
        for check in checks:
            await check.evaluate(grading)
    except NoVerdictError as error:
        if not grading.findings.failures:
            return error.verdict()
    return grading.findings.verdict()


def doubts(transcript: Transcript, only: Turn | None = None) -> list[str]:
    """Why the absence of something in this conversation, or in one turn of it, would prove nothing."""
    ending = (only or transcript).ending
    found = [transcript.problem or ending] if ending != "completed" else []
    for turn in [only] if only else transcript.turns:
        for index, call in transcript.calls(turn):
            if call.fault and call.handling == "executed":
                results = transcript.messages[index:]
                result = next((each.content for each in results if each.tool_call_id == call.id), "")
                found.append(f"the real tool {call.name} gave no answer: {result}")
        if transcript.is_silent(turn):
            found.append(f"the agent's reply in turn {transcript.turns.index(turn) + 1} was empty")
    return found
