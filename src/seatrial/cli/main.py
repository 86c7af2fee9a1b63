"""The `seatrial` command. Each subcommand is imported only when it is used."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import click

from seatrial.core.errors import SeatrialError

BAD_INPUT = 2
INCONCLUSIVE = 3

# Name: where the command is, and its line in --help.
COMMANDS = {
    "demo": ("demo:demo", "Gate a bad and a good edit of an example agent, on a real local model."),
    "init": ("init:init", "Write a working project."),
    "test": ("suites:test", "Run the regression tests."),
    "redteam": ("redteam:redteam", "Attack the agent with jailbreaks, injections and other probes."),
    "soak": ("suites:soak", "Measure latency, errors and cost under rising load."),
    "eval": ("suites:evaluate", "Score the agent's answers against reference answers."),
    "gate": ("gate:gate", "Decide whether your changed agent is worse than the version before it."),
    "blame": ("ablation:blame", "Find the lines of your change that made a gate block."),
    "coverage": ("ablation:coverage", "Find the rules in your prompt that no test guards, and weak tests."),
    "suggest": ("ablation:suggest", "Have a model write tests for the rules that no test guards."),
    "compare": ("comparison:compare", "Find the cheapest model or prompt that is no worse than your agent."),
    "promote": ("gate:promote", "Run the gate, and make your agent the live version if it passes."),
    "rollback": ("gate:rollback", "Make an earlier version live again, if it passes the gate."),
    "versions": ("versions:versions", "List versions, compare two, or read the audit trail."),
    "runs": ("runs:runs", "List runs, or show a run or a conversation."),
    "import": ("importing:import_tests", "Turn logs, traces or promptfoo tests into regression tests."),
    "freeze": ("suites:freeze", "Turn a gate's example or a simulated conversation into a test."),
    "scan": ("scan:scan", "Find faults in recorded conversations, without calling the agent."),
    "schema": ("init:schema", "Print the JSON Schema of the project file, for editors."),
    "serve": ("serve:serve", "Serve the REST API and the web UI."),
    "worker": ("serve:worker", "Start one more worker for a server."),
    "keys": ("keys:keys", "Create, list and revoke the server's API keys."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = resolve_name(f"seatrial.cli.{COMMANDS[cmd_name][0]}")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SeatrialError as error:
            from seatrial.core.formatting import printable

            click.echo(printable(str(error)), err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INCONCLUSIVE)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="seatrial")
def cli() -> None:
    """Seatrial tests a change to an LLM agent, and blocks it if the agent got worse.

    \b
    Examples:
      seatrial init                      # writes a project to start from
      seatrial test                      # runs its tests
      seatrial gate --baseline git:HEAD  # compares your edits with the last commit

    Exit codes: 0 passed, 1 failed or blocked, 2 bad input or set-up, 3 inconclusive.

    Run `seatrial COMMAND --help` for a command's options and examples.
    """


def main() -> None:
    # Loading, reporting and serving make many objects and few cycles, as a run does.
    gc.set_threshold(200_000, 20, 100)
    # Python's own exit code for a crash is 1, which would read as a verdict.
    code = INCONCLUSIVE
    atexit.register(lambda: _exit_at_once(code))  # the first to be registered runs last
    if out := sys.stdout:
        # Under PYTHONUNBUFFERED, the rest of a short write to a pipe would be dropped.
        sys.stdout = open(out.fileno(), "w", 1, out.encoding, out.errors, closefd=False)  # noqa: SIM115
    try:
        cli(prog_name="seatrial")
    except SystemExit as end:
        code = int(end.code or 0)
    except Exception:
        import traceback

        traceback.print_exc()
    sys.exit(code)


def _exit_at_once(code: int) -> None:
    """Ends the process without freeing its objects one by one, which takes a twentieth of a short run."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
