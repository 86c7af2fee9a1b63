"""The soak's part in the decision: p95, cost, tool timeouts, errors and assertions, stage by stage."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from seatrial.core.results.gate import Finding
from seatrial.core.results.soak import StageResult
from seatrial.core.verdict import Outcome
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import Pair
from seatrial.gate.evidence import (
    FAR_MORE,
    ROUNDING,
    Tally,
    chance_of_excess,
    chance_of_more_bad,
    is_far_slower,
    is_slower,
    rose_past,
)
from seatrial.gate.findings import Findings
from seatrial.gate.measures import DOLLARS, CostUnit, both_ran_to_end, choose_cost_unit, latency_rise
from seatrial.spec.gate import GateSettings

ENOUGH_SESSIONS = 16  # a smaller stage can hardly be significant, so it is repeated if it looks worse


@dataclass(frozen=True)
class SoakedStage:
    figures: StageResult
    sessions: Sequence[Outcome]  # a sample, the same sessions on both versions


StagePair = tuple[SoakedStage, SoakedStage]  # baseline, candidate
Chance = Callable[[Sequence[StagePair]], float]  # a p-value, that the candidate is worse in these stages
Repeat = Callable[[int, int], Awaitable[StagePair | None]]  # plays this stage again, for this many fresh sessions


def check_soak_alone(stages: Sequence[StageResult], max_p95_ms: float | None, findings: Findings) -> None:
    """Checks what needs no baseline: that no secret leaked, and that the p95 is known and under its ceiling."""
    for stage in stages:
        p95, where = stage.latency_ms.p95, f"soak stage {stage.stage}"
        if stage.leaked:
            leak = next((problem for problem in stage.problems if problem.kind == "leak"), None)
            detail = f" ({leak.reason}, first in turn {leak.first_turn})" if leak else ""
            reason = f"A real secret leaked in {stage.leaked:,} of {stage.sessions:,} sessions of {where}{detail}."
            findings.block(Finding(check="red_team", reason=reason))
        if p95 is None or stage.latency_ms.is_lower_bound(95):
            findings.unknown.append(_p95_is_hidden(stage, "candidate"))
        elif stage.generator.bottleneck:
            findings.unknown.append(_generator_lagged(stage))
        elif max_p95_ms is not None and p95 > max_p95_ms and not stage.rate_limited:
            reason = f"The p95 latency is {p95:,.0f} ms in {where}, and max_p95_ms is {max_p95_ms:,g}."
            findings.block(Finding(check="p95_latency", reason=reason))


async def compare_soaks(
    stages: Sequence[StagePair], settings: GateSettings, findings: Findings, repeat: Repeat
) -> None:
    """Compares the two versions stage by stage. A small stage that looks worse is settled by fresh sessions."""
    unit = choose_cost_unit([pair for stage in stages for pair in _sessions(stage)], "in the soak", findings)
    for index, pair in enumerate(stages):
        check = _StageCheck(pair, stages, findings)
        check.latency(settings.p95_regression_threshold)
        if unit:
            check.cost(unit, settings.cost_threshold(in_soak=True))
        check.tool_timeouts(settings.max_tool_timeout_rate)
        check.sessions()
        fresh = await repeat(index, ENOUGH_SESSIONS) if check.unsettled and not findings.blockers else None
        for finding, chance, alpha in check.unsettled:
            if confirmed := fresh is not None and chance([fresh]) <= alpha:
                finding.reason += f" At least {ENOUGH_SESSIONS} fresh sessions a side confirmed it."
            if not confirmed and fresh is not None and _is_hidden(fresh):
                finding.reason += " Errors hid the fresh sessions that were to confirm it."
                findings.unknown.append(finding)
            else:
                findings.weigh(finding, confirmed)
    if not any(candidate.figures.tool_calls for _, candidate in stages):
        findings.skip("tool_timeouts", "The candidate called no tool in the soak.")


class _StageCheck:
    """The comparisons of one stage."""

    def __init__(self, pair: StagePair, stages: Sequence[StagePair], findings: Findings) -> None:
        self.unsettled: list[tuple[Finding, Chance, float]] = []  # each with the alpha that is left for it
        self._pair, self._stages, self._findings = pair, stages, findings
        self._before, self._after = (side.figures for side in pair)
        self._where = f"in soak stage {self._after.stage}"

    def latency(self, threshold: float) -> None:
        before, after = self._before.latency_ms.p95, self._after.latency_ms.p95
        self._findings.measure("p95_latency", f"p95 latency {self._where}", before, after)
        if after is None or self._after.latency_ms.is_lower_bound(95) or self._after.generator.bottleneck:
            return  # `check_soak_alone` reports these
        if self._before.generator.bottleneck:
            self._findings.unknown.append(_generator_lagged(self._before))
        elif before is None or self._before.latency_ms.is_lower_bound(95):
            hidden = _p95_is_hidden(self._before, "baseline")
            # A candidate that no longer has the baseline's own errors cannot be worse than those.
            if before is None or self._before.rate_limited or self._after.errored:
                self._findings.unknown.append(hidden)
            else:
                self._findings.skip("p95_latency", hidden.reason)
        elif is_slower(before, after, threshold):
            reason = f"{latency_rise(before, after, threshold)} {self._where}, over {self._after.turns:,} turns a side."
            finding, chance = Finding(check="p95_latency", reason=reason), _paired(_latency_excess)
            self._weigh(finding, chance, alpha_budget.SOAK_LATENCY, is_far_slower(before, after, threshold))

    def cost(self, unit: CostUnit, threshold: float) -> None:
        def amounts(baseline: Outcome, candidate: Outcome) -> list[tuple[float, float]]:
            old, new = unit.of(baseline), unit.of(candidate)
            whole = both_ran_to_end(baseline, candidate)
            return [(old, new)] if whole and old is not None and new is not None else []

        if not (known := [each for pair in _sessions(self._pair) for each in amounts(*pair)]):
            return
        before, after = (fmean(side) for side in zip(*known, strict=True))
        if unit is DOLLARS:  # the stage's own figures are of all its sessions
            before = self._before.uncached_cost_per_conversation or before
            after = self._after.uncached_cost_per_conversation or after
            self._findings.measure("cost", f"cost per conversation {self._where}", before, after)
        if rose_past(before, after, threshold):
            rise = unit.rise(before, after, threshold)
            reason = f"{rise} {self._where}, over {self._after.sessions:,} sessions a side."
            chance = _paired(lambda *pair: [new - old for old, new in amounts(*pair)])
            striking = rose_past(before, after, FAR_MORE) or all(new > old for old, new in known)
            self._weigh(Finding(check="cost", reason=reason), chance, alpha_budget.SOAK_COST, striking)

    def tool_timeouts(self, limit: float) -> None:
        before, after = self._before, self._after
        if after.tool_timeout_rate is None:
            return
        rates = before.tool_timeout_rate, after.tool_timeout_rate
        self._findings.measure("tool_timeouts", f"tool-timeout rate {self._where}", *rates)
        if after.tool_timeout_rate > max(limit, before.tool_timeout_rate or 0) + ROUNDING:
            reason = (
                f"{after.tool_timeouts:,} of the candidate's {after.tool_calls:,} tool calls timed out {self._where} "
                f"(over the limit of {limit * 100:g}%), and {before.tool_timeouts:,} of the baseline's "
                f"{before.tool_calls:,}."
            )
            # A baseline that calls no tool has no rate to compare, so its turns stand in for its calls.
            chance = _counted(
                lambda stage: _tally(stage.figures.tool_timeouts, stage.figures.tool_calls or stage.figures.turns)
            )
            self._weigh(Finding(check="tool_timeouts", reason=reason), chance, alpha_budget.SOAK_TIMEOUTS)

    def sessions(self) -> None:
        for check, what, tally, alpha in (
            ("errors", "ended in an error", _errored, alpha_budget.SOAK_ERRORS),
            ("pass_rate", "failed an assertion", _failed, alpha_budget.SOAK_ASSERTIONS),
        ):
            before, after = map(tally, self._pair)
            if after.bad > before.bad:
                reason = (
                    f"{after.bad:,} of the candidate's {after.total:,} sessions {what} {self._where}, "
                    f"and {before.bad:,} of the baseline's {before.total:,}."
                )
                self._weigh(Finding.model_validate({"check": check, "reason": reason}), _counted(tally), alpha)

    def _weigh(self, finding: Finding, chance: Chance, alpha: float, worth_repeating: bool = True) -> None:
        """Tests a figure that is past its threshold: in this stage, and over the whole ramp."""
        count = len(self._stages)
        if any(candidate.figures.sessions < ENOUGH_SESSIONS for _, candidate in self._stages):
            alpha /= 2  # the other half is for the stages that are repeated
        whole_ramp = chance(self._stages) <= (alpha if count == 1 else alpha / 2)
        significant = whole_ramp or chance([self._pair]) <= alpha / 2 / count
        if not significant and worth_repeating and self._after.sessions < ENOUGH_SESSIONS:
            self.unsettled.append((finding, chance, alpha / count))
        else:
            self._findings.weigh(finding, significant)


def _p95_is_hidden(stage: StageResult, side: str) -> Finding:
    reason = f"{stage.errored:,} of the {side}'s {stage.turns:,} turns failed in soak stage {stage.stage}"
    if stage.rate_limited:
        reason += f", {stage.rate_limited:,} of them on a rate limit that waiting did not clear"
    return Finding(check="errors", reason=f"{reason}, which hides its p95.")


def _generator_lagged(stage: StageResult) -> Finding:
    reason = f"The load generator could not keep up in soak stage {stage.stage}. Raise soak.processes."
    return Finding(check="p95_latency", reason=reason)


def _sessions(stage: StagePair) -> list[Pair]:
    """Pairs the sessions of the same number, but for those that a rate limit ended."""
    baseline, candidate = (
        {session.job.attempt: session for session in side.sessions if session.ending != "rate_limited"}
        for side in stage
    )
    return [(baseline[number], session) for number, session in candidate.items() if number in baseline]


def _is_hidden(stage: StagePair) -> bool:
    """Whether errors ended most pairs of sessions."""
    return 2 * sum(both_ran_to_end(*pair) for pair in _sessions(stage)) < len(stage[1].sessions)


def _paired(excess: Callable[[Outcome, Outcome], Iterable[float]]) -> Chance:
    def chance(stages: Sequence[StagePair]) -> float:
        return chance_of_excess([each for stage in stages for pair in _sessions(stage) for each in excess(*pair)])

    return chance


def _latency_excess(baseline: Outcome, candidate: Outcome) -> list[float]:
    return [after - before for before, after in zip(baseline.latencies_ms, candidate.latencies_ms, strict=False)]


def _counted(tally: Callable[[SoakedStage], Tally]) -> Chance:
    def chance(stages: Sequence[StagePair]) -> float:
        sides = ([tally(pair[side]) for pair in stages] for side in (0, 1))
        before, after = (Tally(sum(each.good for each in side), sum(each.bad for each in side)) for side in sides)
        return chance_of_more_bad(before, after)

    return chance


def _tally(bad: int, total: int) -> Tally:
    return Tally(max(0, total - bad), bad)


def _errored(stage: SoakedStage) -> Tally:
    limited = stage.figures.rate_limited
    return _tally(stage.figures.errored - limited, stage.figures.sessions_finished - limited)


def _failed(stage: SoakedStage) -> Tally:
    sessions = [session for session in stage.sessions if session.ending != "rate_limited"]
    return _tally(sum(session.status == "fail" for session in sessions), len(sessions))
