"""What to do next, for each kind of refusal."""

import shlex

from seatrial.core.results.gate import Check
from seatrial.gate.findings import COVERAGE, Findings, acceptable_as

MOST_NAMED = 5

_REMEDIES: dict[Check, str] = {
    "regression": "Compare the two replies, and fix the candidate. `seatrial test` tries the fix quickly.",
    "red_team": "Apply the compromised probe's remedy, and try it with `seatrial redteam --failed`.",
    "pass_rate": "See which tests fail, and why, with `seatrial test`; for golden sets, `seatrial eval`.",
    "safety_score": "See which probes get through, and their remedies, with `seatrial redteam`.",
    "judge_score": "Read the judge's reasons for the rows that lost, with `seatrial eval`.",
    "p95_latency": "Look for a longer prompt, longer replies, a slower model or more tool calls.",
    "cost": "Look for a longer prompt, longer replies, a dearer model or more tool calls.",
    "tool_timeouts": "Find the slow tool with `seatrial soak`.",
    "errors": "Only the candidate has these errors: check its model, max_tokens and tools.",
}
_REGAIN_COVERAGE = "Let the red team plant text, know the secrets and see the tools, as it does on the baseline."


def next_steps(findings: Findings) -> list[str]:
    remedies = (_REGAIN_COVERAGE if each.id == COVERAGE else _REMEDIES[each.check] for each in findings.blockers)
    steps = list(dict.fromkeys(remedies))
    if ids := list(dict.fromkeys(filter(None, map(acceptable_as, findings.blockers)))):
        flags = " ".join(f"--accept {shlex.quote(name)}" for name in ids[:MOST_NAMED])
        more = ", and likewise for the others" * (len(ids) > MOST_NAMED)
        steps.append(f'If the change is deliberate, run the gate again with `{flags} --reason "why"`{more}.')
    if findings.decision == "inconclusive" and findings.ended_early:
        steps.append("Let the gate run to its end. What it has played so far decides nothing.")
    elif findings.decision == "inconclusive":
        steps.append("The candidate was not found worse, but evidence is missing. Remove the cause, and run it again.")
    return steps
