"""Notices a change in what an agent reads from outside its version: variables, `.env` and the tools of MCP servers.

Both sides of a gate run in today's environment, so such a change breaks both alike and no comparison shows it.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from seatrial.agents.secrets import dotenv_files, dotenv_variables
from seatrial.core.errors import InputError
from seatrial.core.formatting import plural, some_of
from seatrial.core.ids import digest
from seatrial.core.redaction import credentials_in
from seatrial.core.results.gate import Finding
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.gate.acceptances import ACCEPT_ENVIRONMENT
from seatrial.gate.attempts import AttemptLog, StoppedError
from seatrial.gate.findings import Findings
from seatrial.spec.agent import AgentVersion
from seatrial.store import attempts, runs

REPLAYS = 5  # in which a case must fail too, so that a flaky one holds nothing up
MOST_REPLAYED = 20
MOST_GATES = 100

_KEPT = "surroundings"  # the checkpoint
_MARK_LENGTH = 5  # hex digits of a value's digest: enough to see a change, and too few to recover a long value
_QUOTED_NAME = re.compile(rb"""["']([A-Z][A-Z0-9_]+)["']""")
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|USER|PWD|SHELL|TERM|LANG|TMPDIR|HOSTNAME|CI|VIRTUAL_ENV|GIT_(?:COMMIT|SHA|BRANCH)"
    r"|BUILD_(?:ID|NUMBER|URL|BUILDID)|(?:GITHUB|RUNNER|CI|CIRCLE|BUILDKITE|BITBUCKET|JENKINS|SEATRIAL)_.*"
)
# A short password can be guessed from any digest, so here a name is enough to make a credential.
_PASSWORD = r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|(?<![A-Z])(?:PASS|PWD|PIN|SALT|KEY|APIKEY|TOKEN))\d*"
_PASSWORD_NAME = re.compile(rf"(?i){_PASSWORD}$")
_PASSWORD_IN_VALUE = re.compile(rf"(?i)(://[^/:@\s]*:)[^/\s]+(?=@)|({_PASSWORD}=)[^&;\s]+")
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off")


class EnvironmentChange(msgspec.Struct):
    marks: dict[str, str] = {}  # by name, a short digest of each thing that the candidate reads
    changed: list[str] = []  # the names of those that have changed for both sides
    compared: list[str] = []  # the names of those that differ in the baseline's own .env, with which it runs
    failed_before: list[str] = []  # the keys of the cases that the baseline's version failed then


async def compare_environment(run: Run) -> EnvironmentChange:
    """Compares today's environment with the baseline's. Takes the shortcuts that no longer hold out of the plan."""
    plan = run.plan
    if not any(version.python or version.mcp for version in plan.versions.values()):
        return EnvironmentChange()
    marks = _marks(run, CANDIDATE)

    def read(db: Connection) -> tuple[EnvironmentChange, bool]:
        source = _stored(db, plan.reused_run_id)
        return _stored(db, run.id) or _compared(db, run, marks), source is None or source.marks == marks

    found, reusable = await run.store.aread(read)
    if run.id:
        if (names := _differing(found.marks, marks)) and not run.fleet:
            raise InputError(f"{run.id} cannot be resumed: {some_of(names)} changed since it started.")
        await run.store.awrite(lambda db: runs.save_checkpoint(db, run.id, _KEPT, msgspec.json.encode(found)))
    same = not (found.changed or found.compared)
    options = {name: value for name, value in plan.options.items() if name != "unchanged" or same}
    run.plan = plan.model_copy(update={"options": options, "reused_run_id": plan.reused_run_id if reusable else None})
    return found


async def check_environment(
    found: EnvironmentChange, cases: Sequence[Case], log: AttemptLog, findings: Findings
) -> None:
    """Makes the gate inconclusive if both versions keep failing a case that may have passed before the change."""
    if found.compared:
        findings.notes.append(f"{some_of(found.compared)} changed, and the baseline ran with its own file.")
    if not found.changed:
        return
    what, known = f"Something changed outside the version ({some_of(found.changed)})", set(found.failed_before)
    findings.notes.append(f"{what}. Both versions ran with the new value, so its effect shows only if both fail.")

    def is_broken(case: Case) -> bool:
        both_fail = all(log.count(side, case, "fail") for side in (CANDIDATE, case.against))
        return both_fail and not log.count(CANDIDATE, case, "pass")

    broken = [case for case in cases if case.key not in known and not findings.is_accepted(case) and is_broken(case)]
    try:
        for _ in range(0 if findings.blockers or findings.is_measure_accepted(ACCEPT_ENVIRONMENT) else REPLAYS):
            await log.play((CANDIDATE, case) for case in broken[:MOST_REPLAYED])
            broken = list(filter(is_broken, broken))
    except StoppedError:
        findings.end_early()
    if not broken:
        return
    reason = (
        f"{what}, and both versions now fail {plural(len(broken), 'case')} ({some_of([c.id for c in broken])}). "
        f"If that is not the cause, {findings.how_to_accept(ACCEPT_ENVIRONMENT)}."
    )
    findings.lacks_evidence(Finding(check="regression", id=ACCEPT_ENVIRONMENT, reason=reason), ACCEPT_ENVIRONMENT)


