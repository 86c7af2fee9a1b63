import click

from seatrial.cli.options import RunFlags, rescore_option, runner_options
from seatrial.cli.running import run_and_exit
from seatrial.service.evals import run_evals


@click.command("eval")
@click.argument("sets", nargs=-1, metavar="[SET]...")
@rescore_option
@runner_options
def evaluate(flags: RunFlags, sets: tuple[str, ...], rescore: str | None) -> None:
    """Have the judge score the agent's answers to its golden sets, by default all of them."""
    run_and_exit(flags, lambda workspace, options: run_evals(workspace, sets=sets, rescore=rescore, options=options))
