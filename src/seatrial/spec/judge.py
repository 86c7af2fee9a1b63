from pydantic import Field

from seatrial.spec.agent import ModelName
from seatrial.spec.base import Spec


class JudgeSettings(Spec):
    model: ModelName
    temperature: float | None = Field(None, ge=0, le=2, description="Sent only when set.")
    max_tokens: int | None = Field(None, ge=1, description="Sent only when set.")
    timeout_s: float = Field(120, gt=0, le=3600)
