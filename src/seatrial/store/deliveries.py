"""The outbox of webhooks."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from seatrial.store.tables import deliveries, insert_if_new, now


@dataclass(frozen=True)
class Delivery:
    event_id: str
    endpoint: str  # a digest, since the address may hold a credential
    attempts: int
    body: bytes


def add(db: Connection, event_id: str, endpoint: str, body: bytes) -> None:
    row = {"event_id": event_id, "endpoint": endpoint, "body": body, "due_at": now()}
    db.execute(insert_if_new(db, deliveries), row)


def due(db: Connection, endpoint: str, limit: int) -> list[Delivery]:
    query = select(deliveries.c.event_id, deliveries.c.endpoint, deliveries.c.attempts, deliveries.c.body)
    query = query.where(deliveries.c.due_at <= now(), deliveries.c.endpoint == endpoint)
    return [Delivery(*row) for row in db.execute(query.order_by(deliveries.c.due_at).limit(limit))]


def claim(db: Connection, delivery: Delivery, until: datetime) -> bool:
    """Takes the next attempt for this process. If it dies, the delivery is due again at `until`."""
    same = deliveries.update().filter_by(event_id=delivery.event_id, endpoint=delivery.endpoint)
    taken = same.filter_by(attempts=delivery.attempts).values(attempts=delivery.attempts + 1, due_at=until)
    return db.execute(taken).rowcount == 1


def reschedule(db: Connection, delivery: Delivery, due_at: datetime | None) -> None:
    """Sets when the delivery is tried again. With None, it is not."""
    same = deliveries.update().filter_by(event_id=delivery.event_id, endpoint=delivery.endpoint)
    db.execute(same.values(due_at=due_at))


def waiting(db: Connection) -> int:
    return db.execute(select(func.count(deliveries.c.due_at))).scalar_one()


def forget(db: Connection, before: datetime) -> None:
    db.execute(deliveries.delete().where(deliveries.c.created_at < before))
