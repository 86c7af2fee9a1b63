"""Fills in the request to an HTTP agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.transcript import Message
from seatrial.providers.base import ModelRequest
from seatrial.spec.own_agent import PLACEHOLDER


@dataclass(slots=True)
class AgentRequest(ModelRequest):
    """`system` is the planted text. The rest is what tells this conversation from the others."""

    messages: list[Message] = field(default_factory=list)
    conversation_id: str = ""
    session: Any = None
    cookies: dict[str, str] = field(default_factory=dict)
    answered: bool = False


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """In one pass, so that braces in a user's text stay as they are."""
    if isinstance(template, dict):
        return {key: filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        items = [(each, filled(each, values)) for each in template]
        # Inside a list, {{messages}} gives its items, so that others can come before them.
        return [part for each, item in items for part in (item if _spreads(each, item) else [item])]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return PLACEHOLDER.sub(lambda found: str(values[found[1]] or ""), template)


def _spreads(template: Any, item: Any) -> bool:
    return isinstance(template, str) and isinstance(item, list)


def chat_messages(messages: Sequence[Message], *, with_tools: bool) -> list[dict[str, Any]]:
    """In the form of OpenAI's chat API. An agent that runs its own tools is not sent their calls."""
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
                for call in message.tool_calls
            ]
        chat.append(entry)
    return chat
