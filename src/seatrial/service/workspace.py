"""An agent with its tests and its store: what every use case works on."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Self

from seatrial.agents.revision import with_revision
from seatrial.core.ids import digest
from seatrial.providers.registry import check_model_name
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.loading.project import load_project
from seatrial.spec.project import PROJECT_FILE, Project
from seatrial.spec.suite import Suite
from seatrial.store import versions
from seatrial.store.database import Store, default_url


@dataclass(frozen=True)
class Workspace:
    """An agent with its suite and its store, from a project file or from the server. `agent` is the candidate."""

    store: Store
    agent_id: str
    agent: AgentVersion
    suite: Suite
    environment: Environment
    path: Path | None = None
    resources: ExitStack = field(default_factory=ExitStack)

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_project(path: str | PathLike[str]) -> Project:
    """Reads a project file. Raises one `InputError` with every mistake in the project's files."""
    return with_code_revision(with_revision(load_project(Path(path), check_model_name)))


def with_code_revision(project: Project, home: Path | None = None) -> Project:
    """Takes the snapshot of the suite's backend and checks. A baseline gives the candidate's folder as `home`."""
    if project.path is None or not project.suite.code_entries():
        return project
    from seatrial.agents.python.fixture_snapshots import snapshot_code

    revision = snapshot_code(project.suite, project.path, project.agent, home or project.environment.root)
    return replace(project, suite=project.suite.model_copy(update={"code_revision": revision}))


def open_project(path: str | PathLike[str] = PROJECT_FILE, *, database_url: str | None = None) -> Workspace:
    """Reads a project file, or the one in a folder, and opens its store."""
    return _with_store(read_project(path), database_url)


def open_history(path: Path) -> Workspace:
    """Opens a project only to read its store. The suite is not loaded, so its size and mistakes do not matter."""
    return _with_store(with_revision(load_project(path, check_model_name, with_cases=False), may_import=False), None)


def _with_store(project: Project, database_url: str | None) -> Workspace:
    store = Store(database_url or default_url(project.environment.root))
    agent_id = f"agent_{digest(project.name)[:20]}"
    with store.write() as db:
        versions.ensure_agent(db, agent_id, project.name)
    workspace = Workspace(store, agent_id, project.agent, project.suite, project.environment, project.path)
    workspace.resources.callback(store.close)
    return workspace
