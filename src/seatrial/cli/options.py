"""The options that commands share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

config_option = click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    default="seatrial.yaml",
    metavar="FILE",
    help="The project file. [default: seatrial.yaml]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
baseline_option = click.option(
    "--baseline",
    metavar="BASELINE",
    help="The version to compare with: git:REF (such as git:HEAD), a project file or a version id.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Print the expected cost and time, and call no model.")
rescore_option = click.option(
    "--rescore",
    is_flag=False,
    flag_value="last",
    metavar="[RUN]",
    help="Check a stored run's conversations again, without calling the agent. [default RUN: the last]",
)


@dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    html: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None
    sarif: Path | None = None

    @property
    def has_files(self) -> bool:
        return self != Outputs(self.as_json)


@dataclass(frozen=True)
class RunFlags:
    config: Path
    outputs: Outputs = Outputs()
    concurrency: int | None = None
    max_cost: float | None = None
    resume: str | None = None
    dry_run: bool = False
    fresh: bool = False
    fail_fast: bool = False


def _gathered(
    name: str, kind: type[Outputs | RunFlags], *options: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    """Adds the options to a command, which gets them as one argument."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**arguments: Any) -> None:
            gathered = kind(
                **{field.name: arguments.pop(field.name) for field in fields(kind) if field.name in arguments}
            )
            command(**arguments, **{name: gathered})

        for option in reversed(options):
            gather = option(gather)  # type: ignore[assignment]
        return gather

    return decorate


def _report_option(name: str, what: str) -> Callable[[Command], Command]:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(f"--{name}", type=file, metavar="FILE", help=f"Write {what}.")


output_options = _gathered(
    "outputs",
    Outputs,
    json_option,
    _report_option("html", "a self-contained HTML report"),
    _report_option("junit", "a JUnit XML report, for CI"),
    _report_option("markdown", "a Markdown report, for a pull request or a job summary"),
    _report_option("sarif", "a SARIF report, for code scanning"),
)
runner_options = _gathered(
    "flags",
    RunFlags,
    config_option,
    click.option(
        "--concurrency",
        type=int,
        metavar="N",
        help="How many conversations run at once. [default: 16, or 1 for a local model]",
    ),
    click.option(
        "--max-cost",
        type=float,
        metavar="DOLLARS",
        help="Stop when the run has cost this much. A run that is stopped does not pass.",
    ),
    click.option(
        "--resume",
        is_flag=False,
        flag_value="last",
        metavar="[RUN]",
        help="Finish a run that was stopped. [default RUN: the last]",
    ),
    output_options,
)
