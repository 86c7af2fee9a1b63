"""Every feature through the CLI, the Python API, REST and the web UI, at its usual size and at ten times that.

    python benchmarks/doors.py [--only FEATURE]... [--scale FACTOR]

The CLI and Python rows are whole processes. The others are the server with its worker, already started. Memory is the
peak. Two features run at a time, so compare CPU times. The exit code is 1 if any row grew faster than its job.
"""

import argparse
import multiprocessing
import sys
import tempfile
from functools import partial
from pathlib import Path

import doors_workflows  # noqa: F401 (it adds its features)
from doors_bench import Bench
from doors_features import FEATURES
from mock_model import RunningMock, running_mock
from processes import Measured

GROWTH = 10
AT_ONCE = 2
STEEP = "  faster than the job"
NOISE = 1.25  # a job with no fixed cost grows by about GROWTH, and may measure this much more
SHORTEST_S = 0.05  # the kernel counts a server's CPU time in hundredths of a second


def _figures(ran: Measured) -> str:
    return f"{ran.seconds:7.2f}{ran.cpu_seconds:7.2f}{ran.megabytes:6.0f}"


def run_feature(name: str, scale: float, scratch: Path, mock: RunningMock) -> str:
    feature = FEATURES[name]
    usual = max(1, round(feature.usual * scale))
    lines = ["", f"{name}: {usual:,} and {usual * GROWTH:,} {feature.unit}"]
    with Bench(scratch / name, scratch, mock) as bench:
        small, large = (dict(feature.steps(bench.for_size(size), size)) for size in (usual, usual * GROWTH))
    for label, ran in small.items():
        time_growth = large[label].cpu_seconds / max(ran.cpu_seconds, SHORTEST_S)
        memory_growth = large[label].megabytes / ran.megabytes if ran.megabytes else 0
        steep = max(time_growth, memory_growth) > GROWTH * NOISE
        growth = f"{time_growth:6.1f}x{memory_growth:5.1f}x{STEEP * steep}"
        lines.append(f"  {label:30}{_figures(ran)} |{_figures(large[label])} |{growth}")
    return "\n".join(lines)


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
        multiprocessing.get_context("spawn").Pool(AT_ONCE, maxtasksperchild=1) as pool,
    ):
        run = partial(run_feature, scale=arguments.scale, scratch=Path(scratch), mock=mock)
        steep = False
        for table in pool.imap(run, dict.fromkeys(arguments.only or FEATURES)):
            print(table, flush=True)
            steep |= STEEP in table
    sys.exit(int(steep))


if __name__ == "__main__":
    main()
