"""Reads uploaded files with the loaders and importers of the command line, in a process of its own.

That process has a limit on time and memory, since a small file can unpack or expand to any size. It has none of the
server's secrets, and reads no file but those that were uploaded.
"""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.fields import Spec
from seatrial.core.results.scan import ReadingNote
from seatrial.service.hosted.errors import TooLargeError
from seatrial.service.hosted.validation import check_size
from seatrial.spec.loading.assembly import Assembly
from seatrial.spec.loading.files import confine_to
from seatrial.spec.loading.project import repeated_names
from seatrial.spec.regression import GoldenRow, RegressionTest
from seatrial.spec.suite import Suite

MOST_SECONDS = 120
MOST_MEMORY_GB = 2

_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "SYSTEMROOT", "LD_LIBRARY_PATH")
_LISTING = "seatrial-upload.json"
_TOO_HEAVY = (
    f"These files take more than {MOST_SECONDS} seconds or {MOST_MEMORY_GB} GB to read. Upload them in smaller parts."
)


@dataclass
class FileContents:
    """What the files hold."""

    tests: Sequence[RegressionTest] = ()
    rows: Sequence[GoldenRow] = ()
    notes: list[ReadingNote] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    personal_data: dict[str, int] = field(default_factory=dict)


def read_in_subprocess(files: Mapping[str, bytes], reader: Callable[[], FileContents], limit_mb: float) -> FileContents:
    """Calls the reader, which must pickle, in a new process whose working folder holds only these files."""
    with TemporaryDirectory(prefix="seatrial-upload-") as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        # With -P, no module is ever imported from the working folder.
        command = [sys.executable, "-P", "-X", "utf8", "-c", f"from {__name__} import main; main()"]
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        job = pickle.dumps((folder, reader, limit_mb))
        try:
            done = subprocess.run(
                command, input=job, env=environment, capture_output=True, timeout=MOST_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise TooLargeError(_TOO_HEAVY) from None
    if done.returncode < 0 or b"MemoryError" in done.stderr:
        raise TooLargeError(_TOO_HEAVY)
    if done.returncode:
        raise RuntimeError(f"Reading an upload failed:\n{done.stderr.decode(errors='replace')}")
    answer: FileContents | SeatrialError = pickle.loads(done.stdout)
    if isinstance(answer, SeatrialError):
        raise answer
    return answer


def main() -> None:
    if sys.platform != "win32":
        import resource

        for kind in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE):
            with suppress(ValueError):  # the server's own limit is lower, or the system has none
                resource.setrlimit(kind, (MOST_MEMORY_GB << 30, MOST_MEMORY_GB << 30))
    folder, reader, limit_mb = pickle.load(sys.stdin.buffer)
    os.chdir(folder)
    confine_to(Path.cwd())
    answer: FileContents | SeatrialError
    try:
        answer = found = reader()
        entries: list[Spec] = [*found.tests, *found.rows]
        check_size([each.as_data() for each in entries], limit_mb)
    except SeatrialError as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)


def _suite_of(listing: dict[str, Any]) -> Suite:
    """Loads the files as a project file that lists them would."""
    Path(_LISTING).write_text(json.dumps(listing), "utf-8")
    assembly = Assembly(Path(_LISTING))
    assembly.data.pop("red_team", None)
    suite = assembly.validated(Suite)
    repeats = [f"{assembly.place(at)}: {problem}" for at, problem in repeated_names(assembly)]
    if problems := assembly.problems + assembly.slips + repeats:
        raise InputError(problems)
    return suite


def read_tests(names: Sequence[str]) -> FileContents:
    return FileContents(tests=_suite_of({"tests": names}).tests)


def read_rows(names: Sequence[str]) -> FileContents:
    try:
        return FileContents(rows=_suite_of({"golden_sets": {"set": names}}).golden_sets["set"].rows)
    except InputError as error:
        raise InputError(
            [each for each in error.problems if not each.startswith(_LISTING)] or "There are no rows."
        ) from None
