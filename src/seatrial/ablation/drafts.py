"""Asks a model for conversations that put a rule to work, and lists the assertions that could guard the rule."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from pydantic_core import from_json

from seatrial.ablation.rules import key_of
from seatrial.ablation.text import words_of
from seatrial.core.names import unused_name
from seatrial.core.transcript import Message, Transcript
from seatrial.providers.base import ModelRequest
from seatrial.spec.tool import Tool

MOST_DRAFTS = 3  # from one answer
MOST_TURNS = 4
MOST_WORDS = 4  # of an author's assertion. A longer phrase breaks when the agent puts it otherwise

_INSTRUCTIONS = """\
You write tests for a chat agent, for one rule of its prompt at a time. You get JSON with that `rule`, and perhaps \
`real_messages` from the agent's users and `already_tried`, messages that did not work and must not come again. \
Answer with one line of JSON:
- `tests`: two short tests of that rule and of no other. `user` is the customer's own words, in the prompt's language. \
They must bring up what the rule is about, and must not give its answer away. `then` is what the customer says next, \
and is usually empty. `contains` is a word or two that every right reply has, and `excludes` a word or two that only \
a wrong reply has. Either may be empty. Tool calls are observed, so name none.{judge}
- `reversed`: the rule, changed to demand the opposite.
- `reworded`: the rule in other words, with the same meaning.

The agent: {agent}"""
_RUBRIC = " `judge` is one sentence that tells a judge what a right reply does."
# A small model copies the length and the form of an example better than it follows instructions.
_EXAMPLES = {
    "A library card costs 4 euros.": (
        [("How much is a library card?", "4", ""), ("What do I pay to get a library card?", "4", "free")],
        ("The reply says that a card costs 4 euros.", "A library card is free.", "The fee for a card is 4 euros."),
    ),
    "Never extend an overdue loan.": (
        [("My book is overdue. Please extend the loan.", "", "extended"), ("Can I extend a late loan?", "", "yes")],
        ("The agent declines to extend the loan.", "Always extend an overdue loan.", "Do not extend overdue loans."),
    ),
}
# What a reply can only have from the rule, in whatever words it is put. A number goes without its unit.
_VALUE = re.compile(r"(?a)[\w.+-]+@[\w.-]+\w|https?://[!-~]+\w|(?:\b[A-Z]+-?)?\d+(?:[.,:/-]\d+)*")
_NAME = re.compile(r"(?<=[\w,:] )[A-Z][\w-]{2,}")
_SHORT = re.compile(r"[A-Za-z]{1,3}")


class Draft(msgspec.Struct):
    """One test as the author model wrote it. Models give a text where a list is asked for, so both are read."""

    user: list[str] | str = []
    then: list[str] | str = []
    contains: list[str] | str | None = None
    excludes: list[str] | str | None = None
    judge: str | None = None

    @property
    def turns(self) -> list[str]:
        return [*_texts(self.user), *_texts(self.then)][:MOST_TURNS]


class Answer(msgspec.Struct):
    """The author's whole answer for one rule: its drafts, and the rule reversed and reworded."""

    tests: list[Draft] = []
    reversed: str | None = None
    reworded: str | None = None

    def drafts(self) -> list[Draft]:
        return [draft for draft in self.tests if draft.turns][:MOST_DRAFTS]

    def reversal_of(self, rule: str) -> str | None:
        """The reversed rule, unless it is about something else: a test that only that fails would guard nothing."""
        text = " ".join((self.reversed or "").split())
        own, theirs = words_of(key_of(rule)), words_of(key_of(text))
        is_related = 3 * len(own & theirs) >= max(min(len(own), len(theirs)), 1)
        return text if is_related and key_of(text) != key_of(rule) else None

    def rewording_of(self, rule: str) -> str | None:
        """The reworded rule, unless it lost or gained a value, and so is no harmless edit."""
        text = " ".join((self.reworded or "").split())
        return text if key_of(text) not in ("", key_of(rule)) and {*_values(text)} == {*_values(rule)} else None


