"""`seatrial blame`, `coverage` and `suggest`."""

from pathlib import Path

import click

from seatrial.cli.options import RunFlags, runner_options
from seatrial.cli.running import run_and_exit


@click.command()
@click.argument("run", default="last")
@runner_options
def blame(flags: RunFlags, run: str) -> None:
    """Find the lines of your change that made a gate block.

    For each blocker, it replays the blocked case with only parts of the change applied. RUN is the id of a blocked
    gate, by default the last gate. The exit code is 3 if the cause of a blocker could not be found.

    \b
    Examples:
      seatrial gate --baseline git:HEAD  # blocks
      seatrial blame
    """
    from seatrial.service.blame import run_blame

    run_and_exit(flags, lambda workspace, options: run_blame(workspace, run, options=options))


prompt_option = click.option(
    "--prompt", metavar="FILE", help="For a Python agent: the text file that holds its prompt."
)


@click.command()
@prompt_option
@click.option("--fresh", is_flag=True, help="Measure everything again, and reuse no result of an earlier run.")
@runner_options
def coverage(flags: RunFlags, prompt: str | None) -> None:
    """Find the rules in your prompt that no test guards.

    It removes rules from the prompt, and sees whether a test or a recorded conversation notices. A rule that nothing
    notices could be deleted, and the gate would still pass.

    Unguarded rules do not change the exit code. It is 3 if a rule could not be measured, and otherwise 0.

    \b
    Example:
      seatrial coverage --html coverage.html
    """
    from seatrial.service.coverage import run_coverage

    run_and_exit(
        flags, lambda workspace, options: run_coverage(workspace, prompt=prompt, fresh=flags.fresh, options=options)
    )


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="TESTS",
    help="The new YAML file to write the tests to.",
)
@click.option(
    "--model",
    metavar="PROVIDER/MODEL",
    help="The model that writes the tests. [default: the judge's model, or else the agent's]",
)
@prompt_option
@runner_options
def suggest(flags: RunFlags, out: Path, model: str | None, prompt: str | None) -> None:
    """Have a model write tests for the rules in your prompt that no test guards.

    A draft is kept only if it passes on your agent, and fails when its rule is removed or reversed.

    \b
    Example:
      seatrial suggest --out tests/suggested.yaml
    """
    from seatrial.service.suggest import suggest_tests

    run_and_exit(
        flags, lambda workspace, options: suggest_tests(workspace, out, model=model, prompt=prompt, options=options)
    )
