"""Adds the tests, logs or golden rows of uploaded files to an agent: all that can be added, or on an error nothing."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Base64Bytes, Field, model_validator
from sqlalchemy import Connection

from seatrial.core.errors import InputError
from seatrial.core.fields import Name, Spec, Texts, refuse_repeats
from seatrial.core.results.base import Document
from seatrial.core.results.scan import ReadingNote
from seatrial.gate.policy import substance
from seatrial.importers.batch import Batch, Choices, Destination
from seatrial.importers.conversation import ToolKinds
from seatrial.importers.selection import Filter
from seatrial.service.hosted import cases, limits
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.offers import offered_versions
from seatrial.service.hosted.policy import replace_items
from seatrial.service.hosted.uploaded_files import FileContents, read_in_subprocess, read_rows, read_tests
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import effective_policy, entry_of, item_of, policy_of
from seatrial.service.importing import conditions, convert
from seatrial.spec.loading.files import DATA_ENDINGS
from seatrial.spec.regression import GoldenSet
from seatrial.store import agents, suites

MOST_FILES = 100
ENDINGS = (*DATA_ENDINGS, ".gz", ".txt", ".md", ".j2")

_NOT_IN_A_NAME = re.compile(r"[/\\:]|^\.")
_LONGEST_NAME = 200  # bytes


def _file_name(name: str) -> str:
    if _NOT_IN_A_NAME.search(name) or len(name.encode()) > _LONGEST_NAME:
        raise ValueError(f"{name[:80]!r} is not a short file name without a folder")
    if not name.lower().endswith(ENDINGS):
        raise ValueError(
            f'{name} cannot be read. Save a spreadsheet as "CSV UTF-8", or use one of {", ".join(DATA_ENDINGS)}'
        )
    return name


class UploadedFile(Spec):
    name: Annotated[Name, AfterValidator(_file_name)] = Field(description="Its ending tells the format.")
    text: str | None = None
    base64: Base64Bytes | None = Field(None, description="In place of `text`, as for a .gz file.")

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if (self.text is None) == (self.base64 is None):
            raise ValueError("needs either text or base64")
        return self


class _Upload(Spec):
    files: tuple[UploadedFile, ...] = Field(min_length=1, max_length=MOST_FILES)


class GoldenSetUpload(_Upload):
    name: Name = Field(description="Of the set. If it exists, the rows are added to it.")
    replace: bool = Field(False, description="The rows take the place of those that the set has.")


class TestUpload(_Upload):
    replace: bool = Field(False, description="A test takes the place of a saved one with its name.")


class LogUpload(_Upload):
    """Conversation logs, traces or promptfoo tests, with the options of `seatrial import`."""

    attachments: tuple[UploadedFile, ...] = Field((), max_length=MOST_FILES, description="What promptfoo files name.")
    where: Texts = ()
    only: Texts = ()
    dedupe: bool = False
    best: int | None = Field(None, ge=1)
    bad: Texts = ()
    bad_turn: int | None = Field(None, ge=1)
    ignore_marks: bool = False
    simulate: bool = False
    prompts: Texts = ()
    read_only: Texts = ()
    writes: Texts = ()
    keep_personal_data: bool = False

    @model_validator(mode="after")
    def _one_way_to_play(self) -> Self:
        if self.bad_turn and self.simulate:
            raise ValueError("bad_turn replays the recorded history, so it cannot be combined with simulate")
        return self


class Skipped(Document):
    name: str
    reason: str


class Uploaded(Document):
    kind: Literal["tests", "rows"]
    added: list[str] = Field(description="The names of the tests, or the inputs of the rows.")
    changed: list[str] = Field([], description="The saved tests that were replaced.")
    removed: list[str] = Field([], description="The inputs of the rows that a replaced set lost.")
    skipped: list[Skipped]
    notes: list[ReadingNote] = Field([], description="What was left out of a log, or changed.")
    left_out: dict[str, int] = Field(
        {}, description="How many conversations were not chosen: by filter, dedupe and best."
    )
    personal_data: dict[str, int] = Field({}, description="How many distinct values of each kind were replaced.")
    golden_set_id: str | None = None


def upload_tests(caller: Caller, agent_id: str, data: Any) -> Uploaded:
    """Adds the tests of test files. One that could not run or could not fail refuses the whole upload."""
    _check_agent(caller, agent_id)
    request = validate(TestUpload, data)
    found = _read(caller, request.files, partial(read_tests, [file.name for file in request.files]))
    if not found.tests:
        raise InputError("files: there are no tests in this")

    def add(db: Connection) -> Uploaded:
        agent = agents.load(db, agent_id, lock=True)
        saved = {item.name: item for item in suites.listed(db, agent_id, "test")}
        wanted, skipped = [], []
        for test in found.tests:
            if test.name in saved and entry_of(saved[test.name]) == test:
                skipped.append(Skipped(name=test.name, reason="It is there already."))
            elif test.name in saved and not request.replace:
                skipped.append(Skipped(name=test.name, reason="Another test has this name, and was not replaced."))
            else:
                wanted.append(test)
        cases.check_tests(db, caller, agent, policy_of(db, agent), wanted)
        items = saved | {test.name: item_of("test", test) for test in wanted}
        replace_items(db, caller, agent_id, {"test": list(items.values())})
        added, changed = ([test.name for test in wanted if (test.name in saved) is was] for was in (False, True))
        return Uploaded(kind="tests", added=added, changed=changed, skipped=skipped)

    return caller.write(Uploaded, add)


def upload_logs(caller: Caller, agent_id: str, data: Any) -> Uploaded:
    """Makes tests of logs, as `seatrial import` does. One that this agent could not play is skipped."""
    with caller.read(WRITE) as db:
        destination = _destination(db, caller, agent_id, request := validate(LogUpload, data))
    options = request.model_copy(update={"files": (), "attachments": ()})
    reader = partial(_import, [file.name for file in request.files], options, destination)
    found = _read(caller, (*request.files, *request.attachments), reader)

    def add(db: Connection) -> Uploaded:
        agent = agents.load(db, agent_id, lock=True)
        saved = suites.listed(db, agent_id, "test")
        names, known = {item.name for item in saved}, {substance(entry_of(item)): item.name for item in saved}
        problems = dict(reversed(cases.problems_of(db, caller, agent, policy_of(db, agent), found.tests)))
        wanted, skipped = [], []
        for index, test in enumerate(found.tests):
            if (twin := known.get(substance(test))) or test.name in names:
                skipped.append(Skipped(name=test.name, reason=f"It is there already, as {twin or test.name}."))
            elif index in problems:
                skipped.append(Skipped(name=test.name, reason=problems[index]))
            else:
                wanted.append(item_of("test", test))
        replace_items(db, caller, agent_id, {"test": [*saved, *wanted]})
        about: dict[str, Any] = {"notes": found.notes, "left_out": found.left_out, "personal_data": found.personal_data}
        return Uploaded(kind="tests", added=[item.name for item in wanted], skipped=skipped, **about)

    return caller.write(Uploaded, add)


def upload_golden_set(caller: Caller, agent_id: str, data: Any) -> Uploaded:
    """Makes a golden set of the files' rows, or adds them to the set of this name."""
    _check_agent(caller, agent_id)
    request = validate(GoldenSetUpload, data)
    found = _read(caller, request.files, partial(read_rows, [file.name for file in request.files]))
    set_id = suites.item_id(agent_id, "set", request.name)

    def add(db: Connection) -> Uploaded:
        agents.load(db, agent_id, lock=True)
        saved = suites.find(db, set_id)
        old = GoldenSet.model_validate_json(saved.body).rows if saved else ()
        known, sent = set(old), set(found.rows)
        new = [row for row in found.rows if row not in known]
        rows = found.rows if request.replace else (*old, *new)
        cases.put_golden_set(db, caller, agent_id, validate(GoldenSet, {"name": request.name, "rows": rows}), saved)
        return Uploaded(
            kind="rows",
            added=[row.input for row in new],
            removed=[row.input for row in old if request.replace and row not in sent],
            skipped=[Skipped(name=row.input, reason="It is there already.") for row in found.rows if row in known],
            golden_set_id=set_id,
        )

    return caller.write(Uploaded, add)


