"""Keeps the code of a suite's backend and checks, and lays it out again for a baseline."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from seatrial.agents.python import channel
from seatrial.agents.python.files import Listing, import_folders, name_in, path_in, suite_files
from seatrial.agents.python.fixtures import FixtureProcess, PythonBackend
from seatrial.agents.python.snapshots import Snapshot, SnapshotStore
from seatrial.core.errors import SetupError
from seatrial.core.ids import digest
from seatrial.sandbox.backends import BackendError
from seatrial.spec.agent import AgentVersion
from seatrial.spec.suite import Suite
from seatrial.system import run_async_in_thread

# Checks live among the tests, and may read a policy in the docs.
_KEPT_ALTHOUGH_IGNORED = ("!/docs/", "!tests/", "!test/", "!test_*.py", "!*_test.py", "!conftest.py")


def snapshot_code(suite: Suite, project_file: Path, agent: AgentVersion, home: Path) -> str:
    """Keeps the project's files in the store under `home`, and returns the suite's `code_revision`.

    That names the snapshot, and then the files that the backend and the checks were seen to use as they started.
    """
    root, store = project_file.parent.resolve(), SnapshotStore(home, agent.secrets_env)
    listing = Listing(root, _KEPT_ALTHOUGH_IGNORED, {*suite_files(project_file), *store.noted("outputs")})
    listing.add(root)
    snapshot = Snapshot(store.copy_in(listing, {}), import_folders(agent.python_path), "", whole=True)
    memo = f"used-{digest([snapshot.revision(), suite.code_entries(), snapshot.import_folders])}"
    if (used := store.recall(memo, list[str])) is None:
        used = run_async_in_thread(_files_used(suite, root, snapshot.import_folders))
        store.remember(memo, used)
    for name in used:
        listing.add(path_in(root, name), force=True)
    snapshot.hashes = dict(sorted(store.copy_in(listing, {}).items()))
    revision = f"fixtures-{digest([snapshot.hashes, snapshot.import_folders])[:16]}"
    store.remember(revision, snapshot)
    return f"{revision}+{digest({name: snapshot.hashes.get(name) for name in used})[:16]}"


async def _files_used(suite: Suite, root: Path, folders: Sequence[str]) -> list[str]:
    """Imports the code, and starts the backend once. Of the files outside the project, only modules count."""
    opened: list[channel.Opened] = []
    host = FixtureProcess(suite.code_entries(), root, folders, opened.append)
    try:
        await host.running()
        if isinstance(suite.backend, str):
            state = next((test.state for test in suite.tests if test.state is not None), None)
            with suppress(BackendError), closing(PythonBackend(suite.backend, host).new(state)) as backend:
                await backend.state()  # the run reports a failure, for each conversation that it touches
    finally:
        await host.close()
    written = {each.path for each in opened if each.writes}
    own = (each for each in opened if each.exists and (each.module or Path(each.path).is_relative_to(root)))
    return sorted({name_in(root, each.path) for each in own if each.path not in written})


def restore_code(revision: str, entries: Sequence[str], home: Path, scratch: Path) -> FixtureProcess:
    """Lays out the code of an earlier suite under `scratch`. Credentials are linked in from today's project."""
    store = SnapshotStore(home)
    snapshot = store.load(revision.partition("+")[0])
    if snapshot is None or (root := store.lay_out(snapshot, scratch)) is None:
        raise SetupError(
            "The baseline's backend and checks cannot be run, since their code is not in .seatrial/code. "
            "Name the baseline as a project file or git:REF."
        )
    today = Listing(store.root, _KEPT_ALTHOUGH_IGNORED)
    today.add(store.root)
    for name in today.credentials | today.ignored:
        with suppress(OSError):  # the snapshot has a file of its own there
            path_in(root, name).symlink_to(path_in(store.root, name))
    return FixtureProcess(entries, root, snapshot.import_folders)
