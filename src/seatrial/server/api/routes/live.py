"""The routes for live conversations, approvals and usage."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from seatrial.core.records import Approval, ApprovalInContext, ApprovalStatus, ChatFilter, LiveConversation
from seatrial.importers.proposals import Proposal
from seatrial.server.api.dependencies import LARGEST_NUMBER, Paged, Reader, Writer
from seatrial.server.api.openapi import request_body
from seatrial.service.hosted import approvals, live, turn_tests
from seatrial.service.hosted.approvals import DecisionRequest
from seatrial.service.hosted.cases import SavedTest
from seatrial.service.hosted.chat import history
from seatrial.service.hosted.live import AgentUsage, TracedConversation
from seatrial.service.hosted.paging import LARGEST_PAGE, PAGE_SIZE, Page, Window
from seatrial.service.hosted.turn_tests import ConversationTestRequest

router = APIRouter(prefix="/agents/{agent_id}", tags=["live"])


class ChatQuery(ChatFilter):
    limit: int = Field(PAGE_SIZE, ge=1, le=LARGEST_PAGE)
    offset: int = Field(0, ge=0, le=LARGEST_NUMBER)


@router.get("/chats")
def list_chats(caller: Reader, agent_id: str, query: Annotated[ChatQuery, Query()]) -> history.ChatPage:
    """Whole chats, the most recently active first."""
    return history.list_chats(caller, agent_id, Window(query.limit, query.offset), query)


@router.get("/chats/{chat_id}")
def get_chat(caller: Reader, agent_id: str, chat_id: str) -> history.WholeChat:
    """With the conversation of each turn."""
    return history.get_chat(caller, agent_id, chat_id)


@router.get("/conversations")
def list_conversations(caller: Reader, agent_id: str, window: Paged) -> Page[LiveConversation]:
    """The live conversations that are still kept, newest first."""
    return live.list_conversations(caller, agent_id, window)


@router.get("/conversations/{conversation_id}")
def get_conversation(caller: Reader, agent_id: str, conversation_id: str) -> TracedConversation:
    return live.get_conversation(caller, agent_id, conversation_id)


@router.get("/conversations/{conversation_id}/proposals")
def list_proposals(caller: Reader, agent_id: str, conversation_id: str) -> Page[Proposal]:
    """Assertions for a test of this turn, which may be a live one or one of the playground."""
    return turn_tests.list_proposals(caller, agent_id, conversation_id)


@router.post(
    "/conversations/{conversation_id}/regression-test",
    status_code=201,
    openapi_extra=request_body(ConversationTestRequest),
)
async def save_conversation_as_test(write: Writer, agent_id: str, conversation_id: str) -> SavedTest:
    """The test has the same history and last turn, and its tools answer as the real ones did."""
    return await write(turn_tests.save_as_test, agent_id, conversation_id)


@router.get("/approvals")
def list_approvals(
    caller: Reader, agent_id: str, window: Paged, status: ApprovalStatus | None = None
) -> Page[Approval]:
    """Newest first."""
    return approvals.list_approvals(caller, agent_id, window, status)


@router.get("/approvals/{approval_id}")
def get_approval(caller: Reader, agent_id: str, approval_id: str) -> ApprovalInContext:
    """With the conversation that led to the call."""
    return approvals.get_approval(caller, agent_id, approval_id)


@router.post("/approvals/{approval_id}/approve", openapi_extra=request_body(DecisionRequest))
async def approve_call(write: Writer, agent_id: str, approval_id: str) -> Approval:
    """Answers once the call has started. After a 409, this request has not made it run."""
    return await write(approvals.approve_call, agent_id, approval_id)


@router.post("/approvals/{approval_id}/deny", openapi_extra=request_body(DecisionRequest))
async def deny_call(write: Writer, agent_id: str, approval_id: str) -> Approval:
    return await write(approvals.deny_call, agent_id, approval_id)


@router.get("/usage")
def usage(caller: Reader, agent_id: str, days: Annotated[int, Query(ge=1, le=36_500)] = 30) -> AgentUsage:
    """Live traffic and sandbox runs, apart."""
    return live.usage(caller, agent_id, days)
