"""Tool names in tests that are nearly, but not quite, those of the agent's tools."""

from collections.abc import Collection, Iterator
from functools import cache

from seatrial.core.names import ALMOST, resembling
from seatrial.spec.suite import Suite


def misspelt_tools(suite: Suite, known: Collection[str]) -> Iterator[tuple[int, tuple[str, ...], str]]:
    """Each with its test's position, its place in the test, and what is wrong.

    A misspelt name makes `never_calls` hold for ever. A name unlike any tool's may be a removed tool.
    """
    similar = cache(lambda name: name not in known and resembling(name, known, ALMOST))
    for index, test in enumerate(suite.tests if known else ()):
        used = [(("mocks", name), name) for name in test.mocks]
        used += [(("mock_rules", name), name) for name in test.mock_rules]
        for expectations in test.all_expectations():
            for key in ("never_calls", "never_runs"):
                used += [(("expected_outputs", key), call.name) for call in getattr(expectations, key)]
        for at, name in used:
            if meant := similar(name):
                yield index, at, f"the agent has no tool {name!r}; did you mean {meant!r}?"
