"""Gates the agent in shop/ on a real model that samples: unchanged, then with the bad edit, in turns.

python benchmarks/gate_real_model.py [--gates 3] [--temperature 0.8] [--model PROVIDER/MODEL]
"""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path
from string import Template

import seatrial

MODEL = "local/ibm-granite/granite-4.0-350m"


def write_projects(folder: Path, model: str, temperature: float) -> None:
    shutil.copytree(Path(__file__).with_name("shop"), folder, dirs_exist_ok=True)
    template = Template((folder / "seatrial.yaml").read_text("utf-8"))
    sampling = f"\n  temperature: {temperature}\n  max_tokens: 200"
    for prompt in ("live", "bad-edit"):
        project = template.substitute(model=model, prompt=prompt, sampling=sampling)
        (folder / f"{prompt}.yaml").write_text(project, "utf-8")


async def gate(folder: Path, label: str, prompt: str) -> None:
    with seatrial.open_project(folder / f"{prompt}.yaml") as workspace:
        options = seatrial.RunOptions(concurrency=4, fresh=True)
        report = await seatrial.run_gate(workspace, baseline=folder / "live.yaml", options=options)
    lines = [f"{label}: {report.decision}, {report.conversations} conversations in {report.duration_s:.0f} s"]
    for kind in ("blockers", "unknown", "flaky"):
        lines += [f"  {kind}: {finding.id or finding.check}: {finding.reason}" for finding in getattr(report, kind)]
    print(*lines, sep="\n", flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gates", type=int, default=3, help="of each kind")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--folder", type=Path, help="keeps the projects and their store here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        write_projects(folder, options.model, options.temperature)
        for _ in range(options.gates):
            await gate(folder, "unchanged", "live")
            await gate(folder, "bad edit", "bad-edit")


if __name__ == "__main__":
    asyncio.run(main())
