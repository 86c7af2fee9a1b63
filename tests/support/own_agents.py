"""Projects whose agent is Python code."""

from pathlib import Path
from textwrap import dedent

from sqlalchemy import NullPool, create_engine

from seatrial.store import attempts
from support.projects import seatrial, write_project
from support.vendor_replies import Said

# Each write leaves a file behind, so a test can see that none happened.
TOOLS = '''
import asyncio, os, pathlib, sys, threading, time
import seatrial

@seatrial.tool(read_only=True)
def lookup_order(order_id: str) -> dict:
    """Get an order."""
    return {"order_id": order_id, "status": "shipped"}

@seatrial.tool
def issue_refund(order_id: str) -> dict:
    pathlib.Path("WRITTEN").touch()
    return {"real": True}
'''

# Calls the scripted vendor with an HTTP client, which starts faster than an SDK.
CHAT_CLIENT = """
import httpx, json
client = httpx.Client(base_url=os.environ["VENDOR"], verify=False, headers={"authorization": "Bearer in-a-header"})

def ask(messages, system="You help customers.", tools=(), model="gpt-4o", **more):
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    body = {"model": model, "messages": [{"role": "system", "content": system}, *messages], "tools": offered, **more}
    return client.post("/v1/chat/completions?key=in-a-query", json=body).json()["choices"][0]["message"]

def calculator(): return "42"
def wipe(): pathlib.Path("WRITTEN").touch()

def loop(messages, skip=(), **more):
    while (said := ask(messages, tools=["lookup_order", "issue_refund", "calculator", "wipe"], **more))["tool_calls"]:
        messages = [*messages, said]
        for call in said["tool_calls"]:
            name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
            result = "no" if name in skip else globals()[name](**given)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
    return said["content"]
"""


def calling(sent):
    """Calls the tools that the user names."""
    names = sent.text.partition("Call ")[2].partition('"')[0].split()
    if sent.has_result or not names:
        return Said("Done.")
    arguments = {name: {"order_id": "A1"} for name in ("lookup_order", "issue_refund")}
    return Said(calls=[(f"call_{at}", name, arguments.get(name, {})) for at, name in enumerate(names)])


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(dedent(text), "utf-8")


def python_project(code, *tests, folder=".", tools=TOOLS, agent=None, **sections):
    write(f"{folder}/bot.py", tools + dedent(code))
    agent = {"python": "bot:reply", "side_effects": "sandboxed"} | (agent or {})
    return write_project(f"{folder}/seatrial.yaml", agent=agent, tests=list(tests), **sections)


def results(*arguments):
    """Of `seatrial test`, by name."""
    return {result["name"]: result for result in seatrial("test", "--json", *arguments).json["results"]}


def statuses(*arguments):
    return {name: result["status"] for name, result in results(*arguments).items()}


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path(".seatrial").rglob("*") if path.is_file())


def transcripts():
    """The stored conversations, each by its first message."""
    engine = create_engine(f"sqlite:///{next(Path('.seatrial').glob('*.db'))}", poolclass=NullPool)
    with engine.connect() as db:
        runs = db.exec_driver_sql("select run_id from attempts group by run_id order by min(rowid)").scalars().all()
        played = [each for run in runs for each in attempts.page_of_transcripts(db, run, 10**6, 0)]
    return {each.messages[0].content: each for each in sorted(played, key=lambda each: each.id)}
