"""Matches the tools that an agent has with the names in the project file: in `agent.tools`, and in tests."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from seatrial.agents.base import Target
from seatrial.agents.tool_trust import ACCEPT_TOOL
from seatrial.checks.assertions import Expectations
from seatrial.core.errors import InputError, SetupError
from seatrial.core.names import ALMOST, CLOSELY, ROUGHLY, nearest, resembling
from seatrial.core.verdict import CANDIDATE
from seatrial.spec.plan import RunPlan
from seatrial.spec.scenario import Tables
from seatrial.spec.suite import TOOL_KEYS, Suite
from seatrial.spec.tool import HANDOFF, Tool

_BANS = ("never_calls", "never_runs", "only_after", "confirms_before")  # they hold where the tool is never called


def as_declared(found: dict[str, Any], declared: Tool | None) -> Tool:
    """A tool that was found in code or on a server, with what its entry in the project file adds."""
    try:
        return Tool.model_validate(
            found
            | {"handoff": found["name"] == HANDOFF}
            | (declared.as_data() if declared else {})
            | {"name": found["name"]}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f"The tool {found['name']!r} cannot be used: {first['loc'][0]}: {first['msg']}") from None


def refuse_misspelt(declared: Iterable[Tool], found: Collection[str]) -> None:
    """Raises for an entry that almost names a tool. Its mock or policy would never apply."""
    names = {tool.name for tool in declared if not tool.url}
    undeclared = [name for name in found if name not in names]
    for name in sorted(names - {*found}):
        if meant := resembling(name, undeclared, ALMOST):
            raise SetupError(f"agent.tools: the agent has no tool {name!r}; did you mean {meant!r}?")


def refuse_unknown_tools(plan: RunPlan, targets: Mapping[str, Target]) -> None:
    """Raises for each assertion or mock that names a tool which no side has. A ban on it would hold for ever."""
    if not targets:
        return
    possible = [target.possible_tools() for target in targets.values()]
    known = {name for target in targets.values() for tool in target.tools.values() for name in tool.names}
    allowed = known.union(*filter(None, possible))
    problems = []
    bare = {*plan.versions[CANDIDATE].harmless_tools} - known
    for owner, key, name in _tools_named(plan.suite):
        if name in bare and key in ("mocks", "mock_rules", "approve"):
            raise InputError(f"{owner}: {key} cannot apply to {name}, which is not wrapped with @seatrial.tool.")
        if name not in allowed and (None not in possible or resembling(name, known, ALMOST)):
            hint = f"; did you mean {nearest(name, known)!r}?" if known else "."
            problems.append(f"{owner}: the agent has no tool {name!r}{hint}")
    if problems:
        advice = "Give a renamed tool `renamed_from`, and list one that Seatrial cannot know of under agent.tools."
        raise InputError([*dict.fromkeys(problems), advice])
    if problems := list(dict.fromkeys(_bans_on_removed_tools(plan, targets[CANDIDATE]))):
        raise InputError(problems)
    if problems := list(_unmatchable_bans_in(plan.suite, targets[CANDIDATE])):
        raise InputError(problems)
    backend = plan.suite.backend
    if isinstance(backend, Tables) and (problems := list(_misspelt_in(backend, targets[CANDIDATE], allowed))):
        raise InputError(problems)


def _unmatchable_bans_in(suite: Suite, candidate: Target) -> Iterator[str]:
    if not (tools := list(candidate.tools.values())):
        return
    earlier = [each.tool for each in (candidate.trust.baseline or {}).values()]
    for test in suite.tests_if_any_sets(*TOOL_KEYS):
        yield from (f"{test.name!r}: {each}" for each in unmatchable_bans(test.all_expectations(), tools, earlier))
    for name, rule in suite.rules.items():
        yield from (f"rules.{name}: {each}" for each in unmatchable_bans([rule], tools, earlier))


def unmatchable_bans(
    assertions: Iterable[Expectations], tools: Collection[Tool], earlier: Collection[Tool] = ()
) -> Iterator[str]:
    """Bans on an argument that is misspelt, or that only the `earlier` form of the tool has. They would hold for ever.

    Any other unknown argument is let through, since a test may forbid one that a model makes up.
    """
    for key, pattern in (each for expected in assertions for each in expected.call_patterns()):
        is_ban = key in _BANS or getattr(pattern, "times", None) == 0
        if not (is_ban and pattern.arguments and (known := _arguments_of(pattern.name, tools))):
            continue
        for name in pattern.arguments:
            if name not in known and (name in _arguments_of(pattern.name, earlier) or resembling(name, known, CLOSELY)):
                yield f"{key}: {pattern.name} has no argument {name!r}; did you mean {nearest(name, known)!r}?"


def _arguments_of(name: str, tools: Iterable[Tool]) -> set[str]:
    listed = (tool.parameters.get("properties") for tool in tools if name in tool.names)
    return {argument for each in listed if isinstance(each, dict) for argument in each}


def _misspelt_in(tables: Tables, candidate: Target, allowed: Collection[str]) -> Iterator[str]:
    """Entries that would never apply, or would refuse every call. One for another version's tool is left alone."""
    unfaked = [tool.name for tool in candidate.tools.values() if tables.tools.keys().isdisjoint(tool.names)]
    for name in tables.tools:
        if name not in allowed and (meant := resembling(name, unfaked, ROUGHLY)):
            yield f"backend.tools: the agent has no tool {name!r}; did you mean {meant!r}?"
    for tool in candidate.tools.values():
        entry = next((tables.tools[name] for name in tool.names if name in tables.tools), None)
        arguments = tool.parameters.get("properties")
        if (
            entry
            and entry.id
            and not entry.find
            and isinstance(arguments, dict)
            and arguments
            and entry.id not in arguments
        ):
            hint = f"did you mean {nearest(entry.id, arguments)!r}?"
            yield f"backend.tools: {tool.name} has no argument {entry.id!r}; {hint}"


def _bans_on_removed_tools(plan: RunPlan, candidate: Target) -> Iterator[str]:
    """Bans on a tool that has gone, where a new tool may be the same one under another name."""
    trust = candidate.trust
    gone = {name: each.tool for each in trust.removed() for name in each.tool.names} if trust.in_gate else {}
    new = [tool for tool in trust.added() if tool.name not in trust.accepted] if gone else []
    for suite in filter(None, (plan.suite, plan.retired) if new else ()):
        for owner, key, name in _tools_named(suite):
            if name in gone and key in _BANS:
                writes = [tool.name for tool in new if not candidate.tools[tool.name].read_only]
                for other in (writes or [tool.name for tool in new if gone[name].read_only])[:1]:
                    yield (
                        f"{owner}: {key} names {name}, which the candidate lacks, and {other} is new. If they are "
                        f"the same tool, give it `renamed_from: {name}`. If not, gate with "
                        f'`--accept {ACCEPT_TOOL}{other} --reason "why"`.'
                    )


def _tools_named(suite: Suite) -> Iterator[tuple[str, str, str]]:
    """Each tool that a test or rule names, after that test or rule and the key."""
    for test in suite.tests_if_any_sets(*TOOL_KEYS):
        owner = repr(test.name)
        yield from ((owner, key, name) for key in ("mocks", "mock_rules", "approve") for name in getattr(test, key))
        yield from ((owner, *named) for expected in test.all_expectations() for named in expected.tools_named())
    for name, rule in suite.rules.items():
        yield from ((f"rules.{name}", *named) for named in rule.tools_named())
