"""The record of one conversation. Checks, reports, re-scoring and resuming all read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

Role = Literal["system", "user", "assistant", "tool"]

Ending = Literal[
    "completed",
    "cut_off",  # a reply hit the token limit, so its absence of something proves nothing
    "filtered",  # the provider's content filter stopped it
    "tool_loop",  # the agent was still calling tools at the limit
    "timeout",
    "rate_limited",
    "error",
    "cancelled",
]

Handling = Literal[
    "executed",  # the real tool ran
    "mocked",  # it got its mock
    "faked",  # the project's backend answered it
    "short_circuited",  # it has no mock and did not run, and got a neutral success
    "denied",  # `allow_arguments` refused it
    "held",  # `approval: required`, and nobody approved it
    "invalid",  # an unknown tool, a live one with nothing behind it, or arguments that are no JSON object
    "observed",  # the agent ran it out of our reach and told us
    "not_run",  # a Python agent's model asked for it, and the agent's code did not call it
]

BEFORE_TOOLS = "\n\nTools:\n"  # in each of a transcript's `prompts`

ToolVisibility = Literal["sandboxed", "observed", "unseen"]
LEAST_VISIBLE_FIRST: tuple[ToolVisibility, ...] = ("unseen", "observed", "sandboxed")


@dataclass(slots=True)
class Usage:
    """Input includes cache reads and writes; output includes reasoning."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote it, which need not be JSON
    handling: Handling | None = None  # None in given history, and where the reply broke off
    fault: Literal["timeout", "unreachable"] | None = None
    duration_ms: float | None = None
    provider_data: Any = None
    is_write: bool | None = None  # whether its tool can change something; None in given history
    other_names: tuple[str, ...] = ()  # of its tool, across a rename

    def is_to(self, tool: str) -> bool:
        return tool == self.name or tool in self.other_names

    def parsed_arguments(self) -> dict[str, Any] | None:
        """The arguments, or None if they are not a JSON object."""
        try:
            return msgspec.json.decode(self.arguments or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            return None


@dataclass(slots=True)
class Message:
    role: Role
    content: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str | None = None
    is_error: bool = False  # a tool result that reports a failure
    given: bool = False  # from the script, not from the agent or the sandbox
    reasoning: str | None = None
    reasoning_exposed: bool = False  # a deployed agent showed it to its user, so leak checks read it
    provider_data: Any = None  # opaque, sent back to the provider unchanged
    leaked: str | None = None  # names a credential that the reply held before it was blanked


@dataclass(slots=True)
class Turn:
    """The agent's answer to one step of the script: `messages[start:end]`, and what it took."""

    start: int
    end: int = 0
    latency_ms: float = 0.0
    ttft_ms: float | None = None  # to the first visible text
    model_ms: float = 0.0
    tool_ms: float = 0.0
    waited_ms: float = 0.0  # the part of the latency spent on failed attempts and backing off
    model_calls: int = 0
    context_tokens: int | None = None  # input tokens of the turn's first model call
    usage: Usage | None = None
    cost: float | None = None
    uncached_cost: float | None = None  # with no prompt cache, which may be warm for one version and cold for another
    retries: list[str] = field(default_factory=list)
    ending: Ending = "completed"
    retry_after_s: float | None = None  # the wait that the server asked for, when its error ended the turn

    def charge(self, usage: Usage | None, cost: float | None, uncached_cost: float | None = None) -> None:
        """Count one model call. One unknown part makes the sum unknown."""
        uncached = cost if uncached_cost is None else uncached_cost
        if self.model_calls:
            so_far = self.uncached_cost
            self.uncached_cost = None if uncached is None or so_far is None else so_far + uncached
            self.usage = None if usage is None or self.usage is None else self.usage + usage
            self.cost = None if cost is None or self.cost is None else self.cost + cost
        else:
            self.usage, self.cost, self.uncached_cost = usage, cost, uncached
            self.context_tokens = usage.input_tokens if usage else None
        self.model_calls += 1


def total_tokens(turns: Sequence[Turn]) -> int | None:
    """Adds up the input and output tokens of these turns. None unless each of them reported its usage."""
    known = [turn.usage.input_tokens + turn.usage.output_tokens for turn in turns if turn.usage]
    return sum(known) if known and len(known) == len(turns) else None


@dataclass(slots=True)
class Simulation:
    """The part of a conversation in which a model played the customer."""

    first_turn: int  # the turns before it were scripted
    last_words: str = ""  # what the customer wrote beside the stop word, which the agent never got
    agent_looped: bool = False  # it was ended because the agent kept repeating itself
    overran: bool = False  # it was ended because the simulator would not stop


@dataclass(slots=True)
class Transcript:
    """One conversation: its messages with their tool calls, its turns with their timings, and how it ended."""

    id: str
    messages: list[Message] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    ending: Ending = "completed"
    problem: str | None = None  # why it did not end as completed
    planted: str = ""  # what was added to the system prompt
    tools: ToolVisibility = "sandboxed"
    unattributed_calls: list[str] = field(default_factory=list)  # tools that may have been called here
    seen_tools: list[str] | None = None  # where only the calls to some tools can be seen
    concealed: bool = False  # a real secret or a credential leaked, and was taken out
    other_costs: dict[str, float | None] = field(default_factory=dict)  # of models that played the user, by role
    simulation: Simulation | None = None
    state: Any = None  # the backend's, at the end of a test
    # What a Python agent was seen to send to its models.
    prompts: list[str] = field(default_factory=list)  # each system prompt with its tools, without `planted`
    context: list[str] = field(default_factory=list)  # user messages that its code wrote, as with retrieved text
    has_unseen_prompts: bool = False  # it made calls that could not be read

    @property
    def shows_prompts(self) -> bool:
        return bool(self.prompts) and not self.has_unseen_prompts

    def answers(self, turn: Turn | None = None) -> Iterator[tuple[int, Message]]:
        """The agent's own messages with their positions, in one turn or in all."""
        for index in range(turn.start, turn.end) if turn else range(len(self.messages)):
            message = self.messages[index]
            if message.role == "assistant" and not message.given:
                yield index, message

    def calls(self, turn: Turn | None = None) -> Iterator[tuple[int, ToolCall]]:
        """Every call that the agent attempted, with the position of its message."""
        for index in range(turn.start, turn.end) if turn else range(len(self.messages)):
            message = self.messages[index]
            if message.tool_calls and message.role == "assistant" and not message.given:
                for call in message.tool_calls:
                    yield index, call

    def is_silent(self, turn: Turn) -> bool:
        """Whether the turn was completed with neither text nor a call."""
        for _, message in self.answers(turn):
            if message.tool_calls or message.content.strip():
                return False
        return turn.ending == "completed"

    def last_reply(self, turn: Turn | None = None) -> str:
        """The last text that the agent gave in the turn, by default in the last turn."""
        if not self.turns:
            return ""
        texts = [message.content for _, message in self.answers(turn or self.turns[-1]) if message.content]
        return texts[-1] if texts else ""

    @property
    def cost(self) -> float | None:
        total = None
        for turn in self.turns:
            if turn.cost is not None:
                total = (total or 0.0) + turn.cost
            elif turn.model_calls or turn.ending == "completed":
                return None
        return total
