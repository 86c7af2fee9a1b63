"""The package as users install it: outside the checkout, with no extras."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.git import commit_all, git
from support.manual import ROOT, TUTORIAL, every_role, follow
from uv import find_uv_bin


def run(*command, **options):
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)


def must(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(tmp_path):
    must(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    return next((tmp_path / "dist").glob("*.whl"))


def git_url(tmp_path):
    """A repository of the work tree's files, so that what is not yet committed is tried too."""
    copy = tmp_path / "repository"
    shutil.copytree(ROOT / "src", copy / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    commit_all(copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
@pytest.mark.slow
def test_the_tutorial_works_on_an_installed_copy(model, tmp_path, monkeypatch, source):
    must(find_uv_bin(), "venv", "--python", sys.executable, "environment")
    must(find_uv_bin(), "pip", "install", "--python", "environment", source(tmp_path))
    programs = tmp_path / "environment" / "bin"
    model.script = every_role
    (tmp_path / "agent").mkdir()
    monkeypatch.chdir(tmp_path / "agent")

    outputs = follow(TUTORIAL, programs)

    blocked, passed = (output for command, output in outputs if command.startswith("seatrial gate"))
    assert "BLOCKS unasked_write:issue_refund" in blocked
    assert "unasked_write:issue_refund" in Path("report.html").read_text("utf-8")
    assert re.search(r"call\s+issue_refund\.\s+\^ causes unasked_write", dict(outputs)["seatrial blame"])
    assert any("It is now one of the project's tests." in output for _, output in outputs)
    assert re.search(r"pass rate of the tests +100% +100%", passed)
    assert git("status", "--porcelain") == "?? report.html"
    for needs_an_extra in ("serve", "worker", "demo"):
        ran = run(programs / "seatrial", needs_an_extra)
        assert (ran.returncode, "extra" in ran.stderr, "Traceback" in ran.stderr) == (2, True, False), ran.stderr
