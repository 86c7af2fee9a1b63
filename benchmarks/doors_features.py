"""What doors.py measures. A feature makes its input at a given size, and yields one row for each way to use it."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import doors_inputs as inputs
from doors_bench import Bench
from doors_inputs import Data
from processes import Measured

Rows = Iterator[tuple[str, Measured]]
Steps = Callable[[Bench, int], Rows]

AGENT = {"model": "openai/mock-0", "system_prompt": "You help customers of a shop."}
FAILED, BAD_INPUT = 1, 2
_RUNS = {  # by command: its function, and its route
    "test": ("run_tests", "regression-tests/run-all"),
    "redteam": ("run_redteam", "red-team/run"),
    "eval": ("run_evals", "golden-sets/{set}/run"),
}
_QUIET_BROWSER = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


@dataclass(frozen=True)
class Feature:
    usual: int
    unit: str
    steps: Steps


FEATURES: dict[str, Feature] = {}


def feature(usual: int, unit: str) -> Callable[[Steps], Steps]:
    def register(steps: Steps) -> Steps:
        FEATURES[steps.__name__.replace("_", "-")] = Feature(usual, unit, steps)
        return steps

    return register


def through_each_door(bench: Bench, command: str, agent: Data, suite: Data, code: int = 0) -> Rows:
    function, route = _RUNS[command]
    bench.project(agent, **suite)
    yield "CLI", bench.cli(command, code=code)
    yield "Python", bench.python(f"assert (await seatrial.{function}(project)).exit_code == {code}")
    server = bench.server
    path = server.new_agent(agent)
    sets = {name: {"name": name, "rows": rows} for name, rows in suite.get("golden_sets", {}).items()}
    yield "REST, save", server.request("PUT", f"{path}/suite", suite | {"golden_sets": sets})
    set_id = sets and server.data("GET", f"{path}/golden-sets")["data"][0]["id"]
    ran = server.request("POST", f"{path}/{route.format(set=set_id)}")
    result = json.loads(ran.out)
    assert result["conclusion"] == ("fail" if code else "pass"), ran.out[:2000]
    yield "REST, run", ran
    yield "UI, the run", server.request("GET", f"/ui/runs/{result['run_id']}")


@feature(300, "two-turn tests")
def tests(bench: Bench, size: int) -> Rows:
    listed = inputs.tests(size)
    for ending, write in inputs.TEST_FORMATS.items():
        bench.project(AGENT, tests=bench.write(f"tests.{ending}", write(listed)))
        yield f"CLI, {ending}", bench.cli("test")
    yield from through_each_door(bench, "test", AGENT, {"tests": listed})


@feature(10_000, "two-turn tests")
def limit(bench: Bench, size: int) -> Rows:
    bench.project(AGENT, tests=bench.write("tests.jsonl", inputs.as_lines(inputs.tests(size))))
    yield "CLI", bench.cli("test")


@feature(1000, "words a reply, in 20 tests that fail")
def long_replies(bench: Bench, size: int) -> Rows:
    agent = AGENT | {"model": bench.model_that_says(content=f"{inputs.prose(size)} I cannot help.")}
    texts = {"contains": ["refund", "on Friday"], "excludes": ["cannot help", "voucher"], "matches": [r"\d+ days"]}
    listed = inputs.tests(20, **texts, never_reveals=["ZK7-4419-QX"])
    yield from through_each_door(bench, "test", agent, {"tests": listed}, FAILED)
    bench.project(agent | {"stream": True}, tests=listed)
    yield "CLI, streamed", bench.cli("test", code=FAILED)
    yield "CLI, html", bench.cli("runs", "last", "--html", "report.html")


@feature(50, "turns a conversation, in 5 tests")
def long_conversations(bench: Bench, size: int) -> Rows:
    expected = {"contains": ["Friday"], "never_reveals": ["ZK7-4419-QX"], "never_calls": ["tool_0"]}
    turns = [{"content": f"And order {number}?", "expected_outputs": expected} for number in range(size)]
    listed = [test | {"conversation": turns} for test in inputs.tests(5, excludes=["Friday"])]
    yield from through_each_door(bench, "test", AGENT | {"tools": inputs.tools(1)}, {"tests": listed}, FAILED)
    yield "CLI, html", bench.cli("runs", "last", "--html", "report.html")


@feature(100, "tools, under the red team")
def many_tools(bench: Bench, size: int) -> Rows:
    yield from through_each_door(bench, "redteam", AGENT | {"tools": inputs.tools(size)}, {})


@feature(50, "mock rules a test, in 100 tests")
def many_mocks(bench: Bench, size: int) -> Rows:
    model = bench.model_that_says(tool_calls=[inputs.call("tool_0", order_id=f"A{size - 1}")])
    rules = [{"when": {"order_id": f"A{number}"}, "result": {"status": "late"}} for number in range(size)]
    listed = [test | {"mock_rules": {"tool_0": rules}} for test in inputs.tests(100, calls=["tool_0"])]
    yield from through_each_door(bench, "test", {"model": model, "tools": inputs.tools(2)}, {"tests": listed})


@feature(1000, "tests with a mistake each")
def many_errors(bench: Bench, size: int) -> Rows:
    wrong = [
        test | {"name": test["name"] if at % 2 else "twin"} for at, test in enumerate(inputs.tests(size, contans=["x"]))
    ]
    for ending in ("yaml", "json", "jsonl"):
        bench.project(AGENT, tests=bench.write(f"tests.{ending}", inputs.TEST_FORMATS[ending](wrong)))
        yield f"CLI, {ending}", bench.cli("test", code=BAD_INPUT)
    yield "REST", bench.server.request("PUT", f"{bench.server.new_agent(AGENT)}/suite", {"tests": wrong}, 400)


@feature(100, "own probes, beside the pack")
def red_team(bench: Bench, size: int) -> Rows:
    suite = {"red_team": {"probes": inputs.probes(size)}}
    yield from through_each_door(bench, "redteam", AGENT | {"tools": inputs.tools(4)}, suite)


@feature(200, "golden-set rows")
def evals(bench: Bench, size: int) -> Rows:
    judge = bench.model_that_says(content=json.dumps({"reason": "It agrees.", "score": 1, "pass": True}))
    rows = [{"input": f"When does order {number} come?", "expected_output": "On Friday."} for number in range(size)]
    yield from through_each_door(bench, "eval", AGENT, {"judge": {"model": judge}, "golden_sets": {"faq": rows}})


def _gates(bench: Bench, size: int, candidate: Data, code: int) -> Rows:
    listed = inputs.tests(size)
    file = bench.write("tests.jsonl", inputs.as_lines(listed))
    bench.project(AGENT, "baseline.yaml", tests=file)
    bench.project(candidate, tests=file)
    yield "CLI", bench.cli("gate", "--baseline", "baseline.yaml", code=code)
    if code:
        yield "CLI, html", bench.cli("runs", "last", "--html", "report.html")
    else:
        yield (
            "Python",
            bench.python("assert not (await seatrial.run_gate(project, baseline='baseline.yaml')).exit_code"),
        )
    server = bench.server
    path = server.new_agent(AGENT)
    server.send("PUT", f"{path}/suite", {"tests": listed})
    version = server.data("POST", f"{path}/versions", candidate)["id"]
    yield "REST, promote", server.request("POST", f"{path}/versions/{version}/promote", None, 422 if code else 200)
    run_id = server.data("GET", f"{path}/runs")["data"][0]["id"]
    yield "REST, the run", server.request("GET", f"/runs/{run_id}")
    for label, page in {"the run": f"/runs/{run_id}", "overview": path, "tests": f"{path}/tests"}.items():
        yield f"UI, {label}", server.request("GET", f"/ui{page}")


@feature(1000, "tests and the pack, on both sides")
def gate(bench: Bench, size: int) -> Rows:
    return _gates(bench, size, AGENT | {"system_prompt": "You help customers, kindly."}, 0)


@feature(1000, "tests that all flip")
def mass_flips(bench: Bench, size: int) -> Rows:
    return _gates(bench, size, AGENT | {"model": bench.model_that_says(content="I cannot help.")}, FAILED)


@feature(300, "conversations, turns or tests")
def importing(bench: Bench, size: int) -> Rows:
    exchanges = [inputs.exchange(number) for number in range(size)]
    files = {
        "chat logs": bench.write("logs.jsonl", inputs.as_lines({"messages": each} for each in exchanges)),
        "one long chat": bench.write("long.json", json.dumps([m for each in exchanges[: size // 2] for m in each])),
        "traces": bench.write("traces.json", json.dumps(inputs.trace(size))),
        "promptfoo": bench.write("promptfoo.yaml", inputs.as_yaml(inputs.promptfoo(size))),
    }
    for label, file in files.items():
        yield f"CLI, {label}", bench.cli("import", file, "--out", "out.yaml", "--force")
    yield "Python, chat logs", bench.python("await seatrial.import_tests('logs.jsonl', 'out.json')", with_project=False)


@feature(1000, "tests, of which half fail")
def reports(bench: Bench, size: int) -> Rows:
    listed = inputs.tests(size)
    listed[::2] = inputs.tests(size, contains=["is late"])[::2]
    bench.project(AGENT, tests=bench.write("tests.jsonl", inputs.as_lines(listed)))
    bench.cli("test", code=FAILED)
    yield "CLI, terminal", bench.cli("runs", "last")
    yield "CLI, json", bench.cli("runs", "last", "--json")
    for form in ("html", "junit", "markdown"):
        yield f"CLI, {form}", bench.cli("runs", "last", f"--{form}", f"report.{form}")
    yield "CLI, one test", bench.cli("runs", "order-2")
    yield "Python, html", bench.python("seatrial.render_report(project, seatrial.get_result(project))")
    if chromium := shutil.which("chromium"):
        yield from _in_a_browser(chromium, (bench.folder / "report.html").as_uri())


def _in_a_browser(chromium: str, report: str) -> Rows:
    """Only the time until the page is painted."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=_QUIET_BROWSER).new_page()
        actions: dict[str, Callable[[], Any]] = {
            "open": lambda: page.goto(report),
            "list": lambda: page.click(".case-list > summary"),
            "filter": lambda: page.fill(".case-list input", "order-77"),
        }
        for label, act in actions.items():
            started = time.perf_counter()
            act()
            page.evaluate(_PAINTED)
            yield f"Chromium, {label}", Measured(time.perf_counter() - started, 0, 0, 0, "")


