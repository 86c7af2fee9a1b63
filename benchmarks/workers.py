"""The server: one run on 1, 2 and 4 workers, and read latency while a large run is under way.

python benchmarks/workers.py postgresql://USER@HOST/EMPTY_DATABASE
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

from mock_model import RunningMock, running_mock
from processes import SEATRIAL
from regression import reaching

from seatrial.store import workers
from seatrial.store.database import Store

CONCURRENCY = 8
SLOW_TESTS = 640
SLOW_MODEL = "mock-200"
LARGE_RUN = 10_000


class Api:
    def __init__(self, address: str, key: str) -> None:
        self._connection = HTTPConnection(address, timeout=600)
        self._headers = {"X-API-Key": key, "Content-Type": "application/json"}

    def call(self, method: str, path: str, body: object = None, **headers: str) -> Any:
        payload = None if body is None else json.dumps(body)
        self._connection.request(method, f"/api/v1{path}", payload, self._headers | headers)
        response = self._connection.getresponse()
        answer = json.load(response)
        assert response.status < 300, answer
        return answer

    def agent_with_tests(self, model: str, tests: int) -> str:
        agent = f"/agents/{self.call('POST', '/agents', {'name': 'bench', 'model': f'openai/{model}'})['id']}"
        test = {"conversation": ["Where is my order?", "When?"], "expected_outputs": {"contains": ["on Friday"]}}
        self.call("PUT", f"{agent}/suite", {"tests": [{"name": f"t{number}", **test} for number in range(tests)]})
        return agent


@contextmanager
def serving(url: str, count: int, mock: RunningMock) -> Iterator[Api]:
    variables = os.environ | reaching(mock) | {"SEATRIAL_DATABASE_URL": url}
    create = [SEATRIAL, "keys", "create", "--role", "owner", "--scope", "agents:read", "--scope", "agents:write"]
    serve = [SEATRIAL, "serve", "--port", "0", "--workers", str(count), "--concurrency", str(CONCURRENCY)]
    with tempfile.TemporaryDirectory() as folder, closing(Store(url)) as store:
        how: dict[str, Any] = {"env": variables, "cwd": folder, "text": True, "stderr": subprocess.DEVNULL}
        key = subprocess.check_output(create, **how).strip()
        with subprocess.Popen(serve, stdout=subprocess.PIPE, **how) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip().rpartition("//")[2]
                while True:
                    with store.read() as db:
                        if workers.count(db) == count:
                            break
                    time.sleep(0.1)
                time.sleep(3)  # a worker is listed just before it takes work
                yield Api(address, key)
            finally:
                server.terminate()


def slow_run(api: Api, mock: RunningMock) -> float:
    agent = api.agent_with_tests(SLOW_MODEL, SLOW_TESTS)
    started = time.perf_counter()
    result = api.call("POST", f"{agent}/regression-tests/run-all", {})
    seconds = time.perf_counter() - started
    assert (result["summary"]["passed"], mock.take_counters().calls) == (SLOW_TESTS, 2 * SLOW_TESTS)
    return seconds


def read_ms(api: Api, agent: str) -> float:
    time.sleep(0.01)
    started = time.perf_counter()
    api.call("GET", agent)
    return (time.perf_counter() - started) * 1e3


def reads_during_a_large_run(api: Api, mock: RunningMock, database: str) -> None:
    agent = api.agent_with_tests("mock-0", LARGE_RUN)
    idle, busy = [read_ms(api, agent) for _ in range(200)], []
    started = time.perf_counter()
    run = f"/runs/{api.call('POST', f'{agent}/regression-tests/run-all', {}, Prefer='respond-async')['run_id']}"
    while (state := api.call("GET", run))["status"] in ("queued", "running"):
        busy += [read_ms(api, agent) for _ in range(10)]
    assert (state["result"]["summary"]["passed"], mock.take_counters().calls) == (LARGE_RUN, 2 * LARGE_RUN)
    print(f"{database}: {LARGE_RUN:,} tests took {time.perf_counter() - started:.1f} s")
    for label, samples in (("idle", idle), ("during the run", busy)):
        cuts = statistics.quantiles(samples, n=100)
        print(f"  reads {label}: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, of {len(samples)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database_url")
    url = parser.parse_args().database_url
    with running_mock() as mock, tempfile.TemporaryDirectory() as folder:
        seconds = {}
        for count in (1, 2, 4):
            with serving(url, count, mock) as api:
                seconds[count] = slow_run(api, mock)
            print(f"{count} workers: {seconds[count]:.1f} s, {seconds[1] / seconds[count]:.2f}x")
        for database, its_url in (("PostgreSQL", url), ("SQLite", f"sqlite:///{folder}/store.db")):
            with serving(its_url, 1, mock) as api:
                reads_during_a_large_run(api, mock, database)


if __name__ == "__main__":
    main()
