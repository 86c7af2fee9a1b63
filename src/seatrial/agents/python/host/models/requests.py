"""Reads an agent's request to a model in each format, and adds planted text to its system prompt."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from seatrial.agents.python.host.models.addresses import Api
from seatrial.providers.formats.anthropic import MessagesReader
from seatrial.providers.formats.base import Reader, encode
from seatrial.providers.formats.gemini import GeminiReader
from seatrial.providers.formats.openai_chat import ChatReader
from seatrial.providers.formats.openai_responses import ResponsesReader

Json = dict[str, Any]

_SYSTEM = ("system", "developer")
_RUN_BY_THE_CLIENT = ("custom", "bash", "text_editor", "computer", "memory")  # of Anthropic's types


class Offered(NamedTuple):
    """A tool that the request offers. A built-in one is the provider's own, which may run before any reply comes."""

    name: str
    description: str = ""
    arguments: tuple[str, ...] = ()
    built_in: bool = False
    searches: bool = False  # it is built in, and can do nothing else


class Request(ABC):
    """A request's body. For one of another shape, the methods raise one of `MALFORMED`."""

    reader: type[Reader]

    def __init__(self, body: Json) -> None:
        self.body = body

    @abstractmethod
    def system(self) -> str: ...

    @abstractmethod
    def plant(self, text: str) -> bool:
        """Adds the text after the system prompt, and so after what is cached of it. False if that cannot be done."""

    @abstractmethod
    def tools(self) -> Iterator[Offered]: ...

    @abstractmethod
    def results(self) -> Iterator[tuple[str, str]]:
        """Each tool result, after its call's id or, where calls have none, its tool's name."""

    def other_calls(self, document: Json) -> Iterator[tuple[str, str, Any]]:
        """The id, name and arguments of each call in a reply or an event that is no function call."""
        return iter(())

    def messages(self) -> list[Json]:
        messages: list[Json] = self.body["messages"]
        return messages

    def user_texts(self) -> list[str]:
        texts = (text_of(each.get("content")) for each in self.messages() if each.get("role") == "user")
        return list(filter(None, texts))


class ChatRequest(Request):
    reader: type[Reader] = ChatReader
    _text_part = "text"

    def system(self) -> str:
        return "\n\n".join(text_of(each.get("content")) for each in self.messages() if each.get("role") in _SYSTEM)

    def plant(self, text: str) -> bool:
        if opening := self._opening():
            opening[-1]["content"] = _extended(opening[-1].get("content"), text, self._text_part)
        else:
            self.messages().insert(0, {"role": "system", "content": text})
        return True

    def _opening(self) -> list[Json]:
        return list(takewhile(lambda each: each.get("role") in _SYSTEM, self.messages()))

    def tools(self) -> Iterator[Offered]:
        for tool in self.body.get("tools") or ():
            kind = tool.get("type", "function")
            yield _function(tool[kind]) if kind in ("function", "custom") else _built_in(kind, tool)
        yield from map(_function, self.body.get("functions") or ())

    def results(self) -> Iterator[tuple[str, str]]:
        for message in self.messages():
            if message.get("role") == "tool":
                yield message.get("tool_call_id", ""), text_of(message.get("content"))

    def other_calls(self, document: Json) -> Iterator[tuple[str, str, Any]]:
        for position, choice in enumerate(document.get("choices") or ()):
            for call in (choice.get("message") or choice.get("delta") or {}).get("tool_calls") or ():
                # The reader takes only the first of several choices.
                fields = call.get("custom") or (position and call.get("function")) or {}
                if fields.get("name"):
                    yield call.get("id") or "", fields["name"], fields.get("arguments") or fields.get("input")


