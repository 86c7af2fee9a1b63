"""Soaks each side of a run, stage by stage. A finished block of sessions is stored, and never measured twice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil

import msgspec
from sqlalchemy import Connection

from seatrial.core.data import batches
from seatrial.core.errors import InputError, SetupError
from seatrial.core.formatting import plural
from seatrial.core.ids import new_id
from seatrial.core.meter import INTERRUPTED, Meter
from seatrial.core.results.soak import LiveCurve, SoakResult, StageResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import BASELINE, CANDIDATE, Outcome
from seatrial.engine.scheduler import Run
from seatrial.soak.curve import Curve, Soaked
from seatrial.soak.generator import Progress, generate, room_for_sessions
from seatrial.soak.partition import Partition
from seatrial.soak.processes import play_on_cores, runs_in_process
from seatrial.soak.sample import Sample, chained, merged
from seatrial.soak.stages import stage_result
from seatrial.spec.soak import SoakSettings, Stage
from seatrial.store import attempts, runs

COMPARED_SESSIONS = 1000
COMPARED_TURNS = 100_000
MOST_BLOCKS = 4  # in which two sides take turns at a stage
MOST_TRIES = 5  # at one stage, when workers keep getting lost


async def run_soak(run: Run) -> SoakResult:
    check_soak(run)
    settings, sides = _settings(run), len(_sides(run))
    sessions, turns = settings.ramp.session_count * sides, settings.script.turns_a_session
    run.meter.announce_plan(
        f"Planned: {sessions:,} conversations, {sessions * turns:,} turns in all, "
        f"in {plural(len(settings.ramp.stages), 'stage')}"
        f"{' on each version' * (sides > 1)}."
    )
    soaked = await soak_sides(run)
    baseline = soaked[BASELINE].figures if BASELINE in soaked else None
    result = SoakResult(**dict(soaked[CANDIDATE].figures), baseline=baseline)
    if settings != run.plan.suite.soak:
        result.notes.append(f"Every stage was held to a concurrency of {run.plan.concurrency:,}, as asked.")
    if baseline and not any(stage.turns > stage.errored for stage in baseline.stages) and result.conclusion == "pass":
        result.conclusion = "inconclusive"
        result.reasons.append("the baseline answered no turn, so there is nothing to compare with")
    return result


def check_soak(run: Run) -> None:
    """Raises for a soak that cannot be played, before anything is spent."""
    settings = _settings(run)
    roles = {message.role for message in settings.script.turns}
    for side in _sides(run):
        target = run.targets[side]
        if roles != {"user"} and not target.takes_history:
            raise InputError(f"The {side} keeps its own history, so the soak's script can only have user turns.")
        if "tool" in roles and not target.takes_tool_history:
            raise InputError(f"The {side} cannot be given tool calls as history, and the soak's script has some.")
        if not run.fleet:
            for index in range(len(settings.ramp.stages)):
                partition = Partition(settings=settings, side=side, stage_index=index, case="", count=1)
                room_for_sessions(partition.split(_processes(run, partition), None)[0])


async def soak_sides(run: Run) -> dict[str, Soaked]:
    """Soaks every side of the run, stage by stage."""
    settings, meter, sides = _settings(run), run.meter, _sides(run)
    curves = _curves(run)
    finished: list[tuple[str, StageResult]] = []
    meter.planned += settings.ramp.session_count * len(sides)
    for index, stage in enumerate(settings.ramp.stages):
        meter.phase = f"soak {index + 1}/{len(settings.ramp.stages)}"
        blocks = _blocks(stage) if len(sides) > 1 else [range(stage.session_count)]
        for side, sample in (await _interleave(run, index, blocks, finished)).items():
            curves[side].add(sample)
            finished.append((side, curves[side].stages[-1]))
    meter.live = None
    return {side: curve.soaked() for side, curve in curves.items()}


async def repeat_stage(run: Run, index: int, sessions: int) -> dict[str, tuple[StageResult, list[Outcome]]]:
    """Plays a small stage again on every side, as often as it takes to have this many fresh sessions."""
    size = _settings(run).ramp.stages[index].session_count
    blocks = [range(first, first + size) for first in range(size, size + sessions, size)]
    run.meter.planned += len(blocks) * size * len(_sides(run))
    run.meter.phase = f"soak {index + 1} again"
    samples = await _interleave(run, index, blocks, [])
    run.meter.live = None
    return {side: (_figures(run, side, index, sample), sample.outcomes) for side, sample in samples.items()}


def _blocks(stage: Stage) -> list[range]:
    """Divides a stage's sessions into blocks that each put on its whole load."""
    wave, total = stage.most_at_once, stage.session_count
    # At an arrival rate a backlog builds up over the stage, and a break would clear it.
    count = 1 if stage.arrival_rate else min(MOST_BLOCKS, total // wave)
    starts = [total // wave * number // count * wave for number in range(count)]
    return [range(start, end) for start, end in pairwise([*starts, total])]


async def _interleave(
    run: Run, index: int, blocks: Sequence[range], finished: Sequence[tuple[str, StageResult]]
) -> dict[str, Sample]:
    """Plays the blocks on each side in turn. The sides change places each time, so that drift hits both."""
    settings, meter, sides, phase = _settings(run), run.meter, _sides(run), run.meter.phase
    compared = min(COMPARED_SESSIONS, COMPARED_TURNS // settings.script.turns_a_session) if len(sides) > 1 else 0
    samples: dict[str, list[Sample]] = {side: [] for side in sides}
    waits = len(sides) > 1 or run.plan.kind == "gate"

    def show(side: str, sample: Sample) -> None:
        so_far = {each: [block.in_brief() for block in samples[each]] for each in sides if samples[each]}
        so_far[side] = [*so_far.pop(side, ()), sample.in_brief()]
        current = ((each, _figures(run, each, index, chained(parts))) for each, parts in so_far.items())
        meter.live = LiveCurve((*finished, *current))

    for number, block in enumerate(blocks):
        for side in sides[::-1] if (index + number) % 2 else sides:
            if meter.stopped:
                break
            meter.phase = phase + f", {side}" * (len(sides) > 1)
            partition = Partition(
                settings=settings,
                side=side,
                stage_index=index,
                case=f"soak:stage-{index + 1}",
                rules=run.plan.rules_for(side),
                first=block.start,
                count=len(block),
                waits_out_limits=waits,
                compared=ceil(compared / len(blocks)),
            )
            sample = await _block(run, partition, _watcher(meter, partial(show, side)))
            samples[side].append(sample)
            waits = waits and not sample.counts.rate_limited  # waiting did not help, and would not help again
    return {side: chained(parts) for side, parts in samples.items() if parts}


def _curves(run: Run) -> dict[str, Curve]:
    limit = run.plan.suite.gate.max_tool_timeout_rate
    return {side: Curve(_settings(run), limit, run.targets[side].visibility != "unseen") for side in _sides(run)}


def _figures(run: Run, side: str, index: int, sample: Sample) -> StageResult:
    return stage_result(_settings(run), index, sample, run.targets[side].visibility != "unseen")


def _sides(run: Run) -> list[str]:
    return [side for side in (BASELINE, CANDIDATE) if side in run.targets]


def _settings(run: Run) -> SoakSettings:
    plan = run.plan
    settings = plan.suite.soak or plan.suite.gate.soak
    assert settings
    # In a gate the concurrency is for the tests. It must not lighten the load that the policy asks for.
    if plan.kind != "soak" or (cap := plan.concurrency) is None:
        return settings
    stages = tuple(
        stage.model_copy(update={"concurrency": cap}) if stage.most_at_once > cap else stage
        for stage in settings.ramp.stages
    )
    return settings.model_copy(update={"ramp": settings.ramp.model_copy(update={"stages": stages})})


def _processes(run: Run, partition: Partition) -> int:
    return 1 if runs_in_process(run, partition.side) else partition.settings.processes


def _watcher(meter: Meter, show_curve: Progress) -> Progress:
    """Shows a stage's sample so far on the meter, wherever it is being measured."""
    before, lost, last = replace(meter, by_role=dict(meter.by_role)), 0.0, 0.0

    def show(sample: Sample) -> None:
        nonlocal lost, last
        counts = sample.counts
        meter.done = before.done + counts.sessions
        meter.failed = before.failed + counts.failed_sessions
        meter.errored = before.errored + counts.errored_sessions
        if counts.spent < last - 1e-9:  # the stage has started again, and what the lost try cost stays spent
            lost += last
        last = counts.spent
        meter.spent, meter.by_role, meter.unstored = before.spent, dict(before.by_role), before.unstored + lost + last
        meter.spend(lost + last)
        if counts.unpriced_turns:
            meter.spend(None)
        show_curve(sample)

    return show


async def _block(run: Run, partition: Partition, progress: Progress) -> Sample:
    """Measures one block on one side and stores it, unless it is stored already."""
    # The concurrency is part of the key: a run that is resumed under another cap is another measurement.
    key = f"{partition.case}/{partition.side}/{partition.stage.most_at_once}/{partition.first}"
    if stored := await run.store.aread(lambda db: runs.checkpoint(db, run.id, key)):
        sample = Sample.decode(stored)
        if key in run.paid_blocks:
            run.meter.planned -= partition.count
        else:
            progress(sample)
            run.meter.unstored -= sample.counts.spent
        return sample
    sample = await _measure(run, partition, progress)
    progress(sample)
    is_whole = sample.counts.sessions == partition.count
    if is_whole:
        run.meter.unstored -= sample.counts.spent
    elif sample.out_of_money:  # one partition's part of the limit may run out just before the whole does
        run.meter.stop_at_cost_limit()
    else:
        run.meter.stop(INTERRUPTED)
    await run.store.awrite(_saving(run, sample, key if is_whole else None))
    return sample


async def _measure(run: Run, partition: Partition, progress: Progress) -> Sample:
    meter = run.meter
    budget = None if meter.max_cost is None else meter.max_cost - meter.spent
    if not run.fleet:
        if len(partitions := partition.split(_processes(run, partition), budget)) > 1:
            return await play_on_cores(run, partitions, progress)
        return await generate(partition, run.targets[partition.side], run.redactor, meter, progress, run.equip)
    for _ in range(MOST_TRIES):
        partitions = partition.split(1 if runs_in_process(run, partition.side) else await run.fleet.size(), budget)
        orders = [each.encode() for each in partitions]
        answers = await run.fleet.together(run, orders, lambda so_far: progress(_merged_answers(so_far)))
        sample = _merged_answers(answers)
        counts = sample.counts
        ran_dry = sample.out_of_money or (budget is not None and counts.unpriced_turns)
        if counts.sessions == partition.count or ran_dry or meter.stopped:
            return sample
    raise SetupError(f"Stage {partition.stage_index + 1} of the soak lost a worker {MOST_TRIES} times in a row.")


def _merged_answers(answers: list[bytes] | None) -> Sample:
    return merged([Sample.decode(answer) for answer in answers]) if answers else Sample()


def _saving(run: Run, sample: Sample, key: str | None) -> Callable[[Connection], None]:
    """Stores the kept transcripts and, for a whole block, its checkpoint."""
    kept, sample.kept = sample.kept, []
    decode = msgspec.json.Decoder(Transcript).decode

    def save(db: Connection) -> None:
        # A stage that is measured again has the same session numbers, and both tries' transcripts must stand.
        if attempts.outcomes(db, run.id, [each.outcome.job for each in kept]):
            again = new_id("again")[:12]
            for each in kept:
                each.outcome.job = each.outcome.job._replace(case=f"{each.outcome.job.case}-{again}")
        for batch in batches(kept, 50):
            attempts.save(db, run.id, [(each.outcome, decode(each.transcript)) for each in batch])
        if key:
            runs.save_checkpoint(db, run.id, key, sample.encode())
        run.save_totals(db)

    return save
