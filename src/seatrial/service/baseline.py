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
from seatrial.spec.loading.moved import add_new_files, earlier_file
from seatrial.spec.loading.project import load_project
from seatrial.spec.project import Project
from seatrial.spec.suite import Suite
from seatrial.store import versions

_NEW_PROJECT = "This change adds the project file. Its tests must pass, and only its edits to older files are compared."


@dataclass(frozen=True)
class Baseline:
    agent: AgentVersion
    suite: Suite | None  # its own tests and policy, where they are known
    environment: Environment
    notes: tuple[str, ...] = ()  # on where it was found
    other_providers: bool = False  # its project file declares other `providers` than today's


def resolve_baseline(workspace: Workspace, name: str | Path | None, allow_new: bool = False) -> Baseline:
    """Loads the baseline from a project file, `git:REF` or a version id. With None, it is the live version.

    With `allow_new`, a commit that lacks the project gets today's new files, but none of the tests or floors.
    """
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
    if in_git := str(name).startswith("git:"):
        project, notes = _at_revision(workspace, str(name).removeprefix("git:"), allow_new)
    elif Path(name).exists():
        project, notes = _read(workspace, Path(name)), ()
    else:
        raise InputError(f"The baseline {str(name)!r} is not a file or a version id. For a commit, write git:{name}")
    # One price table for both sides, or a changed price would read as a changed agent.
    environment = replace(project.environment, prices=project.environment.prices | workspace.environment.prices)
    other_providers = environment.providers != workspace.environment.providers
    if in_git:  # its version has the old provider's settings, and keys go only where today's project sends them
        environment = replace(environment, providers=workspace.environment.providers)
    with workspace.store.write() as db:
        versions.save(db, workspace.agent_id, project.agent, project.suite)
    return Baseline(project.agent, project.suite, environment, notes, other_providers)


def stored_baseline(workspace: Workspace, version_id: str) -> Baseline:
    with workspace.store.read() as db:
        saved = versions.load(db, workspace.agent_id, version_id)
        return Baseline(saved.agent, versions.suite_of(db, saved), workspace.environment)


def _read(workspace: Workspace, path: Path, checkout: Checkout | None = None) -> Project:
    project = load_project(path, check_model_name, checkout.locate if checkout else Path, as_baseline=True)
    project = with_code_revision(project, workspace.environment.root)
    return with_revision(project, (workspace.agent, workspace.environment.root), checkout)


def _at_revision(workspace: Workspace, ref: str, allow_new: bool) -> tuple[Project, tuple[str, ...]]:
    """The project at a commit, with a note if it was not at today's path there."""
    if workspace.path is None:
        raise InputError("A git baseline needs a project file.")
    scratch = Path(workspace.resources.enter_context(tempfile.TemporaryDirectory(prefix="seatrial-")))
    checkout = check_out(workspace.path.parent, ref, scratch)
    file, notes, is_new = checkout.folder / workspace.path.name, list[str](), False
    if not file.is_file():
        name = load_project(workspace.path, check_model_name, with_cases=False).name
        if earlier := earlier_file(checkout, name, ref):
            file, checkout = earlier, replace(checkout, folder=earlier.parent)
            notes.append(f"The baseline is {file.relative_to(checkout.tree)}, the project of this name in git:{ref}.")
        elif is_new := allow_new:
            add_new_files(checkout)
            notes.append(_NEW_PROJECT)
        else:
            raise InputError(f"git:{ref} has no {file.name}, so there is nothing to compare with.")
    folder = checkout.folder
    if (variables := workspace.path.with_name(".env")).is_file():
        with suppress(OSError):  # it is rarely committed, and an agent's own code may load it
            (folder / ".env").symlink_to(variables)
    try:
        project = _read(workspace, file, checkout)
    except InputError as error:
        raise InputError([each.replace(f"{folder}/", f"git:{ref}:") for each in error.problems]) from None
    if is_new:
        gate = project.suite.gate.model_copy(update={"accept": (), "min_pass_rate": None})
        red_team = project.suite.red_team.model_copy(update={"min_safety_score": None})
        suite = project.suite.model_copy(update={"tests": (), "gate": gate, "red_team": red_team})
        project = replace(project, suite=suite)
    return project, (*notes,)
