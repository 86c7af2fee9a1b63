"""Reads the records of a file one at a time, so that its size does not matter."""

import csv
import gzip
import json
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any, Generic, TextIO, TypeVar

import msgspec

from seatrial.core.errors import InputError
from seatrial.core.fields import json_value
from seatrial.spec.loading.files import LARGEST_FILE_MB, TABLE_ENDINGS, YAML_ENDINGS, read_document, read_text, shown
from seatrial.spec.loading.json_text import parse_json
from seatrial.spec.loading.table import TableShape, find_header

Record = tuple[str, Any]  # its place, and its data
T = TypeVar("T")

CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id", "conversationId", "sessionId", "threadId")
ENVELOPES = ("data", "conversations", "logs", "records", "traces", "trace", "result", "runs", "observations", "items")

_LARGEST_RECORD = LARGEST_FILE_MB << 20
_CHUNK = 4 << 20
_LIST_START = re.compile(rf'\s*(\{{\s*"(?:{"|".join(ENVELOPES)})"\s*:\s*)?\[\s*')
_AFTER_ITEM = re.compile(r"\s*(?:,\s*(?=\S)|(?P<end>\]))")
_AFTER_OBJECT = re.compile(r"\s*(?=\{)")
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_TOO_LARGE = f"is larger than the limit of {LARGEST_FILE_MB} MB for one record"

_HEAD_OF_TABLE = 64 << 10  # characters in which its header is looked for
_LOG_TABLE = TableShape(
    columns=(
        *("id", "conversation_id", "session_id", "thread_id"),
        *("messages", "conversations", "request", "response"),
        *("role", "content", "tool_calls", "tool_call_id"),
    ),
    required=(),
    build=dict,
)
_LOG_COLUMNS = {column.replace("_", ""): column for column in _LOG_TABLE.columns}


def ending_of(path: Path) -> str:
    """Returns the ending that tells the format, which is the one before `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_records(path: Path) -> Iterator[Record]:
    """Yields each line of JSON Lines, each row of a table, each item of a list, or the one object in the file."""
    name, ending = shown(path), ending_of(path)
    if ending in YAML_ENDINGS:
        yield from _items(name, json_value(read_document(path).data))
        return
    if not path.is_file():
        read_text(path)  # raises the error that says why
    try:
        with _opened(path) as file:
            head = file.read(_CHUNK)
            file.seek(0)
            if ending in TABLE_ENDINGS:
                yield from _rows(file, name, *_header_place(head[:_HEAD_OF_TABLE], name))
            elif _is_lines(head.lstrip(), ending):
                yield from _lines(file, name)
            elif len(head) == _CHUNK and (start := _LIST_START.match(head)):
                yield from _values(file, name, start.end(), _AFTER_ITEM)
            elif head.startswith("{") and "\n}\n{" in head:  # as OpenTelemetry's console exporter prints spans
                yield from _values(file, name, 0, _AFTER_OBJECT)
            elif len(text := file.read(_LARGEST_RECORD)) < _LARGEST_RECORD:
                yield from _items(name, _decoded(text, name))
            else:
                raise InputError(f"{name}: {_TOO_LARGE}")
    except UnicodeDecodeError:
        raise InputError(f"{name}:{_undecodable_line(path)}: is not UTF-8 text. Save it as UTF-8") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _opened(path: Path, errors: str = "strict") -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", errors=errors)
    return path.open(encoding="utf-8-sig", errors=errors)


def _header_place(head: str, name: str) -> tuple[str, int]:
    """A table's separator, and the number of lines above its header."""
    with suppress(InputError):
        separator, line, cells = find_header(head, name, _LOG_TABLE)
        # One such cell may be data, such as a span that is named "response".
        if len(set(map(_log_column, cells)) & set(_LOG_TABLE.columns)) > 1:
            return separator, line - 1
    return max(",;\t", key=head.partition("\n")[0].count), 0


def _log_column(heading: str) -> str:
    """The field that a heading such as `Conversation ID` stands for. Other headings stay as they are."""
    if (heading := heading.strip()) in CONVERSATION_KEYS:  # traces have `sessionId` under that name
        return heading
    return _LOG_COLUMNS.get(re.sub(r"[\s_-]", "", heading.casefold()), heading)


