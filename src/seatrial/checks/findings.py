"""What checks have found so far, and the verdict that it amounts to."""

from dataclasses import dataclass, field

from seatrial.core.transcript import Transcript, Turn
from seatrial.core.verdict import Evidence, Verdict


@dataclass(slots=True)
class Findings:
    failures: list[Evidence] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)

    def verdict(self) -> Verdict:
        """A failure that was seen stands, whatever else is unknown."""
        unknowns = list(dict.fromkeys(self.unknowns))
        if self.failures:
            return Verdict("fail", [failure.reason for failure in self.failures] + unknowns, self.failures)
        return Verdict("error", unknowns) if unknowns else Verdict("pass")


def doubts(transcript: Transcript, only: Turn | None = None) -> list[str]:
    """Why the absence of something in this conversation, or in one turn of it, would prove nothing."""
    ending = (only or transcript).ending
    found = [transcript.problem or ending] if ending != "completed" else []
    for turn in [only] if only else transcript.turns:
        for index, message in transcript.answers(turn):
            for call in message.tool_calls:
                if call.fault and call.handling == "executed":
                    results = transcript.messages[index:]
                    result = next((each.content for each in results if each.tool_call_id == call.id), "")
                    found.append(f"the real tool {call.name} gave no answer: {result}")
        if transcript.is_silent(turn):
            found.append(f"the agent's reply in turn {transcript.turns.index(turn) + 1} was empty")
    return found
