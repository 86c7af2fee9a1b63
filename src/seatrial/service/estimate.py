"""Works out what a run is expected to cost and how long it will take, with no model call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil
from statistics import fmean
from typing import NamedTuple, cast

from msgspec import Struct
from sqlalchemy import Connection

from seatrial.agents.model_agent import ModelAgent
from seatrial.core.data import total_cost
from seatrial.core.results.estimate import Estimate, Source
from seatrial.core.transcript import Usage
from seatrial.core.verdict import BASELINE, CANDIDATE, Job, Outcome
from seatrial.engine.case import Case
from seatrial.engine.judge import ModelJudge
from seatrial.engine.play import whole_prompt
from seatrial.engine.scheduler import Run
from seatrial.engine.users import ScriptedUser
from seatrial.providers.base import Model
from seatrial.spec.agent import AgentVersion
from seatrial.spec.plan import RunPlan
from seatrial.store import attempts, runs, versions

RECENT_RUNS = 10
SAMPLED_CASES = 100  # of each kind, on each side
ALIKE = 1.25  # an earlier version's costs count if neither prompt is longer than the other by more than this

# What is assumed where no stored run tells.
CHARACTERS_A_TOKEN = 4
USER_TOKENS, REPLY_TOKENS, JUDGE_PROMPT_TOKENS = 40, 120, 400
CALLS_A_TURN_WITH_TOOLS = 1.5
SIMULATED_TURNS = 6
SECONDS_A_CALL = 2.0


class Usual(NamedTuple):
    """What one conversation takes."""

    cost: float | None
    seconds: float


class _Group(Struct, frozen=True):
    """Conversations of one kind on one side."""

    side: str
    count: int
    sample: Sequence[Case]
    at_once: int
    turns: int | None = None  # of a soak's sessions


def has_estimate(plan: RunPlan) -> bool:
    return plan.kind in ("test", "eval", "redteam", "soak", "gate", "compare") and not plan.rescored_run_id


async def estimate(run: Run) -> Estimate:
    """Estimates the cost and time of an open run, from stored runs where it can, and otherwise from prices."""
    if run.plan.kind == "gate":
        from seatrial.service.environment_change import compare_environment

        await compare_environment(run)
    played = _test_groups(run) if run.plan.kind == "test" else chain(_case_groups(run), _soak_groups(run))
    groups = [] if run.plan.plays_nothing or run.plan.reused_run_id else list(played)
    stored = await run.store.aread(lambda db: [_from_stored_runs(db, run, group) for group in groups])
    costs: list[float | None] = []
    sources: set[Source] = set()
    seconds = slowest = 0.0
    for group, usual in zip(groups, stored, strict=True):
        if usual is None or usual.cost is None:
            assumed = await _from_prices(run, group)
            usual = Usual(assumed.cost, (usual or assumed).seconds)
            sources.add("prices")
        else:
            sources.add("stored_runs")
        costs.append(None if usual.cost is None else usual.cost * group.count)
        seconds, slowest = seconds + usual.seconds * group.count / group.at_once, max(slowest, usual.seconds)
    total = total_cost(costs)
    return Estimate(
        kind=run.plan.kind,
        planned=sum(group.count for group in groups),
        expected_cost=total and round(total, 6),
        cost_source=("both" if len(sources) > 1 else next(iter(sources), None)) if total is not None else None,
        expected_duration_s=round(max(seconds, slowest), 3),
        timed=all(stored),
        reused_run_id=run.plan.reused_run_id,
    )


def _test_groups(run: Run) -> Iterator[_Group]:
    if keys := list(run.cases):
        sample = [run.cases[key] for key in keys[:: ceil(len(keys) / SAMPLED_CASES)]]
        for side in {CANDIDATE, BASELINE} & run.plan.versions.keys():
            yield _Group(side, len(keys) * cast(int, run.plan.options.get("repeat", 1)), sample, run.concurrency)


def _case_groups(run: Run) -> Iterator[_Group]:
    plan, cases = run.plan, [case for case in run.cases.values() if case.kind != "turn"]
    if len(cases) < len(run.cases):
        from seatrial.service.behaviours import BehaviourCheck

        cases += [each.case for each in BehaviourCheck(run).opening]
    by_kind: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
    if plan.kind == "compare":
        from seatrial.service.comparison import comparison_jobs

        for job in comparison_jobs(run):
            if (case := run.cases[job.case]).applies_to(run.targets[job.side]):
                by_kind[job.side, case.kind].append(case)
    plays = [(CANDIDATE, case) for case in cases] if plan.kind not in ("soak", "compare") else []
    if plan.kind == "gate":
        from seatrial.service.gate_opening import sure_on_the_baseline

        plays += [(case.against, case) for case in sure_on_the_baseline(run, cases)]
    for side, case in plays:
        if case.is_planned_for(run.targets[side]):
            by_kind[side, case.kind].append(case)
    for (side, _), alike in by_kind.items():
        distinct = list({case.key: case for case in alike}.values())
        yield _Group(side, len(alike), distinct[:: ceil(len(distinct) / SAMPLED_CASES)], run.concurrency)


def _soak_groups(run: Run) -> Iterator[_Group]:
    if (soak := run.plan.suite.soak) is None or run.plan.kind not in ("soak", "gate"):
        return
    for side in {CANDIDATE, BASELINE} & run.targets.keys():
        for stage in soak.ramp.stages:
            at_once = min(stage.most_at_once, run.plan.concurrency or stage.most_at_once)
            yield _Group(side, stage.session_count, (), at_once, soak.script.turns_a_session)


def _from_stored_runs(db: Connection, run: Run, group: _Group) -> Usual | None:
    """The means of these cases in the newest run that played them on this version, or on one like it."""
    plan = run.plan
    for record in runs.listed(db, plan.agent_id, kinds=["test", "eval", "redteam", "gate"], limit=RECENT_RUNS):
        for side, version in ((CANDIDATE, record.candidate_version_id), (BASELINE, record.baseline_version_id)):
            if not (version and group.sample):
                continue
            found = attempts.outcomes(db, record.id, [Job(side, case.key) for case in group.sample]).values()
            played = [outcome for outcome in found if outcome.status != "error" and outcome.latencies_ms]
            if 2 * len(played) >= len(group.sample) and _alike(
                plan.versions[group.side], versions.load(db, plan.agent_id, version).agent
            ):
                return _mean(played)
    return None


def _alike(one: AgentVersion, other: AgentVersion) -> bool:
    sizes = [len(whole_prompt(each.system_prompt, each.tools) or "") + 500 for each in (one, other)]
    same_model = all(getattr(one, name) == getattr(other, name) for name in ("model", "python", "settings"))
    return same_model and max(sizes) <= ALIKE * min(sizes)


def _mean(outcomes: Sequence[Outcome]) -> Usual:
    total = total_cost(cost for outcome in outcomes for cost in outcome.costs().values())
    return Usual(total and total / len(outcomes), fmean(sum(outcome.latencies_ms) for outcome in outcomes) / 1000)


async def _from_prices(run: Run, group: _Group) -> Usual:
    """Prices one conversation. Each call is sent the prompt and the conversation so far, with no prompt cache."""
    target = run.targets[group.side]
    agent = target.model if isinstance(target, ModelAgent) else None
    judge = run.judge.model if isinstance(run.judge, ModelJudge) else None
    simulator = None
    if (settings := run.plan.simulator_settings()) and run.connections:
        simulator = await run.connections.model(settings.model, run.environment)
    prompt = len(whole_prompt(target.system_prompt, target.tools.values()) or "") / CHARACTERS_A_TOKEN
    each_turn = CALLS_A_TURN_WITH_TOOLS if target.tools else 1

    def usual(case: Case) -> Usual:
        written = case.source.as_data() if case.source and case.kind == "test" else {}
        simulated = SIMULATED_TURNS * ("simulated_user" in written)
        turns = group.turns or max(1, _written_turns(case, written) + simulated)
        history = USER_TOKENS + (turns - 1) * (USER_TOKENS + REPLY_TOKENS) / 2  # at the average call
        judged = case.kind == "row" or "judge" in written.get("expected_outputs", {})
        calls = [(agent, turns * each_turn, prompt + history, REPLY_TOKENS)]
        calls += [(judge, 1, JUDGE_PROMPT_TOKENS + 2 * history + REPLY_TOKENS, REPLY_TOKENS)] * judged
        calls += [(simulator, simulated, JUDGE_PROMPT_TOKENS + history, USER_TOKENS)] * bool(simulated)
        return Usual(total_cost(_cost(*call) for call in calls), SECONDS_A_CALL * sum(call[1] for call in calls))

    costs, seconds = zip(*map(usual, group.sample or [Case(kind="session")]), strict=True)
    return Usual(None if None in costs else fmean(costs), fmean(seconds))


def _written_turns(case: Case, written: dict[str, object]) -> int:
    if isinstance(case.user, ScriptedUser):
        return sum(message.role == "user" for message in case.user.script)
    return len(cast(Sequence[object], written.get("conversation_json", ())))


def _cost(model: Model | None, calls: float, input_tokens: float, output_tokens: int) -> float | None:
    if model is None or not model.priced:
        return None
    from seatrial.providers.remote import RemoteModel

    if not isinstance(model, RemoteModel) or model.pricing is None:
        return 0.0  # it runs on this machine
    return calls * model.pricing.cost(Usage(input_tokens=round(input_tokens), output_tokens=output_tokens))