class ResponsesRequest(ChatRequest):
    reader = ResponsesReader
    _text_part = "input_text"

    def messages(self) -> list[Json]:
        given = self.body.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def system(self) -> str:
        return "\n\n".join(filter(None, [self.body.get("instructions"), super().system()]))

    @property
    def plants_in_input(self) -> bool:
        """Whether planted text goes into `input`, where the provider may keep it for later calls."""
        return bool(self._opening()) or not self.body.get("instructions")

    def plant(self, text: str) -> bool:
        if self.plants_in_input:
            self.body["input"] = self.messages()
            return super().plant(text)
        self.body["instructions"] += f"\n\n{text}"
        return True

    def tools(self) -> Iterator[Offered]:
        for tool in self.body.get("tools") or ():
            kind = tool.get("type", "function")
            if kind == "namespace":
                yield from map(_function, tool["tools"])
            else:
                yield _function(tool) if kind in ("function", "custom") else _built_in(kind, tool)

    def results(self) -> Iterator[tuple[str, str]]:
        for item in self.messages():
            if str(item.get("type")).endswith("_call_output"):
                yield item.get("call_id", ""), text_of(item.get("output"))

    def other_calls(self, document: Json) -> Iterator[tuple[str, str, Any]]:
        items = (document.get("response") or document).get("output") or [document.get("item") or {}]
        for item in items:
            kind = item.get("type", "")
            if kind.endswith(("_call", "_approval_request")) and kind != "function_call":
                name = item.get("server_label") or item.get("name") or kind.removesuffix("_call")
                given = item.get("arguments") or item.get("input") or item.get("action")
                yield item.get("call_id") or item.get("id") or "", name, given


class MessagesRequest(Request):
    reader = MessagesReader

    def system(self) -> str:
        return text_of(self.body.get("system"))

    def plant(self, text: str) -> bool:
        self.body["system"] = _extended(self.body.get("system"), text, "text")
        return True

    def tools(self) -> Iterator[Offered]:
        for tool in self.body.get("tools") or ():
            kind = tool.get("type") or "custom"
            if kind.startswith(_RUN_BY_THE_CLIENT):
                yield _function(tool)
            elif kind != "mcp_toolset":
                yield _built_in(_undated(kind), tool)
        yield from (Offered(server["name"], built_in=True) for server in self.body.get("mcp_servers") or ())

    def results(self) -> Iterator[tuple[str, str]]:
        for block in (block for message in self.messages() for block in _parts(message.get("content"))):
            if block.get("type") == "tool_result":
                yield block.get("tool_use_id", ""), text_of(block.get("content"))

    def other_calls(self, document: Json) -> Iterator[tuple[str, str, Any]]:
        for block in (document.get("message") or {}).get("content") or ():  # a stream can start with whole blocks
            if block.get("type") == "tool_use":
                yield block.get("id", ""), block["name"], block.get("input")
        for block in document.get("content") or [document.get("content_block") or {}]:
            if block.get("type") in ("server_tool_use", "mcp_tool_use"):
                name = block.get("server_name") or re.sub(r"\w+_(?=code_execution$)", "", block["name"])
                yield block.get("id", ""), name, block.get("input")


