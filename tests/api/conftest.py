"""One server on each database, shared by these tests. Each test has its own agents and keys."""

import pytest
from aiohttp import web
from support.model_server import ModelServer
from support.server import running_server

VARIABLES = {"ORDERS_TOKEN": "Bearer orders-token-77"}


@pytest.fixture(scope="session")
def shared_model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(shared_model):
    shared_model.script = lambda request: "Hello."
    shared_model.tools = {"moved": lambda _: web.Response(status=307, headers={"Location": "/tools/elsewhere"})}
    shared_model.requests.clear()
    shared_model.tool_calls.clear()
    return shared_model


@pytest.fixture(scope="session")
def operator_settings(shared_model):
    tool = shared_model.tool_url
    return {
        "providers": {"gateway": {"api": "openai", "base_url": shared_model.url}},
        "prices": {"openai/scripted": {"input": 1.0, "output": 4.0}},
        "server": {
            "tools": [
                {"url": tool("orders"), "read_only": True, "headers_env": {"Authorization": "ORDERS_TOKEN"}},
                {"url": tool("moved"), "read_only": True},
                tool("refunds"),
                {"url": tool("payouts"), "approval": "required"},
            ],
            "limits": {"body_mb": 4, "tests": 2000},
        },
    }


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def server(request, shared_model, operator_settings, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    folder = tmp_path_factory.mktemp("server")
    with running_server(folder, shared_model, database_url=url, settings=operator_settings, variables=VARIABLES) as one:
        yield one


@pytest.fixture(scope="session")
def twin(server, shared_model, operator_settings, tmp_path_factory):
    """A second API process on the same store."""
    options = {"database_url": server.database_url, "settings": operator_settings, "variables": VARIABLES}
    with running_server(tmp_path_factory.mktemp("twin"), shared_model, workers=0, **options) as other:
        yield other


@pytest.fixture
def api(server, model):
    """An owner's client."""
    with server.client() as client:
        yield client


@pytest.fixture
def developer(server):
    with server.client("developer") as client:
        yield client
