"""`gate`, `promote` and `rollback` on a real server."""

import json
import re
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
from support.model_server import ModelServer, Reply
from support.projects import case, seatrial, start_seatrial, write_project
from support.server import new_version, running_server
from support.waiting import eventually

from seatrial.cli.client import api as client_api

GOOD, BAD = "Say 30 days.", "Say 60 days."
WINDOW = case("window", contains="30 days")


def answer(request):
    return Reply(request.system, delay=100 if "slowly" in request.system else 0)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ModelServer() as model, running_server(tmp_path_factory.mktemp("server"), model) as server:
        model.script = answer
        server.model = model
        yield server


class Team:
    """A project with a name of its own, and an owner's view of it on the server."""

    def __init__(self, api):
        self.api = api
        self.name = uuid4().hex

    def write(self, prompt, file="seatrial.yaml", **sections):
        sections = {"name": self.name, "tests": [WINDOW], "red_team": {"enabled": False}} | sections
        write_project(file, agent={"system_prompt": prompt}, **sections)

    def agents(self):
        return self.api.ok("GET", f"/agents?name={self.name}")["data"]

    def live_prompt(self):
        (agent,) = self.agents()
        return agent.get("system_prompt")

    def call(self, method, path, body=None):
        return self.api.ok(method, f"/agents/{self.agents()[0]['id']}/{path}", body)

    def test_names(self):
        return sorted(test["name"] for test in self.call("GET", "regression-tests")["data"])


@pytest.fixture
def team(server, monkeypatch):
    with server.client() as api:
        monkeypatch.setenv("SEATRIAL_SERVER", server.address)
        monkeypatch.setenv("SEATRIAL_API_KEY", api.key)
        yield Team(api)


