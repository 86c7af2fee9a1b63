"""What a stage measured. The samples of its partitions add up to the sample of the whole stage."""

from collections.abc import Iterable
from math import expm1, log1p, sqrt

import msgspec

from seatrial.core.results.soak import Percentiles
from seatrial.core.verdict import Outcome

FINE = 1000  # buckets for each factor of e, so one is 0.1% wide
COARSE = 100
SIGNIFICANT = 3.09  # the rank score that chance reaches once in a thousand times


class Timings(msgspec.Struct):
    """A histogram of milliseconds, with buckets on a logarithmic scale."""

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
        """Counts a failed turn. However fast it failed, it ranks behind every answer."""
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


MOST_REASONS_A_KIND = 10
OTHER_REASONS = "other reasons"


class Additive(msgspec.Struct):
    """A record whose fields are added up, one by one, when two of them are merged."""

    def merge(self, other: "Additive") -> None:
        for name in self.__struct_fields__:
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, int | float):
                setattr(self, name, mine + theirs)
            else:
                mine.merge(theirs)


class Mean(Additive):
    total: float = 0.0
    count: int = 0

    def add(self, value: float) -> None:
        self.total += value
        self.count += 1

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class Checks(Additive):
    passed: int = 0
    failed: int = 0
    errored: int = 0

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.errored

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.total if self.passed or self.failed else None


class TurnTally(Additive):
    """What was measured for one turn number, over all sessions."""

    latency: Timings = msgspec.field(default_factory=lambda: Timings(COARSE))
    ttft: Timings = msgspec.field(default_factory=lambda: Timings(COARSE))
    input_tokens: Mean = msgspec.field(default_factory=Mean)
    token_growth: Mean = msgspec.field(default_factory=Mean)  # since the same session's turn before
    cost: Mean = msgspec.field(default_factory=Mean)
    checks: Checks = msgspec.field(default_factory=Checks)


class Counts(Additive):
    sessions: int = 0  # that have ended
    errored_sessions: int = 0
    failed_sessions: int = 0  # on an assertion
    broke_rules: int = 0  # sessions
    contained: int = 0
    session_s: float = 0.0
    peak: int = 0
    turns: int = 0
    rate_limited: int = 0  # failed turns
    refusals: int = 0  # 429s that a comparison tried to wait out
    restarted: int = 0
    leaked: int = 0  # sessions
    timed_out: int = 0
    cut_off: int = 0
    barged: int = 0
    tool_calls: int = 0
    tool_timeouts: int = 0
    tool_errors: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    spent: float = 0.0
    unpriced_turns: int = 0
    starved: int = 0  # times that the generator itself had no file or port left
    session_cost: Mean = msgspec.field(default_factory=Mean)  # of those that reached their last turn
    cache_saving: float = 0.0  # dollars, in all of those
    checks: Checks = msgspec.field(default_factory=Checks)
    latency: Timings = msgspec.field(default_factory=Timings)
    ttft: Timings = msgspec.field(default_factory=Timings)
    model: Timings = msgspec.field(default_factory=Timings)
    tool: Timings = msgspec.field(default_factory=Timings)
    queue: Timings = msgspec.field(default_factory=Timings)
    lag: Timings = msgspec.field(default_factory=Timings)
    # At an arrival rate, how long the first and the last third of the sessions waited for the agent.
    first_arrivals: Timings = msgspec.field(default_factory=Timings)
    last_arrivals: Timings = msgspec.field(default_factory=Timings)

    @property
    def whole_sessions(self) -> int:
        return self.sessions - self.errored_sessions


class ProblemTally(msgspec.Struct):
    first_turn: int
    count: int = 0
    conversation_id: str | None = None


class Kept(msgspec.Struct):
    outcome: Outcome
    transcript: bytes  # as JSON, which takes a fraction of the memory


class Sample(msgspec.Struct):
    counts: Counts = msgspec.field(default_factory=Counts)
    processes: int = 1
    duration_s: float = 0.0
    cpu_s: float = 0.0
    ends_s: tuple[float, float] | None = None  # when the first and the last whole session ended
    out_of_money: bool = False
    problems: dict[str, dict[str, ProblemTally]] = {}  # by kind and reason
    by_turn: list[TurnTally] = []
    outcomes: list[Outcome] = []  # of the first sessions, for the gate's significance tests
    sample_ids: list[str] = []
    kept: list[Kept] = []

    def problem(self, kind: str, reason: str, turn: int) -> ProblemTally:
        reasons = self.problems.setdefault(kind, {})
        if reason not in reasons and len(reasons) >= MOST_REASONS_A_KIND:
            reason = OTHER_REASONS
        tally = reasons.setdefault(reason, ProblemTally(turn))
        tally.first_turn = min(tally.first_turn, turn)
        return tally

    def in_brief(self) -> "Sample":
        """A copy without the bulky parts, which a live display has no use for."""
        return msgspec.structs.replace(self, by_turn=[], outcomes=[], kept=[])

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> "Sample":
        return msgspec.msgpack.decode(data, type=cls)


def merge_turns(mine: list[TurnTally], theirs: list[TurnTally]) -> None:
    mine += [TurnTally() for _ in theirs[len(mine) :]]
    for tally, other in zip(mine, theirs, strict=False):
        tally.merge(other)


def merged(partitions: list[Sample]) -> Sample:
    """Adds up the samples of partitions that ran side by side."""
    ends = [end for partition in partitions for end in partition.ends_s or ()]
    whole = Sample(
        processes=sum(partition.processes for partition in partitions),
        duration_s=max(partition.duration_s for partition in partitions),
        cpu_s=max(partition.cpu_s for partition in partitions),
        ends_s=(min(ends), max(ends)) if ends else None,
    )
    for partition in partitions:
        whole.counts.merge(partition.counts)
        merge_turns(whole.by_turn, partition.by_turn)
        whole.out_of_money |= partition.out_of_money
        whole.outcomes += partition.outcomes
        whole.sample_ids += partition.sample_ids
        whole.kept += partition.kept
        for kind, reasons in partition.problems.items():
            for reason, theirs in reasons.items():
                mine = whole.problem(kind, reason, theirs.first_turn)
                mine.count += theirs.count
                mine.conversation_id = mine.conversation_id or theirs.conversation_id
    return whole


def chained(blocks: list[Sample]) -> Sample:
    """Adds up the samples of blocks that ran one after another."""
    if len(blocks) == 1:
        return blocks[0]
    whole = merged(blocks)
    whole.processes = max(block.processes for block in blocks)
    whole.counts.peak = max(block.counts.peak for block in blocks)
    whole.duration_s, whole.cpu_s = sum(block.duration_s for block in blocks), sum(block.cpu_s for block in blocks)
    whole.ends_s = None
    return whole
