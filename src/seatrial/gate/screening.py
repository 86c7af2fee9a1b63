"""Tells from the candidate's conversations and a sample of the baseline's whether a measure could be worse.

Nothing here blocks. A measure that could be worse is compared on a fair pair of every case, in `measures`.
"""

from collections.abc import Sequence
from math import ceil, inf, log1p
from statistics import fmean, median

from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate.evidence import ROUNDING, is_far_slower, is_slower, rose_past
from seatrial.gate.sampling import FEWEST_SAMPLED, Sampler, Value, sample_size, shuffled, uncertainty, values_of

LIKELY_SEEN = 3  # what a share s of the cases has shows in a sample of 3/s, 19 times in 20
TAIL = 0.05
LONG_TAIL = 1.0  # a p95 that is so much above the median may have turns of its own
SLOW_REPEATS = 3  # replays in a row in which a case must be slow on the candidate alone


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
        if not (waiting := sampler.unplayed(rows)):
            return True
        needed = 0
        while excess > 0 and needed < len(waiting):
            excess -= 1 - scores[waiting[needed].key]
            needed += 1
        await sampler.play_baseline(waiting[: max(needed, FEWEST_SAMPLED)])


async def could_cost_more(cases: Sequence[Case], sampler: Sampler, cost: Value, threshold: float) -> bool:
    """Plays the baseline on the candidate's dearest cases, and on more at random while the sample cannot tell."""
    costs = _candidate_values(cases, sampler, cost)
    cases = [case for case in cases if case.key in costs]
    usual = median(costs.values())
    expensive = [case for case in cases if rose_past(usual, costs[case.key], min(threshold, 1.0))]
    expensive.sort(key=lambda case: -costs[case.key])
    await sampler.play_baseline(expensive[: sample_size(len(cases))])
    await sampler.grow(expensive)
    pairs = values_of(filter(None, map(sampler.log.first_pair, expensive)), cost)
    if any(rose_past(before, after, threshold) for before, after in pairs):
        await sampler.play_baseline(expensive)
    while True:
        before, after = sampler.means(cases, cost)
        sample, doubt = sampler.random_pairs(cases), 1.0
        if sampler.unplayed(cases):
            # The lower the threshold, the fewer changed cases can pass it, and the sample must meet one of them.
            doubt = uncertainty(values_of(sample, cost)) if len(sample) * log1p(threshold) >= LIKELY_SEEN else inf
        if before is not None and after is not None and not rose_past(before, after * doubt, threshold):
            return False
        if not await sampler.grow(cases):
            return before is not None


async def could_be_slower(cases: Sequence[Case], sampler: Sampler, threshold: float) -> bool:
    """Times more pairs while the sample cannot tell, and tries the candidate's slowest cases again.

    Its means are of pairs that were played side by side: a slow minute must neither show a rise nor hide one.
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
        if log.unanswered or not (waiting := [case for case in cases if not sampler.fair_pair(case)]):
            return True
        await sampler.pair_up(waiting[: max(FEWEST_SAMPLED, len(pairs))])
    if len(pairs) == len(cases):
        return True
    timed = [ms for baseline, _ in pairs for ms in baseline.latencies_ms]
    # A slow turn of the baseline's in the sample does not account for the candidate's other slow turns.
    if not is_slower(p95(timed), tail, threshold) and not is_far_slower(median(timed), tail, max(threshold, LONG_TAIL)):
        return False
    slow = [case for case in cases if max(turns[case.key]) >= tail][: sample_size(len(cases))]
    known = _baseline_times(cases, sampler, median(timed), threshold)
    slow = [case for case in slow if is_slower(known.get(case.key, 0.0), max(turns[case.key]), threshold)]
    return await _stay_slower(slow, sampler, tail, threshold) or await _lacks_tail(cases, sampler, tail, threshold)


def _baseline_times(cases: Sequence[Case], sampler: Sampler, usual_ms: float, threshold: float) -> dict[str, float]:
    """The slowest turn of each case that the baseline has played. Empty if it played them in a slow minute."""
    firsts = {case.key: first for case in cases if (first := sampler.log.first(case.against, case))}
    alone = [firsts[case.key] for case in cases if case.key in firsts and not sampler.fair_pair(case)]
    times = [ms for first in alone for ms in first.latencies_ms]
    if times and is_slower(usual_ms, median(times), threshold):
        return {}
    return {key: _slowest(first) for key, first in firsts.items() if first.status != "error"}


def _slowest(outcome: Outcome) -> float:
    return max(outcome.latencies_ms, default=0.0)


async def _stay_slower(slow: Sequence[Case], sampler: Sampler, tail: float, threshold: float) -> bool:
    """Whether one of these cases is slow again and again, on the candidate alone. An error clears none."""

    def is_slow(outcome: Outcome) -> bool:
        return outcome.status == "error" or not rose_past(_slowest(outcome), tail, threshold)

    alone = await sampler.log.play((CANDIDATE, case) for case in slow)
    slow = [case for case, outcome in zip(slow, alone, strict=True) if is_slow(outcome)]
    for _ in range(SLOW_REPEATS - 1):
        slow = [
            case
            for case, (before, after) in zip(slow, await sampler.log.play_pairs(slow), strict=True)
            if after.status == "error" or (is_slow(after) and is_slower(_slowest(before), _slowest(after), threshold))
        ]
    return bool(slow)


async def _lacks_tail(cases: Sequence[Case], sampler: Sampler, tail: float, threshold: float) -> bool:
    """Whether the baseline's p95 stays far below the candidate's as its sample grows, as if that stalled at random."""
    while True:
        firsts = (sampler.log.first(case.against, case) for case in cases)
        timed = [ms for first in firsts if first for ms in first.latencies_ms]
        if not is_far_slower(p95(timed), tail, threshold):
            return False
        if len(timed) * TAIL >= LIKELY_SEEN or not await sampler.grow(cases):
            return True
