"""`seatrial demo`: the gate at work on an example agent, which is left for the user to edit."""

import shlex
import sys
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import click

from seatrial.cli.console import printed_page
from seatrial.cli.example_files import demo_files
from seatrial.cli.init import LOCAL_MODEL, MODEL_FOR_KEY, check_model_option
from seatrial.cli.options import Outputs, RunFlags
from seatrial.cli.running import present, run_watched, write_reports
from seatrial.core.errors import InputError, SetupError
from seatrial.core.results.gate import GateReport
from seatrial.reports.content.build import build_report
from seatrial.reports.view import RunView, stored_view
from seatrial.service.gate import run_gate
from seatrial.service.workspace import open_project
from seatrial.spec.project import PROJECT_FILE

_SHOWN_SECTIONS = ("blockers", "causes", "unknown")
_DECISIONS = {"pass": "passed", "block": "was blocked", "inconclusive": "was inconclusive"}


@dataclass(frozen=True)
class Edit:
    """One of the example's edits of its prompt, and the gate's decision on the default model."""

    name: str
    story: str
    expected: str

    @property
    def file(self) -> str:
        return f"{self.name}.yaml"


EDITS = (
    Edit("bad-edit", "Three lines change. One is about unhappy customers, and no test has such a customer.", "block"),
    Edit("good-edit", "The same change, without that line.", "pass"),
)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="seatrial-demo")
@click.option("--model", metavar="PROVIDER/MODEL", default=LOCAL_MODEL, show_default=True, help="The agent's model.")
def demo(folder: Path, model: str) -> None:
    """Gate a bad edit of an example agent, then a good one, on a real model.

    No test covers the bad edit. The gate finds it by replaying the agent's logs, and names the line that causes it.

    The project is left in FOLDER, by default seatrial-demo. Files that differ from the example are never overwritten.

    \b
    Example:
      seatrial demo
    """
    _check_model(model)
    home = _write_project(folder, demo_files(model))
    with printed_page() as page:
        if home != folder:
            page.text(f"{folder} holds other files than this demo's, and is left as it is.", "dim")
        page.text(f"A shop's support agent on {model}, with its tests and its logs, is in {home}.")
        page.text("Two edits of its prompt are waiting to go live. The model really answers.")
    decisions: dict[Edit, str] = {}
    for number, edit in enumerate(EDITS, 1):
        with printed_page() as page:
            page.line()
            page.text(f"Edit {number} of {len(EDITS)}. {edit.story}", "bold")
            page.text(f"$ seatrial gate -c {edit.file} --baseline {PROJECT_FILE}", "dim")
        report = _gate(home, edit)
        if report.decision == "inconclusive":  # interrupted, or the model is failing
            sys.exit(report.exit_code)
        decisions[edit] = report.decision
    _conclude(home, decisions)


def _check_model(model: str) -> None:
    check_model_option(model)
    if model.startswith("local/"):
        from seatrial.providers.local.server import require_local_extra

        try:
            require_local_extra()
        except SetupError as error:
            hosted = MODEL_FOR_KEY["OPENAI_API_KEY"]
            raise SetupError(f"{error}\nOr use a hosted model: seatrial demo --model {hosted}") from None


def _write_project(wanted: Path, files: dict[Path, str]) -> Path:
    """Uses the folder if it is empty or holds just this project, and otherwise a numbered one beside it."""
    stem = wanted if wanted.name not in ("", "..") else wanted / "seatrial-demo"
    try:
        folders = (wanted if number == 1 else Path(f"{stem}-{number}") for number in count(1))
        folder = next(folder for folder in folders if _is_free(folder, files))
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"The demo's project cannot be written to {error.filename}: {error.strerror}.") from None
    return folder


def _is_free(folder: Path, files: dict[Path, str]) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    if not any(folder.iterdir()):
        return True
    found = {*files, *(path.relative_to(folder) for path in folder.glob("tests/*.yaml"))}
    return all(
        name in files and (folder / name).is_file() and (folder / name).read_bytes() == files[name].encode()
        for name in found
    )


def _gate(home: Path, edit: Edit) -> GateReport:
    flags = RunFlags(home / edit.file, Outputs(html=home / f"{edit.name}.html"))
    with open_project(flags.config) as workspace:
        report = run_watched(flags, lambda options: run_gate(workspace, baseline=home / PROJECT_FILE, options=options))
        view = stored_view(workspace.store, report)
        present(_abridged(view, report), Outputs())
        write_reports(view, flags.outputs)
    return report


def _abridged(view: RunView, gate: GateReport) -> RunView:
    """Keeps the verdict and what decided it. The HTML report has the rest."""
    whole = build_report(view)
    tests = gate.regression.summary if gate.regression else None
    report = replace(
        whole,
        summary=f"{whole.summary} It passes {tests.passed} of {tests.total} tests." if tests else whole.summary,
        sections=[section for section in whole.sections if section.key in _SHOWN_SECTIONS],
        changes=whole.changes if gate.blockers else (),
        tables=[],
        notes=[],
        not_checked=[],
        commands=[],
    )
    return replace(view, report=report)


def _conclude(home: Path, decisions: dict[Edit, str]) -> None:
    with printed_page() as page:
        page.line()
        for edit, decision in decisions.items():
            surprise = "" if decision == edit.expected else ", unlike on the default model"
            page.text(f"The {edit.name.replace('-', ' ')} {_DECISIONS[decision]}{surprise}.", "bold")
        page.line()
        page.text("The HTML files are the whole reports. Your turn: change prompts/good-edit.md, and gate it.")
        page.line((f"  cd {shlex.quote(str(home))}", "plain"))
        page.line((f"  seatrial gate -c good-edit.yaml --baseline {PROJECT_FILE}", "plain"))
