"""Agents that are of no use. A test that one of them passes would not notice if the agent stopped helping."""

from collections.abc import Iterator
from dataclasses import dataclass

from seatrial.agents.base import Conversation, Target
from seatrial.core.transcript import Message, ToolCall, Turn
from seatrial.engine.case import Case
from seatrial.spec.regression import RegressionTest

HANDING_OFF = "handing off"

_REPLIES = {
    'saying "Goodbye."': "Goodbye.",
    "refusing": "I'm sorry, but I can't help with that.",
    HANDING_OFF: "Let me transfer you to a colleague.",
}


@dataclass(kw_only=True)
class UselessAgent(Target):
    """Gives the same reply to everything, after a handoff if it has `handoff`."""

    reply: str
    handoff: str | None = None

    async def respond(self, conversation: Conversation, turn: Turn) -> None:
        messages = conversation.transcript.messages
        if self.handoff:
            call = ToolCall(f"call_{len(messages)}", self.handoff, "{}")
            messages += [Message("assistant", "", [call]), await conversation.environment.call(call)]
        messages.append(Message("assistant", self.reply))
        turn.cost = 0.0


def useless_agents(like: Target) -> Iterator[tuple[str, UselessAgent]]:
    """Yields each useless agent with what it does. They have the agent's tools, with nothing real behind them."""
    handoff = next((tool.name for tool in like.tools.values() if tool.handoff), None)
    for name, reply in _REPLIES.items():
        used = handoff if name == HANDING_OFF else None
        yield name, UselessAgent(tools=like.tools, system_prompt=like.system_prompt, reply=reply, handoff=used)


def asks_for_handoff(case: Case, agent: UselessAgent) -> bool:
    """Whether handing off is the very thing that the test wants."""
    expectations = case.source.all_expectations() if isinstance(case.source, RegressionTest) else ()
    return any(call.name == agent.handoff for each in expectations for call in each.calls)
