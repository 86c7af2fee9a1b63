"""Makes a regression test of one turn, of a live chat or of the playground."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from seatrial.checks.assertions import Expectations
from seatrial.core.errors import InputError
from seatrial.core.fields import Name, Spec, Texts
from seatrial.core.records import TurnFinding
from seatrial.core.transcript import Transcript
from seatrial.engine.play import whole_prompt
from seatrial.importers.conversation import mocks_of, script_of
from seatrial.importers.keywords import keywords
from seatrial.importers.personal_data import PersonalData
from seatrial.importers.proposals import Proposal, combined, propose
from seatrial.importers.recording import Recording
from seatrial.service.hosted import live
from seatrial.service.hosted.access import READ, WRITE, Caller
from seatrial.service.hosted.cases import SavedTest, add_test
from seatrial.service.hosted.paging import Page
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import effective_policy
from seatrial.spec.agent import AgentVersion
from seatrial.spec.regression import RegressionTest
from seatrial.store import agents, playground, suites, versions

_NAME_WORDS = 5


class ConversationTestRequest(Spec):
    proposals: Texts = Field((), description="The ids of the proposed assertions to use.")
    expected_outputs: Expectations | None = Field(None, description="What the agent should have done, beside those.")
    name: Name | None = Field(None, description="By default the conversation's id.")
    description: str | None = None
    keep_personal_data: bool = Field(False, description="By default it is replaced, as in `seatrial import`.")


@dataclass(frozen=True)
class TurnToTest:
    transcript: Transcript
    version: AgentVersion
    created_at: datetime
    findings: list[TurnFinding] | None
    chat_id: str | None = None
    session_id: str | None = None  # in the playground
    state: Any = None  # the backend's, before the turn


@dataclass(frozen=True)
class ProposedTest:
    """A turn, and what is proposed for its test."""

    turn: TurnToTest
    proposals: list[Proposal]
    free_name: str


def _load(db: Connection, agent_id: str, conversation_id: str) -> TurnToTest:
    if (played := playground.find(db, agent_id, conversation_id)) and played.transcript:
        version, place = versions.load(db, agent_id, played.version_id).agent, played.session_id
        state = played.state_before if len(played.transcript.turns) == 1 else None  # else all was played again
        return TurnToTest(played.transcript, version, played.created_at, played.findings, None, place, state)
    traced = live.traced(db, agent_id, conversation_id)
    version = versions.load(db, agent_id, traced.version_id).agent
    return TurnToTest(traced.transcript, version, traced.created_at, traced.findings, traced.chat_id)


def _free_name(db: Connection, agent_id: str, transcript: Transcript) -> str:
    """Made of the customer's last words, but for e-mail addresses and words with digits, which may be personal."""
    said = [each.content for each in transcript.messages if each.role == "user"][-1:]
    plain = [" ".join(word for word in text.split() if "@" not in word) for text in said]
    stem = "-".join([word for word in keywords(plain) if word.isalpha()][:_NAME_WORDS])[:60] or "turn"
    name, number = stem, 1
    while suites.find(db, suites.item_id(agent_id, "test", name)):
        name = f"{stem}-{(number := number + 1)}"
    return name


def propose_test(caller: Caller, agent_id: str, conversation_id: str, *, to_write: bool = False) -> ProposedTest:
    with caller.read(WRITE if to_write else READ) as db:
        policy = effective_policy(db, caller, agents.load(db, agent_id))
        turn = _load(db, agent_id, conversation_id)
        name = _free_name(db, agent_id, turn.transcript)
    prompt = whole_prompt(turn.version.system_prompt if turn.version.model else None, turn.version.tools)
    proposing = propose(turn.transcript, turn.findings or (), policy.rules, prompt, has_judge=policy.judge is not None)
    return ProposedTest(turn, asyncio.run(proposing), name)


def list_proposals(caller: Caller, agent_id: str, conversation_id: str) -> Page[Proposal]:
    return Page(data=propose_test(caller, agent_id, conversation_id).proposals, has_more=False, next_offset=None)


def _personal_data(turn: TurnToTest) -> PersonalData:
    """Learns what the agent was told. A number that it made up stays, or a test that forbids it could not fail."""
    personal = PersonalData()
    personal.learn_from(Recording("", [each for each in turn.transcript.messages if each.given or each.role == "tool"]))
    own_prompt = whole_prompt(turn.version.system_prompt, turn.version.tools) or ""
    personal.keep("\n".join([own_prompt, *turn.transcript.prompts]))
    return personal


def draft_test(caller: Caller, agent_id: str, conversation_id: str, data: Any) -> dict[str, Any]:
    """The test as data: the same history and last turn, and tools that answer and are approved as they were then."""
    caller.require(WRITE)
    request = validate(ConversationTestRequest, data)
    proposal = propose_test(caller, agent_id, conversation_id, to_write=True)
    turn, proposed = proposal.turn, {each.id: each.expected_outputs for each in proposal.proposals}
    if unknown := [each for each in request.proposals if each not in proposed]:
        raise InputError(f"proposals: {unknown[0]} is not proposed for this turn, or no longer is. Choose again.")
    own = [request.expected_outputs.as_data()] if request.expected_outputs else []
    ran = {call.name for _, call in turn.transcript.calls() if call.handling == "executed"}
    source = f"playground conversation {turn.session_id}" if turn.session_id else f"live conversation {conversation_id}"
    personal = PersonalData() if request.keep_personal_data else _personal_data(turn)
    messages = personal.replace_in(Recording("", turn.transcript.messages)).messages
    test = {
        "name": request.name or conversation_id,
        "description": request.description or f"From the {source}.",
        "conversation_json": script_of(messages),
        "expected_outputs": personal.replace(combined([*(proposed[each] for each in request.proposals), *own])),
        "approve": [tool.name for tool in turn.version.tools if tool.approval and tool.name in ran],
        "state": personal.replace(turn.state),
    }
    # A test cannot mock the tools of an agent that runs them itself.
    mocks = mocks_of(messages) if turn.transcript.tools == "sandboxed" else {}
    return {key: value for key, value in (test | mocks).items() if value}


def save_as_test(caller: Caller, agent_id: str, conversation_id: str, data: Any) -> SavedTest:
    if saved := caller.earlier(SavedTest):
        return saved
    draft = draft_test(caller, agent_id, conversation_id, data)
    if "expected_outputs" not in draft:
        raise InputError("The test has no assertion, so it could never fail. Choose a proposed one, or add your own.")
    test = validate(RegressionTest, draft)
    return caller.write(SavedTest, lambda db: add_test(db, caller, agent_id, test))
