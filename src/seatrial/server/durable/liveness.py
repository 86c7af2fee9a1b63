"""Says that this worker is alive, and hands the work of dead ones back to the queues."""

import logging
import os
import socket
import threading
import time

from dbos import DBOSClient

from seatrial.core.errors import StoreError
from seatrial.store import workers
from seatrial.store.database import Store
from seatrial.store.workers import Heartbeat

BEAT_S = 1.0
DEAD_AFTER_S = 10.0

log = logging.getLogger(__name__)


def _has_exited(worker: Heartbeat) -> bool:
    """Whether the worker was on this machine and its process is gone, so that nobody need wait for its silence."""
    if os.name != "posix" or worker.host != socket.gethostname():
        return False
    try:
        os.kill(worker.pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


class Liveness:
    def __init__(self, store: Store, worker_id: str) -> None:
        self._store = store
        self._own = Heartbeat(worker_id, socket.gethostname(), os.getpid(), 0)
        self._first_seen: dict[Heartbeat, float] = {}
        self._stopping = threading.Event()
        self._beat()

    def start_heartbeat(self, client: DBOSClient) -> None:
        """Starts the heartbeat in a thread, so that a busy event loop is not taken for a dead worker."""
        threading.Thread(target=self._beat_until_stopped, args=(client,), daemon=True).start()

    def leave(self) -> None:
        self._stopping.set()
        with self._store.write() as db:
            workers.remove(db, self._own.id)

    def _beat_until_stopped(self, client: DBOSClient) -> None:
        while not self._stopping.is_set():
            try:
                self._beat()
                if self._remove_dead_workers()[:1] == [self._own.id]:
                    self._requeue_orphans(client)
            except Exception as error:
                self._first_seen.clear()  # nobody could beat meanwhile
                log.warning("heartbeat failed: %s", error, exc_info=not isinstance(error, StoreError))
            self._stopping.wait(BEAT_S)

    def _beat(self) -> None:
        self._own = self._own._replace(beats=self._own.beats + 1)
        with self._store.write() as db:
            workers.beat(db, self._own)

    def _remove_dead_workers(self) -> list[str]:
        """Returns the ids of the living, in order."""
        with self._store.read() as db:
            listed = workers.listed(db)
        now = time.monotonic()
        self._first_seen = {worker: self._first_seen.get(worker, now) for worker in listed}
        dead = [worker for worker in listed if now - self._first_seen[worker] > DEAD_AFTER_S or _has_exited(worker)]
        for worker in dead:
            log.warning("worker %s on %s is gone", worker.id, worker.host)
            with self._store.write() as db:
                workers.remove(db, worker.id)
        return [worker.id for worker in listed if worker not in dead]

    def _requeue_orphans(self, client: DBOSClient) -> None:
        # In this order: a worker is listed before it takes any work.
        pending = client.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self._store.read() as db:
            living = {worker.id for worker in workers.listed(db)}
        if orphans := [workflow.workflow_id for workflow in pending if workflow.executor_id not in living]:
            client.resume_workflows(orphans)
