"""What a server's store knows of keys, live traffic and approvals, as the service hands it out."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from pydantic import Field, JsonValue

from seatrial.core.results.base import Document
from seatrial.core.transcript import Ending, Message, Transcript

Role = Literal["owner", "admin", "developer", "viewer"]

Scope = Literal["agents:read", "agents:write"]


class Key(Document):
    id: str
    name: str
    role: Role
    scopes: list[Scope]
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str


@dataclass(frozen=True)
class Repeatable:
    """A request with an Idempotency-Key, which gets the same answer when it is sent again."""

    key_id: str
    idempotency_key: str
    fingerprint: str  # of the request


class LiveConversation(Document):
    id: str
    agent_id: str
    version_id: str
    key_id: str
    ending: Ending | None = Field(description="Null while it is under way.")
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    latency_ms: float | None
    created_at: datetime
    chat_id: str | None = Field(None, description="The chat that it is a turn of.")


ANY_FAULT, NOT_CHECKED = "flagged", "not_checked"


class TurnFinding(Document):
    """Something that `scan` found in one turn."""

    kind: str = Field(description="A behaviour such as false_claim, `rule:NAME`, or not_checked.")
    reason: str
    message: int = Field(description="The position of the evidence among the transcript's messages.")
    flagged: bool = Field(description="False for what good conversations show too, such as a handoff.")
    detail: str = Field("", description="The amount, the sentence or the error, as it stands in the message.")
    tool: str = ""


class Chat(Document):
    """The live conversations of one customer in a row, each of which continues the history of the one before."""

    id: str = Field(description="The id of its first conversation.")
    turns: int
    first_message: str = Field(description="The start of what the customer said first.")
    last_reply: str = Field(description="The start of what the agent said last.")
    version_ids: list[str]
    tools: list[str] = Field(description="Those that the agent called.")
    handed_off: bool
    errored: bool = Field(description="A turn did not complete, or a tool gave no answer.")
    findings: dict[str, bool] = Field({}, description="Each kind that `scan` found, and whether it is flagged.")
    checked: bool = Field(False, description="Whether `scan` has seen every turn. It runs a moment after each.")
    created_at: datetime
    updated_at: datetime


class ChatFilter(Document):
    search: str = Field("", max_length=200, description="Words that were all said, in any letter case.")
    since: date | None = Field(None, description="The chat ended on or after this day, in UTC.")
    until: date | None = Field(None, description="It began on or before this day.")
    version_id: str | None = None
    tool: str | None = None
    handed_off: bool | None = None
    errored: bool | None = None
    finding: str | None = Field(None, description="A kind that `scan` found, or `flagged` for any fault.")


class PlaygroundTurn(Document):
    """One version's answer to one message in the playground."""

    id: str = Field(description="The id of its conversation, of which a test can be made.")
    session_id: str
    version_id: str
    number: int = Field(description="Of the turn, from 1.")
    side: int = Field(description="The place of its version in `version_ids`.")
    message: str
    status: Literal["running", "answered", "failed"] = "running"
    problem: str | None = None
    transcript: Transcript | None = Field(None, description="With the history that the version was given.")
    findings: list[TurnFinding] = Field([], description="What `scan` found.")
    notes: list[str] = Field([], description="On tools that were not trusted, and other limits of the sandbox.")
    history_of: str | None = Field(None, description="The live conversation whose history the session began with.")
    state_before: JsonValue = Field(None, description="The backend's. Null when it started from its own.")
    cost: float | None = Field(0.0, description="Null when unknown.")
    latency_ms: float | None = None
    created_at: datetime


class PlaygroundSummary(Document):
    id: str
    version_ids: list[str] = Field([])
    first_message: str = ""
    turns: int = 0
    cost: float | None = Field(0.0, description="Null when a part of it is unknown.")
    created_at: datetime

    def count(self, version_id: str, number: int, cost: float | None) -> None:
        """Adds one answer. They must come in order."""
        self.version_ids = list(dict.fromkeys([*self.version_ids, version_id]))
        self.turns, self.cost = number, None if cost is None or self.cost is None else self.cost + cost


class LiveUsage(Document):
    conversations: int
    input_tokens: int = Field(description="Of the conversations whose provider reported it.")
    output_tokens: int
    cost: float | None = Field(description="Null when a part of it is unknown.")


ApprovalStatus = Literal["pending", "approved", "denied", "expired"]
CallOutcome = Literal["starting", "running", "succeeded", "failed", "timed_out", "not_run", "unknown"]


class Approval(Document):
    id: str
    agent_id: str
    conversation_id: str
    tool: str
    arguments: dict[str, JsonValue]
    status: ApprovalStatus = Field(description="Expired when its time ran out, or its caller is gone.")
    decided_by: str | None
    created_at: datetime
    expires_at: datetime
    outcome: CallOutcome | None = Field(
        None, description="What came of an approved call. After `timed_out` or `unknown`, the tool may have acted."
    )
    result: str | None = Field(None, description="The start of the tool's answer, or of why it gave none.")


class ApprovalInContext(Approval):
    messages: list[Message] = Field(description="The conversation up to the call.")
