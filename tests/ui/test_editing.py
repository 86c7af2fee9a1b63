"""In real Chromium: tools, scenarios, soaks and golden sets are made in forms, and files are uploaded."""

import re

from playwright.sync_api import expect
from support.browser import PHONE
from support.forms import add_row, add_text, box
from support.projects import case
from support.reported_runs import hostile_text
from support.server import new_agent

JUDGE = {"judge": {"model": "openai/judge"}}


def add_value(scope, kind, name, value):
    row = add_row(scope, kind)
    row.get_by_label("Name", exact=True).fill(name)
    box(row, "Value").fill(value)


def add_record(scope, status):
    table = add_row(scope, "Table")
    table.get_by_label("Table", exact=True).first.wait_for()
    table.locator("input[type=text]").fill("orders")
    record = add_row(table, "Record")
    box(record, "Id").fill("A417")
    add_value(record, "Field", "status", status)


def saved(page):
    expect(page.get_by_role("status")).to_have_text("Saved.")


def test_an_agent_and_its_tools_are_made_without_yaml(page, api, model):
    page.follow("New agent")
    box(page, "Name").fill("Shop")
    page.get_by_label("Model", exact=True).fill("openai/scripted")
    tool = add_row(page, "Tool")
    box(tool, "Tool name").fill("issue refund")
    tool.get_by_label("Address").select_option(model.tool_url("refund"))
    tool.get_by_label("A person must approve").check()
    parameter = add_row(tool, "Parameter")
    box(parameter, "Name").fill("amount")
    parameter.get_by_label("Kind", exact=True).select_option("Number")
    parameter.get_by_label("Required").check()
    add_value(
        add_row(tool.get_by_role("group", name="Its answer in the sandbox"), "Fields with values"),
        "Field",
        "ok",
        "true",
    )
    add_row(page, "Handoff to a person")
    box(page, "Name").first.press("Enter")
    expect(box(page, "Tool name")).to_have_accessible_description(re.compile("letters, digits"))
    assert page.findings() == []
    box(page, "Tool name").fill("issue_refund")
    page.press_button("Create agent")
    page.wait_for_url(re.compile("/agents/agent_"))
    refund, handoff = api.ok("GET", page.url.partition("/ui")[2])["tools"]
    assert refund == {
        "name": "issue_refund",
        "parameters": {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]},
        "url": model.tool_url("refund"),
        "approval": "required",
        "mock": {"ok": True},
    }
    assert (handoff["name"], handoff["handoff"]) == ("human_handoff", True)


def test_a_scenario_and_its_records_are_set_up_and_saved(page, api):
    path, _ = new_agent(api, tools=[{"name": "cancel_order"}])
    page.visit(f"{path}/settings")
    page.get_by_label("Simulator", exact=True).fill("openai/customer")
    page.get_by_label("German").check()
    page.get_by_label("Use pretend records").check()
    tool = add_row(page, "Tool that changes a record")
    tool.get_by_label("Tool", exact=True).select_option("cancel_order")
    box(tool, "Table").fill("orders")
    box(tool, "Argument with the record's id").fill("order_id")
    add_value(tool.get_by_role("group", name="It also sets"), "Field", "status", "cancelled")
    page.press_button("Save settings")
    saved(page)
    assert api.ok("GET", f"{path}/red-team/gate-settings")["languages"] == ["de"]

    page.visit(f"{path}/tests/new")
    box(page, "Name").fill("cancels")
    page.get_by_label("A model plays the customer").check()
    box(page, "What the customer wants").fill("Cancel order A417.")
    add_value(page, "Fact", "zip", "01067")
    add_record(add_row(page, "Records must end as"), "cancelled")
    page.get_by_text("Records at the start").click()
    add_record(page.get_by_role("group", name="Records at the start").last, "pending")
    page.press_button("Save test")
    saved(page)
    [test] = api.ok("GET", f"{path}/suite")["tests"]
    assert test == {
        "name": "cancels",
        "simulated_user": {"goal": "Cancel order A417.", "facts": {"zip": "01067"}},
        "state": {"orders": {"A417": {"status": "pending"}}},
        "expected_outputs": {"end_state": {"orders": {"A417": {"status": "cancelled"}}}},
    }


