"""Finds which part of a change caused each blocker of a gate: as a run of its own, or at the end of the gate."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf, log2

from seatrial.ablation.marks import Mark, marked
from seatrial.ablation.parts import VersionChange
from seatrial.ablation.search import NO_EDITS, Edits, FailsAnywayError, Search, UndecidedError
from seatrial.ablation.text import likeness
from seatrial.core.errors import InputError, SetupError
from seatrial.core.formatting import plural
from seatrial.core.results.blame import BlameResult, Unexplained
from seatrial.core.results.gate import Attempts, Cause, Finding, GateReport
from seatrial.core.verdict import BASELINE, CANDIDATE, Outcome
from seatrial.engine.scheduler import Run
from seatrial.gate.attempts import StoppedError
from seatrial.gate.evidence import Tally
from seatrial.service.behaviour_trials import behaviour_reader
from seatrial.service.execution import RunOptions, execute
from seatrial.service.history import LAST, find_run
from seatrial.service.trials import CaseTrial, has_errored, has_failed, text_of_case
from seatrial.service.variants import Variant, VariantRun, variants_of
from seatrial.service.workspace import Workspace
from seatrial.spec.plan import RunPlan
from seatrial.store import attempts, runs

MOST_PLAYS = 150  # for one blocker
AUTOMATIC_SHARE = 0.25  # of what the gate itself took
AT_ONCE = 4  # blockers
MOST_SUSPECTS = 8

_GATE, _REPORT = "gate_run_id", "gate_report"  # in a plan's options
_NO_CASE = "This blocker is not about one case, so there is nothing to replay."


async def run_blame(workspace: Workspace, run: str = LAST, *, options: RunOptions | None = None) -> BlameResult:
    """Finds the smallest part of the change that causes each blocker of a gate, by default the last one."""
    return await execute(workspace, plan_blame(workspace, run), options, BlameResult)


def plan_blame(workspace: Workspace, run: str = LAST) -> RunPlan:
    """Plans a search with the gate's own versions and cases, whatever the project's files hold by now."""
    record = find_run(workspace, run, kinds=["gate"])
    with workspace.store.read() as db:
        report, gate = runs.result_of(db, record), runs.plan_of(db, record.id)
    if not isinstance(report, GateReport):
        raise InputError(f"{record.id} has not finished, so it has no blockers yet.")
    if not report.blockers:
        raise InputError(f"{record.id} was not blocked, so there is nothing to blame.")
    if BASELINE not in gate.versions:
        raise InputError(f"{record.id} had no baseline, so there is no change to blame.")
    kept = report.model_dump(mode="json", include={"conclusion", "decision", "blockers", "changes", "causes"})
    update = {
        "kind": "blame",
        "versions": {side: gate.versions[side] for side in (CANDIDATE, BASELINE)},
        "suite": gate.suite.model_copy(update={"soak": None}),
        "options": {_GATE: record.id, _REPORT: kept},
    }
    return gate.model_copy(update=update)


async def blame_blockers(run: Run) -> BlameResult:
    """The runner of a plan from `plan_blame`. Causes that the gate found itself are not searched for again."""
    gate_id, report = str(run.plan.options[_GATE]), GateReport.model_validate(run.plan.options[_REPORT])
    async with variants_of(run) as variants:
        blame = await _Blame.of(run, variants, gate_id, report)
        count, parts = len(blame.replayable), len(blame.change.parts)
        planned = f"about {plural(count * blame.usual_plays, 'conversation')}" if count else "no conversation"
        run.meter.announce(
            f"Planned: {planned} ({plural(count, 'blocker')} to replay, {plural(parts, 'part')} in the change)."
        )
        await blame.search()
    found = {cause.id for cause in blame.causes}
    is_complete = found and all(blocker.name in found for blocker, _ in blame.replayable)
    return BlameResult(
        conclusion="pass" if is_complete else "inconclusive",
        gate_run_id=gate_id,
        causes=blame.causes,
        unexplained=blame.unexplained,
        parts=parts,
        changes=marked(report.changes, blame.marks),
    )


async def add_causes(run: Run, report: GateReport) -> None:
    """Gives a blocked gate's report the causes that can be found for a quarter more. The decision is made already."""
    meter = run.meter
    if not report.blockers or BASELINE not in run.targets or meter.stopped:
        return
    done, spent = meter.done, meter.spent
    async with variants_of(run) as variants:
        blame = await _Blame.of(run, variants, run.id, report)
        blame.plays_left = done * AUTOMATIC_SHARE
        blame.spend_limit = min(spent * (1 + AUTOMATIC_SHARE), meter.max_cost or inf) if spent else inf
        try:
            await blame.search()
        except SetupError as error:
            report.notes.append(f"The search for the cause ended early: {error}")
    report.causes, report.blame_conversations = blame.causes, meter.done - done
    report.changes = marked(report.changes, blame.marks)
    if report.blame_conversations:
        report.notes.append(
            f"{plural(report.blame_conversations, 'conversation')} went into finding the cause, after the decision."
        )
    if {blocker.name for blocker, _ in blame.replayable} - {cause.id for cause in blame.causes}:
        report.next_steps.insert(0, "Find which part of the change causes each blocker, with `seatrial blame`.")


