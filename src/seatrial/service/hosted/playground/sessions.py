"""The playground's sessions, with one saved version or two: admits a message, and reads what came of it."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from sqlalchemy import Connection

from seatrial.agents.secrets import named_secrets
from seatrial.core.errors import ConflictError, InputError, NotFoundError
from seatrial.core.fields import Name, Spec, Text
from seatrial.core.formatting import dollars
from seatrial.core.ids import new_id
from seatrial.core.records import PlaygroundSummary, PlaygroundTurn
from seatrial.core.redaction import SHORTEST_IN_REPLIES, Redactor
from seatrial.core.results.base import Document
from seatrial.core.transcript import Message
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.service.hosted import limits
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.allowlist import check_plan
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import effective_policy
from seatrial.spec.plan import RunPlan
from seatrial.spec.suite import Suite
from seatrial.store import agents, keys, live, playground, versions
from seatrial.store.agents import AgentRecord
from seatrial.store.tables import now

MOST_TURNS = 100
LONGEST_MESSAGE = 50_000
_POLL_S = 0.05


class PlaygroundRequest(Spec):
    message: Annotated[Text, Field(max_length=LONGEST_MESSAGE)] = Field(description="What the customer says.")
    session_id: Name | None = Field(None, description="Go on with this session. Without it, a new one begins.")
    version_ids: tuple[Name, ...] = Field((), max_length=2, description="For a new session. By default the live one.")
    history_of: Name | None = Field(None, description="A new session starts from this live conversation's history.")
    max_cost: float | None = Field(None, gt=0, description="In dollars. A session that has spent this is refused.")

    @model_validator(mode="after")
    def _begins_or_goes_on(self) -> Self:
        if self.session_id and (self.version_ids or self.history_of):
            raise ValueError("a session keeps its versions and its history, so give those only for a new one")
        if len(set(self.version_ids)) < len(self.version_ids):
            raise ValueError("both sides are the same version. Choose another one, or only one")
        return self


class PlaygroundSession(PlaygroundSummary):
    answers: list[PlaygroundTurn] = Field(description="In order. With two versions, each turn has two.")

    @property
    def is_under_way(self) -> bool:
        return any(each.status == "running" for each in self.answers)

    def by_turn(self) -> list[list[PlaygroundTurn]]:
        width = len(self.version_ids)
        return [self.answers[at : at + width] for at in range(0, len(self.answers), width)]


@dataclass(frozen=True)
class PendingTurn:
    """A turn that is stored as running, with all that playing it takes."""

    turn: PlaygroundTurn
    plan: RunPlan
    policy: Suite
    messages: list[Message]  # the history, and then what was typed


@dataclass(frozen=True)
class Admitted:
    session_id: str
    pending: Sequence[PendingTurn]  # none if the request repeats an earlier one


class _Begun(Document):
    session_id: str


def admit(caller: Caller, agent_id: str, data: Any) -> Admitted:
    """Stores the message for each version. `Playground.start` then has them answer."""
    caller.require(WRITE)
    request, pending = validate(PlaygroundRequest, data), list[PendingTurn]()

    def begin(db: Connection) -> _Begun:
        keys.load(db, caller.key.id, lock=True)
        agent = agents.load(db, agent_id, lock=True)
        pending.extend(_next_turn(db, caller, agent, request))
        limits.admit_playground(db, caller.key.id, len(pending), caller.settings.server.limits)
        for each in pending:
            playground.begin(db, agent_id, caller.key.id, each.turn)
        return _Begun(session_id=pending[0].turn.session_id)

    return Admitted(caller.write(_Begun, begin).session_id, pending)


def _next_turn(db: Connection, caller: Caller, agent: AgentRecord, request: PlaygroundRequest) -> list[PendingTurn]:
    if request.session_id:
        session = _load(db, agent.id, request.session_id)
        _check_can_continue(session, request.max_cost)
    else:
        if not (version_ids := request.version_ids or [*filter(None, [agent.live_version_id])]):
            raise InputError("No version of this agent is live, so name one.")
        session = PlaygroundSession(id=new_id("play"), version_ids=list(version_ids), created_at=now(), answers=[])
    policy = effective_policy(db, caller, agent)
    plans = [_plan(db, caller, agent, each, policy, request.max_cost) for each in session.version_ids]
    shown = _scrubbed(request.message, plans)
    # Both sides always have the same conversation, so a turn that either of them failed is no part of it.
    answered = [turn for turn in session.by_turn() if all(each.status == "answered" for each in turn)]
    opening = session.answers[0].history_of if session.answers else request.history_of
    pending = []
    for side, plan in enumerate(plans):
        last = answered[-1][side].transcript if answered else None
        history = last.messages if last else _history_of(db, agent.id, opening)
        turn = PlaygroundTurn(
            id=new_id("conv"),
            session_id=session.id,
            version_id=session.version_ids[side],
            number=session.turns + 1,
            side=side,
            message=shown,
            history_of=opening,
            state_before=last and last.state,
            created_at=now(),
        )
        messages = [replace(each, given=True) for each in (*history, Message("user", request.message))]
        pending.append(PendingTurn(turn, plan, policy, messages))
    return pending


def _check_can_continue(session: PlaygroundSession, max_cost: float | None) -> None:
    if session.is_under_way:
        raise ConflictError("The last message has no answer yet. Send this one when it has.")
    if session.turns >= MOST_TURNS:
        raise InputError(f"This conversation has {MOST_TURNS} turns, which is the limit. Begin a new one.")
    if max_cost is not None and session.cost is not None and session.cost >= max_cost:
        raise InputError(f"This conversation has cost {dollars(session.cost)}, and its limit is {dollars(max_cost)}.")


def _plan(
    db: Connection, caller: Caller, agent: AgentRecord, version_id: str, policy: Suite, max_cost: float | None
) -> RunPlan:
    """Plans a turn. A version that is not live is opened as a gate's candidate, so its tools get no more trust."""
    is_candidate = agent.live_version_id not in (None, version_id)
    ids = {CANDIDATE: version_id} | ({BASELINE: str(agent.live_version_id)} if is_candidate else {})
    sides = {side: versions.load(db, agent.id, each).agent for side, each in ids.items()}
    suite = Suite(backend=policy.backend, red_team=policy.red_team.model_copy(update={"enabled": False}))
    kind = "gate" if is_candidate else "test"
    plan = RunPlan(kind=kind, agent_id=agent.id, versions=sides, suite=suite, max_cost=max_cost)
    check_plan(plan, caller.settings)
    return plan


