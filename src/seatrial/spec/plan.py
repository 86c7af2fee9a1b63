"""Everything that a run will do, fixed before it starts, so that any process can carry it out or resume it."""

import os
from itertools import chain
from typing import Any

from pydantic import Field, JsonValue

from seatrial.checks.assertions import Expectations
from seatrial.core.fields import Spec
from seatrial.core.results.base import RunKind
from seatrial.core.verdict import CANDIDATE
from seatrial.spec.agent import AgentVersion, ModelSettings
from seatrial.spec.scenario import BackendEntry
from seatrial.spec.suite import Suite
from seatrial.spec.tool import MockRule

MOST_CONCURRENCY = 10_000


class OldFixtures(Spec):
    """The baseline's backend and checks, in a gate whose candidate has others or has edited their files."""

    backend: BackendEntry | None = None
    code_revision: str | None = None
    entries: tuple[str, ...] = ()
    dropped: tuple[str, ...] = Field(
        (), description="The checks that the baseline names and the candidate no longer does."
    )
    same_backend: bool = False
    same_tests: tuple[str, ...] = Field(
        (), description="The tests that did not visibly change, and so have only one form."
    )


class RunPlan(Spec):
    kind: RunKind
    agent_id: str
    versions: dict[str, AgentVersion] = Field(
        description="Maps each side to its version. A side is `candidate`, `baseline` or a pinned version's id."
    )
    suite: Suite = Field(description="The part of the project's suite that this run plays.")
    retired: Suite | None = Field(
        None, description="The old forms of the cases that were removed or changed since the baseline."
    )
    baseline_rules: dict[str, Expectations] = Field({}, description="In a gate, the rules that the baseline had.")
    old_fixtures: OldFixtures | None = None
    old_mocks: dict[str, tuple[MockRule, ...]] = Field(
        {}, description="Maps each tool whose mock has changed to the mock that the baseline had."
    )
    options: dict[str, JsonValue] = Field({}, description="The options that only this kind of run has.")
    rescored_run_id: str | None = Field(
        None, description="The run whose stored conversations are graded again. No new conversation is played."
    )
    reused_run_id: str | None = Field(None, description="The stored gate whose conversations this gate reuses.")
    fresh: bool = Field(False, description="A gate plays everything, even if nothing changed or a run is stored.")
    fail_fast: bool = Field(False, description="A gate stops at its first confirmed blocker.")
    seed: str = Field(
        default_factory=lambda: os.urandom(16).hex(), description="The run's canaries are derived from this."
    )
    concurrency: int | None = Field(None, ge=1, le=MOST_CONCURRENCY)
    max_cost: float | None = Field(None, gt=0)
    # Side to `Environment`, where it is not the workspace's. Never stored: it may hold credentials.
    environments: dict[str, Any] = Field({}, exclude=True)

    @property
    def is_gated(self) -> bool:
        """Whether the candidate is held to the baseline's tools and address. Blame replays a gate on the same terms."""
        return self.kind in ("gate", "blame")

    @property
    def plays_nothing(self) -> bool:
        """Whether this is a gate of one version against itself, with the same checks."""
        return bool(self.options.get("unchanged")) and not self.fresh

    def rules_for(self, side: str) -> dict[str, Expectations]:
        """The rules for a side. A baseline has only its own: if both sides broke a new one, no test would flip."""
        return self.baseline_rules if self.kind == "gate" and side != CANDIDATE else self.suite.rules

    def simulator_settings(self) -> ModelSettings | None:
        """The model that plays the customers, if a test needs one."""
        settings = self.suite.simulator_or_judge()
        tests = chain(self.suite.tests, self.retired.tests if self.retired else ())
        return settings if settings and any(test.simulated_user for test in tests) else None

    def has_fixtures(self) -> bool:
        """Whether the run needs a backend, a simulator, the user's own checks or the baseline's mocks."""
        old = self.old_fixtures or self.old_mocks or (self.retired and self.retired.own_checks())
        return bool(old or self.suite.backend or self.suite.own_checks() or self.simulator_settings())

    def differences(self, other: "RunPlan") -> list[str]:
        """The parts that make `other` a different job, rather than the same job at another pace."""
        parts = {"kind": "command", "versions": "agent", "suite": "tests or settings"}
        parts |= {
            "retired": "baseline's tests",
            "old_fixtures": "baseline's tests",
            "options": "options, such as --repeat," if "repeat" in self.options | other.options else "options",
            "rescored_run_id": "options",
        }
        mine, theirs = self.as_data(), other.as_data()
        return [label for part, label in parts.items() if mine.get(part) != theirs.get(part)]
