"""JSON Schemas for editors, generated from the models that check the files."""

from typing import Any

from pydantic import TypeAdapter

from seatrial.spec.project import ProjectFile, ToolFile
from seatrial.spec.regression import RegressionTest

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_PATH = {"type": "string", "description": "A file, a folder or a glob, relative to the project file."}


def _inline_or_files(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [_PATH, {"type": "array", "items": {"anyOf": [_PATH, item]}}]}


def project_schema() -> dict[str, Any]:
    """The models describe a project with its files read in, so the places that can name files are widened."""
    schema = ProjectFile.model_json_schema()
    parts, top = schema["$defs"], schema["properties"]
    probes, tools = parts["RedTeamSettings"]["properties"], parts["AgentSection"]["properties"]["tools"]
    top["tests"] = _inline_or_files(top["tests"]["items"])
    top["golden_sets"] = {"type": "object", "additionalProperties": _inline_or_files({"$ref": "#/$defs/GoldenRow"})}
    top["$schema"] = {"type": "string"}
    probes["probes"] = _inline_or_files(probes["probes"]["items"])
    tools["items"] = {"anyOf": [tools["items"], ToolFile.model_json_schema(), _PATH]}
    return _DIALECT | schema | {"title": "Seatrial project"}


def tests_schema() -> dict[str, Any]:
    return _DIALECT | TypeAdapter(list[RegressionTest]).json_schema() | {"title": "Seatrial tests"}
