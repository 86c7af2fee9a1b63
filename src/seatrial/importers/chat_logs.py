"""Logs in OpenAI's formats: whole conversations, requests with their responses, or one message a record."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from seatrial.core.transcript import Message
from seatrial.importers.messages import Note, Recording, as_text, is_message, listed, read_messages, tool_names
from seatrial.importers.notes import NOT_IMPORTED, CannotImportError, Notes
from seatrial.importers.stitching import ModelCall, stitched

_HISTORY_KEYS = ("messages", "conversation", "history", "traj", "input")
_CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id")


def is_chat_log(record: Any) -> bool:
    return is_message(record) or _history(record) is not None


def read_chat_log(records: Sequence[tuple[str, Any]], notes: Notes) -> list[Recording]:
    if all(is_message(record) for _, record in records):
        records = _grouped(records)
    whole, calls = [], []
    for place, record in records:
        note = partial(notes.add, place)
        try:
            if (history := _history(record)) is None:
                raise CannotImportError("it has no list of messages")
            sent = read_messages(history, note)
            record = record if isinstance(record, dict) else {}
            request = _inside(record, "request", "body")
            tools = tool_names(request.get("tools") or request.get("functions"))
            if record.keys() & {"request", "response", "choices", "output"}:
                calls.append(ModelCall(place, sent, _answer(record, note), tools, _id(record, _CONVERSATION_KEYS)))
            else:
                whole.append(Recording(place, sent, _id(record, ("name", *_CONVERSATION_KEYS, "id")), tools))
        except CannotImportError as reason:
            note(f"{NOT_IMPORTED}: {reason}")
    return whole + stitched(calls)


def _inside(record: dict[str, Any], *wrappers: str) -> dict[str, Any]:
    for key in wrappers:
        if isinstance(record.get(key), dict):
            record = record[key]
    return record


def _history(record: Any) -> list[Any] | None:
    if isinstance(record, dict):
        request = _inside(record, "request", "body")
        if isinstance(request.get("input"), str) and isinstance(_inside(record, "response").get("output"), list):
            return [{"role": "user", "content": request["input"]}]
        candidates = [listed(request.get(key)) for key in _HISTORY_KEYS]
    else:
        candidates = [record] if isinstance(record, list) else []
    return next((each for each in candidates if any(map(is_message, each))), None)


def _answer(record: dict[str, Any], note: Note) -> list[Message]:
    response = _inside(record, "response", "body")
    if choices := listed(response.get("choices")):
        answer = choices[0].get("message") if isinstance(choices[0], dict) else None
    else:
        answer = response if is_message(response) else response.get("output", response.get("response"))
    if isinstance(answer, str):
        return [Message("assistant", answer)]
    return read_messages({"role": "assistant"} | answer if isinstance(answer, dict) else answer, note)


def _id(record: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((as_text(record[key]) for key in keys if isinstance(record.get(key), str | int)), None)


def _grouped(messages: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    conversations: dict[str | None, tuple[str, Any]] = {}
    for place, message in messages:
        key = _id(message, _CONVERSATION_KEYS)
        conversations.setdefault(key, (place, {"id": key, "messages": []}))[1]["messages"].append(message)
    return list(conversations.values())
