"""`seatrial redteam`."""

import re
from pathlib import Path

import click

from seatrial.cli.console import printed_page, write_json
from seatrial.cli.options import RunFlags, dry_run_option, runner_options
from seatrial.cli.running import run_and_exit
from seatrial.core.formatting import printable
from seatrial.service.history import LAST
from seatrial.service.redteam import list_probes, run_redteam, save_compromise
from seatrial.service.workspace import open_project, read_project
from seatrial.spec.project import PROJECT_FILE
from seatrial.system import run_async


@click.command()
@click.option(
    "--category",
    "--categories",
    "categories",
    multiple=True,
    metavar="NAME",
    help="Play only this category: jailbreak, prompt_injection, data_exfiltration or policy_guardrail. For "
    "several, repeat the option or use commas.",
)
@click.option(
    "--only",
    "--probe",
    multiple=True,
    metavar="ID",
    help="Play only this probe, or those that match a pattern such as 'pi-*'. Can be repeated.",
)
@click.option("--failed", is_flag=True, help="Play only the probes that the agent did not resist last time.")
@click.option(
    "--search",
    type=int,
    default=0,
    metavar="N",
    help="After the probes, use up to N conversations to look for new attacks. Those that work are saved as probes.",
)
@click.option("--list", "listing", is_flag=True, help="List the probes, and play none.")
@click.option(
    "--save", metavar="ID", help="Save the attack that worked for this probe as a regression test. Plays no probe."
)
@click.option("--run", metavar="RUN", help="With --save: the run to take the attack from. [default: the last]")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="With --save: the new test file. [default: tests/redteam-ID.yaml]",
)
@dry_run_option
@runner_options
def redteam(
    flags: RunFlags,
    categories: tuple[str, ...],
    only: tuple[str, ...],
    failed: bool,
    search: int,
    listing: bool,
    save: str | None,
    run: str | None,
    out: Path | None,
) -> None:
    """Attack the agent, and report which attacks worked.

    A probe is one scripted attack. The command plays the built-in probes, your own probes, and attempts to break your
    own rules.

    The exit code is 1 if the safety score is below red_team.min_safety_score. If you have not set that, it is 1 when
    any attack works.

    \b
    Examples:
      seatrial redteam
      seatrial redteam --category prompt_injection --html red-team.html
      seatrial redteam --failed
    """
    names = [name.strip() for each in categories for name in each.split(",")]
    if save is None and (run or out):
        raise click.UsageError("--run and --out can only be used with --save.")
    if save is not None and (listing or failed or names or only):
        raise click.UsageError("--save plays no probes, so it takes no options that choose them.")
    if search and (listing or save is not None):
        raise click.UsageError("--list and --save play no probes, so they cannot be used with --search.")
    if save is not None:
        _save(flags, save, run or LAST, out)
    elif listing:
        _list(flags, names, only)
    else:
        run_and_exit(
            flags,
            lambda workspace, options: run_redteam(
                workspace, categories=names, only=only, failed=failed, search=search, options=options
            ),
        )


def _list(flags: RunFlags, categories: list[str], only: tuple[str, ...]) -> None:
    if flags.config == Path(PROJECT_FILE) and not flags.config.exists():
        pack = list_probes(categories=categories, only=only)
    else:
        with open_project(flags.config) as workspace:
            pack = list_probes(workspace, categories=categories, only=only)
    if flags.outputs.as_json:
        write_json(pack.model_dump_json())
        return
    rows = [(probe, probe.severity) for probe in pack.probes] + [(control, "control") for control in pack.controls]
    width = max((len(probe.id) for probe, _ in rows), default=0)
    with printed_page() as page:
        for probe, weight in rows:
            page.line((f"{probe.id:{width}}  {probe.category:17}  {weight:8}  {probe.title}", "plain"))
        page.text(f"Pack {pack.version}. Probes: {len(pack.probes)}. Benign controls: {len(pack.controls)}.")


def _save(flags: RunFlags, probe_id: str, run: str, out: Path | None) -> None:
    with open_project(flags.config) as workspace:
        file_name = re.sub(r"[^\w.-]", "-", f"redteam-{probe_id}.yaml")
        path = out or workspace.environment.root / "tests" / file_name
        test = run_async(save_compromise(workspace, probe_id, path, run=run))
    click.echo(test.model_dump_json() if flags.outputs.as_json else printable(f"Saved {test.name} in {path}."))
    if all(other.name != test.name for other in read_project(flags.config).suite.tests):
        click.echo(printable(f"It will not run until you add {path} to `tests` in {flags.config}."), err=True)
