"""Shows a run's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING

from seatrial.cli.console import is_terminal, printed_page
from seatrial.core.formatting import clipped, dollars, duration, millis, printable
from seatrial.core.meter import Meter

if TYPE_CHECKING:
    from rich.progress import Progress

TICK_S = 0.2
FIRST_LOG_S, LONGEST_SILENCE_S = 10.0, 60.0
_CURVE_WIDTH = 78


def progress_line(meter: Meter, seconds_spent: float, seconds_left: float | None) -> str:
    parts = [f"{meter.done:,}/{meter.planned:,} in {duration(seconds_spent)}"]
    parts += [f"{count:,} {word}" for count, word in ((meter.failed, "failed"), (meter.errored, "errored")) if count]
    if meter.done:
        parts.append("cost unknown" if meter.cost is None else f"{dollars(meter.cost)} spent")
    if meter.stopped:
        parts.append("stopping")
    elif seconds_left:
        parts.append(f"ETA {duration(seconds_left)}")
    return ", ".join(parts) + (f" ({meter.phase})" if meter.phase else "")


def live_lines(live: object) -> list[str]:
    """Describes a soak's stage under way, and below it each version's p95 from stage to stage."""
    if live is None:
        return []
    from seatrial.core.results.soak import LiveCurve
    from seatrial.reports.content.soak import load_of, percentile

    if not isinstance(live, LiveCurve) or not live.stages:
        return []
    now = live.stages[-1][1]
    lines = [
        f"stage {now.stage} ({load_of(now)}): {now.turns:,} turns, {now.errored:,} errored, "
        f"lag {millis(now.generator.lag_ms.p95)}"
    ]
    sides = sorted({side for side, _ in live.stages})
    for name in sides:
        label = f"{name} p95: " if len(sides) > 1 else "p95 by stage: "
        curve = " -> ".join(percentile(stage.latency_ms, 95) for side, stage in live.stages if side == name)
        room = _CURVE_WIDTH - len(label)
        lines.append(label + (curve if len(curve) <= room else f"...{curve[3 - room :]}"))
    return [clipped(line, _CURVE_WIDTH) for line in lines]


class Display:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._started = monotonic()
        self._drawn = False

    @cached_property
    def _bar(self) -> "Progress":
        """The bar. It is made on first use, so that a short run does not pay for the import."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn
        from rich.table import Column

        bar = Progress(
            BarColumn(16),
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=60,
            get_time=monotonic,
        )
        bar.add_task("")
        return bar

    def announce(self, line: str) -> None:
        self.erase()
        with printed_page(err=True) as page:
            page.text(line)

    def erase(self) -> None:
        if self._drawn:
            self._drawn = False
            self._bar.stop()

    def update(self) -> list[str]:
        """Takes the meter's reading, and returns it in words."""
        meter, task = self._meter, self._bar.tasks[0]
        self._bar.update(task.id, total=meter.planned, completed=meter.done)
        lines = [progress_line(meter, monotonic() - self._started, task.time_remaining), *live_lines(meter.live)]
        self._bar.update(task.id, description=printable("\n".join(lines)))
        return lines

    async def follow(self) -> None:
        terminal = is_terminal(err=True)
        silence, logged = FIRST_LOG_S, monotonic()
        while True:
            await asyncio.sleep(TICK_S)
            now = monotonic()
            if not self._meter.planned:  # a model may be downloading, with a bar of its own
                logged = now
            elif terminal:
                self.update()
                self._drawn = True
                self._bar.start()
                self._bar.refresh()
            elif now - logged >= silence:
                silence, logged = min(silence * 1.5, LONGEST_SILENCE_S), now
                for line in self.update():
                    self.announce(line)
            elif now - logged >= silence / 2:
                self.update()  # the ETA needs earlier readings


@asynccontextmanager
async def showing_progress(meter: Meter) -> AsyncIterator[None]:
    display = Display(meter)
    meter.announce = display.announce
    following = asyncio.create_task(display.follow())
    try:
        yield
    finally:
        following.cancel()
        display.erase()
