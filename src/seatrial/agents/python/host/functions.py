"""The user's functions that the agent has loaded, and the tools among them that have lost their wrapping."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from types import CodeType

from seatrial.agents.python.channel import ExpectedTool
from seatrial.agents.python.unwrapping import Source


class Functions:
    def __init__(self, expected: list[ExpectedTool]) -> None:
        self._expected = expected
        self._loaded: list[CodeType] = []
        self._lost: list[ExpectedTool] | None = None  # known once the agent is imported

    def add_module(self, module: CodeType, source: bytes) -> list[str]:
        """Notes a module of the agent's. If it is loaded late, returns the lost tools that it has unwrapped."""
        functions = list(_inside(module))
        self._loaded += functions
        if not (lost := [each for each in self._lost or () if each.function]):
            return []
        marked = {tool.function for tool in Source().read(source).tools}
        return _among([code for code in functions if code.co_name not in marked], lost)

    def unwrapped(self, names: set[str], codes: set[str]) -> list[str]:
        """The expected tools whose functions are there, given the names and digests of those that are wrapped."""
        self._lost = [each for each in self._expected if names.isdisjoint(each.names) and each.code not in codes]
        return _among(self._loaded, self._lost)

    def names_used(self) -> set[str]:
        """What the functions refer to, including the modules that they import."""
        return {name for code in self._loaded for name in code.co_names}

    def others(self, name: str, known: Collection[CodeType]) -> list[CodeType]:
        """The functions of this name that are not among `known`."""
        return [code for code in self._loaded if code.co_name == name and code not in known]

    def names_reached(self, start: CodeType) -> set[str]:
        """What a function refers to, by itself or through the functions that it names."""
        names, codes = set[str](), [start]
        while new := {name for code in codes for each in (code, *_inside(code)) for name in _names(each)} - names:
            names |= new
            codes = [code for code in self._loaded if code.co_name in new]
        return names

    def inner_names(self) -> list[str]:
        """The functions that only a call defines, so that they may yet turn out to be tools."""
        return sorted({code.co_name for code in self._loaded if "<locals>" in code.co_qualname})


def code_digest(code: CodeType | None) -> str:
    """Names what a function does, whatever it is called and wherever it stands."""
    if code is None:
        return ""
    rest = code.co_consts[1:]  # the first is the docstring
    constants = [code_digest(each) if isinstance(each, CodeType) else _in_order(each) for each in rest]
    return hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:16]


def _names(code: CodeType) -> tuple[str, ...]:
    return code.co_names + code.co_freevars


def _in_order(constant: object) -> object:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _inside(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inside(constant)


def _among(functions: list[CodeType], lost: Iterable[ExpectedTool]) -> list[str]:
    def is_it(tool: ExpectedTool, code: CodeType) -> bool:
        if not tool.function:  # it was only declared, and may be wrapped when a call defines it
            return code.co_name == tool.names[0] and "<locals>" not in code.co_qualname
        return code.co_name in (tool.function, *tool.names) or (bool(code.co_names) and code_digest(code) == tool.code)

    return list(dict.fromkeys(tool.names[0] for tool in lost if any(is_it(tool, code) for code in functions)))
