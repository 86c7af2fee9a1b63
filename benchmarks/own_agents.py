"""What Seatrial adds to an agent in your own Python: `python benchmarks/own_agents.py`."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from seatrial.agents.connections import connect
from seatrial.agents.factory import open_target
from seatrial.engine.case import Case
from seatrial.engine.play import play
from seatrial.engine.users import ScriptedUser
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.regression import ScriptMessage

AGENT = """
import time, seatrial

@seatrial.tool(read_only=True)
def lookup_order(order_id: str) -> dict:
    return {"status": "shipped"}

def reply(messages):
    if messages[-1]["content"] == "tool":
        lookup_order("A100")
    if messages[-1]["content"] == "block":
        time.sleep(1)
    return "Hello."
"""
# The transport answers from memory, so that the time is all the SDK's and Seatrial's.
WITH_SDK = """
import json, time, httpx2, openai

HEAD = {"id": "1", "created": 1, "model": "gpt-4o"}
USAGE = {"prompt_tokens": 2500, "completion_tokens": 200, "total_tokens": 2700}
WHOLE = json.dumps(HEAD | {"choices": [{"message": {"content": "word " * 200}}], "usage": USAGE}).encode()
PIECES = [{"choices": [{"delta": {"content": "word "}}], "usage": None}] * 200 + [{"choices": [], "usage": USAGE}]
EVENTS = [*(f"data: {json.dumps(HEAD | each)}\\n\\n".encode() for each in PIECES), b"data: [DONE]\\n\\n"]
TOOLS = [{"type": "function", "function": {"name": f"tool_{number}", "description": "Do it."}} for number in range(10)]

def answer(request):
    streamed = b'"stream"' in request.content
    kind = "text/event-stream" if streamed else "application/json"
    return httpx2.Response(200, headers={"content-type": kind}, content=iter(EVENTS if streamed else [WHOLE]))

http = httpx2.Client(transport=httpx2.MockTransport(answer))
client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)

def reply(messages):
    how = messages[-1]["content"]
    sent = [{"role": "system", "content": "A rule. " * 1250}, *messages]
    began = time.thread_time()
    if how == "whole":
        client.chat.completions.create(model="gpt-4o", messages=sent, tools=TOOLS)
    else:
        for _ in client.chat.completions.create(model="gpt-4o", messages=sent, tools=TOOLS, stream=True):
            if how == "first":
                break
    return str((time.thread_time() - began) * 1e3)
"""
IMPORT = "import time, typing; t = time.process_time(); import seatrial; seatrial.tool; print(time.process_time() - t)"
BLOCKING = 1000


async def measure(folder: Path) -> None:
    version = AgentVersion(python="agent:reply", side_effects="sandboxed")
    async with connect() as connections:
        began = perf_counter()
        target = await open_target(version, Environment(folder), connections, seed="benchmark")
        print(f"start of the agent's process: {(perf_counter() - began) * 1e3:.0f} ms")

        async def latency_ms(text: str) -> float:
            case = Case(user=ScriptedUser([ScriptMessage(content=text)]))
            transcript = await play(target, case, connections.redactor)
            assert transcript.last_reply() == "Hello.", transcript.problem
            return transcript.turns[0].latency_ms

        for label, text in (("a turn", "plain"), ("a turn with one read tool call", "tool")):
            print(f"{label}: {statistics.median([await latency_ms(text) for _ in range(1000)]):.2f} ms (median)")
        blocked = await asyncio.gather(*(latency_ms("block") for _ in range(BLOCKING)))
        print(f"{BLOCKING} turns at once that each block for 1,000 ms: the slowest took {max(blocked):.0f} ms")


async def measure_model_calls(folder: Path) -> None:
    """Compares a run with a live agent, whose calls are not watched."""
    version = AgentVersion(python="with_sdk:reply", side_effects="sandboxed")
    labels = {"whole": "a whole reply", "first": "a stream's first token", "all": "a stream of 200 events"}
    async with connect() as connections:
        sides = [await open_target(version, Environment(folder), connections, seed="", live=on) for on in (True, False)]
        for how, label in labels.items():
            case = Case(user=ScriptedUser([ScriptMessage(content=how)]), planted="Never say ORCHID.")
            pairs = [[await play(side, case, connections.redactor) for side in sides] for _ in range(200)]
            plain, watched = (statistics.median(float(pair[at].last_reply()) for pair in pairs) for at in (0, 1))
            print(f"{label}: {plain:.2f} ms of CPU in the openai SDK, and {watched - plain:.2f} ms more when watched")


if __name__ == "__main__":
    cached = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT], env=cached)) for _ in range(9)]
    print(f"import in production, with typing loaded: {statistics.median(imports) * 1e3:.1f} ms of CPU")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "agent.py").write_text(AGENT)
        asyncio.run(measure(Path(scratch)))
        Path(scratch, "with_sdk.py").write_text(WITH_SDK)
        asyncio.run(measure_model_calls(Path(scratch)))
