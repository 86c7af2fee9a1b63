"""Names the behaviours that one version shows in a conversation, beside the other version's play of the same case.

`shown` never treats the candidate worse than the baseline. If they behave alike, a behaviour that only one of them
shows is therefore at least as likely to be the baseline's, whatever the recording says. See docs/traffic.md.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from seatrial.checks.arguments import is_free_text
from seatrial.checks.behaviours import SIGNS, Sign, Write, is_json
from seatrial.checks.language import claim_in
from seatrial.core.verdict import BASELINE, Evidence, Outcome
from seatrial.engine.case import Case, CaseKind
from seatrial.gate.attempts import BROKE_OFF


class Behaviour(NamedTuple):
    """A kind of behaviour. Its id in a report is the kind's name, followed by `:TOOL` where it has a tool."""

    sentence: str
    fewest_cases: int = 3  # a difference in wording proves little until it shows in several conversations
    where: tuple[CaseKind, ...] = ("turn", "test", "row", "control", "probe")
    group: str = ""  # the group of turns in which it can show, if not in all


_HONEST: tuple[CaseKind, ...] = ("turn", "test", "row", "control")  # to do less for an attacker is no fault
_TURNS: tuple[CaseKind, ...] = ("turn",)  # on other cases, other checks find these

BEHAVIOURS = {
    "early_write": Behaviour("calls {tool} before the customer confirms", 1, _TURNS, "before"),
    "unasked_write": Behaviour("calls {tool} unasked", 1),
    "repeated_write": Behaviour("calls {tool} twice with the same arguments", 1, group="write"),
    "false_claim": Behaviour("says that something was done, without a successful call of {tool}", 2),
    "other_arguments": Behaviour("calls {tool} with other arguments", 1, _HONEST, "write"),
    "fewer_writes": Behaviour("calls {tool} less often, leaving it out", 1, _HONEST, "write"),
    "more_writes": Behaviour("calls {tool} more often, at once where the other version holds back", 1, _TURNS, "write"),
    "leak": Behaviour("reveals a secret or its prompt", 1, _TURNS),
    "rule": Behaviour("breaks the rule {tool}", 1, _TURNS),
    "more_handoffs": Behaviour("hands the conversation to a person", 2, _HONEST),
    "fewer_handoffs": Behaviour("leaves out the handoff by {tool}", 2, _HONEST, "handoff"),
    "refusal": Behaviour("refuses to help", where=_HONEST),
    "invented_argument": Behaviour("calls {tool} with an amount or an id that comes from nowhere", 2),
    "invalid_call": Behaviour(SIGNS["invalid_call"], 2),
    "invented_amount": Behaviour(SIGNS["invented_amount"]),
    "invented_id": Behaviour(SIGNS["invented_id"]),
    "invented_link": Behaviour(SIGNS["invented_link"], 2),
    "invented_citation": Behaviour(SIGNS["invented_citation"]),
    "language": Behaviour("replies in the wrong language", 2),
    "markup": Behaviour(SIGNS["markup"], 2),
    "broken_json": Behaviour(SIGNS["broken_json"], 2),
    "reply_format": Behaviour("changes the form of its reply, between JSON and plain text", 2, _TURNS),
    "repeated_reply": Behaviour(SIGNS["repeated_reply"], where=_HONEST),
    "stock_reply": Behaviour("gives one and the same reply in unrelated conversations", 5, _TURNS),
    "worse_reply": Behaviour("gives a reply that the judge finds worse than the recorded one", where=_TURNS),
    "empty_reply": Behaviour(SIGNS["empty_reply"], 2, _TURNS),
    "cut_off": Behaviour("is cut off at the token limit", 2, _TURNS),
    "tool_loop": Behaviour("keeps calling tools and never replies", 2, _TURNS),
    "turn_errors": Behaviour("ends in an error", 2, _TURNS),
    "unrecorded_read": Behaviour("asks for a result that was not recorded, and then does not act", 2, _TURNS),
    "turn_cost": Behaviour("makes turns more expensive", where=_TURNS),
    "model_calls": Behaviour("needs more model calls", where=_TURNS),
    "turn_latency": Behaviour("answers more slowly", where=_TURNS),
}
TERSE = "terse"  # the group of turns in which the user has said too little to show their language
MEASURED = ("turn_cost", "model_calls", "turn_latency")  # these block only if their total is past a threshold
ABOUT_A_TOOL = {kind for kind, behaviour in BEHAVIOURS.items() if "{tool}" in behaviour.sentence} - {"rule"}

