"""Sign-in, the cookie, CSRF protection and permissions, over plain HTTP."""

import re

import httpx
import pytest
from support.forms import untouched
from support.model_server import Reply
from support.projects import case
from support.reported_runs import BAD_EDIT, TOOLS, shop
from support.server import new_version
from support.waiting import eventually


class Browser(httpx.Client):
    def hidden_fields(self, path):
        fields = re.findall(r'name="(csrf_token|nonce)" value="(\w+)"', self.get(path).text)
        return dict(fields)

    def send_form(self, path, /, **fields):
        return self.post(path, data=self.hidden_fields("/sign-in") | fields)

    def edit(self, path, changes):
        return self.post(path, data=untouched(self.get(path).text) | changes)


@pytest.fixture
def browser(server):
    opened = []

    def open_browser(role="owner", **options):
        opened.append(client := Browser(base_url=f"{server.address}/ui", trust_env=False, timeout=60))
        if role:
            client.key = server.new_key(role, **options)
            client.signing_in = client.send_form("/sign-in", key=client.key)
        return client

    yield open_browser
    for client in opened:
        client.close()


def test_a_page_needs_a_session_and_leads_back_after_sign_in(browser, api, shop_agent):
    path, _ = shop_agent
    visitor = browser(None)
    assert visitor.get(f"{path}/tests").headers["location"] == f"/ui/sign-in?next={path}/tests"
    filtered = visitor.get(f"{path}/conversations?search=a%26b&tool=x", follow_redirects=True).text
    assert f'name="next" value="{path}/conversations?search=a%26b&amp;tool=x"' in filtered
    assert visitor.send_form(f"{path}/runs", kind="test").headers["location"] == "/ui/sign-in"
    wrong = visitor.send_form("/sign-in", key="st_wrong_key")
    assert (wrong.status_code, "st_wrong_key" in wrong.text) == (401, False)
    assert visitor.send_form("/sign-in", key=api.key, next=f"{path}/tests").headers["location"] == f"/ui{path}/tests"
    elsewhere = visitor.send_form("/sign-in", key=api.key, next="//127.0.0.1:1/\r\nX: y")
    assert elsewhere.headers["location"].startswith("/ui/")


def test_the_cookie_is_safe_and_is_not_the_key(browser, server):
    visitor = browser(None)
    visitor.get("/sign-in")
    before, key = visitor.cookies["seatrial_session"], server.new_key()
    token = visitor.hidden_fields("/sign-in")
    cookie = visitor.post("/sign-in", data=token | {"key": key}, headers={"X-Forwarded-Proto": "https"})
    cookie = cookie.headers["set-cookie"]
    assert all(part in cookie for part in ("HttpOnly", "SameSite=lax", "Secure", "Path=/ui"))
    assert key not in cookie
    assert before not in cookie


def test_a_client_can_say_that_it_uses_https_and_nothing_else(server):
    forged = {"X-Forwarded-For": "203.0.113.9", "X-Forwarded-Host": "other.test", "X-Forwarded-Proto": "https, http"}
    answer = httpx.get(f"{server.address}/ui", headers=forged, trust_env=False)
    assert answer.headers["location"] == f"{server.address.replace('http:', 'https:')}/ui/"
    assert "203.0.113.9" not in server.log.read_text()


def test_pages_have_a_strict_policy_and_a_session_does_not_open_the_api(browser, server):
    owner = browser()
    policy = owner.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    cookie = {"Cookie": f"seatrial_session={owner.cookies['seatrial_session']}"}
    assert owner.get(f"{server.url}/agents", headers=cookie).status_code == 401


def test_a_form_needs_this_sessions_token_and_origin(browser, api, shop_agent):
    path, _ = shop_agent
    owner, other = browser(), browser()
    for fields, headers in (
        ({}, {}),
        (other.hidden_fields("/"), {}),
        (owner.hidden_fields("/"), {"Sec-Fetch-Site": "cross-site"}),
    ):
        assert owner.post(f"{path}/runs", data=fields | {"kind": "test"}, headers=headers).status_code == 403
    assert api.ok("GET", f"{path}/runs")["data"] == []
    assert browser(None).post("/sign-in", data={"key": api.key}).status_code == 403


def test_signing_out_or_revoking_the_key_ends_the_session(browser, api):
    first, second = browser(), browser()
    cookie = {"Cookie": f"seatrial_session={first.cookies['seatrial_session']}"}
    first.send_form("/sign-out")
    assert browser(None).get("/", headers=cookie).status_code == 303

    assert second.get("/").status_code == 200
    api.ok("DELETE", f"/keys/{api.ok('GET', '/keys', params={'limit': 1000})['data'][-1]['id']}")
    assert second.get("/").status_code == 303


