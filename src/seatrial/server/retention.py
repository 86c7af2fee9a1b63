"""Forgets what is past its time."""

import asyncio
import logging
from datetime import timedelta

from sqlalchemy import Connection

from seatrial.core.errors import StoreError
from seatrial.store import answers, approvals, deliveries, live
from seatrial.store.database import Store
from seatrial.store.tables.base import now

ANSWERS_KEPT = timedelta(days=1)
DELIVERIES_KEPT = timedelta(days=7)
_EVERY_S = 60

log = logging.getLogger(__name__)


def forget_expired(db: Connection, keep_days: float) -> None:
    live.forget(db, now() - timedelta(days=keep_days))
    approvals.forget(db, now() - timedelta(days=keep_days))
    answers.forget(db, now() - ANSWERS_KEPT)
    deliveries.forget(db, now() - DELIVERIES_KEPT)


async def keep_forgetting(store: Store, keep_days: float) -> None:
    pause_s = min(_EVERY_S, max(1.0, keep_days * 86_400)) if keep_days else _EVERY_S
    while True:
        try:
            await store.awrite(lambda db: forget_expired(db, keep_days))
        except StoreError as error:
            log.warning("expired records stay for now: %s", error)
        await asyncio.sleep(pause_s)
