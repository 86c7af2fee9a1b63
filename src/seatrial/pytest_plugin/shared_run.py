"""One stored run for all the selected tests of a project, however many processes pytest uses."""

import asyncio
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import pytest

from seatrial.core.errors import SeatrialError
from seatrial.core.formatting import printable
from seatrial.core.ids import digest
from seatrial.core.results.regression import CaseResult, RegressionResult
from seatrial.service.execution import RunOptions
from seatrial.service.regression import run_tests
from seatrial.service.workspace import open_project
from seatrial.spec.loading.files import shown

_LONGEST_WAIT_S = 7 * 24 * 3600


@dataclass
class ItemResult:
    status: Literal["pass", "fail", "error"]
    explanation: str


def results_of(project: Path, names: list[str], config: pytest.Config) -> dict[str, ItemResult]:
    if not hasattr(config, "workerinput"):
        return _played(project, names, config)
    # Each xdist worker knows all the selected tests. The first to get here plays them, and the others read its
    # results. SQLite is the lock, since it works everywhere and lets go when its holder dies.
    shared = Path(config.getoption("basetemp")).parent / f"seatrial-{digest(str(project))}.db"
    with closing(sqlite3.connect(shared, timeout=_LONGEST_WAIT_S)) as db, db:
        db.execute("BEGIN EXCLUSIVE")
        db.execute("CREATE TABLE IF NOT EXISTS played (results BLOB)")
        if row := db.execute("SELECT results FROM played").fetchone():
            return msgspec.json.decode(row[0], type=dict[str, ItemResult])
        results = _played(project, names, config)
        db.execute("INSERT INTO played VALUES (?)", [msgspec.json.encode(results)])
        return results


def _played(project: Path, names: list[str], config: pytest.Config) -> dict[str, ItemResult]:
    try:
        options = RunOptions(config.getoption("seatrial_concurrency"), config.getoption("seatrial_max_cost"))
        result = _run_in_thread(project, names, config.getoption("seatrial_repeat"), options)
    except Exception as error:
        # Raised, it would make each of the other items start the run again.
        problem = str(error) if isinstance(error, SeatrialError) else f"Seatrial failed: {error!r}"
        return dict.fromkeys(names, ItemResult("error", printable(problem)))
    unplayed = dict.fromkeys(names, ItemResult("error", f"It was not played: {result.stopped}."))
    return unplayed | {
        each.name: ItemResult(each.status, _explained(each, project))
        for each in result.results
        if each.status != "not_run"
    }


def _run_in_thread(project: Path, names: list[str], repeat: int, options: RunOptions) -> RegressionResult:
    """Runs the tests on their own event loop, since other plugins keep theirs in the main thread."""
    loop = asyncio.new_event_loop()

    def run() -> RegressionResult:
        with asyncio.Runner(loop_factory=lambda: loop) as runner, open_project(project) as workspace:
            return runner.run(run_tests(workspace, only=names, repeat=repeat, options=options))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            return running.result()
        finally:
            if not running.done():
                loop.call_soon_threadsafe(options.meter.abort, "it was interrupted")


def _explained(result: CaseResult, project: Path) -> str:
    lines = list(result.reasons)
    if result.repeats:
        lines.insert(0, f"Of {result.repeats.total} plays: {result.repeats}.")
    if result.actual:
        lines += ["", "The last reply:", *(f"    {line}" for line in result.actual.splitlines())]
    if result.conversation_id:
        lines += ["", f"The conversation: seatrial runs -c {shlex.quote(shown(project))} {result.conversation_id}"]
    return printable("\n".join(lines))
