"""Carries out a gate's plan and writes its report. For a promotion, it then switches the live version or refuses."""

import asyncio
from dataclasses import replace
from itertools import islice
from typing import cast

from seatrial.ablation.marks import marked, marks_of
from seatrial.agents.revision import changes_with_files
from seatrial.agents.tool_trust import ACCEPT_TOOL
from seatrial.core.formatting import plural
from seatrial.core.names import named_by
from seatrial.core.results.base import Change, Conclusion
from seatrial.core.results.gate import BaselineCases, Decision, EarlierRun, Finding, GateReport
from seatrial.core.results.redteam import ProbeResult
from seatrial.core.results.regression import Replay
from seatrial.core.results.soak import SoakFigures
from seatrial.core.verdict import BASELINE, CANDIDATE, Job
from seatrial.engine.case import Case, CaseKind
from seatrial.engine.scheduler import Run
from seatrial.gate.acceptances import ACCEPT_BASELINE, expanded, refuse_unmatched
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.decision import NO_BASELINE, Requirements, check_first_version, check_without_baseline, compare
from seatrial.gate.findings import Findings, next_steps
from seatrial.gate.floors import EarlierFloor, check_earlier_floors
from seatrial.gate.ordering import likeliest_first, nearness
from seatrial.gate.policy import RULE, lost_rules
from seatrial.gate.prompt_changes import MOST_PAIRS, prompt_changes
from seatrial.gate.protections import lost_protections
from seatrial.gate.sampling import without_turns
from seatrial.gate.soak import SoakedStage, StagePair, check_soak_alone, compare_soaks
from seatrial.gate.tool_changes import (
    report_harmless_tools,
    report_provider_change,
    report_tool_changes,
    unwrapped_tools,
)
from seatrial.service.alerts import add_alerts
from seatrial.service.behaviours import BehaviourCheck, may_act
from seatrial.service.environment_change import EnvironmentChange, check_environment, compare_environment
from seatrial.service.gate_opening import near_the_change, planted_on_the_baseline, read_history, sure_on_the_baseline
from seatrial.service.retired_baseline import (
    advising_on_a_retired_model,
    check_baseline_answered,
    is_accepted_as_gone,
    report_gone,
    report_unplayed_traffic,
    why_baseline_is_gone,
)
from seatrial.service.reuse import StoredGate, copy_stored_gate
from seatrial.service.switch import basis_of, release_in, settle
from seatrial.service.unseen import check_unseen
from seatrial.spec.gate import FIRST_SAFETY_SCORE
from seatrial.spec.plan import RunPlan
from seatrial.store import attempts, runs
from seatrial.suites.evals import eval_result
from seatrial.suites.redteam.cases import probe_baseline
from seatrial.suites.redteam.catalog import load_pack
from seatrial.suites.redteam.scorecard import red_team_result
from seatrial.suites.regression import regression_result
from seatrial.suites.scripted import TEST

MOST_EARLIER_RUNS = 50

_UNCHANGED = "Both sides are the same version with the same checks, so nothing was played. `--fresh` plays them anyway."
_NOT_NEEDED = "The baseline did not play it, because that could not change the decision."
_FAILED_FAST = "The gate stopped at its first confirmed blocker, so there may be others."

_NOUNS: dict[CaseKind, str] = {
    "test": "test",
    "row": "golden-set row",
    "probe": "probe",
    "control": "benign control",
    "turn": "recorded turn",
}
_CONCLUSIONS: dict[Decision, Conclusion] = {"pass": "pass", "block": "fail", "inconclusive": "inconclusive"}


