"""`seatrial test`, `eval`, `soak` and `freeze`."""

from pathlib import Path

import click

from seatrial.cli.console import write
from seatrial.cli.options import (
    RunFlags,
    baseline_option,
    config_option,
    dry_run_option,
    rescore_option,
    runner_options,
)
from seatrial.cli.running import run_and_exit
from seatrial.core.formatting import printable
from seatrial.service.regression import run_evals, run_tests
from seatrial.service.workspace import open_project, read_project


@click.command()
@baseline_option
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="Run only this test, or those that match a pattern such as 'refund-*'. Can be repeated.",
)
@click.option(
    "--tag", "tags", multiple=True, metavar="TAG", help="Run only the tests that have this tag. Can be repeated."
)
@click.option(
    "--repeat",
    type=int,
    default=1,
    metavar="N",
    help="Run each test N times, and report pass^k: the chance that a test passes k times in a row.",
)
@click.option("--failed", is_flag=True, help="Run only the tests that did not pass last time.")
@rescore_option
@dry_run_option
@runner_options
def test(
    flags: RunFlags,
    baseline: str | None,
    only: tuple[str, ...],
    tags: tuple[str, ...],
    repeat: int,
    failed: bool,
    rescore: str | None,
) -> None:
    """Run the regression tests against your agent.

    With --baseline, the tests also run on that version, and the report lists the flips: the tests whose result changed.

    The exit code is 0 if every test passes, 1 if a test fails, and 3 if none fails but some could not be decided.

    \b
    Examples:
      seatrial test
      seatrial test --only 'refund-*'
      seatrial test --baseline git:HEAD
    """
    run_and_exit(
        flags,
        lambda workspace, options: run_tests(
            workspace,
            baseline=baseline,
            only=only,
            tags=tags,
            repeat=repeat,
            failed=failed,
            rescore=rescore,
            options=options,
        ),
    )


@click.command("eval")
@click.argument("sets", nargs=-1, metavar="[SET]...")
@rescore_option
@dry_run_option
@runner_options
def evaluate(flags: RunFlags, sets: tuple[str, ...], rescore: str | None) -> None:
    """Score the agent's answers against reference answers.

    A golden set is a list of questions with reference answers. The agent answers each question, and a second model, the
    judge, scores the answer. SET is a name under `golden_sets` in the project file. By default every set runs.

    \b
    Examples:
      seatrial eval
      seatrial eval faq --html faq.html
    """
    run_and_exit(flags, lambda workspace, options: run_evals(workspace, sets=sets, rescore=rescore, options=options))


@click.command()
@baseline_option
@click.option("--processes", type=int, metavar="N", help="How many processes generate the load. [default: 1]")
@dry_run_option
@runner_options
def soak(flags: RunFlags, baseline: str | None, processes: int | None) -> None:
    """Measure the agent's latency, errors and cost under rising load.

    The command plays the conversations and the load stages under `soak` in the project file. With --baseline, it
    measures that version too, side by side.

    Each stage sets its own concurrency. For this command, --concurrency is an upper limit for all stages.

    \b
    Examples:
      seatrial soak
      seatrial soak --baseline git:HEAD --html soak.html
    """
    from seatrial.service.soak import run_soak

    run_and_exit(
        flags, lambda workspace, options: run_soak(workspace, baseline=baseline, processes=processes, options=options)
    )


@click.command()
@click.argument("name")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The new YAML file to write the test to.",
)
@click.option(
    "--run", metavar="RUN", help="The run to take the conversation from. [default: the newest run that has the test]"
)
@config_option
def freeze(name: str, out: Path, run: str | None, config: Path) -> None:
    """Turn a simulated conversation, or a gate's example of a changed behaviour, into a scripted test.

    NAME is the name of a simulated test that failed, the id of a behaviour in a gate's report, or the id of a
    conversation. The new test repeats the customer's exact words, so it needs no simulator.

    \b
    Examples:
      seatrial freeze unasked_write:issue_refund --out tests/no-unasked-refund.yaml
      seatrial freeze cancels-an-order --out tests/cancel-frozen.yaml
    """
    from seatrial.service import freezing

    with open_project(config) as workspace:
        test = freezing.freeze(workspace, name, out, run=run)
    is_listed = any(each.name == test.name for each in read_project(config).suite.tests)
    advice = "It is now one of the project's tests." if is_listed else "To use it, list that file under `tests`."
    write(printable(f"Wrote the test {test.name} to {out}. {advice}\n"))