def _scrubbed(text: str, plans: Sequence[RunPlan]) -> str:
    redactor = Redactor()
    redactor.add_environment(os.environ)
    for variable, secret in named_secrets(each for plan in plans for each in plan.versions.values()).items():
        redactor.add_secret(variable, secret)
    return redactor.scrub(text, SHORTEST_IN_REPLIES)


def _history_of(db: Connection, agent_id: str, conversation_id: str | None) -> list[Message]:
    if conversation_id is None:
        return []
    return [each for each in live.load(db, agent_id, conversation_id)[1].messages if each.given][:-1]


def _load(db: Connection, agent_id: str, session_id: str) -> PlaygroundSession:
    if not (answers := playground.of_session(db, agent_id, session_id)):
        raise NotFoundError(f"This agent has no playground conversation {session_id}.")
    first = answers[0]
    session = PlaygroundSession(
        id=session_id, first_message=first.message[:200], created_at=first.created_at, answers=answers
    )
    for each in answers:
        session.count(each.version_id, each.number, each.cost)
    return session


def get_session(caller: Caller, agent_id: str, session_id: str) -> PlaygroundSession:
    with caller.read() as db:
        return _load(db, agent_id, session_id)


def list_sessions(caller: Caller, agent_id: str, window: Window) -> Page[PlaygroundSummary]:
    with caller.read() as db:
        agents.load(db, agent_id)
        return window.page(lambda limit, offset: playground.sessions(db, agent_id, limit, offset))


async def when_answered(caller: Caller, agent_id: str, session_id: str) -> PlaygroundSession:
    """The session once its last turn has ended, whichever process plays it."""
    caller.require(WRITE)
    while await caller.store.aread(lambda db: playground.is_under_way(db, session_id)):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_S)
    return await caller.store.aread(lambda db: _load(db, agent_id, session_id))
