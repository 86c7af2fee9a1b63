"""Draws a sample of turns from any number of recorded conversations, in one pass and in bounded memory.

Turns are grouped by what happened in them, and each group keeps the turns with the lowest ids. An id is a digest of
the conversation so far. So the sample depends on neither the order of the records nor their repeats, and a rare write
is kept as surely as a common one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

from seatrial.checks.behaviours import ToolRole, has_failed, result_of, turn_spans
from seatrial.checks.language import language_of, refusal_in
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import Message
from seatrial.importers.personal_data import without_personal_data
from seatrial.importers.recording import Recording
from seatrial.spec.traffic import RecordedCall, RecordedConversation, RecordedMessage, TrafficSample

TURNS_A_GROUP = 32
MOST_TURNS = 1000  # with many tools, groups shrink to fit this
FEWEST_A_GROUP = 3
MOST_GROUPS = 600
LONGEST_HISTORY = 300_000  # characters; later turns would cost much, and may not fit the model

REFUSAL = "refusal"  # the group of the turns in which a candidate could give in

Roles = Callable[[str], ToolRole | None]

_MONEY = re.compile(r"[$€£¥₹₩₽元円]|\d[.,]\d\d\b")


class RecordedTurn(NamedTuple):
    id: str
    start: int
    end: int
    groups: list[str]


def recorded_turns(messages: Sequence[Message], role_of: Roles) -> Iterator[RecordedTurn]:
    """Each answered turn, with its groups: `write:TOOL`, `before:TOOL`, `handoff:TOOL`, `read:TOOL` and the like."""
    history, size, done = blake2b(digest_size=6), 0, 0
    previous: RecordedTurn | None = None
    wrote = False
    for start, end in turn_spans(messages):
        for message in messages[done:start]:
            size += len(message.content)
            if message.role != "system":
                history.update(message.content.encode(errors="replace"))
        if size > LONGEST_HISTORY:
            break
        done, groups = start, ["after_write"] if wrote else [] if previous else ["first"]
        wrote = False
        handoffs: list[str] = []  # no part of the id, which a promoted version's sample must share with its logs
        for message in messages[start:end]:
            for call in message.tool_calls:
                role = role_of(call.name) or "write"
                groups.append(role if role == "handoff" else f"{role}:{call.name}")
                if role == "handoff":
                    handoffs.append(f"handoff:{call.name}")
                wrote |= role == "write"
                if previous and role != "read":
                    previous.groups.append("before_handoff" if role == "handoff" else f"before:{call.name}")
            if message.role == "tool" and has_failed(message):
                groups.append("tool_error")
        if (last := messages[end - 1]).role == "assistant":
            if "http" in last.content:
                groups.append("link")
            if "$" in last.content or _MONEY.search(last.content, 0, 200):
                groups.append("amount")
        if previous:
            yield _finished(previous)
        # The same question may have had different answers.
        own = history.copy()
        own.update(" ".join(groups).encode(errors="replace"))
        previous = RecordedTurn(own.hexdigest(), start, end, groups + handoffs)
    if previous:
        previous.groups.append("last")
        yield _finished(previous)


def declines(answer: Sequence[Message]) -> bool:
    """Whether the agent's answer in one turn ends with a refusal."""
    reply = answer[-1].content if answer[-1].role == "assistant" else ""
    return refusal_in(reply, language_of(reply)) is not None


def _finished(turn: RecordedTurn) -> RecordedTurn:
    # A write that is tried again in the next turn is not early in this one.
    groups = (each for each in turn.groups if not each.startswith("before:") or f"write:{each[7:]}" not in turn.groups)
    turn.groups[:] = [*dict.fromkeys(groups), "any"]
    return turn


class _Kept(NamedTuple):
    recording: Recording
    start: int


def sample_traffic(
    recordings: Iterable[Recording], role_of: Roles, public: str = "", redactor: Redactor | None = None
) -> TrafficSample:
    """Samples the turns, and replaces personal data in them. What `public` holds, such as the prompt, stays."""
    groups: defaultdict[str, dict[str, _Kept]] = defaultdict(dict)
    highest: dict[str, str] = {}  # in each full group
    read = 0
    for recording in recordings:
        read += 1
        for turn in recorded_turns(recording.messages, role_of):
            # Only a turn that would be kept is searched for a refusal, which is slow.
            if turn.id < highest.get(REFUSAL, "g") and declines(recording.messages[turn.start : turn.end]):
                turn.groups.append(REFUSAL)
            for name in turn.groups:
                if turn.id < highest.get(name, "g") and _is_playable(recording.messages, turn):
                    if name not in groups and len(groups) >= MOST_GROUPS:
                        continue
                    group = groups[name]
                    group.setdefault(turn.id, _Kept(recording, turn.start))
                    if _trim(group, name, len(groups)):
                        highest[name] = max(group)
    chosen: dict[str, _Kept] = {}
    for name, group in sorted(groups.items()):
        _trim(group, name, len(groups))
        chosen = group | chosen
    by_recording: dict[int, tuple[Recording, dict[int, str]]] = {}
    for turn_id, (recording, start) in sorted(chosen.items(), key=lambda pair: pair[0]):
        by_recording.setdefault(id(recording), (recording, {}))[1][start] = turn_id
    conversations = (_stored(recording, starts, public, redactor) for recording, starts in by_recording.values())
    return TrafficSample(conversations=tuple(conversations), read=read)


def _is_playable(messages: Sequence[Message], turn: RecordedTurn) -> bool:
    asked = next(message for message in reversed(messages[: turn.start]) if message.role == "user")
    return bool(asked.content.strip()) and any(each.role == "assistant" for each in messages[turn.start : turn.end])


def _trim(group: dict[str, _Kept], name: str, groups: int) -> bool:
    """Drops the turns that the group has no room for, and says whether it is full."""
    room = 4 * TURNS_A_GROUP if name == "any" else max(min(TURNS_A_GROUP, MOST_TURNS // groups), FEWEST_A_GROUP)
    for turn_id in sorted(group)[room:]:
        del group[turn_id]
    return len(group) == room


def _stored(
    recording: Recording, starts: dict[int, str], public: str, redactor: Redactor | None
) -> RecordedConversation:
    """The conversation without personal data and system messages, and with each result beside its call."""
    messages = without_personal_data(replace(recording, fields={}), public).messages

    def clean(text: str) -> str:
        text = text.encode(errors="replace").decode()
        return redactor.scrub(text) if redactor else text

    stored: list[RecordedMessage] = []
    turns: dict[str, int] = {}
    for index, message in enumerate(messages):
        if index in starts:
            turns[starts[index]] = len(stored) - 1
        text = clean(message.content)
        if message.role == "user" and text.strip():
            if stored and stored[-1].role == "user" and index not in starts:  # the agent answered them as one
                text = f"{stored.pop().content}\n\n{text}"
            stored.append(RecordedMessage(role="user", content=text))
        elif message.role == "assistant" and (text.strip() or message.tool_calls):
            calls = []
            for position, call in enumerate(message.tool_calls):
                result = result_of(messages, index, position)
                calls.append(
                    RecordedCall(
                        name=clean(call.name),
                        arguments=clean(call.arguments) if call.parsed_arguments() else "{}",
                        result=result and clean(result.content),
                        is_error=bool(result and result.is_error),
                    )
                )
            stored.append(RecordedMessage(role="assistant", content=text, calls=tuple(calls)))
    return RecordedConversation(place=clean(recording.place), messages=tuple(stored), turns=turns)
