"""The columns of a table of tests, and of a golden set."""

from typing import Any

from seatrial.spec.loading.table import TableShape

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
)
_WHOLE_CELL = ("verbatim", "judge")
_AS_THEY_ARE = ("name", "description", "pinned_version_id")


def _test(row: dict[str, str]) -> dict[str, Any]:
    turns = sorted((int(key[5:] or 0), text) for key, text in row.items() if key.startswith("user"))
    expected: dict[str, Any] = {key: row[key] for key in _WHOLE_CELL if key in row}
    for key in _ONE_A_LINE:
        if key in row:
            expected[key] = [value for line in row[key].split("\n") if (value := line.strip())]
    test = {key: row[key] for key in _AS_THEY_ARE if key in row}
    return {**test, "conversation": [text for _, text in turns], "expected_outputs": expected}


TEST_TABLE = TableShape(
    columns=(*_AS_THEY_ARE, "user", *_ONE_A_LINE, *_WHOLE_CELL),
    required=("name", "user"),
    build=_test,
    numbered="user",
)
GOLDEN_TABLE = TableShape(columns=("input", "expected_output"), required=("input", "expected_output"), build=dict)
