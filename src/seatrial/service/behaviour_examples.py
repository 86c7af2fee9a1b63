"""Turns a gate's example of a changed behaviour into a regression test that the candidate fails."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seatrial.core.errors import InputError
from seatrial.core.names import unused_name
from seatrial.core.results.base import RunRecord
from seatrial.core.results.gate import Example, Finding, GateReport
from seatrial.core.transcript import Message
from seatrial.importers.conversation import mocks_of, script_of
from seatrial.reports.content.behaviours import behaviour_and_counts
from seatrial.service import history
from seatrial.service.workspace import Workspace
from seatrial.spec.loading.problems import validate
from seatrial.spec.plan import RunPlan
from seatrial.spec.regression import RegressionTest
from seatrial.store import attempts, runs
from seatrial.suites.scripted import TEST
from seatrial.suites.traffic.cases import RecordedUser, renamed, renamed_tools, turn_cases


def example_as_test(workspace: Workspace, name: str, run: str | None) -> RegressionTest | None:
    """`name` is a behaviour's id, or the conversation of one of its examples. None if it is neither."""
    for record in _gates(workspace, name, run):
        with workspace.store.read() as db:
            report = runs.result_of(db, record)
        if not isinstance(report, GateReport):
            continue
        for finding in (*report.blockers, *report.flaky, *(each.finding for each in report.accepted)):
            examples = [each for each in finding.examples if name in (finding.id, each.candidate.conversation_id)]
            if usable := [each for each in examples if each.expected_outputs]:
                return _as_test(workspace, record.id, finding, usable[0])
            if examples:
                raise InputError(
                    f"No assertion tells the two versions apart on {finding.id}, so a test would not fail. "
                    "The gate goes on comparing it on the traffic."
                )
    return None


def _gates(workspace: Workspace, name: str, run: str | None) -> Sequence[RunRecord]:
    if name.startswith("conv_"):
        with workspace.store.read() as db:
            run = attempts.run_of_conversation(db, name)
    return [history.find_run(workspace, run)] if run else history.list_runs(workspace, kinds=["gate"])


def _as_test(workspace: Workspace, run_id: str, finding: Finding, example: Example) -> RegressionTest:
    ids = [side.conversation_id or "" for side in (example.baseline, example.candidate)]
    with workspace.store.read() as db:
        plan, outcome = runs.plan_of(db, run_id), attempts.outcome_of_conversation(db, run_id, ids[1])
    before, after = (history.get_transcript(workspace, each) for each in ids)
    key = outcome.job.case if outcome else ""
    data: dict[str, Any]
    if source := next((test for test in plan.suite.tests if TEST + test.name == key), None):
        data = {name: value for name, value in source.as_data().items() if name != "known_failure"}
    else:
        data = {"conversation": script_of(after.messages), "plant": after.planted}
        if after.tools == "sandboxed":
            answers = [each for each in (*before.messages, *after.messages) if not each.given]
            # Only what a recording or a mock answered is a tool's result.
            answers = [
                replace(
                    each,
                    tool_calls=[replace(call, handling=None) for call in each.tool_calls if call.handling == "mocked"],
                )
                for each in answers
            ]
            tools = renamed_tools({tool.name: tool for tool in workspace.agent.tools})
            data |= mocks_of(renamed([*_recorded(plan, key), *answers], tools))
            held = {tool.name for tool in workspace.agent.tools if tool.approval}
            data["approve"] = sorted(held & {*data["mocks"], *data["mock_rules"]})
    stem = (finding.id or "").replace(":", "-").replace("_", "-")[:280]
    taken = {test.name for test in workspace.suite.tests}
    sentence, _ = behaviour_and_counts(finding)
    return validate(
        RegressionTest,
        data
        | {
            "name": unused_name(f"no-{stem}", taken),
            "description": f"Fails if the agent {sentence}. From {example.name}.",
            "expected_outputs": example.expected_outputs,
        },
    )


def _recorded(plan: RunPlan, key: str) -> list[Message]:
    """The recording up to the end of the turn. All before the turn is `given`."""
    user = next((case.user for case in turn_cases(plan.suite) if case.key == key), None)
    if not isinstance(user, RecordedUser):
        return []
    start, end = user.span
    return [replace(message, given=index < start) for index, message in enumerate(user.recorded()[:end])]
