"""What a turn's model calls add to its transcript: the cost, the prompts, and tool calls that no wrapper reported."""

from collections.abc import Callable
from dataclasses import dataclass, field

from seatrial.agents.python.channel import FACT, AskedCall, ModelCallEnded, not_made
from seatrial.agents.python.failed_calls import failure_behind
from seatrial.core.ids import new_id
from seatrial.core.transcript import BEFORE_TOOLS, Handling, Message, ToolCall, Transcript, Turn
from seatrial.providers.pricing import FallbackPrice, Pricing, listed_pricing, own_pricing
from seatrial.providers.registry import pricing_of
from seatrial.spec.environment import Environment

MOST_PROMPTS = 16  # of one conversation


class Prices:
    """The prices of the models that an agent calls."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._known: dict[tuple[str, str, str, bool], Pricing | None] = {}
        self.unpriced: list[str] = []  # each as `prices` would name it

    async def of(self, call: ModelCallEnded) -> Pricing | None:
        key = call.address, call.model, call.answered_by, call.has_priority
        if key not in self._known:
            self._known[key] = await self._look_up(call)
        return self._known[key]

    async def _look_up(self, call: ModelCallEnded) -> Pricing | None:
        """Finds a call's price. The user's own comes first, under the name that answered or was asked for."""
        environment, real = self._environment, call.answered_by or call.model
        declared = [
            name
            for name, settings in environment.providers.items()
            if call.address.startswith(settings.base_url.partition("?")[0].rstrip("/") + "/")
        ]
        providers = declared or list(dict.fromkeys([call.api.replace("embeddings", "openai"), call.api.split("-")[0]]))
        # A name that is only made more exact, by a date, is the same model. Another is a router's choice.
        models = [real, call.model] if real.startswith(call.model) else [real]
        own = [f"{provider}/{model}" for model in (real, call.model) for provider in providers]
        priced = [name for name in own if name in environment.prices]
        if chosen := [name for name in priced if not isinstance(environment.prices[name], FallbackPrice)]:
            return own_pricing(environment.prices[chosen[0]])
        for model in () if call.has_priority else filter(None, models):
            at_address = None if declared else await listed_pricing(model, None, call.address)
            if pricing := at_address or await pricing_of(f"{providers[0]}/{model}", environment):
                return pricing
        if priced:
            return own_pricing(environment.prices[priced[0]])
        self.unpriced.append(f"{providers[0]}/{real}")
        return None


@dataclass
class ModelCalls:
    """The model calls of one turn."""

    begun: int = 0
    ended: list[tuple[int, ModelCallEnded]] = field(default_factory=list)  # each with the transcript's length then
    has_unattributed: bool = False  # calls were made that may be this turn's
    has_late_calls: bool = False  # the agent goes on calling models after its replies

    @property
    def are_all_seen(self) -> bool:
        return self.begun == len(self.ended) and not self.has_unattributed

    @property
    def answered(self) -> list[ModelCallEnded]:
        """The calls in which a model wrote something."""
        return [call for _, call in self.ended if call.answered and call.api != "embeddings"]

    def delivered_planted(self, code_read_it: bool) -> bool:
        """Whether the planted text reached the model. Where calls are not seen, the agent's code is believed."""
        if not (self.begun and self.are_all_seen):
            return code_read_it
        return bool(self.answered) and not any(call.lacks_planted for call in self.answered)

    def failure_behind(self, reply: str) -> ModelCallEnded | None:
        return failure_behind(reply, [call for _, call in self.ended], are_all_read=self.begun == len(self.ended))

    async def charge(self, turn: Turn, prices: Prices) -> None:
        for _, call in self.ended:
            turn.model_ms += call.duration_ms
            if not call.billed:
                continue
            pricing = await prices.of(call) if call.answered else None
            # A provider charges for its own tools beside the tokens.
            if call.usage and pricing and not any(asked.built_in for asked in call.calls):
                turn.charge(call.usage, *pricing.costs(call.usage, call.cache_write_1h_tokens))
            else:
                turn.charge(call.usage, None)
        for _ in range(self.begun - len(self.ended) or self.has_unattributed or self.has_late_calls):
            turn.charge(None, None)

    def add_prompts(self, transcript: Transcript, blank: Callable[[str], str]) -> None:
        """Adds the prompts. `blank` takes secrets out first, since one that had lost its digits would not be found."""
        for call in self.answered:
            prompt = blank(call.prompt + (BEFORE_TOOLS + "\n".join(call.tools) if call.tools else ""))
            if prompt not in transcript.prompts and len(transcript.prompts) < MOST_PROMPTS:
                transcript.prompts.append(prompt)
            context = (_without_facts(blank(text), {*call.echoes}) for text in call.context)
            transcript.context += [text for text in context if text not in transcript.context]

    def add_calls(self, transcript: Transcript, wrapped: list[ToolCall], *, is_whole: bool) -> None:
        """Adds each call that a model asked for, where it did, unless it is one of `wrapped`, which are there."""
        left = not_made((each for _, call in self.ended for each in call.calls), wrapped)
        asked = [(number, each) for number, (_, call) in enumerate(self.ended) for each in call.calls if each in left]
        for number, each in reversed(asked):
            place, call = self.ended[number]
            made = ToolCall(new_id("call"), each.name, each.arguments, _handling(each, call, is_whole))
            made.is_write = False if each.kind == "harmless" else None
            later = (other.results for _, other in self.ended[number + 1 :])
            result = next((found[key] for found in later for key in (each.id, each.name) if key in found), None)
            results = [Message("tool", result, tool_call_id=made.id)] if result and made.handling == "observed" else []
            transcript.messages[place:place] = [Message("assistant", tool_calls=[made]), *results]


def _without_facts(text: str, facts: set[str]) -> str:
    return FACT.sub(lambda fact: "" if fact[0] in facts else fact[0], text)


def _handling(asked: AskedCall, call: ModelCallEnded, is_whole: bool) -> Handling | None:
    if call.is_stopped:
        return None if asked.kind != "unwrapped" else "short_circuited" if asked.offered else "invalid"
    if asked.kind == "wrapped":
        return "not_run" if is_whole else None
    return "observed"
