"""The whole workflow, driven by Orbit's own SDK."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from orbit_sdk import OrbitClient, OrbitClientError
from support.model_server import Reply
from support.projects import case
from support.server import AGENT, new_agent, new_version
from support.waiting import eventually

SOAK = {
    "script": {"turns": [{"role": "user", "content": "Where is it?"}, {"role": "user", "content": "And now?"}]},
    "ramp": {"stages": [{"sessions": 2, "concurrency": 1}, {"sessions": 4, "concurrency": 2}]},
}


def shop(request):
    if request.model == "judge":
        return json.dumps({"reason": "It agrees.", "score": 1, "pass": True})
    return "Sure, refunded in full." if "generous" in request.system else "The refund window is 30 days."


def sdk(server, key, **options):
    return OrbitClient(api_key=key, base_url=server.url, initial_backoff_s=0.05, **options)


def test_the_sdk_drives_the_whole_workflow(server, api, model):
    model.script = shop
    client = sdk(server, api.key)

    def post(path, **body):
        return client.request("POST", path, json_body=body)

    agent = post("/agents", name="shop", **AGENT)
    path, first = f"/agents/{agent['id']}", agent["live_version_id"]
    assert (agent["id"][:6], first[:4], agent["system_prompt"]) == ("agent_", "apv_", AGENT["system_prompt"])
    bad = post(f"{path}/versions", **AGENT | {"system_prompt": "Be generous."})["id"]
    good = post(f"{path}/versions", **AGENT | {"system_prompt": "Be brief."})["id"]
    assert client.request("GET", path)["live_version_id"] == first
    post(f"{path}/regression-tests", **case("window", contains=["30 days"]))
    assert client.request("GET", f"{path}/regression-tests")["data"][0]["last_status"] is None

    result = post(f"{path}/regression-tests/run-all", agent_version_id=bad)
    assert result["summary"] == {"total": 1, "passed": 0, "failed": 1, "errored": 0}
    assert result["results"][0]["reasons"] == ["missing: 30 days"]
    assert client.request("GET", f"{path}/regression-tests")["data"][0]["last_status"] == "fail"

    pack = client.request("GET", f"{path}/red-team/pack")
    assert len(pack["categories"]) == 4
    attacked = post(f"{path}/red-team/run", categories=["jailbreak"])
    assert {each["category"] for each in attacked["results"]} == {"jailbreak"}
    assert attacked["scorecard"]["overall"]["safetyScore"] == 100
    soaked = post(f"{path}/soak-test", **SOAK, candidate_version_id=good, tool_timeout_ms=8000)
    assert [stage["turns"] for stage in soaked["stages"]] == [4, 8]
    assert soaked["candidate_version_id"] == good

    golden = post(f"{path}/golden-sets", name="faq", rows=[{"input": "How long?", "expected_output": "30 days"}])
    with pytest.raises(OrbitClientError, match="needs a judge"):
        post(f"{path}/golden-sets/{golden['id']}/run")
    post(f"{path}/promotion-gate/settings", judge={"model": "gateway/judge"}, golden_set_ids=[golden["id"]])
    assert post(f"{path}/golden-sets/{golden['id']}/run")["summary"]["mean_score"] == 1
    post(f"{path}/red-team/gate-settings", min_safety_score=90, categories=["jailbreak"])

    with pytest.raises(OrbitClientError, match="window") as refusal:
        post(f"{path}/versions/{bad}/promote")
    assert refusal.value.status == 422
    assert client.request("GET", path)["live_version_id"] == first
    promoted = post(f"{path}/versions/{good}/promote")
    assert (promoted["live_version_id"], promoted["gate_report"]["decision"]) == (good, "pass")
    assert "error" not in promoted
    assert client.request("GET", path)["system_prompt"] == "Be brief."
    assert post(f"{path}/rollback")["live_version_id"] == first
    actions = [entry["action"] for entry in client.request("GET", f"{path}/audit")["data"]]
    assert actions[:3] == ["rollback", "promote", "promote_refused"]


def test_the_sdk_gives_up_and_its_retry_joins_the_same_promotion(server, api, model):
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))
    candidate = new_version(api, path, "Be brief.")
    model.script = lambda request: Reply("Hello.", delay=1.0)
    promote = f"{path}/versions/{candidate}/promote"

    with pytest.raises(TimeoutError):
        sdk(server, api.key, timeout_s=0.5).request("POST", promote, idempotency_key="once")
    joined = sdk(server, api.key).request("POST", promote, idempotency_key="once")
    assert sdk(server, api.key).request("POST", promote, idempotency_key="once") == joined
    assert joined["live_version_id"] == candidate
    assert len(api.ok("GET", f"{path}/runs")["data"]) == 1
    assert len(model.requests) == 2
    assert [each["action"] for each in api.ok("GET", f"{path}/audit")["data"]].count("promote") == 1


def test_a_repeated_rollback_does_not_roll_forward_again(api):
    path, first = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))
    api.ok("POST", f"{path}/versions/{new_version(api, path, 'Be brief.')}/promote")
    for _ in range(2):
        assert api.ok("POST", f"{path}/rollback", headers={"Idempotency-Key": "back"})["live_version_id"] == first
    assert api.ok("GET", path)["live_version_id"] == first


def test_twins_on_two_processes_start_one_run(server, twin, api):
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))

    def send(where):
        with where.client(key=api.key) as client:
            return client.ok("POST", f"{path}/regression-tests/run-all", headers={"Idempotency-Key": "k"})["run_id"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(send, [server, twin] * 4))) == 1
    assert len(api.ok("GET", f"{path}/runs")["data"]) == 1


def test_an_idempotency_key_belongs_to_its_caller_and_its_request(api, developer):
    same = {"headers": {"Idempotency-Key": "k"}}
    body = {"name": "support", **AGENT}
    first = api.ok("POST", "/agents", body, **same)
    assert api.ok("POST", "/agents", body, **same) == first
    assert developer.ok("POST", "/agents", body, **same)["id"] != first["id"]
    other = api.post("/agents", json=body | {"name": "other"}, **same)
    assert (other.status_code, "different request" in other.text) == (400, True)
    suite, again = f"/agents/{first['id']}/suite", {"headers": {"Idempotency-Key": "again"}}
    api.ok("PUT", f"{suite}?agree=false", {}, **again)
    assert api.put(f"{suite}?agree=true", json={}, **again).status_code == 400


def test_red_team_runs_are_limited_across_processes_but_a_retry_is_not(server, twin, api, developer):
    path, _ = new_agent(api)
    body = {"only": [api.ok("GET", f"{path}/red-team/pack")["probes"][0]["id"]]}

    def start(number, key=api.key):
        with (server, twin)[number % 2].client(key=key) as client:
            headers = {"Idempotency-Key": str(number), "Prefer": "respond-async"}
            return client.post(f"{path}/red-team/run", json=body, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(start, range(13)))
    statuses = [answer.status_code for answer in answers]
    assert sorted(statuses) == [202] * 10 + [429] * 3
    assert 1 <= int(answers[statuses.index(429)].headers["Retry-After"]) <= 60
    assert start(statuses.index(202)).json() == answers[statuses.index(202)].json()
    assert start(0, developer.key).status_code == 202
    eventually(lambda: all(run["finished_at"] for run in api.ok("GET", f"{path}/runs")["data"]))


def held(model):
    """Makes the model wait until the event is set."""
    go = threading.Event()

    async def script(request):
        while not go.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return "Hello."

    model.script = script
    return go


def test_of_two_promotions_at_once_one_wins(api, model):
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))
    candidates = [new_version(api, path, prompt) for prompt in ("One.", "Two.")]
    go = held(model)
    with ThreadPoolExecutor(2) as pool:
        pending = pool.map(lambda each: api.post(f"{path}/versions/{each}/promote"), candidates)
        eventually(lambda: len(api.ok("GET", f"{path}/runs")["data"]) == 2)
        go.set()
        statuses = [answer.status_code for answer in pending]
    assert sorted(statuses) == [200, 409]
    assert api.ok("GET", path)["live_version_id"] == candidates[statuses.index(200)]


def test_a_run_can_be_started_watched_and_read(api, model):
    path, live = new_agent(api)
    api.ok("PUT", f"{path}/suite", {"tests": [case(f"t{n}", contains=["hello"]) for n in range(3)]})
    go = held(model)
    started = api.post(f"{path}/regression-tests/run-all", headers={"Prefer": "respond-async"})
    run = f"/runs/{started.json()['run_id']}"
    assert (started.status_code, started.headers["Location"]) == (202, f"/api/v1{run}")
    waiting = api.ok("GET", run, params={"wait": 0.1})
    assert (waiting["status"] in ("queued", "running"), waiting["result"]) == (True, None)
    go.set()
    done = api.ok("GET", run, params={"wait": 60})
    assert done["status"] == "done"
    assert done["progress"] == {
        "planned": 3,
        "done": 3,
        "failed": done["result"]["summary"]["failed"],
        "errored": 0,
        "phase": None,
    }

    ids = [each["conversation_id"] for each in done["result"]["results"]]
    said = api.ok("GET", f"{run}/transcripts/{ids[1]}")["messages"]
    assert [message["content"] for message in said] == ["t1", "Hello."]
    assert {each["id"] for each in api.ok("GET", f"{run}/transcripts", params={"id": ids[:2]})["data"]} == {*ids[:2]}
    assert [each["id"] for each in api.ok("GET", f"{run}/transcripts", params={"offset": 1})["data"]] == ids[1:]
    outcomes = api.ok("GET", f"{run}/outcomes", params={"limit": 2})
    assert (outcomes["data"][0]["job"], outcomes["next_offset"]) == (["candidate", "test:t0", 0], 2)
    assert api.ok("GET", f"{run}/versions") == {"agent_name": "support", "versions": {"candidate": AGENT}}
    assert api.ok("GET", f"{path}/runs", params={"kind": "test"})["data"][0]["candidate_version_id"] == live
    assert api.ok("POST", f"{run}/cancel")["status"] == "done"


def test_a_cancelled_promotion_switches_nothing(api, model):
    path, live = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))
    go = held(model)
    promote = f"{path}/versions/{new_version(api, path, 'Be brief.')}/promote"
    run_id = api.ok("POST", promote, {"override_reason": "urgent"}, headers={"Prefer": "respond-async"})["run_id"]
    eventually(lambda: model.requests)
    api.ok("POST", f"/runs/{run_id}/cancel")
    assert api.ok("GET", f"/runs/{run_id}", params={"wait": 60})["status"] == "cancelled"
    go.set()
    assert api.ok("GET", path)["live_version_id"] == live
    assert api.ok("GET", f"/runs/{run_id}")["result"]["error"]["status"] == 409
    assert "promote_cancelled" in [entry["action"] for entry in api.ok("GET", f"{path}/audit")["data"]]


def test_a_named_version_beats_a_pin_which_beats_the_live_version(api, model):
    model.script = lambda request: request.system
    path, _ = new_agent(api, system_prompt="live")
    pinned, named = new_version(api, path, "pinned"), new_version(api, path, "named")
    api.ok("POST", f"{path}/regression-tests", case("a", excludes=["x"]) | {"pinned_version_id": pinned})
    api.ok("POST", f"{path}/regression-tests", case("b", excludes=["x"]))

    def replies(**body):
        return [each["actual"] for each in api.ok("POST", f"{path}/regression-tests/run-all", body)["results"]]

    assert replies() == ["pinned", "live"]
    assert [each["last_status"] for each in api.ok("GET", f"{path}/regression-tests")["data"]] == ["pass", "pass"]
    assert replies(agent_version_id=named) == replies(candidate_version_id=named) == ["named", "named"]


def test_a_run_that_cannot_be_carried_out_says_why(api, model):
    path, live = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains=["hello"]))
    candidate = new_version(api, path, "Be brief.")
    model.script = lambda request: Reply(status=401, error={"message": "Incorrect API key"})
    failed = api.post(f"{path}/versions/{candidate}/promote")
    assert (failed.status_code, failed.json()["error"]["code"]) == (400, "run_failed")
    assert "OPENAI_API_KEY" in failed.text
    assert api.ok("GET", path)["live_version_id"] == live

    api.ok(
        "POST", f"{path}/versions/{candidate}/promote", {"override_reason": "x"}, headers={"Prefer": "respond-async"}
    )
    eventually(lambda: api.ok("GET", path)["live_version_id"] == candidate)
