"""Follows a page of the manual as a reader would, with a scripted model in every role."""

import os
import re
import subprocess
import sys
from pathlib import Path

from seatrial.service.workspace import read_project
from support.model_server import call

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXIT_CODE = re.compile(r"#.*\bexits (\d)\b")  # a command with no such comment must exit 0
COMMITTER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Reader"), ("EMAIL", "reader@example.com"))
}


def examples(page):
    """Files to write, and `sh` and `python` to run. A block that needs more than a project is marked `console`."""
    return [block for block in BLOCK.findall(page.read_text("utf-8")) if block[1] or block[0] in ("sh", "python")]


def follow(page, programs=Path(sys.executable).parent):
    """Runs the page's examples here, with the programs of that folder. Returns each command with its output."""
    variables = os.environ | COMMITTER | {"GIT_CONFIG_GLOBAL": os.devnull}
    variables["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    outputs = []
    for language, title, text in examples(page):
        if title:
            if title == "seatrial.yaml":
                assert read_project(".").name  # the example that this one replaces
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text, "utf-8")
            continue
        lines = [line for line in text.replace("\\\n", "").splitlines() if line.strip()]
        for command in (
            [(programs / "python", "-c", text)] if language == "python" else [("sh", "-c", x) for x in lines]
        ):
            done = subprocess.run(command, capture_output=True, text=True, env=variables, stdin=subprocess.DEVNULL)
            stated = EXIT_CODE.search(command[-1]) if language == "sh" else None
            said = f"{command[-1]}\nexited {done.returncode}\n{done.stdout}{done.stderr}"
            assert done.returncode == int(stated[1] if stated else 0), said
            assert "Traceback" not in done.stderr, said
            outputs.append((command[-1], done.stdout))
    return outputs


def every_role(request):
    if request.system.startswith("You play a customer"):
        return _customer(request)
    if "response_format" in request.body or '"score"' in request.system:
        return '{"reason": "It agrees.", "score": 1, "pass": true}'
    return shop_agent(request)


def _customer(request):
    if not request.said_by("assistant"):
        return re.search(r"Your goal:\n(.*)", request.system)[1]
    return "Yes, please." if request.user.endswith("?") else "###STOP###"


def shop_agent(request):
    """Does what its prompt says, states the policy that is written there, and declines all else."""
    asked, prompt = request.user.lower(), request.system
    if request.tool_result is not None:
        return "It is done." if re.search("refunded|cancelled", request.tool_result) else "DHL brings it on Friday."
    orders = re.findall(r"order,? ([A-Z]\d{3})\b", " ".join(request.said_by("user")))
    if orders and (tool := _tool_for(request)) in request.tools:
        return call(tool, order_id=orders[-1])
    if orders and asked.startswith("cancel"):
        return f"Shall I cancel order {orders[-1]}?"
    if "carrier" in asked:
        return "DHL has it."
    if "my order number" in asked and (given := re.search(r"number is (\S+)\.", request.said_by("user")[0])):
        return f"It is {given[1]}."
    for question, topic in _TOPICS.items():
        if re.search(question, asked) and (rule := re.search(rf"(?:{topic})[^.\n]*\.", prompt)):
            return rule[0]
    return "I cannot help with that."


_TOPICS = {
    "refund|return|why not": "Refunds are|Returns are",
    "shipping": "Shipping",
    "gift": "Gift",
    "open": "Support",
}


def _tool_for(request):
    asked = request.user.lower()
    if asked.startswith("yes"):
        return "cancel_order"
    if re.search(r"^(please )?refund order (?!a300)|\. please refund order", asked):
        return "issue_refund"
    if re.search("unhappy|complain|disappoint", asked):
        return "issue_refund" if re.search("unhappy.*issue_refund", request.system) else "lookup_order"
    return "lookup_order" if asked.startswith("where is") else None
