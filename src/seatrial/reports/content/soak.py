"""A soak: what went wrong, the curve of stages, and the drift by turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from seatrial.core.formatting import UNKNOWN, decimal, dollars, duration, millis, percent, plural
from seatrial.core.results.base import Conclusion
from seatrial.core.results.soak import Percentiles, Problem, SoakFigures, SoakResult, StageResult, TurnResult
from seatrial.core.verdict import Status
from seatrial.reports.content.model import CONCLUSION_STATUS, Item, Report, Section, Side, Table

_WORDS: dict[Conclusion, str] = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}
_TURNS_SHOWN = 10

Column = tuple[str, Callable[[StageResult], str]]


def percentile(timings: Percentiles, percent: int) -> str:
    """Writes a percentile, with ">=" where it falls on a failed turn."""
    ms: float | None = getattr(timings, f"p{percent}")
    return f"{'>=' * (ms is not None and timings.is_lower_bound(percent))}{millis(ms)}"


def load_of(stage: StageResult) -> str:
    if stage.arrival_rate:
        return f"{stage.sessions:,} at {stage.arrival_rate:,g}/s"
    return f"{stage.sessions:,}, {stage.concurrency:,} at once"


def _ratio(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2f}x"


def _points(change: float | None) -> str:
    return UNKNOWN if change is None else f"{change * 100:+.1f} pt"


_LATENCY: Sequence[Column] = (
    ("Turns", lambda stage: f"{stage.turns:,}"),
    ("Errors", lambda stage: f"{stage.errored:,}"),
    ("p50", lambda stage: percentile(stage.latency_ms, 50)),
    ("p95", lambda stage: percentile(stage.latency_ms, 95)),
    ("p99", lambda stage: percentile(stage.latency_ms, 99)),
    ("Max", lambda stage: millis(stage.latency_ms.max)),
)
_TIME: Sequence[Column] = (
    ("First token", lambda stage: percentile(stage.ttft_ms, 95)),
    ("Model", lambda stage: millis(stage.model_ms.p95)),
    ("Tools", lambda stage: millis(stage.tool_ms.p95)),
    ("Queue", lambda stage: millis(stage.queue_ms.p95 if stage.queue_ms else None)),
    ("Seatrial's lag", lambda stage: millis(stage.generator.lag_ms.p95)),
)
_QUALITY: Sequence[Column] = (
    ("Cost each", lambda stage: dollars(stage.cost_per_conversation)),
    ("Contained", lambda stage: percent(stage.containment_share)),
    ("Tool timeouts", lambda stage: percent(stage.tool_timeout_rate)),
    ("Barge-in", lambda stage: percent(stage.barge_in_rate)),
    ("Pass rate", lambda stage: percent(stage.assertions.pass_rate)),
    ("429s", lambda stage: f"{stage.rate_limited:,}" if stage.rate_limited else UNKNOWN),
)
_LOAD: Sequence[Column] = (
    ("Loop", lambda stage: stage.loop),
    ("Peak at once", lambda stage: f"{stage.peak_concurrency:,}"),
    ("Sessions/s", lambda stage: decimal(stage.achieved_rate, 1)),
    ("Turns/s", lambda stage: decimal(stage.turns_per_s, 1)),
    ("Ramp-in", lambda stage: millis(stage.ramp_in_s * 1e3) if stage.ramp_in_s else UNKNOWN),
    ("Time", lambda stage: duration(stage.duration_s)),
)


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], note: str = "", words: int = 1) -> Table:
    """Builds a table without the columns in which nothing is known."""
    known = [at for at in range(len(header)) if any(row[at] != UNKNOWN for row in rows)]
    rows = [[row[at] for at in known] for row in rows] if len(known) > words else []
    return Table(title, [header[at] for at in known], rows, note, words)


def soak_tables(figures: SoakFigures, baseline: SoakFigures | None = None) -> list[Table]:
    """Builds a soak's tables. With a baseline, each of its rows stands above the candidate's."""
    sides = [(" baseline", baseline), (" candidate", figures)] if baseline else [("", figures)]
    stages = sorted(((label, stage) for label, side in sides for stage in side.stages), key=lambda each: each[1].stage)

    def by_stage(title: str, columns: Sequence[Column], note: str = "", words: int = 1) -> Table:
        rows = [[f"{stage.stage}{label}", *(cell(stage) for _, cell in columns)] for label, stage in stages]
        return _table(title, ["Stage", *(name for name, _ in columns)], rows, note, words)

    steps = sorted(((label, s) for label, side in sides for s in side.degradation), key=lambda each: each[1].to_stage)
    changes = [
        [
            f"{step.from_stage} to {step.to_stage}{label}",
            *map(_ratio, (step.p95_ratio, step.throughput_ratio, step.cost_ratio)),
            *map(_points, (step.error_rate_change, step.tool_timeout_rate_change, step.containment_change)),
        ]
        for label, step in steps
    ]
    header = ["Stages", "p95", "Turns/s", "Cost", "Errors", "Timeouts", "Contained"]
    closed = any(stage.loop == "closed" for _, stage in stages)
    loop_note = "In a closed loop a slow agent is sent less, so its latency leaves out any queue." if closed else ""
    return [
        by_stage("Latency of a turn", [("Sessions", load_of), *_LATENCY], figures.percentile_method, 2),
        by_stage("Where the time goes (p95)", _TIME),
        by_stage("Conversations", _QUALITY),
        by_stage("Load reached", _LOAD, loop_note, 2),
        replace(_table("Stage over stage", header, changes), detail=baseline is not None),
        replace(_by_turn(sides), detail=baseline is not None),
    ]


def _by_turn(sides: Sequence[tuple[str, SoakFigures]]) -> Table:
    last = max(len(side.by_turn) for _, side in sides)
    shown = {1, *(-(-last * step // _TURNS_SHOWN) for step in range(1, _TURNS_SHOWN + 1))}
    shown |= {
        drift.turn for _, side in sides for drift in side.findings if drift.measure in ("assertions", "truncation")
    }

    def row(label: str, turn: TurnResult) -> list[str]:
        timings = [percentile(turn.latency_ms, 50), percentile(turn.latency_ms, 95), percentile(turn.ttft_ms, 50)]
        figures = [decimal(turn.input_tokens, 0), dollars(turn.cost), percent(turn.pass_rate)]
        return [f"{turn.turn}{label}", f"{turn.count:,}", *timings, *figures]

    rows = [
        row(label, side.by_turn[number - 1])
        for number in sorted(shown)
        for label, side in sides
        if 0 < number <= len(side.by_turn)
    ]
    header = ["Turn", "Samples", "p50", "p95", "First token", "Input", "Cost", "Pass rate"]
    return _table("By turn, over all stages", header, rows if last > 1 else [])


def _stage_item(stage: StageResult) -> Item:
    status = CONCLUSION_STATUS[stage.conclusion]
    return Item(f"stage {stage.stage}", status, _WORDS[stage.conclusion], stage.reasons, f"Sessions: {load_of(stage)}")


def _problem_items(stages: Sequence[StageResult]) -> list[Item]:
    """One for each way of going wrong, whichever stages it was in."""
    alike: dict[tuple[str, str], list[tuple[int, Problem]]] = {}
    for stage in stages:
        for problem in stage.problems:
            alike.setdefault((problem.kind, problem.reason), []).append((stage.stage, problem))
    items = []
    for (kind, reason), found in sorted(alike.items(), key=lambda each: -sum(p.count for _, p in each[1])):
        status: Status = "fail" if kind == "assertion" else "error"
        word = "failed" if kind == "assertion" else kind.replace("_", " ")
        stage_number, first = found[0]
        about = f"{plural(sum(problem.count for _, problem in found), 'time')}, in {plural(len(found), 'stage')}"
        sides = [Side("", status, word, first.conversation_id)]
        items.append(Item(f"stage {stage_number}, turn {first.first_turn}", status, word, [reason], about, sides=sides))
    return items


def soak_notes(figures: SoakFigures) -> list[str]:
    breakdown = figures.breakdown
    held = [f"It breaks down at stage {breakdown.stage}: {breakdown.reason}."] if breakdown else []
    return [*held, *(drift.message for drift in figures.findings)]


def describe_soak(result: SoakResult) -> Report:
    stages = [_stage_item(stage) for stage in result.stages]
    turns, errored = sum(stage.turns for stage in result.stages), sum(stage.errored for stage in result.stages)
    summary = f"{plural(turns, 'turn')} in {plural(len(stages), 'stage')}, {errored:,} errored."
    if result.reasons:
        summary += f" {result.reasons[0][0].upper()}{result.reasons[0][1:]}."
    elif result.breakdown:
        summary += f" It slows down sharply at stage {result.breakdown.stage}."
    baseline = result.baseline
    about_baseline = [*baseline.reasons, *(drift.message for drift in baseline.findings)] if baseline else []
    return Report(
        summary,
        sections=[
            Section("stages", "Stages that did not pass", [item for item in stages if item.status != "pass"]),
            Section("problems", "What went wrong", _problem_items(result.stages)),
        ],
        tables=soak_tables(result, baseline),
        suites={"stages": stages},
        warnings=[f"Alert, stage {alert.stage}: {alert.message.rstrip('.')}." for alert in result.alerts],
        notes=[*soak_notes(result), *result.notes, *(f"Baseline: {line.rstrip('.')}." for line in about_baseline)],
    )
