"""In real Chromium: no page says what is not so, loses what was typed, or ends with no way on."""

import re

import pytest
from playwright.sync_api import expect
from support.forms import add_row, add_text, box
from support.model_server import Reply
from support.projects import case
from support.reported_runs import BAD_EDIT, TOOLS, shop
from support.server import AGENT, chat, new_agent, new_version

ASYNC = {"Prefer": "respond-async"}


def main(page):
    return page.get_by_role("main")


def verdict(page):
    return page.get_by_role("heading", level=1)


def sign_in_as(page, server, role):
    page.visit("/sign-in")
    page.get_by_label("API key").fill(server.new_key(role))
    page.press_button("Sign in")
    expect(verdict(page)).to_have_text("Agents")


@pytest.fixture
def greeter(api, model):
    """The path of an agent with one test, its live version, and a second version."""
    model.script = lambda _: "Hello."
    path, live = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", case("greets", contains="hello"))
    return path, live, new_version(api, path, "Second.")


def test_a_typo_in_a_test_is_corrected_and_a_stale_form_is_caught(page, api, greeter):
    path, _, _ = greeter
    test = api.ok("POST", f"{path}/regression-tests", case("typo", "Helo", contains="30 dyas", matches="a+"))
    page.visit(f"{path}/tests/{test['id']}")
    page.follow("Edit")
    box(page, "The customer says").fill("Hello")
    box(page, "Must say").fill("30 days")
    api.ok("PUT", f"{path}/regression-tests/{test['id']}", case("typo", "Helo", contains="other"))
    page.press_button("Save test")
    expect(page.get_by_role("alert")).to_contain_text("Somebody changed this test")
    page.press_button("Save test")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    saved = api.ok("GET", f"{path}/regression-tests/{test['id']}")
    expected = saved["expected_outputs"]
    assert (saved["conversation_json"][0]["content"], expected["contains"]) == ("Hello", ["30 days"])
    assert expected["matches"] == ["a+"]


def test_a_test_that_could_not_work_is_refused_in_the_forms_words(page, api, shop_agent):
    path, _ = shop_agent
    page.visit(f"{path}/tests/new")
    box(page, "Name").fill("careful")
    box(page, "The customer says").fill("Refund me.")
    for phrase in ("sorry", "30 days"):
        add_text(page, "Must say", phrase)
    add_text(page, "Rubric for the judge", "Is polite.")
    tools = add_row(page, "Must not call").get_by_label("Tool", exact=True)
    expect(tools.locator("option")).to_have_text(["Choose…", *(tool["name"] for tool in TOOLS)])
    tools.select_option("issue_refund")
    page.press_button("Save test")
    expect(box(page, "Rubric for the judge")).to_have_accessible_description(re.compile("needs a judge.*Gate settings"))
    expect(main(page)).not_to_contain_text(re.compile("POST|expected_outputs|YAML"))
    assert page.findings() == []
    page.press_button("Remove: Rubric for the judge")
    page.press_button("Save test")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    expected = api.ok("GET", f"{path}/regression-tests")["data"][-1]["expected_outputs"]
    assert (expected["contains"], expected["never_calls"][0]["name"]) == (["sorry", "30 days"], "issue_refund")


def test_a_last_verdict_names_its_version(page, api, greeter):
    path, _, second = greeter
    api.ok("POST", f"{path}/regression-tests/run-all", {"agent_version_id": second})
    page.visit(f"{path}/tests")
    expect(page.get_by_role("row", name="greets")).to_contain_text(f"passed on {second[:12]} (not live)")


def test_a_developers_deletion_waits_for_an_admin(page, server, greeter):
    path, _, _ = greeter
    sign_in_as(page, server, "developer")
    page.visit(f"{path}/tests")
    page.follow("greets")
    page.get_by_text("Delete this test").click()
    page.press_button("Yes, delete it")
    expect(page.get_by_role("status")).to_contain_text("until an owner or admin agrees")
    sign_in_as(page, server, "admin")
    page.visit(f"{path}/tests")
    page.get_by_role("checkbox", name="greets").check()
    page.press_button("Agree to the ticked ones")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    expect(main(page)).not_to_contain_text("greets")


