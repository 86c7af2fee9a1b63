"""`seatrial soak` beside locust: the same sessions against one mock, each tool on one core and the mock on another.

    python benchmarks/soak.py [--repeats N] [--locust PYTHON] [PART ...]

Every figure is of the whole process, start-up included, and the median of the repeats.
"""

import argparse
import json
import os
import resource
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median

from mock_model import TOKENS, RunningMock, running_mock
from processes import SEATRIAL, Measured, measure, peer_python

from seatrial.spec.soak import RAMP_IN_S_A_SESSION

LOCUST = "locust==2.49.0"
SCRIPT = ("Where is my order?", "When will it arrive?", "Can I still change the address?")


@dataclass(frozen=True)
class Work:
    model: str
    sessions: int
    concurrency: int
    turns: int = len(SCRIPT)
    ramp_in_s: float = 0.0
    script: tuple[str, ...] = SCRIPT


@dataclass(frozen=True)
class Figures:
    turns_a_second: float
    cpu_us_a_turn: float
    megabytes: float
    p50: float
    p99: float
    most_in_flight: float
    request_bytes: float
    mock_late_ms: float


class Bench:
    def __init__(self, mock: RunningMock, folder: Path, locust: Path, core: int, repeats: int) -> None:
        self._mock, self._folder, self._locust, self._core, self._repeats = mock, folder, locust, core, repeats

    def compare(self, *works: Work) -> list[dict[str, Figures]]:
        """The tools take turns, so that a change in the machine's load hits both."""
        tools = {"seatrial": self._run_seatrial, "locust": self._run_locust}
        results = []
        for work in works:
            rounds = [{name: self._figures(tool, work) for name, tool in tools.items()} for _ in range(self._repeats)]
            results.append({name: _medians([each[name] for each in rounds]) for name in tools})
        return results

    def _figures(self, tool: Callable[[Work], tuple[Measured, dict[str, float]]], work: Work) -> Figures:
        self._mock.take_counters()
        process, latency = tool(work)
        seen, turns = self._mock.take_counters(), work.sessions * work.turns
        if (seen.streamed, seen.with_history) != (turns, turns - work.sessions):
            raise SystemExit(f"The mock did not get the {turns:,} turns of {work}: {seen}")
        return Figures(
            turns / process.seconds,
            process.cpu_seconds / turns * 1e6,
            process.megabytes,
            latency["p50"],
            latency["p99"],
            seen.most_in_flight,
            seen.request_bytes / turns,
            seen.late_ms / turns,
        )

    def _run_seatrial(self, work: Work) -> tuple[Measured, dict[str, float]]:
        stage = {"sessions": work.sessions, "concurrency": work.concurrency}
        project = {
            "name": "benchmark",
            "agent": {"model": f"mock/{work.model}"},
            "providers": {"mock": {"base_url": self._mock.url}},
            "prices": {f"mock/{work.model}": {"input": 1, "output": 4}},
            "soak": {
                "script": {"turns": work.script, "length": work.turns},
                "ramp": {"stages": [stage], "ramp_in_s": work.ramp_in_s},
            },
        }
        (self._folder / "seatrial.yaml").write_text(json.dumps(project))
        process = measure([SEATRIAL, "soak", "--json"], self._folder, {}, self._core)
        result = json.loads(process.out)["stages"][0]
        if result["errored"]:
            raise SystemExit(f"Seatrial had errors: {result['problems']}")
        return process, result["latency_ms"]

    def _run_locust(self, work: Work) -> tuple[Measured, dict[str, float]]:
        users = str(work.concurrency)
        command = [str(self._locust), "-m", "locust", "-f", str(Path(__file__).with_name("soak_locust.py"))]
        command += ["--headless", "--only-summary", "-H", self._mock.url, "-u", users, "-r", users, "-t", "120s"]
        process = measure(command, self._folder, {"SOAK": json.dumps(asdict(work))}, self._core)
        if process.code:
            raise SystemExit(f"Locust exited with {process.code}.")
        return process, json.loads(process.out.splitlines()[-1])


def _medians(repeats: list[Figures]) -> Figures:
    return Figures(*map(median, zip(*(asdict(each).values() for each in repeats), strict=True)))


def _row(label: str, tools: dict[str, Figures], cell: Callable[[Figures], str]) -> None:
    print(f"| {label} | {cell(tools['seatrial'])} | {cell(tools['locust'])} |", flush=True)


def _rate(figures: Figures) -> str:
    return f"{figures.turns_a_second:,.0f} ({figures.cpu_us_a_turn:,.0f} µs of CPU each)"


def _added(true_ms: float) -> Callable[[Figures], str]:
    return lambda figures: (
        f"{figures.p50 - true_ms:,.0f} / {figures.p99 - true_ms:,.0f} ms "
        f"({figures.most_in_flight:,.0f} in flight, mock {figures.mock_late_ms:.1f} ms late)"
    )


def throughput(bench: Bench) -> None:
    _row("Streamed turns a second, 100 at once", *bench.compare(Work("mock-0", 30_000, 100)), _rate)


def latency(bench: Bench) -> None:
    burst = Work("mock-200", 10_000, 1000)
    ramped = replace(burst, ramp_in_s=burst.concurrency * RAMP_IN_S_A_SESSION)
    with_ramp, without = bench.compare(ramped, burst)
    _row(f"p50 / p99 added to 200 ms, 1,000 at once, {ramped.ramp_in_s:g} s ramp-in", with_ramp, _added(200))
    _row("The same, all starting at once", without, _added(200))


def tokens(bench: Bench) -> None:
    true_ms = 200 + 10 * (len(TOKENS) - 1)
    [tools] = bench.compare(Work("mock-200-10", 5000, 1000, ramp_in_s=1000 * RAMP_IN_S_A_SESSION))
    _row(f"Tokens 10 ms apart: p50 / p99 added to {true_ms} ms, 1,000 at once", tools, _added(true_ms))
    _row("Tokens 10 ms apart: turns a second", tools, _rate)


def memory(bench: Bench) -> None:
    works = [Work("mock-0", sessions, 100) for sessions in (3000, 30_000)]
    for work, tools in zip(works, bench.compare(*works), strict=True):
        _row(f"Memory at {work.sessions:,} sessions", tools, lambda figures: f"{figures.megabytes:,.0f} MB")


def long_sessions(bench: Bench) -> None:
    works = [Work("mock-0", 40_000 // turns, 100, turns) for turns in (20, 200)]
    for work, tools in zip(works, bench.compare(*works), strict=True):
        size = tools["seatrial"].request_bytes
        _row(f"{work.turns}-turn sessions ({size:,.0f} bytes a request): turns a second", tools, _rate)


PARTS = {part.__name__: part for part in (throughput, latency, tokens, memory, long_sessions)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all of: {', '.join(PARTS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--locust", type=Path, metavar="PYTHON", help="one that has locust; by default it is installed")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    cores = sorted(os.sched_getaffinity(0))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    locust = arguments.locust or peer_python(LOCUST)
    with running_mock(core=cores[-1]) as mock, tempfile.TemporaryDirectory() as folder:
        Bench(mock, Path(folder), locust, cores[0], 1).compare(Work("mock-0", 10, 1))  # fills the bytecode caches
        print("| | Seatrial | locust |\n|---|---|---|")
        for name in arguments.parts or PARTS:
            PARTS[name](Bench(mock, Path(folder), locust, cores[0], arguments.repeats))


if __name__ == "__main__":
    main()
