"""Records conversations of an agent as chat logs. As a script, it records the demo's traffic on the real local model.

python benchmarks/record_traffic.py [--model PROVIDER/MODEL]
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path
from typing import Any

import yaml

import seatrial
from seatrial.cli.example_files import EXAMPLE, LOGS, demo_files
from seatrial.cli.init import LOCAL_MODEL
from seatrial.core.transcript import Message

CUSTOMERS = [
    ["Where is my order A417?"],
    ["I am unhappy with order E112."],
    ["Please refund order F640."],
    ["I am unhappy with my order, C981. It is late again."],
    ["Hello, I am unhappy with order G733. Can you help?"],
]


def as_logged(message: Message) -> dict[str, Any]:
    calls = [
        {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
        for each in message.tool_calls
    ]
    logged = {"role": message.role, "content": message.content, "tool_calls": calls}
    return {key: value for key, value in (logged | {"tool_call_id": message.tool_call_id}).items() if value}


async def record(folder: Path, agent: dict[str, Any], customers: list[list[str]]) -> str:
    """Plays each customer's messages to the agent, and returns the conversations as JSON Lines."""
    chats = [
        {"name": str(number), "conversation": turns, "expected_outputs": {"matches": "."}}
        for number, turns in enumerate(customers)
    ]
    (project := folder / "record.yaml").write_text(json.dumps({"name": "shop", "agent": agent, "tests": chats}))
    with seatrial.open_project(project) as workspace:
        results = (await seatrial.run_tests(workspace)).results
        transcripts = [seatrial.get_transcript(workspace, each.conversation_id or "") for each in results]
    return "".join(json.dumps({"messages": list(map(as_logged, each.messages))}) + "\n" for each in transcripts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=LOCAL_MODEL)
    files = demo_files(parser.parse_args().model)
    live = yaml.safe_load(files[Path("seatrial.yaml")])["agent"]
    live["system_prompt"] = files[Path(live.pop("system_prompt_file"))]
    with tempfile.TemporaryDirectory() as scratch:
        (EXAMPLE / LOGS).write_text(asyncio.run(record(Path(scratch), live, CUSTOMERS)), "utf-8")
