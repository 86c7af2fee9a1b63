"""Reads a file by the format that its name gives."""

import os
import stat
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.errors import InputError
from seatrial.spec.loading.json_text import has_too_many_entries, parse_json, parse_json_lines
from seatrial.spec.loading.problems import MOST_ENTRIES, TOO_MANY_ENTRIES, Location, lines_of
from seatrial.spec.loading.table import TableShape, parse_table
from seatrial.spec.loading.yaml_text import compose, line_in, parse_yaml

LARGEST_FILE_MB = 200

YAML_ENDINGS = (".yaml", ".yml")
LINES_ENDINGS = (".jsonl", ".ndjson")
TABLE_ENDINGS = (".csv", ".tsv")
DATA_ENDINGS = (*YAML_ENDINGS, ".json", *LINES_ENDINGS, *TABLE_ENDINGS)

_ONLY_FOLDER: ContextVar[Path | None] = ContextVar("only_folder", default=None)


class Document(Struct, frozen=True):
    """A file's data, with the way back from any value to its line."""

    name: str
    data: Any
    line_of: Callable[[Location], int | None]  # of the value, or else of the nearest one around it
    slips: Sequence[str] = ()  # where the file is valid, and does not say what was meant

    def place(self, location: Location) -> str:
        line = self.line_of(location)
        return f"{self.name}:{line}" if line else self.name


def shown(path: Path) -> str:
    """The path as the user would type it from here."""
    absolute = Path(os.path.normpath(path.absolute()))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)


def confine_to(folder: Path) -> None:
    """From now on no file outside this folder is read, whatever a file in it names."""
    _ONLY_FOLDER.set(folder)


def is_off_limits(path: Path) -> bool:
    folder = _ONLY_FOLDER.get()
    return folder is not None and (".." in path.parts or not path.absolute().is_relative_to(folder))


def read_text(path: Path) -> str:
    if is_off_limits(path):
        raise InputError(f"{path.name}: is not among the files that were uploaded")
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{shown(path)}: is not a file")
        if status.st_size > LARGEST_FILE_MB << 20:
            raise InputError(f"{shown(path)}: is larger than the limit of {LARGEST_FILE_MB} MB")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f'{shown(path)}:{line}: is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8")'
        ) from None
    except OSError as error:
        raise InputError(f"{shown(path)}: {error.strerror}") from None


def read_document(path: Path, table: TableShape | None = None) -> Document:
    """Reads YAML, JSON or JSON Lines, and with `table` CSV too."""
    name, ending = shown(path), path.suffix.lower()
    endings = [each for each in DATA_ENDINGS if table or each not in TABLE_ENDINGS]
    if ending not in endings:
        raise InputError(f"{name}: cannot read this kind of file. Use one of {', '.join(endings)}")
    text = read_text(path)
    if ending in YAML_ENDINGS:
        slips: list[str] = []
        return _nested(name, parse_yaml(text, name, slips), text, slips)
    if _is_too_long(text, ending):
        raise InputError(f"{name}: {TOO_MANY_ENTRIES}")
    if ending == ".json":
        # JSON is placed by reading it as YAML, which has no surrogate escapes.
        return _nested(name, parse_json(text, name), text.replace("\\u", "\\_"))
    items, lines = parse_table(text, name, table) if table and ending in TABLE_ENDINGS else parse_json_lines(text, name)

    def line_of(location: Location) -> int | None:
        return lines[location[0]] if location and isinstance(location[0], int) else None

    return Document(name, items, line_of)


def _is_too_long(text: str, ending: str) -> bool:
    if ending in LINES_ENDINGS:
        return any(islice((line for line in lines_of(text) if line.strip()), MOST_ENTRIES, None))
    return ending == ".json" and has_too_many_entries(text)


def _nested(name: str, data: object, yaml_text: str, slips: Sequence[str] = ()) -> Document:
    nodes = cache(lambda: compose(yaml_text))
    return Document(name, data, lambda location: line_in(nodes(), location), slips)
