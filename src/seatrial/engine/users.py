"""The side of a conversation that speaks to the agent."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct

from seatrial.agents.base import Target
from seatrial.checks.assertions import Expectations
from seatrial.core.transcript import Message, ToolCall, Transcript
from seatrial.spec.regression import ScriptMessage, awaits_reply


class Step(Struct, frozen=True):
    """Given messages, after which the agent speaks."""

    messages: Sequence[Message]
    pause_s: float = 0.0  # before the step; no part of the turn's latency


class User(Protocol):
    def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        """Speaks for one conversation. After each step, the transcript has the agent's answer to it.

        A user that cannot go on raises `TurnFailedError`, which makes the conversation an error.
        """
        ...

    def obstacle(self, target: Target) -> str | None:
        """Why this user cannot speak to this agent, if it cannot."""
        ...


class ScriptedUser(Struct, frozen=True):
    """Says what is written, whatever the agent answers."""

    script: Sequence[ScriptMessage] = ()

    async def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        for step in steps_of(self.script):
            yield step

    def obstacle(self, target: Target) -> str | None:
        for message in self.script:
            if message.role != "user" and not target.takes_history:
                return "this agent keeps its own history, so it cannot be given one"
            if message.role == "tool" and not target.takes_tool_history:
                return "this agent cannot be given tool calls as history"
        return None


def steps_of(script: Sequence[ScriptMessage]) -> list[Step]:
    """One step for each message that the agent must answer, with the history given before it."""
    steps: list[Step] = []
    given: list[Message] = []
    unanswered: list[str] = []
    for index, entry in enumerate(script):
        message = Message(entry.role, entry.content, given=True)
        for number, call in enumerate(entry.tool_calls):
            # Nine letters and digits is the one form of id that every provider takes.
            unanswered.append(f"c{index:04}{number:04}")
            message.tool_calls.append(ToolCall(unanswered[-1], call.name, msgspec.json.encode(call.arguments).decode()))
        if entry.role == "tool":
            message.tool_call_id = unanswered.pop(0)
        given.append(message)
        if awaits_reply(script, index):
            steps.append(Step(given))
            given = []
    return steps


def expectations_by_turn(script: Sequence[ScriptMessage]) -> list[Expectations | None]:
    """Returns the assertions on the agent's answer to each of the script's steps."""
    return [entry.expected_outputs for index, entry in enumerate(script) if awaits_reply(script, index)]
