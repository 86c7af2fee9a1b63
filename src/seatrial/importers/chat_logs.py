"""Reads chat logs: whole conversations, requests with their responses, or one message a record."""

import re
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from typing import Any

from seatrial.importers.messages import is_message, mapping
from seatrial.importers.payloads import HISTORY_KEYS, SYSTEM_KEYS, history_in, read_request, read_response
from seatrial.importers.recording import NOT_IMPORTED, CannotImportError, Notes, Recording, merged_fields
from seatrial.importers.records import CONVERSATION_KEYS, Groups, Record
from seatrial.importers.stitching import ModelCall, Stitcher

_CALL_KEYS = {"request", "response", "choices", "candidates", "output", "outputs", "completion"}
_CONTENT_KEYS = {*HISTORY_KEYS, *SYSTEM_KEYS, *_CALL_KEYS, "inputs", "tools", "functions"}
_MESSAGE_KEYS = {"role", "content", "parts", "name", "type", "tool_calls", "tool_call_id", "arguments", "from", "value"}
_OTHER_ID = re.compile(r"(?<!call)[ _-](?i:id)$|[a-z]I[dD]$")  # such as ticket_id, which may tell conversations apart
_ONE_CONVERSATION = (
    "Changed: messages with no conversation_id, session_id or thread_id are one conversation. "
    "If another field separates the conversations, give it one of these names"
)


def is_chat_log(record: Any) -> bool:
    return is_message(record) or _holds_messages(record)


def _holds_messages(record: Any) -> bool:
    if history_in(record):
        return True
    # The Responses API and Gemini take a bare question in place of a list.
    return isinstance(record, dict) and bool(mapping(record.get("response")).keys() & {"output", "candidates"})


def read_chat_log(records: Iterable[Record], notes: Notes) -> Iterator[Recording]:
    stitcher = Stitcher()
    for place, record in _with_messages_grouped(records, notes):
        note = partial(notes.add, place)
        try:
            if not _holds_messages(record):
                raise CannotImportError("it has no list of messages")
            request = read_request(record, note)
            record = record if isinstance(record, dict) else {}
            fields = {key: value for key, value in record.items() if key not in _CONTENT_KEYS}
            if model := mapping(record.get("request")).get("model"):
                fields.setdefault("model", model)
            conversation_id = id_in(record, *CONVERSATION_KEYS) or id_in(
                mapping(record.get("metadata")), *CONVERSATION_KEYS
            )
            response = _response_in(record)
            if _CALL_KEYS.isdisjoint(record) or (
                not response and [each.role for each in request.messages[-1:]] == ["assistant"]
            ):
                own_id = id_in(record, "name") or conversation_id or id_in(record, "id")
                yield Recording(place, request.messages, own_id, request.tools, fields)
            else:
                answer = read_response(response, note)
                yield from stitcher.add(
                    ModelCall(place, request.messages, answer, request.tools, conversation_id, fields=fields)
                )
        except CannotImportError as reason:
            note(f"{NOT_IMPORTED}: {reason}")
    yield from stitcher.rest()


def _response_in(record: dict[str, Any]) -> Any:
    if record.get("choices") or record.get("candidates"):
        return record
    return next((record[key] for key in ("response", "output", "outputs", "completion") if record.get(key)), None)


def id_in(record: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if isinstance(value := record.get(key), str | int) and value != "":
            return str(value)
    return None


def _with_messages_grouped(records: Iterable[Record], notes: Notes) -> Iterator[Record]:
    """Passes conversations on as they come, and makes one record of the single messages that share an id."""
    groups: Groups[Any] = Groups(list)
    for place, record in records:
        if is_message(record) and history_in(record) is None:
            groups.add(id_in(record, *CONVERSATION_KEYS) or "", [place, record])
        else:
            yield place, record
    for group in groups:
        messages = [message for _, message in group]
        left_out = _MESSAGE_KEYS | _CONTENT_KEYS
        fields = ({key: value for key, value in each.items() if key not in left_out} for each in messages)
        merged = reduce(merged_fields, fields)
        if not id_in(merged, *CONVERSATION_KEYS) and any(map(_OTHER_ID.search, merged)):
            notes.add(group[0][0], _ONE_CONVERSATION)
        yield group[0][0], merged | {"id": None, "messages": messages}
