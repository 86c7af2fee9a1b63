import click

from seatrial.cli.options import RunFlags, baseline_option, runner_options
from seatrial.cli.running import run_and_exit
from seatrial.service.soak import run_soak


@click.command()
@baseline_option
@click.option("--processes", type=int, metavar="N", help="Cores that generate the load. [default: 1]")
@runner_options
def soak(flags: RunFlags, baseline: str | None, processes: int | None) -> None:
    """Put the agent under staged load. With --baseline, soak that version too, side by side.

    Each stage sets its own concurrency. Here --concurrency is a cap on all of them.
    """
    run_and_exit(
        flags, lambda workspace, options: run_soak(workspace, baseline=baseline, processes=processes, options=options)
    )
