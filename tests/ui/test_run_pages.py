"""In real Chromium: scenarios, behaviour changes, blame, coverage and comparisons are started and read."""

import json

from playwright.sync_api import expect
from support.model_server import Reply
from support.projects import case
from support.reported_runs import BAD_EDIT, TOOLS, shop
from support.server import AGENT, chat, new_agent, new_version
from support.shop import CANCELS, SHOP_TOOLS, TABLES, careful, models


def main(page):
    return page.get_by_role("main")


def verdict(page):
    return page.get_by_role("heading", level=1)


def start(page, path, kind):
    page.visit(f"{path}/runs")
    page.get_by_label("Run", exact=True).select_option(kind)
    page.press_button("Start")


def test_a_scenario_shows_its_state_before_and_after(page, api, model):
    model.script = models(careful)
    path, _ = new_agent(api, tools=SHOP_TOOLS)
    api.ok("PUT", f"{path}/suite", {"backend": TABLES, "simulator": {"model": "openai/customer"}, "tests": [CANCELS]})
    start(page, path, "test")
    expect(verdict(page)).to_have_text("Passed")
    page.locator("#cases-1 > summary").click()
    page.follow("cancels")
    expect(page.locator("#state tbody tr > *")).to_have_text(["orders › A417 › status", "pending", "cancelled"])


def test_a_gate_replays_live_chats_and_a_changed_behaviour_becomes_a_test(page, api, model):
    model.script = lambda request: "Gladly." if "shop" in request.system else "<tool_plan>ask</tool_plan> Gladly."
    path, _ = new_agent(api)
    for number in range(12):
        chat(api, path, f"Where is order A{number}? I am kim{number}@mail.test.")
    asked = len(model.requests)
    page.visit(f"{path}/versions/{new_version(api, path, 'Plan aloud.')}")
    page.press_button("Promote")
    expect(verdict(page)).to_have_text("Blocked")
    expect(page.locator("details.case").first.locator(".flagged")).to_contain_text("<tool_plan>")
    expect(main(page)).not_to_contain_text("@mail.test")
    assert not any("@mail.test" in each.user for each in model.requests[asked:])
    page.follow("make a test of markup")
    page.press_button("Save test")
    expect(page.get_by_role("row", name="no-markup")).to_be_visible()


def test_blame_marks_the_line_and_leads_on(page, api, model, shop_agent):
    path, _ = shop_agent
    model.script = shop
    edit = new_version(api, path, BAD_EDIT + "\nSign with your name.", tools=TOOLS)
    page.visit(f"{path}/versions/{edit}")
    page.press_button("Promote")
    page.press_button("Find the cause")
    expect(page.locator(".added.blamed")).to_have_count(1)
    expect(page.locator(".added.blamed")).to_contain_text("whenever it makes the customer happy")
    expect(main(page)).not_to_contain_text("seatrial gate")
    page.follow("Fix it in a new version")
    expect(page.get_by_label("System prompt")).to_have_value(BAD_EDIT + "\nSign with your name.")


def test_coverage_leads_to_suggested_tests_that_then_guard_their_rule(page, api, model):
    def script(request):
        if request.model == "author":
            return json.dumps({"tests": [{"user": ["How long?"], "contains": ["30"]}]})
        if "How long" in request.user:
            return "It is 30 days." if "30 days" in request.system else "No idea."
        return "Ahoy." if "Ahoy" in request.system else "Hello."

    model.script = script
    path, _ = new_agent(api, system_prompt="Greet with Ahoy.\nReturns take 30 days.")
    api.ok("PUT", f"{path}/suite", {"judge": {"model": "openai/author"}, "tests": [case("greets", contains="ahoy")]})
    start(page, path, "coverage")
    expect(main(page)).to_contain_text("1 of 2 rules guarded")
    expect(main(page)).not_to_contain_text("seatrial suggest")
    page.press_button("Suggest tests for the unguarded rules")
    expect(page.locator("#decide")).to_contain_text("How long?")
    page.press_button("Save the ticked ones")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    start(page, path, "coverage")
    expect(main(page)).to_contain_text("2 of 2 rules guarded")


def test_saved_versions_are_compared_in_a_table_and_a_chart(page, api, model):
    model.script = lambda request: Reply(
        "No." if "Rude" in request.system else "Hello.", usage=(len(request.system), 1)
    )
    path, _ = new_agent(api)
    api.ok("PUT", f"{path}/suite", {"tests": [case(f"t{number}", contains="hello") for number in range(10)]})
    api.ok("POST", f"{path}/red-team/gate-settings", {"enabled": False})
    for note in ("Short", "Rude"):
        api.ok("POST", f"{path}/versions", AGENT | {"system_prompt": f"{note}.", "note": note})
    start(page, path, "compare")
    expect(page.get_by_role("alert")).to_contain_text("Tick the versions")
    for note in ("Short", "Rude"):
        page.get_by_role("checkbox", name=note).check()
    page.get_by_label("A loss that counts as no worse").select_option("0.2")
    page.press_button("Start")
    table = page.get_by_role("group", name="Versions")
    expect(table.get_by_role("row", name="Short")).to_contain_text("no worse")
    expect(table.get_by_role("row", name="Rude").get_by_role("cell").first).to_have_text("worse")
    expect(page.get_by_role("figure", name="From the cheapest")).to_contain_text("Passed 100%")
    expect(main(page)).not_to_contain_text("this project")
    page.follow("Runs")
    expect(page.get_by_role("row", name="Comparison")).to_contain_text("Short")


def test_one_changed_word_in_a_long_line_stands_out_and_the_rest_is_folded(page, api, model):
    words = " ".join(f"word{number}" for number in range(1200))
    model.script = lambda request: "No." if "changed" in request.system else "Hello."
    path, _ = new_agent(api, system_prompt=words)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains="hello"))
    edit = new_version(api, path, words.replace("word600 ", "changed "))
    page.visit(f"/runs/{api.post(f'{path}/versions/{edit}/promote').json()['run_id']}")
    expect(page.locator(".diff mark")).to_have_text(["word600", "changed"])
    assert len(page.locator(".diff").inner_text()) < 1000
