"""Charts as data: lines, which the page's script draws and a table repeats, and a comparison's bars."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from json import dumps
from operator import attrgetter
from typing import Any, Literal

from seatrial.core.formatting import decimal, dollars, millis, percent, plural
from seatrial.core.results.comparison import ComparedVersion, ComparisonResult
from seatrial.core.results.soak import SoakFigures, StageResult
from seatrial.reports.content.comparison import STANDINGS
from seatrial.reports.content.model import Table

Unit = Literal["ms", "dollars", "rate", "count", "score"]

_FORMATS: dict[Unit, Callable[[float | None], str]] = {
    "ms": millis,
    "dollars": dollars,
    "rate": percent,
    "count": lambda value: decimal(value, 0),
    "score": lambda value: decimal(value, 2),
}


@dataclass(frozen=True)
class Series:
    label: str
    values: Sequence[float | None]  # one for each point; None leaves a gap
    dashed: bool = False  # so that colour is not all that tells two lines apart
    colour: Literal[1, 2, 3] = 1


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    points: Sequence[str]
    series: Sequence[Series]
    unit: Unit
    marks: Sequence[Literal["live", "was live", "blocked", ""]] = ()  # one for each point, or none

    def table(self) -> Table:
        columns = [map(_FORMATS[self.unit], series.values) for series in self.series]
        names = [f"{point} ({mark})" if mark else point for point, mark in zip_longest(self.points, self.marks)]
        rows = list(zip(names, *columns, strict=True))
        return Table(self.title, [self.x_label, *(series.label for series in self.series)], rows)

    def json(self) -> str:
        return dumps(asdict(self), separators=(",", ":"))


# A chart's title, its unit, and the label and source of each of its lines.
_Curves = Sequence[tuple[str, Unit, Mapping[str, Callable[[Any], float | None]]]]

_LATENCY = {"p95": attrgetter("latency_ms.p95"), "p50": attrgetter("latency_ms.p50")}
_BY_STAGE: _Curves = (
    ("Latency", "ms", _LATENCY),
    ("Time to first token", "ms", {"p95": attrgetter("ttft_ms.p95"), "p50": attrgetter("ttft_ms.p50")}),
    ("Failed turns", "rate", {"failed": lambda stage: stage.errored / stage.turns if stage.turns else None}),
    ("Cost per conversation", "dollars", {"cost": attrgetter("cost_per_conversation")}),
)
_BY_TURN: _Curves = (
    ("Latency", "ms", _LATENCY),
    ("Input tokens", "count", {"mean": attrgetter("input_tokens")}),
    ("Cost per turn", "dollars", {"mean": attrgetter("cost")}),
    ("Assertions passed", "rate", {"passed": attrgetter("pass_rate")}),
)


def _load(stage: StageResult) -> str:
    load = f"{stage.arrival_rate:g}/s" if stage.arrival_rate else f"{stage.concurrency:,}×"
    return f"{stage.stage} ({load})"


def _charts(curves: _Curves, x_label: str, sides: Mapping[str, Mapping[str, Any]]) -> list[Chart]:
    points = list(dict.fromkeys(point for rows in sides.values() for point in rows))
    charts = []
    for title, unit, lines in curves:
        # Either two versions or two measures: four lines would hide each other.
        pairs = [(side, label) for label in lines for side in sides][:2]
        series = [
            Series(
                f"{side} {label}".strip() if len(lines) > 1 or not side else side,
                [lines[label](sides[side][point]) if point in sides[side] else None for point in points],
                dashed=second,
                colour=2 if second else 1,
            )
            for (side, label), second in zip(pairs, (False, True), strict=False)
        ]
        # One point is no curve, and a line along zero says less than the tables do.
        if len(points) > 1 and any(any(each.values) for each in series):
            charts.append(Chart(title, x_label, points, series, unit))
    return charts


def soak_charts(candidate: SoakFigures, baseline: SoakFigures | None) -> dict[str, list[Chart]]:
    sides = {"Candidate": candidate, "Baseline": baseline} if baseline else {"": candidate}
    loads = {stage.stage: _load(stage) for figures in reversed(sides.values()) for stage in figures.stages}
    stages = {side: {loads[stage.stage]: stage for stage in figures.stages} for side, figures in sides.items()}
    turns = {side: {str(turn.turn): turn for turn in figures.by_turn} for side, figures in sides.items()}
    groups = {
        "Soak by stage": _charts(_BY_STAGE, "Stage (load)", stages),
        "Soak by turn": _charts(_BY_TURN, "Turn", turns),
    }
    return {title: charts for title, charts in groups.items() if charts}


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    share: float | None  # of the track, in percent
    interval: Sequence[float] = ()


@dataclass(frozen=True)
class ComparisonRow:
    name: str
    standing: str
    tone: str
    bars: Sequence[Bar]


def comparison_rows(result: ComparisonResult) -> list[ComparisonRow]:
    """From the cheapest version to the dearest. Latency and cost are drawn as shares of the largest."""
    rows = sorted(result.results, key=lambda row: (row.cost_per_conversation is None, row.cost_per_conversation or 0))
    slowest, dearest = max(row.p95_ms or 0 for row in rows), max(row.cost_per_conversation or 0 for row in rows)

    def share(value: float | None, whole: float) -> float | None:
        return round(100 * value / whole, 1) if value is not None and whole else None

    def bars(row: ComparedVersion) -> list[Bar]:
        interval = [round(100 * end, 1) for end in row.pass_rate_interval or ()]
        return [
            Bar("Passed", percent(row.pass_rate), share(row.pass_rate, 1), interval),
            Bar("Safety", decimal(row.safety_score, 0), row.safety_score),
            Bar("p95", millis(row.p95_ms), share(row.p95_ms, slowest)),
            Bar("Cost", dollars(row.cost_per_conversation), share(row.cost_per_conversation, dearest)),
        ]

    def standing(row: ComparedVersion) -> str:
        return STANDINGS[row.standing] + (f", {plural(row.errored, 'error')}" if row.errored else "")

    return [ComparisonRow(row.name, standing(row), row.standing, bars(row)) for row in rows]
