"""Opens what a plan brings to its cases: the backend, the user's own checks and the simulator."""

import asyncio
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from seatrial.agents.connections import Connections
from seatrial.agents.python.files import import_folders
from seatrial.agents.python.fixture_snapshots import restore_code
from seatrial.agents.python.fixtures import FixtureProcess, PythonBackend
from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case, Equip
from seatrial.engine.simulator import SimulatedUser, Simulator
from seatrial.sandbox.backends import Backend, CheckRunner, TableBackend
from seatrial.spec.environment import Environment
from seatrial.spec.plan import RunPlan
from seatrial.spec.scenario import Tables
from seatrial.spec.tool import MockRule


async def open_fixtures(
    plan: RunPlan, environment: Environment, connections: Connections
) -> tuple[Equip, Simulator | None]:
    """Returns the function that gives a case its fixtures. Raises `SetupError` for any that cannot work."""
    simulator = None
    if not plan.rescored_run_id and (settings := plan.simulator_settings()):
        simulator = Simulator(await connections.model(settings.model, environment), settings)
    suite, old = plan.suite, plan.old_fixtures
    entries = [entry for entry in suite.code_entries() if not old or entry not in old.dropped]
    if not old:  # the old forms of tests then run on the same code
        entries += plan.retired.own_checks() if plan.retired else []
        entries += [entry for rule in plan.baseline_rules.values() for entry in rule.check]
    code = await _open_code(entries, None, plan, environment, connections)
    backend = _backend(suite.backend, code)
    offers_state = any(rule.check for rule in (*suite.rules.values(), *plan.baseline_rules.values()))
    equip = partial(_with_fixtures, old_mocks=plan.old_mocks, simulator=simulator, offers_state=offers_state)
    if old is None:
        return (lambda case: equip(case, backend, code)), simulator

    old_code = await _open_code(old.entries, old.code_revision, plan, environment, connections)
    old_backend, same_tests = _backend(old.backend, old_code), set(old.same_tests)
    old_first, new_first = code | old_code, old_code | code

    def equipped(case: Case) -> Case:
        if case.kind == "test" and not case.retired and case.id not in same_tests:
            return equip(case, backend, new_first)
        # Code that started from the same files may still open others later, which the change may have edited.
        return equip(case, old_backend if case.retired or old.same_backend else backend, old_first)

    return equipped, simulator


def _with_fixtures(
    case: Case,
    backend: Backend | None,
    code: Mapping[str, CheckRunner],
    simulator: Simulator | None,
    offers_state: bool,
    old_mocks: Mapping[str, Sequence[MockRule]],
) -> Case:
    if case.kind != "test" or case.retired:  # only the candidate's own tests get the mocks that it edited
        case = replace(case, environment=replace(case.environment, old_mocks=old_mocks))
    user = replace(case.user, simulator=simulator) if isinstance(case.user, SimulatedUser) else case.user
    if case.kind in ("test", "row", "probe", "control", "session"):  # a recorded turn has its recorded results
        case = replace(case, environment=replace(case.environment, backend=backend, offers_state=offers_state))
    return replace(case, user=user, environment=replace(case.environment, checks=code))


async def _open_code(
    entries: Sequence[str], revision: str | None, plan: RunPlan, environment: Environment, connections: Connections
) -> dict[str, CheckRunner]:
    """Starts a process for these functions, from a snapshot or else from the project's folder."""
    if not entries:
        return {}
    if revision in (None, plan.suite.code_revision):
        host = FixtureProcess(entries, environment.root, import_folders(plan.versions[CANDIDATE].python_path))
    else:
        scratch = Path(connections.stack.enter_context(tempfile.TemporaryDirectory(prefix="seatrial-")))
        host = await asyncio.to_thread(restore_code, str(revision), entries, environment.root, scratch)
    connections.stack.push_async_callback(host.close)
    await host.running()
    return dict.fromkeys(entries, host)


def _backend(written: str | Tables | None, code: Mapping[str, CheckRunner]) -> Backend | None:
    if not isinstance(written, str):
        return TableBackend(written) if written else None
    host = code[written]
    assert isinstance(host, FixtureProcess)
    return PythonBackend(written, host)