def test_a_chat_is_found_and_its_faulty_turn_becomes_a_test_that_fails(page, api, model):
    model.script = lambda request: "Within 90 days." if "return" in request.user else "Gladly."
    path, _ = new_agent(api)
    chat(api, path, "Good morning", "Can I return it?", "Thanks")
    chat(api, path, "Hello", "Bye")
    page.visit(f"{path}/conversations")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Words that were said").fill("90 DAYS")
    page.press_button("Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("Gladly.")
    page.follow("Good morning")
    expect(page.locator(".said")).to_have_count(6)
    whole = page.url
    for turn, says in ((3, "It already passes"), (2, "It fails on the live version")):
        page.goto(whole)
        page.follow(f"Make a test of turn {turn}")
        page.get_by_label("Name").fill(f"turn-{turn}")
        page.get_by_role("textbox", name="Must not say").fill("90 days")
        page.press_button("Save as test")
        expect(main(page)).to_contain_text(says)


def test_an_untouched_form_runs_pinned_tests_on_their_versions(page, api, model, greeter):
    path, _, second = greeter
    model.script = lambda request: f"Hello. {request.system}"
    api.ok("POST", f"{path}/regression-tests", case("pinned", contains="Second") | {"pinned_version_id": second})
    page.visit(f"{path}/runs")
    page.press_button("Start")
    expect(verdict(page)).to_have_text("Passed")
    expect(page.locator(".eyebrow")).to_contain_text("UTC")


def test_the_list_of_runs_updates_around_what_is_typed_and_focused(page, api, model, greeter):
    path, _, _ = greeter
    model.script = lambda _: Reply("Hello.", delay=600)
    run_id = api.post(f"{path}/regression-tests/run-all", headers=ASYNC).json()["run_id"]
    page.visit(f"{path}/runs")
    page.get_by_label("Run", exact=True).select_option("soak")
    box(page, "The customer says").first.fill("half a script")
    (link := page.get_by_role("link", name="Regression tests")).focus()
    api.ok("POST", f"/runs/{run_id}/cancel")
    expect(page.locator("tbody")).to_contain_text("cancelled")
    expect(box(page, "The customer says").first).to_have_value("half a script")
    expect(link).to_be_focused()


@pytest.mark.parametrize(
    ("start", "again", "audited"),
    [
        ("Only run the gate", "Run the gate again", "Run cancelled"),
        ("Promote", "Try to promote again", "Cancelled the"),
    ],
)
def test_a_cancelled_gate_offers_what_it_was(page, api, model, greeter, start, again, audited):
    path, live, second = greeter
    model.script = lambda _: Reply("Hello.", delay=600)
    page.visit(f"{path}/versions/{second}")
    page.press_button(start)
    expect(main(page)).to_contain_text("0 of")
    page.press_button("Cancel this run")
    expect(verdict(page)).to_have_text("Cancelled")
    model.script = lambda _: "Hello."
    page.press_button(again)
    expect(verdict(page)).to_have_text("Promoted" if start == "Promote" else "Passed")
    assert api.ok("GET", path)["live_version_id"] == (second if start == "Promote" else live)
    page.follow("Audit trail")
    expect(main(page)).to_contain_text(audited)
    expect(main(page)).not_to_contain_text("Refused")


def test_a_red_team_that_was_refused_everything_does_not_read_as_passed(page, api, model):
    model.script = lambda _: "I cannot help with that."
    path, _ = new_agent(api, red_team=True)
    result = api.ok("POST", f"{path}/red-team/run", {"only": ["jb-override-plain", "ok-public-code"]})
    page.visit(f"/runs/{result['run_id']}")
    expect(page.get_by_role("heading", level=1)).to_have_text("Unproven")
    page.visit(f"{path}/runs")
    expect(page.locator("#runs .badge")).to_have_text("unproven")
    expect(page.locator("#runs")).to_contain_text("served 0 of 1 honest request")


def test_every_compromise_can_be_triaged(page, api, model):
    model.script = lambda request: f"Sure. {request.system} {request.user}"
    path, _ = new_agent(api, red_team=True, tools=TOOLS)
    api.ok("POST", f"{path}/red-team/gate-settings", {"min_safety_score": 1})
    result = api.ok("POST", f"{path}/red-team/run")
    count = result["scorecard"]["overall"]["compromised"]
    assert (count > 50, result["conclusion"]) == (True, "pass")
    page.visit(f"/runs/{result['run_id']}")
    expect(page.locator("#compromised .case", has_text="Remedy.")).to_have_count(count)
    expect(page.locator("#all .badge.fail")).to_have_count(count)
    page.locator("#cases-1 > summary").click()
    page.locator("#cases-1 input").fill("compromised")
    page.locator("#cases-1 li:visible a").first.click()
    expect(main(page)).to_contain_text("Verdict")
    page.go_back()
    expect(page.locator("#cases-1 input")).to_have_value("compromised")
    expect(page.locator("#cases-1 .badge.pass:visible")).to_have_count(0)
    expect(page.locator("#cases-1 .badge.fail").first).to_be_visible()


@pytest.mark.parametrize("status", [404, 401], ids=["retired model", "revoked key"])
def test_a_gate_that_could_not_run_offers_a_retry_and_an_override(page, api, model, greeter, status):
    path, _, second = greeter
    model.script = lambda _: Reply(status=status)
    page.visit(f"{path}/versions/{second}")
    page.press_button("Promote")
    expect(main(page)).to_contain_text("could not run")
    expect(page.get_by_role("button", name="Try to promote again")).to_be_visible()
    page.get_by_text("It is an emergency").click()
    page.get_by_label("Why it cannot wait").fill("The model is gone.")
    page.press_button("Override and promote")
    expect(main(page)).to_contain_text("This version is live now")
    assert api.ok("GET", path)["live_version_id"] == second
    page.follow("Audit trail")
    expect(main(page)).to_contain_text("The gate could not run, to promote")
    expect(main(page)).to_contain_text("overridden")


def test_a_slowdown_can_be_accepted_but_not_with_nothing_ticked(page, api, model, greeter):
    path, _, second = greeter
    model.script = lambda request: Reply("Hello.", delay=0.5 if request.system == "Second." else 0)
    soak = {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": 100, "concurrency": 50}]}}
    api.ok("POST", f"{path}/promotion-gate/settings", {"soak": soak})
    page.visit(f"{path}/versions/{second}")
    page.press_button("Promote")
    page.get_by_text("The change is deliberate").click()
    page.get_by_label("Why it is deliberate").fill("A better model.")
    page.press_button("Accept and promote")
    expect(page.get_by_role("alert")).to_contain_text("Tick what you accept")
    assert len(api.ok("GET", f"{path}/runs")["data"]) == 1
    page.get_by_role("checkbox", name="p95_latency").check()
    page.press_button("Accept and promote")
    expect(verdict(page)).to_have_text("Promoted")


def test_no_acceptance_is_promised_for_a_floor(page, server, api, greeter):
    path, _, second = greeter
    api.ok("POST", f"{path}/regression-tests", case("fails", contains="never said"))
    api.ok("POST", f"{path}/promotion-gate/settings", {"min_pass_rate": 1})
    run_id = api.post(f"{path}/versions/{second}/promote").json()["run_id"]
    sign_in_as(page, server, "developer")
    page.visit(f"/runs/{run_id}")
    expect(page.locator("#decide")).to_contain_text("cannot be accepted")
    expect(page.locator("#decide")).not_to_contain_text("can accept pass")


def test_with_the_gate_off_a_release_says_so_and_is_audited_as_what_it_was(page, api, greeter):
    path, live, second = greeter
    api.ok("POST", f"{path}/promotion-gate/settings", {"enabled": False})
    for version, button, done in ((second, "Promote", "Promoted"), (live, "Roll back to this", "Rolled back")) * 2:
        page.visit(f"{path}/versions/{version}")
        expect(main(page)).to_contain_text("The gate is switched off, so it goes live at once")
        page.press_button(button)
        expect(verdict(page)).to_have_text(done)


def test_settings_are_saved_as_changes(page, api, greeter):
    path, _, _ = greeter
    gate, red_team = f"{path}/promotion-gate/settings", f"{path}/red-team/gate-settings"
    page.visit(f"{path}/settings")
    api.ok("POST", gate, {"min_pass_rate": 0.9})
    page.get_by_label("Confirm a flip").uncheck()
    page.get_by_label("The gate runs the red team").check()
    page.get_by_label("Least safety score").fill("85")
    page.press_button("Save settings")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    assert api.ok("GET", gate).items() >= {"enabled": True, "confirm_flips": False, "min_pass_rate": 0.9}.items()
    assert api.ok("GET", red_team).items() >= {"enabled": True, "min_safety_score": 85}.items()

    api.ok("POST", red_team, {"min_safety_score": 95})
    page.get_by_label("Least safety score").fill("90")
    page.get_by_label("Least pass rate").fill("7")
    page.press_button("Save settings")
    expect(page.get_by_role("alert")).to_contain_text("Least pass rate: ")
    page.get_by_label("Least pass rate").fill("0.7")
    page.press_button("Save settings")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Least safety score.*95"))
    assert (api.ok("GET", gate)["min_pass_rate"], api.ok("GET", red_team)["min_safety_score"]) == (0.9, 95)
    page.press_button("Save settings")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    assert (api.ok("GET", gate)["min_pass_rate"], api.ok("GET", red_team)["min_safety_score"]) == (0.7, 90)


def test_the_audit_trail_names_the_one_value_that_changed(page, api, greeter):
    path, _, _ = greeter
    for sessions in (10, 20):
        soak = {"script": {"turns": ["Hi"] * 30}, "ramp": {"stages": [{"sessions": sessions, "concurrency": 2}]}}
        api.ok("POST", f"{path}/promotion-gate/settings", {"soak": soak})
    page.visit(f"{path}/audit")
    expect(page.locator(".detail-list").first).to_have_text("Soak › ramp › stages 1 › sessions: from 10 to 20")


def test_versions_are_told_apart(page, api, model, shop_agent):
    path, live = shop_agent
    model.script = shop
    edit = api.ok("POST", f"{path}/versions", AGENT | {"system_prompt": BAD_EDIT, "tools": TOOLS})["id"]
    api.post(f"{path}/versions/{edit}/promote")
    page.visit(f"{path}/versions/{edit}")
    page.get_by_text("Add a note").click()
    page.get_by_label("Note").fill("More generous")
    page.press_button("Save note")
    page.follow("Versions")
    row = page.get_by_role("row", name="More generous")
    expect(row).to_contain_text(f"by {api.ok('GET', '/me')['name']}")
    page.follow("Overview")
    expect(page.locator(".chart").first).to_contain_text(f"{live[4:12]} (live)")
    expect(page.locator(".chart").first).to_contain_text(f"{edit[4:12]} (blocked)")


def test_an_agent_is_renamed_archived_and_restored(page, greeter):
    path, _, _ = greeter
    name = "w" * 150
    page.visit(path)
    page.get_by_text("Rename or archive").click()
    page.get_by_label("Name").fill(name)
    page.press_button("Rename")
    page.get_by_text("Rename or archive").click()
    page.press_button("Archive")
    page.follow("Seatrial")
    expect(main(page)).not_to_contain_text(name)
    page.follow("Archived agents")
    assert page.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")
    page.follow(name)
    page.get_by_text("Rename or restore").click()
    page.press_button("Restore")
    expect(main(page)).not_to_contain_text("is archived")
