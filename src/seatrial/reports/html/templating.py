"""The Jinja environment, the stylesheet and the script that reports and the web UI share."""

from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from seatrial.core import formatting
from seatrial.core.formatting import printable
from seatrial.reports.content.conversation import conversation_facts, entries, stretches
from seatrial.reports.content.diff import diff_lines

_STYLES = ("uplot/uPlot.min.css", "base.css", "components.css", "evidence.css")
_CHART_SCRIPTS = ("uplot/uPlot.iife.min.js", "charts.js")


def _joined(*names: str) -> str:
    folder = files("seatrial.reports.html") / "static"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def stylesheet() -> str:
    return _joined(*_STYLES)


def script(*, charts: bool = True) -> str:
    if not charts:
        return _joined("page.js")
    return f"{_joined('page.js')}\n/*! uPlot\n{_joined('uplot/LICENSE')}*/\n{_joined(*_CHART_SCRIPTS)}"


_FILTERS = (
    formatting.clipped,
    formatting.first_few,
    formatting.dollars,
    formatting.duration,
    formatting.millis,
    formatting.moment,
    formatting.percent,
    formatting.plural,
)


def _shown(value: object) -> object:
    """Writes out control characters, which could reorder or hide a value's neighbours although it is escaped."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def new_environment(*loaders: BaseLoader) -> Environment:
    """Makes a Jinja environment that looks in the given loaders, and then among the shared templates."""
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("seatrial.reports.html")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    environment.globals |= {each.__name__: each for each in (conversation_facts, diff_lines, entries, stretches)}
    return environment
