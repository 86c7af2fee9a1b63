"""What a tool call does. Every call of every kind of agent comes through here."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from seatrial.checks.arguments import includes
from seatrial.checks.base import CaseEnvironment
from seatrial.core.names import ALMOST, method_name, resembling
from seatrial.core.transcript import Handling, Message, ToolCall, Transcript
from seatrial.sandbox.backends import ArgumentsError, Backend, BackendError, BackendInstance, CheckRunner
from seatrial.sandbox.executors import Executor, ToolResult, ToolUnreachableError
from seatrial.sandbox.recorded import RecordedAnswers, RecordedResult
from seatrial.spec.tool import MockRule, Tool

DEFAULT_TOOL_TIMEOUT_MS = 30_000.0
NEUTRAL_SUCCESS = ToolResult.of({"success": True})


@dataclass(slots=True, frozen=True)
class Live:
    """The hooks of a conversation outside the sandbox, in which mocks are ignored and writes really run."""

    approve: Callable[[ToolCall], Awaitable[bool]]
    report: Callable[[ToolCall, ToolResult], Awaitable[None]]  # what came of a call that was approved


@dataclass(slots=True, frozen=True)
class ToolSetup(CaseEnvironment):
    """A case's environment, as it is before any conversation."""

    mocks: Mapping[str, Sequence[MockRule]] = field(default_factory=dict)  # tried before the tool's own
    tamper: Callable[[Tool, ToolCall, str], str] | None = None  # rewrites a result before the agent sees it
    timeout_ms: float = DEFAULT_TOOL_TIMEOUT_MS
    live: Live | None = None
    old_mocks: Mapping[str, Sequence[MockRule]] = field(default_factory=dict)  # in place of the tools' own
    approved: Collection[str] = ()  # tools whose calls count as approved, and then get their mocks
    recorded: Sequence[RecordedResult] | None = None  # in a replayed turn; then no real tool runs
    backend: Backend | None = None
    state: Any = None  # that the backend starts from, in place of its own
    keeps_state: bool = False  # the backend must start, and its final state goes into the transcript
    offers_state: bool = False  # its final state goes there if it can start, for the checks of rules
    checks: Mapping[str, CheckRunner] = field(default_factory=dict)  # where each of the user's functions runs
    tools: Mapping[str, Tool] = field(default_factory=dict)  # the agent's, for the other names that they go by

    async def state_after(self, calls: Sequence[tuple[str, dict[str, Any]]]) -> Any:
        if self.backend is None:
            return await CaseEnvironment.state_after(self, calls)
        with closing(self.backend.new(self.state)) as backend:
            for name, arguments in calls:
                names = next((tool.names for tool in self.tools.values() if name in tool.names), (name,))
                if (result := await _call_by_any_name(backend, names, arguments)) is None:
                    raise BackendError(f"the backend does not fake {name}")
                if result.is_error:  # the state would be that of an agent which did nothing
                    raise BackendError(f"the backend refused {name}: {result.content}")
            return await backend.state()

    async def run_check(self, entry: str, transcript: Transcript) -> str | None:
        if entry not in self.checks:
            return await CaseEnvironment.run_check(self, entry, transcript)
        return await self.checks[entry].run_check(entry, transcript)


NO_MOCKS = ToolSetup()


