from collections.abc import Callable

import click

from seatrial.cli.client.options import Remote, server_options
from seatrial.cli.options import Command, RunFlags, baseline_option, runner_options
from seatrial.cli.running import run_and_exit
from seatrial.core.errors import InputError
from seatrial.service.gate import run_gate

accept_option: Callable[[Command], Command] = click.option(
    "--accept", multiple=True, metavar="ID", help="A test or probe that changed on purpose. Needs --reason."
)


def accepted(ids: tuple[str, ...], reasons: tuple[str, ...]) -> dict[str, str]:
    """One reason for all the ids, or one for each."""
    if ids and len(reasons) not in (1, len(ids)):
        raise InputError("--accept needs --reason TEXT: one for all, or one for each.")
    return dict(zip(ids, reasons * len(ids), strict=False))


@click.command()
@baseline_option
@accept_option
@click.option("--reason", multiple=True, metavar="TEXT", help="Why the accepted change is right.")
@server_options
@runner_options
def gate(
    flags: RunFlags, remote: Remote | None, baseline: str | None, accept: tuple[str, ...], reason: tuple[str, ...]
) -> None:
    """Run all that is configured on the baseline and the candidate, and decide.

    The baseline is by default the live version.
    """
    changes = accepted(accept, reason)
    if remote:
        from seatrial.cli.client.commands import gate_on_server

        gate_on_server(remote, flags, baseline, changes)
    run_and_exit(
        flags, lambda workspace, options: run_gate(workspace, baseline=baseline, accept=changes, options=options)
    )
