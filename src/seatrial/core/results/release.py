"""What comes of a promotion or a rollback, and its record."""

from datetime import datetime

from pydantic import Field, JsonValue

from seatrial.core.results.base import Document
from seatrial.core.results.gate import GateReport, Switch


class Refusal(Document):
    code: str = "gate_refused"
    message: str
    status: int = 422


class ReleaseResult(Switch):
    run_id: str
    error: Refusal | None = Field(None, description="Set when the gate refused.")
    gate_report: GateReport | None = Field(description="Null when the gate is off, or could not run.")

    @property
    def exit_code(self) -> int:
        return self.gate_report.exit_code if self.gate_report and self.error else 0

    def headline(self) -> str:
        live = self.live_version_id
        if self.error:
            return f"Refused: {live} stays live." if live else "Refused: no version is live."
        how = ", by override" if self.overridden else "" if self.gated else ", with the gate turned off"
        return f"{'Promoted' if self.action == 'promote' else 'Rolled back'}: {live} is live{how}."


class AuditEntry(Document):
    id: int
    agent_id: str | None
    created_at: datetime
    actor: str
    action: str = Field(description="Such as promote, rollback, promote_refused or rollback_refused.")
    reason: str | None
    detail: dict[str, JsonValue]


class VersionSummary(Document):
    id: str
    created_at: datetime
    model: str = Field(description="The model, or where the agent's own code is.")
    live: bool
    last_made_live_at: datetime | None
