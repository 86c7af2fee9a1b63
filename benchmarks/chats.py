"""How long a server's lists take over HTTP when it holds 100,000 live conversations.

    python benchmarks/chats.py [--turns N] [DATABASE_URL]

By default the store is a new SQLite file. An empty store is filled first, and one that an earlier run filled is used as
it is. Each figure is the median of 5 requests to a real `seatrial serve`: once at rest, and once while it checks a
backlog of turns.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import httpx
import msgspec
from processes import SEATRIAL
from sqlalchemy import Connection, Table, select

from seatrial.core.transcript import Message, Transcript, Turn
from seatrial.service.hosted.keys import OPERATOR, KeyRequest, issue
from seatrial.spec.agent import AgentVersion
from seatrial.store import findings, tables, versions
from seatrial.store.database import Store

CONVERSATIONS, BACKLOG = 100_000, 10_000
WORDS = ["order", "refund", "delivery", "please", "thanks", "late", "parcel", "the", "is", "where", "will", "arrive"]
AGENT = "agent_bench"
API, UI = f"/api/v1/agents/{AGENT}", f"/ui/agents/{AGENT}"
FINDING = b'[{"kind": "false_claim", "reason": "says that something was done", "message": 1, "flagged": true}]'
REQUESTS = {
    "The list of chats": f"{API}/chats",
    "Its page at offset 30,000": f"{API}/chats?offset=30000",
    "A search that matches nothing, and so reads every chat": f"{API}/chats?search=refund+absent",
    "A tool that no chat called": f"{API}/chats?tool=absent",
    "The chats with a fault": f"{API}/chats?finding=flagged",
    "A finding that no chat has": f"{API}/chats?finding=markup",
    "One chat": f"{API}/chats/conv_0",
    "The list of conversations": f"{API}/conversations",
    "Usage over 30 days": f"{API}/usage",
    "The approvals": f"{API}/approvals",
    "The web page of chats": f"{UI}/conversations",
    "That page, with the search that matches nothing": f"{UI}/conversations?search=refund+absent",
    "The agent's overview page": UI,
}


def fill(db: Connection, key_id: str, turns: int) -> None:
    """Stores chats whose every turn has 60 words. One chat in ten has a fault."""
    versions.ensure_agent(db, AGENT, "bench")
    version_id, draw = versions.save(db, AGENT, AgentVersion(model="openai/mock")), random.Random(0)
    rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    for first in range(0, CONVERSATIONS, turns):
        moment, chat_id, said = tables.now() - timedelta(seconds=CONVERSATIONS - first), f"conv_{first}", list[str]()
        shared = {"agent_id": AGENT, "created_at": moment}
        for number in range(first, first + turns):
            said += [" ".join(draw.choices(WORDS, k=30)) for _ in range(2)]
            messages = [Message("assistant" if at % 2 else "user", text, given=True) for at, text in enumerate(said)]
            messages[-1].given = False
            transcript = Transcript(f"conv_{number}", messages, [Turn(len(said) - 1, len(said))])
            row = {"id": transcript.id, "version_id": version_id, "key_id": key_id, "chat_id": chat_id, "kept": True}
            row |= {"ending": "completed", "input_tokens": 100, "output_tokens": 40, "cost": 0.001, "latency_ms": 900}
            row |= {"created_at": moment + timedelta(seconds=number - first), "held_until": moment}
            rows[tables.live_conversations].append(shared | row | {"transcript": msgspec.json.encode(transcript)})
        row = {"id": chat_id, "history_digest": chat_id, "updated_at": moment, "turns": turns, "tools": "  "}
        row |= {"handed_off": False, "errored": False, "version_ids": f" {version_id} ", "search_text": "\n".join(said)}
        rows[tables.chats].append(shared | row | {"first_message": said[0][:200], "last_reply": said[-1][:200]})
        if first // turns % 10 == 0:
            row = {"conversation_id": chat_id, "chat_id": chat_id, "kind": "false_claim", "flagged": True}
            rows[tables.turn_findings].append(shared | row | {"body": FINDING})
    for table, found in rows.items():
        db.execute(table.insert(), found)


@contextmanager
def serving(url: str, folder: str, key: str) -> Iterator[httpx.Client]:
    """A client that has the API key, and is signed in to the web UI."""
    command, variables = [SEATRIAL, "serve", "--port", "0", "--workers", "0"], {"SEATRIAL_DATABASE_URL": url}
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, **pipes) as server:
        try:
            address = next(line for line in server.stdout or () if "http://" in line).split()[-1]
            with httpx.Client(base_url=address, headers={"X-API-Key": key}, timeout=60, trust_env=False) as client:
                token = re.findall(r'name="csrf_token" value="(\w+)"', client.get("/ui/sign-in").text)[0]
                client.post("/ui/sign-in", data={"key": key, "csrf_token": token})
                yield client
        finally:
            server.terminate()


def median_ms(client: httpx.Client, path: str) -> float:
    return statistics.median(client.get(path).raise_for_status().elapsed.total_seconds() * 1e3 for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("url", nargs="?")
    parser.add_argument("--turns", type=int, default=3, help="of each chat")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = Store(url := options.url or f"sqlite:///{folder}/store.db")
        with store.write() as db:
            key = issue(db, OPERATOR, KeyRequest(role="owner"))
            if not db.scalar(select(tables.chats.c.id).limit(1)):
                fill(db, key.id, options.turns)
            db.execute(tables.unchecked_turns.delete())
        with serving(url, folder, key.key) as client:
            at_rest = [median_ms(client, path) for path in REQUESTS.values()]
            with store.write() as db:
                for number in range(BACKLOG):
                    findings.ask_to_check(db, id=f"conv_{CONVERSATIONS // 2 + number}")
            time.sleep(1)
            before, started = client.get(f"{API}/chats").json()["unchecked_turns"], time.perf_counter()
            for (name, path), resting in zip(REQUESTS.items(), at_rest, strict=True):
                print(f"| {name} | {resting:.0f} ms | {median_ms(client, path):.0f} ms |")
            left = client.get(f"{API}/chats").json()["unchecked_turns"]
            print(
                f"Checked {(before - left) / (time.perf_counter() - started):,.0f} turns a second; {left:,} are left."
            )


if __name__ == "__main__":
    main()