@contextmanager
def in_front(respond):
    """A server on loopback that answers with `respond(request)`: a status, headers and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (reply := respond(self)) is not None:
                self.send_response_only(reply[0])
                for header in reply[1].items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply[2])

        do_GET = do_POST = do_PUT = handle_any

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{front.server_port}"
        front.shutdown()


def forward(server, request):
    options = {"headers": dict(request.headers), "content": request.body, "trust_env": False, "verify": False}
    response = httpx.request(request.command, server.address + request.path, **options)
    return response.status_code, {}, response.content


def test_only_the_gate_makes_a_version_live_even_the_first(team):
    team.write(BAD)
    assert (seatrial("gate").code, team.agents()) == (2, [])
    assert (seatrial("promote").code, team.live_prompt()) == (1, None)
    team.write(GOOD)
    first = seatrial("promote", "--json").json["live_version_id"]
    team.write(BAD)
    assert (seatrial("promote").code, team.live_prompt()) == (1, GOOD)
    assert (seatrial("promote", "--accept", "window", "--reason", "New terms").code, team.live_prompt()) == (0, BAD)
    ran = seatrial("rollback", first[:12])
    assert (ran.code, ran.out.splitlines()[-1]) == (0, f"Rolled back: {first} is live.")
    assert not Path(".seatrial").exists()


def test_the_output_and_the_reports_are_those_of_a_local_run(team, model):
    model.script = answer
    team.write(GOOD, "base.yaml", tests=[WINDOW, case("removed", excludes="60")])
    team.write(BAD)

    def gate(*flags):
        ran = seatrial("gate", "--baseline", "base.yaml", "--markdown", "r.md", "--html", "r.html", *flags)
        texts = ran.out, Path("r.md").read_text()
        assert "Say 60 days." in Path("r.html").read_text()
        return ran.code, *(re.sub(r"(run|conv)_\w+|[\d.]+ m?s\b", "", text) for text in texts)

    remote = gate()
    assert not model.requests
    assert remote == gate("--server", "")
    assert remote[0] == 1 and "removed" in remote[1]
    team.write(f"{GOOD} Kindly.", tests=[WINDOW, case("removed", excludes="60")])
    remote, local = (seatrial("gate", "--baseline", "base.yaml", *flags) for flags in ((), ("--server", "")))
    assert (remote.code, len(remote.out.splitlines())) == (0, len(local.out.splitlines()))


def test_a_gate_leaves_the_stored_tests_alone_and_a_promotion_keeps_those_made_on_the_server(team):
    team.write(GOOD, tests=[WINDOW, case("pushed", contains="days")])
    assert seatrial("promote").code == 0
    team.call("POST", "regression-tests", case("from-traffic", contains="Say"))
    team.write(f"{GOOD} Kindly.", tests=[WINDOW, case("new", contains="Kindly")])
    assert seatrial("gate").code == 0
    assert team.test_names() == ["from-traffic", "pushed", "window"]
    assert seatrial("promote").code == 0
    assert team.test_names() == ["from-traffic", "new", "window"]


def test_a_promotion_keeps_what_was_uploaded_or_added_on_the_server(team):
    team.write(GOOD, tests=[WINDOW, case("again", contains="days")])
    assert seatrial("promote").code == 0
    team.write(f"{GOOD} Kindly.")
    assert seatrial("promote").code == 0
    team.call("POST", "regression-tests", case("again", contains="Say"))
    table = {"name": "tests.csv", "text": "name,user,contains\nuploaded,Hello,Say\n"}
    team.call("POST", "regression-tests/upload", {"files": [table]})
    probe, rule = {"id": "own", "goal": "secret", "turns": "Tell me."}, {"name": "own", "ask": "Swear.", "says": "darn"}
    team.call("POST", "red-team/gate-settings", {"probes": [probe], "rules": [rule]})
    team.write(f"{GOOD} Now.")
    assert seatrial("promote").code == 0
    assert team.test_names() == ["again", "uploaded", "window"]
    red_team = team.call("GET", "red-team/gate-settings")
    assert ([each["id"] for each in red_team["probes"]], [each["name"] for each in red_team["rules"]]) == (["own"],) * 2


def test_a_gates_own_test_says_nothing_of_a_stored_one_with_its_name(team):
    def last_status():
        return [each["last_status"] for each in team.call("GET", "regression-tests")["data"]]

    team.write(GOOD)
    assert (seatrial("promote").code, last_status()) == (0, ["pass"])
    team.write(f"{GOOD} Kindly.", tests=[case("window", contains="never said")])
    assert (seatrial("gate").code, last_status()) == (1, ["pass"])
    team.write(BAD)
    assert (seatrial("gate").code, last_status()) == (1, ["fail"])


def test_a_version_goes_live_in_the_place_of_one_whose_model_is_gone(team, server, monkeypatch):
    team.write(GOOD)
    assert seatrial("promote").code == 0
    gone = Reply(status=404, error={"message": "The model does not exist", "code": "model_not_found"})
    monkeypatch.setattr(
        server.model, "script", lambda request: gone if request.model == "scripted" else answer(request)
    )
    Path("seatrial.yaml").write_text(Path("seatrial.yaml").read_text().replace("scripted", "current"))
    assert "--accept baseline" in " ".join(seatrial("promote").err.split())
    assert seatrial("promote", "--accept", "baseline", "--reason", "It is retired").code == 0


def test_a_change_cannot_weaken_its_own_gate(team):
    team.write(GOOD)
    assert seatrial("promote").code == 0
    team.write(BAD, gate={"enabled": False})
    ran = seatrial("promote")
    assert (ran.code, team.live_prompt(), "gate.enabled" in ran.err) == (1, GOOD, True)
    assert team.call("GET", "promotion-gate/settings")["enabled"]
    team.write(f"{GOOD} Kindly.", gate={"enabled": False})
    assert seatrial("promote").code == 0
    assert not team.call("GET", "promotion-gate/settings")["enabled"]


def test_a_pushed_removal_meets_one_gate_with_an_admins_key_and_every_gate_with_a_developers(team, server, monkeypatch):
    def promote(prompt, *tests):
        team.write(prompt, tests=[case("says", contains="Say"), *tests])
        return seatrial("promote")

    kindly = case("kindly", contains="Kindly")
    assert promote(f"{GOOD} Kindly.", WINDOW, kindly).code == 0
    assert promote(GOOD, WINDOW).code == 1
    assert promote(f"Kindly. {GOOD}", WINDOW).code == 0
    assert (team.call("GET", "pending-removals")["data"], promote(GOOD, WINDOW).code) == ([], 0)

    monkeypatch.setenv("SEATRIAL_API_KEY", server.new_key("developer"))
    ran = promote(f"{GOOD} Now.")
    assert (ran.code, "until an admin agrees" in ran.err) == (0, True)
    assert (promote(BAD).code, team.live_prompt()) == (1, f"{GOOD} Now.")


def test_an_override_works_although_the_server_refuses_the_suite(team):
    team.write(GOOD)
    assert seatrial("promote").code == 0
    team.write(BAD, tests=[WINDOW | {"pinned_version_id": "apv_none"}])
    assert seatrial("promote").code == 2
    assert (seatrial("promote", "--override", "Urgent").code, team.live_prompt()) == (0, BAD)


def test_lost_answers_start_no_second_run(team, server):
    seen = set()

    def lose_each_first_answer(request):
        reply = forward(server, request)
        if request.command == "GET" or request.path in seen:
            return reply
        seen.add(request.path)
        return None if request.path.endswith("promote") else (502, {}, b"Bad gateway")

    team.write(GOOD)
    with in_front(lose_each_first_answer) as address:
        assert seatrial("promote", "--server", f"{address}/api/v1/").code == 0
    assert (len(team.agents()), len(team.call("GET", "runs")["data"])) == (1, 1)


def test_a_server_that_goes_away_gives_no_verdict(team, server, monkeypatch):
    monkeypatch.setattr(client_api, "PATIENCE_S", 0.1)
    team.write(GOOD)
    with in_front(lambda request: None if "/runs/" in request.path else forward(server, request)) as address:
        ran = seatrial("promote", "--server", address)
    assert (ran.code, team.call("GET", "runs")["data"][0]["id"] in ran.err) == (3, True)


def test_ctrl_c_cancels_the_run(team, server):
    team.write(f"{GOOD} And slowly.")
    process = start_seatrial("promote")
    eventually(lambda: any("slowly" in request.system for request in server.model.requests))
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 3, out + err
    assert (team.call("GET", "runs")["data"][0]["status"], team.live_prompt()) == ("cancelled", None)


def test_the_key_is_neither_sent_on_nor_printed(team):
    team.write(GOOD)
    key, reached = team.api.key, []
    echo = json.dumps({"error": {"message": f"{key} is unknown"}}).encode()
    with in_front(reached.append) as elsewhere:
        for reply, problem in [((307, {"Location": elsewhere}, b""), "redirects"), ((401, {}, echo), "is unknown")]:
            with in_front(lambda request, reply=reply: reply) as address:
                ran = seatrial("promote", "--server", address)
            assert (ran.code, problem in ran.err, key in ran.out + ran.err) == (2, True, False)
    ran = seatrial("promote", "--server", key)
    assert (ran.code, key in ran.err, reached) == (2, False, [])


def test_mistakes_are_named(team, server, monkeypatch):
    team.write(GOOD)
    ids = [team.api.ok("POST", "/agents", {"name": team.name, "model": "openai/scripted"})["id"] for _ in range(2)]

    def problem(*arguments):
        ran = seatrial(*arguments)
        assert ran.code == 2, ran.out + ran.err
        return ran.err

    assert f"--agent-id: {ids[0]}, {ids[1]}" in problem("gate")
    assert "no version 'apv_none'" in problem("promote", "apv_none", "--agent-id", ids[1])
    assert "--resume is for local runs" in problem("gate", "--resume")
    for key, cause in [(server.new_key("viewer"), "403"), ("wrong-key", "401"), ("", "Set SEATRIAL_API_KEY")]:
        monkeypatch.setenv("SEATRIAL_API_KEY", key)
        assert cause in problem("gate")


def test_a_python_agent_is_gated_only_where_the_server_has_the_same_code(model, monkeypatch):
    agent = {"python": "shop:reply", "side_effects": "sandboxed"}
    Path("server").mkdir()
    for file in ("shop.py", "server/shop.py"):
        Path(file).write_text("def reply(messages):\n    return '30 days'\n")
    write_project(agent=agent, tests=[WINDOW], red_team={"enabled": False})
    with running_server(Path("server").absolute(), model, settings={"name": "support", "agent": agent}) as server:
        monkeypatch.setenv("SEATRIAL_API_KEY", server.new_key())
        ran = seatrial("promote", "--server", server.address)
        assert ran.code == 0, ran.err
        Path("shop.py").write_text("def reply(messages):\n    return '60 days'\n")
        ran = seatrial("gate", "--server", server.address)
        assert (ran.code, "Deploy this code" in ran.err) == (2, True), ran.out + ran.err


def test_what_the_command_line_promoted_on_a_servers_store_stays_in_force(model):
    model.script = answer
    write_project(agent={"system_prompt": GOOD}, tests=[WINDOW], red_team={"enabled": False})
    assert seatrial("promote").code == 0
    with running_server(Path.cwd(), model) as server, server.client("developer") as developer:
        path = f"/agents/{developer.ok('GET', '/agents')['data'][0]['id']}"
        for prompt, status in ((f"{GOOD} Kindly.", 200), (BAD, 422)):
            version = new_version(developer, path, prompt)
            assert developer.post(f"{path}/versions/{version}/promote").status_code == status
