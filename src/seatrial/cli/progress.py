"""A run's progress, on standard error."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from seatrial.core.meter import Meter


@asynccontextmanager
async def showing_progress(meter: Meter) -> AsyncIterator[None]:
    meter.announce = lambda line: click.echo(line, err=True)
    yield