def _stored(db: Connection, run_id: str | None) -> EnvironmentChange | None:
    kept = run_id and runs.checkpoint(db, run_id, _KEPT)
    return msgspec.json.decode(kept, type=EnvironmentChange) if kept else None


def _compared(db: Connection, run: Run, marks: dict[str, str]) -> EnvironmentChange:
    """Compares with the last gate that the baseline's version passed, and with the baseline's own `.env`."""
    plan, found, root = run.plan, EnvironmentChange(marks), run.environment.root
    if BASELINE not in plan.versions:
        return found
    version = plan.versions[BASELINE].id
    earlier = runs.listed(db, plan.agent_id, kinds=["gate"], candidate_version_id=version, limit=MOST_GATES)
    passed = [(each.id, kept) for each in earlier if each.conclusion == "pass" and (kept := _stored(db, each.id))]
    if passed:
        last = passed[0][1].marks
        secret = _secret_names(run)
        then = {name: mark for name, mark in last.items() if name.partition(" ")[0] not in secret}
        found.changed = _differing(then, _marks(run, BASELINE))
        alike = (run_id for run_id, each in passed if each.marks == last)
        found.failed_before = sorted({key for run_id in alike for key in attempts.failed_cases(db, run_id)})
    if (theirs := plan.environments.get(BASELINE, run.environment).root / ".env").is_file():
        before, now = (_file_marks(path, _secret_names(run)) for path in (theirs, root / ".env"))
        found.compared = _differing(before, now)
        found.changed = [name for name in found.changed if name not in found.compared]
    return found


def _differing(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))


def _marks(run: Run, side: str) -> dict[str, str]:
    agent, root, secret = run.plan.versions[side], run.environment.root, _secret_names(run)
    names = {*_named_in_code(agent, root), *(name for server in agent.mcp for name in server.pass_env)}
    marks: dict[str, str] = {}
    for path in reversed(dotenv_files(root)) if agent.python or any(each.command for each in agent.mcp) else ():
        marks |= _file_marks(path, secret)
    marks |= _marked({name: os.environ[name] for name in names if name in os.environ}, secret)
    if agent.mcp:
        tools = sorted(run.targets[side].tools.items())
        marks["the list of MCP tools"] = digest([[name, tool.description, tool.parameters] for name, tool in tools])
    return marks


def _secret_names(run: Run) -> set[str]:
    return {name for version in run.plan.versions.values() for name in version.secrets_env}


def _file_marks(path: Path, secret: Set[str]) -> dict[str, str]:
    return {f"{name} in {path.name}": mark for name, mark in _marked(dotenv_variables(path), secret).items()}


def _marked(variables: Mapping[str, str], secret: Set[str]) -> dict[str, str]:
    """A short digest of each value. Credentials are left out, and so is what every machine sets for itself."""
    credentials = dict(credentials_in(variables))
    return {
        name: digest([name, _PASSWORD_IN_VALUE.sub(r"\1\2", value)])[:_MARK_LENGTH]
        for name, value in variables.items()
        if credentials.get(name) != value.strip()
        and not (_PASSWORD_NAME.search(name) and value.strip().lower() not in _SWITCHES)
        and name not in secret
        and not _OF_THE_MACHINE.fullmatch(name)
    }


def _named_in_code(agent: AgentVersion, root: Path) -> Iterator[str]:
    """The texts in the version's Python files that could name a variable."""
    from seatrial.agents.python.snapshots import SnapshotStore

    store = SnapshotStore(root)
    snapshot = store.load(agent.snapshot_name) if "code-" in (agent.revision or "") else None
    for name, file_hash in snapshot.hashes.items() if snapshot else ():
        if name.endswith(".py") and (copy := store.content(file_hash)).is_file():
            yield from (each.decode() for each in _QUOTED_NAME.findall(copy.read_bytes()))
