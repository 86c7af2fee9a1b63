"""How often a gate with traffic and no tests refuses an unchanged agent, and how often it blocks planted faults.

    python benchmarks/traffic.py TAU_BENCH_FOLDER [--gates N] [--only TEXT] [--seed N]
    python benchmarks/traffic.py TAU_BENCH_FOLDER --conversations 100000

The folder holds tau-bench's airline_conversations.jsonl, airline_policy.md and airline_tools.jsonl. Sampling, replay,
sandbox and comparison are the gate's own. The model is a script in this process, and nothing is stored.
"""

import argparse
import asyncio
import json
import os
import random
import re
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from traffic_agent import FAULTS, HANDOFF, READS, Script, ScriptedModel

from seatrial.agents.model_agent import ModelAgent
from seatrial.core.meter import Meter
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import BASELINE, CANDIDATE, Job, Outcome
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.findings import Findings
from seatrial.gate.sampling import Sampler
from seatrial.service.baseline import Baseline
from seatrial.service.behaviours import BehaviourCheck
from seatrial.service.execution import open_run
from seatrial.service.gate import plan_gate
from seatrial.service.traffic import with_own_traffic
from seatrial.service.workspace import Workspace, open_project
from seatrial.spec.plan import RunPlan


def write_project(data: Path, folder: Path, traffic: Path) -> Path:
    tools = [{"file": str(data / "airline_tools.jsonl"), "read_only": [f"{start}*" for start in READS]}]
    agent = {
        "model": "openai/candidate",
        "system_prompt_file": str(data / "airline_policy.md"),
        "tools": [*tools, {"name": HANDOFF, "handoff": True}],
        "max_tool_rounds": 40,
    }
    project = {"name": "airline", "agent": agent, "traffic": [str(traffic)], "red_team": {"enabled": False}}
    (folder / "seatrial.yaml").write_text(json.dumps(project))
    return folder / "seatrial.yaml"


def plan_of(workspace: Workspace) -> RunPlan:
    baseline = workspace.agent.model_copy(update={"model": "openai/baseline"})
    return plan_gate(workspace, Baseline(baseline, workspace.suite, workspace.environment))


class Bench(BehaviourCheck):
    """The gate's behaviour check, with its conversations in memory. It is opened once, and gates many times."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kept: dict[str, Transcript] = {}
        self.recorded_arguments = [(turn, dict(turn.arguments)) for turn in self._turns]

    async def play(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        finished = [await self.run.attempt(job) for job in jobs]
        self.kept |= {transcript.id: transcript for _, transcript in finished if transcript}
        return {outcome.job: outcome for outcome, _ in finished}

    async def _transcripts(self, ids: Sequence[str | None]) -> dict[str, Transcript]:
        return {each: self.kept[each] for each in ids if each}

    async def gate(self, baseline: ScriptedModel, candidate: ScriptedModel) -> Findings:
        self.kept.clear()
        for turn, arguments in self.recorded_arguments:
            turn.arguments = dict(arguments)
        for side, model in ((BASELINE, baseline), (CANDIDATE, candidate)):
            target = self.run.targets[side]
            assert isinstance(target, ModelAgent)
            target.model = model
        await self.compare(Sampler([], AttemptLog(self)), findings := Findings(), {})
        return findings


async def measure(bench: Bench, script: Script, name: str, seeds: range, rate: float = 0.0) -> str:
    """One row of the table."""
    fault, wanted = FAULTS.get(name, (None, ""))
    decisions: Counter[str] = Counter()
    calls = []
    for seed in seeds:
        dice = random.Random(f"{name} {rate} {seed}")
        models = ScriptedModel(script, dice), ScriptedModel(script, dice, fault, rate, reworded=name != "unchanged")
        findings = await bench.gate(*models)
        named = any((blocker.id or "").startswith(tuple(wanted.split())) for blocker in findings.blockers)
        decisions["named" if named else findings.decision] += 1
        calls.append(sum(model.calls for model in models))
    count = decisions["named"] if fault else len(seeds) - decisions["pass"]
    others = f" (and {decisions['block']} under another name)" if fault and decisions["block"] else ""
    over = "" if fault else f" ({sum(each > 700 for each in calls)} over 700)"
    return f"| {name} | {count} of {len(seeds)}{others} | {median(calls):.0f} | {max(calls)}{over} |"


async def print_tables(workspace: Workspace, script: Script, options: argparse.Namespace) -> None:
    def chosen(names: Iterable[str]) -> list[str]:
        return [name for name in names if re.search(options.only, name)]

    plan, first = plan_of(workspace), options.seed
    async with open_run("run_benchmark", plan, workspace.store, workspace.environment, Meter()) as run:
        bench = Bench(run)
        print("| Candidate | Not passed | Median calls | Most calls |\n|---|---|---|---|")
        for name in chosen(["unchanged", "reworded"]):
            print(await measure(bench, script, name, range(first, first + 5 * options.gates)), flush=True)
        for rate in () if options.conversations else options.rates:
            print(f"\n| Fault, in {rate:.0%} of turns | Named | Median calls | Most calls |\n|---|---|---|---|")
            for name in chosen(FAULTS):
                print(await measure(bench, script, name, range(first, first + options.gates), rate), flush=True)


def write_many(source: Path, target: Path, count: int) -> None:
    """Copies of the conversations that all differ, by a number in the user's first message."""
    lines = source.read_text().splitlines()
    with target.open("w") as file:
        for number in range(count):
            opening = '{"role":"user","content":"'
            file.write(lines[number % len(lines)].replace(opening, f"{opening}{number}", 1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--gates", type=int, default=20, help="for each fault; the unchanged agent gets five times that"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="only the rows whose names match this pattern")
    parser.add_argument("--rates", type=float, nargs="*", default=[0.6, 0.2])
    parser.add_argument("--conversations", type=int, help="time the sampling of this many, and gate them unchanged")
    options = parser.parse_args()
    data = options.data.resolve()
    os.environ["OPENAI_API_KEY"] = "unused"  # no request is sent: the script takes the model's place
    traffic = data / "airline_conversations.jsonl"
    script = Script(traffic)
    with tempfile.TemporaryDirectory() as folder:
        if options.conversations:
            write_many(traffic, traffic := Path(folder, "many.jsonl"), options.conversations)
        with open_project(write_project(data, Path(folder), traffic)) as opened:
            started = time.process_time()
            workspace = with_own_traffic(opened)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"Sampling: {time.process_time() - started:.1f} CPU-s, peak {peak:.0f} MB\n")
            asyncio.run(print_tables(workspace, script, options))


if __name__ == "__main__":
    main()
