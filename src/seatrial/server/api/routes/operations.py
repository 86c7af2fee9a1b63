"""Health and metrics. They need no key, and tell nothing about any agent."""

from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import Field

from seatrial.core.errors import StoreError
from seatrial.core.results.base import Document
from seatrial.server.api.openapi import ERRORS
from seatrial.store import deliveries, run_totals, workers
from seatrial.store.database import Store

router = APIRouter(tags=["operations"])


class Health(Document):
    status: str = "ok"
    workers: int = Field(description="With none, runs stay queued.")


class StoreFigures(Collector):
    """The same from every API process."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        runs = GaugeMetricFamily("seatrial_runs", "Runs in the store.", labels=("kind", "status"))
        try:
            with self._store.read() as db:
                for kind, status, count in run_totals.by_kind_and_status(db):
                    runs.add_metric((kind, status), count)
                yield runs
                yield GaugeMetricFamily("seatrial_workers", "Workers that are alive.", workers.count(db))
                yield GaugeMetricFamily("seatrial_webhooks_waiting", "Yet to be delivered.", deliveries.waiting(db))
            reachable = 1
        except StoreError:
            reachable = 0
        yield GaugeMetricFamily("seatrial_store_up", "Whether the store answered.", reachable)


@router.get("/health", responses={503: ERRORS[503]})
def health(request: Request) -> Health:
    with request.app.state.store.read() as db:
        return Health(workers=workers.count(db))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)
