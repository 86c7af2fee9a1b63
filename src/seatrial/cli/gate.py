"""`seatrial gate`, `promote` and `rollback`."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import click

from seatrial.cli.client.options import Remote, server_options
from seatrial.cli.console import write, write_json
from seatrial.cli.options import Command, Outputs, RunFlags, baseline_option, dry_run_option, runner_options
from seatrial.cli.running import prepare, present, run_and_exit, run_watched
from seatrial.core.errors import InputError
from seatrial.core.results.gate import ReleaseResult
from seatrial.reports.view import stored_view
from seatrial.service import releases
from seatrial.service.gate import run_gate
from seatrial.service.workspace import open_project

accept_option: Callable[[Command], Command] = click.option(
    "--accept",
    multiple=True,
    metavar="ID",
    help="Let a blocker pass, because you changed that behaviour on purpose. ID is the id that the report gives,"
    " or a pattern such as 'refund-*'. Needs --reason. Can be repeated.",
)


def gate_options(command: Command) -> Command:
    """Adds the options of every command that gates. They reach it in its `RunFlags`."""
    fresh = click.option(
        "--fresh",
        is_flag=True,
        help="Play every case on both versions, even if nothing changed or an earlier run could be reused.",
    )
    fail_fast = click.option("--fail-fast", is_flag=True, help="Stop at the first confirmed blocker.")
    return fresh(fail_fast(dry_run_option(command)))


def _reasons_by_id(ids: tuple[str, ...], reasons: tuple[str, ...]) -> dict[str, str]:
    """Pairs each accepted id with its reason. There may be one reason for all, or one for each."""
    if ids and len(reasons) not in (1, len(ids)):
        raise InputError("--accept needs --reason TEXT. Give one reason for all ids, or one for each id.")
    return dict(zip(ids, reasons * len(ids), strict=False))


@click.command()
@baseline_option
@click.option(
    "--allow-new",
    is_flag=True,
    help="With --baseline git:REF: if that commit lacks the project, require its tests to pass, and compare only the"
    " edits to files that the commit has.",
)
@accept_option
@click.option(
    "--reason",
    multiple=True,
    metavar="TEXT",
    help="Why the accepted change is right. Give one for all --accept options, or one for each.",
)
@gate_options
@server_options
@runner_options
def gate(
    flags: RunFlags,
    remote: Remote | None,
    baseline: str | None,
    allow_new: bool,
    accept: tuple[str, ...],
    reason: tuple[str, ...],
) -> None:
    """Decide whether your changed agent is worse than the version before it.

    The candidate is the agent in your project file. The baseline is the live version, unless you give --baseline. The
    gate plays your tests, golden sets, red team, soak and recorded traffic, as far as they are configured, and compares
    the two versions. It never changes which version is live.

    The exit code is 0 if the candidate passes, 1 if it is blocked, and 3 if the gate could not decide.

    \b
    Examples:
      seatrial gate --baseline git:HEAD
      seatrial gate --baseline git:origin/main --markdown summary.md
      seatrial gate --accept refund-window --reason "The window is now 14 days"
    """
    changes = _reasons_by_id(accept, reason)
    if remote:
        from seatrial.cli.client.commands import gate_on_server

        gate_on_server(remote, flags, baseline, changes, allow_new)
    run_and_exit(
        flags,
        lambda workspace, options: run_gate(
            workspace, baseline=baseline, accept=changes, options=options, allow_new=allow_new
        ),
    )


def conclude_release(result: ReleaseResult, outputs: Outputs) -> NoReturn:
    """Says what is live now, and exits. With a gate report, the JSON has been printed already."""
    if not outputs.as_json:
        write(f"{result.headline()}\n")
    elif not result.gate_report:
        write_json(result.model_dump_json())
    sys.exit(result.exit_code)


def _release_command(name: str, action: Callable[..., Awaitable[ReleaseResult]], description: str) -> click.Command:
    @click.command(name, help=description)
    @click.argument("version", required=False)
    @accept_option
    @click.option(
        "--reason",
        multiple=True,
        metavar="TEXT",
        help="Why you do this, for the audit trail. It is also the reason for --accept.",
    )
    @click.option(
        "--override",
        "--override-reason",
        "override",
        metavar="REASON",
        help="For an emergency: make the version live whatever the gate decides.",
    )
    @gate_options
    @server_options
    @runner_options
    def command(
        flags: RunFlags,
        remote: Remote | None,
        version: str | None,
        accept: tuple[str, ...],
        reason: tuple[str, ...],
        override: str | None,
    ) -> None:
        terms: dict[str, Any] = {
            "accept": _reasons_by_id(accept, reason),
            "reason": "; ".join(reason) or None,
            "override_reason": override,
        }
        if remote:
            from seatrial.cli.client.commands import release_on_server

            release_on_server(remote, flags, name, version, **terms)
        outputs = flags.outputs
        prepare(outputs)
        with open_project(flags.config) as workspace:
            result = run_watched(flags, lambda options: action(workspace, version, **terms, options=options))
            if result.gate_report:
                present(stored_view(workspace.store, result.gate_report), outputs, result, short=True)
        conclude_release(result, outputs)

    return command


promote = _release_command(
    "promote",
    releases.promote,
    """Run the gate on your agent, and make it the live version if it passes.

    The gate compares the agent in your project file, or a saved VERSION, with the live version. If nothing is live yet,
    the agent must reach a minimum pass rate and safety score instead.

    The exit code is 0 if the version is now live, 1 if it is blocked, and 3 if the gate could not decide.

    \b
    Example:
      seatrial promote --reason "Shorter answers"
    """,
)
rollback = _release_command(
    "rollback",
    releases.rollback,
    """Make an earlier version live again, if it passes the gate.

    VERSION is by default the version that was live before the current one. The gate compares it with the live version,
    on today's tests. Your files are not changed.

    The exit code is 0 if the version is now live, 1 if it is blocked, and 3 if the gate could not decide.

    \b
    Examples:
      seatrial rollback
      seatrial rollback --override "Customers are being quoted wrong prices"
    """,
)
