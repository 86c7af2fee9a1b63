"""What a gate that passed could not see: changed rules that nothing guards, and whether anything differed at all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from seatrial.ablation.guards import MOST_PLAYS
from seatrial.ablation.rules import PromptRule
from seatrial.ablation.search import NO_EDITS, Search, UndecidedError
from seatrial.ablation.text import words_of
from seatrial.core.data import batches
from seatrial.core.formatting import clipped, plural, some_of
from seatrial.core.results.coverage import CoverageResult
from seatrial.core.results.gate import Finding, UnguardedRule, Unseen
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.gate.acceptances import ACCEPT_COVERAGE
from seatrial.gate.attempts import AttemptLog, Pair, StoppedError
from seatrial.gate.findings import Findings
from seatrial.service.coverage import Coverage, digest_of, earlier_coverage
from seatrial.service.prompts import AgentPrompt, prompt_texts
from seatrial.service.trials import CaseTrial, text_of_case
from seatrial.service.variants import VariantRun, variants_of
from seatrial.store import attempts

_AFTER_THE_SEARCH = 10_000  # an attempt's number
_NO_PROMPT = "The prompt is not known: it must be `system_prompt`, or a .md or .txt file of a Python agent."


async def check_unseen(run: Run, log: AttemptLog, findings: Findings) -> Unseen | None:
    """Finds what a passed gate could not see. With `require_coverage`, an unguarded edit makes it inconclusive."""
    versions = run.plan.versions
    if findings.decision != "pass" or BASELINE not in versions or versions[BASELINE] == versions[CANDIDATE]:
        return None
    is_required = run.plan.suite.gate.require_coverage
    earlier = list(earlier_coverage(run.store, run.plan.agent_id))
    texts = _prompts(run, earlier)
    edits = _Edits(run, log, earlier, must_try=is_required and not findings.is_measure_accepted(ACCEPT_COVERAGE))
    rules = [rule for source in texts for rule in await edits.unguarded(source)]
    if is_required and (rules or not texts):
        quoted = some_of([f'"{clipped(rule.text, 100)}"' for rule in rules], 3)
        reason = f"No case is known to guard {plural(len(rules), 'rule')} that the change edits or removes: {quoted}."
        findings.lacks_evidence(Finding(check="coverage", reason=reason if texts else _NO_PROMPT), ACCEPT_COVERAGE)
    pairs = [pair for case in run.cases.values() if (pair := log.first_pair(case))]
    pairs = [pair for pair in pairs if all(each.conversation_id for each in pair)]
    differed = await run.store.aread(lambda db: sum(_differ(db, run.id, pair) for pair in pairs))
    return Unseen(rules=rules, compared=len(pairs), differed=differed)


def _prompts(run: Run, earlier: Sequence[CoverageResult]) -> list[str]:
    """The sources of the baseline's rules. A file counts too if `coverage --prompt` has named it."""
    version, root = run.plan.versions[BASELINE], run.environment.root
    names = dict.fromkeys([None, *(result.source for result in earlier)])
    return list(dict.fromkeys(source for name in names for source in prompt_texts(version, root, name)))


def _differ(db: Connection, run_id: str, pair: Pair) -> bool:
    """Whether the two versions said or called anything differently."""
    before, after = pair
    if (before.actual, before.tool_calls) != (after.actual, after.tool_calls):
        return True
    if not before.tool_calls and max(len(each.latencies_ms) for each in pair) <= 1:
        return False
    first, *others = (
        [
            (message.content, [(call.name, call.parsed_arguments()) for call in message.tool_calls])
            for _, message in transcript.answers()
        ]
        for transcript in attempts.transcripts(db, run_id, [each.conversation_id or "" for each in pair]).values()
    )
    return others != [first]


@dataclass
class _Edits:
    """The change's edits to rules. With `must_try`, the tests are played where no guard is known."""

    run: Run
    log: AttemptLog
    earlier: Sequence[CoverageResult]
    must_try: bool

    async def unguarded(self, source: str) -> list[UnguardedRule]:
        # By sentence where the decision rests on it: a test of one half of a line does not guard the other.
        old, new = (
            AgentPrompt(self.run.plan.versions[side], self.run.environment.root, source, self.must_try)
            for side in (BASELINE, CANDIDATE)
        )
        before, after = old.prompt.rules, new.prompt.rules
        if old.prompt.text == new.prompt.text or not (lost := old.prompt.lost_in(new.prompt)):
            return []
        guarded = self._known(old, new)

        def left() -> dict[int, int | None]:
            return {
                was: now
                for was, now in lost.items()
                if before[was].key not in guarded and (now is None or after[now].key not in guarded)
            }

        if self.must_try:
            guarded |= await self._tried(new, sorted({now for now in left().values() if now is not None}))
            if not {rule.key for rule in after} <= {rule.key for rule in before}:  # it may be reworded past recognition
                guarded |= await self._tried(old, [was for was, now in left().items() if now is None])
        return [
            UnguardedRule(
                field=source, text=before[was].text, became=None if now is None else _became(before[was], after[now])
            )
            for was, now in left().items()
        ]

    def _working(self, *kinds: str) -> list[Case]:
        """The cases that passed in this gate, on either version. One that fails anyway guards nothing."""
        return [
            case
            for case in self.run.cases.values()
            if case.kind in kinds and any(self.log.count(side, case, "pass") for side in (CANDIDATE, BASELINE))
        ]

    def _known(self, *agents: AgentPrompt) -> set[str]:
        """The rules that this gate's cases guard, by the latest run that tried each case on one of these agents."""
        contexts = {agent.context(self.run.plan.suite) for agent in agents if self.earlier and agent.prompt.rules}
        alike = [result for result in self.earlier if result.context in contexts]
        latest = {each.digest: each.guards for result in reversed(alike) for each in result.cases}
        cases = self._working("test", "row", "turn") if latest else ()
        return {key for case in cases for key in latest.get(digest_of(case), ())}

    async def _tried(self, agent: AgentPrompt, rules: Sequence[int]) -> set[str]:
        """Plays the tests without these rules, so that a fresh store, as in CI, needs no earlier run."""
        run, guarded = self.run, set[str]()
        if not rules:
            return guarded
        words = words_of(" ".join(agent.prompt.rules[number].key for number in rules))
        tests = [case for case in self._working("test", "row") if not case.retired]
        tests.sort(key=lambda case: -len(words & words_of(text_of_case(case))))
        async with variants_of(run) as variants:
            coverage = Coverage(variants, agent)
            for wave in batches(tests, run.concurrency):
                if left := [number for number in rules if agent.prompt.rules[number].key not in guarded]:
                    for case, found in zip(wave, await coverage.search(wave, left), strict=True):
                        for key in sorted({*found.guards} - guarded):
                            guarded |= {key} if await _is_confirmed(variants, agent, case, key) else set()
        return guarded


async def _is_confirmed(run: VariantRun, agent: AgentPrompt, case: Case, key: str) -> bool:
    """Replays a guard afresh, since one of many flaky tests will look like one, and the decision rests on it."""
    without = frozenset(number for number, rule in enumerate(agent.prompt.rules) if rule.key == key)
    search = Search(CaseTrial(run, agent.without, [case], first_attempt=_AFTER_THE_SEARCH), MOST_PLAYS)
    with suppress(UndecidedError, StoppedError):
        return await search.is_worse(NO_EDITS, without)
    return False


def _became(before: PromptRule, after: PromptRule) -> str:
    return f"{after.heading or '(no heading)'} {after.text}" if before.key == after.key else after.text
