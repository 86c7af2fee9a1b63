"""A backend stands in for the systems behind the agent's tools. Writes change its state, and reads see that."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

from seatrial.checks.arguments import includes
from seatrial.checks.base import NoVerdictError
from seatrial.core.transcript import Transcript
from seatrial.sandbox.executors import ToolResult
from seatrial.spec.scenario import Tables, TableTool


class BackendError(NoVerdictError):
    """The backend itself broke, so the conversation says nothing about the agent."""


class ArgumentsError(BackendError):
    """The backend's method does not take the arguments of this call."""


class BackendInstance(Protocol):
    """The backend of one conversation. Both methods raise `BackendError`."""

    methods: Collection[str] = ()  # all that it has, known once a call has found none

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult | None:
        """Answers the call, or gives None for a tool that it does not fake."""
        ...

    async def state(self) -> Any: ...

    def close(self) -> None: ...


class Backend(Protocol):
    def new(self, state: Any, *, optional: bool = False) -> BackendInstance:
        """Makes a fresh one, from its own data if `state` is None.

        An `optional` one fakes nothing if it cannot do without a state.
        """
        ...


class CheckRunner(Protocol):
    async def run_check(self, entry: str, transcript: Transcript) -> str | None:
        """Gives the reason for which the user's function fails the conversation. Raises `NoVerdictError`."""
        ...


@dataclass(slots=True, frozen=True)
class TableBackend:
    tables: Tables

    def new(self, state: Any, *, optional: bool = False) -> BackendInstance:
        if state is not None and (problem := self.tables.problem_with(state)):
            raise BackendError(f"state: {problem}")
        return _TableInstance(self.tables, self.tables.state | (state or {}))


class _TableInstance(BackendInstance):
    """One conversation's tables. It shares its first state, and so replaces a table instead of changing it."""

    def __init__(self, tables: Tables, state: dict[str, Any]) -> None:
        self._tools = tables.tools
        self._state: dict[str, Any] = {tool.target()[1]: {} for tool in tables.tools.values()} | state

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult | None:
        if (tool := self._tools.get(name)) is None:
            return None
        operation, table = tool.target()
        records = self._state[table]
        if operation == "find":
            wanted = {field: value for field, value in arguments.items() if value is not None}
            found = (_shown(tool, key, record) for key, record in records.items())
            return ToolResult.of([record for record in found if includes(record, wanted)])
        if tool.id is None:
            key = next(str(number) for number in count(len(records) + 1) if str(number) not in records)
        elif isinstance(named := arguments.get(tool.id), str | int):
            key = str(named)
        else:
            return ToolResult.failure(f"{tool.id} is required")
        if (key in records) == (operation == "create"):
            return ToolResult.failure(f"{key} already exists" if key in records else f"{key} was not found in {table}")
        record = records.get(key, {})
        if unmet := [field for field, value in tool.only_if.items() if not includes(record.get(field), value)]:
            return ToolResult.failure(f"not possible, because the {unmet[0]} of {key} is {record.get(unmet[0])}")
        if operation == "delete":
            self._state[table] = {other: kept for other, kept in records.items() if other != key}
            return ToolResult.of({"deleted": key})
        if operation != "get":
            record = record | {field: value for field, value in arguments.items() if field != tool.id} | tool.set
            self._state[table] = records | {key: deepcopy(record)}
        return ToolResult.of(_shown(tool, key, record))

    async def state(self) -> Any:
        return self._state

    def close(self) -> None:
        """Holds nothing that needs closing."""


def _shown(tool: TableTool, key: str, record: dict[str, Any]) -> dict[str, Any]:
    return {tool.id or "id": key} | record
