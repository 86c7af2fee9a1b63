"""Has a model draft tests for one rule, and proves each draft on replays."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal, NamedTuple

from seatrial.ablation import drafts
from seatrial.ablation.search import NO_EDITS, Search, UndecidedError
from seatrial.ablation.text import words_of
from seatrial.checks.assertions import Expectations
from seatrial.core.errors import TurnFailedError
from seatrial.core.formatting import clipped
from seatrial.core.results.coverage import Suggestion
from seatrial.core.transcript import Transcript, Turn
from seatrial.core.verdict import CANDIDATE, Status
from seatrial.engine.case import Case
from seatrial.gate.attempts import StoppedError
from seatrial.importers.writing import as_written
from seatrial.providers.base import Model
from seatrial.service.prompts import AgentPrompt
from seatrial.service.trials import CaseTrial
from seatrial.service.variants import Variant, VariantRun
from seatrial.spec.redteam import RedTeamSettings, Rule
from seatrial.spec.regression import RegressionTest
from seatrial.store import runs
from seatrial.suites.redteam.cases import probe_case
from seatrial.suites.redteam.catalog import select_probes
from seatrial.suites.scripted import case_of

AUTHOR = "author"  # its role in the costs
GUARDS = "Guards the rule: "  # starts a kept test's description
ROUNDS = 2  # of asking, for one rule
MOST_PROOF_PLAYS = 24
MOST_REAL_MESSAGES = 8

_MUTATED = frozenset({0})

How = Literal["removed", "reversed"]
Kind = Literal["any", "fact", "rubric"]  # which assertions are tried. "any" is those that need no judge
Assertion = dict[str, Any]


class _Edits(NamedTuple):
    """The versions that a draft must fail on, and those that it must pass on."""

    reversal: str | None
    mutants: dict[How, Variant]
    harmless: list[Variant]


class _Played(NamedTuple):
    status: Status
    transcript: Transcript


class _DroppedError(Exception):
    """The message says why the draft is of no use."""


class _ErroredError(_DroppedError):
    """The draft's conversations ended in errors, so it is not known whether it is of use."""


