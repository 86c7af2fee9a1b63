"""Check recorded conversations, with no call to the agent."""

import heapq
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from seatrial.checks.assertions import Expectations
from seatrial.checks.base import NO_ENVIRONMENT, CaseEnvironment
from seatrial.checks.rules import recorded_transcript
from seatrial.core.errors import InputError
from seatrial.core.fields import one_or_many
from seatrial.core.names import nearest
from seatrial.core.results.base import Conclusion
from seatrial.core.results.scan import ScanFinding, ScannedConversation, ScanResult, ScanSummary
from seatrial.importers.conversation import ToolKinds
from seatrial.importers.personal_data import PersonalData
from seatrial.importers.recording import NOT_IMPORTED, Notes
from seatrial.importers.selection import Filter
from seatrial.service.importing import File, ProjectOutline, conditions, notes_of, paths_of, read_outline
from seatrial.spec.loading.files import shown
from seatrial.spec.loading.problems import validate
from seatrial.spec.loading.project import optional_project_file
from seatrial.spec.suite import Suite
from seatrial.spec.tool import Tool
from seatrial.suites.scan import KINDS, RULE, Kept, Query, Standard
from seatrial.suites.scan_processes import ScanJob, run_scan

DEFAULT_LIMIT = 500


async def scan_logs(
    files: File | Sequence[File],
    *,
    project: File | None = None,
    search: Sequence[str] = (),
    kinds: Sequence[str] = (),
    where: Sequence[str] = (),
    show: str | None = None,
    limit: int = DEFAULT_LIMIT,
    read_only: Sequence[str] = (),
    writes: Sequence[str] = (),
    keep_personal_data: bool = False,
) -> ScanResult:
    """Lists the conversations in `files` that are worth reading, the worst first, and at most `limit` of them.

    `project` gives the rules, the tools and the prompt. By default it is ./seatrial.yaml, if there is one.
    `where` takes conditions on the records' fields, such as "reward<1". These three list every conversation that
    they find, flagged or not: `search`, texts that must all occur; `kinds`, such as "handoff"; `show`, a place or id.
    """
    started, paths = perf_counter(), paths_of(files)
    search, kinds = one_or_many(search), one_or_many(kinds)
    if limit < 1 or not all(map(str.strip, search)):
        raise InputError("--limit must be at least 1, and --search needs a text.")
    project_file = optional_project_file(Path(project) if project else None)
    outline = await read_outline(project_file) if project_file else None
    standard, warnings = _standard(outline, read_only, writes), list(outline.problems) if outline else []
    known = [*(RULE + name for name in standard.rules), *KINDS]
    if unknown := [kind for kind in kinds if kind not in known]:
        raise InputError(
            f"There is no kind of finding named {unknown[0]!r}. Did you mean {nearest(unknown[0], known)!r}?"
        )
    chosen, notes = Filter(conditions(where), [show] if show else []), Notes()
    code = (outline.root, outline.agent.python_path) if outline else (Path(), ())
    async with own_checks(standard.rules, *code) as environment:
        job = ScanJob(
            paths, chosen, replace(standard, environment=environment), Query(limit, search, kinds, bool(show))
        )
        tally = await run_scan(job, notes)
    summary, told = ScanSummary(**tally.totals), notes_of(notes)
    if not chosen.read:
        raise InputError(["There is nothing to scan.", *(f"{note.places[0]}: {note.message}." for note in told)])
    summary.read = chosen.read
    summary.unreadable = len({place for note in told if note.message.startswith(NOT_IMPORTED) for place in note.places})
    if tally.without_prompt:
        warnings.append(
            "Some logs hold no system prompt, and a flagged value may come from it. Name the project with -c."
        )
    is_search = bool(search or kinds or show)
    if not summary.turns and not is_search:
        warnings.append("No answer of the agent was checked.")
    is_unknown = tally.not_checked or (not is_search and (summary.unreadable or not summary.turns))
    conclusion: Conclusion = "fail" if summary.flagged else "inconclusive" if is_unknown else "pass"
    return ScanResult(
        conclusion=conclusion,
        summary=summary,
        counts={kind: tally.counts[kind] for kind in known if tally.counts[kind]},
        results=[_described(each, paths, standard, keep_personal_data) for each in heapq.nlargest(limit, tally.worst)],
        not_checked=dict(tally.not_checked),
        warnings=warnings,
        notes=[note.model_copy(update={"message": note.message.replace(NOT_IMPORTED, "Not read", 1)}) for note in told],
        duration_s=perf_counter() - started,
    )


