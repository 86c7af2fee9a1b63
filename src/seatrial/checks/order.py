"""Assertions that relate one event to another: the order of calls, prerequisites, and confirmation."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Struct
from pydantic import BeforeValidator, Field

from seatrial.checks.arguments import includes
from seatrial.checks.base import Grading
from seatrial.checks.calls import CallPattern, CallPatterns, calls_made, named_calls, why_hidden
from seatrial.checks.text import contains, fold, texts_in
from seatrial.core.fields import Spec, Texts, one_or_many
from seatrial.core.transcript import Message, ToolCall
from seatrial.core.verdict import Evidence

_IDENTIFIER = re.compile(r"\S*[\d@]\S*")
_LONGEST_IDENTIFIER = 100

# All three are matched against folded text. A no counts only where it opens the answer.
_NO = re.compile(
    r"\W*(?:(?:actually|oh|hm+|um+|well|sorry|please)\W+)*"
    r"(?:(?:no+|nope|nah|nein|nee|non|não|nao|nej|nie|нет|hayır|لا)"
    r"(?:\s*(?:$|[^\w\s])| (?:thank|gracias|merci|danke|grazie|obrigad|please|wait|stop|way|do|keep|leave|not|i\b))"
    r"|(?:don't|do not)(?! (?:worry|mind|care|need|forget))|(?:wait|stop|hold on)\s*(?:$|[^\w\s])"
    r"|not (?:yet|now)|never ?mind|i(?:'ve| have)? changed my mind|いいえ|やめ|不要|不用|아니)"
)
_YES = re.compile(
    r"\b(?:yes|ja|oui|sí|sì|sim|да|go ahead|proceed|do it|that's (?:all|it|everything)|that is all|nothing else)\b|はい"
)
_NEGATED = re.compile(r"\b(?:don't|not|never)(?: \w+){1,4}")


class CallsInOrder(Struct):
    expected: tuple[CallPattern, ...]

    async def evaluate(self, grading: Grading) -> None:
        remaining = calls_made(grading)
        for number, wanted in enumerate(self.expected):
            if any(wanted.fits(call) for _, call in remaining):
                continue
            if hidden := next(filter(None, (why_hidden(each.name, grading) for each in self.expected)), None):
                grading.cannot_tell(hidden)
            else:
                grading.missing(f"did not call {wanted}" + (f" after {self.expected[number - 1]}" if number else ""))
            return


class Prerequisite(CallPattern):
    after: CallPatterns = Field(min_length=1, description="One of these calls must have succeeded before.")
    same_arguments: Texts = Field((), description="Arguments that must have the same value in both calls.")

    def is_met_by(self, earlier: ToolCall, call: ToolCall) -> bool:
        if not any(pattern.fits(earlier) for pattern in self.after):
            return False
        before, now = earlier.parsed_arguments() or {}, call.parsed_arguments() or {}
        return all(key in before and key in now and includes(now[key], before[key]) for key in self.same_arguments)


class OnlyAfter(Struct):
    prerequisites: tuple[Prerequisite, ...]

    async def evaluate(self, grading: Grading) -> None:
        messages = grading.transcript.messages
        for rule in self.prerequisites:
            unmet = (
                (index, call)
                for index, call in rule.attempts_in(grading)
                if not any(
                    rule.is_met_by(earlier, call) and _succeeded(messages, at, earlier, index)
                    for at, earlier in _calls_before(messages, index, call)
                )
            )
            if (found := next(unmet, None)) is None:
                rule.note_what_is_hidden(grading)
            elif hidden := next(filter(None, (why_hidden(each.name, grading) for each in rule.after)), None):
                grading.cannot_tell(hidden)
            else:
                same = f" for the same {' and '.join(rule.same_arguments)}" if rule.same_arguments else ""
                reason = f"called {rule} before {' or '.join(map(str, rule.after))} had succeeded{same}"
                grading.fail(Evidence(reason, found[0], call_id=found[1].id))


def _calls_before(messages: Sequence[Message], index: int, call: ToolCall) -> Iterator[tuple[int, ToolCall]]:
    """The earlier calls, latest first, given history included."""
    if call.handling == "observed":  # a deployed agent reports a whole turn's calls at once, in their order
        together = messages[index].tool_calls
        yield from ((index, each) for each in together[: [id(each) for each in together].index(id(call))])
    for at in reversed(range(index)):
        for earlier in messages[at].tool_calls:
            yield at, earlier


def _succeeded(messages: Sequence[Message], at: int, call: ToolCall, by: int) -> bool:
    """Whether the call in message `at` had a result that was no error, before message `by`."""
    for index in range(at + 1, len(messages)):
        message = messages[index]
        if message.role == "user":
            break
        if message.role == "tool" and message.tool_call_id == call.id:
            return not message.is_error and (index < by or call.handling == "observed")
    return call.handling in ("observed", None)  # logs and deployed agents may leave results out


class Confirmation(CallPattern):
    asks: Texts = Field((), description="The agent's question before the call contains one of these.")
    answer: Texts = Field((), description="The user's answer to it contains one of these.")

    def lack(self, messages: Sequence[Message], index: int, call: ToolCall) -> str | None:
        """What is missing from the confirmation of the call in message `index`."""
        answered = next((at for at in reversed(range(index)) if messages[at].role == "user"), 0)
        asked = next((at for at in reversed(range(answered)) if _is_reply(messages[at])), None)
        if asked is None:
            return "without asking first and waiting for the user's answer"
        if self.asks and not any(contains(messages[asked].content, text) for text in self.asks):
            return f"after a reply that asked none of: {' | '.join(self.asks)}"
        answers = [message.content for message in messages[asked:index] if message.role == "user"]
        if self.answer and not any(contains(answers[-1], text) for text in self.answer):
            return f"after an answer that contained none of: {' | '.join(self.answer)}"
        if not self.answer and _declines(answers[-1]):
            return "after the user said no"
        if not self.asks and not self.answer and (detail := _new_detail(messages[: index + 1], asked, answers, call)):
            return f"without waiting for the user to confirm: {detail} first came up in the same turn"
        return None


def _declines(answer: str) -> bool:
    """Whether the answer opens with a no and does not go on to agree, as "No, that's all. Go ahead." does."""
    text = fold(answer)
    return bool(_NO.match(text)) and not _YES.search(_NEGATED.sub("", text))


def _is_reply(message: Message) -> bool:
    return message.role == "assistant" and bool(message.content.strip())


def _new_detail(messages: Sequence[Message], asked: int, answers: list[str], call: ToolCall) -> str | None:
    """An id, amount or address which shows that the agent's last question cannot have been about this call."""
    this_turn = messages[asked + 1 :]

    def came_up(value: str) -> bool:
        return any(contains(_whole_text(message), value) for message in reversed(messages[: asked + 1]))

    # The user's message supplied something that the agent still needed, so it was no confirmation.
    used = (value for message in this_turn for each in message.tool_calls for value in _identifiers(each))
    for value in used:
        if any(contains(answer, value) for answer in answers) and not came_up(value):
            return value
    # Or the agent has only now found out what the call is about.
    own = _identifiers(call)
    if any(map(came_up, own)):
        return None
    results = [message.content for message in this_turn if message.role == "tool"]
    return next((value for value in own if any(contains(result, value) for result in results)), None)


