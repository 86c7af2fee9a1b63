from contextlib import closing
from pathlib import Path

import click

from seatrial.cli.server_commands import require_server_extra, server_config_option, worker_concurrency_option
from seatrial.server.settings import database_url, load_settings
from seatrial.store.database import Store


@click.command()
@server_config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8000, show_default=True, metavar="N")
@click.option(
    "--workers", type=click.IntRange(0, 256), default=1, show_default=True, metavar="N", help="0 serves the API alone."
)
@worker_concurrency_option
def serve(config: Path | None, host: str, port: int, workers: int, concurrency: int | None) -> None:
    """Serve the REST API and the web UI, with workers for their runs.

    It needs no project file. One declares the providers, tools and code that requests may name.
    """
    require_server_extra()
    from seatrial.server import serving
    from seatrial.server.actions.keys import first_owner_key
    from seatrial.server.durable.supervisor import local_workers
    from seatrial.server.logs import configure_logging

    configure_logging()
    settings, url = load_settings(config), database_url(config)
    with (
        serving.listen(host, port) as listener,
        closing(Store(url)) as store,
        local_workers(workers, settings.path, url, concurrency),
    ):
        from seatrial.server.api.app import create_app  # while the workers start

        app = create_app(store, settings)
        if first := first_owner_key(store):
            click.echo(f"The first owner key, shown only this once: {first.key}")
        click.echo(f"Seatrial is at {serving.address_of(listener)}")
        serving.run(app, listener)
