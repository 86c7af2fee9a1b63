"""The playground: any saved version, in the sandbox."""

from fastapi import APIRouter, Request

from seatrial.core.records import PlaygroundSummary
from seatrial.server.api.dependencies import Paged, Reader, Writer
from seatrial.server.api.openapi import request_body
from seatrial.service.hosted.paging import Page
from seatrial.service.hosted.playground import sessions
from seatrial.service.hosted.playground.sessions import PlaygroundRequest, PlaygroundSession

router = APIRouter(prefix="/agents/{agent_id}/playground", tags=["playground"])


@router.post("", openapi_extra=request_body(PlaygroundRequest))
async def say_in_playground(request: Request, write: Writer, agent_id: str) -> PlaygroundSession:
    """Sends one message to one or two versions, in the sandbox. A version that gives no answer is `failed` there."""
    admitted = await write(sessions.admit, agent_id)
    request.app.state.playground.start(admitted)
    return await sessions.when_answered(write.caller, agent_id, admitted.session_id)


@router.get("")
def list_playground_sessions(caller: Reader, agent_id: str, window: Paged) -> Page[PlaygroundSummary]:
    """Newest first."""
    return sessions.list_sessions(caller, agent_id, window)


@router.get("/{session_id}")
def get_playground_session(caller: Reader, agent_id: str, session_id: str) -> PlaygroundSession:
    return sessions.get_session(caller, agent_id, session_id)
