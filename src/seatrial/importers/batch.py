"""One import: any number of files, read into tests with distinct names and no personal data."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from seatrial.core.errors import InputError
from seatrial.importers.conversation import ToolKinds
from seatrial.importers.expectations import ImportContext, as_test_data, write_keys
from seatrial.importers.keywords import keywords
from seatrial.importers.logs import format_of, read_recordings
from seatrial.importers.personal_data import PersonalData
from seatrial.importers.promptfoo.config import read_config
from seatrial.importers.promptfoo.drafts import Draft, drafts
from seatrial.importers.recording import NOT_IMPORTED, CannotImportError, Mark, Notes, Recording, short_place
from seatrial.importers.selection import Filter, NearDuplicates, best_of, sketch
from seatrial.spec.loading.files import LARGEST_FILE_MB
from seatrial.spec.loading.problems import validate
from seatrial.spec.regression import MOST_TESTS, RegressionTest

LONGEST_NAME = 100
_NAME_WORDS = 5
_READABLE_ID = 24  # characters; a longer one is a UUID or a hash


@dataclass(frozen=True)
class Destination:
    """What is known of the project that the tests are for."""

    tools: ToolKinds = field(default_factory=ToolKinds)
    has_judge: bool | None = None  # None without a project
    taken_names: Collection[str] = ()
    system_prompt: str = ""


@dataclass(frozen=True)
class Choices:
    """What the user asked of the import."""

    filter: Filter = field(default_factory=Filter)
    dedupe: bool = False
    best: int | None = None
    bad_turn: int | None = None
    simulate: bool = False
    prompts: Sequence[str] = ()
    keep_personal_data: bool = False

    @property
    def are_about_logs(self) -> bool:
        conditions = (self.filter.where, self.filter.only, self.filter.bad)
        return any((*conditions, self.dedupe, self.best, self.bad_turn, self.simulate))


class Batch:
    def __init__(self, destination: Destination, choices: Choices) -> None:
        self.notes = Notes()
        self.personal = PersonalData()
        self.left_out: Counter[str] = Counter()  # conversations, by the option that left them out
        self.near_duplicates = 0  # that were kept
        self.marked_bad: list[str] = []
        self._destination, self._choices = destination, choices
        self._drafts: list[Draft] = []
        self._recordings: list[tuple[Recording, Mark | None]] = []
        self._taken = set(destination.taken_names)
        self._repeats: dict[str, Iterator[int]] = {}

    def read(self, paths: Sequence[Path]) -> None:
        choices = self._choices
        logs = [path for path in paths if format_of(path) != "promptfoo"]
        for path in [path for path in paths if path not in logs]:
            if choices.are_about_logs:
                raise InputError(
                    f"{path.name} holds promptfoo tests. These options apply only to recorded conversations."
                )
            config = read_config(path, self.notes)
            config.prompts = list(choices.prompts) or config.prompts
            self._drafts += drafts(config, self.notes, can_judge=self._destination.has_judge is not False)
        self._read_logs(logs)

    def _read_logs(self, paths: list[Path]) -> None:
        choices, notes, duplicates, size = self._choices, Notes(), NearDuplicates(), 0
        best = None if choices.best is None else self._best(paths, choices.best)
        passed = 0
        for passed, (recording, mark) in enumerate(choices.filter.apply(read_recordings(paths, notes)), 1):
            if best is not None and passed not in best:
                continue
            if best is None and (outline := sketch(recording, mark, self._destination.tools)):
                is_repeat = duplicates.repeats(recording, outline.kind)
                if is_repeat and choices.dedupe:
                    self.left_out["dedupe"] += 1
                    continue
                self.near_duplicates += is_repeat
            self._recordings.append((recording, mark))
            size += sum(len(message.content) for message in recording.messages)
            if len(self._recordings) > MOST_TESTS or size > LARGEST_FILE_MB << 20:
                raise InputError(
                    f"One import takes at most {MOST_TESTS:,} conversations and {LARGEST_FILE_MB} MB of text. "
                    "Choose some with --best N or --where, or name the files under `traffic` in the project file."
                )
        self.left_out["filter"] = choices.filter.read - passed
        kept = {recording.place for recording, _ in self._recordings}
        for message, places in notes.places.items():
            for place in places:
                is_whole = message.startswith(NOT_IMPORTED) and not choices.filter.only
                if is_whole or place in kept or len(self._recordings) == choices.filter.read:
                    self.notes.add(place, message)

    def _best(self, paths: list[Path], wanted: int) -> set[int]:
        """Reads the files once beforehand, keeping only an outline of each conversation."""
        duplicates, sketches, number = NearDuplicates(), {}, 0
        for number, (recording, mark) in enumerate(self._choices.filter.apply(read_recordings(paths)), 1):
            if outline := sketch(recording, mark, self._destination.tools):
                if duplicates.repeats(recording, outline.kind):
                    self.left_out["dedupe"] += 1
                else:
                    sketches[number] = outline
        best = best_of(sketches, wanted)
        self.left_out["best"] = number - len(best) - self.left_out["dedupe"]
        return best

    def called_tools(self) -> list[str]:
        messages = (message for recording, _ in self._recordings for message in recording.messages)
        return sorted({call.name for message in messages for call in message.tool_calls})

    def tests(self) -> list[RegressionTest]:
        destination = self._destination
        if not self._choices.keep_personal_data:
            self._learn_personal_data()
        recordings = [(self.personal.replace_in(each), mark) for each, mark in self._recordings]
        good = {key for each, mark in recordings if mark and mark.good for key in write_keys(each, destination.tools)}
        context = ImportContext(
            destination.tools, bool(destination.has_judge), destination.system_prompt, self._choices.simulate, good
        )
        makers = [(draft.place, partial(self._from_draft, draft)) for draft in self._drafts]
        makers += [(each.place, partial(self._from_recording, each, mark, context)) for each, mark in recordings]
        tests = []
        for place, make in makers:
            try:
                tests.append(make())
            except (CannotImportError, InputError) as reason:
                self.notes.add(place, f"{NOT_IMPORTED}: {reason}")
        return tests

    def _from_draft(self, draft: Draft) -> RegressionTest:
        data = self.personal.replace(draft.as_data(partial(self.notes.add, draft.place)))
        name = self.personal.replace(draft.name) or _joined(
            _stem(draft.place), *_topic(self.personal.replace(draft.said))
        )
        return self._finished(data, name, f"From {short_place(draft.place)}")

    def _from_recording(self, recording: Recording, mark: Mark | None, context: ImportContext) -> RegressionTest:
        note, turn = partial(self.notes.add, recording.place), self._choices.bad_turn
        description = f"From {short_place(recording.place)}" + (f", turn {turn}" if turn else "")
        description += f" ({recording.id})" if recording.id and len(recording.id) > _READABLE_ID else ""
        bad = turn is not None or (mark is not None and not mark.good)
        data = as_test_data(recording, context, note, bad=bad, turn=turn)
        if bad:
            description += f". Marked bad ({mark.source})" if mark and not turn else ". Marked bad"
            description += ", so this test forbids what happened."
        test = self._finished(data, _name(recording, data["expected_outputs"], context.tools, bad=bad), description)
        if bad:
            self.marked_bad.append(test.name)
            if mark and not turn:
                note(f"Changed: the conversation is marked bad ({mark.source}), so its test forbids what happened")
        elif not (mark or self._choices.filter.bad or self._choices.filter.ignore_marks) and (
            unread := recording.unread_mark
        ):
            note(f"`{unread}` looks like a rating on an unknown scale, and was ignored. Say what is bad with --bad")
        return test

    def _finished(self, data: dict[str, Any], name: str, description: str) -> RegressionTest:
        name = re.sub(r"[\x00-\x20\x7f]+", " ", name)[:LONGEST_NAME].strip()
        unique = name
        while unique in self._taken:
            unique = f"{name}-{next(self._repeats.setdefault(name, count(2)))}"
        test = validate(RegressionTest, data | {"name": unique, "description": description})
        self._taken.add(unique)
        return test

    def _learn_personal_data(self) -> None:
        for draft in self._drafts:
            # What only an assertion names comes from the agent, and replacing it would fail the test for ever.
            self.personal.learn(draft.said + [turn["content"] for turn in draft.conversation])
        for recording, _ in self._recordings:
            self.personal.learn_from(recording)
        self.personal.keep(self._destination.system_prompt)


def _stem(place: str) -> str:
    return re.sub(r"[\W_]+", "-", short_place(place).partition(".")[0].lower()).strip("-") or "imported"


def _topic(said: Sequence[str]) -> list[str]:
    return [word for word in keywords(said[:3]) if len(word) <= _READABLE_ID and "_" not in word][:_NAME_WORDS]


def _joined(*words: str) -> str:
    return "-".join(filter(None, words))


def _name(recording: Recording, expected: dict[str, Any], tools: ToolKinds, *, bad: bool) -> str:
    """Names a test for its source, what the user asks, and the first write that it expects or forbids."""
    if recording.id and recording.id == recording.fields.get("name") and recording.id.strip():
        return recording.id
    source = recording.id if recording.id and len(recording.id) <= _READABLE_ID else _stem(recording.place)
    topic = _topic([message.content for message in recording.messages if message.role == "user"])
    verdicts = [f"never-{each['name']}" for each in expected.get("never_calls", ())]
    verdicts += [f"calls-{each['name']}" for each in expected.get("calls", ()) if tools.is_write(each["name"])]
    return _joined(source.strip(), *topic, next(iter(verdicts), "not-as-recorded" if bad else ""))
