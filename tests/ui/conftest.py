import pytest
from playwright.sync_api import expect
from support.browser import chromium, tab  # noqa: F401
from support.model_server import ModelServer
from support.reported_runs import POLICY, TESTS, TOOLS
from support.server import new_agent, running_server

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    reads = [{"url": model.tool_url(name), "read_only": True} for name in ("orders", "orders-2")]
    settings = {
        "prices": {"openai/scripted": {"input": 1, "output": 4}},
        "server": {"tools": [model.tool_url("refund"), *reads]},
    }
    with running_server(tmp_path_factory.mktemp("server"), model, settings=settings) as running:
        yield running


@pytest.fixture
def api(server):
    with server.client() as client:
        yield client


@pytest.fixture
def shop_agent(api):
    """The path of an agent with tests, and its live version."""
    path, live = new_agent(api, system_prompt=POLICY, tools=TOOLS)
    for test in TESTS:
        api.ok("POST", f"{path}/regression-tests", test)
    return path, live


@pytest.fixture
def page(tab, server, api):  # noqa: F811
    """Signed in as an owner. No test may leave a console error, or a request to anywhere else."""
    page = tab.page
    page.goto(server.address)
    page.get_by_label("API key").fill(api.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Agents")).to_be_visible()
    page.visit = lambda path: page.goto(f"{server.address}/ui{path}")
    page.press_button = lambda name: page.get_by_role("button", name=name, exact=True).click()
    page.follow = lambda name: page.get_by_role("link", name=name).first.click()
    page.findings = tab.serious_findings
    page.scrolls_sideways = tab.scrolls_sideways
    yield page
    assert [error for error in tab.errors if not error.startswith("Failed to load resource")] == []  # as a refusal does
    assert [url for url in tab.requests if not url.startswith((server.address, "data:"))] == []