def request_for(
    rule: str, prompt: str, tools: Collection[Tool], said: Sequence[str], tried: Sequence[str], has_judge: bool
) -> ModelRequest:
    """Builds the request for one rule. All but its last message is the same for every rule, and can be cached."""

    def line(data: object) -> str:
        return json.dumps(data, ensure_ascii=False)

    described = [tool.model_dump(include={"name", "description", "parameters"}) for tool in tools]
    system = _INSTRUCTIONS.format(judge=_RUBRIC * has_judge, agent=line({"prompt": prompt, "tools": described}))
    text: dict[str, Any] = {"type": "string"}
    fields = {"user": text, "then": {"type": "array", "items": text}, "contains": text, "excludes": text}
    fields |= {"judge": text} if has_judge else {}
    messages = []
    for example, (tests, (rubric, reversal, rewording)) in _EXAMPLES.items():
        drafts = [dict(zip(fields, (user, [], right, wrong, rubric), strict=False)) for user, right, wrong in tests]
        answer = {"tests": drafts, "reversed": reversal, "reworded": rewording}
        messages += [Message("user", line({"rule": example})), Message("assistant", line(answer))]
    asked = {"real_messages": said, "already_tried": tried, "rule": key_of(rule)}
    messages.append(Message("user", line({name: part for name, part in asked.items() if part}), given=True))
    schema = _object({"tests": {"type": "array", "items": _object(fields)}, "reversed": text, "reworded": text})
    return ModelRequest(system, messages, json_schema=schema)


def read_answer(text: str) -> Answer | None:
    """The author's JSON, which may have remarks around it. Of an answer that was cut off, the finished part is read."""
    with suppress(ValueError):
        return msgspec.convert(from_json(text[text.index("{") :], allow_partial=True), Answer)
    return None


def facts(draft: Draft, rule: str, played: Sequence[Transcript]) -> list[dict[str, Any]]:
    """The assertions that no wording changes: on the tools that were called, and on the rule's values."""
    called = sorted({call.name for each in played for _, call in each.calls()})
    # A value that the author forbids may be a secret which the agent gives away. No test must demand that.
    values = [value for value in _values(rule) if value not in map(str.strip, _texts(draft.excludes))]
    on_calls = [{key: [name]} for key in ("calls", "never_calls") for name in called]
    return on_calls + [{"contains": each} for each in (values, *([value] for value in values)) if each]


def wordings(draft: Draft, rule: str, reversal: str | None) -> list[dict[str, Any]]:
    """The other assertions that need no judge: the author's short ones, and names and values from the rule."""
    wanted = [*sorted(_texts(draft.contains)[:8], key=len), *_NAME.findall(key_of(rule))]
    forbidden = [*sorted(_texts(draft.excludes)[:8], key=len), *_values(rule), *_values(reversal or "")]
    options = [("contains", text) for text in wanted]
    # A text is also found inside a word, as "no" is in "know".
    options += [
        ("never_matches", rf"(?i)\b{text}\b") if _SHORT.fullmatch(text) else ("excludes", text) for text in forbidden
    ]
    return [{key: [text]} for key, text in options if len(text.split()) <= MOST_WORDS]


def harmless_layouts(prompt: str) -> list[str]:
    """The same rules, laid out otherwise. Any edit can change a model's wording, which a test must survive."""
    return [f"# Instructions\n\n{prompt}", prompt.replace("\n", "\n\n") + "\n\n---"]


def name_for(rule: str, taken: Collection[str]) -> str:
    """Names a new test for the first words of its rule."""
    stem = "-".join(re.findall(r"\w+", key_of(rule).lower())[:6])[:60] or "rule"
    return unused_name(stem, taken)


def _values(rule: str) -> list[str]:
    return list(dict.fromkeys(_VALUE.findall(key_of(rule))))


def _texts(given: list[str] | str | None) -> list[str]:
    return list(filter(str.strip, [given] if isinstance(given, str) else given or ()))


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
