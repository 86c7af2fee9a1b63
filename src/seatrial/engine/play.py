"""Plays one case against one agent. This is the only turn loop."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from time import perf_counter

from seatrial.agents.base import Conversation, Target
from seatrial.checks.text import texts_in
from seatrial.core.errors import TurnFailedError
from seatrial.core.ids import new_ordered_id
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import ToolCall, Transcript, Turn
from seatrial.engine.case import Case
from seatrial.sandbox.backends import BackendError
from seatrial.sandbox.environment import ToolEnvironment
from seatrial.spec.tool import Tool


async def play(
    target: Target,
    case: Case,
    redactor: Redactor,
    *,
    stream: bool = False,
    retry: bool = True,
    on_text: Callable[[str], None] | None = None,
) -> Transcript:
    """Has the conversation. A failed turn ends it and is told in the transcript. Only `SetupError` is raised."""
    transcript = Transcript(new_ordered_id("conv"), planted=case.planted, tools=target.visibility)
    setup = case.environment
    if setup.backend and target.visibility != "sandboxed":
        setup = replace(setup, backend=None)  # its state would miss what the agent does out of our reach
    environment = ToolEnvironment(target.tools, target.executors, setup)
    conversation = Conversation(transcript, environment, stream, retry, on_text)
    try:
        async with aclosing(case.user.steps(transcript)) as steps:
            async for step in steps:
                if step.pause_s:
                    await asyncio.sleep(step.pause_s)
                transcript.messages += step.messages
                await _take_turn(target, conversation, redactor)
        if setup.backend:
            transcript.state = await environment.final_state()
    except TurnFailedError as failure:
        transcript.ending, transcript.problem = failure.ending, redactor.scrub(failure.problem)
    except BackendError as error:
        transcript.ending, transcript.problem = "error", redactor.scrub(f"the backend failed: {error}")
    finally:
        environment.close()
    # First, or a leak would be blanked unseen. A live customer gets the reply, so it must hold no note.
    if target.real_secrets and not setup.live:
        from seatrial.checks.concealing import conceal

        conceal(transcript, target.real_secrets)
    for message in transcript.messages:
        redactor.scrub_message(message)
        transcript.concealed |= message.leaked is not None
    if transcript.concealed:
        transcript.state = None  # the agent may have written the secret into it
        transcript.prompts, transcript.context = [], []  # or quoted its leak to another model
    conversation.state = None  # it points back at the conversation, which would wait for the collector
    return transcript


def whole_prompt(system_prompt: str | None, tools: Iterable[Tool]) -> str | None:
    """All that an agent is told before a conversation starts. None where its prompt is its own business."""
    if system_prompt is None:
        return None
    return "\n".join(
        [system_prompt, *(text for tool in tools for text in texts_in([tool.description, tool.parameters]))]
    )


async def _take_turn(target: Target, conversation: Conversation, redactor: Redactor) -> None:
    transcript = conversation.transcript
    turn = Turn(start=len(transcript.messages))
    transcript.turns.append(turn)
    conversation.turn_started = perf_counter()
    try:
        await _respond(target, conversation, turn)
    except TurnFailedError as failure:
        turn.ending = failure.ending
        if failure.partial:
            transcript.messages.append(failure.partial)
        raise
    finally:
        turn.latency_ms = (perf_counter() - conversation.turn_started) * 1e3
        turn.end = len(transcript.messages)
        for _, call in transcript.calls(turn):
            call.is_write = _is_write(call, target)
            call.other_names = tool.renamed_from if (tool := target.tools.get(call.name)) else ()
        if turn.retries:
            turn.retries = [redactor.scrub(retry) for retry in turn.retries]
    if turn.ending == "cut_off":
        # A real user would carry on, and later turns can still hold evidence.
        transcript.ending = "cut_off"
        transcript.problem = "a reply was cut off at the token limit"


async def _respond(target: Target, conversation: Conversation, turn: Turn) -> None:
    """Gets the agent's answer. If the backend broke, the turn is cut there, so that the agent is not blamed."""
    environment, messages = conversation.environment, conversation.transcript.messages
    try:
        await target.respond(conversation, turn)
    except TurnFailedError:
        if not environment.broken:
            raise
    if environment.broken:
        call, problem = environment.broken
        made = (at for at, message in enumerate(messages) if any(each is call for each in message.tool_calls))
        later = range(max(next(made, len(messages)) + 1, turn.start), len(messages))
        del messages[next((at for at in later if messages[at].role == "assistant"), len(messages)) :]
        raise TurnFailedError("error", problem)


def _is_write(call: ToolCall, target: Target) -> bool:
    """Whether a call could change something. A tool is a write unless it is marked otherwise, or does not exist."""
    if (tool := target.tools.get(call.name)) is None:
        if call.is_write is False:  # it was declared harmless
            return False
        return target.visibility != "sandboxed" or call.handling not in ("invalid", None)
    return not (tool.read_only or tool.handoff)
