"""Presents a result in the forms that were asked for."""

import os
import tempfile
from pathlib import Path

from pydantic import BaseModel

from seatrial.cli.console import printed_page, write_json
from seatrial.cli.options import Outputs
from seatrial.core.errors import InputError
from seatrial.reports.view import RunView
from seatrial.service.reports import RENDERERS, Form, render

_INPUT_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".py", ".db")


def _files(outputs: Outputs) -> dict[Form, Path]:
    return {form: path for form in RENDERERS if (path := getattr(outputs, form))}


def _cannot_write(form: str, path: Path, error: OSError) -> str:
    return f"--{form}: cannot write {path}: {error.strerror}."


def prepare(outputs: Outputs) -> None:
    """Refuses a report path that cannot be written, before anything is spent."""
    problems = []
    taken: dict[str, str] = {}
    for form, path in _files(outputs).items():
        if (other := taken.setdefault(os.path.realpath(path), form)) != form:
            problems.append(f"--{other} and --{form} both name {path}.")
        if str(path).startswith("-"):
            problems.append(f"--{form} needs a file name, and got {path}.")
        try:
            if path.suffix.lower() in _INPUT_SUFFIXES and path.exists():
                problems.append(f"--{form} would overwrite {path}, which is not a report.")
            elif not path.exists():
                tempfile.TemporaryFile(dir=next(folder for folder in path.parents if folder.exists())).close()
            elif path.is_file() or path.is_dir():
                path.open("a").close()
        except OSError as error:
            problems.append(_cannot_write(form, path, error))
    if problems:
        raise InputError(problems)


def present(view: RunView, outputs: Outputs, document: BaseModel | None = None) -> None:
    """`document` is what --json prints, if that is not the run's result."""
    if outputs.as_json:
        write_json((document or view.result).model_dump_json())
    else:
        from seatrial.reports.terminal.report import write_report

        with printed_page() as page:
            write_report(page, view)
    for form, path in _files(outputs).items():
        content = render(view, form).encode()
        with printed_page(err=True) as page:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                page.line(("Wrote ", "dim"), (str(path), "plain"))
            except OSError as error:
                # The verdict stands, so the exit code does too.
                page.text(_cannot_write(form, path, error), "error")
                page.line((f"The run is stored: seatrial runs {view.result.run_id} --{form} FILE", "plain"))
