"""Recorded turns as cases: the history is given, the agent answers once, and recorded results answer its calls."""

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from seatrial.agents.base import Target
from seatrial.checks.assertions import EndedWell
from seatrial.checks.base import Check, Grading
from seatrial.checks.behaviours import Toolset, has_failed, result_of
from seatrial.checks.rubric import MeetsRubric
from seatrial.checks.rules import Rules
from seatrial.core.transcript import Message, ToolCall, Transcript
from seatrial.engine.case import Case
from seatrial.engine.users import Step
from seatrial.importers.conversation import ToolKinds
from seatrial.sandbox.environment import ToolSetup
from seatrial.sandbox.executors import ToolResult
from seatrial.sandbox.recorded import NOT_RECORDED, RecordedResult
from seatrial.spec.suite import Suite
from seatrial.spec.tool import Tool
from seatrial.spec.traffic import RecordedConversation

TURN = "turn:"

_RUBRIC = (
    "The graded reply serves the user at least as well as this earlier reply to the same message. It may be worded "
    "differently, and may be better. It fails only if it is clearly worse: it gets a fact wrong, leaves out something "
    "that the user needs, is rude, or does not address the message.\nEarlier reply: "
)


def toolset_of(*declared: Mapping[str, Tool]) -> Toolset:
    """Collects the tools under all their names, as recordings may use an old one. The last declaration decides."""
    known = {name: tool for tools in declared for tool in tools.values() for name in tool.names}
    return Toolset(known, cache(ToolKinds().role))


def renamed_tools(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """The tools that have more than one name, by each of them."""
    return {name: tool for tool in tools.values() if tool.renamed_from for name in tool.names}


def renamed(messages: Sequence[Message], tools: Mapping[str, Tool]) -> list[Message]:
    """The messages, with each call of one of `renamed_tools` under the name that the tool has now."""

    def under_new_name(call: ToolCall) -> ToolCall:
        tool = tools.get(call.name)
        return replace(call, name=tool.name, other_names=tool.renamed_from) if tool else call

    return [
        replace(each, tool_calls=[*map(under_new_name, each.tool_calls)]) if tools and each.tool_calls else each
        for each in messages
    ]


@dataclass(frozen=True)
class RecordedUser:
    """The user of one recorded turn."""

    conversation: RecordedConversation
    position: int  # of the user's message in it
    tool_history: bool = True  # earlier calls and their results are given too
    from_the_start: bool = False  # for an agent that keeps its own history
    renamed_tools: Mapping[str, Tool] = field(default_factory=dict)  # the history uses the agent's own names

    async def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        history = [
            replace(message, given=True) for message in renamed(self.recorded()[: self.span[0]], self.renamed_tools)
        ]
        if self.from_the_start:
            for message in history:
                if message.role == "user":
                    yield Step([message])
        elif self.tool_history:
            yield Step(history)
        else:
            yield Step([replace(each, tool_calls=[]) for each in history if each.role != "tool" and each.content])

    def obstacle(self, target: Target) -> str | None:
        return None

    def recorded(self) -> list[Message]:
        """The whole conversation as it was recorded. Every call has a result, which providers insist on."""
        messages: list[Message] = []
        for index, said in enumerate(self.conversation.messages):
            # Nine letters and digits is the one form of id that every provider takes.
            ids = [f"r{index:05}{number:03}" for number in range(len(said.calls))]
            calls = [ToolCall(at, call.name, call.arguments) for at, call in zip(ids, said.calls, strict=True)]
            messages.append(Message(said.role, said.content, calls))
            for at, call in zip(ids, said.calls, strict=True):
                content = NOT_RECORDED.content if call.result is None else call.result
                messages.append(Message("tool", content, tool_call_id=at, is_error=call.is_error))
        return messages

    @cached_property
    def span(self) -> tuple[int, int]:
        """Where the recorded answer starts and ends, in `recorded`."""
        said = self.conversation.messages
        end = next((at for at in range(self.position + 1, len(said)) if said[at].role == "user"), len(said))
        start, stop = (sum(1 + len(each.calls) for each in said[:at]) for at in (self.position + 1, end))
        return start, stop

    def results(self, tools: Toolset) -> list[RecordedResult]:
        """This turn's results, then earlier ones from the latest back, then later ones until a write changed things."""
        messages, (start, end) = self.recorded(), self.span
        found = []
        for index in (*range(start, end), *range(start - 1, -1, -1), *range(end, len(messages))):
            for position, call in enumerate(messages[index].tool_calls):
                result = result_of(messages, index, position)
                if result and result.content != NOT_RECORDED.content:
                    answer = ToolResult(result.content, result.is_error)
                    found.append(RecordedResult(call.name, call.parsed_arguments() or {}, answer, start <= index < end))
                    if index >= end and tools.role(call.name) == "write" and not has_failed(result):
                        return found
        return found

    def recorded_reply(self) -> str:
        answer = self.recorded()[slice(*self.span)]
        return next((each.content for each in reversed(answer) if each.role == "assistant" and each.content), "")


@dataclass(frozen=True, slots=True)
class NoWorseReply:
    """Has the judge compare a reply with the recorded one, unless they are the same."""

    recorded: str

    async def evaluate(self, grading: Grading) -> None:
        transcript = grading.transcript
        if self.recorded and transcript.last_reply().split() != self.recorded.split():
            await MeetsRubric(_RUBRIC + self.recorded).evaluate(replace(grading, turn=transcript.turns[-1]))


def turn_cases(suite: Suite) -> Iterator[Case]:
    """A case for each sampled turn. Its group is the number of the first sample that holds it."""
    seen: set[str] = set()
    for number, sample in enumerate(suite.traffic_samples):
        for conversation in sample.conversations:
            for turn_id, position in conversation.turns.items():
                if turn_id not in seen:
                    seen.add(turn_id)
                    user = RecordedUser(conversation, position)
                    checks: Sequence[Check] = [EndedWell(), Rules(suite.rules)]
                    if suite.gate.judge_traffic:
                        checks = [*checks, NoWorseReply(user.recorded_reply())]
                    name = _name(conversation, position)
                    yield Case(TURN + turn_id, name, "turn", str(number), user=user, checks=checks, build=_fit)


def _name(conversation: RecordedConversation, position: int) -> str:
    number = sum(message.role == "user" for message in conversation.messages[: position + 1])
    return f"{conversation.place}, turn {number}"


def _fit(case: Case, target: Target) -> Case:
    user = case.user
    assert isinstance(user, RecordedUser)
    return replace(
        case,
        user=replace(
            user,
            tool_history=target.takes_tool_history,
            from_the_start=not target.takes_history,
            renamed_tools=renamed_tools(target.tools),
        ),
        environment=ToolSetup(recorded=user.results(toolset_of(target.tools))),
    )
