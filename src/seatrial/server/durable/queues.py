"""The DBOS queues that workers share."""

import asyncio
from collections.abc import Sequence
from typing import Any

from dbos import DBOS, DBOSClient, DBOSConfig, EnqueueOptions, WorkflowStatus
from sqlalchemy import Engine

from seatrial.store.database import Store, engine_for

APPLICATION = "seatrial"
# Workflows take only ids and keep their state in the store, so any release can go on with another's.
WORKFLOW_VERSION = "1"
POLL_S = 0.05
IDLE_POLL_S = 2.0  # a poll takes milliseconds of CPU, so the queues are woken while there is a run
RUNS_A_WORKER = 32

# Each queue has one workflow, of the same name.
RUN = "run"
SHARD = "shard"
SHARDS_AT_ONCE = 2  # with a second at hand, a worker stays busy while the first one's last conversations end
PARTITION = "share"

UNFINISHED = ["PENDING", "ENQUEUED"]


def _system_engine(store: Store) -> Engine:
    """Opens the queues' database. On SQLite it is a file of its own, so that polling never holds the store's lock."""
    url = store.engine.url
    if store.is_sqlite:
        url = url.set(database=f"{url.database}-queues")
    return engine_for(url.render_as_string(hide_password=False))


class Queues:
    def __init__(self, store: Store, worker_id: str) -> None:
        self._engine = _system_engine(store)
        config: DBOSConfig = {
            "name": APPLICATION,
            "system_database_url": self._engine.url.render_as_string(),
            "system_database_engine": self._engine,
            "application_version": WORKFLOW_VERSION,
            "executor_id": worker_id,
            "use_listen_notify": False,
            "log_level": "WARNING",
        }
        DBOS(config=config)

    async def start(self) -> None:
        """Starts taking work. Call it on the event loop that workflows are to run on."""
        DBOS.launch()
        await DBOS.register_queue_async(RUN, worker_concurrency=RUNS_A_WORKER, polling_interval_sec=IDLE_POLL_S)
        await DBOS.register_queue_async(
            SHARD, partition_worker_concurrency=SHARDS_AT_ONCE, polling_interval_sec=IDLE_POLL_S
        )
        await DBOS.register_queue_async(PARTITION, partition_worker_concurrency=1, polling_interval_sec=IDLE_POLL_S)
        self.client = await asyncio.to_thread(
            DBOSClient, system_database_engine=self._engine, application_name=APPLICATION
        )

    def wake(self, *queues: str) -> None:
        for queue in queues:
            DBOS.wake_queue(queue)

    async def put(self, queue: str, workflow_id: str, *arguments: Any, partition: str | None = None) -> None:
        """Enqueues a workflow. Putting the same id twice runs it once."""
        options: EnqueueOptions = {
            "queue_name": queue,
            "workflow_name": queue,
            "workflow_id": workflow_id,
            "app_version": WORKFLOW_VERSION,
        }
        if partition:
            options["queue_partition_key"] = partition
        await self.client.enqueue_async(options, *arguments)

    async def unfinished(self, id_prefix: str) -> list[str]:
        found = await self.client.list_workflows_async(
            workflow_id_prefix=id_prefix, status=UNFINISHED, load_input=False, load_output=False
        )
        return [workflow.workflow_id for workflow in found]

    async def take_finished(self, workflow_ids: Sequence[str]) -> list[WorkflowStatus]:
        """Those of these workflows that have ended, which are then forgotten."""
        found = await self.client.list_workflows_async(
            workflow_ids=list(workflow_ids),
            status=["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"],
            load_input=False,
        )
        if found:
            await self.client.delete_workflows_async([workflow.workflow_id for workflow in found])
        return found