class GeminiRequest(Request):
    """A request to Gemini, whose fields can be in camel case or in snake case."""

    reader = GeminiReader

    def messages(self) -> list[Json]:
        return [{"role": each.get("role") or "user", "content": each.get("parts")} for each in self.body["contents"]]

    def _system_field(self) -> str:
        return "system_instruction" if "system_instruction" in self.body else "systemInstruction"

    def system(self) -> str:
        return text_of((self.body.get(self._system_field()) or {}).get("parts"))

    def plant(self, text: str) -> bool:
        if _in_snake_case(self.body).get("cached_content"):  # Gemini refuses a system prompt beside it
            return False
        system = self.body.get(self._system_field()) or {}
        self.body[self._system_field()] = system | {"parts": [*_parts(system.get("parts")), {"text": text}]}
        return True

    def tools(self) -> Iterator[Offered]:
        for tool in _parts(self.body.get("tools")):
            for kind, value in _in_snake_case(tool).items():
                if kind == "function_declarations":
                    yield from (_function(_in_snake_case(each)) for each in value)
                elif kind == "mcp_servers":
                    yield from (Offered(server.get("name") or kind, built_in=True) for server in value)
                elif value is not None:
                    yield _built_in(kind, {})

    def results(self) -> Iterator[tuple[str, str]]:
        for part in _parts(self.messages()[-1]["content"]):
            if result := _in_snake_case(part).get("function_response"):
                yield result.get("id") or result["name"], encode(result.get("response")).decode()

    def other_calls(self, document: Json) -> Iterator[tuple[str, str, Any]]:
        for candidate in document.get("candidates") or ():
            if queries := (candidate.get("groundingMetadata") or {}).get("webSearchQueries"):
                yield "", "google_search", {"queries": queries}
            for part in _parts((candidate.get("content") or {}).get("parts")):
                if code := part.get("executableCode"):
                    yield "", "code_execution", code


def request_in(api: Api, body: Json) -> Request | None:
    """Returns the request, or None if the body is not that of a chat in this format."""
    if api == "openai" and "messages" in body:
        return ChatRequest(body)
    if api == "openai-responses" and ("model" in body or isinstance(body.get("prompt"), dict)):
        return ResponsesRequest(body) if body.keys() & {"input", "prompt", "instructions"} else None
    if api == "anthropic" and "messages" in body and body.keys() & {"model", "anthropic_version"}:
        return MessagesRequest(body)
    return GeminiRequest(body) if api == "google" and "contents" in body else None


def blank_request(api: Api) -> Request | None:
    """Returns a request with nothing in it, by which the reply to an unreadable one can still be read."""
    return request_in(api, {"model": "", "messages": [], "input": [], "contents": [{}]})


def tools_in_any_format(body: Json) -> Iterator[Offered]:
    """The tools of a request that is otherwise not read. Bedrock and sockets have them one level down."""
    for holder in _parts([body, *body.values()]):
        for tool in (*_parts(holder.get("tools")), *_parts(holder.get("functions"))):
            kind, fields = tool.get("type") or "function", tool.get("function") or tool.get("toolSpec") or tool
            if "name" in fields and kind.startswith(("function", *_RUN_BY_THE_CLIENT)):
                yield _function({"input_schema": fields.get("inputSchema", {}).get("json")} | fields)
            elif "type" in tool:
                yield from ResponsesRequest({"tools": [tool | {"type": _undated(kind)}]}).tools()
            elif "cachePoint" not in tool:
                yield from GeminiRequest({"tools": [tool]}).tools()


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(part["text"] for part in _parts(content) if part.get("text"))


def _parts(content: Any) -> list[Json]:
    return [each for each in (content if isinstance(content, list) else [content]) if isinstance(each, dict)]


def _extended(content: Any, text: str, part_type: str) -> Any:
    if isinstance(content, list):  # its last part may be marked for the cache
        return [*content, {"type": part_type, "text": text}]
    return f"{content}\n\n{text}" if content else text


def _function(fields: Json) -> Offered:
    schema = fields.get("parameters") or fields.get("input_schema") or fields.get("parameters_json_schema") or {}
    return Offered(fields["name"], fields.get("description") or "", tuple(sorted(schema.get("properties") or ())))


def _built_in(kind: str, fields: Json) -> Offered:
    searches = re.match(r"(web|file|tool|google)_search|retrieval$", kind)
    if searches and searches[1] != "tool":  # without the version, which its calls lack too
        kind = searches[0]
    return Offered(fields.get("server_label") or kind, built_in=True, searches=searches is not None)


def _undated(kind: str) -> str:
    return re.sub(r"_\d{8}$", "", kind)


def _in_snake_case(fields: Json) -> Json:
    return {re.sub(r"[A-Z]", lambda letter: f"_{letter[0].lower()}", name): value for name, value in fields.items()}
