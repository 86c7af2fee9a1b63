"""Lists, adds and deletes an agent's own red-team rules, one at a time."""

from sqlalchemy import Connection

from seatrial.core.errors import InputError, NotFoundError
from seatrial.core.results.base import Document
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.policy import replace_items
from seatrial.service.hosted.workspaces import author_of, item_of, suite_of
from seatrial.spec.redteam import Rule
from seatrial.store import agents, suites


class DeletedRule(Document):
    pending: bool


def list_rules(caller: Caller, agent_id: str) -> tuple[Rule, ...]:
    with caller.read() as db:
        return suite_of(db, agents.load(db, agent_id), "rule").red_team.rules


def add_rule(db: Connection, caller: Caller, agent_id: str, rule: Rule) -> None:
    agents.load(db, agent_id, lock=True)
    saved = suites.listed(db, agent_id, "rule")
    if any(item.name == rule.name for item in saved):
        raise InputError(f"This agent already has the red-team rule {rule.name!r}.")
    replace_items(db, caller, agent_id, {"rule": [*saved, item_of("rule", rule)]}, author_of(caller))


def delete_rule(caller: Caller, agent_id: str, name: str) -> DeletedRule:
    """As with a test, a developer's deletion waits for an admin."""

    def delete(db: Connection) -> DeletedRule:
        agents.load(db, agent_id, lock=True)
        saved, author = suites.listed(db, agent_id, "rule"), author_of(caller)
        if len(rest := [item for item in saved if item.name != name]) == len(saved):
            raise NotFoundError(f"This agent has no red-team rule {name!r}.")
        replace_items(db, caller, agent_id, {"rule": rest}, author)
        return DeletedRule(pending=not author.agrees)

    return caller.write(DeletedRule, delete)
