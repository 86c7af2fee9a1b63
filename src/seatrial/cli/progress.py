"""A run's progress, on standard error: redrawn on a terminal, and a line now and then in a log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from seatrial.cli.console import is_terminal, new_page, printed_page, write
from seatrial.core.meter import Meter
from seatrial.reports.terminal.progress import Pace, live_figures, progress_line

TICK_S = 0.2
FIRST_LOG_S, LONGEST_SILENCE_S = 10.0, 60.0
_BAR = 16
_UP_AND_CLEAR = "\x1b[{}F\x1b[J"


class _Display:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._pace = Pace()
        self._started = monotonic()
        self._drawn = 0  # lines now on the screen

    def announce(self, line: str) -> None:
        self.erase()
        with printed_page(err=True) as page:
            page.text(line)

    def erase(self) -> None:
        if self._drawn:
            self._replace("")

    async def follow(self) -> None:
        meter, terminal = self._meter, is_terminal(err=True)
        silence, logged = FIRST_LOG_S, monotonic()
        while True:
            await asyncio.sleep(TICK_S)
            now = monotonic()
            self._pace.observe(now, meter.done)
            if not meter.planned:  # a model may be downloading, with a bar of its own
                logged = now
            elif terminal:
                self._draw(now)
            elif now - logged >= silence:
                silence, logged = min(silence * 1.5, LONGEST_SILENCE_S), now
                for line in self._lines(now):
                    self.announce(line)

    def _lines(self, now: float) -> list[str]:
        meter = self._meter
        line = progress_line(meter, now - self._started, self._pace.seconds_left(now, meter.planned))
        return [line, *live_figures(meter)]

    def _draw(self, now: float) -> None:
        first, *others = self._lines(now)
        filled = min(_BAR * self._meter.done // self._meter.planned, _BAR)
        page = new_page(err=True)
        page.width -= 1  # some terminals wrap a full line, which would throw the count of lines off
        page.text(first, lead=[("[", "dim"), ("#" * filled, "added"), ("." * (_BAR - filled) + "] ", "dim")])
        for line in others:
            page.text(line, "dim")
        self._replace(str(page))

    def _replace(self, text: str) -> None:
        write((_UP_AND_CLEAR.format(self._drawn) if self._drawn else "") + text, err=True)
        self._drawn = text.count("\n")


@asynccontextmanager
async def showing_progress(meter: Meter) -> AsyncIterator[None]:
    display = _Display(meter)
    meter.announce = display.announce
    following = asyncio.create_task(display.follow())
    try:
        yield
    finally:
        following.cancel()
        display.erase()
