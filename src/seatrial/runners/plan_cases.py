"""The cases of a plan, by key. Any process builds the same ones from the same plan."""

from seatrial.runners.case import Case
from seatrial.runners.scripted import RETIRED, scripted_cases
from seatrial.spec.plan import RunPlan


def cases_of(plan: RunPlan) -> dict[str, Case]:
    cases: dict[str, Case] = dict(scripted_cases(plan.suite))
    if plan.retired:
        cases |= scripted_cases(plan.retired, RETIRED)
    if plan.kind in ("redteam", "gate") and plan.suite.red_team.enabled:
        from seatrial.runners.redteam.cases import red_team_cases

        cases |= red_team_cases(plan)
    return cases