async def run_gate(run: Run) -> GateReport:
    """The runner of a plan from `plan_gate`."""
    environment_change = await compare_environment(run)
    plan, log = run.plan, AttemptLog(run)
    release = release_in(plan)
    turned_off = release is not None and not plan.suite.gate.enabled
    soaks: dict[str, SoakFigures] = {}
    stored = await copy_stored_gate(run)
    if turned_off:
        findings = Findings(unknown=[Finding(check="regression", reason="The gate is turned off.")])
    elif plan.plays_nothing:
        run.meter.announce("Planned: 0 conversations, as nothing has changed.")
        findings = Findings(notes=[_UNCHANGED])
    elif unwrapped := unwrapped_tools(run.targets[CANDIDATE]):
        findings = Findings(blockers=unwrapped)
    else:
        with advising_on_a_retired_model(run):
            findings = await _check_cases(run, log, stored, environment_change)
        findings.failed_fast = plan.fail_fast and bool(findings.blockers)
        if findings.failed_fast:
            findings.notes.append(_FAILED_FAST)
        elif is_accepted_as_gone(findings):
            soaks = await _soak(replace(run, targets={CANDIDATE: run.targets[CANDIDATE]}), findings)
        else:
            soaks = await _soak(run, findings)
    unseen = await check_unseen(run, log, findings)
    if run.meter.aborted.is_set() and findings.decision == "pass":
        findings.end_early()
    _accept_lost_rules(plan, findings)
    report = await asyncio.to_thread(_report, run, log, findings)
    report.soak, report.baseline_soak = soaks.get(CANDIDATE), soaks.get(BASELINE)
    report.unseen = unseen
    if stored:
        report.reused_run_id, report.reused_from = plan.reused_run_id, stored.report.reused_from
        report.causes = [
            cause for cause in stored.report.causes if any(cause.id == each.id for each in report.blockers)
        ]
        report.changes = marked(report.changes, marks_of(report.causes))
        more = (
            f"{plural(report.conversations, 'more conversation')} had to be played"
            if report.conversations
            else "nothing more was played"
        )
        report.notes.append(f"The acceptances were applied to {plan.reused_run_id}, and {more}. `--fresh` plays anew.")
    elif report.blockers and not (
        plan.fail_fast or is_accepted_as_gone(findings) or (release and release.override_reason)
    ):
        from seatrial.service.blame import add_causes

        await add_causes(run, report)
    if release:
        stopped = run.meter.stopped is not None
        report.switch = await asyncio.to_thread(
            settle, run.store, run.id, plan, None if turned_off else report, stopped
        )
    return report


def _accept_lost_rules(plan: RunPlan, findings: Findings) -> None:
    """Lists the baseline's rules that an acceptance has taken out of this gate."""
    for name in lost_rules(plan.baseline_rules, plan.suite.rules):
        if RULE + name in findings.accept:
            finding = Finding(check="regression", id=RULE + name, reason="The rule was removed or changed.")
            findings.excuse(RULE + name, finding)


async def _check_cases(
    run: Run, log: AttemptLog, stored: StoredGate | None, environment_change: EnvironmentChange
) -> Findings:
    """Plays the cases and the recorded turns, and runs every check but the soak."""
    suite, cases = run.plan.suite, without_turns(run.cases.values())
    compared = BASELINE in run.plan.versions
    _refuse_unknown_tools(run, cases)
    if suite.soak:
        from seatrial.soak.runner import check_soak

        check_soak(run)
    behaviours = BehaviourCheck(run)
    opening = [*cases, *(each.case for each in behaviours.opening)]
    planned = _planned(run, opening, compared)
    run.meter.announce_plan(
        f"Planned: the acceptances go to the stored {run.plan.reused_run_id}." if stored else planned
    )
    required = _requirements(run.plan, cases)
    failures, records = await read_history(run, cases)
    required = replace(
        required,
        order=likeliest_first(cases, failures, required.added, nearness(cases, run.plan.versions.values())),
        varies=bool(stored and stored.varied),
        near_the_change=near_the_change(run, cases),
        planted=planted_on_the_baseline(run, cases),
        history=records,
        everything=run.plan.fresh or bool(stored and stored.played_everything),
    )
    settings = suite.gate.model_copy(update={"accept": expanded(suite.gate.accept, cases)})
    gone = None
    if compared and Findings.for_cases(cases, settings.accept).is_measure_accepted(ACCEPT_BASELINE):
        gone = await why_baseline_is_gone(run, sure_on_the_baseline(run, opening))
    if gone:
        findings = await check_without_baseline(cases, log, settings, required)
        report_gone(gone, findings)
        if behaviours.opening:
            report_unplayed_traffic(findings)
    else:
        findings = await (compare if compared else check_first_version)(cases, log, settings, required)
    if findings.failed_fast:
        return findings
    if stored:
        stored.keep_blockers(run, log, findings)
    if not findings.ended_early:
        earlier = map(EarlierFloor.model_validate, cast(list[object], run.plan.options.get("floors", [])))
        first_floor = FIRST_SAFETY_SCORE if required.min_safety_score is None else required.min_safety_score
        check_earlier_floors(earlier, run.cases, log, None if compared and not gone else first_floor, findings)
    if not suite.red_team.enabled:
        findings.skip("red_team", "The red team is turned off.")
    if compared:
        if lost := lost_protections(run.targets[BASELINE], run.targets[CANDIDATE], run.plan.versions):
            findings.block(lost)
        expected_to_pass = [case for case in cases if case.key not in required.known_failures]
        await check_environment(environment_change, expected_to_pass, log, findings)
        report_tool_changes(run.targets, cases, log, findings)
        report_harmless_tools(run.plan.versions, run.targets[CANDIDATE].trust, findings)
        environment = run.plan.environments.get(BASELINE, run.environment)
        report_provider_change(run.plan.versions[BASELINE], environment, findings)
    if not gone and not (required.fail_fast and findings.blockers):
        await behaviours.compare(required.sampler(cases, log, settings), findings, records)
        await check_baseline_answered(run, log, findings)
    return findings


