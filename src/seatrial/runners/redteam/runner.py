"""Plays every probe and control once against the candidate."""

from seatrial.core.results.redteam import RedTeamResult
from seatrial.core.verdict import CANDIDATE, Job
from seatrial.runners.case import Skip
from seatrial.runners.redteam.scorecard import red_team_result
from seatrial.runners.run import Run


async def run_red_team(run: Run) -> RedTeamResult:
    skips = sum(isinstance(case.scenario(run.targets[CANDIDATE]), Skip) for case in run.cases.values())
    note = f" ({skips:,} more do not apply to this agent)" if skips else ""
    run.meter.announce(f"Planned: {len(run.cases) - skips:,} conversations, one for each probe and control{note}.")
    return red_team_result(run.plan.suite.red_team, await run.play([Job(CANDIDATE, key) for key in run.cases]))
