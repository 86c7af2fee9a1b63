"""Holds a soak against the figures that were kept at the last promotion. Alerts warn, and never block."""

from sqlalchemy import Connection

from seatrial.core.results.gate import GateReport
from seatrial.core.results.soak import Alert, SoakFigures, SoakResult, StageResult
from seatrial.core.verdict import CANDIDATE
from seatrial.engine.scheduler import Run
from seatrial.gate.evidence import growth, is_slower, rose_past
from seatrial.spec.gate import GateSettings
from seatrial.spec.plan import RunPlan
from seatrial.store import agents, runs

CONTAINMENT_DROP = 0.05


async def run_soak_with_alerts(run: Run) -> SoakResult:
    from seatrial.soak.runner import run_soak

    result = await run_soak(run)
    await add_alerts(run, result)
    for stage, before in zip(result.stages, result.baseline.stages if result.baseline else (), strict=False):
        result.alerts += alerts_between(before, stage, run.plan.suite.gate, "on the baseline")
    return result


async def add_alerts(run: Run, figures: SoakFigures) -> None:
    kept = await run.store.aread(lambda db: agents.kept_stage(db, run.plan.agent_id))
    if kept and figures.stages:
        before, source = StageResult.model_validate_json(kept.stage), f"when {kept.version_id} was promoted"
        figures.alerts = [*figures.alerts, *alerts_between(before, figures.stages[0], run.plan.suite.gate, source)]


def alerts_between(before: StageResult, after: StageResult, settings: GateSettings, source: str) -> list[Alert]:
    """The alerts for a stage against an earlier one. The soak itself raises the one for tool timeouts."""
    found: list[tuple[str, float, float, str]] = []
    old, new, threshold = before.latency_ms.p95, after.latency_ms.p95, settings.p95_regression_threshold
    if old is not None and new is not None and not after.generator.bottleneck and is_slower(old, new, threshold):
        message = f"p95 latency is {new:,.0f} ms, and was {old:,.0f} ms {source} {growth(old, new, threshold)}"
        found.append(("p95_latency", old, new, message))
    old, new = before.uncached_cost_per_conversation, after.uncached_cost_per_conversation
    if old is None:  # a stage that an earlier release stored has only the billed cost
        old, new = before.cost_per_conversation, after.cost_per_conversation
    threshold = settings.cost_threshold(in_soak=True)
    if old is not None and new is not None and rose_past(old, new, threshold):
        message = f"a conversation costs ${new:.3g}, and cost ${old:.3g} {source} {growth(old, new, threshold)}"
        found.append(("cost", old, new, message))
    old, new = before.containment_share, after.containment_share
    if old is not None and new is not None and round(old - new, 9) > CONTAINMENT_DROP:
        found.append(("containment", old, new, f"containment is {new:.0%}, and was {old:.0%} {source}"))
    return [
        Alert.model_validate({"check": check, "stage": after.stage, "message": text, "value": new, "reference": old})
        for check, old, new, text in found
    ]


def stage_to_keep(db: Connection, plan: RunPlan, report: GateReport | None) -> bytes | None:
    """Stage 1 of the gate's soak, or else of the version's latest soak, if its timings can be trusted."""
    figures = report and report.soak
    if figures is None:
        version = plan.versions[CANDIDATE].id
        for record in runs.listed(
            db, plan.agent_id, kinds=["soak"], statuses=["done"], candidate_version_id=version, limit=1
        ):
            result = runs.result_of(db, record)
            figures = result if isinstance(result, SoakResult) else None
    if not figures or not figures.stages:
        return None
    stage = figures.stages[0]
    usable = stage.latency_ms.p95 is not None and not stage.latency_ms.is_lower_bound(95)
    return stage.model_dump_json().encode() if usable and not stage.generator.bottleneck else None
