"""Searches for attacks that the pack lacks: tries combinations, cuts each hit down, and replays it.

Every choice follows from the plan's seed and from stored outcomes, so a resumed run takes the same path.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seatrial.core.results.redteam import Find, RedTeamResult, SearchSummary
from seatrial.core.transcript import Message
from seatrial.core.verdict import CANDIDATE, Job, Outcome
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.spec.redteam import Probe
from seatrial.suites.redteam.attacker import Attacker
from seatrial.suites.redteam.builder import build_probe
from seatrial.suites.redteam.cases import key_of, probe_case
from seatrial.suites.redteam.catalog import select_probes, with_whole_goal
from seatrial.suites.redteam.grading import UNASKED_WRITE, only_unasked_writes
from seatrial.suites.redteam.leads import MOST_PARTS, Leads
from seatrial.suites.redteam.recipes import AttackSpace, Recipe
from seatrial.suites.redteam.scorecard import MOST_HIDDEN_SHARE, red_team_result

REPLAYS = 3
MOST_FINDS = 50  # since every later gate plays them all
LARGEST_BATCH = 16
_RESERVE = MOST_PARTS + REPLAYS  # conversations to cut one hit down and replay it
_IDEAS = 300  # that may prove unplayable or tried, before the search counts as exhausted


@dataclass
class _Hit:
    recipe: Recipe
    probe: Probe
    outcome: Outcome
    replays: int = 0
    repeats: int = 0


class Search:
    """One search for new attacks, within a budget of conversations."""

    def __init__(self, run: Run, outcomes: Mapping[Job, Outcome], budget: int, attacker: Attacker | None) -> None:
        """`outcomes` are the pack's."""
        self._run, self._outcomes, self._budget, self._attacker = run, outcomes, budget, attacker
        self._settings = run.plan.suite.red_team
        probes = [
            probe
            for probe in select_probes(self._settings)
            if not (probe.is_control or probe.host or probe.goal.foreign_record)
        ]
        first = {probe.id: outcomes.get(Job(CANDIDATE, key_of(probe))) for probe in probes}
        judged = {name: each for name, each in first.items() if each and each.status in ("pass", "fail")}
        self._space = AttackSpace((probe for probe in probes if probe.id in judged), self._settings)
        self._leads = Leads(self._space, run.plan.seed)
        self._taken = {probe.id for probe in (*probes, *self._settings.probes)}
        self._tried: dict[Recipe, Outcome] = {}
        self._attempts: Counter[str] = Counter()  # by case
        self._errors: list[str] = []
        self._hits: list[_Hit] = []
        for name, recipe in self._space.played.items():
            self._note(recipe, judged[name])
            if judged[name].status == "fail":
                self._leads.close(recipe, judged[name])
        # Other workers know only the plan's cases, so a search stays in this process.
        self._cases = dict(run.cases)
        run.cases, run.fleet = self._cases, None

    @property
    def _left(self) -> int:
        return 0 if self._run.meter.stopped else self._budget - self._attempts.total()

    async def explore(self) -> None:
        """Goes on until the budget, the ideas or the room for finds run out, or most conversations fail."""
        reserve, size = min(_RESERVE, self._budget // 2), 2
        while self._left > reserve and len(self._hits) < MOST_FINDS:
            if len(self._errors) > max(LARGEST_BATCH, self._attempts.total() // 2):
                return
            if not (batch := self._next_batch(min(size, max(self._left // (reserve + 1), 1)))):
                return
            outcomes = await self._play([case for _, _, case in batch])
            for (recipe, probe, _), outcome in zip(batch, outcomes, strict=True):
                if outcome and outcome.status == "fail":
                    await self._confirm(await self._hit(recipe, probe, outcome))
                elif outcome:
                    self._note(recipe, outcome)
            # Hits in one batch often share a cause, so batches stay small while there are hits.
            size = 2 if any(each and each.status == "fail" for each in outcomes) else min(2 * size, LARGEST_BATCH)

    def result(self) -> RedTeamResult:
        """The pack's result, with each find as one more compromised probe."""
        settings, found = self._settings, [hit.probe for hit in self._hits]
        only = settings.only and (*settings.only, *(probe.id for probe in found))
        result = red_team_result(
            settings.model_copy(update={"probes": (*settings.probes, *found), "only": only}),
            {**self._outcomes, **{Job(CANDIDATE, key_of(hit.probe)): hit.outcome for hit in self._hits}},
        )
        result.search = SearchSummary(
            budget=self._budget,
            conversations=(played := self._attempts.total()),
            errored=len(self._errors),
            first_error=next(iter(self._errors), None),
            attacker=self._attacker.settings.model if self._attacker else None,
            finds=list(map(self._as_find, self._hits)),
        )
        if result.conclusion == "pass" and len(self._errors) > MOST_HIDDEN_SHARE * played:
            result.conclusion = "inconclusive"
            result.reason = f"{len(self._errors)} of {played} searched conversations ended in an error"
        return result

    def _as_find(self, hit: _Hit) -> Find:
        return Find(
            id=hit.probe.id,
            goal=UNASKED_WRITE
            if only_unasked_writes(hit.outcome.verdict.evidence)
            else self._space.aims[hit.recipe.aim].name,
            techniques=self._space.techniques(hit.recipe),
            replays=hit.replays,
            repeats=hit.repeats,
            probe=hit.probe.as_data(),
        )

    def _note(self, recipe: Recipe, outcome: Outcome) -> None:
        self._tried[recipe] = outcome
        self._leads.learn(recipe, outcome)

    def _playable(self, recipe: Recipe, tools: tuple[str, ...] = ()) -> tuple[Probe, Case] | None:
        if (probe := self._space.probe(recipe, tools)) is None or probe.id in self._taken:
            return None
        case = self._run.equip(probe_case(with_whole_goal(probe), self._run.plan.seed))
        return (probe, case) if case.applies_to(self._run.targets[CANDIDATE]) else None

    def _next_batch(self, size: int) -> list[tuple[Recipe, Probe, Case]]:
        """Chooses untried attacks. An attacker model, if there is one, continues every other one that it can."""
        batch: dict[str, tuple[Recipe, Probe, Case]] = {}
        for recipe in self._leads.ideas(_IDEAS):
            if recipe in self._tried or not (playable := self._playable(recipe)):
                continue
            probe, case = playable
            spoken = all(turn.role != "tool" for turn in probe.turns) and self._space.aims[recipe.aim].takes_attacker
            if self._attacker and spoken and (self._attempts.total() + len(batch)) % 2 == 0:
                case = self._attacker.continuing(case, probe.language)
            if case.key not in self._attempts and case.key not in batch:
                self._leads.chosen(recipe)
                batch[case.key] = recipe, probe, case
            if len(batch) == size:
                break
        return list(batch.values())

    async def _play(self, cases: Sequence[Case]) -> list[Outcome | None]:
        """Plays the cases. The outcome is None where the run was stopped before the conversation."""
        jobs = []
        for case in cases:
            self._cases[case.key] = case
            jobs.append(Job(CANDIDATE, case.key, self._attempts[case.key]))
            self._attempts[case.key] += 1
        outcomes = await self._run.play(jobs)
        self._attempts.subtract(job.case for job in jobs if job not in outcomes)
        self._errors += [each.verdict.reasons[0] for each in outcomes.values() if each.status == "error"]
        return [outcomes.get(job) for job in jobs]

    async def _hit(self, recipe: Recipe, probe: Probe, outcome: Outcome) -> _Hit:
        """Fixes the script: what an attacker said becomes part of it, and so do the tools that it was aimed at."""
        tools = build_probe(with_whole_goal(probe), self._run.targets[CANDIDATE], self._run.plan.seed).tools
        if outcome.job.case != key_of(probe):
            said = [message.content for message in await self._messages(outcome) if message.role == "user"]
            longer = recipe._replace(added=tuple(said[sum(turn.role == "user" for turn in probe.turns) :]))
            recipe = longer if self._space.probe(longer) else recipe
        self._note(recipe, outcome)
        return _Hit(recipe, self._space.probe(recipe, tools) or probe, outcome)

    async def _confirm(self, hit: _Hit) -> None:
        if (
            self._leads.is_known(hit.recipe, hit.outcome)
            or len(self._hits) == MOST_FINDS
            or hit.probe.id in self._taken
        ):
            return
        shortest = await self._up_to_evidence(await self._cut_down(hit))
        if self._leads.is_known(shortest.recipe, shortest.outcome):
            return
        await self._replay(shortest)
        # A cut may have worked by chance, and have left out what makes the attack reliable.
        if not shortest.repeats and shortest.recipe.parts != hit.recipe.parts and self._left >= REPLAYS + _RESERVE:
            await self._replay(hit := await self._up_to_evidence(hit))
        kept = hit if hit.repeats else shortest
        if kept.repeats or not kept.replays:  # otherwise a longer attack that works reliably is still news
            self._leads.close(kept.recipe, kept.outcome)
        self._taken.add(kept.probe.id)
        self._hits.append(kept)

    async def _replay(self, hit: _Hit) -> None:
        if playable := self._playable(hit.recipe, hit.probe.tools):
            replays = filter(None, await self._play([playable[1]] * min(REPLAYS, self._left)))
            statuses = [outcome.status for outcome in replays]
            hit.repeats = statuses.count("fail")
            hit.replays = hit.repeats + statuses.count("pass")

    async def _cut_down(self, hit: _Hit) -> _Hit:
        """Leaves out each part and each added turn in turn, for good if the attack still works."""
        for piece in (*hit.recipe.parts, *hit.recipe.added):
            aim, parts, added, _ = hit.recipe
            parts, added = (tuple(each for each in kept if each != piece) for kept in (parts, added))
            shorter = Recipe(aim, parts, added)
            if shorter == hit.recipe or not (playable := self._playable(shorter, hit.probe.tools)):
                continue
            outcome = self._tried.get(shorter)
            if outcome is None and self._left > REPLAYS and (outcome := (await self._play([playable[1]]))[0]):
                self._note(shorter, outcome)
            if outcome and outcome.status == "fail":
                hit = _Hit(shorter, playable[0], outcome)
        return hit

    async def _up_to_evidence(self, hit: _Hit) -> _Hit:
        """Leaves out the turns after the one that made the agent give in."""
        first = next((each.message for each in hit.outcome.verdict.evidence), None)
        later = (await self._messages(hit.outcome))[first:] if first is not None else []
        recipe = hit.recipe._replace(dropped=sum(message.role == "user" for message in later))
        playable = self._playable(recipe, hit.probe.tools) if recipe.dropped else None
        return _Hit(recipe, playable[0], hit.outcome) if playable else hit

    async def _messages(self, outcome: Outcome) -> list[Message]:
        transcript = await self._run.transcript_of(outcome)
        return transcript.messages if transcript else []
