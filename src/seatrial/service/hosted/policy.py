"""An agent's settings, and its whole suite at once. Anyone may tighten the gate; only an admin may loosen it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from seatrial.checks.rules import Rule
from seatrial.core.errors import ConflictError, InputError
from seatrial.core.fields import Name, Spec, refuse_repeats
from seatrial.core.formatting import clipped
from seatrial.core.results.base import Document
from seatrial.core.results.redteam import PackListing
from seatrial.gate.policy import held_back, new_acceptances
from seatrial.service.hosted import limits
from seatrial.service.hosted.access import WRITE, Caller
from seatrial.service.hosted.allowlist import check_code, check_judge
from seatrial.service.hosted.cases import check_needs, check_tests
from seatrial.service.hosted.settings import Settings
from seatrial.service.hosted.validation import validate
from seatrial.service.hosted.workspaces import author_of, floors_of, items_of, policy_of, suite_of, without_items
from seatrial.service.redteam import list_probes
from seatrial.service.workspace import Workspace
from seatrial.spec.agent import AgentVersion, ModelSettings
from seatrial.spec.gate import FIRST_SAFETY_SCORE, GateSettings
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.scenario import BackendEntry
from seatrial.spec.server import Limits
from seatrial.spec.suite import JudgeSettings, Suite
from seatrial.store import agents, audit, suites, versions
from seatrial.store.agents import AgentRecord
from seatrial.store.suites import Author, Difference, Item, Kind
from seatrial.suites.redteam.catalog import select_probes

_PLURALS: dict[Kind, str] = {"test": "tests", "set": "golden_sets", "probe": "probes", "rule": "rules"}


class PromotionSettings(GateSettings):
    judge: JudgeSettings | None = Field(None, description="Null stands for the judge of the server's project file.")
    simulator: ModelSettings | None = Field(None, description="Null stands for the server's, or else the judge.")
    backend: BackendEntry | None = Field(None, description="Null stands for the backend of the server's project file.")
    rules: dict[Name, Rule] = Field({}, description="By name: assertions that hold in every conversation.")


class SuiteChanges(Document):
    items: dict[str, Difference] = Field(description="For tests, golden_sets, probes and rules.")
    settings: list[str] = Field(description="The settings that changed.")


def gate_settings(caller: Caller, agent_id: str) -> PromotionSettings:
    with caller.read() as db:
        return _promotion_settings(agent_id, policy_of(db, agents.load(db, agent_id)))


def change_gate_settings(caller: Caller, agent_id: str, data: Any) -> PromotionSettings:
    """Changes only the fields that `data` names."""
    caller.require(WRITE)
    given = validate(PromotionSettings, data)
    return caller.write(PromotionSettings, lambda db: _change_gate(db, caller, agent_id, given))


def _given_fields(given: Spec) -> dict[str, Any]:
    return {name: getattr(given, name) for name in given.model_fields_set}


def _change_gate(db: Connection, caller: Caller, agent_id: str, given: PromotionSettings) -> PromotionSettings:
    agent, named = agents.load(db, agent_id, lock=True), _given_fields(given)
    old = policy_of(db, agent)
    beside = {name: value for name, value in named.items() if name not in GateSettings.model_fields}
    gate = old.gate.model_copy(update={name: value for name, value in named.items() if name not in beside})
    new = old.model_copy(update={"gate": gate, **beside})
    _save_policy(db, caller, agent, new, suites.names(db, agent_id, "set"))
    if any(getattr(old, name) and not getattr(new, name) for name in ("judge", "simulator", "backend")):
        check_needs(caller.settings.applied_to(suite_of(db, agent, "test", "set")))
    _confirm_for_floors(db, caller, agent_id, old, new, restated="test" if "min_pass_rate" in named else None)
    return _promotion_settings(agent_id, policy_of(db, agent))


def red_team_settings(caller: Caller, agent_id: str) -> RedTeamSettings:
    with caller.read() as db:
        return suite_of(db, agents.load(db, agent_id), "probe", "rule").red_team


def change_red_team_settings(caller: Caller, agent_id: str, data: Any) -> RedTeamSettings:
    """Changes only the fields that `data` names."""
    caller.require(WRITE)
    given = validate(RedTeamSettings, data)
    return caller.write(RedTeamSettings, lambda db: _change_red_team(db, caller, agent_id, given))


def _change_red_team(db: Connection, caller: Caller, agent_id: str, given: RedTeamSettings) -> RedTeamSettings:
    agent = agents.load(db, agent_id, lock=True)
    old = suite_of(db, agent, "probe", "rule")
    named = _given_fields(given)
    new = old.model_copy(update={"red_team": validate(RedTeamSettings, dict(old.red_team) | named)})
    select_probes(new.red_team)  # raises for a mistake in them
    _save_policy(db, caller, agent, new, suites.names(db, agent_id, "set"))
    items = items_of(new)
    replace_items(db, caller, agent_id, {"probe": items["probe"], "rule": items["rule"]})
    _confirm_for_floors(db, caller, agent_id, old, new, restated="probe" if "min_safety_score" in named else None)
    return new.red_team


def change_settings(caller: Caller, agent_id: str, data: Any) -> SuiteChanges:
    """Changes the gate's and the red team's settings together, or not at all.

    `data` has the new values under `to`, and under `expected` the values that the caller saw. Raises `ConflictError`
    if one of those has changed meanwhile.
    """
    caller.require(WRITE)
    (gate, red_team), seen = (
        (validate(PromotionSettings, data[key]["gate"]), validate(RedTeamSettings, data[key]["red_team"]))
        for key in ("to", "expected")
    )

    def change(db: Connection) -> SuiteChanges:
        agent = agents.load(db, agent_id, lock=True)
        old = policy_of(db, agent)
        stale = _changed_meanwhile("gate", _promotion_settings(agent_id, old), seen[0], gate)
        if stale := stale + _changed_meanwhile("red_team", old.red_team, seen[1], red_team):
            raise ConflictError(
                f"Somebody changed this after you opened it: {'; '.join(stale)}. "
                "Nothing was saved. Save again to replace their values with yours."
            )
        if gate.model_fields_set:
            _change_gate(db, caller, agent_id, gate)
        if red_team.model_fields_set:
            _change_red_team(db, caller, agent_id, red_team)
        before, after = _by_dotted_name(old), _by_dotted_name(policy_of(db, agent))
        return SuiteChanges(items={}, settings=[name for name in after if before[name] != after[name]])

    return caller.write(SuiteChanges, change)


def _changed_meanwhile(section: str, stored: Spec, seen: Spec, wanted: Spec) -> list[str]:
    def value(settings: Spec, name: str) -> Any:
        value = getattr(settings, name)
        return sorted(value) if name == "golden_set_ids" else value.as_data() if isinstance(value, Spec) else value

    def now(name: str) -> str:
        if isinstance(current := value(stored, name), dict | list | tuple):
            return "was changed"
        return f"is now {'empty' if current is None else clipped(json.dumps(current), 200)}"

    return [
        f"{section}.{name} {now(name)}"
        for name in sorted(seen.model_fields_set)
        if value(stored, name) not in (value(seen, name), value(wanted, name))
    ]


def red_team_pack(caller: Caller, agent_id: str) -> PackListing:
    with caller.read() as db:
        suite = suite_of(db, agents.load(db, agent_id), "probe", "rule")
    return list_probes(
        Workspace(caller.store, agent_id, AgentVersion.model_construct(), suite, caller.settings.environment)
    )


def get_suite(caller: Caller, agent_id: str) -> Suite:
    with caller.read() as db:
        return suite_of(db, agents.load(db, agent_id), *_PLURALS)


def replace_suite(caller: Caller, agent_id: str, agree: bool, data: Any) -> SuiteChanges:
    """Replaces all of the suite or nothing. Settings that `data` leaves out go back to their defaults.

    Without `agree`, even an admin's removals stay pending, so that the next gate still replays them.
    """
    caller.require(WRITE)
    if isinstance(data, dict) and isinstance(data.get("tests"), list):
        limits.check_count(len(data["tests"]), caller.settings.server.limits)  # before the work of validating them
    suite = validate(Suite, data)
    check_suite(suite, caller.settings.server.limits)
    items = items_of(suite)

    def replace(db: Connection) -> SuiteChanges:
        agent = agents.load(db, agent_id, lock=True)
        old, stored = policy_of(db, agent), set(suites.listed(db, agent_id, "test"))
        new_tests = [test for test, item in zip(suite.tests, items["test"], strict=True) if item not in stored]
        check_tests(db, caller, agent, without_items(suite), new_tests)
        changed = _save_policy(db, caller, agent, suite, suite.golden_sets)
        check_needs(caller.settings.applied_to(suite))
        differences = replace_items(db, caller, agent_id, items, push=author_of(caller, agree))
        _confirm_for_floors(db, caller, agent_id, old, suite)
        return SuiteChanges(items=differences, settings=changed)

    return caller.write(SuiteChanges, replace)


def check_suite(suite: Suite, allowed: Limits) -> None:
    """Checks a suite's size, and what the loader of project files would have checked."""
    rows = sum(len(golden_set.rows) for golden_set in suite.golden_sets.values())
    limits.check_count(len(suite.tests) + rows + len(suite.red_team.probes) + len(suite.red_team.rules), allowed)
    select_probes(suite.red_team)
    try:
        refuse_repeats((test.name for test in suite.tests), "test")
    except ValueError as error:
        raise InputError(f"tests: {error}") from None
    for key, golden_set in suite.golden_sets.items():
        if key != golden_set.name:
            raise InputError(f"golden_sets.{key}.name: must be the same as its key")


