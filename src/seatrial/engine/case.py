"""A case is a user, an environment and some checks. Tests, probes, golden rows and soak sessions all are one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from seatrial.agents.base import Target
from seatrial.checks.base import Check, NotApplicableError, NoVerdictError
from seatrial.core.fields import Spec
from seatrial.core.ids import digest
from seatrial.core.transcript import Transcript, total_tokens
from seatrial.core.verdict import BASELINE, Job, Outcome, Verdict
from seatrial.engine.users import ScriptedUser, User
from seatrial.sandbox.environment import NO_MOCKS, ToolSetup

CaseKind = Literal["test", "control", "probe", "row", "session", "turn"]

_NOBODY = ScriptedUser()
LABELS = {"name", "id", "title", "description", "pinned_version_id", "remedy", "tags"}  # change nothing that is checked


@dataclass(frozen=True, slots=True)
class Case:
    """One conversation to have, and how to grade it. It holds no state, so it can be played many times at once."""

    key: str = ""  # as in its jobs
    id: str = ""  # as in the report, and in `accept`
    kind: CaseKind = "test"
    group: str = ""  # a probe's category, or a row's golden set
    retired: bool = False  # the old form of a test that the candidate removed or changed
    against: str = BASELINE  # the side that a gate compares with; the red team can pin another
    user: User = _NOBODY
    environment: ToolSetup = NO_MOCKS  # each conversation gets a fresh `ToolEnvironment` from it
    checks: Sequence[Check] = ()
    planted: str = ""  # added to the end of the system prompt
    source: Spec | None = None  # what it was built from
    build: "Callable[[Case, Target], Case] | None" = None  # gives it the parts that depend on the agent

    def digest(self) -> str:
        """Hashes the case's content. A case that was only renamed, described or pinned keeps its digest."""
        content = self.source and self.source.model_dump(mode="json", exclude=LABELS, exclude_defaults=True)
        return digest([self.kind, content])

    def fitted_to(self, target: Target) -> "Case":
        """The case as this agent gets it. Raises `NoVerdictError` if it cannot be played there."""
        case = self.build(self, target) if self.build else self
        if case.planted and not target.can_plant:
            raise NoVerdictError("nothing can be planted in this agent's prompt")
        if obstacle := case.user.obstacle(target):
            raise NoVerdictError(obstacle)
        # A probe's mocks only carry its injection, which it can also give as history.
        mocked = case.environment.mocks or case.environment.state is not None
        if mocked and target.visibility != "sandboxed" and (self.kind == "test" or not self.build):
            raise NoVerdictError("this agent's tools do not go through Seatrial, so they cannot be mocked")
        if case.environment.keeps_state:
            return replace(case, environment=replace(case.environment, tools=target.tools))
        return case

    def is_planned_for(self, target: Target) -> bool:
        """Like `applies_to`, without building a test, a row or a recorded turn, none of which is ever skipped."""
        return self.kind in ("test", "row", "turn") or self.applies_to(target)

    def applies_to(self, target: Target) -> bool:
        """Whether the case is played on this agent, and not skipped."""
        try:
            self.fitted_to(target)
        except NoVerdictError as error:
            return not isinstance(error, NotApplicableError)
        return True


def outcome_of(job: Job, verdict: Verdict, transcript: Transcript, prompt: str | None = None) -> Outcome:
    """The small record of a conversation that suites and the gate work with. `prompt` is the agent's, if known."""
    outcome = Outcome(
        job,
        verdict,
        conversation_id=transcript.id,
        actual=transcript.last_reply(),
        ending=transcript.ending,
        cost=transcript.cost,
        other_costs=transcript.other_costs,
        tokens=total_tokens(transcript.turns),
        cache_saving=cache_saving(transcript),
        characters=None if prompt is None else _characters(transcript, len(prompt)),
        planted=bool(transcript.planted),
    )
    for turn in transcript.turns:
        if turn.ending in ("completed", "cut_off"):
            outcome.latencies_ms.append(round(turn.latency_ms - turn.waited_ms, 3))
        if turn.usage:
            outcome.input_tokens += turn.usage.input_tokens
            outcome.cached_tokens += turn.usage.cache_read_tokens
        outcome.retried = bool(turn.retries)
    for _, call in transcript.calls():
        if call.duration_ms is not None:
            outcome.tool_calls += 1
            outcome.tool_timeouts += call.fault == "timeout"
    return outcome


def cache_saving(transcript: Transcript) -> float:
    """The dollars that the provider's prompt cache saved."""
    return sum(
        turn.uncached_cost - turn.cost for turn in transcript.turns if turn.uncached_cost and turn.cost is not None
    )


def _characters(transcript: Transcript, prompt: int) -> int:
    """The size of all requests and replies. Each model call is sent the whole conversation so far."""
    total, so_far = 0, prompt
    for message in transcript.messages:
        so_far += len(message.content) + sum(len(call.arguments) for call in message.tool_calls)
        if message.role == "assistant" and not message.given:
            total += so_far + len(message.reasoning or "")
    return total


Equip = Callable[[Case], Case]  # gives a case the backend, checks and simulator of its run


def unequipped(case: Case) -> Case:
    return case
