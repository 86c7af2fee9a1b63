"""promptfoo's tests as a table: a column for each variable, and special ones that start with two underscores."""

import re
from typing import Any

from seatrial.core.errors import InputError
from seatrial.spec.loading.table import TableShape, find_header, table_rows

_SPECIAL = TableShape(columns=("expected", "description"), required=("__expected",), build=dict, numbered="expected")
_TYPED = re.compile(r"((?:not-)?(?:trajectory:)?[a-z][a-z0-9-]*)(\([\d.]+\))?(?::(.*))?", re.DOTALL)
_OLD_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric", "file": "javascript"}
# A cell that starts with no type's name is the exact reply, as "Note: closed" or "yes" would be.
_TYPES = re.compile(
    r"(not-)?(i?contains(-.+)?|equals|regex|starts-with|is-.+|javascript|python|ruby|webhook|similar|classifier|cost"
    r"|latency|levenshtein|perplexity(-score)?|rouge-.|bleu|gleu|meteor|llm-rubric|g-eval|factuality|moderation|pi"
    r"|model-graded-.+|answer-relevance|context-.+|conversation-relevance|guardrails|finish-reason|select-best"
    r"|max-score|word-count|tool-call-f1|search-rubric|trace-.+|trajectory:.+|skill-used|agent-rubric|similar-.+|assert-set)"
)


def read_table(text: str, name: str, *, standalone: bool) -> list[tuple[str, dict[str, Any]]]:
    """Returns each row as a test, with its place. A table that a config names may hold variables alone."""
    if standalone and "__" not in text:
        raise InputError(
            f"{name}:1: has no rows of a chat log (columns role and content, or messages), "
            "and has no column __expected for promptfoo tests"
        )
    if standalone or "__expected" in text.lower():
        separator, header_line, header = find_header(text, name, _SPECIAL)
    else:
        separator = "\t" if name.lower().endswith(".tsv") else ","
        header_line, header = next(table_rows(text, separator, name, strict=True), (0, []))
    if standalone and not any(heading.startswith("__") for heading in header):
        raise InputError(f"{name}:{header_line}: has no column __expected, so it is not a table of promptfoo tests")
    tests = []
    for line, cells in table_rows(text, separator, name, strict=True):
        if line <= header_line or cells == header:
            continue
        row = [(heading, cell) for heading, cell in zip(header, cells + [""] * len(header), strict=False) if heading]
        if sum(bool(cell) for _, cell in row) < sum(map(bool, cells)):
            raise InputError(
                f"{name}:{line}: has a value under no column. A cell with {separator!r} in it needs quotes"
            )
        tests.append((f"{name}:{line}", _test(row)))
    return tests


def _test(row: list[tuple[str, str]]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for heading, cell in row:
        special = heading[2:].lower()
        if not heading.startswith("__"):
            test["vars"][heading] = cell
        elif not cell:
            continue
        elif special.startswith("expected"):
            test["assert"].append(_assertion(cell))
        elif special.startswith("metadata:"):
            test["metadata"][heading.partition(":")[2]] = cell
        elif special in ("prefix", "suffix"):
            # Cells are trimmed, and these would run into the prompt.
            test["options"][special] = f"{cell} " if special == "prefix" else f" {cell}"
        else:
            test[special if special in ("description", "threshold") else heading] = cell
    return test


def _assertion(cell: str) -> dict[str, Any]:
    match = _TYPED.fullmatch(cell)
    if not match or not _TYPES.fullmatch(kind := _OLD_NAMES.get(match[1], match[1]) if match[3] else match[1]):
        return {"type": "equals", "value": cell}
    return {"type": kind, "value": (match[3] or "").strip()} | ({"threshold": match[2][1:-1]} if match[2] else {})
