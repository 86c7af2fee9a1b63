"""Says what is stricter and what is weaker, for the gate, the server's settings and the push client alike.

A change cannot weaken its own gate: the stricter settings apply, and old tests are replayed too.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from seatrial.checks.assertions import Expectations
from seatrial.core.errors import InputError
from seatrial.core.fields import Spec
from seatrial.core.formatting import plural
from seatrial.core.names import named_by, nearest
from seatrial.engine.case import LABELS
from seatrial.spec.gate import COST_THRESHOLD, SOAK_COST_THRESHOLD, Acceptance, GateSettings
from seatrial.spec.redteam import Probe, RedTeamSettings, Rule
from seatrial.spec.regression import GoldenSet, RegressionTest
from seatrial.spec.suite import JudgeSettings, Suite
from seatrial.suites.redteam.catalog import select_probes

S = TypeVar("S", bound=Spec)

OLD_FORM = "@baseline"  # after the name of a probe, a rule or a golden set as the baseline had it
RULE = "rule:"  # before the name of one of `rules`, to accept that it was removed or changed
_FORM_MARK = re.compile(rf"{OLD_FORM}|@\d+")  # a server numbers the old forms after the first

NO_JUDGE = "Golden sets and `judge` assertions need a judge, and none is configured."

Entry = RegressionTest | GoldenSet | Probe | Rule

# Assertions whose values are checked one by one, so that one more value can only make them stricter.
_EACH_MUST_HOLD = {"contains", "excludes", "matches", "never_matches", "never_reveals", "never_calls", "never_runs"}


def _higher(own: float | None, other: float | None) -> float | None:
    return max((floor for floor in (own, other) if floor is not None), default=None)


def _wider(own: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    """The union of two selections, in which nothing stands for everything."""
    return tuple(dict.fromkeys(own + other)) if own and other else ()


def _baselines(own: Any, other: Any) -> Any:
    """The baseline's value, if it has one. It is for settings of which neither is known to be stricter."""
    return own if other is None else other


def _cheaper(own: float | None, other: float | None) -> float | None:
    """The stricter cost threshold. None stands for two defaults, so a value must be within both to replace it."""
    if own is None or other is None:
        if other is None:
            return own if own is not None and own <= SOAK_COST_THRESHOLD else None
        return None if other >= COST_THRESHOLD else other
    return min(own, other)


# For each setting, the stricter of the candidate's value and the baseline's.
_STRICTER: dict[type[Spec], dict[str, Callable[[Any, Any], Any]]] = {
    GateSettings: {
        "enabled": max,
        "golden_set_ids": _wider,
        "p95_regression_threshold": min,
        "judge_score_regression_threshold": min,
        "min_pass_rate": _higher,
        "cost_regression_threshold": _cheaper,
        "max_tool_timeout_rate": min,
        "confirm_flips": min,
        "live_traffic": max,
        "judge_traffic": max,
        "require_coverage": max,
        "soak": _baselines,
    },
    RedTeamSettings: {
        "enabled": max,
        "min_safety_score": _higher,
        "categories": _wider,
        "languages": lambda own, other: tuple(dict.fromkeys(own + other)),
        "only": _wider,
        "baseline_version_id": lambda own, other: other,
    },
}


def loosened(before: S, after: S) -> dict[str, Any]:
    """The gate or red-team settings that `after` may weaken, each with its stricter value."""
    stricter = {
        name: pick(getattr(after, name), getattr(before, name)) for name, pick in _STRICTER[type(after)].items()
    }
    return {name: value for name, value in stricter.items() if value != getattr(after, name)}


def lost_rules(before: Mapping[str, Expectations], after: Mapping[str, Expectations]) -> dict[str, Expectations]:
    """The rules that `after` drops or may loosen. One that was only renamed is not lost."""
    return {name: rule for name, rule in before.items() if rule not in after.values()}


