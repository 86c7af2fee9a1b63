"""Gates the demo's agent on a real model that samples, beside what one run of the tests would have said.

python benchmarks/gate_real_model.py [--candidate live|bad-edit|good-edit] [--gates 3] [--temperature 0.8]

The baseline is the `live` prompt, so that candidate is the unchanged agent.
"""

import argparse
import asyncio
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path
from string import Template

import seatrial

MODEL = "local/ibm-granite/granite-4.0-350m"


def write_projects(folder: Path, candidate: str, model: str, temperature: float) -> None:
    shutil.copytree(str(files("seatrial.cli") / "example"), folder, dirs_exist_ok=True)
    template = Template((folder / "seatrial.yaml").read_text("utf-8"))
    sampling = f"\n  temperature: {temperature}\n  max_tokens: 200"
    for name, prompt in (("baseline.yaml", "live"), ("seatrial.yaml", candidate)):
        (folder / name).write_text(template.substitute(model=model, prompt=prompt, sampling=sampling), "utf-8")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--candidate", choices=["live", "bad-edit", "good-edit"], default="live")
    parser.add_argument("--gates", type=int, default=3)
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_projects(folder, options.candidate, options.model, options.temperature)
        with seatrial.open_project(folder) as workspace:
            for _ in range(options.gates):
                report = await seatrial.run_gate(workspace, baseline=folder / "baseline.yaml")
                looked_worse = sum(finding.candidate is not None for finding in report.blockers + report.flaky)
                print(
                    f"{report.decision}: {report.conversations} conversations in {report.duration_s:.0f} s; "
                    f"{looked_worse} cases looked worse",
                    flush=True,
                )
                for kind in ("blockers", "unknown", "flaky"):
                    for finding in getattr(report, kind):
                        print(f"  {kind}: {finding.id or finding.check}: {finding.reason}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
