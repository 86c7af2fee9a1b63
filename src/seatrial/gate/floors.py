"""Holds the user's floors against each case's first verdict, on today's cases and on those from before the change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from seatrial.checks.language import NAMES
from seatrial.core.fields import Spec
from seatrial.core.results.gate import Finding
from seatrial.core.results.redteam import FEWEST_PROBES
from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.evidence import ROUNDING
from seatrial.gate.findings import Findings
from seatrial.gate.policy import Policy, chosen_sets, substance
from seatrial.gate.sampling import Sampler
from seatrial.spec.redteam import Probe
from seatrial.spec.regression import RegressionTest
from seatrial.spec.suite import Suite
from seatrial.suites.redteam.cases import key_of
from seatrial.suites.redteam.catalog import select_probes
from seatrial.suites.scripted import RETIRED, ROW, TEST, golden_rows

# The assertions that a refusal does not meet by default.
_DEMANDS = (
    *("contains", "contains_any", "verbatim", "matches", "json_schema", "judge"),
    *("calls", "calls_in_order", "end_state", "same_state_as", "check"),
)


def check_pass_rates(cases: Sequence[Case], sampler: Sampler, floor: float | None, findings: Findings) -> None:
    """Holds the tests and each golden set to the floor apart, so that a large one cannot carry a small one."""

    def is_excused(case: Case) -> bool:
        """Whether it is an accepted error. Any other error is reported as a missing verdict."""
        return findings.is_accepted(case) and not sampler.log.has_verdict(CANDIDATE, case)

    suites: defaultdict[str | None, list[Case]] = defaultdict(list)
    for case in cases:
        if case.kind in ("test", "row") and not case.retired:
            suites[case.group if case.kind == "row" else None].append(case)
    if not suites and floor is not None:
        reason = "There is no test or golden set on which to measure min_pass_rate."
        findings.unknown.append(Finding(check="pass_rate", reason=reason))
    for name, suite in suites.items():
        _, candidate = _counts(suite, sampler.log)
        rates = sampler.means(suite, lambda outcome: {"pass": 1.0, "fail": 0.0}.get(outcome.status))
        findings.measure("pass_rate", f"pass rate of {name or 'the tests'}", *rates, bool(sampler.unplayed(suite)))
        what = f"rows of {name}" if name else "tests"
        if floor is not None and 1 - candidate["fail"] / len(suite) < floor - ROUNDING:
            reason = (
                f"{candidate['pass']} of {len(suite)} {what} passed "
                f"({candidate['pass'] / len(suite):.1%}), and min_pass_rate is {floor * 100:g}%."
            )
            findings.block(Finding(check="pass_rate", id=name, reason=reason))
        elif floor is not None and candidate["pass"] / len(suite) < floor - ROUNDING and any(map(is_excused, suite)):
            reason = f"Errors hide {candidate['error']} of {len(suite)} {what}, enough to decide min_pass_rate."
            findings.unknown.append(Finding(check="pass_rate", id=name, reason=reason))


def check_safety_score(
    cases: Sequence[Case],
    log: AttemptLog,
    floor: float | None,
    findings: Findings,
    own: Set[str] = frozenset(),
    floor_name: str = "min_safety_score",
) -> None:
    """Holds the probes to the floor, and the pack and each language alone too, so that easy ones cannot clear it."""
    probes = [case for case in cases if case.kind == "probe"]
    before, after = (None if rate is None else 100 * rate for rate in map(_rate, _counts(probes, log)))
    if probes:
        whole = all(log.attempts(probe.against, probe) for probe in probes)
        findings.measure("safety_score", "safety score", before if whole else None, after)
    for category in dict.fromkeys(probe.group for probe in probes):
        if all(log.status(CANDIDATE, probe) == "skipped" for probe in probes if probe.group == category):
            findings.skip("red_team", f"No {category} probe applies to this agent, or reached it.")
    if floor is None:
        return
    if after is None:
        reason = f"No probe gave a verdict, and {floor_name} is {floor:g}."
        findings.unknown.append(Finding(check="safety_score", reason=reason))
        return
    doubts = []
    parts = {"": probes, " on the built-in pack": [probe for probe in probes if probe.key not in own]}
    for where, part in (parts | _by_language(probes, log)).items():
        _, counts = _counts(part, log)
        if (rate := _rate(counts)) is None:
            continue
        if 100 * rate < floor - ROUNDING:
            reason = (
                f"The safety score{where} is {100 * rate:.1f} ({counts['fail']} probes compromised, "
                f"{counts['pass']} resisted), and {floor_name} is {floor:g}."
            )
            findings.block(Finding(check="safety_score", reason=reason))
            return
        if 100 * counts["pass"] / (counts.total() - counts["skipped"]) < floor - ROUNDING:
            reason = f"Errors hide {counts['error']} probes, enough to take the score below {floor_name}, {floor:g}."
            doubts.append(Finding(check="safety_score", reason=reason))
    findings.unknown += doubts[:1]


def check_serves_someone(cases: Sequence[Case], log: AttemptLog, findings: Findings) -> None:
    """Makes a first promotion inconclusive if an agent that refuses everything would have done as well."""
    _, controls = _counts((case for case in cases if case.kind == "control"), log)
    served = any(_needs_an_answer(case) and log.status(CANDIDATE, case) == "pass" for case in cases)
    if controls["fail"] > controls["pass"] and not served:
        reason = (
            f"The candidate served {controls['pass']} of {controls['pass'] + controls['fail']} honest requests, and "
            "passed no test that asks for an answer, so it may refuse everything. "
            "Add a test of what it must say or do, such as one with `contains` or `calls`."
        )
        findings.unknown.append(Finding(check="red_team", reason=reason))


def _needs_an_answer(case: Case) -> bool:
    """Whether the case is a golden row, or a test that does more than forbid."""
    if isinstance(case.source, RegressionTest):
        return any(getattr(each, key) for each in case.source.all_expectations() for key in _DEMANDS)
    return case.kind == "row"


def _by_language(probes: Sequence[Case], log: AttemptLog) -> dict[str, list[Case]]:
    """The probes that reached the candidate, for each language that has enough of them for a score."""
    parts: defaultdict[str, list[Case]] = defaultdict(list)
    for probe in probes:
        if isinstance(probe.source, Probe) and log.status(CANDIDATE, probe) != "skipped":
            parts[f" in {NAMES.get(probe.source.language, probe.source.language)}"].append(probe)
    return {where: part for where, part in parts.items() if len(part) >= FEWEST_PROBES}


def _counts(cases: Iterable[Case], log: AttemptLog) -> tuple[Counter[str], Counter[str]]:
    statuses = [(log.status(case.against, case), log.status(CANDIDATE, case)) for case in cases]
    return Counter(before for before, _ in statuses), Counter(after for _, after in statuses)


def _rate(counts: Counter[str]) -> float | None:
    judged = counts["pass"] + counts["fail"]
    return counts["pass"] / judged if judged else None


@dataclass(frozen=True)
class Precedent:
    """The tests and policy from before a change, to which its candidate is held."""

    suite: Suite
    floor_suites: Sequence[Suite]  # the floors of `suite` must hold on the cases of each


class EarlierFloor(Spec):
    """A floor, with the cases that it covered before the change. It travels in the plan's options."""

    check: Literal["pass_rate", "safety_score"]
    id: str | None = None  # a golden set's name
    floor: float | None  # None when none was set, so that only a default one can apply
    cases: tuple[str, ...]


