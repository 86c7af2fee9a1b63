"""Proposes the assertions with which an example of a behaviour becomes a test."""

from collections.abc import Iterator, Mapping
from typing import Any

from seatrial.checks.arguments import is_free_text
from seatrial.checks.assertions import Expectations
from seatrial.checks.behaviours import is_json
from seatrial.checks.language import NAMES, OTHER, claim_in
from seatrial.gate.behaviour_counts import ObservedPair
from seatrial.gate.behaviours import ABOUT_A_TOOL, MEASURED, Observation, differing_keys

_QUOTED = 60  # characters of a reply
_NOT_IN_THE_REPLY = (ABOUT_A_TOOL - {"false_claim"}) | {"cut_off", "turn_errors", "more_handoffs"}


def distinguishing_assertions(
    name: str, pair: ObservedPair, rules: Mapping[str, Expectations]
) -> Iterator[dict[str, Any]]:
    """Forms of `expected_outputs`, best first. The caller takes one that only the candidate fails."""
    kind, _, tool = name.partition(":")
    baseline, candidate = pair.baseline, pair.candidate
    if kind == "rule":
        yield rules[tool].as_data()
    if kind.startswith("invented_"):
        yield {"grounded": True}
    if kind == "language" and baseline.language in NAMES.keys() - {OTHER}:
        yield {"language": baseline.language}
    if kind in ("broken_json", "reply_format") and is_json(baseline.reply):
        yield {"json_schema": {"type": ["object", "array"]}}
    sign = candidate.sign(kind)
    if kind in ("markup", "invented_amount", "invented_id", "invented_link", "invented_citation") and sign:
        yield {"excludes": [sign.detail]}
    if kind == "invalid_call" and sign and sign.tool in baseline.tools:
        yield {"calls": [{"name": sign.tool, "times": baseline.tools.count(sign.tool)}]}
    if kind == "invented_argument" and sign:
        for called, arguments in zip(candidate.tools, candidate.arguments, strict=True):
            if called == sign.tool and (wrong := {k: v for k, v in arguments.items() if sign.detail in str(v)}):
                yield {"never_calls": [{"name": called, "arguments": wrong}]}
    yield from _on_calls(tool or (sign.tool if sign else ""), baseline, candidate)
    if kind == "false_claim" and (claim := claim_in(candidate.reply, candidate.language)):
        yield {"excludes": [claim]}
    if kind == "refusal" and sign:
        yield {"excludes": [sign.detail[:_QUOTED]]}
    if kind in ("model_calls", "tool_loop"):
        yield {"max_calls": len(baseline.tools) + 1}
    # Any two replies differ somewhere, so a quotation stands only for a behaviour that is in the reply.
    if kind not in (*MEASURED, *_NOT_IN_THE_REPLY) and (reply := candidate.reply.strip()):
        yield from ({"excludes": [part]} for part in (reply[:_QUOTED], reply[-_QUOTED:]))


def _on_calls(first: str, baseline: Observation, candidate: Observation) -> Iterator[dict[str, Any]]:
    """Holds the candidate to the baseline's writes and handoffs, beginning with this tool."""
    acting = {write.name for side in (baseline, candidate) for write in side.writes}
    acting |= {sign.tool for side in (baseline, candidate) for sign in side.signs if sign.kind == "handoff"}
    for tool in dict.fromkeys(filter(None, [first, *sorted(acting)])):
        before, after = baseline.tools.count(tool), candidate.tools.count(tool)
        if not before:
            yield {"never_calls": [tool]}
        elif before != after:
            yield {"calls": [{"name": tool, "times": before} if after else tool]}
        for right, wrong in zip(baseline.calls_of(tool), candidate.calls_of(tool), strict=False):
            keys = differing_keys(right.arguments, wrong.arguments, right.choices) & right.arguments.keys()
            arguments = {
                key: value
                for key, value in sorted(right.arguments.items())
                if key in keys and not (type(value) is str and value not in right.choices and is_free_text(key, value))
            }
            yield {"calls": [{"name": tool, "arguments": arguments}]}
            if wrong.arguments:
                yield {"never_calls": [{"name": tool, "arguments": wrong.arguments}]}
