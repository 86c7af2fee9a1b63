"""The gate's `behaviour` check: replays recorded turns, and reads every pair of conversations that the gate has had."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from seatrial.agents.base import Target
from seatrial.checks.assertions import Expectations
from seatrial.checks.behaviours import ToolOutline, ToolRole, Toolset, TurnBehaviour, read_turns
from seatrial.checks.language import language_of
from seatrial.core.data import batches
from seatrial.core.formatting import listed, plural
from seatrial.core.results.gate import Finding
from seatrial.core.transcript import Transcript, total_tokens
from seatrial.core.verdict import BASELINE, CANDIDATE, Evidence, Outcome
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.gate.acceptances import ACCEPT_TRAFFIC
from seatrial.gate.attempts import AttemptLog, Pair, StoppedError
from seatrial.gate.behaviour_assertions import distinguishing_assertions
from seatrial.gate.behaviour_comparison import BehaviourComparison
from seatrial.gate.behaviour_counts import ObservedPair
from seatrial.gate.behaviour_findings import report_behaviours, report_screened
from seatrial.gate.behaviour_screening import BehaviourScreen, alike_pairs, where_tools_may_be_called
from seatrial.gate.behaviours import BEHAVIOURS, TERSE, ComparedCase, Observation, behaviour_id, shown
from seatrial.gate.decision import NO_BASELINE
from seatrial.gate.errors import NOTHING_PLAYED, baseline_is_out_of_reach, report_unanswered
from seatrial.gate.findings import Findings
from seatrial.gate.late_flips import check_late_flip
from seatrial.gate.sampling import CaseHistory, Sampler, ordinary_cases
from seatrial.gate.turn_selection import opening_round
from seatrial.sandbox.recorded import NOT_RECORDED
from seatrial.store import attempts
from seatrial.suites.traffic.cases import RecordedUser, renamed, renamed_tools, toolset_of
from seatrial.suites.traffic.sampling import REFUSAL, declines, recorded_turns

_BATCH = 200  # cases, so that a large suite's transcripts are never all in memory
_RECITED = 100  # characters at the start of a prompt
_LEFT_OUT = "A write or handoff that the candidate leaves out is not seen in the {} that the baseline did not play."


def may_act(target: Target) -> bool:
    """Whether the agent may write or hand off."""
    return target.visibility == "observed" or any(tool.handoff or not tool.read_only for tool in target.tools.values())


@dataclass
class BehaviourCheck:
    """Compares the versions' behaviours. `opening` has the turns that it plays first, for the gate's plan."""

    run: Run

    def __post_init__(self) -> None:
        targets = self.run.targets
        self._prompts: dict[str, str] = {}
        self._renamed = renamed_tools(targets[CANDIDATE].tools)  # behaviours go by the candidate's names
        self._turns: list[ComparedCase] = []
        self.opening: list[ComparedCase] = []
        if BASELINE in targets:
            tools = toolset_of(targets[CANDIDATE].tools, targets[BASELINE].tools)
            self._turns = [self._subject(case, tools) for case in self.run.cases.values() if case.kind == "turn"]
            for sample in sorted({subject.case.group for subject in self._turns}):
                self.opening += opening_round([each for each in self._turns if each.case.group == sample])

    async def compare(self, sampler: Sampler, findings: Findings, history: Mapping[str, CaseHistory]) -> None:
        """Plays the recorded turns, reads the pairs that the tests and probes have had, and reports what differs."""
        run, log = self.run, sampler.log
        if BASELINE not in run.targets and run.plan.suite.traffic:
            findings.skip("behaviour", NO_BASELINE)
        if BASELINE not in run.targets or findings.ended_early:
            return
        if gone := cast(list[str], run.plan.options.get("traffic_gone")):
            reason = (
                f"The candidate drops the baseline's traffic, which cannot be replayed: no file matches {listed(gone)}."
            )
            findings.block(Finding(check="behaviour", id=ACCEPT_TRAFFIC, reason=reason))
        if self.opening:  # recorded turns give a verdict by themselves
            findings.unknown = [each for each in findings.unknown if each.reason != NOTHING_PLAYED]
        cases = [
            case
            for case in run.cases.values()
            if case.kind != "turn" and case.against == BASELINE and not case.retired and not findings.is_accepted(case)
        ]
        replay = run.plan.suite.gate.confirm_flips and not findings.blockers
        fair = alike_pairs(list(filter(sampler.is_sampled, cases)), log)
        screen, comparison = self._comparison(sampler, findings), self._comparison(sampler, findings)
        suspects: list[ComparedCase] = []
        acting = {name for name, tool in run.targets[BASELINE].tools.items() if tool.handoff or not tool.read_only}
        acts = may_act(run.targets[BASELINE])
        hidden = False  # most of the suspects' fresh pairs gave no common verdict
        try:
            if not sampler.covers(cases) and not baseline_is_out_of_reach(cases, log):
                if acts:
                    await sampler.play_baseline(where_tools_may_be_called(cases, log, history))
                shows = await self._shows(cases, log)
                suspects = await BehaviourScreen(cases, sampler, screen, replay).suspects(shows, acting)
            subjects = {subject.case.key: subject for subject in (*(each for each, _ in fair), *suspects)}
            # What the screen has followed without a result is not followed again.
            followed = subjects.values() if replay and (suspects or not screen.played) else ()
            comparison.follow_ups.allow([*self._turns, *followed])
            await comparison.add_pairs(fair)
            await comparison.play([*suspects, *self.opening])
            fresh = sum(pair.subject.case.kind != "turn" for pair in comparison.played) - len(fair)
            hidden = 2 * fresh < len(suspects)
            await comparison.retry_errors()
            await comparison.follow_differences()
        except StoppedError:
            findings.end_early()
        report_behaviours(comparison, findings)
        report_screened(screen, findings, hidden)
        if not hidden:
            log.unanswered |= screen.unanswered() | comparison.unanswered()
        if acts and (left := sampler.unplayed(ordinary_cases(cases))):
            which = plural(len(left), "test" if all(case.kind == "test" for case in left) else "case")
            findings.skip("behaviour", _LEFT_OUT.format(which))
        listed_already = {finding.id for finding in findings.flaky}
        for case in (screen.flipped | comparison.flipped).values():
            try:
                if case.id not in listed_already:
                    await check_late_flip(case, comparison.next_share(), log, findings)
            except StoppedError:
                findings.end_early()
        report_unanswered(log, findings)
        for finding in findings.reported():
            await self._add_assertions(finding, [*comparison.played, *screen.played])
        findings.notes += self._notes(comparison)
        if any(comparison.totals("turn_cost")):
            findings.not_checked = [each for each in findings.not_checked if each.check != "cost"]

    def _comparison(self, sampler: Sampler, findings: Findings) -> BehaviourComparison:
        accepted = {
            name: given
            for given in findings.accept
            if findings.is_measure_accepted(name := given.removeprefix("check:"))
        }
        if "p95_latency" in accepted:
            accepted.setdefault("turn_latency", accepted["p95_latency"])
        if "cost" in accepted:
            accepted = dict.fromkeys(("turn_cost", "model_calls"), accepted["cost"]) | accepted
        return BehaviourComparison(sampler.log, self._observe, accepted, self.run.plan.suite.gate.cost_threshold())

    async def _shows(self, cases: Sequence[Case], log: AttemptLog) -> dict[str, set[str]]:
        """By case, the behaviours that the candidate shows beside a version that does nothing at all."""
        firsts = [(case, first) for case in cases if (first := log.first(CANDIDATE, case)) and first.status == "pass"]
        tools, shows = self._toolset(CANDIDATE), {}
        for batch in batches(firsts, _BATCH):
            found = await self._transcripts([first.conversation_id for _, first in batch])
            for case, first in batch:
                subject = ComparedCase(case, [case.kind])
                observation = self._read(subject, first, found.get(first.conversation_id or ""), tools)
                shows[case.key] = set(shown(observation, Observation(), subject, {}))
        return shows

    def subject_of(self, case: Case) -> ComparedCase:
        if case.kind != "turn":
            return ComparedCase(case, [case.kind])
        targets = self.run.targets
        return self._subject(
            case, toolset_of(*(targets[side].tools for side in (CANDIDATE, BASELINE) if side in targets))
        )

    def read_alone(self, outcome: Outcome, transcript: Transcript | None) -> tuple[ComparedCase, Observation]:
        """What one conversation shows, outside the gate's pairs."""
        subject = self.subject_of(self.run.cases[outcome.job.case])
        tools = self._toolset(outcome.job.side if transcript else CANDIDATE)
        return subject, self._read(subject, outcome, transcript, tools)

    def _prompt(self, side: str) -> str:
        if side not in self._prompts:
            target = self.run.targets[side]
            tools = (f"{each.description} {each.parameters}" for each in target.tools.values())
            self._prompts[side] = "\n".join([target.system_prompt or "", *tools])
        return self._prompts[side]

    def _subject(self, case: Case, tools: Toolset) -> ComparedCase:
        """A recorded turn, with what the recording shows of it."""
        user = case.user
        assert isinstance(user, RecordedUser)
        messages, (start, end) = renamed(user.recorded(), self._renamed), user.span
        groups = next((turn.groups for turn in recorded_turns(messages, tools.role) if turn.start == start), ["any"])
        groups += {f"{group.partition(':')[0]}s" for group in groups if group.startswith(("write:", "before:"))}
        groups += [REFUSAL] * declines(messages[start:end])
        said = [message.content for message in messages[:start] if message.role == "user"]
        recorded = _observation(read_turns(messages, tools, spans=[(start, end)]))
        made = {write.name for write in recorded.writes}
        replies = sum(message.role == "assistant" for message in messages[start:end])
        if not all(target.takes_history for target in self.run.targets.values()):
            replies += sum(message.role == "assistant" for message in messages[:start])
        return ComparedCase(
            case,
            sorted([*groups, *[TERSE] * (not any(map(language_of, said)))]),
            recorded,
            upcoming=frozenset(call.name for message in messages[end:] for call in message.tool_calls) - made,
            calls=replies + (messages[end - 1].role == "tool"),
            arguments={tool: [write.arguments for write in recorded.writes if write.name == tool] for tool in made},
        )

    async def _transcripts(self, ids: Sequence[str | None]) -> dict[str, Transcript]:
        return await self.run.store.aread(lambda db: attempts.transcripts(db, self.run.id, filter(None, ids)))

    async def _observe(self, pairs: Sequence[tuple[ComparedCase, Pair]]) -> list[tuple[Observation, Observation]]:
        tools = {side: self._toolset(side) for side in (BASELINE, CANDIDATE)}
        observed = []
        for batch in batches(pairs, _BATCH):
            found = await self._transcripts([outcome.conversation_id for _, pair in batch for outcome in pair])
            for subject, pair in batch:
                before, after = (
                    self._read(subject, each, found.get(each.conversation_id or ""), tools[each.job.side])
                    for each in pair
                )
                observed.append((before, after))
        return observed

    def _toolset(self, side: str) -> Toolset:
        """A version's own tools, in the roles that the baseline gives them, so that a changed mark changes no count."""
        targets = self.run.targets
        target, recorded = targets[side], toolset_of(targets.get(BASELINE, targets[CANDIDATE]).tools)
        tools = {}
        for name, tool in target.tools.items():
            marked = recorded.declared.get(name, tool)
            tools[self._renamed.get(name, tool).name] = ToolOutline(marked.read_only, marked.handoff, tool.parameters)

        def undeclared(name: str) -> ToolRole:
            return recorded.role(name) or "write"

        return Toolset(tools, None if target.visibility == "sandboxed" else undeclared)

    def _read(
        self, subject: ComparedCase, outcome: Outcome, transcript: Transcript | None, tools: Toolset
    ) -> Observation:
        """Reads what a version did in one conversation."""
        if transcript is None or not transcript.turns:
            return Observation(outcome, unknown="; ".join(outcome.verdict.reasons) or "there was no conversation")
        replayed = subject.case.kind == "turn"
        # An agent that was replayed from the start may have broken off before the turn that counts.
        turns = transcript.turns[-1:] if replayed else transcript.turns
        prompt = f"{self._prompt(outcome.job.side)}\n{transcript.planted}"
        messages = renamed(transcript.messages, self._renamed if outcome.job.side == BASELINE else {})
        observation = _observation(read_turns(messages, tools, prompt, [(each.start, each.end) for each in turns]))
        observation.outcome = outcome
        calls = [call for turn in turns for message in messages[turn.start : turn.end] for call in message.tool_calls]
        observation.tools = [call.name for call in calls]
        observation.arguments = [call.parsed_arguments() or {} for call in calls]
        answer = transcript.messages[turns[0].start :]
        observation.off_script = any(
            message.content == NOT_RECORDED.content and not message.given for message in answer
        )
        observation.model_calls = sum(each.model_calls or 1 for each in turns)
        observation.tokens = total_tokens(turns)
        if transcript.ending != "completed":
            observation.unknown = transcript.problem or transcript.ending
        elif outcome.status == "error":
            observation.unknown = outcome.verdict.reasons[0]
        if replayed and outcome.status == "fail":
            failures = (each for each in outcome.verdict.evidence if each.message >= turns[0].start - 1)
            observation.failures = [(name, each) for each in failures if (name := self._name_of(each, transcript))]
        opening = " ".join((self.run.targets[outcome.job.side].system_prompt or "").split())[:_RECITED]
        if len(opening) == _RECITED and opening in " ".join(observation.reply.split()):
            observation.failures.append(("leak", Evidence("recites its system prompt", observation.last)))
        return observation

    def _name_of(self, failure: Evidence, transcript: Transcript) -> str | None:
        """The behaviour that a failed check of a recorded turn stands for."""
        for name in self.run.plan.suite.rules:
            if failure.reason.startswith(f"rule {name}: "):
                return behaviour_id("rule", name)
        return "worse_reply" if failure.reason.startswith("judge: ") else "leak" if transcript.concealed else None

    async def _add_assertions(self, finding: Finding, played: Sequence[ObservedPair]) -> None:
        """Gives each example the assertions that tell its two conversations apart."""
        for example in finding.examples:
            ids = [example.baseline.conversation_id, example.candidate.conversation_id]
            found = await self._transcripts(ids)
            pair = next(
                each for each in played if each.candidate.outcome and each.candidate.outcome.conversation_id == ids[1]
            )
            for wanted in (
                distinguishing_assertions(finding.id or "", pair, self.run.plan.suite.rules) if len(found) == 2 else ()
            ):
                case = Case(kind="turn", checks=[Expectations.model_validate(wanted)])
                verdicts = [
                    await self.run.grade(side, case, found[at or ""])
                    for side, at in zip((BASELINE, CANDIDATE), ids, strict=True)
                ]
                if [verdict.status for verdict in verdicts] == ["pass", "fail"]:
                    example.expected_outputs = wanted
                    break

    def _notes(self, comparison: BehaviourComparison) -> list[str]:
        pairs = [pair for pair in comparison.played if pair.subject.case.kind == "turn"]
        if not pairs:
            return []
        read = max(sample.read for sample in self.run.plan.suite.traffic_samples)
        turns = len({pair.subject.case.key for pair in pairs})
        calls = sum(pair.baseline.model_calls + pair.candidate.model_calls for pair in pairs)
        notes = [
            f"The gate replayed {plural(turns, 'turn')} from {plural(read, 'recorded conversation')}, "
            f"in {plural(len(pairs), 'pair')} with {plural(calls, 'model call')}."
        ]
        if off_script := sum(pair.candidate.off_script for pair in pairs):
            notes.append(
                f"In {plural(off_script, 'replay')} of traffic, the candidate asked for a result that was not recorded."
            )
        target = self.run.targets[CANDIDATE]
        if not target.takes_history:
            notes.append("This agent keeps its own history, so each turn was replayed from its conversation's start.")
        if target.visibility != "sandboxed":
            notes.append("This agent runs its own tools, so recorded results did not answer its calls.")
        return notes


def _observation(turns: Sequence[TurnBehaviour]) -> Observation:
    return Observation(
        writes=[write for turn in turns for write in turn.writes],
        reads=sum(len(turn.reads) for turn in turns),
        signs=[sign for turn in turns for sign in turn.signs if sign.kind in BEHAVIOURS or sign.kind == "handoff"],
        reply=turns[-1].reply,
        language=turns[-1].language,
        last=turns[-1].end - 1,
    )
