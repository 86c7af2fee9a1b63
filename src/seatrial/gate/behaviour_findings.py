"""Turns a comparison of behaviours into the gate's findings: sentences, examples, and what stays unknown."""

import re
from collections.abc import Callable, Sequence

from seatrial.core.formatting import clipped, listed, plural
from seatrial.core.results.gate import Attempts, Example, Finding
from seatrial.core.results.regression import Replay
from seatrial.core.verdict import Evidence
from seatrial.gate.behaviour_comparison import BehaviourComparison
from seatrial.gate.behaviour_counts import NAMING_BAR, Difference, ObservedPair, home_group
from seatrial.gate.behaviour_follow_ups import STRONG_ODDS
from seatrial.gate.behaviours import BEHAVIOURS, MEASURED, Observation
from seatrial.gate.evidence import bar, broad_evidence
from seatrial.gate.findings import REPLAYS_HIDDEN, Findings

MOST_EXAMPLES = 3
MOST_HIDDEN_SHARE = 0.1

_VARIED = 3  # different recorded replies, from which one reply to all of them cannot be the agent's work
_UNRECORDED = "The replay cannot show what it would do. Give that tool a `mock`, or record newer traffic."


def report_behaviours(comparison: BehaviourComparison, findings: Findings) -> None:
    """Reports each difference as a blocker, as accepted or as flaky, and the turns that errors hid."""
    blocked = any(difference.kind != "unrecorded_read" for difference in comparison.blocking())
    differences = sorted(comparison.differences.values(), key=_rank)
    named = [
        difference
        for difference in differences
        if difference.confirmed
        or (difference.is_against and difference.id in comparison.accepted)
        or (
            (blocked or comparison.is_accepted(difference.id))
            and difference.evidence >= NAMING_BAR
            and comparison.is_general(difference)
        )
    ]
    unsettled = None if blocked else comparison.unsettled_by_errors()
    for difference in differences:
        if difference is unsettled:
            finding = _finding(difference, comparison)
            finding.reason += f" {REPLAYS_HIDDEN}"
            findings.unknown.append(finding)
        elif difference in named and not _is_explained(difference, named):
            finding = _finding(difference, comparison)
            if difference.kind == "unrecorded_read":
                finding.reason += f" {_UNRECORDED}"
                findings.unknown.append(finding)
            elif given := comparison.accepted.get(difference.id) or comparison.accepted.get(difference.kind):
                findings.excuse(given, finding)
            else:
                findings.block(finding)
        elif (
            not blocked
            and difference not in named
            and len(difference.worse) > 2
            and comparison.follow_ups.best_odds(difference) >= STRONG_ODDS
        ):
            finding = _finding(difference, comparison)
            finding.reason += " That is too little to rule out chance."
            findings.flaky.append(finding)
    if turns := [pair for pair in comparison.played if pair.subject.case.kind == "turn"]:
        _report_hidden(turns, comparison, findings)
        _report_one_reply([pair for pair in turns if not pair.is_hidden], findings)
        _measure([pair for pair in turns if not pair.baseline.unknown and not pair.candidate.unknown], findings)


def report_screened(screen: BehaviourComparison, findings: Findings, hidden: bool) -> None:
    """Lists what only picked pairs have shown, which never blocks. It is unknown if its fresh pairs were `hidden`."""
    if not screen.played:
        return
    seen = Findings(findings.accept, findings.owners)
    report_behaviours(screen, seen)
    for finding in seen.blockers:
        finding.reason += " Errors or failures hid the replays." if hidden else " Replays did not confirm that."
        finding.accept_as = None
    if hidden:
        ids = {each.id for each in seen.blockers}
        findings.flaky = [each for each in findings.flaky if each.check != "behaviour" or each.id not in ids]
    known = {each.id for each in findings.reported() if each.check == "behaviour"}
    findings.accepted += [each for each in seen.accepted if each.finding.id not in known]
    if not findings.blockers:
        (findings.unknown if hidden else findings.flaky).extend(each for each in seen.blockers if each.id not in known)
        findings.flaky += [each for each in seen.flaky if each.id not in known]


def _rank(difference: Difference) -> tuple[int, float]:
    return list(BEHAVIOURS).index(difference.kind), -difference.evidence


def _is_explained(difference: Difference, named: Sequence[Difference]) -> bool:
    """Whether other findings say it better: the sum over all tools by single tools, a stock reply by what it says."""
    if difference.kind == "stock_reply":
        others = [each for each in named if each is not difference]
    else:
        others = [each for each in named if each.kind == difference.kind and each.tool and not difference.tool]
    rest = [
        sum(not any(each.id in pair.before or each.id in pair.after for each in others) for pair in pairs)
        for pairs in (difference.worse, difference.better)
    ]
    return bool(others) and broad_evidence(*rest) < bar(difference.alpha)


def _finding(difference: Difference, comparison: BehaviourComparison) -> Finding:
    home, kinds = home_group(difference.id), {pair.subject.case.kind for pair in difference.worse}
    pairs = [
        pair
        for pair in comparison.played
        if difference.id in pair.before
        or difference.id in pair.after
        or (pair.subject.case.kind in kinds and not pair.is_hidden and _could_show(difference, home, pair))
    ]
    before, after = (
        sum(difference.id in pair.before for pair in pairs),
        sum(difference.id in pair.after for pair in pairs),
    )
    any_tool = "one of its tools" if difference.kind == "fewer_handoffs" else "a write tool"
    sentence = BEHAVIOURS[difference.kind].sentence.format(tool=difference.tool or any_tool)
    noun = "turn" if kinds == {"turn"} else "conversation"
    reason = f"The candidate {sentence}: {after} of {plural(len(pairs), noun)}, against {before}."
    if difference.kind in MEASURED:
        old, new = comparison.totals(difference.kind)
        reason += f" The total changed by {new / old - 1:+.0%}." if old else ""
    elif (cases := difference.cases()[0]) < after - before:
        reason += f" Some are replays, and it showed in {plural(cases, f'different {noun}')}."
    examples = _examples(difference)
    return Finding(
        check="behaviour",
        id=difference.id,
        reason=reason,
        baseline=Attempts(
            passed=len(pairs) - before, failed=before, errored=0, skipped=0, example=examples[0].baseline
        ),
        candidate=Attempts(
            passed=len(pairs) - after, failed=after, errored=0, skipped=0, example=examples[0].candidate
        ),
        examples=examples,
    )


