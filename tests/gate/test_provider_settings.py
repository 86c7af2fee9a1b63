"""A version records where its model runs, and a baseline runs there."""

import asyncio
from dataclasses import replace
from pathlib import Path

import pytest
from support.git import commit_all
from support.model_server import ModelServer, Reply
from support.own_agents import stored_bytes
from support.projects import case, seatrial, write_project
from support.server import AGENT, new_agent, running_server

import seatrial as api
from seatrial.service.workspace import read_project

TEST = case("policy", contains="30 days")
MOVED = ("--accept", "provider", "--reason", "The gateway has a new port.")


@pytest.fixture
def old(model, monkeypatch):
    """A deployment that passes the test. `model`, to which the candidate moves, fails it."""
    monkeypatch.setenv("HOUSE_KEY", "house-key-5f1c9e77ab")
    with ModelServer() as server:
        server.script = lambda request: "30 days"
        yield server


def project(url, others=None, **settings):
    providers = {"house": {"base_url": url, "api_key_env": "HOUSE_KEY"} | settings} | (others or {})
    write_project(agent={"model": "house/m"}, providers=providers, tests=[TEST], red_team={"enabled": False})


def keys_sent(server):
    return {{k.lower(): v for k, v in request.headers.items()}.get("authorization") for request in server.requests}


def promote_and_move(old, new, *others):
    project(old.url)
    commit_all()
    assert seatrial("promote").code == 0
    old.requests.clear()
    project(new.url, *others)


@pytest.mark.parametrize("command", [["promote"], ["gate", "--baseline", "git:HEAD"]])
def test_a_move_to_a_worse_deployment_is_blocked_and_the_old_address_gets_no_key(old, model, command):
    promote_and_move(old, model)
    assert seatrial(*command).code == 1
    assert keys_sent(old) == {None}


def test_a_move_by_the_built_in_providers_variable_is_blocked(old, model, monkeypatch):
    write_project(tests=[TEST], red_team={"enabled": False})
    monkeypatch.setenv("OPENAI_BASE_URL", old.url)
    assert seatrial("promote").code == 0
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    report = seatrial("gate", "--json").json
    assert (report["decision"], [change["field"] for change in report["changes"]]) == ("block", ["provider"])


def test_an_old_address_that_wants_a_key_must_be_declared(old, model):
    promote_and_move(old, model)
    old.script = lambda request: "30 days" if "house-key" in str(request.headers) else Reply(status=401)
    ran = seatrial("gate")
    assert (ran.code, "declare that address under `providers`" in ran.err) == (2, True)
    project(model.url, {"before": {"base_url": old.url, "api_key_env": "HOUSE_KEY"}})
    assert seatrial("gate").code == 1


def test_a_gateway_that_has_moved_passes_once_that_is_accepted(model):
    model.script = lambda request: "30 days"
    with ModelServer() as gone:
        gone.script = model.script
        project(gone.url, api_key_env=None)
        assert seatrial("promote").code == 0
    project(model.url, api_key_env=None)
    ran = seatrial("promote")
    assert ran.code in (2, 3)
    assert "--accept provider" in " ".join((ran.out + ran.err).split())
    assert seatrial("promote", *MOVED).code == 0
    assert seatrial("rollback").code == 0


def test_the_format_is_part_of_the_version_and_no_credential_is(old):
    def version(url=old.url, **settings):
        project(url, **settings)
        return read_project(".").agent.id

    with_secrets = old.url.replace("//", "//me:hunter2222@") + "?key=hunter2222"
    assert version() == version(f"{old.url}/") == version(api_key_env="OTHER") == version(with_secrets)
    assert len({version(), version(api="anthropic"), version(f"{old.url}?api-version=2")}) == 3
    version(f"{with_secrets}&tenant={'hunter2' * 3}".replace("/v1", f"/{'hunter2' * 3}/v1"))
    seatrial("test")
    assert b"hunter2" not in stored_bytes()


def test_a_server_calls_no_address_that_its_operator_has_withdrawn(old, model, tmp_path):
    version = AGENT | {"model": "house/m"}
    with running_server(tmp_path, model, settings={"providers": {"house": {"base_url": old.url}}}) as server:
        api = server.client()
        path, live = new_agent(api, **version)
        api.ok("POST", f"{path}/regression-tests", TEST)
        assert api.ok("POST", f"{path}/versions", version | {"provider": {"base_url": model.url}})["id"] == live
    with running_server(tmp_path, model, settings={"providers": {"house": {"base_url": model.url}}}) as server:
        api = server.client()
        promote = f"{path}/versions/{api.ok('POST', f'{path}/versions', version)['id']}/promote"
        refused = api.post(promote)
        assert (refused.is_success, "no provider has any more" in refused.text) == (False, True)
        api.ok("POST", f"{path}/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]})
        assert old.requests == []
    providers = {"house": {"base_url": model.url}, "before": {"base_url": old.url}}
    with running_server(tmp_path, model, settings={"providers": providers}) as server:
        assert server.client().post(promote).status_code == 422


def test_a_live_version_whose_weights_were_replaced_is_not_compared_with_them():
    write_project(agent={"model": "local/shop.gguf"}, tests=[case("t", contains="fine")], gate={"enabled": False})
    Path("shop.gguf").write_bytes(b"old weights")
    assert seatrial("promote").code == 0
    Path("shop.gguf").write_bytes(b"new weights")
    ran = seatrial("gate")
    assert (ran.code, "now has other weights" in ran.err) == (2, True)


def test_a_copy_with_another_providers_model_runs_at_that_provider(old, model):
    project(old.url, {"other": {"base_url": model.url}})
    with api.open_project() as opened:
        edited = opened.agent.model_copy(update={"model": "other/m"})
        assert asyncio.run(api.run_tests(replace(opened, agent=edited))).conclusion == "fail"
    assert (len(old.requests), keys_sent(model)) == (0, {None})
    assert opened.agent.model_copy(update={"model": "house/larger"}).provider == opened.agent.provider


def test_another_local_model_is_not_held_to_the_weights_of_the_first():
    write_project(agent={"model": "local/shop.gguf", "revision": "7"}, tests=[case("t", contains="fine")])
    Path("shop.gguf").write_bytes(b"weights")
    Path("other.gguf").write_bytes(b"other weights")
    agent = read_project("seatrial.yaml").agent
    assert agent.model_copy(update={"model": "local/other.gguf"}).revision == "7"
    assert agent.model_copy(update={"model": "local/shop.gguf"}) == agent
    assert "now has other weights" not in seatrial("compare", "local/other.gguf").err
