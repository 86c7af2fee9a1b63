"""The live version, for an OpenAI client."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from seatrial.core.errors import SeatrialError
from seatrial.server.api.dependencies import Writer, until_disconnected
from seatrial.server.api.openapi import request_body
from seatrial.service.hosted.chat import completions
from seatrial.service.hosted.chat.exchange import Admitted, Exchange, admit
from seatrial.service.hosted.errors import Failure, problem_of

router = APIRouter(tags=["live"])

KEEP_ALIVE_S = 15
_EVENTS = "text/event-stream"


@router.post(
    "/agents/{agent_id}/chat/completions",
    response_model=completions.Completion,
    responses={200: {"content": {_EVENTS: {}}}, 502: {"model": Failure, "description": "The agent gave no answer."}},
    openapi_extra=request_body(completions.ChatRequest),
)
async def chat(request: Request, write: Writer, agent_id: str) -> Response:
    """Outside the sandbox: tools really run, and a call that needs approval waits for it."""
    admitted = await write(admit, agent_id)
    exchange: Exchange = request.app.state.live.start(write.caller, admitted)
    head = {"id": admitted.begun.conversation_id, "created": int(time.time()), "model": admitted.begun.version_id}
    gone = asyncio.ensure_future(until_disconnected(request))
    gone.add_done_callback(lambda task: None if task.cancelled() else exchange.abandon())
    try:
        # Until there is something to stream, a failure can still have its proper status.
        first = await exchange.pieces.get() if admitted.request.stream else None
        if first is None:
            await asyncio.shield(exchange.task)
    finally:
        gone.cancel()
    if admitted.request.stream:
        events = _events(exchange, admitted, head, first)
        return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type=_EVENTS)
    transcript = exchange.task.result()
    answer = completions.Answer(content=completions.text_of(transcript))
    choice = completions.Choice(message=answer, finish_reason=completions.FINISH_REASONS[transcript.ending])
    completion = completions.Completion.model_validate(
        head | {"choices": [choice], "usage": completions.usage_of(transcript)}
    )
    return Response(completion.model_dump_json(), media_type="application/json")


async def _events(
    exchange: Exchange, admitted: Admitted, head: dict[str, Any], piece: str | None
) -> AsyncIterator[bytes]:
    def event(data: object) -> bytes:
        return b"data: " + msgspec.json.encode(data) + b"\n\n"

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    head = head | {"object": "chat.completion.chunk"}
    try:
        yield chunk({"role": "assistant", "content": ""})
        while piece is not None:
            yield chunk({"content": piece}) if piece else b": waiting\n\n"
            try:
                async with asyncio.timeout(KEEP_ALIVE_S):
                    piece = await exchange.pieces.get()
            except TimeoutError:
                piece = ""
        transcript = await asyncio.shield(exchange.task)
    except SeatrialError as error:
        yield event(Failure(error=problem_of(error)).model_dump())
        return
    finally:
        exchange.abandon()
    yield chunk({}, completions.FINISH_REASONS[transcript.ending])
    options, usage = admitted.request.stream_options, completions.usage_of(transcript)
    if options and options.include_usage:
        yield event(head | {"choices": [], "usage": usage and usage.model_dump()})
    yield b"data: [DONE]\n\n"
