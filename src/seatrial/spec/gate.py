"""The gate's settings: the `gate` key of a project file, and promotion-gate/settings over REST."""

from typing import Annotated, Literal

from pydantic import Field

from seatrial.core.fields import Name, Proportion, Spec, Text
from seatrial.spec.soak import SoakSettings

COST_THRESHOLD = 0.5
SOAK_COST_THRESHOLD = 0.05
FIRST_SAFETY_SCORE = 80.0  # the floor of a first promotion that sets none

Reason = Annotated[Text, Field(max_length=2000)]


class Acceptance(Spec):
    """A deliberate change, which the gate reports and does not block."""

    id: Name = Field(description="The `id` of the blocker: a test's name or a probe's id.")
    reason: Reason


class GateSettings(Spec):
    enabled: bool = Field(True, description="Whether promotion and rollback pass through the gate.")
    golden_set_ids: tuple[Name, ...] = Field((), description="The golden sets to run. By default, all of them.")
    p95_regression_threshold: float = Field(0.2, ge=0, description="The allowed rise in p95 latency. 0.2 means 20%.")
    judge_score_regression_threshold: Proportion = Field(0.05, description="The allowed drop in mean score.")
    min_pass_rate: Proportion | None = Field(
        None, description="The share of the tests, and of each golden set, that must pass."
    )
    cost_regression_threshold: float | None = Field(
        None,
        ge=0,
        description="The allowed rise in cost per conversation. By default 0.05 (5%) in a soak, otherwise 0.5.",
    )
    max_tool_timeout_rate: Proportion = Field(0.01, description="The share of a soak's tool calls that may time out.")
    confirm_flips: bool = Field(
        True, description="Replay a new failure before it blocks. With false, one failure blocks."
    )
    live_traffic: bool = Field(True, description="On a server, replay turns of the kept live conversations.")
    judge_traffic: bool = Field(False, description="The judge compares replayed replies with the recorded ones.")
    require_coverage: bool = Field(
        False, description="The gate is inconclusive if the change edits a prompt rule that no test guards."
    )
    soak: SoakSettings | None = Field(None, description="Runs on both versions. By default the project's `soak`.")
    accept: tuple[Acceptance, ...] = ()

    def cost_threshold(self, in_soak: bool = False) -> float:
        """The tolerated rise in cost. The default is tighter in a soak, whose sessions all say the same."""
        if self.cost_regression_threshold is not None:
            return self.cost_regression_threshold
        return SOAK_COST_THRESHOLD if in_soak else COST_THRESHOLD


class Release(Spec):
    """What makes a gate run a promotion or a rollback. It travels in the plan's options."""

    action: Literal["promote", "rollback"]
    actor: Name
    reason: Reason | None = None
    override_reason: Reason | None = None
    expected_live: str | None = Field(description="The switch happens only if this version is still live.")
    own_suite: str = Field(description="The stored digest of the candidate's own tests and policy.")
