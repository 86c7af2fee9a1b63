"""Regression tests and golden-set rows, as cases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from seatrial.agents.base import Target
from seatrial.agents.tool_trust import ACCEPT_TOOL
from seatrial.checks.assertions import ByTurn, EndedWell, Expectations
from seatrial.checks.base import Check
from seatrial.checks.outcome import NewWrites
from seatrial.core.errors import InputError
from seatrial.engine.case import Case, CaseKind, Equip
from seatrial.engine.users import ScriptedUser, User, expectations_by_turn
from seatrial.sandbox.environment import NO_MOCKS, ToolSetup
from seatrial.spec.regression import GoldenRow, GoldenSet, RegressionTest, ScriptMessage
from seatrial.spec.suite import Suite
from seatrial.spec.tool import MockRule

TEST = "test:"
ROW = "row:"
RETIRED = "retired-"  # before either, for the form that it had on the baseline

_ENDED_WELL = EndedWell()


def case_of(test: RegressionTest, kind: CaseKind = "test", group: str = "", retired: bool = False) -> Case:
    script = test.conversation_json
    checks: list[Check] = [EndedWell(needs_planted=True) if test.plant else _ENDED_WELL]
    if any(entry.expected_outputs for entry in script):
        checks.append(ByTurn(expectations_by_turn(script)))
    if test.expected_outputs:
        checks.append(test.expected_outputs)
    user: User = ScriptedUser(script)
    if test.simulated_user:
        from seatrial.engine.simulator import Finished, SimulatedUser

        user = SimulatedUser(test.simulated_user, None, ScriptedUser(script))
        checks.append(Finished())
    key = RETIRED * retired + (ROW if kind == "row" else TEST) + test.name
    return Case(
        key,
        test.name,
        kind,
        group,
        retired,
        user=user,
        environment=_environment(test),
        checks=tuple(checks),
        planted=test.plant,
        source=test,
        build=_for_agent if test.simulated_user or _reads_state(test) else None,
    )


class CasesOfTests(Mapping[str, Case]):
    """The cases of these tests, by key. Each is built when it is asked for, so a large run holds few at once."""

    def __init__(self, tests: Sequence[RegressionTest], equip: Equip) -> None:
        self._tests, self._equip = tests, equip
        self._positions = {TEST + test.name: position for position, test in enumerate(tests)}
        if len(self._positions) < len(tests):
            raise InputError("Two tests have the same name. Give each test a name of its own.")

    def __getitem__(self, key: str) -> Case:
        return self._equip(case_of(self._tests[self._positions[key]]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def _for_agent(case: Case, target: Target) -> Case:
    from seatrial.engine.simulator import SimulatedUser

    test = case.source
    assert isinstance(test, RegressionTest)
    if isinstance(case.user, SimulatedUser):
        case = replace(case, user=case.user.for_agent(target))
    if (trust := target.trust).in_gate and _reads_state(test):
        advice = "Fake it in the backend, or accept " + ACCEPT_TOOL
        new = {tool.name: advice + tool.name for tool in trust.added() if tool.name not in trust.accepted}
        case = replace(case, checks=(*case.checks, NewWrites(new)))
    return case


def _reads_state(test: RegressionTest) -> bool:
    return test.expected_outputs is not None and test.expected_outputs.reads_state


def _environment(test: RegressionTest) -> ToolSetup:
    mocks = dict(test.mock_rules)
    for name, result in test.mocks.items():
        mocks[name] = (*mocks.get(name, ()), MockRule.model_construct(result=result))
    keeps_state = test.needs_backend() or bool(test.expected_outputs is not None and test.expected_outputs.check)
    if not (mocks or test.approve or keeps_state):
        return NO_MOCKS
    return ToolSetup(mocks, approved=test.approve, state=test.state, keeps_state=keeps_state)


def row_as_test(name: str, row: GoldenRow) -> RegressionTest:
    """Turns a golden-set row into a test of one turn, which the judge holds to the expected output."""
    rubric = (
        "The reply gives the same answer as this reference. Wording may differ, and it may say more, "
        f"but it leaves out nothing essential and contradicts nothing.\nReference: {row.expected_output}"
    )
    return RegressionTest.model_construct(
        name=name,
        conversation_json=(ScriptMessage.model_construct(content=row.input),),
        expected_outputs=Expectations.model_construct(judge=rubric),
    )


def golden_rows(suite: Suite) -> Iterator[tuple[str, GoldenSet, GoldenRow]]:
    """Each row with its name, `SET#NUMBER`."""
    for set_id, golden_set in suite.golden_sets.items():
        for number, row in enumerate(golden_set.rows, 1):
            yield f"{set_id}#{number}", golden_set, row


def scripted_cases(suite: Suite, *, retired: bool = False) -> Iterator[Case]:
    """The suite's tests, and then its golden rows."""
    for test in suite.tests:
        yield case_of(test, retired=retired)
    for name, golden_set, row in golden_rows(suite):
        yield case_of(row_as_test(name, row), "row", golden_set.name, retired)
