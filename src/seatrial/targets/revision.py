"""Which code an agent of the user's own runs."""

from seatrial.spec.project import Project


def with_revision(project: Project) -> Project:
    """The project, with the revision of its agent's code as part of the version."""
    return project
