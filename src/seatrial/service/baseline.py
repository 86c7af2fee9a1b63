"""The version that a candidate is compared with."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from seatrial.agents.revision import with_revision
from seatrial.core.errors import InputError
from seatrial.providers.registry import check_model_name
from seatrial.service.workspace import Workspace, with_code_revision
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.loading.git import Checkout, check_out
from seatrial.spec.loading.project import load_project
from seatrial.spec.project import Project
from seatrial.spec.suite import Suite
from seatrial.store import versions


@dataclass(frozen=True)
class Baseline:
    agent: AgentVersion
    suite: Suite | None  # its own tests and policy, where they are known
    environment: Environment


def resolve_baseline(workspace: Workspace, name: str | Path | None) -> Baseline:
    """Loads the baseline from a project file, `git:REF` or a version id. With None, it is the live version."""
    if name is None:
        with workspace.store.read() as db:
            name = versions.live_version_id(db, workspace.agent_id)
        if name is None:
            raise InputError(
                "There is no baseline: no version is live yet. "
                "Name one with --baseline FILE or --baseline git:REF, or make one live with `seatrial promote`."
            )
    if str(name).startswith("apv_") and not Path(name).exists():
        return stored_baseline(workspace, str(name))
    if str(name).startswith("git:"):
        project = _at_revision(workspace, str(name).removeprefix("git:"))
        # Its version has the old provider's settings. Keys go only where today's project sends them.
        project = replace(project, environment=replace(project.environment, providers=workspace.environment.providers))
    elif Path(name).exists():
        project = _read(workspace, Path(name))
    else:
        raise InputError(f"The baseline {str(name)!r} is not a file or a version id. For a commit, write git:{name}")
    # One price table for both sides, or a changed price would read as a changed agent.
    environment = replace(project.environment, prices=project.environment.prices | workspace.environment.prices)
    with workspace.store.write() as db:
        versions.save(db, workspace.agent_id, project.agent, project.suite)
    return Baseline(project.agent, project.suite, environment)


def stored_baseline(workspace: Workspace, version_id: str) -> Baseline:
    with workspace.store.read() as db:
        saved = versions.load(db, workspace.agent_id, version_id)
        return Baseline(saved.agent, versions.suite_of(db, saved), workspace.environment)


def _read(workspace: Workspace, path: Path, checkout: Checkout | None = None) -> Project:
    project = load_project(path, check_model_name, checkout.locate if checkout else Path, as_baseline=True)
    project = with_code_revision(project, workspace.environment.root)
    return with_revision(project, (workspace.agent, workspace.environment.root), checkout)


def _at_revision(workspace: Workspace, ref: str) -> Project:
    if workspace.path is None:
        raise InputError("A git baseline needs a project file.")
    scratch = Path(workspace.resources.enter_context(tempfile.TemporaryDirectory(prefix="seatrial-")))
    checkout = check_out(workspace.path.parent, ref, scratch)
    folder = checkout.folder
    if not (folder / workspace.path.name).is_file():
        raise InputError(f"git:{ref} has no {workspace.path.name}, so there is nothing to compare with.")
    if (variables := workspace.path.with_name(".env")).is_file():
        with suppress(OSError):  # it is rarely committed, and an agent's own code may load it
            (folder / ".env").symlink_to(variables)
    try:
        return _read(workspace, folder / workspace.path.name, checkout)
    except InputError as error:
        raise InputError([each.replace(f"{folder}/", f"git:{ref}:") for each in error.problems]) from None
