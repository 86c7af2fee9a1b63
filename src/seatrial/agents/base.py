"""The agent under test, whatever it is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from seatrial.agents.tool_trust import ToolTrust
from seatrial.core.transcript import ToolVisibility, Transcript, Turn
from seatrial.providers.base import DEFAULT_CONCURRENCY
from seatrial.sandbox.environment import ToolEnvironment
from seatrial.sandbox.executors import Executor
from seatrial.spec.tool import Tool


@dataclass(slots=True)
class Conversation:
    """What a target gets to work with. Nothing in it is shared with another conversation."""

    transcript: Transcript
    environment: ToolEnvironment
    stream: bool = False
    retry: bool = True
    on_text: Callable[[str], None] | None = None
    turn_started: float = 0.0
    state: Any = None  # the target's own, from turn to turn

    def show(self, text: str) -> None:
        """The target calls this with visible text as it arrives."""
        turn = self.transcript.turns[-1]
        if turn.ttft_ms is None and not text.isspace() and text:
            turn.ttft_ms = (perf_counter() - self.turn_started) * 1e3
        if self.on_text:
            self.on_text(text)


@dataclass(kw_only=True)
class Target(ABC):
    tools: Mapping[str, Tool] = field(default_factory=dict)
    executors: Mapping[str, Executor] = field(default_factory=dict)
    visibility: ToolVisibility = "sandboxed"
    system_prompt: str | None = None  # None where it is the agent's own business
    can_plant: bool = True  # text can be added to its system prompt
    takes_history: bool = True  # it can be given assistant messages
    takes_tool_history: bool = True  # and tool calls with their results
    real_secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # by variable; never in a transcript
    secrets: Sequence[str] = ()  # what shows a leak in a transcript: their stand-ins, and the canary
    shows_prompts: bool = False  # its transcripts have the prompts that it sent
    priced: bool = False
    needs_prices: bool = False  # the run has a cost limit
    default_concurrency: int = DEFAULT_CONCURRENCY
    trust: ToolTrust = field(default_factory=ToolTrust)

    def apply_trust(self) -> None:
        """Sets the tools from `trust`, and disconnects those that are not to run."""
        self.tools = self.trust.tools()
        self.executors = {name: each for name, each in self.executors.items() if name not in self.trust.stubbed}

    def can_carry_injection(self, tool: Tool) -> bool:
        """Whether the agent reads this tool's result. Dropping `read_only` does not stop that."""
        return tool.read_only or self.trust.was_read(tool.name)

    def possible_tools(self) -> set[str] | None:
        """Every name by which one of its tools may go. None if it may have tools that nobody has listed."""
        if self.visibility == "sandboxed" or (self.visibility == "observed" and self.tools):
            return {name for tool in self.tools.values() for name in tool.names}
        return None

    @abstractmethod
    async def respond(self, conversation: Conversation, turn: Turn) -> None:
        """Appends the agent's messages and its tools' results to the transcript.

        Raises `TurnFailedError` to end the conversation. A cut-off reply only sets `turn.ending`.
        """
