"""Checks a request's size, and makes a model of its data. A large request is told only each list's first mistake."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator

from seatrial.core.errors import InputError
from seatrial.core.patterns import PATTERN_KEYS, cost_to_compile
from seatrial.service.hosted.errors import TooLargeError
from seatrial.spec.loading import problems

M = TypeVar("M", bound=BaseModel)

DEEPEST = 64
MOST_VALUES = 1_000_000
MOST_KEYS = 20_000
MOST_PATTERN_TEXT = 2_000_000
# Up to these, to validate a body takes a moment.
LIGHT_VALUES = 10_000
LIGHT_PATTERN_TEXT = 10_000

_NOT_SCHEMAS = ("default", "metadata", "serialization")


def validate(model: type[M], data: Any) -> M:
    if not _has_many_values(data):
        return problems.validate(model, data)
    try:
        valid: M = _stopping_early(model).validate_python(data)
    except ValidationError as error:
        raise InputError(problems.describe(error, model)) from None
    return valid


@cache
def _stopping_early(model: type[BaseModel]) -> SchemaValidator:
    model.model_rebuild()
    # Without the last argument, each model inside would keep the validator that it already has.
    return SchemaValidator(_with_fail_fast(model.__pydantic_core_schema__), None, False)


def _with_fail_fast(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_fail_fast(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: value if key in _NOT_SCHEMAS else _with_fail_fast(value) for key, value in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in ("list", "tuple", "dict") else copy


def check_size(data: Any, limit_mb: float) -> bool:
    """Raises for data that is past a limit, as YAML's aliases can make it. Returns whether it is heavy work."""
    values, characters, patterns = 0, 0, set[str]()
    for level in _levels(data):
        values += len(level)
        for value in level:
            if isinstance(value, str):
                characters += len(value)
            elif isinstance(value, dict) and value:
                if len(value) > MOST_KEYS:
                    raise TooLargeError(f"A mapping in the body has more than the limit of {MOST_KEYS:,} keys.")
                characters += sum(map(len, value))
                for key in PATTERN_KEYS.intersection(value):
                    patterns.update(_texts(value[key]))
    if characters > limit_mb * (1 << 20):
        raise TooLargeError(f"Written out, the body is larger than this server's limit of {limit_mb:g} MB.")
    if (pattern_text := sum(map(cost_to_compile, patterns))) > MOST_PATTERN_TEXT:
        raise TooLargeError(
            f"Written out, the body's regular expressions are past the limit of {MOST_PATTERN_TEXT:,} characters."
        )
    return values > LIGHT_VALUES or pattern_text > LIGHT_PATTERN_TEXT


def _has_many_values(data: Any) -> bool:
    values = 0
    return any((values := values + len(level)) > LIGHT_VALUES for level in _levels(data))


def _levels(data: Any) -> Iterator[list[Any]]:
    level, room = [data], MOST_VALUES
    for _ in range(DEEPEST + 1):
        yield level
        inside: list[Any] = []
        for value in level:
            if value and isinstance(value, (dict, list)):
                inside += value.values() if isinstance(value, dict) else value
                if len(inside) > room:
                    raise TooLargeError(f"Written out, the body has more than the limit of {MOST_VALUES:,} values.")
        if not (level := inside):
            return
        room -= len(inside)
    raise InputError(f"body: is nested more than the limit of {DEEPEST} levels deep")


def _texts(given: Any) -> list[str]:
    return [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, str)]
