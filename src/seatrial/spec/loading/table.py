"""Reads tests and golden rows from a table as spreadsheets and people save it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from seatrial.core.errors import InputError
from seatrial.core.formatting import clipped
from seatrial.core.names import nearest
from seatrial.spec.loading.problems import MOST_ENTRIES, TOO_MANY_ENTRIES, lines_of

SEPARATORS = ",;\t|"
ROWS_SEARCHED_FOR_HEADER = 50
# Columns that are passed over.
FOR_PEOPLE = ("note", "notes", "comment", "comments", "remark", "remarks", "id", "category", "owner", "priority")


class TableShape(Struct, frozen=True):
    """The columns that a kind of table has, and what each of its rows becomes."""

    columns: Sequence[str]
    required: Sequence[str]
    build: Callable[[dict[str, str]], Any]  # from a row's filled cells
    numbered: str | None = None  # a column that may repeat, as name_1, name_2, ...
    takes_other_columns: bool = False

    def passes_over(self, heading: str) -> bool:
        """Whether this column is there for people. One that looks like an assertion must not be dropped unseen."""
        is_other = self.takes_other_columns and heading not in (*self.columns, *_ASSERTIONS)
        return is_other or heading in FOR_PEOPLE

    def without_other_keys(self, row: Any) -> Any:
        """A row of a YAML or JSON file, without what a table would pass over."""
        if isinstance(row, dict) and row.keys() >= set(self.required):
            return {key: value for key, value in row.items() if not self.passes_over(key)}
        return row

    def column(self, heading: str) -> str | None:
        """The known column that this heading is, or is a numbered copy of."""
        if self.numbered and re.fullmatch(rf"{self.numbered}_\d{{1,4}}", heading):
            return self.numbered
        return heading if heading in self.columns else None


def _heading(cell: str) -> str:
    return "_".join(re.findall(r"[^\W\d_]+|\d+", cell.casefold()))


def table_rows(text: str, separator: str, name: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not empty, after the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}:{line}: a quote in this row is not closed where its cell ends ({error}). "
            'Inside a quoted cell, write a quote as ""'
        ) from None


def find_header(text: str, name: str, shape: TableShape) -> tuple[str, int, list[str]]:
    """The separator, line and cells of the early row that names the most columns."""
    candidates = [
        (separator, line, cells)
        for separator in SEPARATORS
        for line, cells in islice(table_rows(text, separator, name, strict=False), ROWS_SEARCHED_FOR_HEADER)
    ]

    def known(candidate: tuple[str, int, list[str]]) -> int:
        return len({heading for heading in map(_heading, candidate[2]) if shape.column(heading)})

    best = max(candidates, key=known, default=None)
    if best is None or not known(best):
        raise InputError(f"{name}:1: has no header row with the columns {', '.join(shape.required)}")
    return best


def _header_problems(cells: list[str], headings: list[str], shape: TableShape) -> Iterator[str]:
    for index, (cell, heading) in enumerate(zip(cells, headings, strict=True)):
        if shape.passes_over(heading):
            continue
        if cell and not shape.column(heading):
            yield f"unknown column {cell!r}; did you mean {nearest(heading, shape.columns)!r}?"
        elif cell and heading in headings[:index]:
            yield f"the column {cell!r} is given twice"
    for column in shape.required:
        if column not in map(shape.column, headings):
            yield f"the column {column!r} is missing; the header has {clipped(', '.join(filter(None, cells)), 200)}"


def parse_table(text: str, name: str, shape: TableShape) -> tuple[list[Any], list[int]]:
    """What each row builds, and the line that each starts on."""
    separator, header_line, header = find_header(text, name, shape)
    headings = [_heading(cell) or cell for cell in header]
    if problems := [f"{name}:{header_line}: {problem}" for problem in _header_problems(header, headings, shape)]:
        raise InputError(problems)
    items, lines = [], []
    for line, cells in table_rows(text, separator, name, strict=True):
        if line <= header_line or cells == header:
            continue
        row = {heading: cell for heading, cell in zip(headings, cells, strict=False) if heading and cell}
        if len(row) < sum(map(bool, cells)):
            problems.append(f"{name}:{line}: has a value under no column. A cell with {separator!r} in it needs quotes")
        if row := {heading: cell for heading, cell in row.items() if not shape.passes_over(heading)}:
            items.append(shape.build(row))
            lines.append(line)
        if max(len(items), len(problems)) > MOST_ENTRIES:
            raise InputError(f"{name}: {TOO_MANY_ENTRIES}")
    if problems:
        raise InputError(problems)
    return items, lines


_ONE_A_LINE = (
    "contains",
    "contains_any",
    "excludes",
    "matches",
    "never_matches",
    "never_reveals",
    "calls",
    "never_calls",
    "never_runs",
    "only_calls",
    "calls_in_order",
    "confirms_before",
)
_WHOLE_CELL = ("verbatim", "judge", "grounded", "max_turns", "max_calls", "max_cost")
_ASSERTIONS = (*_ONE_A_LINE, *_WHOLE_CELL)
_AS_THEY_ARE = ("name", "description", "pinned_version_id")


def _test(row: dict[str, str]) -> dict[str, Any]:
    turns = sorted((int(key[5:] or 0), text) for key, text in row.items() if key.startswith("user"))
    expected: dict[str, Any] = {key: row[key] for key in (*_WHOLE_CELL, "language") if key in row}
    for key in _ONE_A_LINE:
        if key in row:
            expected[key] = [value for line in row[key].split("\n") if (value := line.strip())]
    test: dict[str, Any] = {key: row[key] for key in _AS_THEY_ARE if key in row}
    if "tags" in row:
        test["tags"] = [tag for part in re.split("[\n,;]", row["tags"]) if (tag := part.strip())]
    return {**test, "conversation": [text for _, text in turns], "expected_outputs": expected}


TEST_TABLE = TableShape(
    columns=(*_AS_THEY_ARE, "tags", "user", *_ASSERTIONS, "language"),  # in a golden set, `language` is a label
    required=("name", "user"),
    build=_test,
    numbered="user",
)
GOLDEN_TABLE = TableShape(
    columns=("input", "expected_output"), required=("input", "expected_output"), build=dict, takes_other_columns=True
)
