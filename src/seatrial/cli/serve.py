"""`seatrial serve` and `worker`."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from seatrial.core.errors import missing_extra
from seatrial.service.hosted.settings import database_url, load_settings, open_store
from seatrial.spec.plan import MOST_CONCURRENCY
from seatrial.system import run_async

server_config_option = click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The server's project file. [default: seatrial.yaml, if there is one]",
)
worker_concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(1, MOST_CONCURRENCY),
    metavar="N",
    help="How many conversations each worker plays at once for each run. [default: 16, or 1 for a local model]",
)


def require_server_extra() -> None:
    if not all(map(find_spec, ("dbos", "fastapi", "uvicorn"))):
        raise missing_extra("This command", "server")


@click.command()
@server_config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=8000,
    show_default=True,
    metavar="N",
    help="The port to listen on.",
)
@click.option(
    "--workers",
    type=click.IntRange(0, 256),
    default=1,
    show_default=True,
    metavar="N",
    help="How many worker processes to start. With 0, runs wait for a `seatrial worker`.",
)
@worker_concurrency_option
def serve(config: Path | None, host: str, port: int, workers: int, concurrency: int | None) -> None:
    """Serve the REST API and the web UI, and start workers to carry out their runs.

    The first start prints an owner's key. A project file is optional. It declares the providers, tools and code that
    requests may use.

    \b
    Example:
      seatrial serve --port 8000
    """
    require_server_extra()
    from seatrial.server import serving
    from seatrial.server.durable.supervisor import local_workers
    from seatrial.server.logs import configure_logging
    from seatrial.service.hosted.keys import first_owner_key

    configure_logging()
    settings, url = load_settings(config), database_url(config)
    with (
        serving.listen(host, port) as listener,
        closing(open_store(config)) as store,
        local_workers(workers, settings.path, url, concurrency),
    ):
        from seatrial.server.api.app import create_app  # while the workers start

        app = create_app(store, settings)
        if first := first_owner_key(store):
            click.echo(f"The first owner key, shown only this once: {first.key}")
        click.echo(f"Seatrial is at {serving.address_of(listener)}")
        serving.run(app, listener)


@click.command()
@server_config_option
@worker_concurrency_option
@click.option("--attached", is_flag=True, hidden=True, help="End when standard input closes.")
def worker(config: Path | None, concurrency: int | None, attached: bool) -> None:
    """Start one more worker to carry out a server's runs.

    Give it the server's project file and environment variables, including SEATRIAL_DATABASE_URL. Workers share the work
    of each run. If one dies, the others take over.

    \b
    Example:
      seatrial worker --concurrency 32
    """
    require_server_extra()
    from seatrial.server.durable.worker import Worker
    from seatrial.server.logs import configure_logging
    from seatrial.service.hosted.events import run_finished

    configure_logging()
    settings = load_settings(config)
    store = open_store(config)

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
