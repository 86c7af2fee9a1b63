"""What a test of outcomes adds to a script: a simulated customer, and a backend whose state the tools change."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from seatrial.core.fields import JsonObject, Name, PythonEntry, Spec, Text, ToolName
from seatrial.core.names import CLOSELY, resembling

Operation = Literal["get", "find", "create", "update", "delete"]
_OPERATIONS: tuple[Operation, ...] = get_args(Operation)


class Customer(Spec):
    """The person whom the simulator plays."""

    goal: Text = Field(description="What the customer wants, in any language.")
    facts: JsonObject = Field({}, description="What the customer knows, and tells when asked.")
    persona: Text | None = Field(None, description="How the customer behaves and writes, such as curt.")
    language: Name | None = Field(None, description="The language to write in. By default that of the goal.")
    max_turns: int = Field(20, ge=1, le=200, description="The most messages that the simulator writes.")


def _as_customer(customer: Any) -> Any:
    return {"goal": customer} if isinstance(customer, str) else customer


CustomerEntry = Annotated[Customer, BeforeValidator(_as_customer, json_schema_input_type=str | Customer)]


class TableTool(Spec):
    """What a tool does to one table of the state. A table maps each record's id to the record."""

    get: Name | None = Field(None, description="Returns the record of this table that `id` names.")
    find: Name | None = Field(None, description="Returns the records whose fields equal the call's arguments.")
    create: Name | None = Field(None, description="Adds the call's arguments to this table as a record.")
    update: Name | None = Field(None, description="Writes the call's other arguments into the record.")
    delete: Name | None = Field(None, description="Removes the record.")
    id: Name | None = Field(
        None, description="The argument that holds the record's id. Without it, create uses the next number."
    )
    set: JsonObject = Field({}, description="More fields that create and update write.")
    only_if: JsonObject = Field({}, description="Update and delete refuse a record that lacks these values.")

    def target(self) -> tuple[Operation, str]:
        """The operation, and the table that it works on."""
        return next((operation, table) for operation in _OPERATIONS if (table := getattr(self, operation)))

    @model_validator(mode="after")
    def _one_operation(self) -> Self:
        if sum(getattr(self, operation) is not None for operation in _OPERATIONS) != 1:
            raise ValueError("needs exactly one of get, find, create, update and delete, with the name of a table")
        operation, _ = self.target()
        if self.id is None and operation in ("get", "update", "delete"):
            raise ValueError(f"{operation} needs `id`: the argument that holds the record's id")
        if self.set and operation not in ("create", "update"):
            raise ValueError("set is only for create and update")
        if self.only_if and operation not in ("update", "delete"):
            raise ValueError("only_if is only for update and delete")
        return self


class Tables(Spec):
    """A backend that needs no code: tables of records, which tools get, find, create, update and delete."""

    tools: dict[ToolName, TableTool] = Field(min_length=1, description="Maps a tool to what it does with the tables.")
    state: JsonObject = Field({}, description="The tables at the start. A test's `state` replaces those that it names.")

    def problem_with(self, state: Any) -> str | None:
        """Why a conversation cannot start from this state, if it cannot."""
        if not isinstance(state, dict):
            return "must map each table's name to its records"
        used = dict.fromkeys(tool.target()[1] for tool in self.tools.values())
        for table in used:
            if table not in self.state | state and (meant := resembling(table, state.keys() - used, CLOSELY)):
                return f"the backend's tools use the table {table!r}, which is not here; did you mean {meant!r}?"
            records = state.get(table, {})
            if not isinstance(records, dict) or not all(isinstance(record, dict) for record in records.values()):
                return f"{table} must map each id to a record, as in {table}: {{A417: {{status: pending}}}}"
        return None

    @model_validator(mode="after")
    def _holds_tables(self) -> Self:
        if problem := self.problem_with(self.state):
            raise ValueError(f"state: {problem}")
        return self


def _backend(given: Any, _: ValidatorFunctionWrapHandler) -> Any:
    """Picks the form first, so that a mistake is not reported once for each form."""
    return _ENTRY.validate_python(given) if isinstance(given, str) else Tables.model_validate(given)


_ENTRY: TypeAdapter[str] = TypeAdapter(PythonEntry, config=ConfigDict(defer_build=True))

BackendEntry = Annotated[PythonEntry | Tables, WrapValidator(_backend)]
