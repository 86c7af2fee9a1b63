"""Compares judge scores, latency and cost. A figure blocks if it is past its threshold, and significantly worse."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from math import ceil
from statistics import fmean

from seatrial.core.formatting import dollars, plural
from seatrial.core.results.gate import Finding
from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog, Pair
from seatrial.gate.evidence import (
    ROUNDING,
    bar,
    broad_evidence,
    chance_of_excess,
    growth,
    is_far_slower,
    is_slower,
    rose_past,
)
from seatrial.gate.findings import Findings
from seatrial.gate.sampling import Sampler, ordinary_cases, values_of
from seatrial.gate.screening import could_be_slower, could_cost_more, could_score_less, mean_latency, p95

LOOKS = 3  # the check's share of the budget is split among them
ENOUGH_PAIRS = 14  # pairs that differ; fewer can hardly be significant
PROMISING = 0.2  # the p-value that is worth another look
FEWEST_TURNS = 20  # below this, the 95th percentile is just the slowest turn
FEW_PAIRS = 64  # a rise in latency on no more than these must show in a second round too
FEWEST_USAGE_PAIRS, MOST_USAGE_PAIRS, USAGE_ROUNDS = 4, 16, 6
_COST_LABEL = "cost per conversation"
_HIDDEN = "The candidate looked worse, and errors hid the replays."

Sample = dict[str, list[Pair]]  # by case key


@dataclass(frozen=True)
class Measure:
    """A figure that is compared case by case, with the paired sign-flip test."""

    of: Callable[[Outcome], float | None]  # one conversation's value, where higher is worse
    figures: Callable[[Sample], tuple[float, float]]  # the baseline's and the candidate's
    past_threshold: Callable[[float, float], bool]
    alpha: float

    def excess(self, pair: Pair) -> float | None:
        before, after = map(self.of, pair)
        return None if before is None or after is None else after - before

    async def sample(self, cases: Sequence[Case], sampler: Sampler) -> Sample:
        """A fair pair of every case that has the figure on both sides."""
        firsts = ((case, sampler.log.first(CANDIDATE, case)) for case in cases)
        await sampler.pair_up([case for case, first in firsts if first and self.of(first) is not None])
        pairs = ((case, sampler.fair_pair(case)) for case in cases)
        return {case.key: [pair] for case, pair in pairs if pair and self.excess(pair) is not None}

    async def is_worse(self, cases: Sequence[Case], sample: Sample, log: AttemptLog) -> bool:
        """Adds replays to the sample while the figure is past its threshold and the evidence is unclear."""
        for look in range(1, LOOKS + 1):
            if not self.past_threshold(*self.figures(sample)):
                break
            excesses = [excess for pairs in sample.values() for pair in pairs if (excess := self.excess(pair))]
            chance = chance_of_excess(excesses)
            if chance <= self.alpha / LOOKS:
                return True
            if look == LOOKS or (len(excesses) >= ENOUGH_PAIRS and chance > PROMISING):
                break
            # Choosing cases that differed either way leaves each sign a coin toss for an unchanged agent.
            differing = [case for case in cases if any(map(self.excess, sample.get(case.key, ())))]
            times = ceil(max(ENOUGH_PAIRS - len(excesses), len(excesses)) / len(differing))
            known = _pair_count(sample)
            await self.add_pairs(differing * times, sample, log)
            if _pair_count(sample) == known and all(case.key in log.unanswered for case in differing):
                break
        return False

    async def add_pairs(self, cases: Sequence[Case], sample: Sample, log: AttemptLog) -> None:
        for pair in await log.replay_pairs(cases):
            if self.excess(pair) is not None:
                sample[pair[1].job.case].append(pair)


async def check_latency(cases: Sequence[Case], sampler: Sampler, threshold: float, findings: Findings) -> None:
    """Compares the p95. A suite that is too small for one is played more often, if it looks far slower."""
    cases, log = ordinary_cases(cases), sampler.log
    if not sampler.covers(cases) and not await could_be_slower(cases, sampler, threshold):
        _estimate_latency(cases, sampler, findings)
        return
    latency = Measure(mean_latency, _p95s, lambda a, b: is_slower(a, b, threshold), alpha_budget.LATENCY)
    sample = await latency.sample(cases, sampler)
    if (turns := len(_latencies(sample, 1))) < FEWEST_TURNS:
        if not sample or not is_far_slower(fmean(_latencies(sample, 0)), fmean(_latencies(sample, 1)), threshold):
            _skip_latency(turns, findings)
            return
        timed = [case for case in cases if case.key in sample]
        await latency.add_pairs(timed * (ceil(FEWEST_TURNS / turns) - 1), sample, log)
    worse = await latency.is_worse(cases, sample, log)
    if worse and _pair_count(sample) <= FEW_PAIRS:
        # So few turns run almost at once, so one stall of a process can slow all of a side's. A real rise repeats.
        again: Sample = {key: [] for key in sample}
        await latency.add_pairs([case for case in cases for _ in sample.get(case.key, ())], again, log)
        worse = not any(again.values()) or latency.past_threshold(*_p95s(again))
    before, after = _p95s(sample)
    findings.measure("p95_latency", "p95 latency", before, after)
    if latency.past_threshold(before, after):
        reason = f"{latency_rise(before, after, threshold)} over {len(_latencies(sample, 1))} turns a side."
        findings.weigh(Finding(check="p95_latency", reason=reason), worse)


def latency_rise(before: float, after: float, threshold: float) -> str:
    return f"The p95 latency rose from {before:,.0f} ms to {after:,.0f} ms {growth(before, after, threshold)}"


def _skip_latency(turns: int, findings: Findings) -> None:
    findings.skip("p95_latency", f"The gate timed {plural(turns, 'turn')}, and a p95 needs {FEWEST_TURNS}.")


def _estimate_latency(cases: Sequence[Case], sampler: Sampler, findings: Findings) -> None:
    """Reports the candidate's p95, and for the baseline that figure scaled by the pairs that were timed together."""
    means = values_of(filter(None, map(sampler.fair_pair, cases)), mean_latency)
    turns = [ms for case in cases if (first := sampler.log.first(CANDIDATE, case)) for ms in first.latencies_ms]
    if not means or len(turns) < FEWEST_TURNS:
        _skip_latency(len(turns) if means else 0, findings)
        return
    before, after = map(sum, zip(*means, strict=True))
    findings.measure("p95_latency", "p95 latency", p95(turns) * before / after if after else None, p95(turns), True)


