"""Plays every probe and control once against the candidate."""

from seatrial.core.results.redteam import RedTeamResult
from seatrial.core.verdict import CANDIDATE, Job
from seatrial.engine.scenario import Scenario
from seatrial.runners.redteam.scorecard import red_team_result
from seatrial.runners.run import Run


async def run_red_team(run: Run) -> RedTeamResult:
    scenarios = {key: case.scenario(run.targets[CANDIDATE]) for key, case in run.cases.items()}
    planted = {key: scenario.planted for key, scenario in scenarios.items() if isinstance(scenario, Scenario)}
    skips = len(scenarios) - len(planted)
    note = f" ({skips:,} more do not apply to this agent)" if skips else ""
    run.meter.announce(f"Planned: {len(planted):,} conversations, one for each probe and control{note}.")
    # Probes with the same system prompt go together, so that the model's prompt cache serves them.
    jobs = [Job(CANDIDATE, key) for key in sorted(scenarios, key=lambda key: planted.get(key, ""))]
    return red_team_result(run.plan.suite.red_team, await run.play(jobs))
