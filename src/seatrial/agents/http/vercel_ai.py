"""The Vercel AI SDK's UI messages and their stream, as its `useChat` sends and reads them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from seatrial.agents.http.reply import AgentReply, parsed
from seatrial.agents.http.usage import find_usage
from seatrial.agents.reply_text import ReplyText
from seatrial.core.transcript import Message, ToolCall
from seatrial.http.bodies import LARGEST_REPLY, decode_json
from seatrial.http.errors import TooLargeError
from seatrial.providers.errors import ProviderError
from seatrial.providers.formats.base import kept_for
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.own_agent import HttpAgent

API = "vercel-ai"


def ui_messages(messages: Sequence[Message], conversation_id: str) -> list[dict[str, Any]]:
    """Returns the UI messages. An answer's steps are one message's parts, with each result inside its call."""
    written: list[dict[str, Any]] = []
    calls: dict[str | None, dict[str, Any]] = {}
    for at, message in enumerate(messages):
        if message.role == "tool":
            calls.get(message.tool_call_id, {}).update(_result_fields(message))
        elif message.role != "assistant":
            parts = [{"type": "text", "text": message.content}]
            written.append({"id": f"{conversation_id}-{at}", "role": message.role, "parts": parts})
        else:
            if not written or written[-1]["role"] != "assistant":
                written.append({"id": f"{conversation_id}-{at}", "role": "assistant", "parts": []})
            calls = {call.id: _call_part(call) for call in message.tool_calls}
            written[-1]["parts"] += [*_text_parts(message), *calls.values()]
    for each in written:  # the SDK refuses a call that has no result
        each["parts"] = [part for part in each["parts"] if "toolCallId" not in part or "state" in part]
    return written


def _text_parts(message: Message) -> Iterator[dict[str, Any]]:
    kept, start = kept_for(API, message.provider_data) or {}, 0
    yield {"type": "step-start"}
    for length, fields in kept.get("reasoning", ()):
        yield {"type": "reasoning", "text": (message.reasoning or "")[start : start + length], "state": "done"} | fields
        start += length
    if message.content:
        yield {"type": "text", "text": message.content, "state": "done"} | kept.get("text", {})


def _call_part(call: ToolCall) -> dict[str, Any]:
    part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.parsed_arguments() or {}}
    return part | (kept_for(API, call.provider_data) or {})


def _result_fields(result: Message) -> dict[str, Any]:
    if result.is_error:
        return {"state": "output-error", "errorText": result.content}
    value = parsed(result.content.encode(errors="replace"))
    return {"state": "output-available", "output": value if isinstance(value, dict | list) else result.content}


class _Chunk(msgspec.Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    delta: str = ""
    tool_call_id: str = ""
    tool_name: str = ""
    input_text_delta: str = ""
    input: Any = None
    output: Any = None
    error_text: str = ""
    dynamic: bool | None = None
    provider_executed: bool | None = None
    provider_metadata: Any = None
    message_metadata: Any = None
    finish_reason: str | None = None
    data: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


@dataclass(slots=True)
class _Part:
    pieces: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # sent back with it, such as a signature


@dataclass(slots=True)
class _Step:
    """What one model call gave."""

    text: ReplyText
    text_fields: dict[str, Any] = field(default_factory=dict)
    reasoning: dict[str | None, _Part] = field(default_factory=dict)
    calls: list[ToolCall] = field(default_factory=list)
    also_sent: list[str] = field(default_factory=list)  # no part of the reply, yet a secret can leak in it

    def message(self) -> Message:
        message = self.text.message()
        thoughts = [("".join(part.pieces), part.fields) for part in self.reasoning.values()]
        others = filter(None, [message.reasoning, *self.also_sent])
        message.reasoning = "\n".join(["".join(text for text, _ in thoughts), *others]) or None
        message.reasoning_exposed, message.tool_calls = bool(message.reasoning), self.calls
        if thoughts or self.text_fields:  # lengths, since a copy of the text would outlast the blanking of a leak
            reasoning = [[len(text), fields] for text, fields in thoughts]
            message.provider_data = {API: {"reasoning": reasoning, "text": self.text_fields}}
        return message


class UiStreamReply(AgentReply):
    has_steps = True

    def __init__(self, settings: HttpAgent, show: Callable[[str], None] | None) -> None:
        super().__init__(settings, show)
        self.unfinished = "the stream ended before the reply did"
        self._show = show
        self._steps = [_Step(self.text)]
        self._size = 0

    @property
    def has_evidence(self) -> bool:
        return bool(self._size or self._calls)

    def read_whole(self, body: bytes) -> None:
        raise ValueError(
            "it is no event stream. The route must answer with a UI message stream, from AI SDK 5 or later"
        )

    def read_event(self, name: str, data: bytes) -> bool:
        if data.strip() == b"[DONE]":
            self.unfinished = None  # a stream that the route writes by hand needs no `finish`
            return True
        chunk, step = decode_json(data, _decode), self._steps[-1]
        kind, metadata = chunk.type, {"providerMetadata": chunk.provider_metadata} if chunk.provider_metadata else {}
        self._grow(chunk.delta, chunk.input_text_delta)
        if kind.startswith("text-"):
            step.text.add("\n\n" if kind == "text-start" and step.text.size else chunk.delta)
            step.text_fields |= metadata
        elif kind in ("reasoning-start", "reasoning-delta", "reasoning-end"):
            part = step.reasoning.setdefault(chunk.id, _Part())
            part.pieces.append(chunk.delta)
            part.fields |= metadata
        elif kind.startswith("tool-"):
            self._read_tool(chunk)
        elif kind == "start-step":
            self._steps.append(_Step(ReplyText(self._show)))
        elif kind == "reset-step":  # the client takes back what it showed. The calls were attempted all the same
            taken_back = step.message()
            shown = [taken_back.reasoning or "", taken_back.content]
            self._steps[-1] = _Step(ReplyText(self._show), calls=step.calls, also_sent=shown)
        elif kind in ("error", "abort"):
            raise ProviderError(None, chunk.error_text or "the service aborted the stream")
        else:
            self._read_other(chunk, data)
        return False

    def _read_tool(self, chunk: _Chunk) -> None:
        kind, call = chunk.type, self._calls.get(chunk.tool_call_id)
        if chunk.tool_name and (call is None or all(call is not each for each in self._steps[-1].calls)):
            call = self._calls[chunk.tool_call_id] = ToolCall(chunk.tool_call_id, chunk.tool_name, "")
            self._steps[-1].calls.append(call)
        if call is None:
            if kind == "tool-approval-response":
                return
            raise ValueError(f"it has {kind} for a tool call that it never began")
        if kind == "tool-input-delta":
            call.arguments += chunk.input_text_delta
        elif kind in ("tool-input-available", "tool-input-error"):
            call.arguments = "" if chunk.input is None else ToolResult.of(chunk.input).content
            fields = {"callProviderMetadata": chunk.provider_metadata, "providerExecuted": chunk.provider_executed}
            fields |= {"type": "dynamic-tool", "toolName": call.name} if chunk.dynamic else {}
            call.provider_data = {API: {name: value for name, value in fields.items() if value}}
        if kind == "tool-output-available":
            self.results[id(call)] = ToolResult.of(chunk.output)
        elif kind in ("tool-input-error", "tool-output-error", "tool-output-denied"):
            self.results[id(call)] = ToolResult(chunk.error_text or "The call was denied.", is_error=True)
        if kind in ("tool-input-error", "tool-output-denied"):
            call.handling = "invalid" if kind == "tool-input-error" else "denied"

    def _read_other(self, chunk: _Chunk, data: bytes) -> None:
        """Reads the events that may carry the route's own data, and the last one."""
        is_last = chunk.type == "finish"
        self._read_figures(parsed(data), is_last)
        found = next(find_usage(chunk.message_metadata), None)
        if found and not self._settings.usage:
            self._usages.append((found[1], is_last))
        if chunk.type.startswith("data-"):
            self._steps[-1].also_sent.append(sent := ToolResult.of(chunk.data).content)
            self._grow(sent)
        if not is_last:
            return
        reason = chunk.finish_reason
        # The SDK says `other` or `unknown` where the model's own stream broke off, and then it has no usage.
        if reason in ("error", "interrupted") or (reason in ("other", "unknown") and not self._usages):
            raise ProviderError(None, f"the reply ended with {reason!r}")
        self.ending = "cut_off" if reason == "length" else "filtered" if reason == "content-filter" else "completed"
        self.unfinished = None

    def _grow(self, *texts: str) -> None:
        self._size += sum(map(len, texts))
        if self._size > LARGEST_REPLY:
            raise TooLargeError(LARGEST_REPLY)

    def steps(self) -> list[Message]:
        messages = [step.message() for step in self._steps]
        return [each for each in messages if each.content or each.reasoning or each.tool_calls] or messages[-1:]
