"""Reads recorded conversations from files of any known format, one at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from seatrial.core.errors import InputError
from seatrial.importers.chat_logs import is_chat_log, read_chat_log
from seatrial.importers.promptfoo.config import is_promptfoo
from seatrial.importers.recording import Notes, Recording
from seatrial.importers.records import ENVELOPES, Record, ending_of, read_records
from seatrial.importers.traces import Traces, is_trace
from seatrial.spec.loading.files import DATA_ENDINGS, TABLE_ENDINGS, shown

Format = Literal["chat log", "traces", "promptfoo"]

_RECORDS_TRIED = 10_000


def read_recordings(paths: Iterable[Path], notes: Notes | None = None) -> Iterator[Recording]:
    """Yields every conversation in the files, in bounded memory. Personal data is as it was recorded.

    What cannot be read as it was goes to `notes`. A file that cannot be read at all raises `InputError`.
    """
    notes = notes or Notes()
    traces = Traces(notes)
    name = ""
    try:
        for path in paths:
            name, kind = shown(path), format_of(path)
            if kind == "promptfoo":
                raise InputError(f"{name}: holds no recorded conversations. If it holds tests, use `seatrial import`")
            if kind == "traces":
                traces.add(name, _records(path))
            else:
                yield from read_chat_log(_records(path), notes)
        yield from traces.recordings()
    except RecursionError:
        raise InputError(f"{name}: is nested too deeply") from None


def format_of(path: Path) -> Format:
    """Tells the format of a file from the first record that has a known one."""
    name = shown(path)
    if ending_of(path) not in DATA_ENDINGS:
        raise InputError(f"{name}: cannot import this kind of file. Use one of {', '.join(DATA_ENDINGS)}")
    records = _records(path)
    first = next(records, None)
    if ending_of(path) in TABLE_ENDINGS:
        row = first[1] if first and not any(heading.startswith("__") for heading in first[1]) else None
        return "traces" if is_trace(row) else "chat log" if is_chat_log(row) else "promptfoo"
    if first is None:
        raise InputError(f"{name}: is empty")
    for _, record in islice(chain([first], records), _RECORDS_TRIED):
        if is_trace(record):
            return "traces"
        if _is_seatrials(record):
            raise InputError(f"{name}: is already in Seatrial's format. Name it in the project file as it is")
        if is_chat_log(record):
            return "chat log"
        if is_promptfoo(record):
            return "promptfoo"
    raise InputError(
        f"{name}: is not a chat log (records with `messages` or `conversations`), a trace export "
        "(OpenTelemetry, OpenInference, Langfuse or LangSmith) or a promptfoo file (`tests`, `vars` or `assert`)"
    )


def _is_seatrials(record: Any) -> bool:
    if not isinstance(record, dict) or "name" not in record:
        return False
    return "expected_outputs" in record or ("agent" in record and not is_chat_log(record))


def _records(path: Path) -> Iterator[Record]:
    try:
        for place, data in read_records(path):
            yield from _unwrapped(place, data)
    except RecursionError:
        raise InputError(f"{shown(path)}: is nested too deeply") from None


def _unwrapped(place: str, data: Any) -> list[Record]:
    """Takes the records out of an API's response, such as `{"data": [...]}`."""
    keys = [key for key in ENVELOPES if isinstance(data.get(key), list | dict)] if isinstance(data, dict) else []
    if not keys or is_trace(data) or is_chat_log(data) or is_promptfoo(data):
        return [(place, data)]
    if isinstance(inner := data[keys[0]], dict):
        return [(place, inner)]
    return [(f"{place}: record {number}", item) for number, item in enumerate(inner, 1)]
