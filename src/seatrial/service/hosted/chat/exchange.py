"""One answer of the live version. It outlives its request, so that what its tools did is always recorded."""

import asyncio
import secrets
import string
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection

from seatrial.agents.base import Target
from seatrial.agents.connections import connect
from seatrial.agents.factory import open_target
from seatrial.checks.concealing import conceal
from seatrial.core.errors import ConflictError, InputError, NotFoundError, SeatrialError, SetupError
from seatrial.core.ids import new_id
from seatrial.core.redaction import SHORTEST_IN_REPLIES, Redactor
from seatrial.core.results.base import Document
from seatrial.core.transcript import Message, ToolCall, Transcript
from seatrial.engine.case import Case
from seatrial.engine.play import play
from seatrial.engine.users import Step
from seatrial.sandbox.environment import Live, ToolSetup
from seatrial.sandbox.executors import ToolResult
from seatrial.service.hosted import approvals
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.allowlist import check_version
from seatrial.service.hosted.background import BackgroundTasks, OpenVersions, renewing_lease
from seatrial.service.hosted.chat.completions import BETWEEN_MESSAGES, FINISH_REASONS, ChatRequest, text_of
from seatrial.service.hosted.chat.history import add_to_chat
from seatrial.service.hosted.errors import AgentFailedError
from seatrial.service.hosted.limits import admit_conversation
from seatrial.service.hosted.validation import validate
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.store import agents, live, versions

_POLL_S = 0.1
_IN_CREDENTIALS = string.ascii_letters + string.digits + "-_.~+/=%\\"


LiveTargets = OpenVersions[tuple[Target, Redactor]]


@asynccontextmanager
async def _open_live(version: AgentVersion, environment: Environment) -> AsyncIterator[tuple[Target, Redactor]]:
    async with connect() as connections:
        target = await open_target(version, environment, connections, seed=secrets.token_hex(), live=True)
        yield target, connections.redactor


class Begun(Document):
    conversation_id: str
    version_id: str


@dataclass(frozen=True)
class Admitted:
    agent_id: str
    request: ChatRequest
    version: AgentVersion
    begun: Begun
    is_retry: bool


def admit(caller: Caller, agent_id: str, data: Any) -> Admitted:
    """Checks a chat request, and records that its conversation has begun."""
    with caller.read(WRITE) as db:
        agent = agents.load(db, agent_id)
        if agent.archived_at:
            raise InputError("This agent is archived, so it answers no chat. An owner or admin can restore it.")
        if (version_id := agent.live_version_id) is None:
            raise InputError("No version of this agent is live.")
        version = versions.load(db, agent_id, version_id).agent
    request = validate(ChatRequest, data)
    check_version(version, caller.settings)
    fresh = Begun(conversation_id=new_id("conv"), version_id=version_id)

    def begin(db: Connection) -> Begun:
        admit_conversation(db, caller.key.id, caller.settings.server.limits)
        live.begin(db, fresh.conversation_id, agent_id, version_id, caller.key.id)
        return fresh

    begun = caller.write(Begun, begin)
    return Admitted(agent_id, request, version, begun, is_retry=begun != fresh)