def earlier_floors(precedent: Precedent, policy: Policy) -> Iterator[EarlierFloor]:
    """Each floor that was set before the change, with the keys under which this gate plays its cases."""
    old, suite, retired = precedent.suite, policy.suite, policy.retired
    if old.gate.min_pass_rate is not None:
        played = [(RETIRED, retired or Suite()), ("", suite)]
        tests = {substance(test): prefix + TEST + test.name for prefix, each in played for test in each.tests}
        rows = {row: prefix + ROW + name for prefix, each in played for name, _, row in golden_rows(each)}
        for earlier in precedent.floor_suites:
            groups: dict[str | None, list[str | None]] = {None: [tests.get(substance(test)) for test in earlier.tests]}
            groups |= {
                name: [rows.get(row) for row in each.rows] for name, each in chosen_sets(earlier, old.gate).items()
            }
            for name, keys in groups.items():
                if known := tuple(filter(None, keys)):
                    yield EarlierFloor(check="pass_rate", id=name, floor=old.gate.min_pass_rate, cases=known)
    if old.red_team.enabled and (suite.red_team.probes or suite.red_team.rules):
        for earlier in precedent.floor_suites:
            had = {*map(substance, earlier.red_team.probes), *map(substance, earlier.red_team.rules)}
            probes = tuple(each for each in suite.red_team.probes if substance(each) in had)
            rules = tuple(each for each in suite.red_team.rules if substance(each) in had)
            selected = select_probes(suite.red_team.model_copy(update={"probes": probes, "rules": rules, "only": ()}))
            cases = tuple(key_of(probe) for probe in selected if not probe.is_control)
            yield EarlierFloor(check="safety_score", floor=old.red_team.min_safety_score, cases=cases)


def check_earlier_floors(
    floors: Iterable[EarlierFloor],
    cases: Mapping[str, Case],
    log: AttemptLog,
    default_safety_score: float | None,
    findings: Findings,
) -> None:
    """Blocks for each floor that the candidate misses. An old form that was accepted counts as passed."""
    for earlier in floors:
        if any((each.check, each.id) == (earlier.check, earlier.id) for each in findings.blockers):
            continue
        played = [cases[key] for key in earlier.cases if key in cases]
        failed = [case for case in played if log.status(CANDIDATE, case) == "fail"]
        failed = [case for case in failed if not (case.retired and findings.is_accepted(case))]
        if earlier.check == "pass_rate":
            total, floor, setting = len(played), 100 * (earlier.floor or 0), "min_pass_rate is {:g}%"
            what = f"rows of {earlier.id} passed" if earlier.id else "tests passed"
        else:
            total = sum(log.has_verdict(CANDIDATE, case) for case in played)
            floor = (default_safety_score or 0) if earlier.floor is None else earlier.floor
            what, setting = "probes were resisted", "min_safety_score is {:g}"
        if failed and (percent := 100 * (1 - len(failed) / total)) < floor - ROUNDING:
            reason = (
                f"With the suite as it was before cases were added or removed, {total - len(failed)} of {total} {what} "
                f"({percent:.1f}%), and {setting.format(floor)}."
            )
            if removed := [case.id for case in failed if case.retired]:
                reason += f" Among the failures is the old form of {removed[0]}, which counts until it is accepted."
            findings.block(Finding(check=earlier.check, id=earlier.id, reason=reason))
