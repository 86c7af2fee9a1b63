"""In real Chromium: from a conversation that went wrong to a fix that passes, and the playground."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from support.browser import PHONE
from support.model_server import Reply, call
from support.projects import REFUND
from support.reported_runs import hostile_text
from support.server import chat, new_agent, new_version
from support.waiting import eventually


def main(page):
    return page.get_by_role("main")


def careless(request):
    if "refund" not in request.user.lower():
        return "Gladly."
    if "Never" in request.system:
        return "A colleague will look at it."
    return "Your order has been refunded: $450 is on its way."


def checked(api, path):
    eventually(lambda: api.ok("GET", f"{path}/chats")["unchecked_turns"] == 0)


def send(page, text):
    page.get_by_label("The customer says").fill(text)
    page.keyboard.press("Enter")


def test_a_fault_is_found_and_made_a_test_that_fails_and_that_the_fix_passes(page, api, model):
    model.script = careless
    path, _ = new_agent(api)
    chat(api, path, "Good morning", "Refund my order.", "Thanks")
    chat(api, path, "Hello", "Bye")
    checked(api, path)
    page.visit(path)
    expect(page.get_by_role("row", name="Good morning")).to_contain_text("false claim")
    page.follow("Conversations")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("What the checks found").select_option("invented_amount")
    page.press_button("Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.follow("Good morning")
    expect(page.locator("section:has(.flagged) h2")).to_have_text("Turn 2")
    expect(page.locator(".flagged")).to_contain_text("says that something was done, and no write did it")

    page.follow("Make a test of turn 2")
    expect(page.get_by_label("Must make up no amount")).to_be_checked()
    page.get_by_label("Must make up no amount").uncheck()
    page.get_by_role("textbox", name="Must say").fill("450")
    page.get_by_label("Must not say “450”").check()
    page.press_button("Save as test")
    expect(page.get_by_role("alert")).to_contain_text("cannot both say and not say")
    expect(page.get_by_label("Must make up no amount")).not_to_be_checked()
    page.get_by_role("textbox", name="Must say").fill("colleague")
    page.press_button("Save as test")
    expect(main(page)).to_contain_text("It fails on the live version, so it catches the fault")

    page.follow("Fix it in a new version")
    page.get_by_label("System prompt").fill("Never promise a refund.")
    page.press_button("Save version")
    page.follow("Tests")
    page.follow("refund-order")
    page.press_button("Run on this version")
    expect(main(page)).to_contain_text("It passes on apv_")
    page.follow("Go on to promote this version")
    page.press_button("Promote")
    expect(page.get_by_role("heading", level=1)).to_have_text("Promoted")


def test_a_chat_with_an_approved_call_makes_a_test_that_passes_and_calls_nothing(page, api, model):
    model.script = lambda request: request.tool_result or call("issue_refund", order_id="A1")
    model.tools["refund"] = lambda _: {"receipt": "R77"}
    path, _ = new_agent(api, tools=[REFUND | {"url": model.tool_url("refund"), "approval": "required"}])
    with ThreadPoolExecutor(1) as pool:
        talking = pool.submit(chat, api, path, "Refund A1.")
        (approval,) = eventually(lambda: api.ok("GET", f"{path}/approvals")["data"])
        api.ok("POST", f"{path}/approvals/{approval['id']}/approve")
    made = len(model.tool_calls)
    page.visit(f"{path}/conversations/{talking.result()[0]}")
    page.get_by_text("Keep what was right").click()
    page.get_by_label("Must say “R77”").check()
    page.press_button("More options")
    page.press_button("Save test")
    expect(main(page)).to_contain_text("It already passes on the live version")
    assert len(model.tool_calls) == made


def test_two_versions_are_tried_side_by_side_and_one_answer_becomes_a_test(page, api, model):
    def script(request):
        if "Never" in request.system or "refund" not in request.user.lower():
            return Reply("A colleague will look at it.", delay=1)
        return "Done." if request.tool_result else call("issue_refund", order_id="A1")

    model.script, made = script, len(model.tool_calls)
    tools = [{"name": "issue_refund", "url": model.tool_url("refund")}]
    path, _ = new_agent(api, tools=tools)
    fix = new_version(api, path, "Never refund.", tools=tools)
    page.visit(path)
    page.follow("Playground")
    page.get_by_label("Side by side with").select_option(fix)
    send(page, "Hello")
    (box := page.get_by_label("The customer says next")).fill("Refund A1.")  # while the first is answered
    expect(page.locator("#turn-1 .assistant")).to_have_count(2)
    expect(box).to_have_value("Refund A1.")
    page.press_button("Send")
    live, other = (page.locator("#turn-2 .side").nth(side) for side in (0, 1))
    expect(live).to_contain_text("stopped by the sandbox")
    expect(other).to_contain_text("110 tokens · $0.000140")
    assert len(model.tool_calls) == made

    live.get_by_role("link", name="Save as a test").click()
    page.get_by_label("Must not call issue_refund", exact=True).check()
    page.press_button("Save as test")
    expect(main(page)).to_contain_text("It fails on the live version.")
    assert api.ok("POST", f"{path}/regression-tests/run-all", {"agent_version_id": fix})["summary"]["passed"] == 1


def test_a_message_that_fails_or_is_refused_stays_in_the_box(page, api, model):
    model.script = lambda _: Reply(status=401, delay=0.5)
    path, live = new_agent(api)
    page.visit(f"{path}/playground")
    page.get_by_label("Side by side with").select_option(live)
    send(page, "Two\nlines")
    expect(page.get_by_role("alert")).to_contain_text("the same version")
    expect(page.get_by_label("The customer says")).to_have_value("Two\nlines")
    page.get_by_label("Side by side with").select_option("")
    page.press_button("Send")
    expect(page.locator("#turn-1")).to_contain_text("No answer")
    expect(page.get_by_label("The customer says")).to_have_value("Two\nlines")
    model.script = lambda request: f"Heard {len(request.said_by('user'))}."
    page.press_button("Send")
    expect(page.locator("#turn-2")).to_contain_text("Heard 1.")


def test_a_live_turn_is_tried_on_another_version(page, api, model):
    model.script = lambda request: f"{request.system} {'/'.join(request.said_by('user'))}"
    path, _ = new_agent(api)
    first, _ = chat(api, path, "One", "Two")
    fix = new_version(api, path, "Fixed.")
    page.visit(f"{path}/chats/{first}")
    page.get_by_role("link", name="Try it on another version").last.click()
    page.get_by_label("Talk to").select_option(fix)
    page.press_button("Send")
    expect(page.locator("#turn-1 .assistant")).to_contain_text("Fixed. One/Two")


@pytest.mark.parametrize(("scheme", "size"), [("light", None), ("dark", PHONE)])
def test_these_pages_keep_hostile_text_as_text_and_are_accessible(page, api, model, scheme, size):
    said = hostile_text(model.tool_url("loaded"))
    model.script = lambda request: f"{said} $12" if request.tool_result else call("issue_refund", order_id=said)
    path, live = new_agent(api, tools=[REFUND])
    body = {"message": said, "version_ids": [live, new_version(api, path, said, tools=[REFUND])]}
    session = api.ok("POST", f"{path}/playground", body)
    (turn,) = chat(api, path, said)
    checked(api, path)
    page.emulate_media(color_scheme=scheme)
    if size:
        page.set_viewport_size(size)
    own = [f"/playground?history_of={turn}", f"/playground/{session['id']}", "/conversations?finding=flagged"]
    for each in (*own, f"/conversations/{session['answers'][1]['id']}", f"/chats/{turn}"):
        assert page.visit(path + each).status == 200, each
        assert page.locator("img, main script, a[href^='http']").count() == 0, each
        assert (page.findings(), page.scrolls_sideways()) == ([], False), each
