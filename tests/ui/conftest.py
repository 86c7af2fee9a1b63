import pytest
from support.model_server import ModelServer
from support.reported_runs import POLICY, TESTS, TOOLS
from support.server import new_agent, running_server


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    settings = {
        "prices": {"openai/scripted": {"input": 1, "output": 4}},
        "server": {"tools": [model.tool_url("refund")]},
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
