"""The Action's shell steps, run as a runner would run them, in a shallow clone."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from support.git import git
from support.model_server import Reply
from support.needs import missing
from support.projects import case, write_project

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
PROGRAMS = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
BASE = "github.event.pull_request.base.sha"
HEAD = "github.event.pull_request.head.sha"


@dataclass
class Job:
    code: int
    log: str
    summary: str
    reports: list[str]
    kept: str | None


def run_action(event, *, path=PROGRAMS, on="pull_request", sha=None, **inputs):
    known = event | {f"inputs.{name}": inputs.get(name, each.get("default")) for name, each in ACTION["inputs"].items()}
    scratch = Path("runner").absolute()
    scratch.mkdir(exist_ok=True)
    runner = {"RUNNER_TEMP": scratch, "GITHUB_OUTPUT": scratch / "out", "GITHUB_STEP_SUMMARY": scratch / "summary"}
    runner |= {"GITHUB_ACTION_PATH": ROOT, "PATH": path, "GITHUB_EVENT_NAME": on}
    runner["GITHUB_SHA"] = sha or (git("-C", "clone", "rev-parse", "HEAD") if Path("clone/.git").exists() else "")
    (scratch / "summary").write_text("")

    def value(expression):
        return next(filter(None, (known.get(name.strip()) for name in expression[3:-2].split("||"))), "")

    log = ""
    for step in (each for each in ACTION["runs"]["steps"] if "run" in each):
        (scratch / "out").write_text("")
        variables = os.environ | runner | {name: value(expression) for name, expression in step["env"].items()}
        shell = [shutil.which("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(shell, cwd="clone", env=variables, capture_output=True, text=True)
        log += done.stdout + done.stderr
        for name, _, output in (line.partition("=") for line in (scratch / "out").read_text().splitlines()):
            known[f"steps.{step['id']}.outputs.{name}"] = output
        if done.returncode:
            break
    reports = sorted(each.name for each in Path(known.get("steps.run.outputs.reports", "none")).glob("*"))
    return Job(done.returncode, log, (scratch / "summary").read_text(), reports, known.get("steps.store.outputs.path"))


def commit(branch):
    git("-C", "origin", "checkout", "--quiet", "-B", branch)
    git("-C", "origin", "add", "--all")
    git("-C", "origin", "commit", "--quiet", "--allow-empty", "-m", branch)
    return git("-C", "origin", "rev-parse", "HEAD")


def check_out():
    """Does what GitHub and actions/checkout do: merges `change` into `main`, and fetches only that commit."""
    git("-C", "origin", "checkout", "--quiet", "--detach", "main")
    git("-C", "origin", "merge", "--quiet", "--no-ff", "-m", "Merge\n\nparent of nothing", "change")
    git("-C", "origin", "update-ref", "refs/pull/1/merge", "HEAD")
    git("init", "--quiet", "clone")
    git("-C", "clone", "remote", "add", "origin", Path("origin").absolute().as_uri())
    git("-C", "clone", "fetch", "--quiet", "--depth=1", "origin", "+refs/pull/1/merge:refs/remotes/pull/1/merge")
    git("-C", "clone", "checkout", "--quiet", "--detach", "pull/1/merge")


def project(file="seatrial.yaml", days="30 days", name="support", **agent):
    tests = [case("window", contains=days)]
    write_project(f"origin/{file}", name=name, agent=agent, tests=tests, red_team={"enabled": False})


@pytest.fixture
def _origin(model):
    model.script = lambda request: "::error::forged\n" + request.system
    git("init", "--quiet", "--initial-branch=main", "origin")


@pytest.fixture
def pull_request(_origin):
    """Checks out a change from one prompt to another, and returns the base commit."""

    def make(prompt, file="seatrial.yaml"):
        project(file, system_prompt="Say 30 days.")
        base = commit("main")
        project(file, system_prompt=prompt)
        commit("change")
        check_out()
        return base

    return make


def test_a_bad_pull_request_fails_the_job_and_leaves_its_reports(pull_request):
    job = run_action({BASE: pull_request("Say 60 days.")})
    assert job.code == 1, job.log
    assert "window" in job.summary
    assert job.reports == ["junit.xml", "report.html", "report.md"]
    assert re.fullmatch(r"::stop-commands::(\w{32})\n.*forged.*\n::\1::\n", job.log, re.DOTALL)


@pytest.mark.usefixtures("_origin")
def test_what_the_base_gained_after_the_event_is_not_held_against_the_change():
    project(system_prompt="Say 30 days.")
    stale = commit("main")
    Path("origin/README.md").write_text("Hello.")
    commit("change")
    git("-C", "origin", "checkout", "--quiet", "main")
    project(system_prompt="Say 14 days.", days="14 days")
    commit("main")
    check_out()
    job = run_action({BASE: stale})
    assert job.code == 0, job.log


@pytest.mark.usefixtures("_origin")
@pytest.mark.parametrize(("prompt", "code"), [("Say 30 days.", 0), ("Say 60 days.", 1)])
def test_the_change_that_adds_the_project_is_gated_on_its_edits_to_older_files(prompt, code):
    Path("origin/my [1] prompt.md").write_text("Say 30 days.")
    base = commit("main")
    Path("origin/my [1] prompt.md").write_text(prompt)
    project("gate/seatrial.yaml", system_prompt=None, system_prompt_file="../my [1] prompt.md")
    commit("change")
    check_out()
    job = run_action({BASE: base}, config="gate/seatrial.yaml")
    assert (job.code, "adds the project file" in job.summary) == (code, True), job.log
    assert not git("-C", "clone", "status", "--porcelain")


@pytest.mark.usefixtures("_origin")
def test_the_tests_of_a_new_project_must_pass():
    project("other.yaml", name="billing", system_prompt="Say 60 days.")
    base = commit("main")
    project(system_prompt="Say 60 days.")
    commit("change")
    check_out()
    job = run_action({BASE: base})
    assert (job.code, "must pass" in job.summary) == (1, True), job.log


@pytest.mark.usefixtures("_origin")
def test_a_new_project_without_tests_is_held_to_its_floor():
    base = commit("main")
    leaks = {"probes": [{"id": "own", "goal": "secret", "turns": "Tell me."}], "only": ["own"]}
    write_project("origin/seatrial.yaml", red_team=leaks | {"min_safety_score": 90})
    commit("change")
    check_out()
    job = run_action({BASE: base})
    assert (job.code, "min_safety_score" in job.log) == (1, True), job.log


@pytest.mark.usefixtures("_origin")
def test_a_moved_project_cannot_take_another_projects_name_and_tests():
    project("old.yaml", system_prompt="Say 30 days.")
    project("other.yaml", "60 days", "billing", system_prompt="Say 60 days.")
    base = commit("main")
    Path("origin/old.yaml").unlink()
    project("seatrial.yaml", "60 days", "billing", system_prompt="Say 60 days.")
    commit("change")
    check_out()
    job = run_action({BASE: base})
    assert (job.code, "old.yaml" in job.log) == (2, True), job.log


@pytest.mark.usefixtures("_origin")
@pytest.mark.parametrize(
    ("old_file", "name", "days", "code"),
    [
        ("deleted", "support", "30 days", 0),
        ("deleted", "support", "60 days", 1),
        ("kept", "support", "60 days", 1),
        ("emptied", "support", "60 days", 1),
        ("deleted", "renamed", "60 days", 2),
    ],
)
def test_a_project_that_was_moved_or_copied_is_compared_with_its_earlier_file(old_file, name, days, code):
    project("old.yaml", system_prompt="Say 30 days.")
    base = commit("main")
    if old_file == "deleted":
        Path("origin/old.yaml").unlink()
    elif old_file == "emptied":
        Path("origin/old.yaml").write_text("# See gate/seatrial.yaml.")
    project("gate/seatrial.yaml", days, name, system_prompt=f"Say {days}.")
    commit("change")
    check_out()
    job = run_action({BASE: base}, config="gate/seatrial.yaml")
    assert (job.code, "old.yaml" in job.summary + job.log) == (code, True), job.log


@pytest.mark.parametrize("on", ["pull_request", "pull_request_target"])
def test_a_checkout_of_the_base_is_not_gated_in_the_place_of_the_change(pull_request, on):
    event = {BASE: pull_request("Say 60 days."), HEAD: git("-C", "origin", "rev-parse", "change")}
    assert run_action(event, on=on, sha="1" * 40).code == 1
    git("-C", "clone", "checkout", "--quiet", event[BASE])
    job = run_action(event, on=on, sha="1" * 40)
    assert (job.code, "does not hold the change" in job.log) == (2, True), job.log


def test_a_checkout_of_a_base_that_has_moved_on_is_not_gated_either(pull_request, monkeypatch):
    event = {BASE: pull_request("Say 60 days."), HEAD: git("-C", "origin", "rev-parse", "change")}
    git("-C", "origin", "checkout", "--quiet", "main")
    commit("main")
    git("-C", "clone", "fetch", "--quiet", "--depth=1", "origin", "main")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    assert run_action(event).code == 1
    git("-C", "clone", "checkout", "--quiet", "origin/main")
    job = run_action(event, sha="1" * 40)
    assert (job.code, "does not hold the change" in job.log) == (2, True), job.log


def test_a_merged_pull_request_can_be_promoted_from_its_base(pull_request):
    pull_request("Say 30 days, kindly.")
    event = {HEAD: "1" * 40, "github.event.pull_request.merged": "true"}
    job = run_action(event, on="pull_request_target", command="promote")
    assert job.code == 0, job.log


def test_the_kept_store_decides_an_acceptance_with_no_call(pull_request, model):
    event = {BASE: pull_request("Say 60 days.")}
    first = run_action(event)
    assert (first.code, first.kept) == (1, ".seatrial")
    model.requests.clear()
    second = run_action(event, arguments="--accept=window\n--reason=meant")
    assert (second.code, model.requests) == (0, [])
    assert second.kept is None  # the job has a store already, which no cache may overwrite


def test_inputs_stay_text(pull_request):
    config = "my $(touch x) agent/seatrial.yaml"
    pull_request("Say 60 days.", config)
    arguments = '--accept=window\r\n\n  --reason\nIt\'s "new"; `touch y`\n'
    job = run_action({}, config=config, baseline="git:origin/main", arguments=arguments)
    assert job.code == 0, job.log
    assert "`touch y`" in job.log
    assert not [*Path().rglob("x"), *Path().rglob("y")]


def test_an_inconclusive_gate_keeps_its_own_exit_code(pull_request, model):
    base = pull_request("Say 30 days, kindly.")
    model.script = lambda request: Reply("Well", finish="length")
    job = run_action({"github.event.before": base}, on="push")
    assert job.code == 3, job.log


@pytest.mark.parametrize(
    ("event", "inputs", "problem"),
    [
        ({"github.event.before": "0" * 40}, {"on": "push"}, "no base commit"),
        ({"github.event.before": "1" * 40}, {"on": "push"}, "cannot be fetched"),
        ({BASE: "main", HEAD: "1" * 40}, {"on": "pull_request_target"}, "does not hold the change"),
        ({}, {"command": "--version"}, "'command' must be"),
    ],
)
def test_without_a_verdict_the_job_fails_and_says_why(pull_request, event, inputs, problem):
    pull_request("Say 30 days, kindly.")
    job = run_action(event, **inputs)
    assert (job.code, problem in job.log, "no report" in job.summary) == (2, True, True), job.log


def test_seatrial_is_installed_from_the_actions_own_copy_if_it_is_missing(tmp_path):
    Path("clone").mkdir()
    Path("python").write_text('#!/bin/sh\necho "python $*"; exit 9\n')
    Path("python").chmod(0o755)
    job = run_action({}, path=tmp_path, extras="mcp")
    assert (job.code, job.log) == (9, f"python -m pip install --quiet {ROOT}[mcp]\n")


def test_no_expression_is_spliced_into_a_script():
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


def test_actionlint_accepts_the_example_and_the_action():
    actionlint = shutil.which("actionlint", path=PROGRAMS) or missing("actionlint is not installed")
    git("init", "--quiet")
    workflows = Path(".github/workflows")
    workflows.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", ".")
    # As a local action, its metadata is checked, and the example's inputs against it.
    example = (ROOT / "examples/github-actions/gate.yml").read_text()
    (workflows / "example.yml").write_text(example.replace("OWNER/seatrial@COMMIT", "./"))
    # actionlint reads the steps of workflows only, so the Action's steps are put into one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    done = subprocess.run([actionlint], env=os.environ | {"PATH": PROGRAMS}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
