"""Puts a project's agent, versions and tests on a server."""

from dataclasses import dataclass
from typing import Any

from seatrial.cli.client.api import Api, RefusedError, UnreachableError
from seatrial.core.errors import InputError
from seatrial.core.meter import Meter
from seatrial.gate.policy import held_back
from seatrial.service.versions import LIVE
from seatrial.spec.agent import AgentVersion
from seatrial.spec.project import Project
from seatrial.spec.suite import Suite


@dataclass(frozen=True)
class RemoteAgent:
    api: Api
    id: str
    live_version_id: str | None

    @property
    def path(self) -> tuple[str, str]:
        return "agents", self.id

    async def push_version(self, version: AgentVersion) -> str:
        """Saves a version, and returns its id on the server. What is live does not change."""
        saved = await self.api.send("POST", *self.path, "versions", body=version.as_data())
        return str(saved["id"])

    async def version_id(self, start: str) -> str:
        """Finds a version by the start of its id, or as "live", as a local command does."""
        if start == LIVE and self.live_version_id:
            return self.live_version_id
        ids = [each["id"] for each in await self.api.listed(*self.path, "versions")]
        matching = [each for each in ids if start and each.startswith(start)]
        if len(matching) != 1:
            raise InputError(f"The server has {'more than one' if matching else 'no'} version {start!r} of this agent.")
        return str(matching[0])

    async def stored_suite(self) -> Suite:
        return Suite.model_validate(await self.api.get(*self.path, "suite"))

    async def push_suite(self, suite: Suite) -> None:
        """Replaces the stored suite. While a version is live, removals stay pending, so that the gate replays them."""
        query = [] if self.live_version_id else [("agree", "true")]
        await self.api.send("PUT", *self.path, "suite", body=suite.as_data(), query=query)

    async def own_removals(self) -> list[str]:
        """The ids of the pending removals that this key made."""
        key_id = (await self.api.get("me"))["id"]
        pending = await self.api.listed(*self.path, "pending-removals")
        return [each["id"] for each in pending if (each["removed_by"] or "").endswith(f"({key_id})")]

    async def agree(self, removals: list[str], reason: str | None) -> None:
        await self.api.send("POST", *self.path, "pending-removals", "agree", body={"ids": removals, "reason": reason})

    async def with_server_items(self, suite: Suite, stored: Suite) -> Suite:
        """Adds the tests, sets, probes and rules that were made on the server. A push deletes only what one added."""
        own, kept = _items_by_name(suite), _items_by_name(stored)
        kept = {kind: {name: item for name, item in kept[kind].items() if name not in own[kind]} for kind in own}
        pushed = await self._pushed_items() if any(kept.values()) else set()
        tests, sets, probes, rules = (
            own[kind] | {name: item for name, item in kept[kind].items() if (kind, name) not in pushed} for kind in own
        )
        red_team = suite.red_team.model_copy(update={"probes": (*probes.values(),), "rules": (*rules.values(),)})
        cases = {"tests": (*tests.values(),), "golden_sets": sets, "red_team": red_team}
        return suite.model_copy(update=cases | {"judge": suite.judge or stored.judge})

    async def _pushed_items(self) -> set[tuple[str, str]]:
        """The kind and name of each item that was last added by a push."""
        by_push: dict[tuple[str, str], bool] = {}
        for entry in await self.api.listed(*self.path, "audit"):  # newest first
            for item in _added_items(entry["action"], entry["detail"]):
                by_push.setdefault(item, entry["action"] == "suite_changed")
        return {item for item, is_pushed in by_push.items() if is_pushed}


def _items_by_name(suite: Suite) -> dict[str, dict[str, Any]]:
    """The suite's items, under the audit trail's word for their kind."""
    return {
        "tests": {test.name: test for test in suite.tests},
        "golden_sets": suite.golden_sets,
        "probes": {probe.id: probe for probe in suite.red_team.probes},
        "rules": {rule.name: rule for rule in suite.red_team.rules},
    }


def _added_items(action: str, detail: dict[str, Any]) -> list[tuple[str, str]]:
    """The kind and name of each item that an entry of the audit trail added."""
    if action in ("suite_changed", "items_changed"):
        return [(kind, name) for kind, difference in detail.items() for name in difference["added"]]
    kind = {"test_saved": "tests", "golden_set_saved": "golden_sets"}.get(action)
    return [(kind, detail["name"])] if kind else []


async def find_agent(api: Api, project: Project, agent_id: str | None) -> RemoteAgent | None:
    if agent_id:
        return _agent(api, await api.get("agents", agent_id))
    found = await api.listed("agents", query=[("name", project.name)])
    if len(found) > 1:
        ids = ", ".join(each["id"] for each in found)
        raise InputError(f"The server has several agents named {project.name!r}. Choose with --agent-id: {ids}")
    return _agent(api, found[0]) if found else None


async def create_agent(api: Api, project: Project) -> RemoteAgent:
    """Creates the agent with no live version, so that its first one has to pass the gate too."""
    body = project.agent.as_data() | {"name": project.name, "live": False}
    return _agent(api, await api.send("POST", "agents", body=body))


def _agent(api: Api, answer: dict[str, Any]) -> RemoteAgent:
    return RemoteAgent(api, answer["id"], answer["live_version_id"])


async def push_for_release(agent: RemoteAgent, suite: Suite) -> list[str]:
    """Pushes the suite with the stricter of each setting, and returns the names of those that were held back."""
    stored = await agent.stored_suite()
    suite, names = await agent.with_server_items(suite, stored), list[str]()
    if agent.live_version_id:
        suite, names = held_back(stored, suite, {*stored.golden_sets, *suite.golden_sets})
        pinned = tuple(name for name in suite.gate.golden_set_ids if name in suite.golden_sets)
        suite = suite.model_copy(update={"gate": suite.gate.model_copy(update={"golden_set_ids": pinned})})
    await agent.push_suite(suite)
    return names


async def finish_release(
    agent: RemoteAgent, suite: Suite, looser: bool, removals: list[str], reason: str | None, meter: Meter
) -> None:
    """Once the change is live, pushes its `looser` settings and agrees to its removals. Both take an admin's key."""
    try:
        if looser:
            stored = await agent.stored_suite()  # it may have gained tests while the gate ran
            await agent.push_suite(await agent.with_server_items(suite, stored))
    except (RefusedError, UnreachableError) as error:
        meter.announce(f"The stricter settings stay. {error}")
    try:
        # The release has settled those that it accepted.
        if waiting := removals and sorted(set(removals).intersection(await agent.own_removals())):
            await agent.agree(waiting, reason)
    except (RefusedError, UnreachableError) as error:
        meter.announce(f"What this change removed or loosened stays in force until an admin agrees. {error}")