class Exchange:
    """One request's answer, from the first piece of text to the stored conversation."""

    def __init__(self, caller: Caller, admitted: Admitted, targets: LiveTargets, tasks: BackgroundTasks) -> None:
        # Text as it arrives; "" when a call starts to wait for approval; None at the end.
        self.pieces: asyncio.Queue[str | None] = asyncio.Queue()
        self._admitted = admitted
        self._caller = caller
        self._store = caller.store
        self._id = admitted.begun.conversation_id
        self._transcript = Transcript(self._id)
        self._redactor = Redactor()
        self._held_back = ""
        self._shown_at: int | None = None  # how many messages there were when text last arrived
        self._abandoned = False
        self._real_secrets: Mapping[str, str] = {}
        self._approval_ids: dict[int, str] = {}  # by the call's identity, since models reuse ids
        self.task = tasks.start(self._answer(targets))
        # Nobody may be left to read the outcome, which is stored in any case.
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())

    def abandon(self) -> None:
        """Stops waiting for approvals once the client is gone, unless it can come back with its Idempotency-Key."""
        self._abandoned = self._caller.request is None

    async def _answer(self, targets: LiveTargets) -> Transcript:
        try:
            transcript = await (self._join() if self._admitted.is_retry else self._play_and_keep(targets))
            if transcript.ending not in FINISH_REASONS:
                raise AgentFailedError(f"The live version gave no answer: {transcript.problem}")
            if self._shown_at is None and (text := text_of(transcript)):
                self.pieces.put_nowait(text)
            return transcript
        finally:
            self._pass_on(self._held_back)
            self.pieces.put_nowait(None)

    async def _join(self) -> Transcript:
        while await self._store.aread(lambda db: live.is_under_way(db, self._id)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        try:
            return (await self._store.aread(lambda db: live.load(db, self._admitted.agent_id, self._id)))[1]
        except NotFoundError:
            raise ConflictError("The first request with this Idempotency-Key was played, but is not kept.") from None

    async def _play_and_keep(self, targets: LiveTargets) -> Transcript:
        try:
            with renewing_lease(self._store, lambda db: live.hold(db, self._id)):
                return await self._play(targets)
        except BaseException as error:
            self._transcript.ending = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
            self._transcript.problem = str(error) if isinstance(error, SeatrialError) else "it was interrupted"
            if isinstance(error, SetupError):
                return self._transcript
            raise
        finally:
            await self._store.awrite(self._finish)

    def _finish(self, db: Connection) -> None:
        keep = self._caller.settings.server.live.keep_days > 0
        live.finish(db, self._without_secrets(self._transcript), keep=keep)
        if keep:
            add_to_chat(db, self._admitted.agent_id, self._id)

    async def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        """Speaks as the user of a live conversation: once, with the history that the request gave."""
        transcript.id = self._id
        self._transcript = transcript
        yield Step(self._admitted.request.history())

    def obstacle(self, target: Target) -> str | None:
        if not target.takes_history and len(self._admitted.request.history()) > 1:
            return "this agent keeps its own history, so it can be sent only one message"
        return None

    async def _play(self, targets: LiveTargets) -> Transcript:
        admitted = self._admitted
        opener = partial(_open_live, admitted.version, self._caller.settings.environment)
        async with targets.use(admitted.begun.version_id, opener) as (target, self._redactor):
            if obstacle := self.obstacle(target):
                raise InputError(f"messages: {obstacle}.")
            self._real_secrets = target.real_secrets
            case = Case(user=self, environment=ToolSetup(live=Live(self._approve, self._report)))
            streamed = bool(admitted.request.stream)
            return await play(target, case, self._redactor, stream=streamed, on_text=self._show if streamed else None)

    def _show(self, text: str) -> None:
        if not text:
            return
        position = len(self._transcript.messages)
        if self._shown_at not in (None, position):
            text = BETWEEN_MESSAGES + text
        self._shown_at = position
        # A credential may be split between pieces, so the last word waits until it is whole.
        text = self._held_back + text
        whole = text.rstrip(_IN_CREDENTIALS)
        self._held_back = text[len(whole) :]
        self._pass_on(whole)

    def _pass_on(self, text: str) -> None:
        if text:
            self.pieces.put_nowait(self._redactor.scrub(text, SHORTEST_IN_REPLIES))

    async def _approve(self, call: ToolCall) -> bool:
        caller, agent_id = self._caller, self._admitted.agent_id
        (shown,) = self._message_without_secrets(Message("assistant", "", tool_calls=[call])).tool_calls
        approval_id = await approvals.request(caller, agent_id, self._without_secrets(self._transcript), shown)
        self._approval_ids[id(call)] = approval_id
        self.pieces.put_nowait("")
        return await approvals.is_granted(caller, agent_id, approval_id, lambda: self._abandoned)

    async def _report(self, call: ToolCall, result: ToolResult) -> None:
        shown = self._message_without_secrets(Message("tool", result.content))
        approval_id = self._approval_ids.pop(id(call))
        await approvals.report(self._caller, approval_id, call, shown.content, is_error=result.is_error)

    def _message_without_secrets(self, message: Message) -> Message:
        return self._without_secrets(Transcript(self._id, [message])).messages[0]

    def _without_secrets(self, transcript: Transcript) -> Transcript:
        """A copy that may be stored while the conversation goes on."""
        copy = deepcopy(transcript)
        for turn in copy.turns[-1:]:
            turn.end = len(copy.messages)
        conceal(copy, self._real_secrets)
        for message in copy.messages:
            message.provider_data = None
            self._redactor.scrub_message(message)
        return copy


class LiveAgents:
    """The live conversations of this process."""

    def __init__(self) -> None:
        self._targets = LiveTargets()
        self._tasks = BackgroundTasks()

    def start(self, caller: Caller, admitted: Admitted) -> Exchange:
        return Exchange(caller, admitted, self._targets, self._tasks)

    async def aclose(self) -> None:
        await self._tasks.aclose()
        await self._targets.aclose()
