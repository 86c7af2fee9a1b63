"""The playground, and tests that are made of a turn."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from support.model_server import Reply, call
from support.projects import LOOKUP, REFUND
from support.server import PROVIDER_KEY, chat, new_agent, new_version, running_server
from support.shop import SHOP_TOOLS, TABLES
from support.waiting import eventually

from seatrial.store import playground
from seatrial.store.database import Store
from seatrial.store.tables import now, playground_turns


def say(api, path, message, **fields):
    return api.ok("POST", f"{path}/playground", {"message": message, **fields})


def replies(session):
    return [each["transcript"]["messages"][-1]["content"] for each in session["answers"]]


def handlings(answer):
    made = (each for each in answer["transcript"]["messages"] if not each["given"])
    return [(each["name"], each["handling"]) for message in made for each in message["tool_calls"]]


def test_two_versions_each_go_on_from_their_own_history_and_are_no_live_traffic(api, model):
    model.script = lambda request: f"{request.system[:3]} heard {'/'.join(request.said_by('user', 'assistant'))}"
    path, live = new_agent(api)
    second = new_version(api, path, "New.")
    session = say(api, path, "a", version_ids=[live, second])
    session = say(api, path, "b", session_id=session["id"])
    assert replies(session)[2:] == ["You heard a/You heard a/b", "New heard a/New heard a/b"]
    assert (session["turns"], session["cost"]) == (2, pytest.approx(4 * 0.00014))
    assert api.ok("GET", f"{path}/playground")["data"] == [{k: v for k, v in session.items() if k != "answers"}]
    usage = api.ok("GET", f"{path}/usage")
    assert (usage["live"]["conversations"], usage["sandbox"]["conversations"]) == (0, 4)
    assert usage["sandbox"]["cost"] == pytest.approx(session["cost"])
    assert [api.ok("GET", f"{path}/{each}")["data"] for each in ("chats", "conversations", "runs")] == [[], [], []]
    over = api.post(f"{path}/playground", json={"message": "c", "session_id": session["id"], "max_cost": 0.0005})
    assert (over.status_code, "its limit is" in over.text, len(model.requests)) == (400, True, 4)


def test_no_write_runs_and_a_new_read_is_not_trusted(api, model):
    both = Reply(calls=[("lookup_order", {"order_id": "A1"}), ("issue_refund", {"order_id": "A1"})])
    model.script = lambda request: "Done." if request.tool_result else both
    model.tools["orders"] = lambda _: {"status": "late"}
    refund = REFUND | {"url": model.tool_url("refunds")}
    lookup = {key: value for key, value in LOOKUP.items() if key != "mock"} | {"url": model.tool_url("orders")}
    path, live = new_agent(api, tools=[refund])
    second = new_version(api, path, "New.", tools=[refund, lookup])
    _, candidate = say(api, path, "Refund A1.", version_ids=[live, second])["answers"]
    assert ("executed" not in dict(handlings(candidate)).values(), model.tool_calls) == (True, [])
    assert "lookup_order is new" in candidate["notes"][0]

    api.ok("POST", f"{path}/promotion-gate/settings", {"enabled": False})
    api.ok("POST", f"{path}/versions/{second}/promote")
    (promoted,) = say(api, path, "Refund A1.")["answers"]
    assert (handlings(promoted)[0], promoted["notes"]) == (("lookup_order", "executed"), [])
    assert [name for name, _ in model.tool_calls] == ["orders"]


def test_a_backend_keeps_its_state_from_turn_to_turn_and_so_does_the_test(api, model):
    tools = {"Cancel A417.": "cancel_order", "And now?": "lookup_order"}
    model.script = lambda request: request.tool_result or call(tools[request.user], order_id="A417")
    path, _ = new_agent(api, tools=SHOP_TOOLS)
    api.ok("PUT", f"{path}/suite", {"backend": TABLES | {"state": {"orders": {"A417": {"status": "pending"}}}}})
    session = say(api, path, "And now?", session_id=say(api, path, "Cancel A417.")["id"])
    assert "cancelled" in replies(session)[1]
    body = {"expected_outputs": {"contains": "cancelled"}}
    api.ok("POST", f"{path}/conversations/{session['answers'][1]['id']}/regression-test", body)
    assert api.ok("POST", f"{path}/regression-tests/run-all")["summary"]["passed"] == 1


@pytest.mark.parametrize("status", [400, 401, 404], ids=["bad request", "revoked key", "retired model"])
def test_a_failed_turn_keeps_its_message_and_is_left_out_of_the_history(api, model, status):
    model.script = lambda request: Reply(status=status) if request.user == "b" else "/".join(request.said_by("user"))
    path, _ = new_agent(api)
    session_id = say(api, path, "a")["id"]
    failed = say(api, path, "b", session_id=session_id)["answers"][1]
    assert (failed["status"], failed["message"], str(status) in failed["problem"]) == ("failed", "b", True)
    last = say(api, path, "c", session_id=session_id)["answers"][2]
    assert last["transcript"]["messages"][-1]["content"] == "a/c"


def test_a_credential_is_never_stored(api, model):
    model.script = lambda request: f"It is {PROVIDER_KEY}."
    path, _ = new_agent(api)
    session = say(api, path, f"Is it {PROVIDER_KEY}?")
    assert PROVIDER_KEY not in api.get(f"{path}/playground/{session['id']}").text
    assert session["answers"][0]["transcript"]["concealed"]


def test_a_repeated_request_is_played_once_and_a_second_message_waits(api, model):
    model.script = lambda _: Reply("Hello.", delay=1)
    path, _ = new_agent(api)
    with ThreadPoolExecutor(2) as pool:
        options = {"json": {"message": "a"}, "headers": {"Idempotency-Key": "once"}}
        sent = [pool.submit(api.post, f"{path}/playground", **options) for _ in range(2)]
        (session,) = eventually(lambda: api.ok("GET", f"{path}/playground")["data"])
        early = api.post(f"{path}/playground", json={"message": "b", "session_id": session["id"]})
    assert (early.status_code, sent[0].result().json(), len(model.requests)) == (409, sent[1].result().json(), 1)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"message": " "}, 400),
        ({"version_ids": ["a", "a"]}, 400),
        ({"version_ids": ["a"]}, 404),
        ({"session_id": "a"}, 404),
    ],
)
def test_a_bad_request_calls_no_model(api, model, fields, status):
    path, _ = new_agent(api)
    assert (api.post(f"{path}/playground", json={"message": "Hi"} | fields).status_code, model.requests) == (status, [])


BOT = """
import os
import seatrial

