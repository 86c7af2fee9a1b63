"""The options that send a command to a server. A local run imports no other file of the client."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from seatrial.cli.options import Command


@dataclass(frozen=True)
class Remote:
    address: str
    agent_id: str | None


def server_options(command: Callable[..., None]) -> Command:
    """Adds --server and --agent-id. The command gets `remote`, which is None for a local run."""

    @click.option(
        "--server",
        envvar="SEATRIAL_SERVER",
        show_envvar=True,
        metavar="URL",
        help="Run on this Seatrial server. Put your key in SEATRIAL_API_KEY.",
    )
    @click.option(
        "--agent-id",
        metavar="ID",
        help="With --server: the agent's id there. [default: the agent with the project's name]",
    )
    @wraps(command)
    def gather(server: str | None, agent_id: str | None, **arguments: Any) -> None:
        if agent_id and not server:
            raise click.UsageError("--agent-id needs --server.")
        command(**arguments, remote=Remote(server, agent_id) if server else None)

    return gather
