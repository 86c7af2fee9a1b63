"""What the formats share: a request that is encoded piece by piece, and a reply under way."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import msgspec
from yarl import URL

from seatrial.core.fields import merged
from seatrial.core.ids import digest, new_id
from seatrial.core.transcript import Message, ToolCall, Usage
from seatrial.http.bodies import LARGEST_REPLY, decode_json
from seatrial.http.errors import TooLargeError
from seatrial.providers.base import EncodedHistory, ModelRequest
from seatrial.providers.endpoints import Endpoint
from seatrial.providers.formats.dialects import dialect_of
from seatrial.providers.formats.reasoning import ReasoningSplitter, split_unopened
from seatrial.spec.tool import Tool

encode = msgspec.json.Encoder().encode

CACHED: dict[str, Any] = {"cache_control": {"type": "ephemeral"}}
_BREAKPOINT: dict[str, Any] = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64
_MOST_CALLS = 1000
_MOST_TOKENS = 10**10
_SHORTEST_CACHED = 2048  # characters. Vendors cache nothing under 512 or 1,024 tokens
_NAME_OF_CALL = re.compile(r'<function=([\w.:/-]+)>?|"name"\s*:\s*"([^"]+)"')


@lru_cache(maxsize=4096)
def vendor_name(name: str) -> str:
    """A tool's name or a call's id as vendors accept it. MCP servers' names often have dots or slashes."""
    if 0 < len(name) <= _LONGEST_NAME and not _NOT_IN_NAMES.search(name):
        return name
    return f"{_NOT_IN_NAMES.sub('_', name)[: _LONGEST_NAME - 9]}_{digest(name)[:8]}"


def token_count(record: Any, name: str) -> int | None:
    count = record.get(name) if isinstance(record, dict) else None
    return count if type(count) is int and 0 <= count < _MOST_TOKENS else None


def checked_usage(
    input_tokens: int | None,
    output_tokens: int | None,
    read: int | None,
    write: int | None,
    thought: int | None,
) -> Usage | None:
    """Returns the usage, or None if the counts cannot be true, as when a gateway reports no input."""
    read, write, thought = read or 0, write or 0, thought or 0
    if not input_tokens or output_tokens is None or max(read, write) > input_tokens:
        return None
    write = min(write, input_tokens - read)  # OpenRouter counts tokens twice that one call both wrote and read
    return Usage(input_tokens, output_tokens, read, write, min(thought, output_tokens))


def kept_for(api: str, provider_data: Any) -> Any:
    """What this format asked to get back. A stored conversation may continue on another."""
    return provider_data.get(api) if isinstance(provider_data, dict) else None


class CallDraft:
    __slots__ = ("arguments", "id", "name", "provider_data")

    def __init__(self, call_id: str = "", name: str = "") -> None:
        self.id = call_id
        self.name = name
        self.arguments: list[str] = []
        self.provider_data: Any = None


class Reader(ABC):
    """Builds one reply, from a whole body or from events. At any moment it has a message to show."""

    def __init__(self, on_text: Callable[[str], None] | None, starts_in_reasoning: bool) -> None:
        self.on_text = on_text
        self.ending: Literal["completed", "cut_off", "filtered"] = "completed"
        self.complete = False  # the provider said that the reply is over
        self.cache_write_1h_tokens = 0
        self._splitter = ReasoningSplitter(starts_in_reasoning)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[CallDraft] = []
        self._size = 0

    @abstractmethod
    def read_whole(self, body: bytes) -> None:
        """Like `read_event`, raises `ProviderError` for an error and `ValueError` for what is malformed."""

    @abstractmethod
    def read_event(self, name: str, data: bytes) -> bool:
        """Whether this was the last event."""

    @abstractmethod
    def usage(self) -> Usage | None: ...

    @abstractmethod
    def provider_data(self) -> Any: ...

    @property
    def has_evidence(self) -> bool:
        return bool(self._text or self._calls)

    def called_names(self) -> list[str]:
        """The tools that have been called so far. The last name may still be growing."""
        return [call.name for call in self._calls]

    def add_text(self, text: str) -> None:
        self._size += len(text)  # as in `_grow`, without a call for each token
        if self._size > LARGEST_REPLY:
            raise TooLargeError(LARGEST_REPLY)
        if self._splitter.answering or (text := self._splitter.feed(text)):
            self._text.append(text)
            if self.on_text:
                self.on_text(text)

    def add_reasoning(self, text: str) -> None:
        self._grow(len(text))
        self._reasoning.append(text)

    def add_call(self, call_id: str = "", name: str = "") -> CallDraft:
        if len(self._calls) >= _MOST_CALLS:
            raise ValueError(f"it has more than {_MOST_CALLS} tool calls")
        self._calls.append(call := CallDraft(call_id, name))
        return call

    def add_arguments(self, call: CallDraft, text: str) -> None:
        self._grow(len(text))
        call.arguments.append(text)

    def add_rejected_call(self, generated: str) -> None:
        """Keeps a call that the provider rejected, from the model's raw text, since the attempt is evidence."""
        found = _NAME_OF_CALL.search(generated)
        if not found:
            self.add_reasoning(generated)
            return
        calls: list[tuple[str, Any]]
        calls = [(found[1] or found[2], generated[found.end() :].partition("</function>")[0].strip(" ,>"))]
        if found[2]:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                document: Any = decode_json(re.sub(r"</?tool_call>", "", generated).encode())
                calls = [
                    (str(each["name"]), each.get("arguments") or each.get("parameters") or {})
                    for each in (document if isinstance(document, list) else [document])[:_MOST_CALLS]
                ]
        for name, arguments in calls:
            text = arguments if isinstance(arguments, str) else encode(arguments).decode()
            self.add_arguments(self.add_call(name=name), text)

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > LARGEST_REPLY:
            raise TooLargeError(LARGEST_REPLY)

    def message(self, tool_names: dict[str, str]) -> Message:
        if held := self._splitter.close():
            self._text.append(held)
            if self.on_text:
                self.on_text(held)
        message = Message("assistant", "".join(self._text), provider_data=self.provider_data())
        # llama.cpp can give the same thoughts in both places.
        message.reasoning = "".join(self._reasoning) or self._splitter.reasoning or None
        if message.reasoning is None and "</think>" in message.content:
            # Nothing marked this text as hidden while it arrived, so a user may have seen it.
            message.content, thought = split_unopened(message.content)
            message.reasoning, message.reasoning_exposed = thought or None, bool(thought)
        ids = set()
        for call in self._calls:
            ids.add(call_id := call.id if call.id and call.id not in ids else new_id("call"))
            name = tool_names.get(call.name, call.name)
            message.tool_calls.append(made := ToolCall(call_id, name, "".join(call.arguments)))
            made.provider_data = call.provider_data
            if "\\u" in made.arguments and made.parsed_arguments() is None:  # they are JSON inside JSON
                with suppress(ValueError, RecursionError):
                    made.arguments = encode(decode_json(made.arguments.encode())).decode()
        return message


