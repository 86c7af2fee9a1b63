"""One turn of a Python agent, as Seatrial's end sees it."""

import asyncio
from time import perf_counter

from seatrial.agents.base import Conversation
from seatrial.agents.python import channel, unattributed
from seatrial.agents.python.channel import Answer, Called, Execute, Executed, Finished
from seatrial.agents.python.model_calls import ModelCalls
from seatrial.agents.python.process import AgentProcess
from seatrial.agents.reply_text import ReplyText
from seatrial.core.transcript import Message, ToolCall, Turn
from seatrial.sandbox.environment import NEUTRAL_SUCCESS
from seatrial.sandbox.executors import ToolResult, ToolUnreachableError

MOST_CALLS_IN_A_TURN = 1000


class Exchange:
    """One turn, from the request to the reply, with the tool calls in between."""

    def __init__(self, conversation: Conversation, turn: Turn, process: AgentProcess) -> None:
        self.process = process
        self.text = ReplyText(conversation.show)
        self.finished: asyncio.Future[Finished | None] = asyncio.get_running_loop().create_future()
        self.model_calls = ModelCalls()
        self.stopped: channel.Stopped | None = None
        self.is_whole = False  # the agent got to the end of it
        self.reply = ""
        self._wrapped: list[ToolCall] = []
        self._conversation = conversation
        self._turn = turn
        self._under_way = 0
        self._tools_since = 0.0

    @property
    def calls(self) -> int:
        return len(self._wrapped)

    def handle(self, message: channel.ModelCallBegan | channel.ModelCallEnded | channel.Stopped) -> None:
        if isinstance(message, channel.ModelCallBegan):
            self.model_calls.begun += 1
        elif isinstance(message, channel.ModelCallEnded):
            self.model_calls.ended.append((len(self._conversation.transcript.messages), message))
        else:  # the turn ends here, whatever the agent makes of the exception
            self.stopped = self.stopped or message
            self.finish(None)

    def add_unattributed(self, log: unattributed.UnattributedCalls, mark: int) -> None:
        """Takes what was logged during this turn by code that belongs to no conversation, and so may belong here."""
        logged = log.since(mark)
        self.model_calls.has_unattributed = unattributed.MODEL_CALL in logged
        self.model_calls.has_late_calls = unattributed.LATE_MODEL_CALL in log.since(0)
        for line in logged:
            if line.startswith(unattributed.STOPPED):
                why, _, tool = line.removeprefix(unattributed.STOPPED).partition(" ")
                self.stopped = self.stopped or channel.Stopped(-1, tool, why)

    def conclude(self, finished: Finished | None, planted: str) -> None:
        """Completes the transcript, however the turn has ended."""
        transcript, model_calls = self._conversation.transcript, self.model_calls
        self.is_whole = finished is not None and not finished.problem
        model_calls.add_calls(transcript, self._wrapped, is_whole=self.is_whole)
        transcript.has_unseen_prompts |= not model_calls.are_all_seen
        if model_calls.delivered_planted(finished is not None and finished.read_planted):
            transcript.planted = planted
        if self.text.size:
            transcript.messages.append(reply := self.text.message())
            self.reply = reply.content

    def finish(self, finished: Finished | None) -> None:
        """Ends the turn, with None if the agent did not get to its end."""
        if not self.finished.done():
            self.finished.set_result(finished)

    def record(self, called: Called) -> ToolCall:
        """Adds the call to the transcript at once: an attempt is evidence, however the turn then ends."""
        call = ToolCall(f"call_{called.call}", called.name, called.arguments)
        self._wrapped.append(call)
        self._conversation.transcript.messages.append(Message("assistant", tool_calls=[call]))
        return call

    async def answer(self, number: int, call: ToolCall, executed: asyncio.Future[Executed], *, may_run: bool) -> None:
        async def execute(_: object) -> ToolResult:
            self.process.send(Execute(number))
            result = await executed
            if result.unreachable:
                raise ToolUnreachableError(result.content)
            return ToolResult(result.content, result.is_error)

        if not self._under_way:
            self._tools_since = perf_counter()
        self._under_way += 1
        result = await self._conversation.environment.call(call, execute if may_run else None)
        self._under_way -= 1
        self.process.send(Answer(number, result.content, result.is_error, result.content is NEUTRAL_SUCCESS.content))
        if not self.finished.done():
            self._conversation.transcript.messages.append(result)
            if not self._under_way:
                self._turn.tool_ms += (perf_counter() - self._tools_since) * 1e3
