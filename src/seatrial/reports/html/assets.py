"""The one stylesheet and the one script of every page. A report holds them inline; a server serves them."""

from importlib.resources import files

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