def _rows(file: TextIO, name: str, separator: str, above: int) -> Iterator[Record]:
    csv.field_size_limit(_LARGEST_RECORD)
    rows = csv.DictReader(islice(file, above, None), delimiter=separator, restkey="", restval="", skipinitialspace=True)
    rows.fieldnames = [_log_column(heading) for heading in rows.fieldnames or ()]
    return ((f"{name}:{above + rows.line_num}", row) for row in rows if any(row.values()))


def _is_lines(head: str, ending: str) -> bool:
    """Whether the file has one record a line. The OpenTelemetry Collector writes that to a file named .json."""
    first, _, rest = head.partition("\n")
    if ending != ".json":
        return first.strip() not in ("[", "{")
    try:
        return not head or bool(rest.strip() and msgspec.json.decode(first, type=msgspec.Raw))
    except (msgspec.DecodeError, RecursionError):
        return False


def _undecodable_line(path: Path) -> int:
    with _opened(path, errors="surrogateescape") as file:
        return next((number for number, line in enumerate(file, 1) if re.search("[\udc80-\udcff]", line)), 1)


def _decoded(text: str, name: str, line: int = 1) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        # Programs write NaN, and cut text in the middle of an emoji. Neither is a reason to refuse a log.
        lenient = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
        return msgspec.json.decode(_HALF_A_PAIR.sub("\ufffd", lenient))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return json_value(parse_json(text, name, line))  # says what is wrong


def _items(name: str, data: Any) -> Iterator[Record]:
    if isinstance(data, list):
        yield from ((f"{name}: record {number}", item) for number, item in enumerate(data, 1))
    elif data is not None:
        yield name, data


def _lines(file: TextIO, name: str) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: file.readline(_LARGEST_RECORD), ""), 1):
        if len(line) == _LARGEST_RECORD:
            raise InputError(f"{name}:{number}: {_TOO_LARGE}")
        if not line.isspace():
            yield f"{name}:{number}", _decoded(line.removesuffix("\n"), name, number)


def _values(file: TextIO, name: str, start: int, separator: re.Pattern[str]) -> Iterator[Record]:
    """Yields JSON values that follow one another, as in a list that may not fit in memory."""
    file.read(start)
    text, at, decoder = "", 0, json.JSONDecoder(parse_constant=lambda _: None)
    for number in count(1):
        place, after = f"{name}: record {number}", None
        while True:
            try:
                item, end = decoder.raw_decode(text, at)
                if after := separator.match(text, end):
                    break
                problem = "Expecting ',' or ']' after it" if text[end:].strip() or separator is _AFTER_ITEM else ""
            except json.JSONDecodeError as error:
                problem = error.msg
            if len(text) - at > _LARGEST_RECORD or not (more := file.read(max(_CHUNK, len(text) - at))):
                if problem:
                    raise InputError(f"{place}: is not valid JSON: {problem}")
                break
            text, at = text[at:] + more, 0
        # Read again where it may hold half of a surrogate pair, which the standard decoder lets through.
        yield place, _decoded(text[at:end], place) if text.find("\\ud", at, end) >= 0 else item
        if after is None or after.lastgroup == "end":
            return
        at = after.end()


class Groups(Generic[T]):
    """Collects values by key in a temporary file, for records that belong together and lie far apart."""

    def __init__(self, kind: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(kind)
        self._database: sqlite3.Connection | None = None

    def add(self, key: str, value: T, time: float | None = 0) -> None:
        if self._database is None:
            self._database = sqlite3.connect("", check_same_thread=False)
            self._database.executescript(
                "CREATE TABLE kept (key, time, value); CREATE INDEX by_key ON kept (key, time)"
            )
        self._database.execute("INSERT INTO kept VALUES (?, ?, ?)", (key, time, msgspec.json.encode(value)))

    def __iter__(self) -> Iterator[list[T]]:
        """Yields each group once, the earliest first, with its values in the order of their times."""
        if self._database is None:
            return
        with closing(self._database) as database:
            for (key,) in database.execute("SELECT key FROM kept GROUP BY key ORDER BY min(time), min(rowid)"):
                rows = database.execute("SELECT value FROM kept WHERE key = ? ORDER BY time, rowid", (key,))
                yield [self._decoder.decode(value) for (value,) in rows]
