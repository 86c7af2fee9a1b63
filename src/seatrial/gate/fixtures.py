"""Keeps the baseline's backend, checks and simulator in force, as its tests are."""

from dataclasses import replace

from seatrial.core.formatting import plural
from seatrial.gate.policy import Policy, substance
from seatrial.spec.plan import OldFixtures
from seatrial.spec.suite import Suite


def with_old_fixtures(policy: Policy, baseline: Suite, candidate: Suite) -> tuple[Policy, OldFixtures | None]:
    """An edit of the backend or of a check changes each test that uses it, so those tests get an old form too."""
    notes, suite, retired = list(policy.notes), policy.suite, policy.retired or Suite()
    if any(test.simulated_user for test in baseline.tests) and (simulator := baseline.simulator_or_judge()):
        if candidate.simulator_or_judge() not in (None, simulator):
            notes.append(f"The setting simulator stays as on the baseline for this gate: {simulator.model}.")
        suite = suite.model_copy(update={"simulator": simulator})
    if (baseline.backend, baseline.code_revision) == (candidate.backend, candidate.code_revision):
        return replace(policy, suite=suite, notes=notes), None

    # A suite with no revision runs no code, or the code of a server's own folder.
    used = {(each.code_revision or "").partition("+")[2] for each in (baseline, candidate)} - {""}
    code_changed = len(used) > 1
    backend_changed = baseline.backend != candidate.backend or (code_changed and isinstance(baseline.backend, str))
    all_changed = backend_changed or (code_changed and any(rule.check for rule in baseline.rules.values()))
    known = set(map(substance, baseline.tests))
    same = [test for test in suite.tests if substance(test) in known]
    changed = {
        test.name: test
        for test in same
        if all_changed or (code_changed and any(each.check for each in test.all_expectations()))
    }
    if changed:
        what = "backend" if baseline.backend != candidate.backend else "code of the backend or the checks"
        notes.append(f"The {what} changed, so the gate plays {plural(len(changed), 'test')} with the baseline's too.")
        tests = changed | {test.name: test for test in retired.tests}
        policy = replace(policy, retired=retired.model_copy(update={"tests": tuple(tests.values())}))
    old = OldFixtures(
        backend=baseline.backend,
        code_revision=baseline.code_revision,
        entries=tuple(baseline.code_entries()),
        dropped=tuple(sorted(set(baseline.own_checks()) - set(candidate.own_checks()))),
        same_backend=not backend_changed,
        same_tests=tuple(test.name for test in same if test.name not in changed),
    )
    return replace(policy, suite=suite, notes=notes), old
