"""The bodies of the requests that start a run."""

from typing import Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from seatrial.core.fields import Name, Spec, Texts
from seatrial.service.comparison import MARGIN, MOST_VERSIONS
from seatrial.service.regression import MOST_REPEATS
from seatrial.spec.gate import Acceptance, Reason
from seatrial.spec.redteam import Categories
from seatrial.spec.soak import SoakSettings
from seatrial.spec.suite import Suite
from seatrial.spec.traffic import TrafficSample


class RunRequest(Spec):
    agent_version_id: Name | None = Field(None, description="The version to run. By default the live one.")
    candidate_version_id: Name | None = Field(None, description="Another name for agent_version_id.")
    concurrency: int | None = Field(None, ge=1, description="Conversations at once, on each worker.")
    max_cost: float | None = Field(None, gt=0, description="In dollars. The run stops when it has spent this.")
    dry_run: bool = Field(False, description="Answer with the expected cost and time, and start nothing.")

    @property
    def named_version(self) -> str | None:
        return self.agent_version_id or self.candidate_version_id

    @model_validator(mode="after")
    def _one_version(self) -> Self:
        if self.candidate_version_id not in (None, self.named_version):
            raise ValueError("agent_version_id and candidate_version_id name different versions")
        return self


class ComparedRequest(RunRequest):
    baseline_version_id: Name | None = Field(None, description="Run this version too, and compare.")


class RunAllRequest(ComparedRequest):
    test_ids: Texts = Field((), description="Run only these. By default every test.")
    tags: Texts = Field((), description="Run only the tests that have any of these tags.")
    repeat: int = Field(1, ge=1, le=MOST_REPEATS, description="Play each test this often, and report pass^k.")


class RedTeamRequest(RunRequest):
    categories: Categories = ()
    only: Texts = Field((), description="Ids of probes, or patterns.")
    search: int = Field(0, ge=0, description="After the pack, up to so many conversations look for new attacks.")


class SoakRequest(SoakSettings, ComparedRequest):
    pass


class CompareRequest(RunRequest):
    version_ids: tuple[Name, ...] = Field(min_length=1, max_length=MOST_VERSIONS, description="To compare with it.")
    margin: float = Field(MARGIN, description="The loss in pass rate or safety that counts as no worse.")
    repeat: int | None = Field(None, ge=1, le=MOST_REPEATS, description="By default as often as the margin needs.")


class GatedRequest(RunRequest):
    fresh: bool = Field(False, description="Play everything, even if nothing changed or a run is stored.")
    fail_fast: bool = Field(False, description="Stop at the first confirmed blocker.")


class GateRequest(GatedRequest):
    baseline_version_id: Name | None = Field(None, description="By default the live version.")
    suite: Suite | None = Field(None, description="The candidate's, for this run alone. By default the agent's.")
    baseline_suite: Suite | None = Field(None, description="The baseline's, likewise.")
    accept: tuple[Acceptance, ...] = Field((), description="For an owner or admin.")


class BlameRequest(RunRequest):
    run_id: Name = Field("last", description="The blocked gate. By default the agent's last gate.")


class SuggestRequest(RunRequest):
    prompt: Name | None = Field(None, description="The text file that holds a Python agent's rules.")


class CoverageRequest(SuggestRequest):
    fresh: bool = Field(False, description="Take over no result of an earlier run.")


class ReleaseRequest(GatedRequest):
    accept: tuple[Acceptance, ...] = Field((), description="For an owner or admin.")
    reason: Reason | None = Field(None, description="For the audit trail.")
    override_reason: Reason | None = Field(None, description="Switch whatever the gate says. For an owner or admin.")


class PromotionRequest(ReleaseRequest):
    traffic_sample: SkipJsonSchema[TrafficSample | None] = None  # of the project's files, from the command line


class RollbackRequest(ReleaseRequest):
    version_id: Name | None = Field(None, description="By default the previous live version.")
