"""Long lists of tests and results, kept compressed in memory. A test takes 3 kB as objects, and 30 bytes here."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, overload

from pydantic import GetCoreSchemaHandler, ValidationError, ValidatorFunctionWrapHandler
from pydantic_core import CoreSchema, core_schema

from seatrial.core.data import batches

LONGEST_UNPACKED = 20_000
_BLOCK = 250

T = TypeVar("T")


class Packed(Sequence[T]):
    """A list that can only grow. It gives copies of its items, and is fastest when it is read in order."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._blocks: list[bytes] = []
        self._rest: list[T] = []
        self._last_read: tuple[int, list[T]] = -1, []
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            self._rest.append(item)
            if len(self._rest) == _BLOCK:
                self._blocks.append(zlib.compress(pickle.dumps(self._rest, pickle.HIGHEST_PROTOCOL), 1))
                self._rest = []

    def _block(self, number: int) -> list[T]:
        if number == len(self._blocks):
            return self._rest
        if (read := self._last_read)[0] != number:
            read = self._last_read = number, pickle.loads(zlib.decompress(self._blocks[number]))
        return read[1]

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK + len(self._rest)

    def __iter__(self) -> Iterator[T]:
        for number in range(len(self._blocks) + 1):
            yield from self._block(number)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        number, position = divmod(range(len(self))[index], _BLOCK)
        return self._block(number)[position]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Packed | list | tuple):
            return NotImplemented
        return len(self) == len(other) and all(mine == theirs for mine, theirs in zip(self, other, strict=True))


def list_for(length: int) -> list[Any] | Packed[Any]:
    """An empty list that suits this many items."""
    return Packed() if length > LONGEST_UNPACKED else []


@dataclass(frozen=True)
class MayBePacked:
    """Marks a model's `Sequence` field that is read as a list or tuple, and may hold a `Packed` instead."""

    usual: type[list[Any]] | type[tuple[Any, ...]]
    packs_input: bool = False  # whether a long input is packed as it is validated

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        item = handler.generate_schema(get_args(source)[0])
        whole = core_schema.list_schema(item) if self.usual is list else core_schema.tuple_variable_schema(item)
        # JSON is written item by item, so that the items never all exist at once.
        streamed = core_schema.plain_serializer_function_ser_schema(
            iter, return_schema=core_schema.generator_schema(item)
        )
        copied = core_schema.plain_serializer_function_ser_schema(self.usual, return_schema=whole)
        return core_schema.json_or_python_schema(
            json_schema={**whole, "serialization": streamed},
            python_schema=core_schema.no_info_wrap_validator_function(self._validate, whole, serialization=copied),
        )

    def _validate(self, items: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(items, Packed):
            return items
        if not (self.packs_input and isinstance(items, list) and len(items) > LONGEST_UNPACKED):
            return validate(items)
        try:
            return Packed(each for block in batches(items, _BLOCK) for each in validate(block))
        except ValidationError:
            return validate(items)  # fails too, with every mistake at its place in the whole list
