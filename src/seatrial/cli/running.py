"""Runs a command's use case, and presents its result in the forms that were asked for."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import click
from pydantic import BaseModel

from seatrial.agents.revision import changes_with_files
from seatrial.cli.console import printed_page, write, write_json
from seatrial.cli.options import Outputs, RunFlags
from seatrial.cli.progress import showing_progress
from seatrial.core.errors import InputError
from seatrial.core.meter import INTERRUPTED, Meter
from seatrial.core.results.base import RunResult
from seatrial.reports.view import RunView, stored_view
from seatrial.service.execution import DryRunEnd, RunOptions
from seatrial.service.history import RENDERERS, Form, render
from seatrial.service.workspace import Workspace, open_project
from seatrial.system import run_async, without_collecting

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


def present(view: RunView, outputs: Outputs, document: BaseModel | None = None, short: bool = False) -> None:
    """`document` is what --json prints, if that is not the run's result. `short` sums up a gate that passed."""
    if outputs.as_json:
        write_json((document or view.result).model_dump_json())
    else:
        from seatrial.reports.terminal.report import write_report

        with printed_page() as page:
            write_report(page, view, short)
    write_reports(view, outputs)


def _in_repository(path: Path) -> str:
    """The path from the repository's root, as code scanning needs it, or else from the working folder."""
    real = path.resolve()
    root = next((folder for folder in real.parents if (folder / ".git").exists()), Path.cwd())
    return Path(os.path.relpath(real, root)).as_posix()


def write_reports(view: RunView, outputs: Outputs) -> None:
    context = click.get_current_context(silent=True)
    if outputs.sarif and context and (config := context.params.get("config")):
        view = replace(view, project_file=_in_repository(config))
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
                if view.result.run_id:
                    page.line(
                        (
                            f"The run is stored. Try: seatrial runs {view.result.run_id} --{form} FILE",
                            "plain",
                        )
                    )


T = TypeVar("T")
R = TypeVar("R", bound=RunResult)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _abort_on_signals(meter: Meter) -> None:
    """The first Ctrl-C ends the run with what it has. A second one is not caught."""
    loop = asyncio.get_running_loop()

    def abort() -> None:
        meter.abort(INTERRUPTED)
        for number in _STOP_SIGNALS:
            loop.remove_signal_handler(number)

    if threading.current_thread() is threading.main_thread():
        with contextlib.suppress(NotImplementedError):
            for number in _STOP_SIGNALS:
                loop.add_signal_handler(number, abort)


def run_watched(flags: RunFlags, action: Callable[[RunOptions], Awaitable[T]]) -> T:
    """Runs the action with progress on standard error."""

    async def watched() -> T:
        options = RunOptions(
            flags.concurrency,
            flags.max_cost,
            flags.resume,
            fresh=flags.fresh,
            fail_fast=flags.fail_fast,
            dry_run=flags.dry_run,
        )
        async with showing_progress(options.meter):
            announce = options.meter.announce

            def announce_and_listen(line: str) -> None:
                # Not sooner: while a model downloads there is nothing to keep, and Ctrl-C should just stop it.
                if not options.meter.aborted.is_set():
                    _abort_on_signals(options.meter)
                announce(line)

            options.meter.announce = announce_and_listen
            return await action(options)

    try:
        return run_async(watched())
    except DryRunEnd as end:
        if flags.outputs.as_json:
            write_json(end.estimate.model_dump_json())
        else:
            write(f"{end.estimate.headline()}\nThis was a dry run, so nothing was played.\n")
        sys.exit(0)


def run_and_exit(flags: RunFlags, action: Callable[[Workspace, RunOptions], Awaitable[R]]) -> NoReturn:
    prepare(flags.outputs)
    with without_collecting():
        workspace = open_project(flags.config)
    with workspace:
        result = run_watched(flags, lambda options: action(workspace, options))
        present(
            stored_view(workspace.store, result, partial(changes_with_files, root=workspace.environment.root)),
            flags.outputs,
            short=True,
        )
    sys.exit(result.exit_code)
