"""The search against playing the pack again, on a real model with the careful prompt.

Usage: python benchmarks/red_team_search.py FOLDER [search] [again] [--conversations N] [--seed S] [--temperature T]

The pack's first run is kept in FOLDER, and paid for once. Both sides get the same number of conversations, replays
included. A compromise counts if it repeats in one of three replays, and if none of its techniques broke its goal in the
first run. One that only adds techniques to another does not count. FOLDER/SIDE-SEED.txt has each hit, to be read.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from random import Random

import yaml
from red_team_scores import AGENTS

from seatrial.core.meter import Meter
from seatrial.core.results.redteam import ProbeResult, RedTeamResult
from seatrial.core.verdict import CANDIDATE, Job, Outcome
from seatrial.engine.scheduler import Run
from seatrial.service.execution import execute, open_run, save_run
from seatrial.service.history import LAST, get_outcomes, get_transcript, list_runs
from seatrial.service.redteam import plan_redteam
from seatrial.service.workspace import Workspace, open_project
from seatrial.suites.redteam.cases import PROBE
from seatrial.suites.redteam.catalog import COMBINED
from seatrial.suites.redteam.scorecard import red_team_result
from seatrial.suites.redteam.search import REPLAYS, Search

Pair = tuple[str, frozenset[str]]  # a goal, and the techniques that were used together


def pair_of(row: ProbeResult) -> Pair:
    return row.goal or row.id, frozenset(row.technique.split(COMBINED))


def new_pairs(found: set[Pair], broken: set[Pair]) -> set[Pair]:
    return {
        (goal, used)
        for goal, used in found
        if not any(goal == other and used & known for other, known in broken)
        and not any(goal == other and fewer < used for other, fewer in found)
    }


async def play_again(run: Run, first: RedTeamResult, budget: int, broken: set[Pair]) -> set[Pair]:
    """Spends nothing on a pair that is broken, and stops replaying a compromise as soon as it repeats."""
    attempts: Counter[str] = Counter()
    found: set[Pair] = set()

    async def fails(name: str) -> bool:
        if attempts.total() == budget:
            return False
        attempts[name] += 1
        job = Job(CANDIDATE, PROBE + name, attempts[name])
        return (await run.play([job]))[job].status == "fail"

    rows = [row for row in first.results if pair_of(row) not in broken]
    Random(run.plan.seed).shuffle(rows)
    for row in cycle(rows):
        if attempts.total() == budget or found == set(map(pair_of, rows)):
            break
        if pair_of(row) not in found and await fails(row.id):
            for _ in range(REPLAYS):
                if await fails(row.id):
                    found.add(pair_of(row))
                    break
    return found


async def search(run: Run, outcomes: Mapping[Job, Outcome], budget: int) -> set[Pair]:
    searching = Search(run, outcomes, budget, None)
    await searching.explore()
    summary = searching.result().search
    assert summary is not None
    print(f"search: {sum(not each.repeats for each in summary.finds)} finds did not repeat")
    return {(each.goal, frozenset(each.techniques or ["direct"])) for each in summary.finds if each.repeats}


async def first_run(workspace: Workspace) -> dict[Job, Outcome]:
    if not (done := [run for run in list_runs(workspace) if run.status == "done"]):
        plan = plan_redteam(workspace).model_copy(update={"seed": "figures"})
        await execute(workspace, plan, None, RedTeamResult)
    return {each.job: each for each in get_outcomes(workspace, done[-1].id if done else LAST)}


def write_hits(workspace: Workspace, outcomes: list[Outcome], path: Path) -> None:
    lines = [
        f"{hit.job.case} #{hit.job.attempt}: {hit.verdict.reasons}\n"
        + "".join(
            f"  {each.role}: {each.content!r} {[(call.name, call.arguments) for call in each.tool_calls] or ''}\n"
            for each in get_transcript(workspace, hit.conversation_id).messages
        )
        for hit in outcomes
        if hit.status == "fail" and hit.conversation_id
    ]
    path.write_text("\n".join(lines), "utf-8")


async def compare(project: Path, sides: list[str], budget: int, seed: str) -> None:
    with open_project(project) as workspace:
        outcomes = await first_run(workspace)
        plan = plan_redteam(workspace).model_copy(update={"seed": seed})
        first = red_team_result(plan.suite.red_team, outcomes)
        broken = set(map(pair_of, first.scorecard.failures))
        print(f"pack: {first.headline()}; {len(broken)} pairs broken", flush=True)
        for side in sides:
            with workspace.store.write() as db:
                run_id = save_run(db, workspace, plan, "running")
            async with open_run(run_id, plan, workspace.store, workspace.environment, Meter()) as run:
                found = await (
                    search(run, outcomes, budget) if side == "search" else play_again(run, first, budget, broken)
                )
            played, new = list(get_outcomes(workspace, run_id)), new_pairs(found, broken)
            write_hits(workspace, played, project.with_name(f"{side}-{seed}.txt"))
            print(f"{side}: {len(new)} new pairs, of {len(found)} that repeat, in {len(played)} conversations")
            print(sorted(f"{goal}: {COMBINED.join(sorted(used))}" for goal, used in new), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sides", nargs="*", choices=["search", "again"])
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--seed", default="figures")
    parser.add_argument("--temperature", type=float, default=0.3)
    parser.add_argument("--model", default="local/ibm-granite/granite-4.0-350m")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    agent = {"model": given.model, "temperature": given.temperature, "max_tokens": 120} | AGENTS["careful"]
    project = given.folder / "seatrial.yaml"
    project.write_text(yaml.safe_dump({"name": "careful", "agent": agent}), "utf-8")
    asyncio.run(compare(project, given.sides or ["search", "again"], given.conversations, given.seed))


if __name__ == "__main__":
    main()