def test_permissions_are_those_of_the_api(browser, api, model, shop_agent):
    path, live = shop_agent
    model.script = shop
    edit = f"{path}/versions/{new_version(api, path, BAD_EDIT, tools=TOOLS)}"
    assert browser("viewer").signing_in.status_code == 403

    reader = browser("developer", scopes=["agents:read"])
    assert ">Promote<" not in reader.get(edit).text
    assert reader.send_form(edit, action="promote").status_code == 403

    developer = browser("developer")
    assert developer.send_form(edit, override_reason="Now.").status_code == 403
    assert developer.send_form(edit, **{"accept:1": "late-refund", "accept_reason": "Meant."}).status_code == 403
    assert developer.edit(f"{path}/settings", {"settings.red_team.enabled": "true"}).status_code == 303
    assert developer.edit(f"{path}/settings", {"settings.red_team.enabled": ""}).status_code == 403
    assert api.ok("GET", path)["live_version_id"] == live


def test_a_refused_form_names_the_cause_and_keeps_what_was_typed(browser, shop_agent):
    path, _ = shop_agent
    refused = browser().edit(f"{path}/versions/new", {"version.system_prompt": "Kept.", "version.temperature": "7"})
    assert (refused.status_code, "Temperature</a>: Must be at most 2." in refused.text) == (400, True)
    assert untouched(refused.text).items() >= {"version.system_prompt": "Kept.", "version.temperature": "7"}.items()


def test_a_double_click_starts_one_run(browser, api, shop_agent):
    path, _ = shop_agent
    owner = browser()
    fields = owner.hidden_fields(f"{path}/runs") | {"kind": "test"}
    assert len({owner.post(f"{path}/runs", data=fields).headers["location"] for _ in range(2)}) == 1
    assert len(api.ok("GET", f"{path}/runs")["data"]) == 1


@pytest.mark.parametrize("path", ["/nothing", "/agents/agent_none", "/runs/run_none", "/static/none.css"])
def test_what_does_not_exist_gets_a_page(browser, path):
    missing = browser().get(path)
    assert (missing.status_code, "Not found" in missing.text) == (404, True)


def test_untouched_forms_change_nothing(browser, api, shop_agent):
    path, _ = shop_agent
    nested = {"type": "object", "properties": {"a": {"anyOf": [{"$ref": "#/$defs/b"}]}}, "$defs": {"b": {}}}
    version = new_version(api, path, "A\r\nB ", tools=[*TOOLS, {"name": "odd", "parameters": nested}, "human_handoff"])
    test = api.ok("POST", f"{path}/regression-tests", case("odd", json_schema=nested) | {"mocks": {"odd": [[1.0]]}})
    soak = {"script": {"turns": ["Hi "], "pause_ms": 5}, "ramp": {"stages": [{"sessions": 2, "concurrency": 1}]}}
    backend = {"tools": {"odd": {"get": "orders", "id": "a"}}, "state": {"orders": {"1": {"n": "2"}}}}
    judge = {"model": "openai/scripted", "role": "a clerk", "temperature": 0}
    api.ok("POST", f"{path}/promotion-gate/settings", {"soak": soak, "backend": backend, "judge": judge})
    api.ok("POST", f"{path}/red-team/gate-settings", {"languages": ["fr", "de"], "only": ["*"]})
    owner, entries = browser(), len(api.ok("GET", f"{path}/audit")["data"])

    assert owner.edit(f"{path}/versions/new?start={version}", {}).headers["location"].endswith(version)
    assert owner.edit(f"{path}/tests/{test['id']}/edit", {}).status_code == 303
    assert owner.edit(f"{path}/settings", {}).headers["location"].endswith("done=unchanged")
    assert len(api.ok("GET", f"{path}/audit")["data"]) == entries


def test_a_run_under_way_shows_its_phase_and_failures(browser, api, model, shop_agent):
    path, _ = shop_agent
    model.script = lambda request: Reply("No.", delay=0.1)
    turn = {"role": "user", "content": "Hi", "expected_outputs": {"contains": ["yes"]}}
    soak = {"script": {"turns": [turn]}, "ramp": {"stages": [{"sessions": 2000, "concurrency": 2}]}}
    run = f"/runs/{api.post(f'{path}/soak-test', json=soak, headers={'Prefer': 'respond-async'}).json()['run_id']}"
    eventually(lambda: api.ok("GET", run)["progress"]["failed"])
    page = browser().get(run).text
    api.ok("POST", f"{run}/cancel")
    assert re.search(r"(\d+) of 2,000 conversations, \1 failed \(soak 1/1\)", page)
