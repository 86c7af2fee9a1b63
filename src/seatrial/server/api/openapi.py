"""The OpenAPI document. Routes read their bodies themselves, so each names its model with `request_body`."""

from pkgutil import resolve_name
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from seatrial.service.hosted.errors import Failure
from seatrial.spec.agent import AgentVersion

PREFIX = "/api/v1"

_MODEL = "x-model"
_SCHEMAS = "#/components/schemas/"
_INPUT = "Input"

ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": meaning}
    for status, meaning in {
        400: "Bad input, or a run that could not be carried out.",
        401: "No key, or one that is unknown or revoked.",
        403: "The key's role or scopes do not allow it.",
        404: "No such thing.",
        409: "What the request relied on has changed meanwhile.",
        413: "The body is too large.",
        429: "Too many runs. See Retry-After.",
        503: "The store cannot be reached.",
    }.items()
}


def request_body(model: type[BaseModel]) -> dict[str, Any]:
    """Describes a route's body, for its `openapi_extra`."""
    content = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}{model.__name__}{_INPUT}"}}}
    required = any(field.is_required() for field in model.model_fields.values())
    return {_MODEL: f"{model.__module__}:{model.__name__}", "requestBody": {"required": required, "content": content}}


def openapi_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    schemas = document["components"]["schemas"]
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    for operation in operations:
        # FastAPI's own 422 is never sent: bad input is 400, and 422 means that the gate refused.
        if "HTTPValidationError" in str(operation["responses"].get("422")):
            del operation["responses"]["422"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    models = {resolve_name(each.pop(_MODEL)) for each in operations if _MODEL in each} | {AgentVersion}
    wanted: list[Any] = [(model, "validation") for model in models]
    inputs = models_json_schema(wanted, ref_template=f"{_SCHEMAS}{{model}}{_INPUT}")[1]["$defs"]
    schemas |= {f"{name}{_INPUT}": schema for name, schema in inputs.items()}
    for flat in ("Agent", "Version"):
        schemas[flat]["properties"] |= inputs[AgentVersion.__name__]["properties"]
    return document
