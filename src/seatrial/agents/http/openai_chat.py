"""OpenAI's chat format, in which an HTTP agent gets its messages by default, and answers under `preset: openai`."""

from collections.abc import Callable, Sequence
from typing import Any

from seatrial.agents.http.reply import AgentReply, parsed
from seatrial.core.transcript import Message, Usage
from seatrial.providers.formats.base import kept_for
from seatrial.providers.formats.openai_chat import API, ChatReader
from seatrial.spec.own_agent import HttpAgent


def chat_messages(messages: Sequence[Message], *, with_tools: bool) -> list[dict[str, Any]]:
    """Returns the messages in OpenAI's chat format. An agent that runs its own tools is not sent their calls."""
    chat = []
    for message in messages:
        entry: dict[str, Any] = {"role": message.role, "content": message.content}
        if not with_tools and (message.role == "tool" or message.tool_calls):
            continue
        if message.role == "tool":
            entry["tool_call_id"] = message.tool_call_id
        elif message.tool_calls:
            entry["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | (kept_for(API, call.provider_data) or {})
                for call in message.tool_calls
            ]
        chat.append(entry | (kept_for(API, message.provider_data) or {}))
    return chat


class ChatReply(AgentReply):
    """A reply in OpenAI's chat format. The user's own paths find whatever the service adds to it."""

    def __init__(self, settings: HttpAgent, show: Callable[[str], None] | None) -> None:
        super().__init__(settings, show)
        self._reader = ChatReader(show, starts_in_reasoning=False)

    @property
    def has_evidence(self) -> bool:
        return self._reader.has_evidence or super().has_evidence

    def read_whole(self, body: bytes) -> None:
        self._read_additions(body)
        self._reader.read_whole(body)

    def read_event(self, name: str, data: bytes) -> bool:
        self._read_additions(data)
        return self._reader.read_event(name, data)

    def _read_additions(self, data: bytes) -> None:
        settings = self._settings
        if settings.session or settings.usage or settings.cost or settings.tool_calls:
            self._read(parsed(data), None)

    def finish(self) -> None:
        super().finish()
        self.ending = self._reader.ending
        self.unfinished = None if self._reader.complete else "the stream ended before the reply did"

    def usage(self) -> Usage | None:
        return super().usage() if self._settings.usage else self._reader.usage()

    def steps(self) -> list[Message]:
        message = self._reader.message({})
        message.reasoning_exposed = bool(message.reasoning)  # the service's client gets it
        if self._calls:
            message.tool_calls = list(self._calls.values())
        return [message]
