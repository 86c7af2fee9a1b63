"""Tells from its content what kind of file is being imported."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from seatrial.core.errors import InputError
from seatrial.importers.chat_logs import is_chat_log
from seatrial.importers.promptfoo.config import is_promptfoo
from seatrial.importers.spans import is_trace
from seatrial.spec.base import json_value
from seatrial.spec.loading.files import DATA_ENDINGS, TABLE_ENDINGS, read_document, read_text, shown
from seatrial.spec.loading.json_text import parse_json_lines

Format = Literal["chat log", "traces", "promptfoo"]

_ENVELOPES = ("data", "conversations", "logs", "records", "traces", "trace", "result")


@dataclass
class Source:
    format: Format
    records: list[tuple[str, Any]]  # each with its place


def read_source(path: Path) -> Source:
    name = shown(path)
    if path.suffix.lower() not in DATA_ENDINGS:
        raise InputError(f"{name}: cannot import this kind of file. Use one of {', '.join(DATA_ENDINGS)}")
    if path.suffix.lower() in TABLE_ENDINGS:
        return Source("promptfoo", [])
    try:
        records = [(place, json_value(record)) for place, record in _records(path)]
    except RecursionError:
        raise InputError(f"{name}: is nested too deeply") from None
    if not records:
        raise InputError(f"{name}: is empty")
    for _, record in records:
        if is_trace(record):
            return Source("traces", records)
        if isinstance(record, dict) and record.keys() & {"expected_outputs", "agent"} and "name" in record:
            raise InputError(f"{name}: is a file of Seatrial's own. Name it in the project file as it is")
        if is_promptfoo(record):
            return Source("promptfoo", [])
        if is_chat_log(record):
            return Source("chat log", records)
    raise InputError(
        f"{name}: is no chat log (records with `messages`), no trace export (OTLP or Jaeger JSON) "
        "and no promptfoo file (`tests`, `vars` or `assert`)"
    )


def _records(path: Path) -> list[tuple[str, Any]]:
    name = shown(path)
    try:
        document = read_document(path)
    except InputError as error:
        # The OpenTelemetry Collector writes one export a line to a file named .json.
        if path.suffix.lower() != ".json" or not str(error).endswith("Extra data"):
            raise
        values, lines = parse_json_lines(read_text(path), name)
        return [each for value, line in zip(values, lines, strict=True) for each in _unwrapped(value, f"{name}:{line}")]
    data = document.data
    if not isinstance(data, list):
        return [] if data is None else _unwrapped(data, name)
    by_line = path.suffix.lower() != ".json"
    return [
        each
        for index, item in enumerate(data)
        for each in _unwrapped(item, document.place((index,)) if by_line else f"{name}: record {index + 1}")
    ]


def _unwrapped(data: Any, place: str) -> list[tuple[str, Any]]:
    if isinstance(data, dict) and not (is_trace(data) or is_chat_log(data) or is_promptfoo(data)):
        for key in _ENVELOPES:
            if isinstance(inner := data.get(key), list):
                return [(f"{place}: record {number}", item) for number, item in enumerate(inner, 1)]
            if isinstance(inner, dict):
                return [(place, inner)]
    return [(place, data)]
