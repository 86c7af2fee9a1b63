"""What changes as a conversation gets longer, in plain words."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from seatrial.core.results.soak import NOTICEABLE_MS, Drift, Measure, TurnResult
from seatrial.soak.sample import COARSE, Checks, Mean, Timings, TurnTally, is_surely_slower, pooled
from seatrial.spec.soak import SoakScript

FEWEST_TURNS = 5
SLOWER = 1.2
LARGER = 1.5  # for input tokens and cost, which always grow a little with the history
STALLED = 0.25  # of the earlier growth
PASS_RATE_DROP = 0.2


def turn_results(tallies: Sequence[TurnTally]) -> list[TurnResult]:
    return [
        TurnResult(
            turn=number,
            count=tally.latency.answered + tally.latency.failed,
            errored=tally.latency.failed,
            latency_ms=tally.latency.percentiles(),
            ttft_ms=tally.ttft.percentiles(),
            input_tokens=tally.input_tokens.value,
            cost=tally.cost.value,
            pass_rate=tally.checks.pass_rate,
        )
        for number, tally in enumerate(tallies, 1)
        if tally.latency.buckets or tally.latency.failed
    ]


def find_drift(tallies: Sequence[TurnTally], script: SoakScript) -> list[Drift]:
    answered = [tally for tally in tallies if tally.latency.buckets]
    found = [_forgetting(answered), _truncation(answered)]
    if len(windows := _windows(len(answered), script)) > 1:
        found += [
            _slowing("latency", "Latency", windows, lambda at: answered[at].latency),
            _slowing("ttft", "Time to first token", windows, lambda at: answered[at].ttft),
            _growing("input_tokens", "Input grows", "{:,.0f} tokens", windows, lambda at: answered[at].input_tokens),
            _growing("cost", "The cost of a turn creeps up", "${:.6f}", windows, lambda at: answered[at].cost),
        ]
    return [drift for drift in found if drift]


def _windows(turns: int, script: SoakScript) -> list[range]:
    """About ten runs of turns, the last at the very end. Each is whole loops, so that like meets like."""
    if turns < FEWEST_TURNS:
        return []
    first, loop = script.loop_from - 1, script.written_turns - script.loop_from + 1
    if turns - first < 2 * loop:
        first, loop = 0, 1
    width = loop * max(1, round((turns - first) / 10 / loop))
    starts = [*range(first, turns - width, width), turns - width]
    return [range(start, start + width) for start in starts]


def _named(window: range) -> str:
    return f"turn {window.stop}" if len(window) == 1 else f"turns {window.start + 1}-{window.stop}"


def _slowing(measure: Measure, name: str, windows: list[range], of: Callable[[int], Timings]) -> Drift | None:
    timings = [pooled(map(of, window), COARSE) for window in windows]
    # The opening turns may be slow for reasons of their own, such as new connections and a cold cache.
    base = int(len(windows) > 2 and is_surely_slower(timings[1], timings[0]))
    before = timings[base].median_answer()

    def is_slower(later: Timings) -> bool:
        enough = later.median_answer() >= max(before * SLOWER, before + NOTICEABLE_MS)
        return enough and is_surely_slower(timings[base], later)

    if not is_slower(timings[-1]):
        return None
    onset = next(window for window, later in zip(windows[base:], timings[base:], strict=True) if is_slower(later))
    message = (
        f"{name} creeps up: the median goes from {before:,.0f} ms in {_named(windows[base])} "
        f"to {timings[-1].median_answer():,.0f} ms in {_named(windows[-1])}."
    )
    return Drift(measure=measure, turn=onset.start + 1, message=message)


def _growing(
    measure: Measure, opening: str, form: str, windows: list[range], of: Callable[[int], Mean]
) -> Drift | None:
    means = [_mean_of(map(of, window)) for window in windows]
    before, after = means[0], means[-1]
    if not before or not after or after < before * LARGER:
        return None
    onset = next(window for window, mean in zip(windows, means, strict=True) if (mean or 0) >= before * LARGER)
    message = (
        f"{opening} from {form.format(before)} in {_named(windows[0])} "
        f"to {form.format(after)} in {_named(windows[-1])}, {after / before:.1f} times as much."
    )
    return Drift(measure=measure, turn=onset.start + 1, message=message)


def _mean_of(means: Iterator[Mean]) -> float | None:
    whole = Mean()
    for mean in means:
        whole.merge(mean)
    return whole.value


def _truncation(tallies: Sequence[TurnTally]) -> Drift | None:
    """Finds the turn at which the input stops growing, which means that some of the history is dropped."""
    steps = [(turn, step) for turn, tally in enumerate(tallies, 1) if (step := tally.token_growth.value) is not None]
    grown = [0.0, *accumulate(step for _, step in steps)]
    for at, (turn, step) in enumerate(steps[:-1]):
        earlier, later = grown[at] / at if at else 0.0, (grown[-1] - grown[at]) / (len(steps) - at)
        if max(step, later) <= STALLED * earlier:
            tokens = tallies[turn - 2].input_tokens.value
            message = (
                f"Input tokens stop growing at turn {turn}, at about {tokens:,.0f}, though the conversation goes on: "
                "history is being dropped silently, or summarised."
            )
            return Drift(measure="truncation", turn=turn, message=message)
    return None


def _forgetting(tallies: Sequence[TurnTally]) -> Drift | None:
    """The turn that best divides a higher pass rate from a lower one."""
    asserted = [(turn, tally.checks) for turn, tally in enumerate(tallies, 1) if tally.checks.pass_rate is not None]
    passed, failed = (sum(getattr(checks, name) for _, checks in asserted) for name in ("passed", "failed"))
    before, best, found = Checks(), 0.0, None
    for turn, checks in asserted:
        if n := before.passed + before.failed:
            m = passed + failed - n
            early, late = before.passed / n, (passed - before.passed) / m
            # The chi-squared statistic of this split. Noise alone rarely gets one past 12.
            score = (early - late) ** 2 * n * m * (n + m) / max(passed * failed, 1)
            if early - late >= PASS_RATE_DROP and score > best and (score >= 12 or (early, late) == (1, 0)):
                message = f"Assertions pass {early:.0%} of the time before turn {turn}, and {late:.0%} from then on."
                best, found = score, Drift(measure="assertions", turn=turn, message=message)
        before.merge(checks)
    return found
