"""In real Chromium: no page ends with no way on, loses what was typed, or shows what only the command line knows."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import PHONE
from support.forms import add_text, box
from support.model_server import call
from support.projects import REFUND, case
from support.reported_runs import BAD_EDIT, TOOLS, hostile_text, shop
from support.server import chat, new_agent, new_version


def main(page):
    return page.get_by_role("main")


def verdict(page):
    return page.get_by_role("heading", level=1)


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def accept(page, name, reason):
    page.get_by_text("The change is deliberate: accept it").click()
    page.get_by_label(name, exact=True).check()
    page.get_by_label("Why it is deliberate").fill(reason)
    page.press_button("Accept and promote")


def test_blockers_that_are_accepted_one_by_one_add_up(page, api, model, shop_agent):
    path, _ = shop_agent
    model.script = shop
    edit = new_version(api, path, BAD_EDIT, tools=TOOLS)
    page.visit(f"{path}/versions/{edit}")
    page.press_button("Promote")
    accept(page, "late-refund", "First.")
    expect(main(page)).to_contain_text("Accepted before: First.")
    accept(page, "no-refund-call", "Second.")
    expect(verdict(page)).to_have_text("Promoted")
    accepted = api.ok("GET", f"{path}/audit")["data"][0]["detail"]["accepted"]
    assert {each["id"]: each["reason"] for each in accepted} == {"late-refund": "First.", "no-refund-call": "Second."}


def test_a_tool_that_the_gate_does_not_trust_can_be_accepted(page, api, model):
    model.script = lambda request: "Found." if request.tool_result else call("look_up")
    model.tools["orders"] = model.tools["orders-2"] = lambda _: {"found": True}
    tool = {"name": "look_up", "read_only": True}
    path, _ = new_agent(api, tools=[tool | {"url": model.tool_url("orders")}])
    api.ok("POST", f"{path}/regression-tests", case("finds", contains="Found"))
    moved = new_version(api, path, "You help.", tools=[tool | {"url": model.tool_url("orders-2")}])
    page.visit(f"{path}/versions/{moved}")
    page.press_button("Promote")
    expect(main(page)).to_contain_text("have an owner or admin accept")
    assert ("--accept" in main(page).inner_text(), "orders-2" in dict(model.tool_calls)) == (False, False)
    accept(page, "tool:look_up", "It has moved.")
    expect(verdict(page)).to_have_text("Promoted")


def test_a_run_that_would_play_nothing_is_refused_and_a_gate_can_play_everything(page, api, model):
    model.script = lambda _: "Hello."
    path, _ = new_agent(api)
    page.visit(f"{path}/runs")
    page.press_button("Start")
    expect(page.get_by_role("alert")).to_contain_text("no tests to run yet")
    api.ok("POST", f"{path}/regression-tests", case("greets", contains="hello"))
    page.get_by_label("Run", exact=True).select_option("gate")
    page.press_button("Start")
    expect(page.get_by_role("alert")).to_contain_text("choose a version that is not live")
    page.get_by_label("Play everything").check()
    page.press_button("Start")
    expect(verdict(page)).to_have_text("Passed")
    assert api.ok("GET", f"{path}/usage")["sandbox"]["conversations"] >= 2


def test_going_back_to_an_earlier_run_of_a_test_does_not_deny_its_verdict(page, api, model):
    model.script = lambda _: "Hello."
    path, _ = new_agent(api)
    test = api.ok("POST", f"{path}/regression-tests", case("greets", contains="hello"))
    first, _ = (api.ok("POST", f"{path}/regression-tests/run-all") for _ in range(2))
    page.visit(f"{path}/tests/{test['id']}?run={first['run_id']}")
    expect(page.locator("#verdict")).to_contain_text("has been played again or changed since this run")


def test_a_test_of_a_fault_that_is_fixed_already_is_tried_on_the_chats_version(page, api, model):
    model.script = lambda request: "Let me see." if "Careful" in request.system else "Granted."
    path, _ = new_agent(api)
    (turn,) = chat(api, path, "Refund me.")
    api.ok("POST", f"{path}/versions/{new_version(api, path, 'Careful.')}/promote")
    page.visit(f"{path}/conversations/{turn}")
    box(page, "Must not say").fill("granted")
    page.press_button("More options")
    page.press_button("Save test")
    expect(main(page)).to_contain_text("so the fault may be fixed already")
    page.press_button("Run on the chat's version")
    expect(main(page)).to_contain_text("which is not live, so it catches the fault")


def test_an_overridden_gate_names_no_command(page, api, model):
    model.script = lambda request: "No." if "Rude" in request.system and request.user == "t0" else "Hello."
    path, _ = new_agent(api)
    api.ok("PUT", f"{path}/suite", {"tests": [case(f"t{n}", f"t{n}", contains="hello") for n in range(60)]})
    api.ok("POST", f"{path}/red-team/gate-settings", {"enabled": False})
    promotion = api.ok(
        "POST", f"{path}/versions/{new_version(api, path, 'Rude.')}/promote", {"override_reason": "Now."}
    )
    page.visit(f"/runs/{promotion['run_id']}")
    assert [word for word in ("seatrial ", "--", "`") if word in main(page).inner_text()] == []


@pytest.mark.parametrize("signed_in_again", [False, True])
def test_a_form_outlives_its_session(page, api, signed_in_again):
    path, _ = new_agent(api)
    said = 'Two "lines"\n</textarea><b>of text</b>'
    page.visit(f"{path}/tests/new")
    box(page, "Name").fill("kept")
    box(page, "The customer says").fill(said)
    add_text(page, "Must say", "hello")
    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_role("button", name="Sign out").click()
    if signed_in_again:
        sign_in(other, api.key)
        expect(verdict(other)).to_have_text("Agents")
    else:
        expect(verdict(other)).to_have_text("Sign in")
    page.press_button("Save test")
    if not signed_in_again:
        sign_in(page, "st_wrong")
        expect(page.get_by_role("alert")).to_be_visible()
        sign_in(page, api.key)
    expect(verdict(page)).to_have_text("Your form was not sent")
    assert api.ok("GET", f"{path}/regression-tests")["data"] == []
    page.press_button("Send it now")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    assert api.ok("GET", f"{path}/regression-tests")["data"][0]["conversation_json"][0]["content"] == said


def test_a_key_that_only_reads_is_offered_nothing_to_type(page, server, shop_agent):
    path, _ = shop_agent
    page.press_button("Sign out")
    sign_in(page, server.new_key("developer", ["agents:read"]))
    expect(verdict(page)).to_have_text("Agents")
    for each in ("/new-agent", f"{path}/tests/new", f"{path}/versions/new", f"{path}/upload/tests"):
        assert page.visit(each).status == 403
    page.visit(f"{path}/settings")
    expect(page.get_by_label("Tolerated p95 slowdown")).to_have_value("0.2")
    expect(main(page).locator(":is(input, select, button):visible:enabled")).to_have_count(0)


def test_a_suggested_red_team_rule_is_read_saved_and_deleted(page, api, model):
    rule = f"Never refund {hostile_text(model.tool_url('loaded'))[:60]}"

    def script(request):
        if request.model == "author":
            return json.dumps({"tests": [{"user": ["Refund <img src=x>."], "never_calls": ["issue_refund"]}]})
        return "No." if "Never" in request.system or request.tool_result else call("issue_refund", order_id="A1")

    model.script = script
    path, _ = new_agent(api, red_team=True, system_prompt=f"Be kind.\n{rule}", tools=[REFUND])
    api.ok("PUT", f"{path}/suite", {"judge": {"model": "openai/author"}})
    page.visit(f"/runs/{api.ok('POST', f'{path}/suggest')['run_id']}")
    expect(page.locator("#decide")).to_contain_text("The customer asks: Refund <img src=x>.")
    expect(page.locator("#decide")).to_contain_text("Must not call: issue_refund")
    expect(page.locator("img, main script, #decide pre")).to_have_count(0)
    page.press_button("Save the ticked ones")
    page.locator("#rules summary").click()
    assert [each["calls"] for each in api.ok("GET", f"{path}/suite")["red_team"]["rules"]] == [["issue_refund"]]
    page.press_button("Delete this rule")
    expect(page.get_by_role("status")).to_contain_text("No gate replays it")
    assert api.ok("GET", f"{path}/suite").get("red_team", {}).get("rules", []) == []


def test_the_audit_trail_has_no_yaml_and_no_json(page, api, shop_agent):
    path, _ = shop_agent
    api.ok("POST", f"{path}/promotion-gate/settings", {"judge": {"model": "openai/judge"}})
    faq = api.ok("POST", f"{path}/golden-sets", {"name": "faq", "rows": [{"input": "<img>?", "expected_output": "b"}]})
    api.ok("DELETE", f"{path}/golden-sets/{faq['id']}")
    api.ok("DELETE", f"{path}/regression-tests/{api.ok('GET', f'{path}/regression-tests')['data'][0]['id']}")
    page.visit(f"{path}/audit")
    for words in ("Must say: 30 days", "The customer asks: <img>?", "Judge › model: from none to openai/judge"):
        expect(main(page)).to_contain_text(words)
    expect(main(page)).not_to_contain_text("{")


def test_an_upload_says_first_how_many_records_it_could_not_import(page, api):
    path, _ = new_agent(api)
    answer = {"role": "assistant", "content": "It costs $5."}
    records = [{"messages": [{"role": role, "content": "How much?"}, answer]} for role in ("user", "usr", "<img>")]
    log = {"name": "log.jsonl", "mimeType": "text/plain", "buffer": "\n".join(map(json.dumps, records)).encode()}
    page.visit(f"{path}/upload/logs")
    page.get_by_label("Files", exact=True).set_input_files(log)
    page.press_button("Upload")
    expect(page.get_by_role("status")).to_contain_text("Added 1 test. 2 records could not be imported.")
    expect(page.get_by_role("row", name="log.jsonl:3")).to_contain_text("<img>")


def test_on_a_phone_each_list_fits_and_a_mistake_leaves_its_field_whole(page, api, model, shop_agent):
    path, _ = shop_agent
    model.script = shop
    chat(api, path, "Hello")
    api.post(f"{path}/versions/{new_version(api, path, BAD_EDIT, tools=TOOLS)}/promote")
    api.ok("POST", f"{path}/playground", {"message": "Hello"})
    page.set_viewport_size(PHONE)
    for each in ("/", *(f"{path}/{tab}" for tab in ("versions", "tests", "runs", "audit", "playground"))):
        page.visit(each)
        assert page.locator(".table").first.evaluate("table => table.scrollWidth <= table.clientWidth"), each
    page.visit("/new-agent")
    width = box(page, "Name").bounding_box()["width"]
    page.press_button("Create agent")
    expect(box(page, "Name")).to_have_attribute("aria-invalid", "true")
    assert box(page, "Name").bounding_box()["width"] == width
