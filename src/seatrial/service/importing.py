"""Turn conversation logs, traces and promptfoo tests into regression tests."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.fields import one_or_many
from seatrial.core.results.base import Document
from seatrial.core.results.scan import ReadingNote
from seatrial.importers.batch import Batch, Choices, Destination
from seatrial.importers.conversation import ToolKinds
from seatrial.importers.recording import NOT_IMPORTED, Notes
from seatrial.importers.selection import Condition, Filter
from seatrial.importers.writing import write_tests
from seatrial.spec.environment import Environment
from seatrial.spec.loading.assembly import Assembly
from seatrial.spec.loading.files import LINES_ENDINGS, YAML_ENDINGS, read_document, shown
from seatrial.spec.loading.problems import validate
from seatrial.spec.loading.project import optional_project_file
from seatrial.spec.project import AgentSection
from seatrial.spec.regression import MOST_TESTS, RegressionTest
from seatrial.spec.tool import Tool

File = str | PathLike[str]

PERSONAL_DATA_NAMES = {
    "email": "e-mail address",
    "phone": "phone number",
    "card": "card number",
    "iban": "IBAN",
    "id": "identity or account number",
}

_ENDINGS = (*YAML_ENDINGS, ".json", *LINES_ENDINGS)


class ImportResult(Document):
    out: str
    tests: list[str] = Field(description="The names of the tests that were written.")
    marked_bad: list[str] = Field(description="The tests that forbid what happened, and do not expect it.")
    left_out: dict[str, int] = Field(description="How many conversations were not chosen: by filter, dedupe and best.")
    notes: list[ReadingNote] = Field(description="All that was left out or changed.")
    replaced: dict[str, int] = Field(description="How many distinct values of each kind: email, phone, card, iban, id.")
    guessed_writes: list[str] = Field(description="Tools that nothing declares, and that count as writes.")
    guessed_read_only: list[str] = Field(description="Tools that nothing declares, and whose names say that they read.")
    next_steps: list[str]


async def import_tests(
    files: File | Sequence[File],
    out: File,
    *,
    project: File | None = None,
    where: Sequence[str] = (),
    only: Sequence[str] = (),
    dedupe: bool = False,
    best: int | None = None,
    bad: Sequence[str] = (),
    bad_turn: int | None = None,
    ignore_marks: bool = False,
    simulate: bool = False,
    prompts: Sequence[str] = (),
    read_only: Sequence[str] = (),
    writes: Sequence[str] = (),
    keep_personal_data: bool = False,
    overwrite: bool = False,
) -> ImportResult:
    """Writes the conversations or tests in `files` to `out`, as regression tests.

    `project` says which tools are writes and whether there is a judge. By default it is ./seatrial.yaml, if there is
    one. `read_only` and `writes` take names or patterns of tools, and `prompts` templates for promptfoo's variables.

    `where` keeps the conversations whose fields meet all its conditions, such as "reward>=1", and `only` those with
    these places or ids. `dedupe` drops near-duplicates, and `best` keeps that many, as varied as can be.

    A conversation that is marked bad gives a test that forbids what happened. `bad` takes conditions that say which
    those are, in place of the records' own marks. `bad_turn` plays that one turn, after the recorded history.
    With `simulate`, a simulated user takes the place of the recorded turns.
    """
    if any(number is not None and number < 1 for number in (best, bad_turn)):
        raise InputError("--best and --bad-turn must be at least 1.")
    if bad_turn and simulate:
        raise InputError("--bad-turn replays the recorded history, so it cannot be combined with --simulate.")
    chosen = Filter(conditions(where), one_or_many(only), conditions(bad), ignore_marks)
    choices = Choices(chosen, dedupe, best, bad_turn, simulate, prompts, keep_personal_data)
    paths = paths_of(files)
    out = Path(out)
    project_file = optional_project_file(Path(project) if project else None)
    _check_out(out, paths, project_file, overwrite=overwrite)
    destination, advice = await _destination(project_file, out, read_only, writes)
    batch = Batch(destination, choices)
    tests, notes = convert(batch, paths, chosen)
    if len(tests) > MOST_TESTS:
        raise InputError(f"That makes {len(tests):,} tests, and a project's limit is {MOST_TESTS:,}.")
    write_tests(out, tests)
    kinds = destination.tools
    guessed = [name for name in batch.called_tools() if kinds.stated_read_only(name) is None]
    if kinds.declared and (unknown := [name for name in batch.called_tools() if name not in kinds.declared]):
        advice.append(f"The agent has no tool named {', '.join(unknown)}. Add each, or edit the tests that use it.")
    if batch.near_duplicates:
        advice.append(f"Near-duplicates of other tests: {batch.near_duplicates:,}. --dedupe leaves them out.")
    return ImportResult(
        out=shown(out),
        tests=[test.name for test in tests],
        marked_bad=batch.marked_bad,
        left_out={why: number for why, number in batch.left_out.items() if number},
        notes=notes,
        replaced=batch.personal.counts(),
        guessed_writes=[name for name in guessed if kinds.is_write(name)],
        guessed_read_only=[name for name in guessed if not kinds.is_write(name)],
        next_steps=advice + _to_run(project_file, out, tests),
    )


def convert(batch: Batch, paths: Sequence[Path], chosen: Filter) -> tuple[list[RegressionTest], list[ReadingNote]]:
    """Reads the files into the batch, and returns its tests and notes. Raises `InputError` if it has no test."""
    batch.read(list(paths))
    tests, notes = batch.tests(), notes_of(batch.notes)
    if not tests:
        none_chosen = batch.left_out["filter"] == chosen.read > 0
        why = f" None of the {chosen.read:,} conversations meets the conditions." * none_chosen
        raise InputError(
            [f"There is nothing to import.{why}", *(f"{note.places[0]}: {note.message}." for note in notes)]
        )
    return tests, notes


def count_unread(notes: Sequence[ReadingNote]) -> int:
    """How many records could not be imported."""
    return len({place for note in notes if note.message.startswith(NOT_IMPORTED) for place in note.places})


def paths_of(files: File | Sequence[File]) -> list[Path]:
    return list(dict.fromkeys(map(Path, [files] if isinstance(files, str | PathLike) else files)))


def conditions(texts: Sequence[str]) -> list[Condition]:
    return [Condition(text) for text in one_or_many(texts)]


def _check_out(out: Path, sources: list[Path], project: Path | None, *, overwrite: bool) -> None:
    if out.is_dir() or out.suffix.lower() not in _ENDINGS:
        raise InputError(f"{shown(out)}: name a file for the tests, ending in {', '.join(_ENDINGS)}.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise InputError(f"{shown(out)} is the file to import. Give another file with --out.")
    if out.exists() and project and out.samefile(project):
        raise InputError(f"{shown(out)} is the project file. Give another file with --out.")
    if out.exists() and not overwrite:
        raise InputError(f"{shown(out)} already exists. Name another file, or replace it with --force.")


def _names(tests: Any) -> set[str]:
    return {str(test.get("name")) for test in one_or_many(tests or []) if isinstance(test, dict)}


@dataclass(frozen=True)
class ProjectOutline:
    """A project's agent and tools, read without its tests, which may name a file that is yet to be written."""

    root: Path
    assembly: Assembly
    agent: AgentSection
    tools: dict[str, Tool]
    problems: list[str]

    def kinds(self, read_only: Sequence[str], writes: Sequence[str]) -> ToolKinds:
        return ToolKinds({name: tool.read_only for name, tool in self.tools.items()}, read_only, writes)


