"""An agent's suite on a server: its policy, and its items.

An item that is changed or deleted is retired. It stays in force until it is settled too.
"""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Literal, get_args

from sqlalchemy import ColumnElement, Connection, bindparam, func, or_, select

from seatrial.core.data import batches
from seatrial.core.ids import digest
from seatrial.core.patterns import FROM_STORE
from seatrial.spec.suite import Suite
from seatrial.store import documents, findings
from seatrial.store.tables import KEYS_A_QUERY, last_number, now, policies, runs
from seatrial.store.tables import suite_items as items

Kind = Literal["test", "set", "probe", "rule"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Item:
    kind: Kind
    name: str
    body: bytes
    size: int = 1  # how many conversations it stands for
    created_at: datetime = field(default_factory=now, compare=False)
    retired_at: datetime | None = field(default=None, compare=False)
    retired_by: str | None = field(default=None, compare=False)
    number: int = field(default=0, compare=False)  # in the order of saving
    after_run: int = field(default=0, compare=False)  # the number of the agent's newest run when it was saved
    confirmed: bool = field(default=False, compare=False)  # by an admin, a promotion or the setting of a floor
    tried: bool = field(default=False, compare=False)  # it was there for the first gate since then

    @property
    def is_current(self) -> bool:
        return self.retired_at is None


@dataclass(frozen=True)
class Author:
    """Who changes a suite, and what their word counts for."""

    name: str
    is_admin: bool = False  # may take back what was never confirmed
    agrees: bool = False  # their removals are settled at once, and what they save is confirmed


@dataclass(frozen=True)
class Difference:
    """The names of the items that a replacement added, changed and deleted."""

    added: list[str]
    changed: list[str]
    deleted: list[str]


_ITEMS = select(*(items.c[each.name] for each in fields(Item)))


def item_id(agent_id: str, kind: Kind, name: str) -> str:
    """Returns an item's id, which stays the same when the item is changed."""
    return f"{kind}_{digest([agent_id, name])}"


def policy(db: Connection, agent_id: str) -> Suite | None:
    body = db.scalar(select(policies.c.body).filter_by(agent_id=agent_id))
    return None if body is None else Suite.model_validate_json(body, context=FROM_STORE)


def save_policy(db: Connection, agent_id: str, settings: Suite) -> None:
    """Saves the policy. If its rules changed, the agent's live chats are checked again."""
    if settings.rules != (policy(db, agent_id) or Suite()).rules:
        findings.ask_to_check(db, agent_id=agent_id)
    db.execute(policies.delete().filter_by(agent_id=agent_id))
    db.execute(policies.insert(), {"agent_id": agent_id, "body": documents.encode(settings)})


def _current(agent_id: str) -> ColumnElement[bool]:
    return (items.c.agent_id == agent_id) & items.c.retired_at.is_(None)


def _pending(agent_id: str) -> ColumnElement[bool]:
    return (items.c.agent_id == agent_id) & items.c.retired_at.is_not(None) & ~items.c.settled


def listed(db: Connection, agent_id: str, kind: Kind, limit: int | None = None, offset: int = 0) -> list[Item]:
    query = _ITEMS.where(_current(agent_id), items.c.kind == kind).order_by(items.c.position)
    return [Item(*row) for row in db.execute(query.limit(limit).offset(offset))]


def names(db: Connection, agent_id: str, kind: Kind) -> list[str]:
    return list(db.scalars(select(items.c.name).where(_current(agent_id), items.c.kind == kind)))


def pending_names(db: Connection, agent_id: str, kind: Kind) -> list[str]:
    return list(db.scalars(select(items.c.name).where(_pending(agent_id), items.c.kind == kind)))


def count_forms(db: Connection, agent_id: str) -> dict[tuple[Kind, str], int]:
    """How many forms each item has ever had, by kind and name."""
    query = select(items.c.kind, items.c.name, func.count()).filter_by(agent_id=agent_id)
    return {(kind, name): count for kind, name, count in db.execute(query.group_by(items.c.kind, items.c.name))}


def in_force(db: Connection, agent_id: str) -> list[Item]:
    """The retired items that are not settled, oldest first, and then the current ones in their order."""
    query = _ITEMS.where(or_(_current(agent_id), _pending(agent_id))).order_by(items.c.position, items.c.number)
    found = [Item(*row) for row in db.execute(query)]
    return sorted(found, key=lambda item: (item.is_current, 0 if item.is_current else item.number))


def find(db: Connection, wanted_id: str) -> Item | None:
    row = db.execute(_ITEMS.where(items.c.id == wanted_id, items.c.retired_at.is_(None))).first()
    return Item(*row) if row else None


def sizes(db: Connection, agent_id: str) -> tuple[int, int]:
    """How many conversations the current items stand for, and how many the pending ones."""
    total = select(func.coalesce(func.sum(items.c.size), 0))
    current, retired = (db.scalar(total.where(each)) for each in (_current(agent_id), _pending(agent_id)))
    return int(current or 0), int(retired or 0)


def append(db: Connection, agent_id: str, item: Item, author: Author) -> None:
    last = db.scalar(select(func.max(items.c.position)).where(_current(agent_id), items.c.kind == item.kind))
    _insert(db, agent_id, [((last or 0) + 1, item)], author.agrees)


def change(db: Connection, agent_id: str, old: Item, new: Item | None, author: Author) -> None:
    """Puts `new` in the place of `old`. With None, it deletes `old`."""
    position = db.execute(select(items.c.position).filter_by(number=old.number)).scalar_one()
    _retire(db, agent_id, old.kind, [old.name], [] if new and new.name == old.name else [old.name], author)
    _insert(db, agent_id, [(position, new)] if new else [], author.agrees)


def adopt(db: Connection, agent_id: str, missing: Sequence[Item]) -> None:
    """Adds items as removed ones that are still in force."""
    _insert(db, agent_id, [(0, dataclasses.replace(item, retired_at=now())) for item in missing], confirmed=True)


def settle(db: Connection, agent_id: str, numbers: Sequence[int]) -> list[dict[str, str | None]]:
    """Takes these retired items out of force. Returns those that were in force, as the audit trail names them."""
    settled: list[dict[str, str | None]] = []
    for batch in batches(numbers, KEYS_A_QUERY):
        chosen = items.update().where(_pending(agent_id), items.c.number.in_(batch))
        rows = db.execute(chosen.values(settled=True).returning(items.c.id, items.c.name, items.c.retired_by))
        settled += [{"id": row.id, "name": row.name, "removed_by": row.retired_by} for row in rows]
    return settled


def confirm(db: Connection, agent_id: str, kinds: Collection[Kind] = KINDS, up_to: int | None = None) -> None:
    """Makes the current items, up to this number, those on which the floors are held from now on."""
    of_agent = items.update().where(items.c.agent_id == agent_id, items.c.kind.in_(kinds))
    chosen = of_agent.where(_current(agent_id), ~items.c.confirmed)
    db.execute((chosen if up_to is None else chosen.where(items.c.number <= up_to)).values(confirmed=True))
    db.execute(of_agent.where(items.c.tried).values(tried=False))


def mark_tried(db: Connection, agent_id: str, kinds: Collection[Kind]) -> None:
    """Marks the current items of these kinds, unless an earlier gate has marked some."""
    of_kinds = (items.c.agent_id == agent_id) & items.c.kind.in_(kinds) & ~items.c.settled
    if db.scalar(select(items.c.number).where(of_kinds, items.c.tried).limit(1)) is None:
        db.execute(items.update().where(of_kinds, _current(agent_id)).values(tried=True))


def replace(db: Connection, agent_id: str, kind: Kind, new: Sequence[Item], author: Author) -> Difference:
    """Makes these the current items of their kind. Those that stay the same keep their age."""
    query = select(items.c.name, items.c.number, items.c.position, items.c.body)
    old = {row.name: row for row in db.execute(query.where(_current(agent_id), items.c.kind == kind))}
    same = {item.name: at for at, item in enumerate(new) if item.name in old and old[item.name].body == item.body}
    by_number = items.update().where(items.c.number == bindparam("which"))
    given = {item.name for item in new}
    deleted = [name for name in old if name not in given]
    _retire(db, agent_id, kind, [name for name in old if name not in same], deleted, author)
    if moved := [{"which": old[name].number, "to": at} for name, at in same.items() if old[name].position != at]:
        db.execute(by_number.values(position=bindparam("to")), moved)
    _insert(db, agent_id, [(at, item) for at, item in enumerate(new) if item.name not in same], author.agrees)
    return Difference(
        added=[item.name for item in new if item.name not in old],
        changed=[name for name in old if name in given and name not in same],
        deleted=deleted,
    )


def _retire(
    db: Connection, agent_id: str, kind: Kind, retired: Sequence[str], deleted: Sequence[str], author: Author
) -> None:
    """Retires the items with these names. To agree to a deletion settles the item's earlier forms too."""

    def each_of(some: Sequence[str]) -> list[dict[str, str]]:
        return [{"which": item_id(agent_id, kind, name)} for name in some]

    forms = items.update().where(items.c.id == bindparam("which"))
    settled = author.agrees or (~items.c.confirmed if author.is_admin else False)
    if retired:
        current = forms.where(items.c.retired_at.is_(None))
        db.execute(current.values(retired_at=now(), retired_by=author.name, settled=settled), each_of(retired))
    if deleted and author.agrees:
        db.execute(forms.values(settled=True), each_of(deleted))


def _insert(db: Connection, agent_id: str, placed: Sequence[tuple[int, Item]], confirmed: bool) -> None:
    after_run = last_number(db, runs, agent_id)
    rows = [
        {
            "agent_id": agent_id,
            "kind": item.kind,
            "id": item_id(agent_id, item.kind, item.name),
            "name": item.name,
            "position": position,
            "size": item.size,
            "created_at": item.created_at,
            "retired_at": item.retired_at,
            "body": item.body,
            "after_run": after_run,
            "confirmed": confirmed,
        }
        for position, item in placed
    ]
    if rows:
        db.execute(items.insert(), rows)