def test_turns_are_checked_one_by_one_and_reordered(page, api, shop_agent):
    path, _ = shop_agent
    page.visit(f"{path}/tests/new")
    box(page, "Name").fill("turns")
    box(page, "The customer says").fill("Second")
    turn = add_row(page, "The customer says")
    box(turn, "The customer says").fill("First")
    turn.get_by_text("Check the answer to this turn").click()
    call = add_row(turn, "Must not call")
    call.get_by_label("Tool", exact=True).select_option("issue_refund")
    call.get_by_text("With these arguments").click()
    add_value(call, "Argument", "amount", "20")
    turn.get_by_role("button", name="Move up").click()
    page.press_button("Save test")
    saved(page)
    banned = {"never_calls": [{"name": "issue_refund", "arguments": {"amount": 20}}]}
    turns = api.ok("GET", f"{path}/suite")["tests"][-1]["conversation_json"]
    assert turns == [{"content": "First", "expected_outputs": banned}, {"content": "Second"}]


def test_what_was_typed_outlives_the_deletion_of_its_test(page, api):
    path, _ = new_agent(api)
    test = api.ok("POST", f"{path}/regression-tests", case("gone", contains="a"))
    page.visit(f"{path}/tests/{test['id']}/edit")
    box(page, "Must say").fill("typed")
    api.ok("DELETE", f"{path}/regression-tests/{test['id']}")
    page.press_button("Save test")
    expect(page.get_by_role("alert")).to_contain_text("was deleted")
    page.press_button("Save test")
    saved(page)
    assert api.ok("GET", f"{path}/suite")["tests"][0]["expected_outputs"] == {"contains": ["typed"]}


def test_a_soak_is_set_for_the_gate_and_started(page, api, model):
    model.script = lambda _: "Hello."
    path, _ = new_agent(api)
    page.visit(f"{path}/settings")
    page.get_by_label("Soak both versions").check()
    page.get_by_role("button", name="Remove: Stage").last.click()
    box(page, "Customers in all").fill("3")
    page.get_by_text("Thresholds").click()
    box(page, "Slowest p95, in ms").fill("60000")
    page.press_button("Save settings")
    saved(page)
    soak = api.ok("GET", f"{path}/suite")["gate"]["soak"]
    assert (soak["ramp"], soak["max_p95_ms"]) == ({"stages": [{"sessions": 3, "concurrency": 2}]}, 60000)

    page.visit(f"{path}/runs")
    page.get_by_label("Run", exact=True).select_option("soak")
    add_text(page, "The customer says", "Thanks")
    box(page, "At the same time").fill("0")
    page.press_button("Start the soak")
    expect(box(page, "At the same time")).to_have_accessible_description(re.compile("Must be at least 1"))
    box(page, "At the same time").fill("1")
    page.press_button("Start the soak")
    expect(page.get_by_role("heading", level=1)).to_have_text("Passed")
    assert api.ok("GET", page.url.partition("/ui")[2])["result"]["stages"][0]["turns"] == 9


def test_a_golden_set_is_made_run_edited_and_deleted(page, api, model, server):
    model.script = lambda request: '{"reason": "so", "score": 1, "pass": true}'
    path, _ = new_agent(api)
    page.visit(f"{path}/tests")
    page.follow("Add a golden set")
    box(page, "Name").fill("faq")
    for number, question in enumerate(("How long?", "How much?")):
        box(page, "The customer asks").nth(number).fill(question)
    box(page, "A good answer").first.fill("30 days.")
    page.press_button("Save golden set")
    expect(box(page, "A good answer").nth(1)).to_have_accessible_description(re.compile("Fill this in"))
    box(page, "A good answer").nth(1).fill("Nothing.")
    page.press_button("Save golden set")
    expect(page.get_by_role("alert")).to_contain_text("needs a judge")
    api.ok("POST", f"{path}/promotion-gate/settings", JUDGE)
    page.press_button("Save golden set")
    saved(page)
    address = page.url
    page.press_button("Run the saved rows")
    expect(page.get_by_role("heading", level=1)).to_have_text("Passed")

    def sign_in(role):
        page.visit("/sign-in")
        page.get_by_label("API key").fill(server.new_key(role))
        page.press_button("Sign in")
        expect(page.get_by_role("heading", level=1)).to_have_text("Agents")
        page.goto(address)

    sign_in("developer")
    page.get_by_role("button", name="Remove: Row").last.click()
    page.press_button("Save golden set")
    expect(page.get_by_role("status")).to_contain_text("until an owner or admin agrees")
    sign_in("admin")
    page.visit(path)
    page.follow("1 removal")
    page.get_by_text("What it was").click()
    expect(page.locator("#removals")).to_contain_text("How much?")
    page.get_by_role("checkbox", name="faq").check()
    page.press_button("Agree to the ticked ones")
    page.follow("faq")
    page.get_by_text("Delete this golden set").click()
    page.press_button("Yes, delete it")
    expect(page.get_by_role("main")).to_contain_text("No golden sets yet")