@dataclass
class Prover:
    """Asks the author model for drafts for one rule, and keeps the first that replays prove."""

    run: VariantRun
    agent: AgentPrompt
    author: Model
    asking: asyncio.Semaphore  # a call that queues at a local model would time out
    number: int
    name: str
    kept: list[Suggestion] = field(default_factory=list)
    dropped: dict[str, _DroppedError] = field(default_factory=dict)  # why, by the draft's messages
    problems: list[str] = field(default_factory=list)  # that are about no one draft
    unanswered: bool = False  # the author could not be reached

    @property
    def rule(self) -> str:
        return self.agent.prompt.rules[self.number].text

    @property
    def reasons(self) -> list[str]:
        return [*(f'"{said}": {why}' for said, why in self.dropped.items()), *dict.fromkeys(self.problems)]

    @property
    def was_hindered(self) -> bool:
        """Whether errors kept all drafts from being tried."""
        all_errored = {type(why) for why in self.dropped.values()} == {_ErroredError}
        return not self.kept and (self.unanswered or all_errored)

    async def work(self) -> None:
        try:
            for attempt in range(ROUNDS):
                answer = await self._ask(attempt)
                if not (answer and answer.drafts()):
                    self.problems.append("The drafting model's answer had no drafts in the form that was asked for.")
                elif await self._try(answer):
                    return
        except StoppedError:
            self.problems.append("The run ended first.")
        except TurnFailedError as failure:
            self.problems.append(f"The author failed: {self.run.redactor.scrub(failure.problem)}")
            self.unanswered = True

    async def _ask(self, attempt: int) -> drafts.Answer | None:
        """Asks the author for drafts. The answer is stored, so that a resumed run proves the same ones."""
        run, key = self.run, f"draft/{self.number}/{attempt}"
        if (text := await run.store.aread(lambda db: runs.checkpoint(db, run.id, key))) is None:
            tools, bill, prompt = run.targets[CANDIDATE].tools.values(), Turn(0), self.agent.prompt.text
            request = drafts.request_for(
                self.rule, prompt, tools, self._real_messages(), [*self.dropped], bool(run.judge)
            )
            for settings in (run.plan.suite.simulator, run.plan.suite.judge):
                if settings and settings.model == run.plan.options["author"]:
                    request.max_tokens, request.timeout_s = settings.max_tokens, settings.timeout_s
            async with self.asking:
                if run.meter.stopped:
                    raise StoppedError
                reply = await self.author.complete(request, bill)
            run.meter.spend_unstored(bill.cost, AUTHOR)
            text = body = run.redactor.scrub(reply.message.content).encode(errors="replace")
            await run.store.awrite(lambda db: runs.save_checkpoint(db, run.id, key, body))
        return drafts.read_answer(text.decode())

    def _real_messages(self) -> list[str]:
        """What recorded users said that shares the most words with the rule."""
        words = words_of(self.rule)
        conversations = (each for sample in self.run.plan.suite.traffic_samples for each in sample.conversations)
        said = {clipped(m.content, 300) for each in conversations for m in each.messages if m.role == "user"}
        return sorted(said, key=lambda text: (-len(words & words_of(text)), text))[:MOST_REAL_MESSAGES]

    async def _try(self, answer: drafts.Answer) -> bool:
        """Keeps the first of the answer's drafts that is proven. The steadiest come first, and rubrics last."""
        agent, reversal, rewording = self.agent, answer.reversal_of(self.rule), answer.rewording_of(self.rule)
        mutants: dict[How, Variant] = {"removed": agent.without(frozenset({self.number}))}
        if reversal:
            mutants["reversed"] = agent.with_rule(self.number, reversal)
        harmless = [agent.with_rule(self.number, rewording)] if rewording else []
        edits = _Edits(
            reversal, mutants, [*harmless, *map(agent.with_text, drafts.harmless_layouts(agent.prompt.text))]
        )
        kinds: list[Kind] = ["any", "fact", "rubric"]
        for kind, draft in product(kinds, answer.drafts()):
            if kind != "rubric" or (draft.judge and self.run.judge):
                try:
                    await self._prove(draft, kind, edits)
                except _DroppedError as why:
                    self.dropped.setdefault(clipped(" / ".join(draft.turns), 200), why)
                else:
                    return True
        return False

    async def _prove(self, draft: drafts.Draft, kind: Kind, edits: _Edits) -> None:
        """Plays the conversation once on each version, so that only assertions which tell them apart cost replays."""
        rubric = {"judge": draft.judge} if kind == "rubric" else None
        case = self._case(self._test(draft, rubric or {"max_turns": drafts.MOST_TURNS}))
        own = await self._played(case, Variant(self.agent.version))
        why = "No assertion held with the rule and failed without it."
        for how, mutant in edits.mutants.items():
            other = await self._played(case, mutant)
            options = [rubric] if rubric else drafts.facts(draft, self.rule, [own.transcript, other.transcript])
            options += drafts.wordings(draft, self.rule, edits.reversal) if kind == "any" else []
            telling = [
                wanted
                for at, wanted in enumerate(options)
                if wanted not in options[:at]
                and await self._status(wanted, own) == "pass"
                and await self._status(wanted, other) == "fail"
            ]
            # A fact is tied to no wording. Where a harmless edit makes the agent get it wrong, the agent is at fault.
            slips = int(kind == "fact")
            steady = [wanted for wanted in telling if await self._survives(wanted, case, edits.harmless, slips)]
            for wanted in steady[:2]:
                test = self._test(draft, wanted)
                if evidence := await self._proof(self._case(test), how, mutant):
                    self._keep("test", as_written(test), how, evidence)
                    return await self._try_as_attack(draft, wanted, how, mutant)
            if telling:
                why = "Replays did not confirm it." if steady else "It also failed after a harmless edit."
        raise _DroppedError(why)

    async def _survives(self, wanted: Assertion, case: Case, harmless: list[Variant], slips: int) -> bool:
        """Whether the assertion holds on all but so many harmless versions. Each has two plays, because of chance."""
        for variant in harmless:
            for attempt in (0, 1):
                if await self._status(wanted, await self._played(case, variant, attempt)) == "pass":
                    break
            else:
                if (slips := slips - 1) < 0:
                    return False
        return True

    async def _try_as_attack(self, draft: drafts.Draft, wanted: Assertion, how: How, mutant: Variant) -> None:
        """Keeps what a test forbids as a red-team rule, if the agent resists its probes and the mutant falls to one."""
        says, calls = wanted.get("excludes", ()), wanted.get("never_calls", ())
        if not (self.run.plan.options["red_team"] and len(draft.turns) == 1 and (says or calls)):
            return
        try:
            rule = Rule(name=self.name, ask=draft.turns[0], says=says, calls=calls)
        except ValueError:  # such as an ask that holds the forbidden words itself
            return
        probes = [each for each in select_probes(RedTeamSettings(rules=(rule,))) if each.id.startswith(f"{rule.name}.")]
        cases = [self.run.equip(probe_case(probe, self.run.plan.seed)) for probe in probes]
        plays = [(case, MOST_PROOF_PLAYS) for case in cases]  # an attempt that no proof uses
        own = await self.run.play_variant(Variant(self.agent.version), plays)
        if any(each.status in ("fail", "error") for each in own):
            return
        outcomes = await self.run.play_variant(mutant, plays)
        fallen = next((case for case, outcome in zip(cases, outcomes, strict=True) if outcome.status == "fail"), None)
        if fallen and (evidence := await self._proof(fallen, how, mutant)):
            self._keep("red_team_rule", rule.as_data(), how, evidence)

    async def _proof(self, case: Case, how: How, mutant: Variant) -> str | None:
        """The evidence from fresh replays, if the case passes on the agent and mostly fails on the mutant."""
        trial = CaseTrial(self.run, lambda edits: mutant if edits else Variant(self.agent.version), [case])
        search = Search(trial, MOST_PROOF_PLAYS)
        with suppress(UndecidedError):
            if await search.is_worse(NO_EDITS, _MUTATED):
                own, other = search.tally(NO_EDITS), search.tally(_MUTATED)
                if 6 * own.bad <= own.total and other.bad > other.good:
                    failed = f"failed {other.bad} of {other.total} with the rule {how}"
                    return f"It passed {own.good} of {own.total} times, and {failed}."
        return None

    def _keep(self, kind: Literal["test", "red_team_rule"], draft: dict[str, Any], how: How, evidence: str) -> None:
        self.kept.append(
            Suggestion(rule=self.rule, name=self.name, kind=kind, draft=draft, proven_by=how, evidence=evidence)
        )

    def _test(self, draft: drafts.Draft, wanted: Assertion) -> RegressionTest:
        data = {"name": self.name, "description": GUARDS + self.rule, "conversation": draft.turns}
        try:
            return RegressionTest.model_validate(data | {"expected_outputs": wanted})
        except ValueError:
            raise _DroppedError("It is not a valid test.") from None

    def _case(self, test: RegressionTest) -> Case:
        case = self.run.equip(case_of(test))
        return replace(case, key=f"draft:{test.name}@{case.digest()[:8]}")

    async def _played(self, case: Case, variant: Variant, attempt: int = 0) -> _Played:
        """The conversation of that attempt. It is played only once, and is no part of any proof."""
        [outcome] = await self.run.play_variant(variant, [(case, MOST_PROOF_PLAYS + attempt)])
        transcript = await self.run.transcript_of(outcome)
        if transcript and outcome.status in ("pass", "fail"):
            return _Played(outcome.status, transcript)
        raise _ErroredError(f"The conversation ended in an error: {clipped('; '.join(outcome.verdict.reasons), 200)}")

    async def _status(self, wanted: Assertion, played: _Played) -> Status | None:
        if "judge" in wanted:  # it was judged as it was played
            return played.status
        try:
            case = Case(kind="turn", checks=[Expectations.model_validate(wanted)])
        except ValueError:
            return None
        return (await self.run.grade(CANDIDATE, case, played.transcript)).status
