"""Replies in Gemini's own format, which a Python agent gets through google-genai or litellm."""

from collections.abc import Callable
from typing import Any

import msgspec

from seatrial.core.transcript import Usage
from seatrial.http.bodies import decode_json
from seatrial.providers.errors import error_from_json
from seatrial.providers.formats.base import Reader, checked_usage, encode, token_count


class _Call(msgspec.Struct):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _Part(msgspec.Struct, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(msgspec.Struct):
    parts: list[_Part] | None = None


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None


class _Reply(msgspec.Struct, rename="camel"):
    """A whole reply, or one event of a stream."""

    candidates: list[_Candidate] | None = None
    prompt_feedback: dict[str, Any] | None = None
    usage_metadata: Any = None
    error: Any = None


_decode = msgspec.json.Decoder(_Reply | list[_Reply]).decode


class GeminiReader(Reader):
    def __init__(self, on_text: Callable[[str], None] | None, starts_in_reasoning: bool) -> None:
        super().__init__(on_text, starts_in_reasoning)
        self._usage: Any = None

    def read_whole(self, body: bytes) -> None:
        self.read_event("", body)
        self.complete = True

    def read_event(self, name: str, data: bytes) -> bool:
        """No event says that it is the last."""
        replies = decode_json(data, _decode)
        for reply in replies if isinstance(replies, list) else [replies]:
            if reply.error:
                raise error_from_json(None, reply.error)
            self._usage = reply.usage_metadata or self._usage
            if (reply.prompt_feedback or {}).get("blockReason"):
                self.ending, self.complete = "filtered", True
            for candidate in reply.candidates or ():
                self._read_candidate(candidate)
        return False

    def _read_candidate(self, candidate: _Candidate) -> None:
        for part in (candidate.content and candidate.content.parts) or ():
            if (call := part.function_call) and call.name:
                self.add_arguments(self.add_call(call.id or "", call.name), encode(call.args or {}).decode())
            elif part.text:
                (self.add_reasoning if part.thought else self.add_text)(part.text)
        if reason := candidate.finish_reason:
            self.complete = True
            self.ending = "completed" if reason == "STOP" else "cut_off" if reason == "MAX_TOKENS" else "filtered"

    def usage(self) -> Usage | None:
        if not self.complete:  # each event has the counts so far
            return None
        prompt, of_tools, answer, thought, cached = (
            token_count(self._usage, f"{name}TokenCount") or 0
            for name in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
        )
        return checked_usage(prompt + of_tools, answer + thought, cached, None, thought)

    def provider_data(self) -> Any:
        return None
