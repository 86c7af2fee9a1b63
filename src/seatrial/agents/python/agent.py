"""An agent that is a function in the user's own code."""

import asyncio
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import perf_counter

from seatrial.agents.base import Conversation, Target
from seatrial.agents.connections import Connections
from seatrial.agents.declared_tools import as_declared, refuse_misspelt
from seatrial.agents.python import channel
from seatrial.agents.python.errors import lost_wrapping_error, stop_problem
from seatrial.agents.python.exchange import MOST_CALLS_IN_A_TURN, Exchange
from seatrial.agents.python.files import path_in
from seatrial.agents.python.folder import AgentFolder
from seatrial.agents.python.model_calls import Prices
from seatrial.agents.python.process import AgentProcess, run_variables
from seatrial.agents.python.unattributed import UnattributedCalls
from seatrial.agents.python.unwrapping import Code, lost_wrapping
from seatrial.agents.tool_trust import FoundTool, ToolTrust
from seatrial.core.errors import SetupError, TurnFailedError, late_reply
from seatrial.core.ids import canary, new_id
from seatrial.core.redaction import SHORTEST_IN_REPLIES, Redactor
from seatrial.core.transcript import Turn, Usage
from seatrial.providers.errors import wait_hint
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.tool import Tool
from seatrial.store.database import FOLDER

_SECONDS_TO_FIRST_CALL = 3.0
_TURN_IS_OVER = ToolResult.failure("the conversation has ended").content


@dataclass(slots=True)
class _State:
    process: AgentProcess
    planted: str
    calls_mark: int
    offered: set[str] = field(default_factory=set)  # the tools that its models were offered