def _check_agent(caller: Caller, agent_id: str) -> None:
    with caller.read(WRITE) as db:
        agents.load(db, agent_id)


def _read(caller: Caller, files: Sequence[UploadedFile], reader: Callable[[], FileContents]) -> FileContents:
    try:
        refuse_repeats((file.name.casefold() for file in files), "file")
    except ValueError as error:
        raise InputError(f"files: {error}") from None
    contents = {file.name: file.base64 or (file.text or "").encode() for file in files}
    found = read_in_subprocess(contents, reader, caller.settings.server.limits.body_mb)
    limits.check_count(len(found.tests) + len(found.rows), caller.settings.server.limits)
    return found


def _destination(db: Connection, caller: Caller, agent_id: str, request: LogUpload) -> Destination:
    agent = agents.load(db, agent_id)
    versions = offered_versions(db, agent)
    declared = {tool.name: tool.read_only for version in reversed(versions) for tool in version.tools}
    has_judge = effective_policy(db, caller, agent).judge is not None
    kinds, names = ToolKinds(declared, request.read_only, request.writes), set(suites.names(db, agent_id, "test"))
    return Destination(kinds, has_judge, names, versions[0].system_prompt)


def _import(names: Sequence[str], options: LogUpload, destination: Destination) -> FileContents:
    chosen = Filter(conditions(options.where), options.only, conditions(options.bad), options.ignore_marks)
    choices = Choices(
        chosen,
        options.dedupe,
        options.best,
        options.bad_turn,
        options.simulate,
        options.prompts,
        options.keep_personal_data,
    )
    batch = Batch(destination, choices)
    tests, notes = convert(batch, [Path(name) for name in names], chosen)
    left_out = {why: number for why, number in batch.left_out.items() if number}
    replaced = {kind: number for kind, number in batch.personal.counts().items() if number}
    return FileContents(tests=tests, notes=notes, left_out=left_out, personal_data=replaced)
