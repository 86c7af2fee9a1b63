"""Joins single model calls, each of which repeats the history, into the conversations that they were part of."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from seatrial.core.transcript import Message
from seatrial.importers.messages import Recording


@dataclass
class ModelCall:
    place: str
    sent: list[Message]
    answer: list[Message]
    offered_tools: list[str]
    conversation_id: str | None = None
    trace_id: str | None = None


def _spoken(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.role != "system"]


def _histories(messages: list[Message]) -> list[int]:
    """A key for each beginning of the messages. It ignores calls, which some exporters drop from the history."""
    return list(accumulate(messages, lambda key, each: hash((key, each.role, each.content.strip())), initial=0))


def stitched(calls: Iterable[ModelCall]) -> list[Recording]:
    """The calls must come in the order in which they were made."""
    recordings: list[Recording] = []
    ending_with: dict[tuple[str | None, int], list[tuple[str | None, Recording]]] = defaultdict(list)
    by_id: dict[tuple[str | None, str], Recording] = {}
    for call in calls:
        sent = _spoken(call.sent)
        # One id can span several agents, and side jobs such as writing a title. Each has its own prompt.
        speaker = call.conversation_id, "".join(each.content for each in call.sent[:1] if each.role == "system")
        histories = _histories(sent)
        for known in range(len(sent), 0, -1):
            if earlier := ending_with.get((call.conversation_id, histories[known])):
                index = next((i for i in reversed(range(len(earlier))) if earlier[i][0] == call.trace_id), -1)
                recording = earlier.pop(index)[1]
                recording.messages += sent[known:]
                break
        else:
            if call.conversation_id and speaker in by_id:
                recording = by_id[speaker]
                _continue(recording, sent)
            else:
                recording = Recording(call.place, list(call.sent), call.conversation_id)
                recordings.append(recording)
        recording.messages += call.answer
        recording.offered_tools = list(dict.fromkeys(recording.offered_tools + call.offered_tools))
        by_id[speaker] = recording
        if call.answer:
            ending_with[call.conversation_id, _histories(sent + call.answer)[-1]].append((call.trace_id, recording))
    return recordings


def _continue(recording: Recording, sent: list[Message]) -> None:
    """For a history that was shortened, or that the provider holds: what is new follows the agent's last word."""
    start = max((index + 1 for index, each in enumerate(sent) if each.role == "assistant"), default=0)
    recording.messages += sent[start:]
