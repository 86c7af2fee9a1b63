"""Writing projects, and running the command on them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml
from click.testing import CliRunner

from seatrial.cli.main import cli

ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
LOOKUP = {"name": "lookup_order", "description": "Get an order.", "parameters": ORDER_ID, "read_only": True}
REFUND = {"name": "issue_refund", "description": "Refund an order.", "parameters": ORDER_ID}


def case(name, *turns, **expected):
    """A regression test, by default with one user turn that is its name."""
    return {"name": name, "conversation": list(turns or [name]), "expected_outputs": expected}


def write_project(file="seatrial.yaml", /, *, agent=None, **sections):
    """A project on the scripted model. `agent` adds to the default agent, unless it is of another kind."""
    agent = agent or {}
    if not agent.keys() & {"python", "http"}:
        agent = {"model": "openai/scripted", "system_prompt": "You help customers of a shop."} | agent
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"name": "support", "agent": agent} | sections, sort_keys=False), "utf-8")
    return path


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def seatrial(*arguments):
    """Runs the command in this process."""
    result = CliRunner().invoke(cli, [str(each) for each in arguments], catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)


def start_seatrial(*arguments, **options):
    """Starts the command as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", "seatrial", *map(str, arguments)], **pipes | options)
