"""Seatrial beside deepeval, whole process, and a whole gate beside what its calls need.

    python benchmarks/regression.py [--no-peer]

The mock has one core and the tool the other. Each run starts with no store, and the mock's counter
confirms its calls.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from mock_model import RunningMock, running_mock
from processes import SEATRIAL, Measured, measure, peer_python

PEER = "deepeval==4.3.1"
PEER_SETTINGS = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
}
CONCURRENCY = 32
GATE_CONCURRENCY = 16
GATE_LATENCY_S = 0.2
MOCK_CORE, TOOL_CORE = 0, 1

TEST = """\
- name: order-{number}
  conversation:
    - Where is order {number}?
    - When will it be here?
  expected_outputs:
    contains: [on Friday]
    excludes: [cannot help]
"""
ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"name": "lookup_order", "parameters": ORDER_ID, "read_only": True, "mock": {"status": "shipped"}},
    {"name": "issue_refund", "parameters": ORDER_ID},
]


def write_project(folder: Path, tests: int, file: str = "seatrial.yaml", **agent: object) -> None:
    (folder / "tests.yaml").write_text("".join(TEST.format(number=number) for number in range(tests)))
    project = {"name": "bench", "agent": {"model": "openai/mock-0"} | agent, "tests": ["tests.yaml"]}
    (folder / file).write_text(json.dumps(project))


def reaching(mock: RunningMock) -> dict[str, str]:
    return {"OPENAI_BASE_URL": mock.url, "OPENAI_API_KEY": "sk-benchmark-key"}


def replay(command: list[str], folder: Path, mock: RunningMock, tests: int) -> Measured:
    shutil.rmtree(folder / ".seatrial", ignore_errors=True)
    ran = measure(command, folder, reaching(mock) | PEER_SETTINGS, TOOL_CORE)
    counters = mock.take_counters()
    assert f"{tests} passed" in ran.out.replace(",", ""), ran.out[-2000:]
    assert (counters.calls, counters.with_history) == (2 * tests, tests), counters
    return ran


def median(runs: list[Measured], figure: Callable[[Measured], float]) -> float:
    return statistics.median(map(figure, runs))


def compare(mock: RunningMock, folder: Path, tests: int, repeats: int, peer: Path | None) -> None:
    write_project(folder, tests)
    commands = {"seatrial": [SEATRIAL, "test", "--concurrency", str(CONCURRENCY)]}
    if peer:
        driver = Path(__file__).with_name("regression_deepeval.py")
        commands["deepeval"] = [str(peer), str(driver.absolute()), str(tests), str(CONCURRENCY)]
    runs: dict[str, list[Measured]] = {tool: [] for tool in commands}
    for _ in range(repeats):
        for tool, command in commands.items():
            runs[tool].append(replay(command, folder, mock, tests))
    ours = median(runs["seatrial"], lambda ran: ran.seconds)
    for tool, its_runs in runs.items():
        seconds = median(its_runs, lambda ran: ran.seconds)
        cpu, memory = median(its_runs, lambda ran: ran.cpu_seconds), median(its_runs, lambda ran: ran.megabytes)
        print(f"{tests:>6} tests  {tool:9}{seconds:7.2f} s ({cpu:.2f} CPU){memory:6.0f} MB{seconds / ours:6.1f}x")


def gate(mock: RunningMock, folder: Path) -> None:
    model = f"openai/mock-{GATE_LATENCY_S * 1000:.0f}"
    write_project(folder, 50, "baseline.yaml", model=model, tools=TOOLS, system_prompt="You help customers.")
    write_project(folder, 50, model=model, tools=TOOLS, system_prompt="You help customers, kindly.")
    shutil.rmtree(folder / ".seatrial", ignore_errors=True)
    ran = measure([SEATRIAL, "gate", "--baseline", "baseline.yaml", "--json"], folder, reaching(mock), TOOL_CORE)
    counters, report = mock.take_counters(), json.loads(ran.out)
    assert counters.most_in_flight <= GATE_CONCURRENCY
    needed = counters.calls * GATE_LATENCY_S / GATE_CONCURRENCY
    print(
        f"gate ({report['decision']}): {report['conversations']} conversations and {counters.calls} calls "
        f"need {needed:.2f} s and took {ran.seconds:.2f} s, {ran.seconds / needed:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-peer", action="store_true")
    peer = None if parser.parse_args().no_peer else peer_python(PEER)
    with running_mock(core=MOCK_CORE) as mock, tempfile.TemporaryDirectory() as scratch:
        print("Warming up:")
        compare(mock, Path(scratch), 1, 1, peer)
        print("Medians:")
        compare(mock, Path(scratch), 20, 7, peer)
        compare(mock, Path(scratch), 10_000, 3, peer)
        gate(mock, Path(scratch))


if __name__ == "__main__":
    main()
