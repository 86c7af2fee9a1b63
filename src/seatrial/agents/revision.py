"""Completes a version with what decides its behaviour beyond the project file, and compares versions by it."""

import re
from dataclasses import replace
from pathlib import Path

from seatrial.core.results.base import Change
from seatrial.providers.deployments import recorded_provider
from seatrial.spec.agent import WEIGHTS_REVISION, AgentVersion
from seatrial.spec.changes import changes_between, text_diff
from seatrial.spec.loading.git import Checkout
from seatrial.spec.project import Project

CODE_REVISION = re.compile(r"\+?code-[0-9a-f]{16}$")  # after the user's own label, if there is one

_MOST_FILES_COMPARED = 100
_LARGEST_FILE_COMPARED = 1 << 20
_MOST_LINES_SHOWN = 1000


def with_revision(
    project: Project,
    candidate: tuple[AgentVersion, Path] | None = None,
    checkout: Checkout | None = None,
    *,
    may_import: bool = True,
) -> Project:
    """The project, whose version now has its provider's settings or the revision of its files.

    A baseline gives the `candidate`. Without `may_import`, none of the agent's code is run.
    """
    agent, root = project.agent, project.environment.root.resolve()
    if not agent.python:
        provider = recorded_provider(agent.model, project.environment) if agent.model else None
        revision = _revision_of_local_files(agent, root, candidate[1] if candidate else root)
        return replace(project, agent=agent.model_copy(update={"provider": provider, "revision": revision}))
    from seatrial.agents.python.capture import Capture
    from seatrial.agents.python.snapshots import SnapshotStore

    other, home = candidate or (None, root)
    store = SnapshotStore(home, (*agent.secrets_env, *(other.secrets_env if other else ())))
    revision = Capture(agent, root, project.path, store, other, checkout).snapshot(may_import=may_import).revision()
    label = CODE_REVISION.sub("", agent.revision or "")
    return replace(project, agent=agent.model_copy(update={"revision": f"{label}+{revision}" if label else revision}))


def _revision_of_local_files(agent: AgentVersion, root: Path, home: Path) -> str | None:
    if not (agent.mcp or str(agent.model).startswith("local/")):
        return agent.revision
    from seatrial.agents.local_files import snapshot_servers, weights_digest
    from seatrial.agents.python.snapshots import SnapshotStore

    label = WEIGHTS_REVISION.sub("", CODE_REVISION.sub("", agent.revision or ""))
    weights, code = weights_digest(agent, root), snapshot_servers(agent, root, SnapshotStore(home))
    return "+".join(filter(None, [label, weights and f"weights-{weights}", code.revision() if code else None])) or None


def changes_with_files(before: AgentVersion, after: AgentVersion, root: Path) -> list[Change]:
    """How two versions differ. Where both have code, the diff of each file takes the place of the two revisions."""
    changes = changes_between(before, after)
    if before.revision == after.revision or not all(CODE_REVISION.search(e.revision or "") for e in (before, after)):
        return changes
    from seatrial.agents.python.snapshots import SnapshotStore

    store = SnapshotStore(root)
    old, new = (store.load(each.snapshot_name) for each in (before, after))
    if old is None or new is None:
        return changes
    # A snapshot that is not whole says nothing of the files that it lacks.
    names = sorted(name for name in old.hashes | new.hashes if all(e.whole or name in e.hashes for e in (old, new)))
    changed = [name for name in names if old.hashes.get(name) != new.hashes.get(name)]
    files = []
    for name in changed[:_MOST_FILES_COMPARED]:
        copies = [store.content(each.hashes[name]) if name in each.hashes else None for each in (old, new)]
        files.append(Change(field=name, diff=file_diff(*copies)))
    if rest := changed[_MOST_FILES_COMPARED:]:
        files.append(Change(field=f"{len(rest):,} more files", diff=[f" {name}" for name in rest[:_MOST_LINES_SHOWN]]))
    same_label = CODE_REVISION.sub("", before.revision or "") == CODE_REVISION.sub("", after.revision or "")
    return [*(each for each in changes if each.field != "revision" or not (files and same_label)), *files]


def file_diff(before: Path | None, after: Path | None) -> list[str]:
    """The diff of two kept copies, or their sizes if they are no text."""
    sides = (before, after)
    try:
        sizes = [copy.stat().st_size if copy else 0 for copy in sides]
        texts = [copy.read_text("utf-8") if copy else "" for copy in sides if max(sizes) <= _LARGEST_FILE_COMPARED]
    except OSError:
        return ["@ its copy is gone"]
    except UnicodeDecodeError:
        texts = []
    if texts and "\0" not in "".join(texts) and (diff := text_diff(*texts)):
        more = len(diff) - _MOST_LINES_SHOWN
        return diff if more <= 0 else [*diff[:_MOST_LINES_SHOWN], f"@ and {more:,} more lines"]
    return [f"{sign}{size:,} bytes" for sign, size, copy in zip("-+", sizes, sides, strict=True) if copy]