def _could_show(difference: Difference, home: str, pair: ObservedPair) -> bool:
    return not home or home in pair.subject.groups or pair.subject.case.kind != "turn"


def _examples(difference: Difference) -> list[Example]:
    """From different cases: first those in which it showed most often, and of them the shortest."""
    by_case: dict[str, list[ObservedPair]] = {}
    for pair in difference.worse:
        by_case.setdefault(pair.subject.case.key, []).append(pair)
    ranked = sorted(by_case.values(), key=lambda pairs: (-len(pairs), len(pairs[0].after), pairs[0].candidate.last))
    return [
        Example(
            name=pair.subject.case.id,
            baseline=_replay(pair.baseline, None),
            candidate=_replay(pair.candidate, pair.after[difference.id]),
        )
        for pair, *_ in ranked[:MOST_EXAMPLES]
    ]


def _replay(observation: Observation, evidence: Evidence | None) -> Replay:
    outcome = observation.outcome
    return Replay(
        status="fail" if evidence else "pass",
        actual=outcome.actual if outcome else "",
        reasons=[evidence.reason] if evidence else [],
        evidence=[evidence] if evidence else [],
        score=outcome.verdict.score if outcome else None,
        conversation_id=outcome.conversation_id if outcome else None,
    )


def _report_hidden(turns: Sequence[ObservedPair], comparison: BehaviourComparison, findings: Findings) -> None:
    hidden = {subject.case.key for subject in comparison.hidden()}
    if not hidden:
        return
    subjects = {pair.subject.case.key: pair.subject for pair in turns}
    last = next(pair for pair in reversed(turns) if pair.subject.case.key in hidden)
    cause = clipped(last.candidate.unknown or last.baseline.unknown or "", 300)
    reason = f"Errors hide {len(hidden)} of {plural(len(subjects), 'recorded turn')} ({cause})."
    seen = {group for key, subject in subjects.items() if key not in hidden for group in subject.groups}
    lost = sorted({group for key in hidden for group in subjects[key].groups if group.startswith("write:")} - seen)
    if lost:
        reason += f" They hide every call of {listed([group.partition(':')[2] for group in lost])}."
    if suspect := any(_is_unmatched_fault(pair) for pair in turns if pair.subject.case.key in hidden):
        reason += " In one of them the candidate breaks a rule, leaks, or makes a write that was not recorded."
    if lost or suspect or len(hidden) > MOST_HIDDEN_SHARE * len(subjects):
        findings.unknown.append(Finding(check="behaviour", reason=reason))
    else:
        findings.skip("behaviour", reason)


def _is_unmatched_fault(pair: ObservedPair) -> bool:
    """Whether the candidate did what may be a fault, in a turn where the baseline got no answer."""
    recorded = {write.name for write in pair.subject.recorded.writes} if pair.subject.recorded else set()
    candidate = pair.candidate
    return pair.baseline.broke_off and bool(candidate.failures or {write.name for write in candidate.writes} - recorded)


def _report_one_reply(turns: Sequence[ObservedPair], findings: Findings) -> None:
    """Reports that both versions said one thing to everyone, as a gateway does that sends its error as a reply."""
    sides = [side for pair in turns for side in (pair.baseline, pair.candidate)]
    recorded = {pair.subject.recorded.reply for pair in turns if pair.subject.recorded}
    replies = {_without_ids(side.reply) for side in sides}
    unlike = sum(_without_ids(reply) not in replies for reply in recorded)
    if len(replies) == 1 and unlike >= _VARIED and not any(side.tools for side in sides):
        reason = (
            f'Both versions answered every recorded turn with "{clipped(sides[0].reply, 200)}", unlike the recorded '
            "agent. That shows nothing about the change. Check the model and its address."
        )
        findings.unknown.append(Finding(check="behaviour", reason=reason))


def _without_ids(reply: str) -> str:
    """The reply without numbers, times and ids, such as the request id in a gateway's error."""
    return re.sub(r"[\w-]+", lambda word: "" if re.search(r"\d", word[0]) else word[0], reply, flags=re.ASCII)


def _measure(pairs: Sequence[ObservedPair], findings: Findings) -> None:
    measures: dict[str, Callable[[Observation], float | None]] = {
        "model calls in a recorded turn": lambda side: side.model_calls,
        "tokens in a recorded turn": lambda side: side.tokens,
        "reads in a recorded turn": lambda side: side.reads,
        "characters in a reply": lambda side: len(side.reply),
        "cost of a recorded turn": lambda side: side.outcome.cost if side.outcome else None,
    }
    for label, value in measures.items():
        before, after = [value(pair.baseline) for pair in pairs], [value(pair.candidate) for pair in pairs]
        if pairs and None not in before and None not in after:
            old, new = (sum(filter(None, each)) / len(pairs) for each in (before, after))
            findings.measure("cost" if "cost" in label else "behaviour", label, old, new)