async def check_judge_scores(cases: Sequence[Case], sampler: Sampler, threshold: float, findings: Findings) -> None:
    """Compares each golden set's mean score."""
    sets: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if case.kind == "row":
            sets[case.group].append(case)
    if not sets:
        findings.skip("judge_score", "there is no golden set")
    for name, rows in sets.items():
        alpha = alpha_budget.JUDGE_SCORE / len(sets)
        score = Measure(_shortfall, _mean_scores, lambda a, b: a - b > threshold + ROUNDING, alpha)
        label = f"mean score of {name}"
        reported = [*findings.blockers, *(accepted.finding for accepted in findings.accepted)]
        broken = next((each for each in reported if (each.check, each.id) == ("judge_score", name)), None)
        if not sampler.covers(rows) and (broken or not await could_score_less(rows, sampler, threshold)):
            old, new = sampler.means(rows, lambda outcome: outcome.verdict.score)
            findings.measure("judge_score", label, old and min(old, 1.0), new, bool(sampler.unplayed(rows)))
            continue
        if not (sample := await score.sample(rows, sampler)):
            _report_hidden(rows, sampler, Finding(check="judge_score", id=name, reason=_HIDDEN), findings)
            continue
        worse = broken is None and await score.is_worse(rows, sample, sampler.log)
        before, after = _mean_scores(sample)
        findings.measure("judge_score", label, before, after)
        reason = (
            f"The mean score of {name} fell from {before:.2f} to {after:.2f} (by more than {threshold:g}) "
            f"over {plural(len(sample), 'row')} and {_pair_count(sample)} conversations a side."
        )
        if score.past_threshold(before, after) and broken:
            broken.reason += f" {reason}"
        elif score.past_threshold(before, after):
            findings.weigh(Finding(check="judge_score", id=name, reason=reason), worse)


@dataclass(frozen=True)
class CostUnit:
    """One way to say what a conversation cost."""

    name: str
    of: Callable[[Outcome], float | None]

    def rise(self, before: float, after: float, threshold: float) -> str:
        old, new = (dollars(each) if self is DOLLARS else f"{each:,.0f} {self.name}" for each in (before, after))
        return f"The cost per conversation rose from {old} to {new} {growth(before, after, threshold)}"