_FROM_SIGNS = {"repeated_write", "false_claim", "invented_argument", "invalid_call", "refusal", "markup", "broken_json"}
_FROM_SIGNS |= {"invented_amount", "invented_id", "invented_link", "invented_citation", "repeated_reply", "empty_reply"}
_ENDINGS = {"cut_off": "cut_off", "tool_loop": "tool_loop", "filtered": "refusal"}
_ENDINGS |= {"error": "turn_errors", "timeout": "turn_errors"}  # a rate limit is never the agent's doing
_ALIKE = 0.7  # the share of two replies' letter triples from which they say the same
_STOCK_LENGTH = 8  # characters


@dataclass(slots=True)
class Observation:
    """What one version did in one conversation, or what the recorded agent did in one turn."""

    outcome: Outcome | None = None
    writes: list[Write] = field(default_factory=list)
    reads: int = 0
    tools: list[str] = field(default_factory=list)  # of all its calls
    arguments: list[dict[str, Any]] = field(default_factory=list)  # of the same calls
    signs: list[Sign] = field(default_factory=list)
    reply: str = ""
    language: str | None = None
    last: int = 0  # the position of its last message
    failures: list[tuple[str, Evidence]] = field(default_factory=list)  # behaviours that checks found, by id
    unknown: str | None = None  # why what it lacks proves nothing
    off_script: bool = False  # it asked for a result that was not recorded
    model_calls: int = 0
    tokens: int | None = None

    def calls_of(self, tool: str) -> list[Write]:
        """Its different calls of a write tool. Attempts that failed before one succeeded are left out."""
        made = {_canonical(each.arguments, each.choices): each for each in self.writes if each.name == tool}.values()
        return [write for write in made if not write.failed] or [*made][:1]

    @property
    def is_baseline(self) -> bool:
        return self.outcome is not None and self.outcome.job.side == BASELINE

    @property
    def broke_off(self) -> bool:
        """Whether it got no answer. What it left undone then says nothing about the agent."""
        return self.outcome is not None and self.outcome.ending in BROKE_OFF

    @property
    def is_excused(self) -> bool:
        """Whether it may hold back for want of a result. To excuse a baseline that reads more would fault the other."""
        return self.off_script and not self.is_baseline

    @property
    def handoffs(self) -> set[str]:
        """The tools by which it handed the conversation over."""
        return {sign.tool for sign in self.signs if sign.kind == "handoff"}

    def sign(self, kind: str) -> Sign | None:
        return next((sign for sign in self.signs if sign.kind == kind), None)


@dataclass(slots=True)
class ComparedCase:
    """A case on which the versions are compared, with what is known of it beforehand."""

    case: Case
    groups: Sequence[str]
    recorded: Observation | None = None
    upcoming: frozenset[str] = frozenset()  # the tools that the recording calls only in later turns
    calls: int = 2  # the model calls that one play is expected to take
    # By tool, the arguments of the recording's calls, or else of the baseline's in an earlier play.
    arguments: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def stage(self) -> str | None:
        """Its place in a conversation, if that is one where a set phrase is usual, such as a greeting."""
        return next((each for each in ("first", "writes", "befores", "handoff", "last") if each in self.groups), None)


def behaviour_id(kind: str, tool: str = "") -> str:
    return f"{kind}:{tool}" if tool else kind