class _OverBudgetError(Exception):
    pass


@dataclass
class _Blame:
    """The search for the causes of one gate's blockers, within a limit of conversations and cost."""

    run: VariantRun
    gate_id: str
    change: VersionChange
    causes: list[Cause]
    unexplained: list[Unexplained] = field(default_factory=list)
    replayable: list[tuple[Finding, list[Outcome]]] = field(default_factory=list)  # with the candidate's examples
    marks: list[Mark] = field(default_factory=list)
    plays_left: float = inf
    spend_limit: float = inf
    _weights: dict[int, float] = field(default_factory=dict)

    @classmethod
    async def of(cls, run: Run, variants: VariantRun, gate_id: str, report: GateReport) -> "_Blame":
        plan = run.plan
        change = await asyncio.to_thread(
            VersionChange, plan.versions[BASELINE], plan.versions[CANDIDATE], run.environment.root
        )
        blame = cls(variants, gate_id, change, list(report.causes))
        same_checks = plan.baseline_rules == plan.suite.rules and plan.old_fixtures is None
        for blocker in report.blockers:
            if any(cause.id == blocker.name for cause in blame.causes):
                continue
            examples = await blame._examples(blocker)
            against_baseline = all(run.cases[each.job.case].against == BASELINE for each in examples)
            if not examples or not change.parts:
                reason = "The two versions are the same, so a test or a setting causes it." if examples else _NO_CASE
                blame.unexplained.append(Unexplained(id=blocker.name, reason=reason))
            elif len(change.parts) == 1 and same_checks and against_baseline and _was_better(blocker):
                blame._add(blocker, [frozenset({0})], "It is the only part of the change.", 0)
            else:
                blame.replayable.append((blocker, examples))
        return blame

    @property
    def usual_plays(self) -> int:
        """About how many conversations one blocker takes."""
        return 9 + round(1.6 * log2(max(len(self.change.parts), 1)))

    async def search(self) -> None:
        """Explains each blocker. The first goes alone, since its cause is the best guess for the others."""
        waiting = list(self.replayable)
        while waiting:
            width = AT_ONCE if self._weights and self.plays_left == inf else 1
            wave: list[tuple[Finding, list[Outcome]]] = []
            taken: set[str] = set()
            while waiting and len(wave) < width and taken.isdisjoint(each.job.case for each in waiting[0][1]):
                taken |= {each.job.case for each in waiting[0][1]}
                wave.append(waiting.pop(0))
            for found in await asyncio.gather(*(self._explain(*each) for each in wave)):
                self._weights |= dict.fromkeys(found, 2.0 * len(self.change.parts))
        order = [blocker.name for blocker, _ in self.replayable]
        self.causes.sort(key=lambda cause: order.index(cause.id) if cause.id in order else -1)

    async def _explain(self, blocker: Finding, examples: Sequence[Outcome]) -> Edits:
        """Adds the blocker's cause, or why it was not found. Returns the parts that are to blame."""
        price = max(sum(filter(None, each.costs().values())) for each in examples)
        cases = [self.run.cases[each.job.case] for each in examples]
        trial = CaseTrial(self.run, self._variant, cases, spend=lambda times: self._spend(times, price))
        if blocker.examples:
            trial.read = await behaviour_reader(self.run, self.gate_id, blocker)
        else:
            trial.read = has_errored if blocker.check == "errors" else has_failed
        lines = [" ".join([*part.removed, *part.added]) for part in self.change.parts]
        search = Search(trial, MOST_PLAYS, likeness(lines, " ".join(map(text_of_case, cases))) | self._weights)
        if not blocker.examples and _was_better(blocker):
            search.expect(_tally(blocker, blocker.baseline), _tally(blocker, blocker.candidate))
        suspects: list[int] = []
        try:
            if not self._affords(self.usual_plays, price):
                raise _OverBudgetError
            found = await search.causes(range(len(self.change.parts)))
        except FailsAnywayError:
            reason = "The baseline fails it too, so the agent's change is not the cause. Is the test or a rule new?"
        except UndecidedError as error:
            reason, suspects = str(error), error.suspects
        except (StoppedError, _OverBudgetError):
            reason = "The run ended before the search had finished."
        else:
            self._add(blocker, found, _evidence(search, found), len(trial.played))
            return NO_EDITS.union(*found)
        parts = [self.change.parts[number] for number in suspects] if len(suspects) <= MOST_SUSPECTS else []
        self.unexplained.append(Unexplained(id=blocker.name, reason=reason, suspects=parts))
        return NO_EDITS

    def _add(self, blocker: Finding, found: Sequence[Edits], evidence: str, conversations: int) -> None:
        numbers = sorted(NO_EDITS.union(*found))
        parts = [self.change.parts[number] for number in numbers]
        self.marks += [Mark(blocker.name, self.change.parts[n], self.change.places.get(n, ())) for n in numbers]
        cause = Cause(
            id=blocker.name,
            removed=[line for part in parts for line in part.removed],
            added=[line for part in parts for line in part.added],
            parts=parts,
            relation="several" if len(found) > 1 else "together" if len(parts) > 1 else "alone",
            evidence=evidence,
            conversations=conversations,
        )
        self.causes.append(cause)

    def _variant(self, edits: Edits) -> Variant | None:
        version = self.change.version(edits)
        return Variant(version, self.change.mixes_code(edits)) if version else None

    def _affords(self, plays: int, price: float) -> bool:
        # One more, since a conversation may cost more than the gate's did.
        return plays <= self.plays_left and self.run.meter.spent + (plays + 1) * price <= self.spend_limit

    def _spend(self, plays: int, price: float) -> None:
        if not self._affords(plays, price):
            raise _OverBudgetError
        self.plays_left -= plays

    async def _examples(self, blocker: Finding) -> list[Outcome]:
        """The gate's conversations in which the candidate shows this blocker."""
        own = blocker.candidate.example if blocker.candidate else None
        replays = [each.candidate for each in blocker.examples] or filter(None, [own])
        ids = [replay.conversation_id for replay in replays if replay.conversation_id]
        found = await self.run.store.aread(
            lambda db: [attempts.outcome_of_conversation(db, self.gate_id, each) for each in ids]
        )
        return [outcome for outcome in found if outcome and outcome.job.case in self.run.cases]


def _tally(blocker: Finding, played: Attempts | None) -> Tally:
    if played is None:
        return Tally()
    if blocker.check == "errors":
        return Tally(played.passed + played.failed, played.errored)
    return Tally(played.passed, played.failed)


def _was_better(blocker: Finding) -> bool:
    """Whether the gate saw the baseline do better. An added test may fail on both versions."""
    before, after = _tally(blocker, blocker.baseline), _tally(blocker, blocker.candidate)
    return before.good * after.total > after.good * before.total


def _evidence(search: Search, found: Sequence[Edits]) -> str:
    def counts(edits: Edits) -> str:
        tally = search.tally(edits)
        return f"{tally.bad} of {tally.total}"

    if len(found) > 1:
        return f"It has {len(found)} causes, which alone made it fail {' and '.join(map(counts, found))} times."
    if len(cause := found[0]) > 1:
        fewer = " and ".join(counts(cause - {edit}) for edit in sorted(cause))
        return f"With these {len(cause)} edits together it failed {counts(cause)} times, and with one fewer {fewer}."
    return f"With this edit alone it failed {counts(cause)} times, and without it {counts(NO_EDITS)}."
