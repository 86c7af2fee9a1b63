"""What became of live traffic: its conversations and its usage."""

from datetime import datetime, timedelta

from pydantic import Field
from sqlalchemy import Connection

from seatrial.core.records import LiveConversation, LiveUsage, TurnFinding
from seatrial.core.results.base import Document
from seatrial.core.transcript import Transcript
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.paging import Page, Window
from seatrial.store import agents, findings, live, playground, runs
from seatrial.store.tables import now


class TracedConversation(LiveConversation):
    transcript: Transcript
    findings: list[TurnFinding] | None = Field(description="What `scan` found. Null until it has checked the turn.")


class SandboxUsage(Document):
    runs: int
    conversations: int = Field(description="Those of runs, and each answer in the playground.")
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


def usage(caller: Caller, agent_id: str, days: int) -> AgentUsage:
    since = now() - timedelta(days=days)
    with caller.read() as db:
        agents.load(db, agent_id)
        count, conversations, cost = runs.totals(db, agent_id, since)
        answers, talk = playground.totals(db, agent_id, since)
        cost = None if cost is None or talk is None else cost + talk
        sandbox = SandboxUsage(runs=count, conversations=conversations + answers, cost=cost)
        return AgentUsage(since=since, live=live.usage(db, agent_id, since), sandbox=sandbox)
