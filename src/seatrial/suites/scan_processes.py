"""Runs a scan, in several processes if the logs are large.

Checking takes ten times as long as reading. So each process reads all of the files, and checks only its share.
"""

import asyncio
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from seatrial.checks.base import NO_ENVIRONMENT
from seatrial.core.errors import SetupError
from seatrial.importers.logs import format_of, read_recordings
from seatrial.importers.recording import Notes
from seatrial.importers.selection import Filter
from seatrial.suites.scan import Query, Scanner, Standard, Tally
from seatrial.system import usable_cores

LARGE_BYTES = 30 << 20
MOST_PROCESSES = 3
_BETWEEN_PAUSES = 100  # conversations


@dataclass(frozen=True)
class ScanJob:
    paths: list[Path]
    filter: Filter
    standard: Standard
    query: Query


async def run_scan(job: ScanJob, notes: Notes) -> Tally:
    shares = _process_count(job)
    with ExitStack() as stack:
        children = [stack.enter_context(_started(job, share, shares)) for share in range(1, shares)]
        tally = await _scan_share(job, 0, shares, notes)
        for child, found in children:
            if await asyncio.to_thread(child.wait):
                raise SetupError("A process of the scan ended before it was done. The machine may be out of memory.")
            found.seek(0)
            tally.include(pickle.load(found))
    return tally


@contextmanager
def _started(job: ScanJob, share: int, shares: int) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
    """Starts a process on one share. `multiprocessing` would run the caller's own script again."""
    with TemporaryFile() as work, TemporaryFile() as found:
        pickle.dump((job, share, shares), work)
        work.seek(0)
        command = [sys.executable, "-P", "-m", __name__]
        with subprocess.Popen(command, stdin=work, stdout=found, stderr=subprocess.DEVNULL) as child:
            try:
                yield child, found
            finally:
                child.kill()


def _process_count(job: ScanJob) -> int:
    """Chooses how many processes scan. One is best for searches, traces and the user's own checks."""
    if job.query.search or job.query.everything or job.standard.environment is not NO_ENVIRONMENT:
        return 1
    if any(format_of(path) != "chat log" for path in job.paths):
        return 1
    return min(usable_cores(), MOST_PROCESSES) if sum(path.stat().st_size for path in job.paths) > LARGE_BYTES else 1


async def _scan_share(job: ScanJob, share: int, shares: int, notes: Notes | None = None) -> Tally:
    scanner = Scanner(job.standard, job.query)
    for number, (recording, mark) in enumerate(job.filter.apply(read_recordings(job.paths, notes))):
        if number % shares == share:
            await scanner.add(number, recording, mark)
        if not number % _BETWEEN_PAUSES:
            await asyncio.sleep(0)  # lets a cancellation in
    return scanner.tally


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(asyncio.run(_scan_share(*pickle.load(sys.stdin.buffer)))))