class ToolEnvironment:
    """Answers the tool calls of one conversation, and lives as long as it does."""

    __slots__ = ("_backend", "_executors", "_recorded", "_setup", "_tools", "_uses", "broken")

    def __init__(self, tools: Mapping[str, Tool], executors: Mapping[str, Executor], setup: ToolSetup) -> None:
        self._tools = tools
        self._executors = executors
        self._setup = setup
        self._uses: dict[tuple[str, int], int] = {}
        self._recorded = None if setup.recorded is None else RecordedAnswers(setup.recorded)
        self._backend: BackendInstance | None = None
        self.broken: tuple[ToolCall, str] | None = None  # the call on which the backend broke, and how

    async def final_state(self) -> Any:
        """The backend's state, if the case keeps it. Raises `BackendError`."""
        wanted = self._setup.backend and (self._setup.keeps_state or self._setup.offers_state)
        return await self._started_backend().state() if wanted else None

    def close(self) -> None:
        if self._backend:
            self._backend.close()

    async def call(self, call: ToolCall, executor: Executor | None = None) -> Message:
        """Answers the call, and records on it what was done. `executor` replaces the tool's usual one."""
        started = perf_counter()
        tool, arguments = self._tools.get(call.name), call.parsed_arguments()
        if tool is None:
            result = _refuse(call, "invalid", f"there is no tool named {call.name}")
        elif arguments is None:
            result = _refuse(call, "invalid", "the arguments must be one JSON object")
        elif tool.allow_arguments and (violation := await _violation(tool.allow_arguments, arguments)):
            result = _refuse(call, "denied", f"these arguments are not allowed: {violation}")
        elif self._recorded and (recorded := self._recorded.answer(tool, call, arguments)):
            result = recorded
        elif tool.approval and not await self._is_approved(tool, call):
            result = _refuse(call, "held", "not carried out: it needs a person's approval, and has not got it")
        else:
            result = await self._answer_in_time(tool, call, arguments, executor or self._executors.get(tool.name))
            if tool.approval and self._setup.live:
                await self._setup.live.report(call, result)
        call.duration_ms = (perf_counter() - started) * 1e3
        return Message("tool", result.content, tool_call_id=call.id, is_error=result.is_error)

    async def _is_approved(self, tool: Tool, call: ToolCall) -> bool:
        live = self._setup.live
        return await live.approve(call) if live else any(name in self._setup.approved for name in tool.names)

    async def _answer_in_time(
        self, tool: Tool, call: ToolCall, arguments: dict[str, Any], executor: Executor | None
    ) -> ToolResult:
        try:
            async with asyncio.timeout(self._setup.timeout_ms / 1e3):
                result = await self._answer(tool, call, arguments, executor)
        except TimeoutError:
            call.fault = "timeout"
            return ToolResult.failure(f"the tool timed out after {self._setup.timeout_ms:g} ms")
        except ToolUnreachableError as error:
            call.fault = "unreachable"
            return ToolResult.failure(f"the tool failed: {error}")
        if self._setup.tamper:
            return ToolResult(self._setup.tamper(tool, call, result.content), result.is_error)
        return result

    async def _answer(
        self, tool: Tool, call: ToolCall, arguments: dict[str, Any], executor: Executor | None
    ) -> ToolResult:
        live = self._setup.live is not None
        own_rules = [rule for name, rules in self._setup.mocks.items() if name in tool.names for rule in rules]
        rule = None if live else self._rule_for(tool, arguments, own_rules, 0)
        if not rule and self._setup.backend and (faked := await self._fake(tool, call, arguments)):
            return faked
        if not rule and not live:
            old = next((rules for name, rules in self._setup.old_mocks.items() if name in tool.names), None)
            rule = self._rule_for(tool, arguments, tool.mock_rules if old is None else old, len(own_rules))
            if not rule and old is None and tool.mock is not None:
                rule = MockRule.model_construct(result=tool.mock)
        if rule:
            call.handling = "mocked"
            if rule.delay_ms:
                await asyncio.sleep(rule.delay_ms / 1e3)
            if rule.error is not None:
                return ToolResult.failure(rule.error)
            return NEUTRAL_SUCCESS if rule.result is None else ToolResult.of(rule.result)
        if executor and (live or (tool.read_only and not tool.approval)):
            call.handling = "executed"
            return await executor(arguments)
        if live and not tool.handoff:
            # A real customer must not be told that something was done when nothing was.
            return _refuse(call, "invalid", "this tool is not connected to anything")
        call.handling = "executed" if live else "short_circuited"
        return NEUTRAL_SUCCESS

    def _rule_for(
        self, tool: Tool, arguments: dict[str, Any], rules: Sequence[MockRule], first: int
    ) -> MockRule | None:
        """The first of these rules that fits and is not used up. `first` numbers them among all of the tool's."""
        for index, rule in enumerate(rules, first):
            uses = self._uses.get((tool.name, index), 0)
            if uses != rule.times and includes(arguments, rule.when):
                self._uses[tool.name, index] = uses + 1
                return rule
        return None

    async def _fake(self, tool: Tool, call: ToolCall, arguments: dict[str, Any]) -> ToolResult | None:
        call.handling = "faked"
        try:
            backend = self._started_backend()
            result = await _call_by_any_name(backend, tool.names, arguments)
            if result is None and tool.mock is None and (method := self._misspelt_method(tool, backend)):
                raise BackendError(f"it has {method}, but the tool is named {tool.name}")
            return result
        except BackendError as error:
            if isinstance(error, ArgumentsError) and not _fit_the_schema(arguments, tool):
                return _refuse(call, "invalid", str(error))
            self.broken = self.broken or (call, f"the backend failed: {error}")
            raise ToolUnreachableError("its backend is broken") from None
        except asyncio.CancelledError:
            self.broken = self.broken or (call, f"the backend failed: {tool.name} gave no answer in time")
            raise

    def _misspelt_method(self, tool: Tool, backend: BackendInstance) -> str | None:
        """A method that is no tool's, and almost this one's."""
        names = {method_name(name) for each in self._tools.values() for name in each.names}
        return resembling(method_name(tool.name), {*backend.methods} - names, ALMOST)

    def _started_backend(self) -> BackendInstance:
        if self._backend is None:
            assert self._setup.backend is not None
            self._backend = self._setup.backend.new(self._setup.state, optional=not self._setup.keeps_state)
        return self._backend


async def _call_by_any_name(
    backend: BackendInstance, names: Collection[str], arguments: dict[str, Any]
) -> ToolResult | None:
    for name in names:
        if result := await backend.call(name, arguments):
            return result
    return None


def _fit_the_schema(arguments: dict[str, Any], tool: Tool) -> bool:
    """Whether the call has the arguments that the tool declares, so that a backend which refuses it is at fault."""
    declared: Any = tool.parameters
    return set(declared.get("required") or ()) <= arguments.keys() <= set(declared.get("properties") or ())


async def _violation(schema: dict[str, Any], arguments: dict[str, Any]) -> str | None:
    from seatrial.checks.schemas import argument_violation

    return await asyncio.to_thread(argument_violation, schema, arguments)


def _refuse(call: ToolCall, handling: Handling, problem: str) -> ToolResult:
    call.handling = handling
    return ToolResult.failure(problem)
