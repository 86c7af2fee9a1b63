"""The files of a Python agent as parts of a change: each file of code, and each line of a text file."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from seatrial.ablation.text import TextChange
from seatrial.agents.python.snapshots import Snapshot, SnapshotStore
from seatrial.agents.revision import file_diff
from seatrial.spec.agent import AgentVersion

CODE_ENDINGS = (".py", ".pyi", ".pyx", ".sh", ".js")

_LARGEST_TEXT = 1 << 20
_MOST_EDITS = 1000  # in one file. With more, the file is one part

Text = Callable[[Collection[int]], str]


class AddPart(Protocol):
    def __call__(self, field: str, diff: list[str], *, is_code: bool) -> int: ...


def snapshot_of(version: AgentVersion, store: SnapshotStore) -> Snapshot | None:
    """The version's files, if all of them are kept."""
    snapshot = store.load(version.snapshot_name)
    return snapshot if snapshot and snapshot.whole else None


def text_of(snapshot: Snapshot, name: str, store: SnapshotStore) -> str | None:
    """A file's text. None for code, for what is no text or very large, and for a file that holds a secret."""
    if name in snapshot.hashes and not name.endswith(CODE_ENDINGS):
        copy = store.content(snapshot.hashes[name])
        with suppress(OSError, UnicodeDecodeError):
            if not copy.suffix and copy.stat().st_size <= _LARGEST_TEXT:
                text = copy.read_bytes().decode()
                return None if "\0" in text else text
    return None


def saved_with(snapshot: Snapshot, texts: dict[str, str], store: SnapshotStore) -> str:
    """Keeps the snapshot with these texts in place of its own files, and returns its revision."""
    hashes = snapshot.hashes | {name: store.keep(text.encode()) for name, text in texts.items()}
    mixed = replace(snapshot, hashes=hashes)
    if store.load(mixed.revision()) is None:
        store.save(mixed)
    return mixed.revision()


@dataclass
class FileChange:
    """The files that differ between two snapshots, from which snapshots with only some changes are made."""

    store: SnapshotStore
    before: Snapshot
    after: Snapshot
    whole: dict[str, int] = field(default_factory=dict)  # a file that is one part, and that part's number
    texts: dict[str, Text] = field(default_factory=dict)

    @classmethod
    def between(
        cls,
        before: AgentVersion,
        after: AgentVersion,
        root: Path,
        add: AddPart,
        add_text: Callable[[str, TextChange], Text],
    ) -> "FileChange | None":
        store = SnapshotStore(root)
        old, new = snapshot_of(before, store), snapshot_of(after, store)
        if old is None or new is None:
            return None
        change = cls(store, old, new)
        for name in sorted(old.hashes | new.hashes):
            if old.hashes.get(name) == new.hashes.get(name):
                continue
            was, is_now = text_of(old, name, store), text_of(new, name, store)
            lines = None if was is None or is_now is None else TextChange.between(was, is_now)
            if lines and len(lines.edits) <= _MOST_EDITS:
                change.texts[name] = add_text(name, lines)
            else:
                copies = (store.content(each.hashes[name]) if name in each.hashes else None for each in (old, new))
                change.whole[name] = add(name, file_diff(*copies), is_code=name.endswith(CODE_ENDINGS))
        return change

    def revision(self, applied: Collection[int]) -> str:
        """Keeps the files that have these parts of the change, and returns their revision."""
        before, after = self.before, self.after
        newer = {name for name, number in self.whole.items() if number in applied}
        hashes = {name: each for name, each in before.hashes.items() if name not in newer}
        hashes |= {name: each for name, each in after.hashes.items() if name in newer}
        mixed = replace(
            after if after.entry_file in hashes else before,
            hashes=hashes,
            import_folders=list(dict.fromkeys([*after.import_folders, *before.import_folders])),
            executable=sorted(hashes.keys() & {*before.executable, *after.executable}),
        )
        return saved_with(mixed, {name: text(applied) for name, text in self.texts.items()}, self.store)
