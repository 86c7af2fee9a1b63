import sys
from collections.abc import Awaitable, Callable
from typing import Any

import click

from seatrial.cli.client.options import Remote, server_options
from seatrial.cli.console import write, write_json
from seatrial.cli.gate import accept_option, accepted
from seatrial.cli.options import RunFlags, runner_options
from seatrial.cli.output import prepare, present
from seatrial.cli.running import run_watched
from seatrial.core.results.release import ReleaseResult
from seatrial.reports.view import stored_view
from seatrial.service import releases
from seatrial.service.workspace import open_project


def _release_command(name: str, action: Callable[..., Awaitable[ReleaseResult]], description: str) -> click.Command:
    @click.command(name, help=description)
    @click.argument("version", required=False)
    @accept_option
    @click.option("--reason", multiple=True, metavar="TEXT", help="Why, for the audit trail and for --accept.")
    @click.option(
        "--override",
        "--override-reason",
        "override",
        metavar="REASON",
        help="In an emergency: switch whatever the gate says.",
    )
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
            "accept": accepted(accept, reason),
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
                present(stored_view(workspace.store, result.gate_report), outputs, result)
            elif outputs.as_json:
                write_json(result.model_dump_json())
        if not outputs.as_json:
            write(f"{result.headline()}\n")
        sys.exit(result.exit_code)

    return command


promote = _release_command(
    "promote",
    releases.promote,
    "Gate the project's agent, or a saved VERSION, against the live version. Make it live if it passes.",
)
rollback = _release_command(
    "rollback",
    releases.rollback,
    "Gate VERSION, by default the one that was live before, against the live one. Make it live if it passes.",
)
