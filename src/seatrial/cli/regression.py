import click

from seatrial.cli.options import RunFlags, baseline_option, rescore_option, runner_options
from seatrial.cli.running import run_and_exit
from seatrial.service.regression import run_tests


@click.command()
@baseline_option
@click.option("--only", multiple=True, metavar="NAME", help="Run this test, or those that fit a pattern.")
@click.option("--failed", is_flag=True, help="Run only the tests that did not pass last time.")
@rescore_option
@runner_options
def test(flags: RunFlags, baseline: str | None, only: tuple[str, ...], failed: bool, rescore: str | None) -> None:
    """Replay the regression tests. With --baseline, replay them there too and list the flips."""
    run_and_exit(
        flags,
        lambda workspace, options: run_tests(
            workspace, baseline=baseline, only=only, failed=failed, rescore=rescore, options=options
        ),
    )
