"""Every feature through the CLI, the Python API, REST and the web UI, at its usual size and at ten times that.

    python benchmarks/doors.py [--only FEATURE]... [--scale FACTOR]

The CLI and Python rows are whole processes. The others are the server with its worker, already started. Memory is the
peak. The exit code is 1 if ten times the job took more than ten times the CPU time or memory.
"""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

from doors_bench import Bench
from doors_features import FEATURES
from mock_model import RunningMock, running_mock
from processes import Measured

GROWTH = 10
NOISE = 1.25  # a job with no fixed cost grows by about GROWTH, and may measure this much more
SHORTEST_S = 0.05  # the kernel counts a server's CPU time in hundredths of a second


def _figures(ran: Measured) -> str:
    return f"{ran.seconds:7.2f}{ran.cpu_seconds:7.2f}{ran.megabytes:6.0f}"


def run_feature(name: str, scale: float, scratch: Path, mock: RunningMock) -> bool:
    """Whether every row grew no faster than its job."""
    feature = FEATURES[name]
    usual = max(1, round(feature.usual * scale))
    print(f"\n{name}: {usual:,} and {usual * GROWTH:,} {feature.unit}", flush=True)
    with Bench(scratch / name, scratch, mock) as bench:
        small, large = (dict(feature.steps(bench.for_size(size), size)) for size in (usual, usual * GROWTH))
    in_step = True
    for label, ran in small.items():
        time_growth = large[label].cpu_seconds / max(ran.cpu_seconds, SHORTEST_S)
        memory_growth = large[label].megabytes / ran.megabytes if ran.megabytes else 0
        steep = max(time_growth, memory_growth) > GROWTH * NOISE
        growth = f"{time_growth:6.1f}x{memory_growth:5.1f}x{'  faster than the job' * steep}"
        print(f"  {label:30}{_figures(ran)} |{_figures(large[label])} |{growth}", flush=True)
        in_step &= not steep
    return in_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=FEATURES, metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    arguments = parser.parse_args()
    columns = f"{'s':>7}{'CPU s':>7}{'MB':>6}"
    print(f"{'':32}{'usual size':>20} |{'ten times':>20} |{'growth':>13}")
    print(f"{'':32}{columns} |{columns} |{'CPU':>7}{'MB':>6}", flush=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_mock("--replies", scratch) as mock,
        # A child's peak memory starts at its parent's, so no feature may inherit another's inputs.
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        jobs = [(name, arguments.scale, Path(scratch), mock) for name in arguments.only or FEATURES]
        in_step = [pool.apply(run_feature, job) for job in jobs]
    sys.exit(0 if all(in_step) else 1)


if __name__ == "__main__":
    main()
