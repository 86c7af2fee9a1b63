"""Gathers the recorded conversations that a gate replays: from the project's files, and from a server's live chats."""

import filecmp
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from seatrial.core.errors import InputError
from seatrial.core.formatting import plural, some_of
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import Message, Transcript
from seatrial.importers.logs import read_recordings
from seatrial.importers.recording import NOT_IMPORTED, Notes, Recording, short_place
from seatrial.service.baseline import Baseline
from seatrial.service.workspace import Workspace
from seatrial.spec.loading.assembly import matching_files
from seatrial.spec.project import Project
from seatrial.spec.suite import Suite
from seatrial.spec.traffic import TrafficSample
from seatrial.store import live
from seatrial.suites.traffic.cases import toolset_of
from seatrial.suites.traffic.sampling import sample_traffic

MOST_LIVE_TURNS = 5000  # the newest

P = TypeVar("P", Workspace, Project)


class GateTraffic(NamedTuple):
    samples: list[TrafficSample]
    notes: list[str]
    gone: list[str]  # the baseline's patterns that match no file any more


def with_own_traffic(workspace: P) -> P:
    """The workspace or project with its `traffic` sampled. A server never opens a path that a client named."""
    suite = workspace.suite
    if workspace.path is None or not suite.traffic or suite.traffic_samples:
        return workspace
    sample = _sample_files(workspace, _own_files(workspace))
    return replace(workspace, suite=suite.model_copy(update={"traffic_samples": (sample,)}))


def gate_traffic(workspace: Workspace, baseline: Baseline | None, in_force: Suite) -> GateTraffic:
    """All that a gate replays. The baseline's traffic stays in, so a change cannot weaken its gate by swapping it."""
    if baseline is None:
        return GateTraffic([], [], [])
    own = with_own_traffic(workspace).suite.traffic_samples
    if workspace.suite.traffic and not own:
        raise InputError(
            "traffic: a server reads no files. Use `seatrial gate --server`, which sends a sample of them."
        )
    traffic = GateTraffic([*own], [note for sample in own for note in sample.notes], [])
    known = {turn for sample in own for turn in sample.turn_ids()}
    for sample in _baseline_traffic(workspace, baseline, traffic.gone):
        if lost := sample.turn_ids() - known:
            traffic.samples.append(sample)
            lacking = plural(len(lost), "sampled turn")
            traffic.notes.append(
                f"The baseline's traffic is replayed too, because the candidate's traffic lacks {lacking} of it."
            )
    if in_force.gate.live_traffic and (sample := _sample(workspace, _live_recordings(workspace))).conversations:
        traffic.samples.append(sample)
    if traffic.samples and in_force.gate.judge_traffic and in_force.judge is None:
        raise InputError("gate.judge_traffic needs a judge. Add `judge: {model: PROVIDER/MODEL}`.")
    return traffic


def with_baseline_traffic(workspace: Workspace, baseline: Baseline) -> Baseline:
    """The baseline with its `traffic` sampled, for a server, which has none of the files."""
    if baseline.suite is None:
        return baseline
    gone: list[str] = []
    samples = tuple(_baseline_traffic(workspace, baseline, gone))
    return replace(
        baseline, suite=baseline.suite.model_copy(update={"traffic_samples": samples, "traffic": tuple(gone)})
    )


def _own_files(workspace: Workspace | Project) -> list[Path]:
    assert workspace.path is not None
    files: list[Path] = []
    for pattern in workspace.suite.traffic:
        if not (found := matching_files(workspace.path, pattern)):
            raise InputError(f"{workspace.path.name}: traffic: no file matches {pattern!r}")
        files += found
    return list(dict.fromkeys(files))


def _baseline_traffic(workspace: Workspace, baseline: Baseline, gone: list[str]) -> Sequence[TrafficSample]:
    suite = baseline.suite or Suite()
    if workspace.path is None:
        gone += suite.traffic  # those that the client could not sample
    if suite.traffic_samples or workspace.path is None:
        return suite.traffic_samples
    # Logs are rarely committed, so a checkout of the baseline borrows them from the work tree.
    homes = (baseline.environment.root / workspace.path.name, workspace.path)
    files: dict[Path, None] = {}
    for pattern in suite.traffic:
        found = next(filter(None, (matching_files(home, pattern) for home in homes)), ())
        files |= dict.fromkeys(found)
        gone += [pattern] * (not found)
    own = _own_files(workspace)
    if not files or (len(files) == len(own) and all(map(_is_same_file, files, own))):
        return ()
    return (_sample_files(workspace, list(files)),)


def _is_same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def _sample_files(workspace: Workspace | Project, files: Sequence[Path]) -> TrafficSample:
    problems = Notes()
    sample = _sample(workspace, read_recordings(files, problems))
    notes = [
        f"Seatrial left {plural(len(places), 'record')} out of the traffic, first at "
        f"{short_place(next(iter(places)))}{message.removeprefix(NOT_IMPORTED).rstrip('.')}."
        for message, places in problems.places.items()
        if message.startswith(NOT_IMPORTED)
    ][:3]
    if not sample.conversations:
        names = some_of([file.name for file in files], 3)
        raise InputError(
            [f"traffic: there is no answered user message in {names}, so there is nothing to replay", *notes]
        )
    return sample.model_copy(update={"notes": tuple(notes)})


def _sample(workspace: Workspace | Project, recordings: Iterable[Recording]) -> TrafficSample:
    agent, redactor = workspace.agent, Redactor()
    for variable in agent.secrets_env:
        if secret := os.environ.get(variable, "").strip():
            redactor.add(secret)
    role_of = cache(toolset_of({tool.name: tool for tool in agent.tools}).role)
    sample = sample_traffic(recordings, role_of, agent.system_prompt, redactor)
    conversations = tuple(each.model_copy(update={"place": short_place(each.place)}) for each in sample.conversations)
    return sample.model_copy(update={"conversations": conversations})


def _live_recordings(workspace: Workspace) -> Iterator[Recording]:
    """Joins the stored live turns into whole chats. Each request held one turn, and the history before it."""
    chats: dict[tuple[str, ...], Recording] = {}  # by what the client will send as history next
    with workspace.store.read() as db:
        for transcript in live.latest_transcripts(db, workspace.agent_id, MOST_LIVE_TURNS):
            given, answer = _split(transcript)
            earlier = chats.pop(_as_sent(given[:-1]), None)
            messages = [*(earlier.messages if earlier else given[:-1]), *given[-1:], *answer]
            chats.setdefault(_as_sent(messages), Recording(transcript.id, messages))
    yield from chats.values()


def _split(transcript: Transcript) -> tuple[list[Message], list[Message]]:
    messages, start = [replace(each, given=False) for each in transcript.messages], transcript.turns[-1].start
    return messages[:start], messages[start:]


def _as_sent(messages: Sequence[Message]) -> tuple[str, ...]:
    """What tells a chat from others: the user's messages, and the end of the last reply."""
    last = next((each.content for each in reversed(messages) if each.role == "assistant" and each.content), "")
    return *(each.content for each in messages if each.role == "user"), last.strip()[-20:]
