"""What the operator decides: a project file in which `name` and `agent` are optional."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from seatrial.core.errors import InputError
from seatrial.core.fields import Name
from seatrial.providers.registry import check_model_name
from seatrial.spec.agent import AgentVersion, ModelSettings
from seatrial.spec.environment import Environment
from seatrial.spec.loading.assembly import Assembly
from seatrial.spec.loading.project import optional_project_file
from seatrial.spec.project import AgentSection, ProjectFile
from seatrial.spec.regression import RegressionTest
from seatrial.spec.scenario import Tables
from seatrial.spec.server import ServerSettings
from seatrial.spec.suite import JudgeSettings, Suite
from seatrial.store.database import Store, default_url


class OperatorFile(ProjectFile):
    name: Name | None = None  # type: ignore[assignment]
    agent: AgentSection | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Settings:
    path: Path | None = None
    environment: Environment = field(default_factory=lambda: Environment(declared_only=True))
    server: ServerSettings = field(default_factory=ServerSettings)
    agents: dict[str, AgentVersion] = field(default_factory=dict)  # the file's own, and those under `server.agents`
    judge: JudgeSettings | None = None  # for agents that name none, as the next two are
    simulator: ModelSettings | None = None
    backend: str | Tables | None = None
    checks: frozenset[str] = frozenset()  # all that the file declares: in its tests, its rules and `server.checks`

    def applied_to(self, suite: Suite) -> Suite:
        """The suite with the file's defaults. Its code is the server's own, whatever snapshot a client took."""
        defaults = {name: getattr(suite, name) or getattr(self, name) for name in ("judge", "simulator", "backend")}
        return suite.model_copy(update=defaults | {"code_revision": None})


def database_url(path: Path | None) -> str:
    file = optional_project_file(path)
    return default_url(file.parent if file else Path.cwd())


def open_store(path: Path | None) -> Store:
    return Store(database_url(path))


def load_settings(path: Path | None) -> Settings:
    if (path := optional_project_file(path)) is None:
        return Settings()
    path = path.absolute()
    assembly = Assembly(path, with_cases=False)
    file = assembly.validated(OperatorFile)
    if assembly.problems:
        raise InputError(assembly.problems)
    environment = Environment(path.parent, file.providers, file.prices, declared_only=True)
    agents = dict(file.server.agents)
    if file.agent:
        agents[file.name or "agent"] = AgentVersion.part_of(file.agent)
    for owner in (*agents.values(), file.judge, file.simulator):
        if owner and owner.model:
            check_model_name(owner.model, environment)
    checks = frozenset((*file.server.checks, *file.own_checks(), *_checks_in_tests(path)))
    return Settings(path, environment, file.server, agents, file.judge, file.simulator, file.backend, checks)


def _checks_in_tests(path: Path) -> Iterator[str]:
    """The checks that the file's tests name. The server never plays those tests, so one with a mistake is skipped."""
    for written in Assembly(path).data.get("tests", ()):
        if '"check"' in json.dumps(written):
            with suppress(ValidationError):
                yield from Suite(tests=(RegressionTest.model_validate(written),)).own_checks()