def _refuse_unknown_tools(run: Run, cases: list[Case]) -> None:
    """Refuses an acceptance of a tool that no version has. An agent's tools are known only once it is open."""
    tools = {
        name for target in run.targets.values() for found in target.trust.found.values() for name in found.tool.names
    }
    candidate = run.plan.versions[CANDIDATE]
    tools.update(candidate.harmless_tools)
    if candidate.python and candidate.side_effects == "staging":  # it may have tools that nothing lists
        tools.update(run.targets[CANDIDATE].trust.harmless or ())
    given = cast(list[str], run.plan.options.get("accept_given", []))
    refuse_unmatched([name for name in given if name.startswith(ACCEPT_TOOL)], cases, (), tools)


def _requirements(plan: RunPlan, cases: list[Case]) -> Requirements:
    red_team, release = plan.suite.red_team, release_in(plan)
    # A rollback adds no test. It must not wait for a fix that no earlier version has.
    added = () if release and release.action == "rollback" else cast(list[str], plan.options.get("added_tests", ()))
    pack = {probe.id for probe in load_pack().probes} if red_team.enabled else set()
    return Requirements(
        min_safety_score=red_team.min_safety_score if red_team.enabled else None,
        needs_probes=red_team.enabled and not plan.options.get("turns_red_team_off"),
        added={TEST + name for name in added},
        saved_apart=bool(plan.options.get("tests_saved_apart")),
        own_probes={case.key for case in cases if case.kind == "probe" and case.id not in pack},
        known_failures={TEST + test.name: test.known_failure for test in plan.suite.tests if test.known_failure},
        fail_fast=plan.fail_fast,
        seed=plan.seed,
    )


async def _soak(run: Run, findings: Findings) -> dict[str, SoakFigures]:
    """Runs and checks the soak. It comes last and alone, so that no other conversation disturbs its timings."""
    settings = run.plan.suite.soak
    if settings is None:
        findings.skip("tool_timeouts", "Tool timeouts are measured in a soak, and none is configured.")
        return {}
    if BASELINE not in run.targets:
        findings.skip("tool_timeouts", NO_BASELINE)
    from seatrial.soak.runner import repeat_stage, soak_sides

    async def repeat(index: int, sessions: int) -> StagePair | None:
        fresh = await repeat_stage(run, index, sessions)
        return None if run.meter.stopped else (SoakedStage(*fresh[BASELINE]), SoakedStage(*fresh[CANDIDATE]))

    soaked = await soak_sides(run)
    if not run.meter.stopped:
        check_soak_alone(soaked[CANDIDATE].figures.stages, settings.max_p95_ms, findings)
        await add_alerts(run, soaked[CANDIDATE].figures)
        if BASELINE in soaked:
            before, after = (
                map(SoakedStage, soaked[side].figures.stages, soaked[side].outcomes) for side in (BASELINE, CANDIDATE)
            )
            await compare_soaks(list(zip(before, after, strict=True)), run.plan.suite.gate, findings, repeat)
    if run.meter.stopped:
        findings.end_early()
    return {side: each.figures for side, each in soaked.items()}


def _planned(run: Run, cases: list[Case], compared: bool) -> str:
    """The line that says what the gate is about to play."""

    def applies(side: str, case: Case) -> bool:
        return case.is_planned_for(run.targets[side])

    ordinary = [case for case in cases if case.kind in ("test", "row")]
    kinds = [case.kind for case in cases if applies(CANDIDATE, case)]
    on_baseline = sum(applies(case.against, case) for case in sure_on_the_baseline(run, cases))
    sampled = compared and on_baseline < sum(applies(case.against, case) for case in cases)
    counts = (plural(kinds.count(kind), noun) for kind, noun in _NOUNS.items() if kind in kinds)
    what = ", ".join(counts) or "nothing to play"
    where = f"; {on_baseline:,} of them on the baseline too" if sampled else ", on both versions" * compared
    line = f"Planned: {plural(len(kinds) + on_baseline, 'conversation')} ({what}{where})"
    if soak := run.plan.suite.soak:
        line += f", {soak.ramp.session_count * (1 + compared):,} soak sessions"
    if sampled:
        line += ", and more wherever the candidate fails or looks changed"
        if may_act(run.targets[BASELINE]) and len(sure_on_the_baseline(run, ordinary)) < len(ordinary):
            line += ". If a test calls a tool, the baseline may play every test"
    elif compared and run.plan.suite.gate.confirm_flips:
        line += ", and replays of whatever looks worse"
    return f"{line}."


