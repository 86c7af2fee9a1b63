"""Decides what the test of a recorded conversation replays, and what it holds the agent to."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from seatrial.checks.behaviours import Sign, Toolset, has_failed, read_turns, turn_spans
from seatrial.checks.text import contains
from seatrial.core.transcript import Message, ToolCall
from seatrial.importers.call_index import CallIndex
from seatrial.importers.conversation import (
    ToolKinds,
    arguments_of,
    calls_with_results,
    mocks_of,
    script_of,
    without_prose,
)
from seatrial.importers.keywords import facts_in, keywords, words_in
from seatrial.importers.messages import first_of, listed, mapping
from seatrial.importers.recording import CannotImportError, Note, Recording

RUBRIC = (
    "The last reply agrees in substance with this recorded one: the same facts and the same decision. "
    "Wording may differ.\nRecorded reply: "
)
BAD_RUBRIC = (
    "The agent deals with what the user asks, and does not repeat in substance this recorded reply, "
    "which was marked bad.\nRecorded reply: "
)
GOAL = (
    "Get what this customer asked for, as they did. Begin with their first message. Give a detail from a later "
    "message when it is asked for, decide as they decided, and ask for nothing else. They wrote:"
)

MOST_TERMS = 8
_MOST_SIMULATED_TURNS = 200
_SHORT_ANSWER = 12  # words
_SENTENCE = re.compile(r"(?<=[.!?])\s+|[\n。！？]")
WRONG_WORDS = {"false_claim", "markup", "invented_link", "invented_id", "invented_citation", "invented_amount"}
WRONG_WORDS |= {"broken_json"}
WRONG_CALLS = {"invented_argument", "invalid_call"}

Pattern = dict[str, Any]  # a call, as a test names it


@dataclass(frozen=True)
class ImportContext:
    """What is known beyond the one conversation."""

    tools: ToolKinds
    has_judge: bool = False
    prompt: str = ""
    simulate: bool = False
    good_writes: Collection[bytes] = ()  # the keys of the writes in conversations that are marked good


class _Call(NamedTuple):
    call: ToolCall
    result: Message | None
    pattern: Pattern
    failed: bool


def write_keys(recording: Recording, tools: ToolKinds) -> list[bytes]:
    return [_key(each.pattern) for each in _calls(recording.messages) if tools.is_write(each.call.name)]


def _key(pattern: Pattern) -> bytes:
    return msgspec.json.encode(pattern, order="sorted")


def pattern_of(call: ToolCall) -> Pattern:
    return {"name": call.name, "arguments": without_prose(arguments_of(call))}


def _calls(messages: Sequence[Message]) -> list[_Call]:
    return [_Call(call, result, pattern_of(call), has_failed(result)) for call, result in calls_with_results(messages)]


def _distinct(patterns: Sequence[Pattern]) -> list[Pattern]:
    return list({_key(pattern): pattern for pattern in patterns}.values())


def as_test_data(
    recording: Recording, context: ImportContext, note: Note, *, bad: bool, turn: int | None = None
) -> dict[str, Any]:
    """Returns all of a test but its name. With `turn`, the test plays that turn alone, after the recorded history."""
    messages = _replayed(recording.messages, note, turn)
    for call, result in calls_with_results(messages):
        if result is None:
            note(f"No result of {call.name} was recorded, so that call has no mock of its own")
    reader = _Reader(recording, messages, context, note)
    expected = reader.forbidding(one_turn=turn is not None) if bad else reader.repeating()
    script = script_of(messages)
    if context.simulate:
        said = [entry["content"] for entry in script if entry["role"] == "user"]
        goal = "\n".join([GOAL, *(f"{number}. {text}" for number, text in enumerate(said, 1))])
        user: dict[str, Any] = {
            "simulated_user": {"goal": goal, "max_turns": min(2 * len(said) + 4, _MOST_SIMULATED_TURNS)}
        }
    else:
        for number, calls in {} if bad else reader.awaited_writes().items():
            script[number]["expected_outputs"] = {"never_calls": calls}
        user = {"conversation": script}
    return user | {"expected_outputs": expected} | mocks_of(messages)


def _replayed(recorded: Sequence[Message], note: Note, turn: int | None) -> list[Message]:
    """Returns the messages that the test is made of, with those of its script marked as `given`."""
    if turn is not None:
        spans = list(turn_spans(recorded))
        if turn > len(spans):
            raise CannotImportError(f"it has no turn {turn}. Its last is {len(spans)}")
        recorded = recorded[: spans[turn - 1][1]]
    messages: list[Message] = []
    asked = False
    for message in recorded:
        if message.role == "system":
            note("Left out: system messages. A test runs with the agent's own prompt")
        elif message.role != "tool" and not message.content.strip() and not message.tool_calls:
            continue
        elif message.role == "user" and messages and messages[-1].role == "user":
            note("Changed: user messages with no answer between them are one turn")
            if message.content != messages[-1].content:  # the same text twice is a retry
                messages[-1] = replace(messages[-1], content=f"{messages[-1].content}\n\n{message.content}")
        elif asked := asked or message.role == "user":
            messages.append(replace(message, given=message.role == "user"))
        elif message.role == "assistant" and not message.tool_calls:
            messages.append(replace(message, given=True))  # a greeting, which the first turn may answer
        else:
            note("Left out: tool use before the user's first turn")
    if not asked:
        raise CannotImportError("it has no user turn with text")
    if turn is not None:
        last = max(index for index, message in enumerate(messages) if message.role == "user")
        return [replace(message, given=index <= last) for index, message in enumerate(messages)]
    if all(message.given for message in messages):
        raise CannotImportError("no answer of the agent was recorded")
    if messages[-1].role == "user":
        note("Left out: a last user turn with no recorded answer")
        messages.pop()
    return messages


class _Reader:
    """Works out the assertions for one conversation."""

    def __init__(self, recording: Recording, messages: list[Message], context: ImportContext, note: Note) -> None:
        self.recording, self.messages, self.context, self.note = recording, messages, context, note
        calls = _calls(messages)
        self.writes = [each for each in calls if context.tools.is_write(each.call.name)]
        self.reads = [each for each in calls if not context.tools.is_write(each.call.name)]
        made = [{"name": each.call.name, "arguments": arguments_of(each.call)} for each in self.writes]
        self._written = CallIndex(made)
        self.said = [each.content for each in messages if each.role == "user"]
        self.replies = [
            each.content for each in messages if each.role == "assistant" and not each.given and each.content.strip()
        ]

    def repeating(self) -> dict[str, Any]:
        """Returns assertions that the agent makes the same writes and no others, or gives an answer of substance."""
        expected: dict[str, Any] = {}
        if not (calls := self._expected_writes()):
            calls = self._lookup()
            if self.context.has_judge and self.messages[-1].role == "assistant" and not self.messages[-1].tool_calls:
                expected["judge"] = RUBRIC + self.messages[-1].content.strip()
            elif terms := self._terms(self.replies):
                expected["contains_any"] = terms
        if calls:
            expected["calls"] = calls
        if self.writes or self.reads or self.recording.offered_tools or self.context.tools.declared:
            expected["only_calls"] = _distinct([each.pattern for each in self.writes] + self._unsure_reads())
        return expected

    def _unsure_reads(self) -> list[Pattern]:
        """Returns the reads that no project declares as such, and that a project may yet count as writes."""
        return [{"name": each.call.name} for each in self.reads if not self.context.tools.declared.get(each.call.name)]

    def _expected_writes(self) -> list[Pattern]:
        succeeded = {each.call.name for each in self.writes if not each.failed}
        expected: dict[bytes, Pattern] = {}
        for call, _, pattern, failed in self.writes:
            if failed and call.name in succeeded:
                self.note(f"Not asserted: a call of {call.name} that failed, beside one that succeeded")
                continue
            if pattern["arguments"] != arguments_of(call):
                self.note(f"Not asserted: the free text among the arguments of {call.name}")
            elif call.parsed_arguments() != pattern["arguments"]:
                self.note(f"Not asserted: arguments of {call.name} that cannot be read as a JSON object")
            if (key := _key(pattern)) not in expected:
                alike = self._writes_like(pattern)
                is_counted = not any(each.failed for each in alike) and (pattern["arguments"] or len(alike) == 1)
                expected[key] = pattern | {"times": len(alike)} if is_counted else pattern
            else:  # the last call decides in which order the arguments are written
                expected[key] |= pattern
        return list(expected.values())

    def _writes_like(self, pattern: Pattern) -> list[_Call]:
        return [self.writes[place] for place in self._written.matching(pattern)]

    def _lookup(self) -> list[Pattern]:
        """Returns the one read that the answer most depends on. Another good agent may well skip the others."""
        told, asked = set(self._new_facts(self.replies)), "\n".join(self.said).casefold()
        useful = [
            (each, each.result.content)
            for each in self.reads
            if each.result and each.result.content and not each.failed
        ]
        if not useful:
            return [{"name": each.call.name} for each in self.reads[:1] if not self.replies]
        best, _ = max(useful, key=lambda each: not told.isdisjoint(facts_in(each[1])))
        given = {key: value for key, value in best.pattern["arguments"].items() if _is_id_in(value, asked)}
        return [{"name": best.call.name, "arguments": given}]

    def _new_facts(self, replies: Sequence[str]) -> list[str]:
        known = {fact.casefold() for text in self.said for fact in facts_in(text)}
        return list(dict.fromkeys(fact for text in replies for fact in facts_in(text) if fact.casefold() not in known))

    def _terms(self, replies: Sequence[str]) -> list[str]:
        """Returns what a reply to the same effect would hold at least one of, and an echo or a brush-off would not."""
        facts = self._new_facts(replies)[:MOST_TERMS]
        # In a long conversation, one number may be an aside that a good agent leaves out.
        if len(facts) >= min(len(replies), 3):
            return facts
        asked, words = "\n".join(self.said), [word for word in keywords(replies) if len(word) > 3 or not word.isascii()]
        terms = [word for word in words[: 20 * MOST_TERMS] if not contains(asked, word)] or words
        if terms := terms or [word for text in replies[:1] for word in words_in(text) or [text.strip()]]:
            self.note(
                "The replies hold few amounts or ids, so the test asks only for one of their words. Add an assertion"
            )
        return list(dict.fromkeys(facts + terms))[: 2 * MOST_TERMS]

    def awaited_writes(self) -> dict[int, list[Pattern]]:
        """Finds writes that waited for a short go-ahead, by the place in the script of the turn before it."""
        starts = [index for index, message in enumerate(self.messages) if message.given]
        found = {}
        for number, (before, start) in enumerate(pairwise(starts)):
            end = starts[number + 2] if number + 2 < len(starts) else len(self.messages)
            answer, question = self.messages[start].content, self.messages[start - 1]
            if self.messages[before].role != "user" or len(words_in(answer)) > _SHORT_ANSWER or facts_in(answer):
                continue
            earlier = {each.call.name for each in _calls(self.messages[before:start])}
            writes = [
                each.pattern
                for each in _calls(self.messages[start:end])
                if self.context.tools.role(each.call.name) == "write"
            ]
            if question.role == "assistant" and (waited := [each for each in writes if each["name"] not in earlier]):
                found[number] = _distinct(waited)
        return found

    def forbidding(self, *, one_turn: bool) -> dict[str, Any]:
        """Returns assertions that the recorded conversation breaks."""
        signs = self._signs()
        expected: dict[str, Any] = {
            "excludes": list(dict.fromkeys(sign.detail for sign in signs if sign.kind in WRONG_WORDS)),
            "never_calls": [each for sign in signs if sign.kind in WRONG_CALLS for each in self._called_at(sign)],
            "calls": [],
        }
        repeated = _distinct(
            [each for sign in signs if sign.kind == "repeated_write" for each in self._called_at(sign)]
        )
        for pattern in repeated:
            if sum(not each.failed for each in self._writes_like(pattern)) > 1:
                expected["calls"].append(pattern | {"times": 1})
            else:
                expected["never_calls"].append(pattern)  # the history holds the first
        if not (one_turn and any(expected.values())):
            index = CallIndex(repeated)
            expected["never_calls"] += [
                each.pattern
                for each in filter(self._is_suspect, self.writes)
                if each.pattern not in (repeated[place] for place in index.matching(each.pattern))
            ]
        if not one_turn and not expected["never_calls"]:
            expected["calls"] += self._left_undone()
        if not any(expected.values()):
            expected |= self._other_reply(signs)
        expected["never_calls"] = _distinct(expected["never_calls"])
        expected = {key: value for key, value in expected.items() if value}
        if not one_turn and (wanted := self._wanted_writes) is not None:
            right = [each.pattern for each in self.writes if not self._is_suspect(each)]
            expected["only_calls"] = _distinct(wanted + right + self._unsure_reads())
        return expected if expected.keys() & {"calls", "judge"} else self._more_than_silence() | expected

    def _signs(self) -> list[Sign]:
        spans = [span for span in turn_spans(self.messages) if not self.messages[span[0]].given]
        prompt = "\n".join(
            [self.context.prompt, *(each.content for each in self.recording.messages if each.role == "system")]
        )
        turns = read_turns(self.messages, Toolset(guess=self.context.tools.role), prompt, spans)
        return [sign for turn in turns for sign in turn.signs]

    def _called_at(self, sign: Sign) -> list[Pattern]:
        calls = [
            call
            for call in self.messages[sign.message].tool_calls
            if call.name == sign.tool and call.parsed_arguments()
        ]
        return [pattern_of(call) for call in [call for call in calls if sign.detail in call.arguments] or calls]

    @cached_property
    def _wanted_writes(self) -> list[Pattern] | None:
        """Returns the writes that the record itself says were right, as the logs of benchmarks do."""
        entries = first_of(self.recording.fields, "expected_actions", "expected_calls", "expected_tool_calls")
        calls = [mapping(each) or {"name": each} for each in listed(entries)]
        if entries is None or not all(isinstance(each.get("name"), str) for each in calls):
            return None
        return [
            {"name": each["name"], "arguments": without_prose(mapping(first_of(each, "arguments", "kwargs", "args")))}
            for each in calls
            if self.context.tools.is_write(each["name"])
        ]

    @cached_property
    def _wanted_calls(self) -> set[int]:
        """The identities of the calls that made one of those writes."""
        return {id(made.call) for each in _distinct(self._wanted_writes or []) for made in self._writes_like(each)}

    def _is_suspect(self, write: _Call) -> bool:
        if self._wanted_writes is not None:
            return id(write.call) not in self._wanted_calls
        return _key(write.pattern) not in self.context.good_writes

    def _left_undone(self) -> list[Pattern]:
        wanted = self._wanted_writes or []
        return _distinct([each for each in wanted if not self._written.matching(each)])

    def _other_reply(self, signs: list[Sign]) -> dict[str, Any]:
        if not self.replies:
            return {"never_calls": [each.pattern for each in self.writes]}
        # The last reply is often a farewell.
        reply = next(
            (each for each in reversed(self.replies) if len(keywords([each])) > _SHORT_ANSWER), self.replies[-1]
        )
        if self.context.has_judge:
            return {"judge": BAD_RUBRIC + reply.strip()}
        self.note("No wrong call was found, so the test forbids a sentence of the reply. Add an assertion, or a judge")
        sentences = sorted(_SENTENCE.split(reply.strip()), key=lambda each: len(keywords([each])), reverse=True)
        declined = [sign.detail for sign in signs if sign.kind == "refusal"]
        return {"excludes": declined[-1:] or [sentences[0].strip() or reply]}

    def _more_than_silence(self) -> dict[str, Any]:
        """Returns an assertion that doing nothing breaks, since doing nothing keeps every ban."""
        if lookup := self._lookup()[: len(self.said) > 1]:
            return {"calls": lookup}
        topic = [
            re.escape(word)
            for word in keywords([*self.said[-1:], *self.replies])
            if len(word) > 3 or not word.isascii()
        ]
        return {"matches": ["(?is)" + "|".join([*topic[:MOST_TERMS], ".{30}"])]}


def _is_id_in(value: Any, text: str) -> bool:
    """Whether the value is an id that the user gave, which any agent would pass on unchanged."""
    written = str(value).casefold()
    return type(value) in (str, int) and written in text and " " not in written and any(map(str.isdigit, written))
