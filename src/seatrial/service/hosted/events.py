"""What follows a finished run: its events go into the outbox of webhooks."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from seatrial.core.errors import ConflictError
from seatrial.core.ids import digest
from seatrial.core.results.base import RunRecord
from seatrial.core.results.gate import GateReport
from seatrial.core.results.soak import SoakResult
from seatrial.service.hosted.settings import Settings
from seatrial.service.releases import release_result
from seatrial.service.switch import record_failure
from seatrial.spec.server import EventType, Webhook
from seatrial.store import deliveries, runs, versions
from seatrial.store.database import Store
from seatrial.store.tables import now

MOST_FINDINGS = 50


def endpoint_of(webhook: Webhook) -> str:
    return digest([webhook.url, webhook.secret_env])


def run_finished(store: Store, settings: Settings, run_id: str) -> None:
    """Queues the run's webhooks. It is safe to call more than once for a run."""
    with store.read() as db:
        record = runs.load(db, run_id)
        about = {"agent_id": record.agent_id, "agent_name": versions.agent_name(db, record.agent_id), "run_id": run_id}
    for kind, data in _events(store, record):
        event = {"type": kind, "timestamp": record.finished_at or now(), "data": about | data}
        with store.write() as db:
            for webhook in settings.server.webhooks:
                if kind in webhook.events:
                    deliveries.add(
                        db, f"msg_{digest([run_id, kind])}", endpoint_of(webhook), msgspec.json.encode(event)
                    )


def _events(store: Store, record: RunRecord) -> Iterator[tuple[EventType, dict[str, Any]]]:
    if record.kind not in ("gate", "soak"):
        return
    sides = {"candidate_version_id": record.candidate_version_id}
    release = None
    if record.kind == "gate":
        with suppress(ConflictError):
            release = release_result(store, record.id)  # also carries out an override whose gate could not run
        if release is None:
            record_failure(store, record.id)
    if release and not (release.error and release.error.code == "run_cancelled"):
        data = sides | release.model_dump(include={"action", "live_version_id", "previous_version_id", "overridden"})
        report = release.gate_report
        found = [*report.blockers, *report.unknown][:MOST_FINDINGS] if report else []
        data["decision"] = report and report.decision
        data["findings"] = [finding.model_dump(include={"check", "id", "reason"}) for finding in found]
        yield "refusal" if release.error else "promotion", data
    with store.read() as db:
        result = runs.result_of(db, record)
    soak = result.soak if isinstance(result, GateReport) else result if isinstance(result, SoakResult) else None
    if soak and soak.alerts:
        yield "alert", sides | {"alerts": [alert.model_dump() for alert in soak.alerts]}
