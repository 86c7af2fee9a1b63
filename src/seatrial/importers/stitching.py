"""Joins single model calls, each of which repeats the history, into the conversations that they were part of."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from seatrial.core.transcript import Message
from seatrial.importers.recording import Recording, merged_fields

MOST_OPEN = 4000  # conversations that a later call may still continue

_Ending = tuple[str | None, int]  # a conversation's id, and the key of its history
_Speaker = tuple[str | None, int]  # a conversation's id, and the key of a system prompt


@dataclass
class ModelCall:
    place: str
    sent: list[Message]
    answer: list[Message]
    offered_tools: list[str]
    conversation_id: str | None = None
    trace_id: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    results: list[Message] = field(default_factory=list)  # of the answer's calls, in case no later call holds them


@dataclass(eq=False)
class _Open:
    recording: Recording
    number: int
    trace_id: str | None = None
    ending: _Ending | None = None
    results: list[Message] = field(default_factory=list)
    speakers: set[_Speaker] = field(default_factory=set)

    def extend(self, new: list[Message]) -> None:
        self.recording.messages += new if new and new[0].role == "tool" else self.results + new
        self.results = []


class Stitcher:
    """Takes calls in the order in which they were made, and gives back conversations."""

    def __init__(self) -> None:
        self._open: dict[_Open, None] = {}  # the one that was continued last is at the end
        self._by_ending: dict[_Ending, list[_Open]] = {}
        self._by_speaker: dict[_Speaker, _Open] = {}
        self._opened = 0

    def add(self, call: ModelCall) -> Iterator[Recording]:
        """Yields the conversation that has been silent longest, once too many are open."""
        sent = [message for message in call.sent if message.role != "system"]
        # One id can span several agents, and side jobs such as writing a title. Each has its own prompt.
        speaker = call.conversation_id, hash("".join(each.content for each in call.sent[:1] if each.role == "system"))
        found = self._continued(call, sent, speaker)
        recording = found.recording
        recording.messages += call.answer
        recording.offered_tools = list(dict.fromkeys(recording.offered_tools + call.offered_tools))
        recording.fields = merged_fields(recording.fields, call.fields)
        self._forget_ending(found)
        found.trace_id, found.results = call.trace_id, call.results
        if call.answer:
            found.ending = call.conversation_id, _histories(sent + call.answer)[-1]
            self._by_ending.setdefault(found.ending, []).append(found)
        if call.conversation_id:
            self._by_speaker[speaker] = found
            found.speakers.add(speaker)
        self._open.pop(found, None)
        self._open[found] = None
        if len(self._open) > MOST_OPEN:
            yield self._close(next(iter(self._open)))

    def rest(self) -> Iterator[Recording]:
        return map(self._close, sorted(self._open, key=lambda each: each.number))

    def _continued(self, call: ModelCall, sent: list[Message], speaker: _Speaker) -> _Open:
        """Finds the conversation that the call belongs to, or opens one, and adds what is new in its history."""
        histories = _histories(sent)
        for known in range(len(sent), 0, -1):
            if earlier := self._by_ending.get((call.conversation_id, histories[known])):
                found = next((each for each in reversed(earlier) if each.trace_id == call.trace_id), earlier[-1])
                found.extend(sent[known:])
                return found
        if same := self._by_speaker.get(speaker):
            # The history was shortened, or the provider holds it: what is new follows the agent's last word.
            start = max((index + 1 for index, each in enumerate(sent) if each.role == "assistant"), default=0)
            same.extend(sent[start:])
            return same
        self._opened += 1
        return _Open(Recording(call.place, list(call.sent), call.conversation_id), self._opened)

    def _forget_ending(self, found: _Open) -> None:
        if found.ending:
            self._by_ending[found.ending].remove(found)
            if not self._by_ending[found.ending]:
                del self._by_ending[found.ending]
            found.ending = None

    def _close(self, found: _Open) -> Recording:
        self._forget_ending(found)
        del self._open[found]
        found.extend([])
        for speaker in found.speakers:
            if self._by_speaker.get(speaker) is found:
                del self._by_speaker[speaker]
        return found.recording


def _histories(messages: list[Message]) -> list[int]:
    """Gives a key for each beginning of the messages. It ignores calls, which some exporters drop from the history."""
    return list(accumulate(messages, lambda key, each: hash((key, each.role, each.content.strip())), initial=0))
