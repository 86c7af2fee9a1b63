"""A soak: the script of a session, and the ramp of stages."""

from pydantic import Field

from seatrial.spec.base import Spec
from seatrial.spec.script import ScriptMessages


class SoakScript(Spec):
    turns: ScriptMessages


class Stage(Spec):
    sessions: int = Field(ge=1)
    concurrency: int = Field(ge=1)


class Ramp(Spec):
    stages: tuple[Stage, ...] = Field(min_length=1)


class SoakSettings(Spec):
    script: SoakScript
    ramp: Ramp
    tool_timeout_ms: float = Field(30_000, gt=0)
    barge_in_threshold_ms: float | None = Field(None, gt=0)
