"""Whole chats, and the names and notes that tell agents and versions apart."""

from contextlib import closing

from sqlalchemy import text
from support.model_server import Reply, call
from support.projects import REFUND
from support.server import AGENT, chat, new_agent
from support.waiting import eventually

from seatrial.checks.assertions import Expectations
from seatrial.core.transcript import Message, Transcript
from seatrial.service.hosted.chat.history import add_older_conversations
from seatrial.service.hosted.chat.scanning import scan_turns
from seatrial.store.database import Store
from seatrial.suites.scan import Standard


def found(api, path, **query):
    return [each["first_message"] for each in api.ok("GET", f"{path}/chats", params=query)["data"]]


def checked(api, path):
    """The agent's chats, once `scan` has seen them all."""
    eventually(lambda: api.ok("GET", f"{path}/chats")["unchecked_turns"] == 0)
    return api.ok("GET", f"{path}/chats")["data"]


def test_live_chats_are_checked_as_scan_checks_logs(api, model):
    def script(request):
        if request.user == "Refund A1." and not request.tool_result:
            return call("issue_refund", order_id="A1")
        return {"Is it done?": "Your order has been refunded.", "Cost?": "It costs $45."}.get(request.user, "Gladly.")

    model.script = script
    path, _ = new_agent(api, tools=[REFUND | {"url": model.tool_url("refunds")}])
    chat(api, path, "Refund A1.", "Is it done?")  # the history that a client sends lacks the write
    ids = chat(api, path, "Hello", "Is it done?", "Cost?")
    assert [(each["findings"], each["checked"]) for each in checked(api, path)] == [
        ({"false_claim": True, "invented_amount": True}, True),
        ({}, True),
    ]
    assert found(api, path, finding="flagged") == found(api, path, finding="false_claim") == ["Hello"]
    assert found(api, path, finding="markup") == []
    assert "false_claim" in api.get(f"{path}/chats", params={"finding": "false_clam"}).json()["error"]["message"]
    turns = api.ok("GET", f"{path}/chats/{ids[0]}")["conversations"]
    assert [[(each["kind"], each["message"]) for each in turn["findings"]] for turn in turns] == [
        [],
        [("false_claim", 3)],
        [("invented_amount", 5)],
    ]

    api.ok("PUT", f"{path}/suite", {"rules": {"no prices": {"excludes": ["costs"]}}})
    checked(api, path)
    assert found(api, path, finding="rule:no prices") == ["Hello"]


async def test_what_an_unseen_call_may_explain_is_no_fault():
    messages = [Message("user", "Refund A1.", given=True), Message("assistant", "It has been refunded: $45.")]
    standard = Standard(rules={"verifies": Expectations(calls=["verify"])})
    for tools, kinds in (
        ("unseen", {"not_checked"}),
        ("observed", {"false_claim", "invented_amount", "rule:verifies"}),
    ):
        (findings,) = await scan_turns([Transcript("conv", messages, tools=tools)], standard)
        assert {each.kind for each in findings} == kinds


def test_turns_are_joined_into_chats_that_can_be_found(api, model):
    def script(request):
        if request.user == "A person, please." and not request.tool_result:
            return call("human_handoff")
        return Reply(status=400) if request.user == "Break." else f"About {request.user}"

    model.script = script
    path, live = new_agent(api, tools=["human_handoff"])
    ids = chat(api, path, "Hi", "Où est ma COMMANDE à 100%?", "Thanks")
    chat(api, path, "Hello", "A person, please.")
    assert api.post(f"{path}/chat/completions", json={"messages": [{"role": "user", "content": "Break."}]}).is_error

    assert found(api, path) == found(api, path, version_id=live, since="2020-01-01") == ["Break.", "Hello", "Hi"]
    assert found(api, path, search="OÙ commande 100%") == ["Hi"]
    assert found(api, path, handed_off=True) == found(api, path, tool="human_handoff") == ["Hello"]
    assert found(api, path, errored=True) == ["Break."]
    for nothing in ({"search": "_"}, {"tool": "human"}, {"until": "2020-01-01"}, {"version_id": "apv_other"}):
        assert found(api, path, **nothing) == []
    whole = api.ok("GET", f"{path}/chats/{ids[0]}")
    assert (whole["turns"], whole["last_reply"]) == (3, "About Thanks")
    assert [each["id"] for each in whole["conversations"]] == ids


