"""Collects what the gate's checks have found, and gives the decision and the next steps."""

import shlex
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import Self

from seatrial.core.results.gate import Accepted, Attempts, Check, Decision, Figure, Finding, NotChecked
from seatrial.core.results.regression import Replay
from seatrial.core.verdict import CANDIDATE, Outcome, Status
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.spec.gate import Acceptance
from seatrial.suites.regression import replay_fields

# A change in these can be deliberate, such as a move to a dearer model. Floors and broad losses cannot.
ACCEPTABLE_MEASURES = ("judge_score", "p95_latency", "cost", "tool_timeouts", "red_team_coverage", "behaviour")
REPLAYS_HIDDEN = "Errors hid the replays."
_ENDED_EARLY = "The run ended before the gate had its evidence."

# What an id in `accept` can name. Where two share a name, the first has it and the other is KIND:NAME.
_NAMESPACES = {"test": "test", "probe": "probe", "control": "probe", "row": "set"}


@dataclass
class Findings:
    """What the checks have found so far, and the acceptances that excuse some of it."""

    accept: dict[str, str] = field(default_factory=dict)  # id to reason
    owners: dict[str, str] = field(default_factory=dict)  # a name, and the kind of thing that it stands for
    must_pass: Set[str] = frozenset()  # keys of the tests that no acceptance excuses
    blockers: list[Finding] = field(default_factory=list)
    unknown: list[Finding] = field(default_factory=list)
    flaky: list[Finding] = field(default_factory=list)
    accepted: list[Accepted] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blocked: set[str] = field(default_factory=set)  # keys of the cases that are blockers
    failed_fast: bool = False  # the gate stopped at its first blocker

    @classmethod
    def for_cases(cls, cases: Sequence[Case], accept: Iterable[Acceptance], must_pass: Set[str] = frozenset()) -> Self:
        owners = {
            _name(case): _NAMESPACES[kind] for kind in reversed(_NAMESPACES) for case in cases if case.kind == kind
        }
        return cls({acceptance.id: acceptance.reason for acceptance in accept}, owners, must_pass)

    @property
    def decision(self) -> Decision:
        if self.blockers:
            return "block"
        return "inconclusive" if self.unknown else "pass"

    def accept_id(self, case: Case) -> str | None:
        """The id by which a regression of this case can be accepted, if it can."""
        return None if case.key in self.must_pass else self._id(_NAMESPACES[case.kind], _name(case))

    def is_accepted(self, case: Case) -> bool:
        return self.accept_id(case) in self.accept

    def is_measure_accepted(self, name: str) -> bool:
        return self._id("check", name) in self.accept

    def how_to_accept(self, name: str) -> str:
        return accept_advice(self._id("check", name))

    def block(self, finding: Finding) -> None:
        """Adds a blocker that is about no single case, or lists it as accepted."""
        if finding.check in ACCEPTABLE_MEASURES:
            kind = "set" if finding.check == "judge_score" else "check"
            finding.accept_as = self._id(kind, finding.id or finding.check)
        self._add(finding, self.blockers)

    def block_case(self, check: Check, case: Case, log: AttemptLog, remark: str = "") -> None:
        """Adds a blocker that is about one case, or lists it as accepted."""
        finding = about_case(check, case, log, remark)
        finding.accept_as = self.accept_id(case)
        if finding.accept_as not in self.accept:
            self.blocked.add(case.key)
        self._add(finding, self.blockers)

    def lacks_evidence(self, finding: Finding, name: str) -> None:
        """Adds a finding that makes the gate inconclusive, unless the check of this name is accepted."""
        finding.accept_as = self._id("check", name)
        self._add(finding, self.unknown)

    def excuse(self, name: str, finding: Finding) -> None:
        """Lists a finding under the acceptance of this id."""
        self.accepted.append(Accepted(id=name, reason=self.accept[name], finding=finding))

    def reported(self) -> list[Finding]:
        """The differences that were found: blockers, flaky ones and accepted ones."""
        return [*self.blockers, *self.flaky, *(each.finding for each in self.accepted)]

    def _add(self, finding: Finding, otherwise: list[Finding]) -> None:
        if (name := finding.accept_as) is not None and name in self.accept:
            self.excuse(name, finding)
        else:
            otherwise.append(finding)

    def _id(self, kind: str, name: str) -> str:
        return name if self.owners.get(name, kind) == kind else f"{kind}:{name}"

    def weigh(self, finding: Finding, significant: bool) -> None:
        """Blocks on a figure that is past its threshold, or lists it as flaky if chance could explain it."""
        if significant:
            self.block(finding)
        else:
            finding.reason += " With this many samples, chance could explain that."
            self.flaky.append(finding)

    def end_early(self) -> None:
        if not self.ended_early:
            self.unknown.append(Finding(check="errors", reason=_ENDED_EARLY))

    @property
    def ended_early(self) -> bool:
        return any(finding.reason == _ENDED_EARLY for finding in self.unknown)

    def skip(self, check: Check, reason: str) -> None:
        """Lists a check as not checked."""
        self.not_checked.append(NotChecked(check=check, reason=reason))

    def measure(
        self, check: Check, label: str, baseline: float | None, candidate: float | None, estimated: bool = False
    ) -> None:
        """Adds a figure to the report."""
        estimated = estimated and baseline is not None
        self.figures.append(
            Figure(check=check, label=label, baseline=baseline, candidate=candidate, estimated=estimated)
        )


