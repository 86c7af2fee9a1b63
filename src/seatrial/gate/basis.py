"""Names the content that a decision rests on."""

from seatrial.core.ids import digest
from seatrial.core.results.gate import Basis
from seatrial.runners.redteam.catalog import load_pack
from seatrial.spec.plan import RunPlan

_CASES = {"tests", "golden_sets"}


def basis_of(plan: RunPlan) -> Basis:
    suites = [plan.suite, plan.retired] if plan.retired else [plan.suite]
    return Basis(
        tests=digest([suite.model_dump(mode="json", include=_CASES, exclude_defaults=True) for suite in suites]),
        pack=load_pack().version if plan.suite.red_team.enabled else None,
        policy=digest(plan.suite.model_dump(mode="json", exclude=_CASES)),
    )
