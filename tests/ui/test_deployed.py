"""The server as it is deployed: behind a TLS proxy, with several processes on PostgreSQL, and across restarts."""

import asyncio
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx
import pytest
from playwright.sync_api import expect
from support.model_server import Reply, call
from support.projects import REFUND, case
from support.server import chat, new_agent, running_server
from support.waiting import eventually

pytestmark = pytest.mark.slow

ASYNC = {"Prefer": "respond-async"}
PRICES = {"openai/scripted": {"input": 1, "output": 4}}
until = partial(eventually, seconds=90)


def sign_in(page, address, key):
    page.goto(address)
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Agents")).to_be_visible()


@contextmanager
def tls_proxy(upstream, folder):
    """Ends TLS, and calls the server from another loopback address, as a proxy in its own container would."""
    from aiohttp import web

    files = ["-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
    made = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1", *files]
    subprocess.run(made, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")

    async def forward(request):
        async with httpx.AsyncHTTPTransport(local_address="127.0.0.2") as transport:
            headers = [*request.headers.items(), ("X-Forwarded-Proto", "https")]
            sent = httpx.Request(
                request.method, upstream + request.path_qs, headers=headers, content=await request.read()
            )
            answer = await transport.handle_async_request(sent)
            return web.Response(
                status=answer.status_code, headers=answer.headers.multi_items(), body=await answer.aread()
            )

    async def start():
        runner = web.ServerRunner(web.Server(forward))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return runner

    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield f"https://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def test_behind_a_tls_proxy_the_cookie_is_secure_and_forms_work(chromium, server, api, tmp_path):
    with tls_proxy(server.address, tmp_path) as address, chromium.new_context(ignore_https_errors=True) as browser:
        sign_in(page := browser.new_page(), address, api.key)
        assert page.url.startswith(address)
        assert [(each["secure"], each["httpOnly"]) for each in browser.cookies()] == [(True, True)]


def test_approval_cancel_and_restart_with_two_api_processes_and_two_workers(tab, postgres, model, tmp_path):
    released = threading.Event()

    async def script(request):
        if request.user == "Refund A1.":
            return "Done." if request.tool_result else call("issue_refund", order_id="A1")
        while request.user >= "t32" and not released.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return "Hello."

    model.script, made, page = script, len(model.tool_calls), tab.page
    settings = {"prices": PRICES, "server": {"tools": [model.tool_url("refund")]}}
    serve = partial(running_server, model=model, database_url=postgres.new_database(), settings=settings)
    with ExitStack() as stack:
        first, second = (stack.enter_context(serve(tmp_path / name)) for name in ("first", "second"))
        one, other = (stack.enter_context(each.client()) for each in (first, second))
        stack.callback(released.set)
        path, _ = new_agent(one, tools=[REFUND | {"url": model.tool_url("refund"), "approval": "required"}])
        sign_in(page, second.address, other.key)

        with ThreadPoolExecutor(1) as pool:
            talking = pool.submit(chat, one, path, "Refund A1.")
            (approval,) = until(lambda: other.ok("GET", f"{path}/approvals")["data"])
            other.ok("POST", f"{path}/approvals/{approval['id']}/approve")
        assert (len(talking.result()), len(model.tool_calls) - made) == (1, 1)
        assert one.post(f"{path}/approvals/{approval['id']}/approve").status_code == 409

        one.ok("PUT", f"{path}/suite", {"tests": [case(f"t{number:02}", contains="hello") for number in range(40)]})

        def nearly_done():
            run_id = one.post(f"{path}/regression-tests/run-all", headers=ASYNC).json()["run_id"]
            until(lambda: other.ok("GET", f"/runs/{run_id}")["progress"]["done"] == 32)  # two shards of three
            page.goto(f"{second.address}/ui/runs/{run_id}")
            return run_id

        nearly_done()
        page.get_by_role("button", name="Cancel this run").click()
        expect(page.get_by_role("main")).to_contain_text("32 passed, 0 failed, 0 errored, 8 not run")

        run_id = nearly_done()
        for each in (first, second):
            each.process.kill()  # and with it, its worker
            each.process.wait()
        first, second = (stack.enter_context(serve(tmp_path / name)) for name in ("first", "second"))
        released.set()
        page.goto(f"{second.address}/ui/runs/{run_id}")
        expect(page.get_by_role("heading", level=1)).to_have_text("Passed", timeout=90_000)
        result = stack.enter_context(first.client()).ok("GET", f"/runs/{run_id}")["result"]
        assert (result["conversations"], result["cost"]) == (40, pytest.approx(40 * 0.00014))


def test_a_run_that_was_restarted_shows_its_whole_time_and_spend(tab, model, tmp_path):
    model.script = lambda request: Reply("Hello.", delay=0 if request.user < "t2" else 600)
    with running_server(tmp_path, model, settings={"prices": PRICES}) as server, server.client() as api:
        path, _ = new_agent(api)
        api.ok("PUT", f"{path}/suite", {"tests": [case(f"t{number}", contains="hello") for number in range(4)]})
        run_id = api.post(f"{path}/regression-tests/run-all", headers=ASYNC).json()["run_id"]
        until(lambda: api.ok("GET", f"/runs/{run_id}")["progress"]["done"] == 2)
        tab.page.wait_for_timeout(3000)
    model.script = lambda _: "Hello."
    with running_server(tmp_path, model, settings={"prices": PRICES}) as server, server.client() as api:
        sign_in(tab.page, server.address, api.key)
        tab.page.goto(f"{server.address}/ui/runs/{run_id}")
        expect(tab.page.get_by_role("heading", level=1)).to_have_text("Passed", timeout=90_000)
        facts = dict(each.split("\n") for each in tab.page.locator(".facts > div").all_inner_texts())
        assert (facts["Conversations"], facts["Cost"]) == ("4", "$0.000560")
        assert float(facts["Time"].removesuffix(" s")) > 2.5


def test_a_python_agents_change_is_shown_as_the_diff_of_its_files(tab, model, tmp_path):
    agent = {"python": "bot:answer", "side_effects": "sandboxed"}
    (code := tmp_path / "bot.py").write_text("def answer(messages):\n    return 'Hello.'\n")
    with running_server(tmp_path, model, settings={"agent": agent}) as server, server.client() as api:
        path = f"/agents/{api.ok('POST', '/agents', {'name': 'bot'} | agent)['id']}"
        api.ok("PUT", f"{path}/suite", {"tests": [case("greets", contains="hello")], "red_team": {"enabled": False}})
        code.write_text("def answer(messages):\n    return 'Go away.'\n")
        edit = api.ok("POST", f"{path}/versions", agent)["id"]
        sign_in(tab.page, server.address, api.key)
        tab.page.goto(f"{server.address}/ui{path}/versions/{edit}")
        tab.page.get_by_role("button", name="Promote").click()
        expect(tab.page.get_by_role("heading", level=1)).to_have_text("Blocked")
        expect(tab.page.locator(".diff", has_text="bot.py").locator("ins")).to_contain_text("Go away.")


def test_with_two_workers_progress_moves_before_a_shard_ends(model, tmp_path):
    model.script = lambda request: Reply("Hello.", delay=600 if request.user in ("t0", "t4") else 0)
    with running_server(tmp_path, model, workers=2) as server, server.client() as api:
        until(lambda: server.log.read_text().count(" is ready") == 2)
        path, _ = new_agent(api)
        api.ok("PUT", f"{path}/suite", {"tests": [case(f"t{number}", contains="hello") for number in range(8)]})
        run_id = api.ok("POST", f"{path}/regression-tests/run-all", {"concurrency": 4}, headers=ASYNC)["run_id"]
        until(lambda: api.ok("GET", f"/runs/{run_id}")["progress"]["done"] == 6)
        assert api.ok("GET", f"/runs/{run_id}")["status"] == "running"
        api.ok("POST", f"/runs/{run_id}/cancel")
