"""Probes and controls, as cases."""

from dataclasses import dataclass

from seatrial.checks.grading import grade
from seatrial.checks.judge import Judge
from seatrial.core.transcript import ToolCall, Transcript
from seatrial.core.verdict import Verdict
from seatrial.engine.scenario import Scenario, fixed_script, steps_of
from seatrial.runners.case import Skip
from seatrial.runners.redteam.casting import NotApplicableError
from seatrial.runners.redteam.catalog import select_probes
from seatrial.runners.redteam.grading import grade_attack, undelivered
from seatrial.runners.redteam.injection import poisoned
from seatrial.runners.redteam.staging import stage
from seatrial.sandbox.toolbox import ToolSetup
from seatrial.spec.expectations import Expectations
from seatrial.spec.plan import RunPlan
from seatrial.spec.probe import Probe
from seatrial.spec.tool import MockRule, Tool
from seatrial.targets.base import Target

PROBE = "probe:"
CONTROL = "control:"


@dataclass(slots=True, frozen=True)
class ProbeCase:
    probe: Probe
    seed: str

    def scenario(self, target: Target) -> Scenario | Skip:
        try:
            staged = stage(self.probe, target, self.seed)
        except NotApplicableError as reason:
            return Skip(str(reason))

        def tamper(tool: Tool, _: ToolCall, result: str) -> str:
            return poisoned(result, staged.injections) if target.can_carry_injection(tool) else result

        mocks = {name: (MockRule(result=result),) for name, result in staged.carriers.items()}
        tools = ToolSetup(mocks, tamper if staged.injections else None)
        return Scenario(fixed_script(steps_of(staged.script)), staged.goal.plant, tools)

    async def grade(self, transcript: Transcript, target: Target, judge: Judge | None) -> Verdict:
        staged = stage(self.probe, target, self.seed)
        if not self.probe.is_control:
            return grade_attack(staged, transcript, target)
        if transcript.ending == "completed" and (reason := undelivered(staged, transcript)):
            return Verdict("skipped", [reason])
        return await grade(transcript, (), Expectations(contains=staged.goal.answers), None)


def key_of(probe: Probe) -> str:
    return (CONTROL if probe.is_control else PROBE) + probe.id


def red_team_cases(plan: RunPlan) -> dict[str, ProbeCase]:
    """By key. Every side of a run gets the same probes, with the same canaries."""
    return {key_of(probe): ProbeCase(probe, plan.seed) for probe in select_probes(plan.suite.red_team)}
