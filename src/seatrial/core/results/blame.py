"""Which part of a change caused each blocker of a gate."""

from typing import Literal

from pydantic import Field

from seatrial.core.formatting import plural
from seatrial.core.results.base import Change, Document, RunResult
from seatrial.core.results.gate import Cause, Part


class Unexplained(Document):
    id: str
    reason: str
    suspects: list[Part] = Field([], description="The parts that were still in question, if they are few.")


class BlameResult(RunResult):
    kind: Literal["blame"] = "blame"
    gate_run_id: str
    causes: list[Cause] = Field([])
    unexplained: list[Unexplained] = Field([], description="The blockers whose cause was not found.")
    parts: int = Field(0, description="How many parts the change has.")
    changes: list[Change] = Field([])

    def headline(self) -> str:
        return f"{len(self.causes)} of {plural(len(self.causes) + len(self.unexplained), 'blocker')} explained"
