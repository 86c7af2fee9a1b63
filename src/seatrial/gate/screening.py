"""Tells from the candidate's conversations and a sample of the baseline's whether a measure could be worse.

Nothing here blocks. A measure that could be worse is compared on a fair pair of every case, in `measures`.
"""

from collections.abc import Sequence
from math import ceil
from statistics import fmean, median

from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate.evidence import ROUNDING, is_dearer, is_slower
from seatrial.gate.sampling import FEWEST_SAMPLED, Sampler, Value, sample_size, shuffled, uncertainty, values_of

STANDS_OUT = 2.0  # times the candidate's median cost
SLOW_REPEATS = 3  # fresh pairs in a row in which a case must be slow on the candidate alone


def p95(values: Sequence[float]) -> float:
    return sorted(values)[ceil(0.95 * len(values)) - 1]


def mean_latency(outcome: Outcome) -> float | None:
    return fmean(outcome.latencies_ms) if outcome.latencies_ms else None


def _candidate_values(cases: Sequence[Case], sampler: Sampler, value: Value) -> dict[str, float]:
    outcomes = ((case, sampler.log.first(CANDIDATE, case)) for case in cases)
    return {case.key: each for case, outcome in outcomes if outcome and (each := value(outcome)) is not None}


async def could_score_less(rows: Sequence[Case], sampler: Sampler, threshold: float) -> bool:
    """Plays the baseline on the candidate's lowest rows, until full marks on the others could not matter."""
    log, scores = sampler.log, _candidate_values(rows, sampler, lambda outcome: outcome.verdict.score)
    rows = sorted((row for row in rows if row.key in scores), key=lambda row: scores[row.key])
    while True:
        best = ((row, first.verdict.score if (first := log.first(row.against, row)) else 1.0) for row in rows)
        drops = [score - scores[row.key] for row, score in best if score is not None]
        excess = sum(drops) - (threshold + ROUNDING) * len(drops)
        if excess <= 0:
            return False
        wave = []
        for row in sampler.unplayed(rows):
            if excess > 0:
                wave.append(row)
                excess -= 1 - scores[row.key]
        if not wave:
            return True
        await sampler.look_at(sampler.unplayed(rows)[: max(len(wave), FEWEST_SAMPLED)])


async def could_be_dearer(cases: Sequence[Case], sampler: Sampler, cost: Value, threshold: float) -> bool:
    """Plays the baseline on the candidate's dearest cases, and on more at random while the sample cannot tell."""
    costs = _candidate_values(cases, sampler, cost)
    cases = [case for case in cases if case.key in costs]
    usual = median(costs.values())
    dear = sorted((case for case in cases if costs[case.key] > STANDS_OUT * usual), key=lambda case: -costs[case.key])
    await sampler.look_at(dear[: sample_size(len(cases))])
    await sampler.grow(dear)
    pairs = values_of(filter(None, map(sampler.log.first_pair, dear)), cost)
    if any(is_dearer(before, after, threshold) for before, after in pairs):
        await sampler.look_at(dear)
    while True:
        before, after = sampler.means(cases, cost)
        doubt = uncertainty(values_of(sampler.random_pairs(cases), cost)) if sampler.unplayed(cases) else 1.0
        if before is not None and after is not None and not is_dearer(before, after * doubt, threshold):
            return False
        if not await sampler.grow(cases):
            return before is not None


async def could_be_slower(cases: Sequence[Case], sampler: Sampler, threshold: float) -> bool:
    """Times more pairs while the sample cannot tell, and tries the candidate's slowest cases again.

    Only pairs that were played side by side count, even here: a slow minute must neither show a rise nor hide one.
    """
    log = sampler.log
    turns = {case.key: first.latencies_ms for case in cases if (first := log.first(CANDIDATE, case))}
    cases = shuffled((case for case in cases if turns.get(case.key)), sampler.seed)
    if not any(first.latencies_ms for case in cases if (first := log.first(case.against, case))):
        return False  # the baseline answers nothing, which is reported as its errors
    tail = p95([ms for each in turns.values() for ms in each])
    while True:
        pairs = [pair for case in cases if (pair := sampler.fair_pair(case))]
        means = values_of(pairs, mean_latency)
        ratio = sum(after for _, after in means) / (sum(before for before, _ in means) or ROUNDING)
        if means and not is_slower(tail / ((ratio or 1) * uncertainty(means)), tail, threshold):
            break
        if not (waiting := [case for case in cases if not sampler.fair_pair(case)]):
            return True
        await sampler.pair_up(waiting[: max(FEWEST_SAMPLED, len(pairs))])
    if len(pairs) == len(cases):
        return True
    if not is_slower(p95([ms for baseline, _ in pairs for ms in baseline.latencies_ms]), tail, threshold):
        return False
    slow = [case for case in cases if max(turns[case.key]) >= tail][: sample_size(len(cases))]
    for _ in range(SLOW_REPEATS):
        again = await log.play_pairs(slow)
        slowest = ([max(each.latencies_ms, default=0.0) for each in pair] for pair in again)
        slow = [
            case
            for case, (before, after) in zip(slow, slowest, strict=True)
            if is_slower(before, after, threshold) and not is_dearer(after, tail, threshold)
        ]
    return bool(slow)