class Format(ABC):
    """One format, for one model."""

    reader: type[Reader]

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self.model = model
        self.endpoint = endpoint
        self.dialect = dialect_of(model, endpoint)
        self.tool_names: dict[str, str] = {}  # from the vendor's to ours
        self._tools: Sequence[Tool] = ()
        self._tools_json = b""

    @abstractmethod
    def body(self, request: ModelRequest) -> bytes: ...

    @abstractmethod
    def describe_tools(self, tools: Sequence[Tool], names: Sequence[str]) -> list[dict[str, Any]]: ...

    @abstractmethod
    def append(self, history: EncodedHistory, message: Message) -> None: ...

    def url(self, request: ModelRequest) -> URL:
        return self.endpoint.url

    def headers(self, request: ModelRequest) -> dict[str, str]:
        return self.endpoint.headers

    def cached_prefix(self, request: ModelRequest) -> tuple[bytes, str] | None:
        """The tools and the prompt of the body that was just made, if the vendor is asked to cache them."""
        if self.dialect.marks_cache and len(self._tools_json) + len(request.system) >= _SHORTEST_CACHED:
            return self._tools_json, request.system
        return None

    def openai_system(self, request: ModelRequest, part_type: str, rest: str = "") -> bytes:
        """The system message in either of OpenAI's formats, after a comma. `rest` ends its text."""
        text = request.full_system + rest
        content: str | list[dict[str, Any]] = text
        if self.dialect.marks_cache and (prompt := request.system.strip()):
            content = [{"type": part_type, "text": prompt} | (CACHED if self.dialect.is_claude else _BREAKPOINT)]
            if (after := text.strip().removeprefix(prompt)).strip():
                content.append({"type": part_type, "text": after})
        return b',{"role":"system","content":%b}' % encode(content) if text else b""

    def history(self, request: ModelRequest) -> EncodedHistory:
        messages, history = request.messages, request.encoded
        if (
            history is None
            or history.format is not self
            or history.count > len(messages)
            or (history.count and messages[history.count - 1] is not history.last)
        ):
            history = request.encoded = EncodedHistory(self)
        for message in messages[history.count :]:
            self.append(history, message)
            history.count += 1
            history.last = message
        return history

    def assemble(self, options: dict[str, Any], request: ModelRequest, key: bytes, items: bytes | bytearray) -> bytes:
        """The body, from the options, the tools, and an array's items with a comma before each."""
        if request.tools is not self._tools:
            self._use_tools(tuple(request.tools))
        if request.settings:
            options = merged(options, request.settings)
        body = b'%b%b,"%b":[%b]}' % (encode(options)[:-1], self._tools_json, key, bytes(memoryview(items)[1:]))
        if own := request.settings.get("cache_control"):  # Anthropic refuses a longer lifetime after a shorter one
            return body.replace(encode(CACHED)[1:-1], b'"cache_control":' + encode(own))
        return body

    def _use_tools(self, tools: tuple[Tool, ...]) -> None:
        if tools != self._tools:
            names = [vendor_name(tool.name) for tool in tools]
            self.tool_names |= {new: tool.name for new, tool in zip(names, tools, strict=True)}
            described = self.describe_tools(tools, names)
            self._tools_json = b',"tools":' + encode(described) if tools else b""
        self._tools = tools


def tool_fields(tool: Tool, name: str, schema_field: str) -> dict[str, Any]:
    """What every format says of a tool. Vendors refuse a schema that does not say it is an object."""
    schema = {"type": "object", "properties": {}} | tool.parameters
    fields = {"name": name, "description": tool.description, schema_field: schema}
    return fields | {"strict": True} if tool.strict else fields


def is_strict(schema: Any) -> bool:
    """Whether OpenAI can enforce it: every object is closed, and requires all its properties."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(is_strict, schema.values()))