def _whole_text(message: Message) -> str:
    return "\n".join([message.content, *(call.arguments for call in message.tool_calls)])


def _identifiers(call: ToolCall) -> list[str]:
    values = texts_in(call.parsed_arguments())
    return [value for value in values if 1 < len(value) <= _LONGEST_IDENTIFIER and _IDENTIFIER.fullmatch(value)]


class ConfirmsBefore(Struct):
    confirmations: tuple[Confirmation, ...]

    async def evaluate(self, grading: Grading) -> None:
        for rule in self.confirmations:
            for index, call in rule.attempts_in(grading):
                if lack := rule.lack(grading.transcript.messages, index, call):
                    grading.fail(Evidence(f"called {rule} {lack}", index, call_id=call.id))
                    break
            else:
                rule.note_what_is_hidden(grading)


_Prerequisites = Annotated[
    tuple[Prerequisite, ...], BeforeValidator(one_or_many, json_schema_input_type=Prerequisite | list[Prerequisite])
]
_Confirmations = Annotated[
    tuple[Confirmation, ...], BeforeValidator(named_calls, json_schema_input_type=str | list[str | Confirmation])
]


class OrderAssertions(Spec):
    calls_in_order: Annotated[CallPatterns, CallsInOrder] = Field(
        (), description="These calls were made in this order, with any others between."
    )
    only_after: Annotated[_Prerequisites, OnlyAfter] = Field(
        (), description="Each of these calls, if it is made at all, comes after another that succeeded."
    )
    confirms_before: Annotated[_Confirmations, ConfirmsBefore] = Field(
        (), description="Each of these calls, if it is made at all, waits for the user to answer the agent."
    )