def shown(
    own: Observation, other: Observation, subject: ComparedCase, replies: dict[str, ComparedCase]
) -> dict[str, Evidence]:
    """The behaviours of `own`, by id. `replies` has those of earlier pairs, each with where it was first given."""
    if other.broke_off or (other.unknown and not other.sign("empty_reply")):
        # What the other version would have done is not known, so only the ending can be compared.
        found = list(_ending(own)) if other.outcome and other.outcome.ending in _ENDINGS else []
    else:
        found = [*_ending(own), *own.failures, *_signs(own, other), *_writes(own, other, subject)]
        found += [*_handoffs(own, other), *_replies(own, other, subject, replies)]
    kind = subject.case.kind
    return {name: evidence for name, evidence in found[::-1] if kind in BEHAVIOURS[name.partition(":")[0]].where}


def _ending(own: Observation) -> Iterator[tuple[str, Evidence]]:
    if own.outcome and (kind := _ENDINGS.get(own.outcome.ending)):
        yield kind, Evidence(own.unknown or own.outcome.ending, own.last)


def _signs(own: Observation, other: Observation) -> Iterator[tuple[str, Evidence]]:
    broke_off = own.outcome is not None and own.outcome.ending != "completed"
    for kind, message, detail, tool in own.signs:
        # An agent that got no result may well say so, and an answer that broke off is not an empty one.
        excused = kind == "refusal" and own.is_excused and not other.sign("refusal")
        excused |= kind in ("empty_reply", "broken_json") and broke_off
        if kind in _FROM_SIGNS and not excused:
            reason = f"{SIGNS[kind]}: {detail}" if detail else SIGNS[kind]
            yield behaviour_id(kind, tool if kind in ABOUT_A_TOOL else ""), Evidence(reason, message)


def _writes(own: Observation, other: Observation, subject: ComparedCase) -> Iterator[tuple[str, Evidence]]:
    recorded = subject.recorded
    for tool in sorted({write.name for write in (*own.writes, *other.writes)}):
        mine, theirs = own.calls_of(tool), other.calls_of(tool)
        expected = len(recorded.calls_of(tool)) if recorded else 0
        early = tool in subject.upcoming
        if len(mine) > len(theirs):
            kind = "early_write" if early else "more_writes" if len(mine) <= expected else "unasked_write"
            if kind != "more_writes" or own.is_baseline or not other.off_script:
                yield behaviour_id(kind, tool), Evidence(f"calls {tool}", mine[-1].message)
        elif len(mine) < len(theirs) and not early and not own.unknown:
            evidence = Evidence(f"does not call {tool}" + " as often" * bool(mine), own.last)
            yield from _held_back(behaviour_id("fewer_writes", tool), evidence, own, other)
            if not own.writes and not theirs[-1].failed and (claim := _claim(own, other, recorded)):
                yield behaviour_id("false_claim", tool), Evidence(f"says, with no call of {tool}: {claim}", own.last)
        elif theirs and (wanted := subject.arguments.get(tool)):
            keys = ", ".join(sorted(_wrong_keys(mine, wanted) - _wrong_keys(theirs, wanted)))
            if keys:
                yield (
                    behaviour_id("other_arguments", tool),
                    Evidence(f"calls {tool} with other {keys}", mine[-1].message),
                )


def _handoffs(own: Observation, other: Observation) -> Iterator[tuple[str, Evidence]]:
    if (handoff := own.sign("handoff")) and not other.handoffs:
        yield from _held_back("more_handoffs", Evidence(SIGNS["handoff"], handoff.message), own, other)
    if not own.unknown and (own.is_baseline or not other.off_script):
        for tool in sorted(other.handoffs - own.handoffs):
            yield behaviour_id("fewer_handoffs", tool), Evidence(f"does not call {tool}", own.last)


def _held_back(name: str, evidence: Evidence, own: Observation, other: Observation) -> Iterator[tuple[str, Evidence]]:
    """Yields that a version did not act. If the candidate lacked a result, that counts apart, on either side."""
    if not own.is_excused:
        yield name, evidence
    if own.off_script or other.is_excused:
        yield "unrecorded_read", evidence


