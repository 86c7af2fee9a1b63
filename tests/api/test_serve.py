"""Starting and stopping `seatrial serve`."""

import socket
from pathlib import Path

from support.model_server import call
from support.own_agents import python_project
from support.projects import REFUND, case, seatrial, write_project
from support.server import PROVIDER_KEY, new_agent, new_version, running_server


def test_it_starts_with_no_set_up_and_shows_its_first_key_once(tmp_path, model):
    with running_server(tmp_path, model, workers=0) as server, server.client(key=server.first_key) as api:
        assert server.address.startswith("http://127.0.0.1:")
        assert api.ok("GET", "/me")["role"] == "owner"
        made = api.ok("POST", "/keys", {"role": "admin"}, headers={"Idempotency-Key": "k"})["key"]
        path, _ = new_agent(api)
        api.ok("POST", f"{path}/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]})
    assert server.process.returncode == 0
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert [secret for secret in (server.first_key, made, PROVIDER_KEY) if secret.encode() in kept] == []

    own = seatrial("keys", "create", "--role", "developer", "--scope", "agents:read").out.strip()
    with running_server(tmp_path, model, workers=0) as again, again.client(key=own) as api:
        assert again.first_key is None
        assert api.ok("GET", path)["name"] == "support"


def test_an_agent_that_the_command_line_promoted_keeps_its_tests_on_the_server(tmp_path, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    model.script = lambda request: "No." if "rude" in request.system else "Hello."
    write_project(tests=[case("greets", contains=["hello"])], red_team={"enabled": False})
    assert seatrial("promote").code == 0
    with running_server(tmp_path, model) as server, server.client("developer") as api:
        path = f"/agents/{api.ok('GET', '/agents')['data'][0]['id']}"
        refused = api.post(f"{path}/versions/{new_version(api, path, 'Be rude.')}/promote")
        assert [blocker["id"] for blocker in refused.json()["gate_report"]["blockers"]] == ["greets"]


def test_a_restart_applies_the_operators_new_declarations_and_limits(tmp_path, model):
    tool = {"name": "lookup", "read_only": True, "url": model.tool_url("orders")}
    settings = {"name": "shop", "agent": {"model": "openai/scripted", "tools": [tool]}}
    with running_server(tmp_path, model, settings=settings, workers=0) as server, server.client() as api:
        path = f"/agents/{api.ok('POST', '/agents', {'name': 'copy', 'declared': 'shop'})['id']}"
        assert api.ok("GET", path)["tools"] == [tool]
    limits = {"server": {"limits": {"unfinished_runs": 1, "concurrency": 1}}}
    with running_server(tmp_path, model, settings=limits, workers=0) as server, server.client() as api:
        chat = api.post(f"{path}/chat/completions", json={"messages": [{"role": "user", "content": "Hi"}]})
        assert ["not declared" in each.text for each in (chat, api.post(f"{path}/red-team/run"))] == [True, True]

        queue = {"url": f"{new_agent(api)[0]}/red-team/run", "headers": {"Prefer": "respond-async"}}
        first, second = api.post(**queue), api.post(**queue)
        assert (second.status_code, second.headers["Retry-After"]) == (429, "5")
        assert api.ok("POST", f"/runs/{first.json()['run_id']}/cancel")["status"] == "cancelled"
        assert api.post(**queue).status_code == 202

        model.script = lambda request: call("issue_refund")
        chat = f"{new_agent(api, tools=[REFUND | {'approval': 'required'}])[0]}/chat/completions"
        body = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}
        with api.stream("POST", chat, json=body) as waiting:
            assert (waiting.status_code, api.post(chat, json=body).status_code) == (200, 429)


def test_a_taken_port_and_a_mistake_in_the_file_are_named(monkeypatch):
    monkeypatch.setattr("seatrial.server.logs.configure_logging", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = seatrial("serve", "--port", taken.getsockname()[1])
    assert (ran.code, "already in use" in ran.err) == (2, True)
    Path("seatrial.yaml").write_text("server:\n  limits: {body_mbs: 1}\n")
    ran = seatrial("serve")
    assert (ran.code, "seatrial.yaml:2" in ran.err, "'body_mb'" in ran.err) == (2, True, True)


def test_a_declared_python_agent_is_gated_and_goes_live_as_the_servers_code(tmp_path, model):
    code = """
    def reply(messages):
        return "Hello %s" + str(issue_refund("A1"))
    """
    python_project(code % "one")
    with running_server(tmp_path, model) as server, server.client() as api:
        agent = api.ok("POST", "/agents", {"name": "bot", "declared": "support"})
        path = f"/agents/{agent['id']}"
        api.ok("PUT", f"{path}/suite", {"tests": [case("a", contains=["hello"])], "red_team": {"enabled": False}})
        python_project(code % "two")
        stale = api.post(f"{path}/versions", json={"declared": "support", "revision": agent["revision"]})
        assert (stale.status_code, "Deploy this code" in stale.text) == (400, True)
        second = api.ok("POST", f"{path}/versions", {"python": "bot:reply", "side_effects": "sandboxed"})["id"]
        result = api.ok("POST", f"{path}/versions/{second}/promote")["gate_report"]["regression"]["results"][0]
        assert (result["baseline"]["actual"][:9], result["actual"][:9]) == ("Hello one", "Hello two")
        assert not Path("WRITTEN").exists()
        answer = api.ok("POST", f"{path}/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]})
        assert answer["choices"][0]["message"]["content"] == "Hello two{'real': True}"
        assert Path("WRITTEN").exists()