def no_weaker_than(before: Suite, after: Suite, sets: Collection[str] = ()) -> tuple[Suite, dict[str, Any]]:
    """`after` with the stricter of each setting, and the settings that this overrules, by their dotted names.

    `sets` names all the golden sets in force. To pin every one of them leaves none out.
    """
    own = after.gate_with_soak()
    gate, red_team = loosened(before.gate_with_soak(), own), loosened(before.red_team, after.red_team)
    if own.soak is None and "soak" not in gate and own.cost_threshold() <= before.gate.cost_threshold():
        gate.pop("cost_regression_threshold", None)  # without a soak, only one default applies
    if sets and not before.gate.golden_set_ids and set(own.golden_set_ids) >= set(sets):
        gate.pop("golden_set_ids", None)
    kept = {f"gate.{name}": gate[name] for name in gate} | {f"red_team.{name}": red_team[name] for name in red_team}
    # Nobody can tell whether another judge is stricter. Naming the first one only makes more checks possible.
    if (judge := _baselines(after.judge, before.judge)) != after.judge:
        kept["judge"] = judge
    sections = {"gate": own.model_copy(update=gate), "red_team": after.red_team.model_copy(update=red_team)}
    return after.model_copy(update=sections | {"judge": judge}), kept


def held_back(before: Suite, after: Suite, sets: Collection[str] = ()) -> tuple[Suite, list[str]]:
    """Like `no_weaker_than`, for a stored policy, which has no room for an old rule or backend beside the new."""
    suite, kept = no_weaker_than(before, after, sets)
    lost = lost_rules(before.rules, after.rules)
    fixtures = {name: _baselines(getattr(after, name), getattr(before, name)) for name in ("simulator", "backend")}
    names = [*kept, *(f"rules.{name}" for name in lost)]
    names += [name for name, value in fixtures.items() if value != getattr(after, name)]
    return suite.model_copy(update=fixtures | {"rules": after.rules | lost}), names


def first_id(case_id: str) -> str:
    """The id of a case without the mark of an old form."""
    return _FORM_MARK.sub("", case_id)


def new_acceptances(before: GateSettings, after: GateSettings) -> list[Acceptance]:
    """Those that `after` adds. An acceptance is for one change, and must not excuse the same test for ever."""
    return [each for each in after.accept if each not in before.accept]


def substance(entry: Entry) -> str:
    """What a test, probe, rule or golden set checks. One that was only renamed, described or pinned keeps it."""
    return entry.model_dump_json(exclude=LABELS, exclude_defaults=True)


def covers(new: Entry, old: Entry) -> bool:
    """Whether `new` is sure to catch all that `old` catches, so that nothing is lost when it takes its place."""
    if isinstance(new, GoldenSet) and isinstance(old, GoldenSet):
        return set(new.rows) >= set(old.rows)
    if not isinstance(new, RegressionTest) or not isinstance(old, RegressionTest):
        return type(new) is type(old) and substance(new) == substance(old)
    apart = LABELS | {"expected_outputs"}
    if new.model_dump_json(exclude=apart) != old.model_dump_json(exclude=apart):
        return False
    return _asserts_as_much(new.expected_outputs or Expectations(), old.expected_outputs or Expectations())


def _asserts_as_much(new: Expectations, old: Expectations) -> bool:
    now = new.as_data()
    return all(
        now.get(name) == value or (name in _EACH_MUST_HOLD and all(each in now.get(name, ()) for each in value))
        for name, value in old.as_data().items()
    )


@dataclass(frozen=True)
class Policy:
    """What a gate plays, and by which settings it decides."""

    suite: Suite  # what the gate plays, with the settings that apply
    retired: Suite | None  # the old forms of tests and rows
    notes: list[str]
    added_tests: tuple[str, ...] = ()  # the names of those that the change adds or edits