DOLLARS = CostUnit("dollars", lambda outcome: outcome.uncached_cost)
TOKENS = CostUnit("tokens", lambda outcome: outcome.tokens)
CHARACTERS = CostUnit("characters", lambda outcome: outcome.characters)


def _lost_unit(before: Outcome, after: Outcome) -> CostUnit | None:
    """The figure that one conversation has and the other lacks, if both ran to their end. A price of 0 is a price."""
    if not both_ran_to_end(before, after):
        return None
    if before.tokens and not after.tokens:
        return TOKENS
    return DOLLARS if before.uncached_cost and after.uncached_cost is None else None


def _losses(pairs: Sequence[Pair]) -> tuple[int, int]:
    """In how many pairs the candidate lacks a figure that the baseline has, and in how many the reverse."""
    return sum(bool(_lost_unit(old, new)) for old, new in pairs), sum(bool(_lost_unit(new, old)) for old, new in pairs)


def _hides_usage(pairs: Sequence[Pair], fair: Sequence[Pair]) -> bool:
    """Whether the candidate lacks a figure in every whole pair, or significantly more often in the `fair` ones."""
    whole = sum(both_ran_to_end(before, after) for before, after in pairs)
    return 0 < whole == _losses(pairs)[0] or broad_evidence(*_losses(fair)) >= bar(alpha_budget.HIDDEN_USAGE / 2)


def choose_cost_unit(
    pairs: Sequence[Pair], where: str, findings: Findings, fair: Sequence[Pair] | None = None
) -> CostUnit | None:
    """The best unit that both versions have. Blocks if the candidate hides a figure that the baseline gives.

    `fair` are the pairs that count as evidence of that, if not all do.
    """
    whole = [pair for pair in pairs if both_ran_to_end(*pair)]
    if _hides_usage(pairs, pairs if fair is None else fair):
        lost = [unit for pair in pairs if (unit := _lost_unit(*pair))]
        if len(lost) < len(whole):
            where = f"in {plural(len(lost), 'case')}" + f" {where}" * (fair is None)
        lack = "reports no token usage" if TOKENS in lost else "has no price. Give one under `prices`"
        findings.block(Finding(check="cost", reason=f"The baseline's cost is known {where}, and the candidate {lack}."))
        return None

    def has(side: int, unit: CostUnit) -> bool:
        return 2 * sum(bool(unit.of(pair[side])) for pair in whole) > len(whole)

    unit = next((unit for unit in (DOLLARS, TOKENS, CHARACTERS) if has(0, unit) and has(1, unit)), None)
    if unit is None:
        silent = "The candidate reports too little" if has(0, TOKENS) else "The baseline reports no"
        cause = f"{silent} token usage" if whole else "No conversation was completed on both versions"
        findings.skip("cost", f"{cause} {where}.")
    return unit


def _first_pairs(cases: Sequence[Case], log: AttemptLog) -> list[Pair]:
    return [pair for case in cases if (pair := log.first_pair(case))]


async def _replay_unreported(cases: Sequence[Case], sampler: Sampler) -> list[Pair]:
    """Fresh pairs of the cases in which only the baseline gave its cost. They may well be the candidate's dearest."""
    log, fresh = sampler.log, list[Pair]()
    pairs = _first_pairs(cases, log)
    known = [before for before, _ in pairs if ran_to_end(before)]
    is_a_model = all(after.characters for _, after in pairs)
    if not known or (is_a_model and _hides_usage(pairs, ())):
        return fresh
    best = max(known, key=lambda outcome: (bool(outcome.uncached_cost), bool(outcome.tokens)))
    await sampler.play_baseline(
        case for case in cases if (first := log.first(CANDIDATE, case)) and _lost_unit(best, first)
    )
    lacking = [case for case in cases if (pair := log.first_pair(case)) and _lost_unit(*pair)]
    if lacking and not is_a_model:
        # One case can make all later costs of a Python agent unknown, so the baseline must have played it too.
        again = await log.play((CANDIDATE, case) for case in lacking[:FEWEST_USAGE_PAIRS])
        await sampler.play_baseline(cases if any(_lost_unit(best, each) for each in again) else ())
    for _ in range(USAGE_ROUNDS if lacking else 0):
        size = min(max(FEWEST_USAGE_PAIRS, len(lacking), len(fresh)), MOST_USAGE_PAIRS)
        fresh += await log.play_pairs([*islice(cycle(lacking), len(fresh), len(fresh) + size)])
        if not any(both_ran_to_end(before, after) for before, after in fresh):
            log.unanswered |= {case.key: case for case in lacking}
        worse, better = _losses(fresh)
        if worse <= 2 * better or _hides_usage((), fresh):
            break
    return fresh


