"""Plays the playground's turns, each as one job of a run that is never stored. A turn outlives its request."""

import logging
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, replace

from seatrial.agents.base import Target
from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.ids import digest
from seatrial.core.meter import Meter
from seatrial.core.records import PlaygroundTurn
from seatrial.core.transcript import Message, Transcript
from seatrial.core.verdict import CANDIDATE, Job
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.engine.users import ScriptedUser, Step, steps_of
from seatrial.gate.tool_changes import unwrapped_tools
from seatrial.importers.conversation import script_of
from seatrial.service.execution import open_run
from seatrial.service.hosted.background import BackgroundTasks, OpenVersions, renewing_lease
from seatrial.service.hosted.chat.completions import FINISH_REASONS
from seatrial.service.hosted.chat.scanning import scan_turns, standard_for
from seatrial.service.hosted.playground.sessions import Admitted, PendingTurn
from seatrial.service.hosted.settings import Settings
from seatrial.spec.regression import ScriptMessage
from seatrial.spec.scenario import Tables
from seatrial.store import playground
from seatrial.store.database import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _UserWithHistory:
    """A user who gives the whole conversation so far, and gets one answer."""

    script: Sequence[ScriptMessage]

    async def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        yield Step([message for step in steps_of(self.script) for message in step.messages])

    def obstacle(self, target: Target) -> str | None:
        return None


def _user(messages: Sequence[Message], target: Target) -> _UserWithHistory | ScriptedUser:
    """Gives the agent as much of the history as it takes. One that keeps its own hears every message again."""
    if not target.takes_tool_history:
        messages = [replace(each, tool_calls=[]) for each in messages]
    script = [ScriptMessage.model_validate(each) for each in script_of(messages)]
    return _UserWithHistory(script) if target.takes_history else ScriptedUser([e for e in script if e.role == "user"])


def _notes(target: Target, turn: PlaygroundTurn) -> Iterator[str]:
    for name, change in target.trust.changes.items():
        yield f"{name} {change}. As in a gate, it is not trusted before this version is live, and is never reached."
    if target.visibility != "sandboxed":
        yield "This agent runs its tools itself, on its staging system. The sandbox cannot stop them."
    if not target.takes_history and turn.number > 1:
        yield "This agent keeps its own history, so it is sent each earlier message again."


class Playground:
    """The playground turns that this process plays."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._runs = OpenVersions[Run]()
        self._tasks = BackgroundTasks()

    def start(self, admitted: Admitted) -> None:
        for pending in admitted.pending:
            self._tasks.start(self._answer(pending))

    async def aclose(self) -> None:
        await self._tasks.aclose()
        await self._runs.aclose()

    async def _answer(self, pending: PendingTurn) -> None:
        turn = pending.turn
        turn.status, turn.problem = "failed", "The server stopped before the answer came."
        try:
            with renewing_lease(self._store, lambda db: playground.hold(db, turn.id)):
                await self._play(pending)
        except SeatrialError as error:
            turn.problem = str(error)
        except Exception:
            log.exception("the playground turn %s failed", turn.id)
            turn.problem = "The server failed. Its log says why."
        finally:
            await self._store.awrite(lambda db: playground.finish(db, turn))

    async def _play(self, pending: PendingTurn) -> None:
        """Plays the turn, and fills in its transcript, cost and findings."""
        turn, plan, environment = pending.turn, pending.plan, self._settings.environment
        key = digest(plan.model_dump(mode="json", exclude={"seed"}))
        async with self._runs.use(key, lambda: open_run("", plan, self._store, environment, Meter())) as run:
            target = run.targets[CANDIDATE]
            if unwrapped := unwrapped_tools(target):
                raise InputError([each.reason for each in unwrapped])
            case = run.equip(Case(kind="session", user=_user(pending.messages, target)))
            if case.environment.backend and target.visibility == "sandboxed":
                if turn.state_before is None and isinstance(plan.suite.backend, Tables):
                    turn.state_before = plan.suite.backend.state
                state = turn.state_before if target.takes_history else None
                case = replace(case, environment=replace(case.environment, state=state, offers_state=True))
            outcome, transcript = await replace(run, cases={case.key: case}).attempt(Job(CANDIDATE, case.key))
            turn.notes = list(_notes(target, turn))
        if transcript is None:
            raise InputError(outcome.verdict.reasons)
        if turn.state_before is not None and transcript.state is None and transcript.ending in FINISH_REASONS:
            turn.notes.append("The backend's state is too large to keep or holds a secret, so it starts afresh.")
        for message in transcript.messages:
            message.provider_data = None
        transcript.id, turn.transcript = turn.id, transcript
        turn.cost = transcript.cost if outcome.is_billed else 0.0
        turn.latency_ms = transcript.turns[-1].latency_ms if transcript.turns else None
        async with standard_for(plan.versions[CANDIDATE], pending.policy.rules, self._settings) as standard:
            (turn.findings,) = await scan_turns([transcript], standard)
        turn.status = "answered" if transcript.ending in FINISH_REASONS else "failed"
        turn.problem = transcript.problem
