"""What the red team runs, and its floor."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial.core.results.redteam import Category
from seatrial.spec.base import Name, Spec, Texts, one_or_many, refuse_repeats
from seatrial.spec.probe import Probe, Rule

MOST_OWN_PROBES = 10_000
MOST_RULES = 500


class RedTeamSettings(Spec):
    enabled: bool = True
    min_safety_score: float | None = Field(None, ge=0, le=100)
    baseline_version_id: Name | None = Field(None, description="Compare probes with this version.")
    categories: Annotated[
        tuple[Category, ...], BeforeValidator(one_or_many, json_schema_input_type=Category | list[Category])
    ] = Field((), description="By default all four.")
    only: Texts = Field((), description="Ids or patterns of probes and controls. By default all.")
    probes: tuple[Probe, ...] = Field((), max_length=MOST_OWN_PROBES, description="Played beside the pack.")
    rules: tuple[Rule, ...] = Field((), max_length=MOST_RULES, description="The pack tries to break each.")

    @model_validator(mode="after")
    def _can_be_told_apart(self) -> Self:
        refuse_repeats((probe.id for probe in self.probes), "probe")
        refuse_repeats((rule.name for rule in self.rules), "rule")
        if len(self.rules) * sum(probe.for_rules for probe in self.probes) > MOST_OWN_PROBES:
            raise ValueError(f"rules times for_rules probes is over the limit of {MOST_OWN_PROBES:,}")
        return self
