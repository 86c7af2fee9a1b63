"""JSON to plain data, with every number as it was typed."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from seatrial.core.errors import InputError
from seatrial.core.fields import Bare
from seatrial.spec.loading.problems import MOST_ENTRIES, lines_of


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


_SLIPS = {
    **dict.fromkeys("/#", "remove the comment, since JSON has none"),
    **dict.fromkeys("'“”", 'put text in straight double quotes (")'),
    "`": "remove the ``` lines around it",
}
_DECODER = json.JSONDecoder(parse_int=Bare, parse_float=Bare, parse_constant=_no_constant, object_pairs_hook=_object)


def _cause(error: json.JSONDecodeError) -> str:
    """Names a common slip, for which the decoder would only say what it expected."""
    found = error.doc[error.pos : error.pos + 1]
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return f"remove the comma before {found}"
    if error.msg.startswith("Unterminated"):
        return "a string has no closing quote, so the text may be cut off"
    return _SLIPS.get(found, error.msg.removesuffix(" at"))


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
        raise InputError(f"{name}:{first_line + error.lineno - 1}: is not valid JSON: {_cause(error)}") from None
    except ValueError as error:
        raise InputError(f"{name}:{first_line}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}:{first_line}: is nested too deeply") from None


def has_too_many_entries(text: str | msgspec.Raw, depth: int = 2) -> bool:
    """Whether an outer list is past the limit. Counting takes a twentieth of what parsing does."""
    with suppress(msgspec.DecodeError, RecursionError):  # `parse_json` explains these
        outline = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
        if isinstance(outline, list):
            return len(outline) > MOST_ENTRIES
        large = (value for value in outline.values() if len(value) > MOST_ENTRIES)
        return depth > 0 and any(has_too_many_entries(value, depth - 1) for value in large)
    return False


def parse_json_lines(text: str, name: str) -> tuple[list[Any], list[int]]:
    """The values, and the line of each."""
    values, lines, problems = [], list[int](), []
    for number, line in enumerate(lines_of(text), 1):
        if line.strip() in ("[", "{") and not lines:
            raise InputError(f"{name}:{number}: needs one whole value on each line. For plain JSON, name it .json")
        if line.strip():
            try:
                values.append(parse_json(line.removesuffix("\n"), name, number))
                lines.append(number)
            except InputError as error:
                problems += error.problems
    if problems:
        raise InputError(problems)
    return values, lines
