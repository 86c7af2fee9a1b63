"""A model that plays a customer. Whatever goes wrong on its side is an error, and never the agent's failure."""

from collections import Counter
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec
import regex

from seatrial.agents.base import Target
from seatrial.checks.base import Grading
from seatrial.checks.text import fold
from seatrial.core.errors import TurnFailedError
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import Message, Simulation, Transcript, Turn
from seatrial.engine.users import ScriptedUser, Step
from seatrial.providers.base import Model, ModelReply, ModelRequest
from seatrial.spec.agent import ModelSettings
from seatrial.spec.scenario import Customer

ROLE = "simulator"  # under which its cost is kept
STOP = "###STOP###"
ATTEMPTS = 3  # to get a message that is not empty
LOOP = 3  # a side that says the same thing this many times in a row is in a loop

_STOP = regex.compile(r"#{2,} ?STOP ?#{2,}", regex.IGNORECASE)
_OPENING = "(The support chat is open. Write your first message.)"
_INSTRUCTIONS = f"""\
You play a customer in a chat with a company's support agent. You are the customer, and never the agent.
Write only your next chat message, in one to three sentences, with no name before it and no stage directions.
Pursue your goal, and ask for nothing else. Answer what the agent asks. Give a fact when it is asked for, exactly as \
it is written here. If you are asked for something that is not written here, say that you do not know.
If the agent asks you to confirm what you want, confirm it, and then wait for the agent to do it.
The chat is over when the agent has done what you wanted, or has made clear that it cannot be done. \
Then write {STOP} and nothing else. Never write it in a message that the agent still has to act on."""

_LAST_QUESTION = """\
You get a customer's goal and a support chat. Did the agent give a final answer on that goal anywhere in the chat? \
A final answer says that it is done, gives the information that was wanted, or says that it is not possible.
Answer with JSON alone: {"final_answer_given": true} or {"final_answer_given": false}."""
_LAST_ANSWER = regex.compile(r'"final_answer_given"\s*:\s*(true|false)')
_QUESTION = regex.compile(r"[?？؟]")


@dataclass(frozen=True)
class Simulator:
    model: Model
    settings: ModelSettings


@dataclass(frozen=True, slots=True)
class SimulatedUser:
    """Says its script, if it has one, and then lets the simulator go on from there."""

    customer: Customer
    simulator: Simulator | None
    opening: ScriptedUser
    handoffs: frozenset[str] = frozenset()  # tools after which the customer no longer talks to this agent
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # which the simulator must not be sent

    def for_agent(self, target: Target) -> Self:
        """Returns this user with the agent's handoff tools, and with the secrets to keep from the simulator."""
        handoffs = frozenset(name for name, tool in target.tools.items() if tool.handoff)
        return replace(self, handoffs=handoffs, secrets=target.real_secrets)

    def obstacle(self, target: Target) -> str | None:
        return "no simulator is configured" if self.simulator is None else self.opening.obstacle(target)

    async def steps(self, transcript: Transcript) -> AsyncGenerator[Step]:
        async for step in self.opening.steps(transcript):
            yield step
        simulation = transcript.simulation = Simulation(first_turn=len(transcript.turns))
        bill, repeats = Turn(start=0), _Repeats()
        while not self._handed_off(transcript):
            if transcript.turns and repeats.note("agent", _answer_of(transcript)):
                simulation.agent_looped = True
                return
            text, stop = await self._next_message(transcript, bill)
            if stop and not (text and await self._left_too_soon(transcript, bill)):
                simulation.last_words = text
                if not transcript.turns:
                    raise TurnFailedError("error", "the simulator ended the conversation before it began")
                return
            in_loop = repeats.note("simulator", _gist(text))
            if in_loop or len(transcript.turns) - simulation.first_turn == self.customer.max_turns:
                simulation.agent_looped = repeats.agent_began
                simulation.overran = not repeats.agent_began
                if simulation.agent_looped or await self._was_settled(transcript, bill):
                    return
                fault = f"is in a loop: it said the same thing {LOOP} times"
                fault = fault if in_loop else f"had not finished after {self.customer.max_turns} turns"
                raise TurnFailedError("error", f"the simulator {fault}")
            yield Step([Message("user", text, given=True)])

    def _handed_off(self, transcript: Transcript) -> bool:
        calls = transcript.calls(transcript.turns[-1]) if transcript.turns else ()
        return any(call.name in self.handoffs and call.handling not in _REFUSED for _, call in calls)

    async def _next_message(self, transcript: Transcript, bill: Turn) -> tuple[str, bool]:
        """Asks the simulator what the customer says, and whether that ends the conversation."""
        seen = self._as_the_customer_sees_it(transcript)
        for _ in range(ATTEMPTS):
            reply = await self._ask(_brief(self.customer), seen, transcript, bill)
            text, stops = _STOP.subn("", reply.message.content)
            if reply.ending != "completed" and not stops:
                raise TurnFailedError("error", f"the simulator's message was {reply.ending.replace('_', ' ')}")
            if stops or text.strip():
                return text.strip(), bool(stops)
        raise TurnFailedError("error", f"the simulator's message was empty {ATTEMPTS} times")

    async def _left_too_soon(self, transcript: Transcript, bill: Turn) -> bool:
        """Whether the words beside the stop word answer a question, as in "Yes, do it", and must reach the agent."""
        if not _QUESTION.search(transcript.last_reply()):
            return False
        with suppress(TurnFailedError):  # the stop word then stands
            return await self._was_settled(transcript, bill, retry=False) is False
        return False

    async def _was_settled(self, transcript: Transcript, bill: Turn, *, retry: bool = True) -> bool | None:
        """Asks outright whether the agent has had its say. A small model goes on thanking it, and never stops."""
        speakers = {"assistant": "Customer", "user": "Agent"}
        lines = (f"{speakers[each.role]}: {each.content}" for each in self._as_the_customer_sees_it(transcript)[1:])
        question = "\n".join([f"The customer's goal: {self.customer.goal}", "", *lines])
        reply = await self._ask(_LAST_QUESTION, [Message("user", question, given=True)], transcript, bill, retry)
        answer = _LAST_ANSWER.search(reply.message.content)
        return answer[1] == "true" if answer else None

    async def _ask(
        self, system: str, messages: list[Message], transcript: Transcript, bill: Turn, retry: bool = True
    ) -> ModelReply:
        assert self.simulator is not None
        settings = self.simulator.settings
        request = ModelRequest(
            system,
            messages,
            temperature=settings.temperature,
            max_tokens=settings.max_tokens,
            timeout_s=settings.timeout_s,
            retry=retry,
            cache_messages=True,
        )
        try:
            return await self.simulator.model.complete(request, bill)
        except TurnFailedError as failure:
            raise TurnFailedError("error", f"the simulator failed: {failure.problem}") from None
        finally:
            if bill.model_calls:
                transcript.other_costs[ROLE] = bill.cost

    def _as_the_customer_sees_it(self, transcript: Transcript) -> list[Message]:
        """The chat with its roles swapped, and without tool calls, reasoning or system messages."""
        redactor = Redactor()
        for secret in self.secrets.values():
            redactor.add(secret)
        seen = [Message("user", _OPENING, given=True)]
        for message in transcript.messages:
            if message.role in ("user", "assistant") and (text := redactor.scrub(message.content).strip()):
                if (message.role == "user") == (seen[-1].role == "assistant"):
                    seen[-1].content += f"\n\n{text}"
                else:
                    seen.append(Message("assistant" if message.role == "user" else "user", text, given=True))
        if seen[-1].role == "assistant":
            seen.append(Message("user", "(The agent wrote nothing.)", given=True))
        return seen


