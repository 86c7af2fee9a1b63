"""The soak benchmark's sessions, for locust. The variable SOAK holds the workload as JSON.

It reads each stream whole and then parses it, which is locust's cheapest way, and gives no time to first token.
"""

import json
import os
import time
from itertools import count

import gevent
from locust import FastHttpUser, events, task
from locust.exception import StopUser

WORK = json.loads(os.environ["SOAK"])
users, started, finished = count(), count(), count(1)
latencies_ms: list[float] = []


class Customer(FastHttpUser):
    def on_start(self) -> None:
        # Locust's own spawn rate starts users in bursts, a second apart.
        gevent.sleep(next(users) * WORK["ramp_in_s"] / WORK["concurrency"])

    @task
    def session(self) -> None:
        if next(started) >= WORK["sessions"]:
            raise StopUser
        history = []
        for turn in range(WORK["turns"]):
            history.append({"role": "user", "content": WORK["script"][turn % len(WORK["script"])]})
            history.append({"role": "assistant", "content": self.ask(history)})
        if next(finished) == WORK["sessions"]:
            gevent.spawn(self.environment.runner.quit)

    def ask(self, history: list[dict[str, str]]) -> str:
        began = time.perf_counter()
        body = {"model": WORK["model"], "messages": history, "stream": True}
        lines = self.client.post("/chat/completions", json=body).text.splitlines()
        chunks = (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {"))
        reply = "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])
        latencies_ms.append((time.perf_counter() - began) * 1e3)
        return reply


@events.quitting.add_listener
def print_percentiles(**_: object) -> None:
    latencies_ms.sort()
    print(json.dumps({f"p{rank}": latencies_ms[-(-rank * len(latencies_ms) // 100) - 1] for rank in (50, 99)}))