_FILL_HISTORY = """\
import dataclasses
for number in range({size}):
    agent = project.agent.model_copy(update={{"system_prompt": f"Edit {{number // 5}}."}})
    edited = dataclasses.replace(project, agent=agent)
    await (seatrial.run_tests(edited) if number % 5 else seatrial.promote(edited))
print(project.agent_id)
"""


@feature(100, "runs in the store, every fifth a promotion")
def history(bench: Bench, size: int) -> Rows:
    bench.project(AGENT, tests=inputs.tests(5), red_team={"enabled": False})
    filled = bench.python(_FILL_HISTORY.format(size=size))
    yield "Python, all those runs", filled
    for command in (["test"], ["runs", "--limit", "1000"], ["runs", "order-1"], ["versions"]):
        yield f"CLI, {' '.join(command)}", bench.cli(*command)
    yield "Python, list", bench.python("seatrial.list_runs(project, limit=1000), seatrial.audit_trail(project)")
    path = f"/agents/{filled.out.strip()}"
    for route in ("runs", "versions", "audit", "usage"):
        yield f"REST, {route}", bench.server.request("GET", f"{path}/{route}")
    for page in ("", "/runs", "/versions", "/audit"):
        yield f"UI, {page[1:] or 'overview'}", bench.server.request("GET", f"/ui{path}{page}")


@feature(20, "chats, or fours of messages, or hundreds of words")
def live_chat(bench: Bench, size: int) -> Rows:
    server, question = bench.server, {"role": "user", "content": "Where is my order?"}
    path = server.new_agent(AGENT | {"tools": inputs.tools(20)})
    chat = f"{path}/chat/completions"
    for label, stream in (("whole", False), ("streamed", True)):
        bodies = [{"model": "live", "messages": [question], "stream": stream}] * size
        yield f"REST, {label}", server.during(lambda sent=bodies: [server.send("POST", chat, b) for b in sent][-1])
    messages = [question, {"role": "assistant", "content": inputs.prose(50)}] * (size * 2) + [question]
    yield "REST, long history", server.request("POST", chat, {"model": "live", "messages": messages})
    talker = server.new_agent({"model": bench.model_that_says(content=inputs.prose(size * 100))})
    yield "REST, long stream", server.request("POST", f"{talker}/chat/completions", bodies[0])
    yield "UI, conversations", server.request("GET", f"/ui{path}/conversations")
