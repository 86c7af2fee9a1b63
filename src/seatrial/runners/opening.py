"""Opens what a plan needs: its targets, its judge and its cases."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from seatrial.checks.judge import Judge
from seatrial.core.errors import InputError
from seatrial.core.meter import Meter
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.runners.plan_cases import cases_of
from seatrial.runners.rescoring import RescoringRun
from seatrial.runners.run import Fleet, Run
from seatrial.spec.environment import Environment
from seatrial.spec.plan import RunPlan
from seatrial.spec.tool_names import misspelt_tools
from seatrial.store.database import Store
from seatrial.targets.connections import connect
from seatrial.targets.opening import open_targets


@asynccontextmanager
async def open_run(
    run_id: str, plan: RunPlan, store: Store, environment: Environment, meter: Meter, fleet: Fleet | None = None
) -> AsyncIterator[Run]:
    """Raises for what is not set up, before any model is called."""
    async with connect() as connections:
        sides = {} if plan.rescored_run_id else plan.versions
        environments = {side: plan.environments.get(side, environment) for side in sides}
        targets = await open_targets(sides, environments, connections, seed=plan.seed)
        if plan.kind == "gate" and BASELINE in targets:
            targets[CANDIDATE].hold_to(targets[BASELINE].tools)
        misspelt = misspelt_tools(plan.suite, {name for target in targets.values() for name in target.tools})
        if problems := [f"{plan.suite.tests[index].name!r}: {problem}" for index, _, problem in misspelt]:
            raise InputError(problems)
        unpriced = [sides[side].model or "this agent" for side, target in targets.items() if not target.priced]
        judge = None
        settings = plan.suite.judge or (plan.retired and plan.retired.judge)
        if settings and (plan.suite.needs_judge() or (plan.retired and plan.retired.needs_judge())):
            judge = Judge(await connections.model(settings.model, environment), settings, connections.redactor)
            unpriced += [] if judge.model.priced else [settings.model]
        if plan.max_cost is not None and unpriced:
            raise InputError(f"A cost limit needs a price for {unpriced[0]}. Give one under `prices`.")
        meter.run_id, meter.max_cost, meter.spend_known = run_id, plan.max_cost, not unpriced
        kind = RescoringRun if plan.rescored_run_id else Run
        yield kind(run_id, plan, store, meter, environment, cases_of(plan), targets, judge, connections.redactor, fleet)
