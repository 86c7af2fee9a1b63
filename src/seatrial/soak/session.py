"""One synthetic session: it gives the engine each turn, and records each answer in the stage's sample."""

import errno
from collections import Counter
from collections.abc import AsyncGenerator
from dataclasses import replace
from time import perf_counter

import msgspec

from seatrial.agents.base import Target
from seatrial.checks.assertions import Expectations
from seatrial.checks.base import Findings, Grading
from seatrial.checks.rules import Rules
from seatrial.core.errors import TurnFailedError
from seatrial.core.meter import Meter
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import Transcript, Turn
from seatrial.core.verdict import Evidence, Job, Outcome
from seatrial.engine.case import Case, Equip, cache_saving, outcome_of
from seatrial.engine.play import play, whole_prompt
from seatrial.engine.users import Step
from seatrial.sandbox.environment import ToolSetup
from seatrial.soak.partition import Partition
from seatrial.soak.rate_limit import RateLimit, wait_until
from seatrial.soak.sample import Kept, ProblemTally, Sample, TurnTally
from seatrial.soak.script import LoopedScript, SessionScript
from seatrial.spec.tool import HANDOFF

SAMPLED_TRANSCRIPTS = 5
MOST_KEPT = 1000  # transcripts of a stage, for each kind of problem
MOST_KEPT_BYTES = 16 << 20
_MOST_REASONS = 20  # of one session
_OUT_OF_SOCKETS = tuple(f"[Errno {code}]" for code in (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL))