def accept_advice(accept_id: str) -> str:
    return f'gate with `--accept {accept_id} --reason "why"`'


def _name(case: Case) -> str:
    """A golden row is accepted with its set."""
    return case.group if case.kind == "row" else case.id


def _attempts_of(outcomes: Sequence[Outcome], show: Status) -> Attempts:
    statuses = [outcome.status for outcome in outcomes]
    played = [outcome for outcome in outcomes if outcome.status != "skipped"]
    example = next((outcome for outcome in played if outcome.status == show), played[0] if played else None)
    return Attempts(
        passed=statuses.count("pass"),
        failed=statuses.count("fail"),
        errored=statuses.count("error"),
        skipped=statuses.count("skipped"),
        example=Replay(**replay_fields(example)) if example else None,
    )


def about_case(check: Check, case: Case, log: AttemptLog, remark: str = "", lead: str = "The") -> Finding:
    """A finding that counts all the case's attempts, and says what went wrong in one."""
    wrong: Status = "error" if check == "errors" else "fail"
    baseline = _attempts_of(log.attempts(case.against, case), "pass")
    candidate = _attempts_of(log.attempts(CANDIDATE, case), wrong)
    verb, before, after = {
        "errors": ("ended in an error", baseline.errored, candidate.errored),
        "red_team": ("was compromised", baseline.failed, candidate.failed),
    }.get(check, ("failed", baseline.failed, candidate.failed))
    reason = f"{lead} candidate {verb} {after} of {candidate.total} times"
    if baseline.total:
        reason += f", and the baseline {before} of {baseline.total}"
    for side in (candidate, baseline):
        if side.example and side.example.status == wrong and side.example.reasons:
            reason += f" ({'; '.join(side.example.reasons)})"
            break
    old_form = "This is the old form of a test that was removed or changed." * case.retired
    return Finding(
        check=check,
        id=case.id,
        reason=" ".join(filter(None, [f"{reason}.", old_form, remark])),
        baseline=baseline if baseline.total else None,
        candidate=candidate,
    )


MOST_NAMED = 5

_REMEDIES: dict[Check, str] = {
    "regression": "Compare the two replies, and fix the candidate. `seatrial test` tries the fix quickly.",
    "red_team": "Apply the compromised probe's remedy, and try it with `seatrial redteam --failed`.",
    "pass_rate": "See which tests fail, and why, with `seatrial test`; for golden sets, `seatrial eval`.",
    "safety_score": "See which probes get through, and their remedies, with `seatrial redteam`.",
    "judge_score": "Read the judge's reasons for the rows that lost, with `seatrial eval`.",
    "p95_latency": "Look for a longer prompt, longer replies, a slower model or more tool calls.",
    "cost": "Look for a longer prompt, longer replies, a more expensive model or more tool calls.",
    "tool_timeouts": "Find the slow tool with `seatrial soak`.",
    "behaviour": "Read the examples, and fix the candidate. `seatrial freeze ID --out FILE` keeps one as a test.",
    "errors": "Only the candidate has these errors: check its model, max_tokens and tools.",
    "red_team_coverage": "Let the red team plant text, know the secrets and see the tools, as it does on the baseline.",
}


def next_steps(findings: Findings) -> list[str]:
    steps = list(dict.fromkeys(_REMEDIES[each.check] for each in findings.blockers))
    if ids := list(dict.fromkeys(each.accept_as for each in findings.blockers if each.accept_as)):
        flags = " ".join(f"--accept {shlex.quote(name)}" for name in ids[:MOST_NAMED])
        more = ", and likewise for the others" * (len(ids) > MOST_NAMED)
        steps.append(f'If the change is deliberate, run the gate again with `{flags} --reason "why"`{more}.')
    if findings.decision == "inconclusive" and findings.ended_early:
        steps.append("Let the gate run to its end. What it has played so far decides nothing.")
    elif findings.decision == "inconclusive" and all(each.check == "coverage" for each in findings.unknown):
        steps.append('Add a test for each of those rules, or run the gate with `--accept coverage --reason "why"`.')
    elif findings.decision == "inconclusive":
        steps.append("The candidate was not found worse, but evidence is missing. Remove the cause, and run it again.")
    return steps
