"""Anthropic's Messages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from yarl import URL

from seatrial.core.transcript import Message, Usage
from seatrial.http.bodies import decode_json
from seatrial.providers.base import EncodedHistory, ModelRequest
from seatrial.providers.endpoints import Endpoint
from seatrial.providers.errors import ProviderError, error_from_body, error_from_json
from seatrial.providers.formats.base import (
    CACHED,
    CallDraft,
    Format,
    Reader,
    checked_usage,
    encode,
    kept_for,
    token_count,
    tool_fields,
    vendor_name,
)
from seatrial.spec.tool import Tool

API = "anthropic"
VERSION = "2026-10-21"
VERSION_WITH_SAMPLING = "2023-06-01"  # the newer one refuses any temperature, top_p or top_k
VERTEX_VERSION_WITH_SAMPLING = "vertex-2023-10-16"
DEFAULT_MAX_TOKENS = 8192  # the format requires a limit

_END_OF_MESSAGE = b"}]}"  # closes its last block, its blocks and itself

# A paused turn waits for tools that run at the vendor. None is ever offered, so it is just unfinished.
_CUT_OFF = frozenset({"max_tokens", "model_context_window_exceeded", "pause_turn"})


class _Block(msgspec.Struct):
    """A content block, or a change to one or to the message."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    partial_json: str = ""
    thinking: str = ""
    signature: str = ""
    data: Any = None
    stop_reason: str | None = None


class _Message(msgspec.Struct):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: Any = None
    error: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Block | None = None
    content_block: _Block | None = None
    message: _Message | None = None
    usage: Any = None
    error: Any = None


_decode_message = msgspec.json.Decoder(_Message).decode
_decode_event = msgspec.json.Decoder(_Event).decode
_KNOWN_EVENTS = frozenset(
    {"", "message_start", "content_block_start", "content_block_delta", "message_delta", "message_stop"}
)


class MessagesReader(Reader):
    def __init__(self, on_text: Callable[[str], None] | None, starts_in_reasoning: bool) -> None:
        super().__init__(on_text, starts_in_reasoning)
        self._usage: dict[str, Any] = {}
        self._usage_is_final = False
        self._call_at: dict[int, CallDraft] = {}
        self._thoughts_at: dict[int, list[_Block]] = {}  # a thinking block, then its changes

    def read_whole(self, body: bytes) -> None:
        message = decode_json(body, _decode_message)
        if message.error:
            raise error_from_json(None, message.error)
        if message.content is None:
            raise ValueError("it has no content")
        for index, block in enumerate(message.content):
            self._start_block(index, block)
        self._end(message.stop_reason, message.usage)
        self.complete = True

    def read_event(self, name: str, data: bytes) -> bool:
        if name == "error":
            raise error_from_body(None, data)
        if name not in _KNOWN_EVENTS:
            return False
        event = decode_json(data, _decode_event)
        kind = event.type or name
        if kind == "content_block_delta" and event.delta:
            self._change_block(event.index, event.delta)
        elif kind == "content_block_start" and event.content_block:
            self._start_block(event.index, event.content_block)
        elif kind == "message_start" and event.message:
            self._count(event.message.usage)
        elif kind == "message_delta":
            self._end(event.delta.stop_reason if event.delta else None, event.usage)
        elif kind == "error":
            raise error_from_body(None, data)
        self.complete = kind == "message_stop"
        return self.complete

    def _start_block(self, index: int, block: _Block) -> None:
        if block.type == "tool_use":
            call = self._call_at[index] = self.add_call(block.id, block.name)
            if block.input:  # in a stream it is empty here, and follows in pieces
                self.add_arguments(call, encode(block.input).decode())
        elif block.type in ("thinking", "redacted_thinking"):
            self._thoughts_at[index] = [block]
            self.add_reasoning(block.thinking)
        elif block.type == "text" and block.text:
            self.add_text(block.text)

    def _change_block(self, index: int, delta: _Block) -> None:
        if delta.text:
            self.add_text(delta.text)
        elif delta.partial_json and (call := self._call_at.get(index)):
            self.add_arguments(call, delta.partial_json)
        elif (thoughts := self._thoughts_at.get(index)) is not None:
            thoughts.append(delta)
            self.add_reasoning(delta.thinking)

    def _end(self, stop_reason: str | None, usage: Any) -> None:
        self._count(usage)
        self._usage_is_final = token_count(usage, "output_tokens") is not None
        if stop_reason == "schema_enforcement_failed":
            raise ProviderError(None, "the model's output did not fit its schema", should_retry=False)
        if stop_reason in _CUT_OFF:
            self.ending = "cut_off"
        elif stop_reason == "refusal":
            self.ending = "filtered"

    def _count(self, usage: Any) -> None:
        if isinstance(usage, dict):  # each count is the total so far
            self._usage |= {name: count for name, count in usage.items() if count is not None}

    def usage(self) -> Usage | None:
        counts = self._usage
        uncached = token_count(counts, "input_tokens")
        if uncached is None or not self._usage_is_final:
            return None
        read = token_count(counts, "cache_read_input_tokens") or 0
        write = token_count(counts, "cache_creation_input_tokens") or 0
        for_an_hour = token_count(counts.get("cache_creation"), "ephemeral_1h_input_tokens") or 0
        self.cache_write_1h_tokens = min(for_an_hour, write)
        thought = token_count(counts.get("output_tokens_details"), "thinking_tokens")
        return checked_usage(uncached + read + write, token_count(counts, "output_tokens"), read, write, thought)

    def provider_data(self) -> Any:
        """Thinking blocks, each with its place among the message's blocks."""
        kept = [[index, _thinking_block(pieces)] for index, pieces in self._thoughts_at.items()]
        return {API: kept} if kept else None


