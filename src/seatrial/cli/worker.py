import asyncio
import contextlib
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import click

from seatrial.cli.server_commands import require_server_extra, server_config_option, worker_concurrency_option
from seatrial.core.processes import run_async
from seatrial.store.database import Store


@click.command()
@server_config_option
@worker_concurrency_option
@click.option("--attached", is_flag=True, hidden=True, help="End when standard input closes.")
def worker(config: Path | None, concurrency: int | None, attached: bool) -> None:
    """Carry out the runs of the server whose store SEATRIAL_DATABASE_URL names.

    Workers share each run, and take over from one that dies.
    """
    require_server_extra()
    from seatrial.server.durable.worker import Worker
    from seatrial.server.events import run_finished
    from seatrial.server.logs import configure_logging
    from seatrial.server.settings import database_url, load_settings

    configure_logging()
    settings = load_settings(config)
    store = Store(database_url(config))

    async def work() -> None:
        own = Worker(store, settings.environment, concurrency, partial(run_finished, store, settings))
        working = asyncio.create_task(own.work())
        loop = asyncio.get_running_loop()
        with contextlib.suppress(NotImplementedError):
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, working.cancel)

        def end_with_input() -> None:
            while os.read(sys.stdin.fileno(), 1):
                pass
            loop.call_soon_threadsafe(working.cancel)

        if attached:
            threading.Thread(target=end_with_input, daemon=True).start()
        with contextlib.suppress(asyncio.CancelledError):
            await working
        # An orderly shutdown would cancel the workflows under way, which must stay pending to be taken over.
        os._exit(0)

    run_async(work())
