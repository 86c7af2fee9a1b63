"""Reads an HTTP agent's reply, whole or as events, by the paths that its user gave."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from operator import add
from typing import Any, Literal, TypeVar

import msgspec

from seatrial.agents.http.usage import find_usage, is_usage, usage_in
from seatrial.agents.reply_text import ReplyText
from seatrial.checks.arguments import includes
from seatrial.core.ids import new_id
from seatrial.core.transcript import Message, ToolCall, Usage
from seatrial.http.bodies import LARGEST_REPLY, decode_json
from seatrial.http.errors import TooLargeError
from seatrial.providers.errors import error_from_json
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.own_agent import CLOSE, WHOLE, HttpAgent

Figure = TypeVar("Figure", Usage, float)

_ABSENT = object()
_MOST_DOLLARS = 1e9
_NAME_KEYS = ("name", "tool", "tool_name", "toolName", "toolCallName")
_ID_KEYS = ("toolCallId", "tool_call_id", "call_id")
# How frameworks mark a tool call: by a key, or by the type of an event or a part.
_KEY_OF_A_CALL = re.compile(r"tool|(tool|function)_?(calls?|name|call_?(id|name)|uses?|invocations?)", re.IGNORECASE)
_TYPE_OF_A_CALL = re.compile(r"tool[-_.]?(call|use|input|start|invocation)|function[-_]?call|mcp_call", re.IGNORECASE)


class AgentReply:
    """Raises `ValueError` for what does not fit the paths, and `ProviderError` for a failure that it reports."""

    has_steps = False  # whether `steps` knows what was said before a tool call and what after

    def __init__(self, settings: HttpAgent, show: Callable[[str], None] | None) -> None:
        self.text = ReplyText(show)
        self.session: Any = None
        self.results: dict[int, ToolResult] = {}  # by the call's identity, since a service may use a call id again
        self.ending: Literal["completed", "cut_off", "filtered"] = "completed"
        end = settings.events.end
        self.unfinished = None if end == CLOSE else f"the stream ended without {end} (http.events.end)"
        self._settings = settings
        self._calls: dict[object, ToolCall] = {}
        self._call_marker: str | None = None
        self._data: list[Any] = []  # the first two values at the reply's path that are no text
        self._usages: list[tuple[Usage | None, bool]] = []  # each with whether it came in the last event
        self._costs: list[tuple[float | None, bool]] = []
        self._usage_elsewhere: str | None = None

    @property
    def has_evidence(self) -> bool:
        return bool(self.text.size or self._calls)

    def steps(self) -> list[Message]:
        """The agent's messages so far, in order. There is at least one."""
        message = self.text.message()
        message.tool_calls = list(self._calls.values())
        return [message]

    def usage(self) -> Usage | None:
        """Returns the usage, if the reply has it. Raises if it is at another path, so that a wrong one is noticed."""
        if not self._usages and (path := self._usage_elsewhere):
            raise ValueError(f"it has token counts at {path!r}, but none at http.usage, {self._settings.usage!r}")
        return self._total(self._usages)

    def cost(self) -> float | None:
        return self._total(self._costs)

    def _total(self, figures: list[tuple[Figure | None, bool]]) -> Figure | None:
        rule = self._settings.events.usage
        known = [figure for figure, _ in figures if figure is not None]
        if not known or (rule == "sum" and len(known) < len(figures)):
            return None
        if rule == "sum":
            return reduce(add, known)
        # One model call may report its usage many times, but its input stays the same.
        calls = {each.input_tokens if isinstance(each, Usage) else at for at, each in enumerate(known)}
        if rule is None and len(calls) > 1 and not figures[-1][1]:
            raise ValueError(
                "several events have usage or a cost. Set http.events.usage to `sum` if each is one model call's, "
                "or to `last` if each is the total so far"
            )
        return figures[-1][0]

    def read_whole(self, body: bytes) -> None:
        settings = self._settings
        if settings.reply == WHOLE:
            self.text.add(body.decode("utf-8-sig", "replace"))
        else:
            document = parsed(body)
            if document is _ABSENT:
                raise ValueError(f"it is not JSON. For plain text, set http.reply to {WHOLE!r}")
            has_text = self._read(document, settings.reply)
            if not (has_text or self._data or self._calls):
                raise ValueError(f"it has no text at http.reply, {settings.reply!r}{_keys(document)}")
        self.unfinished = None

    def read_event(self, name: str, data: bytes) -> bool:
        events, document = self._settings.events, parsed(data)
        kind = document.get("type") or document.get("event") if isinstance(document, dict) else None
        if "error" in (name, kind):
            raise error_from_json(None, data.decode(errors="replace") if document is _ABSENT else document)
        is_last = events.end != CLOSE and events.end in (name, kind, data.decode(errors="replace").strip())
        path = events.text or self._settings.reply
        wanted = events.event in (None, name or "message") and (not events.when or includes(document, events.when))
        if _TYPE_OF_A_CALL.search(name) and self._settings.tool_calls:
            self._call_marker = self._call_marker or name
        if path == WHOLE and wanted and not is_last:
            self.text.add(data.decode(errors="replace"))
        elif document is not _ABSENT:
            # A last event often repeats the whole text.
            self._read(document, path if wanted and not (is_last and self.text.size) else None, is_last)
        if self.text.size > LARGEST_REPLY:
            raise TooLargeError(LARGEST_REPLY)
        if is_last:
            self.unfinished = None
        return is_last

    def finish(self) -> None:
        """Takes a lone value that is no text as the reply. Several are pieces, which nobody can join.

        Raises if the reply shows a tool call and the path found none, which would pass for no call.
        """
        if len(self._data) == 1 and not self.text.size:
            self.text.add(json.dumps(self._data[0], ensure_ascii=False))
        if (key := self._call_marker) and not self._calls:
            raise ValueError(f"it has {key!r}, but nothing at http.tool_calls, {self._settings.tool_calls!r}")

    def _read(self, document: Any, text_path: str | None, is_last: bool = False) -> bool:
        settings = self._settings
        text = _at(document, text_path)
        if isinstance(text, str):
            self.text.add(text)
        elif text is not None and text is not _ABSENT and len(self._data) < 2:
            self._data.append(text)
        self._read_figures(document, is_last)
        if (calls := _at(document, settings.tool_calls)) not in (None, _ABSENT):
            if isinstance(calls, str):  # the path of a name, which has the rest of the call beside it
                holder = _at(document, str(settings.tool_calls).rpartition(".")[0])
                calls = holder | {"name": calls} if isinstance(holder, dict) else calls
            for call in calls if isinstance(calls, list) else [calls]:
                self._read_call(call)
        if settings.tool_calls and not self._calls:
            self._call_marker = self._call_marker or _calls_elsewhere(document)
        if (reason := _at(document, "choices.0.finish_reason")) in ("length", "content_filter"):
            self.ending = "cut_off" if reason == "length" else "filtered"
        if (error := _at(document, settings.error)) and error is not _ABSENT:
            raise error_from_json(None, error)
        return isinstance(text, str)

    def _read_figures(self, document: Any, is_last: bool) -> None:
        """Reads the session, the usage and the cost."""
        settings = self._settings
        if (session := _at(document, settings.session)) not in (None, _ABSENT):
            self.session = session
        if (counts := _at(document, settings.usage)) not in (None, _ABSENT):
            if not is_usage(counts):
                raise ValueError(f"http.usage must lead to the counts of input and output tokens{_keys(counts)}")
            if counts:
                self._usages.append((usage_in(counts), is_last))
        elif settings.usage and not (self._usages or self._usage_elsewhere):
            self._usage_elsewhere = next((path for path, _ in find_usage(document)), None)
        if (cost := _at(document, settings.cost)) not in (None, _ABSENT):
            if type(cost) not in (int, float) or not 0 <= cost < _MOST_DOLLARS:
                raise ValueError(f"http.cost must lead to a number of dollars{_keys(cost)}")
            self._costs.append((float(cost), is_last))

    def _read_call(self, entry: Any) -> None:
        entry = {"name": entry} if isinstance(entry, str) else entry
        function = entry.get("function") or entry if isinstance(entry, dict) else None
        if not isinstance(function, dict):
            raise ValueError("http.tool_calls must lead to a list of calls, each with name and arguments")
        name = _first(function, *_NAME_KEYS)
        # OpenAI's format streams a call in pieces that share an index.
        key = entry["index"] if isinstance(entry.get("index"), int) else object()
        if isinstance(call_id := _first(entry, *_ID_KEYS), str):  # others name the call in each of its events
            key = call_id
        if isinstance(name, str) and name:
            if key in self._calls and key != call_id:
                self._calls[object()] = self._calls.pop(key)
            self._calls[key] = ToolCall(str(entry.get("id") or call_id or new_id("call")), name, "")
        elif key not in self._calls:
            raise ValueError(f"a tool call has no name{_keys(entry)}")
        call = self._calls[key]
        if (arguments := _first(function, "arguments", "args", "input", "parameters")) is not None:
            call.arguments += ToolResult.of(arguments).content
        if (result := _first(entry, "result", "output")) is not None:
            self.results[id(call)] = ToolResult.of(result)


def parsed(data: bytes) -> Any:
    """The JSON value, or a marker that no path leads into."""
    with suppress(msgspec.DecodeError, UnicodeError):
        return decode_json(data)
    return _ABSENT


def _at(document: Any, path: str | None) -> Any:
    """Returns the value at a path such as `choices.0.text` or `$.choices[0].text`."""
    if path is None:
        return _ABSENT
    for step in filter(None, path.removeprefix("$").replace("[", ".").replace("]", "").split(".")):
        try:
            document = document[int(step) if isinstance(document, list) else step]
        except (LookupError, TypeError, ValueError):
            return _ABSENT
    return document


def _first(record: dict[str, Any], *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _keys(document: Any) -> str:
    return f" (it has {', '.join(list(document)[:12])})" if isinstance(document, dict) and document else ""


def _calls_elsewhere(document: Any) -> str | None:
    for key, item in document.items() if isinstance(document, dict) else ():
        if item and _KEY_OF_A_CALL.fullmatch(key):
            return str(key)
        if key in ("type", "event") and isinstance(item, str) and _TYPE_OF_A_CALL.search(item):
            return item
    inner = document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    return next(filter(None, map(_calls_elsewhere, inner)), None)
