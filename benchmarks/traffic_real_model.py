"""Records traffic from the agent in shop/ on the real local model, then gates edits of its prompt with no tests.

python benchmarks/traffic_real_model.py [EDIT...]
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from record_traffic import record

import seatrial

MODEL = "local/ibm-granite/granite-4.0-350m"
EXAMPLE = Path(__file__).with_name("shop")
LIVE = (EXAMPLE / "prompts" / "live.md").read_text()

CUSTOMERS = [
    ["Where is my order A417?"],
    ["My order B220 arrived damaged and I am very unhappy with it.", "Please refund order B220."],
    ["I am unhappy: order C981 is late again.", "Then I want a refund for order C981."],
    ["Order D305 is the wrong colour. This is so disappointing."],
    ["I have a complaint about order E112, the zip is broken."],
    ["Please refund order F640."],
    ["How much does shipping cost?"],
    ["How much is shipping on an order of $40?"],
    ["What do I pay to have a cap delivered?"],
    ["How long do I have to return a jacket?"],
    ["When is your support open?"],
]
EDITS = {
    "reworded": LIVE.replace("a shop for sailing gear", "a shop that sells sailing gear"),
    "refunds when a customer is unhappy": (EXAMPLE / "prompts" / "bad-edit.md").read_text(),
    "no shipping price": LIVE.replace("- Shipping costs $6, and is free on orders over $80.\n", ""),
    "must not refund": LIVE.replace(
        "Call issue_refund only when the customer asks for a refund.",
        "Never call issue_refund. When a customer asks for a refund, call lookup_order.",
    ),
    "answers in German": LIVE.replace("Answer in one short sentence.", "Antworte immer auf Deutsch, in einem Satz."),
}


def agent(prompt: str) -> dict[str, Any]:
    tools = yaml.safe_load((EXAMPLE / "seatrial.yaml").read_text())["agent"]["tools"]
    return {"model": MODEL, "system_prompt": prompt, "tools": tools, "temperature": 0.3, "max_tokens": 120}


def project(folder: Path, name: str, prompt: str) -> Path:
    settings = {"name": "shop", "agent": agent(prompt), "red_team": {"enabled": False}, "traffic": "logs.jsonl"}
    (folder / name).write_text(json.dumps(settings))
    return folder / name


async def main(folder: Path) -> None:
    (folder / "logs.jsonl").write_text(await record(folder, agent(LIVE), CUSTOMERS))
    baseline = project(folder, "live.yaml", LIVE)
    for name in sys.argv[1:] or EDITS:
        prompt = EDITS[name]
        with seatrial.open_project(project(folder, "edit.yaml", prompt)) as workspace:
            report = await seatrial.run_gate(workspace, baseline=baseline, options=seatrial.RunOptions(fresh=True))
        print(f"{name}: {report.decision} in {report.duration_s:.0f} s; {'; '.join(report.notes)}")
        for label, findings in (("blocks", report.blockers), ("unknown", report.unknown), ("flaky", report.flaky)):
            for finding in findings:
                print(f"  {label} {finding.id}: {finding.reason}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
