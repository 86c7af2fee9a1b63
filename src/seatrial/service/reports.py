"""A result as a report."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Literal

from seatrial.core.results.base import RunResult
from seatrial.reports.view import RunView, stored_view
from seatrial.service.workspace import Workspace

Form = Literal["html", "junit", "markdown"]

RENDERERS: dict[Form, str] = {
    "html": "seatrial.reports.html.document:render_html",
    "junit": "seatrial.reports.junit:render_junit",
    "markdown": "seatrial.reports.markdown:render_markdown",
}


def render(view: RunView, form: Form) -> str:
    renderer: Callable[[RunView], str] = resolve_name(RENDERERS[form])
    return renderer(view)


def render_report(workspace: Workspace, result: RunResult, form: Form = "html") -> str:
    """The text of a result's HTML, JUnit or Markdown report."""
    return render(stored_view(workspace.store, result), form)
