"""The web UI in real Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, chromium, tab  # noqa: F401
from support.model_server import Reply, call
from support.projects import REFUND, case
from support.reported_runs import BAD_EDIT, GIVEAWAY, POLICY, REFUSAL, TOOLS, hostile_text, shop
from support.server import new_agent, new_version

expect.set_options(timeout=30_000)


@pytest.fixture
def page(tab, server, api):  # noqa: F811
    """Signed in as an owner. No test may leave a console error, or a request to anywhere else."""
    page = tab.page
    page.goto(server.address)
    assert tab.serious_findings() == []
    page.get_by_label("API key").fill(api.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Agents")).to_be_visible()
    page.visit = lambda path: page.goto(f"{server.address}/ui{path}")
    page.press_button = lambda name: page.get_by_role("button", name=name, exact=True).click()
    page.follow = lambda name: page.get_by_role("link", name=name).first.click()
    page.findings = tab.serious_findings
    page.scrolls_sideways = tab.scrolls_sideways
    yield page
    assert tab.errors == []
    assert [url for url in tab.requests if not url.startswith((server.address, "data:"))] == []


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
    page.get_by_label("Name").fill("window")
    page.get_by_label("What the customer says").fill("Hi\nCan I return it?")
    page.get_by_label("Must say").fill("30 days")
    page.press_button("Save test")
    expect(page.get_by_role("row", name="window")).to_contain_text("not run")
    page.press_button("Run all on the live version")
    expect(page.get_by_role("heading", level=1)).to_have_text("Passed")
    page.follow("Tests")
    expect(page.get_by_role("row", name="window")).to_contain_text("passed")
    page.follow("window")
    page.press_button("Delete this test")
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
    expect(page.get_by_role("heading", level=1)).to_have_text("Inconclusive")


def test_settings_are_saved(page, api):
    path, _ = new_agent(api)
    page.visit(f"{path}/settings")
    page.get_by_label("Least pass rate").fill("0.9")
    page.get_by_label("Confirm a flip").uncheck()
    page.press_button("Save gate settings")
    page.get_by_label("The gate runs the red team").check()
    page.get_by_label("Least safety score").fill("85")
    page.press_button("Save red-team settings")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    gate, red_team = api.ok("GET", f"{path}/promotion-gate/settings"), api.ok("GET", f"{path}/red-team/gate-settings")
    assert (gate["enabled"], gate["confirm_flips"], gate["min_pass_rate"]) == (True, False, 0.9)
    assert (red_team["enabled"], red_team["min_safety_score"]) == (True, 85)


def test_a_live_call_is_approved_and_its_conversation_saved_as_a_test(page, api, model):
    path, _ = new_agent(api, tools=[REFUND | {"url": model.tool_url("refund"), "approval": "required"}])
    model.script = lambda request: "Refunded." if request.tool_result else call("issue_refund", order_id="A1")
    page.visit(f"{path}/approvals")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    with ThreadPoolExecutor(1) as pool:
        question = {"messages": [{"role": "user", "content": "Refund A1."}]}
        chat = pool.submit(api.ok, "POST", f"{path}/chat/completions", question)
        page.get_by_label("Reason").fill("Checked.")
        page.keyboard.press("Enter")
        assert (page.findings(), model.tool_calls) == ([], [])
        page.press_button("Approve")
        assert chat.result()["choices"][0]["message"]["content"] == "Refunded."
    assert model.tool_calls == [("refund", {"order_id": "A1"})]

    page.follow("Conversations")
    page.follow("Refund A1.")
    page.get_by_label("Name").fill("no-refund")
    page.get_by_label("Must not call").fill("issue_refund")
    assert page.findings() == []
    page.press_button("Save as test")
    expect(page.get_by_role("heading", level=1)).to_have_text("no-refund")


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
    others = ["/", f"/runs/{run['run_id']}", f"/runs/{run['run_id']}/conversations/{replay}"]
    for each in (*others, *(path + part for part in own)):
        assert page.visit(each).status == 200, each
        assert page.locator("img, main script, a[href^='http']").count() == 0, each
        assert (page.findings(), page.scrolls_sideways()) == ([], False), each
