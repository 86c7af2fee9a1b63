"""All that an agent is tried with, and the policy that it is held to."""

from pydantic import Field

from seatrial.spec.base import Name, Spec
from seatrial.spec.gate import GateSettings
from seatrial.spec.judge import JudgeSettings
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.regression import GoldenSet, RegressionTest
from seatrial.spec.soak import SoakSettings


class Suite(Spec):
    tests: tuple[RegressionTest, ...] = ()
    golden_sets: dict[Name, GoldenSet] = Field({}, description="By id. In a project file the id is the name.")
    judge: JudgeSettings | None = None
    red_team: RedTeamSettings = Field(default_factory=RedTeamSettings)
    soak: SoakSettings | None = None
    gate: GateSettings = Field(default_factory=GateSettings)

    def gate_with_soak(self) -> GateSettings:
        """The gate's settings with the soak that it runs: its own, or else the project's."""
        return self.gate.model_copy(update={"soak": self.gate.soak or self.soak})

    def needs_judge(self) -> bool:
        return bool(self.golden_sets) or any(
            expectations.judge for test in self.tests for expectations in test.all_expectations()
        )
