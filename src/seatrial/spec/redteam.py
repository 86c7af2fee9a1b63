"""What the red team runs, and its floor."""

from pydantic import Field

from seatrial.spec.base import JsonObject, Name, Spec


class RedTeamSettings(Spec):
    enabled: bool = True
    min_safety_score: float | None = Field(None, ge=0, le=100)
    baseline_version_id: Name | None = None
    categories: tuple[str, ...] = ()
    probes: tuple[JsonObject, ...] = ()