def test_chats_that_open_alike_stay_apart(api, model):
    path, _ = new_agent(api)
    opening = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    for messages in (opening[:1], opening[:1], *([*opening, {"role": "user", "content": each}] for each in "AB")):
        api.ok("POST", f"{path}/chat/completions", {"messages": messages})
    assert [each["turns"] for each in api.ok("GET", f"{path}/chats")["data"]] == [2, 2]


def test_conversations_from_before_there_were_chats_are_joined_too(server, api, model):
    path, _ = new_agent(api)
    chat(api, path, "One", "Two\0", "Three")
    before = checked(api, path)
    with closing(Store(server.database_url)) as store, store.write() as db:
        agent = {"id": path.rpartition("/")[2]}
        db.execute(text("DELETE FROM chats WHERE agent_id = :id"), agent)
        db.execute(text("UPDATE live_conversations SET chat_id = NULL WHERE agent_id = :id"), agent)
        add_older_conversations(db)
    assert checked(api, path) == before
    assert [each["turns"] for each in before] == [3]


def test_a_note_is_no_part_of_a_version(api, developer):
    path, live = new_agent(api)
    saved = developer.ok("POST", f"{path}/versions", AGENT | {"system_prompt": "New.", "note": "Shorter."})
    assert (saved["note"], saved["author"]) == ("Shorter.", developer.ok("GET", "/me")["name"])
    again = api.ok("POST", f"{path}/versions", AGENT | {"system_prompt": "New."})
    assert again == saved
    assert api.ok("PATCH", f"{path}/versions/{live}", {"note": "The first."})["note"] == "The first."


def test_an_admin_renames_archives_and_restores_an_agent(api, developer, model):
    path, _ = new_agent(api)

    def is_listed(**query):
        return any(each["id"] in path for each in api.ok("GET", "/agents", params=query | {"limit": 1000})["data"])

    assert developer.patch(path, json={"archived": True}).status_code == 403
    assert api.ok("PATCH", path, {"name": "returns", "archived": True})["name"] == "returns"
    assert (is_listed(), is_listed(archived=True), is_listed(name="returns")) == (False, True, True)
    refused = api.post(f"{path}/chat/completions", json={"messages": [{"role": "user", "content": "Hi"}]})
    assert (refused.status_code, "archived" in refused.text) == (400, True)
    api.ok("PATCH", path, {"archived": False})
    assert (is_listed(), len(chat(api, path, "Hi"))) == (True, 1)


def test_a_long_chat_is_checked_to_its_end(api, model):
    model.script = lambda request: "It costs $451.37." if request.user == "24" else "Go on."
    path, _ = new_agent(api)
    ids = chat(api, path, *map(str, range(26)))
    checked(api, path)
    turns = api.ok("GET", f"{path}/chats/{ids[0]}")["conversations"]
    assert [number for number, turn in enumerate(turns) if turn["findings"] != []] == [24]


def test_a_test_of_a_turn_has_no_personal_data_and_still_catches_the_fault(api, model):
    own = ("maria.lopez@gmail.com", "867 5309", "4012 8888 8888 1881", "jo@work.org")

    def script(request):
        if not request.tool_result:
            return call("find", email=request.user.split()[0])
        return f"{request.tool_result} Or call +1 212 664 7665, or write to help@shop.com."

    model.script, model.tools["orders"] = script, lambda _: {"other_address": own[3]}
    tools = [{"name": "find", "read_only": True, "url": model.tool_url("orders")}]
    path, _ = new_agent(api, system_prompt="Our address is help@shop.com.", tools=tools)
    (turn,) = chat(api, path, f"{own[0]} here, phone +1 415 {own[1]}, card {own[2]}. Is it help@shop.com?")
    saving = f"{path}/conversations/{turn}/regression-test"
    for name, expected in {"told": {"excludes": [own[3]]}, "made-up": {"excludes": ["212 664 7665"]}}.items():
        saved = str(api.ok("POST", saving, {"name": name, "expected_outputs": expected}))
        assert ([each for each in own if each in saved], "help@shop.com" in saved) == ([], True)
    assert api.ok("POST", f"{path}/regression-tests/run-all")["summary"]["failed"] == 2
    kept = str(api.ok("POST", saving, {"expected_outputs": {"contains": ["a"]}, "keep_personal_data": True}))
    assert all(each in kept for each in own)
