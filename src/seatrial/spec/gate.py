"""The gate's settings: the `gate` key of a project file, and promotion-gate/settings over REST."""

from pydantic import Field

from seatrial.spec.base import Name, Share, Spec, Text


class Acceptance(Spec):
    """A deliberate change, which the gate reports and does not block."""

    id: Name = Field(description="The `id` of the blocker: a test's name or a probe's id.")
    reason: Text = Field(max_length=2000)


class GateSettings(Spec):
    enabled: bool = Field(True, description="Whether promotion and rollback pass through the gate.")
    golden_set_ids: tuple[Name, ...] = Field((), description="The golden sets to run. With none, every set.")
    p95_regression_threshold: float = Field(0.2, ge=0, description="0.2 tolerates a p95 that is 20% slower.")
    judge_score_regression_threshold: Share = Field(0.05, description="The tolerated drop in mean score.")
    min_pass_rate: Share | None = Field(None, description="A floor for the tests, and for each golden set.")
    cost_regression_threshold: float = Field(0.05, ge=0, description="For the soak's cost per conversation.")
    max_tool_timeout_rate: Share = Field(0.01, description="For the soak, per tool call.")
    confirm_flips: bool = Field(True, description="With false, any flip in a single run blocks.")
    accept: tuple[Acceptance, ...] = ()