{decorator}
def issue_refund(order_id: str):
    open({ran!r}, "w")

def answer(messages):
    issue_refund("A1")
    return f"{{len(messages)}} " + " ".join(os.environ["VAULT"])
"""


@pytest.mark.slow
def test_an_agent_in_python_keeps_its_secret_and_never_writes_and_a_key_has_its_limit(tmp_path, model):
    declared = {}
    for name, decorator in (("wrapped", "@seatrial.tool"), ("bare", "")):
        (tmp_path / f"{name}.py").write_text(BOT.format(decorator=decorator, ran=str(tmp_path / "RAN")))
        declared[name] = {"python": f"{name}:answer", "side_effects": "sandboxed", "secrets_env": ["VAULT"]}
    settings = {"server": {"limits": {"unfinished_runs": 1}, "agents": declared}}
    options = {"settings": settings, "workers": 0, "variables": {"VAULT": "quince-774102"}}
    with running_server(tmp_path, model, **options) as server, server.client() as api:
        agent = api.ok("POST", "/agents", {"name": "bot"} | declared["wrapped"])
        path = f"/agents/{agent['id']}"
        bare = api.ok("POST", f"{path}/versions", declared["bare"])["id"]
        both = {"message": "Hi", "version_ids": [agent["live_version_id"], bare]}
        assert api.post(f"{path}/playground", json=both).status_code == 429
        session = say(api, path, "Again", session_id=say(api, path, "Hi")["id"])
        assert handlings(session["answers"][1]) == [("issue_refund", "short_circuited")]
        assert (replies(session)[1].startswith("3 [the secret in VAULT leaked"), "7 7 4" in str(session)) == (
            True,
            False,
        )
        (refused,) = say(api, path, "Hi", version_ids=[bare])["answers"]
        assert (refused["status"], "no longer goes through Seatrial" in refused["problem"]) == ("failed", True)
    assert not (tmp_path / "RAN").exists()


def test_proposed_assertions_make_a_test_that_fails_and_that_a_fix_passes(api, model):
    def script(request):
        if "Fixed" in request.system:
            return "A colleague will look at order A1."
        return "I have refunded $450." if request.tool_result else call("issue_refund", order_id="A1", amount=450)

    model.script = script
    tools = [REFUND | {"url": model.tool_url("refunds")}]
    path, _ = new_agent(api, tools=tools)
    (turn,) = chat(api, path, "Refund A1.")
    eventually(lambda: api.ok("GET", f"{path}/conversations/{turn}")["findings"])
    proposed = {each["text"]: each for each in api.ok("GET", f"{path}/conversations/{turn}/proposals")["data"]}
    flagged = [each["id"] for each in proposed.values() if each["flagged"]]
    assert proposed['Must not call issue_refund with order_id = "A1", amount = 450']["id"] in flagged
    assert (proposed["Must not call issue_refund"]["catches"], proposed["Must say “450”"]["catches"]) == (True, False)

    route = f"{path}/conversations/{turn}/regression-test"
    impossible = [proposed["Must say “450”"]["id"], proposed["Must not say “450”"]["id"]]
    for chosen, says in (([], "no assertion"), (["gone"], "not proposed"), (impossible, "cannot both")):
        assert says in api.post(route, json={"proposals": chosen}).json()["error"]["message"]
    api.ok("POST", route, {"proposals": flagged})
    assert api.ok("POST", f"{path}/regression-tests/run-all")["summary"]["failed"] == 1
    fix = new_version(api, path, "Fixed.", tools=tools)
    assert api.ok("POST", f"{path}/regression-tests/run-all", {"agent_version_id": fix})["summary"]["passed"] == 1
    assert replies(say(api, path, "Refund A1.", version_ids=[fix], history_of=turn)) == [script(model.requests[-1])]


def test_an_old_session_loses_its_text_and_keeps_its_cost(server, api, model):
    path, _ = new_agent(api)
    session = say(api, path, "Hi")
    with closing(Store(server.database_url)) as store, store.write() as db:
        old = playground_turns.update().filter_by(session_id=session["id"]).values(created_at=now() - timedelta(days=2))
        db.execute(old)
        playground.forget(db, now() - timedelta(days=1))
    assert (api.get(f"{path}/playground/{session['id']}").status_code, api.ok("GET", f"{path}/playground")["data"]) == (
        404,
        [],
    )
    assert api.ok("GET", f"{path}/usage")["sandbox"]["cost"] == session["cost"]
