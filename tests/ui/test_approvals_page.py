"""The approvals page in real Chromium: one gesture decides one call, the one that was read."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from playwright.sync_api import expect
from support.browser import PHONE
from support.model_server import call
from support.projects import REFUND
from support.server import new_agent, running_server
from support.waiting import eventually


class Desk:
    """An agent whose refunds need approval, and customers who ask it for some."""

    def __init__(self, api, model, pool):
        model.tools.clear()
        model.tool_calls.clear()
        model.script = lambda request: (
            "Done." if request.tool_result else call("issue_refund", order_id=request.user[7:])
        )
        self.path, _ = new_agent(api, tools=[REFUND | {"url": model.tool_url("refund"), "approval": "required"}])
        self._api, self._pool = api, pool

    def waiting(self):
        return self._api.ok("GET", f"{self.path}/approvals", params={"status": "pending", "limit": 1000})["data"]

    def ask(self, *orders, through=None):
        before = len(self.waiting())
        for order in orders:
            body = {"messages": [{"role": "user", "content": f"Refund {order}"}]}
            self._pool.submit((through or self._api).post, f"{self.path}/chat/completions", json=body)
        eventually(lambda: len(self.waiting()) == before + len(orders))

    def deny_all(self):
        for each in self.waiting():
            self._api.post(f"{self.path}/approvals/{each['id']}/deny")


@pytest.fixture
def desk(api, model):
    with ThreadPoolExecutor(110) as pool:
        yield (desk := Desk(api, model, pool))
        desk.deny_all()


def card(page, order):
    return page.get_by_role("article").filter(has_text=f"Refund {order}")


def point_at_approve(page, order):
    button = card(page, order).get_by_role("button", name="Approve")
    expect(button).to_be_enabled()
    button.hover()
    return button


def click_here(page):
    page.mouse.down()
    page.mouse.up()


@pytest.mark.parametrize("size", [None, PHONE])
def test_two_clicks_decide_one_call_and_nothing_moves(page, desk, model, size):
    for order in ("A20", "B5000", "C7"):
        desk.ask(order)
    if size:
        page.set_viewport_size(size)
    page.visit(f"{desk.path}/approvals")
    point_at_approve(page, "A20")
    places = [each.bounding_box() for each in page.get_by_role("article").all()]
    for _ in range(3):
        click_here(page)
        page.wait_for_timeout(250)
    expect(card(page, "A20")).to_contain_text('The tool answered: {"real": true}')
    expect(page.get_by_role("status")).to_contain_text('issue_refund {"order_id": "A20"}')
    click_here(page)
    assert [each.bounding_box() for each in page.get_by_role("article").all()] == places
    assert (model.tool_calls, len(desk.waiting())) == ([("refund", {"order_id": "A20"})], 2)
    assert (page.findings(), page.scrolls_sideways()) == ([], False)


def test_without_scripts_a_decision_leads_to_a_page_with_nothing_to_approve(page, chromium, server, desk, model):
    desk.ask("A20", "B5000")
    with chromium.new_context(java_script_enabled=False, storage_state=page.context.storage_state()) as context:
        plain = context.new_page()
        plain.goto(f"{server.address}/ui{desk.path}/approvals")
        card(plain, "A20").get_by_role("button", name="Approve").click()
        expect(plain.get_by_role("article")).to_contain_text("approved")
        assert plain.get_by_role("button", name="Approve").count() == 0


def test_calls_that_come_and_go_leave_the_one_under_the_pointer_in_place(page, api, desk, model):
    desk.ask("Z1")
    desk.ask("A20")
    page.visit(f"{desk.path}/approvals")
    card(page, "A20").get_by_label("Reason").fill("Checked.")
    page.keyboard.press("Enter")
    place = (button := point_at_approve(page, "A20")).bounding_box()
    api.ok("POST", f"{desk.path}/approvals/{desk.waiting()[-1]['id']}/deny")
    desk.ask("B5000")
    expect(card(page, "B5000")).to_be_attached()
    expect(card(page, "Z1")).to_contain_text("denied")
    expect(page.get_by_role("status")).to_contain_text("B5000")
    expect(card(page, "A20").get_by_label("Reason")).to_be_focused()
    assert (button.bounding_box(), model.tool_calls) == (place, [])
    click_here(page)
    expect(card(page, "A20")).to_contain_text("done")
    assert model.tool_calls == [("refund", {"order_id": "A20"})]
    assert api.ok("GET", f"{desk.path}/audit")["data"][0]["reason"] == "Checked."


def test_a_tools_failure_is_shown_as_one(page, desk, model):
    model.tools["refund"] = lambda _: web.Response(status=500)
    page.visit(f"{desk.path}/approvals")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    desk.ask("A20")
    point_at_approve(page, "A20").click()
    expect(card(page, "A20").locator(".badge.fail")).to_have_text("approved, failed")
    page.reload()
    expect(page.get_by_role("row", name="A20")).to_contain_text("it answered HTTP 500")


def test_every_waiting_call_is_shown(page, server, desk):
    with server.client() as other:  # a client has 100 connections
        desk.ask(*range(55), through=other)
        page.visit(f"{desk.path}/approvals")
        desk.ask(*range(55, 105))
        expect(page.get_by_role("article")).to_have_count(105)
        page.reload()
        expect(page.get_by_role("article")).to_have_count(105)
        page.visit(desk.path)
        desk.deny_all()  # a request whose client is closed under it would wait for its whole timeout


def test_after_a_crash_a_call_no_longer_waits(page, server, desk, model, tmp_path):
    settings = {"server": {"tools": [model.tool_url("refund")]}}
    with (
        running_server(tmp_path, model, database_url=server.database_url, settings=settings, workers=0) as doomed,
        doomed.client() as customer,
    ):
        desk.ask("A20", through=customer)
        doomed.process.kill()
    page.visit(f"{desk.path}/approvals")
    point_at_approve(page, "A20").click()
    expect(page.get_by_role("status")).to_contain_text("no longer waits")
    expect(card(page, "A20")).to_contain_text("The tool was not called")
    assert model.tool_calls == []


def test_the_page_says_when_it_is_out_of_date(page, desk):
    page.visit(f"{desk.path}/approvals")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("not up to date. The server cannot be reached.")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()
    page.context.clear_cookies()
    expect(page.get_by_role("alert")).to_contain_text("signed out")
