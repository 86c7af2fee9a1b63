"""Health and metrics. They need no key, and tell nothing about any agent."""

from collections.abc import Callable, Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import Field

from seatrial.core.errors import StoreError
from seatrial.core.results.base import Document
from seatrial.server.api.openapi import ERRORS
from seatrial.service.hosted.operations import Workload, count_workers

router = APIRouter(tags=["operations"])


class Health(Document):
    status: str = "ok"
    workers: int = Field(description="With none, runs stay queued.")


class WorkloadCollector(Collector):
    """Reports the store's runs, workers and webhooks, which are the same from every API process."""

    def __init__(self, measure: Callable[[], Workload]) -> None:
        self._measure = measure

    def collect(self) -> Iterator[Metric]:
        runs = GaugeMetricFamily("seatrial_runs", "Runs in the store.", labels=("kind", "status"))
        try:
            workload = self._measure()
            for kind, status, count in workload.runs:
                runs.add_metric((kind, status), count)
            yield runs
            yield GaugeMetricFamily("seatrial_workers", "Workers that are alive.", workload.workers)
            yield GaugeMetricFamily("seatrial_webhooks_waiting", "Yet to be delivered.", workload.webhooks_waiting)
            reachable = 1
        except StoreError:
            reachable = 0
        yield GaugeMetricFamily("seatrial_store_up", "Whether the store answered.", reachable)


@router.get("/health", responses={503: ERRORS[503]})
def health(request: Request) -> Health:
    return Health(workers=count_workers(request.app.state.store))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)