async def read_outline(project: Path) -> ProjectOutline:
    assembly = Assembly(project)
    if mistakes := [problem for problem in assembly.problems if ": agent." in problem]:
        raise InputError(mistakes)
    agent = validate(AgentSection, assembly.data.get("agent"), lambda at: assembly.place(("agent", *at)))
    tools, problems = {tool.name: tool for tool in agent.tools}, []
    if agent.python or agent.mcp:
        try:
            tools |= await _tools_in_code(agent, project)
        except SeatrialError as error:
            problems.append(f"The agent's own tools could not be listed: {error}")
    return ProjectOutline(Path.cwd() / project.parent, assembly, agent, tools, problems)


def notes_of(notes: Notes) -> list[ReadingNote]:
    """Lists the notes, with those on whole records first."""
    listed = [ReadingNote(message=message, places=list(places)) for message, places in notes.places.items()]
    return sorted(listed, key=lambda note: not note.message.startswith(NOT_IMPORTED))


async def _destination(
    project: Path | None, out: Path, read_only: Sequence[str], writes: Sequence[str]
) -> tuple[Destination, list[str]]:
    if project is None:
        return Destination(ToolKinds({}, read_only, writes)), []
    outline = await read_outline(project)
    data = outline.assembly.data
    taken = _names(data.get("tests"))
    with suppress(InputError):
        taken -= _names(read_document(out).data)
    destination = Destination(outline.kinds(read_only, writes), "judge" in data, taken, outline.agent.system_prompt)
    return destination, outline.problems


async def _tools_in_code(agent: AgentSection, project: Path) -> dict[str, Tool]:
    from seatrial.agents.connections import connect
    from seatrial.agents.factory import open_target

    async with connect() as connections:
        target = await open_target(agent, Environment(Path.cwd() / project.parent, {}, {}), connections, seed="import")
        return dict(target.tools)


def _to_run(project: Path | None, out: Path, tests: list[RegressionTest]) -> list[str]:
    data = Assembly(project).data if project else {}
    needs = []
    if any(test.simulated_user for test in tests) and not data.keys() & {"simulator", "judge"}:
        needs.append("Some tests have a simulated user, so the project needs `simulator: {model: PROVIDER/MODEL}`.")
    if tests[0].name in _names(data.get("tests")):
        return [*needs, "Read the tests, then run them with `seatrial test`."]
    steps = [f"List {shown(out)} under `tests` in {shown(project) if project else 'a project file'}, to run the tests."]
    if project is None and any(each.judge for test in tests for each in test.all_expectations()):
        steps.append("Some tests have a rubric, so the project needs `judge: {model: PROVIDER/MODEL}`.")
    return steps + needs
