"""One model call, whatever the format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from seatrial.core.transcript import Message, Turn
from seatrial.spec.tool import Tool

DEFAULT_CONCURRENCY = 16


@dataclass(slots=True)
class EncodedHistory:
    """The messages that a format has encoded so far, so that a later call encodes only the new ones."""

    format: object
    json: bytearray = field(default_factory=bytearray)  # array items, each after a comma
    count: int = 0
    last: Message | None = None
    open_role: str = ""  # for a format that merges neighbours of one role
    system: str = ""  # the system messages that open the conversation, for a format that keeps them apart
    later_system: str = ""  # those that wait for the end of the user's turn


@dataclass(slots=True)
class ModelRequest:
    """What a model is asked. An agent makes one for each conversation, and its `messages` grow between calls."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    timeout_s: float = 120.0
    stream: bool = False
    retry: bool = True  # False sends once, at once: no retries and no backing off
    json_schema: dict[str, Any] | None = None  # asks for a reply of this shape
    on_text: Callable[[str], None] | None = None  # gets visible text as it arrives, streamed or not
    settings: Mapping[str, Any] = field(default_factory=dict)  # further fields of the request, sent as given
    planted: str = ""  # follows the system prompt, and so does not keep that from being cached
    cache_messages: bool = False  # the conversation goes on, so its messages are worth caching too
    encoded: EncodedHistory | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def full_system(self) -> str:
        return f"{self.system}\n\n{self.planted}".strip() if self.planted else self.system


@dataclass(slots=True)
class ModelReply:
    message: Message
    ending: Literal["completed", "cut_off", "filtered"] = "completed"


class Model(Protocol):
    priced: bool
    default_concurrency: int

    async def complete(self, request: ModelRequest, turn: Turn) -> ModelReply:
        """Records the call's usage, cost, time and retries in `turn`.

        Raises `TurnFailedError` when this call fails, and `SetupError` when every call would.
        """
        ...
