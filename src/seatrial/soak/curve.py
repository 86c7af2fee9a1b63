"""One version's stages as they come in, and what they amount to."""

from dataclasses import dataclass
from itertools import pairwise

from seatrial.core.formatting import plural
from seatrial.core.results.base import Conclusion
from seatrial.core.results.soak import NOTICEABLE_MS, Alert, Breakdown, Degradation, SoakFigures, StageResult
from seatrial.core.verdict import Outcome
from seatrial.soak.drift import find_drift, turn_results
from seatrial.soak.sample import Sample, Timings, TurnTally, is_surely_slower, merge_turns
from seatrial.soak.stages import judge_stage, ratio, stage_result
from seatrial.spec.soak import SoakSettings

BREAKDOWN_RATIO = 2.0  # of the first stage's p95
TURNS_FOR_A_TAIL = 100  # with fewer, a p95 is a handful of turns, so the whole stage must be slower
CACHED_ENOUGH_TO_FLATTER = 0.5


@dataclass(frozen=True)
class Soaked:
    figures: SoakFigures
    outcomes: list[list[Outcome]]  # by stage, of its first sessions


class Curve:
    """Collects one version's stages, judges each, and sums them up."""

    def __init__(self, settings: SoakSettings, max_tool_timeout_rate: float, sees_handoffs: bool) -> None:
        self.stages: list[StageResult] = []
        self._settings = settings
        self._max_tool_timeout_rate = max_tool_timeout_rate
        self._sees_handoffs = sees_handoffs
        self._latencies: list[Timings] = []
        self._by_turn: list[TurnTally] = []
        self._outcomes: list[list[Outcome]] = []

    def add(self, sample: Sample) -> None:
        stage = stage_result(self._settings, len(self.stages), sample, self._sees_handoffs)
        self.stages.append(stage)
        self._latencies.append(sample.counts.latency)
        has_answered = any(latency.buckets for latency in self._latencies)
        judge_stage(stage, sample.counts, self._settings, self._max_tool_timeout_rate, has_answered)
        merge_turns(self._by_turn, sample.by_turn)
        for outcome in sample.outcomes:
            if outcome.ending not in ("completed", "cut_off"):
                outcome.latencies_ms[-1] = round(sample.counts.latency.slowest, 3)
        self._outcomes.append(sorted(sample.outcomes, key=lambda outcome: outcome.job.attempt))

    def soaked(self) -> Soaked:
        stages = self.stages
        conclusions = {stage.conclusion for stage in stages}
        failures_first = sorted(stages, key=lambda stage: stage.conclusion != "fail")
        reasons = [f"stage {stage.stage}: {reason}" for stage in failures_first for reason in stage.reasons]
        if len(stages) < len(self._settings.ramp.stages):
            reasons.append(f"the run stopped before stage {len(stages) + 1}")
        conclusion: Conclusion = "fail" if "fail" in conclusions else "inconclusive" if reasons else "pass"
        figures = SoakFigures(
            conclusion=conclusion,
            reasons=reasons,
            stages=stages,
            degradation=[_degradation(before, after) for before, after in pairwise(stages)],
            breakdown=self._breakdown(),
            by_turn=turn_results(self._by_turn),
            findings=find_drift(self._by_turn, self._settings.script),
            alerts=self._alerts(),
            notes=self._notes(),
        )
        return Soaked(figures, self._outcomes)

    def _breakdown(self) -> Breakdown | None:
        for stage, latency in zip(self.stages, self._latencies, strict=True):
            if stage.conclusion == "fail":
                return Breakdown(stage=stage.stage, reason=stage.reasons[0])
            first, p95 = self.stages[0].latency_ms.p95, stage.latency_ms.p95
            if not first or not p95 or stage.generator.bottleneck:
                continue
            is_clear = latency.answered >= TURNS_FOR_A_TAIL or is_surely_slower(self._latencies[0], latency)
            if is_clear and p95 >= max(first * BREAKDOWN_RATIO, first + NOTICEABLE_MS):
                reason = f"the p95 latency is {p95:,.0f} ms, {p95 / first:.1f} times the {first:,.0f} ms of stage 1"
                return Breakdown(stage=stage.stage, reason=reason)
        return None

    def _alerts(self) -> list[Alert]:
        limit = self._max_tool_timeout_rate
        return [
            Alert(
                check="tool_timeouts",
                stage=stage.stage,
                message=f"{stage.tool_timeouts / stage.tool_calls:.1%} of {stage.tool_calls:,} tool calls "
                f"timed out, over the limit of {limit * 100:g}%",
                value=stage.tool_timeout_rate,
                reference=limit,
            )
            for stage in self.stages
            if stage.tool_timeouts > limit * stage.tool_calls
        ]

    def _notes(self) -> list[str]:
        notes = [
            f"Stage {stage.stage} reached {stage.peak_concurrency:,} sessions at once, not {stage.concurrency:,}: "
            "give it more sessions, or longer ones."
            for stage in self.stages
            if stage.loop == "closed"
            and stage.sessions_finished == stage.sessions
            and stage.peak_concurrency < 0.9 * stage.concurrency
        ]
        notes += [
            f"Stage {stage.stage} met a rate limit, and {plural(stage.restarted, 'session')} started again, "
            "one at a time. The load was lighter than planned."
            for stage in self.stages
            if stage.restarted
        ]
        script = self._settings.script
        cached = max((stage.cached_input_share or 0 for stage in self.stages), default=0)
        if cached >= CACHED_ENOUGH_TO_FLATTER and not script.vary and not script.tag_sessions:
            notes.append(
                f"Every session says the same, and up to {cached:.0%} of the input came from the provider's cache, "
                "so latency and cost look too good. Set `tag_sessions` or `vary` in the script."
            )
        return notes


def _degradation(before: StageResult, after: StageResult) -> Degradation:
    def times(old: float | None, new: float | None) -> float | None:
        return None if old is None or new is None else ratio(new, old)

    def change(old: float | None, new: float | None) -> float | None:
        return None if old is None or new is None else round(new - old, 6)

    return Degradation(
        from_stage=before.stage,
        to_stage=after.stage,
        p95_ratio=times(before.latency_ms.p95, after.latency_ms.p95),
        ttft_p95_ratio=times(before.ttft_ms.p95, after.ttft_ms.p95),
        cost_ratio=times(before.cost_per_conversation, after.cost_per_conversation),
        throughput_ratio=times(before.turns_per_s, after.turns_per_s),
        error_rate_change=change(ratio(before.errored, before.turns), ratio(after.errored, after.turns)),
        tool_timeout_rate_change=change(before.tool_timeout_rate, after.tool_timeout_rate),
        containment_change=change(before.containment_share, after.containment_share),
        barge_in_rate_change=change(before.barge_in_rate, after.barge_in_rate),
    )
