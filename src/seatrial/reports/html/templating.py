"""The Jinja environment that reports and the web UI share."""

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from seatrial.reports.content import units
from seatrial.reports.content.conversation import conversation_facts, entries, stretches
from seatrial.reports.html.diff import diff_lines
from seatrial.reports.plain_text import printable

_FILTERS = (
    units.clipped,
    units.first_few,
    units.dollars,
    units.duration,
    units.millis,
    units.moment,
    units.percent,
    units.plural,
)


def _shown(value: object) -> object:
    """Escaping keeps text from being markup. This keeps it from reordering or hiding its neighbours."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def new_environment(*loaders: BaseLoader) -> Environment:
    """With the shared templates, after those of any loaders given."""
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
