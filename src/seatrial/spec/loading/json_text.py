"""JSON to plain data, with every number as it was typed."""

import json
from typing import Any

from seatrial.core.errors import InputError
from seatrial.spec.base import Bare


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} is given twice")
            seen.add(key)
    return mapping


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")


_DECODER = json.JSONDecoder(parse_int=Bare, parse_float=Bare, parse_constant=_no_constant, object_pairs_hook=_object)


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    try:
        data = _DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(data, ensure_ascii=False).encode()
        return data
    except UnicodeEncodeError:
        raise InputError(
            f"{name}:{first_line}: has half of a surrogate pair (\\ud800 to \\udfff), which is not text"
        ) from None
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{first_line + error.lineno - 1}: is not valid JSON: {error.msg}") from None
    except ValueError as error:
        raise InputError(f"{name}:{first_line}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}:{first_line}: is nested too deeply") from None


def parse_json_lines(text: str, name: str) -> tuple[list[Any], list[int]]:
    """The values, and the line of each."""
    values, lines, problems = [], [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                values.append(parse_json(line, name, number))
                lines.append(number)
            except InputError as error:
                problems += error.problems
    if problems:
        raise InputError(problems)
    return values, lines
