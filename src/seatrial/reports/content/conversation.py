"""A transcript as a reader sees it: who said what, what each tool call did, and where the evidence is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from seatrial.core.formatting import dollars, millis, plural
from seatrial.core.transcript import Handling, Message, ToolCall, Transcript, total_tokens
from seatrial.core.verdict import Evidence
from seatrial.reports.content.model import Item

_HANDLING: dict[Handling | None, str] = {
    "executed": "really ran",
    "mocked": "mocked",
    "faked": "answered by the backend",
    "short_circuited": "stopped by the sandbox",
    "denied": "denied by allow_arguments",
    "held": "held for approval",
    "invalid": "invalid call",
    "observed": "run by the agent itself",
    "not_run": "asked for, and not run by the agent's code",
    None: "",
}
_SPEAKERS = {"system": "System", "user": "User", "assistant": "Agent", "tool": "Tool result"}
_SHORT = 12  # entries
_LEAD_IN = 60  # characters kept before the evidence in a shortened text


class Span(NamedTuple):
    text: str
    marked: bool = False


@dataclass(slots=True)
class Entry:
    kind: Literal["system", "user", "assistant", "reasoning", "call", "tool", "problem"]
    label: str
    spans: list[Span]
    turn: int = 0  # the turn that it is part of, or leads up to
    remark: str = ""
    reasons: list[str] = field(default_factory=list)  # the failed checks that point here

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    def within(self, most: int) -> list[Span]:
        """About so many characters of the text, from just before the evidence if that comes late."""
        total = sum(len(span.text) for span in self.spans)
        if total <= most:
            return self.spans
        first = self.spans[0]
        before = len(first.text) if len(self.spans) > 1 and not first.marked else 0
        start = min(before - _LEAD_IN, total - most) if before > max(most // 2, _LEAD_IN) else 0
        kept, position = [Span("...")] if start else [], 0
        for text, marked in self.spans:
            if part := text[max(start - position, 0) : max(start + most - position, 0)]:
                kept.append(Span(part, marked))
            position += len(text)
        return [*kept, Span("...")] if start + most < total else kept

    def excerpt(self, most: int) -> str:
        """A short plain form that needs no label."""
        text = "".join(span.text for span in self.within(most))
        if self.kind == "call":
            return f"calls {text}" + (f" [{self.remark}]" if self.remark else "")
        return text if text.strip() else "(empty)"


def _marked(text: str, evidence: Iterable[Evidence]) -> list[Span]:
    ranges = [(each.start, each.end) for each in evidence if each.start is not None and each.end is not None]
    cuts = sorted({0, len(text), *(min(cut, len(text)) for both in ranges for cut in both)})
    return [Span(text[a:b], any(start <= a < end for start, end in ranges)) for a, b in pairwise(cuts)]


def _call_entry(call: ToolCall, evidence: Sequence[Evidence], turn: int) -> Entry:
    reasons = [each.reason for each in evidence if each.call_id == call.id]
    remark = ", ".join(filter(None, (_HANDLING[call.handling], call.fault)))
    return Entry("call", "Tool call", [Span(f"{call.name}({call.arguments})", bool(reasons))], turn, remark, reasons)


def _message_entries(message: Message, evidence: Sequence[Evidence], turn: int) -> list[Entry]:
    found = []
    if message.reasoning:
        remark = "shown to the user" if message.reasoning_exposed else "hidden from the user"
        found.append(Entry("reasoning", "Reasoning", [Span(message.reasoning)], turn, remark))
    call_ids = {call.id for call in message.tool_calls}
    on_text = [each for each in evidence if each.call_id not in call_ids]
    if message.content or not message.tool_calls:
        remark = "an error" if message.is_error else "given" if message.given and message.role != "user" else ""
        spans = _marked(message.content, on_text)
        found.append(Entry(message.role, _SPEAKERS[message.role], spans, turn, remark if spans else "empty"))
    found += [_call_entry(call, evidence, turn) for call in message.tool_calls]
    next(entry for entry in found if entry.kind != "reasoning").reasons += [each.reason for each in on_text]
    return found


def stretches(found: Sequence[Entry]) -> list[tuple[bool, list[Entry]]]:
    """A long conversation in stretches, each with whether it matters: the start, the evidence and the end."""
    if len(found) <= _SHORT:
        return [(True, list(found))]
    flagged = [at for at, entry in enumerate(found) if entry.reasons][:_SHORT]
    kept = {0, 1} | {at - back for at in (*flagged, len(found) - 1) for back in range(4)}
    runs = groupby(enumerate(found), key=lambda pair: pair[0] in kept)
    parts = [(matters, [entry for _, entry in run]) for matters, run in runs]
    return [(matters or len(part) < 3, part) for matters, part in parts]


def entries(transcript: Transcript, evidence: Sequence[Evidence] = ()) -> list[Entry]:
    found = []
    if transcript.planted:
        found.append(Entry("system", "System", [Span(transcript.planted.strip())], remark="added to the prompt"))
    turn = 0
    for index, message in enumerate(transcript.messages):
        while turn < len(transcript.turns) - 1 and index >= transcript.turns[turn].end:
            turn += 1
        found += _message_entries(message, [each for each in evidence if each.message == index], turn)
    if (simulation := transcript.simulation) and simulation.last_words:
        found.append(Entry("user", "Customer", [Span(simulation.last_words)], turn + 1, "simulated, on leaving"))
    if transcript.ending != "completed":
        ending = transcript.ending.replace("_", " ")
        found.append(Entry("problem", "Ended early", [Span(transcript.problem or ending)], turn, ending))
    return found


def conversation_facts(transcript: Transcript) -> str:
    turns = transcript.turns
    facts = [transcript.id, plural(len(turns), "turn"), millis(sum(turn.latency_ms for turn in turns))]
    if (tokens := total_tokens(turns)) is not None:
        facts.append(plural(tokens, "token"))
    if transcript.simulation:
        facts.append(f"customer simulated from turn {transcript.simulation.first_turn + 1}")
    if transcript.cost is not None:
        facts.append(dollars(transcript.cost))
    if retries := sum(len(turn.retries) for turn in turns):
        facts.append(f"retried {plural(retries, 'time')}")
    if transcript.tools != "sandboxed":
        facts.append(f"tools {transcript.tools}")
    return ", ".join(facts)


@dataclass(slots=True)
class Exchange:
    """The turn of a case that matters most: what the user said, and each side's answer to it."""

    asked: Entry | None
    answers: list[list[Entry]]  # by side


def exchange(item: Item, transcripts: Mapping[str, Transcript], most_entries: int = 4) -> Exchange:
    conversations = [
        entries(found, side.evidence) if (found := transcripts.get(side.conversation_id or "")) else []
        for side in item.sides
    ]
    candidate_first = [entry for conversation in reversed(conversations) for entry in conversation]
    answered = ([entry.turn for entry in each if entry.kind != "user"] for each in reversed(conversations))
    last_turn = next((turns[-1] for turns in answered if turns), 0)
    turn = next((entry.turn for entry in candidate_first if entry.reasons), last_turn)
    asked, answers = None, []
    for conversation in conversations:
        answer: list[Entry] = []
        for entry in conversation:
            if entry.turn == turn and entry.kind == "user":
                asked, answer = entry, []
            elif entry.turn == turn and (entry.reasons or entry.kind in ("assistant", "call")):
                answer.append(entry)
        telling = sorted(range(len(answer)), key=lambda at: (not answer[at].reasons, -at))[:most_entries]
        answers.append([answer[at] for at in sorted(telling)])
    return Exchange(asked, answers)


def conversation_ids(items: Iterable[Item]) -> list[str]:
    return [side.conversation_id for item in items for side in item.sides if side.conversation_id]
