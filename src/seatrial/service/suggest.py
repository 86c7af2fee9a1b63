"""Has a model draft tests for unguarded rules, and keeps only those that replays prove."""

import asyncio
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from seatrial.ablation import drafts
from seatrial.ablation.rules import key_of
from seatrial.core.errors import InputError, missing_price
from seatrial.core.formatting import plural
from seatrial.core.results.coverage import Suggestion, SuggestResult, Unproven
from seatrial.engine.judge import ModelJudge
from seatrial.engine.scheduler import Run
from seatrial.importers.writing import write_tests
from seatrial.providers.registry import check_model_name
from seatrial.service.coverage import Coverage, plan_coverage
from seatrial.service.execution import RunOptions, execute
from seatrial.service.proving import GUARDS, Prover
from seatrial.service.variants import variants_of
from seatrial.service.workspace import Workspace
from seatrial.spec.loading.files import YAML_ENDINGS, read_document
from seatrial.spec.plan import RunPlan
from seatrial.spec.regression import RegressionTest
from seatrial.spec.yaml_writing import data_as_yaml

USUAL_PLAYS = 16  # for one rule


async def suggest_tests(
    workspace: Workspace,
    out: str | PathLike[str] | None = None,
    *,
    model: str | None = None,
    prompt: str | None = None,
    options: RunOptions | None = None,
) -> SuggestResult:
    """Drafts tests and red-team rules for the unguarded rules, and writes the proven ones to `out`, a new YAML file.

    `model` is the author: by default the judge's, the simulator's or else the agent's own.
    """
    path = None if out is None else Path(out)
    plan = plan_suggestions(workspace, model, prompt, path)
    result = await execute(workspace, plan, options, SuggestResult)
    if path and result.out:
        _write(path, result.suggestions)
    return result


def plan_suggestions(
    workspace: Workspace, model: str | None = None, prompt: str | None = None, out: Path | None = None
) -> RunPlan:
    suite = workspace.suite
    if (author := model or getattr(suite.judge or suite.simulator or workspace.agent, "model", None)) is None:
        raise InputError("Name the model that drafts the tests with --model PROVIDER/MODEL.")
    check_model_name(author, workspace.environment)
    if out:
        _check_out(out)
    plan = plan_coverage(workspace, prompt)
    own = {"author": author, "out": out and str(out), "red_team": suite.red_team.enabled}
    return plan.model_copy(update={"kind": "suggest", "options": plan.options | own})


def _check_out(path: Path) -> None:
    if path.suffix.lower() not in YAML_ENDINGS:
        raise InputError(f"--out must name a YAML file, and got {path}.")
    if path.exists():
        if read_document(path).data == []:  # as `init --from` leaves it
            return
        raise InputError(f"{path} exists already. Name a new file, so that no test is lost.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.unlink()
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _write(path: Path, suggestions: Sequence[Suggestion]) -> None:
    write_tests(path, [RegressionTest.model_validate(each.draft) for each in suggestions if each.kind == "test"])
    if rules := [each.draft for each in suggestions if each.kind == "red_team_rule"]:
        lines = ["For the project file:", *data_as_yaml({"red_team": {"rules": rules}}).splitlines()]
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" + "".join(f"# {line}\n" for line in lines))


async def draft_and_prove(run: Run) -> SuggestResult:
    """The runner of `suggest_tests`."""
    assert run.connections is not None
    plan, name = run.plan, str(run.plan.options["author"])
    author = await run.connections.model(name, run.environment)
    async with variants_of(run) as variants:
        if plan.suite.judge and not variants.judge:
            judge = await run.connections.model(plan.suite.judge.model, run.environment)
            variants.judge = ModelJudge(judge, plan.suite.judge, run.redactor)
        if plan.max_cost is not None and not author.priced:
            raise missing_price(name)
        coverage = Coverage.of_plan(variants)
        before = await coverage.measure()
        # A test that only the reversed rule fails leaves its rule unguarded against removal. It is not drafted again.
        drafted = {key_of(each.description.removeprefix(GUARDS)) for each in plan.suite.tests if each.description}
        wanted = [
            n for n, rule in enumerate(before.rules) if rule.status == "unguarded" and key_of(rule.text) not in drafted
        ]
        plays, rules = plural(USUAL_PLAYS * len(wanted), "conversation"), plural(len(wanted), "rule")
        run.meter.announce(f"Planned: about {plays} more, to prove drafts for {rules}.")
        names = {test.name for test in plan.suite.tests}
        provers, asking = [], asyncio.Semaphore(plan.concurrency or author.default_concurrency)
        for number in wanted:
            names.add(test_name := drafts.name_for(before.rules[number].text, names))
            provers.append(Prover(variants, coverage.agent, author, asking, number, test_name))
        await coverage.side_by_side([prover.work for prover in provers])
    kept = [suggestion for prover in provers for suggestion in prover.kept]
    is_hindered = any(each.was_hindered for each in provers)
    is_whole = not run.meter.stopped and before.conclusion == "pass" and not is_hindered
    return SuggestResult(
        conclusion="pass" if is_whole else "inconclusive",
        suggestions=kept,
        unproven=[Unproven(rule=each.rule, reasons=each.reasons) for each in provers if not each.kept],
        coverage=before,
        out=str(plan.options["out"]) if kept and plan.options["out"] and not run.meter.stopped else None,
    )
