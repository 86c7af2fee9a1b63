"""What became of live traffic: its conversations and its usage."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from seatrial.checks.assertions import Expectations
from seatrial.core.fields import Name, Spec
from seatrial.core.records import LiveConversation, LiveUsage, TurnFinding
from seatrial.core.results.base import Document
from seatrial.core.transcript import Transcript
from seatrial.importers.conversation import conversation_as_test
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.cases import SavedTest, add_test
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.validation import validate
from seatrial.store import agents, findings, live, runs, versions
from seatrial.store.tables import now


class TracedConversation(LiveConversation):
    transcript: Transcript
    findings: list[TurnFinding] | None = Field(description="What `scan` found. Null until it has checked the turn.")


class ConversationTestRequest(Spec):
    expected_outputs: Expectations = Field(description="What the agent should have done.")
    name: Name | None = Field(None, description="By default the conversation's id.")
    description: str | None = None


class SandboxUsage(Document):
    runs: int
    conversations: int
    cost: float | None = Field(description="Null when a part of it is unknown.")


class AgentUsage(Document):
    since: datetime
    live: LiveUsage
    sandbox: SandboxUsage


def list_conversations(caller: Caller, agent_id: str, window: Window) -> Page[LiveConversation]:
    with caller.read() as db:
        agents.load(db, agent_id)
        return window.page(lambda limit, offset: live.listed(db, agent_id, limit, offset))


def get_conversation(caller: Caller, agent_id: str, conversation_id: str) -> TracedConversation:
    with caller.read() as db:
        return traced(db, agent_id, conversation_id)


def traced(db: Connection, agent_id: str, conversation_id: str) -> TracedConversation:
    summary, transcript = live.load(db, agent_id, conversation_id)
    return TracedConversation(
        **dict(summary),
        transcript=transcript,
        findings=findings.of_turn(db, conversation_id) if summary.chat_id else None,
    )


def save_as_test(caller: Caller, agent_id: str, conversation_id: str, data: Any) -> SavedTest:
    """Saves a test with the same history and last turn. Its tools answer, and are approved, as the real ones were."""
    caller.require(WRITE)
    request = validate(ConversationTestRequest, data)

    def save(db: Connection) -> SavedTest:
        conversation, transcript = live.load(db, agent_id, conversation_id)
        test = conversation_as_test(
            transcript.messages,
            name=request.name or conversation_id,
            expected=request.expected_outputs,
            description=request.description or f"From the live conversation {conversation_id}.",
        )
        ran = {call.name for _, call in transcript.calls() if call.handling == "executed"}
        tools = versions.load(db, agent_id, conversation.version_id).agent.tools
        approved = tuple(tool.name for tool in tools if tool.approval and tool.name in ran)
        return add_test(db, caller, agent_id, test.model_copy(update={"approve": approved}) if approved else test)

    return caller.write(SavedTest, save)


def usage(caller: Caller, agent_id: str, days: int) -> AgentUsage:
    since = now() - timedelta(days=days)
    with caller.read() as db:
        agents.load(db, agent_id)
        count, conversations, cost = runs.totals(db, agent_id, since)
        sandbox = SandboxUsage(runs=count, conversations=conversations, cost=cost)
        return AgentUsage(since=since, live=live.usage(db, agent_id, since), sandbox=sandbox)
