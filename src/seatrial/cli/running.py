"""What every runner's command does around its use case."""

import asyncio
import contextlib
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from seatrial.cli.options import RunFlags
from seatrial.cli.output import prepare, present
from seatrial.cli.progress import showing_progress
from seatrial.core.meter import Meter
from seatrial.core.processes import run_async
from seatrial.core.results.base import RunResult
from seatrial.reports.view import stored_view
from seatrial.service.execution import RunOptions
from seatrial.service.workspace import Workspace, open_project

T = TypeVar("T")
R = TypeVar("R", bound=RunResult)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _abort_on_signals(meter: Meter) -> None:
    """The first Ctrl-C ends the run with what it has. A second one is not caught."""
    loop = asyncio.get_running_loop()

    def abort() -> None:
        meter.abort("it was interrupted")
        for number in _STOP_SIGNALS:
            loop.remove_signal_handler(number)

    if threading.current_thread() is threading.main_thread():
        with contextlib.suppress(NotImplementedError):
            for number in _STOP_SIGNALS:
                loop.add_signal_handler(number, abort)


def run_watched(flags: RunFlags, action: Callable[[RunOptions], Awaitable[T]]) -> T:
    """Runs the action with progress on standard error."""

    async def watched() -> T:
        options = RunOptions(flags.concurrency, flags.max_cost, flags.resume)
        async with showing_progress(options.meter):
            announce = options.meter.announce

            def announce_and_listen(line: str) -> None:
                # Not sooner: while a model downloads there is nothing to keep, and Ctrl-C should just stop it.
                if not options.meter.aborted.is_set():
                    _abort_on_signals(options.meter)
                announce(line)

            options.meter.announce = announce_and_listen
            return await action(options)

    return run_async(watched())


def run_and_exit(flags: RunFlags, action: Callable[[Workspace, RunOptions], Awaitable[R]]) -> NoReturn:
    prepare(flags.outputs)
    with open_project(flags.config) as workspace:
        result = run_watched(flags, lambda options: action(workspace, options))
        present(stored_view(workspace.store, result), flags.outputs)
    sys.exit(result.exit_code)