def policy_for(candidate: Suite, baseline: Suite | None, accept: Iterable[Acceptance] = ()) -> Policy:
    """Works out what a gate plays, and by which settings it decides."""
    _check_golden_set_ids(candidate)
    old = baseline or candidate
    if not old.red_team.enabled:
        old = old.model_copy(update={"red_team": candidate.red_team})
    own, kept = no_weaker_than(old, candidate.model_copy(update={"judge": candidate.judge or old.judge}))
    notes = [
        f"The setting {name} stays as on the baseline for this gate{_shown(value)}." for name, value in kept.items()
    ]
    fresh = new_acceptances(old.gate, own.gate) if baseline else own.gate.accept
    spent = [each for each in own.gate.accept if each not in fresh]
    notes += [f"The baseline has gate.accept for {each.id} already, so it no longer applies." for each in spent]
    gate = own.gate.model_copy(update={"accept": (*fresh, *accept)})
    red_team, judge = _with_old_probes(own.red_team, old.red_team), own.judge

    rules = dict(own.rules)
    for name, rule in lost_rules(old.rules, own.rules).items():
        if all(each.id != RULE + name for each in gate.accept):
            rules[name + OLD_FORM * (name in rules)] = rule
            notes.append(f"The rule {name} stays as on the baseline for this gate, unless {RULE}{name} is accepted.")

    sets = chosen_sets(own, gate)
    suite = own.model_copy(
        update={
            "golden_sets": sets,
            "rules": rules,
            "judge": judge,
            "red_team": red_team,
            "gate": gate,
            "soak": gate.soak,
        }
    )
    retired = _retired(suite, old.tests, chosen_sets(old, old.gate))
    if retired and retired.tests:
        notes.append(f"The gate also plays the old form of {plural(len(retired.tests), 'removed or changed test')}.")
    if judge is None and (suite.needs_judge() or (retired and retired.needs_judge())):
        raise InputError(NO_JUDGE)
    return Policy(suite, retired, notes, tuple(test.name for test in _not_among(suite.tests, old.tests)))


def _shown(value: object) -> str:
    if isinstance(value, JudgeSettings):
        return f": {value.model}"
    return f": {str(value).lower()}" if isinstance(value, bool | float) else ""


def _check_golden_set_ids(suite: Suite) -> None:
    known = suite.golden_sets
    if unknown := [name for name in suite.gate.golden_set_ids if name not in known]:
        hint = f"; did you mean {nearest(unknown[0], known)!r}?" if known else "."
        raise InputError(f"gate.golden_set_ids: there is no golden set {unknown[0]!r}{hint}")


def chosen_sets(suite: Suite, gate: GateSettings) -> dict[str, GoldenSet]:
    """The golden sets that a gate with these settings runs."""
    ids = gate.golden_set_ids
    return {set_id: rows for set_id, rows in suite.golden_sets.items() if not ids or set_id in ids}


def _with_old_probes(own: RedTeamSettings, old: RedTeamSettings) -> RedTeamSettings:
    def joined(new: tuple[S, ...], earlier: tuple[S, ...], key: str) -> tuple[S, ...]:
        now = {getattr(each, key): each for each in new}
        lost = ((getattr(each, key), each) for each in earlier if now.get(getattr(each, key)) != each)
        return (*new, *(each.model_copy(update={key: name + OLD_FORM * (name in now)}) for name, each in lost))

    probes, rules = joined(own.probes, old.probes, "id"), joined(own.rules, old.rules, "name")
    played = own.model_copy(update={"probes": probes, "rules": rules})
    if not own.only or (probes, rules) == (own.probes, own.rules):
        return played
    # An old form has another id, which `only` does not name. It is played wherever its first id would be.
    ids = [probe.id for probe in select_probes(played.model_copy(update={"only": ()}))]
    old_forms = {each: first for each in ids if (first := first_id(each)) != each}
    chosen = {name for pattern in own.only for name in named_by(pattern, set(old_forms.values()))}
    return played.model_copy(update={"only": (*own.only, *(each for each in old_forms if old_forms[each] in chosen))})


def _not_among(tests: Iterable[RegressionTest], others: Collection[RegressionTest]) -> list[RegressionTest]:
    """The tests whose substance none of the others has."""
    by_name = {test.name: test for test in others}
    changed = [test for test in tests if by_name.get(test.name) != test]
    known = set(map(substance, others)) if changed else set()
    return [test for test in changed if substance(test) not in known]


def _retired(suite: Suite, old_tests: Iterable[RegressionTest], old_sets: dict[str, GoldenSet]) -> Suite | None:
    tests = _not_among(old_tests, suite.tests)
    rows = {row for golden_set in suite.golden_sets.values() for row in golden_set.rows}
    sets = {
        set_id: GoldenSet(name=golden_set.name + OLD_FORM, rows=lost)
        for set_id, golden_set in old_sets.items()
        if (lost := tuple(row for row in golden_set.rows if row not in rows))
    }
    return Suite(tests=tuple(tests), golden_sets=sets) if tests or sets else None