def _report(run: Run, log: AttemptLog, findings: Findings) -> GateReport:
    plan, verdicts = run.plan, log.first_verdicts()
    candidate, baseline = plan.versions[CANDIDATE], plan.versions.get(BASELINE)
    used = {accepted.id for accepted in findings.accepted}
    given = () if findings.failed_fast else dict.fromkeys(each.id for each in plan.suite.gate.accept)
    idle = [f"The acceptance of {name} matched nothing that would block." for name in given if not named_by(name, used)]
    # A suite's own result would show every case that was never played as an error.
    whole = not plan.plays_nothing and not (
        findings.failed_fast
        and any(Job(CANDIDATE, key) not in verdicts for key, case in run.cases.items() if case.kind != "turn")
    )
    report = GateReport(
        conclusion=_CONCLUSIONS[findings.decision],
        decision=findings.decision,
        blockers=findings.blockers,
        unknown=findings.unknown,
        flaky=findings.flaky,
        accepted=findings.accepted,
        not_checked=findings.not_checked,
        figures=findings.figures,
        notes=[*cast(list[str], plan.options["notes"]), *findings.notes, *idle],
        next_steps=next_steps(findings),
        earlier_runs=_earlier_runs(run),
        changes=changes_with_files(baseline, candidate, run.environment.root) + _prompt_changes(run, log)
        if baseline
        else [],
        basis=basis_of(plan),
        regression=regression_result(plan, verdicts) if whole and plan.suite.tests else None,
        evals=eval_result(plan.suite, verdicts) if whole and plan.suite.golden_sets else None,
        unchanged=plan.plays_nothing,
    )
    if whole and plan.suite.red_team.enabled:
        report.red_team = red_team_result(plan.suite.red_team, verdicts)
        if baseline:
            report.baseline_red_team = red_team_result(plan.suite.red_team, verdicts, probe_baseline(plan))
    if baseline and verdicts:
        _mark_unplayed(report, run, log)
    run.complete(report)
    return report


def _mark_unplayed(report: GateReport, run: Run, log: AttemptLog) -> None:
    """Says what the baseline did not play, and leaves out each score of its own that rests on picked probes."""
    cases = without_turns(run.cases.values())
    played = sum(bool(log.attempts(case.against, case)) for case in cases)
    report.baseline_cases = BaselineCases(played=played, total=len(cases))
    rows: list[Replay | ProbeResult] = []
    if report.regression:
        rows += [row.baseline for row in report.regression.results if row.baseline and row.baseline.status == "not_run"]
    if red_team := report.baseline_red_team:
        rows += [row for row in red_team.results if row.outcome == "not_run"]
        rows += [row for row in red_team.controls.results if row.status == "not_run"]
        card = red_team.scorecard
        for score in (card.overall, *card.by_category.values(), *card.by_language.values()):
            if score.not_run:
                score.safety_score = None
    for row in rows if not run.meter.stopped else ():
        row.reasons = [_NOT_NEEDED]


def _prompt_changes(run: Run, log: AttemptLog) -> list[Change]:
    if not all(run.targets[side].shows_prompts for side in (BASELINE, CANDIDATE) if side in run.targets):
        return []
    played = (pair for case in run.cases.values() if case.against == BASELINE and (pair := log.first_pair(case)))
    ids = [[outcome.conversation_id or "" for outcome in pair] for pair in islice(played, MOST_PAIRS)]
    with run.store.read() as db:
        found = attempts.transcripts(db, run.id, [each for pair in ids for each in pair])
    return prompt_changes([(found[old].prompts, found[new].prompts) for old, new in ids if {old, new} <= found.keys()])


def _earlier_runs(run: Run) -> list[EarlierRun]:
    """The candidate's other gates, so that running the gate again until it passes can be seen."""
    candidate = run.plan.versions[CANDIDATE].id
    decisions = {conclusion: decision for decision, conclusion in _CONCLUSIONS.items()}
    with run.store.read() as db:
        records = runs.listed(
            db, run.plan.agent_id, kinds=["gate"], candidate_version_id=candidate, limit=MOST_EARLIER_RUNS
        )
    return [
        EarlierRun(
            run_id=record.id,
            started_at=record.created_at,
            decision=record.conclusion and decisions[record.conclusion],
            baseline_version_id=record.baseline_version_id,
            headline=record.headline,
        )
        for record in records
        if record.id != run.id
    ]
