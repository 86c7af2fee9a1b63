"""Timings in narrow buckets: every one is counted, memory stays flat, and two sets add up exactly."""

from collections.abc import Iterable
from math import expm1, log1p, sqrt

import msgspec

from seatrial.core.results.soak import Percentiles

FINE = 1000  # buckets for each factor of e, so one is 0.1% wide
COARSE = 100
SIGNIFICANT = 3.09  # the rank score that chance reaches once in a thousand times


class Timings(msgspec.Struct):
    scale: int = FINE
    buckets: dict[int, int] = {}
    failed: int = 0
    slowest: float = 0.0

    def add(self, ms: float) -> None:
        bucket = int(log1p(ms) * self.scale)
        self.buckets[bucket] = self.buckets.get(bucket, 0) + 1
        if ms > self.slowest:
            self.slowest = ms

    def add_failure(self, ms: float) -> None:
        """However fast it failed, it ranks behind every answer."""
        self.failed += 1
        self.slowest = max(self.slowest, ms)

    def merge(self, other: "Timings") -> None:
        for bucket, count in other.buckets.items():
            self.buckets[bucket] = self.buckets.get(bucket, 0) + count
        self.failed += other.failed
        self.slowest = max(self.slowest, other.slowest)

    @property
    def answered(self) -> int:
        return sum(self.buckets.values())

    def at_least(self, ms: float) -> int:
        lowest = int(log1p(ms) * self.scale)
        return sum(count for bucket, count in self.buckets.items() if bucket >= lowest)

    def percentiles(self) -> Percentiles:
        count = self.answered + self.failed
        if not self.buckets:
            return Percentiles(count=count, failed=self.failed)
        p50, p95, p99 = (self._ranked(-(-percent * count // 100)) for percent in (50, 95, 99))
        return Percentiles(p50=p50, p95=p95, p99=p99, max=round(self.slowest, 2), count=count, failed=self.failed)

    def median_answer(self) -> float:
        return self._ranked((self.answered + 1) // 2)

    def _ranked(self, rank: int) -> float:
        seen = 0
        for bucket in sorted(self.buckets) if rank < self.answered else ():
            seen += self.buckets[bucket]
            if seen >= rank:
                return round(min(expm1((bucket + 0.5) / self.scale), self.slowest), 2)
        return round(self.slowest, 2)


def pooled(parts: Iterable[Timings], scale: int) -> Timings:
    whole = Timings(scale)
    for part in parts:
        whole.merge(part)
    return whole


def is_surely_slower(before: Timings, after: Timings) -> bool:
    """Whether chance could hardly order the answers so. This is the Mann-Whitney test, one-sided."""
    n, m = before.answered, after.answered
    faster, wins = 0, 0.0
    for bucket in sorted(before.buckets.keys() | after.buckets.keys()):
        tied = before.buckets.get(bucket, 0)
        wins += after.buckets.get(bucket, 0) * (faster + tied / 2)
        faster += tied
    return wins - n * m / 2 > SIGNIFICANT * sqrt(n * m * (n + m + 1) / 12)
