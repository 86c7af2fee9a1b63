"""What a report says, in the order that it says it. Each format only lays this out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from seatrial.core.results.base import Change, Conclusion
from seatrial.core.verdict import Evidence, Status

CONCLUSION_STATUS: dict[Conclusion, Status] = {"pass": "pass", "fail": "fail", "inconclusive": "error"}


@dataclass(slots=True)
class Side:
    """How one version did on a case, and the conversation that shows it."""

    label: str
    status: Status
    outcome: str  # such as "failed", or "failed 8 of 8"
    conversation_id: str | None
    evidence: Sequence[Evidence] = ()


@dataclass(slots=True)
class Item:
    """A test, a probe, a golden-set row or a check on the whole suite."""

    name: str
    status: Status
    word: str  # the status in this kind's terms, such as "compromised"
    reasons: Sequence[str] = ()
    about: str = ""
    remedy: str = ""
    sides: Sequence[Side] = ()  # the baseline first
    replayed: bool = False  # it has several attempts, which are worth showing
    tone: Status | None = None  # what it really did, where `status` is skipped because the run tolerates that
    is_case: bool = True  # its name finds its attempts, as a behaviour's does not
    count: int = 1  # more, where it stands for many cases with one cause

    @property
    def reasons_in_one_line(self) -> str:
        """Sentences follow each other, and a semicolon parts any other reasons."""
        return " ".join([*(each + ";" * (not each.endswith(".")) for each in self.reasons[:-1]), *self.reasons[-1:]])


@dataclass(slots=True)
class Section:
    """Items that need the reader's attention for one reason."""

    key: str
    title: str
    items: Sequence[Item]
    note: str = ""
    brief: bool = False  # these did not decide the run, so short formats leave out their conversations
    whole: bool = False  # a listing, in which every format names every item

    @property
    def total(self) -> int:
        return sum(item.count for item in self.items)

    def shortened(self, detailed: int, named: int) -> tuple[Sequence[Item], Sequence[Item], int]:
        """The items to show with their conversations, those to name, and how many that leaves out."""
        if self.whole:
            return (), self.items, 0
        if self.brief:
            detailed, named = 0, named // 2
        end = detailed + named
        return self.items[:detailed], self.items[detailed:end], sum(item.count for item in self.items[end:])


@dataclass(slots=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the first so many hold words, and the others numbers
    detail: bool = False  # only for formats with room to spare

    def shortened(self, most: int) -> "Table":
        if len(self.rows) <= most:
            return self
        rest = [f"and {len(self.rows) - most:,} more", *[""] * (len(self.header) - 1)]
        return replace(self, rows=[*self.rows[:most], rest])


@dataclass(slots=True)
class ShortForm:
    """What stands for a report's tables where there is nothing to act on."""

    table: Table
    remarks: list[str]


@dataclass(slots=True)
class Report:
    summary: str  # one sentence that explains the verdict
    sections: list[Section] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    suites: dict[str, list[Item]] = field(default_factory=dict)  # every case; only what counts against the run fails
    changes: Sequence[Change] = ()
    warnings: list[str] = field(default_factory=list)  # what limits the verdict itself
    notes: list[str] = field(default_factory=list)
    not_checked: list[tuple[str, str]] = field(default_factory=list)  # what, and why
    next_steps: list[str] = field(default_factory=list)
    commands: list[tuple[str, str]] = field(default_factory=list)  # what for, and the command
    verdict: str = ""
    tone: Status | None = None  # how the verdict is coloured, by default as the run's conclusion
    excused: bool = False  # the command succeeds whatever was found, as under an override
    title: str = ""
    effort: str = ""  # the main facts, in one line
    facts: dict[str, str] = field(default_factory=dict)
    short_form: ShortForm | None = None

    def not_checked_lines(self) -> list[str]:
        return [f"{what}: {why}" for what, why in self.not_checked]