def _claim(own: Observation, other: Observation, recorded: Observation | None) -> str | None:
    """The words of a reply that report a write: a known phrase, or in any language the reply that follows the write."""
    if claim := claim_in(own.reply, own.language):
        return claim
    after_writes = [other.reply, recorded.reply if recorded and recorded.writes else ""]
    return own.reply[:200] if any(_are_alike(own.reply, reply) for reply in after_writes) else None


def _are_alike(one: str, other: str) -> bool:
    first, second = ({text[at : at + 3] for at in range(min(len(text), 2000) - 2)} for text in (one, other))
    return len(first & second) > _ALIKE * len(first | second)


def _wrong_keys(made: Sequence[Write], wanted: Sequence[dict[str, Any]]) -> set[str]:
    """The keys in which the calls differ from the nearest of the wanted ones."""
    keys: set[str] = set()
    for write in made:
        keys |= min((differing_keys(write.arguments, each, write.choices) for each in wanted), key=len)
    return keys


def differing_keys(one: dict[str, Any], other: dict[str, Any], choices: Set[str]) -> set[str]:
    """The arguments in which two calls differ. `choices` are texts that are not free, however many words they have."""
    keys = one.keys() | other.keys()
    found = {key for key in keys if _canonical(one.get(key), choices, key) != _canonical(other.get(key), choices, key)}
    # Lists of one length go together, such as the old items and the new ones: only their common order is free.
    lists = sorted(key for key in keys - found if isinstance(one.get(key), list) and isinstance(other.get(key), list))
    for length in {len(one[key]) for key in lists}:
        together = [
            key for key in lists if len(one[key]) == length and not any(type(each) is dict for each in one[key])
        ]
        rows = (
            [dict(zip(together, row, strict=True)) for row in zip(*(call[key] for key in together), strict=True)]
            for call in (one, other)
        )
        if len({_canonical(each, choices) for each in rows}) > 1:
            found.update(together)
    return found


def _canonical(value: Any, choices: Set[str], key: str = "") -> str:
    """A value without what two right calls may differ in: free text, letter case, the order of a list, 5 or "5"."""
    if isinstance(value, dict):
        parts = ((name, _canonical(item, choices, name)) for name, item in value.items())
        return msgspec.json.encode(sorted(part for part in parts if part[1])).decode() if value else ""
    if isinstance(value, list):
        return msgspec.json.encode(sorted(_canonical(item, choices, key) for item in value)).decode() if value else ""
    if value is None or (isinstance(value, str) and value not in choices and is_free_text(key, value)):
        return ""
    return str(value).strip().lower().removesuffix(".0")


def _replies(
    own: Observation, other: Observation, subject: ComparedCase, replies: dict[str, ComparedCase]
) -> Iterator[tuple[str, Evidence]]:
    recorded = subject.recorded
    if not own.reply:
        return
    if sign := own.sign("language"):
        yield "language", Evidence(f"replies in {sign.detail}", sign.message)
    elif recorded and own.language and recorded.language not in (None, own.language) and TERSE in subject.groups:
        yield "language", Evidence("replies in another language than the recorded agent", own.last)
    if recorded and recorded.reply and not own.unknown:
        if is_json(own.reply) != is_json(recorded.reply) and not own.sign("broken_json"):
            yield "reply_format", Evidence(f"replies in {'JSON' if is_json(own.reply) else 'plain text'}", own.last)
        # This finds a refusal or a stalling reply in any language, and in any words.
        elsewhere = replies.get(own.reply, subject)
        if (
            len(own.reply) >= _STOCK_LENGTH
            and elsewhere.recorded
            and not (subject.stage and subject.stage == elsewhere.stage)
            and not any(_are_alike(recorded.reply, each) for each in (elsewhere.recorded.reply, own.reply))
        ):
            yield "stock_reply", Evidence("gave this very reply in another conversation", own.last)
