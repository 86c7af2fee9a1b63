"""Timing whole processes, and environments for peers."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

SEATRIAL = str(Path(sys.executable).with_name("seatrial"))


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    code: int
    out: str
    err: str = ""


def user_environment() -> dict[str, str]:
    # Without cached bytecode every Python tool starts much slower than it does for its users.
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def measure(command: Sequence[str], folder: Path, variables: Mapping[str, str], core: int | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=user_environment() | dict(variables),
            stdout=out,
            stderr=err,
            preexec_fn=None if core is None else lambda: os.sched_setaffinity(0, {core}),
        )
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        cpu_seconds = used.ru_utime + used.ru_stime
        return Measured(seconds, cpu_seconds, used.ru_maxrss / 1024, process.returncode, out.read(), err.read())


def peer_python(requirement: str) -> Path:
    """The interpreter of an environment that has this peer alone. It is made on first use."""
    home = user_cache_path("seatrial-benchmarks") / requirement.replace("==", "-")
    python = home / "bin" / "python"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
        (home / "installed").touch()
    return python