def _standard(outline: ProjectOutline | None, read_only: Sequence[str], writes: Sequence[str]) -> Standard:
    if outline is None:
        return Standard(kinds=ToolKinds({}, read_only, writes))
    suite = validate(Suite, {"rules": outline.assembly.data.get("rules", {})}, outline.assembly.place)
    kinds = outline.kinds(read_only, writes)
    # An agent in the user's own code may have tools that Seatrial never sees.
    is_complete = bool(outline.tools and outline.agent.model and not outline.problems)
    return standard_of(outline.agent.system_prompt, outline.tools, kinds, suite.rules, is_complete)


def standard_of(
    prompt: str, tools: Mapping[str, Tool], kinds: ToolKinds, rules: Mapping[str, Expectations], is_complete: bool
) -> Standard:
    """What an agent's conversations are held to. With `is_complete`, it has no tools but these."""
    tools = {name: tool.model_copy(update={"read_only": not kinds.is_write(name)}) for name, tool in tools.items()}
    if prompt:
        prompt = "\n".join([prompt, *(tool.description for tool in tools.values())])
    return Standard(tools, kinds, is_complete, prompt, rules)


@asynccontextmanager
async def own_checks(
    rules: Mapping[str, Expectations], root: Path, python_path: Sequence[str]
) -> AsyncIterator[CaseEnvironment]:
    """Starts a process for the functions that the rules name under `check`, if there are any."""
    if not (entries := list(dict.fromkeys(entry for rule in rules.values() for entry in rule.check))):
        yield NO_ENVIRONMENT
        return
    from seatrial.agents.python.files import import_folders
    from seatrial.agents.python.fixtures import FixtureProcess
    from seatrial.sandbox.environment import ToolSetup

    host = FixtureProcess(entries, root, import_folders(python_path))
    try:
        await host.running()
        yield ToolSetup(checks=dict.fromkeys(entries, host))
    finally:
        await host.close()


def _described(kept: Kept, paths: list[Path], standard: Standard, keep_personal_data: bool) -> ScannedConversation:
    personal, place = PersonalData(), kept.recording.place
    if not keep_personal_data:
        personal.learn_from(kept.recording, system_too=True)
        personal.learn([each.reason for each in kept.findings])  # an excerpt may hold a part of an address
        personal.keep(standard.prompt)
    recording = personal.replace_in(kept.recording)
    transcript = recorded_transcript(recording.messages, standard.kinds.is_write)
    transcript.id = place
    findings = [
        ScanFinding(
            **each._asdict() | {"reason": personal.replace(each.reason), "detail": personal.replace(each.detail)},
            turn=kept.turn_of(each.message),
        )
        for each in kept.findings
    ]
    # A trace may be spread over several files.
    files = [name for name in map(shown, paths) if place == name or place.startswith(f"{name}:") or ": trace " in place]
    turn = ["--bad-turn", str(findings[0].turn)] if findings else []
    return ScannedConversation(
        place=place,
        id=recording.id,
        mark=kept.mark.source if kept.mark and not kept.mark.good else None,
        flagged=any(each.flagged for each in findings),
        findings=findings,
        test_command=shlex.join(["seatrial", "import", *files, "--only", place, *turn, "--out", "tests/incident.yaml"]),
        transcript=transcript,
    )
