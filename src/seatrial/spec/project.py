"""The project file, once the files that it names are read into it, and its JSON Schema for editors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, field_validator

from seatrial.core.fields import Name, Spec, Text, Texts
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment, ProviderSettings
from seatrial.spec.regression import RegressionTest
from seatrial.spec.server import ServerSettings
from seatrial.spec.suite import Suite

PROJECT_FILE = "seatrial.yaml"


class ToolFile(Spec):
    """An entry of `tools` that stands for all the tools in a file."""

    file: Text
    read_only: Texts = Field(
        (), description="The tools that only read, by name or pattern (get_*). The others are writes."
    )


class AgentSection(AgentVersion):
    system_prompt_file: str | None = Field(None, description="A file that holds the system prompt.")

    @field_validator("provider", mode="before")
    @classmethod
    def _only_recorded(cls, _: object) -> None:
        raise ValueError(
            "is recorded by Seatrial. Write `model: PROVIDER/MODEL`, and declare providers at the top level"
        )


class ProjectFile(Suite):
    name: Name
    agent: AgentSection
    providers: dict[Name, ProviderSettings] = Field({}, description="More model providers, by name.")
    server: ServerSettings = Field(default_factory=ServerSettings, description="Settings for `seatrial serve`.")


@dataclass(frozen=True)
class Project:
    name: str
    agent: AgentVersion
    suite: Suite
    environment: Environment
    path: Path | None = None


_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_PATH = {"type": "string", "description": "A file, a folder or a glob, relative to the project file."}


def _inline_or_files(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [_PATH, {"type": "array", "items": {"anyOf": [_PATH, item]}}]}


def project_schema() -> dict[str, Any]:
    """The project file's JSON Schema. The models have their files read in, so paths are added where they may stand."""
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
