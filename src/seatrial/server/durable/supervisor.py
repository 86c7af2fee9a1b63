"""Keeps worker processes alive beside the API, so that no run competes with it for the interpreter."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seatrial.store.database import URL_VARIABLE

RESTART_PAUSE_S = 1.0
EXIT_WAIT_S = 5.0

log = logging.getLogger(__name__)


@contextmanager
def local_workers(count: int, config: Path | None, database_url: str, concurrency: int | None = None) -> Iterator[None]:
    command = [sys.executable, "-P", "-m", "seatrial", "worker", "--attached"]
    command += ["--config", str(config)] if config else []
    command += ["--concurrency", str(concurrency)] if concurrency else []
    stopping = threading.Event()

    def keep_one() -> None:
        while not stopping.is_set():
            # The worker ends when its standard input closes, which also happens if this process is killed.
            variables = os.environ | {URL_VARIABLE: database_url}
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, env=variables) as process:
                while process.poll() is None and not stopping.wait(0.1):
                    pass
            if not stopping.wait(RESTART_PAUSE_S):
                log.warning("a worker ended with code %s; starting another", process.returncode)

    keepers = [threading.Thread(target=keep_one, daemon=True) for _ in range(count)]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        stopping.set()
        for keeper in keepers:
            keeper.join(EXIT_WAIT_S)