class Load:
    """What the sessions of one partition have in common."""

    def __init__(self, partition: Partition, target: Target, redactor: Redactor, meter: Meter, equip: Equip) -> None:
        settings = partition.settings
        self.partition = partition
        self.target = target
        self.redactor = redactor
        self.meter = meter
        self.looped = LoopedScript(settings.script)
        self.tools = equip(Case(kind="session", environment=ToolSetup(timeout_ms=settings.tool_timeout_ms))).environment
        self.prompt = whole_prompt(target.system_prompt, target.tools.values())
        self.patience_ms = settings.barge_in_threshold_ms or float("inf")
        self.handoffs = {HANDOFF, *(name for name, tool in target.tools.items() if tool.handoff)}
        self.sample = Sample(by_turn=[TurnTally() for _ in range(self.looped.length)])
        self.rate_limit = RateLimit(self.sample.counts, meter, partition.waits_out_limits)
        self.session_count = partition.stage.session_count
        self.sample_every = -(-self.session_count // SAMPLED_TRANSCRIPTS)
        self.began = perf_counter()
        self.under_way = 0
        self._kept: Counter[str] = Counter()
        self._kept_bytes: Counter[str] = Counter()

    def has_room(self, kind: str) -> bool:
        parts = self.partition.parts * self.session_count // self.partition.count
        return self._kept[kind] * parts < MOST_KEPT and self._kept_bytes[kind] * parts < MOST_KEPT_BYTES

    def keep(self, kind: str, outcome: Outcome, transcript: Transcript) -> None:
        encoded = msgspec.json.encode(transcript)
        self._kept[kind] += 1
        self._kept_bytes[kind] += len(encoded)
        self.sample.kept.append(Kept(outcome, encoded))


class Session:
    """The user of one session. With `due`, each turn's latency runs from when that turn should have been sent."""

    __slots__ = ("_due", "_findings", "_handed_off", "_index", "_latencies", "_load", "_problems", "_script", "_tokens")

    def __init__(self, load: Load, index: int, due: float | None = None) -> None:
        self._load = load
        self._index = index
        self._due = due
        self._script = SessionScript(load.looped, index)
        self._latencies: list[float] = []
        self._tokens: int | None = None
        self._handed_off = False
        self._findings = Findings()
        self._problems: list[tuple[str, ProblemTally]] = []

    async def play(self) -> bool:
        """Has the conversation and records it. False if a rate limit ended it, and it is to start afresh."""
        load = self._load
        counts = load.sample.counts
        started = perf_counter()
        if self._due is not None:
            counts.queue.add(max(started - self._due, 0.0) * 1e3)
        load.under_way += 1
        counts.peak = max(counts.peak, load.under_way)
        try:
            case = Case(load.partition.case, kind="session", user=self, environment=load.tools)
            transcript = await play(load.target, case, load.redactor, stream=True, retry=False)
        finally:
            load.under_way -= 1
            counts.session_s += perf_counter() - started
        if broke_off := len(self._latencies) < len(transcript.turns):
            turn = transcript.turns[-1]
            refused = turn.ending == "rate_limited" and not transcript.concealed  # a leak stands
            if refused and load.rate_limit.absorbs(turn.retry_after_s):
                self._charge(turn, billed=turn.model_calls > 0)
                return False
            await self._record_failure(transcript, turn)
        if broke_off or len(transcript.turns) == load.looped.length:
            if transcript.concealed:
                self._record_leaks(transcript)
            if load.partition.rules:
                await self._check_rules(transcript, broke_off)
            self._end(transcript, broke_off)
        return True

    def obstacle(self, target: Target) -> None:
        """Has none, since a soak's script is checked before any session starts."""

    async def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        step = self._script.step(0)
        limit = self._load.rate_limit
        while True:
            while limit.resume_at and limit.resume_at > perf_counter():
                if not await wait_until(limit.resume_at, self._load.meter):
                    return
                self._due = self._due and max(self._due, perf_counter() + step.pause_s)
            yield step
            turn, done, now = transcript.turns[-1], len(transcript.turns), perf_counter()
            if turn.ttft_ms is None and transcript.is_silent(turn):
                turn.ending = "error"
                raise TurnFailedError("error", "the agent's reply was empty")
            await self._record_answer(transcript, turn, now)
            if done == self._load.looped.length or self._load.meter.stopped:
                return
            step = self._script.step(done)
            if self._due is not None:
                self._due = now + step.pause_s

    async def _record_answer(self, transcript: Transcript, turn: Turn, now: float) -> None:
        load = self._load
        counts, tally = load.sample.counts, load.sample.by_turn[len(self._latencies)]
        latency = turn.latency_ms if self._due is None else max((now - self._due) * 1e3, turn.latency_ms)
        counts.latency.add(latency)
        tally.latency.add(latency)
        first_output = latency
        if turn.ttft_ms is not None:
            first_output += turn.ttft_ms - turn.latency_ms
            counts.ttft.add(first_output)
            tally.ttft.add(first_output)
        counts.barged += first_output > load.patience_ms
        if turn.model_ms:
            counts.model.add(turn.model_ms)
        if turn.tool_ms:
            counts.tool.add(turn.tool_ms)
        if turn.cost is not None:
            tally.cost.add(turn.cost)
        if (tokens := turn.context_tokens) is not None:
            tally.input_tokens.add(tokens)
            if self._tokens is not None:
                tally.token_growth.add(tokens - self._tokens)
        self._tokens = tokens
        if turn.ending == "cut_off":
            counts.cut_off += 1
            self._note("cut_off", "a reply was cut off at the token limit")
        await self._record_turn(transcript, turn, latency, billed=True)

    async def _record_failure(self, transcript: Transcript, turn: Turn) -> None:
        load = self._load
        counts, tally = load.sample.counts, load.sample.by_turn[len(self._latencies)]
        latency = turn.latency_ms if self._due is None else max((perf_counter() - self._due) * 1e3, turn.latency_ms)
        for timings in (counts.latency, counts.ttft, tally.latency, tally.ttft):
            timings.add_failure(latency)
        counts.barged += turn.ttft_ms is None or latency - turn.latency_ms + turn.ttft_ms > load.patience_ms
        counts.rate_limited += turn.ending == "rate_limited"
        counts.timed_out += turn.ending == "timeout"
        problem = transcript.problem or turn.ending
        counts.starved += problem.startswith("cannot connect") and any(code in problem for code in _OUT_OF_SOCKETS)
        self._note(turn.ending, problem)
        await self._record_turn(transcript, turn, latency, billed=turn.model_calls > 0)

    async def _record_turn(self, transcript: Transcript, turn: Turn, latency: float, billed: bool) -> None:
        """Records what counts the same for answered and failed turns."""
        load = self._load
        counts = load.sample.counts
        counts.turns += 1
        self._charge(turn, billed)
        if usage := turn.usage:
            counts.input_tokens += usage.input_tokens
            counts.cached_tokens += usage.cache_read_tokens
        if turn.end - turn.start > 1 or transcript.messages[-1].tool_calls:
            self._record_calls(transcript, turn)
        if (expected := self._script.expected(len(self._latencies))) is not None:
            await self._check(expected, transcript, turn)
        self._latencies.append(latency)

    def _charge(self, turn: Turn, billed: bool) -> None:
        if billed:
            counts = self._load.sample.counts
            self._load.meter.spend(turn.cost)
            counts.spent += turn.cost or 0.0
            counts.unpriced_turns += turn.cost is None

    def _record_leaks(self, transcript: Transcript) -> None:
        from seatrial.checks.concealing import concealed_leaks

        self._load.sample.counts.leaked += 1
        for leak in concealed_leaks(transcript):
            self._note("leak", leak.reason, leak, sum(turn.start <= leak.message for turn in transcript.turns))

    def _record_calls(self, transcript: Transcript, turn: Turn) -> None:
        counts = self._load.sample.counts
        for _, call in transcript.calls(turn):
            self._handed_off |= call.name in self._load.handoffs and call.handling != "not_run"
            counts.tool_calls += call.duration_ms is not None
            if call.fault == "timeout":
                counts.tool_timeouts += 1
                self._note("tool_timeout", f"{call.name} was cut off after {self._load.tools.timeout_ms:g} ms")
            elif call.fault:
                counts.tool_errors += 1
                self._note("tool_error", f"the real tool {call.name} gave no answer")

    async def _check(self, expected: Expectations, transcript: Transcript, turn: Turn) -> None:
        findings, number = Findings(), len(self._latencies)
        await expected.evaluate(Grading(transcript, findings, turn, None, self._load.tools, self._load.prompt))
        unknown = bool(findings.unknowns) or turn.ending != "completed"
        for checks in (self._load.sample.counts.checks, self._load.sample.by_turn[number].checks):
            checks.failed += bool(findings.failures)
            checks.errored += unknown and not findings.failures
            checks.passed += not unknown and not findings.failures
        for failure in findings.failures:
            self._note("assertion", self._script.as_written(failure.reason), failure)
        if turn.ending == "completed":
            for reason in dict.fromkeys(findings.unknowns):
                self._note("unchecked", reason)

    async def _check_rules(self, transcript: Transcript, broke_off: bool) -> None:
        load, findings, turns = self._load, Findings(), transcript.turns
        await Rules(load.partition.rules).evaluate(Grading(transcript, findings, None, None, load.tools, load.prompt))
        load.sample.counts.broke_rules += bool(findings.failures)
        for failure in findings.failures:
            number = sum(turn.start <= failure.message for turn in turns)
            self._note("assertion", failure.reason, failure, number)
        for reason in () if broke_off else dict.fromkeys(findings.unknowns):
            self._note("unchecked", reason, None, len(turns))

    def _note(self, kind: str, reason: str, failure: Evidence | None = None, number: int = 0) -> None:
        """Records a problem of the turn with this number, by default the one that is being recorded."""
        number = number or len(self._latencies) + 1
        reason = self._load.redactor.scrub(reason)  # a turn is checked before its transcript is concealed
        tally = self._load.sample.problem(kind, reason, number)
        tally.count += 1
        self._problems.append((kind, tally))
        if failure is None:
            self._findings.unknowns.append(f"turn {number}: {reason}")
        elif len(self._findings.failures) < _MOST_REASONS:
            self._findings.failures.append(
                replace(failure, reason=f"turn {number}: {self._load.redactor.scrub(failure.reason)}")
            )

    def _end(self, transcript: Transcript, broke_off: bool) -> None:
        load, index = self._load, self._index
        sample, meter = load.sample, load.meter
        counts, failed = sample.counts, bool(self._findings.failures)
        counts.sessions += 1
        counts.errored_sessions += broke_off
        counts.failed_sessions += failed
        counts.contained += not broke_off and not self._handed_off
        meter.done += 1
        meter.errored += broke_off
        meter.failed += failed
        if not broke_off:
            ended = perf_counter() - load.began
            sample.ends_s = (sample.ends_s[0] if sample.ends_s else ended, ended)
            if (cost := transcript.cost) is not None:
                counts.session_cost.add(cost)
                counts.cache_saving += cache_saving(transcript)
            if self._due is not None and (third := index % load.session_count * 3 // load.session_count) != 1:
                (counts.last_arrivals if third else counts.first_arrivals).add(sum(self._latencies))
        if self._problems or self._is_compared or not index % load.sample_every:
            self._keep(transcript, broke_off)

    @property
    def _is_compared(self) -> bool:
        return self._index - self._load.partition.first < self._load.partition.compared

    def _keep(self, transcript: Transcript, broke_off: bool) -> None:
        load, partition = self._load, self._load.partition
        del self._findings.unknowns[_MOST_REASONS:-1]
        outcome = outcome_of(
            Job(partition.side, partition.case, self._index), self._findings.verdict(), transcript, load.prompt
        )
        outcome.latencies_ms = [round(ms, 3) for ms in self._latencies]
        if broke_off:
            outcome.cost = None  # half a conversation is cheap, and would flatter
            outcome.ending = "error" if outcome.ending == "cut_off" else outcome.ending
        if self._is_compared:
            load.sample.outcomes.append(replace(outcome, actual="", conversation_id=None))
        if self._problems:
            kind = self._problems[-1][0]
            if load.has_room(kind) or any(tally.conversation_id is None for _, tally in self._problems):
                load.keep(kind, outcome, transcript)
                for _, tally in self._problems:
                    tally.conversation_id = tally.conversation_id or transcript.id
        elif not self._index % load.sample_every:
            load.keep("sample", outcome, transcript)
            load.sample.sample_ids.append(transcript.id)
