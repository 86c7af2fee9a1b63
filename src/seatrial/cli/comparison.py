"""`seatrial compare`."""

import click

from seatrial.cli.options import RunFlags, dry_run_option, runner_options
from seatrial.cli.running import run_and_exit
from seatrial.service.comparison import MARGIN, run_compare


@click.command()
@click.argument("others", nargs=-1, required=True, metavar="MODEL_OR_FILE...")
@click.option(
    "--margin",
    type=float,
    default=MARGIN,
    show_default=True,
    help="The largest drop in pass rate or safety that still counts as no worse. 0.05 is five points.",
)
@click.option("--repeat", type=int, metavar="N", help="Play each case N times. [default: as often as the margin needs]")
@dry_run_option
@runner_options
def compare(flags: RunFlags, others: tuple[str, ...], margin: float, repeat: int | None) -> None:
    """Find the cheapest model or prompt that is no worse than your agent.

    It plays your tests, golden sets and red-team probes on your agent and on each MODEL_OR_FILE. A PROVIDER/MODEL means
    your agent with that model. A project file, git:REF or version id means the whole agent from there.

    The exit code is 0 if a version is named, and 3 if the evidence is not enough.

    \b
    Examples:
      seatrial compare openai/MODEL anthropic/MODEL
      seatrial compare short-prompt.yaml --html compare.html
    """
    run_and_exit(
        flags, lambda workspace, options: run_compare(workspace, others, margin=margin, repeat=repeat, options=options)
    )
