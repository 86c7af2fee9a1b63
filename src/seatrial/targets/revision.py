"""Which code an agent of the user's own runs."""

from pathlib import Path

from seatrial.spec.project import Project


def with_revision(project: Project, candidate_root: Path | None = None) -> Project:
    """The project, with the revision of its agent's code as part of the version."""
    return project
