"""Live tool calls that wait for a person: asking, deciding, and what came of the call.

The decision goes through the store, so any API process can take it. The process that holds the conversation then
claims it. An approval that nobody claims is withdrawn, since that process has died.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from seatrial.core.errors import ConflictError, StoreError
from seatrial.core.fields import Spec
from seatrial.core.formatting import clipped
from seatrial.core.records import Approval, ApprovalInContext, ApprovalStatus, CallOutcome
from seatrial.core.transcript import ToolCall, Transcript
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.paging import Page, Window
from seatrial.service.hosted.validation import validate
from seatrial.spec.gate import Reason
from seatrial.store import agents, audit, live
from seatrial.store.tables import now

CLAIM_WAIT_S = 4.0
_POLL_S = 0.1
_SLOWEST_POLL_S = 1.0
_LONGEST_RESULT = 2000


class DecisionRequest(Spec):
    reason: Reason | None = Field(None, description="For the audit trail.")


def list_approvals(caller: Caller, agent_id: str, window: Window, status: ApprovalStatus | None) -> Page[Approval]:
    with caller.read() as db:
        agents.load(db, agent_id)
        return window.page(lambda limit, offset: live.list_approvals(db, agent_id, status, limit, offset))


def waiting_ids(caller: Caller, agent_id: str) -> list[str]:
    """Every call that waits, oldest first."""
    with caller.read() as db:
        return live.waiting_approvals(db, agent_id)


def get_approval(caller: Caller, agent_id: str, approval_id: str) -> ApprovalInContext:
    with caller.read() as db:
        approval = live.load_approval(db, agent_id, approval_id)
        return ApprovalInContext(**dict(approval), messages=live.messages_before(db, approval_id))


def approve_call(caller: Caller, agent_id: str, approval_id: str, data: Any) -> Approval:
    """Approves a call, and waits until it has started. Raises `ConflictError` if it no longer waits, and never runs."""
    _decide(caller, agent_id, approval_id, "approved", data)
    deadline = time.monotonic() + CLAIM_WAIT_S
    while True:
        with caller.read(WRITE) as db:
            approval = live.load_approval(db, agent_id, approval_id)
        if approval.outcome == "not_run":
            raise ConflictError("This call no longer waits: its conversation was lost, and the tool was not called.")
        if approval.outcome != "starting":
            return approval
        if time.monotonic() > deadline:
            with caller.store.write() as db:
                if live.withdraw_approved(db, approval_id):
                    audit.record(db, agent_id, caller.actor, "call_not_run", _detail(approval))
        else:
            time.sleep(_POLL_S / 2)


def deny_call(caller: Caller, agent_id: str, approval_id: str, data: Any) -> Approval:
    """Denies a call. Raises `ConflictError` if it no longer waits."""
    return _decide(caller, agent_id, approval_id, "denied", data)


def _decide(caller: Caller, agent_id: str, approval_id: str, status: ApprovalStatus, data: Any) -> Approval:
    caller.require(WRITE)
    request = validate(DecisionRequest, data)

    def settle(db: Connection) -> Approval:
        waited = live.load_approval(db, agent_id, approval_id).status == "pending"
        settled = waited and live.settle_approval(db, approval_id, status, caller.actor)
        approval = live.load_approval(db, agent_id, approval_id)
        if not settled:
            raise ConflictError(f"This call no longer waits: it is {approval.status}.")
        audit.record(db, agent_id, caller.actor, f"call_{status}", _detail(approval), reason=request.reason)
        return approval

    return caller.write(Approval, settle)


def _detail(approval: Approval) -> dict[str, Any]:
    return approval.model_dump(include={"id", "conversation_id", "tool"})


async def request(caller: Caller, agent_id: str, so_far: Transcript, call: ToolCall) -> str:
    """Asks for a decision. Returns the approval's id."""
    deadline = now() + timedelta(seconds=caller.settings.server.live.approval_timeout_s)
    return await caller.store.awrite(lambda db: live.request_approval(db, agent_id, so_far, call, deadline))


async def is_granted(caller: Caller, agent_id: str, approval_id: str, is_abandoned: Callable[[], bool]) -> bool:
    """Waits for the decision. True gives this process the sole right to make the call."""

    def is_pending(db: Connection) -> bool:
        return live.load_approval(db, agent_id, approval_id).status == "pending"

    def claim(db: Connection) -> bool:
        live.settle_approval(db, approval_id, "expired")  # unless a person was first
        return live.claim_approved(db, approval_id)

    pause = _POLL_S
    while await caller.store.aread(is_pending) and not is_abandoned():
        await asyncio.sleep(pause)
        pause = min(pause * 1.1, _SLOWEST_POLL_S)
    return await caller.store.awrite(claim)


async def report(caller: Caller, approval_id: str, call: ToolCall, result: str, *, is_error: bool) -> None:
    outcome: CallOutcome = "timed_out" if call.fault == "timeout" else "failed" if is_error else "succeeded"
    with suppress(StoreError):  # the tool has acted, so the agent must get its answer; the outcome reads as unknown
        await caller.store.awrite(
            lambda db: live.record_outcome(db, approval_id, outcome, clipped(result, _LONGEST_RESULT))
        )
