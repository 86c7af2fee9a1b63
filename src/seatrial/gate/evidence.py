"""Weighs how strongly counts and measurements speak against the candidate.

Evidence is the logarithm of an e-value. If the candidate is no worse, the chance that an e-value ever reaches
1/alpha is at most alpha, however the replays were chosen and whenever they stop. See docs/gate-method.md.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import exp, fsum, lgamma, log, log1p, sqrt
from typing import NamedTuple

from seatrial.core.results.soak import NOTICEABLE_MS

ROUNDING = 1e-9  # so that a figure exactly on its threshold is not past it
FAR_MORE = 0.5  # a rise by this share is large, whatever the threshold
FAR_MORE_MS = 50.0


class Tally(NamedTuple):
    good: int = 0
    bad: int = 0

    @property
    def total(self) -> int:
        return self.good + self.bad


# What a regression may look like: weight, the baseline's chance of a good outcome, the candidate's.
# The weights add to 1. They decide how soon a regression shows, and never the rate of false blocks.
_REGRESSIONS = (
    (0.40, 1.0, 0.0),
    (0.10, 1.0, 0.25),
    (0.25, 1.0, 0.5),
    (0.08, 1.0, 0.75),
    (0.02, 1.0, 0.92),
    (0.07, 0.8, 0.0),
    (0.08, 0.9, 0.3),
)
# What an unchanged case that has just flipped may look like: weight, and both versions' chance.
_FLAKY = ((0.15, 0.25), (0.25, 0.5), (0.35, 0.75), (0.15, 0.9), (0.10, 0.98))
# The candidate's share of the losses among pairs that disagree, in a broad loss.
_BROAD_LOSSES = ((0.2, 0.6), (0.25, 0.72), (0.4, 0.86), (0.15, 0.97))

# How often two like versions disagree each way, and how often a fault may show: each with its weight.
_NOISE = ((0.3, 0.005), (0.3, 0.03), (0.25, 0.08), (0.15, 0.2))
_FAULTS = ((0.15, 0.95), (0.4, 0.6), (0.35, 0.25), (0.1, 0.08))

_IMPOSSIBLE = float("-inf")


def bar(alpha: float) -> float:
    """The evidence that an unchanged agent reaches with a chance of at most alpha."""
    return -log(alpha)


@lru_cache(maxsize=4096)
def case_evidence(baseline: Tally, candidate: Tally) -> float:
    """The evidence that one case got worse: a mix of regressions against the best fit in which it did not."""
    if candidate.good * baseline.total >= baseline.good * candidate.total:
        return 0.0  # the best fit is then no regression, so the e-value is at most 1
    pooled = Tally(baseline.good + candidate.good, baseline.bad + candidate.bad)
    return _regression_fit(baseline, candidate) - _fit(pooled, pooled.good / pooled.total)


@lru_cache(maxsize=4096)
def regression_odds(baseline: Tally, candidate: Tally) -> float:
    """Log odds of a regression against flakiness. It says whether to go on, and never blocks."""
    flaky = _mix((weight, _fit(baseline, chance) + _fit(candidate, chance)) for weight, chance in _FLAKY)
    return _regression_fit(baseline, candidate) - flaky


def broad_evidence(worse: int, better: int) -> float:
    """The evidence that pairs which disagree go against the candidate more often than a fair coin would."""
    pairs = Tally(worse, better)
    return _mix((weight, _fit(pairs, share)) for weight, share in _BROAD_LOSSES) - _fit(pairs, 0.5)


@lru_cache(maxsize=4096)
def fault_odds(pairs: int, worse: int, better: int) -> float:
    """The odds of a fault against noise, in one group of turns. They say where to look, and never block."""

    def fit(noise: float, rate: float) -> float:
        up, down = noise + rate * (1 - noise) * (1 - noise), noise * (1 - rate)
        return worse * log(up) + better * log(down) + (pairs - worse - better) * log(max(1 - up - down, 1e-3))

    fits = {(noise, rate): fit(noise, rate) for _, noise in _NOISE for rate in (0, *(rate for _, rate in _FAULTS))}
    top = max(fits.values())
    calm = sum(weight * exp(fits[noise, 0] - top) for weight, noise in _NOISE)
    faulty = sum(one * other * exp(fits[noise, rate] - top) for one, noise in _NOISE for other, rate in _FAULTS)
    return faulty / max(calm, 1e-300)


def chance_of_excess(differences: Sequence[float]) -> float:
    """A p-value: at most this often do paired differences add up so high when each sign is a coin toss.

    It is the Chernoff bound on the sign-flip test, so it assumes no shape of distribution.
    """
    if fsum(differences) <= 0:
        return 1.0
    # Any tilt gives a valid bound. This one is best for bell-shaped noise, and larger ones for clear cases.
    tilt = fsum(differences) / fsum(difference**2 for difference in differences)
    best = 0.0
    for step in range(32):
        scale = 2 * tilt * sqrt(2) ** step
        bound = fsum(_softplus(-scale * difference) - log(2) for difference in differences)
        if bound >= best:
            break
        best = bound
    return exp(best)


def chance_of_more_bad(baseline: Tally, candidate: Tally) -> float:
    """A p-value, by Fisher's exact test: how often so many of the bad outcomes would fall to the candidate."""
    bad = baseline.bad + candidate.bad
    all_ways = _log_ways(baseline.total + candidate.total, bad)
    return fsum(
        exp(_log_ways(candidate.total, share) + _log_ways(baseline.total, bad - share) - all_ways)
        for share in range(candidate.bad, min(bad, candidate.total) + 1)
    )


def _log_ways(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def _softplus(value: float) -> float:
    return max(value, 0.0) + log1p(exp(-abs(value)))


def _regression_fit(baseline: Tally, candidate: Tally) -> float:
    return _mix((weight, _fit(baseline, before) + _fit(candidate, after)) for weight, before, after in _REGRESSIONS)


def _fit(tally: Tally, chance: float) -> float:
    """The log likelihood of the outcomes, if each is good with this chance."""
    if (tally.good and chance == 0) or (tally.bad and chance == 1):
        return _IMPOSSIBLE
    return (tally.good and tally.good * log(chance)) + (tally.bad and tally.bad * log(1 - chance))


def _mix(weighted_fits: Iterable[tuple[float, float]]) -> float:
    terms = [log(weight) + fit for weight, fit in weighted_fits]
    top = max(terms)
    return top + log(sum(exp(term - top) for term in terms))


def is_slower(baseline_ms: float, candidate_ms: float, threshold: float) -> bool:
    return rose_past(baseline_ms, candidate_ms, threshold) and candidate_ms - baseline_ms >= NOTICEABLE_MS


def is_far_slower(baseline_ms: float, candidate_ms: float, threshold: float) -> bool:
    """Whether a rise in mean latency is large enough to pay for more turns, when only a few have been timed."""
    return rose_past(baseline_ms, candidate_ms, max(threshold, FAR_MORE)) and candidate_ms - baseline_ms >= FAR_MORE_MS


def rose_past(baseline: float, candidate: float, threshold: float) -> bool:
    """Whether the figure rose by more than this share."""
    return candidate > baseline * (1 + threshold + ROUNDING)


def growth(baseline: float, candidate: float, threshold: float) -> str:
    """Writes a rise and its threshold, in brackets."""
    grown = f"{candidate / baseline - 1:+.0%}, " if baseline else ""
    return f"({grown}over the threshold of {threshold * 100:g}%)"
