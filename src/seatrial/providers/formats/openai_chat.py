"""OpenAI's Chat Completions, as OpenAI, Azure, Gemini, Ollama, vLLM, llama.cpp and gateways speak it."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from seatrial.core.ids import digest
from seatrial.core.transcript import Message, ToolCall, Usage
from seatrial.http.bodies import decode_json
from seatrial.providers.base import EncodedHistory, ModelRequest
from seatrial.providers.errors import ProviderError, error_from_body, error_from_json
from seatrial.providers.formats.base import (
    CallDraft,
    Format,
    Reader,
    checked_usage,
    encode,
    is_strict,
    kept_for,
    token_count,
    tool_fields,
    vendor_name,
)
from seatrial.spec.tool import Tool

API = "openai"

# Google documents this value for a call that the model did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}

_SHORT_ID = 9
_CUT_OFF = frozenset({"length", "max_tokens", "model_length"})
_FILTERED = frozenset({"content_filter", "safety", "prohibited_content", "recitation"})
_FAILED = frozenset({"error", "abort", "insufficient_system_resource", "malformed_function_call"})


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: _Function | None = None


class _Part(msgspec.Struct):
    type: str = ""
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Content(msgspec.Struct, gc=False):
    """A whole message, or a piece of one."""

    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None
    extra_content: Any = None
    tool_calls: list[dict[str, Any]] | None = None
    function_call: dict[str, Any] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Content | None = None
    message: _Content | None = None
    finish_reason: str | None = None
    error: Any = None


class _Completion(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    x_groq: dict[str, Any] | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Completion).decode


class ChatReader(Reader):
    def __init__(self, on_text: Callable[[str], None] | None, starts_in_reasoning: bool) -> None:
        super().__init__(on_text, starts_in_reasoning)
        self._usage: Any = None
        self._call_at: dict[int | None, CallDraft] = {}
        self._to_return: dict[str, Any] = {}
        self._returns_reasoning = False

    def read_whole(self, body: bytes) -> None:
        completion = decode_json(body, _decode)
        self._usage = completion.usage
        choice = completion.choices[0] if completion.choices else _Choice()
        if choice.message:
            self._read_content(choice.message, whole=True)
        if completion.error:
            raise error_from_json(None, completion.error)
        self._read_ending(choice)
        if choice.message is None and self.ending != "filtered":
            raise ValueError("it has no message")
        self.complete = True

    def read_event(self, name: str, data: bytes) -> bool:
        if name == "error":
            raise error_from_body(None, data)
        if data.strip() == b"[DONE]":
            self.complete = self.complete or self.has_evidence
            return True
        try:
            chunk = decode_json(data, _decode)
        except msgspec.DecodeError:
            if not data.strip() or name not in ("", "message"):  # a gateway's keep-alive
                return False
            raise
        if chunk.usage:
            self._usage = chunk.usage
        elif chunk.x_groq:
            self._usage = chunk.x_groq.get("usage") or self._usage
        if chunk.choices:
            choice = chunk.choices[0]
            if choice.delta:
                self._read_content(choice.delta, False)
            if (choice.finish_reason or choice.error) and not chunk.error:
                self._read_ending(choice)
        if chunk.error:
            raise error_from_json(None, chunk.error)
        return False

    def _read_ending(self, choice: _Choice) -> None:
        reason = (choice.finish_reason or "").lower()
        if choice.error:
            raise error_from_json(None, choice.error)
        if reason in _FAILED:
            raise ProviderError(None, f"the reply ended with {reason!r}")
        if reason in _CUT_OFF:
            self.ending = "cut_off"
        elif reason.partition(":")[0] in _FILTERED:
            self.ending = "filtered"
        self.complete = True

    def _read_content(self, piece: _Content, whole: bool) -> None:
        if content := piece.content:
            if isinstance(content, str):
                self.add_text(content)
            else:
                self._read_parts(content, self.add_text)
        if piece.refusal:
            self.add_text(piece.refusal)
        if thought := piece.reasoning_content or piece.reasoning:
            self._returns_reasoning = bool(piece.reasoning_content)
            self.add_reasoning(thought)
        if piece.tool_calls:
            for position, fields in enumerate(piece.tool_calls):
                self._read_call(fields, starts=whole or (position > 0 and "index" not in fields))
        elif piece.function_call and any(piece.function_call.values()):  # Snowflake sends an empty one with any text
            self._read_call({"index": 0, "function": piece.function_call}, starts=whole)
        if piece.reasoning_details:
            self._to_return.setdefault("reasoning_details", []).extend(piece.reasoning_details)
        if piece.extra_content:
            self._to_return["extra_content"] = piece.extra_content

    def _read_parts(self, parts: list[_Part], add: Callable[[str], None]) -> None:
        for part in parts:
            if isinstance(part.thinking, list):
                self._read_parts(part.thinking, self.add_reasoning)
            elif part.thinking:
                self.add_reasoning(part.thinking)
            elif text := part.text or part.refusal:
                (self.add_reasoning if part.type == "reasoning" else add)(text)

    def _read_call(self, fields: dict[str, Any], starts: bool) -> None:
        piece = msgspec.convert(fields, _Call)
        function = piece.function or _Function()
        call = self._call_at.get(piece.index)
        if call is None or (starts and function.name) or _starts_another(call, piece, function):
            call = self.add_call()
        self._call_at[piece.index] = self._call_at[None] = call
        call.id = call.id or piece.id or ""
        if function.name and function.name != call.name:
            call.name += function.name
        if (arguments := function.arguments) is not None:
            self.add_arguments(call, arguments if isinstance(arguments, str) else encode(arguments).decode())
        # Gemini refuses a tool loop unless its thought signatures come back.
        if unknown := {k: v for k, v in fields.items() if k not in _Call.__struct_fields__ and v is not None}:
            call.provider_data = {API: (kept_for(API, call.provider_data) or {}) | unknown}

    def usage(self) -> Usage | None:
        return chat_usage(self._usage) if isinstance(self._usage, dict) else None

    def provider_data(self) -> Any:
        if self._returns_reasoning:  # DeepSeek and Kimi need it back wherever tools are offered
            self._to_return["reasoning_content"] = "".join(self._reasoning)
        return {API: self._to_return} if self._to_return else None


def chat_usage(counts: dict[str, Any]) -> Usage | None:
    prompt, output = token_count(counts, "prompt_tokens"), token_count(counts, "completion_tokens")
    thought = token_count(counts.get("completion_tokens_details"), "reasoning_tokens")
    total = token_count(counts, "total_tokens")
    if prompt and output is not None and total and total > prompt + output:
        # Gemini and xAI bill reasoning as output, yet count it in the total alone.
        thought, output = total - prompt - output, total - prompt
    details = counts.get("prompt_tokens_details")
    read, write = token_count(details, "cached_tokens"), token_count(details, "cache_write_tokens")
    # Mistral and DeepSeek have their own names for it.
    read = read or token_count(counts, "num_cached_tokens") or token_count(counts, "prompt_cache_hit_tokens")
    return checked_usage(prompt, output, read, write, thought)


def _starts_another(call: CallDraft, piece: _Call, function: _Function) -> bool:
    if piece.id and call.id:
        return piece.id != call.id
    # With no id to go by, a name after complete arguments can only be the next call's.
    return bool(function.name and call.name) and "".join(call.arguments[-2:]).rstrip().endswith("}")


class ChatFormat(Format):
    reader = ChatReader

    def body(self, request: ModelRequest) -> bytes:
        options: dict[str, Any] = {"model": self.model}
        if request.stream:
            options["stream"] = True
            if self.endpoint.settings.stream_usage:
                options["stream_options"] = {"include_usage": True}
        if request.temperature is not None:
            options["temperature"] = request.temperature
        if request.max_tokens is not None:
            options[self.endpoint.max_tokens_field] = request.max_tokens
        about_shape = ""
        if (schema := request.json_schema) is not None and self.dialect.takes_json_schema:
            shape = {"name": "reply", "schema": schema, "strict": is_strict(schema)}
            options["response_format"] = {"type": "json_schema", "json_schema": shape}
        elif schema is not None:
            options["response_format"] = {"type": "json_object"}
            about_shape = f"\n\nAnswer with JSON that fits this schema: {encode(schema).decode()}"
        system = self.openai_system(request, "text", about_shape)
        return self.assemble(options, request, b"messages", system + self.history(request).json)

    def describe_tools(self, tools: Sequence[Tool], names: Sequence[str]) -> list[dict[str, Any]]:
        pairs = zip(tools, names, strict=True)
        return [{"type": "function", "function": tool_fields(tool, name, "parameters")} for tool, name in pairs]

    def append(self, history: EncodedHistory, message: Message) -> None:
        fields: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.role == "tool":
            fields["tool_call_id"] = self._call_id(message.tool_call_id or "")
        elif message.tool_calls:
            fields["content"] = message.content or None
            fields["tool_calls"] = [_describe_call(call, self._call_id(call.id)) for call in message.tool_calls]
            if self.dialect.signs_calls:  # of several calls, only the first is signed
                fields["tool_calls"][0].setdefault("extra_content", _NO_SIGNATURE)
        if self.dialect.needs_reasoning_content and message.role == "assistant":
            fields["reasoning_content"] = ""
        if message.provider_data:
            fields |= kept_for(API, message.provider_data) or {}
        history.json += b"," + encode(fields)

    def _call_id(self, ours: str) -> str:
        fits = len(ours) == _SHORT_ID and ours.isascii() and ours.isalnum()
        return digest(ours)[:_SHORT_ID] if self.dialect.shortens_call_ids and not fits else ours


def _describe_call(call: ToolCall, call_id: str) -> dict[str, Any]:
    # Servers that render a chat template refuse a history whose arguments they cannot parse.
    arguments = call.arguments if call.arguments and call.parsed_arguments() is not None else "{}"
    function = {"name": vendor_name(call.name), "arguments": arguments}
    return {
        "id": call_id,
        "type": "function",
        "function": function,
        **(kept_for(API, call.provider_data) or {}),
    }
