"""The manual: its examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import yaml
from support.git import commit_all
from support.manual import BLOCK, ROOT, TUTORIAL, every_role, examples, follow
from support.projects import seatrial

from seatrial.service.workspace import read_project

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if examples(page) and page != TUTORIAL]  # test_install.py follows the tutorial


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_work(model, page):
    model.script = every_role
    assert seatrial("init", "--model", "openai/scripted").code == 0
    commit_all()
    follow(page)
    assert all(read_project(file).name for file in list(Path().rglob("seatrial.yaml")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text("utf-8")))
    assert {page.name for page in PAGES[1:]} <= linked


def test_the_tutorial_shows_the_example_workflow():
    [shown] = [text for _, title, text in examples(TUTORIAL) if title.startswith(".github/")]
    assert yaml.safe_load(shown) == yaml.safe_load((ROOT / "examples/github-actions/gate.yml").read_text("utf-8"))


def test_unreleased_changes_have_a_version_of_their_own():
    """pip leaves an installed copy in place if the new wheel or commit has the same version."""
    headings = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert version not in headings if headings[0] == "Unreleased" else version == headings[0]


def test_the_reference_is_current():
    generated = runpy.run_path(str(ROOT / "docs" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == generated, "run `make reference`"
