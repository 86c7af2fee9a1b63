"""Mistakes in input, in the user's terms: the place, the cause and the nearest valid name."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, get_args

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seatrial.core.errors import MOST_PROBLEMS_SHOWN, InputError
from seatrial.core.names import CLOSELY, nearest, resembling
from seatrial.spec.regression import MOST_TESTS

M = TypeVar("M", bound=BaseModel)
Location = tuple[str | int, ...]

# No list of a project is longer, so a reader stops there rather than read the rest of a huge file.
MOST_ENTRIES = MOST_TESTS
TOO_MANY_ENTRIES = f"has more than the limit of {MOST_ENTRIES:,} entries"

_MAPPING = "must be a mapping of keys to values"
_WORDING = {
    "missing": "is required",
    "model_type": _MAPPING,
    "model_attributes_type": _MAPPING,
    "dict_type": _MAPPING,
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "string_type": "must be text; put it in quotes",
}


def lines_of(text: str) -> Iterator[str]:
    """Yields the lines with their ends. `io.StringIO` would first copy the text at four bytes a character."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def dotted(location: Location) -> str:
    """The location as users write it: `tests[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys(models: Iterable[type[BaseModel]]) -> dict[str, Any]:
    """Each key that these models take, with its annotation."""
    keys: dict[str, Any] = {}
    for model in models:
        for name, field in model.model_fields.items():
            alias = field.validation_alias
            for key in alias.choices if isinstance(alias, AliasChoices) else [alias or name]:
                keys[str(key)] = field.annotation
    return keys


def _unknown_key(model: type[BaseModel], location: Location) -> str:
    keys = _keys([model])
    for step in location[:-1]:
        if step in keys:
            keys = _keys(_models_in(keys[str(step)]))
    key = str(location[-1])
    if key in keys:
        return "is given twice, under two names that mean the same. Keep one"
    for outer, annotation in keys.items():
        if key in _keys(_models_in(annotation)) and not resembling(key, keys, CLOSELY):
            return f"unknown key here; did you mean to put it under {outer!r}?"
    return f"unknown key; did you mean {nearest(key, keys)!r}?" if keys else "unknown key"


def _cause(model: type[BaseModel], error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        return _unknown_key(model, error["loc"])
    if error["type"] == "too_long":
        return f"has more than the limit of {error['ctx']['max_length']:,} entries"
    if error["type"] == "too_short" and not error["input"]:
        return "must not be empty"
    if error["input"] is None and error["type"].endswith("_type"):
        return "has no value"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    return _WORDING.get(error["type"], message)


def describe(error: ValidationError, model: type[BaseModel], place: Callable[[Location], str] = dotted) -> list[str]:
    """One message for each mistake, which starts with its place."""
    details = error.errors(include_url=False)
    # A list whose entries are wrong is also called too short, which says nothing new.
    inner = {each["loc"][:length] for each in details for length in range(len(each["loc"]))}
    details = [each for each in details if each["type"] != "too_short" or each["loc"] not in inner]
    described = [
        f"{where}: {_cause(model, each)}" if (where := place(each["loc"])) else _cause(model, each)
        for each in details[: 10 * MOST_PROBLEMS_SHOWN]
    ]
    return described + [f"{dotted(each['loc'])}: {each['msg']}" for each in details[len(described) :]]


def validate(model: type[M], data: Any, place: Callable[[Location], str] = dotted) -> M:
    """The data as this model, or one `InputError` with every mistake in it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(describe(error, model, place)) from None