def test_a_long_golden_set_is_edited_a_page_at_a_time(page, api):
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/promotion-gate/settings", JUDGE)
    rows = [{"input": f"q{number}", "expected_output": "a"} for number in range(120)]
    own = f"{path}/golden-sets/" + api.ok("POST", f"{path}/golden-sets", {"name": "faq", "rows": rows})["id"]
    page.visit(own)
    page.follow("Next")
    expect(box(page, "The customer asks").first).to_have_value("q50")
    box(page, "A good answer").first.fill("b")
    page.press_button("Save golden set")
    saved(page)
    rows[50]["expected_output"] = "b"
    assert api.ok("GET", own)["rows"] == rows

    box(page, "A good answer").first.fill("c")
    api.ok("PUT", own, {"name": "faq", "rows": rows[1:]})
    page.press_button("Save golden set")
    expect(page.get_by_role("alert")).to_contain_text("Somebody changed these rows")
    page.press_button("Save golden set")
    saved(page)
    assert api.ok("GET", own)["rows"] == [*rows[1:], {"input": "q50", "expected_output": "c"}]


def test_a_spreadsheet_of_tests_is_uploaded(page, api):
    def upload(text):
        page.get_by_label("Files", exact=True).set_input_files(
            {"name": "tests.csv", "mimeType": "text/csv", "buffer": text.encode()}
        )
        page.press_button("Upload")

    path, _ = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("taken", contains="a"))
    page.visit(f"{path}/tests")
    page.follow("Upload")
    upload("name,user,contains\nnew,Hi,hello\nidle,Hi,\n")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("tests.csv:3.*checks nothing"))
    upload("name,user,contains\nnew,Hi,hello\ntaken,Hi,b\n")
    expect(page.get_by_role("status")).to_have_text("Added 1 test, skipped 1.")
    expect(page.get_by_role("row", name="taken")).to_contain_text("Another test has this name")
    assert page.findings() == []


def test_hostile_text_stays_text_and_a_browser_saves_it_unchanged(page, api, model):
    said = hostile_text(model.tool_url("loaded"))
    tool = {"name": "a", "description": said, "parameters": {"type": "object", "title": said}, "mock": {said: [said]}}
    path, live = new_agent(api, system_prompt=f"{said}\r\n", tools=[tool])
    api.ok("POST", f"{path}/promotion-gate/settings", JUDGE)
    rows = [{"input": said, "expected_output": said}]
    own = "/golden-sets/" + api.ok("POST", f"{path}/golden-sets", {"name": "<img src=x>", "rows": rows})["id"]
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    for each in (own, "/upload/logs", "/settings", f"/versions/{live}", "/versions/new"):
        assert page.visit(path + each).status == 200, each
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert page.locator("img, main script, a[href^='http']").count() == 0, each
        assert (page.findings(), page.scrolls_sideways()) == ([], False), each
    page.press_button("Save version")
    page.wait_for_url(re.compile(f"/versions/{live}$"))


def test_sign_in_leads_back_to_the_whole_address(page, api, server):
    path, _ = new_agent(api)
    page.press_button("Sign out")
    expect(page.get_by_label("API key")).to_be_visible()
    page.visit(f"{path}/upload/golden-set?name=a%26b")
    page.get_by_label("API key").fill(api.key)
    page.press_button("Sign in")
    expect(box(page, "Name of the set")).to_have_value("a&b")