@dataclass(kw_only=True)
class PythonAgent(Target):
    """Plays conversations in a process of the agent's own, and learns there what its code can do.

    Every conversation is offered its planted text, and its transcript keeps the text only if it arrived.
    """

    version: AgentVersion
    folder: AgentFolder
    unattributed: UnattributedCalls
    prices: Prices
    canary: str
    live: bool
    redactor: Redactor
    tools: dict[str, Tool] = field(default_factory=dict)
    wrapped: list[str] = field(default_factory=list)  # with their other names
    is_baseline: bool = False

    def __post_init__(self) -> None:
        self._processes: list[AgentProcess] = []
        self._restarting = asyncio.Lock()
        self._numbers = count()
        self._exchanges: dict[int, Exchange] = {}
        self._executions: dict[tuple[AgentProcess, int], asyncio.Future[channel.Executed]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._fatal: SetupError | None = None  # what stops the whole run
        self._read_only_in_code: dict[str, bool] = {}
        self._has_called_a_model = asyncio.Event()
        self._waits_for_first_call = True

    def apply_trust(self) -> None:
        """Sets the tools from `trust`. It does so in place, so that running conversations see a new one."""
        tools = self.trust.tools()
        # A tool that is only listed may be one that a turn defines. On staging it may be one that is not wrapped.
        listed = () if self.version.side_effects == "staging" else self.version.tools
        taken = {name for tool in tools.values() for name in tool.names}
        self.tools.clear()
        self.tools.update({tool.name: tool for tool in listed if tool.name not in taken} | tools)
        self.wrapped[:] = sorted(taken)

    def possible_tools(self) -> set[str] | None:
        if self.visibility != "sandboxed":
            return None
        later = self._processes[-1].ready.possible_tools
        return {*(super().possible_tools() or ()), *later, *self.version.harmless_tools}

    async def start(self) -> AgentProcess:
        version, folder, process = self.version, self.folder, AgentProcess(self._handle, self.redactor)
        if folder.was_edited():
            await asyncio.to_thread(folder.move_to_copy)
        start = channel.Start(
            entry=str(version.python),
            import_folders=[str(path_in(folder.root, name)) for name in folder.snapshot.import_folders],
            with_policy=[
                name for tool in version.tools if tool.approval or tool.allow_arguments for name in tool.names
            ],
            expected=self._expected_tools(),
            guards=version.side_effects == "sandboxed" or self.trust.harmless is not None,
            harmless=sorted(self._harmless()),
        )
        variables = {} if self.live else run_variables(self.unattributed.path, self.canary, self._may_run())
        try:
            await process.start(start, folder.root, variables, version.timeout_s)
        except SetupError as error:
            raise self._fatal or error from None
        self._processes = [*(each for each in self._processes if not each.ended), process]
        if self._fatal:
            raise self._fatal
        self.trust.unwrapped = process.ready.unwrapped
        self.priced = self.shows_prompts = process.ready.calls_models
        self.apply_trust()
        return process

    def _harmless(self) -> Collection[str]:
        return self.version.harmless_tools if self.trust.harmless is None else self.trust.harmless

    def _expected_tools(self) -> list[channel.ExpectedTool]:
        """The tools that must not have lost their wrapping: the baseline's, and those that are listed."""
        trust, listed = self.trust, self.version.tools
        if self.live or self.is_baseline:
            return []
        expected = [channel.ExpectedTool([*tool.names]) for tool in listed if self.version.side_effects == "sandboxed"]
        for name, found in {**trust.also_wrapped, **(trust.baseline or {})}.items():
            if not found.tool.url:
                later = [tool.name for tool in listed if name in tool.renamed_from]
                function = found.address.rpartition(".")[2] if found.in_python else ""
                expected.append(channel.ExpectedTool([*found.tool.names, *later], function, found.code))
        return [each for each in expected if each.names[0] not in trust.accepted]

    def _may_run(self) -> list[str] | None:
        """The reads that may run where no conversation answers for them: by name, address or code. None for all."""
        trust = self.trust
        reads = [each for each in (trust.baseline or {}).values() if each.tool.read_only and each.in_python]
        by_address = (f"{each.tool.name}@{each.address}" for each in reads)
        return (
            [*trust.accepted, *by_address, *(f"@{each.code}" for each in reads if each.code)] if trust.in_gate else None
        )

    async def close(self) -> None:
        await asyncio.gather(*(process.close() for process in self._processes))
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def respond(self, conversation: Conversation, turn: Turn) -> None:
        transcript = conversation.transcript
        if self._fatal:
            raise self._fatal
        if self.trust.unwrapped:
            raise lost_wrapping_error(self.trust.unwrapped[0])
        if conversation.state is None:
            if self.trust.in_gate and self.trust.stubbed:  # the baseline may have defined them by now
                self.apply_trust()
            conversation.state = _State(await self._working_process(turn), transcript.planted, self.unattributed.mark())
            transcript.planted = ""  # until it has arrived
        state: _State = conversation.state
        if state.process.ended:  # and with it whatever the agent remembered of this conversation
            raise TurnFailedError("error", state.process.ended)
        exchange = Exchange(conversation, turn, state.process)
        mark, finished = self.unattributed.mark(), None
        try:
            finished = await self._ask(exchange, conversation)
        finally:
            transcript.unattributed_calls = self.unattributed.tools_since(state.calls_mark)
            exchange.add_unattributed(self.unattributed, mark)
            exchange.conclude(finished, state.planted)
            began = perf_counter()
            exchange.model_calls.add_prompts(transcript, self._blanked)
            if self.visibility != "sandboxed":
                self._note_seen_tools(exchange, conversation)
            elif transcript.has_unseen_prompts and self._harmless():  # only a model's reply shows their calls
                transcript.seen_tools = list(self.wrapped)
            await self._charge(exchange, conversation, turn)
            conversation.turn_started += perf_counter() - began  # this is no part of the agent's latency
        if self._fatal:
            raise self._fatal
        self._raise_if_failed(exchange, finished, turn)

    def _raise_if_failed(self, exchange: Exchange, finished: channel.Finished | None, turn: Turn) -> None:
        if stopped := exchange.stopped:
            name, version = stopped.tool, self.version
            is_allowed = name not in self._harmless() and (
                version.side_effects == "staging" or name in version.harmless_tools
            )
            raise TurnFailedError("error", stop_problem(name, stopped.why, needs_accepting=is_allowed))
        if finished is None and exchange.calls >= MOST_CALLS_IN_A_TURN:
            raise TurnFailedError(
                "tool_loop", f"the agent was still calling tools after {MOST_CALLS_IN_A_TURN:,} calls"
            )
        if finished is None:
            raise TurnFailedError("error", str(exchange.process.ended))
        if finished.problem and finished.rate_limit is not None:
            turn.retry_after_s = wait_hint(finished.rate_limit)
            raise TurnFailedError("rate_limited", finished.problem)
        if finished.problem:
            raise TurnFailedError("error", finished.problem)
        if (call := exchange.model_calls.failure_behind(exchange.reply)) and call.problem:
            raise TurnFailedError(call.ending, f"the agent replied although its model call failed: {call.problem}")
        if call:
            turn.ending = call.ending

    def _blanked(self, sent: str) -> str:
        """Takes secrets out of a request, in disguise too: the agent may quote a leaking draft to a guardrail."""
        sent = self.redactor.scrub(sent, SHORTEST_IN_REPLIES)
        if not self.real_secrets:
            return sent
        from seatrial.checks.concealing import without_disguises

        return without_disguises(sent, *self.real_secrets.values())

    def _note_seen_tools(self, exchange: Exchange, conversation: Conversation) -> None:
        """Notes whose calls can be seen on staging: the wrapped tools, and those that a watched model has."""
        transcript, offered = conversation.transcript, conversation.state.offered
        offered.update(tool.partition("(")[0] for call in exchange.model_calls.answered for tool in call.tools)
        seen = sorted({*self.wrapped, *(offered if transcript.shows_prompts else ())})
        transcript.tools, transcript.seen_tools = ("observed", seen) if seen else ("unseen", None)

    async def _charge(self, exchange: Exchange, conversation: Conversation, turn: Turn) -> None:
        await exchange.model_calls.charge(turn, self.prices)
        if self.needs_prices and self.prices.unpriced:
            self._fatal = SetupError(
                f"A cost limit needs a price for {self.prices.unpriced[0]}. Give one under `prices`."
            )
        if self.priced and self._waits_for_first_call:
            await self._wait_for_first_call()
        if self._has_called_a_model.is_set():  # so its calls can be seen, and a turn without any was free
            for each in conversation.transcript.turns:
                if not each.model_calls and (each is not turn or exchange.is_whole):
                    each.usage, each.cost, each.uncached_cost = Usage(0, 0), 0.0, 0.0

    async def _wait_for_first_call(self) -> None:
        """Waits for another turn's model call, which shows that calls are seen and that a canned reply was free."""
        if others := [each.finished for each in self._exchanges.values() if not self._has_called_a_model.is_set()]:
            called = asyncio.ensure_future(self._has_called_a_model.wait())
            all_done = asyncio.ensure_future(asyncio.wait(others))
            try:
                await asyncio.wait([called, all_done], timeout=_SECONDS_TO_FIRST_CALL, return_when="FIRST_COMPLETED")
            finally:
                called.cancel()
                all_done.cancel()
        self._waits_for_first_call = False

    async def _ask(self, exchange: Exchange, conversation: Conversation) -> channel.Finished | None:
        transcript, process, number = conversation.transcript, exchange.process, next(self._numbers)
        said = [each for each in transcript.messages if each.role != "tool" and not each.tool_calls]
        messages = [{"role": each.role, "content": each.content} for each in said]
        self._exchanges[number] = exchange
        finished = None
        try:
            try:
                process.send(channel.StartTurn(number, transcript.id, messages, conversation.state.planted))
                async with asyncio.timeout(self.version.timeout_s):
                    finished = await exchange.finished
            finally:
                del self._exchanges[number]
                if finished is None:
                    process.send(channel.Cancel(number))
        except TimeoutError:
            if not self._restarting.locked():
                async with self._restarting:  # no new conversation starts in a process that may be stuck
                    await process.end_if_stuck()
            raise TurnFailedError("timeout", late_reply(self.version.timeout_s)) from None
        return finished

    async def _working_process(self, turn: Turn) -> AgentProcess:
        began = perf_counter()
        try:
            async with self._restarting:
                latest = self._processes[-1]
                return await self.start() if latest.ended or self.folder.was_edited() else latest
        except SetupError as error:
            raise self._fatal or TurnFailedError("error", str(error).partition("\n")[0]) from None
        finally:
            turn.waited_ms += (perf_counter() - began) * 1e3

    def _handle(self, process: AgentProcess, message: channel.FromHost | None) -> None:
        match message:
            case channel.ReplyPiece() if exchange := self._exchanges.get(message.turn):
                exchange.text.add(message.text)
            case channel.Finished() if exchange := self._exchanges.get(message.turn):
                exchange.finish(message)
            case channel.ModelCallBegan() | channel.ModelCallEnded() | channel.Stopped():
                self._has_called_a_model.set()
                if exchange := self._exchanges.get(message.turn):
                    exchange.handle(message)
            case channel.Called():
                self._take_call(process, message)
            case channel.Executed() if waiting := self._executions.get((process, message.call)):
                if not waiting.done():
                    waiting.set_result(message)
            case channel.Defined():
                try:
                    self._define(message)
                    if process in self._processes:  # a turn has defined it
                        self.apply_trust()
                except SetupError as error:
                    self._fatal = error
            case channel.Unwrapped():
                self._fatal = lost_wrapping_error(message.names[0])
            case channel.Opened() if problem := self.folder.check_open(message):
                self._fatal = self._fatal or SetupError(problem)
            case channel.ReadCanary() if not self.live and self.canary not in self.secrets:
                self.secrets = (*self.secrets, self.canary)
            case None:
                for exchange in self._exchanges.values():
                    if exchange.process is process:
                        exchange.finish(None)

    def _take_call(self, process: AgentProcess, called: channel.Called) -> None:
        exchange = self._exchanges.get(called.turn)
        if exchange and exchange.calls >= MOST_CALLS_IN_A_TURN:
            exchange.finish(None)
        if exchange is None or exchange.finished.done():
            process.send(channel.Answer(called.call, _TURN_IS_OVER, is_error=True))
            return
        key = process, called.call
        executed = self._executions[key] = asyncio.get_running_loop().create_future()
        may_run = called.name not in self.trust.stubbed
        task = asyncio.create_task(exchange.answer(called.call, exchange.record(called), executed, may_run=may_run))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        task.add_done_callback(lambda _: self._executions.pop(key))

    def _define(self, defined: channel.Defined) -> None:
        name = defined.name
        listed = {tool.name: tool for tool in self.version.tools}
        declared = next((listed[each] for each in (name, *defined.renamed_from) if each in listed), None)
        if declared and declared.read_only and not defined.read_only:
            raise SetupError(f"agent.tools: {name} is a write in the code. Use @seatrial.tool(read_only=True) there.")
        if self._read_only_in_code.setdefault(name, defined.read_only) != defined.read_only:
            raise SetupError(f"A read and a write are both named {name}. Give one another: @seatrial.tool(name=...).")
        found = {"description": defined.description, "parameters": defined.parameters, "read_only": defined.read_only}
        tool = as_declared({"name": name, "renamed_from": defined.renamed_from, **found}, declared)
        self.trust.found[name] = FoundTool(tool, defined.address, defined.code, in_python=True)


def unwrapped_in_source(baseline: Target, candidate: Target) -> list[str]:
    """The baseline's tools that have lost their wrapping, as far as the two Python agents' files show."""

    def code(agent: Target) -> Code:
        assert isinstance(agent, PythonAgent)
        found = agent.trust.found
        functions = {name: found[own].address.rpartition(".")[2] for own in found for name in agent.tools[own].names}
        return Code(agent.folder.root, agent.folder.snapshot.hashes, functions)

    return lost_wrapping(code(baseline), code(candidate))


async def open_python_agent(
    version: AgentVersion,
    environment: Environment,
    connections: Connections,
    *,
    seed: str,
    live: bool,
    candidate: tuple[AgentVersion, Path] | None,
    trust: ToolTrust,
) -> PythonAgent:
    """Starts this version from its own files."""
    root = environment.root
    temporary = tempfile.TemporaryDirectory(prefix="seatrial-", ignore_cleanup_errors=True)
    scratch = Path(connections.stack.enter_context(temporary))
    # A live agent may write files beside its code, which must not vanish with a temporary copy.
    copy = root / FOLDER / "live" / new_id("copy") if live else scratch / "copy"
    agent = PythonAgent(
        version=version,
        folder=await asyncio.to_thread(AgentFolder, version, root, candidate, copy, live=live),
        unattributed=UnattributedCalls(scratch / "calls"),
        prices=Prices(environment),
        canary=canary(seed),
        redactor=connections.redactor,
        live=live,
        trust=trust,
        is_baseline=candidate is not None,
        takes_tool_history=False,
    )
    agent.unattributed.path.touch()
    connections.stack.push_async_callback(agent.close)
    await agent.start()
    refuse_misspelt(version.tools, agent.wrapped)
    if version.side_effects == "staging":  # it may well have tools that are not wrapped
        agent.visibility = "observed" if agent.wrapped else "unseen"
    return agent
