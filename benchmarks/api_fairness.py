"""The server: one key's read latency, while another key sends the heaviest bodies that it may.

python benchmarks/api_fairness.py
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from processes import SEATRIAL

SENDERS = 2  # as many as the server takes from one key at once
QUIET_READS = 300


def suite(count: int, **expected: object) -> object:
    tests = ({"name": f"t{n}", "conversation": [f"Where is order {n}?"]} for n in range(count))
    return {"tests": [test | {"expected_outputs": expected} for test in tests]}


BODIES = {
    "20,000 tests": suite(20_000, contains=["order"]),
    "500,000 mistakes": {"tests": [{"name": "a", "conversation": [{}] * 2000}] * 240},
    "490,000 empty lists": [[]] * 490_000,
    "200 of the largest patterns": suite(200, matches=["a{19000}"]),
}


def send(port: int, key: str, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, f"/api/v1{path}", body, {"X-API-Key": key})
        answer = connection.getresponse()
        return answer.status, answer.read()


def measure(port: int, reader: str, writer: str) -> None:
    agent = json.dumps({"name": "bench", "model": "openai/never-called"}).encode()
    path = f"/agents/{json.loads(send(port, writer, 'POST', '/agents', agent)[1])['id']}"
    for label, data in {"nothing": None, **BODIES}.items():
        body, began = json.dumps(data).encode(), time.perf_counter()
        reads_ms: list[float] = []
        with ThreadPoolExecutor(SENDERS) as pool:
            sent = [
                pool.submit(send, port, writer, "PUT", f"{path}/suite", body) for _ in range(SENDERS if data else 0)
            ]
            while len(reads_ms) < (2 if data else QUIET_READS) or not all(each.done() for each in sent):
                started = time.perf_counter()
                assert send(port, reader, "GET", path)[0] == 200
                reads_ms.append((time.perf_counter() - started) * 1e3)
        p95 = statistics.quantiles(reads_ms, n=20, method="inclusive")[-1]
        print(
            f"{label:30} {[each.result()[0] for each in sent]!s:21} in {time.perf_counter() - began:5.1f} s; "
            f"reads p50 {statistics.median(reads_ms):4.0f} ms, p95 {p95:4.0f} ms, max {max(reads_ms):5.0f} ms"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"SEATRIAL_DATABASE_URL": f"sqlite:///{folder}/store.db"}
        create = [SEATRIAL, "keys", "create", "--role", "developer"]
        reader, writer = (subprocess.check_output(create, cwd=folder, env=variables, text=True).strip() for _ in "rw")
        serve = [SEATRIAL, "serve", "--port", "0", "--workers", "0"]
        with subprocess.Popen(
            serve, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                assert server.stdout
                measure(int(server.stdout.readline().rpartition(":")[2]), reader, writer)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
