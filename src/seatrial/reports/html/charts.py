"""Line charts, as the data that the page's script draws and that a table repeats."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from json import dumps
from typing import Literal

from seatrial.reports.content.model import Table
from seatrial.reports.content.units import decimal, dollars, millis, percent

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

    def table(self) -> Table:
        columns = [map(_FORMATS[self.unit], series.values) for series in self.series]
        rows = list(zip(self.points, *columns, strict=True))
        return Table(self.title, [self.x_label, *(series.label for series in self.series)], rows)

    def json(self) -> str:
        return dumps(asdict(self), separators=(",", ":"))