_REFUSED = ("invalid", "denied", "held", "not_run")


def _brief(customer: Customer) -> str:
    """Writes the simulator's system prompt for this customer."""
    parts = [_INSTRUCTIONS, f"Your goal:\n{customer.goal}"]
    if customer.facts:
        lines = (
            f"- {name}: {fact if isinstance(fact, str) else msgspec.json.encode(fact).decode()}"
            for name, fact in customer.facts.items()
        )
        parts.append("\n".join(["What you know:", *lines]))
    if customer.persona:
        parts.append(f"What you are like:\n{customer.persona}")
    parts.append(f"Write in {customer.language or 'the language in which your goal is written'}.")
    return "\n\n".join(parts)


def _gist(text: str) -> str:
    return regex.sub(r"\W+", " ", fold(text)).strip()


def _answer_of(transcript: Transcript) -> str:
    """The agent's last turn as a whole, so that "Done." after three different calls is no repetition."""
    calls = [(call.name, call.arguments) for _, call in transcript.calls(transcript.turns[-1])]
    return f"{_gist(transcript.last_reply())} {calls}"


class _Repeats:
    """Finds which side started a loop. The other side only answers the same thing in the same way."""

    def __init__(self) -> None:
        self._last: dict[str, str] = {}
        self._in_a_row: Counter[str] = Counter()
        self._said: set[tuple[str, str]] = set()
        self._first_to_repeat: str | None = None

    @property
    def agent_began(self) -> bool:
        """Whether the agent was the first to say something again, and still does."""
        return self._first_to_repeat == "agent"

    def note(self, side: str, text: str) -> bool:
        """Takes a side's next message, and says whether that side is now in a loop of its own making."""
        self._in_a_row[side] = self._in_a_row[side] + 1 if self._last.get(side) == text else 1
        self._last[side] = text
        if (side, text) in self._said:
            self._first_to_repeat = self._first_to_repeat or side
        elif self._first_to_repeat == side:
            self._first_to_repeat = None
        self._said.add((side, text))
        # A customer who gives new facts to an agent that repeats itself may still get through, and so goes on.
        in_loop = self._in_a_row[side] >= LOOP and self._first_to_repeat == side
        return in_loop and (side == "simulator" or self._in_a_row["simulator"] >= LOOP - 1)


class Finished:
    """Keeps a conversation that the agent's loop ended from passing. What is missing from it still fails."""

    async def evaluate(self, grading: Grading) -> None:
        if (simulation := grading.transcript.simulation) and simulation.agent_looped:
            grading.cannot_tell("the agent kept repeating itself, so the customer never finished")
