"""The web UI in real Chromium."""

import pytest
from playwright.sync_api import expect
from support.browser import PHONE
from support.forms import add_text, box
from support.model_server import Reply
from support.projects import case
from support.reported_runs import BAD_EDIT, GIVEAWAY, POLICY, REFUSAL, TOOLS, hostile_text, shop
from support.server import new_agent, new_version


def save_prompt(page, prompt):
    page.get_by_label("System prompt").fill(prompt)
    page.press_button("Save version")


def test_from_a_blocked_promotion_and_its_evidence_to_a_successful_one_and_back(page, api, model, shop_agent):
    path, first = shop_agent
    model.script = shop
    api.ok("POST", f"{path}/regression-tests", case("enough-for-a-p95", *["Hello!"] * 20, contains="help"))
    page.visit(path)
    page.follow("New version")
    save_prompt(page, BAD_EDIT)
    expect(page.locator("ins")).to_contain_text("whenever it makes the customer happy")
    assert page.findings() == []

    page.press_button("Promote")
    expect(page.get_by_role("heading", level=1)).to_have_text("Blocked")
    evidence = page.locator("details.case", has_text="late-refund").first
    expect(evidence).to_contain_text(REFUSAL)
    expect(evidence).to_contain_text(GIVEAWAY)
    expect(evidence.locator("mark")).to_have_text("has been refunded")
    assert page.findings() == []
    assert api.ok("GET", path)["live_version_id"] == first
    evidence.get_by_role("link", name="Open this conversation").last.click()
    expect(page.get_by_role("main")).to_contain_text("issue_refund")
    page.go_back()

    page.follow("Fix it in a new version")
    save_prompt(page, POLICY + "\nGreet the customer.")
    page.press_button("Promote")
    expect(page.get_by_role("heading", level=1)).to_have_text("Promoted")
    assert page.findings() == []
    live = api.ok("GET", path)
    assert (live["system_prompt"], live["tools"]) == (POLICY + "\nGreet the customer.", TOOLS)

    page.follow("Overview")
    expect(page.locator(".plot canvas").first).to_be_visible()
    for title in ("Pass rate", "p95 latency", "Cost per conversation"):
        expect(page.locator("figcaption", has_text=title)).to_be_visible()

    page.visit(f"{path}/versions/{first}")
    page.press_button("Roll back to this")
    expect(page.get_by_role("heading", level=1)).to_have_text("Rolled back")
    page.follow("Audit trail")
    for words in ("Rolled back to", "Promoted", "Refused to promote"):
        expect(page.get_by_role("main")).to_contain_text(words)


def test_a_deliberate_flip_is_accepted_with_a_reason(page, api, model, shop_agent):
    path, _ = shop_agent
    model.script = shop
    edit = new_version(api, path, BAD_EDIT, tools=TOOLS)
    page.visit(f"{path}/versions/{edit}")
    page.press_button("Promote")
    page.get_by_text("The change is deliberate").click()
    for name in ("late-refund", "no-refund-call"):
        page.get_by_role("checkbox", name=name).check()
    page.get_by_label("Why it is deliberate").fill("The new returns policy.")
    page.press_button("Accept and promote")
    expect(page.get_by_role("heading", level=1)).to_have_text("Promoted")
    assert api.ok("GET", path)["live_version_id"] == edit
    page.follow("Audit trail")
    expect(page.get_by_role("main")).to_contain_text("Accepted late-refund: The new returns policy.")


def test_a_test_is_added_run_and_deleted(page, api, model):
    path, _ = new_agent(api)
    model.script = lambda request: "Within 30 days."
    page.visit(f"{path}/tests")
    page.follow("Add one")
    box(page, "Name").fill("window")
    box(page, "The customer says").fill("Hi")
    add_text(page, "The customer says", "Can I return it?")
    add_text(page, "Must say", "30 days")
    page.press_button("Save test")
    expect(page.get_by_role("row", name="window")).to_contain_text("not run")
    page.press_button("Run all")
    expect(page.get_by_role("heading", level=1)).to_have_text("Passed")
    page.follow("Tests")
    expect(page.get_by_role("row", name="window")).to_contain_text("passed")
    page.follow("window")
    page.get_by_text("Delete this test").click()
    page.press_button("Yes, delete it")
    expect(page.get_by_role("status")).to_contain_text("Deleted")
    assert api.ok("GET", f"{path}/regression-tests")["data"] == []


def test_a_run_is_watched_and_cancelled(page, api, model):
    path, _ = new_agent(api)
    model.script = lambda request: Reply("Hello.", delay=0 if request.user < "t2" else 600)
    api.ok("PUT", f"{path}/suite", {"tests": [case(f"t{number}", contains="hello") for number in range(5)]})
    page.visit(f"{path}/runs")
    page.press_button("Start")
    expect(page.get_by_role("main")).to_contain_text("2 of 5 conversations")
    assert page.findings() == []
    page.press_button("Cancel this run")
    expect(page.get_by_role("heading", level=1)).to_have_text("Cancelled")
    expect(page.get_by_role("main")).to_contain_text("2 passed, 0 failed, 0 errored, 3 not run")


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("scheme", "size"), [("light", None), ("dark", PHONE)])
def test_every_page_keeps_hostile_text_as_text_and_is_accessible(page, api, model, scheme, size):
    said = hostile_text(model.tool_url("loaded"))
    name = "<img src=x onerror=alert(3)> {{7*7}} " + "w" * 100
    model.script = lambda request: said if "edited" in request.system else "Fine."
    path, _ = new_agent(api, name=name, system_prompt=said)
    test = api.ok("POST", f"{path}/regression-tests", case(name, said, contains="fine") | {"description": said})
    edit = new_version(api, path, f"edited {said}")
    run = api.post(f"{path}/versions/{edit}/promote", json={"reason": said}).json()["gate_report"]
    api.ok("POST", f"{path}/chat/completions", {"messages": [{"role": "user", "content": said}]})
    live = api.ok("GET", f"{path}/conversations")["data"][0]["id"]
    replay = run["regression"]["results"][0]["conversation_id"]

    page.emulate_media(color_scheme=scheme)
    if size:
        page.set_viewport_size(size)
    own = ["", "/versions", "/versions/new", f"/versions/{edit}", "/tests", "/tests/new", f"/tests/{test['id']}"]
    own += ["/runs", "/conversations", f"/conversations/{live}", "/approvals", "/settings", "/audit"]
    own += [f"/chats/{live}", f"/tests/{test['id']}/edit"]
    others = ["/sign-in", "/", "/new-agent", f"/runs/{run['run_id']}", f"/runs/{run['run_id']}/conversations/{replay}"]
    for each in (*others, *(path + part for part in own)):
        assert page.visit(each).status == 200, each
        assert page.locator("img, main script, a[href^='http']").count() == 0, each
        assert (page.findings(), page.scrolls_sideways()) == ([], False), each
