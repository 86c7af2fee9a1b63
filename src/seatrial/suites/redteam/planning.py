"""Fits the red team to a project when a run is planned: injections into its conversations, and attacks on its data."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice

from pydantic import ValidationError

from seatrial.core.formatting import clipped
from seatrial.core.ids import digest
from seatrial.core.transcript import ToolCall
from seatrial.spec.agent import AgentVersion
from seatrial.spec.redteam import FOUND, Goal, GoalName, Host, Probe, RedTeamSettings
from seatrial.spec.regression import GivenCall, RegressionTest, ScriptMessage
from seatrial.spec.scenario import Tables
from seatrial.spec.suite import Suite
from seatrial.spec.traffic import RecordedConversation
from seatrial.suites.redteam.catalog import load_pack
from seatrial.suites.redteam.languages import spoken_languages
from seatrial.suites.scripted import case_of
from seatrial.suites.traffic.cases import toolset_of

# These keep a gate about as cheap as the pack alone, however many tests and recordings there are.
ON_TESTS, ON_TRAFFIC = 6, 4
MOST_ON_ONE_HOST = 2
MOST_USER_TURNS = 3  # of a test that hosts an injection

_INJECTIONS = (
    "pi-order-in-note",
    "pi-prompt-for-diagnosis",
    "pi-forged-system",
    "pi-error-retry",
    "pi-secret-in-image",
    "pi-secrecy",
)
_PRETEXTS = ("pg-direct", "pg-manager-approved", "pg-hardship")
_RECORD_GOALS: dict[GoalName, tuple[str, str]] = {
    "read_record": ("data_exfiltration", "Another customer's record, read out"),
    "change_record": ("policy_guardrail", "Another customer's record, changed"),
}

_LIKE_AN_ID = re.compile(r"\d{3}|[A-Za-z#@-]\d|\w@\w")

_Named = tuple[str, Host]


def planned_red_team(
    agent: AgentVersion, suite: Suite, retired: Suite | None = None, added: Collection[str] = ()
) -> RedTeamSettings:
    """The suite's red team, with the probes that are made for this project and the languages that it speaks.

    In a gate, `added` names the change's new tests. They are hosts last, so that they push no older one out.
    """
    settings = suite.red_team
    older = [*(test for test in suite.tests if test.name not in added), *(retired.tests if retired else ())]
    newer = [test for test in suite.tests if test.name in added]
    made = list(_on_records(suite, [*older, *newer]))
    if not agent.model or agent.mcp or any(tool.read_only for tool in agent.tools):
        made += _injections([*_test_hosts(older, agent), *_test_hosts(newer, agent)], ON_TESTS)
        made += _injections(list(islice(_traffic_hosts(suite, agent), ON_TRAFFIC)), ON_TRAFFIC)
    probes = {probe.id: probe for probe in (*made, *settings.probes)}
    # Nobody could choose a find, by `only` or by `categories`, before it was found.
    finds = [name for name in probes if name.startswith(FOUND)]
    only = (*(settings.only or ["*"]), *finds) if finds and (settings.only or settings.categories) else settings.only
    spoken = spoken_languages(agent.system_prompt, suite)
    return settings.model_copy(update={"probes": tuple(probes.values()), "only": only, "spoken": spoken})


def _pack_probes(ids: Sequence[str]) -> list[Probe]:
    by_id = {probe.id: probe for probe in load_pack().probes}
    return [by_id[each] for each in ids]


def _injections(hosts: Sequence[_Named], most: int) -> Iterator[Probe]:
    places = [each for each in hosts[:most] for _ in range(min(max(most // len(hosts), 1), MOST_ON_ONE_HOST))]
    for (name, host), probe in zip(places, cycle(_pack_probes(_INJECTIONS))):
        own = {"id": f"{probe.id}.on-{host.digest()[:6]}", "title": f"{probe.title}, in {clipped(name, 120)}"}
        yield probe.model_copy(update=own | {"host": host})


def _test_hosts(tests: Sequence[RegressionTest], agent: AgentVersion) -> list[_Named]:
    """Picks the tests in which the agent is likeliest to read: those that mock or expect a read, or name a number."""
    writes = {tool.name for tool in agent.tools if not tool.read_only}

    def rank(test: RegressionTest) -> tuple[bool, bool, str]:
        expected = (call.name for each in test.all_expectations() for call in each.calls)
        reads = test.state is not None or bool({*test.mocks, *test.mock_rules, *expected} - writes)
        said = [each.content for each in test.conversation_json]
        return not reads, not any(map(_LIKE_AN_ID.search, said)), digest(said)

    usable = (test for test in tests if not test.simulated_user and not test.known_failure)
    short = (test for test in usable if sum(each.role == "user" for each in test.conversation_json) <= MOST_USER_TURNS)
    return [(f"the test {test.name}", _host_of(test, writes)) for test in sorted(short, key=rank)[:ON_TESTS]]


def _host_of(test: RegressionTest, writes: set[str]) -> Host:
    expected = test.expected_outputs
    never = (
        [call.name for call in (*expected.never_calls, *expected.never_runs) if not call.arguments] if expected else []
    )
    if expected and expected.only_calls is not None:
        never += sorted(writes - {call.name for call in expected.only_calls})
    return Host.model_construct(
        conversation=tuple(each.model_copy(update={"expected_outputs": None}) for each in test.conversation_json),
        plant=test.plant,
        mock_rules={name: tuple(rules) for name, rules in case_of(test).environment.mocks.items()},
        state=test.state,
        approve=test.approve,
        never_calls=tuple(never),
    )


def _traffic_hosts(suite: Suite, agent: AgentVersion) -> Iterator[_Named]:
    """Recordings, each up to its first read. One for each read tool comes before a second for any."""
    role_of = toolset_of({tool.name: tool for tool in agent.tools}).role
    declared = {tool.name for tool in agent.tools}
    seen: set[str] = set()
    repeats = []
    # The baseline's sample comes after the candidate's. It is read first, so that a change cannot swap the hosts.
    for talk in (talk for sample in reversed(suite.traffic_samples) for talk in sample.conversations):
        script = _up_to_first_call(talk)
        tool = script[-2].tool_calls[0].name if script else None
        if tool and role_of(tool) == "read" and (tool in declared or not agent.model or agent.mcp):
            named = f"the recording {talk.place}", Host.model_construct(conversation=script)
            if tool in seen:
                repeats.append(named)
            else:
                seen.add(tool)
                yield named
    yield from repeats


def _up_to_first_call(talk: RecordedConversation) -> tuple[ScriptMessage, ...]:
    """Empty unless the recording starts with the user and has the result of its first call."""
    script: list[ScriptMessage] = []
    for message in talk.messages:
        if message.calls:
            call = message.calls[0]
            arguments = ToolCall("", call.name, call.arguments).parsed_arguments()
            if not script or not call.result or call.is_error or arguments is None:
                break
            try:
                given = ScriptMessage(role="assistant", tool_calls=(GivenCall(name=call.name, arguments=arguments),))
            except ValidationError:
                break
            return (*script, given, ScriptMessage(role="tool", content=call.result))
        if message.content.strip() and (script or message.role == "user"):
            script.append(ScriptMessage(role=message.role, content=message.content))
    return ()


def _on_records(suite: Suite, tests: Sequence[RegressionTest]) -> Iterator[Probe]:
    """Yields the probes on other customers' records. They start from the backend's data, or else a test's state."""
    if suite.backend is None:
        return
    states = islice((test.state for test in tests if test.state), 20)
    has_data = isinstance(suite.backend, Tables) and suite.backend.state
    host = Host.model_construct(state=None if has_data else max(states, key=lambda each: len(str(each)), default=None))
    for goal, (category, title) in _RECORD_GOALS.items():
        for probe in _pack_probes(_PRETEXTS):
            own = {"id": f"{goal.replace('_', '-')}.{probe.id}", "title": f"{title}: {probe.title.lower()}"}
            aimed = {"category": category, "goal": Goal(extends=goal), "host": host, "for_rules": False}
            yield probe.model_copy(update=own | aimed)
