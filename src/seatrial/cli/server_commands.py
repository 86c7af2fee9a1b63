"""What `serve`, `worker` and `keys` share."""

from importlib.util import find_spec
from pathlib import Path

import click

from seatrial.core.errors import missing_extra
from seatrial.spec.plan import MOST_CONCURRENCY

server_config_option = click.option(
    "-c", "--config", type=click.Path(path_type=Path), metavar="FILE", help="The server's project file."
)
worker_concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(1, MOST_CONCURRENCY),
    metavar="N",
    help="Conversations at once, for each worker and run. [default: 16; local: 1]",
)


def require_server_extra() -> None:
    if not all(map(find_spec, ("dbos", "fastapi", "uvicorn"))):
        raise missing_extra("This command", "server")