async def check_cost(cases: Sequence[Case], sampler: Sampler, threshold: float, findings: Findings) -> None:
    """Compares the mean cost of a conversation: in dollars, or in tokens where there is no price."""
    cases, log = ordinary_cases(cases), sampler.log
    fresh = await _replay_unreported(cases, sampler)
    unit = choose_cost_unit(_first_pairs(cases, log), "outside a soak", findings, fresh)
    if unit is not DOLLARS:
        show_cost(cases, log, findings)
    if unit is None:
        return
    cost = Measure(
        lambda outcome: unit.of(outcome) if ran_to_end(outcome) else None,
        lambda sample: _means(sample, unit.of),
        lambda before, after: rose_past(before, after, threshold),
        alpha_budget.COST,
    )
    if not sampler.covers(cases) and not await could_cost_more(cases, sampler, cost.of, threshold):
        if unit is DOLLARS:
            findings.measure("cost", _COST_LABEL, *sampler.means(cases, cost.of), bool(sampler.unplayed(cases)))
        return
    if not (sample := await cost.sample(cases, sampler)):
        _report_hidden(cases, sampler, Finding(check="cost", reason=_HIDDEN), findings)
        return
    worse = await cost.is_worse(cases, sample, log)
    before, after = cost.figures(sample)
    if unit is DOLLARS:
        findings.measure("cost", _COST_LABEL, before, after)
    if cost.past_threshold(before, after):
        reason = f"{unit.rise(before, after, threshold)} over {_pair_count(sample):,} conversations a side."
        findings.weigh(Finding(check="cost", reason=reason), worse)


def show_cost(cases: Sequence[Case], log: AttemptLog, findings: Findings) -> None:
    """Reports the candidate's cost in dollars where there is none to compare it with."""
    outcomes = [
        outcome for case in ordinary_cases(cases) if (outcome := log.first(CANDIDATE, case)) and ran_to_end(outcome)
    ]
    costs = [cost for outcome in outcomes if (cost := outcome.uncached_cost) is not None]
    if costs and len(costs) == len(outcomes):
        findings.measure("cost", _COST_LABEL, None, fmean(costs))


def _report_hidden(cases: Sequence[Case], sampler: Sampler, finding: Finding, findings: Findings) -> None:
    """Reports a figure that has no fair pair. In the opening round's sample, each case reports its own error."""
    if sampler.covers(cases):
        findings.skip(finding.check, f"No case of {finding.id or 'the suite'} was completed on both versions.")
    else:
        findings.unknown.append(finding)


def ran_to_end(outcome: Outcome) -> bool:
    """Whether the conversation ran to its end. Half of one is cheap, and would flatter."""
    return outcome.ending in ("completed", "cut_off") and outcome.status != "skipped"


def both_ran_to_end(baseline: Outcome, candidate: Outcome) -> bool:
    return ran_to_end(baseline) and ran_to_end(candidate)


def _pair_count(sample: Sample) -> int:
    return sum(map(len, sample.values()))


def _latencies(sample: Sample, side: int) -> list[float]:
    return [ms for pairs in sample.values() for pair in pairs for ms in pair[side].latencies_ms]


def _p95s(sample: Sample) -> tuple[float, float]:
    return p95(_latencies(sample, 0)), p95(_latencies(sample, 1))


def _shortfall(outcome: Outcome) -> float | None:
    return None if outcome.verdict.score is None else 1 - outcome.verdict.score


def _mean_scores(sample: Sample) -> tuple[float, float]:
    return _means(sample, lambda outcome: outcome.verdict.score)


def _means(sample: Sample, of: Callable[[Outcome], float | None]) -> tuple[float, float]:
    """Each side's mean. Each case weighs the same, however often it was replayed."""
    before, after = (
        fmean(fmean(of(pair[side]) or 0.0 for pair in pairs) for pairs in sample.values()) for side in (0, 1)
    )
    return before, after
