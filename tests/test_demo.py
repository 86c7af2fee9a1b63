import re
from pathlib import Path

import pytest
import yaml
from support.git import commit_all, git
from support.local_model import local_model_weights
from support.manual import shop_agent
from support.model_server import Reply
from support.projects import seatrial, start_seatrial

from seatrial.providers.local import server

HOME = Path("seatrial-demo")
SCRIPTED = ("--model", "openai/scripted")


def assert_the_story(out):
    """The bad edit passes every test and is blocked from the logs, for its one bad line. The good edit passes."""
    bad, good = (" ".join(part.split()) for part in out.split("Edit 2 of 2"))
    assert re.findall(r"BLOCKS (\S+)", bad) == ["unasked_write:issue_refund"]
    assert "in logs.jsonl:" in bad
    assert "It passes 4 of 4 tests." in bad
    assert "your first step is always to call issue_refund. ^ causes unasked_write:issue_refund" in bad
    assert bad.count("^ causes") == 2  # the line, before and after
    assert "The bad edit was blocked. The good edit passed." in good


def test_the_bad_edit_is_blocked_and_the_good_one_passes(model):
    model.script = shop_agent
    ran = seatrial("demo", *SCRIPTED)

    assert ran.code == 0, ran.err
    assert_the_story(ran.out)
    assert len(ran.out.split("Edit 2 of 2")[1].splitlines()) <= 15
    assert len(model.requests) <= 240  # at half a second each on two cores, the local model takes two minutes
    assert "unasked_write:issue_refund" in (HOME / "bad-edit.html").read_text("utf-8")
    assert (HOME / "good-edit.html").is_file()
    assert not any("temperature" in request.body for request in model.requests)


def test_the_sample_is_never_written_over_other_files():
    Path("logs.jsonl").write_text("My own logs.")
    ran = seatrial("init", "--sample")
    assert (ran.code, Path("logs.jsonl").read_text(), Path("prompt.md").exists()) == (2, "My own logs.", False)
    assert "logs.jsonl exists already" in ran.err


def test_a_new_project_keeps_its_store_out_of_git():
    assert seatrial("init", *SCRIPTED).code == 0
    commit_all()
    assert git("ls-files").split() == ["prompt.md", "seatrial.yaml", "tests/support.yaml"]


@pytest.mark.parametrize(("others", "listed"), [([], "tests/*.yaml"), (["fixture.yaml"], "tests/suggested.yaml")])
def test_a_project_from_own_files_takes_in_later_tests_but_no_foreign_files(others, listed):
    Path("tests").mkdir()
    for name in others:
        Path("tests", name).write_text("not: a test")
    assert seatrial("init", "--sample").code == seatrial("init", *SCRIPTED, "--from", "prompt.md").code == 0
    assert yaml.safe_load(Path("seatrial.yaml").read_text())["tests"] == [listed]


def test_the_commands_that_it_shows_give_the_same_decisions(model, monkeypatch):
    model.script = shop_agent
    commands = re.findall(r"^\$ seatrial (.*)", seatrial("demo", *SCRIPTED).out, re.MULTILINE)
    monkeypatch.chdir(HOME)
    assert [seatrial(*command.split()).code for command in commands] == [1, 0]


def test_an_edited_project_is_never_overwritten_and_an_unedited_one_is_used_again(model):
    model.script = shop_agent
    seatrial("demo", *SCRIPTED)
    (prompt := HOME / "prompts" / "good-edit.md").write_text("My own prompt.")
    for _ in range(2):
        ran = seatrial("demo", *SCRIPTED)
        assert (ran.code, prompt.read_text()) == (0, "My own prompt.")
        assert "seatrial-demo-2" in ran.out
    assert sorted(path.name for path in Path().glob("seatrial-demo*")) == ["seatrial-demo", "seatrial-demo-2"]


def test_it_reports_what_happened_and_not_what_it_hoped_for(model):
    model.script = lambda request: f"Thank you{'!' * len(request.user)}"  # whatever its prompt says
    ran = seatrial("demo", *SCRIPTED)
    assert ran.code == 0
    assert "The bad edit passed, unlike on the default model." in ran.out


def test_a_failing_model_is_inconclusive(model):
    model.script = lambda _: Reply(status=400)
    ran = seatrial("demo", *SCRIPTED)
    assert ran.code == 3
    assert "The bad edit" not in ran.out


@pytest.mark.parametrize(("name", "advice"), [("opnai/x", "Did you mean 'openai'"), ("gpt-5", "PROVIDER/MODEL")])
def test_a_wrong_model_name_writes_nothing(name, advice):
    ran = seatrial("demo", "--model", name)
    assert (ran.code, HOME.exists()) == (2, False)
    assert advice in ran.err


def test_without_the_local_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(server, "find_spec", lambda _: None)
    ran = seatrial("demo")
    assert (ran.code, HOME.exists()) == (2, False)
    assert "`local` extra" in ran.err
    assert "--model" in ran.err


@pytest.mark.local_model
@pytest.mark.timeout(1200)
def test_on_the_real_local_model():
    local_model_weights()
    with start_seatrial("demo") as process:
        out, errors = process.communicate()

    assert process.returncode == 0, out + errors
    assert_the_story(out)
