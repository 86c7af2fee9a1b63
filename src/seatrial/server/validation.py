"""A request's data as a model. In a large one, only the first mistake of each list is looked for."""

from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator

from seatrial.core.errors import InputError
from seatrial.server.bodies import has_many_values
from seatrial.spec.loading import problems

M = TypeVar("M", bound=BaseModel)

_NOT_SCHEMAS = ("default", "metadata", "serialization")


def validate(model: type[M], data: Any) -> M:
    if not has_many_values(data):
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