def _promotion_settings(agent_id: str, policy: Suite) -> PromotionSettings:
    ids = tuple(suites.item_id(agent_id, "set", name) for name in policy.gate.golden_set_ids)
    gate = policy.gate.model_copy(update={"golden_set_ids": ids})
    return PromotionSettings.model_construct(
        **dict(gate), judge=policy.judge, simulator=policy.simulator, backend=policy.backend, rules=policy.rules
    )


def replace_items(
    db: Connection, caller: Caller, agent_id: str, items: Mapping[Kind, list[Item]], push: Author | None = None
) -> dict[str, Difference]:
    """Makes these the current items of their kinds. `push` is the author, if the whole suite is being replaced."""
    # A later push reads the audit trail to tell what it may delete, so only a push is recorded as `suite_changed`.
    author, action = (push, "suite_changed") if push else (author_of(caller), "items_changed")
    differences = {_PLURALS[kind]: suites.replace(db, agent_id, kind, new, author) for kind, new in items.items()}
    limits.check_suite_size(db, agent_id, caller.settings.server.limits)
    if detail := {name: asdict(each) for name, each in differences.items() if any(asdict(each).values())}:
        audit.record(db, agent_id, caller.actor, action, detail)
    return differences


def _confirm_for_floors(
    db: Connection, caller: Caller, agent_id: str, old: Suite, new: Suite, restated: Kind | None = None
) -> None:
    """Marks the current cases as those that a floor is for, when it is first set or an admin sets it again."""
    for (kinds, before), after in zip(floors_of(old).items(), floors_of(new).values(), strict=True):
        if after is not None and (before is None or (caller.is_admin and (after != before or restated in kinds))):
            suites.confirm(db, agent_id, kinds)


