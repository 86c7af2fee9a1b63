"""The project file, once the files that it names are read into it."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from seatrial.spec.agent import AgentVersion
from seatrial.spec.base import Name, Spec, Text, Texts
from seatrial.spec.environment import Environment, Price, ProviderSettings
from seatrial.spec.server import ServerSettings
from seatrial.spec.suite import Suite

PROJECT_FILE = "seatrial.yaml"


class ToolFile(Spec):
    """An entry of `tools` that stands for all the tools in a file."""

    file: Text
    read_only: Texts = Field((), description="Names or patterns, such as get_*. The others are writes.")


class AgentSection(AgentVersion):
    system_prompt_file: str | None = Field(None, description="A file that holds the system prompt.")


class ProjectFile(Suite):
    name: Name
    agent: AgentSection
    providers: dict[Name, ProviderSettings] = Field({}, description="Beside the built-in ones.")
    prices: dict[Name, Price] = Field({}, description="By PROVIDER/MODEL. Overrides the price library.")
    server: ServerSettings = Field(default_factory=ServerSettings, description="For `seatrial serve`.")


@dataclass(frozen=True)
class Project:
    name: str
    agent: AgentVersion
    suite: Suite
    environment: Environment
    path: Path | None = None
