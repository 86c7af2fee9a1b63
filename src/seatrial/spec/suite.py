"""All that an agent is tried with, and the policy that it is held to."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from seatrial.checks.assertions import Expectations
from seatrial.checks.replies import ReplyAssertions
from seatrial.checks.rules import Rule
from seatrial.core.fields import Name, Spec, Text, Texts
from seatrial.core.names import ALMOST, resembling
from seatrial.core.packed import MayBePacked
from seatrial.spec.agent import ModelSettings
from seatrial.spec.environment import Price
from seatrial.spec.gate import GateSettings
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.regression import GoldenSet, RegressionTest
from seatrial.spec.scenario import BackendEntry, Tables
from seatrial.spec.soak import SoakSettings
from seatrial.spec.traffic import TrafficSample

# The keys of a test that may name a tool. A new assertion counts as one, unless it is about the reply.
TOOL_KEYS = ("mocks", "mock_rules", "approve", *Expectations.model_fields.keys() - ReplyAssertions.model_fields.keys())


class _UsedKeys:
    """Finds the keys that any test, or any of its assertions, sets. Loading and planning ask about the same tests."""

    def __init__(self) -> None:
        self._last: tuple[Sequence[RegressionTest], set[str]] = (), set()

    def of(self, tests: Sequence[RegressionTest]) -> set[str]:
        known, keys = self._last
        if known is not tests or isinstance(tests, list):  # a list may have changed
            keys = set()
            for test in tests:
                keys |= test.model_fields_set
                by_turn = [message.expected_outputs for message in test.conversation_json]
                for expected in (test.expected_outputs, *by_turn):
                    if expected is not None:
                        keys |= expected.model_fields_set
            self._last = tests, keys
        return keys


_USED_KEYS = _UsedKeys()


class JudgeSettings(ModelSettings):
    role: Text | None = Field(None, description="What the agent is, such as: a tax adviser. The judge is told so.")


class Suite(Spec):
    tests: Annotated[Sequence[RegressionTest], MayBePacked(tuple, packs_input=True)] = ()
    golden_sets: dict[Name, GoldenSet] = Field(
        {}, description="Questions with reference answers, by name (REST: by id)."
    )
    rules: dict[Name, Rule] = Field({}, description="Named assertions that apply to every conversation.")
    traffic: Texts = Field((), description="Files, folders or globs of recorded conversations, for the gate to replay.")
    judge: JudgeSettings | None = None
    simulator: ModelSettings | None = Field(None, description="Plays the customers. By default the judge's model.")
    backend: BackendEntry | None = Field(None, description="Fakes the tools: module:callable, or tables.")
    red_team: RedTeamSettings = Field(default_factory=RedTeamSettings)
    soak: SoakSettings | None = None
    gate: GateSettings = Field(default_factory=GateSettings)
    prices: dict[Name, Price] = Field({}, description="By PROVIDER/MODEL. Overrides the price library.")
    # Set on loading: the snapshot of the backend's and the checks' code, then a digest of the files that they use.
    code_revision: SkipJsonSchema[Annotated[str, Field(pattern=r"^fixtures-\w+\+\w+$")] | None] = None
    # Set when a gate is planned, so that a version keeps its traffic when the files are gone.
    traffic_samples: SkipJsonSchema[Annotated[tuple[TrafficSample, ...], Field(max_length=4)]] = ()

    def gate_with_soak(self) -> GateSettings:
        """The gate's settings with the soak that it runs: its own, or else the project's."""
        return self.gate.model_copy(update={"soak": self.gate.soak or self.soak})

    def with_cases(self, **cases: Any) -> "Suite":
        """A suite of just these cases, with all that this one's cases share."""
        shared = {name: getattr(self, name) for name in ("rules", "judge", "simulator", "backend", "code_revision")}
        return Suite.model_construct(**shared | cases)

    def tests_if_any_sets(self, *keys: str) -> Sequence[RegressionTest]:
        """All the tests, or none if no test sets one of these keys. It spares a large suite many passes."""
        return () if _USED_KEYS.of(self.tests).isdisjoint(keys) else self.tests

    def code_entries(self) -> list[str]:
        """The user's own functions that the suite runs: its backend, and its checks."""
        return [self.backend, *self.own_checks()] if isinstance(self.backend, str) else self.own_checks()

    def simulator_or_judge(self) -> ModelSettings | None:
        """The model that plays the customers. The judge lends its model, and not its other settings."""
        return self.simulator or (self.judge and ModelSettings(model=self.judge.model))

    def own_checks(self) -> list[str]:
        """The functions that the tests and rules name under `check`."""
        in_tests = (expected for test in self.tests_if_any_sets("check") for expected in test.all_expectations())
        return list(dict.fromkeys(entry for each in chain(in_tests, self.rules.values()) for entry in each.check))

    def unmet_needs(self) -> Iterator[tuple[int, str, str]]:
        """The position of each test that needs a simulator or a backend which is missing, with the key and why."""
        for index, test in enumerate(self.tests_if_any_sets("simulated_user", "state", "end_state", "same_state_as")):
            if test.simulated_user and not (self.simulator or self.judge):
                yield index, "simulated_user", "needs a simulator. Add `simulator: {model: PROVIDER/MODEL}`"
            if self.backend is None and test.needs_backend():
                key = "expected_outputs" if test.state is None else "state"
                yield index, key, "needs a backend to hold the state. Add `backend`"
            elif isinstance(self.backend, Tables) and test.state and (problem := self.backend.problem_with(test.state)):
                yield index, "state", problem

    def needs_judge(self) -> bool:
        if self.gate.judge_traffic and self.traffic_samples:
            return True
        return bool(self.golden_sets) or any(
            expectations.judge for test in self.tests_if_any_sets("judge") for expectations in test.all_expectations()
        )


def misspelt_tools(suite: Suite, known: Collection[str]) -> Iterator[tuple[int, tuple[str, ...], str]]:
    """Finds misspelt tools. Each comes with its test's position, its place in the test, and what is wrong.

    A misspelt name makes `never_calls` hold for ever. A name unlike any tool's may be a removed tool.
    """
    similar = cache(lambda name: name not in known and resembling(name, known, ALMOST))
    for index, test in enumerate(suite.tests_if_any_sets(*TOOL_KEYS) if known else ()):
        used = [(("mocks", name), name) for name in test.mocks]
        used += [(("mock_rules", name), name) for name in test.mock_rules]
        for expectations in test.all_expectations():
            for key in ("never_calls", "never_runs"):
                used += [(("expected_outputs", key), call.name) for call in getattr(expectations, key)]
        for at, name in used:
            if meant := similar(name):
                yield index, at, f"the agent has no tool {name!r}; did you mean {meant!r}?"