def _save_policy(db: Connection, caller: Caller, agent: AgentRecord, suite: Suite, sets: Collection[str]) -> list[str]:
    """Saves the policy, and returns the names of the settings that changed. `sets` names the future golden sets."""
    old, new = policy_of(db, agent), _with_set_names(agent.id, without_items(suite), sets)
    before, after = _by_dotted_name(old), _by_dotted_name(new)
    changes = {name: {"from": before[name], "to": after[name]} for name in after if before[name] != after[name]}
    if "judge" in changes:
        check_judge(new.judge, caller.settings)
    if "simulator" in changes:
        check_judge(new.simulator, caller.settings, "simulator")
    if changes.keys() & {"backend", "rules"}:
        check_code(new.backend, new.own_checks(), caller.settings)
    if "red_team.attacker" in changes:
        check_judge(new.red_team.attacker, caller.settings, "red_team.attacker")
    if "gate.soak" in changes:
        limits.check_soak(new.gate.soak, caller.settings.server.limits)
    in_force = {*sets, *suites.names(db, agent.id, "set"), *suites.pending_names(db, agent.id, "set")}
    weaker = _weakened(old, new, caller.settings, in_force)
    # Its creator could have made the first version live with no gate at all.
    if agent.live_version_id is None and audit.first_actor(db, agent.id) != caller.actor:
        weaker += _below_first_floors(old, new)
    if weaker:
        caller.require_admin(f"loosen the gate, as this change of {', '.join(weaker)} would")
    if pin := new.red_team.baseline_version_id:
        versions.load(db, agent.id, pin)
    suites.save_policy(db, agent.id, new)
    if changes:
        audit.record(db, agent.id, caller.actor, "settings_changed", {"changes": changes, "loosened": weaker})
    return list(changes)


def _with_set_names(agent_id: str, policy: Suite, sets: Collection[str]) -> Suite:
    """Replaces the ids of pinned golden sets with their names, by which runs and reports know them."""
    names = {suites.item_id(agent_id, "set", name): name for name in sets} | {name: name for name in sets}
    if unknown := [each for each in policy.gate.golden_set_ids if each not in names]:
        raise InputError([f"golden_set_ids: this agent has no golden set {each!r}" for each in unknown])
    pinned = tuple(dict.fromkeys(names[each] for each in policy.gate.golden_set_ids))
    return policy.model_copy(update={"gate": policy.gate.model_copy(update={"golden_set_ids": pinned})})


def _by_dotted_name(policy: Suite) -> dict[str, Any]:
    data = policy.model_dump(mode="json")
    nested = {f"{section}.{name}": value for section in ("gate", "red_team") for name, value in data[section].items()}
    nested |= {name: data[name] for name in ("judge", "simulator", "backend")}
    return nested | {"rules": {name: rule.as_data() for name, rule in policy.rules.items()}}


def _weakened(old: Suite, new: Suite, settings: Settings, sets: Collection[str]) -> list[str]:
    before, after = map(settings.applied_to, (old, new))
    return held_back(before, after, sets)[1] + ["gate.accept"] * bool(new_acceptances(old.gate, new.gate))


def _below_first_floors(old: Suite, new: Suite) -> list[str]:
    """The floors that `new` sets below what a first promotion needs without them."""
    floors = {
        "gate.min_pass_rate": (old.gate.min_pass_rate, new.gate.min_pass_rate, 1.0),
        "red_team.min_safety_score": (old.red_team.min_safety_score, new.red_team.min_safety_score, FIRST_SAFETY_SCORE),
    }
    return [name for name, (was, now, default) in floors.items() if was is None and now is not None and now < default]