def _thinking_block(pieces: list[_Block]) -> dict[str, Any]:
    if pieces[0].type == "redacted_thinking":
        return {"type": "redacted_thinking", "data": pieces[0].data}
    return {
        "type": "thinking",
        "thinking": "".join(piece.thinking for piece in pieces),
        "signature": "".join(piece.signature for piece in pieces),
    }


class MessagesFormat(Format):
    reader = MessagesReader

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        super().__init__(model, endpoint)
        self._on_vertex = endpoint.settings.auth == "google"
        self._headers = {"anthropic-version": VERSION} | endpoint.headers
        self._headers_with_sampling = {"anthropic-version": VERSION_WITH_SAMPLING} | endpoint.headers

    def url(self, request: ModelRequest) -> URL:
        url = self.endpoint.url
        if self._on_vertex:
            method = "streamRawPredict" if request.stream else "rawPredict"
            return url.joinpath(f"{self.model}:{method}").with_query(url.query)
        return url

    def headers(self, request: ModelRequest) -> dict[str, str]:
        if self._on_vertex:  # which takes the version in the body
            return self.endpoint.headers
        return self._headers_with_sampling if _sets_sampling(request) else self._headers

    def body(self, request: ModelRequest) -> bytes:
        history = self.history(request)
        options: dict[str, Any] = {"model": self.model}
        if self._on_vertex:
            options = {"anthropic_version": VERTEX_VERSION_WITH_SAMPLING if _sets_sampling(request) else VERSION}
        # The limit includes the thinking, and must be above its budget.
        budget = token_count(request.settings.get("thinking"), "budget_tokens") or 0
        options["max_tokens"] = request.max_tokens or DEFAULT_MAX_TOKENS + budget
        if system := self._system(request, history):
            options["system"] = system
        if request.stream:
            options["stream"] = True
        if request.temperature is not None:
            options["temperature"] = request.temperature
        if request.json_schema is not None:
            options["output_config"] = {"format": {"type": "json_schema", "schema": request.json_schema}}
        sent = replace(history, json=history.json.copy())
        self._place_later_system(sent)
        if self.dialect.marks_cache and request.cache_messages and sent.json:
            sent.json[-len(_END_OF_MESSAGE) :] = b"," + encode(CACHED)[1:-1] + _END_OF_MESSAGE
        return self.assemble(options, request, b"messages", sent.json)

    def _system(self, request: ModelRequest, history: EncodedHistory) -> str | list[dict[str, Any]]:
        """The prompt, which is cached, and after it what differs between conversations."""
        own = f"{request.planted}{history.system}".strip()
        if not self.dialect.marks_cache:
            return f"{request.system}\n\n{own}".strip()
        blocks = [_text(request.system) | CACHED] if request.system.strip() else []
        return [*blocks, _text(own)] if own else blocks

    def describe_tools(self, tools: Sequence[Tool], names: Sequence[str]) -> list[dict[str, Any]]:
        described = [tool_fields(tool, name, "input_schema") for tool, name in zip(tools, names, strict=True)]
        if described and self.dialect.marks_cache:  # versions that differ in their prompt share this much
            described[-1] |= CACHED
        return described

    def append(self, history: EncodedHistory, message: Message) -> None:
        if message.role == "system" and history.json:
            history.later_system += f"\n\n{message.content}"
        elif message.role == "system":
            history.system += f"\n\n{message.content}"
        elif blocks := _blocks(message):  # the format refuses an empty message
            if message.role == "assistant":
                self._place_later_system(history)
            _add(history, "assistant" if message.role == "assistant" else "user", blocks)

    def _place_later_system(self, history: EncodedHistory) -> None:
        """Ends the user's turn with its system messages. In `system` they would void earlier thinking and the cache."""
        text, history.later_system = history.later_system.strip(), ""
        if text and self.dialect.takes_system_messages and history.open_role == "user":
            _add(history, "system", [_text(text)])
        elif text:
            _add(history, "user", [_text(f"<system>\n{text}\n</system>")])


def _sets_sampling(request: ModelRequest) -> bool:
    return request.temperature is not None or bool(request.settings.keys() & {"temperature", "top_p", "top_k"})


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _add(history: EncodedHistory, role: str, blocks: list[dict[str, Any]]) -> None:
    if role == history.open_role:  # the results of all a message's calls must be in the next one
        history.json[-2:] = b",%b}" % encode(blocks)[1:]
    else:
        history.json += b"," + encode({"role": role, "content": blocks})
        history.open_role = role


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": vendor_name(message.tool_call_id or "")}
        return [result | {"content": message.content} | ({"is_error": True} if message.is_error else {})]
    blocks = [_text(message.content)] if message.content.strip() else []
    for call in message.tool_calls:
        use = {"type": "tool_use", "id": vendor_name(call.id), "name": vendor_name(call.name)}
        blocks.append(use | {"input": call.parsed_arguments() or {}})
    if blocks:
        for index, thinking in kept_for(API, message.provider_data) or ():
            blocks.insert(min(index, len(blocks) - 1), thinking)
    return blocks
