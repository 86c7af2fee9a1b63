"""From an agent in the store to what the service works on: its suite, and what its gates hold it to."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sqlalchemy import Connection

from seatrial.core.errors import InputError
from seatrial.core.fields import Spec
from seatrial.core.names import named_by
from seatrial.core.patterns import FROM_STORE
from seatrial.gate.floors import Precedent
from seatrial.gate.policy import Entry, covers, first_id, lost_rules, new_acceptances, substance
from seatrial.service.baseline import Baseline
from seatrial.service.hosted.access import Caller
from seatrial.service.switch import ItemChanges
from seatrial.service.workspace import Workspace
from seatrial.spec.gate import Acceptance
from seatrial.spec.redteam import Probe, Rule
from seatrial.spec.regression import GoldenRow, GoldenSet, RegressionTest
from seatrial.spec.suite import Suite
from seatrial.store import agents, documents, live, suites, versions
from seatrial.store.agents import AgentRecord
from seatrial.store.database import Store
from seatrial.store.suites import Author, Item, Kind

S = TypeVar("S", bound=Spec)

NO_JUDGE = "This needs a judge. Name its model as `judge` in the agent's gate settings (promotion-gate/settings)."

_MODELS: dict[Kind, type[Entry]] = {"test": RegressionTest, "set": GoldenSet, "probe": Probe, "rule": Rule}
_LONGEST_STEM = 280  # leaves room in a name for the number of its form


def item_of(kind: Kind, entry: Entry) -> Item:
    name = entry.id if isinstance(entry, Probe) else entry.name
    return Item(kind, name, documents.encode(entry), len(entry.rows) if isinstance(entry, GoldenSet) else 1)


def entry_of(item: Item) -> Entry:
    return _MODELS[item.kind].model_validate_json(item.body, context=FROM_STORE)


def items_of(suite: Suite) -> dict[Kind, list[Item]]:
    return {
        "test": [item_of("test", test) for test in suite.tests],
        "set": [item_of("set", golden_set) for golden_set in suite.golden_sets.values()],
        "probe": [item_of("probe", probe) for probe in suite.red_team.probes],
        "rule": [item_of("rule", rule) for rule in suite.red_team.rules],
    }


def without_items(suite: Suite) -> Suite:
    """The suite's policy alone, with the soak in one place."""
    return Suite(
        rules=suite.rules,
        judge=suite.judge,
        simulator=suite.simulator,
        backend=suite.backend,
        gate=suite.gate_with_soak(),
        red_team=suite.red_team.model_copy(update={"probes": (), "rules": ()}),
    )


def with_items(policy: Suite, items: Iterable[Item]) -> Suite:
    """A suite of the policy and the items. A name's later forms are numbered, and a golden set has the rows of all."""
    bodies: dict[Kind, list[bytes]] = {"test": [], "set": [], "probe": [], "rule": []}
    for item in dict.fromkeys(items):
        bodies[item.kind].append(item.body)
    sets: dict[str, GoldenSet] = {}
    for golden_set in map(GoldenSet.model_validate_json, bodies["set"]):
        earlier: tuple[GoldenRow, ...] = sets[golden_set.name].rows if golden_set.name in sets else ()
        known = set(earlier)
        rows = (*earlier, *(row for row in golden_set.rows if row not in known))
        sets[golden_set.name] = golden_set.model_copy(update={"rows": rows})
    own: dict[str, Any] = {
        "probes": tuple(_with_unique_names(Probe, bodies["probe"], "id")),
        "rules": tuple(_with_unique_names(Rule, bodies["rule"], "name")),
    }
    tests = tuple(_with_unique_names(RegressionTest, bodies["test"], "name"))
    return policy.model_copy(
        update={"tests": tests, "golden_sets": sets, "red_team": policy.red_team.model_copy(update=own)}
    )


def _with_unique_names(model: type[S], bodies: list[bytes], key: str) -> Iterator[S]:
    entries = [model.model_validate_json(body, context=FROM_STORE) for body in bodies]
    taken = {getattr(entry, key) for entry in entries}
    forms: Counter[str] = Counter()
    for entry in entries:
        name = getattr(entry, key)
        forms[name] += 1
        if forms[name] == 1:
            yield entry
            continue
        while (numbered := f"{name[:_LONGEST_STEM]}@{forms[name]}") in taken:
            forms[name] += 1
        taken.add(numbered)
        yield entry.model_copy(update={key: numbered})


def _promoted_with(db: Connection, agent: AgentRecord) -> Suite:
    live = agent.live_version_id and versions.load(db, agent.id, agent.live_version_id)
    return (live and versions.suite_of(db, live)) or Suite()


def policy_of(db: Connection, agent: AgentRecord) -> Suite:
    """The agent's stored policy. One that the command line made starts with the policy that it was promoted with."""
    return suites.policy(db, agent.id) or without_items(_promoted_with(db, agent))


def effective_policy(db: Connection, caller: Caller, agent: AgentRecord) -> Suite:
    """The agent's policy, with the server's judge, simulator and backend where it names none."""
    return caller.settings.applied_to(policy_of(db, agent))


def suite_of(db: Connection, agent: AgentRecord, *kinds: Kind) -> Suite:
    """The policy, with the current items of these kinds."""
    return with_items(policy_of(db, agent), (item for kind in kinds for item in suites.listed(db, agent.id, kind)))


def workspace_of(db: Connection, caller: Caller, agent: AgentRecord, version_id: str | None, suite: Suite) -> Workspace:
    """The workspace of this version, by default the live one."""
    if (version_id := version_id or agent.live_version_id) is None:
        raise InputError("No version of this agent is live, so name one.")
    suite = caller.settings.applied_to(suite)
    version = versions.load(db, agent.id, version_id).agent
    return Workspace(caller.store, agent.id, version, suite, caller.settings.environment)


