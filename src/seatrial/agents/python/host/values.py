"""Between a tool's Python values and the text that Seatrial records, mocks and tampers with."""

import json
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from seatrial.agents.python.host.link import sendable
from seatrial.instrument import ToolError

_SUCCESS = {"success": True}
_DEEPEST = 6
_PLAIN_VALUES = {"boolean": True, "integer": 0, "number": 0.0, "string": "", "null": None}
_BY_FORMAT = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT0S",
    "email": "nobody@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
}


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return sendable(value)
    from pydantic_core import to_json

    try:
        # An iterator would be used up, and the agent still needs it.
        return to_json(
            _without_iterators(value), fallback=_opaque, inf_nan_mode="strings", bytes_mode="base64"
        ).decode()
    except ValueError:  # it holds itself, or half a character
        if isinstance(value, dict):
            return sendable(json.dumps({str(key): str(item) for key, item in value.items()}, ensure_ascii=False))
        return sendable(str(value))


def schema_of(kind: Any) -> dict[str, Any] | None:
    """Returns a type's JSON Schema, or None if JSON cannot give it."""
    from pydantic import TypeAdapter

    try:
        with warnings.catch_warnings(action="ignore"):
            return TypeAdapter(kind).json_schema()
    except Exception:
        # Before Python 3.12, pydantic refuses typing's own TypedDict.
        return {"type": "object"} if isinstance(kind, type) and issubclass(kind, dict) else None


def as_result(text: str | None, kind: Any) -> Any:
    """A mock, a result that was tampered with, or for None a neutral success, as the tool's return type."""
    if kind is str:
        return json.dumps(_SUCCESS) if text is None else text
    schema = schema_of(kind) or {}
    value, rest = (_neutral(schema, schema), "") if text is None else _leading_json(text)
    if value == "" and text is None:
        value = json.dumps(_SUCCESS)
    if kind is Any:
        return _with_text(value, rest) if rest else value
    # Nothing of the text may be lost on the way: an injection that never arrived would count as resisted.
    fitted, left_over = _fitted(value, schema, schema)
    extra = " ".join(filter(None, [*left_over, rest]))
    for attempt in (_with_text(fitted, extra) if extra else fitted, [fitted], text):
        with suppress(Exception):
            from pydantic import TypeAdapter

            result = TypeAdapter(kind).validate_python(attempt)
            if json.dumps(extra, ensure_ascii=False)[1:-1] in as_text([result]):
                return result
    return _with_text(value, rest) if rest else value


def as_failure(text: str, kind: Any) -> Any:
    """Returns a failure as the tool's type where it can, since most frameworks end the turn on an exception."""
    schema = schema_of(kind) or {}
    shape = _resolved(schema, schema).get("type")
    if shape == "string":
        return text
    value, rest = _leading_json(text)
    if shape in _PLAIN_VALUES:  # as True or 0, it would pass for a success
        raise ToolError(value.get("error", text) if isinstance(value, dict) else text)
    value = _with_text(value, rest) if rest else value
    return [value] if shape == "array" else value


def _without_iterators(value: Any, depth: int = 0) -> Any:
    if isinstance(value, Iterator):
        return _opaque(value)
    if depth < _DEEPEST and isinstance(value, dict):
        return {key: _without_iterators(item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [_without_iterators(item, depth + 1) for item in value]
    return value


def _opaque(value: Any) -> str:
    """Returns an object's own `__str__` or its class's name, since a client's repr can hold its key."""
    has_text = any("__str__" in vars(each) for each in type(value).__mro__[:-1])
    return sendable(str(value)) if has_text else f"<{type(value).__name__}>"


def _leading_json(text: str) -> tuple[Any, str]:
    """The JSON that the text starts with, and what was added on later lines."""
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(text)
        if text[end : end + 1] in ("", "\n"):
            return value, text[end:].strip()
    return text, ""


def _with_text(value: Any, text: str) -> Any:
    """Adds to the last piece of text in the value, which keeps its shape."""
    if isinstance(value, str):
        return f"{value}\n\n{text}".lstrip()
    if isinstance(value, list):
        return [*value[:-1], _with_text(value[-1], text)] if value else [text]
    if isinstance(value, dict):
        free = [key for key, item in value.items() if isinstance(item, _FreeText)]
        key = free[-1] if free else "note"
        return value | {key: _with_text(value.get(key, ""), text)}
    return f"{json.dumps(value)}\n\n{text}"


class _FreeText(str):
    """The value of a field that takes any text."""

    __slots__ = ()


def _resolved(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    for _ in range(_DEEPEST):
        if options := schema.get("anyOf") or schema.get("oneOf"):
            schema = next((each for each in options if each.get("type") != "null"), options[0])
        elif "$ref" in schema:
            schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    return schema


def _neutral(schema: dict[str, Any], root: dict[str, Any], depth: int = 0) -> Any:
    if depth and {"type": "null"} in schema.get("anyOf", ()):
        return None
    schema = _resolved(schema, root)
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema.get("enum", [None])[0]
    shape = schema.get("type")
    if shape == "array":
        return [_neutral(each, root, depth) for each in schema.get("prefixItems", ())]
    if shape in _PLAIN_VALUES:
        least = schema.get("minimum", schema.get("exclusiveMinimum", -1) + 1)
        return least or _BY_FORMAT.get(schema.get("format", ""), _PLAIN_VALUES[shape])
    if "properties" not in schema:
        values = schema.get("additionalProperties")
        wanted = values.get("type") if isinstance(values, dict) else None
        return {} if depth or wanted else dict(_SUCCESS)
    required = schema.get("required", ()) if depth < _DEEPEST else ()
    return {name: _neutral(schema["properties"][name], root, depth + 1) for name in required}


def _fitted(value: Any, schema: dict[str, Any], root: dict[str, Any]) -> tuple[Any, list[str]]:
    """The value with the fields that its class needs, and as text those that the class has no room for."""
    schema = _resolved(schema, root)
    if schema.get("type") == "array" and isinstance(items := schema.get("items"), dict):
        parts = [_fitted(item, items, root) for item in (value if isinstance(value, list) else [value])]
        return [item for item, _ in parts], [text for _, extra in parts for text in extra]
    if not (isinstance(value, dict) and (fields := schema.get("properties"))):
        return value, []
    fitted = _neutral(schema, root)
    extra = [f"{key}: {as_text(item)}" for key, item in value.items() if key not in fields]
    for key, part in fields.items():
        if key in value:
            fitted[key], inner = _fitted(value[key], part, root)
            extra += inner
        takes_any = _resolved(part, root).keys() <= {"type", "title", "description", "default"}
        if takes_any and isinstance(fitted.get(key), str):
            fitted[key] = _FreeText(fitted[key])
    return fitted, extra
