"""Lists, adds and deletes an agent's own red-team rules, one at a time."""

from sqlalchemy import Connection

from seatrial.core.errors import InputError, NotFoundError
from seatrial.service.hosted.access import Caller
from seatrial.service.hosted.cases import Deleted
from seatrial.service.hosted.policy import replace_items
from seatrial.service.hosted.workspaces import author_of, item_of, suite_of
from seatrial.spec.redteam import Rule
from seatrial.store import agents, suites


def list_rules(caller: Caller, agent_id: str) -> tuple[Rule, ...]:
    with caller.read() as db:
        return suite_of(db, agents.load(db, agent_id), "rule").red_team.rules


def add_rule(db: Connection, caller: Caller, agent_id: str, rule: Rule) -> None:
    agents.load(db, agent_id, lock=True)
    saved = suites.listed(db, agent_id, "rule")
    if any(item.name == rule.name for item in saved):
        raise InputError(f"This agent already has the red-team rule {rule.name!r}.")
    replace_items(db, caller, agent_id, {"rule": [*saved, item_of("rule", rule)]})


def delete_rule(caller: Caller, agent_id: str, name: str) -> Deleted:
    """Deletes a rule. Unless an admin deletes it, it stays in force until one agrees."""

    def delete(db: Connection) -> Deleted:
        agents.load(db, agent_id, lock=True)
        saved = suites.listed(db, agent_id, "rule")
        if len(rest := [item for item in saved if item.name != name]) == len(saved):
            raise NotFoundError(f"This agent has no red-team rule {name!r}.")
        replace_items(db, caller, agent_id, {"rule": rest})
        return Deleted(id=name, pending=not author_of(caller).agrees)

    return caller.write(Deleted, delete)