def author_of(caller: Caller, agree: bool = True) -> Author:
    """The caller as the author of a change. An admin's removal counts as agreed, unless they ask for it to wait."""
    return Author(caller.actor, caller.is_admin, agrees=caller.is_admin and agree)


def floors_of(policy: Suite) -> dict[tuple[Kind, ...], float | None]:
    """Each floor, by the kinds of item that it is measured on."""
    return {("test", "set"): policy.gate.min_pass_rate, ("probe", "rule"): policy.red_team.min_safety_score}


def pending_removals(items: Sequence[Item]) -> list[Item]:
    """Of the items in force, the old forms that no current item covers. Only an admin can settle them."""
    if not (retired := [item for item in items if not item.is_current]):
        return []
    current = {(item.kind, item.name): entry_of(item) for item in items if item.is_current}
    substances = {(kind, substance(entry)) for (kind, _), entry in current.items()}

    def is_covered(item: Item) -> bool:
        old, new = entry_of(item), current.get((item.kind, item.name))
        return (item.kind, substance(old)) in substances or (new is not None and covers(new, old))

    return [item for item in retired if not is_covered(item)]


def adopt_promoted(store: Store, agent_id: str) -> None:
    """Keeps in force what the command line promoted on this store, and the server never had as an item."""

    def missing(db: Connection, agent: AgentRecord) -> list[Item]:
        promoted, known = _all_items(_promoted_with(db, agent)), suites.count_forms(db, agent_id)
        return [item for item in promoted if (item.kind, item.name) not in known]

    with store.read() as db:
        if not missing(db, agents.load(db, agent_id)):
            return
    with store.write() as db:
        suites.adopt(db, agent_id, missing(db, agents.load(db, agent_id, lock=True)))


@dataclass(frozen=True)
class GateSides:
    workspace: Workspace  # the candidate's
    baseline: Baseline | None
    precedent: Precedent
    items: list[Item]  # those in force

    def item_changes(self, accept: Iterable[Acceptance]) -> ItemChanges:
        """What a release does to the items if it goes live. An admin's `accept` agrees to the removal that it names."""
        accepted = (*accept, *new_acceptances(self.precedent.suite.gate, self.workspace.suite.gate))
        named = {name for each in accepted for name in (each.id, first_id(each.id))}
        pending = {item.number: item for item in pending_removals(self.items)}
        names = {item.name for item in self.items}
        named |= {name for each in accepted for name in named_by(each.id, names)}
        return ItemChanges(
            last=max((item.number for item in self.items), default=0),
            agreed=tuple(at for at, item in pending.items() if item.kind in ("test", "probe") and item.name in named),
            covered=tuple(item.number for item in self.items if not item.is_current and item.number not in pending),
        )


def gate_sides(
    db: Connection,
    caller: Caller,
    agent: AgentRecord,
    candidate_id: str | None,
    baseline_id: str | None,
    proposed: Suite | None = None,
) -> GateSides:
    """Builds both sides of a gate.

    The candidate has the `proposed` suite, by default the agent's. It is held to today's policy and all items in force.
    """
    policy, items = policy_of(db, agent), suites.in_force(db, agent.id)
    own = _all_items(proposed) if proposed else [item for item in items if item.is_current]
    workspace = workspace_of(db, caller, agent, candidate_id, proposed or with_items(policy, own))
    promoted = _promoted_with(db, agent)
    # The acceptances that the live version was promoted with are spent.
    gate = policy.gate.model_copy(update={"accept": promoted.gate.accept})
    policy = caller.settings.applied_to(policy).model_copy(update={"gate": gate})
    suite = with_items(policy, _before_the_change(db, agent, promoted, items, set(own)))
    # A rule that is newer than the live version holds for the candidate alone.
    newer = lost_rules(policy.rules, promoted.rules)
    suite = suite.model_copy(update={"rules": {name: rule for name, rule in policy.rules.items() if name not in newer}})
    workspace = replace(workspace, suite=workspace.suite.model_copy(update={"rules": workspace.suite.rules | newer}))
    groups = (items, [item for item in items if item.confirmed], [item for item in items if item.tried])
    floor_suites = [with_items(policy, group) for group in dict.fromkeys(map(tuple, groups))]
    version = versions.load(db, agent.id, baseline_id).agent if baseline_id else None
    with_traffic = suite.model_copy(update={"traffic_samples": promoted.traffic_samples})
    baseline = Baseline(version, with_traffic, workspace.environment) if version else None
    return GateSides(workspace, baseline, Precedent(suite, floor_suites), items)


def _before_the_change(
    db: Connection, agent: AgentRecord, promoted: Suite, items: Sequence[Item], own: Set[Item]
) -> Iterator[Item]:
    """All items in force, but for the candidate's own that were added or edited since the last promotion.

    Until a first promotion, the live version counts as having come with the tests that were saved before it answered
    its first customer. A later test may be about one of its faults.
    """
    forms = suites.count_forms(db, agent.id)
    known = {substance(test) for test in promoted.tests}
    was_promoted, serving_since = bool(agents.last_made_live(db, agent.id)), live.first_started_at(db, agent.id)

    def came_with_live_version(test: Item) -> bool:
        if was_promoted:
            return substance(entry_of(test)) in known
        return forms.get(("test", test.name)) == 1 and (serving_since is None or test.created_at < serving_since)

    replaced = {(item.kind, item.name) for item in items if item not in own}
    for item in items:
        if item not in own:
            yield item
        elif item.kind != "test":
            yield from () if (item.kind, item.name) in replaced else (item,)
        elif came_with_live_version(item):
            yield item


def _all_items(suite: Suite) -> list[Item]:
    return [item for items in items_of(suite).values() for item in items]
