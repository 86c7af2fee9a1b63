"""Reads a model's reply as it passes on to the agent."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from seatrial.agents.python.host.models.requests import Request
from seatrial.core.transcript import Ending, Message, ToolCall, Usage
from seatrial.http.bodies import decode_json
from seatrial.http.errors import TooLargeError
from seatrial.http.sse import EventParser
from seatrial.providers.errors import ProviderError
from seatrial.providers.formats.base import encode, token_count

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, TooLargeError)

_END_OF_EVENT = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")
_MAY_BE_A_REPLY = re.compile(rb'(?s)\s*[{\[](?!.*"choices"\s*:\s*(?:\[\s*\]|null))')


class Reply:
    """One reply. With no `request` it is an embedding's, which has only a model and a count of tokens."""

    def __init__(self, request: Request | None, is_stream: bool, has_other_calls: bool) -> None:
        self.model = ""  # as the provider names it
        self.has_priority = False  # it was served at a tier that costs more than the list price
        self.is_over = False  # its last event has come
        self.is_unreadable = False
        self.error: ProviderError | None = None  # that the provider reported inside the reply
        self.lack = ""  # why what has come to its end is no reply
        self.is_only_usage = False  # of the latest event
        self._request = request
        self._reader = request.reader(None, False) if request else None
        self._parser = EventParser() if is_stream else None
        self._has_other_calls = has_other_calls
        self._other_calls: dict[str, ToolCall] = {}
        self._embedded: int | None = None
        self._pending = bytearray()

    @property
    def awaits_end(self) -> bool:
        """Whether the model has finished, and the stream has not."""
        return self._reader is not None and self._reader.complete and not self.is_over

    @property
    def ending(self) -> Ending:
        return self._reader.ending if self._reader else "completed"

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Reads each event that the chunk completes, and yields it as it came."""
        searched = max(len(self._pending) - 3, 0)
        self._pending += chunk
        while self._parser and (end := _END_OF_EVENT.search(self._pending, searched)):
            event, searched = bytes(self._pending[: end.end()]), 0
            del self._pending[: len(event)]
            self._read_events(self._parser.feed(event))
            yield event

    def end(self) -> bytes:
        """Reads and returns what is left, which is all of a reply that is no stream."""
        rest, self._pending = bytes(self._pending), bytearray()
        if self._parser:
            events = [*self._parser.feed(rest), *self._parser.close()]
            self._read_events(events)
            self.is_unreadable |= not events and rest.lstrip().startswith((b"{", b"["))
            if self._reader and not (self._reader.complete or self.is_unreadable):
                self.lack = "the stream ended before the reply did"
        else:
            self._read(None, rest)
            # The agent may well understand other JSON that Seatrial cannot read.
            if self.is_unreadable and not _MAY_BE_A_REPLY.match(rest):
                self.lack = "the answer holds no reply"
        return rest

    def names(self) -> set[str]:
        """The tools that have been called so far."""
        return {*(self._reader.called_names() if self._reader else ()), *(c.name for c in self._other_calls.values())}

    def said(self) -> tuple[str, list[ToolCall]]:
        message = self._reader.message({}) if self._reader else Message("assistant")
        return message.content, [call for call in (*message.tool_calls, *self._other_calls.values()) if call.name]

    def usage(self) -> tuple[Usage | None, int]:
        """The tokens, and how many of them were cached for an hour."""
        if self._reader is None:
            return Usage(self._embedded, 0) if self._embedded else None, 0
        return self._reader.usage(), self._reader.cache_write_1h_tokens

    def _read_events(self, events: list[tuple[str, bytes]]) -> None:
        self.is_only_usage = False
        for name, data in events:
            self._read(name, data)

    def _read(self, event: str | None, data: bytes) -> None:
        try:
            if not self.model or self._has_other_calls or b'"usage"' in data:
                self._read_document(data)
            if self._reader and event is None:
                self._reader.read_whole(data)
            elif self._reader:
                self.is_over |= self._reader.read_event(event or "", data)
        except ProviderError as error:
            self.error = error
        except MALFORMED:
            self.is_unreadable = True

    def _read_document(self, data: bytes) -> None:
        """Takes what the providers' readers have no use for."""
        document: Any = None
        with suppress(ValueError):  # such as [DONE]
            document = decode_json(data)
        for each in document if isinstance(document, list) else [document]:
            if not isinstance(each, dict):
                continue
            inner = next((each[key] for key in ("response", "message") if isinstance(each.get(key), dict)), each)
            self.model = self.model or str(inner.get("model") or inner.get("modelVersion") or "")
            tiers = (part.get("service_tier") for part in (inner, inner.get("usage")) if isinstance(part, dict))
            self.has_priority |= "priority" in tiers
            self.is_only_usage = bool(each.get("usage")) and not each.get("choices")
            self._embedded = token_count(each.get("usage"), "prompt_tokens")
            if self._request and self._has_other_calls:
                for call_id, name, given in self._request.other_calls(each):
                    self._other_calls[call_id or name] = ToolCall(call_id, name, _as_arguments(given))


def _as_arguments(given: Any) -> str:
    if isinstance(given, str) and given.startswith("{"):
        return given
    return encode(given if isinstance(given, dict) else {"input": given} if given else {}).decode()
